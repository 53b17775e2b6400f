// Random scans of ranges, rows, columns and segments. harness.cuh says how to run more of them.
#include <cuda_fp16.h>

#include <climits>
#include <optional>

#include "harness.cuh"
#include "support/affine.cuh"

namespace {

using namespace random_test;

struct plus {
  template <class T>
  T operator()(T a, T b) const {
    return a + b;
  }
};

enum class kind { inclusive, exclusive };
enum class direction { forward, reverse };

/// The serial loop. It scans `read(i)` to `write(i, result)` for i in [first, last), and returns the total.
template <class Value, class Op, class Read, class Write>
std::optional<Value> serial_scan(kind which, direction way, size_t first, size_t last, std::optional<Value> total,
                                 Op op, Read read, Write write) {
  for (size_t visited = 0; visited < last - first; ++visited) {
    const size_t i = way == direction::forward ? first + visited : last - 1 - visited;
    const Value item = read(i);
    if (which == kind::exclusive) write(i, *total);
    total = total ? op(*total, item) : item;
    if (which == kind::inclusive) write(i, *total);
  }
  return total;
}

/// Reads and writes one row of a buffer for serial_scan.
template <class T>
struct row_of {
  const buffer<T>& items;
  size_t y = 0;

  T operator()(size_t x) const { return items(y, x); }

