// Loading a tile from a range into the registers of a group's threads, and storing it.
#pragma once

#include <kerf/core/operators.cuh>
#include <kerf/group/collective.cuh>
#include <kerf/tile/aligned.cuh>
#include <kerf/tile/prefetch.cuh>
#include <kerf/tile/striped.cuh>
#include <kerf/tile/warp_transfer.cuh>

namespace kerf::detail {

struct fill_option;

/// One thread's place in a tile of `length` items, of which each thread has `Count`.
template <int Count>
struct tile_place {
  int rank;
  int length;

  /// How many of this thread's items exist. It may be more than `Count`, or negative.
  [[nodiscard]] KERF_DETAIL_DEVICE int present() const { return length - (rank * Count); }
  [[nodiscard]] KERF_DETAIL_DEVICE int warp_start() const { return (rank & -warp_size) * Count; }

  /// Whether the warp has 32 lanes, each with all its items. Collective.
  [[nodiscard]] KERF_DETAIL_DEVICE bool warp_is_whole() const {
    if (length < warp_size * Count) return false;  // as in every group that is only part of a warp
    // The lanes agree anyway. The vote shows that to the compiler, which would otherwise treat the caller's whole loop
    // as divergent, and spill registers. It also fails if lanes have returned, and the others then move their own
    // items.
    return __ballot_sync(all_lanes, static_cast<int>(warp_start() + (warp_size * Count) <= length)) == all_lanes;
  }
};

/// The same in a tile of whole, aligned vectors.
template <int Count>
struct aligned_place : tile_place<Count> {
  /// Whether this thread's word `i` exists. Then all of it does, so a load or a store needs a predicate and no branch.
  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE bool has_word(int i) const {
    return i * int{sizeof(word_of<sizeof(T) * Count>)} / int{sizeof(T)} < this->present();
  }
};

template <int Count, class Range, class Group, class... Options>
KERF_DETAIL_DEVICE auto place_in_tile(const Group& group, size_t size, const Options&... options) {
  const size_t most = detail::as_index(group.num_threads() * Count);
  constexpr bool aligned = is_aligned_span<plain<Range>> && !has_option<length_option, Options...>;
  return cuda::std::conditional_t<aligned, aligned_place<Count>, tile_place<Count>>{
      tile_place<Count>{group.thread_rank(), static_cast<int>(smaller(detail::length_within(size, options...), most))}};
}

/// The widest share of a thread that its warp shuffles. More would not fit in registers.
inline constexpr size_t most_shuffled_bytes = 512;

template <class T, int Count>
inline constexpr bool moves_by_warp = sizeof(T) * Count % 4 == 0 && sizeof(T) * Count <= most_shuffled_bytes;

/// Whether such a share is worth the shuffles. In shared memory they only cure bank conflicts, which short ones lack.
template <class T, int Count>
KERF_DETAIL_DEVICE bool gains_from_warp(const T* address, tile_place<Count> place) {
  return (sizeof(T) * Count >= line_bytes || !detail::is_shared(address)) && place.warp_is_whole();
}

/// This thread's items of the tile at `start`. `absent(i)` stands in for one that is past the end. Collective.
template <int Count, class T, bool ByWarp = moves_by_warp<T, Count>, class Absent = blank_item<T>>
KERF_DETAIL_DEVICE packed_items<T, Count> load_tile(const T* start, tile_place<Count> place, Absent absent = {}) {
  const T* own = start + (place.rank * Count);
  const bool aligned = detail::aligned_for_words<T, Count>(start);
  const bool direct = place.present() >= Count && aligned;
  if constexpr (ByWarp) {
    using transfer = warp_transfer<sizeof(T) * Count, alignof(T)>;
    if (transfer::transposes_loads && place.warp_is_whole())
      return {transfer::load(reinterpret_cast<const byte*>(own), place.rank)};
  }
  // The usual case is predicated loads and one branch that no thread takes, so a caller's inner loop stays in one
  // piece.
  auto values = detail::load_singly<Count>(own, 0, absent);
  if (direct) values = detail::load_packed<Count>(own);
  if (seldom(!aligned || detail::as_index(place.length) % Count != 0)) {
    if constexpr (ByWarp) {
      using transfer = warp_transfer<sizeof(T) * Count, alignof(T)>;
      if (!transfer::transposes_loads && !aligned && detail::gains_from_warp(start, place)) {
        return {transfer::load(reinterpret_cast<const byte*>(own), place.rank)};
      }
    }
    if (!direct && place.present() > 0) values = detail::load_singly<Count>(own, place.present(), absent);
  }
  return values;
}

template <int Count, class T, class Absent = blank_item<T>>
KERF_DETAIL_DEVICE packed_items<T, Count> load_tile(const T* start, aligned_place<Count> place, Absent absent = {}) {
  using word = word_of<sizeof(T) * Count>;
  constexpr int count = sizeof(T) * Count / sizeof(word);
  constexpr int units = packed_items<T, Count>::units / count;
  const auto* own = reinterpret_cast<const word*>(start) + detail::as_index(place.rank * count);
  auto values = detail::load_singly<Count>(start, 0, absent);
  KERF_DETAIL_UNROLL_WORDS(count)
  for (int i = 0; i < count; ++i) {
    if (!place.template has_word<T>(i)) continue;
    const auto loaded = detail::load_words<typename packed_items<T, Count>::unit, units>(own + i);
    KERF_DETAIL_UNROLL
    for (int part = 0; part < units; ++part) values.bits[(i * units) + part] = loaded[part];
  }
  return values;
}

/// As `load_tile`, for items that are to become `To`, in a range of `size`.
template <class To, int Count, class T, class Place>
KERF_DETAIL_DEVICE packed_items<T, Count> load_tile_for(const T* start, [[maybe_unused]] size_t size, Place place) {
  constexpr size_t bytes = sizeof(T) * Count;
  if constexpr (cuda::std::is_same_v<Place, tile_place<Count>> && alignof(T) < 4 && sizeof(To) > sizeof(T) &&
                bytes % 4 == 0 && bytes >= vector_bytes && bytes < line_bytes) {
    // A word may hold a neighbour's items. In shared memory, racecheck would take that for a race with its store.
    if (!detail::is_shared(start)) {
      // The last thread's last word may reach past the tile.
      const auto readable = static_cast<int>(smaller<size_t>(size, (max_block_size + 1) * Count));
      return detail::load_shifted<Count>(start, readable, place.rank * Count);
    }
  }
  return detail::load_tile<Count, T>(start, place);
}

/// The first `present` of `Count` values as `Out`.
template <class Out, int Count, class T>
KERF_DETAIL_DEVICE items<Out, Count> converted(const T* values, int present) {
  auto results = detail::blank<Out, Count>();
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    // A conversion of the user's own must not see an item that does not exist.
    if ((is_number<T> && is_number<Out>) || cuda::std::is_same_v<T, Out> || i < present) {
      results[i] = detail::convert<Out>(values[i]);
    }
  }
  return results;
}

