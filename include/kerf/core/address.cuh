// Pointers as numbers, for tests of alignment and overlap.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

__host__ __device__ inline size_t address_of(const volatile void* pointer) {
  return reinterpret_cast<cuda::std::uintptr_t>(pointer);
}

/// How far it is from `pointer` to the next multiple of `alignment`, a power of two.
/// Adding this to a pointer keeps its address space, which rounding it through an integer would lose.
__host__ __device__ inline unsigned padding_to(const volatile void* pointer, unsigned alignment) {
  return (0U - static_cast<unsigned>(address_of(pointer))) & (alignment - 1);
}

}  // namespace kerf::detail
