// One window call on any type and strides, checked against a plain kernel and timed beside it.
#pragma once

#include <cuda_fp16.h>

#include <kerf/device/window.cuh>

#include "../support/survey.cuh"

namespace {

// Each kind has a type, an accumulator and an operator. Its items are small whole numbers, so any order gives the same
// bits.

template <class T, class A = T>
struct sum_of {
  using item = T;
  using accumulator = A;

  __device__ static T make(unsigned bits) { return static_cast<T>(static_cast<float>(bits % 4)); }
  __device__ A operator()(A a, A b) const { return static_cast<A>(a + b); }
};

template <class T>
struct maximum_of {
  using item = T;
  using accumulator = T;

  __device__ static T make(unsigned bits) { return static_cast<T>((bits & 255) >> (bits >> 8 & 7)); }
  __device__ T operator()(T a, T b) const { return a < b ? b : a; }
};

/// An odd struct, with an operator that does not commute.
struct summary {
  unsigned short first;
  unsigned short sum;
  unsigned short last;
};

struct join_summaries {
  using item = summary;
  using accumulator = summary;

  __device__ static summary make(unsigned bits) {
    const auto value = static_cast<unsigned short>(bits);
    return {value, value, value};
  }
  __device__ summary operator()(summary a, summary b) const {
    return {a.first, static_cast<unsigned short>(a.sum + b.sum), b.last};
  }
};

template <class Kind>
constexpr bool is_sum = false;
template <class T, class A>
constexpr bool is_sum<sum_of<T, A>> = true;

enum class rule : unsigned char { skip, clamp, mirror };

struct sides {
  int before = 0;
  int after = 0;

  [[nodiscard]] int length() const { return before + 1 + after; }
  [[nodiscard]] std::string name() const { return std::to_string(before) + '+' + std::to_string(after); }
};

/// Where an image lies in its memory.
struct placing {
  bool column_major = false;
  size_t skip = 0;
  size_t gap = 0;  // after each row, or each column

  [[nodiscard]] std::string name() const {
    return std::string(column_major ? "columns" : "rows") + (skip > 0 ? " at " + std::to_string(skip) : "") +
           (gap > 0 ? " gap " + std::to_string(gap) : "");
  }

  template <class T>
  kerf::image_view<T> take(size_t rows, size_t cols) const {
    const size_t lines = column_major ? cols : rows;
    const size_t length = column_major ? rows : cols;
    const auto in_memory =
        kerf::image(bench::take<T>(lines * (length + gap), skip).data(), lines, length, length + gap);
    return column_major ? kerf::transposed(in_memory) : in_memory;
  }
};

struct workload {
  size_t rows;
  size_t cols;
  sides down;
  sides along;
  rule border = rule::skip;
  placing in;
  placing out;
};

/// The item that a window finds at `place` of a line, or -1.
__device__ inline int source_of(int place, int size, rule border) {
  if (place >= 0 && place < size) return place;
  if (border == rule::skip) return -1;
  if (border == rule::clamp || size == 1) return place < 0 ? 0 : size - 1;
  const int phase = abs(place) % (2 * (size - 1));
  return phase < size ? phase : (2 * (size - 1)) - phase;
}

/// Element `i` of an image, in the order of its memory.
template <class T>
__device__ int2 place_of(const kerf::image_view<T>& image, unsigned i) {
  const bool down = image.stride(0) < image.stride(1);
  const auto size = static_cast<unsigned>(down ? image.extent(0) : image.extent(1));
  const auto fast = static_cast<int>(i % size);
  const auto slow = static_cast<int>(i / size);
  return down ? int2{slow, fast} : int2{fast, slow};
}

/// The box around `centre`, wherever it lies.
template <class Kind, class In>
__device__ __noinline__ auto box_at_border(kerf::image_view<In> in, int2 centre, sides down, sides along, rule border) {
  using accumulator = typename Kind::accumulator;
  accumulator total{};
  bool started = false;
#pragma unroll 1
  for (int dy = -down.before; dy <= down.after; ++dy) {
    const int y = source_of(centre.y + dy, static_cast<int>(in.extent(0)), border);
#pragma unroll 1
    for (int dx = -along.before; y >= 0 && dx <= along.after; ++dx) {
      const int x = source_of(centre.x + dx, static_cast<int>(in.extent(1)), border);
      if (x < 0) continue;
      const auto item = static_cast<accumulator>(in(y, x));
      total = started ? Kind{}(total, item) : item;
      started = true;
    }
  }
  return total;
}

/// The plain kernel: each thread loops over one box, with no tests if it lies inside the image.
template <class Kind, class In, class Out>
__global__ void direct_boxes(kerf::image_view<In> in, kerf::image_view<Out> out, sides down, sides along, rule border) {
  using accumulator = typename Kind::accumulator;
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i >= out.size()) return;
  const int2 centre = place_of(out, i);
  if (centre.y < down.before || centre.y + down.after >= static_cast<int>(in.extent(0)) || centre.x < along.before ||
      centre.x + along.after >= static_cast<int>(in.extent(1))) {
    out(centre.y, centre.x) = static_cast<Out>(box_at_border<Kind>(in, centre, down, along, border));
    return;
  }
  const In* row = &in(centre.y - down.before, centre.x - along.before);
  const auto step = static_cast<int>(in.stride(1));
  auto total = static_cast<accumulator>(*row);
#pragma unroll 1
  for (int y = 0; y <= down.before + down.after; ++y, row += in.stride(0)) {
#pragma unroll 4
    for (int x = y == 0 ? 1 : 0; x <= along.before + along.after; ++x) {
      total = Kind{}(total, static_cast<accumulator>(row[static_cast<ptrdiff_t>(x) * step]));
    }
  }
  out(centre.y, centre.x) = static_cast<Out>(total);
}

