// Stands in for the toolkit's header of this name, so that a host compiler builds CUDA sources and runs their kernels
// on the CPU. The runtime's C functions keep the toolkit's declarations: one that is not emulated fails to link.
#pragma once

#define KERF_EMULATOR

// The toolkit leaves this alone once it is defined. Blocks that use static shared memory run one at a time.
#define __shared__ static

#include <cuda_runtime_api.h>
#include <vector_functions.h>

#undef __forceinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Empty, because the standard library writes __attribute__((__noinline__)).
#define __noinline__

#include "emulator/atomics.h"
#include "emulator/card.h"
#include "emulator/collectives.h"
#include "emulator/control.h"
#include "emulator/intrinsics.h"
#include "emulator/runtime.h"
#include "emulator/shortages.h"

// Clang's UBSan checks the alignment of its own vector types, but not that of a struct which is copied whole. These
// hide the toolkit's structs from kerf, whose wide loads and stores all use them.
#ifdef __clang__
namespace kerf::detail {
using uint2 = unsigned __attribute__((ext_vector_type(2)));
using uint4 = unsigned __attribute__((ext_vector_type(4)));
}  // namespace kerf::detail
#endif
