// Checks the arguments of a device-wide top-k, plans it, and launches the plan.
#pragma once

#include <kerf/runtime/clusters.cuh>
#include <kerf/top_k/device_many_rows.cuh>
#include <kerf/top_k/device_plan.cuh>

namespace kerf::detail {
namespace {

template <class Job>
status launch_many_rows(const Job& job, launch_stream on_stream) {
  using widest_key = cuda::std::conditional_t<Job::most_score_bytes == 8, unsigned long long, unsigned>;
  const many_rows_plan plan =
      detail::plan_many_rows<widest_key>(static_cast<int>(job.scores.cols), static_cast<int>(job.k()));
  return detail::launch_own(select_many_rows<Job>,
                            static_cast<unsigned>(divide_up<size_t>(job.scores.rows, as_index(plan.rows.value))),
                            many_rows_plan::threads, plan.layout<widest_key>(), on_stream, job, plan);
}

template <int InLane, class Job>
status launch_short_rows(const Job& job, launch_stream on_stream) {
  const auto blocks = static_cast<unsigned>(divide_up<size_t>(job.scores.rows, short_rows_warps));
  return detail::launch_own(select_short_rows<Job, InLane>, blocks, short_rows_threads, short_rows_layout(InLane),
                            on_stream, job);
}

/// Gives each of `tasks` the cluster that the plan asks for, or the largest that can be had, or else one block.
template <bool OfScores, class Job>
status launch_rows(const Job& job, size_t tasks, const top_k_plan& plan, launch_stream on_stream) {
  const auto kernel = select_rows<Job, OfScores>;
  const auto layout = kerf::array<unsigned>(plan.cells);
  const auto grid = static_cast<unsigned>(tasks);
  bool clusters = plan.cluster_shift > 0 && job.stage != top_k_stage::splits;
  if (clusters) KERF_DETAIL_TRY(detail::is_built_for_clusters(kernel, clusters));
  for (int shift = plan.cluster_shift; clusters && shift > 0; --shift) {
    const status launched = detail::launch_clusters(kernel, grid, 1U << shift, plan.threads, layout, on_stream, job,
                                                    row_cluster{shift}, plan.cells, plan.pacing);
    if (launched.code() != cudaErrorInvalidClusterSize) return launched;
  }
  return detail::launch_own(kernel, grid, plan.threads, layout, on_stream, job, row_cluster{0}, plan.cells,
                            plan.pacing);
}

/// Gives each row a cluster of up to 2^`shift` blocks that holds it. If the device or the context has no such cluster,
/// it launches nothing and gives cudaErrorInvalidClusterSize.
template <class Job>
status launch_in_registers(const Job& job, int shift, launch_stream on_stream) {
  const auto kernel = select_in_registers<Job>;
  bool has_clusters = false;
  KERF_DETAIL_TRY(detail::allow_large_clusters(kernel, has_clusters));
  for (; has_clusters && shift > 0; --shift) {
    const auto warps =
        divide_up<size_t>(larger<size_t>(job.scores.cols, 1), size_t{keys_in_thread} * warp_size << shift);
    if (warps > max_block_size / warp_size) break;
    const status launched = detail::launch_clusters(kernel, static_cast<unsigned>(job.scores.rows), 1U << shift,
                                                    static_cast<unsigned>(warps) * warp_size, in_registers_layout(),
                                                    on_stream, job, row_cluster{shift});
    if (launched.code() != cudaErrorInvalidClusterSize) return launched;
  }
  return refuse(cudaErrorInvalidClusterSize, "kerf: no cluster can hold a row of %zu scores", job.scores.cols);
}

template <class Job>
status launch_blocks(Job job, const top_k_shape& shape, const top_k_plan& plan, byte* scratch,
                     launch_stream on_stream) {
  if constexpr (Job::is_direct && Job::most_score_bytes <= sizeof(unsigned)) {
    const bool suits = job.scores.col_stride == 1 && (!job.best_first || shape.k <= most_best_first_in_registers);
    if (suits && plan.register_shift > 0) {
      const status launched = detail::launch_in_registers(job, plan.register_shift, on_stream);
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
  constexpr size_t most_blocks = 0x7fffffff;
  launch_stream on_stream = detail::stream_of(options...);
  const top_k_shape shape = {job.scores.rows, larger<size_t>(job.scores.cols, 1), job.k(),
                             sizeof(*detail::as_pointer(job.scores.data)), Job::most_score_bytes};
  if (shape.rows == 0 || shape.k == 0)
    return detail::with_scratch(0, [](byte* /*scratch*/) { return status{}; }, options...);
  constexpr bool in_memory = !is_counted<plain<decltype(*job.scores.data)>>;
  top_k_plan plan = {
      plan_top_k_scope(shape, job.best_first, in_memory && job.scores.cols > 0, detail::is_column_major(job.scores))};
  if (const size_t most = most_blocks * (plan.scope == top_k_scope::warp ? short_rows_warps : 1); shape.rows > most) {
    return refuse(cudaErrorInvalidValue, "kerf: top-k takes up to %zu rows of this shape, and was given %zu", most,
                  shape.rows);
  }
  if (plan.scope == top_k_scope::blocks) {
    size_t multiprocessors = 0;
    size_t shared_bytes = 0;
    size_t has_clusters = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrMultiProcessorCount, multiprocessors));
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrClusterLaunch, has_clusters));
    plan = plan_top_k_blocks(shape, multiprocessors, shared_bytes, has_clusters != 0);
  }
  plan = detail::option_or<top_k_plan_option>(plan, options...);
  const auto launch = [&](byte* scratch) {
    if constexpr (in_memory) {
      if (plan.scope == top_k_scope::thread) return detail::launch_many_rows(job, on_stream);
    }
    if (plan.scope == top_k_scope::blocks) return detail::launch_blocks(job, shape, plan, scratch, on_stream);
    if (shape.cols <= 8 * warp_size) return detail::launch_short_rows<8>(job, on_stream);
    if (shape.cols <= 16 * warp_size) return detail::launch_short_rows<16>(job, on_stream);
    return detail::launch_short_rows<32>(job, on_stream);
  };
  return detail::with_scratch(shape.scratch_bytes(plan.splits, plan.by_digits), launch, options...);
}

template <class Scores, class Index, class... Options>
status check_and_select(Scores& input, plane<Index> indices, const Options&... options) {
  const auto given = detail::as_plane(input);
  using item = plain<decltype(*given.data)>;
  takes<smallest_option, best_first_option, values_option, transform_option, length_option, length_from_option,
        stream_option, workspace_option, workspace_size_option, top_k_plan_option>::check(options...);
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
