// The kernels of top-k: a warp for a short row, a block or a cluster for a row or a part, and many blocks for a large
// k.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/global_memory.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/top_k/device_cluster_team.cuh>
#include <kerf/top_k/device_job.cuh>
#include <kerf/top_k/in_warp.cuh>

namespace kerf::detail {

inline constexpr unsigned short_rows_threads = 256;

/// The scratch of `select_by_digits` for one row: the totals of each pass, and then two counts for each part.
__host__ __device__ constexpr size_t digit_scratch_words(unsigned passes, unsigned parts) {
  return (size_t{passes} << most_digit_bits) + (2 * size_t{parts});
}

__host__ __device__ constexpr auto digit_layout() {
  return kerf::layout(kerf::array<unsigned, vector_bytes>(1U << most_digit_bits),
                      kerf::object<scan_storage<unsigned>>());
}

/// How blocks keep memory busy while they guess and select.
struct top_k_pacing {
  unsigned prefetch_bytes;
  unsigned first_wave;  // the blocks that start together, if they are to be staggered
  unsigned multiprocessors;
};

/// Blocks that start together on rows of one length would all stop reading at the same moments. So on each
/// multiprocessor, each block of the first wave waits for about as long as the one before it needs to read its row.
KERF_DETAIL_DEVICE void stagger(size_t row_bytes, top_k_pacing pacing) {
  constexpr size_t bytes_in_microsecond = 32'000;  // the best for an H100, whose multiprocessors each read 23,000
  constexpr size_t most_microseconds = 32;
  if (blockIdx.x >= pacing.first_wave) return;
  const auto each = static_cast<unsigned>(smaller(row_bytes / bytes_in_microsecond, most_microseconds));
  KERF_DETAIL_NO_UNROLL
  for (unsigned left = blockIdx.x / pacing.multiprocessors * each; left > 0; --left) __nanosleep(1000);
}

/// Has the start of a team's part fetched into L2 while the bound is guessed.
template <class Row>
KERF_DETAIL_DEVICE void prefetch_part(const Row& row, cluster_team team, unsigned most_bytes) {
  constexpr unsigned piece = 4096;
  if (most_bytes == 0 || row.stride != 1 || row.size > most_listed_size || threadIdx.x % warp_size != 0) return;
  const unsigned first = team.edge(static_cast<unsigned>(row.size), 0);
  const size_t bytes = (team.edge(static_cast<unsigned>(row.size), 1) - first) * sizeof(*row.data);
  const auto* start = reinterpret_cast<const byte*>(row.data + first);
  const auto end = static_cast<unsigned>(smaller<size_t>(bytes, most_bytes));
  KERF_DETAIL_NO_UNROLL
  for (unsigned at = padding_to(start, vector_bytes) + (threadIdx.x / warp_size * piece); at + vector_bytes <= end;
       at += blockDim.x / warp_size * piece) {
    prefetch_vectors(start + at, smaller(end - at, piece) & ~(vector_bytes - 1U));
  }
}

namespace {

/// Gives each row a warp.
template <class Job, int InLane>
__global__ void __launch_bounds__(short_rows_threads) select_short_rows(Job job, unsigned cells_each) {
  assume_flat_block();
  assume(blockDim.x == short_rows_threads);
  job.stage = top_k_stage::whole_rows;  // the compiler can then drop the others
  const auto cells = kerf::array<unsigned>(short_rows_threads / warp_size * cells_each).carve();
  const unsigned warp = threadIdx.x / warp_size;
  const size_t y = (size_t{blockIdx.x} * (short_rows_threads / warp_size)) + warp;
  if (y >= job.scores.rows) return;
  detail::select_in_warp<InLane>(threadIdx.x % warp_size, job.row(y), static_cast<unsigned>(job.k()), job.best_first,
                                 &cells[warp * cells_each], row_winners<Job>{job, y, 0, 0});
}

/// Gives each row, or each part of one, a team. The winners of parts are scores, so they need a kernel of their own,
/// with `OfScores`, unless the items are scores too.
template <class Job, bool OfScores>
__global__ void __launch_bounds__(max_block_size, 1)
    select_rows(Job job, cluster_team team, unsigned cells, top_k_pacing pacing) {
  assume_flat_block();
  const unsigned task = blockIdx.x;
  const unsigned y = job.stage == top_k_stage::parts ? task / job.parts : task;
  const size_t k = job.k();
  auto items = job.row(y);
  using score = typename decltype(items)::score;
  score_row<score, unchanged> scores = {nullptr, 0, 1, {}, job.largest};
  row_winners<Job> winners = {job, y, task * k, 0};
  if (job.stage != top_k_stage::whole_rows) {
    const size_t size = winners.part_size = job.part_size(items.size, k);
    if (job.stage == top_k_stage::parts) {
      const auto part = items.part((task - (y * job.parts)) * size, size);
      items.data = part.data;
      items.size = part.size;
    } else {
      winners.first_staged *= job.parts;
      scores.data = static_cast<const score*>(job.part_scores) + winners.first_staged;
      scores.size = (items.size / size * k) + smaller(items.size % size, k);
      if constexpr (Job::is_direct) items = scores;
    }
  }
  const auto select = [&](const auto& row) KERF_DETAIL_LONG_LAMBDA {
    if constexpr (plain<decltype(row)>::in_memory) detail::prefetch_part(row, team, pacing.prefetch_bytes);
    stagger(row.size * sizeof(*row.data), pacing);
    const auto shared = kerf::array<unsigned>(cells).carve();
    assume(padding_to(shared.data(), vector_bytes) == 0);
    detail::select_from_row(this_block(), shared, row, k, job.best_first && job.stage != top_k_stage::parts, winners,
                            team);
  };
  if constexpr (OfScores) {
    select(scores);
  } else {
    select(items);
  }
}

/// One step of a radix selection that gives each part of a row a block. The first `passes` steps count a digit each,
/// if the key has so many. The next counts the winners in each part, and the last writes them.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1)
    select_by_digits(Job job, digit_total* scratch, unsigned passes, unsigned step) {
  assume_flat_block();
  job.stage = top_k_stage::whole_rows;
  const auto shared = digit_layout().carve();
  const span<unsigned> cells = cuda::std::get<0>(shared);
  const unsigned y = blockIdx.x / job.parts;
  const unsigned own = blockIdx.x % job.parts;
  const auto whole = job.row(y);
  using key = typename decltype(whole)::key;
  const size_t wanted = smaller(job.k(), whole.size);
  const size_t part_size = job.part_size(whole.size, 0);
  const auto part = whole.part(own * part_size, part_size);
  const row_winners<Job> winners = {job, y, 0, 0};
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + (own * blockDim.x) + threadIdx.x; place < job.k() && step > passes;
       place += job.parts * blockDim.x) {
    winners.set_index(place, no_winner);
  }
  if (part.size == 0) return;

