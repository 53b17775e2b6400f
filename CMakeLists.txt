cmake_minimum_required(VERSION 3.25)

file(STRINGS include/kerf/core/version.cuh version REGEX "^#define KERF_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version "." version)
project(kerf VERSION ${version} DESCRIPTION "Carve, count and scan shared memory inside CUDA kernels" LANGUAGES NONE)

add_library(kerf INTERFACE)
add_library(kerf::kerf ALIAS kerf)
target_include_directories(kerf INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(kerf INTERFACE cxx_std_17 cuda_std_17)
# libcu++ refuses MSVC's traditional preprocessor since CUDA 13.2. CMake 3.25 cannot ask for nvcc's host compiler, but
# on Windows it is always MSVC.
target_compile_options(kerf INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,MSVC>:/Zc:preprocessor>"
  "$<$<AND:$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>,$<PLATFORM_ID:Windows>>:-Xcompiler=/Zc:preprocessor>")

option(KERF_INSTALL "Install kerf's headers and its CMake package" ${PROJECT_IS_TOP_LEVEL})
if(KERF_INSTALL)
  include(cmake/install.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(KERF_BUILD tests CACHE STRING "What to build: tests, ci, equalize, bench or nothing")
set_property(CACHE KERF_BUILD PROPERTY STRINGS tests ci equalize bench nothing)
# Installing needs no compiler.
if(KERF_BUILD STREQUAL "nothing")
  return()
endif()

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/programs.cmake)

if(NOT KERF_BUILD STREQUAL "bench")
  kerf_require_exif()
endif()

if(KERF_BUILD MATCHES "^(tests|ci)$")
  enable_testing()
  add_subdirectory(test/support)
  add_subdirectory(test/emulator)
  # make starts jobs in the order of these folders, and nvcc has the longest.
  if(KERF_COMPILES_GPU_TESTS)
    add_subdirectory(test/linking)
  endif()
  # A source has one language in a CMake directory, so these are entered once for each compiler.
  foreach(KERF_PLATFORM IN ITEMS gpu emulator)
    add_subdirectory(test test-${KERF_PLATFORM})
    add_subdirectory(examples examples-${KERF_PLATFORM})
  endforeach()
  add_subdirectory(test/toolchain)
  add_subdirectory(test/package)
  kerf_add_parallel_target(all_cores)
elseif(KERF_BUILD STREQUAL "equalize")
  add_subdirectory(test/emulator EXCLUDE_FROM_ALL)
  add_subdirectory(examples)
elseif(KERF_BUILD STREQUAL "bench")
  add_subdirectory(bench)
else()
  message(FATAL_ERROR "KERF_BUILD is \"${KERF_BUILD}\"; it must be tests, ci, equalize, bench or nothing")
endif()
