# A project that depends on kerf, as docs/using.md says to.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CUDA)

if(DEFINED KERF_URL)
  include(FetchContent)
  FetchContent_Declare(kerf GIT_REPOSITORY "${KERF_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(kerf)
elseif(EXISTS "${PROJECT_SOURCE_DIR}/kerf")
  add_subdirectory(kerf)
else()
  find_package(kerf 0.1 REQUIRED)
endif()

add_executable(equalize equalize.cu)
target_link_libraries(equalize PRIVATE kerf::kerf "${EXIF}")
target_include_directories(equalize SYSTEM PRIVATE ${PICTURE_FOLDERS})
install(TARGETS equalize)
