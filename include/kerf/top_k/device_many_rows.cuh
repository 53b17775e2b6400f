// Top-k of very many short rows. A block reads some rows together, and then a thread selects from each.
//
// The selection is a tournament in two rounds. A row is cut into chunks, and the best entry of each is kept. The next
// winner is the best of those, and only its own chunk is then searched again.
//
// On an H100, it is 13 times as fast as a warp for each row at the argmax over 19 channels of 2 million pixels, and 5.4
// times at choosing 2 of 8 experts for 32,768 tokens.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/core/divisor.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/tile/reader.cuh>
#include <kerf/top_k/candidates.cuh>
#include <kerf/top_k/device_job.cuh>

namespace kerf::detail {

template <class Key>
struct many_rows_views {
  image_view<Key> keys;                      // (row, index)
  image_view<stored_entry<Key>> chunk_best;  // (chunk, row): the best entry that has not won yet
  image_view<unsigned> winner_bits;          // (row, word): a bit for each index
  image_view<unsigned short> winners;        // (row, place): their indices, best first
};

struct many_rows_plan {
  static constexpr int threads = 256;
  static constexpr int wanted_bytes = 36 << 10;  // of shared memory; six blocks then fit on an H100's multiprocessor
  static constexpr int batch = 8;                // loads at once; a chunk is a multiple

  small_divisor rows;  // of a block
  small_divisor cols;
  small_divisor k;
  int chunk_shift;  // log2 of the entries in a chunk
  int chunks;

  // Odd pitches put the rows in different banks.
  [[nodiscard]] __host__ __device__ int key_pitch() const { return round_up(cols.value, +batch) | 1; }
  [[nodiscard]] __host__ __device__ int mark_pitch() const { return divide_up(cols.value, 32) | 1; }
  [[nodiscard]] __host__ __device__ int list_pitch() const { return round_up(k.value + 2, 4) - 2; }

  /// The parts of `many_rows_views`. With sizes of 16 bits, the compiler drops a matrix's tests for overflow.
  template <class Key>
  [[nodiscard]] __host__ __device__ auto layout() const {
    using narrow = unsigned short;
    const auto count = static_cast<narrow>(rows.value);
    return kerf::layout(kerf::matrix<Key>(count, static_cast<narrow>(key_pitch())),
                        kerf::matrix<stored_entry<Key>>(static_cast<narrow>(chunks), count),
                        kerf::matrix<unsigned>(count, static_cast<narrow>(mark_pitch())),
                        kerf::matrix<unsigned short>(count, static_cast<narrow>(list_pitch())));
  }
};

template <class Key>
many_rows_plan plan_many_rows(int cols, int k) {
  const int chunk_shift = larger((bit_length(as_index(cols)) - 1) / 2, 3);  // near the square root
  many_rows_plan plan = {small_divisor(1), small_divisor(cols), small_divisor(k), chunk_shift,
                         divide_up(cols, 1 << chunk_shift)};
  const auto fitting = larger<int>(many_rows_plan::wanted_bytes / static_cast<int>(plan.layout<Key>().bytes()), 1);
  plan.rows = small_divisor(fitting < warp_size ? fitting : fitting & -warp_size);
  return plan;
}

/// The best entry from `first` up to `end` that comes after `last`, or `worst()`. It may load a batch past `end`.
template <bool AfterLast, class Key>
KERF_DETAIL_DEVICE entry<Key> best_in_chunk(const Key* keys, unsigned first, unsigned end, entry<Key> last) {
  auto best = entry<Key>::worst();
  KERF_DETAIL_NO_UNROLL
  for (; first < end; first += many_rows_plan::batch) {
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < many_rows_plan::batch; ++i) {
      const entry<Key> own = {keys[first + i], first + i};
      if (own.index < end && own < best && (!AfterLast || last < own)) best = own;
    }
  }
  return best;
}

/// Sets the keys of a block's `rows` rows, from `top` on. Neighbouring threads read neighbours in memory.
template <class Job, class Key>
KERF_DETAIL_DEVICE void load_many_rows(const Job& job, const many_rows_plan& plan, size_t top, int rows, Key* keys) {
  constexpr int batch = many_rows_plan::batch;
  using item = plain<decltype(*job.scores.data)>;
  const auto scores = job.scores.from(top, 0).corner(as_index(rows), job.scores.cols);
  const bool column_major = detail::is_column_major(job.scores);
  const auto along_memory = column_major ? scores.transposed() : scores;
  flat_walk<unsigned, const item> walk({threadIdx.x, many_rows_plan::threads}, along_memory, 1);
  const auto scorer = job.row(top);
  const unsigned per_y = column_major ? 1 : as_index(plan.key_pitch());
  const unsigned per_x = column_major ? as_index(plan.key_pitch()) : 1;
  int left = (rows * plan.cols.value) - static_cast<int>(threadIdx.x);
  const auto load_some = [&](auto some) {
    KERF_DETAIL_NO_UNROLL
    for (; left > (some() - 1) * many_rows_plan::threads; left -= some() * many_rows_plan::threads) {
      items<item, some()> loaded;
      unsigned places[some()];
      bool wanted = true;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < some(); ++i) {
        if (some() == 1 && job.lengths != nullptr)
          wanted = (column_major ? walk.y : walk.x) < job.row(top + (column_major ? walk.x : walk.y)).size;
        if (wanted) loaded[i] = *walk.at;
        places[i] = (walk.y * per_y) + (walk.x * per_x);
        walk.advance();
      }
      KERF_DETAIL_UNROLL
      for (int i = 0; i < some(); ++i) {
        if (wanted) keys[places[i]] = scorer.key_of(loaded[i]);
      }
    }
  };
  if (job.lengths == nullptr && sizeof(item) <= 8) {
    load_some(cuda::std::integral_constant<int, sizeof(item) <= 8 ? batch : 1>{});
    load_some(cuda::std::integral_constant<int, sizeof(item) <= 8 ? 3 : 1>{});
  }
  load_some(cuda::std::integral_constant<int, 1>{});
}

