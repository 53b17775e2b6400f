// The values are whole numbers, so every sum is exact in any order.
#include <kerf/block/block_histogram_set.cuh>
#include <kerf/device/fit.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/memory/describe.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;
using test::device_vector;

struct sample {
  int histogram;
  long long bin;
  long long values[4];
};

template <class Count, int Values>
__host__ __device__ auto plan(int histograms, int bins) {
  return kerf::layout(kerf::array<char>(1), kerf::histogram_set<Count, Values>(histograms, bins));
}

/// The blocks share the samples, and all flush to `flushed`. The first also writes its own totals to `read`.
template <class Count, class Counter, size_t... Value>
__global__ void sum_samples(span<const sample> samples, int histograms, int bins, span<Counter> flushed,
                            span<Count> read) {
  constexpr int values = sizeof...(Value);
  const auto [unused, cells] = plan<Count, values>(histograms, bins).carve();
  kerf::block_histogram_set set(cells, kerf::synced);
  set.add(0, 0, static_cast<int>(Value + 1)...);
  set.clear();
  const size_t first = (blockIdx.x * kerf::block_size()) + kerf::thread_rank();
  for (size_t i = first; i < samples.size(); i += size_t{gridDim.x} * kerf::block_size()) {
    set.add(samples[i].histogram, samples[i].bin, samples[i].values[Value]...);
  }
  set.flush_to(flushed);
  if (blockIdx.x != 0) return;
  for (int i = kerf::thread_rank(); i < histograms * bins * values; i += kerf::block_size()) {
    read[i] = set.totals(i / values / bins, i / values % bins)[i % values];
  }
  if (first == 0) read.back() = set.totals(histograms, 0)[0] + set.totals(0, bins)[0] + set.totals(-1, -1)[0];
}

/// Some samples are in no histogram or no bin, and in every other round most are in one bin.
template <class Count, class Counter, size_t... Value>
void check_sums(std::mt19937_64& engine, int histograms, int bins, dim3 block, long long most) {
  constexpr int values = sizeof...(Value);
  const size_t threads = size_t{block.x} * block.y * block.z;
  const auto blocks = test::uniform(engine, 1U, 2U);
  const bool skewed = engine() % 2 == 0;
  std::vector<sample> samples(test::uniform<size_t>(engine, 0, test::on_gpu ? 50'000 : 2000));
  const size_t sums = static_cast<size_t>(histograms) * bins * values;
  std::vector<Counter> expected(sums + 1, 7);
  std::vector<Count> of_first_block(sums + 1);
  device_vector<Counter> flushed(expected);
  for (size_t i = 0; i < samples.size(); ++i) {
    sample& each = samples[i];
    each.histogram = test::uniform(engine, -1, histograms);
    each.bin = skewed && i % 8 != 0 ? 0 : test::uniform(engine, -1, bins) + (i % 64 == 0 ? 1LL << 32 : 0);
    for (long long& value : each.values) value = test::uniform(engine, -most, most);
    if (each.histogram < 0 || each.histogram >= histograms || each.bin < 0 || each.bin >= bins) continue;
    for (int value = 0; value < values; ++value) {
      const auto place =
          static_cast<size_t>((((static_cast<long long>(each.histogram) * bins) + each.bin) * values) + value);
      expected[place] += static_cast<Counter>(each.values[value]);
      if (i / threads % blocks == 0) of_first_block[place] += static_cast<Count>(each.values[value]);
    }
  }
  const device_vector<sample> on_device(samples);
  device_vector<Count> read(sums + 1);
  INFO(histograms, " histograms of ", bins, " bins, in ", threads, " threads");
  test::run(kerf::launch(sum_samples<Count, Counter, Value...>, blocks, block, plan<Count, values>(histograms, bins),
                         nullptr, on_device, histograms, bins, flushed, read));
  CHECK(test::first_difference(flushed.to_host(), expected) == "");
  CHECK(test::first_difference(read.to_host(), of_first_block) == "");
}

__host__ __device__ auto plan_of_warps() { return kerf::repeat(2, kerf::histogram_set<float>(3, 2)); }

/// Each warp has its own set, in which lane i adds its warp's number plus 1 to bin i % 2 of histogram i % 3.
__global__ void sum_in_warps(span<float> sums) {
  const int warp = kerf::thread_rank() / 32;
  const int lane = kerf::thread_rank() % 32;
  const kerf::block_histogram_set set(kerf::this_warp(), plan_of_warps().carve()[warp]);
  set.add(lane % 3, lane % 2, warp + 1);
  set.flush_to(sums.subspan(warp * set.histograms() * set.bins()));
}

/// Threads 0 and 1 add to different copies of one bin, so a copy can wrap while the sum does not.
template <class Count>
__global__ void sum_in_copies(Count twice_by_first, Count once_by_second, span<long long> sum) {
  const kerf::block_histogram_set set(kerf::histogram_set<Count>(1, 1).carve());
  if (kerf::thread_rank() == 0) set.add(0, 0, twice_by_first);
  set.add(0, 0, kerf::thread_rank() == 0 ? twice_by_first : once_by_second);
  set.flush_to(sum);
}

}  // namespace

TEST_CASE("a set of any shape equals a serial sum, in any block") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(test::on_gpu ? 60 : 12); ++round) {
    const int histograms = test::uniform(engine, 1, round % 2 == 0 ? 9 : 70);
    const int bins = test::uniform(engine, 1, histograms <= 4 ? 300 : 20);
    const dim3 block = test::random_block(engine);
    check_sums<long long, long long, 0, 1>(engine, histograms, bins, block, 1LL << 45);
    check_sums<unsigned long long, unsigned long long, 0>(engine, histograms, bins, block, 1LL << 62);
    check_sums<int, long long, 0, 1, 2>(engine, histograms, bins, block, 10'000);
    check_sums<float, float, 0, 1, 2, 3>(engine, histograms, bins, block, 100);
    check_sums<double, double, 0, 1>(engine, histograms, bins, block, 1LL << 30);
  }
}

