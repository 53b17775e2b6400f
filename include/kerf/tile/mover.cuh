// The one loop that moves words between global and shared memory. Its callers only say which word goes where:
//
//   warp_words  a warp's rows of a staged tile
//   staging     a staged tile of columns, or of rows with lengths of their own
//   rectangle   a rectangle of an image, which keeps its order in shared memory
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/core/items.cuh>

namespace kerf::detail {

/// Where a word is in both memories, if it exists. It is loaded if `Word` is const, and otherwise stored.
template <class Word>
struct word_place {
  using word = Word;

  Word* global;
  plain<Word>* shared;
  bool exists;

  [[nodiscard]] KERF_DETAIL_DEVICE const Word* source() const { return cuda::std::is_const_v<Word> ? global : shared; }
  [[nodiscard]] KERF_DETAIL_DEVICE plain<Word>* target() const {
    if constexpr (cuda::std::is_const_v<Word>) {
      return shared;
    } else {
      return global;
    }
  }
};

/// `Word`, const if `T` is.
template <class T, class Word>
using const_as = cuda::std::conditional_t<cuda::std::is_const_v<T>, const Word, Word>;

/// Whether a thread must wait for a load of such a word. It then needs many in flight at once.
template <class Word>
inline constexpr bool is_waited_for =
    cuda::std::is_const_v<Word> && !(copies_in_background<plain<Word>> && sizeof(Word) == alignof(Word));

/// Moves the words at `locate(0)` to `locate(Count - 1)`, in that order and all in flight at once. Loaded words have
/// arrived after this thread's next `await_copies`. With `Streaming`, stored words are marked to leave L2 first, so
/// that they do not push out prefetched input.
template <int Count, bool Streaming, class Locate>
KERF_DETAIL_DEVICE void move_words(Locate locate) {
  using word = typename decltype(locate(0))::word;
  constexpr bool loads = cuda::std::is_const_v<word>;
  if constexpr (loads ? !is_waited_for<word> : Streaming) {
    KERF_DETAIL_UNROLL_WORDS(Count)
    for (int i = 0; i < Count; ++i) {
      const auto at = locate(i);
      if (!at.exists) continue;
      if constexpr (loads) {
        detail::start_copy(at.shared, at.global);
      } else {
        detail::store_streaming(at.global, *at.shared);
      }
    }
  } else {
    // All reads come first. The compiler cannot reorder plain accesses itself, since they might alias.
    plain<word> held[Count] = {};
    KERF_DETAIL_UNROLL_WORDS(Count)
    for (int i = 0; i < Count; ++i) {
      if (const auto at = locate(i); at.exists) held[i] = *at.source();
    }
    KERF_DETAIL_UNROLL_WORDS(Count)
    for (int i = 0; i < Count; ++i) {
      if (const auto at = locate(i); at.exists) *at.target() = held[i];
    }
  }
}

}  // namespace kerf::detail
