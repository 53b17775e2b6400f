// The channels strategy, for rows that are the interleaved channels of pixels, such as RGB. A block reads its pixels
// once, as one range, and counts all the channels in shared memory.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/histogram/device_job.cuh>

namespace kerf::detail {

/// The reader's payload for an element of interleaved pixels: the first bin of its channel. The block's size
/// is a multiple of `period`, so every vector that a thread reads starts in the same channel.
struct channel_starts {
  static constexpr size_t loaded_bytes = 0;
  static constexpr int ahead = loads_in_flight - 1;

  unsigned period;
  unsigned bins;

  // A tile has fewer than 2^32 elements.
  KERF_DETAIL_DEVICE unsigned operator()(size_t /*y*/, size_t x) const {
    return static_cast<unsigned>(x) % period * bins;
  }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t y, size_t first) const {
    items<unsigned, Width> starts;
    starts[0] = (*this)(y, first);
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Width; ++i) {
      const unsigned next = starts[i - 1] + bins;
      starts[i] = kept_in_register(next == period * bins ? 0 : next);
    }
    return [=](size_t /*x*/) { return starts; };
  }
};

template <class Table>
__host__ __device__ auto channel_layout(const shared_plan& plan, Table table) {
  return kerf::layout(kerf::array<unsigned>(plan.cells), table.layout());
}

namespace {

template <class Job, class Table>
__global__ __launch_bounds__(max_block_size, 1) void count_channels(Job job, shared_plan plan, Table table) {
  await_previous_kernel();
  assume_flat_block();
  const auto period = static_cast<unsigned>(job.samples.col_stride);
  const unsigned bins = job.block_bins();
  const sample_tile tile = plan.tiles.at(0, blockIdx.x);
  const plane<const typename Job::sample> elements = {job.samples.data + tile.x, 1, tile.cols, tile.cols, 1};
  const unsigned discard = plan.slice_bins;  // the bin for samples in no bin, and for unused channels such as alpha
  const auto [cells, table_views] = detail::channel_layout(plan, table).carve();
  auto bin_of = job.block_binner(table.build(job.table_binner(), 0, bins, table_views));
  block_histogram histogram(cells, discard + 1, synced);
  const auto add = [&](auto bin, unsigned start) {
    const bool binned = Job::counts_bytes || bin < bins;
    detail::add_in_range(histogram, binned ? smaller(start + static_cast<unsigned>(bin), discard) : discard, 1U);
  };
  detail::read_unordered<unsigned>(this_block(), elements, channel_starts{period, bins}, [&](const auto& loaded) {
    if constexpr (Job::counts_bytes) {
      detail::binning(bin_of, add)(loaded);
    } else {
      const auto& samples = loaded.samples();
      KERF_DETAIL_UNROLL
      for (int i = 0; i < plain<decltype(loaded)>::width; ++i) {
        const unsigned start = loaded.payloads[i];
        if (start < discard)
          add(detail::bin_index(bin_of(samples[i])), start);  // the binner must not see an unused channel
      }
    }
  });
  const auto totals = histogram.counts();
  for (unsigned i = threadIdx.x; i < plan.slice_bins; i += blockDim.x) job.flush(i / bins, i % bins, totals[i]);
}

}  // namespace
}  // namespace kerf::detail
