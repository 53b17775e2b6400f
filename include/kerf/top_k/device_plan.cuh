// The planners of a device-wide top-k: pure functions from sizes and device facts to a kernel and its blocks.
// No plan changes a result.
#pragma once

#include <kerf/runtime/scratch.cuh>
#include <kerf/top_k/device_few_rows.cuh>
#include <kerf/top_k/device_in_registers.cuh>
#include <kerf/top_k/device_radix_select.cuh>
#include <kerf/top_k/device_rows.cuh>
#include <kerf/top_k/device_short_rows.cuh>
#include <kerf/top_k/device_transposed.cuh>

namespace kerf::detail {

/// The plan for rows that a warp or less selects from.
struct short_rows_plan {
  enum class method : unsigned char { none, tournament, bisection, transposed };

  method by = method::none;
  int in_lane = 0;      // scores
  int width_shift = 0;  // log2 of the threads for a row
};

/// The plan of `select_few_rows`.
struct few_rows_plan {
  unsigned threads = 0;  // 0 if another kernel is faster
  int cluster_shift = 0;
};

/// The plan for rows that get one block or more.
struct top_k_plan {
  unsigned threads = max_block_size;
  unsigned cells = 0;
  int cluster_shift = 0;   // log2 of the blocks that read a row, or the winners of its splits, as a cluster
  unsigned splits = 1;     // of a row
  bool by_digits = false;  // whether the splits go to `radix_select_step`
  top_k_pacing pacing = {};
  int register_shift = -1;  // log2 of the blocks of `select_in_registers`, which is tried after `few`; or -1
  unsigned least_register_threads = warp_size;  // more threads than a row needs clear the counts sooner
  few_rows_plan few = {};                       // goes before all others
};

/// A selection, as far as its plan depends on it. No size is 0.
struct top_k_shape {
  size_t rows;
  size_t cols;
  size_t k;
  size_t item_bytes;
  size_t score_bytes;
  bool best_first = false;
  bool in_vectors = false;  // whether the items are contiguous scores of up to 32 bits

  [[nodiscard]] unsigned passes() const {
    return divide_up<unsigned>(8 * static_cast<unsigned>(score_bytes), most_digit_bits);
  }

  [[nodiscard]] size_t scratch_bytes(size_t splits, bool by_digits) const {
    if (splits == 1) return 0;
    if (by_digits) return rows * digit_scratch_words(passes(), static_cast<unsigned>(splits)) * sizeof(digit_total);
    return (rows * splits * k * (score_bytes + sizeof(unsigned))) + line_bytes;
  }

