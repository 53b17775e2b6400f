// Checks the arguments of a device-wide top-k, plans it, and launches the plan.
#pragma once

#include <kerf/runtime/clusters.cuh>
#include <kerf/top_k/device_plan.cuh>

namespace kerf::detail {
namespace {

template <class Job>
status launch_short_rows(const Job& job, const short_rows_plan& plan, launch_stream on_stream) {
  using method = short_rows_plan::method;
  const unsigned threads = plan.by == method::transposed ? transposed_threads : short_rows_threads;
  const auto blocks = static_cast<unsigned>(divide_up<size_t>(job.scores.rows, threads >> plan.width_shift));
  if constexpr (Job::in_memory) {
    using widest_key = cuda::std::conditional_t<Job::most_score_bytes == 8, unsigned long long, unsigned>;
    if (plan.by == method::transposed) {
      return detail::launch_own(select_transposed_rows<Job>, blocks, threads, detail::transposed_layout<widest_key>(),
                                on_stream, job, plan.width_shift);
    }
  }
  if (plan.by == method::bisection) {
    auto kernel = bisect_short_rows<Job, 32>;
    if (plan.in_lane == 16) kernel = bisect_short_rows<Job, 16>;
    if (plan.in_lane == 8) kernel = bisect_short_rows<Job, 8>;
    return detail::launch_own(kernel, blocks, threads, bisection_layout(detail::as_index(plan.in_lane)), on_stream,
                              job);
  }
  auto kernel = select_short_rows<Job, 32, winners_in_lane, warp_size>;
  if (plan.in_lane == 16) kernel = select_short_rows<Job, 16, winners_in_lane, warp_size>;
  if (plan.in_lane == 8) kernel = select_short_rows<Job, 8, winners_in_lane, warp_size>;
  if (plan.in_lane == 8 && job.k() <= warp_size) kernel = select_short_rows<Job, 8, 1, warp_size>;
  if (plan.width_shift < warp_shift) {
    kernel = plan.in_lane == 8 ? select_short_rows<Job, 8, winners_in_lane, any_size>
                               : select_short_rows<Job, 16, winners_in_lane, any_size>;
  }
  return detail::launch_own(kernel, blocks, threads, kerf::array<byte>(0), on_stream, job, plan.width_shift);
}

/// Gives each of `tasks` a cluster of 2^`shift` blocks, or the largest that can be had, or else one block.
/// `block_for(shift)` gives the threads and the layout of a block. If the block would be too large, this launches
/// nothing and gives cudaErrorInvalidClusterSize.
template <class Kernel, class BlockFor, class Job, class... Arguments>
status launch_largest_clusters(Kernel* kernel, size_t tasks, int shift, BlockFor block_for, launch_stream on_stream,
                               const Job& job, const Arguments&... arguments) {
  const auto grid = static_cast<unsigned>(tasks);
  bool has_clusters = false;
  if (shift > 0) KERF_DETAIL_TRY(detail::allow_large_clusters(kernel, has_clusters));
  for (shift = has_clusters ? shift : 0; block_for(shift).first <= max_block_size; --shift) {
    const auto [threads, layout] = block_for(shift);
    if (shift == 0)
      return detail::launch_own(kernel, grid, threads, layout, on_stream, job, row_cluster{0}, arguments...);
    const status launched = detail::launch_clusters(kernel, grid, 1U << shift, threads, layout, on_stream, job,
                                                    row_cluster{shift}, arguments...);
    if (launched.code() != cudaErrorInvalidClusterSize) return launched;
  }
  return refuse(cudaErrorInvalidClusterSize, "kerf: no cluster can hold a row of %zu scores", job.scores.cols);
}

template <bool OfScores, class Job>
status launch_rows(const Job& job, size_t tasks, const top_k_plan& plan, launch_stream on_stream) {
  const auto block_for = [&](int /*shift*/) {
    return cuda::std::pair(plan.threads, kerf::array<unsigned>(plan.cells));
  };
  const int shift = job.stage == top_k_stage::splits ? 0 : plan.cluster_shift;
  return detail::launch_largest_clusters(select_rows<Job, OfScores>, tasks, shift, block_for, on_stream, job,
                                         plan.cells, plan.pacing);
}

template <class Job>
status launch_few_rows(const Job& job, few_rows_plan plan, launch_stream on_stream) {
  const auto block_for = [&](int /*shift*/) {
    return cuda::std::pair(plan.threads, kerf::object<few_winners_storage>());
  };
  return detail::launch_largest_clusters(select_few_rows<Job>, job.scores.rows, plan.cluster_shift, block_for,
                                         on_stream, job);
}

template <class Job>
status launch_in_registers(const Job& job, const top_k_plan& plan, launch_stream on_stream) {
  const auto block_for = [&](int shift) {
    const auto warps = static_cast<unsigned>(divide_up(job.scores.cols, size_t{keys_in_thread} * warp_size << shift));
    const unsigned threads = larger(warps * warp_size, plan.least_register_threads);
    return cuda::std::pair(threads, in_registers_layout(threads, {shift}, job.k()));
  };
  return detail::launch_largest_clusters(select_in_registers<Job>, job.scores.rows, plan.register_shift, block_for,
                                         on_stream, job);
}

/// Launches the plan for rows that need a block or more: as few rows, or else in registers, or else whole, or else in
/// splits. Splits take a launch for each digit with `by_digits`, and otherwise the two launches of `top_k_stage`.
template <class Job>
status launch_blocks(Job job, const top_k_shape& shape, const top_k_plan& plan, byte* scratch,
                     launch_stream on_stream) {
  if constexpr (Job::has_narrow_scores) {
    if (plan.few.threads > 0) return detail::launch_few_rows(job, plan.few, on_stream);
    if (plan.register_shift >= 0) {
      const status launched = detail::launch_in_registers(job, plan, on_stream);
      if (launched.code() != cudaErrorInvalidClusterSize) return launched;
    }
  }
  const size_t splits = shape.rows * plan.splits;
  job.splits = plan.splits;
  if (plan.splits == 1) return detail::launch_rows<false>(job, shape.rows, plan, on_stream);
  if (plan.by_digits) {
    KERF_DETAIL_TRY(
        from_cuda(cudaMemsetAsync(scratch, 0, shape.scratch_bytes(plan.splits, true), on_stream), "clear the scratch"));
    for (unsigned step = 0; step < shape.passes() + 2; ++step) {
      KERF_DETAIL_TRY(detail::launch_own(radix_select_step<Job>, static_cast<unsigned>(splits), plan.threads,
                                         radix_step_layout(), on_stream, job, reinterpret_cast<digit_total*>(scratch),
                                         shape.passes(), step));
    }
    return {};
  }
  job.split_scores = scratch;
  job.split_indices =
      reinterpret_cast<unsigned*>(scratch + detail::round_up<size_t>(splits * shape.k * shape.score_bytes, line_bytes));
  job.stage = top_k_stage::splits;
  KERF_DETAIL_TRY(detail::launch_rows<false>(job, splits, plan, on_stream));
  job.stage = top_k_stage::winners_of_splits;
  return detail::launch_rows<!Job::is_direct>(job, shape.rows, plan, on_stream);
}

/// Runs a job whose arguments have been checked.
template <class Job, class... Options>
status launch_top_k(const Job& job, const Options&... options) {
  constexpr size_t most_rows = 0x7fffffff;
  launch_stream on_stream = detail::stream_of(options...);
  const top_k_shape shape = {job.scores.rows,
                             larger<size_t>(job.scores.cols, 1),
                             job.k(),
                             sizeof(*detail::as_pointer(job.scores.data)),
                             Job::most_score_bytes,
                             job.best_first,
                             Job::has_narrow_scores && job.scores.col_stride == 1};
  if (shape.rows == 0 || shape.k == 0)
    return detail::with_scratch(0, [](byte* /*scratch*/) { return status{}; }, options...);
  if (shape.rows > most_rows) {
    return refuse(cudaErrorInvalidValue, "kerf: top-k takes up to %zu rows, and was given %zu", most_rows, shape.rows);
  }
  const short_rows_plan short_rows = plan_short_rows(shape, Job::in_memory && detail::is_column_major(job.scores));
  if (short_rows.by != short_rows_plan::method::none) {
    const auto launch = [&](byte* /*scratch*/) { return detail::launch_short_rows(job, short_rows, on_stream); };
    return detail::with_scratch(0, launch, options...);
  }
  device_facts device;
  KERF_DETAIL_TRY(read_device(device));
  const top_k_plan plan = plan_top_k_blocks(shape, device.multiprocessors, device.shared_bytes, device.has_clusters);
  const auto launch = [&](byte* scratch) { return detail::launch_blocks(job, shape, plan, scratch, on_stream); };
  return detail::with_scratch(shape.scratch_bytes(plan.splits, plan.by_digits), launch, options...);
}

template <class Scores, class Index, class... Options>
status check_and_select(Scores& input, plane<Index> indices, const Options&... options) {
  const auto given = detail::as_plane(input);
  using item = plain<decltype(*given.data)>;
  takes<smallest_option, best_first_option, values_option, transform_option, length_option, length_from_option,
        stream_option, workspace_option, workspace_size_option>::check(options...);
  constexpr bool has_values = has_option<values_option, Options...>;
  constexpr bool has_lengths = has_option<length_from_option, Options...>;
  constexpr bool sorted = has_option<best_first_option, Options...>;
  constexpr size_t most_cols = detail::most_indexed<Index>();
  auto transform = detail::after_generator(input, detail::option_or<transform_option>(unchanged{}, options...));
  // These two have a type without their options too, so that the kernels are the same with and without them.
  using usual_value =
      cuda::std::conditional_t<is_number<item> && !has_option<transform_option, Options...>, item, float>;
  const auto values = detail::option_or<values_option>(plane<usual_value>{}, options...);
  const auto* lengths = detail::option_or<length_from_option>(static_cast<const int*>(nullptr), options...);

  KERF_DETAIL_TRY(detail::check_functions(options...));
  KERF_DETAIL_TRY(check_shape({given.read_only(), "the scores", is_strided<plain<Scores>>}));
  KERF_DETAIL_TRY(check_shape({indices, "the indices"}));
  KERF_DETAIL_TRY(check_shape({values, "values_to"}));
  KERF_DETAIL_TRY(detail::check_length(given.cols, options...));
  const auto scores = given.read_only().corner(given.rows, detail::length_within(given.cols, options...));
  if (indices.rows != scores.rows) {
    return refuse(cudaErrorInvalidValue, "kerf: %zu rows of scores were given %zu rows of indices", scores.rows,
                  indices.rows);
  }
  if (has_values && (values.rows != indices.rows || values.cols != indices.cols)) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: %zu x %zu indices were given values_to of %zu x %zu; the two must have one shape",
                  indices.rows, indices.cols, values.rows, values.cols);
  }
  if (scores.cols > most_cols) {
    return refuse(cudaErrorInvalidValue, "kerf: these indices are too narrow for a row of %zu scores; use 64 bits",
                  scores.cols);
  }
  if (sorted && indices.cols > most_best_first) {
    return refuse(cudaErrorInvalidValue, "kerf: best_first takes a k of up to %u, and was given %zu", most_best_first,
                  indices.cols);
  }
  const span read_lengths(lengths, has_lengths ? scores.rows : 0);
  KERF_DETAIL_TRY(detail::check_memory({{scores, "the scores"},
                                        {detail::as_plane(read_lengths), "length_from"},
                                        {indices, "the indices"},
                                        {values, "values_to"}},
                                       in_place::refused, options...));

  const plane<byte> index_bytes = {reinterpret_cast<byte*>(const_cast<plain<Index>*>(indices.data)), indices.rows,
                                   indices.cols, indices.row_stride * sizeof(Index),
                                   indices.col_stride * sizeof(Index)};
  using job = top_k_job<item, decltype(transform), plain<decltype(*values.data)>, plain<decltype(*lengths)>>;
  return detail::launch_top_k(job{scores, transform, lengths, index_bytes, values, sizeof(Index) == 8,
                                  !has_option<smallest_option, Options...>, sorted},
                              options...);
}

}  // namespace
}  // namespace kerf::detail
