// The parts of libcu++ that kerf uses. Macros named min and max, such as those of windows.h, break the libcu++ of
// CUDA 13.0, so they are hidden while it is read. Add any further header of libcu++ here.
#pragma once

#include <kerf/arch/compiler.cuh>

#ifndef __CUDACC_RTC__
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max
#endif

#include <cuda/std/array>
#include <cuda/std/bit>
#include <cuda/std/limits>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
#if __has_include(<cuda/mdspan>)
#include <cuda/mdspan>
#endif

#ifndef __CUDACC_RTC__
#pragma pop_macro("max")
#pragma pop_macro("min")
#endif
