// The outputs of a sort by bin, in a kernel or on the device. A bin's *run* is its slots in the order, with padding.
#pragma once

#include <kerf/core/images.cuh>
#include <kerf/core/options.cuh>
#include <kerf/tile/striped.cuh>

namespace kerf {
namespace detail {

struct pad_option;
struct tile_bins_option;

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

/// The range of `tile_bins_to`, or an empty one at null.
template <class... Options>
__host__ __device__ span<unsigned> tile_bins_of(const Options&... options) {
  static_assert(has_option<pad_option, Options...> || !has_option<tile_bins_option, Options...>,
                "kerf: tile_bins_to needs kerf::pad_to, whose multiple is the size of a tile");
  return detail::option_or<tile_bins_option>(span<unsigned>{}, options...);
}

/// Finds where the runs start: an exclusive sum of the padded `total_of(bin)`. Gives the end of the last run.
/// The threads take a bin each, in turns. In each turn all of them call `visit(bin, total, start)`, also those that are
/// past the last bin, whose total is 0. Collective.
template <class Group, class Scan, class Total, class Visit>
KERF_DETAIL_DEVICE auto scan_runs(const Group& group, const Scan& scan, unsigned bins, run_padding padding,
                                  Total total_of, Visit visit) {
  using position = decltype(total_of(0U));
  position end = 0;
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = 0; first < bins; first += detail::as_index(group.num_threads())) {
    const unsigned bin = first + detail::as_index(group.thread_rank());
    const position total = bin < bins ? total_of(bin) : 0;
    const auto scanned = scan.exclusive(padding(total), kerf::init(end));
    end = scanned.total;
    visit(bin, total, scanned.value);
  }
  return end;
}

/// The outputs of a sort. `Order` is a pointer, or what `sink` gives.
template <class Order, class Offset>
struct sort_output {
  Order order;
  size_t capacity;
  Offset* offsets = nullptr;
  run_padding padding = {};
  unsigned* tile_bins = nullptr;  // or null, if they are not wanted

  /// `scan_runs`, which also writes the offsets and the padding, and calls `visit(bin, start)` for each bin. `writers`
  /// groups make the same call, and each writes its share. Collective. The indices may be written after the next
  /// barrier.
  template <class Group, class Scan, class Total, class Visit>
  KERF_DETAIL_DEVICE void write_runs(const Group& group, const Scan& scan, unsigned bins, unsigned writer,
                                     unsigned writers, Total total_of, Visit visit) const {
    using position = decltype(total_of(0U));
    // A group on its own fills every slot first, which is faster than finding the gaps. A sink gets each slot once.
    const bool fills_all = writers == 1 && !is_sink<Order>;
    // Only a power of two of the groups write, so that finding a bin's writer takes no division.
    const unsigned writer_mask = ~0U >> 1 >> (32 - bit_length(writers));
    const auto write_run = [&](unsigned bin, position total, position start) {
      if (bin < bins) visit(bin, start);
      if (writer >= bins) return;
      const bool writes = bin < bins && (bin & writer_mask) == writer;
      if (writes) set_offset(bin, start);
      if (fills_all) return;
      const bool fills = writes && size_t{start} + padding(total) <= capacity;
      fill(detail::place_in_warp(group), start + total, fills ? static_cast<unsigned>(padding(total) - total) : 0);
    };
    const position end = detail::scan_runs(group, scan, bins, padding, total_of, write_run);
    if (writer == 0 && group.thread_rank() == 0) set_offset(bins, end);
    const size_t filled = fills_all && padding.multiple > 1 ? smaller<size_t>(end, capacity) : 0;
    KERF_DETAIL_UNROLL_IF(true, 4)
    for (size_t slot = detail::as_index(group.thread_rank()); slot < filled;
         slot += detail::as_index(group.num_threads())) {
      set_filler(slot);
    }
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
        set_filler(start + i);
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

  KERF_DETAIL_DEVICE void set_filler(size_t place) const { set(place, static_cast<size_t>(padding.filler)); }

  KERF_DETAIL_DEVICE void set_offset(unsigned bin, size_t start) const { offsets[bin] = static_cast<Offset>(start); }

  /// Call this for each sample. The one at the first place of a padded tile writes that tile's bin.
  template <class Position>
  KERF_DETAIL_DEVICE void set_tile_bin(Position place, unsigned bin) const {
    if (tile_bins == nullptr) return;
    const unsigned size = padding.multiple;
    const Position tile = is_power_of_two(size) ? place >> (bit_length(size) - 1) : place / size;
    if (tile * size == place) tile_bins[tile] = bin;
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

/// With `pad_to(multiple, ...)`, the order is made of tiles of `multiple` slots, each of one bin. A sort then also
/// writes each tile's bin to this range of 32-bit integers.
template <class Bins>
__host__ __device__ detail::option<detail::tile_bins_option, detail::span<unsigned>> tile_bins_to(Bins&& bins) {
  using bin = detail::element_of<Bins>;
  static_assert(detail::can_be_kept<Bins>, "kerf: tile_bins_to keeps its range, so it cannot take a temporary owner");
  static_assert(cuda::std::is_same_v<bin, int> || cuda::std::is_same_v<bin, unsigned>,
                "kerf: tile_bins_to takes a range of int or unsigned that can be written");
  const auto all = detail::either_side_span(bins);
  return {{reinterpret_cast<unsigned*>(const_cast<detail::plain<bin>*>(all.data())), all.size()}};
}

}  // namespace kerf
