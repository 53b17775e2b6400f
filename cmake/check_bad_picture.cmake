# cmake -DRUN=<equalize, after any launcher> -DWORK=<scratch folder> -P check_bad_picture.cmake
#
# A picture that is missing, empty or no picture at all must get one line of error that names it, and no output file.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE "${WORK}")
file(WRITE "${WORK}/empty.png" "")
file(WRITE "${WORK}/text.png" "This is no picture.")
foreach(name IN ITEMS missing empty text)
  execute_process(COMMAND ${RUN} ${name}.png out.png WORKING_DIRECTORY "${WORK}"
                  RESULT_VARIABLE result ERROR_VARIABLE error)
  if(NOT result EQUAL 1 OR NOT error MATCHES "^cannot read ${name}\\.png: [^\n]+\n$" OR EXISTS "${WORK}/out.png")
    message(FATAL_ERROR "${name}.png was not refused cleanly: ${result}\n${error}")
  endif()
endforeach()
