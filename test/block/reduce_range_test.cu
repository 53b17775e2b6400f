// reduce_range, and range scans that are staged in shared memory.
#include <algorithm>
#include <cmath>
#include <functional>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>

#include "support/packed_map.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;
using test::device_vector;
using words = std::vector<unsigned>;

constexpr unsigned start = 0x00050003;

struct spread {
  __host__ __device__ unsigned operator()(unsigned short x) const { return x * 0x9e3779b9U; }
};

template <class T>
__host__ __device__ constexpr auto storage() {
  return kerf::object<kerf::scan_storage<T>>();
}

// Each thread writes four totals.
__global__ void __launch_bounds__(1024) reduce_words(span<const unsigned short> in, int length, unsigned* totals) {
  const kerf::block_scan scan(storage<unsigned>().carve());
  unsigned* own = totals + (kerf::thread_rank() * 4);
  const auto compose = kerf::op(test::compose_packed{});
  own[0] = scan.reduce_range(in, kerf::synced);
  own[1] = scan.reduce_range(in, kerf::init(start), kerf::length(length), kerf::transform(spread{}));
  own[2] = scan.reduce_range(in, compose, kerf::init(start), kerf::transform(spread{}));
  own[3] =
      scan.reduce_range(in, compose, kerf::init(start), kerf::transform(spread{}), kerf::reverse, kerf::length(length));
}

__host__ __device__ constexpr auto float_plan(size_t size) {
  return kerf::layout(storage<float>(), kerf::array<float>(size));
}

// Sums `in`, and then a copy of it in shared memory that it writes and wipes with no barrier of its own.
__global__ void __launch_bounds__(1024) reduce_floats(span<const float> in, float* totals) {
  auto [scan_storage, copy] = float_plan(in.size()).carve();
  const kerf::block_scan scan(scan_storage);
  const float of_global = scan.reduce_range(in);
  for (size_t i = threadIdx.x; i < in.size(); i += blockDim.x) copy[i] = in[i];
  const float of_shared = scan.reduce_range(copy);
  for (size_t i = threadIdx.x; i < in.size(); i += blockDim.x) copy[i] = 0;
  totals[2 * threadIdx.x] = of_global;
  totals[(2 * threadIdx.x) + 1] = of_shared;
}

template <class In, class Out>
__host__ __device__ auto staged_plan(int threads) {
  return kerf::layout(storage<unsigned>(), kerf::staging<In, Out>(threads));
}

// Sums in place, twice, on the same staging bytes.
__global__ void __launch_bounds__(1024) sum_staged(span<unsigned> values, unsigned* totals) {
  auto [scan_storage, bytes] = staged_plan<unsigned, unsigned>(kerf::block_size()).carve();
  const kerf::block_scan scan(scan_storage);
  totals[2 * threadIdx.x] = scan.exclusive_range(values, values, kerf::staged(bytes));
  totals[(2 * threadIdx.x) + 1] = scan.inclusive_range(values, values, kerf::staged(bytes));
}

__global__ void __launch_bounds__(1024)
    compose_staged(span<const unsigned short> in, span<unsigned> out, int length, unsigned* totals) {
  auto [scan_storage, bytes] = staged_plan<unsigned short, unsigned>(kerf::block_size()).carve();
  const kerf::block_scan scan(scan_storage);
  totals[threadIdx.x] =
      scan.exclusive_range(in, out, kerf::staged(bytes), kerf::op(test::compose_packed{}), kerf::reverse,
                           kerf::init(start), kerf::transform(spread{}), kerf::length(length));
}

words repeated(const words& values, size_t times) {
  words all;
  for (size_t i = 0; i < times; ++i) all.insert(all.end(), values.begin(), values.end());
  return all;
}

// `size` random shorts, which end where their allocation does.
struct shorts {
  shorts(std::mt19937_64& engine, size_t size)
      : offset(test::uniform<size_t>(engine, 0, 1) * test::uniform<size_t>(engine, 1, 7)),
        values(test::random_values<unsigned short>(engine, offset + size, 0, 0xffff)),
        buffer(values) {}

  [[nodiscard]] span<const unsigned short> range() const { return buffer.span().subspan(offset); }

  [[nodiscard]] words spread_out(size_t count) const {
    words items(count);
    for (size_t i = 0; i < count; ++i) items[i] = spread{}(values[offset + i]);
    return items;
  }

  size_t offset;
  std::vector<unsigned short> values;
  device_vector<unsigned short> buffer;
};

words reversed(const words& values) { return {values.rbegin(), values.rend()}; }

// Sizes around none, one and several tiles of `tile` items.
std::vector<size_t> sizes_around(std::mt19937_64& engine, size_t tile) {
  return {0, 1, test::uniform<size_t>(engine, 1, tile), tile, 2 * tile, test::uniform(engine, 2 * tile, 4 * tile)};
}

}  // namespace

