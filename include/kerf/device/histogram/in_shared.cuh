// Histograms that are counted in shared memory: whole, in slices, or for all the channels of an image at once.
#pragma once

#include <kerf/device/histogram/job.cuh>

namespace kerf::detail {

/// Each block counts one slice of the bins over one piece. Blocks that share a piece are neighbours, so they run
/// together, and all but the first find it in the L2 cache.
template <class Job>
__global__ __launch_bounds__(max_block_size, 1) void count_in_shared(Job job, shared_plan plan) {
  const piece part = plan.pieces[blockIdx.x / plan.slices];
  const unsigned first = blockIdx.x % plan.slices * plan.slice_bins;
  const unsigned bins = smaller(plan.slice_bins, job.block_bins() - smaller(first, job.block_bins()));
  block_histogram histogram(kerf::array<typename Job::cell>(plan.cells).carve(), Job::counts_bytes ? 256 : bins,
                            synced);
  job.read(part, [&](auto bin, auto weight) { histogram.add(Job::counts_bytes ? bin : bin - first, weight); });
  const auto totals = histogram.counts();
  for (unsigned bin = threadIdx.x; bin < bins; bin += blockDim.x) job.flush(part.y, first + bin, totals[bin]);
}

template <class Job>
status run_in_shared(const Job& job, const shared_plan& plan, histogram_queue queue) {
  return queue.run(count_in_shared<Job>, plan.pieces.count * plan.slices, plan.threads,
                   kerf::array<typename Job::cell>(plan.cells), job, plan);
}

/// The reader's companion that gives each element of interleaved pixels the first bin of its channel. The block's size
/// is a multiple of `period`, so every vector that a thread reads starts in the same channel.
struct channel_starts {
  static constexpr size_t loaded_bytes = 0;

  unsigned period;
  unsigned bins;

  // A piece has fewer than 2^32 elements.
  __host__ __device__ unsigned operator()(size_t /*y*/, size_t x) const {
    return static_cast<unsigned>(x) % period * bins;
  }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t y, size_t first) const {
    items<unsigned, Width> starts;
    starts[0] = (*this)(y, first);
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Width; ++i) starts[i] = starts[i - 1] + bins == period * bins ? 0 : starts[i - 1] + bins;
    return [=](size_t /*x*/) { return starts; };
  }
};

/// The rows of the samples are channels. Each block reads its pixels once, as one range, for all of them.
template <class Job>
__global__ __launch_bounds__(max_block_size, 1) void count_channels(Job job, shared_plan plan) {
  const auto period = static_cast<unsigned>(job.samples.col_stride);
  const unsigned bins = job.block_bins();
  const piece part = plan.pieces[blockIdx.x];
  const plane<const typename Job::sample> elements = {job.samples.data + part.x, 1, part.cols, part.cols, 1};
  block_histogram histogram(kerf::array<unsigned>(plan.cells).carve(), plan.slice_bins, synced);
  detail::read_unordered(elements, channel_starts{period, bins}, [&](const auto& x, unsigned start) {
    // What lies between the channels, such as alpha, is no sample, and must not reach the binner.
    if (!Job::counts_bytes && start >= plan.slice_bins) return;
    const auto bin = job.block_bin(x);
    if (bin < bins) histogram.add(start + bin);
  });
  const auto totals = histogram.counts();
  for (unsigned i = threadIdx.x; i < plan.slice_bins; i += blockDim.x) job.flush(i / bins, i % bins, totals[i]);
}

/// Whether the rows are interleaved channels whose bins fit in shared memory together.
template <class Job>
bool suits_channels(const Job& job, const device_limits& device) {
  const auto& samples = job.samples;
  return samples.rows > 1 && samples.row_stride == 1 && samples.col_stride >= samples.rows &&
         samples.col_stride <= warp_size && samples.rows * job.block_bins() * sizeof(unsigned) <= device.shared_bytes;
}

template <class Job>
status run_channels(const Job& job, const device_limits& device, histogram_queue queue) {
  const size_t period = job.samples.col_stride;
  const histogram_shape elements = {1,
                                    ((job.samples.cols - 1) * period) + job.samples.rows,
                                    sizeof(typename Job::sample),
                                    job.samples.rows * job.block_bins(),
                                    sizeof(unsigned),
                                    false,
                                    false};
  shared_plan plan = plan_shared(elements, device);
  const auto whole_periods = [&](size_t count, size_t step) { return divide_up(count, step * period) * step * period; };
  plan.pieces = tile(elements, 1, whole_periods(plan.pieces.cols, vector_bytes));
  const size_t threads = larger<size_t>(plan.threads / warp_size / period, 1) * period * warp_size;
  return queue.run(count_channels<Job>, plan.pieces.count, static_cast<unsigned>(threads),
                   kerf::array<unsigned>(plan.cells), job, plan);
}

}  // namespace kerf::detail
