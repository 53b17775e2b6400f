// The survey's scans: of ranges, rows, columns and segments.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/reverse_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>

#include "../support/known_sums.cuh"
#include "survey.cuh"

namespace {

using bench::is_segment_sum;
using bench::segment_of;
using bench::sum_between;
using cuda::std::span;
using survey::arena;
using survey::draws;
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

/// `Reversed` rows are drawn for some types only, which keeps the build quick.
template <class T, lying Kind, bool Reversed>
result scan_typed(draws& draw, arena& memory, const std::string& type) {
  const size_t wanted = draw.input_bytes() / sizeof(T);
  size_t width = Kind == lying::range ? wanted : draw.log_between(1, size_t{1} << 20);
  if (Kind != lying::range && draw.chance(0.25)) width = size_t{1} << static_cast<int>(std::log2(width));
  const size_t height = (wanted + width - 1) / width;
  const size_t gap = width >= 64 && height > 1 && draw.chance(0.3) ? draw.pick<size_t>({1, 3, 64 - (width % 64)}) : 0;
  const placing place =
      Kind == lying::columns ? placing{width, height, 1, width + gap} : placing{height, width, width + gap, 1};
  const size_t skip = draw.pick<size_t>({0, 0, 1, 3});
  const auto in = memory.take<T>(height * (width + gap), skip);
  const auto out = memory.take<T>(in.size(), draw.chance(0.5) ? skip : 0);
  const auto scratch = memory.take<char>(size_t{256} << 20);
  bench::check_each(place.size(), set_item<T>{in.data(), place}, "the input");

  result row = {type + ' ' + std::to_string(height) + " x " + std::to_string(width) + " + " + std::to_string(gap) +
                    " at " + std::to_string(skip) + (Reversed ? ", reversed" : ""),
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

template <lying Kind>
result scan_any_type(draws& draw, arena& memory) {
  switch (draw.between(0, 11)) {
    case 0:
      return scan_typed<unsigned char, Kind, true>(draw, memory, "u8");
    case 1:
    case 2:
      return scan_typed<unsigned char, Kind, false>(draw, memory, "u8");
    case 3:
      return scan_typed<short, Kind, false>(draw, memory, "i16");
    case 4:
      return scan_typed<float, Kind, true>(draw, memory, "f32");
    case 5:
      return scan_typed<double, Kind, false>(draw, memory, "f64");
    case 6:
      return scan_typed<several<unsigned char, 3>, Kind, false>(draw, memory, "3 bytes");
    case 7:
      return scan_typed<several<float, 3>, Kind, false>(draw, memory, "12 bytes");
    case 8:
      return draw.chance(0.5) ? scan_typed<several<float, 9>, Kind, false>(draw, memory, "36 bytes")
                              : scan_typed<several<double, 9>, Kind, false>(draw, memory, "72 bytes");
    default:
      return scan_typed<float, Kind, false>(draw, memory, "f32");
  }
}

/// Cuts that are `mean` apart, each moved back by up to `shake` of those distances.
struct shaken_cut {
  size_t mean;
  size_t shake;
  size_t items;
  __device__ int operator()(size_t k) const {
    if (k * mean >= items) return static_cast<int>(items);
    return k < shake ? 0 : static_cast<int>(((k / shake * shake) * mean) - (bench::random_bits(k / shake) % mean));
  }
};

result scan_segments(draws& draw, arena& memory) {
  const size_t items = draw.input_bytes() / sizeof(float);
  const size_t skip = draw.pick<size_t>({0, 0, 1, 3});
  const shaken_cut cut = {draw.log_between(2, size_t{1} << 20), draw.pick<size_t>({1, 1, 10}), items};
  const bool by_key = draw.chance(0.5);
  const auto in = memory.take<float>(items, skip);
  const auto out = memory.take<float>(items, skip);
  const auto keys = memory.take<int>(items, skip);
  const auto offsets = memory.take<int>((items / cut.mean) + 2);
  const auto scratch = memory.take<char>(size_t{64} << 20);
  bench::check_each(items, set_item<float>{in.data(), {1, items, items, 1}}, "the input");
  bench::fill(offsets, cut);
  bench::fill(keys, segment_of{offsets});
  result row = {std::to_string(items) + " f32 at " + std::to_string(skip) + (by_key ? " by key" : " by offsets") +
                    ", mean " + std::to_string(cut.mean) + (cut.shake > 1 ? ", 90% empty" : ""),
                in.size_bytes() + (by_key ? keys : offsets).size_bytes(), out.size_bytes()};
  row.memory_bound = true;
  const auto time = [&](auto scan) {
    return time_checked(out, items, scan, is_segment_sum{out.data(), keys.data(), offsets.data()}, row.name);
  };
  row.kerf_us = time([&] {
    return by_key ? kerf::device::inclusive_scan(in, out, kerf::segments_by(keys))
                  : kerf::device::inclusive_scan(in, out, kerf::segments(offsets));
  });
  size_t bytes = scratch.size();
  row.cub_us = time([&] {
    return cub::DeviceScan::InclusiveSumByKey(scratch.data(), bytes, keys.data(), in.data(), out.data(),
                                              static_cast<int>(items));
  });
  return row;
}

const survey::family ranges("scan", 5, scan_any_type<lying::range>);
const survey::family rows("scan of rows", 14, scan_any_type<lying::rows>);
const survey::family columns("scan of columns", 6, scan_any_type<lying::columns>);
const survey::family segments("scan in segments", 3, scan_segments);

}  // namespace