  /// What the manual promises: under 1% of the input, or 1 MiB.
  [[nodiscard]] size_t most_scratch_bytes() const {
    return larger<size_t>(rows * cols * item_bytes / 101, (1 << 20) - scratch_alignment);
  }
};

// The limits in this file are where one plan overtook another on an H100 or an H200.

/// The least n for which 2^n parts of `each` hold `count`, which is not 0.
inline int shift_to_hold(size_t count, size_t each) { return bit_length((count - 1) / each); }

inline constexpr int warp_shift = 5;

/// Whether `select_transposed_rows` is the fastest kernel for a column-major image.
inline bool suits_transposed(const top_k_shape& shape) {
  const size_t least_rows = shape.cols > 1024 ? 1024 : shape.cols > 512 ? 4096 : 16384;
  return shape.k <= most_transposed_k && shape.rows >= least_rows && shape.cols > 128 && shape.cols <= 1 << 30;
}

/// This plan needs no device facts.
inline short_rows_plan plan_short_rows(const top_k_shape& shape, bool column_major) {
  using method = short_rows_plan::method;
  const int for_winners = shift_to_hold(shape.k, winners_in_lane);
  if (column_major && suits_transposed(shape)) {
    constexpr size_t enough_threads = 1 << 17;
    return {method::transposed, 0,
            larger(smaller(shift_to_hold(enough_threads, shape.rows), +warp_shift), for_winners)};
  }
  if (shape.cols > size_t{most_own_keys} * warp_size) return {};
  const bool bisects = !shape.best_first && shape.k > (shape.cols <= 128 ? 16 : 12);
  // For a few rows, a block finds many winners sooner than a warp does.
  const bool suits_few_rows = shape.cols > 256 && shape.k > (shape.cols > 512 ? 4 : 12) && shape.k <= most_few_winners;
  if (shape.in_vectors && shape.rows <= 256 && (bisects || suits_few_rows)) return {};
  const int in_lane = 8 << shift_to_hold(shape.cols, 8 * warp_size);
  if (bisects) return {shape.k <= most_bisected_k ? method::bisection : method::none, in_lane, warp_shift};
  if (for_winners > warp_shift) return {};
  // Many rows get as few lanes as can hold the scores and the winners. For a few rows, a warp's reductions are faster.
  const int width_shift = larger(shift_to_hold(shape.cols, 16), for_winners);
  if (width_shift < warp_shift - 1 && (shape.rows > 1024 || width_shift == 0)) {
    return {method::tournament, shape.cols > 8U << width_shift ? 16 : 8, width_shift};
  }
  return {method::tournament, in_lane, warp_shift};
}

/// The bytes that one block reads in the time of a cluster's barriers, and in the time of one more launch.
inline constexpr size_t bytes_worth_a_block = 32 << 10;
inline constexpr size_t bytes_worth_a_launch = 512 << 10;

/// The threads of `select_rows`, for whole rows. The shared memory of `most_resident` blocks fits together.
///
/// A multiprocessor holds 1024 threads. In two or four blocks, some of them read while the others select. Every thread
/// pays for each step of the selection, so a block has no more threads than its reading and its k need.
inline unsigned threads_for_rows(const top_k_shape& shape, int cluster_shift, size_t multiprocessors,
                                 size_t most_resident) {
  constexpr size_t bytes_in_flight = 128;  // of one thread
  constexpr size_t bytes_worth_512_threads = 384 << 10;
  constexpr unsigned fewest_threads = 64;
  const size_t wanted = smaller(shape.k, shape.cols);
  const size_t bytes = shape.cols * shape.item_bytes >> cluster_shift;
  const size_t resident = smaller(divide_up(shape.rows, multiprocessors), most_resident);
  unsigned threads = max_block_size;
  if (resident > 2 && bytes < bytes_worth_512_threads) {
    threads /= 4;
  } else if (resident > 1 || (bytes < 2 * bytes_worth_512_threads && wanted < max_block_size)) {
    threads /= 2;
  }
  const size_t useful = larger(bytes / (resident > 1 ? 2 * bytes_in_flight : bytes_in_flight), wanted / 4);
  while (threads > fewest_threads && threads >= 2 * useful) threads /= 2;
  return threads;
}

/// The `cluster_shift` for rows whose time is mostly latency, if they get a cluster. A block is fastest with about
/// 4,096 scores. Clusters of more than two cannot fill the device, so they are planned for half of it.
inline int latency_cluster_shift(const top_k_shape& shape, size_t multiprocessors) {
  constexpr size_t best_in_block = 4096;
  const size_t for_row = multiprocessors / shape.rows;
  const size_t affordable = smaller<size_t>(larger(for_row / 2, smaller<size_t>(for_row, 2)), most_cluster_blocks);
  return smaller(bit_length(affordable | 1) - 1, shift_to_hold(shape.cols, best_in_block));
}

/// `select_few_rows` reads some scores twice, and so loses to a filter once reading takes most of the time.
inline few_rows_plan plan_few_rows(const top_k_shape& shape, size_t multiprocessors, bool clusters) {
  constexpr size_t most_in_multiprocessor = 1 << 17;  // scores, with one block on it
  const int resident_shift = shift_to_hold(shape.rows, multiprocessors);
  int shift = clusters ? latency_cluster_shift(shape, multiprocessors) : 0;
  const size_t most_without_cluster = shift == 1 ? 32'768 : 10'240;  // a cluster's barriers cost more than it saves
  if (shape.cols <= most_without_cluster) shift = 0;
  const size_t in_block = shape.cols >> shift;
  if (!shape.in_vectors || shape.k > most_few_winners || resident_shift > 2 ||
      in_block > most_in_multiprocessor >> (2 * resident_shift)) {
    return {};
  }
  // With more winners, more scores are read twice.
  const size_t work = shape.k > 16 ? 3 * in_block : in_block;
  const unsigned threads = work <= 4096 ? 256 : work <= 32'768 ? 512 : max_block_size;
  return {smaller<unsigned>(threads, max_block_size >> resident_shift), shift};
}

/// The `register_shift` of a plan. With many rows, a filter is faster, unless it would let most scores through.
inline int register_shift_for(const top_k_shape& shape, size_t multiprocessors, size_t shared_bytes, bool clusters) {
  int shift = clusters ? latency_cluster_shift(shape, multiprocessors) : 0;
  const size_t most_without_cluster = shift == 1 ? 10'240 : 8192;
  if (shape.cols <= most_without_cluster) shift = 0;
  const size_t in_block = divide_up(shape.cols, size_t{1} << shift);
  const size_t resident = in_block <= 4096 ? 4 : in_block <= 10'240 ? 2 : 1;
  // A smaller cluster may have to stand in, so the layout must fit the largest block.
  const bool can_run = shape.in_vectors && !shape.best_first && in_block <= size_t{max_block_size} * keys_in_thread &&
                       in_registers_layout(max_block_size, {shift}, shape.k).bytes() <= shared_bytes;
  const bool many_win = shape.cols <= smaller<size_t>(512 + (8 * shape.k), 8192);
  return can_run && (shape.rows <= resident * multiprocessors || many_win) ? shift : -1;
}

/// Whether `select_in_registers` is faster than `select_few_rows`, whose time grows with k. In a cluster, it would take
/// longer over scores of 32 bits that are close or tie.
inline bool prefers_registers(const top_k_shape& shape, const top_k_plan& plan) {
  const int shift = plan.few.cluster_shift;
  return plan.register_shift == shift && shape.k > 16 && shape.cols >> shift <= 4096 &&
         (shift == 0 || shape.score_bytes < 4);
}

/// Many rows get a block each. Fewer get a cluster each, and a few very long ones are cut into splits.
inline top_k_plan plan_top_k_blocks(const top_k_shape& shape, size_t multiprocessors, size_t shared_bytes,
                                    bool clusters) {
  const size_t wanted = smaller(shape.k, shape.cols);
  const auto listed = static_cast<unsigned>(smaller<size_t>(wanted, most_entries));
  const auto size = static_cast<unsigned>(smaller(shape.cols, +most_listed_size));
  const unsigned entry_cells = shape.score_bytes == 8 ? 3 : 2;
  const auto most_cells = static_cast<unsigned>(shared_bytes / sizeof(unsigned));
  const auto cells_for = [&](unsigned entries) {
    constexpr unsigned fewest = header_cells + (cells_per_digit * list_bins);
    return smaller(larger(list_overhead(listed) + (detail::round_up(entries, cells_in_vector) * entry_cells), fewest),
                   most_cells);
  };
  top_k_plan plan = {max_block_size, cells_for(smaller(usual_capacity(listed), size))};
  plan.register_shift = register_shift_for(shape, multiprocessors, shared_bytes, clusters);
  if (shape.rows <= 2 * multiprocessors) plan.least_register_threads = plan.register_shift > 0 ? 256 : 128;
  const unsigned capacity = list_capacity(plan.cells, wanted, entry_cells);
  const bool fits_list = wanted <= capacity && (size <= capacity || plan_sample(size, listed, capacity).rank > 0);
  const size_t row_bytes = shape.cols * shape.item_bytes;
  const size_t blocks_for_row = smaller(multiprocessors / shape.rows, row_bytes / bytes_worth_a_block);

  if (!fits_list && wanted > most_best_first) {
    plan.cells = header_cells + (cells_per_digit << most_digit_bits);
    if (blocks_for_row > 2 && row_bytes >= bytes_worth_a_launch &&
        shape.scratch_bytes(blocks_for_row, true) <= shape.most_scratch_bytes()) {
      plan.splits = static_cast<unsigned>(blocks_for_row);
      plan.by_digits = true;
      return plan;
    }
  } else {
    // Clusters cannot fill every multiprocessor, so they are planned for half of them.
    const size_t cluster_blocks =
        smaller(smaller(blocks_for_row, multiprocessors / shape.rows / 2), size_t{most_portable_cluster});
    if (clusters && fits_list) plan.cluster_shift = bit_length(cluster_blocks | 1) - 1;
    // The second launch reads k scores for each split, which must be few beside the row.
    const size_t affordable = shape.most_scratch_bytes() / shape.scratch_bytes(2, false) * 2;
    const size_t splits = smaller(smaller(blocks_for_row, affordable), shape.cols / (8 * wanted));
    if (row_bytes >> plan.cluster_shift > bytes_worth_a_launch && splits >> plan.cluster_shift > 1)
      plan.splits = static_cast<unsigned>(splits);
    if (shape.cols > most_listed_size) plan.splits = larger(plan.splits, static_cast<unsigned>(shape.cols >> 31) + 1);
    if (plan.splits > 1) {
      plan.cells = cells_for(2 * usual_capacity(listed));  // a longer list allows a smaller sample
      return plan;
    }
  }

  plan.threads = threads_for_rows(shape, plan.cluster_shift, multiprocessors, most_cells / plan.cells);
  const size_t wave = smaller(max_block_size / plan.threads, most_cells / plan.cells) * multiprocessors;
  plan.pacing = {static_cast<unsigned>(shape.rows >= 2 * wave ? wave : 0), static_cast<unsigned>(multiprocessors)};
  plan.few = plan_few_rows(shape, multiprocessors, clusters);
  if (prefers_registers(shape, plan)) plan.few = {};
  return plan;
}

}  // namespace kerf::detail
