// Scores as keys: unsigned integers in which the best score is the least, and scores that tie are equal.
#pragma once

#include <kerf/arch/floats.cuh>
#include <kerf/arch/registers.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>

namespace kerf::detail {

/// The type in which a number is compared. Narrow floats whose bits kerf does not know are compared as floats.
template <class T>
using score_for = cuda::std::conditional_t<is_narrow_float<T> && !is_one_of<T, __half, __nv_bfloat16>, float,
                                           cuda::std::conditional_t<is_one_of<T, bool>, unsigned char, T>>;

/// Maps scores to unsigned integers of the same order. -0 equals +0, and all NaNs follow +infinity.
template <class Score>
struct ascending {
  static_assert(is_number<Score> && sizeof(Score) <= 8,
                "kerf: scores must be integers or floats of up to 64 bits; kerf::transform can make them from items");
  using key = cuda::std::conditional_t<sizeof(Score) == 8, unsigned long long, unsigned>;
  using bits = cuda::std::conditional_t<sizeof(Score) == 8, key, word_of<sizeof(Score)>>;

  static constexpr bool is_float = !cuda::std::is_integral_v<Score>;
  static constexpr int width = 8 * sizeof(Score);
  static constexpr key middle = key{1} << (width - 1);  // the sign bit, and the key of a signed 0
  static constexpr key all_ones = middle + (middle - 1);
  static constexpr int exponent_bits = is_one_of<Score, __half> ? 5 : is_one_of<Score, double> ? 11 : 8;
  static constexpr key infinity = is_float ? middle - (middle >> exponent_bits) : 0;  // its bits
  static constexpr key lowest = is_float ? middle - infinity : 0;
  static constexpr key highest = is_float ? middle + infinity + 1 : all_ones;

  KERF_DETAIL_DEVICE static key bits_of(Score x) { return detail::bits_as<bits>(x); }
  KERF_DETAIL_DEVICE static key key_of(Score x) { return key_of_bits(bits_of(x)); }

  KERF_DETAIL_DEVICE static key key_of_bits(key given) {
    if constexpr (is_float) {
      constexpr int past_sign = (8 * sizeof(key)) - width + 1;
      const key of_number = given < middle ? middle + given : middle + (middle - given);
      return given << past_sign > infinity << past_sign ? highest : of_number;
    } else {
      return cuda::std::is_signed_v<Score> ? given ^ middle : given;
    }
  }

  KERF_DETAIL_DEVICE static Score score_of(key x) {
    const key given = is_float && x < middle ? middle + (middle - x) : x ^ middle;
    return detail::bits_as<Score>(static_cast<bits>(is_float || cuda::std::is_signed_v<Score> ? given : x));
  }

  /// Whether only one pattern of bits has this key.
  KERF_DETAIL_DEVICE static bool is_exact(key x) { return !is_float || (x != middle && x != highest); }

  /// `key_of(x) <= key_of(edge)` in one instruction, for an `edge` that is no NaN.
  KERF_DETAIL_DEVICE static bool at_most(Score x, Score edge) {
    if constexpr (is_float && sizeof(Score) <= 4) {
      return float_at_most(detail::unpacked(x), detail::unpacked(edge));
    } else {
      return x <= edge;
    }
  }
};

/// Keys for scores that are only compared, never cut into digits. Those of floats take half the instructions of
/// `ascending`, which keeps its keys dense.
template <class Score>
struct compared_keys {
  using key = typename ascending<Score>::key;
  static constexpr bool as_float = ascending<Score>::is_float && sizeof(Score) <= 4;
  static constexpr unsigned sign = 1U << 31;

  bool largest;

  [[nodiscard]] KERF_DETAIL_DEVICE key key_of(Score x) const {
    if constexpr (as_float) {
      // An ascending key has the sign of a positive float inverted, and all bits of a negative one.
      const unsigned bits = canonical_bits(detail::unpacked(x));
      return bits ^ multiply_add(bits >> 31, flipped(~0U) - flipped(sign), flipped(sign));
    } else {
      return flipped(ascending<Score>::key_of(x));
    }
  }

