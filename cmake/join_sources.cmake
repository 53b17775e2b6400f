# cmake -DSOURCES=<files> -DOUTPUT=<file> -P join_sources.cmake
#
# Writes one translation unit that holds every source, each in a namespace of its own. Their headers are included
# first, so that the #include lines inside the namespaces do nothing. They keep their conditions.
cmake_minimum_required(VERSION 3.25)

set(headers "")
set(bodies "")
foreach(source IN LISTS SOURCES)
  cmake_path(GET source PARENT_PATH folder)
  file(STRINGS "${source}" lines REGEX "^#(include|if|elif|else|endif)")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^#include \"([^\"]+)\".*" "${folder}/\\1" neighbour "${line}")
    if(EXISTS "${neighbour}")
      set(line "#include \"${neighbour}\"")
    endif()
    string(APPEND headers "${line}\n")
  endforeach()
  list(FIND SOURCES "${source}" number)
  string(APPEND bodies "namespace source_${number} {\n#include \"${source}\"\n}\n")
endforeach()
file(WRITE "${OUTPUT}" "${headers}${bodies}")
