// How a warp moves its part of a tile between memory and registers, in aligned words at any address.
//
// In registers the words are *blocked*: each lane has `Count` neighbours. Accessed like that, one instruction would
// touch a small part of many cache lines, so the lanes first transpose them by shuffles. At a misaligned address each
// lane also shifts its bytes against its neighbour's. The bytes before the first aligned word and after the last make
// one word together, which the lanes access a unit each, so nothing outside the warp's part is touched.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/core/items.cuh>

namespace kerf::detail {

/// Moves each register of `window` down by `Step` places, if `condition` holds.
template <int Step, int Size>
KERF_DETAIL_DEVICE void move_down(items<unsigned, Size>& window, bool condition) {
  KERF_DETAIL_UNROLL
  for (int i = 0; i + Step < Size; ++i) {
    const unsigned later = window[i + Step];
    const unsigned own = window[i];
    window[i] = condition ? later : own;
  }
}

/// Moves the bytes of `window` down by `offset`, which is a multiple of `Alignment`, and less than the bytes of the
/// `Extra` registers at its end. Registers cannot be indexed, so they move in place, by one bit of the offset at a
/// time.
template <int Extra, size_t Alignment, int Size>
KERF_DETAIL_DEVICE items<unsigned, Size - Extra> shifted_down(items<unsigned, Size> window, unsigned offset) {
  if constexpr (Extra > 2 && Alignment <= 8) detail::move_down<2>(window, (offset & 8) != 0);
  if constexpr (Extra > 1 && Alignment <= 4) detail::move_down<1>(window, (offset & 4) != 0);
  items<unsigned, Size - Extra> values;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Size - Extra; ++i) {
    values[i] = Alignment < 4 ? __funnelshift_r(window[i], window[i + 1], 8 * offset) : window[i];
  }
  return values;
}

/// Loads a thread's `Count` items, which are `first` onwards of the `size` at `start`, and gives zeros for those past
/// the end. It reads the aligned words that hold the items, and shifts those. If a word reaches outside the range, the
/// thread loads its items singly instead, and waits for them. That is so for one or two threads at each end.
///
/// It has no shuffle and no branch on the address, so the compiler can put the caller's arithmetic between the loads
/// and the first use of an item. It is for loops that widen narrow items and are limited by arithmetic, such as Mamba's
/// selective scan over bfloat16 rows of an odd length. With warp_transfer, that is slower than with CUB.
template <int Count, class T>
KERF_DETAIL_DEVICE packed_items<T, Count> load_shifted(const T* start, int size, int first) {
  using word = word_of<sizeof(T) * Count>;
  constexpr int registers = sizeof(T) * Count / 4;
  constexpr int in_word = sizeof(word) / 4;
  auto offset = static_cast<unsigned>(address_of(start) % sizeof(word));
  const auto* aligned = reinterpret_cast<const unsigned*>(reinterpret_cast<const byte*>(start + first) - offset);
  const int room = static_cast<int>(offset) + ((size - first) * int{sizeof(T)});
  const bool inner = room >= 4 * (offset == 0 ? registers : registers + in_word) && (first > 0 || offset == 0);

  auto window = detail::blank<unsigned, registers + in_word>();
  KERF_DETAIL_UNROLL
  for (int i = 0; i <= registers; i += in_word) {
    if (!inner || (i == registers && offset == 0)) continue;
    const auto loaded = detail::load_words<unsigned, in_word>(aligned + i);
    KERF_DETAIL_UNROLL
    for (int part = 0; part < in_word; ++part) window[i + part] = loaded[part];
  }
  if (seldom(!inner && size > first)) {
    const auto some = detail::load_singly<Count>(start + first, size - first, blank_item<T>{});
    KERF_DETAIL_UNROLL
    for (int i = 0; i < registers; ++i) window[i] = some.bits[i];
  }
  if (!inner) offset = 0;

  return {detail::shifted_down<in_word, alignof(T)>(window, offset)};
}

/// For lanes that hold `Bytes` each, a multiple of 4, of a type that is aligned to `Alignment`. Words that are no wider
/// than that are never misaligned, so they take more instructions and fewer registers.
template <size_t Bytes, size_t Alignment, size_t WordBytes = sizeof(word_of<Bytes>)>
class warp_transfer {
  using word = word_of<WordBytes>;
  using unit = word_of<smaller<size_t>(Alignment, 4)>;
  static constexpr int count = Bytes / sizeof(word);
  static constexpr int in_word = sizeof(word) / 4;  // registers
  static constexpr int registers = Bytes / 4;

