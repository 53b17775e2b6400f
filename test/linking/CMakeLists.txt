# One program whose files, libraries and contexts differ. unit.cu is compiled once for each build in unit.h, and the
# objects are reused in every link.

# Further arguments are nvcc's flags.
function(kerf_add_unit build architectures)
  add_library(unit_${build} OBJECT unit.cu)
  target_link_libraries(unit_${build} PUBLIC kerf::kerf)
  target_compile_definitions(unit_${build} PRIVATE BUILD=${build})
  # Without inlining, every function that the linker could merge is there to be merged, and to be seen by check_symbols.
  target_compile_options(unit_${build} PRIVATE -Xcompiler=-fno-inline,-ffunction-sections,-fdata-sections ${ARGN})
  set_target_properties(unit_${build} PROPERTIES CUDA_ARCHITECTURES "${architectures}" POSITION_INDEPENDENT_CODE TRUE)
endfunction()

# `runtime` is CUDA::cudart_static or CUDA::cudart.
function(kerf_add_unit_library name build runtime)
  add_library(${name} SHARED $<TARGET_OBJECTS:unit_${build}>)
  target_link_libraries(${name} PRIVATE ${runtime})
  set_target_properties(${name} PROPERTIES CUDA_RUNTIME_LIBRARY None LINKER_LANGUAGE CXX)
endfunction()

# Further arguments are linked in their order.
function(kerf_add_linked_test name)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${ARGN} kerf_test_main CUDA::cudart_static)
  set_target_properties(${name} PROPERTIES CUDA_RUNTIME_LIBRARY None LINKER_LANGUAGE CXX)
  kerf_add_gpu_test(${name})
  set_tests_properties(${name} PROPERTIES LABELS "gpu;linking")
endfunction()

set(native ${CMAKE_CUDA_ARCHITECTURES})
set(older 80)
if(KERF_DEVICE_CODE_UNUSED)
  set(native 90-virtual)
  set(older 80-virtual)
elseif(CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^75")
  set(older 75)
endif()

# CUDA 12 lets the linker merge kernel templates, and CUDA 13 does so only when asked.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13.0)
  set(mergeable_kernels --static-global-template-stub=false)
endif()
kerf_add_unit(unusual "${native}" --default-stream=per-thread --use_fast_math -DKERF_CHECKS ${mergeable_kernels})
kerf_add_unit(older ${older})

add_test(NAME linking.symbols COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/check_symbols" $<TARGET_OBJECTS:unit_unusual>
                                      $<TARGET_OBJECTS:unit_older>)

add_executable(linking.types types.cpp)
target_link_libraries(linking.types PRIVATE unit_unusual unit_older kerf_toolkit_headers)
add_test(NAME linking.types COMMAND linking.types)
set_tests_properties(linking.symbols linking.types PROPERTIES LABELS linking)

add_library(flags_cases OBJECT flags.cpp)
target_link_libraries(flags_cases PRIVATE kerf::kerf kerf_support kerf_toolkit_headers)
kerf_add_unit_library(unusual_library unusual CUDA::cudart_static)
kerf_add_unit_library(older_library older CUDA::cudart_static)
kerf_add_unit_library(older_library_shared_runtime older CUDA::cudart)
kerf_add_linked_test(linking.files.gpu flags_cases unit_unusual unit_older)
kerf_add_linked_test(linking.libraries.gpu flags_cases unusual_library older_library)
kerf_add_linked_test(linking.runtimes.gpu flags_cases unusual_library older_library_shared_runtime)

# The toolkit of CUDA 12.4 has no green streams.
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.6)
  # A program that is only linked does not need a third compilation.
  set(build older)
  if(NOT KERF_DEVICE_CODE_UNUSED)
    set(build usual)
    kerf_add_unit(usual "${native}")
  endif()
  kerf_add_linked_test(linking.contexts.gpu unit_${build} kerf_toolkit_headers ${CMAKE_DL_LIBS})
  target_sources(linking.contexts.gpu PRIVATE contexts.cpp)
  target_compile_definitions(linking.contexts.gpu PRIVATE BUILD=${build})
endif()
