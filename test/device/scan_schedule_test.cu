// The device-wide scan finishes, with the same bits, however its blocks and calls are scheduled.
#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>
#include <thread>

#include "scan_check.cuh"

namespace {

using cuda::std::span;
using kerf::device::inclusive_scan;
using test::device_vector;

constexpr size_t tile = test::tile_of<float>;

// So large that a tile has 32 of them, and more than 48 KiB. A short row then has enough tiles to need posted prefixes.
struct alignas(16) bulky_map {
  test::affine map;
  unsigned padding[382];
};

struct unpack {
  __host__ __device__ test::affine operator()(const bulky_map& item) const { return item.map; }
};

// Lengths that cut nothing off. With `length_from`, even a row of a few tiles uses the look-back, and not a cluster.
device_vector<int> whole_rows(size_t rows) { return device_vector<int>(std::vector<int>(rows, INT_MAX)); }

void check_bulky_scan(std::mt19937_64& engine, size_t rows, size_t tiles) {
  const auto lengths = whole_rows(rows);
  const auto make = [&] { return bulky_map{test::random_map(engine), {}}; };
  test::check_scan<true, test::affine>(test::packed(rows, (tiles * test::tile_of<bulky_map, test::affine>)-5), make,
                                       test::op(test::compose_strictly{}), test::transform(unpack{}),
                                       test::init(test::affine(33, 1)), kerf::length_from(lengths.data()));
}

std::vector<float> random_floats(size_t size) {
  auto engine = test::random_engine(size);
  return test::random_values(engine, size, -1.0F, 3.0F);
}

// Scans a copy of `values` in place, `offset` elements into its buffer.
template <class... Options>
std::vector<float> scanned(std::vector<float> values, ptrdiff_t offset = 0, Options... options) {
  values.insert(values.begin(), static_cast<size_t>(offset), 0.0F);
  device_vector<float> buffer(values);
  const auto range = buffer.span().subspan(static_cast<size_t>(offset));
  test::run(inclusive_scan(range, range, options...));
  values = buffer.to_host();
  return {values.begin() + offset, values.end()};
}

std::vector<float> scanned_by_look_back(const std::vector<float>& values, ptrdiff_t offset) {
  const auto lengths = whole_rows(1);
  return scanned(values, offset, kerf::length_from(lengths.data()));
}

}  // namespace

TEST_SUITE("races") {
  TEST_CASE("long rows finish whichever blocks start first, and however few are resident") {
    auto engine = test::random_engine(1);
#ifdef KERF_EMULATOR
    using kerf_emulator::order;
    for (const auto& [resident, blocks] : {std::pair{1, order::reverse}, {3, order::reverse}, {40, order::random}}) {
      const kerf_emulator::scoped_schedule schedule(resident, blocks);
      check_bulky_scan(engine, 1, 75);
      check_bulky_scan(engine, 3, 2);
    }
    const kerf_emulator::scoped_schedule schedule(4, order::random);
#endif
    check_bulky_scan(engine, 4, test::on_gpu ? 300 : 61);  // enough tiles to prefetch ahead
    const auto values = random_floats((2 * tile) + 9);
    CHECK(test::first_difference(scanned_by_look_back(values, 0), scanned(values, 1)) == "");
  }

  TEST_CASE("a row has the bits that it has as a range") {
    for (const size_t cols : {size_t{7}, size_t{100}, size_t{1500}, tile + 50}) {
      const auto row = random_floats(cols);
      const auto alone = scanned(row);
      std::vector<float> rows;
      std::vector<float> expected;
      for (int y = 0; y < 3; ++y) {
        rows.insert(rows.end(), row.begin(), row.end());
        expected.insert(expected.end(), alone.begin(), alone.end());
      }
      device_vector<float> buffer(rows);
      const auto image = kerf::image(buffer.data(), 3, cols);
      test::run(kerf::device::inclusive_scan_rows(image, image));
      CHECK(test::first_difference(buffer.to_host(), expected) == "");
    }
  }
}

TEST_CASE("floats have the same bits at any address, in place or not, and on every path") {
  for (const size_t tiles : {size_t{3}, size_t{test::on_gpu ? 8 : 0}, size_t{test::on_gpu ? 300 : 0}}) {
    const auto values = random_floats((tiles * tile) + 5 - std::min<size_t>(tiles, 8));
    const device_vector<float> in(values);
    device_vector<float> out(values.size());
    test::run(inclusive_scan(in, out));
    const auto expected = out.to_host();
    CHECK(test::first_difference(scanned(values, 3), expected) == "");
    CHECK(test::first_difference(scanned_by_look_back(values, 0), expected) == "");
    CHECK(test::first_difference(scanned_by_look_back(values, 1), expected) == "");

    double exact = 0;
    double worst = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      exact += values[i];
      worst = std::max(worst, std::abs(expected[i] - exact) / static_cast<double>(i + 1));
    }
    CHECK(worst < 1e-6);
  }
}

TEST_CASE("float segments of one to six tiles have the same bits in any order of blocks, and at any address") {
  constexpr int items = tile;
  const device_vector<int> offsets{0, items + 7, (4 * items) + 1, (10 * items) + 9};
  const auto values = random_floats((10 * tile) + 9);
  const auto expected = scanned(values, 0, kerf::segments(offsets));
#ifdef KERF_EMULATOR
  const kerf_emulator::scoped_schedule schedule(8, kerf_emulator::order::reverse);
#endif
  CHECK(test::first_difference(scanned(values, 1, kerf::segments(offsets)), expected) == "");
  const double last_segment = std::accumulate(values.begin() + (4 * items) + 1, values.end(), 0.0);
  CHECK(expected.back() == doctest::Approx(last_segment));
}

