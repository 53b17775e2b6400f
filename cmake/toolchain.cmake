# Finds the compilers, decides which GPU to compile for, and sets the flags of everything built in this repository.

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
      add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--Ofast-compile=max>)
    endif()
  endif()
endif()

foreach(language IN ITEMS CXX CUDA)
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_EXTENSIONS OFF)
endforeach()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

set(warnings -Wall -Wextra -Wshadow -Wconversion -Werror)
list(JOIN warnings "," host_warnings)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=${host_warnings}>")

# The toolkit's headers for the host compiler. CUDA 13 moved libcu++ into a folder of its own.
add_library(kerf_toolkit_headers INTERFACE)
foreach(folder IN LISTS CUDAToolkit_INCLUDE_DIRS)
  target_include_directories(kerf_toolkit_headers SYSTEM INTERFACE "${folder}")
  if(EXISTS "${folder}/cccl")
    target_include_directories(kerf_toolkit_headers SYSTEM INTERFACE "${folder}/cccl")
  endif()
endforeach()
