// The multiprocessor's clock.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

/// A number that no input can foresee, for choices that change only the speed. The emulator's runs must repeat.
KERF_DETAIL_DEVICE unsigned clock_ticks() {
  unsigned ticks = 0;
#ifndef KERF_EMULATOR
  asm volatile("mov.u32 %0, %%clock;" : "=r"(ticks));
#endif
  return ticks;
}

}  // namespace kerf::detail