  // How many lanes transpose their words, as far as `count` has that factor. In bench/block/tiles.cu on an H100,
  // loads gained from it only where a lane holds a whole cache line, and shorter stores only needed to fill sectors.
  static constexpr int load_lanes = smaller(count & -count, Bytes >= line_bytes ? 8 : 1);
  static constexpr int store_lanes =
      smaller(count & -count, Bytes >= line_bytes ? 8 : sector_bytes / int{sizeof(word)});
  static constexpr bool rotates = count % 2 == 1 && count > 1 && count < warp_size;

 public:
  using blocked = items<unsigned, registers>;

  /// Whether lanes must work together even at an aligned address.
  static constexpr bool transposes_loads = load_lanes > 1;
  static constexpr bool transposes_stores = store_lanes > 1 || rotates;

  /// How far `address` is past the start of a word.
  KERF_DETAIL_DEVICE static unsigned misalignment(const void* address) {
    return Alignment >= sizeof(word) ? 0 : static_cast<unsigned>(address_of(address) % sizeof(word));
  }

  /// `own` is where this lane's bytes start. All 32 lanes call.
  KERF_DETAIL_DEVICE static blocked load(const byte* own, int rank) {
    const int lane = lane_of(rank);
    const unsigned offset = misalignment(own);
    assume(transposes_loads || offset != 0);
    const auto* words = reinterpret_cast<const word*>(own - offset);
    __syncwarp();  // a lane reads what another may have stored
    blocked values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) {
      // The first word of lane 0 may start before the range. Another stands in for it, until load_edges replaces that.
      const int place = i == 0 && lane == 0 && offset != 0 ? 1 : transposed_place<load_lanes>(lane, i);
      put(values, i, detail::load_words<unsigned, in_word>(words + place));
    }
    if (offset != 0) load_edges(values, own, offset, lane);
    transpose<load_lanes>(values, lane);
    if (offset == 0) return values;
    items<unsigned, registers + in_word> window;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < registers + in_word; ++i) {
      window[i] = i < registers ? values[i] : __shfl_sync(all_lanes, values[i - registers], lane + 1);
    }
    return detail::shifted_down<in_word, Alignment>(window, offset);
  }

  KERF_DETAIL_DEVICE static void store(byte* own, int rank, blocked values) {
    const int lane = lane_of(rank);
    const unsigned offset = misalignment(own);
    auto* words = reinterpret_cast<word*>(own - offset);
    __syncwarp();  // a lane overwrites what another may have loaded
    if (offset != 0) {
      items<unsigned, registers + in_word> window;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < registers + in_word; ++i) {
        window[i] = i >= in_word ? values[i - in_word]
                                 : __shfl_sync(all_lanes, values[registers - in_word + i], lane + warp_size - 1);
      }
      values = detail::shifted_down<in_word, Alignment>(window, unsigned{sizeof(word)} - offset);
      store_edges(values, own, offset, lane);
    }
    if constexpr (rotates) {
      stripe(values, lane);
    } else {
      transpose<store_lanes>(values, lane);
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) {
      const int place = rotates ? (i * warp_size) - (lane * (count - 1)) : transposed_place<store_lanes>(lane, i);
      if (i > 0 || lane > 0 || offset == 0) detail::store_words(words + place, get(values, i));
    }
    __syncwarp();  // and what it stored may be loaded by another
  }

 private:
  static constexpr int units = sizeof(word) / sizeof(unit);
  static constexpr int in_register = 4 / sizeof(unit);

  /// Hidden from the compiler, which would otherwise work out all that depends on it before the caller's loop, and keep
  /// that in registers even where the loop never comes here.
  KERF_DETAIL_DEVICE static int lane_of(int rank) {
    return static_cast<int>(kept_in_register(as_index(rank)) % warp_size);
  }

  KERF_DETAIL_DEVICE static items<unsigned, in_word> get(const blocked& values, int i) {
    items<unsigned, in_word> one;
    KERF_DETAIL_UNROLL
    for (int part = 0; part < in_word; ++part) one[part] = values[(i * in_word) + part];
    return one;
  }

  KERF_DETAIL_DEVICE static void put(blocked& values, int i, const items<unsigned, in_word>& one) {
    KERF_DETAIL_UNROLL
    for (int part = 0; part < in_word; ++part) values[(i * in_word) + part] = one[part];
  }

  /// Where this lane's unit of the edge word is, in bytes from its own: after the last aligned word, or before the
  /// first.
  KERF_DETAIL_DEVICE static int edge_place(unsigned offset, int lane) {
    const int place = ((lane & (units - 1)) * int{sizeof(unit)}) - static_cast<int>(offset);
    return (place < 0 ? place + (warp_size * int{Bytes}) : place) - (lane * int{Bytes});
  }

  /// Makes the edge word the first word of lane 0. Lane 31 takes that for the word which follows its own.
  KERF_DETAIL_DEVICE static void load_edges(blocked& values, const byte* own, unsigned offset, int lane) {
    unsigned bits = *reinterpret_cast<const unit*>(own + edge_place(offset, lane));
    bits <<= 8 * int{sizeof(unit)} * (lane & (in_register - 1));
    KERF_DETAIL_UNROLL
    for (int distance = 1; distance < in_register; distance *= 2) bits |= __shfl_xor_sync(all_lanes, bits, distance);
    KERF_DETAIL_UNROLL
    for (int part = 0; part < in_word; ++part) {
      const unsigned joined = part == 0 ? bits : __shfl_sync(all_lanes, bits, part * in_register);
      if (lane == 0) values[part] = joined;
    }
  }

  KERF_DETAIL_DEVICE static void store_edges(const blocked& values, byte* own, unsigned offset, int lane) {
    unsigned bits = 0;
    KERF_DETAIL_UNROLL
    for (int part = 0; part < in_word; ++part) {
      const unsigned joined = __shfl_sync(all_lanes, values[part], 0);
      if (lane >= part * in_register) bits = joined;
    }
    bits >>= 8 * int{sizeof(unit)} * (lane & (in_register - 1));
    if (lane < units) *reinterpret_cast<unit*>(own + edge_place(offset, lane)) = static_cast<unit>(bits);
  }

  /// The word that a lane has as its `i`th after `transpose`, counted from its own first.
  template <int Lanes>
  KERF_DETAIL_DEVICE static int transposed_place(int lane, int i) {
    return ((i % Lanes) * count) + (i - (i % Lanes)) - ((lane & (Lanes - 1)) * (count - 1));
  }

  /// Transposes squares of `Lanes` lanes by `Lanes` words, with a butterfly. It is its own inverse.
  template <int Lanes>
  KERF_DETAIL_DEVICE static void transpose(blocked& values, int lane) {
    KERF_DETAIL_UNROLL
    for (int distance = 1; distance < Lanes; distance *= 2) {
      const bool upper = (lane & distance) != 0;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < registers; ++i) {
        if (((i / in_word) & distance) != 0) continue;
        const int partner = i + (distance * in_word);
        const unsigned got = __shfl_xor_sync(all_lanes, upper ? values[i] : values[partner], distance);
        values[i] = upper ? got : values[i];
        values[partner] = upper ? values[partner] : got;
      }
    }
  }

  /// For an odd count: transposes from blocked to striped order, in which word i of a lane is word 32 * i + lane.
  /// An odd count has no factor in common with 32, so a lane needs exactly one of the lanes' first words, one of their
  /// second, and so on. They arrive in rotated order.
  KERF_DETAIL_DEVICE static void stripe(blocked& values, int lane) {
    constexpr unsigned inverse = inverse_of_warp_size();
    const unsigned rotation = as_index(lane) * inverse % count;
    blocked arrived;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) {
      const unsigned slot = (as_index(i) + count - rotation) % count;
      const auto source = static_cast<int>(((slot * warp_size) + as_index(lane)) / count);
      auto one = get(values, i * warp_size % count);
      KERF_DETAIL_UNROLL
      for (int part = 0; part < in_word; ++part) one[part] = __shfl_sync(all_lanes, one[part], source);
      put(arrived, i, one);
    }
    KERF_DETAIL_UNROLL
    for (int step = 1; step < count; step *= 2) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < registers; ++i) {
        values[i] = (rotation & as_index(step)) != 0 ? arrived[(i + (step * in_word)) % registers] : arrived[i];
      }
      arrived = values;
    }
  }

  /// The number whose product with 32 is 1, modulo `count`.
  __host__ __device__ static constexpr unsigned inverse_of_warp_size() {
    unsigned inverse = 1;
    while (inverse * warp_size % count != 1) ++inverse;
    return inverse;
  }
};

}  // namespace kerf::detail
