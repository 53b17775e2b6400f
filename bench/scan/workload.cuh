// One scan of a range, of rows or of columns, checked and timed beside CUB and a plain kernel.
#pragma once

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/reverse_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>

#include "../support/known_sums.cuh"
#include "../survey/survey.cuh"

namespace scans {

using bench::sum_between;
using cuda::std::span;
using survey::arena;
using survey::result;

/// A struct of `Count` numbers, which are summed side by side.
template <class Number, int Count>
struct several {
  Number at[Count];

  several() = default;
  __host__ __device__ explicit several(int x) {
    for (int i = 0; i < Count; ++i) at[i] = static_cast<Number>(x * (i + 1));
  }

  __host__ __device__ several operator+(several other) const {
    for (int i = 0; i < Count; ++i) other.at[i] = static_cast<Number>(at[i] + other.at[i]);
    return other;
  }

  __device__ bool operator==(const several& other) const {
    for (int i = 0; i < Count; ++i) {
      if (at[i] != other.at[i]) return false;
    }
    return true;
  }
};

/// Where the items of a workload lie, in the input and in the output alike.
struct placing {
  size_t rows;
  size_t cols;
  size_t pitch;
  size_t step;

  [[nodiscard]] __host__ __device__ size_t size() const { return rows * cols; }
  [[nodiscard]] __host__ __device__ size_t at(size_t i) const { return (i / cols * pitch) + (i % cols * step); }
};

template <class T>
struct set_item {
  T* in;
  placing place;
  __device__ bool operator()(size_t i) const {
    in[place.at(i)] = sum_between<T>(i, i + 1);
    return true;
  }
};

template <class T>
struct is_row_sum {
  const T* out;
  placing place;
  bool reversed;
  __device__ bool operator()(size_t i) const {
    const size_t first = i - (i % place.cols);
    return out[place.at(i)] == (reversed ? sum_between<T>(i, first + place.cols) : sum_between<T>(first, i + 1));
  }
};

/// A thread for each row.
template <class T>
__global__ void scan_plainly(const T* in, T* out, placing place, bool reversed) {
  const size_t row = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  auto sum = static_cast<T>(0);
  for (size_t i = 0; row < place.rows && i < place.cols; ++i) {
    const size_t at = (row * place.pitch) + ((reversed ? place.cols - 1 - i : i) * place.step);
    out[at] = sum = static_cast<T>(sum + in[at]);
  }
}

struct row_of {
  unsigned cols;
  __host__ __device__ unsigned operator()(unsigned i) const { return i / cols; }
};

/// Times a scan that writes `out`, and then checks `right(i)` for each of `items`.
template <class T, class Scan, class Right>
double time_checked(span<T> out, size_t items, Scan scan, Right right, const std::string& name) {
  bench::check(cudaMemset(out.data(), 0xa5, out.size_bytes()));
  const double us = survey::time_us([&] { bench::check(scan()); });
  bench::check_each(items, right, name);
  return us;
}

enum class lying : unsigned char { range, rows, columns };

/// An image with a gap after each line. Its input and its output begin some items past an aligned address.
struct workload {
  size_t height;
  size_t width;
  size_t gap;
  size_t skip;
  size_t output_skip;
};

template <class T, lying Kind, bool Reversed>
result measure(const std::string& type, const workload& work, arena& memory) {
  const size_t height = work.height;
  const size_t width = work.width;
  const size_t gap = work.gap;
  const placing place =
      Kind == lying::columns ? placing{width, height, 1, width + gap} : placing{height, width, width + gap, 1};
  const auto in = memory.take<T>(height * (width + gap), work.skip);
  const auto out = memory.take<T>(in.size(), work.output_skip);
  const auto scratch = memory.take<char>(size_t{256} << 20);
  bench::check_each(place.size(), set_item<T>{in.data(), place}, "the input");

  result row = {type + ' ' + std::to_string(height) + " x " + std::to_string(width) + " + " + std::to_string(gap) +
                    " at " + std::to_string(work.skip) + (Reversed ? ", reversed" : ""),
                place.size() * sizeof(T), place.size() * sizeof(T)};
  row.memory_bound = sizeof(T) <= 16;
  const auto time = [&](auto scan) {
    return time_checked(out, place.size(), scan, is_row_sum<T>{out.data(), place, Reversed}, row.name);
  };
  const auto from = kerf::image(in.data(), place.rows, place.cols, place.pitch, place.step);
  const auto to = kerf::image(out.data(), place.rows, place.cols, place.pitch, place.step);
  row.kerf_us = time([&] {
    if constexpr (Reversed) return kerf::device::inclusive_scan_rows(from, to, kerf::reverse);
    if constexpr (!Reversed) return kerf::device::inclusive_scan_rows(from, to);
  });
  if (place.rows >= 4096) {
    row.plain_us = time([&] {
      return kerf::launch(scan_plainly<T>, static_cast<unsigned>((place.rows + 127) / 128), 128, kerf::layout(),
                          nullptr, in.data(), out.data(), place, Reversed);
    });
  }
  size_t bytes = scratch.size();
  const auto items = static_cast<int>(place.size());
  if constexpr (Kind == lying::range && Reversed) {
    row.cub_us = time([&] {
      return cub::DeviceScan::InclusiveSum(scratch.data(), bytes, thrust::make_reverse_iterator(in.data() + items),
                                           thrust::make_reverse_iterator(out.data() + items), items);
    });
  } else if constexpr (Kind == lying::range) {
    row.cub_us =
        time([&] { return cub::DeviceScan::InclusiveSum(scratch.data(), bytes, in.data(), out.data(), items); });
  } else if constexpr (Kind == lying::rows && !Reversed && std::is_arithmetic_v<T>) {
    const auto keys =
        thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0), row_of{static_cast<unsigned>(width)});
    const auto by_key = [&] {
      return cub::DeviceScan::InclusiveSumByKey(scratch.data(), bytes, keys, in.data(), out.data(), items);
    };
    if (gap == 0) row.cub_us = time(by_key);
  }
  return row;
}

}  // namespace scans
