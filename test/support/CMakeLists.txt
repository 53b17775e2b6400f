kerf_require_header(doctest doctest/doctest.h doctest-dev)

# Built once. It calls only the runtime's C functions, which come from the emulator or from CUDA when a test is linked.
add_library(kerf_support STATIC checks.cpp random.cpp runner.cpp)
target_include_directories(kerf_support PUBLIC ..)
target_link_libraries(kerf_support PUBLIC kerf_doctest PRIVATE kerf_toolkit_headers)
target_compile_options(kerf_support PRIVATE -O1)
# An assertion becomes one call, where the default expands to a try block.
target_compile_definitions(kerf_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

foreach(kind IN ITEMS test traps)
  add_library(kerf_${kind}_main STATIC ${kind}_main.cpp)
  target_link_libraries(kerf_${kind}_main PUBLIC kerf_support)
endforeach()

add_executable(with_gpu with_gpu.cpp)
target_include_directories(with_gpu PRIVATE ..)
target_link_libraries(with_gpu PRIVATE CUDA::cudart_static)
