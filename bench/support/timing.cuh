// Timing by events.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "device.cuh"

namespace bench {

/// The time of one `call` in microseconds. The GPU is idle before it, so the time includes what the call spends on the
/// host before its last launch.
template <class Call>
double once_us(Call call) {
  static const auto events = [] {
    std::array<cudaEvent_t, 2> made{};
    for (cudaEvent_t& event : made) check(cudaEventCreate(&event));
    return made;
  }();
  check(cudaDeviceSynchronize());
  check(cudaEventRecord(events[0]));
  call();
  check(cudaEventRecord(events[1]));
  check(cudaEventSynchronize(events[1]));
  check(cudaGetLastError());
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, events[0], events[1]));
  return 1e3 * static_cast<double>(milliseconds);
}

/// The median of such times, after two calls to warm up.
template <class Call>
double median_us(Call call, int repeats = 15) {
  call();
  call();
  std::vector<double> times(static_cast<size_t>(repeats));
  for (double& us : times) us = once_us<Call&>(call);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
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