  template <class Value>
  void operator()(size_t x, const Value& result) const {
    items(y, x) = static_cast<T>(result);
  }
};

template <class T>
row_of<T> row(const buffer<T>& items, size_t y = 0) {
  return {items, y};
}

constexpr size_t tile_bytes = 32 << 10;

size_t draw_size(trial& t, size_t item_bytes) {
  size_t tile = tile_bytes;
  while (tile * item_bytes > tile_bytes) tile /= 2;
  const size_t l2_bytes = device_attribute(cudaDevAttrL2CacheSize);
  const extent sizes[] = {
      up_to(tile),
      up_to(1 << 26),
      around(tile),                       // one block
      around(tile * (2 + t.at_most(5))),  // a cluster
      around(8 * tile),                   // the largest cluster
      around(32 * tile),                  // the first posted prefix
      around(256 * tile),                 // the reach of the look-back, and where prefetching ahead begins
      around(l2_bytes / 4 / item_bytes),  // what is prefetched
  };
  for (;;) {
    const size_t size = t.size(t.one_of(sizes));
    if (t.affords(size * std::max<size_t>(item_bytes / 8, 1))) return size;
  }
}

struct shape {
  size_t rows;
  size_t cols;
};

shape draw_shape(trial& t, size_t item_bytes, size_t most_cols = SIZE_MAX) {
  const size_t tile = tile_bytes / item_bytes;
  const extent shapes[][2] = {
      {up_to(4096), up_to(64)},        {up_to(300), up_to(tile)},
      {up_to(40), up_to(1 << 22)},     {up_to(40), around(tile / 8)},  // columns that need scratch
      {around(128), around(tile / 4)},                                 // 32 columns for a block
      {up_to(8), around(tile)},                                        // one block for a row
      {up_to(8), around(8 * tile)},                                    // the largest cluster
      {up_to(40), around(32 * tile)},                                  // the first posted prefix
      {around(512), around(2 * tile)},                                 // one block for a row of two tiles
      {around(12'288), up_to(40)},                                     // a thread for a row
      {exactly(12'300), up_to(6)},                                     // the same, in cheap cases
      {around(12'288), around(96)},                                    // the longest packed row that a thread takes
      {around(12'288), around(1024)},  // the longest column of floats that a thread takes
  };
  for (;;) {
    const auto& chosen = t.one_of(shapes);
    const shape drawn = {t.size(chosen[0]), t.size(chosen[1])};
    if (drawn.cols <= most_cols && t.affords(drawn.rows * (drawn.cols + 1))) return drawn;
  }
}

/// An output may be larger than its input.
template <class T>
buffer<T> larger_output(trial& t, shape size) {
  const size_t extra = t.one_in(8) ? 1 : 0;
  return t.output<T>("out", t.strides(size.rows + extra, size.cols + extra));
}

/// A map with an odd scale never forgets its argument, so every item shows in every later result.
template <class Word>
test::affine_map<Word> map_from(long long n) {
  return {static_cast<unsigned>(n >> 16) | 1, static_cast<unsigned>(n) + 1};
}

void wrapping_sum(trial& t) {
  const size_t size = draw_size(t, sizeof(unsigned));
  const auto in = t.input<unsigned>("in", size);
  const auto out = t.one_in(2) ? in : t.output<unsigned>("out", size + t.at_most(2));
  const long long length = t.note("length", t.length(size));
  t.fill(in, 0, UINT_MAX);
  t.run(
      [&](auto... more) { return kerf::device::inclusive_scan(in.span(), out.span(), kerf::length(length), more...); });
  serial_scan<unsigned>(kind::inclusive, direction::forward, 0, clamped(length, size), 0, plus{}, row(in), row(out));
}

void wide_total(trial& t) {
  const size_t size = draw_size(t, sizeof(int));
  const auto in = t.input<int>("in", size);
  const auto out = t.output<int>("out", size);
  const auto total = t.output<long long>("total", 1);
  t.fill(in, INT_MIN, INT_MAX);
  t.run([&](auto... more) {
    return kerf::device::exclusive_scan(in.span(), out.span(), kerf::reverse, kerf::total_to(total.device), more...);
  });
  total[0] = *serial_scan<long long>(kind::exclusive, direction::reverse, 0, size, 0, plus{}, row(in), row(out));
}

void generated_to_sink(trial& t) {
  const size_t size = draw_size(t, sizeof(long long));
  const auto in = t.input<signed char>("in", size);
  const auto out = t.output<unsigned long long>("sink", size);
  t.fill(in, -128, 127);
  t.run([&](auto... more) {
    return kerf::device::inclusive_scan(kerf::generate(size, read_from<signed char>{in.device}),
                                        kerf::sink(tally{out.device}), more...);
  });
  serial_scan<long long>(kind::inclusive, direction::forward, 0, size, 0, plus{}, row(in),
                         [&](size_t i, long long sum) { out[i] += tally::mark(sum); });
}

/// An item of an odd size, which is too large for a vector or for the usual look-back.
struct record {
  unsigned words[9];
};

/// Adds all words but the first, which it takes from the earlier record.
struct merge {
  __host__ __device__ record operator()(record earlier, const record& later) const {
    for (int i = 1; i < 9; ++i) earlier.words[i] += later.words[i];
    return earlier;
  }
};

void wide_records(trial& t) {
  const size_t size = draw_size(t, sizeof(record));
  const auto in = t.input<record>("in", size);
  const auto out = t.one_in(2) ? in : t.output<record>("out", size);
  t.fill(in, 0, UINT_MAX, [](long long n) {
    record made{};
    for (unsigned i = 0; i < 9; ++i) made.words[i] = static_cast<unsigned>(n) * (i + 1);
    return made;
  });
  t.run([&](auto... more) { return kerf::device::inclusive_scan(in.span(), out.span(), kerf::op(merge{}), more...); });
  serial_scan<record>(kind::inclusive, direction::forward, 0, size, std::nullopt, merge{}, row(in), row(out));
}

void rows_of_floats(trial& t) {
  // Whole numbers whose sums stay below 2^24 are exact in any order.
  constexpr size_t exact = 1 << 23;
  const shape size = draw_shape(t, sizeof(float), exact);
  const auto most = static_cast<long long>(exact / std::max<size_t>(size.cols, 1));
  const bool in_place = t.one_in(3);
  const auto in =
      t.input<float>("in", in_place ? t.strides(size.rows, size.cols) : t.input_strides(size.rows, size.cols));
  const auto out = in_place ? in : larger_output<float>(t, size);
  const auto starts = t.input<float>("starts", size.rows);
  const auto totals = t.one_in(2) ? starts : t.output<float>("totals", size.rows);
  t.fill(in, -most, most);
  t.fill(starts, -1000, 1000);
  t.run([&](auto... more) {
    return kerf::device::inclusive_scan_rows(in.image(), out.image(), kerf::init_from(starts.device),
                                             kerf::total_to(totals.device), more...);
  });
  for (size_t y = 0; y < size.rows; ++y) {
    totals[y] = *serial_scan<float>(kind::inclusive, direction::forward, 0, size.cols, starts[y], plus{}, row(in, y),
                                    row(out, y));
  }
}

struct square {
  __host__ __device__ unsigned operator()(byte x) const { return unsigned{x} * x; }
};

void rows_of_squared_bytes(trial& t) {
  const shape size = draw_shape(t, sizeof(unsigned));
  const auto in = t.input<byte>("in", t.input_strides(size.rows, size.cols));
  const auto out = larger_output<unsigned>(t, size);
  t.fill(in, 0, 255);
  t.run([&](auto... more) {
    return kerf::device::exclusive_scan_rows(in.image(), out.image(), kerf::transform(square{}), kerf::reverse,
                                             more...);
  });
  for (size_t y = 0; y < size.rows; ++y) {
    const auto read = [&](size_t x) { return square{}(in(y, x)); };
    serial_scan<unsigned>(kind::exclusive, direction::reverse, 0, size.cols, 0, plus{}, read, row(out, y));
  }
}

void ragged_rows_of_maps(trial& t) {
  const shape size = draw_shape(t, sizeof(test::affine));
  const auto in = t.input<test::affine>("in", t.input_strides(size.rows, size.cols));
  const auto out = larger_output<test::affine>(t, size);
  const auto lengths = t.input<int>("lengths", size.rows);
  const auto totals = t.output<test::affine>("totals", size.rows);
  const test::affine start = map_from<unsigned>(t.between(0, UINT_MAX));
  t.fill(in, 0, 1LL << 48, map_from<unsigned>);
  for (size_t y = 0; y < size.rows; ++y) lengths[y] = static_cast<int>(t.length(size.cols));
  t.run([&](auto... more) {
    return kerf::device::exclusive_scan_rows(in.image(), out.image(), kerf::op(test::compose{}), kerf::init(start),
                                             kerf::length_from(lengths.device), kerf::total_to(totals.device), more...);
  });
  for (size_t y = 0; y < size.rows; ++y) {
    totals[y] = *serial_scan<test::affine>(kind::exclusive, direction::forward, 0, clamped(lengths[y], size.cols),
                                           start, test::compose{}, row(in, y), row(out, y));
  }
}

void segments_of_halves(trial& t) {
  const size_t size = std::min<size_t>(draw_size(t, sizeof(__half)), 1 << 24);
  const size_t segments = t.size(up_to((2 * size) + 4));
  const auto in = t.input<__half>("in", size);
  const auto out = t.one_in(2) ? in : t.output<__half>("out", size);
  const auto offsets = t.input<int>("offsets", segments + 1);
  const auto totals = t.output<float>("totals", segments);
  const long long length = t.note("length", t.length(size));
  // The sums are exact in the float accumulator, and each is rounded once.
  t.fill(in, -1, 1, [](long long n) { return __half(static_cast<float>(n)); });
  t.fill(offsets, 0, static_cast<long long>(size));
  std::sort(offsets.model, offsets.model + segments + 1);
  if (t.one_in(2)) offsets[0] = 0;
  if (t.one_in(2)) offsets[segments] = static_cast<int>(size);
  t.run([&](auto... more) {
    return kerf::device::exclusive_scan(in.span(), out.span(), kerf::segments(offsets.span()), kerf::length(length),
                                        kerf::total_to(totals.device), more...);
  });
  const auto cut = [&](size_t s) { return clamped(length, offsets[s]); };
  for (size_t s = 0; s < segments; ++s) {
    totals[s] =
        *serial_scan<float>(kind::exclusive, direction::forward, cut(s), cut(s + 1), 0.F, plus{}, row(in), row(out));
  }
}

void runs_of_keys(trial& t) {
  using map = test::affine_map<unsigned short>;
  const size_t size = draw_size(t, sizeof(map));
  const auto in = t.input<map>("in", size);
  const auto out = t.output<map>("out", size);
  const auto keys = t.input<short>("keys", size);
  t.fill(in, 0, UINT_MAX, map_from<unsigned short>);
  t.fill(keys, -1, t.one_of({0, 5, 30'000}));
  t.run([&](auto... more) {
    return kerf::device::inclusive_scan(in.span(), out.span(), kerf::op(test::compose{}),
                                        kerf::segments_by(keys.span()), kerf::reverse, more...);
  });
  for (size_t first = 0, last = 0; first < size; first = last) {
    while (last < size && keys[last] == keys[first]) ++last;
    serial_scan<map>(kind::inclusive, direction::reverse, first, last, std::nullopt, test::compose{}, row(in),
                     row(out));
  }
}

}  // namespace

TEST_CASE("random scans give what a serial loop gives") {
  run_round("scan", {180, 3},
            {{"inclusive_scan of unsigned, with length", wrapping_sum},
             {"exclusive_scan of int, with reverse and a total of 64 bits", wide_total},
             {"inclusive_scan of generated bytes to a sink", generated_to_sink},
             {"inclusive_scan of 36-byte records, with op", wide_records},
             {"inclusive_scan_rows of float, with init_from and total_to", rows_of_floats},
             {"exclusive_scan_rows of bytes to unsigned, with transform and reverse", rows_of_squared_bytes},
             {"exclusive_scan_rows of maps, with op, init, length_from and total_to", ragged_rows_of_maps},
             {"exclusive_scan of half, with segments, length and total_to", segments_of_halves},
             {"inclusive_scan of maps, with op, segments_by and reverse", runs_of_keys}});
}
