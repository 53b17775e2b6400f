// Calls the driver without linking to it, so that a test can start, and skip itself, on a machine that has none.
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <doctest/doctest.h>

namespace test {

/// Checks that the driver's function `symbol` exists and succeeds. It does not throw, so a destructor can call it.
template <class Function, class... Arguments>
void call_driver(const char* symbol, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  auto* function = reinterpret_cast<Function*>(dlsym(library, symbol));
  const CUresult result = function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
  CHECK_MESSAGE(result == CUDA_SUCCESS, doctest::String(symbol));
}

}  // namespace test

// cuda.h defines some names as macros for a versioned symbol. The second macro lets those expand first.
#define TEST_DRIVER(function, ...) test::call_driver<decltype(function)>(TEST_DRIVER_SYMBOL(function), __VA_ARGS__)
#define TEST_DRIVER_SYMBOL(function) #function