TEST_CASE("a set with no histograms, or no bins, drops everything") {
  auto engine = test::random_engine(2);
  check_sums<long long, long long, 0, 1>(engine, 0, 5, 40, 9);
  check_sums<long long, long long, 0, 1>(engine, 5, 0, 40, 9);
  check_sums<float, float, 0, 1, 2, 3>(engine, 0, 0, 40, 9);
}

TEST_CASE("wider counters get the sum that totals gives, even if one of its copies has wrapped") {
  device_vector<long long> sum(std::vector<long long>(1));
  test::run(kerf::launch(sum_in_copies<int>, 1, 2, kerf::histogram_set<int>(1, 1), nullptr, 2'000'000'000,
                         -2'000'000'000, sum));
  CHECK(sum.to_host()[0] == 2'000'000'000);
  device_vector<long long> other(std::vector<long long>(1));
  test::run(kerf::launch(sum_in_copies<unsigned>, 1, 2, kerf::histogram_set<unsigned>(1, 1), nullptr, 3U, ~0U, other));
  CHECK(other.to_host()[0] == 5);
}

TEST_CASE("a whole and a partial warp each have their own set") {
  device_vector<float> sums(std::vector<float>(12));
  test::run(kerf::launch(sum_in_warps, 1, 32 + 7, plan_of_warps(), nullptr, sums));
  CHECK(sums.to_host() == std::vector<float>{6, 5, 5, 6, 5, 5, 4, 2, 2, 2, 2, 2});
}

TEST_CASE("fit finds the most histograms that a block holds, and they all work") {
  const auto kernel = sum_samples<long long, long long, 0, 1>;
  int histograms = 1000;
  test::run(kerf::fit(kernel, 64, [](int n) { return plan<long long, 2>(n, 100); }, histograms));
  CHECK(histograms % 32 == 0);
  auto engine = test::random_engine(3);
  check_sums<long long, long long, 0, 1>(engine, histograms, 100, 64, 1LL << 45);
}

TEST_CASE("a set is a region of a layout, which is not valid with a negative or a huge size") {
  CHECK(kerf::histogram_set<long long, 2>(28, 256).bytes() == 32 * 257 * 16);
  CHECK(kerf::describe(kerf::histogram_set<float, 2>(32, 256)).find("array<float, 16>(16448)") != std::string::npos);
  CHECK_FALSE(kerf::histogram_set<float>(-1, 4).valid());
  CHECK_FALSE(kerf::histogram_set<float>(-1, 0).valid());
  CHECK_FALSE(kerf::histogram_set<float>(0, -1).valid());
  CHECK_FALSE(kerf::histogram_set<float>(1 << 16, 1 << 16).valid());
  CHECK_FALSE(kerf::histogram_set<long long, 4>(1LL << 32, 1).valid());
}

TEST_SUITE("races") {
  TEST_CASE("clearing, adding, flushing and reading a set need no barrier between them") {
    auto engine = test::random_engine(4);
    check_sums<long long, long long, 0, 1>(engine, 5, 9, 70, 1LL << 45);
    check_sums<float, float, 0, 1, 2, 3>(engine, 33, 3, 70, 100);
  }
}
