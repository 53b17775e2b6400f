// Scans of shapes and types that have a path of their own: very many rows, narrow items at odd addresses, columns of
// any type, and wide accumulators.
#include <cuda_fp16.h>

#include <algorithm>
#include <cstring>

#include "device/scan_check.cuh"

namespace {

using kerf::device::exclusive_scan_rows;
using kerf::device::inclusive_scan_rows;
using test::affine;

template <class Number, int Count>
struct channels {
  Number channel[Count];

  friend __host__ __device__ channels operator+(channels a, const channels& b) {
    for (int i = 0; i < Count; ++i) a.channel[i] = static_cast<Number>(a.channel[i] + b.channel[i]);
    return a;
  }
};

using pixel = channels<unsigned char, 3>;

struct five_maps {
  affine maps[5];
};

struct compose_each {
  __host__ __device__ five_maps operator()(five_maps earlier, const five_maps& later) const {
    for (int i = 0; i < 5; ++i) earlier.maps[i] = test::compose_strictly{}(earlier.maps[i], later.maps[i]);
    return earlier;
  }
};

five_maps random_maps(std::mt19937_64& engine) {
  const auto map = [&] { return test::random_map(engine); };
  return {{map(), map(), map(), map(), map()}};
}

/// Makes items of random bits.
template <class T>
auto any_bits(std::mt19937_64& engine) {
  return [&engine] {
    const auto bits = engine();
    T item;
    std::memcpy(&item, &bits, sizeof(T));
    return item;
  };
}

/// A compiler may fuse this product with a sum that follows it.
struct square {
  __host__ __device__ float operator()(float x) const { return x * x; }
};

/// It can be copied, but not assigned.
struct reading {
  const float value;
};

/// It can be moved, but not copied.
struct token {
  float value;

