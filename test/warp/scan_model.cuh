// Random scans and their serial reference, for any type and any combination of options.
#pragma once

#include <algorithm>
#include <kerf/core/options.cuh>
#include <type_traits>
#include <vector>

#include "support/support.cuh"

namespace scan_model {

// A variant of a scan is a set of these.
constexpr unsigned inclusive = 0;
constexpr unsigned with_init = 1;
constexpr unsigned with_length = 2;
constexpr unsigned reversed = 4;
constexpr unsigned exclusive = 8;
constexpr unsigned reduce = 16;
constexpr unsigned with_heads = 32;

template <unsigned... Variant>
struct variants {};

using every_variant = variants<0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 15, reduce, reduce | 7>;
using a_few_variants = variants<inclusive, exclusive | with_init | reversed, with_length | reversed>;

/// The items from `first` to `last` in visiting order, modulo 4096, in the first 3 bytes. The other bytes are those
/// of the first item. It has no default constructor.
template <int Bytes>
struct stretch {
  __host__ __device__ stretch(unsigned first, unsigned last, unsigned char filler) {
    for (int i = 0; i < Bytes; ++i) bytes[i] = static_cast<unsigned char>(filler + i);
    set(first, last);
  }

  __host__ __device__ void set(unsigned first, unsigned last) {
    bytes[0] = static_cast<unsigned char>(first);
    bytes[1] = static_cast<unsigned char>(last);
    bytes[2] = static_cast<unsigned char>(((first >> 8) & 0xf) | ((last >> 4) & 0xf0));
  }
  [[nodiscard]] __host__ __device__ unsigned first() const { return bytes[0] | ((bytes[2] & 0xfU) << 8); }
  [[nodiscard]] __host__ __device__ unsigned last() const { return bytes[1] | ((bytes[2] & 0xf0U) << 4); }

  unsigned char bytes[Bytes];
};

template <class T>
constexpr bool is_stretch = false;
template <int Bytes>
constexpr bool is_stretch<stretch<Bytes>> = true;

template <int Bytes>
__host__ __device__ stretch<Bytes> joined(stretch<Bytes> earlier, const stretch<Bytes>& later) {
  earlier.set(earlier.first(), later.last());
  return earlier;
}

/// Not commutative, and counts each call on stretches that are not neighbours, even if its result is thrown away.
struct join {
  unsigned* faults;

  template <int Bytes>
  __device__ stretch<Bytes> operator()(const stretch<Bytes>& earlier, const stretch<Bytes>& later) const {
    if (((earlier.last() + 1) & 0xfff) != later.first()) atomicAdd(faults, 1U);
    return joined(earlier, later);
  }
};

template <class T>
struct settings {
  T init;
  int length;
  unsigned* faults;
};

/// Calls `call` with the options of `Variant`. Stretches are joined, and numbers take the default sum.
template <unsigned Variant, class Call, class T, class... Options>
__device__ auto with_options(Call call, const settings<T>& given, Options... options) {
  if constexpr ((Variant & with_init) != 0) {
    return with_options<Variant - with_init>(call, given, options..., kerf::init(given.init));
  } else if constexpr ((Variant & with_length) != 0) {
    return with_options<Variant - with_length>(call, given, kerf::length(given.length), options...);
  } else if constexpr ((Variant & reversed) != 0) {
    return with_options<Variant - reversed>(call, given, options..., kerf::reverse);
  } else if constexpr (is_stretch<T>) {
    return call(kerf::op(join{given.faults}), options...);
  } else {
    return call(options...);
  }
}

template <class T>
T number(int value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(value);
  } else {
    return T(static_cast<float>(value));
  }
}

template <class T>
T make_init() {
  if constexpr (is_stretch<T>) {
    return T(4000, 4095, 7);
  } else {
    return number<T>(7);
  }
}

template <class T>
T serial_op(const T& earlier, const T& later) {
  if constexpr (is_stretch<T>) {
    return joined(earlier, later);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<unsigned long long>(+earlier) + static_cast<unsigned long long>(+later));
  } else {
    return static_cast<T>(earlier + later);
  }
}

/// One scan's input, and what it must give.
template <class T>
struct problem {
  std::vector<T> in;
  std::vector<T> out;
  T total;
  std::vector<unsigned char> heads;  // also set past the length, where they must be ignored
};

/// Integers are random in every bit. Floats are steps of a walk that stays within 100, so every sum is exact.
template <class T>
problem<T> make_problem(std::mt19937_64& engine, unsigned variant, int size, int length) {
  const int count = (variant & with_length) != 0 ? std::clamp(length, 0, size) : size;
  const auto place = [&](int step) { return static_cast<size_t>((variant & reversed) != 0 ? count - 1 - step : step); };
  problem<T> made = {std::vector<T>(static_cast<size_t>(size), make_init<T>()), {}, make_init<T>(), {}};
  made.heads.resize(made.in.size());
  if ((variant & with_heads) != 0) {
    const int mean_length = 1 << test::uniform(engine, 0, 9);
    for (unsigned char& head : made.heads) head = test::uniform(engine, 1, mean_length) == 1 ? 1 : 0;
  }
  [[maybe_unused]] unsigned in_segment = 0;
  [[maybe_unused]] int height = 0;
  for (int step = 0; step < count; ++step) {
    T& item = made.in[place(step)];
    if constexpr (is_stretch<T>) {
      if (made.heads[place(step)] != 0) in_segment = 0;
      item = T(in_segment, in_segment, static_cast<unsigned char>(engine()));
      ++in_segment;
    } else if constexpr (std::is_integral_v<T>) {
      item = static_cast<T>(engine());
    } else {
      const int next = test::uniform(engine, 0, 100);
      item = number<T>(next - height);
      height = next;
    }
  }

  made.out = made.in;
  if constexpr (!is_stretch<T>) {
    if ((variant & with_init) == 0) made.total = number<T>(0);
  }
  const T start = made.total;
  for (int step = 0; step < count; ++step) {
    const bool starts = step == 0 || made.heads[place(step)] != 0;
    const T before = starts ? start : made.total;
    const T& item = made.in[place(step)];
    made.total = starts && (variant & with_init) == 0 ? item : serial_op(before, item);
    if ((variant & reduce) == 0) made.out[place(step)] = (variant & exclusive) != 0 ? before : made.total;
  }
  return made;
}

/// A length for `size` items: often at or past either end. An operator with no init needs an item.
template <class T>
int random_length(std::mt19937_64& engine, int size) {
  const int edges[] = {-3, 0, 1, size - 1, size, size + 40};
  const int length =
      test::uniform(engine, 0, 2) == 0 ? edges[test::uniform(engine, 0, 5)] : test::uniform(engine, 0, size);
  return is_stretch<T> ? std::max(length, 1) : length;
}

}  // namespace scan_model
