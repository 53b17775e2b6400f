#include <algorithm>
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>
#include <numeric>

#include "support/images.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;

/// Three bytes, so that it never fills a vector.
struct rgb {
  unsigned char red, green, blue;
};

/// Aligned to half its size, so that it may miss every vector's boundary.
struct point {
  short x, y;
};

struct bin_of {
  __host__ __device__ int operator()(rgb pixel) const { return pixel.green; }
  __host__ __device__ int operator()(point p) const { return p.x - p.y; }
  template <class Integer>
  __host__ __device__ Integer operator()(Integer x) const {
    return x;
  }
};

template <class T>
std::vector<unsigned> serial_counts(const std::vector<T>& samples, int bins) {
  std::vector<unsigned> counts(static_cast<size_t>(bins));
  for (const T& sample : samples) {
    const auto bin = static_cast<long long>(+bin_of{}(sample));
    if (bin >= 0 && bin < bins) ++counts[static_cast<size_t>(bin)];
  }
  return counts;
}

/// Every block counts all the samples.
template <class Samples>
__global__ void count_all(Samples samples, int cells, span<unsigned> counts) {
  kerf::block_histogram histogram(kerf::array<unsigned>(cells).carve(), counts.size());
  if constexpr (std::is_same_v<Samples, span<const unsigned char>>) {
    histogram.add_range(samples);
  } else {
    histogram.add_range(samples, bin_of{});
  }
  histogram.flush_to(counts);
}

template <class Samples>
std::vector<unsigned> block_counts(Samples samples, int bins, int cells, dim3 block) {
  test::device_vector<unsigned> counts(std::vector<unsigned>(static_cast<size_t>(bins)));
  test::run(kerf::launch(count_all<Samples>, 1, block, kerf::array<unsigned>(cells), nullptr, samples, cells, counts));
  return counts.to_host();
}

/// A thread for each sample, as in the two founding problems.
template <class T>
__global__ void count_one_each(span<const T> samples, span<unsigned> counts) {
  kerf::block_histogram histogram(kerf::array<unsigned>(counts.size()).carve());
  const size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i < samples.size()) histogram.add(samples[i]);
  histogram.flush_to(counts);
}

template <class T>
std::vector<unsigned> grid_counts(const std::vector<T>& values, int bins, unsigned threads) {
  const test::device_vector<T> samples(values);
  test::device_vector<unsigned> counts(std::vector<unsigned>(static_cast<size_t>(bins)));
  const auto blocks = static_cast<unsigned>((values.size() + threads - 1) / threads);
  test::run(kerf::launch(count_one_each<T>, blocks, threads, kerf::array<unsigned>(bins), nullptr, samples, counts));
  return counts.to_host();
}

template <class Count>
__global__ void add_weighted(span<const int> ids, span<const Count> weights, int cells, span<Count> counts) {
  kerf::block_histogram histogram(kerf::array<Count>(cells).carve(), counts.size());
  for (size_t i = threadIdx.x; i < ids.size(); i += blockDim.x) histogram.add(ids[i], weights[i]);
  const auto totals = histogram.counts();
  for (size_t bin = threadIdx.x; bin < counts.size(); bin += blockDim.x) counts[bin] = totals[bin];
}

__global__ void add_odd_bins(span<unsigned> counts, span<int> claimed) {
  enum class colour : unsigned char { red, green };
  __shared__ int cells[4];
  kerf::block_histogram histogram(cells);
  histogram.add(colour::green);
  histogram.add(true);
  histogram.add(static_cast<signed char>(-128));
  histogram.add((1LL << 32) + 2);
  histogram.add(-(1LL << 32));
  histogram.add(4U);
  claimed[0] = histogram.claim(-1);
  claimed[1] = histogram.claim(1ULL << 32);
  claimed[2] = histogram.claim(3);
  claimed[3] = histogram.claim(3);
  histogram.flush_to(counts);
}

/// The histogram has a bin more than its binner.
__global__ void count_binned(span<const float> samples, span<unsigned> counts) {
  kerf::block_histogram histogram(kerf::array<unsigned>(counts.size()).carve());
  histogram.add_range(samples, kerf::even_bins(0, 1, counts.size() - 1));
  histogram.flush_to(counts);
}

template <class Count>
__global__ void construct_on(span<Count> cells, int bins) {
  const kerf::block_histogram histogram(cells, bins);
}

