// Lookup tables that a block builds in shared memory, to bin its samples faster.
//
// `with_lookup_table` chooses a table on the host. Each kind is a kernel argument with two members:
//
//   layout()                           its shared memory
//   build(binner, first, bins, views)  fills the views of that layout, and gives a binner for `bins` bins from `first`
//                                      on. Collective, and a barrier must follow.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/core/status.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

/// What a table is planned for: a block that has `bytes` of shared memory left, and counts about `samples` samples in
/// `bins` of the bins.
struct table_budget {
  size_t bins;
  size_t bytes;
  size_t samples;
};

struct no_table {
  __host__ __device__ static auto layout() { return kerf::layout(); }

  template <class Binner, class Views>
  KERF_DETAIL_DEVICE static Binner build(const Binner& binner, unsigned /*first*/, unsigned /*bins*/,
                                         const Views& /*views*/) {
    return binner;
  }
};

/// The least shared memory for each bin with which the binner is fast.
template <class Binner>
inline constexpr size_t table_bytes_per_bin = 0;

/// A copy of the edge, and half an entry.
template <class Edge>
inline constexpr size_t table_bytes_per_bin<edge_bins<Edge>> = sizeof(Edge) + (sizeof(unsigned) / 2);

/// Maps a value to an entry of the table for edge_bins, and never decreases. It scales the inner edges to [2^-m, 1],
/// and takes the high bits of that float. That is linear for m = 1, and nearly a logarithm for a large m. It chooses m
/// so that the middle edge comes near the middle entry. So it suits edges whose spacing changes smoothly.
template <class Real>
class entry_map {
 public:
  entry_map() = default;

  template <class Edge>
  KERF_DETAIL_DEVICE entry_map(span<const Edge> edges, unsigned entries) {
    constexpr int fraction_bits = sizeof(Real) == 4 ? 23 : 20;  // in the high word
    constexpr int most_doublings = 5;
    // The outer edges are often infinite.
    const Real first = detail::to_real<Real>(edges[1]);
    const Real middle = detail::to_real<Real>(edges[edges.size() / 2]);
    const Real last = detail::to_real<Real>(edges[edges.size() - 2]);
    // m is a power of two. The best m is 2 log2((last - middle) / (middle - first)), which is nearer to 2 than to 1
    // from a ratio of 1.63 on.
    int doublings = 0;
    for (auto ratio = Real{1.63F}; doublings < most_doublings && last - middle > ratio * (middle - first);
         ++doublings) {
      ratio *= ratio;
      floor_ *= floor_;
    }
    shift_ = fraction_bits + doublings - (bit_length(entries) - 1);
    const Real scale = (1 - floor_) / (last - first);
    if (scale >= (cuda::std::numeric_limits<Real>::min)() && scale <= (cuda::std::numeric_limits<Real>::max)()) {
      origin_ = first;
      scale_ = scale;
    }
  }

  template <class T>
  KERF_DETAIL_DEVICE unsigned operator()(T x) const {
    const int word = high_word(fused(detail::to_real<Real>(x) - origin_, scale_, floor_));
    return detail::as_index(smaller(larger(word, high_word(floor_)), high_word(1) - 1) - high_word(floor_)) >> shift_;
  }

 private:
  KERF_DETAIL_DEVICE static int high_word(Real x) {
    return static_cast<int>(detail::bits_as<bits_of<Real>>(x) >> (8 * (sizeof(Real) - sizeof(int))));
  }

  Real origin_ = 0;
  Real scale_ = 1;
  Real floor_ = 0.5;
  int shift_ = 0;
};

/// An edge_bins, or a slice of its bins, with a table. A sample's entry says which few edges are near it, and the
/// binary search covers only those. A sample in no bin of the slice gets some index outside it.
template <class Edge>
class edge_lookup {
 public:
  /// `first_bin` is the number of the bin above the first edge. Collective.
  KERF_DETAIL_DEVICE edge_lookup(span<const Edge> given, unsigned first_bin, bool closed, span<unsigned> table,
                                 span<Edge> copy, span<scan_storage<unsigned>> storage)
      : edges_(copy.empty() ? given.data() : copy.data()),
        bins_(static_cast<unsigned>(given.size() - 1)),
        first_bin_(first_bin),
        closed_(closed),
        lowest_(given[0]),
        table_(table) {
    if (table.empty()) return;
    entry_of_ = entry_map<real>(given, static_cast<unsigned>(table.size()));
    const block_histogram edges_in_entry(table, synced);
    for (unsigned i = threadIdx.x; i <= bins_; i += blockDim.x) {
      const Edge edge = given[i];
      if (!copy.empty()) copy[i] = edge;
      edges_in_entry.add(entry_of_(edge), 1U << half_bits);
      edges_in_entry.add(entry_of_(edge) + 1, 1U);
    }
    // After the scan, the low 16 bits of an entry count the edges of earlier entries. The high 16 bits add its own.
    static_cast<void>(block_scan(storage[0], synced).inclusive_range(table, table));
  }

