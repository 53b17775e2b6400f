# kerf under other compilers, standards and architectures, and the manual's snippets. docs/using.md has the table.

set(KERF_OLDEST_CUDA "$ENV{KERF_OLDEST_CUDA}" CACHE PATH "A CUDA 12.4 toolkit to test as well")

set(include "${PROJECT_SOURCE_DIR}/include")
set(units "${CMAKE_CURRENT_SOURCE_DIR}/every_call.cu" "${CMAKE_CURRENT_SOURCE_DIR}/second_unit.cu")

# Builds every_call.cu and second_unit.cu with the further arguments, and runs the program if there is a device.
function(kerf_add_toolchain name compiler)
  kerf_add_outside_build(${name} toolchain ${compiler} ${units} "-I${include}" ${ARGN} -o)
endfunction()

# Further arguments are NVRTC's options.
function(kerf_add_nvrtc_test name headers library)
  add_executable(${name} nvrtc.cpp)
  target_include_directories(${name} SYSTEM PRIVATE ${headers})
  target_link_libraries(${name} PRIVATE ${library})
  list(TRANSFORM headers PREPEND -I)
  add_test(NAME ${name} COMMAND ${name} "-I${include}" "-I${CMAKE_CURRENT_SOURCE_DIR}" ${headers} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS toolchain)
endfunction()

# Further arguments are nvcc and its flags.
function(kerf_add_snippets_test name)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" -DNAME=${name}
                                "-DCOMPILE=${ARGN};-I${include}" -P "${PROJECT_SOURCE_DIR}/cmake/check_snippets.cmake")
  set_tests_properties(${name} PROPERTIES LABELS toolchain)
endfunction()

# The command in docs/using.md. Before CUDA 13, nvcc's default architecture is too old.
if(NOT KERF_CI)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13.0)
    set(oldest_architecture -arch=sm_75)
  endif()
  kerf_add_outside_build(bare_nvcc toolchain ${KERF_NVCC} ${oldest_architecture} "-I${include}"
                         "${PROJECT_SOURCE_DIR}/examples/mixed_regions.cu" -o)
endif()

add_executable(host_only host_only.cpp)
target_link_libraries(host_only PRIVATE kerf::kerf kerf_toolkit_headers)
target_compile_definitions(host_only PRIVATE "PACKAGE_VERSION=\"${PROJECT_VERSION}\"")
add_test(NAME host_only COMMAND host_only)
set_tests_properties(host_only PROPERTIES LABELS toolchain)

# Code that nothing can run need not be optimised.
if(KERF_DEVICE_CODE_UNUSED)
  set(unoptimised -Xptxas=-O0)
endif()

# Each build differs from the main one in several settings at once.
if(KERF_COMPILES_GPU_TESTS)
  kerf_architecture_or(120 architecture)
  kerf_add_toolchain(relocatable "${KERF_NVCC}" ${KERF_NVCC_WARNINGS} -std=c++20 -arch=sm_${architecture} -rdc=true
                     -DKERF_CHECKS ${unoptimised})
  # Warnings are not errors here, because ptxas warns that the largest kernels may be hard to debug.
  kerf_architecture_or(90 architecture)
  kerf_add_outside_build(debug toolchain ${KERF_NVCC} -std=c++17 -arch=sm_${architecture} -rdc=true -G "-I${include}"
                         "${CMAKE_CURRENT_SOURCE_DIR}/debug.cu" -o)
endif()

if(NOT KERF_CI)
  return()
endif()

get_target_property(toolkit_headers kerf_toolkit_headers INTERFACE_INCLUDE_DIRECTORIES)
kerf_add_nvrtc_test(nvrtc "${toolkit_headers}" "${CUDA_nvrtc_LIBRARY}" -std=c++20 -arch=sm_90 -DKERF_CHECKS)

if(KERF_OLDEST_CUDA)
  kerf_add_toolchain(oldest_cuda "${KERF_OLDEST_CUDA}/bin/nvcc" ${KERF_NVCC_WARNINGS} -std=c++17 -arch=sm_75
                     ${unoptimised})
  kerf_add_snippets_test(oldest_snippets "${KERF_OLDEST_CUDA}/bin/nvcc" -arch=compute_75 -Xcicc=-O0 -ptx)
  set(target "${KERF_OLDEST_CUDA}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux")
  # This ptxas warns when it gives up position-independent code for a large kernel.
  kerf_add_nvrtc_test(oldest_nvrtc "${target}/include" "${target}/lib/libnvrtc.so" -std=c++17 -arch=sm_80
                      -Xptxas=-pic=false)
