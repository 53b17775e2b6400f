// The planner of a device-wide sort by bin: a pure function from sizes and device facts to kernels and tiles.
// No plan changes a result.
#pragma once

#include <kerf/runtime/scratch.cuh>
#include <kerf/sort/device_scatter.cuh>
#include <kerf/sort/device_small.cuh>
#include <kerf/sort/device_sparse.cuh>

namespace kerf::detail {

struct sort_shape {
  size_t samples;  // not 0
  unsigned bins;
  bool padded;
  bool wide;  // the order has 2^32 slots or more, so places are counted in 64 bits
};

enum class sort_method { passes, small_kernel, sparse_kernel };

struct sort_plan {
  sort_method method = sort_method::passes;
  unsigned threads = scatter_threads;
  unsigned tile_size = 0;  // the samples that one block places
  bool wide = false;
  unsigned least_blocks = 0;  // of the sparse kernel, whose blocks also share the offsets

  // Only for sort_method::passes.
  unsigned passes = 1;
  int digit_bits = 0;  // of each pass but the last, which takes all the higher bits
  count_source source = count_source::tiles;
  unsigned chunk_tiles = 1;

  [[nodiscard]] unsigned thread_items() const { return tile_size / threads; }
  [[nodiscard]] size_t tiles(size_t samples) const { return divide_up<size_t>(samples, tile_size); }
  [[nodiscard]] unsigned last_radix(unsigned bins) const {
    return ((bins - 1) >> ((passes - 1) * as_index(digit_bits))) + 1;
  }
  [[nodiscard]] unsigned widest_radix(unsigned bins) const { return larger(1U << digit_bits, last_radix(bins)); }
  [[nodiscard]] unsigned pitch(unsigned bins) const {
    return round_up(widest_radix(bins), +rank_plan::column_counters);
  }

  /// The rows of the two `count_tables`.
  [[nodiscard]] size_t tile_rows(size_t samples) const { return method == sort_method::passes ? tiles(samples) : 0; }
  [[nodiscard]] size_t chunk_rows(size_t samples) const {
    return source == count_source::chunks ? divide_up<size_t>(tiles(samples), chunk_tiles) + 1 : 0;
  }

  [[nodiscard]] size_t table_bytes(const sort_shape& shape) const {
    return ((tile_rows(shape.samples) * sizeof(tile_count)) + (chunk_rows(shape.samples) * (wide ? 8 : 4))) *
           pitch(shape.bins);
  }

  /// Whether the tables and their alignment take no more than the manual promises: a byte for each sample, or 1 MiB.
  [[nodiscard]] bool has_small_tables(const sort_shape& shape) const {
    return table_bytes(shape) + line_bytes + scratch_alignment <= larger(shape.samples, size_t{1} << 20);
  }

