// Timing by events.
#pragma once

#include <algorithm>
#include <vector>

#include "device.cuh"

namespace bench {

/// The median time of `call` in microseconds, after two calls to warm up. The GPU is idle before each call, so the
/// time includes what the call spends on the host before its last launch.
template <class Call>
double median_us(Call call, int repeats = 15) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  call();
  call();
  check(cudaDeviceSynchronize());
  std::vector<float> times(static_cast<size_t>(repeats));
  for (float& milliseconds : times) {
    check(cudaEventRecord(start));
    call();
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&milliseconds, start, stop));
  }
  check(cudaGetLastError());
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  std::sort(times.begin(), times.end());
  return 1e3 * static_cast<double>(times[times.size() / 2]);
}

}  // namespace bench