  digit_total* totals = scratch + (y * digit_scratch_words(passes, job.parts));
  radix_cut<key> cut = {0, decltype(whole)::order::width, wanted};
  KERF_DETAIL_NO_UNROLL
  for (unsigned pass = 0; cut.unknown > 0; ++pass) {
    const span<digit_total> of_pass(totals + (pass << most_digit_bits), 1U << most_digit_bits);
    if (pass == step) return detail::count_digits(this_block(), part, cut, most_digit_bits, cells, of_pass);
    detail::learn_digit(this_block(), cut, most_digit_bits, cells, of_pass);
  }

  digit_total* below = totals + (passes << most_digit_bits);
  digit_total* tied = below + job.parts;
  digit_total counts[2] = {};
  if (step == passes) {
    detail::for_each_key(this_block(), part, [&](key x) {
      counts[0] += x < cut.key ? 1 : 0;
      counts[1] += x == cut.key ? 1 : 0;
    });
  }
  for (unsigned earlier = threadIdx.x; earlier < own && step > passes; earlier += blockDim.x) {
    counts[0] += below[earlier];
    counts[1] += tied[earlier];
  }
  const block_scan sums(*reinterpret_cast<scan_storage<digit_total>*>(cells.data()), synced);
  for (digit_total& count : counts) count = sums.reduce(count);
  if (step == passes && threadIdx.x == 0) {
    below[own] = counts[0];
    tied[own] = counts[1];
  }
  if (step <= passes) return;

  const size_t earlier_ties = smaller<size_t>(counts[1], cut.wanted);
  const block_scan scan(cuda::std::get<1>(shared), synced);
  detail::emit_winners(this_block(), scan, part, cut.key, cut.wanted - earlier_ties, counts[0] + earlier_ties,
                       [&](size_t place, size_t index) {
                         winners.set_index(place, (own * part_size) + index);
                         if (winners.has_values()) winners.set_value(place, part.score_of(part[index]));
                       });
}

}  // namespace
}  // namespace kerf::detail
