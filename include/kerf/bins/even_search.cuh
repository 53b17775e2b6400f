// The ways in which even_bins finds a bin in integers: by a multiplication, or by exact search.
#pragma once

#include <kerf/bins/exact.cuh>

namespace kerf::detail {

/// floor(offset * bins / width) for an offset below `width` <= 2^32, as a product with bins / width rounded up to 64
/// binary places. The excess is under offset / 2^64 < 1 / width, which never reaches the next integer.
class bin_multiplier {
 public:
  static constexpr uint64 widest = uint64{1} << 32;

  bin_multiplier() = default;
  __host__ __device__ constexpr bin_multiplier(unsigned bins, uint64 width)
      : whole_(static_cast<unsigned>(bins / width)),
        short_width_(width <= 1U << 16 ? static_cast<unsigned>(width) : 0) {
    const uint64 rest = (bins % width) << 32;
    fraction_ = ((rest / width) << 32) + (((rest % width) << 32) / width) + 1;
  }

  __host__ __device__ constexpr int operator()(unsigned offset) const {
    const uint64 lower = uint64{offset} * static_cast<unsigned>(fraction_);
    const uint64 upper = (uint64{offset} * static_cast<unsigned>(fraction_ >> 32)) + (lower >> 32);
    return static_cast<int>((offset * whole_) + static_cast<unsigned>(upper >> 32));
  }

  /// Whether the width is at most 2^16, so that 32 places are enough.
  [[nodiscard]] __host__ __device__ constexpr bool is_short() const { return short_width_ != 0; }

  /// The same for a short width and any offset, of which those from the width on give `bins`.
  [[nodiscard]] __host__ __device__ constexpr unsigned short_product(unsigned offset) const {
    const unsigned within = smaller(offset, short_width_);
    return (within * whole_) +
           static_cast<unsigned>((uint64{within} * (static_cast<unsigned>(fraction_ >> 32) + 1)) >> 32);
  }

 private:
  unsigned whole_ = 0;
  unsigned short_width_ = 0;
  uint64 fraction_ = 0;
};

/// The same for a width up to 2^63. A product in doubles gives the bin or the one before, and the remainder says which.
class wide_divider {
 public:
  wide_divider() = default;
  __host__ __device__ wide_divider(unsigned bins, uint64 width)
      : width_(width), scale_(bins / static_cast<double>(width) * (1 - 0x1p-40)) {}

  [[nodiscard]] __host__ __device__ bool usable() const { return width_ != 0; }

  __host__ __device__ int operator()(uint64 offset, unsigned bins) const {
    const auto bin = static_cast<unsigned>(static_cast<double>(offset) * scale_);
    // Both products may wrap, but their difference is under two widths.
    return static_cast<int>(bin + ((offset * bins) - (width_ * bin) >= width_ ? 1 : 0));
  }

 private:
  uint64 width_ = 0;
  double scale_ = 0;  // too low by more than all rounding errors, and by less than a bin in 2^31
};

/// The bin of `sample`, by bisection in exact arithmetic. It is known to lie from `first` to `last`, where -1 stands
/// for below the interval, and `bins` for its upper edge and above. `upper_edge_bin` is the result for `hi` itself.
template <class Sample, class Lo, class Hi>
KERF_DETAIL_RARE int search_exactly(Sample sample, Lo lo, Hi hi, int bins, int upper_edge_bin, int first, int last) {
  product sides[3] = {
      {detail::exactly(sample), static_cast<unsigned>(bins)}, {detail::exactly(lo), 0}, {detail::exactly(hi), 0}};
  if (!sides[0].number.finite) return -1;
  while (first < last) {
    const int edge = last - ((last - 1 - first) / 2);
    // The edge is (lo * (bins - edge) + hi * edge) / bins.
    sides[1].factor = static_cast<unsigned>(bins - edge);
    sides[2].factor = static_cast<unsigned>(edge);
    if (reaches_sum(sides)) {
      first = edge;
    } else {
      last = edge - 1;
    }
  }
  if (first < bins) return first;
  return is_below(sides[2].number, sides[0].number) ? -1 : upper_edge_bin;
}

}  // namespace kerf::detail
