// The outputs of a sort by bin, in a kernel or on the device. A bin's *run* is its slots in the order, with padding.
#pragma once

#include <kerf/core/options.cuh>
#include <kerf/tile/striped.cuh>

namespace kerf {
namespace detail {

struct pad_option;

/// The largest value of an output's element type.
template <class Index>
__host__ __device__ constexpr size_t largest_index() {
  static_assert(cuda::std::is_integral_v<Index> && !cuda::std::is_same_v<plain<Index>, bool> && sizeof(Index) <= 8,
                "kerf: the order and the offsets of a sort must be integers");
  static_assert(!cuda::std::is_const_v<Index>, "kerf: the order and the offsets of a sort cannot be const");
  return largest_integer<Index>;
}

/// What `pad_to` holds.
struct run_padding {
  static constexpr unsigned most = 0x7fffffff;

  unsigned multiple = 1;
  long long filler = 0;

  [[nodiscard]] __host__ __device__ constexpr bool valid() const { return multiple > 0 && multiple <= most; }

  /// Whether an `Index` holds the filler. An unsigned one also takes a negative filler, which wraps.
  template <class Index>
  [[nodiscard]] __host__ __device__ constexpr bool fits() const {
    constexpr long long half = 1LL << ((8 * smaller<size_t>(sizeof(Index), 4)) - 1);
    return sizeof(Index) == 8 || (filler >= -half && filler < (cuda::std::is_signed_v<Index> ? half : 2 * half));
  }

  /// Whether the filler means "no sample" (it is negative, or the largest `Index`), but would be stored with the same
  /// bits as the index of one of `samples`. Any other filler is allowed to equal an index.
  template <class Index>
  [[nodiscard]] __host__ __device__ constexpr bool looks_like_index(size_t samples) const {
    const auto stored = static_cast<size_t>(static_cast<Index>(filler));
    return multiple > 1 && stored < samples && (filler < 0 || stored == largest_integer<Index>);
  }

  /// `count`, rounded up to the multiple.
  template <class Count>
  __host__ __device__ constexpr Count operator()(Count count) const {
    const Count over = is_power_of_two(multiple) ? count & (multiple - 1) : count % multiple;
    return over == 0 ? count : count + (multiple - over);
  }

  /// The longest order that `samples` can make: one sample opens each bin, and the rest fill whole multiples.
  [[nodiscard]] __host__ __device__ constexpr size_t longest_order(size_t samples, size_t bins) const {
    const size_t opened = smaller(samples, bins);
    return multiple == 1 ? samples : (opened + ((samples - opened) / multiple)) * multiple;
  }
};

/// The outputs of a sort. `Order` is a pointer, or what `sink` gives.
template <class Order, class Offset>
struct sort_output {
  Order order;
  size_t capacity;
  Offset* offsets;  // or null, if they are not wanted
  run_padding padding;

  /// An exclusive sum of the padded `total_of(bin)`. Calls `visit(bin, start)` for each bin, and gives the end of the
  /// last. `writers` groups make the same call, and each writes its share of the offsets and of the padding.
  /// Collective. The indices may be written after the next barrier.
  template <class Group, class Scan, class Total, class Visit>
  KERF_DETAIL_DEVICE auto scan_bins(const Group& group, const Scan& scan, unsigned bins, unsigned writer,
                                    unsigned writers, Total total_of, Visit visit) const {
    using position = decltype(total_of(0U));
    const unsigned rank = detail::as_index(group.thread_rank());
    const unsigned threads = detail::as_index(group.num_threads());
    // A group on its own fills every slot first, which is faster than finding the gaps. A sink gets each slot once.
    const bool fills_all = writers == 1 && !is_sink<Order>;
    // Only a power of two of the groups write, so that finding a bin's writer takes no division.
    const unsigned writer_mask = ~0U >> 1 >> (32 - bit_length(writers));
    position end = 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned first = 0; first < bins; first += threads) {
      const unsigned bin = first + rank;
      const position total = bin < bins ? total_of(bin) : 0;
      const position padded = padding(total);
      const auto scanned = scan.exclusive(padded, kerf::init(end));
      end = scanned.total;
      if (bin < bins) visit(bin, scanned.value);
      if (offsets == nullptr || writer >= bins) continue;
      const bool writes = bin < bins && (bin & writer_mask) == writer;
      if (writes) offsets[bin] = static_cast<Offset>(scanned.value);
      if (fills_all) continue;
      const bool fills = writes && size_t{scanned.value} + padded <= capacity;
      fill(detail::place_in_warp(group), scanned.value + total, fills ? static_cast<unsigned>(padded - total) : 0);
    }
    if (offsets != nullptr && writer == 0 && rank == 0) offsets[bins] = static_cast<Offset>(end);
    const size_t filled = fills_all && padding.multiple > 1 ? smaller<size_t>(end, capacity) : 0;
    KERF_DETAIL_UNROLL_IF(true, 4)
    for (size_t slot = rank; slot < filled; slot += threads) set(slot, static_cast<size_t>(padding.filler));
    return end;
  }

  /// Writes the filler to `length` slots from `first` on, for each lane in turn. The whole warp calls it, and shares
  /// the work for each lane.
  template <class Position>
  KERF_DETAIL_DEVICE void fill(lane_place place, Position first, unsigned length) const {
    KERF_DETAIL_NO_UNROLL
    for (unsigned waiting = __ballot_sync(all_lanes, length > 0); waiting != 0; waiting &= waiting - 1) {
      const int lane = __ffs(static_cast<int>(waiting)) - 1;
      const size_t start = __shfl_sync(all_lanes, first, lane);
      const unsigned count = __shfl_sync(all_lanes, length, lane);
      KERF_DETAIL_NO_UNROLL
      for (unsigned i = as_index(place.lane); i < count; i += as_index(place.lanes)) {
        set(start + i, static_cast<size_t>(padding.filler));
      }
    }
  }

  /// Keeps `place` inside the order. A binner that is not pure could give a place that was never counted.
  template <class Position>
  [[nodiscard]] KERF_DETAIL_DEVICE Position clamped(Position place) const {
    return smaller(place, static_cast<Position>(capacity - 1));
  }

  KERF_DETAIL_DEVICE void set(size_t place, size_t index) const {
    if constexpr (is_sink<Order>) {
      order.function(place, index);
    } else {
      order[place] = static_cast<plain<decltype(*order)>>(index);
    }
  }
};

}  // namespace detail

/// A sort by bin rounds the length of each bin's run up to a multiple of `multiple`, and fills the rest with `filler`.
template <class Multiple, class Filler>
__host__ __device__ constexpr detail::option<detail::pad_option, detail::run_padding> pad_to(Multiple multiple,
                                                                                             Filler filler) {
  static_assert(detail::is_integer<Multiple> && detail::is_integer<Filler>, "kerf: pad_to takes two integers");
  return {{detail::saturated_count(multiple), static_cast<long long>(filler)}};
}

}  // namespace kerf
