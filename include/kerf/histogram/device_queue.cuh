// The order of a device-wide histogram's steps: refuse, check any edges, clear the counts, launch.
#pragma once

#include <kerf/runtime/binner_validation.cuh>
#include <kerf/runtime/launcher.cuh>

namespace kerf::detail {

namespace {

template <class Count>
__global__ void clear_counts(plane<Count> counts) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < counts.size(); i += step) {
    counts(i / counts.cols, i % counts.cols) = 0;
  }
}

/// Where a call runs, and whether it first clears the counts.
struct histogram_queue {
  cudaStream_t on_stream;
  bool keep_counts;

  template <class Count>
  status clear(plane<Count> counts) const {
    constexpr size_t threads = 256;
    constexpr size_t most_blocks = 4096;
    if (keep_counts || counts.size() == 0) return {};
    if (counts.contiguous()) {
      return from_cuda(cudaMemsetAsync(counts.data, 0, counts.size() * sizeof(Count), on_stream), "clear the counts");
    }
    return start(clear_counts<Count>, smaller(divide_up(counts.size(), threads), most_blocks), threads, 0, counts);
  }

  /// All that comes before the counting. Where it can, the kernel that checks edges also clears, to spare a launch.
  template <class Job>
  status begin(const Job& job) const {
    if constexpr (is_edge_bins<decltype(job.binner)>) {
      const bool clears = !keep_counts && job.counts.contiguous();
      KERF_DETAIL_TRY(detail::start_edge_check(job.binner, on_stream, job.counts.data, clears ? job.counts.size() : 0));
      if (clears) return {};
    }
    return clear(job.counts);
  }

  /// Refuses a launch that cannot work. It comes before `begin`, so that a refusal writes nothing.
  template <class Kernel, class Layout>
  static status prepare(Kernel* kernel, size_t blocks, const Layout& layout) {
    constexpr size_t most_blocks = 0x7fffffff;
    if (blocks > most_blocks) {
      return refuse(cudaErrorInvalidValue, "kerf: this histogram needs %zu blocks, and a grid has at most %zu", blocks,
                    most_blocks);
    }
    return detail::reserve_own_shared(kernel, layout);
  }

  template <class Kernel, class... Arguments>
  status start(Kernel* kernel, size_t blocks, unsigned threads, size_t bytes, const Arguments&... arguments) const {
    return detail::enqueue({static_cast<unsigned>(blocks), threads, bytes, on_stream, nullptr, 0}, kernel,
                           arguments...);
  }

  /// All the steps of a strategy that has one kernel.
  template <class Kernel, class Layout, class Job, class... Plans>
  status run(Kernel* kernel, size_t blocks, unsigned threads, const Layout& layout, const Job& job,
             const Plans&... plans) const {
    KERF_DETAIL_TRY(prepare(kernel, blocks, layout));
    KERF_DETAIL_TRY(begin(job));
    return start(kernel, blocks, threads, layout.bytes(), job, plans...);
  }
};

}  // namespace
}  // namespace kerf::detail
