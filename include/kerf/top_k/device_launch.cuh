// Launches the kernels for top-k.
#pragma once

#include <kerf/runtime/clusters.cuh>
#include <kerf/top_k/device_many_rows.cuh>
#include <kerf/top_k/device_schedule.cuh>

namespace kerf::detail {
namespace {

template <int InLane, class Job>
status launch_short_rows(const Job& job, cudaStream_t on_stream) {
  constexpr unsigned warps = short_rows_threads / warp_size;
  const auto cells_each = static_cast<unsigned>(job.k());
  return detail::launch_own(select_short_rows<Job, InLane>,
                            static_cast<unsigned>(divide_up<size_t>(job.scores.rows, warps)), short_rows_threads,
                            kerf::array<unsigned>(warps * cells_each), on_stream, job, cells_each);
}

/// Gives each of `tasks` the cluster that the schedule asks for, or the largest that can be had, or else one block.
template <bool OfScores, class Job>
status launch_teams(const Job& job, size_t tasks, const top_k_schedule& plan, cudaStream_t on_stream) {
  const auto kernel = select_rows<Job, OfScores>;
  const auto layout = kerf::array<unsigned>(plan.cells);
  const auto teams = static_cast<unsigned>(tasks);
  bool clusters = plan.team_shift > 0 && job.stage != top_k_stage::parts;
  if (clusters) KERF_DETAIL_TRY(detail::is_built_for_clusters(kernel, clusters));
  for (int shift = plan.team_shift; clusters && shift > 0; --shift) {
    const status launched = detail::launch_clusters(kernel, teams, 1U << shift, plan.threads, layout, on_stream, job,
                                                    cluster_team{shift}, plan.cells, plan.pacing);
    if (launched.code() != cudaErrorInvalidClusterSize) return launched;
  }
  return detail::launch_own(kernel, teams, plan.threads, layout, on_stream, job, cluster_team{0}, plan.cells,
                            plan.pacing);
}

/// Gives each row a cluster of up to 2^`shift` blocks that holds it. If the device or the context has no such cluster,
/// it launches nothing and gives cudaErrorInvalidClusterSize.
template <class Job>
status launch_held(const Job& job, int shift, cudaStream_t on_stream) {
  const auto kernel = select_held_rows<Job>;
  bool has_clusters = false;
  KERF_DETAIL_TRY(detail::allow_large_clusters(kernel, has_clusters));
  for (; has_clusters && shift > 0; --shift) {
    const auto warps =
        divide_up<size_t>(larger<size_t>(job.scores.cols, 1), size_t{held_by_thread} * warp_size << shift);
    if (warps > max_block_size / warp_size) break;
    const status launched = detail::launch_clusters(kernel, static_cast<unsigned>(job.scores.rows), 1U << shift,
                                                    static_cast<unsigned>(warps) * warp_size, held_layout(), on_stream,
                                                    job, cluster_team{shift});
    if (launched.code() != cudaErrorInvalidClusterSize) return launched;
  }
  return refuse(cudaErrorInvalidClusterSize, "kerf: no cluster can hold a row of %zu scores", job.scores.cols);
}

template <class Job>
status launch_scheduled(Job job, const top_k_shape& shape, const top_k_schedule& plan, byte* scratch,
                        cudaStream_t on_stream) {
  if constexpr (Job::is_direct && Job::most_score_bytes <= sizeof(unsigned)) {
    const bool suits = job.scores.col_stride == 1 && (!job.best_first || shape.k <= most_held_best_first);
    if (suits && plan.held_shift > 0) {
      const status launched = detail::launch_held(job, plan.held_shift, on_stream);
      if (launched.code() != cudaErrorInvalidClusterSize) return launched;
    }
  }
  const size_t parts = shape.rows * plan.parts;
  job.parts = plan.parts;
  if (plan.parts == 1) return detail::launch_teams<false>(job, shape.rows, plan, on_stream);
  if (plan.by_digits) {
    KERF_DETAIL_TRY(
        from_cuda(cudaMemsetAsync(scratch, 0, shape.scratch_bytes(plan.parts, true), on_stream), "clear the scratch"));
    for (unsigned step = 0; step < shape.passes() + 2; ++step) {
      KERF_DETAIL_TRY(detail::launch_own(select_by_digits<Job>, static_cast<unsigned>(parts), plan.threads,
                                         digit_layout(), on_stream, job, reinterpret_cast<digit_total*>(scratch),
                                         shape.passes(), step));
    }
    return {};
  }
  job.part_scores = scratch;
  job.part_indices =
      reinterpret_cast<unsigned*>(scratch + detail::round_up<size_t>(parts * shape.k * shape.score_bytes, line_bytes));
  job.stage = top_k_stage::parts;
  KERF_DETAIL_TRY(detail::launch_teams<false>(job, parts, plan, on_stream));
  job.stage = top_k_stage::winners_of_parts;
  return detail::launch_teams<!Job::is_direct>(job, shape.rows, plan, on_stream);
}

/// Runs a job whose arguments have been checked.
template <class Job, class... Options>
status launch_top_k(const Job& job, const Options&... options) {
  constexpr size_t most_blocks = 0x7fffffff;
  cudaStream_t on_stream = detail::stream_of(options...);
  const top_k_shape shape = {job.scores.rows, larger<size_t>(job.scores.cols, 1), job.k(),
                             sizeof(*detail::as_pointer(job.scores.data)), Job::most_score_bytes};
  if (shape.rows == 0 || shape.k == 0)
    return detail::with_scratch(0, [](byte* /*scratch*/) { return status{}; }, options...);
  // A forced schedule is for blocks, so it leaves warps only the rows that they take in a user's kernel too.
  const bool in_warps = has_option<top_k_schedule_option, Options...> ? fits_in_warp(shape.cols, shape.k)
                                                                      : suits_warps(shape, job.best_first);
  if (const size_t most = most_blocks * (in_warps ? short_rows_threads / warp_size : 1); shape.rows > most) {
    return refuse(cudaErrorInvalidValue, "kerf: top-k takes up to %zu rows of this shape, and was given %zu", most,
                  shape.rows);
  }
  if constexpr (!is_counted<plain<decltype(*job.scores.data)>>) {
    // This kernel loads `shape.cols` scores of each row, and that is 1 where there are none.
    if (job.scores.cols > 0 &&
        suits_many_rows(shape, job.best_first, detail::is_column_major(job.scores),
                        detail::option_or<top_k_schedule_option>(top_k_schedule{}, options...).by_threads)) {
      const auto launch = [&](byte* /*scratch*/) { return detail::launch_many_rows(job, shape, on_stream); };
      return detail::with_scratch(0, launch, options...);
    }
  }
  if (in_warps) {
    const auto launch = [&](byte* /*scratch*/) {
      if (shape.cols <= 8 * warp_size) return detail::launch_short_rows<8>(job, on_stream);
      if (shape.cols <= 16 * warp_size) return detail::launch_short_rows<16>(job, on_stream);
      return detail::launch_short_rows<32>(job, on_stream);
    };
    return detail::with_scratch(0, launch, options...);
  }
  size_t multiprocessors = 0;
  size_t shared_bytes = 0;
  size_t has_clusters = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMultiProcessorCount, multiprocessors));
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrClusterLaunch, has_clusters));
  const top_k_schedule plan = detail::option_or<top_k_schedule_option>(
      schedule_top_k(shape, multiprocessors, shared_bytes, has_clusters != 0), options...);
  const auto launch = [&](byte* scratch) { return detail::launch_scheduled(job, shape, plan, scratch, on_stream); };
  return detail::with_scratch(shape.scratch_bytes(plan.parts, plan.by_digits), launch, options...);
}

}  // namespace
}  // namespace kerf::detail
