// The channels strategy, for rows that are the interleaved channels of pixels, such as RGB. A block reads its pixels
// once, as one range, and counts all the channels in shared memory.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/block/block_histogram_set.cuh>
#include <kerf/histogram/device_first_fetch.cuh>
#include <kerf/histogram/device_job.cuh>

namespace kerf::detail {

/// The reader's payload for an element of interleaved pixels: its channel, or `used` for all channels from that one on.
/// The block's size is a multiple of `period`, so every vector that a thread reads starts in the same channel.
struct channel_numbers {
  static constexpr size_t loaded_bytes = 0;
  static constexpr int ahead = loads_in_flight - 1;

  unsigned period;
  unsigned used;

  // A tile has fewer than 2^32 elements.
  KERF_DETAIL_DEVICE unsigned operator()(size_t /*y*/, size_t x) const {
    return smaller(static_cast<unsigned>(x) % period, used);
  }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t /*y*/, size_t first) const {
    items<unsigned, Width> channels;
    unsigned channel = static_cast<unsigned>(first) % period;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      channels[i] = kept_in_register(smaller(channel, used));
      channel = channel + 1 == period ? 0 : channel + 1;
    }
    return [=](size_t /*x*/) { return channels; };
  }
};

template <class Job, class Table>
__host__ __device__ auto channel_layout(const Job& job, const shared_plan& plan, Table table) {
  const size_t histograms = channel_histograms(job.samples.rows, job.samples.col_stride, Job::counts_bytes);
  const set_order order = bins_across_banks(static_cast<unsigned>(histograms), job.block_bins(), plan.copy_shift);
  return kerf::layout(detail::set_part<unsigned, 1>(order), table.layout());
}

namespace {

template <class Job, class Table>
__global__ __launch_bounds__(max_block_size, 1) void count_channels(Job job, first_fetch fetch, shared_plan plan,
                                                                    Table table) {
  if (!plan.waits_late) await_previous_kernel();
  fetch();
  assume_flat_block();
  const auto channels = static_cast<unsigned>(job.samples.rows);
  const unsigned bins = job.block_bins();
  const auto [cells, table_views] = detail::channel_layout(job, plan, table).carve();
  auto bin_of = job.block_binner(table.build(job.table_binner(), 0, bins, table_views));
  const block_histogram_set histograms(cells, synced);

  const sample_tile tile = plan.tiles.at(0, blockIdx.x);
  const plane<const typename Job::sample> elements = {job.samples.data + tile.x, 1, tile.cols, tile.cols, 1};
  const channel_numbers numbers = {static_cast<unsigned>(job.samples.col_stride), channels};
  const auto all = static_cast<unsigned>(histograms.histograms());
  const auto add = [&](auto bin, unsigned channel) {
    assume(channel < all);
    histograms.add(channel, bin, 1U);
  };
  detail::read_unordered<unsigned>(this_block(), elements, numbers, [&](const auto& loaded) {
    if constexpr (Job::counts_bytes) {
      detail::binning(bin_of, add)(loaded);
    } else {
      const auto& samples = loaded.samples();
      KERF_DETAIL_UNROLL
      for (int i = 0; i < plain<decltype(loaded)>::width; ++i) {
        // The binner must not see an unused channel.
        if (loaded.payloads[i] < channels) add(bin_of(samples[i]), loaded.payloads[i]);
      }
    }
  });
  __syncthreads();          // all samples have been added
  await_previous_kernel();  // the counts are clear
  for (unsigned i = threadIdx.x; i < channels * bins; i += blockDim.x) {
    job.flush(i / bins, i % bins, histograms.totals(i / bins, i % bins)[0]);
  }
}

}  // namespace
}  // namespace kerf::detail
