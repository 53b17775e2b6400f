// Each file gets the code that it compiled. The unusual build is linked first, so the linker would prefer its copies.
#include <numeric>
#include <vector>

#include "support/support.cuh"
#include "unit.h"

namespace {

using unusual = test::unit<test::build::unusual>;
using older = test::unit<test::build::older>;

template <class T>
std::vector<T> counting_from_one(std::size_t size) {
  std::vector<T> values(size);
  std::iota(values.begin(), values.end(), T{1});
  return values;
}

template <class Scan>
void check_scan_of_ones(std::size_t size, Scan scan) {
  const test::device_vector<float> ones(std::vector<float>(size, 1));
  test::device_vector<float> sums(size);
  test::run(scan(ones.span(), sums.span()));
  CHECK(test::first_difference(sums.to_host(), counting_from_one<float>(size)) == "");
}

template <class Unit>
void check_large_shared_memory() {
  const std::vector<int> rising = counting_from_one<int>(test::over_48_kib);
  test::device_vector<int> values(rising);
  test::run(Unit::reverse(values.span(), nullptr));
  CHECK(test::first_difference(values.to_host(), std::vector<int>(rising.rbegin(), rising.rend())) == "");

  constexpr unsigned in_each_bin = 300;
  std::vector<int> samples(test::over_48_kib * in_each_bin);
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = static_cast<int>(i % test::over_48_kib);
  test::device_vector<unsigned> counts(test::over_48_kib);
  test::run(Unit::count(test::device_vector<int>(samples).span(), counts.span(), nullptr));
  CHECK(test::first_difference(counts.to_host(), std::vector<unsigned>(test::over_48_kib, in_each_bin)) == "");
}

template <class Unit>
float sum_of_subnormals() {
  test::device_vector<float> values(std::vector<float>(100, 1e-40F));
  test::run(Unit::scan(values.span(), values.span()));
  return values.to_host().back();
}

}  // namespace

TEST_CASE("files for two architectures take turns to scan") {
  // One tile, a cluster where the architecture has them, and a length that needs scratch.
  for (const std::size_t size : {100, 20'000, 3'000'000, 20'000}) {
    CAPTURE(size);
    check_scan_of_ones(size, unusual::scan);
    check_scan_of_ones(size, older::scan);
    check_scan_of_ones(size, [](auto in, auto out) { return older::scan_on(in, out, nullptr); });
  }
}

TEST_CASE("each file opts its own kernels in to more than 48 KiB") {
  check_large_shared_memory<unusual>();
  check_large_shared_memory<older>();
  check_large_shared_memory<unusual>();
}

TEST_CASE("an image from a plain C++ file is summed over boxes") {
  const test::device_vector<int> in{1, 2, 3, 4, 5, 6};
  test::device_vector<int> out(6);
  test::run(unusual::sum_boxes(kerf::image(in.data(), 2, 3), kerf::image(out.data(), 2, 3), 1));
  CHECK(test::first_difference(out.to_host(), {12, 21, 16, 12, 21, 16}) == "");
}

TEST_CASE("the null stream waits for a blocking stream in a file without a default stream for each thread") {
  // The first launch of a kernel loads it, which can wait for other work and so hide a missing order.
  check_scan_of_ones(100, older::scan);
  test::device_vector<float> values(std::vector<float>(100, 0));
  test::device_vector<float> sums(100);
  cudaStream_t blocking = nullptr;
  REQUIRE(cudaStreamCreate(&blocking) == cudaSuccess);
  REQUIRE(older::write_ones_slowly(values.span(), blocking).ok());
  test::run(older::scan(values.span(), sums.span()));
  CHECK(sums.to_host().back() == 100);
  CHECK(cudaStreamDestroy(blocking) == cudaSuccess);
}

TEST_CASE("the null stream is the thread's own in a file with a default stream for each thread") {
  test::device_vector<float> values(100);
  cudaGraph_t graph = nullptr;
  std::size_t nodes = 0;
  REQUIRE(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal) == cudaSuccess);
  CHECK(unusual::scan(values.span(), values.span()).ok());
  REQUIRE(cudaStreamEndCapture(cudaStreamPerThread, &graph) == cudaSuccess);
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes) == cudaSuccess);
  CHECK(nodes > 0);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}

TEST_CASE("only the file with fast math flushes subnormals to zero") {
  CHECK(sum_of_subnormals<unusual>() == 0);
  // Sums of subnormals are exact.
  CHECK(sum_of_subnormals<older>() == 100 * 1e-40F);
}

TEST_CASE("only the file with KERF_CHECKS refuses host memory") {
  int reaches_host_memory = 0;
  REQUIRE(cudaDeviceGetAttribute(&reaches_host_memory, cudaDevAttrPageableMemoryAccess, 0) == cudaSuccess);
  std::vector<int> on_host(4);
  CHECK(unusual::ignore({on_host.data(), on_host.size()}).ok() == (reaches_host_memory != 0));
  test::run(older::ignore({on_host.data(), on_host.size()}));
}
