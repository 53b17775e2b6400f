// The general kernel of top-k: a block or a cluster for each row, which works as block_select does.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/top_k/device_cluster.cuh>
#include <kerf/top_k/device_job.cuh>

namespace kerf::detail {

/// What `stagger` needs.
struct top_k_pacing {
  unsigned first_wave;  // the blocks that start together, if they are to be staggered
  unsigned multiprocessors;
};

/// Blocks that start together on rows of one length would all stop reading at the same moments. So on each
/// multiprocessor, each block of the first wave waits for about as long as the one before it needs to read its row.
/// On an H200, that makes the top 2,048 of 600 rows of 128,256 logits 1.17 times as fast.
KERF_DETAIL_DEVICE void stagger(size_t row_bytes, top_k_pacing pacing) {
  constexpr size_t bytes_in_microsecond = 32'000;  // the best for an H100, whose multiprocessors each read 23,000
  constexpr size_t most_microseconds = 32;
  if (blockIdx.x >= pacing.first_wave) return;
  const auto each = static_cast<unsigned>(smaller(row_bytes / bytes_in_microsecond, most_microseconds));
  KERF_DETAIL_NO_UNROLL
  for (unsigned left = blockIdx.x / pacing.multiprocessors * each; left > 0; --left) __nanosleep(1000);
}

namespace {

/// Gives each row, or each split of one, a block or a cluster. The winners of splits are stored as scores. If the items
/// have another type or a transform, the second launch needs a kernel of its own, with `OfScores`.
template <class Job, bool OfScores>
__global__ void __launch_bounds__(max_block_size, 1)
    select_rows(Job job, row_cluster cluster, unsigned cells, top_k_pacing pacing) {
  await_previous_kernel();
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  const unsigned task = blockIdx.x;
  const unsigned y = job.stage == top_k_stage::splits ? task / job.splits : task;
  const size_t k = job.k();
  auto items = job.row(y);
  using score = typename decltype(items)::score;
  score_row<score, unchanged> scores = {nullptr, 0, 1, {}, job.largest};
  row_output<Job> winners = {job, y, task * k, 0};
  if (job.stage != top_k_stage::whole_rows) {
    const size_t size = winners.split_size = job.split_size(items.size, k);
    if (job.stage == top_k_stage::splits) {
      const auto split = items.slice((task - (y * job.splits)) * size, size);
      items.data = split.data;
      items.size = split.size;
    } else {
      winners.first_in_scratch *= job.splits;
      scores.data = static_cast<const score*>(job.split_scores) + winners.first_in_scratch;
      scores.size = (items.size / size * k) + smaller(items.size % size, k);
      if constexpr (Job::is_direct) items = scores;
    }
  }
  const auto select = [&](const auto& row) KERF_DETAIL_LONG_LAMBDA {
    stagger(row.size * sizeof(*row.data), pacing);
    const auto shared = kerf::array<unsigned>(cells).carve();
    assume(padding_to(shared.data(), vector_bytes) == 0);
    detail::select_from_row(this_block(), shared, row, k, job.best_first && job.stage != top_k_stage::splits, winners,
                            cluster);
  };
  if constexpr (OfScores) {
    select(scores);
  } else {
    select(items);
  }
}

}  // namespace
}  // namespace kerf::detail
