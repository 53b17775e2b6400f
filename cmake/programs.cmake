# Builds one .cu file into a program, and registers programs with ctest.

option(KERF_REQUIRE_GPU "Fail, rather than skip, GPU tests when there is no device" OFF)

# A file that configures libcu++ must do so before libcu++ is read, so it can share no headers with others.
function(kerf_configures_cccl source result)
  file(STRINGS "${source}" lines REGEX "^#define CCCL_")
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

# `flavour` is gpu, emulated (AddressSanitizer and UBSan), threads (ThreadSanitizer) or plain (emulated, no sanitizer).
function(kerf_add_program target source flavour)
  add_executable(${target} "${source}")
  target_link_libraries(${target} PRIVATE kerf::kerf)
  if(flavour STREQUAL "gpu")
    return()
  endif()
  set_source_files_properties("${source}" PROPERTIES LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE kerf_${flavour})
  kerf_configures_cccl("${source}" configures_cccl)
  # nvcc includes cuda_runtime.h unasked. The precompiled headers begin with it too.
  if(flavour STREQUAL "plain" OR configures_cccl)
    target_compile_options(${target} PRIVATE "SHELL:-include cuda_runtime.h")
  else()
    target_precompile_headers(${target} REUSE_FROM kerf_${flavour}_headers)
  endif()
endfunction()

# Writes `unit` from the further arguments. Half of nvcc's time on a file goes into reading the same headers.
function(kerf_join_sources unit)
  set(script "${PROJECT_SOURCE_DIR}/cmake/join_sources.cmake")
  add_custom_command(OUTPUT "${unit}" DEPENDS ${ARGN} "${script}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${ARGN}" "-DOUTPUT=${unit}" -P "${script}")
endfunction()

# Older sanitizer runtimes crash at start-up under the address randomisation of newer kernels.
execute_process(COMMAND setarch -R true RESULT_VARIABLE setarch_failed OUTPUT_QUIET ERROR_QUIET)
if(NOT setarch_failed)
  set(KERF_SANITIZER_LAUNCHER setarch -R)
endif()

# Runs `target`, with any further arguments, once in each thread order of `orders`.
function(kerf_add_emulated_tests target orders)
  foreach(order IN LISTS orders)
    add_test(NAME ${target}.${order} COMMAND ${KERF_SANITIZER_LAUNCHER} $<TARGET_FILE:${target}> ${ARGN})
    set_tests_properties(${target}.${order} PROPERTIES LABELS emulator ENVIRONMENT KERF_EMULATOR_ORDER=${order})
  endforeach()
endfunction()

function(kerf_needs_gpu test)
  set_tests_properties(${test} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
  if(KERF_REQUIRE_GPU)
    set_tests_properties(${test} PROPERTIES ENVIRONMENT KERF_REQUIRE_GPU=1)
  endif()
endfunction()

# Any further arguments are a launcher.
function(kerf_add_gpu_test target)
  add_test(NAME ${target} COMMAND ${ARGN} $<TARGET_FILE:${target}>)
  kerf_needs_gpu(${target})
endfunction()

# A test that builds bin/<name> by the further arguments, followed by that path, and a GPU test that runs the program.
function(kerf_add_outside_build name label)
  set(program "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}")
  add_test(NAME ${name}.build COMMAND ${ARGN} "${program}")
  set_tests_properties(${name}.build PROPERTIES LABELS ${label} FIXTURES_SETUP ${name})
  add_test(NAME ${name}.gpu COMMAND with_gpu "${program}")
  kerf_needs_gpu(${name}.gpu)
  set_tests_properties(${name}.gpu PROPERTIES LABELS "gpu;${label}" FIXTURES_REQUIRED ${name})
endfunction()
