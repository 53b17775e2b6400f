// Top-k of very many short rows. A block reads some rows together, and then a thread selects from each.
//
// The selection is a tournament in two rounds. A row is cut into *heats*, and the best entry of each is kept. The next
// winner is the best of those, and only its own heat is then run again.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/core/divisor.cuh>
#include <kerf/runtime/launcher.cuh>
#include <kerf/top_k/device_schedule.cuh>

namespace kerf::detail {

struct many_rows_plan {
  static constexpr int threads = 256;
  static constexpr int wanted_bytes = 36 << 10;  // of shared memory; six blocks then fit on an H100's multiprocessor
  static constexpr int batch = 8;                // loads at once; a heat is a multiple

  small_divisor rows;  // of a block
  small_divisor cols;
  small_divisor k;
  int heat_shift;  // log2 of the entries in a heat
  int heats;

  // Odd pitches put the rows in different banks.
  [[nodiscard]] __host__ __device__ int key_pitch() const { return round_up(cols.value, +batch) | 1; }
  [[nodiscard]] __host__ __device__ int mark_pitch() const { return divide_up(cols.value, 32) | 1; }
  [[nodiscard]] __host__ __device__ int list_pitch() const { return round_up(k.value + 2, 4) - 2; }

  /// For each row: its keys, the best of each heat, a bit for each winner, and the winners in order.
  template <class Key>
  [[nodiscard]] __host__ __device__ auto layout() const {
    return kerf::layout(kerf::array<Key>(rows.value * key_pitch()), kerf::array<stored_entry<Key>>(rows.value * heats),
                        kerf::array<unsigned>(rows.value * mark_pitch()),
                        kerf::array<unsigned short>(rows.value * list_pitch()));
  }
};

template <class Key>
many_rows_plan plan_many_rows(const top_k_shape& shape) {
  const auto cols = static_cast<int>(shape.cols);
  const int heat_shift = larger((bit_length(as_index(cols)) - 1) / 2, 3);  // near the square root
  many_rows_plan plan = {small_divisor(1), small_divisor(cols), small_divisor(static_cast<int>(shape.k)), heat_shift,
                         divide_up(cols, 1 << heat_shift)};
  const auto fitting = larger<int>(many_rows_plan::wanted_bytes / static_cast<int>(plan.layout<Key>().bytes()), 1);
  plan.rows = small_divisor(fitting < warp_size ? fitting : fitting & -warp_size);
  return plan;
}

/// The best entry from `first` up to `end` that comes after `last`, or `worst()`. It may load a batch past `end`.
template <bool AfterLast, class Key>
KERF_DETAIL_DEVICE entry<Key> run_heat(const Key* keys, unsigned first, unsigned end, entry<Key> last) {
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
  const bool turned = detail::is_column_major(job.scores);
  const auto along_memory = turned ? scores.transposed() : scores;
  flat_walk<unsigned, const item> walk({threadIdx.x, many_rows_plan::threads}, along_memory, 1);
  const auto scorer = job.row(top);
  const unsigned per_y = turned ? 1 : as_index(plan.key_pitch());
  const unsigned per_x = turned ? as_index(plan.key_pitch()) : 1;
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
          wanted = (turned ? walk.y : walk.x) < job.row(top + (turned ? walk.x : walk.y)).size;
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
  using key = typename decltype(job.row(0))::key;
  constexpr int threads = many_rows_plan::threads;
  assume_flat_block();
  job.stage = top_k_stage::whole_rows;
  const auto shared = plan.layout<key>().carve();
  const auto keys_of = [&](int row) { return cuda::std::get<0>(shared).data() + (row * plan.key_pitch()); };
  const auto best_of = [&](int row, int heat) {
    return cuda::std::get<1>(shared).data() + (heat * plan.rows.value) + row;
  };
  const auto marks_of = [&](int row) { return cuda::std::get<2>(shared).data() + (row * plan.mark_pitch()); };
  const auto list_of = [&](int row) { return cuda::std::get<3>(shared).data() + (row * plan.list_pitch()); };
  const size_t top = size_t{blockIdx.x} * as_index(plan.rows.value);
  const auto rows = static_cast<int>(smaller<size_t>(job.scores.rows - top, as_index(plan.rows.value)));
  const auto size_of = [&](int row) { return static_cast<unsigned>(job.row(top + as_index(row)).size); };
  const auto rank = static_cast<int>(threadIdx.x);
  const bool by_index = !job.best_first && plan.k.value > 1;

  detail::load_many_rows(job, plan, top, rows, keys_of(0));
  for (int i = rank; by_index && i < rows * plan.mark_pitch(); i += threads) marks_of(0)[i] = 0;
  __syncthreads();
  KERF_DETAIL_NO_UNROLL
  for (int task = rank; task < plan.heats * plan.rows.value; task += threads) {
    const int heat = plan.rows.quotient(task);
    const int row = task - (heat * plan.rows.value);
    if (row >= rows) continue;
    const unsigned end = smaller(as_index(heat + 1) << plan.heat_shift, size_of(row));
    best_of(row, heat)->set(
        detail::run_heat<false>(keys_of(row), as_index(heat) << plan.heat_shift, end, entry<key>{}));
  }
  __syncthreads();

  // Blocks start with different warps, which have different schedulers.
  KERF_DETAIL_NO_UNROLL
  for (auto row = static_cast<int>((threadIdx.x + (blockIdx.x * warp_size)) % threads); row < rows; row += threads) {
    const unsigned size = size_of(row);
    const unsigned wanted = smaller(as_index(plan.k.value), size);
    KERF_DETAIL_NO_UNROLL
    for (unsigned place = 0; place < wanted; ++place) {
      entry<key> winner = best_of(row, 0)->get();
      KERF_DETAIL_UNROLL_IF(true, 4)
      for (int heat = 1; heat < plan.heats; ++heat) winner = smaller(winner, best_of(row, heat)->get());
      list_of(row)[place] = static_cast<unsigned short>(winner.index);
      if (by_index) marks_of(row)[winner.index / 32] |= 1U << (winner.index % 32);
      if (place + 1 == wanted) break;
      const unsigned heat = winner.index >> plan.heat_shift;
      best_of(row, static_cast<int>(heat))
          ->set(detail::run_heat<true>(keys_of(row), heat << plan.heat_shift,
                                       smaller((heat + 1) << plan.heat_shift, size), winner));
    }
  }
  __syncthreads();

  KERF_DETAIL_NO_UNROLL
  for (int task = rank; task < rows * plan.k.value; task += threads) {
    const int row = plan.k.quotient(task);
    auto place = as_index(task - (row * plan.k.value));
    const auto scores = job.row(top + as_index(row));
    const row_winners<Job> winners = {job, top + as_index(row), 0, 0};
    if (place >= scores.size) {
      winners.set_index(place, no_winner);
      continue;
    }
    const unsigned index = list_of(row)[place];
    if (by_index) {
      place = detail::as_index(__popc(marks_of(row)[index / 32] & ((1U << (index % 32)) - 1)));
      for (unsigned word = 0; word < index / 32; ++word) place += detail::as_index(__popc(marks_of(row)[word]));
    }
    winners.set_index(place, index);
    if (winners.has_values()) winners.set_value(place, scores.score_at(index, keys_of(row)[index]));
  }
}

template <class Job>
status launch_many_rows(const Job& job, const top_k_shape& shape, cudaStream_t on_stream) {
  using widest_key = cuda::std::conditional_t<Job::most_score_bytes == 8, unsigned long long, unsigned>;
  const many_rows_plan plan = detail::plan_many_rows<widest_key>(shape);
  return detail::launch_own(select_many_rows<Job>,
                            saturated_count(divide_up<size_t>(shape.rows, as_index(plan.rows.value))),
                            many_rows_plan::threads, plan.layout<widest_key>(), on_stream, job, plan);
}

}  // namespace
}  // namespace kerf::detail
