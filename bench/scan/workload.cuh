// One scan of a range, of rows or of columns, checked and timed beside CUB and a plain kernel.
#pragma once

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/reverse_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>
#include <kerf/device/scan.cuh>

#include "../support/survey.cuh"

namespace {

using cuda::std::span;

/// Item i is level(i + 1) - level(i), so every sum of neighbours is small, exact, and known without a scan.
__device__ inline int level(size_t i) { return static_cast<int>(bench::random_bits(i) % 128); }

template <class T>
__device__ T sum_between(size_t first, size_t end) {
  return static_cast<T>(level(end) - level(first));
}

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
  __device__ void operator()(size_t i) const { in[place.at(i)] = sum_between<T>(i, i + 1); }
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

enum class along : unsigned char { range, rows, columns };

/// An image with a gap after each line. Its input and its output begin some items past an aligned address.
struct workload {
  along axis;
  size_t height;
  size_t width;
  size_t gap = 0;
  size_t skip = 0;
  size_t output_skip = 0;
  bench::l2 cache = bench::l2::warm;
  bool also_with_workspace = false;
};

/// `Piece` says which part of the build has this type.
template <int Piece, class T, bool Reversed = false>
void measure(const std::string& type, const workload& work) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    const size_t pitch = work.width + work.gap;
    const placing place = work.axis == along::columns ? placing{work.width, work.height, 1, pitch}
                                                      : placing{work.height, work.width, pitch, 1};
    bench::describe(type + ' ' + bench::count(work.height) + " x " + bench::count(work.width) + ", gap " +
                    std::to_string(work.gap) + ", at " + std::to_string(work.skip) + (Reversed ? ", reversed" : ""));
    const auto input = bench::take<T>(work.height * pitch, work.skip);
    const auto output = bench::take<T>(input.size(), work.output_skip);
    bench::for_each_index(place.size(), set_item<T>{input.data(), place});
    bench::copies<T> inputs(input, work.cache);

    // `scan(in, out)` is one call.
    const auto checked_us = [&](const std::string& who, auto scan) {
      bench::poison(output);
      bench::copies<T> outputs(output, work.cache);
      const double us = bench::time_us([&] { return scan(inputs.next().data(), outputs.next().data()); });
      bench::check_each(place.size(), is_row_sum<T>{outputs.last().data(), place, Reversed}, who);
      return us;
    };
    const auto time_kerf = [&](const std::string& who, auto... options) {
      bench::ours(who, checked_us(who, [&](const T* in, T* out) {
                    return kerf::device::inclusive_scan_rows(
                        kerf::image(in, place.rows, place.cols, place.pitch, place.step),
                        kerf::image(out, place.rows, place.cols, place.pitch, place.step), options...);
                  }));
    };
    const auto scratch = bench::take<char>(size_t{256} << 20);
    if constexpr (Reversed) {
      time_kerf("kerf", kerf::reverse);
    } else {
      time_kerf("kerf");
      if (work.also_with_workspace) time_kerf("With a workspace", kerf::workspace(scratch));
    }

    size_t bytes = scratch.size();
    const auto items = static_cast<int>(place.size());
    if (work.axis == along::range) {
      bench::peer("CUB", checked_us("CUB", [&](const T* in, T* out) {
                    if constexpr (Reversed) {
                      return cub::DeviceScan::InclusiveSum(scratch.data(), bytes,
                                                           thrust::make_reverse_iterator(in + items),
                                                           thrust::make_reverse_iterator(out + items), items);
                    } else {
                      return cub::DeviceScan::InclusiveSum(scratch.data(), bytes, in, out, items);
                    }
                  }));
    }
    if constexpr (!Reversed && std::is_arithmetic_v<T>) {
      const auto keys = thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0),
                                                        row_of{static_cast<unsigned>(work.width)});
      const auto by_key = [&](const T* in, T* out) {
        return cub::DeviceScan::InclusiveSumByKey(scratch.data(), bytes, keys, in, out, items);
      };
      if (work.axis == along::rows && work.gap == 0) bench::peer("CUB", checked_us("CUB", by_key));
    }
    const auto plain = [&](const T* in, T* out) {
      scan_plainly<<<static_cast<unsigned>((place.rows + 127) / 128), 128>>>(in, out, place, Reversed);
    };
    if (place.rows >= 4096) bench::peer("Plain kernel", checked_us("the plain kernel", plain));
    bench::limit(place.size() * sizeof(T), place.size() * sizeof(T), work.cache);
    if (sizeof(T) <= 16) survey::mark_memory_bound();
  }
}

}  // namespace