/// Converts this thread's items, and stores those that the tile at `start` has. With `FewRegisters`, the warp helps
/// only at a misaligned address, and then in narrow words. That takes up to 20 registers fewer. Collective.
template <bool FewRegisters = false, class Out, int Count, class T>
KERF_DETAIL_DEVICE void store_tile(Out* start, tile_place<Count> place, const T* values) {
  Out* own = start + (place.rank * Count);
  const auto results = detail::converted<Out, Count>(values, place.present());
  if constexpr (moves_by_warp<Out, Count>) {
    constexpr size_t widest = sizeof(word_of<sizeof(Out) * Count>);
    using transfer = warp_transfer<sizeof(Out) * Count, alignof(Out),
                                   FewRegisters && alignof(Out) >= 4 ? smaller(alignof(Out), widest) : widest>;
    if (((transfer::transposes_stores && !FewRegisters) || seldom(!detail::aligned_for_words<Out, Count>(start))) &&
        detail::gains_from_warp(start, place)) {
      typename transfer::blocked bits;
      detail::copy_bits(bits, results);
      transfer::store(reinterpret_cast<byte*>(own), place.rank, bits);
      return;
    }
  }
  detail::store_items(own, results, place.present());
}

template <class Out, int Count, class T>
KERF_DETAIL_DEVICE void store_tile(Out* start, aligned_place<Count> place, const T* values) {
  using word = word_of<sizeof(Out) * Count>;
  constexpr int count = sizeof(Out) * Count / sizeof(word);
  auto* own = reinterpret_cast<word*>(start) + detail::as_index(place.rank * count);
  word words[count];
  detail::copy_bits(words, detail::converted<Out, Count>(values, place.present()));
  KERF_DETAIL_UNROLL_WORDS(count)
  for (int i = 0; i < count; ++i) {
    if (place.template has_word<Out>(i)) own[i] = words[i];
  }
}

/// Unpacks items that are to become `To`. Pairs of bfloat16 become floats here, by one instruction each. CUDA's
/// conversion takes two, and is assembly that the compiler cannot put off until the load has arrived.
template <class To, class T, int Count>
KERF_DETAIL_DEVICE auto unpacked_for(const packed_items<T, Count>& loaded) {
  if constexpr (is_one_of<T, __nv_bfloat16> && is_one_of<To, float> && Count % 2 == 0) {
    items<float, Count> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) {
      values[i] = detail::bits_as<float>(i % 2 == 0 ? loaded.bits[i / 2] << 16 : loaded.bits[i / 2] & 0xffff0000U);
    }
    return values;
  } else {
    return loaded.unpacked();
  }
}

template <class T>
KERF_DETAIL_DEVICE bool has_zero_bits(const T& x) {
  unsigned long long bits = 0;
  detail::copy_bits(bits, x);
  return sizeof(T) <= sizeof bits && bits == 0;
}

