// A guide for even_bins on floats: for each edge, the least float that is not below it. One comparison then settles a
// sample that is too near an edge for the float estimate. Round decimals and narrow floats often are.
#pragma once

#include <kerf/device/histogram/guide.cuh>

namespace kerf::detail {

template <class Sample>
inline constexpr bool compares_as_float = floats_keep_order && is_one_of<Sample, float, __half, __nv_bfloat16>;

template <class Lo, class Hi>
class guided_even_bins {
 public:
  /// Whether the edges can be found: their sides are exact, and none is near the subnormal floats.
  static bool can_list(const even_bins<Lo, Hi>& binner) {
    const int lowest_bit = smaller(detail::exactly(binner.lo_).lowest_bit(), detail::exactly(binner.hi_).lowest_bit());
    return binner.in_float_.usable() && binner.in_double_.doubt() == 0 &&
           lowest_bit - bit_length(binner.bins_) > cuda::std::numeric_limits<float>::min_exponent;
  }

  /// `edges` is empty, or has room for one past the last. Collective.
  KERF_DETAIL_DEVICE guided_even_bins(const even_bins<Lo, Hi>& binner, span<float> edges)
      : binner_(binner), edges_(edges) {
    KERF_DETAIL_NO_UNROLL
    for (unsigned edge = threadIdx.x; edge < edges.size(); edge += blockDim.x) {
      // Any bin from the last edge on is none, so samples beyond it are to be below nothing.
      edges[edge] = edge <= binner.bins_ ? least_float_from(edge) : -cuda::std::numeric_limits<float>::infinity();
    }
  }

  template <class Sample>
  KERF_DETAIL_DEVICE int operator()(Sample x) const {
    return binner_(x);
  }

  template <class Sample, int Width>
  KERF_DETAIL_DEVICE auto bin_together(const items<Sample, Width>& samples) const {
    if constexpr (compares_as_float<Sample>) {
      if (!edges_.empty()) {
        items<unsigned, Width> bins;
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Width; ++i) {
          const float x = detail::to_real<float>(samples[i]);
          const unsigned edge = smaller(binner_.in_float_(x).edge, binner_.bins_ + 1);
          bins[i] = edge - (float_below(x, edges_[edge]) ? 1 : 0);
        }
        return bins;
      }
    }
    if constexpr (Width > 1) {
      return even_bins_together::bin(binner_, samples);
    } else {
      return detail::bin_each(binner_, samples);
    }
  }

 private:
  /// The float nearest to the edge, or the next one if that is still in the bin below.
  [[nodiscard]] KERF_DETAIL_DEVICE float least_float_from(unsigned edge) const {
    const auto nearest = static_cast<float>(binner_.in_double_.place_of(edge));
    const double side = binner_.in_double_.side(nearest, edge);
    const bool is_closed = edge == binner_.bins_ && binner_.upper_edge_bin_ >= 0;
    if (side > 0 || (side == 0 && !is_closed)) return nearest;
    return detail::bits_as<float>(nearest < 0 ? detail::bits_as<unsigned>(nearest) - 1
                                              : detail::bits_as<unsigned>(fabsf(nearest)) + 1);
  }

  even_bins<Lo, Hi> binner_;
  span<const float> edges_;
};

template <class Sample, class Lo, class Hi>
guide_plan plan_guide(const even_bins<Lo, Hi>& binner, size_t bins, size_t room, size_t samples) {
  constexpr size_t samples_per_edge = 16;  // with fewer, finding the edges takes longer than it saves
  const size_t edges = bins + 2;
  const bool pays =
      bins == binner.size() && edges * samples_per_edge <= samples && (edges * sizeof(float)) + vector_bytes <= room;
  if (!compares_as_float<Sample> || !pays || !guided_even_bins<Lo, Hi>::can_list(binner)) return {};
  return {0, static_cast<unsigned>(edges)};
}

template <class Lo, class Hi>
__host__ __device__ auto guide_layout(const even_bins<Lo, Hi>& /*binner*/, guide_plan plan) {
  return kerf::layout(kerf::array<float>(plan.copied));
}

template <class Lo, class Hi, class Parts>
KERF_DETAIL_DEVICE binning_together<guided_even_bins<Lo, Hi>> guided(const even_bins<Lo, Hi>& binner,
                                                                     unsigned /*first*/, unsigned /*bins*/,
                                                                     const Parts& parts) {
  return {guided_even_bins<Lo, Hi>(binner, cuda::std::get<0>(parts))};
}

}  // namespace kerf::detail
