// The host side of a device-wide histogram. The order is: validate, plan, reserve shared memory, clear the counts,
// launch. So a call that is refused writes nothing.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/histogram/device_batches.cuh>
#include <kerf/histogram/device_channels.cuh>
#include <kerf/histogram/device_global.cuh>
#include <kerf/histogram/device_lookup_table.cuh>
#include <kerf/histogram/device_partition.cuh>
#include <kerf/histogram/device_shared.cuh>
#include <kerf/runtime/binner_validation.cuh>
#include <kerf/runtime/fill.cuh>

namespace kerf::detail {

struct keep_counts_option;

/// What every strategy needs besides the job.
struct histogram_call {
  histogram_shape shape;
  device_limits device;
  launch_stream on_stream;
  bool keep_counts;
  bool overlaps_clearing = false;  // whether the counting kernel is a dependent launch after one that clears the counts

  /// Whether the counting kernel may read its samples before it waits for the clearing. That is safe only if the
  /// clearing is a plain launch, so that the samples are already written.
  [[nodiscard]] bool can_wait_late() const { return overlaps_clearing && !on_stream.is_dependent; }
};

template <bool ByRows, class Job>
histogram_shape shape_of_histogram(const Job& job) {
  const auto& samples = job.samples;
  const bool interleaved = samples.rows > 1 && samples.row_stride == 1 && samples.col_stride >= samples.rows;
  histogram_shape shape;
  shape.rows = samples.rows;
  shape.cols = samples.cols;
  shape.bins = job.counts.cols;
  shape.sample_bytes = sizeof(item_of<typename Job::sample>) + decltype(job.weights)::loaded_bytes;
  shape.cell_bytes = sizeof(typename Job::cell);
  shape.table_bytes = table_bytes_per_bin<plain<decltype(job.table_binner())>>;
  shape.pixel_stride = interleaved ? samples.col_stride : 0;
  shape.by_rows = ByRows;
  shape.column_major = detail::is_column_major(samples);
  shape.counts_bytes = Job::counts_bytes;
  shape.weighted = Job::weighted;
  shape.generated_weights = are_generated<decltype(job.weights)>;
  shape.floating_cells = Job::floating_cells;
  return shape;
}

namespace {

/// Refuses binners and sizes that are bad or that disagree, and bad memory.
template <class Job, class... Options>
status check_histogram(const Job& job, bool by_rows, bool may_overlap, const Options&... options) {
  using count = plain<decltype(*job.counts.data)>;
  const auto& samples = job.samples;
  KERF_DETAIL_TRY(detail::check_binner(job.binner));
  KERF_DETAIL_TRY(check_bin_count(job.counts.cols, "the counts"));
  KERF_DETAIL_TRY(check_shape({job.counts, "the counts"}));
  KERF_DETAIL_TRY(check_shape({samples, "the samples", may_overlap}));
  const operand edges(detail::memory_of_binner(job.binner), "the edges");
  KERF_DETAIL_TRY(check_shape(edges));
  operand of_weights(plane<const byte>{}, "the weights");
  if constexpr (has_size<decltype(job.binner)>) {
    if (const auto bins = static_cast<size_t>(job.binner.size()); bins != job.counts.cols) {
      return refuse(cudaErrorInvalidValue, "kerf: the binner has %zu bins, and the counts have %zu", bins,
                    job.counts.cols);
    }
  }
  if (by_rows && job.counts.rows != samples.rows) {
    return refuse(cudaErrorInvalidValue, "kerf: the samples have %zu rows, and the counts have %zu", samples.rows,
                  job.counts.rows);
  }
  if constexpr (Job::weighted) {
    const auto& weights = job.weights.values;
    of_weights = {weights, of_weights.name, true};
    if (weights.rows != samples.rows || weights.cols != samples.cols) {
      return refuse(cudaErrorInvalidValue, "kerf: there are %zu x %zu samples, and %zu x %zu weights", samples.rows,
                    samples.cols, weights.rows, weights.cols);
    }
    KERF_DETAIL_TRY(check_shape(of_weights));
    if constexpr (has_valid<decltype(job.encode)>) {
      if (!job.encode.valid()) {
        return refuse(cudaErrorInvalidValue, "kerf: the bound of fixed_point is negative, NaN or infinite");
      }
    }
  } else if (const size_t each = by_rows ? samples.cols : samples.size(); each > detail::largest_count<count>()) {
    return refuse(cudaErrorInvalidValue, "kerf: %zu samples could overflow the count type, which holds up to %llu",
                  each, detail::largest_count<count>());
  }
  return detail::check_memory({{samples, "the samples"}, edges, of_weights, {job.counts, "the counts"}},
                              in_place::refused, options...);
}

template <class Count>
__global__ void clear_counts(plane<Count> counts) {
  await_previous_kernel();
  release_next_kernel();
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < counts.size(); i += step) {
    counts(i / counts.cols, i % counts.cols) = 0;
  }
}

/// Decides whether a short kernel clears the counts, so that the counting can overlap it. Otherwise a memset does.
template <class Job>
status choose_clearing(const Job& job, histogram_call& call) {
  constexpr size_t most_counts = 64 << 10;
  if (is_edge_bins<decltype(job.binner)> || call.keep_counts || job.counts.size() > most_counts) return {};
  return ask_if_fill_pays(call.on_stream, call.overlaps_clearing);
}

/// Clears the counts unless they are kept, and checks the order of any edges. One kernel does both where it can.
template <class Job>
status prepare_counts(const Job& job, const histogram_call& call) {
  constexpr size_t threads = 256;
  constexpr size_t most_blocks = 4096;
  const auto counts = job.counts;
  if constexpr (is_edge_bins<decltype(job.binner)>) {
    const bool clears = !call.keep_counts && counts.contiguous();
    KERF_DETAIL_TRY(detail::start_edge_check(job.binner, call.on_stream, counts.data, clears ? counts.size() : 0));
    if (clears) return {};
  }
  if (call.keep_counts || counts.size() == 0) return {};
  using count = plain<decltype(*counts.data)>;
  if (counts.contiguous() && !call.overlaps_clearing) {
    return from_cuda(cudaMemsetAsync(counts.data, 0, counts.size() * sizeof(count), call.on_stream),
                     "clear the counts");
  }
  const auto blocks = static_cast<unsigned>(smaller(divide_up(counts.size(), threads), most_blocks));
  return detail::launch_own(clear_counts<count>, blocks, unsigned{threads}, kerf::layout(), call.on_stream, counts);
}

inline status check_histogram_grid(size_t blocks) {
  constexpr size_t most_blocks = 0x7fffffff;
  if (blocks <= most_blocks) return {};
  return refuse(cudaErrorInvalidValue, "kerf: this histogram needs %zu blocks, and a grid has at most %zu", blocks,
                most_blocks);
}

/// The steps of a strategy that has one kernel.
template <class Kernel, class Layout, class Job, class... Plans>
status clear_and_count(const histogram_call& call, Kernel* kernel, size_t blocks, unsigned threads,
                       const Layout& layout, const Job& job, const Plans&... plans) {
  KERF_DETAIL_TRY(check_histogram_grid(blocks));
  KERF_DETAIL_TRY(detail::reserve_own_shared(kernel, layout));
  KERF_DETAIL_TRY(detail::prepare_counts(job, call));
  const launch_stream next = call.overlaps_clearing ? call.on_stream.dependent() : call.on_stream;
  return detail::launch_reserved(kernel, static_cast<unsigned>(blocks), threads, layout.bytes(), next, job, plans...);
}

template <class Job>
status run_in_shared(const Job& job, const histogram_call& call) {
  shared_plan plan = plan_shared(call.shape, call.device);
  plan.waits_late = call.can_wait_late();
  plan.is_range = job.samples.rows == 1 && job.samples.col_stride == 1 && plan.slices == 1;
  const table_budget budget = {plan.slice_bins, plan.table_room,
                               plan.tiles.rows * smaller(plan.tiles.cols, plan.tiles.all_cols)};
  return detail::with_lookup_table<typename Job::sample>(job.table_binner(), budget, [&](auto table) {
    return detail::clear_and_count(call, count_in_shared<Job, decltype(table)>, plan.tiles.count * plan.slices,
                                   plan.threads, detail::shared_layout<typename Job::cell>(plan, table), job,
                                   detail::plan_first_fetch(job.samples, plan), plan, table);
  });
}

template <class Job>
status run_channels(const Job& job, const histogram_call& call) {
  shared_plan plan = plan_channels(call.shape, call.device);
  plan.waits_late = call.can_wait_late();
  const size_t elements = plan.tiles.all_cols;
  const first_fetch fetch =
      detail::plan_first_fetch(plane<const typename Job::sample>{job.samples.data, 1, elements, elements, 1}, plan);
  const table_budget budget = {job.block_bins(), plan.table_room, smaller(plan.tiles.cols, plan.tiles.all_cols)};
  return detail::with_lookup_table<typename Job::sample>(job.table_binner(), budget, [&](auto table) {
    return detail::clear_and_count(call, count_channels<Job, decltype(table)>, plan.tiles.count, plan.threads,
                                   detail::channel_layout(job, plan, table), job, fetch, plan, table);
  });
}

template <class Job>
status run_in_batches(Job job, histogram_call call) {
  const size_t width = detail::as_index(larger(vector_width<typename Job::sample, decltype(job.weights)>, 1));
  batch_plan plan = plan_batches(call.shape, width, call.device);
  if (plan.by_columns) {
    job.samples = job.samples.transposed();
    if constexpr (Job::weighted) job.weights.values = job.weights.values.transposed();
  }
  plan.stores = plan.stores && !call.keep_counts;
  call.keep_counts = call.keep_counts || plan.stores;  // what is overwritten needs no clearing
  call.overlaps_clearing = call.overlaps_clearing && !plan.stores;
  const table_budget budget = {call.shape.bins, plan.table_room, job.samples.size() / plan.blocks};
  return detail::with_lookup_table<typename Job::sample>(job.binner, budget, [&](auto table) KERF_DETAIL_LONG_LAMBDA {
    return detail::clear_and_count(call, count_batches<Job, decltype(table)>, plan.blocks, plan.threads,
                                   detail::batch_layout<typename Job::cell>(plan, table), job, plan, table);
  });
}

template <class Job>
status run_in_global(const Job& job, const histogram_call& call) {
  const global_plan plan = plan_global(call.shape, call.device);
  return detail::clear_and_count(call, count_in_global<Job>, plan.tiles.count, global_plan::threads(Job::weighted),
                                 detail::bin_cache_layout<typename Job::cell>(), job, plan);
}

template <class Job>
status run_partitioned(const Job& job, const histogram_call& call, const partition_plan& plan, byte* scratch) {
  const auto count_kernel = count_buckets<plain<decltype(*job.counts.data)>, Job::checks_counts>;
  KERF_DETAIL_TRY(check_histogram_grid(plan.tiles.count));
  KERF_DETAIL_TRY(detail::reserve_own_shared(partition_tiles<Job>, partition_layout(plan)));
  KERF_DETAIL_TRY(detail::reserve_own_shared(count_kernel, bucket_layout(plan)));
  KERF_DETAIL_TRY(detail::prepare_counts(job, call));
  const auto [keys, starts, totals] = partition_scratch(plan).carve({scratch, partition_scratch(plan).bytes()});
  for (size_t first = 0; first < plan.tiles.count; first += plan.round_tiles) {
    const auto tiles = static_cast<unsigned>(smaller(plan.round_tiles, plan.tiles.count - first));
    const sorted_tiles round = {static_cast<unsigned>(first), tiles, keys.data(), starts.data(), totals.data()};
    // The quota is a little over an even share, so that equal buckets which nearly fill the device get one block each.
    const size_t most_keys = size_t{tiles} * partition_plan::tile_size;
    const auto quota = static_cast<unsigned>(divide_up(most_keys + (most_keys / 8), call.device.multiprocessors));
    const auto blocks = static_cast<unsigned>(plan.buckets + (most_keys / quota));
    KERF_DETAIL_TRY(
        from_cuda(cudaMemsetAsync(totals.data(), 0, totals.size_bytes(), call.on_stream), "clear the scratch"));
    KERF_DETAIL_TRY(detail::launch_reserved(partition_tiles<Job>, tiles, partition_plan::sort_threads,
                                            partition_layout(plan).bytes(), call.on_stream, job, plan, round));
    KERF_DETAIL_TRY(detail::launch_reserved(count_kernel, blocks, unsigned{max_block_size}, bucket_layout(plan).bytes(),
                                            call.on_stream, job.counts, plan, round, quota));
  }
  return {};
}

/// Runs a strategy that needs no scratch. Each `if constexpr` leaves out kernels that this job can never get.
template <bool ByRows, class Job>
status run_strategy([[maybe_unused]] histogram_strategy strategy, const Job& job, const histogram_call& call) {
  if constexpr (ByRows && !Job::weighted) {
    if (strategy == histogram_strategy::channels) return detail::run_channels(job, call);
  }
  if constexpr (ByRows && !are_generated<decltype(job.weights)>) {
    if (strategy == histogram_strategy::batches) return detail::run_in_batches(job, call);
  }
  if constexpr (!Job::counts_bytes) {
    if (strategy == histogram_strategy::global) return detail::run_in_global(job, call);
  }
  return detail::run_in_shared(job, call);
}

template <bool ByRows, class Job, class... Options>
status run_histogram(Job job, const Options&... options) {
  histogram_call call = {{}, {}, detail::stream_of(options...), has_option<keep_counts_option, Options...>};
  if (job.samples.size() == 0) {
    return detail::with_scratch(0, [&](byte*) { return detail::prepare_counts(job, call); }, options...);
  }
  if constexpr (!ByRows) detail::view_in_memory_order(job.samples, job.weights);
  call.shape = detail::shape_of_histogram<ByRows>(job);
  device_facts device;
  KERF_DETAIL_TRY(read_device(device));
  call.device = {device.multiprocessors, device.shared_bytes};

  const histogram_strategy strategy = choose_strategy(call.shape, call.device);
  if constexpr (!ByRows && !Job::weighted && !Job::counts_bytes) {
    if (strategy == histogram_strategy::partition) {
      const partition_plan plan = plan_partition(call.shape, call.device);
      const auto work = [&](byte* scratch) { return detail::run_partitioned(job, call, plan, scratch); };
      return detail::with_scratch(partition_scratch(plan).bytes(), work, options...);
    }
  }
  const auto count = [&](byte* /*scratch*/) -> status {
    KERF_DETAIL_TRY(detail::choose_clearing(job, call));
    return detail::run_strategy<ByRows>(strategy, job, call);
  };
  return detail::with_scratch(0, count, options...);
}

template <bool ByRows, class Samples, class Binner, class Count, class... Options>
status histogram(const Samples& memory, const Binner& binner, plane<Count> counts, const Options&... options) {
  takes<stream_option, weights_option, keep_counts_option, workspace_option, workspace_size_option>::check(options...);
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
}  // namespace kerf::detail