namespace {

/// A transform may call a function of another file, which needs the registers that the other kernels allow.
template <class Job>
__global__ void __launch_bounds__(many_rows_plan::threads,
                                  KERF_DETAIL_RESIDENT_BLOCKS((Job::is_direct ? resident_threads : max_block_size) /
                                                              many_rows_plan::threads))
    select_many_rows(Job job, many_rows_plan plan) {
  await_previous_kernel();
  using key = typename decltype(job.row(0))::key;
  constexpr int threads = many_rows_plan::threads;
  assume_flat_block();
  job.stage = top_k_stage::whole_rows;
  const auto shared = plan.layout<key>().template carve<many_rows_views<key>>();
  const size_t top = size_t{blockIdx.x} * as_index(plan.rows.value);
  const auto rows = static_cast<int>(smaller<size_t>(job.scores.rows - top, as_index(plan.rows.value)));
  const auto size_of = [&](int row) { return static_cast<unsigned>(job.row(top + as_index(row)).size); };
  const auto rank = static_cast<int>(threadIdx.x);
  const bool by_index = !job.best_first && plan.k.value > 1;

  detail::load_many_rows(job, plan, top, rows, shared.keys.data_handle());
  for (int i = rank; by_index && i < rows * plan.mark_pitch(); i += threads) shared.winner_bits.data_handle()[i] = 0;
  __syncthreads();

  // All threads find the best of each chunk.
  KERF_DETAIL_NO_UNROLL
  for (int task = rank; task < plan.chunks * plan.rows.value; task += threads) {
    const int chunk = plan.rows.quotient(task);
    const int row = task - (chunk * plan.rows.value);
    if (row >= rows) continue;
    const unsigned end = smaller(as_index(chunk + 1) << plan.chunk_shift, size_of(row));
    shared.chunk_best(chunk, row)
        .set(
            detail::best_in_chunk<false>(&shared.keys(row, 0), as_index(chunk) << plan.chunk_shift, end, entry<key>{}));
  }
  __syncthreads();

  // A thread for each row picks its winners. Blocks start with different warps, to use all of the warp schedulers.
  KERF_DETAIL_NO_UNROLL
  for (auto row = static_cast<int>((threadIdx.x + (blockIdx.x * warp_size)) % threads); row < rows; row += threads) {
    const unsigned size = size_of(row);
    const unsigned wanted = smaller(as_index(plan.k.value), size);
    KERF_DETAIL_NO_UNROLL
    for (unsigned place = 0; place < wanted; ++place) {
      entry<key> winner = shared.chunk_best(0, row).get();
      KERF_DETAIL_UNROLL_IF(true, 4)
      for (int chunk = 1; chunk < plan.chunks; ++chunk) winner = smaller(winner, shared.chunk_best(chunk, row).get());
      shared.winners(row, place) = static_cast<unsigned short>(winner.index);
      if (by_index) shared.winner_bits(row, winner.index / 32) |= 1U << (winner.index % 32);
      if (place + 1 == wanted) break;
      const unsigned chunk = winner.index >> plan.chunk_shift;
      shared.chunk_best(chunk, row)
          .set(detail::best_in_chunk<true>(&shared.keys(row, 0), chunk << plan.chunk_shift,
                                           smaller((chunk + 1) << plan.chunk_shift, size), winner));
    }
  }
  __syncthreads();

  // A thread for each winner writes it.
  KERF_DETAIL_NO_UNROLL
  for (int task = rank; task < rows * plan.k.value; task += threads) {
    const int row = plan.k.quotient(task);
    auto place = as_index(task - (row * plan.k.value));
    const auto scores = job.row(top + as_index(row));
    const row_output<Job> winners = {job, top + as_index(row), 0, 0};
    if (place >= scores.size) {
      winners.set_index(place, no_winner);
      continue;
    }
    const unsigned index = shared.winners(row, place);
    if (by_index) {
      place = detail::as_index(__popc(shared.winner_bits(row, index / 32) & ((1U << (index % 32)) - 1)));
      for (unsigned word = 0; word < index / 32; ++word)
        place += detail::as_index(__popc(shared.winner_bits(row, word)));
    }
    winners.set_index(place, index);
    if (winners.has_values()) winners.set_value(place, scores.score_at(index, shared.keys(row, index)));
  }
}

}  // namespace
}  // namespace kerf::detail
