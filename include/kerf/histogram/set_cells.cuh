// The cells of a block_histogram_set: their order in shared memory, and how they are added to and flushed.
//
// Each word of a bin has a plane of its own. In a plane, the histograms' cells for one bin are neighbours:
//
//   bin         0                1
//   histogram   0 1 2 ... 31     0 1 2 ... 31
//
// So a cell's bank depends only on its histogram, and lanes that add to different histograms never conflict.
//
// A discard bin follows the last. Integers that belong to no bin are added there. If they were skipped, the compiler
// would move the caller's loads behind that test, and they would no longer overlap.
#pragma once

#include <kerf/bins/binner.cuh>
#include <kerf/histogram/privatised_bins.cuh>
#include <kerf/memory/regions.cuh>

namespace kerf::detail {

/// Where a histogram's bin lies in a plane, before the cells are multiplied into 2^`copy_shift` privatised copies.
struct set_order {
  unsigned histograms;
  unsigned bins;
  unsigned histogram_stride;
  unsigned bin_stride;
  unsigned plane_size;
  int copy_shift;

  template <class Histogram, class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE bool has(Histogram histogram, Bin bin) const {
    return histogram < histograms && bin < bins;
  }
};

/// The order in the picture above. Fewer than 32 histograms fill the other banks with copies, if those are small.
__host__ __device__ constexpr set_order histograms_across_banks(unsigned histograms, unsigned bins, size_t bin_bytes) {
  const size_t pitch = histograms > warp_size ? round_up<size_t>(histograms, warp_size)
                                              : size_t{1} << bit_length(larger(histograms, 1U) - 1);
  const size_t cells = bytes_of_rows(bins, pitch, 1);
  const int shift =
      smaller(copy_shift(static_cast<unsigned>(worthwhile_cell_bytes / bin_bytes), saturated_count(cells)),
              copy_shift(warp_size, saturated_count(pitch)));
  return {histograms, bins, 1, saturated_count(pitch), saturated_count(cells + pitch), shift};
}

/// The other order, for the lanes of a warp that mostly add to the same histogram. The stride is odd, so that equal
/// bins of neighbouring histograms are in different banks too.
__host__ __device__ constexpr set_order bins_across_banks(unsigned histograms, unsigned bins, int copy_shift) {
  const unsigned stride = (bins + 1) | 1;
  return {histograms, bins, stride, 1, histograms * stride, copy_shift};
}

/// 64-bit integers are added as two halves, so each half has a plane.
template <class Count>
inline constexpr bool is_split = cuda::std::is_integral_v<Count> && sizeof(Count) == 8;

template <class Count>
using set_word = cuda::std::conditional_t<is_split<Count>, unsigned, Count>;

/// What a `histogram_set` carves to.
template <class Count, int Values>
struct set_view {
  static constexpr unsigned planes = Values * (is_split<Count> ? 2 : 1);

  span<set_word<Count>> words;
  set_order order;
};

/// A region that is an array of words, and carves to those with their order.
template <class Count, int Values>
struct set_shape : array_shape<set_word<Count>, vector_bytes> {
  set_order order;

