// A block's histogram at the ends of its types: bytes with the top bit, tiny weights, and nearly full counters.
#include <cmath>
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_rank.cuh>
#include <kerf/device/launch.cuh>
#include <limits>

#include "support/support.cuh"

namespace {

using cuda::std::span;
using test::device_vector;

constexpr float full_float = 0x1p24F;

enum class way : unsigned char { add, claim, add_range };

template <class Byte>
__global__ void count_bytes(way how, span<const Byte> text, span<unsigned> counts) {
  const kerf::block_histogram histogram(kerf::array<unsigned>(counts.size()).carve());
  if (how == way::add_range) histogram.add_range(text);
  if (how == way::add && threadIdx.x < text.size()) histogram.add(text[threadIdx.x]);
  if (how == way::claim && threadIdx.x < text.size()) static_cast<void>(histogram.claim(text[threadIdx.x]));
  histogram.flush_to(counts);
}

template <class Byte>
std::vector<unsigned> counts_of_bytes(way how, size_t size, size_t bins) {
  const device_vector<Byte> text(std::vector<Byte>(size, static_cast<Byte>(0xC3)));
  device_vector<unsigned> counts(std::vector<unsigned>(bins, 0));
  test::run(kerf::launch(count_bytes<Byte>, 1, 64, kerf::array<unsigned>(bins), nullptr, how, text, counts));
  return counts.to_host();
}

__global__ void sort_text(span<const char> text, span<int> order, span<int> offsets) {
  kerf::block_rank(kerf::array<unsigned>(kerf::rank_cells(256, 32)).carve(), 256).sort_range(text, order, offsets);
}

/// Each block adds one weight. The cells are in shared memory, unless some are given.
__global__ void flush_weight(span<const float> weights, span<float> global_cells, span<float> sum) {
  const span<float> shared_cells = kerf::array<float>(1).carve();
  const kerf::block_histogram histogram(global_cells.empty() ? shared_cells : global_cells.subspan(blockIdx.x, 1));
  if (threadIdx.x == 0) histogram.add(0, weights[blockIdx.x]);
  histogram.flush_to(sum);
}

float flushed_sum(float before, const std::vector<float>& values, bool cells_are_global = false) {
  const device_vector<float> weights(values);
  device_vector<float> cells(cells_are_global ? values.size() : 0);
  device_vector<float> sum{before};
  const auto blocks = static_cast<unsigned>(values.size());
  test::run(kerf::launch(flush_weight, blocks, 2, kerf::array<float>(1), nullptr, weights, cells, sum));
  return sum.to_host()[0];
}

/// The bin starts at `before`, spread evenly over its copies. Then one thread counts `ones` samples.
__global__ void count_on_top(int copies, float before, int ones, float* total) {
  const kerf::block_histogram histogram(kerf::array<float>(copies).carve(), 1);
  if (kerf::thread_rank() < copies) histogram.add(0, before / static_cast<float>(copies));
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int i = 0; i < ones; ++i) histogram.add(0);
    *total = histogram.total(0);
  }
}

/// Every thread counts in bin 0. If there is a `weight`, the last thread adds it to bin 1.
template <class Count>
__global__ void flush_count_and_weight(int weight, span<Count> counts) {
  const kerf::block_histogram histogram(kerf::array<int>(2).carve());
  histogram.add(0);
  if (weight != 0 && threadIdx.x == blockDim.x - 1) histogram.add(1, weight);
  histogram.flush_to(counts);
}

template <class Count>
std::vector<Count> flushed_onto(const std::vector<Count>& before, int weight) {
  device_vector<Count> counts(before);
  test::run(kerf::launch(flush_count_and_weight<Count>, 2, 64, kerf::array<int>(2), nullptr, weight, counts));
  return counts.to_host();
}

__global__ void claim_after_adding(long long* claimed) {
  const kerf::block_histogram histogram(kerf::array<long long>(64).carve(), 2);
  histogram.add(1, 1LL << 32);
  __syncthreads();
  claimed[histogram.claim(1) - (40LL << 32)] = 1;
}

__global__ void __launch_bounds__(64)
    sum_in_fixed_point(span<const int> ids, span<const float> weights, kerf::fixed_point format, span<long long> sums) {
  const kerf::block_histogram histogram(kerf::array<long long>(4).carve(), 2);
  histogram.add_range(ids, kerf::weights(weights, format));
  histogram.flush_to(sums);
}

__global__ void count_nothing_in_no_bins(span<unsigned> counts) {
  const kerf::block_histogram histogram(kerf::array<unsigned>(1).carve());
  histogram.add_range(span<const float>(), kerf::even_bins(1, 0, 1));
  histogram.flush_to(counts);
}

}  // namespace

