// Histograms that are counted in shared memory: whole, in slices, or for all the channels of an image at once.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/histogram/device_edge_guide.cuh>
#include <kerf/histogram/device_even_guide.cuh>
#include <kerf/histogram/device_job.cuh>
#include <kerf/histogram/device_queue.cuh>

namespace kerf::detail {

/// Has a block's first loads on their way while it sets up its cells, unless most of what lies there is no sample.
/// That saves 2% on 40 MB on an H100. Bytes gain nothing, because they wait for their atomics.
template <class T>
KERF_DETAIL_DEVICE void prefetch_start(plane<T> samples) {
  if (threadIdx.x != 0 || samples.extent_bytes() > 2 * samples.size() * sizeof(T)) return;
  const unsigned head = detail::padding_to(samples.data, vector_bytes);
  const auto end =
      static_cast<unsigned>(smaller<size_t>(samples.extent_bytes(), blockDim.x * loads_in_flight * vector_bytes));
  if (end < head + vector_bytes) return;
  prefetch_vectors(reinterpret_cast<const byte*>(samples.data) + head, (end - head) / vector_bytes * vector_bytes);
}

/// Bytes are counted as they are, so their binner needs no guide.
template <class Job>
__host__ __device__ decltype(auto) binner_to_guide(const Job& job) {
  if constexpr (Job::counts_bytes) {
    return byte_value{};
  } else {
    return (job.binner);
  }
}

template <class Job, class Guide>
__host__ __device__ auto shared_layout(const Job& job, const shared_plan& plan, Guide guide) {
  return kerf::layout(kerf::array<typename Job::cell>(plan.cells),
                      hot_bins::layout(Job::floating_cells ? plan.hot_step : 0),
                      detail::guide_layout(detail::binner_to_guide(job), guide));
}

namespace {

/// Each block counts one slice of the bins over one region. Blocks that share a region are neighbours, so they run
/// together, and all but the first find it in the L2 cache.
template <class Job, class Guide>
__global__ __launch_bounds__(max_block_size, 1) void count_in_shared(Job job, shared_plan plan, Guide guide) {
  assume_flat_block();
  const unsigned slices = Job::counts_bytes ? 1 : plan.slices;
  const region part = Job::region_of(plan.regions, blockIdx.x / slices);
  if constexpr (!Job::counts_bytes && !is_counted<typename Job::sample>)
    detail::prefetch_start(Job::crop(job.samples, part));
  const unsigned first = blockIdx.x % slices * plan.slice_bins;
  const unsigned bins = smaller(plan.slice_bins, job.block_bins() - smaller(first, job.block_bins()));
  if (bins == 0) return;
  // Bytes come too fast to leave time for bin_places, and their copies make it needless.
  const auto place_of = [&](unsigned bin) { return Job::counts_bytes ? bin : bin_places{bins}(bin); };
  const auto carved = detail::shared_layout(job, plan, guide).carve();
  auto bin_of =
      job.block_binner(detail::guided(detail::binner_to_guide(job), guide, first, bins, cuda::std::get<2>(carved)));
  const unsigned places = Job::counts_bytes ? Job::byte_values : bin_places{bins}.size();
  const unsigned hot_step = Job::floating_cells ? plan.hot_step : 0;
  block_histogram histogram(cuda::std::get<0>(carved), places + (hot_bins::most * hot_step), synced);
  if constexpr (Job::floating_cells) {
    const hot_bins hot(cuda::std::get<1>(carved), bins, places, hot_step,
                       [&] { return detail::bin_index(bin_of(job.pick(part))) - first; });
    job.template read<true>(part, bin_of, plan.combines, [&](auto bin, typename Job::cell weight) {
      const auto own = static_cast<unsigned>(bin - first);
      if (bin - first < bins) detail::add_within(histogram, hot.place_of(own, place_of(own)), weight);
    });
    __syncthreads();
    hot.fold(histogram, place_of);
  } else {
    job.template read<Job::weighted>(
        part, bin_of, plan.combines, [&](auto bin, [[maybe_unused]] typename Job::cell weight) {
          if constexpr (Job::counts_bytes) {
            detail::add_within(histogram, bin, 1U);
          } else if constexpr (!Job::weighted) {
            detail::count_at(histogram, {bins}, bin - first);
          } else if (bin - first < bins) {
            detail::add_within(histogram, place_of(static_cast<unsigned>(bin - first)), weight);
          }
        });
    __syncthreads();
  }
  for (unsigned bin = threadIdx.x; bin < bins; bin += blockDim.x) {
    job.flush(part.y, first + bin, histogram.total(place_of(bin)));
  }
}

template <class Job>
status run_in_shared(const Job& job, const shared_plan& plan, histogram_queue queue) {
  const size_t samples = plan.regions.rows * smaller(plan.regions.cols, job.samples.cols);
  const auto run = [&](auto guide) {
    return queue.run(count_in_shared<Job, decltype(guide)>, plan.regions.count * plan.slices, plan.threads,
                     detail::shared_layout(job, plan, guide), job, plan, guide);
  };
  return detail::with_guide<typename Job::sample>(detail::binner_to_guide(job), plan.slice_bins, plan.spare_bytes,
                                                  samples, run);
}

/// The reader's companion that gives each element of interleaved pixels the first bin of its channel. The block's size
/// is a multiple of `period`, so every vector that a thread reads starts in the same channel.
struct channel_starts {
  static constexpr size_t loaded_bytes = 0;
  static constexpr int ahead = loads_in_flight - 1;

