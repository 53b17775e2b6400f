// Scans and searches of ranges.
#include <cuda_fp16.h>

#include <numeric>

#include "block/block_scanner_check.cuh"

namespace {

using namespace scan_model;
using cuda::std::span;

template <class T>
__host__ __device__ auto plan(size_t items = 0) {
  return kerf::layout(kerf::array<T>(items), block_of<>::plan<T>());
}

template <class T, unsigned Variant>
__global__ __launch_bounds__(1024) void scan_variant(span<const T> in, span<T> out, settings<T> given, T* totals) {
  kerf::block_scan scan(block_of<>::plan<T>().carve());
  totals[kerf::thread_rank()] = with_options<Variant>(
      [&](auto... options) {
        if constexpr ((Variant & exclusive) != 0) {
          return scan.exclusive_range(in, out, options...);
        } else {
          return scan.inclusive_range(in, out, options...);
        }
      },
      given);
}

/// Scans in place or not, at random addresses, into an output that is longer than it needs to be.
template <class T, unsigned Variant>
void check_range(std::mt19937_64& engine, dim3 block, int size) {
  const int length = random_length<T>(engine, size);
  const problem<T> made = make_problem<T>(engine, Variant, size, length);
  const bool in_place = test::uniform(engine, 0, 1) == 0;
  const auto in_first = test::uniform<size_t>(engine, 0, 4);
  const size_t out_first = in_place ? in_first : in_first + made.in.size() + test::uniform<size_t>(engine, 0, 4);
  INFO("variant " << Variant << ", " << block.x * block.y * block.z << " threads, " << size << " items, length "
                  << length);

  std::vector<T> memory(out_first + made.in.size() + 2, make_init<T>());
  std::copy(made.in.begin(), made.in.end(), memory.data() + in_first);
  test::device_vector<T> device(memory);
  test::device_vector<T> totals(size_t{block.x} * block.y * block.z);
  test::device_vector<unsigned> faults{0U};
  test::run(kerf::launch(scan_variant<T, Variant>, 1, block, block_of<>::plan<T>(), nullptr,
                         device.span().subspan(in_first, made.in.size()), device.span().subspan(out_first),
                         {make_init<T>(), length, faults.data()}, totals.data()));
  // The items past the length equal the filling, so it is right both to leave them and to leave their outputs.
  std::copy(made.out.begin(), made.out.end(), memory.data() + out_first);
  CHECK(test::first_difference(device.to_host(), memory) == "");
  CHECK(test::first_difference(totals.to_host(), std::vector<T>(totals.size(), made.total)) == "");
  CHECK(faults.to_host()[0] == 0);
}

/// Fills a shared array, scans it in place and reads it back from other threads, with no barrier of its own.
template <class... Options>
__global__ void scan_shared(span<const unsigned> in, span<unsigned> out, Options... options) {
  auto [items, storage] = plan<unsigned>(in.size()).carve();
  kerf::block_scan scan(storage, kerf::synced);
  const auto rank = static_cast<size_t>(kerf::thread_rank());
  const auto threads = static_cast<size_t>(kerf::block_size());
  for (size_t i = rank; i < in.size(); i += threads) items[i] = in[i];
  const unsigned total = scan.exclusive_range(items, items, options...);
  for (size_t i = rank; i < in.size(); i += threads) out[i] = items[i];
  if (rank == 0) out[in.size()] = total;
}

/// The exclusive scan, followed by the total.
template <class... Options>
std::vector<unsigned> offsets_of(const std::vector<unsigned>& values, unsigned threads, Options... options) {
  const test::device_vector<unsigned> in(values);
  test::device_vector<unsigned> out(values.size() + 1);
  test::run(
      kerf::launch(scan_shared<Options...>, 1, threads, plan<unsigned>(values.size()), nullptr, in, out, options...));
  return out.to_host();
}

template <class... Options>
void check_ones(size_t size, unsigned threads, Options... options) {
  std::vector<unsigned> expected(size + 1);
  std::iota(expected.begin(), expected.end(), 0U);
  CHECK(test::first_difference(offsets_of(std::vector<unsigned>(size, 1), threads, options...), expected) == "");
}

struct counted_plus {
  unsigned* calls;

