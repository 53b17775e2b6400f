// The random choices of one case: numbers, sizes, strides and data.
//
// Draw in separate statements, or in a braced list. Compilers evaluate the arguments of a call in different orders, and
// a seed must mean the same case under all of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace random_test {

using std::size_t;

/// How one size of a case is drawn.
struct extent {
  enum class rule { exactly, around, up_to };

  rule how;
  size_t size;
};

constexpr extent exactly(size_t size) { return {extent::rule::exactly, size}; }

/// For a threshold: mostly this size or a neighbour, and otherwise from half of it to twice it.
constexpr extent around(size_t size) { return {extent::rule::around, size}; }

/// From 0 to this size, with every order of magnitude as likely. Many are next to a power of two.
constexpr extent up_to(size_t size) { return {extent::rule::up_to, size}; }

/// Where the elements of an image lie.
struct geometry {
  size_t rows;
  size_t cols;
  size_t pitch;
  size_t step;

  /// From the first element to the last, with the gaps.
  [[nodiscard]] size_t elements() const {
    return rows * cols == 0 ? 0 : ((rows - 1) * pitch) + ((cols - 1) * step) + 1;
  }
};

/// The items of a row that a length leaves.
inline size_t clamped(long long length, size_t of_row) { return std::min<size_t>(std::max(length, 0LL), of_row); }

/// The generator is SplitMix64, which costs nothing to seed.
class dice {
 public:
  explicit dice(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31);
  }

  /// From 0 to `most`, inclusive.
  std::uint64_t at_most(std::uint64_t most) { return most == UINT64_MAX ? bits() : bits() % (most + 1); }

  long long between(long long lo, long long hi) { return lo + static_cast<long long>(at_most(hi - lo)); }

  bool one_in(std::uint64_t n) { return bits() % n == 0; }

  template <class T, size_t N>
  const T& one_of(const T (&choices)[N]) {
    return choices[bits() % N];
  }

  /// From 1 to `most`, with every number of binary digits as likely. It is 0 only if `most` is.
  std::uint64_t any_magnitude(std::uint64_t most) {
    if (most == 0) return 0;
    const std::uint64_t least = std::uint64_t{1} << at_most(63 - __builtin_clzll(most));
    return least + at_most(std::min(least - 1, most - least));
  }

  size_t size(extent wanted) {
    const size_t n = wanted.size;
    if (wanted.how == extent::rule::exactly) return n;
    if (wanted.how == extent::rule::around) return one_in(3) ? (n / 2) + at_most(n + (n / 2)) : beside(n);
    if (n == 0 || one_in(32)) return 0;
    const size_t any = any_magnitude(n);
    return one_in(3) ? std::min(beside(size_t{1} << (63 - __builtin_clzll(any))), n) : any;
  }

  /// For kerf::length. It may be negative, or longer than the row.
  long long length(size_t of_row) {
    const auto whole = static_cast<long long>(of_row);
    return one_in(2) ? whole + between(-2, 2) : between(-2, whole);
  }

  /// Strides at which no two elements coincide: by rows or by columns, with or without gaps.
  geometry strides(size_t rows, size_t cols) {
    const bool by_columns = one_in(3);
    const size_t along = one_in(8) ? 2 + at_most(2) : 1;
    size_t across = std::max<size_t>(by_columns ? rows : cols, 1) * along;
    if (one_in(2)) across += one_in(2) ? at_most(3) : (16 - (across % 16)) % 16;
    return by_columns ? geometry{rows, cols, along, across} : geometry{rows, cols, across, along};
  }

  /// An input may also repeat a row or a column, or have rows that overlap.
  geometry input_strides(size_t rows, size_t cols) {
    if (!one_in(12)) return strides(rows, cols);
    return one_in(4) ? geometry{rows, cols, 1, 0} : geometry{rows, cols, one_in(2) ? 0 : at_most(cols), 1};
  }

 private:
  size_t beside(size_t n) { return std::max<size_t>(n + at_most(2), 1) - 1; }

  std::uint64_t state_;
};

/// About `count` numbers from `lo` to `hi`, which are evenly spread, tied, lopsided or sorted.
class pattern {
 public:
  pattern(std::uint64_t seed, long long lo, long long hi, size_t count)
      : dice_(seed),
        lo_(static_cast<std::uint64_t>(lo)),
        width_(static_cast<std::uint64_t>(hi) - lo_),
        count_(std::max<size_t>(count, 1)),
        kind_(dice_.one_of({kind::even, kind::even, kind::even, kind::few_values, kind::mostly_one, kind::runs,
                            kind::mostly_low, kind::close_together, kind::spaced, kind::ascending, kind::descending})),
        rarity_(dice_.any_magnitude(count_)),
        part_(dice_.any_magnitude(width_)) {
    for (std::uint64_t& value : values_) value = dice_.at_most(width_);
  }

  long long next() { return static_cast<long long>(lo_ + next_above_lo()); }

 private:
  enum class kind { even, few_values, mostly_one, runs, mostly_low, close_together, spaced, ascending, descending };

  std::uint64_t next_above_lo() {
    switch (kind_) {
      case kind::even:
        return dice_.at_most(width_);
      case kind::few_values:
        return values_[dice_.at_most(rarity_ % 4)];
      case kind::mostly_one:
        return dice_.one_in(rarity_) ? dice_.at_most(width_) : values_[0];
      case kind::runs:
        if (dice_.one_in(rarity_)) values_[0] = dice_.at_most(width_);
        return values_[0];
      case kind::mostly_low:
        return dice_.any_magnitude(width_);
      case kind::close_together:
        return std::min(values_[0], width_ - part_) + dice_.at_most(part_);
      case kind::spaced:  // multiples of a power of two, which meet in one bank of shared memory
        return dice_.at_most(width_) >> (rarity_ % 8) << (rarity_ % 8);
      case kind::ascending:
        return climb();
      default:
        return width_ - climb();
    }
  }

  std::uint64_t climb() {
    const std::uint64_t i = taken_++ % count_;
    return width_ >= count_ ? i * (width_ / count_) : i * (width_ + 1) / count_;
  }

  dice dice_;
  std::uint64_t lo_;
  std::uint64_t width_;
  std::uint64_t count_;
  kind kind_;
  std::uint64_t rarity_;  // one number in this many breaks the pattern
  std::uint64_t part_;    // of the width
  std::uint64_t values_[4] = {};
  std::uint64_t taken_ = 0;
};

}  // namespace random_test