#ifdef KERF_EMULATOR
TEST_CASE("the size of L2 changes no result") {
  auto engine = test::random_engine(2);
  for (const int l2_bytes : {0, INT_MAX}) {
    const kerf_emulator::scoped_attribute l2(cudaDevAttrL2CacheSize, l2_bytes);
    check_bulky_scan(engine, 121, 2);
  }
}
#endif

TEST_CASE("a workspace may lie anywhere, hold anything and be used again") {
  const auto values = random_floats((test::on_gpu ? 40 : 2) * tile);
  const span unallocated(static_cast<float*>(nullptr), values.size());
  size_t bytes = 0;
  test::run(inclusive_scan(unallocated, unallocated, kerf::workspace_size_to(bytes)));
  device_vector<char> workspace(bytes + 1);
  const auto option = kerf::workspace(workspace.span().subspan(1));
  CHECK(scanned(std::vector<float>(values.size(), 1), 0, option).back() == static_cast<float>(values.size()));
  CHECK(test::first_difference(scanned(values, 0, option), scanned(values)) == "");
}

#ifdef __CUDACC__

namespace {

// Compares on the stream, so that many runs can be checked without waiting for any.
__global__ void compare_and_clear(span<float> actual, span<const float> expected, unsigned* wrong) {
  for (size_t i = (blockIdx.x * blockDim.x) + threadIdx.x; i < actual.size(); i += gridDim.x * blockDim.x) {
    if (__float_as_uint(actual[i]) != __float_as_uint(expected[i])) atomicOr(wrong, 1U);
    actual[i] = -1;
  }
}

// One scan that can be enqueued over and over, and remembers whether any run was wrong.
class repeated_scan {
 public:
  repeated_scan(const std::vector<float>& values, const std::vector<float>& expected)
      : in_(values), expected_(expected), out_(values.size()) {
    REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  }
  explicit repeated_scan(const std::vector<float>& values) : repeated_scan(values, scanned(values)) {}
  repeated_scan(const repeated_scan&) = delete;
  repeated_scan& operator=(const repeated_scan&) = delete;
  ~repeated_scan() { cudaStreamDestroy(stream); }

  template <class... Options>
  void enqueue(int runs, Options... options) {
    for (int run = 0; run < runs; ++run) {
      const kerf::status scan = inclusive_scan(in_, out_, kerf::stream(stream), options...);
      if (!scan.ok()) refusals_ += scan.message();
      const auto check =
          kerf::launch(compare_and_clear, 256, 256, kerf::layout(), stream, out_, expected_, wrong_.data());
      if (!check.ok()) refusals_ += check.message();
    }
  }

  void check() const {
    CHECK(refusals_ == "");
    CHECK(wrong_.to_host()[0] == 0);
  }

  cudaStream_t stream = nullptr;

 private:
  device_vector<float> in_;
  device_vector<float> expected_;
  device_vector<float> out_;
  device_vector<unsigned> wrong_{0U};
  std::string refusals_;
};

}  // namespace

TEST_CASE("a graph replays the scan, and another thread may scan while it is captured") {
  for (const size_t size : {size_t{1000}, 5 * tile, 40 * tile}) {
    repeated_scan captured(random_floats(size));
    repeated_scan meanwhile(random_floats(20 * tile));
    test::replay_as_graph(captured.stream, 5, [&] {
      captured.enqueue(2);
      std::thread([&] { meanwhile.enqueue(1); }).join();
    });
    captured.check();
    meanwhile.check();
  }
}

TEST_CASE("scratch does not come from the default pool") {
  static_cast<void>(scanned(random_floats(20 * tile)));
  cudaMemPool_t pool = nullptr;
  REQUIRE(cudaDeviceGetDefaultMemPool(&pool, 0) == cudaSuccess);
  for (const cudaMemPoolAttr attribute : {cudaMemPoolAttrReleaseThreshold, cudaMemPoolAttrUsedMemHigh}) {
    std::uint64_t bytes = 1;
    REQUIRE(cudaMemPoolGetAttribute(pool, attribute, &bytes) == cudaSuccess);
    CHECK(bytes == 0);
  }
}

TEST_SUITE("large") {
  TEST_CASE("scans on several streams and host threads keep their bits") {
    repeated_scan scans[] = {repeated_scan(random_floats(2000 * tile)), repeated_scan(random_floats(900 * tile + 1)),
                             repeated_scan(random_floats(300 * tile)), repeated_scan(random_floats(20 * tile)),
                             repeated_scan(random_floats(7 * tile))};
    std::vector<std::thread> threads;
    for (repeated_scan& scan : scans) threads.emplace_back([&scan] { scan.enqueue(200); });
    for (std::thread& thread : threads) thread.join();
    for (const repeated_scan& scan : scans) scan.check();
  }

  TEST_CASE("2^22 copies of 0.1 give the same bits in 100 runs") {
    repeated_scan scan(std::vector<float>(1 << 22, 0.1F));
    scan.enqueue(100);
    scan.check();
  }

  TEST_CASE("2^24 ones are counted in 1000 runs on one workspace") {
    std::vector<float> counts(1 << 24);
    std::iota(counts.begin(), counts.end(), 1.0F);
    repeated_scan scan(std::vector<float>(counts.size(), 1), counts);
    device_vector<char> workspace(1 << 16);
    scan.enqueue(1000, kerf::workspace(workspace));
    scan.check();
  }
}

#endif
