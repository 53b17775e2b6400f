// What the device-wide scan computes, and what it refuses.
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "scan_check.cuh"

namespace {

using cuda::std::span;
using kerf::device::exclusive_scan;
using kerf::device::exclusive_scan_rows;
using kerf::device::inclusive_scan;
using test::affine;
using test::check_refused;
using test::device_vector;
using words = std::vector<unsigned>;

constexpr size_t tile = test::tile_of<unsigned>;

// Three bytes, so that no word fits it, and no default constructor.
struct tally {
  unsigned char counts[3] = {};

  __host__ __device__ explicit tally(int count) {
    for (int i = 0; i < 3; ++i) counts[i] = static_cast<unsigned char>((i + 1) * count);
  }

  __host__ __device__ tally operator+(const tally& other) const { return tally(counts[0] + other.counts[0]); }
};

// A product of these is not commutative, and each is wider than any load.
struct alignas(64) matrix {
  unsigned at[4][4];
};

struct multiply {
  __host__ __device__ matrix operator()(const matrix& a, const matrix& b) const {
    matrix product{};
    for (int i = 0; i < 64; ++i) product.at[i / 16][i % 4] += a.at[i / 16][i / 4 % 4] * b.at[i / 4 % 4][i % 4];
    return product;
  }
};

struct square {
  __host__ __device__ double operator()(float x) const { return static_cast<double>(x) * x; }
};

words counting(size_t size, unsigned first) {
  words values(size);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Random shapes with rows from one item to a few tiles. The emulator takes every `step`th size.
template <class Check>
void for_shapes(std::mt19937_64& engine, size_t tile_size, int step, Check check) {
  for (int round = 0; round < test::rounds(test::on_gpu ? 3 : 1); ++round) {
    const int most = std::ilogb(tile_size) + (test::on_gpu ? 4 : 1);
    for (int exponent = most; exponent >= 0; exponent -= test::on_gpu ? 1 : step) {
      check(test::random_shape(engine, tile_size, exponent));
    }
  }
}

}  // namespace

TEST_CASE("an exclusive scan of n ones counts from 0") {
  for (const size_t n : {size_t{0}, size_t{1}, size_t{33}, tile - 1, tile, tile + 1}) {
    const device_vector<unsigned> ones(words(n, 1));
    device_vector<unsigned> out(n);
    test::run(exclusive_scan(ones, out));
    CHECK(test::first_difference(out.to_host(), counting(n, 0)) == "");
  }
}

TEST_CASE("an exclusive scan works in place") {
  device_vector<unsigned> values{2, 7, 1, 8, 2};
  test::run(exclusive_scan(values, values));
  CHECK(values.to_host() == words{0, 2, 9, 10, 18});
}

TEST_CASE("init comes first, and the total includes it") {
  const device_vector<unsigned> in{4, 5, 6};
  device_vector<unsigned> out(4);
  test::run(exclusive_scan(in, out, kerf::init(100U), kerf::total_to(out.data() + 3)));
  CHECK(out.to_host() == words{100, 104, 109, 115});
}

TEST_CASE("the earlier map is applied first") {
  device_vector<affine> maps{{2, 1}, {3, 0}, {1, 5}, {2, 2}};
  test::run(inclusive_scan(maps, maps, kerf::op(test::compose{})));
  CHECK(test::first_difference(maps.to_host(), {{2, 1}, {6, 3}, {6, 8}, {12, 18}}) == "");
}

TEST_CASE("a type needs no default constructor, and may have any size") {
  device_vector<tally> values{tally(1), tally(2), tally(3), tally(0)};
  test::run(inclusive_scan(values.span().first(3), values, kerf::total_to(values.data() + 3)));
  CHECK(test::first_difference(values.to_host(), {tally(1), tally(3), tally(6), tally(6)}) == "");

  auto engine = test::random_engine(1);
  for_shapes(engine, test::tile_of<tally>, 3, [&](const test::scan_shape& shape) {
    test::check_scan<false, tally>(shape, [&] { return tally(test::uniform(engine, 0, 255)); });
  });
}

TEST_CASE("a wider output does not wrap") {
  const device_vector<unsigned char> in{200, 100, 250};
  device_vector<unsigned> out(4);
  test::run(inclusive_scan(in, out, kerf::total_to(out.data() + 3)));
  CHECK(out.to_host() == words{200, 300, 550, 550});

  auto engine = test::random_engine(2);
  for_shapes(engine, tile, 2, [&](const test::scan_shape& shape) {
    test::check_scan<false, unsigned>(shape, [&] { return static_cast<unsigned char>(engine()); });
  });
}

TEST_CASE("rows of any shape match a serial loop") {
  auto engine = test::random_engine(3);
  SUBCASE("an operator with no identity sees only items") {
    for_shapes(engine, test::tile_of<affine>, 1, [&](const test::scan_shape& shape) {
      test::check_scan<false, affine>(
          shape, [&] { return test::random_map(engine); }, test::op(test::compose_strictly{}));
    });
  }
  SUBCASE("exclusive and reversed") {
    for_shapes(engine, test::tile_of<affine>, 2, [&](const test::scan_shape& shape) {
      test::check_scan<true, affine>(
          shape, [&] { return test::random_map(engine); }, test::op(test::compose_strictly{}),
          test::init(affine(17, 3)), kerf::reverse);
    });
  }
  SUBCASE("integers wrap") {
    for_shapes(engine, tile, 2, [&](const test::scan_shape& shape) {
      test::check_scan<true, unsigned>(shape, [&] { return static_cast<unsigned>(engine()); }, test::init(~0U));
    });
  }
  SUBCASE("signed bytes, reversed") {
    const auto make = [&] { return static_cast<signed char>(engine()); };
    test::check_scan<false, signed char>(test::packed(3, 1040), make, kerf::reverse);
    for_shapes(engine, test::tile_of<signed char>, 4, [&](const test::scan_shape& shape) {
      test::check_scan<false, signed char>(shape, make, kerf::reverse);
    });
  }
  SUBCASE("a transform, and an accumulator wider than the output") {
    // The squares add up exactly in double, and would not in float.
    for_shapes(engine, tile, 3, [&](const test::scan_shape& shape) {
      test::check_scan<false, float, double>(
          shape, [&] { return static_cast<float>(test::uniform(engine, -9999, 9999)); }, test::transform(square{}),
          kerf::accumulator<double>);
    });
  }
  SUBCASE("items of 64 bytes") {
    // Triangular with ones on the diagonal, so that products never decay to zero.
    const auto make = [&] {
      matrix made{};
      for (int i = 0; i < 16; ++i) made.at[i / 4][i % 4] = i / 4 < i % 4 ? static_cast<unsigned>(engine()) : i % 5 == 0;
      return made;
    };
    for_shapes(engine, test::tile_of<matrix>, 4, [&](const test::scan_shape& shape) {
      test::check_scan<false, matrix>(shape, make, test::op(multiply{}));
    });
  }
}

TEST_CASE("16-bit floats accumulate in float") {
  // In half precision, 2048 + 1 is 2048.
  device_vector<__half> values(std::vector<__half>(3000, __half(1.0F)));
  device_vector<float> total(1);
  test::run(inclusive_scan(values, values, kerf::total_to(total.data())));
  CHECK(static_cast<float>(values.to_host().back()) == 3000);
  CHECK(total.to_host()[0] == 3000);
}

TEST_CASE("length keeps to the first items of each row") {
  const auto scanned = [](auto length) {
    device_vector<unsigned> values{1, 2, 3, 4, 5, 6};
    const auto rows = kerf::image(values.data(), 2, 3);
    test::run(exclusive_scan_rows(rows, rows, kerf::length(length)));
    return values.to_host();
  };
  CHECK(scanned(2) == words{0, 1, 3, 0, 4, 6});
  CHECK(scanned(-1) == words{1, 2, 3, 4, 5, 6});
  CHECK(scanned(1LL << 40) == words{0, 1, 3, 0, 4, 9});
}

TEST_CASE("the total of no items is init, or zero") {
  device_vector<unsigned> totals(3);
  const auto empty_rows = kerf::image(static_cast<unsigned*>(nullptr), 2, 0);
  test::run(exclusive_scan_rows(empty_rows, empty_rows, kerf::init(7U), kerf::total_to(totals.data())));
  test::run(inclusive_scan(span<unsigned char>(), span<unsigned>(), kerf::total_to(totals.data() + 2)));
  CHECK(totals.to_host() == words{7, 7, 0});

  device_vector<affine> total(1);
  test::run(inclusive_scan(span<affine>(), span<affine>(), kerf::op(test::compose{})));
  check_refused(
      inclusive_scan(span<affine>(), span<affine>(), kerf::op(test::compose_strictly{}), kerf::total_to(total.data())),
      "no total unless it is given kerf::init");
}

TEST_CASE("a refused call names the cause and writes nothing") {
  constexpr size_t n = 9 * tile;
  device_vector<unsigned> memory(counting(3 * n, 0));
  const span<unsigned> in = memory.span().first(n);
  const span<unsigned> out = memory.span().subspan(n, n);
  const auto spare = cuda::std::as_writable_bytes(memory.span().last(n));
  unsigned* data = memory.data();

  check_refused(exclusive_scan(in.first(10), out.first(9)), "a scan of 10 items was given an output of 9");
  check_refused(exclusive_scan_rows(kerf::image(data, 3, 4), kerf::image(out.data(), 4, 3)),
                "a scan of 3 x 4 items was given an output of 4 x 3");
  check_refused(exclusive_scan(in, memory.span().subspan(1)), "overlaps the input");
  check_refused(exclusive_scan(out, memory.span().subspan(1)), "overlaps the input");
  check_refused(exclusive_scan_rows(kerf::image(data, 3, 4), kerf::image(data, 3, 4, 5)), "overlaps the input");
  check_refused(inclusive_scan(span(reinterpret_cast<unsigned char*>(data), 8), in, kerf::total_to(out.data())),
                "overlaps the input");
  check_refused(exclusive_scan(in, out, kerf::init(0U), kerf::total_to(&out.back())), "overlaps the output");
  check_refused(exclusive_scan(in, out, kerf::init(0U), kerf::total_to(data)), "overlaps the input");
  check_refused(exclusive_scan(in, out, kerf::init(0U), kerf::total_to<unsigned>(nullptr)),
                "total_to: 1 elements at null");
  check_refused(exclusive_scan(in, out, kerf::workspace(cuda::std::as_writable_bytes(out))),
                "the workspace overlaps the output");
  check_refused(exclusive_scan_rows(kerf::image(data, 3, 4), kerf::image(out.data(), 3, 4, 2)),
                "overlap at a pitch of 2");
  check_refused(exclusive_scan_rows(kerf::image(data, 4, 1, 0), kerf::image(out.data(), 4, 1)),
                "overlap at a pitch of 0");
  check_refused(exclusive_scan_rows(kerf::image(data, 4, -1, 8), kerf::image(out.data(), 4, 8)),
                "negative or too large");
  check_refused(exclusive_scan(span(data, size_t{1} << 45), span(data, size_t{1} << 45)), "more than 2147483647 tiles");

  size_t needed = 0;
  test::run(exclusive_scan(in, out, kerf::workspace_size_to(needed)));
  check_refused(exclusive_scan(in, out, kerf::workspace(spare.first(needed - 1))),
                "has " + std::to_string(needed - 1) + " bytes, and this call needs " + std::to_string(needed));
  CHECK(test::first_difference(memory.to_host(), counting(3 * n, 0)) == "");
}

TEST_CASE("scratch is a small share of a large input, and its size needs no memory") {
  const auto needed = [](size_t rows, size_t cols) {
    const auto image = kerf::image(static_cast<unsigned*>(nullptr), rows, cols);
    size_t bytes = 1;
    test::run(exclusive_scan_rows(image, image, kerf::workspace_size_to(bytes)));
    return bytes;
  };
  CHECK(needed(1000, tile) == 0);
  CHECK(needed(1, size_t{1} << 33) < (size_t{4} << 33) / 1000);
  CHECK(needed(1000, tile + 1) < 1000 * tile * 4 / 200);
}

TEST_CASE("a scan that takes scratch from the pool works after the device is reset") {
  const size_t n = (9 * tile) + 1;
  for (int round = 0; round < 2; ++round) {
    {
      device_vector<unsigned> values(std::vector<unsigned>(n, 1));
      test::run(exclusive_scan(values, values, kerf::init(0U)));
      CHECK(test::first_difference(values.to_host(), counting(n, 0)) == "");
    }
    REQUIRE(cudaDeviceReset() == cudaSuccess);
  }
}

#ifdef __CUDACC__
TEST_SUITE("large") {
  TEST_CASE("more than 2^32 items") {
    constexpr size_t n = (size_t{1} << 32) + 3;
    if (!test::has_free_memory(n)) return;
    device_vector<unsigned char> values(n);
    REQUIRE(cudaMemset(values.data(), 1, n) == cudaSuccess);
    test::run(inclusive_scan(values, values));
    for (const size_t first : {size_t{0}, (size_t{1} << 31) - 2, n - 5}) {
      unsigned char seen[5] = {};
      REQUIRE(cudaMemcpy(seen, values.data() + first, sizeof seen, cudaMemcpyDeviceToHost) == cudaSuccess);
      for (size_t i = 0; i < sizeof seen; ++i) CHECK(seen[i] == (first + i + 1) % 256);
    }
  }
}
#endif
