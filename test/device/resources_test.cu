// The device layer keeps its scratch small, and copes with a device that is short of memory or clusters.
#include <kerf/device/scan.cuh>
#include <kerf/device/window.cuh>

#include "emulator/launching.cuh"
#include "support/support.cuh"

namespace {

constexpr size_t promised_bytes = 64 << 20;

}  // namespace

TEST_CASE("a box of any shape needs at most 64 MiB of scratch") {
  constexpr size_t room_to_align = 255;
  const test::scoped_attribute large_card(cudaDevAttrL2CacheSize, 50 << 20);
  for (const size_t rows : {1, 100, 8'193, 16'417, 70'000, 1 << 20, 1 << 30}) {
    for (const size_t cols : {1, 31, 1'024, 5'000, 1 << 20, 1 << 25}) {
      for (const int radius_y : {1, 70, 4'096}) {
        for (const int radius_x : {1, 300, 65'536}) {
          const auto image = kerf::image(static_cast<float*>(nullptr), rows, cols);
          size_t bytes = 0;
          REQUIRE(kerf::device::window_box(image, image, radius_y, radius_x, kerf::workspace_size_to(bytes)).ok());
          INFO(rows, " x ", cols, ", radii ", radius_y, " and ", radius_x);
          CHECK((bytes > 0 && bytes <= promised_bytes + room_to_align));
        }
      }
    }
  }
}

#ifdef KERF_EMULATOR

namespace {

void check_workspace_is_the_remedy(cudaError_t code, cuda::std::span<float> ones, cuda::std::span<char> workspace) {
  const kerf::status refused = kerf::device::inclusive_scan(ones, ones);
  CHECK(refused.code() == code);
  CHECK(std::string(refused.message()).find("pass kerf::workspace") != std::string::npos);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(ones.back() == 1);
  test::run(kerf::device::inclusive_scan(ones, ones, kerf::workspace(workspace)));
  CHECK(ones.back() == static_cast<float>(ones.size()));
}

}  // namespace

TEST_CASE("a call that gets no scratch asks for a workspace, and works with one") {
  test::device_vector<float> ones(std::vector<float>(70'000, 1));
  test::device_vector<char> workspace(1000);
  SUBCASE("no memory pools") {
    const kerf_emulator::scoped_attribute no_pools(cudaDevAttrMemoryPoolsSupported, 0);
    check_workspace_is_the_remedy(cudaErrorNotSupported, ones.span(), workspace.span());
  }
  SUBCASE("little memory") {
    const kerf_emulator::scoped_free_memory nearly_full(16);
    check_workspace_is_the_remedy(cudaErrorMemoryAllocation, ones.span(), workspace.span());
  }
}

TEST_CASE("a scan that does without clusters or scratch leaves the caller's error pending") {
  test::device_vector<float> ones(std::vector<float>(20'000, 1));
  test::device_vector<float> sums(ones.size());
  const auto columns = [](float* data) { return kerf::transposed(kerf::image(data, 2000, 10)); };
  const auto fail = [] { REQUIRE(test::launch(+[] {}, 0, 1, 0).code == cudaErrorInvalidConfiguration); };
  SUBCASE("clusters that have shrunk since the last call") {
    test::run(kerf::device::inclusive_scan(ones, sums));
    const kerf_emulator::scoped_cluster_limit limit(2);
    fail();
    test::run(kerf::device::inclusive_scan(ones, sums));
    CHECK(sums.to_host().back() == 20'000);
    CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  }
  SUBCASE("no memory pools") {
    const kerf_emulator::scoped_attribute no_pools(cudaDevAttrMemoryPoolsSupported, 0);
    fail();
    test::run(kerf::device::inclusive_scan_rows(columns(ones.data()), columns(sums.data())));
    CHECK(sums.to_host().back() == 2000);
    CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  }
  SUBCASE("little memory, which the runtime reports in place of the earlier error") {
    const kerf_emulator::scoped_free_memory nearly_full(16);
    fail();
    test::run(kerf::device::inclusive_scan_rows(columns(ones.data()), columns(sums.data())));
    CHECK(sums.to_host().back() == 2000);
    CHECK(cudaGetLastError() != cudaSuccess);
  }
}

TEST_CASE("a scan whose cluster cannot be launched gives the same bits, with no scratch") {
  int has_clusters = 0;
  REQUIRE(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0) == cudaSuccess);
  if (has_clusters == 0) return;
  auto engine = test::random_engine(2);
  for (const auto& [rows, cols] : {std::pair<size_t, size_t>{2, 20'000}, {1, 65'536}}) {
    const test::device_vector<float> values(test::random_values(engine, rows * cols, -1.F, 2.F));
    const auto scanned = [&, rows = rows, cols = cols](int largest_cluster) {
      test::device_vector<float> sums(values.size());
      const kerf_emulator::scoped_cluster_limit limit(largest_cluster);
      const kerf_emulator::scoped_free_memory none(0);
      test::run(kerf::device::inclusive_scan_rows(kerf::image(values.data(), rows, cols),
                                                  kerf::image(sums.data(), rows, cols)));
      CHECK(cudaGetLastError() == cudaSuccess);
      return sums.to_host();
    };
    const std::vector<float> in_clusters = scanned(8);
    CHECK(test::first_difference(scanned(2), in_clusters) == "");
  }
}

#else

namespace {

__device__ float pixel_at(int y, int x) { return static_cast<float>(((y * 7) + (x * 3)) % 101); }

/// A block takes a row.
__global__ void draw(kerf::image_view<float> image) {
  image(blockIdx.x, threadIdx.x) = pixel_at(static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x));
}

/// Sets `wrong` unless each pixel is the sum of its box, of 201 rows and 3 columns. So tall a box needs scratch.
__global__ void check_boxes(kerf::image_view<float> sums, int* wrong) {
  const auto row = static_cast<int>(blockIdx.x);
  const auto col = static_cast<int>(threadIdx.x);
  float sum = 0;
  for (int y = row - 100; y <= row + 100; ++y) {
    for (int x = col - 1; x <= col + 1; ++x) {
      if (static_cast<unsigned>(y) < gridDim.x && static_cast<unsigned>(x) < blockDim.x) sum += pixel_at(y, x);
    }
  }
  if (sums(row, col) != sum) *wrong = 1;
}

}  // namespace

TEST_SUITE("large") {
  TEST_CASE("after the boxes of a tall image, the pool holds at most 64 MiB") {
    constexpr unsigned rows = 1 << 20;
    constexpr unsigned cols = 1024;
    if (!test::has_free_memory(2 * sizeof(float) * rows * cols)) return;
    test::device_vector<float> pixels(size_t{rows} * cols);
    test::device_vector<float> sums(pixels.size());
    test::device_vector<int> wrong = {0};
    const auto in = kerf::image(pixels.data(), rows, cols);
    const auto out = kerf::image(sums.data(), rows, cols);
    test::run(kerf::launch(draw, rows, cols, kerf::layout(), nullptr, in));
    REQUIRE(kerf::device::window_box(in, out, 100, 1).ok());

    // A blocking copy waits for the work. Unlike a synchronisation, it does not make the pool shrink.
    float corner = 0;
    REQUIRE(cudaMemcpy(&corner, sums.data(), sizeof corner, cudaMemcpyDeviceToHost) == cudaSuccess);
    std::uint64_t held = 0;
    REQUIRE(kerf::detail::scratch_pools.load() != nullptr);
    REQUIRE(cudaMemPoolGetAttribute(kerf::detail::scratch_pools.load()->handle, cudaMemPoolAttrReservedMemCurrent,
                                    &held) == cudaSuccess);
    CHECK(held <= promised_bytes);
    test::run(kerf::launch(check_boxes, rows, cols, kerf::layout(), nullptr, out, wrong.data()));
    CHECK(wrong.to_host()[0] == 0);
  }
}

#endif