TEST_CASE("a plain char is a byte from 0 to 255, and a signed char keeps its sign") {
  for (const way how : {way::add, way::claim, way::add_range}) {
    for (const auto& [size, bins] : {std::pair<unsigned, size_t>{10, 256}, {60, 256}, {60, 200}}) {
      std::vector<unsigned> expected(bins);
      CHECK(counts_of_bytes<signed char>(how, size, bins) == expected);
      expected[195] = size;
      CHECK(counts_of_bytes<char>(how, size, bins) == expected);
    }
  }
}

TEST_CASE("a block sorts plain chars as bytes") {
  const device_vector<char> text{'\xC3', 'a', '\xA9'};
  device_vector<int> order(3);
  device_vector<int> offsets(257);
  test::run(
      kerf::launch(sort_text, 1, 32, kerf::array<unsigned>(kerf::rank_cells(256, 32)), nullptr, text, order, offsets));
  CHECK(order.to_host() == std::vector<int>{1, 2, 0});
  CHECK(offsets.to_host()[195] == 2);
}

TEST_CASE("flush_to keeps subnormal weights, from cells in shared or global memory") {
  const std::vector<float> ten(10, 1e-40F);
  CHECK(flushed_sum(0, ten) == 10 * 1e-40F);
  CHECK(flushed_sum(0, ten, true) == 10 * 1e-40F);
}

TEST_CASE("flush_to rounds as a float addition does, where tiny and ordinary numbers meet") {
  auto engine = test::random_engine(1);
  const auto any_tiny = [&] {
    return std::ldexp(test::uniform(engine, -1.0F, 1.0F), test::uniform(engine, -149, -90));
  };
  for (int round = 0; round < test::rounds(300); ++round) {
    const float weight = round % 10 == 0 ? 1 : any_tiny();
    // In every third round the two nearly cancel.
    const float before = round % 3 == 0 ? std::nextafter(-weight, 0.0F) : any_tiny();
    CAPTURE(round);
    CHECK(flushed_sum(before, {weight}) == before + weight);
  }
  CHECK(flushed_sum(3, {1e-40F, 2, 1e-40F}) == 5);
}

TEST_CASE("float cells count exactly up to 2^24, though one thread's copy is full") {
  device_vector<float> total(1);
  for (const int copies : {1, 4, 32}) {
    test::run(kerf::launch(count_on_top, 1, 32, kerf::array<float>(copies), nullptr, copies, full_float - 64, 64,
                           total.data()));
    CHECK(total.to_host()[0] == full_float);
  }
}

TEST_CASE("flush_to fills a counter to the most that it holds") {
  constexpr int most = std::numeric_limits<int>::max();
  CHECK(flushed_onto<float>({full_float - 128, 0}, 0) == std::vector<float>{full_float, 0});
  CHECK(flushed_onto<int>({most - 128, 0}, 0) == std::vector<int>{most, 0});
}

TEST_CASE("flush_to adds weights in the counters' own arithmetic") {
  constexpr int most = std::numeric_limits<int>::max();
  CHECK(flushed_onto<float>({0, 0}, 1 << 30) == std::vector<float>{128, 0x1p31F});
  CHECK(flushed_onto<int>({0, 0}, most) == std::vector<int>{128, -2});
}

TEST_CASE("claim gives the count of all the copies") {
  device_vector<long long> claimed(40);
  test::run(kerf::launch(claim_after_adding, 1, 40, kerf::array<long long>(64), nullptr, claimed.data()));
  CHECK(claimed.to_host() == std::vector<long long>(40, 1));
}

TEST_CASE("fixed point sums up to twice its bound, and ignores the weights of samples in no bin") {
  const kerf::fixed_point format(10);
  std::vector<int> ids(600, -1);
  std::vector<float> weights(ids.size(), 30);
  weights[100] = std::nanf("");
  weights[200] = std::numeric_limits<float>::infinity();
  for (size_t i = 0; i < 8; ++i) {
    ids[i * 3] = static_cast<int>(i % 2);
    weights[i * 3] = i % 2 == 0 ? 2.5F : -2.5F;
  }
  const device_vector<int> samples(ids);
  const device_vector<float> amounts(weights);
  device_vector<long long> sums{0, 0};
  test::run(
      kerf::launch(sum_in_fixed_point, 2, 64, kerf::array<long long>(4), nullptr, samples, amounts, format, sums));
  CHECK(format.decode(sums.to_host()[0]) == 20);
  CHECK(format.decode(sums.to_host()[1]) == -20);
}

TEST_CASE("no samples need no valid binner") {
  device_vector<unsigned> counts{7};
  test::run(kerf::launch(count_nothing_in_no_bins, 1, 8, kerf::array<unsigned>(1), nullptr, counts));
  CHECK(counts.to_host()[0] == 7);
}
