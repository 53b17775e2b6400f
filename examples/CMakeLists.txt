kerf_require_header(stb stb_image.h libstb-dev)

function(kerf_add_example name flavour)
  kerf_add_program(${name}.${flavour} "${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu" ${flavour})
  target_link_libraries(${name}.${flavour} PRIVATE kerf_stb kerf_exif)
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
  file(STRINGS "${source}" needs_cuda_compiler
       REGEX "^#include <(cub/|thrust/|cuda/barrier>|cuda/ptx>|cuda_pipeline|cuda\\.h>)")
  if(KERF_PLATFORM STREQUAL "gpu")
    kerf_add_example(${name} gpu)
    if(NOT KERF_COMPILES_GPU_TESTS)
      set_target_properties(${name}.gpu PROPERTIES EXCLUDE_FROM_ALL TRUE)
    elseif(KERF_DEVICE_CODE_UNUSED)
      set_target_properties(${name}.gpu PROPERTIES EXCLUDE_FROM_ALL TRUE)
      list(APPEND joined "${source}")
    else()
      add_test(NAME ${name}.gpu COMMAND with_gpu $<TARGET_FILE:${name}.gpu>)
      kerf_needs_gpu(${name}.gpu)
      # Guards must raise no false alarm.
      file(STRINGS "${source}" is_guarded REGEX "kerf::guarded")
      if(is_guarded)
        kerf_add_program(${name}.checked.gpu "${source}" gpu)
        target_compile_definitions(${name}.checked.gpu PRIVATE KERF_CHECKS)
        add_test(NAME ${name}.checked.gpu COMMAND with_gpu $<TARGET_FILE:${name}.checked.gpu>)
        kerf_needs_gpu(${name}.checked.gpu)
      endif()
    endif()
  elseif(NOT needs_cuda_compiler)
    kerf_add_example(${name} emulated)
    # stb's JPEG encoder shifts negative numbers.
    file(STRINGS "${source}" writes_pictures REGEX "^#include \"picture\\.h\"")
    if(writes_pictures)
      set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift-base)
    endif()
    kerf_add_emulated_tests(${name}.emulated ${name}.emulated "${KERF_EMULATED_RUNS}")
  endif()
endforeach()

# Where nothing can run them, the examples are compiled as one file. Inside its namespaces, both
# compilers would otherwise warn that a main returns nothing.
if(joined)
  kerf_join_sources("${CMAKE_CURRENT_BINARY_DIR}/joined.cu" ${joined})
  add_library(examples_joined OBJECT "${CMAKE_CURRENT_BINARY_DIR}/joined.cu")
  target_link_libraries(examples_joined PRIVATE kerf::kerf kerf_stb kerf_exif)
  target_compile_options(examples_joined PRIVATE --diag-suppress=940 -Xcompiler=-Wno-return-type)
endif()

# The picture examples on each kind of file. One checker serves both platforms.
if(NOT TARGET check_pictures)
  add_executable(check_pictures "${PROJECT_SOURCE_DIR}/test/pictures/check_pictures.cpp")
  target_link_libraries(check_pictures PRIVATE kerf_stb)
endif()
if(KERF_PLATFORM STREQUAL "gpu" AND KERF_COMPILES_GPU_TESTS)
  add_test(NAME pictures.gpu COMMAND with_gpu $<TARGET_FILE:check_pictures> "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" gpu)
  kerf_needs_gpu(pictures.gpu)
elseif(KERF_PLATFORM STREQUAL "emulator")
  add_test(NAME pictures.emulated
           COMMAND check_pictures "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" emulated ${KERF_SANITIZER_LAUNCHER})
  set_tests_properties(pictures.emulated PROPERTIES LABELS emulator)
endif()
