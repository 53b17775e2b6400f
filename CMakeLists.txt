cmake_minimum_required(VERSION 3.25)

file(STRINGS include/kerf/core/version.cuh version REGEX "^#define KERF_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version "." version)
project(kerf VERSION ${version} DESCRIPTION "Carve, count and scan shared memory inside CUDA kernels" LANGUAGES NONE)

add_library(kerf INTERFACE)
add_library(kerf::kerf ALIAS kerf)
target_include_directories(kerf INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(kerf INTERFACE cxx_std_17 cuda_std_17)

option(KERF_INSTALL "Install kerf's headers and its CMake package" ${PROJECT_IS_TOP_LEVEL})
if(KERF_INSTALL)
  include(cmake/install.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(KERF_BUILD tests CACHE STRING "What to build: tests, equalize, bench or nothing")
set_property(CACHE KERF_BUILD PROPERTY STRINGS tests equalize bench nothing)
# Installing needs no compiler.
if(KERF_BUILD STREQUAL "nothing")
  return()
endif()

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/programs.cmake)

if(KERF_BUILD STREQUAL "tests")
  enable_testing()
  add_subdirectory(test/emulator)
  add_subdirectory(test/support)
  # A source has one language in a CMake directory, so these are entered once for each compiler.
  # nvcc has the longest jobs, so it starts first.
  foreach(KERF_PLATFORM IN ITEMS gpu emulator)
    add_subdirectory(test test-${KERF_PLATFORM})
    add_subdirectory(examples examples-${KERF_PLATFORM})
  endforeach()
  add_subdirectory(test/toolchain)
  add_subdirectory(test/linking)
  add_subdirectory(test/package)
elseif(KERF_BUILD STREQUAL "equalize")
  add_subdirectory(test/emulator EXCLUDE_FROM_ALL)
  add_subdirectory(examples)
elseif(KERF_BUILD STREQUAL "bench")
  add_subdirectory(bench)
else()
  message(FATAL_ERROR "KERF_BUILD is \"${KERF_BUILD}\"; it must be tests, equalize, bench or nothing")
endif()