  [[nodiscard]] size_t shared_bytes(const sort_shape& shape) const {
    const unsigned bins = shape.bins;
    if (method == sort_method::small_kernel) return small_sort_layout(bins).bytes();
    if (method == sort_method::sparse_kernel) return sparse_sort_layout(static_cast<unsigned>(shape.samples)).bytes();
    return wide
               ? scatter_layout<uint64>(passes > 1, widest_radix(bins), pitch(bins), threads, thread_items()).bytes()
               : scatter_layout<unsigned>(passes > 1, widest_radix(bins), pitch(bins), threads, thread_items()).bytes();
  }
};

// The limits in this file are where one choice became faster than another on an H100. Those that keep the device busy
// count for each multiprocessor.

/// `plan`, with the way in which its tiles learn each other's counts.
inline sort_plan with_count_source(sort_plan plan, const sort_shape& shape, size_t multiprocessors) {
  const size_t most_summed_tiles = 2 * multiprocessors;
  constexpr size_t most_summed_bytes = 128 << 10;  // of the table, which each block reads to save a launch
  constexpr size_t chunks_at_once = 8;             // on a multiprocessor
  const size_t tiles = plan.tiles(shape.samples);
  if (tiles <= most_summed_tiles && plan.table_bytes(shape) <= most_summed_bytes &&
      !needs_chunks(plan.thread_items())) {
    return plan;
  }
  plan.source = count_source::chunks;
  // The counts before a chunk's last tile must fit a tile_count.
  const size_t longest = (most_tile_count / plan.tile_size) + 1;
  plan.chunk_tiles = static_cast<unsigned>(smaller(divide_up(tiles, multiprocessors * chunks_at_once), longest));
  while (plan.chunk_tiles < longest && !plan.has_small_tables(shape)) ++plan.chunk_tiles;
  return plan;
}

/// `plan`, with `threads` of `thread_items` each. It halves the threads, down to `least_threads`, until a block fits in
/// `shared_bytes`.
inline sort_plan with_tiles(sort_plan plan, const sort_shape& shape, unsigned threads, unsigned thread_items,
                            unsigned least_threads, size_t shared_bytes) {
  for (;; threads /= 2) {
    plan.threads = threads;
    plan.tile_size = threads * thread_items;
    if (threads <= least_threads || plan.shared_bytes(shape) <= shared_bytes) return plan;
  }
}

inline sort_plan plan_sort(const sort_shape& shape, size_t multiprocessors, size_t shared_bytes) {
  constexpr unsigned least_small_kernel_threads = 256;
  const size_t most_in_small_tiles = larger(cuda::std::bit_floor(multiprocessors) << 11, size_t{most_small_samples});
  const size_t least_in_large_tiles = cuda::std::bit_floor(multiprocessors) << 16;
  constexpr unsigned most_bins_of_small_tiles = 1024;
  constexpr unsigned most_bins_of_few_samples = 4096;   // in one pass, where launches cost more than the work
  constexpr unsigned most_bins_of_many_samples = 2048;  // beyond it, a tile's runs are too short to write well
  constexpr unsigned widest_digit = 9;

  // One launch, for few samples.
  const bool few_samples = shape.samples <= most_in_small_tiles && !shape.wide;
  if (few_samples && shape.samples <= most_small_samples && shape.bins <= most_small_bins) {
    unsigned threads = least_small_kernel_threads;
    while (threads < max_block_size && threads < larger<size_t>(shape.samples / 4, shape.bins / 2)) threads *= 2;
    const unsigned warps = threads / warp_size;
    const size_t blocks = larger<size_t>(multiprocessors - 1, 1);  // besides the one for the offsets
    const auto for_each_warp = static_cast<unsigned>(divide_up(shape.samples, blocks * warps));
    return {sort_method::small_kernel, threads, smaller(warps * for_each_warp, threads)};
  }
  if (!shape.padded && shape.samples <= most_sparse_samples && shape.bins <= most_sparse_bins) {
    const auto for_offsets = static_cast<unsigned>(smaller<size_t>((shape.bins / sparse_threads) + 1, multiprocessors));
    return {sort_method::sparse_kernel, sparse_threads, warp_size, false, for_offsets};
  }

  // One pass. Where the best tiles do not fit in shared memory, or make too large a table, another size may serve.
  sort_plan plan;
  plan.wide = shape.wide;
  const unsigned most_items = shape.wide ? medium_tile_items : large_tile_items;
  unsigned best_items = shape.samples >= least_in_large_tiles ? most_items : medium_tile_items;
  if (few_samples && shape.bins <= most_bins_of_small_tiles) best_items = small_tile_items;
  if (shape.bins <= (few_samples ? most_bins_of_few_samples : most_bins_of_many_samples)) {
    for (const unsigned thread_items : {best_items, unsigned{medium_tile_items}, most_items}) {
      const sort_plan tiled = with_tiles(plan, shape, scatter_threads, thread_items, scatter_threads / 2, shared_bytes);
      const sort_plan one_pass = with_count_source(tiled, shape, multiprocessors);
      if (one_pass.shared_bytes(shape) <= shared_bytes && one_pass.has_small_tables(shape)) return one_pass;
    }
  }

  // Several passes.
  const auto bits = static_cast<unsigned>(bit_length(shape.bins - 1));
  plan.passes = larger(divide_up(bits, widest_digit), 2U);
  // The nearest whole number, and the lower one in a tie. The last pass writes no keys, so a wide digit costs least
  // there.
  plan.digit_bits = static_cast<int>(((2 * bits) + plan.passes - 1) / (2 * plan.passes));
  if (best_items == large_tile_items) {
    // Two blocks must fit on a multiprocessor. With the widest digits, that costs each a warp.
    for (const unsigned threads : {unsigned{scatter_threads}, unsigned{scatter_threads - warp_size}}) {
      plan = with_tiles(plan, shape, threads, large_tile_items, threads, shared_bytes);
      if (2 * plan.shared_bytes(shape) < shared_bytes) return with_count_source(plan, shape, multiprocessors);
    }
  }
  const unsigned threads = few_samples ? scatter_threads / 4 : scatter_threads;
  plan = with_tiles(plan, shape, threads, medium_tile_items, warp_size, shared_bytes);
  return with_count_source(plan, shape, multiprocessors);
}

}  // namespace kerf::detail
