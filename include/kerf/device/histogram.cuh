// Histograms of ranges and images in device memory, with any number of bins.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/histogram/device_in_batches.cuh>
#include <kerf/histogram/device_in_global.cuh>
#include <kerf/histogram/device_in_shared.cuh>
#include <kerf/histogram/device_partitioned.cuh>
#include <kerf/histogram/device_validation.cuh>

namespace kerf {
namespace detail {

struct keep_counts_option;

namespace {

template <bool ByRows, class Job, class... Options>
status run_histogram(Job job, const Options&... options) {
  const histogram_queue queue = {detail::stream_of(options...), has_option<keep_counts_option, Options...>};
  const auto without_scratch = [&](auto work) {
    return detail::with_scratch(0, [&](byte*) { return work(); }, options...);
  };
  if (job.samples.size() == 0) return without_scratch([&] { return queue.begin(job); });
  if constexpr (!ByRows) detail::straighten(job.samples, job.weights);

  const auto overrides = detail::option_or<overrides_option>(histogram_overrides{}, options...);
  device_limits device{};
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMultiProcessorCount, device.multiprocessors));
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device.shared_bytes));
  device.shared_bytes = smaller(device.shared_bytes, overrides.shared_bytes);
  if constexpr (ByRows && !Job::weighted) {
    if (detail::suits_channels(job, device, overrides.strategy))
      return without_scratch([&] { return detail::run_channels(job, device, queue); });
  }
  const histogram_shape shape = {job.samples.rows,
                                 job.samples.cols,
                                 sizeof(item_of<typename Job::sample>) + decltype(job.weights)::loaded_bytes,
                                 job.block_bins(),
                                 sizeof(typename Job::cell),
                                 ByRows,
                                 Job::weighted,
                                 Job::floating_cells,
                                 detail::guide_bytes_per_bin(detail::binner_to_guide(job))};
  if constexpr (ByRows && !are_generated<decltype(job.weights)>) {
    histogram_shape binned = shape;
    binned.bins = job.counts.cols;  // a batch bins each sample, bytes too
    if (suits_batches(binned, detail::is_column_major(job.samples), device, overrides.strategy)) {
      return without_scratch([&] { return detail::run_in_batches(job, binned, device, queue); });
    }
  }
  if constexpr (!Job::counts_bytes) {
    const histogram_strategy strategy = choose_strategy(shape, device, overrides.strategy);
    if (strategy == histogram_strategy::global) {
      return without_scratch([&] { return detail::run_in_global(job, shape, device, queue); });
    }
    if constexpr (!ByRows && !Job::weighted) {
      if (strategy == histogram_strategy::partitioned) {
        const partition_plan plan = plan_partition(shape, device, overrides.round_tiles);
        const auto work = [&](byte* scratch) { return detail::run_partitioned(job, plan, device, scratch, queue); };
        return detail::with_scratch(partition_scratch(plan).bytes(), work, options...);
      }
    }
  }
  return without_scratch([&] { return detail::run_in_shared(job, plan_shared(shape, device), queue); });
}

template <bool ByRows, class Samples, class Binner, class Count, class... Options>
status histogram(const Samples& memory, const Binner& binner, plane<Count> counts, const Options&... options) {
  takes<stream_option, weights_option, keep_counts_option, workspace_option, workspace_size_option,
        overrides_option>::check(options...);
  static_assert(is_counter<Count> && !cuda::std::is_const_v<Count>,
                "kerf: a histogram's counts must be writable 32- or 64-bit integers, float or double");
  const auto given = detail::weighting_of<Count>(options...);
  const auto samples = detail::as_plane(memory).read_only();
  constexpr bool one_range = !is_image<Samples> && decltype(given)::is_range;
  constexpr bool checks_counts = has_option<keep_counts_option, Options...> && !decltype(given)::weighted;
  using job_type =
      histogram_job<one_range, plain<decltype(*samples.data)>, cuda::std::decay_t<Binner>, decltype(given.weights),
                    decltype(given.encode), Count, decltype(detail::generator_of(memory)), checks_counts>;
  const job_type job = {samples, binner, given.weights, given.encode, counts, detail::generator_of(memory)};
  KERF_DETAIL_TRY(detail::check_function(binner, "the binner"));
  KERF_DETAIL_TRY(detail::check_histogram(job, ByRows, is_strided<Samples>, options...));
  return detail::run_histogram<ByRows>(job, options...);
}

}  // namespace
}  // namespace detail

/// Add to the counts that are already there.
inline constexpr detail::option<detail::keep_counts_option> keep_counts{};

namespace device {

/// Overwrites the range `counts` with how many samples fall in each bin. `samples` is a range, an image or a
/// `generate`, and `binner` is a pure function from a sample to its bin. A sample in no bin is dropped. Options:
/// stream, weights, keep_counts, workspace, workspace_size_to.
template <class Samples, class Binner, class Counts, class... Options,
          cuda::std::enable_if_t<!detail::is_option<detail::plain<Counts>>, int> = 0>
static status histogram(const Samples& samples, const Binner& binner, Counts&& counts, Options... options) {
  return detail::histogram<false>(samples, binner, detail::as_plane(detail::as_span(counts)), options...);
}

/// The same, where each sample is its bin.
template <class Samples, class Counts, class... Options,
          cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
static status histogram(const Samples& samples, Counts&& counts, Options... options) {
  return device::histogram(samples, detail::unchanged{}, counts, options...);
}

/// One histogram for each row of the image `samples`, to that row of the image `counts`. Strides can make the rows
/// channels or columns. Options: those of `histogram`.
template <class Samples, class Binner, class Counts, class... Options,
          cuda::std::enable_if_t<!detail::is_option<detail::plain<Counts>>, int> = 0>
static status histogram_rows(const Samples& samples, const Binner& binner, Counts&& counts, Options... options) {
  static_assert(detail::is_image<Samples> && detail::is_image<detail::plain<Counts>>,
                "kerf: histogram_rows takes samples and counts as rank-2 mdspans, such as kerf::image gives");
  return detail::histogram<true>(samples, binner, detail::as_plane(counts), options...);
}

/// The same, where each sample is its bin.
template <class Samples, class Counts, class... Options,
          cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
static status histogram_rows(const Samples& samples, Counts&& counts, Options... options) {
  return device::histogram_rows(samples, detail::unchanged{}, counts, options...);
}

}  // namespace device
}  // namespace kerf
