// Where a thread is in its block.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf {

/// This thread's place in its block, from 0, with x running fastest. Warps are made of consecutive ranks.
KERF_DETAIL_DEVICE int thread_rank() {
  return static_cast<int>(((threadIdx.z * blockDim.y) + threadIdx.y) * blockDim.x + threadIdx.x);
}

/// The number of threads in the block.
KERF_DETAIL_DEVICE int block_size() { return static_cast<int>(blockDim.x * blockDim.y * blockDim.z); }

}  // namespace kerf
