// One pass of a device-wide sort by bin: what it reads, and how a tile learns what the other tiles hold.
#pragma once

#include <kerf/block/block_rank.cuh>

namespace kerf::detail {

/// Where a tile's block finds the counts of the other tiles.
enum class count_source {
  samples,  // it counts all samples itself, in small.cuh: one launch
  tiles,    // it adds up the rows of a table, which has one for each tile: two launches
  stripes   // a kernel has scanned the totals of stripes, which are a few neighbouring tiles each: three launches
};

/// The counts of a pass. Each row has `pitch` of them, one for each digit and then zeros.
template <class Position>
struct count_tables {
  count_source source;
  unsigned tiles;
  unsigned tile_size;
  unsigned stripe_tiles;
  unsigned pitch;
  tile_count* of_tiles;  // a row for each tile: the counts from the start of its stripe through the tile
  Position* of_stripes;  // a row for each stripe, and one for all: its counts, and after the scan those before it

  [[nodiscard]] __host__ __device__ unsigned stripes() const { return divide_up(tiles, stripe_tiles); }
  [[nodiscard]] KERF_DETAIL_DEVICE tile_count* tile_row(size_t tile) const { return of_tiles + (tile * pitch); }
  [[nodiscard]] KERF_DETAIL_DEVICE Position* stripe_row(size_t stripe) const { return of_stripes + (stripe * pitch); }
};

/// A sample's *key* is its bin, or `bins` if it has none. A pass sorts by a *digit* of the keys, which is below
/// `radix`.
template <class Sample, class Binner, class Position>
struct sort_pass {
  using sample = item_of<Sample>;
  using range = range_of<Sample>;
  using position = Position;

  pointer_to<Sample> samples;
  size_t most_samples;
  const Position* size_from;  // or null; earlier passes have dropped the samples in no bin
  const Position* indices;    // of the samples, or null if they have not been moved
  Binner binner;
  unsigned bins;
  unsigned radix;
  int shift;
  unsigned mask;
  count_tables<Position> tables;

  KERF_DETAIL_DEVICE unsigned key_of(const sample& x) {
    return detail::bin_or_none(detail::bin_index(binner(x)), bins);
  }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned digit_of_kept(unsigned key) const { return (key >> shift) & mask; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned digit_of(unsigned key) const {
    return key < bins ? digit_of_kept(key) : radix;
  }

  /// The samples from the start of a tile to the end of the input.
  [[nodiscard]] KERF_DETAIL_DEVICE range from_tile(size_t tile) const {
    const size_t size = size_from == nullptr ? most_samples : smaller<size_t>(*size_from, most_samples);
    const size_t first = smaller(tile * tables.tile_size, size);
    return {samples + first, size - first};
  }
};

/// Adds the rows of all other tiles to the histogram: earlier ones to its first `pitch` bins, and later ones to the
/// rest.
template <class Position>
KERF_DETAIL_DEVICE void add_other_rows(const count_tables<Position>& tables, const block_histogram<Position>& sides) {
  constexpr int width = vector_bytes / sizeof(tile_count);
  constexpr unsigned most_slices = 8;  // threads that add to one bin wait for each other
  const unsigned columns = tables.pitch / width;
  const unsigned slices = smaller(divide_up(blockDim.x, 2 * columns), most_slices);
  KERF_DETAIL_NO_UNROLL
  for (unsigned task = threadIdx.x; task < 2 * slices * columns; task += blockDim.x) {
    const unsigned first = task % columns * width;
    const unsigned side = task / columns % 2;
    const unsigned start = side == 0 ? 0 : blockIdx.x + 1;
    const unsigned end = side == 0 ? blockIdx.x : tables.tiles;
    unsigned sums[width] = {};
    const auto load = [&](unsigned tile) { return detail::load_packed<width>(tables.tile_row(start + tile) + first); };
    auto add = [&](const packed_items<tile_count, width>& loaded) {
      const auto counts = loaded.unpacked();
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) sums[i] += counts[i];
    };
    detail::read_ahead<loads_in_flight>(row_readers{task / columns / 2, slices}, end - start, load, add);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < width; ++i) sides.add((side * tables.pitch) + first + as_index(i), sums[i]);
  }
}

/// Sets the first `pitch` of `others` to each digit's count in earlier tiles. The rest get the count in later tiles, or
/// with stripes in all. Collective; they can be read after the next barrier. The source is `First` or a later one.
template <count_source First, class Pass, class Position>
KERF_DETAIL_DEVICE void count_other_tiles(Pass& pass, span<Position> others) {
  const count_tables<Position>& tables = pass.tables;
  if (First == count_source::stripes || tables.source == count_source::stripes) {
    const unsigned stripe = blockIdx.x / tables.stripe_tiles;
    const bool opens_stripe = stripe * tables.stripe_tiles == blockIdx.x;
    // If this is unrolled, the samples whose loads are in flight do not fit in registers.
    KERF_DETAIL_NO_UNROLL
    for (unsigned digit = threadIdx.x; digit < pass.radix; digit += blockDim.x) {
      const Position before = tables.stripe_row(stripe)[digit];
      const Position in_stripe = opens_stripe ? 0 : tables.tile_row(blockIdx.x - 1)[digit];
      others[tables.pitch + digit] = tables.stripe_row(tables.stripes())[digit];
      others[digit] = before + in_stripe;
    }
    return;
  }
  detail::add_other_rows(tables, block_histogram<Position>(others, synced));
}

}  // namespace kerf::detail