  /// A zero comes back as +0, and a NaN as some NaN.
  [[nodiscard]] KERF_DETAIL_DEVICE Score score_of(key x) const {
    if constexpr (as_float) {
      return detail::convert<Score>(detail::bits_as<float>(flipped(x) >= sign ? flipped(x) ^ sign : ~flipped(x)));
    } else {
      return ascending<Score>::score_of(flipped(x));
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE key flipped(key x) const { return x ^ (largest ? ~key{0} : 0); }
};

/// A key with its index. The least entry wins. No two of a row are equal, so ties need no further rule.
template <class Key>
struct entry {
  Key key;
  unsigned index;

  KERF_DETAIL_DEVICE static entry worst() { return {~Key{0}, ~0U}; }

  KERF_DETAIL_DEVICE bool operator<(const entry& other) const {
    if constexpr (sizeof(Key) == 4) {
      using both = unsigned long long;
      return ((both{key} << 32) | index) < ((both{other.key} << 32) | other.index);
    } else {
      return key < other.key || (key == other.key && index < other.index);
    }
  }
};

/// An entry as shared memory stores it, with no padding.
template <class Key>
struct alignas(sizeof(Key) == 4 ? 8 : 4) stored_entry {
  unsigned words[(sizeof(Key) / sizeof(unsigned)) + 1];

  KERF_DETAIL_DEVICE void set(entry<Key> x) {
    if constexpr (sizeof(Key) == 4) {
      *this = {{x.key, x.index}};
    } else {
      *this = {{static_cast<unsigned>(x.key), static_cast<unsigned>(x.key >> 32), x.index}};
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> get() const {
    if constexpr (sizeof(Key) == 4) {
      return {words[0], words[1]};
    } else {
      return {(Key{words[1]} << 32) | words[0], words[2]};
    }
  }
};

/// An item's score. A selection asks for it in several places, and must get the same bits in each, so this is never
/// inlined. Otherwise the compiler could fuse a different product of `a * x + b * y` in each place.
template <class Score, class Transform, class Item>
__device__ __noinline__ Score transformed_score(Transform transform, const Item x) {
  return detail::convert<Score>(transform(x));
}

/// The items that a selection reads, and how they become keys.
template <class Element, class Transform>
struct score_row {
  static constexpr bool in_memory = !is_from_generator<Element>;
  using item = item_of<Element>;
  using given_score = plain<decltype(cuda::std::declval<Transform&>()(cuda::std::declval<const item&>()))>;
  using score = score_for<given_score>;
  using order = ascending<score>;
  using key = typename order::key;

  pointer_to<Element> data;
  size_t size;
  size_t stride;
  mutable Transform transform;
  bool largest;

  KERF_DETAIL_DEVICE decltype(auto) operator[](size_t i) const { return data[i * stride]; }

  [[nodiscard]] KERF_DETAIL_DEVICE score score_of(const item& x) const {
    if constexpr (cuda::std::is_same_v<Transform, unchanged>) {
      return detail::convert<score>(transform(x));
    } else {
      return detail::transformed_score<score>(transform, x);
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE key key_of(const item& x) const { return flipped(order::key_of(score_of(x))); }

  /// Another key of the same order and width, for a caller that never turns it back into a score.
  [[nodiscard]] KERF_DETAIL_DEVICE key quick_key_of(const item& x) const {
    if constexpr (cuda::std::is_same_v<score, float>) {
      return compared_keys<float>{largest}.key_of(score_of(x));
    } else {
      return key_of(x);
    }
  }

  /// `key_of` in two steps. The first takes no instruction, so the filter leaves the second until its loop is done.
  [[nodiscard]] KERF_DETAIL_DEVICE key bits_of(const item& x) const { return order::bits_of(score_of(x)); }
  [[nodiscard]] KERF_DETAIL_DEVICE key key_of_bits(key bits) const { return flipped(order::key_of_bits(bits)); }

  /// Turns an ascending key into one of this row, and back.
  [[nodiscard]] KERF_DETAIL_DEVICE key flipped(key x) const { return x ^ (largest ? order::all_ones : 0); }

  /// The score at `i`, whose key is `known`. Only a zero or a NaN is read again, because its key has lost some bits.
  [[nodiscard]] KERF_DETAIL_DEVICE score score_at(size_t i, key known) const {
    return order::is_exact(flipped(known)) ? order::score_of(flipped(known)) : score_of((*this)[i]);
  }

  /// Up to `count` items, from `first` on.
  [[nodiscard]] KERF_DETAIL_DEVICE score_row slice(size_t first, size_t count) const {
    const size_t left = size - smaller(first, size);
    return {left == 0 ? data : data + (first * stride), smaller(count, left), stride, transform, largest};
  }

  /// Sets the scores of the items from `first` on, and gives how many there are. The others are left alone.
  template <int Count>
  KERF_DETAIL_DEVICE int load_scores(size_t first, score (&scores)[Count]) const {
    const auto present = static_cast<int>(smaller<size_t>(size - smaller(first, size), Count));
    if constexpr (in_memory) {
      if (present == Count && stride == 1 && detail::aligned_for_words<item, Count>(data + first)) {
        const auto loaded = detail::load_packed<Count>(data + first).unpacked();
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Count; ++i) scores[i] = score_of(loaded[i]);
        return present;
      }
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i < present) scores[i] = score_of((*this)[first + detail::as_index(i)]);
    }
    return present;
  }

  /// The same for keys. The others get the worst key.
  template <int Count>
  KERF_DETAIL_DEVICE int load_keys(size_t first, key (&keys)[Count]) const {
    score scores[Count] = {};
    const int present = load_scores(first, scores);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) keys[i] = flipped(order::key_of(scores[i]));
    if (present < Count) {
      keep_memory_order();  // keeps this a branch, which whole rows skip
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) keys[i] = i < present ? keys[i] : order::all_ones;
    }
    return present;
  }
};

}  // namespace kerf::detail