template <class Kind, class In, class Out>
void direct(kerf::image_view<In> in, kerf::image_view<Out> out, sides down, sides along, rule border) {
  direct_boxes<Kind><<<static_cast<unsigned>((out.size() + 255) / 256), 256>>>(in, out, down, along, border);
}

template <class Kind>
struct random_item {
  __device__ typename Kind::item operator()(size_t i) const { return Kind::make(bench::random_bits(i)); }
};

template <class T>
struct same_bytes {
  kerf::image_view<T> actual;
  kerf::image_view<T> expected;

  __device__ bool operator()(size_t i) const {
    const int2 at = place_of(actual, static_cast<unsigned>(i));
    const auto* a = reinterpret_cast<const char*>(&actual(at.y, at.x));
    const auto* b = reinterpret_cast<const char*>(&expected(at.y, at.x));
    bool same = true;
    for (size_t k = 0; k < sizeof(T); ++k) same = same && a[k] == b[k];
    return same;
  }
};

template <class Kind, bool Box, class T>
kerf::status call_kerf(kerf::image_view<T> in, kerf::image_view<T> out, const workload& work) {
  const auto call = [&](auto... options) {
    const auto along = kerf::reach(work.along.before, work.along.after);
    if constexpr (Box) {
      return kerf::device::window_box(in, out, kerf::reach(work.down.before, work.down.after), along, options...);
    } else {
      return kerf::device::window_rows(in, out, along, options...);
    }
  };
  const auto border = work.border == rule::skip
                          ? kerf::border::skip
                          : (work.border == rule::clamp ? kerf::border::clamp : kerf::border::mirror);
  if constexpr (is_sum<Kind>) {
    return call(border, kerf::accumulator<typename Kind::accumulator>);
  } else {
    return call(border, kerf::op(Kind{}));
  }
}

/// `Piece` says which part of the build has this kind.
template <int Piece, class Kind, bool Box>
void measure(const char* kind, const workload& work) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    using item = typename Kind::item;
    const auto in = work.in.take<item>(work.rows, work.cols);
    const auto out = work.out.take<item>(work.rows, work.cols);
    const auto expected = work.out.take<item>(work.rows, work.cols);
    const auto between = placing{work.in.column_major}.take<typename Kind::accumulator>(work.rows, work.cols);
    bench::fill(cuda::std::span(in.data_handle(), in.mapping().required_span_size()), random_item<Kind>{});

    bench::describe(std::string(kind) + ' ' + bench::count(work.rows) + " x " + bench::count(work.cols) + ", reach " +
                    (Box ? work.down.name() + " by " : "") + work.along.name() + ", " +
                    (work.border == rule::skip ? "skip" : (work.border == rule::clamp ? "clamp" : "mirror")) + ", " +
                    work.in.name() + " to " + work.out.name());
    bench::ours(bench::time_us([&] { return call_kerf<Kind, Box>(in, out, work); }));

    // A large box is two plain passes. Beyond 64 items, a plain loop is too slow to be a peer.
    const auto plain = [&] {
      if (!Box || work.down.length() * work.along.length() <= 16) {
        direct<Kind>(in, expected, work.down, work.along, work.border);
      } else if constexpr (Box) {
        direct<Kind>(in, between, {}, work.along, work.border);
        direct<Kind>(between, expected, work.down, {}, work.border);
      }
    };
    if (work.down.length() + work.along.length() <= 64) {
      bench::peer("Plain kernel", bench::time_us(plain));
    } else {
      plain();
    }
    bench::check_each(out.size(), same_bytes<item>{out, expected});
    bench::limit(in.size() * sizeof(item), out.size() * sizeof(item));
    if (!Box) survey::mark_memory_bound();
  }
}

}  // namespace