__global__ void flush_wide(span<unsigned long long> counts) {
  kerf::block_histogram histogram(kerf::array<unsigned>(32).carve(), 1);
  histogram.add(0, 0xffffffffU);
  histogram.flush_to(counts);
}

__host__ __device__ auto sort_plan(int cells) {
  return kerf::layout(kerf::array<unsigned>(cells), kerf::object<kerf::scan_storage<unsigned>>());
}

__global__ void counting_sort(span<const int> ids, int bins, int cells, span<int> sorted) {
  auto [memory, scratch] = sort_plan(cells).carve();
  kerf::block_histogram histogram(memory, bins);
  kerf::block_scan scan(scratch);
  histogram.add_range(ids);
  const auto counts = histogram.counts();
  scan.exclusive_range(counts, counts);
  for (auto i = static_cast<size_t>(kerf::thread_rank()); i < ids.size();
       i += static_cast<size_t>(kerf::block_size())) {
    if (const unsigned place = histogram.claim(ids[i]); place != ~0U) sorted[place] = static_cast<int>(i);
  }
}

/// Every call after every other, with no barrier by the caller. Each row of `out` gets a multiple of the counts.
__global__ void call_in_sequence(span<const int> ids, int bins, int cells, span<unsigned> out) {
  const auto memory = kerf::array<unsigned>(cells).carve();
  const auto row = [&](int y) { return kerf::row(kerf::image(out.data(), 5, bins), y); };
  const auto add_singly = [&](auto& histogram) {
    for (int i = kerf::thread_rank(); i < static_cast<int>(ids.size()); i += kerf::block_size()) {
      histogram.add(ids[static_cast<size_t>(i)]);
    }
  };
  kerf::block_histogram histogram(memory, bins, kerf::synced);
  add_singly(histogram);
  histogram.flush_to(row(0));  // once
  add_singly(histogram);
  static_cast<void>(histogram.counts());
  add_singly(histogram);
  static_cast<void>(histogram.counts());
  histogram.add_range(ids, kerf::synced);
  histogram.flush_to(row(1), kerf::synced);  // four times
  add_singly(histogram);
  histogram.clear();
  histogram.flush_to(row(2));  // none
  add_singly(histogram);
  histogram.add_range(ids);
  histogram.flush_to(row(3));  // twice
  add_singly(histogram);
  kerf::block_histogram next(memory.first(static_cast<size_t>(bins)));
  add_singly(next);
  next.flush_to(row(4));  // once
}

}  // namespace

TEST_CASE("an image's histogram equals a serial count for any pixel count and block size") {
  auto engine = test::random_engine(1);
  for (const unsigned threads : {1U, 100U, 256U, 1024U}) {
    for (const unsigned pixels : {1U, threads, (2 * threads) + 1}) {
      // Some values are beyond the last bin, as 255 * 256 + 1 is.
      auto values = test::random_values<int>(engine, pixels, -3, 258);
      values.back() = (255 * 256) + 1;
      CHECK(test::first_difference(grid_counts(values, 256, threads), serial_counts(values, 256)) == "");
    }
  }
}

TEST_CASE("many blocks add to one large histogram without loss") {
  auto engine = test::random_engine(2);
  const size_t size = test::on_gpu ? 10'240'000 : 10'240;
  const auto values = test::random_values<unsigned>(engine, size, 0, 1023);
  const auto counts = grid_counts(values, 1024, 1024);
  CHECK(test::first_difference(counts, serial_counts(values, 1024)) == "");
  CHECK(std::accumulate(counts.begin(), counts.end(), size_t{0}) == size);
}

TEST_CASE_TEMPLATE("add_range takes any address, length, block shape and number of cells", T, unsigned char, short,
                   long long) {
  auto engine = test::random_engine(3);
  for (int round = 0; round < test::rounds(32); ++round) {
    const auto offset = static_cast<size_t>(round % 16);
    const auto size = test::uniform<size_t>(engine, 0, round % 2 == 0 ? 40 : 3000);
    const int bins = round % 3 == 0 ? 256 : test::uniform(engine, 1, 300);
    const int cells = test::uniform(engine, bins, 33 * bins);
    const T least = std::is_signed_v<T> ? static_cast<T>(-9) : T{0};
    const auto values = test::random_values<T>(engine, offset + size, least, 255);
    const test::device_vector<T> samples(values);
    const std::vector<T> used(values.begin() + static_cast<ptrdiff_t>(offset), values.end());
    CAPTURE(round);
    const auto counts = block_counts(samples.span().subspan(offset), bins, cells, test::random_block(engine));
    CHECK(test::first_difference(counts, serial_counts(used, bins)) == "");
  }
}

