// Checks a device-wide scan of any shape against a serial loop.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <kerf/device/scan.cuh>
#include <optional>
#include <type_traits>
#include <vector>

#include "support/affine.cuh"
#include "support/images.cuh"
#include "support/support.cuh"

namespace test {

/// Scales of 1 modulo 16 stay so, never forget an earlier map, and look like no padding or poison.
inline affine random_map(std::mt19937_64& engine) {
  const auto bits = engine();
  return {(static_cast<unsigned>(bits) << 4) + 1, static_cast<unsigned>(bits >> 32)};
}

/// Traps if it is given anything but such maps.
struct compose_strictly {
  __host__ __device__ affine operator()(const affine& earlier, const affine& later) const {
    if (earlier.scale % 16 != 1 || later.scale % 16 != 1) {
#ifdef __CUDA_ARCH__
      __trap();
#else
      std::abort();
#endif
    }
    return compose{}(earlier, later);
  }
};

/// The default operator, for the host's loop. Integers wrap.
struct serial_sum {
  template <class T>
  T operator()(const T& a, const T& b) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<unsigned long long>(a) + static_cast<unsigned long long>(b));
    } else {
      return a + b;
    }
  }
};

/// The options whose values the serial loop needs. `check_scan` takes these in place of kerf's, which hide theirs.
template <class Op>
struct op {
  explicit op(Op given) : value(given) {}
  Op value;
};

template <class Transform>
struct transform {
  explicit transform(Transform given) : value(given) {}
  Transform value;
};

template <class T>
struct init {
  explicit init(T given) : value(given) {}
  T value;
};

template <class Option>
auto for_kerf(const Option& option) {
  return option;
}
template <class Op>
auto for_kerf(const op<Op>& option) {
  return kerf::op(option.value);
}
template <class Transform>
auto for_kerf(const transform<Transform>& option) {
  return kerf::transform(option.value);
}
template <class T>
auto for_kerf(const init<T>& option) {
  return kerf::init(option.value);
}

template <template <class> class Kind, class Option>
constexpr bool is_a = false;
template <template <class> class Kind, class Value>
constexpr bool is_a<Kind, Kind<Value>> = true;

/// The value of the option of this `Kind`, or `fallback` if there is none.
template <template <class> class Kind, class Fallback>
auto value_or(Fallback fallback) {
  return fallback;
}
template <template <class> class Kind, class Fallback, class First, class... Rest>
auto value_or([[maybe_unused]] Fallback fallback, [[maybe_unused]] First first, [[maybe_unused]] Rest... rest) {
  if constexpr (is_a<Kind, First>) {
    return first.value;
  } else {
    return test::value_or<Kind>(fallback, rest...);
  }
}

/// The items in a tile, from the pure function of the types that plans it.
template <class In, class Out = In>
constexpr size_t tile_of = kerf::detail::tile_shape<In, Out>::size;

struct scan_shape {
  size_t rows;
  size_t cols;
  placing in;
  placing out;
  bool in_place;              // where the types allow it
  int multiprocessors = 132;  // of the emulator; the fewer they are, the fewer rows get a thread each
};

inline scan_shape packed(size_t rows, size_t cols, bool in_place = false) {
  return {rows, cols, {0, cols, 1}, {0, cols, 1}, in_place};
}

/// Packed, aligned with a pitch, misaligned, one channel of two, or transposed.
inline placing random_placing(std::mt19937_64& engine, size_t rows, size_t cols) {
  const size_t offset = uniform<size_t>(engine, 1, 17);
  const placing choices[] = {{0, cols, 1},
                             {16, ((cols / 16) + 1) * 16, 1},
                             {offset, cols + (offset % 3), 1},
                             {offset, 2 * cols, 2},
                             {0, 1, rows}};
  return choices[uniform(engine, 0, 4)];
}

/// Rows of `1 << exponent` items, or of a few more or many fewer; enough of them to fill more than a tile.
inline scan_shape random_shape(std::mt19937_64& engine, size_t tile, int exponent) {
  const size_t round = size_t{1} << exponent;
  const size_t lengths[] = {round, round + 1, uniform(engine, (round / 2) + 1, round), (round * 3 + 3) / 4};
  const size_t cols = lengths[uniform(engine, 0, 3)];
  const size_t rows = uniform<size_t>(engine, 1, 2) + (tile / std::max<size_t>(round, 4));
  return {rows, cols, random_placing(engine, rows, cols), random_placing(engine, rows, cols),
          uniform(engine, 0, 2) == 0};
}

/// Runs `scan_rows` with these options and `total_to`, on items from `make()`. It must match a serial loop in `T`, and
/// leave every other element as it was.
template <bool Exclusive, class Out, class T = Out, class Make, class... Options>
void check_scan(const scan_shape& shape, Make make, Options... options) {
  using in_type = decltype(make());
  INFO(shape.rows << " x " << shape.cols << " at " << shape.in.offset << ", strides " << shape.in.row_stride << " and "
                  << shape.in.col_stride << (shape.in_place ? ", in place" : ""));
  const bool in_place = shape.in_place && std::is_same_v<in_type, Out>;
  const placing out_place = in_place ? shape.in : shape.out;
  const auto extent = [&](const placing& place) { return place.index(shape.rows - 1, shape.cols) + 1; };
  std::vector<in_type> items;
  for (size_t i = extent(shape.in); i > 0; --i) items.push_back(make());
  device_vector<in_type> in(items);
  device_vector<Out> apart(extent(out_place));
  device_vector<Out> totals(shape.rows);
  device_vector<Out>* out = &apart;
  if constexpr (std::is_same_v<in_type, Out>) out = in_place ? &in : out;

  std::vector<Out> expected = out->to_host();
  std::vector<Out> expected_totals;
  const auto combine = value_or<op>(serial_sum{}, options...);
  const auto item_from = value_or<transform>([](const in_type& x) { return x; }, options...);
  constexpr bool reversed = (std::is_same_v<const Options, decltype(kerf::reverse)> || ...);
  for (size_t y = 0; y < shape.rows; ++y) {
    std::optional<T> running = value_or<init>(std::optional<T>{}, options...);
    for (size_t step = 0; step < shape.cols; ++step) {
      const size_t x = reversed ? shape.cols - 1 - step : step;
      const auto item = static_cast<T>(item_from(items[shape.in.index(y, x)]));
      const T through = running ? combine(*running, item) : item;
      expected[out_place.index(y, x)] = static_cast<Out>(Exclusive ? *running : through);
      running = through;
    }
    expected_totals.push_back(static_cast<Out>(*running));
  }

  const test::scoped_multiprocessors card(shape.multiprocessors);
  const auto from = shape.in.view(in.data(), shape.rows, shape.cols);
  const auto to = out_place.view(out->data(), shape.rows, shape.cols);
  if constexpr (Exclusive) {
    run(kerf::device::exclusive_scan_rows(from, to, kerf::total_to(totals.data()), for_kerf(options)...));
  } else {
    run(kerf::device::inclusive_scan_rows(from, to, kerf::total_to(totals.data()), for_kerf(options)...));
  }
  CHECK(first_difference(out->to_host(), expected) == "");
  CHECK(first_difference(totals.to_host(), expected_totals) == "");
}

}  // namespace test
