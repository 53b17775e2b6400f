// Scans of shapes and types that have a path of their own: tiny rows, narrow items at odd addresses, columns of any
// type, and wide accumulators.
#include <algorithm>
#include <cstring>

#include "device/scan_check.cuh"

namespace {

using kerf::device::exclusive_scan_rows;
using kerf::device::inclusive_scan_rows;
using test::affine;

struct pixel {
  unsigned char channel[3];

  friend __host__ __device__ pixel operator+(pixel a, const pixel& b) {
    for (int i = 0; i < 3; ++i) a.channel[i] = static_cast<unsigned char>(a.channel[i] + b.channel[i]);
    return a;
  }
};

struct five_maps {
  affine maps[5];
};

struct compose_each {
  __host__ __device__ five_maps operator()(five_maps earlier, const five_maps& later) const {
    for (int i = 0; i < 5; ++i) earlier.maps[i] = test::compose_strictly{}(earlier.maps[i], later.maps[i]);
    return earlier;
  }
};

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

/// A forced schedule takes the kernel for tiny rows however few there are. The kernel for short rows must agree.
template <class T, class Scan>
void check_tiny_rows(const std::vector<T>& items, size_t width, Scan scan) {
  INFO(items.size(), " items in rows of ", width);
  const test::device_vector<T> in(items);
  test::device_vector<T> expected(items);
  test::device_vector<T> in_place(items);
  const auto rows_of = [&](auto* data) { return kerf::image(data + 1, (items.size() - 1) / width, width); };
  test::run(scan(rows_of(in.data()), rows_of(expected.data())));
  test::run(scan(rows_of(static_cast<const T*>(in_place.data())), rows_of(in_place.data()), test::without_clusters()));
  CHECK(test::first_difference(in_place.to_host(), expected.to_host()) == "");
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
  const size_t stretch = test::tile_of<T> / 8;
  for (const auto& [height, width] : {std::pair<size_t, size_t>{37, 50}, {stretch + 3, 11}, {(9 * stretch) + 1, 3}}) {
    test::check_scan<false, T>({width, height, {1, 1, width}, {2, 1, width + 1}, false}, any_bits<T>(engine),
                               options...);
  }
}

}  // namespace

TEST_CASE("tiny rows of floats get the bits of short rows") {
  auto engine = test::random_engine(1);
  for (const size_t width : {1, 2, 3, 5, 7, 11, 16, 17}) {
    const auto items = test::random_values(engine, test::uniform<size_t>(engine, 100, 10'000), -1.F, 3.F);
    check_tiny_rows(items, width, [](auto in, auto out, auto... schedule) {
      return exclusive_scan_rows(in, out, kerf::init(0.1F), kerf::reverse, schedule...);
    });
  }
}

TEST_CASE("tiny rows of bytes start afresh anywhere in a run") {
  auto engine = test::random_engine(2);
  for (const size_t width : {1, 3, 17, 33, 64}) {
    std::vector<unsigned char> items(test::uniform<size_t>(engine, 1000, 5000));
    std::generate(items.begin(), items.end(), any_bits<unsigned char>(engine));
    check_tiny_rows(items, width,
                    [](auto in, auto out, auto... schedule) { return inclusive_scan_rows(in, out, schedule...); });
  }
}

TEST_CASE("narrow items are scanned at any address, and their neighbours stay") {
  auto engine = test::random_engine(3);
  check_odd_addresses<unsigned char>(engine);
  check_odd_addresses<unsigned short>(engine, kerf::reverse);
  check_odd_addresses<pixel>(engine, kerf::reverse);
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
}

TEST_SUITE("large") {
  TEST_CASE("a wide accumulator passes its first checkpoints") {
    auto engine = test::random_engine(6);
    const auto make = [&] {
      const auto map = [&] { return test::random_map(engine); };
      return five_maps{{map(), map(), map(), map(), map()}};
    };
    test::check_scan<false, five_maps>(test::packed(1, (150 * test::tile_of<five_maps>)+7), make,
                                       kerf::op(compose_each{}));
  }
}
