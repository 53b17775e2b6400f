// What the histogram kernels have in common: their arguments, and the reading of a region.
#pragma once

#include <kerf/histogram/device_plan.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

/// Adds to a bin that is known to be in range, which spares the test.
template <class Cell>
KERF_DETAIL_DEVICE void add_within(block_histogram<Cell>& histogram, unsigned bin, Cell weight) {
  const auto bins = static_cast<unsigned>(histogram.bins());
  assume(bin < bins);
  histogram.add(bin, weight);
}

/// Counts `bin` in a histogram that `places` describes.
template <class Index>
KERF_DETAIL_DEVICE void count_at(block_histogram<unsigned>& histogram, bin_places places, Index bin) {
  detail::add_within(histogram, places(detail::bin_or_none(bin, places.bins)), 1U);
}

/// `OneRange` says that the samples are one row of neighbours, which spares the kernels much code and many registers.
/// `ChecksCounts` has the flushes look for a count that overflows. The samples of one call are too few for that.
template <bool OneRange, class Sample, class Binner, class Weights, class Encode, class Count, class Generator,
          bool ChecksCounts>
struct histogram_job {
  static constexpr bool weighted = Weights::loaded_bytes != 0;
  /// Bytes are counted as they are, and binned once for each value. That makes any binner free.
  static constexpr bool counts_bytes = sizeof(Sample) == 1 && !weighted && !is_counted<Sample>;
  static constexpr bool floating_cells = weighted && !cuda::std::is_integral_v<Count>;
  static constexpr bool checks_counts = ChecksCounts;
  static constexpr unsigned byte_values = 256;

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

  /// The function from a sample to those. `given` is the job's binner, or stands for it.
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
      const auto index = detail::bin_index(binner(value[0]));
      if (index >= counts.cols) return;
      bin = static_cast<unsigned>(index);
    }
    detail::add_to_counter<checks_counts>(&counts(counts.rows == 1 ? 0 : y, bin), total);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE static region region_of(const tiling& regions, unsigned index) {
    return OneRange ? regions.at(0, index) : regions[index];
  }

  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE static plane<T> crop(plane<T> whole, region part) {
    if constexpr (OneRange) {
      return {whole.data + part.x, 1, part.cols, part.cols, 1};
    } else {
      return whole.from(part.y, part.x).corner(part.rows, part.cols);
    }
  }

  /// Calls `add(bin, weight)` for the samples of a region, in some thread of the block. `bin` is unsigned, and past the
  /// block's bins for a sample in none. `Crowds` and `combine` are as for `for_each_bin`.
  template <bool Crowds, class BlockBinner, class Add>
  KERF_DETAIL_DEVICE void read(region part, const BlockBinner& bin_of, bool combine, Add add) const {
    const weighting<Weights, Encode, OneRange> given = {crop_weights(part), encode};
    if constexpr (is_counted<Sample>) {
      detail::for_each_bin<unsigned, cell, Crowds>(this_block(), index_range{{part.x}, part.cols}, bin_of, given,
                                                   combine, add);
    } else {
      detail::for_each_bin<unsigned, cell, Crowds>(this_block(), crop(samples, part), bin_of, given, combine, add);
    }
  }

  /// The same for unweighted samples, one call for each.
  template <class Add>
  KERF_DETAIL_DEVICE void read(region part, Add add) const {
    read<false>(part, block_binner(binner), false, add);
  }

  /// One sample for each thread, from all over a region.
  [[nodiscard]] KERF_DETAIL_DEVICE cuda::std::conditional_t<is_counted<Sample>, size_t, const Sample&> pick(
      region part) const {
    const unsigned turn = threadIdx.x * golden_step;
    const size_t x = part.x + __umulhi(turn, part.cols);
    if constexpr (is_counted<Sample>) {
      return x;
    } else {
      return samples(part.y + __umulhi(turn * golden_step, part.rows), x);
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE Weights crop_weights(region part) const {
    if constexpr (!weighted) {
      return weights;
    } else if constexpr (are_generated<Weights>) {
      return {weights.values, weights.function, part.x};
    } else {
      return {crop(weights.values, part)};
    }
  }
};

}  // namespace kerf::detail
