# cmake -DSOURCE=<file> -DCOMPILE=<nvcc and its flags> -P check_misuse.cmake
#
# Compiles SOURCE once. Every line that ends in "// error: some text" must be named by the diagnostics, and they must
# hold that text.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND ${COMPILE} "${SOURCE}" RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
cmake_path(GET SOURCE FILENAME name)

# The text is walked by hand because CMake's lists give a meaning to semicolons and brackets.
file(READ "${SOURCE}" rest)
set(number 0)
set(cases 0)
set(problems "")
while(rest MATCHES "^([^\n]*)\n(.*)$")
  set(line "${CMAKE_MATCH_1}")
  set(rest "${CMAKE_MATCH_2}")
  math(EXPR number "${number} + 1")
  if(NOT line MATCHES "// error: (.+)$")
    continue()
  endif()
  set(text "${CMAKE_MATCH_1}")
  math(EXPR cases "${cases} + 1")
  string(FIND "${output}" "${text}" text_position)
  if(NOT output MATCHES "${name}\\(${number}\\)|at line ${number} of [^\n]*${name}")
    string(APPEND problems "${SOURCE}:${number}: no diagnostic names this line\n")
  elseif(text_position EQUAL -1)
    string(APPEND problems "${SOURCE}:${number}: no diagnostic says \"${text}\"\n")
  endif()
endwhile()

if(cases EQUAL 0)
  string(APPEND problems "${SOURCE}: no line is marked with \"// error:\"\n")
elseif(NOT failed)
  string(APPEND problems "${SOURCE}: compiled without an error\n")
endif()
if(problems)
  message("${output}\n${problems}")
  message(FATAL_ERROR "${name} was not refused as it expects")
endif()
message("${cases} misuses were refused")