template <class Range, class Group, class In, class T, size_t Size, class... Options>
KERF_DETAIL_DEVICE int load_own(const Group& group, span<In> in, own_items<T, Size> own, const Options&... options) {
  takes<fill_option, length_option, prefetch_option, striped_option>::check(options...);
  static_assert(!cuda::std::is_const_v<T>, "kerf: load writes to the items, so they cannot be const");
  static_assert(is_copied_as_bytes<plain<In>>, "kerf: load takes a range of a trivially copyable type");
  constexpr int count = Size;
  if constexpr (is_aligned_span<plain<Range>>) detail::check_still_aligned(detail::as_plane(in));
  const auto place = detail::place_in_tile<count, Range>(group, in.size(), options...);
  detail::prefetch_ahead<count>(group, in, options...);
  const auto absent = [&]([[maybe_unused]] int i) {
    if constexpr (has_option<fill_option, Options...>) {
      return detail::as_item<T>(detail::option_value<fill_option>(options...));
    } else {
      return own.data[i];
    }
  };
  if constexpr (has_option<striped_option, Options...>) {
    const lane_place lanes = detail::place_in_warp(group);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) {
      const int index = lanes.striped_index<count>(i);
      own.data[i] = index < place.length ? detail::as_item<T>(in.data()[index]) : absent(i);
    }
  } else if constexpr (cuda::std::is_same_v<plain<In>, T>) {
    // This deals with absent items before the loaded ones are used. The thread then need not wait for this load before
    // it starts the next.
    const auto values = detail::load_tile(in.data(), place, absent).unpacked();
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) own.data[i] = values[i];
  } else {
    const auto values = detail::unpacked_for<T>(
        detail::load_tile_for<T, count, plain<In>>(in.data(), detail::length_within(in.size(), options...), place));
    bool blank_is_fill = false;
    if constexpr (has_option<fill_option, Options...> && is_number<T> && is_number<plain<In>>) {
      blank_is_fill = detail::has_zero_bits(absent(0)) && !is_one_of<__nv_fp8_e8m0, T, plain<In>>;  // it has no zero
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) {
      own.data[i] = blank_is_fill || i < place.present() ? detail::as_item<T>(values[i]) : absent(i);
    }
  }
  return place.length;
}

template <class Range, class Group, class T, size_t Size, class Out, class... Options>
KERF_DETAIL_DEVICE void store_own(const Group& group, own_items<T, Size> own, span<Out> out,
                                  const Options&... options) {
  takes<length_option, striped_option>::check(options...);
  static_assert(is_copied_as_bytes<Out>, "kerf: store takes a range of a trivially copyable type");
  constexpr int count = Size;
  if constexpr (is_aligned_span<plain<Range>>) detail::check_still_aligned(detail::as_plane(out));
  const auto place = detail::place_in_tile<count, Range>(group, out.size(), options...);
  if constexpr (has_option<striped_option, Options...>) {
    const lane_place lanes = detail::place_in_warp(group);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) {
      const int index = lanes.striped_index<count>(i);
      if (index < place.length) out.data()[index] = detail::convert<Out>(own.data[i]);
    }
  } else {
    detail::store_tile(out.data(), place, own.data);
  }
}

/// What follows is public, as a member of `kerf`. core/options.cuh says why it is declared here.
namespace without_adl {

/// Set the items that are past the end of the range to `x`.
template <class T>
__host__ __device__ constexpr detail::option<detail::fill_option, T> fill(T x) {
  return {x};
}

/// Loads the tile at the start of the range `in`: thread t gets `in[t * K]` onwards in `items`, a `T[K]` or a
/// `cuda::std::array<T, K>`. Gives how many items the tile has; those past the end are left alone.
/// Collective, and no barrier. Options: fill, length, prefetch, striped.
template <class Group, class In, class Items, class... Options, detail::if_group<Group> = 0>
KERF_DETAIL_DEVICE int load(const Group& group, In&& in, Items& items, Options... options) {
  static_assert(detail::is_own_items<Items>,
                "kerf: load takes a range, and then a thread's own T[K] or cuda::std::array");
  const auto threads = detail::as_group(group);
  return detail::load_own<In>(threads, detail::common_span(threads, in), detail::checked_own_items<false>(items),
                              options...);
}

template <class In, class Items, class... Options, detail::unless_group<In> = 0>
KERF_DETAIL_DEVICE int load(In&& in, Items& items, Options... options) {
  return kerf::load(this_block(), in, items, options...);
}

/// Stores the threads' `items` at the start of the range `out`, as many as it holds. Collective, and no barrier.
/// Options: length, striped.
template <class Group, class Items, class Out, class... Options, detail::if_group<Group> = 0>
KERF_DETAIL_DEVICE void store(const Group& group, const Items& items, Out&& out, Options... options) {
  static_assert(detail::is_own_items<Items>,
                "kerf: store takes a thread's own T[K] or cuda::std::array, and then a range");
  const auto threads = detail::as_group(group);
  detail::store_own<Out>(threads, detail::checked_own_items<true>(items), detail::output_span(threads, out),
                         options...);
}

template <class Items, class Out, class... Options, detail::unless_group<Items> = 0>
KERF_DETAIL_DEVICE void store(const Items& items, Out&& out, Options... options) {
  kerf::store(this_block(), items, out, options...);
}

}  // namespace without_adl
}  // namespace kerf::detail
