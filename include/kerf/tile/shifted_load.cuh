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

/// Loads the first `present` of the `Count` items at `own`, and gives zeros for the others. It reads the aligned words
/// that hold the items, and shifts those. The first and the last lane of a warp read their outer words in parts, so
/// nothing is touched outside the warp's items.
template <int Count, class T>
KERF_DETAIL_DEVICE packed_items<T, Count> load_shifted(const T* own, int present, int lane) {
  using unit = word_of<alignof(T)>;
  constexpr int registers = sizeof(T) * Count / 4;
  constexpr int in_word = sizeof(word_of<sizeof(T) * Count>) / 4;
  auto offset = static_cast<unsigned>(address_of(own) % (4 * in_word));
  const auto* aligned = reinterpret_cast<const unsigned*>(reinterpret_cast<const byte*>(own) - offset);
  const bool whole = present >= Count;
  const bool first = whole && lane == 0 && offset != 0;
  const bool last = whole && (lane == warp_size - 1 || present < 2 * Count);

  auto window = detail::blank<unsigned, registers + in_word>();
  KERF_DETAIL_UNROLL
  for (int i = 0; i <= registers; i += in_word) {
    if (!whole || (i == 0 && first) || (i == registers && (last || offset == 0))) continue;
    const auto word = detail::load_words<unsigned, in_word>(aligned + i);
    KERF_DETAIL_UNROLL
    for (int part = 0; part < in_word; ++part) window[i + part] = word[part];
  }
  KERF_DETAIL_UNROLL
  for (int part = 1; part < in_word; ++part) {
    if (first && offset <= 4 * as_index(part)) window[part] = aligned[part];
    if (last && offset >= 4 * as_index(part)) window[registers + part - 1] = aligned[registers + part - 1];
  }

  // Up to three bytes at each end are left, which share a register with bytes that are not to be read.
  const auto* units = reinterpret_cast<const unit*>(own);
  constexpr int in_register = 4 / sizeof(unit);
  unsigned head = 0;
  unsigned tail = 0;
  KERF_DETAIL_UNROLL
  for (int i = 1; i < in_register; ++i) {
    const auto bytes = static_cast<unsigned>(i * sizeof(unit));
    if (first && (0U - offset) % 4 >= bytes) head |= unsigned{units[i - 1]} << (8 * (bytes - sizeof(unit)));
    if (last && offset % 4 >= bytes) tail |= unsigned{units[(registers * in_register) - i]} << (32 - (8 * bytes));
  }

  // The one thread with some of its items loads them singly, and waits for them.
  if (seldom(present > 0 && !whole)) {
    const auto some = detail::load_singly<Count>(own, present, blank_item<T>{});
    KERF_DETAIL_UNROLL
    for (int i = 0; i < registers; ++i) window[i] = some.bits[i];
  }
  if (!whole) offset = 0;

  if constexpr (in_word > 2) detail::move_down<2>(window, (offset & 8) != 0);
  if constexpr (in_word > 1) detail::move_down<1>(window, (offset & 4) != 0);
  packed_items<T, Count> values;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < registers; ++i) values.bits[i] = __funnelshift_r(window[i], window[i + 1], 8 * offset);
  values.bits[0] |= head;
  values.bits[registers - 1] |= tail;
  return values;
}

}  // namespace kerf::detail