  token(token&&) = default;
};

struct value_of {
  __host__ __device__ float operator()(const token& x) const { return x.value; }
  __host__ __device__ float operator()(const reading& x) const { return x.value; }
};

// From this many rows on, each may get a thread. The emulator pretends to have one multiprocessor. On a GPU, the widest
// rows would take the serial loop too long, and are left to the random test.
#ifdef KERF_EMULATOR
constexpr size_t least_serial_rows = 96;
constexpr size_t most_serial_cols = 1025;
#else
constexpr size_t least_serial_rows = 12'288;
constexpr size_t most_serial_cols = 33;
#endif

/// Enough rows of `cols` for a thread each, at any strides. Long ones get a thread only as columns, so often they are.
test::scan_shape many_rows(std::mt19937_64& engine, size_t cols) {
  const size_t rows = test::uniform<size_t>(engine, 1, 40) + std::max(least_serial_rows, 6000 / cols);
  test::scan_shape shape = {
      rows, cols, test::random_placing(engine, rows, cols), test::random_placing(engine, rows, cols), engine() % 3 == 0,
      1};
  if (cols > 320 || (cols > 32 && engine() % 2 == 0)) shape.in = {0, 1, rows};
  return shape;
}

/// A thread for each row must round as the other kernels do, in the results and in the totals. Those kernels get the
/// same rows, half of the least number at a time.
template <class Scan>
void check_serial_bits(std::mt19937_64& engine, size_t cols, Scan scan) {
  const test::scan_shape shape = many_rows(engine, cols);
  const test::scoped_multiprocessors card(shape.multiprocessors);
  INFO(shape.rows, " x ", cols);
  const test::device_vector<float> in(test::random_values(engine, shape.in.index(shape.rows, cols), -1.F, 3.F));
  const auto results = [&](size_t at_a_time) {
    const size_t size = shape.out.index(shape.rows, cols);
    test::device_vector<float> out(std::vector<float>(size + shape.rows));
    for (size_t first = 0; first < shape.rows; first += at_a_time) {
      const size_t rows = std::min(at_a_time, shape.rows - first);
      test::run(scan(shape.in.view(in.data() + (first * shape.in.row_stride), rows, cols),
                     shape.out.view(out.data() + (first * shape.out.row_stride), rows, cols),
                     kerf::total_to(out.data() + size + first)));
    }
    return out.to_host();
  };
  CHECK(test::first_difference(results(shape.rows), results(least_serial_rows / 2)) == "");
}

/// Plans for large images, which need not exist.
template <class In, class Out, class Value = Out>
void check_serial_bytes(std::mt19937_64& engine) {
  using namespace kerf::detail;  // the planner and its arguments
  using base = scan_job<scan_kind::inclusive, false, Value, In, Out, sum, unchanged>;
  for (int round = 0; round < test::rounds(3000); ++round) {
    const auto rows = test::uniform<size_t>(engine, 1, 100'000);
    const auto cols = test::uniform<size_t>(engine, 1, size_t{1} << (round % 13));
    const test::placing from = test::random_placing(engine, rows, cols);
    const test::placing to = test::random_placing(engine, rows, cols);
    device_scan_job<base, not_given, not_given, not_given> job{};
    job.in = {nullptr, rows, cols, from.row_stride, from.col_stride};
    job.out = {nullptr, rows, cols, to.row_stride, to.col_stride};
    INFO(rows, " x ", cols, " of ", sizeof(In), " to ", sizeof(Out));
    const auto multiprocessors = test::uniform<size_t>(engine, 1, 150);
    if (!suits_serial_rows(job, multiprocessors)) continue;
    REQUIRE(serial_layout<decltype(job)>(plan_serial_rows(job, multiprocessors)).bytes() <= 64 << 10);
  }
}

/// Rows at each address modulo four, in the input and in the output.
template <class T, class... Options>
void check_odd_addresses(std::mt19937_64& engine, Options... options) {
  for (const size_t bytes : {23, 24, 27, 30, 133, 1100, 4200}) {
    const size_t cols = bytes / sizeof(T);
    for (size_t offset = 0; offset < 4; ++offset) {
      const size_t rows = bytes > 1000 ? 1 + offset : 35;
      const test::scan_shape shape = {
          rows, cols, {offset, cols + 1, 1}, {test::uniform<size_t>(engine, 0, 3), cols + offset, 1}, false};
      test::check_scan<false, T>(shape, any_bits<T>(engine), options...);
    }
  }
}

template <class T, class... Options>
void check_columns(std::mt19937_64& engine, Options... options) {
  const size_t warp_tile = test::tile_of<T> / 8;
  for (const auto& [height, width] :
       {std::pair<size_t, size_t>{37, 50}, {warp_tile + 3, 11}, {(9 * warp_tile) + 1, 3}}) {
    test::check_scan<false, T>({width, height, {1, 1, width}, {2, 1, width + 1}, false}, any_bits<T>(engine),
                               options...);
  }
}

}  // namespace

TEST_CASE("a thread that scans a whole row of floats gets the bits of the other kernels") {
  auto engine = test::random_engine(1);
  for (const size_t cols : {1, 3, 8, 32, 33, 97, 200, 700, 1024, 1025}) {
    if (cols > most_serial_cols) break;
    check_serial_bits(engine, cols, [](auto... arguments) {
      return exclusive_scan_rows(arguments..., kerf::init(0.1F), kerf::reverse, kerf::transform(square{}));
    });
  }
}

TEST_CASE("a thread for each row matches a serial loop at any width and strides") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(20); ++round) {
    const auto cols = test::uniform<size_t>(engine, 1, size_t{1} << (round % 10));
    if (cols > most_serial_cols) continue;
    test::check_scan<false, unsigned char>(many_rows(engine, cols), any_bits<unsigned char>(engine));
    test::check_scan<false, unsigned short>(many_rows(engine, cols), any_bits<unsigned short>(engine), kerf::reverse);
    if (cols > 200) continue;
    test::check_scan<false, pixel>(many_rows(engine, cols), any_bits<pixel>(engine), kerf::reverse);
    test::check_scan<true, affine>(
        many_rows(engine, cols), [&] { return test::random_map(engine); }, test::op(test::compose_strictly{}),
        test::init(test::random_map(engine)));
  }
}