  template <class Sample>
  KERF_DETAIL_DEVICE unsigned operator()(Sample x) const {
    items<Sample, 1> one;
    one[0] = x;
    return bin_together(one)[0];
  }

  template <class Sample, int Width>
  KERF_DETAIL_DEVICE items<unsigned, Width> bin_together(const items<Sample, Width>& samples) const {
    static_assert(is_binnable<Sample>, "kerf: edge_bins takes integers and floats of up to 64 bits");
    // The edges before `first` are at most the sample, and those from `end` on are above it.
    items<unsigned, Width> first;
    items<unsigned, Width> end;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      first[i] = 0;
      end[i] = bins_ + 1;
    }
    if (!table_.empty()) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) {
        const unsigned entry = table_[entry_of_(samples[i])];
        first[i] = entry & ((1U << half_bits) - 1);
        end[i] = entry >> half_bits;
      }
    }
    KERF_DETAIL_NO_UNROLL
    for (bool searches_on = true; searches_on;) {
      searches_on = false;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) {
        const unsigned middle = (first[i] + end[i]) / 2;
        // A search that has ended loads the first edge, which costs no bank conflict.
        const bool searching = first[i] < end[i];
        const bool reached = detail::at_most(edges_[searching ? middle : 0], samples[i]);
        first[i] = searching && reached ? middle + 1 : first[i];
        end[i] = reached ? end[i] : middle;
        searches_on = searches_on | (first[i] < end[i]);
      }
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) first[i] = detail::at_most(lowest_, samples[i]) ? first[i] - 1 : ~0U;  // or NaN
    if (closed_) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) {
        if (seldom(first[i] == bins_) && detail::at_most(samples[i], edges_[bins_])) --first[i];
      }
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) first[i] += first_bin_;
    return first;
  }

 private:
  using real = cuda::std::conditional_t<fits_in<Edge, float>, float, double>;
  static constexpr int half_bits = 16;

  const Edge* edges_;
  unsigned bins_;
  unsigned first_bin_;
  bool closed_;
  Edge lowest_;
  span<unsigned> table_;
  entry_map<real> entry_of_;
};

template <class Edge>
struct edge_table {
  unsigned entries = 0;  // a power of two, or 0 for no table
  unsigned copied = 0;   // all the block's edges, or 0 if they stay in global memory

  [[nodiscard]] __host__ __device__ auto layout() const {
    return kerf::layout(kerf::array<unsigned>(entries), kerf::array<Edge>(copied),
                        kerf::array<scan_storage<unsigned>>(entries == 0 ? 0 : 1));
  }

  template <class Views>
  KERF_DETAIL_DEVICE static binning_together<edge_lookup<Edge>> build(const edge_bins<Edge>& binner, unsigned first,
                                                                      unsigned bins, const Views& views) {
    const auto& state = binner_access::state(binner);
    const auto& [table, copy, storage] = views;
    const bool closed = state.closed && first + bins == state.size();
    return {edge_lookup<Edge>(state.edges.subspan(first, size_t{bins} + 1), first, closed, table, copy, storage)};
  }
};

template <class Edge>
edge_table<Edge> plan_edge_table(table_budget budget) {
  constexpr size_t most_edges = 0xffff;  // an entry holds two counts of them
  constexpr size_t entries_per_edge = 4;
  constexpr size_t smallest_table = 64;
  // A larger table takes longer to build, but is faster where many samples lie among close edges.
  const size_t usual_table = smaller<size_t>(larger<size_t>(budget.samples / 32, 2 << 10), 8 << 10);
  constexpr size_t largest_table = 16 << 10;
  constexpr size_t other_bytes = sizeof(scan_storage<unsigned>) + (4 * vector_bytes);  // with the padding of the parts

  const size_t edges = budget.bins + 1;
  if (edges > most_edges || edges > budget.samples || budget.bytes < other_bytes) return {};
  const size_t left = budget.bytes - other_bytes;
  const size_t copied = edges * table_bytes_per_bin<edge_bins<Edge>> <= left ? edges : 0;
  const size_t wanted = smaller(larger(budget.bins * entries_per_edge, usual_table), largest_table);
  const size_t entries =
      smaller(smaller(wanted, budget.samples / 4), (left - (copied * sizeof(Edge))) / sizeof(unsigned));
  if (entries < smallest_table) return {};
  return {1U << (bit_length(entries) - 1), static_cast<unsigned>(copied)};
}