TEST_CASE("add_range takes structs that do not suit vectors") {
  auto engine = test::random_engine(4);
  const auto values = test::random_values<short>(engine, 601, 0, 99);
  const test::device_vector<short> memory(values);
  const auto check_as = [&](auto element, size_t offset) {
    using type = decltype(element);
    std::vector<type> structs(200);
    std::memcpy(structs.data(), values.data() + offset, structs.size() * sizeof(type));
    const span<const type> samples(reinterpret_cast<const type*>(memory.data() + offset), structs.size());
    CHECK(test::first_difference(block_counts(samples, 90, 90, 50), serial_counts(structs, 90)) == "");
  };
  check_as(rgb{}, 0);
  check_as(point{}, 0);
  check_as(point{}, 1);
}

TEST_CASE("add_range counts the pixels of an image, and nothing between them") {
  auto engine = test::random_engine(5);
  for (int round = 0; round < test::rounds(24); ++round) {
    // In every eighth round there are enough long rows for few threads to take each.
    const bool large = round % 8 == 1;
    const auto rows = test::uniform<size_t>(engine, 1, 20) + (large ? 50 : 0);
    const auto cols = test::uniform<size_t>(engine, 1, round % 2 == 0 ? 20 : 600) + (large ? 1100 : 0);
    const size_t step = round % 4 == 3 ? 3 : 1;
    const size_t pitch = (cols * step) + test::uniform<size_t>(engine, 0, 3);
    const auto values = test::random_values<unsigned char>(engine, ((rows - 1) * pitch) + (cols * step), 0, 255);
    const test::device_vector<unsigned char> memory(values);
    std::vector<unsigned char> pixels;
    for (size_t i = 0; i < rows * cols; ++i) pixels.push_back(values[(i / cols * pitch) + (i % cols * step)]);
    const auto image = test::placing{0, pitch, step}.view(memory.data(), rows, cols);
    CAPTURE(round);
    const auto counts = block_counts(image, 256, 1024, large ? dim3(70) : test::random_block(engine));
    CHECK(test::first_difference(counts, serial_counts(pixels, 256)) == "");
  }
}

TEST_CASE_TEMPLATE("weights are summed in the cells' type", Count, int, long long, float, double) {
  auto engine = test::random_engine(6);
  // Whole numbers, so that float sums are exact. The wide ones carry between their halves, in both directions.
  const long long most = sizeof(Count) == 8 ? 1LL << 40 : 1000;
  const auto ids = test::random_values<int>(engine, 500, -1, 7);
  std::vector<Count> weights;
  std::vector<Count> expected(7);
  for (const int id : ids) {
    weights.push_back(static_cast<Count>(test::uniform(engine, -most, most)));
    if (id >= 0 && id < 7) expected[static_cast<size_t>(id)] += weights.back();
  }
  const test::device_vector<int> device_ids(ids);
  const test::device_vector<Count> device_weights(weights);
  for (const int cells : {7, 30, 224}) {
    test::device_vector<Count> counts(7);
    test::run(kerf::launch(add_weighted<Count>, 1, 70, kerf::array<Count>(cells), nullptr, device_ids, device_weights,
                           cells, counts));
    CHECK(test::first_difference(counts.to_host(), expected) == "");
  }
}

TEST_CASE_TEMPLATE("a new histogram clears the most copies that fit, and no other cell, at any address", Count, int,
                   double) {
  auto engine = test::random_engine(16);
  for (int round = 0; round < test::rounds(60); ++round) {
    const int bins = test::uniform(engine, 1, 9);
    const auto start = test::uniform<size_t>(engine, 0, 4);
    const int cells = (bins << (round % 7)) + (round % 3 == 0 ? 0 : test::uniform(engine, 0, bins << (round % 7)));
    int copies = 1;
    while (copies < 32 && 2 * copies * bins <= cells) copies *= 2;
    std::vector<Count> expected(start + static_cast<size_t>(cells) + 4, 7);
    test::device_vector<Count> memory(expected);
    test::run(kerf::launch(construct_on<Count>, 1, test::uniform(engine, 1U, 40U), kerf::layout(), nullptr,
                           {memory.data() + start, static_cast<size_t>(cells)}, bins));
    std::fill_n(expected.data() + start, copies * bins, 0);
    CAPTURE(round);
    CHECK(test::first_difference(memory.to_host(), expected) == "");
  }
}

