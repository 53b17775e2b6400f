# Finds the compilers, decides which GPU to compile for, and sets the flags of everything built in this repository.

# The ci preset makes the checks that need more tools or more time than a user has. docs/contributing.md lists them.
string(COMPARE EQUAL "${KERF_BUILD}" ci KERF_CI)

set(architectures_given ${CMAKE_CUDA_ARCHITECTURES} $ENV{CUDAARCHS})
enable_language(CXX CUDA)
find_package(CUDAToolkit REQUIRED)

# CMake asks the driver, and leaves a sentence here when there is no device.
if(CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
  set(KERF_HAS_GPU TRUE)
else()
  set(KERF_HAS_GPU FALSE)
endif()

if(NOT architectures_given)
  # Drops the default that enable_language cached, so that the next configure does not take it for the user's choice.
  unset(CMAKE_CUDA_ARCHITECTURES CACHE)
  if(KERF_HAS_GPU)
    set(CMAKE_CUDA_ARCHITECTURES native)
  else()
    set(CMAKE_CUDA_ARCHITECTURES 90-real)
    # Nothing here can run the device code, so it is not worth optimising.
    set(KERF_DEVICE_CODE_UNUSED TRUE)
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13.0)
      set(KERF_QUICK_DEVICE_CODE --Ofast-compile=max)
      add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:${KERF_QUICK_DEVICE_CODE}>)
    endif()
  endif()
endif()

# Tests that nothing here can run are compiled only by CI.
if(KERF_CI OR NOT KERF_DEVICE_CODE_UNUSED)
  set(KERF_COMPILES_GPU_TESTS TRUE)
endif()

# The number of the device's architecture; without a device, `spare` if nvcc knows it, and otherwise 90.
function(kerf_architecture_or spare result)
  set(known ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
  if(NOT KERF_HAS_GPU)
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE codes)
    string(REGEX MATCH "sm_${spare}" known "${codes}")
  endif()
  string(REGEX MATCH "[0-9]+" number "${known};90")
  set(${result} ${number} PARENT_SCOPE)
endfunction()

# For tests that call nvcc themselves.
set(KERF_NVCC "${CMAKE_CUDA_COMPILER}")
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND KERF_NVCC "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
endif()

foreach(language IN ITEMS CXX CUDA)
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_EXTENSIONS OFF)
endforeach()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# Each new compiler has new warnings, which must not stop a user's build.
if(KERF_CI)
  # Only clang counts changes of sign among the conversions.
  set(KERF_WARNINGS -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Werror)
  list(JOIN KERF_WARNINGS "," host_warnings)
  set(KERF_NVCC_WARNINGS --Werror=all-warnings -Xcompiler=${host_warnings})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${KERF_WARNINGS}>" "$<$<COMPILE_LANGUAGE:CUDA>:${KERF_NVCC_WARNINGS}>")

# The toolkit's headers for the host compiler. CUDA 13 moved libcu++ into a folder of its own.
add_library(kerf_toolkit_headers INTERFACE)
foreach(folder IN LISTS CUDAToolkit_INCLUDE_DIRS)
  target_include_directories(kerf_toolkit_headers SYSTEM INTERFACE "${folder}")
  if(EXISTS "${folder}/cccl")
    target_include_directories(kerf_toolkit_headers SYSTEM INTERFACE "${folder}/cccl")
  endif()
endforeach()
