// A guide for even_bins on floats: for each edge, the least float that is not below it. One comparison then settles a
// sample that is too near an edge for the float estimate. Round decimals and narrow floats often are.
#pragma once

#include <kerf/histogram/device_guide.cuh>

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
           lowest_bit - detail::bit_length(binner.bins_) > cuda::std::numeric_limits<float>::min_exponent;
  }

  /// `edges` has room for one past the last. Collective.
  KERF_DETAIL_DEVICE guided_even_bins(const even_bins<Lo, Hi>& binner, span<float> edges)
      : binner_(binner), edges_(edges) {
    KERF_DETAIL_NO_UNROLL
    for (unsigned edge = threadIdx.x; edge < edges.size(); edge += blockDim.x) {
      // Any bin from the last edge on is none, so samples beyond it are to be below nothing.
      edges[edge] = edge <= binner.bins_ ? least_float_from(edge) : -cuda::std::numeric_limits<float>::infinity();
    }
  }

  /// A sample in no bin gets some index from the number of bins on.
  template <class Sample>
  KERF_DETAIL_DEVICE unsigned operator()(Sample sample) const {
    const float x = detail::to_real<float>(sample);
    const unsigned edge = smaller(binner_.in_float_(x).edge, binner_.bins_ + 1);
    return edge - (float_below(x, edges_[edge]) ? 1 : 0);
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

struct even_guide_plan {
  unsigned edges;
};

template <class Sample, class Lo, class Hi, class Run>
status with_guide([[maybe_unused]] const even_bins<Lo, Hi>& binner, [[maybe_unused]] size_t bins,
                  [[maybe_unused]] size_t room, [[maybe_unused]] size_t samples, Run run) {
  if constexpr (compares_as_float<Sample>) {
    constexpr size_t samples_per_edge = 16;  // with fewer, finding the edges takes longer than it saves
    const size_t edges = bins + 2;
    const bool pays =
        bins == binner.size() && edges * samples_per_edge <= samples && (edges * sizeof(float)) + vector_bytes <= room;
    if (pays && guided_even_bins<Lo, Hi>::can_list(binner)) return run(even_guide_plan{static_cast<unsigned>(edges)});
  }
  return run(no_guide{});
}

template <class Lo, class Hi>
__host__ __device__ auto guide_layout(const even_bins<Lo, Hi>& /*binner*/, even_guide_plan plan) {
  return kerf::layout(kerf::array<float>(plan.edges));
}

template <class Lo, class Hi, class Parts>
KERF_DETAIL_DEVICE guided_even_bins<Lo, Hi> guided(const even_bins<Lo, Hi>& binner, even_guide_plan /*plan*/,
                                                   unsigned /*first*/, unsigned /*bins*/, const Parts& parts) {
  return {binner, cuda::std::get<0>(parts)};
}

}  // namespace kerf::detail
