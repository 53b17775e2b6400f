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

/// The time of `call(stream)` in microseconds, among many in one graph. For kernels that are shorter than a launch.
template <class Call>
double replayed_us(Call call, int calls = 50) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < calls; ++i) call(stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&replay, graph));
  const double us = median_us([&] { check(cudaGraphLaunch(replay, nullptr)); });
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
  return us / calls;
}

}  // namespace bench
