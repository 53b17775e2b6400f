# Builds one .cu file into a program, and registers programs with ctest.

option(KERF_REQUIRE_GPU "Fail, rather than skip, GPU tests when there is no device" OFF)

# A preset can give only a fixed number of jobs, and make runs one by default. This target builds everything with a job
# for each core, but with no more than one for each 1.5 GiB of memory.
function(kerf_add_parallel_target target)
  include(ProcessorCount)
  ProcessorCount(cores)
  cmake_host_system_information(RESULT mebibytes QUERY TOTAL_PHYSICAL_MEMORY)
  math(EXPR jobs "${mebibytes} / 1536")
  if("$ENV{CMAKE_BUILD_PARALLEL_LEVEL}")
    set(jobs $ENV{CMAKE_BUILD_PARALLEL_LEVEL})
  elseif(cores LESS jobs)
    set(jobs ${cores})
  endif()
  if(jobs LESS 1)
    set(jobs 1)
  endif()
  add_custom_target(${target} USES_TERMINAL VERBATIM
                    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=MAKELEVEL
                            "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --parallel ${jobs})
endfunction()

# A file that configures libcu++ must do so before libcu++ is read, so it can share no headers with others.
function(kerf_configures_cccl source result)
  set(lines "")
  # A file that the build writes does not exist yet.
  if(EXISTS "${source}")
    file(STRINGS "${source}" lines REGEX "^#define CCCL_")
  endif()
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

# `flavour` is gpu, or one of the flavours in test/emulator/CMakeLists.txt.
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

# Writes `unit` from the further arguments. A compiler then reads the headers once, and compiles the templates
# that the files share once. That halves its time.
function(kerf_join_sources unit)
  set(script "${PROJECT_SOURCE_DIR}/cmake/join_sources.cmake")
  add_custom_command(OUTPUT "${unit}" DEPENDS ${ARGN} "${script}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${ARGN}" "-DOUTPUT=${unit}" -P "${script}")
endfunction()

# Older sanitizer runtimes crash at start-up under the address randomisation of newer kernels.
execute_process(COMMAND setarch -R true RESULT_VARIABLE setarch_failed OUTPUT_QUIET ERROR_QUIET)
if(KERF_CI AND NOT setarch_failed)
  set(KERF_SANITIZER_LAUNCHER setarch -R)
endif()

# The emulator's settings for each run of a test, as <thread order>.<card>. Between them, the two presets have every
# order and every card.
if(KERF_CI)
  set(KERF_EMULATED_RUNS forward.sm_90 random.sm_75)
else()
  set(KERF_EMULATED_RUNS random.sm_90 reverse.sm_86)
endif()

# Adds the tests <name>.<run>, which run `target` with any further arguments, for each item of `runs`.
function(kerf_add_emulated_tests name target runs)
  foreach(run IN LISTS runs)
    string(REGEX REPLACE "(.+)\\.(.+)" "KERF_EMULATOR_ORDER=\\1;KERF_EMULATOR_CARD=\\2" settings ${run})
    add_test(NAME ${name}.${run} COMMAND ${KERF_SANITIZER_LAUNCHER} $<TARGET_FILE:${target}> ${ARGN})
    # doctest succeeds if its filters leave no case.
    set_tests_properties(${name}.${run} PROPERTIES LABELS emulator ENVIRONMENT "${settings}" SKIP_RETURN_CODE 77
                         FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endforeach()
endfunction()

# Each process takes some of the card's memory, so it counts as two of ctest's jobs.
function(kerf_needs_gpu test)
  set_tests_properties(${test} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 PROCESSORS 2)
  if(KERF_REQUIRE_GPU)
    set_tests_properties(${test} PROPERTIES ENVIRONMENT KERF_REQUIRE_GPU=1)
  endif()
endfunction()

# Any further arguments are the program's.
function(kerf_add_gpu_test target)
  add_test(NAME ${target} COMMAND ${target} ${ARGN})
  kerf_needs_gpu(${target})
endfunction()

# A test that builds bin/<name> by the further arguments, followed by that path, and a GPU test that runs the program.
function(kerf_add_outside_build name label)
  set(program "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}")
  add_test(NAME ${name}.build COMMAND ${ARGN} "${program}")
  set_tests_properties(${name}.build PROPERTIES LABELS ${label} FIXTURES_SETUP ${name} COST 100)
  add_test(NAME ${name}.gpu COMMAND with_gpu "${program}")
  kerf_needs_gpu(${name}.gpu)
  set_tests_properties(${name}.gpu PROPERTIES LABELS "gpu;${label}" FIXTURES_REQUIRED ${name})
endfunction()
