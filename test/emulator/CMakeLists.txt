add_library(kerf_emulator STATIC block.cpp builtins.cpp cluster.cpp device.cpp fiber.cpp grid.cpp launch.cpp memory.cpp)
# Not a system folder, so that it comes before the toolkit's.
target_include_directories(kerf_emulator PUBLIC include)
target_link_libraries(kerf_emulator PUBLIC kerf_toolkit_headers)
# A fortified longjmp refuses to go to another stack.
target_compile_options(kerf_emulator PRIVATE -O2 -g1 -U_FORTIFY_SOURCE)
# As one unit it builds faster, and the scheduler's calls are inlined.
set_target_properties(kerf_emulator PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Defines kerf_<flavour>, with what a program needs to run on the emulator. Further arguments are its flags.
function(kerf_add_flavour flavour)
  add_library(kerf_${flavour} INTERFACE)
  target_link_libraries(kerf_${flavour} INTERFACE kerf_emulator)
  # Device code uses #pragma unroll, passes types of large alignment, and reads memory through vector types.
  target_compile_options(kerf_${flavour} INTERFACE ${ARGN} -Wno-unknown-pragmas -Wno-psabi -fno-strict-aliasing)
  target_link_options(kerf_${flavour} INTERFACE ${ARGN})
endfunction()

# Kernels load a register and use it under two forms of one condition, which g++'s optimiser cannot follow.
kerf_add_flavour(plain -O2 $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# The tests take several times longer to compile at -Og than at -O0, far more than that saves in running.
if(KERF_CI)
  # The checks that are turned off are slow to compile, and find little that the others miss.
  kerf_add_flavour(emulated -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                   -fno-sanitize=vptr,pointer-overflow $<$<CXX_COMPILER_ID:GNU>:--param=asan-use-after-return=0>
                   $<$<CXX_COMPILER_ID:Clang>:-fsanitize-address-use-after-return=never>)
else()
  # g++ saves time if it collects its garbage only above 768 MiB.
  kerf_add_flavour(emulated -O0 $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=786432>)
endif()
kerf_add_flavour(threads -O0 -g1 -fsanitize=thread)

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(flavour IN ITEMS emulated threads)
  add_library(kerf_${flavour}_headers OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
  target_link_libraries(kerf_${flavour}_headers PRIVATE kerf_${flavour})
  target_precompile_headers(kerf_${flavour}_headers PRIVATE common_headers.h)
endforeach()
