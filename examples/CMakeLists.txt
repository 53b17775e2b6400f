kerf_require_header(stb stb_image.h libstb-dev)

function(kerf_add_example name flavour)
  kerf_add_program(${name}.${flavour} "${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu" ${flavour})
  target_link_libraries(${name}.${flavour} PRIVATE kerf_stb)
endfunction()

if(KERF_BUILD STREQUAL "equalize")
  if(KERF_HAS_GPU)
    set(flavour gpu)
    set(notice "Running equalize on the GPU.")
  else()
    set(flavour plain)
    set(notice "No GPU was found, so equalize runs on the CPU emulator.")
  endif()
  kerf_add_example(equalize ${flavour})
  set_target_properties(equalize.${flavour} PROPERTIES OUTPUT_NAME equalize)
  add_custom_target(run_equalize ALL
    COMMAND "${CMAKE_COMMAND}" -E echo "${notice}"
    COMMAND equalize.${flavour}
    WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" USES_TERMINAL VERBATIM)
  return()
endif()

# Each example checks its own result, so running it is a test.
file(GLOB sources CONFIGURE_DEPENDS *.cu)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  file(STRINGS "${source}" needs_cuda_compiler REGEX "^#include <(cub/|thrust/|cuda/barrier>|cuda/ptx>|cuda_pipeline\\.h>|cuda\\.h>)")
  file(STRINGS "${source}" configures_stb REGEX "^#define STB")
  if(KERF_PLATFORM STREQUAL "gpu")
    kerf_add_example(${name} gpu)
    if(NOT KERF_COMPILES_GPU_TESTS)
      set_target_properties(${name}.gpu PROPERTIES EXCLUDE_FROM_ALL TRUE)
    elseif(KERF_DEVICE_CODE_UNUSED AND NOT configures_stb)
      set_target_properties(${name}.gpu PROPERTIES EXCLUDE_FROM_ALL TRUE)
      list(APPEND joined "${source}")
    else()
      add_dependencies(${name}.gpu with_gpu)
      kerf_add_gpu_test(${name}.gpu with_gpu)
    endif()
  elseif(NOT needs_cuda_compiler)
    kerf_add_example(${name} emulated)
    kerf_add_emulated_tests(${name}.emulated "${KERF_EMULATED_RUNS}")
  endif()
endforeach()

# Where nothing can run them, the examples are compiled as one file. Inside its namespaces, both
# compilers would otherwise warn that a main returns nothing.
if(joined)
  kerf_join_sources("${CMAKE_CURRENT_BINARY_DIR}/joined.cu" ${joined})
  add_library(examples_joined OBJECT "${CMAKE_CURRENT_BINARY_DIR}/joined.cu")
  target_link_libraries(examples_joined PRIVATE kerf::kerf)
  target_compile_options(examples_joined PRIVATE --diag-suppress=940 -Xcompiler=-Wno-return-type)
endif()

if(TARGET equalize.emulated AND NOT KERF_PLATFORM STREQUAL "gpu")
  set(run ${KERF_SANITIZER_LAUNCHER} $<TARGET_FILE:equalize.emulated>)
  add_test(NAME equalize.bad_pictures COMMAND "${CMAKE_COMMAND}" "-DRUN=${run}" "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/bad"
                                              -P "${PROJECT_SOURCE_DIR}/cmake/check_bad_picture.cmake")
  set_tests_properties(equalize.bad_pictures PROPERTIES LABELS emulator)
endif()

# The picture examples on each kind of PNG. One checker serves both platforms.
if(NOT TARGET check_pictures)
  add_executable(check_pictures "${PROJECT_SOURCE_DIR}/test/pictures/check_pictures.cpp")
  target_link_libraries(check_pictures PRIVATE kerf_stb)
endif()
set(work "${CMAKE_CURRENT_BINARY_DIR}/pictures")
file(MAKE_DIRECTORY "${work}")
if(KERF_PLATFORM STREQUAL "gpu" AND KERF_COMPILES_GPU_TESTS)
  add_test(NAME pictures.gpu WORKING_DIRECTORY "${work}"
           COMMAND with_gpu $<TARGET_FILE:check_pictures> "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" gpu)
  kerf_needs_gpu(pictures.gpu)
elseif(KERF_PLATFORM STREQUAL "emulator")
  add_test(NAME pictures.emulated WORKING_DIRECTORY "${work}"
           COMMAND check_pictures "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" emulated ${KERF_SANITIZER_LAUNCHER})
  set_tests_properties(pictures.emulated PROPERTIES LABELS emulator)
endif()
