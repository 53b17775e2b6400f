// A kernel's dynamic shared memory.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

#ifndef KERF_DETAIL_KERNELS

cuda::std::byte* dynamic_shared();
unsigned dynamic_shared_size();

#else

/// The start of the kernel's dynamic shared memory. Asking for more than 16 here would pad every kernel in the file.
KERF_DETAIL_DEVICE cuda::std::byte* dynamic_shared() {
#ifdef KERF_EMULATOR
  return reinterpret_cast<cuda::std::byte*>(kerf_emulator::dynamic_shared());
#else
  extern __shared__ uint4 kerf_dynamic_shared[];
  return reinterpret_cast<cuda::std::byte*>(kerf_dynamic_shared);
#endif
}

/// The bytes of dynamic shared memory that the kernel was launched with.
KERF_DETAIL_DEVICE unsigned dynamic_shared_size() {
#ifdef KERF_EMULATOR
  return kerf_emulator::dynamic_shared_size();
#else
  unsigned bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
#endif
}

#endif

}  // namespace kerf::detail