TEST_CASE("a bin is tested in its own type, and claim tells when it was dropped") {
  test::device_vector<unsigned> counts{10, 10, 10, 10, 10};
  test::device_vector<int> claimed(4);
  test::run(kerf::launch(add_odd_bins, 1, 1, kerf::layout(), nullptr, counts, claimed));
  CHECK(test::first_difference(counts.to_host(), {10, 12, 10, 12, 10}) == "");
  CHECK(test::first_difference(claimed.to_host(), {-1, -1, 0, 1}) == "");
}

TEST_CASE("a sample that the binner drops does not land in a spare bin") {
  const test::device_vector<float> samples{0.1F, 0.5F, 1.6F, -0.1F, 1.0F, 1.2F, 0.7F, 0.9F, 0.0F};
  test::device_vector<unsigned> counts{0, 0, 0, 0};
  test::run(kerf::launch(count_binned, 1, 2, kerf::array<unsigned>(4), nullptr, samples, counts));
  CHECK(test::first_difference(counts.to_host(), {2, 1, 2, 0}) == "");
}

TEST_CASE("flush_to sums the copies in the wider type") {
  test::device_vector<unsigned long long> counts{0};
  test::run(kerf::launch(flush_wide, 2, 32, kerf::array<unsigned>(32), nullptr, counts));
  CHECK(counts.to_host()[0] == 64 * 0xffffffffULL);
}

TEST_CASE("histogram_cells advises copies while they are small") {
  CHECK(kerf::histogram_cells<unsigned>(256) == 256 * 32);
  CHECK(kerf::histogram_cells<double>(1000) == 1000 * 4);
  CHECK(kerf::histogram_cells<unsigned>(50'000) == 50'000);
  CHECK(kerf::histogram_cells<unsigned>(0) == 0);
  CHECK_FALSE(kerf::array<unsigned>(kerf::histogram_cells<unsigned>(-1)).valid());
}

TEST_CASE("a counting sort drops an id that is in no bin") {
  const test::device_vector<int> ids{2, -1, 0};
  test::device_vector<int> sorted{9, 9, 9};
  test::run(kerf::launch(counting_sort, 1, 32, sort_plan(12), nullptr, ids, 3, 12, sorted));
  CHECK(test::first_difference(sorted.to_host(), {2, 0, 9}) == "");
}

TEST_SUITE("races") {
  TEST_CASE("scanned counts and claim make a counting sort") {
    auto engine = test::random_engine(7);
    for (const dim3 block : {dim3(1), dim3(7, 3, 2), dim3(96)}) {
      const auto ids = test::random_values<int>(engine, 400, 0, 59);
      const test::device_vector<int> device_ids(ids);
      test::device_vector<int> sorted(ids.size());
      test::run(kerf::launch(counting_sort, 1, block, sort_plan(500), nullptr, device_ids, 60, 500, sorted));
      auto order = sorted.to_host();
      std::vector<int> every_index(ids.size());
      std::iota(every_index.begin(), every_index.end(), 0);
      REQUIRE(std::is_permutation(order.begin(), order.end(), every_index.begin()));
      const auto by_id = [&](int a, int b) { return ids[static_cast<size_t>(a)] < ids[static_cast<size_t>(b)]; };
      CHECK(std::is_sorted(order.begin(), order.end(), by_id));
    }
  }

  TEST_CASE("calls need no barrier between them, and clear starts afresh") {
    auto engine = test::random_engine(8);
    for (const int cells : {100, 250, 3200}) {
      const auto ids = test::random_values<int>(engine, 300, 0, 100);
      std::vector<unsigned> expected;
      for (const unsigned times : {1U, 4U, 0U, 2U, 1U}) {
        for (const unsigned count : serial_counts(ids, 100)) expected.push_back(times * count);
      }
      const test::device_vector<int> device_ids(ids);
      test::device_vector<unsigned> out(std::vector<unsigned>(expected.size()));
      test::run(kerf::launch(call_in_sequence, 1, dim3(14, 5), kerf::array<unsigned>(cells), nullptr, device_ids, 100,
                             cells, out));
      CHECK(test::first_difference(out.to_host(), expected) == "");
    }
  }
}
