# Entered once for each KERF_PLATFORM. A file's name says what kind of test it is; docs/contributing.md lists the kinds.

file(GLOB sources CONFIGURE_DEPENDS */*_test.cu */*_traps.cu */*_misuse.cu)

# The longest compilations start first, so that no core waits at the end: the random tests, then the device layer's.
foreach(folder IN ITEMS device random)
  set(longest ${sources})
  list(FILTER longest INCLUDE REGEX "/test/${folder}/[^/]+_test\\.cu$")
  list(PREPEND sources ${longest})
endforeach()
list(REMOVE_DUPLICATES sources)

# The examples are enough to show that the library's inline PTX assembles.
if(KERF_DEVICE_CODE_UNUSED)
  set(CMAKE_CUDA_ARCHITECTURES 90-virtual)
endif()

# The file's stem, after its folder's name if another folder has a file of that name.
function(kerf_test_name source result)
  cmake_path(GET source STEM name)
  list(FILTER sources INCLUDE REGEX "/${name}\\.cu$")
  list(LENGTH sources namesakes)
  if(namesakes GREATER 1)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set(name ${folder}_${name})
  endif()
  set(${result} ${name} PARENT_SCOPE)
endfunction()

function(kerf_add_test_program target source flavour kind)
  kerf_add_program(${target} "${source}" ${flavour})
  target_link_libraries(${target} PRIVATE kerf_${kind}_main)
  # The support library calls the runtime, so it must be linked first.
  if(NOT flavour STREQUAL "gpu")
    target_link_libraries(${target} PRIVATE kerf_support kerf_emulator)
  endif()
endfunction()

# Where nothing can run it, the program is built only when asked for by name, and its source joins `batch`.
# A program with no batch is compiled alone.
function(kerf_add_gpu_program target source kind batch)
  kerf_add_test_program(${target} "${source}" gpu ${kind})
  kerf_configures_cccl("${source}" stands_alone)
  if(NOT KERF_COMPILES_GPU_TESTS)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL TRUE)
  elseif(KERF_DEVICE_CODE_UNUSED AND batch AND NOT stands_alone)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL TRUE)
    set_property(DIRECTORY APPEND PROPERTY KERF_BATCH_${batch} "${source}")
  else()
    file(STRINGS "${source}" fills_memory REGEX "test::has_free_memory")
    if(fills_memory)
      kerf_add_gpu_test(${target} --test-suite-exclude=large)
      add_test(NAME ${target}.large COMMAND ${target} --test-suite=large)
      kerf_needs_gpu(${target}.large)
      set_tests_properties(${target}.large PROPERTIES RESOURCE_LOCK device_memory COST 90)
    else()
      kerf_add_gpu_test(${target})
    endif()
  endif()
endfunction()

# One program from all the sources of `batch`.
function(kerf_add_batch batch kind)
  get_property(members DIRECTORY PROPERTY KERF_BATCH_${batch})
  if(NOT members)
    return()
  endif()
  set(unit "${CMAKE_CURRENT_BINARY_DIR}/${batch}.cu")
  kerf_join_sources("${unit}" ${members})
  kerf_add_test_program(${batch}.gpu "${unit}" gpu ${kind})
  kerf_add_gpu_test(${batch}.gpu)
endfunction()

function(kerf_add_race_test name source)
  set(copy "${CMAKE_CURRENT_BINARY_DIR}/${name}.races.cpp")
  set(script "${PROJECT_SOURCE_DIR}/cmake/keep_races.cmake")
  add_custom_command(OUTPUT "${copy}" DEPENDS "${source}" "${script}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${source}" "-DOUTPUT=${copy}" -P "${script}")
  kerf_add_test_program(${name}.threads "${copy}" threads test)
  cmake_path(GET source PARENT_PATH folder)
  # Much of the copy is unused, and the original is compiled with warnings.
  target_compile_options(${name}.threads PRIVATE "-iquote${folder}" -w)
  kerf_add_emulated_tests(${name}.threads random.sm_90 --test-suite=races)
endfunction()

function(kerf_add_behaviour_test name source)
  if(KERF_PLATFORM STREQUAL "gpu")
    if(source MATCHES "/test/(device|random)/[^/]+$")
      kerf_add_gpu_program(${name}.gpu "${source}" test ${CMAKE_MATCH_1}_tests)
    elseif(NOT name MATCHES "^emulator_")
      kerf_add_gpu_program(${name}.gpu "${source}" test kernel_tests)
    endif()
    # PyTorch passes this together with the macros that the file defines.
    if(name STREQUAL "macros_test")
      target_compile_options(${name}.gpu PRIVATE --expt-relaxed-constexpr)
    endif()
    if(name MATCHES "^(even_bins|histogram_edges)_test$")
      kerf_add_gpu_program(${name}.fast_math.gpu "${source}" test "")
      target_compile_options(${name}.fast_math.gpu PRIVATE --use_fast_math)
    endif()
    return()
  endif()
  # The emulator has no driver.
  file(STRINGS "${source}" needs_driver REGEX "^#include <cuda\\.h>")
  if(needs_driver)
    return()
  endif()
  kerf_add_test_program(${name}.emulated "${source}" emulated test)
  kerf_add_emulated_tests(${name}.emulated "${KERF_EMULATED_RUNS}")
  file(STRINGS "${source}" has_races REGEX "TEST_SUITE\\(\"races\"\\)")
  if(KERF_CI AND has_races)
    kerf_add_race_test(${name} "${source}")
  endif()
endfunction()

# Further arguments are macros to define.
function(kerf_add_trap_test name source batch)
  if(KERF_PLATFORM STREQUAL "gpu")
    set(target ${name}.gpu)
    kerf_add_gpu_program(${target} "${source}" traps ${batch})
    # A trap stalls every other process on the GPU, so these programs run together, before the others. Files that are
    # batched have no test of their own.
    if(TEST ${target})
      set_tests_properties(${target} PROPERTIES COST 75)
    endif()
  else()
    set(target ${name}.emulated)
    kerf_add_test_program(${target} "${source}" emulated traps)
    kerf_add_emulated_tests(${target} "${KERF_EMULATED_RUNS}")
  endif()
  target_compile_definitions(${target} PRIVATE ${ARGN})
endfunction()

function(kerf_add_misuse_test name source)
  # Without the two limits, nvcc stops early and leaves out the middle of long instantiation traces.
  set(compile ${KERF_NVCC} -std=c++17 -arch=sm_90 "-I${PROJECT_SOURCE_DIR}/include"
              "-I${CMAKE_CURRENT_SOURCE_DIR}" -Xcudafe=--error_limit=1000 --ftemplate-backtrace-limit=0 -c)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${source}" "-DCOMPILE=${compile}"
                                "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name}"
                                -P "${PROJECT_SOURCE_DIR}/cmake/check_misuse.cmake")
  set_tests_properties(${name} PROPERTIES LABELS misuse)
endfunction()

foreach(source IN LISTS sources)
  kerf_test_name("${source}" name)
  if(name MATCHES "_test$")
    kerf_add_behaviour_test(${name} "${source}")
  elseif(name MATCHES "_traps$")
    kerf_add_trap_test(${name} "${source}" traps)
    # On a GPU, each trap costs half a second for a new context. The emulator checks the messages too, so on a GPU `test`
    # builds with KERF_CHECKS only the files that then have further cases.
    file(STRINGS "${source}" has_checked_cases REGEX "^#if(n?def) KERF_CHECKS")
    if(KERF_CI OR has_checked_cases OR KERF_PLATFORM STREQUAL "emulator")
      kerf_add_trap_test(${name}.checked "${source}" checked_traps KERF_CHECKS)
    endif()
  elseif(KERF_CI AND KERF_PLATFORM STREQUAL "gpu")
    kerf_add_misuse_test(${name} "${source}")
  endif()
endforeach()

if(KERF_CI AND KERF_PLATFORM STREQUAL "gpu" AND KERF_DEVICE_CODE_UNUSED)
  foreach(batch IN ITEMS device_tests random_tests kernel_tests)
    kerf_add_batch(${batch} test)
  endforeach()
  kerf_add_batch(traps traps)
  kerf_add_batch(checked_traps traps)
  target_compile_definitions(checked_traps.gpu PRIVATE KERF_CHECKS)
endif()
