// Everything that a test needs besides kerf. The same source is built for the emulator and for the GPU.
#pragma once

#include <doctest/doctest.h>

#include "support/checks.cuh"
#include "support/device_vector.cuh"
#include "support/pretend_card.cuh"
#include "support/random.cuh"

namespace test {

#ifdef __CUDACC__
constexpr bool on_gpu = true;
#else
constexpr bool on_gpu = false;
#endif

}  // namespace test
