// What the histogram kernels have in common: their arguments, and the reading of a piece.
#pragma once

#include <kerf/device/histogram/plan.cuh>

namespace kerf::detail {

/// The reader's companion for weights in memory.
template <class Weight>
struct weight_plane {
  static constexpr size_t loaded_bytes = sizeof(Weight);
  static constexpr int ahead = loads_in_flight / 2;

  plane<const Weight> values;

  __host__ __device__ Weight operator()(size_t y, size_t x) const { return values(y, x); }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t y, size_t first) const {
    const Weight* row = values.data + (y * values.row_stride);
    const size_t stride = values.col_stride;
    const bool in_words = stride == 1 && padding_to(row, Width * sizeof(Weight)) / sizeof(Weight) == first % Width;
    return [=](size_t x) {
      if (in_words) return detail::load_words<Weight, Width>(row + x);
      items<Weight, Width> each;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) each[i] = row[(x + static_cast<size_t>(i)) * stride];
      return each;
    };
  }
};

/// Floating atomics in shared memory are compare-and-swap loops, which take a turn for each thread that wants the cell.
/// So a thread sums one frequent bin in a register, and gives it up for another after some misses in a row.
template <class Index, class Cell>
struct frequent_bin {
  static constexpr int misses_allowed = 8;  // keeps a bin with a third of the samples nine tenths of the time

  Index bin = ~Index{0};
  Cell total = 0;
  int patience = 0;

  template <class Add>
  KERF_DETAIL_DEVICE void take(Index other, Cell weight, Add& add) {
    const bool hit = other == bin;
    const bool replace = !hit && patience <= 0;
    const Index passed = hit ? ~Index{0} : replace ? bin : other;
    const Cell passed_weight = replace ? total : weight;
    total = hit ? total + weight : replace ? weight : total;
    bin = replace ? other : bin;
    patience = hit ? misses_allowed : patience - 1;
    add(passed, passed_weight);
  }
};

/// Counts `bin` in a histogram that `places` describes.
template <class Index>
KERF_DETAIL_DEVICE void count_at(block_histogram<unsigned>& histogram, bin_places places, Index bin) {
  unchecked<unsigned>::add(histogram, places(static_cast<unsigned>(smaller<Index>(bin, places.bins))), 1U);
}

/// `OneRange` says that the samples are one row of neighbours, which spares the kernels much code and many registers.
template <bool OneRange, class Sample, class Binner, class Weights, class Encode, class Count>
struct histogram_job {
  static constexpr bool weighted = Weights::loaded_bytes != 0;
  /// Bytes are counted as they are, and binned once for each value. That makes any binner free.
  static constexpr bool counts_bytes = sizeof(Sample) == 1 && !weighted;
  static constexpr unsigned byte_values = 256;

  using sample = Sample;
  using cell = cuda::std::conditional_t<weighted, Count, unsigned>;

  plane<const Sample> samples;
  Binner binner;
  Weights weights;
  Encode encode;
  plane<Count> counts;  // one row for each histogram

  /// The bins that a block counts in.
  [[nodiscard]] __host__ __device__ unsigned block_bins() const {
    return counts_bytes ? byte_values : static_cast<unsigned>(counts.cols);
  }

  /// The function from a sample to those.
  KERF_DETAIL_DEVICE auto block_binner() const {
    if constexpr (counts_bytes) {
      return byte_value{};
    } else {
      return binner;
    }
  }

  /// Adds the total of one of a block's bins to the counts of the histogram that has row `y` of the samples.
  KERF_DETAIL_DEVICE void flush(size_t y, unsigned bin, cell total) {
    if (total == 0) return;
    if constexpr (counts_bytes) {
      items<Sample, 1> value;
      detail::copy_bits(value, bin);
      const auto index = detail::bin_index(binner(value[0]));
      if (index >= counts.cols) return;
      bin = static_cast<unsigned>(index);
    }
    detail::atomic_add(&counts(counts.rows == 1 ? 0 : y, bin), static_cast<Count>(total));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE static piece piece_of(const tiling& pieces, unsigned index) {
    return OneRange ? pieces.at(0, index) : pieces[index];
  }

  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE static plane<T> crop(plane<T> whole, piece part) {
    if constexpr (OneRange) {
      return {whole.data + part.x, 1, part.cols, part.cols, 1};
    } else {
      return {&whole(part.y, part.x), part.rows, part.cols, whole.row_stride, whole.col_stride};
    }
  }

  /// Calls `add(bin, weight)` for the samples of a piece, in some thread of the block. `bin` is unsigned, and past the
  /// block's bins for a sample in none.
  template <class Add>
  KERF_DETAIL_DEVICE void read(piece part, Add add) const {
    auto bin_of = block_binner();
    const auto read_to = [&](auto companion, auto take) {
      detail::read_unordered<unsigned>(
          crop(samples, part), companion,
          detail::binning(bin_of, [&](auto bin, auto given) { take(bin, static_cast<cell>(encode(given))); }));
    };
    if constexpr (!weighted) {
      read_to(ones{}, add);
    } else if constexpr (cuda::std::is_integral_v<cell>) {
      read_to(Weights{crop(weights.values, part)}, add);
    } else {
      frequent_bin<decltype(detail::bin_index(bin_of(*samples.data))), cell> held;
      read_to(Weights{crop(weights.values, part)}, [&](auto bin, cell weight) { held.take(bin, weight, add); });
      add(held.bin, held.total);
    }
  }
};

}  // namespace kerf::detail
