// Top-k of the many rows of a column-major image, for a small k.
//
// Neighbouring threads read neighbouring rows, so that they use whole sectors. A row is shared among a few threads,
// which each keep a list of the best that they have seen. A tournament among those lists finds the winners.
//
// On an H200, it is 4.8 times as fast as a block for each row at the top 4 of 4,137 transposed rows of 24,036 bytes.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/top_k/device_job.cuh>
#include <kerf/top_k/tournament.cuh>

namespace kerf::detail {

inline constexpr unsigned transposed_threads = 512;
inline constexpr int most_transposed_k = 8;
inline constexpr int transposed_batch = 16;  // scores that a thread loads at once

/// A column for each thread's list. One more after each of a row's threads puts their lists in different banks.
template <class Key>
__host__ __device__ constexpr auto transposed_layout() {
  return kerf::matrix<stored_entry<Key>>(most_transposed_k, transposed_threads + warp_size);
}

/// The best `k` entries that a thread has seen. They are the last of `at`, so that the one to beat is always in the
/// same register. Those before them are never displaced.
template <class Key>
struct best_entries {
  entry<Key> at[most_transposed_k];

  KERF_DETAIL_DEVICE explicit best_entries(int k) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < most_transposed_k; ++i) at[i] = i + k < most_transposed_k ? entry<Key>{} : entry<Key>::worst();
  }

  [[nodiscard]] KERF_DETAIL_DEVICE bool admits(entry<Key> x) const { return x < at[most_transposed_k - 1]; }

  KERF_DETAIL_DEVICE void insert(entry<Key> x) {
    bool moves = true;
    KERF_DETAIL_UNROLL
    for (int i = most_transposed_k - 1; i > 0; --i) {
      const bool before_moves = x < at[i - 1];
      if (moves) at[i] = before_moves ? at[i - 1] : x;
      moves = before_moves;
    }
    if (moves) at[0] = x;
  }
};

namespace {

/// Gives each row 2^`width_shift` threads, up to a warp's worth. A row has up to 2^30 scores.
template <class Job>
__global__ void __launch_bounds__(transposed_threads) select_transposed_rows(Job job, int width_shift) {
  using row_type = decltype(job.row(0));
  using key = typename row_type::key;
  await_previous_kernel();
  assume_flat_block();
  job.stage = top_k_stage::whole_rows;  // the compiler can then drop the others
  const auto lists = detail::transposed_layout<key>().carve();
  const auto k = static_cast<int>(job.k());
  const unsigned rows = transposed_threads >> width_shift;
  const size_t top = size_t{blockIdx.x} * rows;
  const auto list_of = [&](unsigned y, unsigned part) { return (part * (rows + 1)) + y; };

  // While they read, a row's threads are `rows` apart.
  const unsigned read_y = threadIdx.x & (rows - 1);
  const unsigned part = threadIdx.x / rows;
  const auto read = job.row(smaller(top + read_y, job.scores.rows - 1));
  best_entries<key> best(k);
  const unsigned batches = divide_up<unsigned>(static_cast<unsigned>(job.scores.cols), transposed_batch << width_shift);
  const unsigned end = smaller((part + 1) * batches * transposed_batch, static_cast<unsigned>(read.size));
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = part * batches * transposed_batch; first < end; first += transposed_batch) {
    key_queue queue(detail::load_own_keys<transposed_batch>(read, first), first);
    for (; best.admits(queue.front()); queue.pop()) best.insert(queue.front());
  }
  KERF_DETAIL_UNROLL
  for (int i = 0; i < most_transposed_k; ++i) lists(i, list_of(read_y, part)).set(best.at[i]);
  __syncthreads();

  // For the tournament, they are neighbours. Its indices name a list, and a place in that.
  const subwarp_players<any_size> lanes(1 << width_shift);
  const size_t y = top + (threadIdx.x >> width_shift);
  const auto listed = [&](unsigned lane, unsigned i) {
    const unsigned place = smaller<unsigned>(most_transposed_k - k + i, most_transposed_k - 1);
    return lists(place, list_of(threadIdx.x >> width_shift, lane)).get();
  };
  const auto row = job.row(smaller(y, job.scores.rows - 1));
  const int seen = static_cast<int>(row.size) - (lanes.rank() * static_cast<int>(batches) * transposed_batch);
  const own_keys<key, most_transposed_k> keys(smaller(seen, k), [&](int i) { return listed(lanes.rank(), i).key; });
  auto winners = detail::play_tournament<winners_in_lane>(lanes, keys, k, true);
  KERF_DETAIL_UNROLL
  for (entry<key>& winner : winners.at) {
    if (winner.index != ~0U) winner = listed(winner.index / most_transposed_k, winner.index % most_transposed_k);
  }
  winners.write(row, job.best_first, row_output<Job>{job, y, 0, 0}, y < job.scores.rows);
}

}  // namespace
}  // namespace kerf::detail
