// The worst kernel that can come before a dependent launch. It lets the next kernel start at once, and writes the
// buffers long after. Until then, their first bytes are inverted. So a kernel that reads them without waiting gets
// wrong values, and what it writes without waiting is inverted afterwards.
#pragma once

#include "memory.cuh"

namespace random_test {

struct late_buffers {
  static constexpr unsigned most = 12;
  static constexpr size_t most_bytes = 16 << 10;

  cuda::std::span<byte> fronts[most];
};

/// A block for each buffer.
static __global__ void invert_bytes(late_buffers buffers, [[maybe_unused]] bool late) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if (late) {
    constexpr long long cycles = 100'000;  // longer than the host takes to launch a call
    asm volatile("griddepcontrol.launch_dependents;" : : : "memory");
    const long long start = clock64();
    while (clock64() - start < cycles) __nanosleep(1000);
  }
#endif
  const auto bytes = buffers.fronts[blockIdx.x];
  for (size_t i = threadIdx.x; i < bytes.size(); i += blockDim.x) bytes[i] = static_cast<byte>(~bytes[i]);
}

/// Enqueues two kernels, which together leave the regions as they are.
inline kerf::status write_late(const std::vector<region>& regions, cudaStream_t stream) {
  late_buffers buffers;
  const auto count = static_cast<unsigned>(std::min<size_t>(regions.size(), late_buffers::most));
  for (unsigned i = 0; i < count; ++i) {
    buffers.fronts[i] = {regions[i].start.device, std::min(regions[i].bytes, late_buffers::most_bytes)};
  }
  const kerf::status inverted = kerf::launch(invert_bytes, count, 256, kerf::layout(), stream, buffers, false);
  return inverted.ok() ? kerf::launch(invert_bytes, count, 256, kerf::layout(), stream, buffers, true) : inverted;
}

}  // namespace random_test
