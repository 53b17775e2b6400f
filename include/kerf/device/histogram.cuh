// The histogram of a range in device memory.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/device/options.cuh>
#include <limits>

namespace kerf {
namespace detail {

inline constexpr int histogram_threads = 1024;

/// Each block counts `share` samples in shared memory, and adds its totals to `counts`.
template <class Sample, class Binner, class Count>
__global__ __launch_bounds__(histogram_threads, 1) void histogram_kernel(span<const Sample> samples, size_t share,
                                                                         Binner binner, unsigned cells,
                                                                         span<Count> counts) {
  block_histogram histogram(kerf::array<unsigned>(cells).carve(), counts.size(), synced);
  const size_t first = blockIdx.x * share;
  histogram.add_range(samples.subspan(first, smaller(share, samples.size() - first)), binner, synced);
  histogram.flush_to(counts, synced);
}

template <class Sample, class Binner, class Count>
status histogram(span<const Sample> samples, Binner binner, span<Count> counts, cudaStream_t on_stream) {
  static_assert(cuda::std::is_integral_v<Count> && is_counter<Count>, "kerf: counts must be 32- or 64-bit integers");
  KERF_DETAIL_TRY(check_memory(as_plane(samples), "samples"));
  KERF_DETAIL_TRY(check_memory(as_plane(counts), "counts"));
  if (counts.empty()) return refuse(cudaErrorInvalidValue, "kerf: a histogram needs at least one bin");
  if (overlap(as_plane(samples), as_plane(counts)))
    return refuse(cudaErrorInvalidValue, "kerf: the counts overlap the samples");
  if (samples.size() > static_cast<size_t>(std::numeric_limits<Count>::max())) {
    return refuse(cudaErrorInvalidValue, "kerf: %zu samples could overflow %zu-bit counts", samples.size(),
                  sizeof(Count) * 8);
  }
  const auto kernel = histogram_kernel<Sample, Binner, Count>;
  const auto cells = kerf::array<unsigned>(histogram_cells<unsigned>(counts.size()));
  KERF_DETAIL_TRY(reserve_shared(kernel, cells));
  int multiprocessors = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMultiProcessorCount, multiprocessors));
  constexpr size_t step = 512;
  const size_t share =
      smaller(round_up(divide_up(samples.size() + 1, static_cast<size_t>(multiprocessors)), step), size_t{1} << 31);
  KERF_DETAIL_TRY(from_cuda(cudaMemsetAsync(counts.data(), 0, counts.size_bytes(), on_stream), "clear the counts"));
  if (samples.empty()) return {};
  return enqueue({static_cast<unsigned>(divide_up(samples.size(), share)), histogram_threads, cells.bytes(), on_stream,
                  nullptr, 0},
                 kernel, samples, share, binner, static_cast<unsigned>(cells.bytes() / sizeof(unsigned)), counts);
}

}  // namespace detail

namespace device {

/// Overwrites `counts` with how many samples fall in each bin. A sample in no bin is dropped. Option: stream.
template <class Samples, class Binner, class Counts, class... Options,
          cuda::std::enable_if_t<detail::is_range<Counts>, int> = 0>
status histogram(const Samples& samples, Binner binner, Counts&& counts, Options... options) {
  detail::takes<detail::stream_option>::check(options...);
  using sample = detail::plain<detail::element_of<const Samples>>;
  return detail::histogram<sample>(detail::as_span(samples), binner, detail::as_span(counts),
                                   detail::stream_of(options...));
}

/// The same, where each sample is its bin.
template <class Samples, class Counts, class... Options,
          cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
status histogram(const Samples& samples, Counts&& counts, Options... options) {
  return device::histogram(samples, detail::unchanged{}, counts, options...);
}

}  // namespace device
}  // namespace kerf