  unsigned period;
  unsigned bins;

  // A region has fewer than 2^32 elements.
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

/// The rows of the samples are channels. Each block reads its pixels once, as one range, for all of them.
template <class Job, class Guide>
__global__ __launch_bounds__(max_block_size, 1) void count_channels(Job job, shared_plan plan, Guide guide) {
  assume_flat_block();
  const auto period = static_cast<unsigned>(job.samples.col_stride);
  const unsigned bins = job.block_bins();
  const region part = plan.regions.at(0, blockIdx.x);
  const plane<const typename Job::sample> elements = {job.samples.data + part.x, 1, part.cols, part.cols, 1};
  const unsigned spare = plan.slice_bins;  // for samples in no bin, and for what lies between channels, such as alpha
  const auto carved = detail::shared_layout(job, plan, guide).carve();
  auto bin_of =
      job.block_binner(detail::guided(detail::binner_to_guide(job), guide, 0, bins, cuda::std::get<2>(carved)));
  block_histogram histogram(cuda::std::get<0>(carved), spare + 1, synced);
  const auto add = [&](auto bin, unsigned start) {
    const bool binned = Job::counts_bytes || bin < bins;
    detail::add_within(histogram, binned ? smaller(start + static_cast<unsigned>(bin), spare) : spare, 1U);
  };
  detail::read_unordered<unsigned>(this_block(), elements, channel_starts{period, bins}, [&](const auto& loaded) {
    if constexpr (Job::counts_bytes) {
      detail::binning(bin_of, add)(loaded);
    } else {
      const auto& samples = loaded.samples();
      KERF_DETAIL_UNROLL
      for (int i = 0; i < plain<decltype(loaded)>::width; ++i) {
        const unsigned start = loaded.companions[i];
        if (start < spare) add(detail::bin_index(bin_of(samples[i])), start);  // the binner gets only samples
      }
    }
  });
  const auto totals = histogram.counts();
  for (unsigned i = threadIdx.x; i < plan.slice_bins; i += blockDim.x) job.flush(i / bins, i % bins, totals[i]);
}

/// Whether the rows are interleaved channels whose bins fit in shared memory together. More than 32 channels could also
/// go in batches. On an H100 those are faster for small inputs, and for bytes in few bins.
template <class Job>
bool suits_channels(const Job& job, const device_limits& device, histogram_strategy forced) {
  constexpr size_t most_channels = 200;
  constexpr size_t large_bytes = 64 << 20;
  constexpr size_t least_byte_bins = 32;
  const auto& samples = job.samples;
  if (samples.rows <= 1 || samples.row_stride != 1 || samples.col_stride < samples.rows ||
      samples.rows * job.block_bins() > bin_places::most_bins_in(device.shared_bytes / sizeof(unsigned))) {
    return false;
  }
  if (samples.col_stride <= warp_size) return true;
  if (samples.col_stride != samples.rows || samples.rows > most_channels) return false;
  if (forced != histogram_strategy::automatic) return forced == histogram_strategy::shared;
  return samples.size() * sizeof(typename Job::sample) >= large_bytes &&
         (!Job::counts_bytes || job.counts.cols >= least_byte_bins);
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
  const size_t step = period * tiling::column_step;
  plan.regions = cut_into(elements, 1, divide_up(plan.regions.cols, step) * step);
  const size_t threads_step = period <= warp_size ? period * warp_size : period;
  const size_t threads = larger<size_t>(plan.threads / threads_step, 1) * threads_step;
  const auto run = [&](auto guide) {
    return queue.run(count_channels<Job, decltype(guide)>, plan.regions.count, static_cast<unsigned>(threads),
                     detail::shared_layout(job, plan, guide), job, plan, guide);
  };
  return detail::with_guide<typename Job::sample>(detail::binner_to_guide(job), job.block_bins(), plan.spare_bytes,
                                                  smaller(plan.regions.cols, elements.cols), run);
}

}  // namespace
}  // namespace kerf::detail
