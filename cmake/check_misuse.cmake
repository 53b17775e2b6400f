# cmake -DSOURCE=<file> -DCOMPILE=<nvcc and its flags> -DWORK=<scratch folder> -P check_misuse.cmake
#
# Every line of SOURCE that ends in "// error: some text" must be named by a diagnostic that holds that
# text. One compilation is often enough. But a template fails only once, and some errors stop nvcc before it
# instantiates functions, so the lines that were refused are blanked and the rest compiled again while that helps.
cmake_minimum_required(VERSION 3.25)

# Whether one diagnostic both matches `place` and holds `text`. nvcc puts a blank line after each.
function(find_diagnostic output place text result)
  set(${result} FALSE PARENT_SCOPE)
  # nvcc echoes source lines, and the comment in an echo must not count as the message.
  string(REGEX REPLACE "// error: [^\n]*" "" rest "${output}\n\n")
  string(FIND "${rest}" "\n\n" end)
  while(NOT end EQUAL -1)
    string(SUBSTRING "${rest}" 0 ${end} diagnostic)
    string(FIND "${diagnostic}" "${text}" position)
    if(NOT position EQUAL -1 AND diagnostic MATCHES "${place}")
      set(${result} TRUE PARENT_SCOPE)
      return()
    endif()
    math(EXPR end "${end} + 2")
    string(SUBSTRING "${rest}" ${end} -1 rest)
    string(FIND "${rest}" "\n\n" end)
  endwhile()
endfunction()

cmake_path(GET SOURCE FILENAME name)
cmake_path(GET SOURCE PARENT_PATH folder)
file(READ "${SOURCE}" code)
set(warnings --Werror=all-warnings)
set(refused 0)
set(passes 0)

while(TRUE)
  file(WRITE "${WORK}/${name}" "${code}")
  execute_process(COMMAND ${COMPILE} ${warnings} "-I${folder}" ${name} WORKING_DIRECTORY "${WORK}"
                  RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  math(EXPR passes "${passes} + 1")
  # Blanked lines leave unused variables behind.
  set(warnings --disable-warnings)

  # The text is walked by hand because CMake's lists give a meaning to semicolons and brackets.
  set(rest "${code}\n")
  set(code "")
  set(number 0)
  set(problems "")
  set(refused_before ${refused})
  while(rest MATCHES "^([^\n]*)\n(.*)$")
    set(line "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    math(EXPR number "${number} + 1")
    if(line MATCHES "// error: (.+)$")
      set(text "${CMAKE_MATCH_1}")
      find_diagnostic("${output}" "${name}\\(${number}\\)|at line ${number} of [^\n]*${name}" "${text}" found)
      if(failed AND found)
        math(EXPR refused "${refused} + 1")
        set(line "")
      else()
        string(APPEND problems "${SOURCE}:${number}: no error at this line says \"${text}\"\n")
      endif()
    endif()
    string(APPEND code "${line}\n")
  endwhile()

  if(problems STREQUAL "" OR refused EQUAL refused_before)
    break()
  endif()
endwhile()

if(NOT problems STREQUAL "")
  message("${output}\n${problems}")
  message(FATAL_ERROR "${name} was not refused as it expects")
elseif(refused EQUAL 0)
  message(FATAL_ERROR "${name} has no line marked with \"// error:\"")
endif()
message("misuses refused: ${refused}; compilations: ${passes}")