  __device__ unsigned operator()(unsigned a, unsigned b) const {
    atomicAdd(calls, 1U);
    return a + b;
  }
};

struct square {
  __device__ unsigned operator()(unsigned x) const { return x * x; }
};

template <class In, class T, class... Options>
__global__ void scan_global(span<const In> in, span<T> out, Options... options) {
  __shared__ kerf::scan_storage<T, 96> storage;
  kerf::block_scan scan(storage);
  scan.inclusive_range(in, out, kerf::synced, options...);
}

}  // namespace

TEST_CASE("a range of any length, at any address, matches a serial scan in any block") {
  auto engine = test::random_engine(8);
  for (int round = 0; round < test::rounds(20); ++round) {
    const dim3 block = test::random_block(engine);
    const int size =
        test::uniform(engine, 1, round % 2 == 0 ? 100 : 20 * static_cast<int>(block.x * block.y * block.z));
    check_range<stretch<4>, inclusive>(engine, block, size);
    check_range<stretch<3>, exclusive | with_init | with_length | reversed>(engine, block, size);
    check_range<stretch<20>, with_init | with_length>(engine, block, size);
    check_range<int, exclusive | with_length | reversed>(engine, block, size);
    check_range<double, with_init | with_length>(engine, block, size);
    check_range<__half, reversed>(engine, block, size);
  }
}

TEST_CASE("F3: 8 threads scan 16 ones in dynamic shared memory") { check_ones(16, 8); }

TEST_CASE("the exclusive scan of ones counts up, for lengths around the block size and a tile") {
  for (const size_t size : {0U, 1U, 33U, 64U, 65U, 511U, 512U, 513U}) check_ones(size, 64);
}

TEST_CASE("an exclusive scan works in place, and its total includes init") {
  CHECK(test::first_difference(offsets_of({2, 7, 1, 8, 2}, 32), {0, 2, 9, 10, 18, 20}) == "");
  CHECK(test::first_difference(offsets_of({4, 5, 6}, 32, kerf::init(100)), {100, 104, 109, 115}) == "");
}

TEST_CASE("a range scan calls the operator at most twice an item, plus a term of the block size") {
  for (const unsigned threads : {8U, 160U}) {
    for (const size_t size : {16U, 3001U, 16000U}) {
      test::device_vector<unsigned> calls{0U};
      check_ones(size, threads, kerf::op(counted_plus{calls.data()}), kerf::init(0));
      CHECK(calls.to_host()[0] <= (2 * size) + (size_t{20} * threads));
    }
  }
}

TEST_CASE("narrow items are summed in the scan's type, after the transform") {
  const test::device_vector<unsigned char> in{200, 100, 250};
  test::device_vector<unsigned> out(3);
  test::run(kerf::launch(scan_global<unsigned char, unsigned>, 1, 96, kerf::layout(), nullptr, in, out));
  CHECK(test::first_difference(out.to_host(), {200, 300, 550}) == "");
  const auto squared = kerf::transform(square{});
  test::run(kerf::launch(scan_global<unsigned char, unsigned, decltype(kerf::transform(square{}))>, 1, 96,
                         kerf::layout(), nullptr, in, out, squared));
  CHECK(test::first_difference(out.to_host(), {40000, 50000, 112500}) == "");
}

TEST_CASE("a float scan gives the same bits at every address") {
  auto engine = test::random_engine(9);
  const auto values = test::random_values<float>(engine, 3000, -1, 1);
  std::vector<float> first;
  for (size_t shift = 0; shift < 4; ++shift) {
    std::vector<float> shifted(shift, 0);
    shifted.insert(shifted.end(), values.begin(), values.end());
    const test::device_vector<float> in(shifted);
    test::device_vector<float> out(values.size());
    test::run(kerf::launch(scan_global<float, float>, 1, 96, kerf::layout(), nullptr, in.span().subspan(shift), out));
    if (shift == 0) first = out.to_host();
    CHECK(test::first_difference(out.to_host(), first) == "");
  }
}

TEST_SUITE("races") {
  TEST_CASE("a range scan is a barrier on entry and on return") {
    test::device_vector<unsigned> calls{0U};
    check_ones(1500, 70);
    check_ones(1500, 160, kerf::op(counted_plus{calls.data()}), kerf::init(0));
  }
}
