// A guide table for edge_bins, which a block builds in shared memory. A function that never decreases maps each value
// to an entry, and the entry says which edges map to it. A sample is then compared with those alone.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/histogram/device_guide.cuh>

namespace kerf::detail {

/// For a copy of the edge, and half an entry.
template <class Edge>
constexpr size_t guide_bytes_per_bin(const edge_bins<Edge>& /*binner*/) {
  return sizeof(Edge) + (sizeof(unsigned) / 2);
}

struct edge_guide_plan {
  unsigned entries = 0;  // a power of two, or 0 for no table
  unsigned copied = 0;   // all the block's edges, or 0 if it keeps none
};

template <class Edge>
edge_guide_plan plan_edge_guide(const edge_bins<Edge>& binner, size_t bins, size_t room, size_t samples) {
  constexpr size_t most_edges = 0xffff;  // an entry holds two counts of them
  constexpr size_t entries_per_edge = 4;
  constexpr size_t smallest_table = 64;
  // A finer table pays where samples crowd among close edges, and takes longer to build.
  const size_t usual_table = smaller<size_t>(larger<size_t>(samples / 32, 2 << 10), 8 << 10);
  constexpr size_t largest_table = 16 << 10;
  constexpr size_t other_bytes = sizeof(scan_storage<unsigned>) + (4 * vector_bytes);  // with the padding of the parts

  const size_t edges = bins + 1;
  if (edges > most_edges || edges > samples || room < other_bytes) return {};
  room -= other_bytes;
  const size_t copied = edges * detail::guide_bytes_per_bin(binner) <= room ? edges : 0;
  const size_t wanted = smaller(larger(bins * entries_per_edge, usual_table), largest_table);
  const size_t entries = smaller(smaller(wanted, samples / 4), (room - (copied * sizeof(Edge))) / sizeof(unsigned));
  if (entries < smallest_table) return {};
  return {1U << (bit_length(entries) - 1), static_cast<unsigned>(copied)};
}

template <class Sample, class Edge, class Run>
status with_guide(const edge_bins<Edge>& binner, size_t bins, size_t room, size_t samples, Run run) {
  return run(detail::plan_edge_guide(binner, bins, room, samples));
}

template <class Edge>
__host__ __device__ auto guide_layout(const edge_bins<Edge>& /*binner*/, edge_guide_plan plan) {
  return kerf::layout(kerf::array<unsigned>(plan.entries), kerf::array<Edge>(plan.copied),
                      kerf::array<scan_storage<unsigned>>(plan.entries == 0 ? 0 : 1));
}

/// Maps the inner edges to [2^-m, 1], and takes the high bits of that float. That is linear for m = 1, and nearly a
/// logarithm for a large m, which is chosen so that the middle edge comes near the middle entry.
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
    // The best m is 2 log2 of the ratio of the halves. From a ratio of 1.63 on, 2 is nearer to that than 1.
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

/// Gives the bins between some neighbouring edges. A sample in none gets some index outside them.
template <class Edge>
class guided_edges {
 public:
  /// `first_bin` is the number of the bin above the first edge. Collective.
  KERF_DETAIL_DEVICE guided_edges(span<const Edge> given, unsigned first_bin, bool closed, span<unsigned> table,
                                  span<Edge> copy, span<scan_storage<unsigned>> storage)
      : edges_(copy.empty() ? given.data() : copy.data()),
        bins_(static_cast<unsigned>(given.size() - 1)),
        first_bin_(first_bin),
        closed_(closed),
        lowest_(given[0]),
        table_(table) {
    if (table.empty()) return;
    entry_of_ = entry_map<real>(given, static_cast<unsigned>(table.size()));
    const block_histogram counter(table, synced);
    for (unsigned i = threadIdx.x; i <= bins_; i += blockDim.x) {
      const Edge edge = given[i];
      if (!copy.empty()) copy[i] = edge;
      counter.add(entry_of_(edge), 1U << half_bits);
      counter.add(entry_of_(edge) + 1, 1U);
    }
    // The low half of an entry then counts the edges of earlier entries, and the high half its own too.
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
    for (bool open = true; open;) {
      open = false;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) {
        const unsigned middle = (first[i] + end[i]) / 2;
        // A search that has ended loads the first edge, which costs no bank conflict.
        const bool searching = first[i] < end[i];
        const bool reached = detail::at_most(edges_[searching ? middle : 0], samples[i]);
        first[i] = searching && reached ? middle + 1 : first[i];
        end[i] = reached ? end[i] : middle;
        open = open | (first[i] < end[i]);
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

template <class Edge, class Parts>
KERF_DETAIL_DEVICE binning_together<guided_edges<Edge>> guided(const edge_bins<Edge>& binner, edge_guide_plan /*plan*/,
                                                               unsigned first, unsigned bins, const Parts& parts) {
  const bool closed = bins_access::is_closed(binner) && first + bins == binner.size();
  return {guided_edges<Edge>(bins_access::edges(binner).subspan(first, size_t{bins} + 1), first, closed,
                             cuda::std::get<0>(parts), cuda::std::get<1>(parts), cuda::std::get<2>(parts))};
}

}  // namespace kerf::detail