TEST_CASE("very many rows that overlap go on from their own totals, and their items need no assignment") {
  constexpr size_t rows = 13'000;
  constexpr size_t cols = 3;
  auto engine = test::random_engine(11);
  const auto numbers = test::random_values<short>(engine, rows + cols, -99, 99);
  const std::vector<float> items(numbers.begin(), numbers.end());
  std::vector<float> totals(items.rbegin(), items.rend());
  const test::device_vector<float> in(items);
  test::device_vector<float> sums(totals);
  test::device_vector<float> out(rows * cols);
  test::run(inclusive_scan_rows(kerf::image(reinterpret_cast<const reading*>(in.data()), rows, cols, 1, 1),
                                kerf::image(out.data(), rows, cols), kerf::transform(value_of{}),
                                kerf::init_from(sums.data()), kerf::total_to(sums.data())));
  std::vector<float> expected;
  for (size_t i = 0; i < rows * cols; ++i) expected.push_back(totals[i / cols] += items[(i / cols) + (i % cols)]);
  CHECK(test::first_difference(out.to_host(), expected) == "");
  CHECK(test::first_difference(sums.to_host(), totals) == "");
}

TEST_CASE("items that are only transformed need no copy constructor") {
  const test::device_vector<float> in{1, 2, 3, 4};
  test::device_vector<float> out(4);
  test::run(inclusive_scan_rows(kerf::image(reinterpret_cast<const token*>(in.data()), 2, 2),
                                kerf::image(out.data(), 2, 2), kerf::transform(value_of{})));
  CHECK(out.to_host() == std::vector<float>{1, 3, 3, 7});
}

TEST_CASE("a thread for each row needs no more shared memory than the oldest chip has") {
  auto engine = test::random_engine(9);
  check_serial_bytes<unsigned char, unsigned char>(engine);
  check_serial_bytes<unsigned char, float>(engine);
  check_serial_bytes<__half, __half, float>(engine);
  check_serial_bytes<pixel, pixel>(engine);
  check_serial_bytes<double, double>(engine);
  check_serial_bytes<unsigned char, unsigned char, double2>(engine);
}

TEST_CASE("a row of structs is moved as words") {
  auto engine = test::random_engine(7);
  test::check_scan<false, five_maps>(
      {2, 700, {1, 701, 1}, {0, 700, 1}, false}, [&] { return random_maps(engine); }, test::op(compose_each{}));
}

TEST_CASE("narrow items are scanned at any address, and their neighbours stay") {
  auto engine = test::random_engine(3);
  check_odd_addresses<unsigned char>(engine);
  check_odd_addresses<unsigned short>(engine, kerf::reverse);
  check_odd_addresses<pixel>(engine, kerf::reverse);
  check_odd_addresses<channels<unsigned short, 4>>(engine);
}

TEST_CASE("a block takes 32 columns of a wide image whose lines are not whole sectors") {
  auto engine = test::random_engine(10);
  test::check_scan<false, unsigned>({131, 1100, {0, 1, 131}, {0, 1, 131}, false}, any_bits<unsigned>(engine));
}

TEST_CASE("columns of narrow and odd items match a serial loop") {
  auto engine = test::random_engine(4);
  check_columns<unsigned char>(engine);
  check_columns<unsigned short>(engine, kerf::reverse);
  check_columns<pixel>(engine, kerf::reverse);
}

TEST_SUITE("races") {
  TEST_CASE("the words and the edges of a row of bytes have no races") {
    auto engine = test::random_engine(5);
    test::check_scan<false, unsigned char>({9, 133, {1, 134, 1}, {3, 133, 1}, false}, any_bits<unsigned char>(engine));
  }

  TEST_CASE("one part of many rows does not race with the next") {
    auto engine = test::random_engine(8);
    test::check_scan<false, unsigned char>({130, 601, {1, 1, 131}, {3, 601, 1}, false, 1},
                                           any_bits<unsigned char>(engine));
  }
}

TEST_SUITE("large") {
  TEST_CASE("one block takes both tiles of each of many rows") {
    auto engine = test::random_engine(12);
    constexpr size_t rows = 512;
    static_assert(!kerf::detail::prefers_cluster(rows, 2));
    test::check_scan<false, unsigned>(test::packed(rows, test::tile_of<unsigned> + 9), any_bits<unsigned>(engine));
  }

  TEST_CASE("a wide accumulator passes its first posted prefixes") {
    auto engine = test::random_engine(6);
    const auto make = [&] { return random_maps(engine); };
    test::check_scan<false, five_maps>(test::packed(1, (150 * test::tile_of<five_maps>)+7), make,
                                       test::op(compose_each{}));
  }
}
