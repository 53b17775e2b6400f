// Bins between edges that the caller lists.
#pragma once

#include <kerf/bins/even_bins.cuh>
#include <kerf/core/images.cuh>

namespace kerf {
namespace detail {

/// The state of an edge_bins, and the binary search of its edges.
template <class Edge>
struct edge_binner {
  span<const Edge> edges;
  bool closed = false;  // whether the last bin also takes the last edge

  [[nodiscard]] __host__ __device__ size_t size() const { return edges.empty() ? 0 : edges.size() - 1; }

  [[nodiscard]] __host__ __device__ bool has_bins() const { return size() != 0 && size() <= max_bins; }

  /// Whether the lower edge is at most the upper one, in every `step`th bin from `first` on.
  [[nodiscard]] __host__ __device__ bool in_order(size_t first, size_t step) const {
    KERF_DETAIL_NO_UNROLL
    for (size_t bin = first; bin < size(); bin += step) {
      if (!detail::at_most(edges[bin], edges[bin + 1])) return false;
    }
    return true;
  }

  /// Bisects for several samples at once, so that their loads overlap. The steps depend only on the number of bins, so
  /// the lanes of a warp stay together.
  template <int Width, class Sample>
  __host__ __device__ void find(const Sample* samples, int* found) const {
    static_assert(is_binnable<Sample>, "kerf: edge_bins takes integers and floats of up to 64 bits");
    const Edge* edge = edges.data();
    const auto bins = static_cast<int>(has_bins() ? size() : 0);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) found[i] = bins == 0 ? -1 : 0;
    if (bins == 0) return;
    KERF_DETAIL_NO_UNROLL
    for (int candidates = bins; candidates > 1; candidates -= candidates / 2) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) {
        const int middle = found[i] + (candidates / 2);
        if (detail::at_most(edge[middle], samples[i])) found[i] = middle;
      }
    }
    const Edge first = edge[0];
    const Edge last = edge[bins];
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      const Sample x = samples[i];
      if (!detail::at_most(first, x) || (closed ? !detail::at_most(x, last) : detail::at_most(last, x))) found[i] = -1;
    }
  }
};

}  // namespace detail

/// Maps x to the i with edges[i] <= x < edges[i + 1], and any other x to -1. The edges are not copied, so they
/// must be in memory that the caller of `operator()` or `valid()` can read. No comparison rounds either side.
template <class Edge>
class edge_bins {
  static_assert(detail::is_binnable<Edge>, "kerf: edges must be integers or floats of up to 64 bits");

 public:
  template <class Edges, class = cuda::std::enable_if_t<detail::is_range<Edges>>>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a binner is no range, so copies do not come here
  __host__ __device__ explicit edge_bins(Edges&& edges)
      : state_{detail::span<const Edge>(detail::either_side_span(edges))} {
    static_assert(detail::can_be_kept<Edges>, "kerf: edge_bins keeps its edges, so it cannot take a temporary owner");
    detail::refuse_volatile<detail::element_of<Edges>>();
  }

  /// The same bins, of which the last also takes the last edge, as in NumPy.
  [[nodiscard]] __host__ __device__ edge_bins closed() const {
    edge_bins result = *this;
    result.state_.closed = true;
    return result;
  }

  [[nodiscard]] __host__ __device__ detail::size_t size() const { return state_.size(); }

  /// Whether there are 1 to 2^31 - 1 bins, and no edge is NaN or below the one before it. It reads every edge.
  [[nodiscard]] __host__ __device__ bool valid() const { return state_.has_bins() && state_.in_order(0, 1); }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int operator()(Sample x) const {
    int bin = 0;
    state_.template find<1>(&x, &bin);
    return bin;
  }

 private:
  friend detail::binner_access;

  detail::edge_binner<Edge> state_;
};

template <class Edges>
edge_bins(Edges&&) -> edge_bins<detail::plain<detail::element_of<Edges>>>;

namespace detail {

template <class Edge>
inline constexpr bool is_edge_bins<edge_bins<Edge>> = true;

template <class Edge>
__host__ __device__ void require_valid(const edge_bins<Edge>& binner, size_t rank, size_t threads) {
  const auto& state = binner_access::state(binner);
  detail::require(state.has_bins() && state.in_order(rank, threads),
                  "kerf: edge_bins needs 2 to 2147483648 edges that do not decrease, and none may be NaN\n");
}

}  // namespace detail
}  // namespace kerf
