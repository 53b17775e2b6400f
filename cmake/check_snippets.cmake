# cmake -DROOT=<repository> -DCOMPILE=<nvcc and its flags> -DNAME=<stem of the files to write> -P check_snippets.cmake
#
# Compiles the ```cpp blocks of README.md and docs/ as one translation unit. A block holds declarations. Its namespace
# lies inside that of the block before it on its page, so it may use or reuse that block's names.
cmake_minimum_required(VERSION 3.25)

file(GLOB_RECURSE pages "${ROOT}/docs/*.md")
file(GLOB readme "${ROOT}/README.md")
set(headers "#include <kerf/kerf.cuh>\n")
set(bodies "")
set(count 0)
foreach(page IN LISTS readme pages)
  file(READ "${page}" rest)
  set(line 1)
  set(closing "")
  string(FIND "${rest}" "```cpp\n" start)
  while(NOT start EQUAL -1)
    math(EXPR start "${start} + 7")
    string(SUBSTRING "${rest}" 0 ${start} passed)
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(REGEX REPLACE "[^\n]" "" passed "${passed}")
    string(LENGTH "${passed}" lines)
    math(EXPR line "${line} + ${lines}")
    math(EXPR count "${count} + 1")

    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)
    # Included first, so that they do nothing inside the namespace.
    string(REGEX MATCHALL "#include <[^>]+>\n" included "${code}")
    string(APPEND headers ${included})
    string(APPEND bodies "namespace snippet_${count} {\n#line ${line} \"${page}\"\n${code}")
    string(APPEND closing "}\n")
    string(FIND "${rest}" "```cpp\n" start)
  endwhile()
  string(APPEND bodies "${closing}")
endforeach()

if(count EQUAL 0)
  message(FATAL_ERROR "no snippet was found")
endif()
file(WRITE ${NAME}.cu "${headers}${bodies}")
execute_process(COMMAND ${COMPILE} -std=c++17 ${NAME}.cu COMMAND_ERROR_IS_FATAL ANY)
message("snippets compiled: ${count}")