/// An even_bins for float samples, with a table: for each edge, the least float that is not below it. The float
/// estimate finds the nearest edge, and one comparison then gives the exact bin. That helps where many samples are on
/// or beside edges: on an H100, it is 1.55 times as fast for 64M half-precision weights of a network in 256 bins.
template <class Lo, class Hi>
class even_lookup {
 public:
  /// Whether the table can be exact: the double estimate has no error, and no edge is near the subnormal floats.
  static bool can_list(const even_binner<Lo, Hi>& binner) {
    const int lowest_bit = smaller(detail::exactly(binner.lo).lowest_bit(), detail::exactly(binner.hi).lowest_bit());
    return binner.in_float.usable() && binner.in_double.error_bound() == 0 &&
           lowest_bit - detail::bit_length(binner.bins) > cuda::std::numeric_limits<float>::min_exponent;
  }

  /// `edges` has room for one more than all the edges. Collective.
  KERF_DETAIL_DEVICE even_lookup(const even_binner<Lo, Hi>& binner, span<float> edges)
      : binner_(binner), edges_(edges) {
    KERF_DETAIL_NO_UNROLL
    for (unsigned edge = threadIdx.x; edge < edges.size(); edge += blockDim.x) {
      // The extra entry is for samples beyond the last edge. None is below it, so their index stays out of range.
      edges[edge] = edge <= binner.bins ? least_float_from(edge) : -cuda::std::numeric_limits<float>::infinity();
    }
  }

  /// A sample in no bin gets some index that is out of range.
  template <class Sample>
  KERF_DETAIL_DEVICE unsigned operator()(Sample sample) const {
    const float x = detail::to_real<float>(sample);
    const unsigned edge = smaller(binner_.in_float(x).edge, binner_.bins + 1);
    return edge - (float_below(x, edges_[edge]) ? 1 : 0);
  }

 private:
  /// The float nearest to the edge, or the next one if that is still in the bin below.
  [[nodiscard]] KERF_DETAIL_DEVICE float least_float_from(unsigned edge) const {
    const auto nearest = static_cast<float>(binner_.in_double.edge_position(edge));
    const double side = binner_.in_double.side(nearest, edge);
    const bool is_closed = edge == binner_.bins && binner_.upper_edge_bin >= 0;
    if (side > 0 || (side == 0 && !is_closed)) return nearest;
    return detail::bits_as<float>(nearest < 0 ? detail::bits_as<unsigned>(nearest) - 1
                                              : detail::bits_as<unsigned>(fabsf(nearest)) + 1);
  }

  even_binner<Lo, Hi> binner_;
  span<const float> edges_;
};

struct even_table {
  unsigned edges;

  [[nodiscard]] __host__ __device__ auto layout() const { return kerf::array<float>(edges); }

  template <class Lo, class Hi>
  KERF_DETAIL_DEVICE static even_lookup<Lo, Hi> build(const even_bins<Lo, Hi>& binner, unsigned /*first*/,
                                                      unsigned /*bins*/, span<float> view) {
    return {binner_access::state(binner), view};
  }
};

/// Gives `run(table)` for the table that suits the binner. Each kind has its own kernel, because a kernel with two ways
/// to bin would spill registers.
template <class Sample, class Binner, class Run>
status with_lookup_table(const Binner& /*binner*/, table_budget /*budget*/, Run run) {
  return run(no_table{});
}

template <class Sample, class Edge, class Run>
status with_lookup_table(const edge_bins<Edge>& /*binner*/, table_budget budget, Run run) {
  return run(detail::plan_edge_table<Edge>(budget));
}

template <class Sample, class Lo, class Hi, class Run>
status with_lookup_table([[maybe_unused]] const even_bins<Lo, Hi>& binner, [[maybe_unused]] table_budget budget,
                         Run run) {
  if constexpr (floats_keep_order && is_one_of<Sample, float, __half, __nv_bfloat16>) {
    constexpr size_t samples_per_edge = 16;  // with fewer, finding the edges takes longer than it saves
    const size_t edges = budget.bins + 2;
    const bool pays = budget.bins == binner.size() && edges * samples_per_edge <= budget.samples &&
                      (edges * sizeof(float)) + vector_bytes <= budget.bytes;
    if (pays && even_lookup<Lo, Hi>::can_list(binner_access::state(binner))) {
      return run(even_table{static_cast<unsigned>(edges)});
    }
  }
  return run(no_table{});
}

}  // namespace kerf::detail
