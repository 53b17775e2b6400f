// Bins between edges that the caller lists.
#pragma once

#include <kerf/bins/even_bins.cuh>
#include <kerf/core/views.cuh>

namespace kerf {

/// Maps x to the i with edges[i] <= x < edges[i + 1], and any other x to -1. The edges must not decrease. They are not
/// copied, so they must be in memory that the caller of `operator()` can read. No comparison rounds either side.
template <class Edge>
class edge_bins {
  static_assert(detail::is_binnable<Edge>, "kerf: edges must be integers or floats of up to 64 bits");

 public:
  template <class Edges, class = cuda::std::enable_if_t<detail::is_range<Edges>>>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a binner is no range, so copies do not come here
  __host__ __device__ explicit edge_bins(Edges&& edges) : edges_(detail::either_side_span(edges)) {
    static_assert(detail::can_be_kept<Edges>, "kerf: edge_bins keeps its edges, so it cannot take a temporary owner");
    detail::refuse_volatile<detail::element_of<Edges>>();
  }

  /// The same bins, of which the last also takes the last edge, as in NumPy.
  [[nodiscard]] __host__ __device__ edge_bins closed() const {
    edge_bins result = *this;
    result.closed_ = true;
    return result;
  }

  [[nodiscard]] __host__ __device__ detail::size_t size() const { return edges_.empty() ? 0 : edges_.size() - 1; }

  /// Whether there are 1 to 2^31 - 1 bins. It does not read the edges. If not, every sample maps to -1.
  [[nodiscard]] __host__ __device__ bool valid() const { return size() != 0 && size() <= detail::max_bins; }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int operator()(Sample x) const {
    static_assert(detail::is_binnable<Sample>, "kerf: edge_bins takes integers and floats of up to 64 bits");
    using detail::at_most;
    if (!valid()) return -1;
    const Edge* edges = edges_.data();
    const auto bins = static_cast<unsigned>(size());
    // The steps depend only on the number of bins, so the lanes of a warp stay together.
    unsigned bin = 0;
    for (unsigned candidates = bins; candidates > 1; candidates -= candidates / 2) {
      const unsigned middle = bin + (candidates / 2);
      if (at_most(edges[middle], x)) bin = middle;
    }
    const bool inside = at_most(edges[0], x) && (closed_ ? at_most(x, edges[bins]) : !at_most(edges[bins], x));
    return inside ? static_cast<int>(bin) : -1;
  }

 private:
  friend detail::bins_access;

  detail::span<const Edge> edges_;
  bool closed_ = false;
};

template <class Edges>
edge_bins(Edges&&) -> edge_bins<detail::plain<detail::element_of<Edges>>>;

}  // namespace kerf
