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

/// Loads a thread's `Count` items, which are `first` onwards of the `size` at `start`, and gives zeros for those past
/// the end. It reads the aligned words that hold the items, and shifts those. If a word reaches outside the range, the
/// thread loads its items singly instead, and waits for them. That is so for one or two threads at each end.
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

  if constexpr (in_word > 2) detail::move_down<2>(window, (offset & 8) != 0);
  if constexpr (in_word > 1) detail::move_down<1>(window, (offset & 4) != 0);
  packed_items<T, Count> values;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < registers; ++i) values.bits[i] = __funnelshift_r(window[i], window[i + 1], 8 * offset);
  return values;
}

}  // namespace kerf::detail
