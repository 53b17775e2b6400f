// A thread's load of narrow items from any address, with no shuffle and no branch on the address. It does not
// wait for memory, so the compiler can put the caller's arithmetic between the loads and the first use of an item.
//
// It is for loops that widen their items and are limited by arithmetic, such as Mamba's selective scan over bfloat16
// rows of an odd length. With the branches and shuffles of warp_transfer, that is slower than with CUB.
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

/// Bytes `from` to `to` of the register at `address`, in units of `T`'s alignment. Its other bytes are zeros.
template <class T>
KERF_DETAIL_DEVICE unsigned load_part_of_register(const unsigned* address, unsigned from, unsigned to) {
  using unit = word_of<alignof(T)>;
  unsigned bits = 0;
  KERF_DETAIL_UNROLL
  for (unsigned at = 0; at < 4; at += sizeof(unit)) {
    if (at >= from && at < to) bits |= unsigned{reinterpret_cast<const unit*>(address)[at / sizeof(unit)]} << (8 * at);
  }
  return bits;
}

/// Loads the bytes of a word from `offset` on.
template <class T, int Registers>
KERF_DETAIL_DEVICE void load_word_from(unsigned* word, const unsigned* address, unsigned offset) {
  const unsigned part = detail::load_part_of_register<T>(address + (offset / 4), offset % 4, 4);
  KERF_DETAIL_UNROLL
  for (unsigned i = 0; i < Registers; ++i) word[i] = 4 * i > offset ? address[i] : part;
}

/// Loads those before `offset`.
template <class T, int Registers>
KERF_DETAIL_DEVICE void load_word_until(unsigned* word, const unsigned* address, unsigned offset) {
  const unsigned part = detail::load_part_of_register<T>(address + (offset / 4), 0, offset % 4);
  KERF_DETAIL_UNROLL
  for (unsigned i = 0; i < Registers; ++i) word[i] = 4 * (i + 1) <= offset && i + 1 < Registers ? address[i] : part;
}

/// Loads the first `present` of the `Count` items at `own`, and gives zeros for the others. It reads the aligned words
/// that hold the items, and shifts those. Only the threads at the two ends of a tile take a branch, in which they read
/// narrower words and wait for them. So nothing outside the tile is touched.
template <int Count, class T>
KERF_DETAIL_DEVICE packed_items<T, Count> load_shifted(const T* own, int present, bool starts_tile) {
  constexpr int registers = sizeof(T) * Count / 4;
  constexpr int in_word = sizeof(word_of<sizeof(T) * Count>) / 4;
  const bool whole = present >= Count;
  const unsigned offset = whole ? static_cast<unsigned>(address_of(own) % (4 * in_word)) : 0;
  const auto* aligned = reinterpret_cast<const unsigned*>(reinterpret_cast<const byte*>(own) - offset);
  const bool cuts_first = offset != 0 && starts_tile;
  const bool cuts_last = offset != 0 && present < 2 * Count;

  auto window = detail::blank<unsigned, registers + in_word>();
  KERF_DETAIL_UNROLL
  for (int i = 0; i <= registers; i += in_word) {
    if (!whole || (i == 0 && cuts_first) || (i == registers && (offset == 0 || cuts_last))) continue;
    const auto word = detail::load_words<unsigned, in_word>(aligned + i);
    KERF_DETAIL_UNROLL
    for (int part = 0; part < in_word; ++part) window[i + part] = word[part];
  }
  if (seldom(cuts_first || cuts_last || (present > 0 && !whole))) {
    if (cuts_first) detail::load_word_from<T, in_word>(&window[0], aligned, offset);
    if (cuts_last) detail::load_word_until<T, in_word>(&window[registers], aligned + registers, offset);
    if (!whole) {
      const auto some = detail::load_singly<Count>(own, present, blank_item<T>{});
      KERF_DETAIL_UNROLL
      for (int i = 0; i < registers; ++i) window[i] = some.bits[i];
    }
  }

  if constexpr (in_word > 2) detail::move_down<2>(window, (offset & 8) != 0);
  if constexpr (in_word > 1) detail::move_down<1>(window, (offset & 4) != 0);
  KERF_DETAIL_UNROLL
  for (int i = 0; i < registers; ++i) window[i] = __funnelshift_r(window[i], window[i + 1], 8 * offset);
  packed_items<T, Count> values;
  detail::copy_bits(values, window);
  return values;
}

}  // namespace kerf::detail
