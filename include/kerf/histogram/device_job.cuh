// What the histogram kernels have in common: their arguments, how they read a tile, and how they flush a bin.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/histogram/device_plan.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

/// Adds to a bin that is known to be in range, which spares the test.
template <class Cell>
KERF_DETAIL_DEVICE void add_in_range(block_histogram<Cell>& histogram, unsigned bin, Cell weight) {
  const auto bins = static_cast<unsigned>(histogram.bins());
  assume(bin < bins);
  histogram.add(bin, weight);
}

/// Counts `bin` in a histogram whose bins are padded. A bin out of range goes to the discard bin.
template <class Index>
KERF_DETAIL_DEVICE void count_padded(block_histogram<unsigned>& histogram, padded_bins padded, Index bin) {
  detail::add_in_range(histogram, padded(detail::bin_or_none(bin, padded.bins)), 1U);
}

/// The arguments of one call. `OneRange` says that the samples are one contiguous row, which saves the kernels much
/// code and many registers. With `ChecksCounts`, a flush traps if a count overflows. Only `keep_counts` needs that,
/// since a call with too many samples is refused.
template <bool OneRange, class Sample, class Binner, class Weights, class Encode, class Count, class Generator,
          bool ChecksCounts>
struct histogram_job {
  static constexpr bool weighted = Weights::loaded_bytes != 0;
  /// Bytes are counted by value, and the flush calls the binner once for each value. So any binner costs nothing.
  static constexpr bool counts_bytes = sizeof(Sample) == 1 && !weighted && !is_from_generator<Sample>;
  static constexpr bool floating_cells = weighted && !cuda::std::is_integral_v<Count>;
  static constexpr bool checks_counts = ChecksCounts;

  using sample = Sample;
  using cell = cuda::std::conditional_t<weighted, weight_sum<Count, Encode>, unsigned>;

  plane<const Sample> samples;
  Binner binner;
  Weights weights;
  Encode encode;
  plane<Count> counts;  // one row for each histogram
  Generator generator;  // of the samples, or else a null pointer

  /// The bins that a block counts in.
  [[nodiscard]] __host__ __device__ unsigned block_bins() const {
    return counts_bytes ? byte_values : static_cast<unsigned>(counts.cols);
  }

  /// The binner for which a block may build a lookup table. Bytes are counted by value, so they need none.
  [[nodiscard]] __host__ __device__ decltype(auto) table_binner() const {
    if constexpr (counts_bytes) {
      return byte_value{};
    } else {
      return (binner);
    }
  }

  /// The function from what a block reads to one of `block_bins()`. `given` is the binner, or its lookup table.
  template <class Given>
  KERF_DETAIL_DEVICE auto block_binner([[maybe_unused]] const Given& given) const {
    if constexpr (counts_bytes) {
      return byte_value{};
    } else {
      return detail::after_generator(generator, given);
    }
  }

  /// Adds the total of one of a block's bins to the counts of the histogram that has row `y` of the samples.
  KERF_DETAIL_DEVICE void flush(size_t y, unsigned bin, cell total) {
    if (total == cell{}) return;
    if constexpr (counts_bytes) {
      items<Sample, 1> value;
      detail::copy_bits(value, bin);
      const auto index = detail::bin_each(binner, value)[0];
      if (index >= counts.cols) return;
      bin = static_cast<unsigned>(index);
    }
    detail::add_to_counter<checks_counts>(&counts(counts.rows == 1 ? 0 : y, bin), total);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE static sample_tile tile_of(const tiling& tiles, unsigned index) {
    return OneRange ? tiles.at(0, index) : tiles[index];
  }

  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE static plane<T> crop(plane<T> whole, sample_tile tile) {
    if constexpr (OneRange) {
      return {whole.data + tile.x, 1, tile.cols, tile.cols, 1};
    } else {
      return whole.from(tile.y, tile.x).corner(tile.rows, tile.cols);
    }
  }

  /// Calls `add(bin, weight)` for the samples of a tile, in some thread of the block. `bin` is unsigned, and out of
  /// range for a sample in no bin. `Aggregates` and `aggregate` are as for `for_each_bin`. With `Striped`, neighbouring
  /// lanes get neighbouring samples.
  template <bool Aggregates, bool Striped = false, class BlockBinner, class Add>
  KERF_DETAIL_DEVICE void read(sample_tile tile, const BlockBinner& bin_of, bool aggregate, Add add) const {
    const weighting<Weights, Encode, OneRange> given = {crop_weights(tile), encode};
    if constexpr (is_from_generator<Sample>) {
      detail::for_each_bin<unsigned, cell, Aggregates>(this_block(), index_range{{tile.x}, tile.cols}, bin_of, given,
                                                       aggregate, add);
    } else {
      using part = cuda::std::conditional_t<Striped, striped_samples<const Sample>, plane<const Sample>>;
      detail::for_each_bin<unsigned, cell, Aggregates>(this_block(), part{crop(samples, tile)}, bin_of, given,
                                                       aggregate, add);
    }
  }

  /// The same for unweighted samples, one call for each.
  template <class Add>
  KERF_DETAIL_DEVICE void read(sample_tile tile, Add add) const {
    read<false>(tile, block_binner(binner), false, add);
  }

  /// One sample for each thread, spread evenly over a tile.
  [[nodiscard]] KERF_DETAIL_DEVICE cuda::std::conditional_t<is_from_generator<Sample>, size_t, const Sample&> pick(
      sample_tile tile) const {
    const unsigned fraction = threadIdx.x * golden_step;
    const size_t x = tile.x + __umulhi(fraction, tile.cols);
    if constexpr (is_from_generator<Sample>) {
      return x;
    } else {
      return samples(tile.y + __umulhi(fraction * golden_step, tile.rows), x);
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE Weights crop_weights(sample_tile tile) const {
    if constexpr (!weighted) {
      return weights;
    } else if constexpr (are_generated<Weights>) {
      return {weights.values, weights.function, tile.x};
    } else {
      return {crop(weights.values, tile)};
    }
  }
};

}  // namespace kerf::detail