TEST_CASE("reduce_range gives every thread the total, with each option and in the order of the items") {
  auto engine = test::random_engine(1);
  for (const size_t threads : {1, 7, 32, 100, 288}) {
    for (const size_t size : sizes_around(engine, threads * 8)) {
      const shorts in(engine, size);
      const int length = test::uniform(engine, -1, static_cast<int>(size + (size / 4)));
      INFO(threads, " threads, ", size, " items at ", in.offset, ", length ", length);
      device_vector<unsigned> totals(threads * 4);
      test::run(kerf::launch(reduce_words, 1, static_cast<unsigned>(threads), storage<unsigned>(), nullptr, in.range(),
                             length, totals.data()));
      unsigned sum = 0;
      for (size_t i = 0; i < size; ++i) sum += in.values[in.offset + i];
      const words first = in.spread_out(std::min(static_cast<size_t>(std::max(length, 0)), size));
      const words expected = {sum, test::running_totals(first, start, std::plus<>{}).back(),
                              test::running_totals(in.spread_out(size), start, test::compose_packed{}).back(),
                              test::running_totals(reversed(first), start, test::compose_packed{}).back()};
      CHECK(test::first_difference(totals.to_host(), repeated(expected, threads)) == "");
    }
  }
}

TEST_SUITE("races") {
  TEST_CASE("reduce_range gives a float sum the same bits at any address, and is a barrier on entry and on return") {
    auto engine = test::random_engine(2);
    for (const size_t threads : {5, 64, 150}) {
      const size_t size = (threads * 43) + 3;
      auto values = test::random_values(engine, size, -1.0F, 3.0F);
      double exact = 0;
      for (const float x : values) exact += x;
      float first = 0;
      for (size_t offset = 0; offset < 4; ++offset) {
        const device_vector<float> in(values);
        device_vector<float> totals(2 * threads);
        test::run(kerf::launch(reduce_floats, 1, static_cast<unsigned>(threads), float_plan(size), nullptr,
                               in.span().subspan(offset), totals.data()));
        if (offset == 0) first = totals.to_host()[0];
        CHECK(test::first_difference(totals.to_host(), std::vector<float>(2 * threads, first)) == "");
        values.insert(values.begin(), 1e9F);
      }
      CHECK(std::abs(first - exact) < 1e-5 * exact);
    }
  }

  TEST_CASE("a staged scan works in place, at any address and over any number of tiles") {
    auto engine = test::random_engine(3);
    for (const int threads : {32, 96}) {
      for (const size_t size : sizes_around(engine, static_cast<size_t>(threads) * 32)) {
        for (const size_t offset : {0, 3}) {
          INFO(threads, " threads, ", size, " items at ", offset);
          words values = test::random_values(engine, offset + size, 0U, ~0U);
          device_vector<unsigned> buffer(values);
          device_vector<unsigned> totals(2 * static_cast<size_t>(threads));
          test::run(kerf::launch(sum_staged, 1, threads, staged_plan<unsigned, unsigned>(threads), nullptr,
                                 buffer.span().subspan(offset), totals.data()));
          const words once = test::running_totals(test::slice(values, offset, size), 0U, std::plus<>{});
          const words twice = test::running_totals(test::slice(once, 0, size), 0U, std::plus<>{});
          std::copy_n(twice.data() + 1, size, values.data() + offset);
          CHECK(test::first_difference(buffer.to_host(), values) == "");
          CHECK(test::first_difference(totals.to_host(), repeated({once.back(), twice.back()}, threads)) == "");
        }
      }
    }
  }
}

TEST_CASE("a staged scan takes each option, widens its items, and leaves the rest of its output alone") {
  auto engine = test::random_engine(4);
  for (const int threads : {32, 288}) {
    for (const size_t length : sizes_around(engine, static_cast<size_t>(threads) * 32)) {
      const shorts in(engine, length + 4);
      INFO(threads, " threads, ", length, " items at ", in.offset);
      device_vector<unsigned> out(length + 4);
      device_vector<unsigned> totals(threads);
      test::run(kerf::launch(compose_staged, 1, threads, staged_plan<unsigned short, unsigned>(threads), nullptr,
                             in.range(), out, static_cast<int>(length), totals.data()));
      const words running = test::running_totals(reversed(in.spread_out(length)), start, test::compose_packed{});
      words expected = reversed(test::slice(running, 0, length));
      expected.resize(length + 4, 0xa5a5a5a5);
      CHECK(test::first_difference(out.to_host(), expected) == "");
      CHECK(test::first_difference(totals.to_host(), words(threads, running.back())) == "");
    }
  }
}