  __host__ __device__ set_view<Count, Values> view(byte* start) const {
    return {{reinterpret_cast<set_word<Count>*>(start), this->count}, order};
  }
};

template <class Count, int Values>
__host__ __device__ constexpr auto set_part(set_order order) {
  const size_t words = (size_t{order.plane_size} * set_view<Count, Values>::planes) << order.copy_shift;
  return region_part<set_shape<Count, Values>>({{saturated_count(words)}, order});
}

/// One thread's view of the cells. It has no barriers; block_histogram_set adds those.
template <class Count, int Values>
class set_cells {
 public:
  KERF_DETAIL_DEVICE set_cells(set_view<Count, Values> view, unsigned rank)
      : order_(view.order), words_(view.words.data(), view.order.plane_size * view.planes) {
    // Threads that are a row of cells apart usually add to the same histogram, so they get different copies.
    words_.use_copies(order_.copy_shift, rank >> (bit_length(order_.bin_stride) - 1));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const set_order& order() const { return order_; }
  [[nodiscard]] KERF_DETAIL_DEVICE span<set_word<Count>> in_use() const { return words_.in_use(); }

  KERF_DETAIL_DEVICE void zero(unsigned rank, unsigned threads) const { words_.zero(rank, threads); }

  /// `histogram` and `bin` are unsigned, and may be out of range.
  template <class Histogram, class Bin>
  KERF_DETAIL_DEVICE void add(Histogram histogram, Bin bin, const Count (&values)[Values]) const {
    // Floats are added in a loop that repeats at each conflict, so they must not meet in the discard bin.
    if (!cuda::std::is_integral_v<Count> && !order_.has(histogram, bin)) return;
    const unsigned in_histogram = index(static_cast<unsigned>(histogram), detail::bin_or_none(bin, order_.bins), 0);
    auto* cell = words_.own_cell(histogram < order_.histograms ? in_histogram : order_.plane_size - 1);
    const unsigned plane = order_.plane_size << order_.copy_shift;
    if constexpr (is_split<Count>) {
      // A high half waits for the carry from its low half. All low halves go first, so that those waits overlap.
      unsigned high[Values];
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < Values; ++i) high[i] = add_low_half(cell + (2 * i * plane), detail::as_index(values[i]));
      // Small values seldom need a second atomic. This branch also keeps the assembler from saving registers by
      // delaying the caller's loads, which made a kernel with only `__launch_bounds__(1024)` 1.8 times as slow.
      unsigned any = 0;
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < Values; ++i) any |= high[i];
      if (any == 0) return;
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < Values; ++i) atomicAdd(cell + (((2 * i) + 1) * plane), high[i]);
    } else {
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < Values; ++i) detail::add_to_cell(cell + (i * plane), values[i]);
    }
  }

  /// One sum of a bin. Its copies are added in the arithmetic of `Total`.
  template <class Total>
  [[nodiscard]] KERF_DETAIL_DEVICE Total total(unsigned histogram, unsigned bin, unsigned value) const {
    if constexpr (is_split<Count>) {
      const auto low = word_total<unsigned long long>(index(histogram, bin, 2 * value));
      const unsigned long long high = word_total<unsigned>(index(histogram, bin, (2 * value) + 1));
      return static_cast<Total>(static_cast<Count>((high << 32) + low));
    } else {
      return word_total<Total>(index(histogram, bin, value));
    }
  }

  /// Adds this thread's share of the sums to `counters`, which has them histogram after histogram.
  ///
  /// That is a transposition. Lanes along one histogram would all read one bank, and lanes across the histograms would
  /// each write to another 32-byte sector. So a few lanes fill a sector, and the next few take the next histogram.
  template <class Counter>
  KERF_DETAIL_DEVICE void flush(Counter* counters, unsigned rank, unsigned threads) const {
    // One copy of an integer may wrap while the sum does not. That cancels only in the type of the cells.
    using summed = cuda::std::conditional_t<cuda::std::is_integral_v<Count>, Count, Counter>;
    constexpr unsigned in_sector = sector_bytes / sizeof(Counter);
    const unsigned length = order_.bins * Values;
    const unsigned across = order_.histograms * in_sector;
    const unsigned sectors_at_once = larger(threads / larger(across, 1U), 1U);
    KERF_DETAIL_NO_UNROLL
    for (unsigned place = rank; place < across * sectors_at_once; place += threads) {
      const unsigned histogram = place % across / in_sector;
      Counter* own = counters + (histogram * length);
      KERF_DETAIL_NO_UNROLL
      for (unsigned i = (place / across * in_sector) + (place % in_sector); i < length;
           i += sectors_at_once * in_sector) {
        detail::add_to_counter<false>(own + i, total<summed>(histogram, i / Values, i % Values));
      }
    }
  }

 private:
  template <class Total>
  [[nodiscard]] KERF_DETAIL_DEVICE Total word_total(unsigned at) const {
    // A large set has no copies. Without the loop over them, the loads of a flush overlap.
    return order_.copy_shift == 0 ? static_cast<Total>(words_.cells()[at]) : words_.template total_of<Total>(at);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned index(unsigned histogram, unsigned bin, unsigned plane) const {
    return (histogram * order_.histogram_stride) + (bin * order_.bin_stride) + (plane * order_.plane_size);
  }

  set_order order_;
  privatised_bins<set_word<Count>> words_;
};

}  // namespace kerf::detail
