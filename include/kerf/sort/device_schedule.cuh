// How a device-wide sort by bin is cut into passes and tiles. Nothing here changes a result.
#pragma once

#include <kerf/runtime/scratch.cuh>
#include <kerf/sort/device_kernels.cuh>
#include <kerf/sort/device_small.cuh>

namespace kerf::detail {

struct sort_shape {
  size_t samples;
  unsigned bins;
  bool wide;
};

struct sort_schedule {
  unsigned passes;
  int digit_bits;  // of each of several passes
  unsigned threads;
  unsigned each;  // items of a thread, for which there is a kernel; with count_source::samples, any number for a warp
  count_source source;
  unsigned stripe_tiles;
  bool wide;  // places are counted in 64 bits

  [[nodiscard]] unsigned tile_size() const {
    return (source == count_source::samples ? threads / warp_size : threads) * each;
  }
  [[nodiscard]] size_t tiles(size_t samples) const { return divide_up<size_t>(samples, tile_size()); }
  [[nodiscard]] unsigned radix(unsigned bins) const { return passes > 1 ? 1U << digit_bits : bins; }
  [[nodiscard]] unsigned pitch(unsigned bins) const { return round_up(radix(bins), 2 * cells_in_vector); }

  /// The rows of the two `count_tables`.
  [[nodiscard]] size_t tile_rows(size_t samples) const { return source == count_source::samples ? 0 : tiles(samples); }
  [[nodiscard]] size_t stripe_rows(size_t samples) const {
    return source == count_source::stripes ? divide_up<size_t>(tiles(samples), stripe_tiles) + 1 : 0;
  }

  [[nodiscard]] size_t table_bytes(const sort_shape& shape) const {
    return ((tile_rows(shape.samples) * sizeof(tile_count)) + (stripe_rows(shape.samples) * (wide ? 8 : 4))) *
           pitch(shape.bins);
  }

  /// Whether the tables and their alignment take no more than a byte for each sample, or 1 MiB.
  [[nodiscard]] bool is_light(const sort_shape& shape) const {
    return table_bytes(shape) + line_bytes + scratch_alignment <= larger(shape.samples, size_t{1} << 20);
  }

  [[nodiscard]] size_t shared_bytes(unsigned bins) const {
    if (source == count_source::samples) return small_sort_layout(pitch(bins), tile_size()).bytes();
    return wide ? scatter_layout<uint64>(passes > 1, radix(bins), pitch(bins), threads, each).bytes()
                : scatter_layout<unsigned>(passes > 1, radix(bins), pitch(bins), threads, each).bytes();
  }
};

/// An option with which tests replace the schedule.
struct sort_schedule_option;
using forced_sort = option<sort_schedule_option, sort_schedule>;

/// The thresholds are where one choice became faster than the other on an H100.
inline sort_schedule schedule_sort(const sort_shape& shape, size_t multiprocessors, size_t shared_bytes) {
  constexpr size_t most_counted_again = 1 << 14;  // samples that each block reads to save a launch
  constexpr unsigned fewest_counting_threads = 256;
  constexpr size_t most_in_small_tiles = 1 << 18;
  constexpr size_t least_in_large_tiles = 1 << 24;
  constexpr unsigned most_bins_of_small_tiles = 1024;
  constexpr size_t most_summed_tiles = 264;
  constexpr size_t most_summed_bytes = 128 << 10;  // of the table, which each block reads to save a launch
  constexpr unsigned most_bins_of_small = 4096;    // in one pass, where launches cost more than the work
  constexpr unsigned most_bins_of_large = 2048;    // beyond it, a tile's runs are too short to write well
  constexpr unsigned widest_digit = 9;
  constexpr size_t stripes_at_once = 8;  // on a multiprocessor

  const auto with_tables = [&](sort_schedule plan) {
    const size_t tiles = plan.tiles(shape.samples);
    const bool sums_tiles = tiles <= most_summed_tiles && plan.table_bytes(shape) <= most_summed_bytes;
    if (sums_tiles && first_source(plan.each) != count_source::stripes) return plan;
    plan.source = count_source::stripes;
    // The counts before a stripe's last tile must fit a tile_count.
    const size_t longest = (most_tile_count / plan.tile_size()) + 1;
    plan.stripe_tiles = static_cast<unsigned>(smaller(divide_up(tiles, multiprocessors * stripes_at_once), longest));
    while (plan.stripe_tiles < longest && !plan.is_light(shape)) ++plan.stripe_tiles;
    return plan;
  };
  const auto fit = [&](sort_schedule& plan, unsigned least_threads) {
    while (plan.threads > least_threads && plan.shared_bytes(shape.bins) > shared_bytes) plan.threads /= 2;
    return plan.shared_bytes(shape.bins) <= shared_bytes;
  };

  const bool few_samples = shape.samples <= most_in_small_tiles && !shape.wide;
  if (few_samples && shape.samples <= most_counted_again && shape.bins <= most_bins_of_small) {
    unsigned threads = fewest_counting_threads;
    while (threads < max_block_size && threads < larger<size_t>(shape.samples / 4, shape.bins)) threads *= 2;
    const auto each = static_cast<unsigned>(divide_up(shape.samples, multiprocessors * threads / warp_size));
    return {1, 0, threads, each, count_source::samples, 1, false};
  }
  unsigned each = shape.samples >= least_in_large_tiles && !shape.wide ? most_scatter_items : more_scatter_items;
  if (few_samples && shape.bins <= most_bins_of_small_tiles) each = few_scatter_items;
  // Where those tiles do not fit in shared memory, or make too large a table, another size may.
  for (const unsigned tried : {each, unsigned{more_scatter_items}, shape.wide ? each : most_scatter_items}) {
    sort_schedule one = {1, 0, most_scatter_threads, tried, count_source::tiles, 1, shape.wide};
    if (shape.bins > (few_samples ? most_bins_of_small : most_bins_of_large) || !fit(one, most_scatter_threads / 2))
      continue;
    one = with_tables(one);
    if (one.is_light(shape)) return one;
  }
  const auto bits = static_cast<unsigned>(bit_length(shape.bins - 1));
  const unsigned passes = larger(divide_up(bits, widest_digit), 2U);
  sort_schedule several = {
      passes,    static_cast<int>(divide_up(bits, passes)), most_scatter_threads, each, count_source::tiles, 1,
      shape.wide};
  if (each == most_scatter_items) {
    // Two blocks must fit on a multiprocessor. With the widest digits, that costs each a warp.
    for (const unsigned fewer : {0U, unsigned{warp_size}}) {
      several.threads = most_scatter_threads - fewer;
      if (2 * several.shared_bytes(shape.bins) < shared_bytes) return with_tables(several);
    }
  }
  several.threads = few_samples ? most_scatter_threads / 4 : most_scatter_threads;
  several.each = more_scatter_items;
  fit(several, warp_size);
  return with_tables(several);
}

}  // namespace kerf::detail