else()
  add_test(NAME oldest_cuda COMMAND false)
  set_tests_properties(oldest_cuda PROPERTIES LABELS toolchain DISABLED TRUE)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  kerf_architecture_or(86 architecture)
  list(TRANSFORM toolkit_headers PREPEND -isystem)
  kerf_add_toolchain(clang "${CMAKE_CXX_COMPILER}" ${KERF_WARNINGS} -std=c++20 -O1 --offload-arch=sm_${architecture}
                     "--cuda-path=${CUDAToolkit_BIN_DIR}/.." -Wno-unknown-cuda-version ${toolkit_headers}
                     --cuda-include-ptx=all "-L${CUDAToolkit_LIBRARY_DIR}" -lcudart_static -ldl -lrt)
endif()

if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13.0)
  set(syntax_only --fdevice-syntax-only)
endif()
kerf_add_snippets_test(snippets ${KERF_NVCC} ${syntax_only} -arch=sm_75 -c)

foreach(call IN ITEMS EDGE_BINS CARVE)
  add_test(NAME host_range.${call}
           COMMAND ${KERF_NVCC} -arch=sm_75 -cubin -D${call} "-I${include}" "${CMAKE_CURRENT_SOURCE_DIR}/host_range.cu")
  set_tests_properties(host_range.${call} PROPERTIES LABELS toolchain PASS_REGULAR_EXPRESSION "Unresolved .*kerf_in_a_kernel")
endforeach()

# The count of registers depends on the version of ptxas.
if(CMAKE_CUDA_COMPILER_VERSION MATCHES "^13\\.0\\.")
  add_test(NAME registers COMMAND "${CMAKE_CUDA_COMPILER}" -std=c++17 -arch=sm_90 -cubin -Xptxas=-v "-I${include}"
                                  "${CMAKE_CURRENT_SOURCE_DIR}/registers.cu")
  set_tests_properties(registers PROPERTIES LABELS toolchain
                       FAIL_REGULAR_EXPRESSION "Used (6[5-9]|[7-9][0-9]|[0-9][0-9][0-9]) registers")
endif()

# Whether `header` includes core/libcudacxx.cuh, at any depth.
function(kerf_includes_libcudacxx header result)
  file(STRINGS "${include}/${header}" included REGEX "^#include <kerf/")
  list(TRANSFORM included REPLACE "^#include <([^>]+)>.*" "\\1")
  set(found FALSE)
  foreach(next IN LISTS included)
    if(next STREQUAL "kerf/core/libcudacxx.cuh")
      set(found TRUE)
    elseif(NOT found)
      kerf_includes_libcudacxx(${next} found)
    endif()
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Every header compiles alone, with only what nvcc includes unasked. Nearly all the time would go into reading libcu++,
# so the headers that include it get it precompiled.
add_library(headers_alone OBJECT)
target_link_libraries(headers_alone PRIVATE kerf::kerf kerf_plain)
target_precompile_headers(headers_alone PRIVATE <cuda_runtime.h> <kerf/core/libcudacxx.cuh>)
file(GLOB_RECURSE headers RELATIVE "${include}" CONFIGURE_DEPENDS "${include}/*.cuh")
foreach(header IN LISTS headers)
  set(unit "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
  file(CONFIGURE OUTPUT "${unit}" CONTENT "#include <cuda_runtime.h>\n#include <${header}>\n")
  target_sources(headers_alone PRIVATE "${unit}")
  kerf_includes_libcudacxx(${header} has_libcudacxx)
  if(NOT has_libcudacxx)
    set_source_files_properties("${unit}" PROPERTIES SKIP_PRECOMPILE_HEADERS TRUE)
  endif()
endforeach()

# kerf.cuh has them in the order of the alphabet. A name that two of them use may clash in the other order only.
list(REVERSE headers)
list(REMOVE_ITEM headers kerf/kerf.cuh)
list(TRANSFORM headers REPLACE ".+" "#include <\\0>\n")
string(JOIN "" included ${headers})
file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/reversed.cpp" CONTENT "#include <cuda_runtime.h>\n${included}")
target_sources(headers_alone PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/reversed.cpp")
