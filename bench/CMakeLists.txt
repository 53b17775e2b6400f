# Each folder but support/ is one program, <folder>.bench, made of the .cu files in it.

set(KERF_BENCH_CCCL "" CACHE STRING "Include folders of a newer CCCL, searched before the toolkit's")
set(KERF_BENCH_CCCL_FOR "top_k;histogram" CACHE STRING "The programs that are built with KERF_BENCH_CCCL")

add_library(kerf_bench OBJECT support/main.cu)
target_link_libraries(kerf_bench PRIVATE kerf::kerf)
target_compile_options(kerf_bench PUBLIC --extended-lambda)

# Sets `result` to the files to compile for `source`: itself, or one for each part. support/bench.cuh explains parts.
function(kerf_bench_parts source result)
  set(${result} "${source}" PARENT_SCOPE)
  file(STRINGS "${source}" line REGEX "^// Built in [0-9]+ parts")
  if(NOT line MATCHES "[0-9]+")
    return()
  endif()
  set(parts ${CMAKE_MATCH_0})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
  cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE relative)
  math(EXPR last "${parts} - 1")
  set(units "")
  foreach(part RANGE ${last})
    set(unit "${CMAKE_CURRENT_BINARY_DIR}/${relative}.${part}.cu")
    file(CONFIGURE OUTPUT "${unit}" @ONLY
         CONTENT "#define BENCH_PARTS @parts@\n#define BENCH_PART @part@\n#include \"@source@\"\n")
    list(APPEND units "${unit}")
  endforeach()
  set(${result} "${units}" PARENT_SCOPE)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS */*.cu)
set(programs "")
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  if(name STREQUAL "support")
    continue()
  endif()
  if(NOT TARGET ${name}.bench)
    add_executable(${name}.bench)
    target_link_libraries(${name}.bench PRIVATE kerf::kerf kerf_bench)
    if(name IN_LIST KERF_BENCH_CCCL_FOR)
      # Not SYSTEM: nvcc's own folders would come first.
      target_include_directories(${name}.bench PRIVATE ${KERF_BENCH_CCCL})
    endif()
    list(APPEND programs ${name})
  endif()
  kerf_bench_parts("${source}" units)
  target_sources(${name}.bench PRIVATE ${units})
endforeach()

# The programs run one after another, and only when all compiling is over.
kerf_add_parallel_target(all_cores)
add_custom_target(run_bench USES_TERMINAL VERBATIM
                  COMMAND "${CMAKE_COMMAND}" "-DPROGRAMS=${programs}" "-DBUILD=${PROJECT_BINARY_DIR}"
                          -P "${CMAKE_CURRENT_SOURCE_DIR}/support/run.cmake")
add_dependencies(run_bench all_cores)
