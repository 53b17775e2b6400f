// kerf::launch with a cudaLaunchConfig_t. memory/remote_test.cu launches clusters with one.
#include <kerf/device/launch.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

// Passes the thread's number in the grid through the end of the shared memory.
__global__ void number_threads(int cells, span<unsigned> out) {
  const auto shared = kerf::array<unsigned>(cells).carve().last(blockDim.x);
  const unsigned first = ((blockIdx.y * gridDim.x) + blockIdx.x) * blockDim.x;
  shared[blockDim.x - 1 - threadIdx.x] = first + blockDim.x - 1 - threadIdx.x;
  __syncthreads();
  out[first + threadIdx.x] = shared[threadIdx.x];
}

}  // namespace

TEST_CASE("a config gives the grid, the block and the stream, and the layout replaces its shared bytes") {
  constexpr int cells = 15000;  // more than a kernel gets without opting in
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  std::vector<unsigned> expected;
  for (unsigned i = 0; i < 3 * 2 * 40; ++i) expected.push_back(i);
  for (const size_t stale_bytes : {0, 1 << 30}) {
    test::device_vector<unsigned> out(expected.size());
    const cudaLaunchConfig_t config = {dim3(3, 2), 40, stale_bytes, stream, nullptr, 0};
    test::run(kerf::launch(number_threads, config, kerf::array<unsigned>(cells), cells, out));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_CASE("with a config, an empty grid succeeds and too large a layout is refused") {
  test::device_vector<unsigned> out{7};
  cudaLaunchConfig_t config = {dim3(1, 0), 1, 0, nullptr, nullptr, 0};
  test::run(kerf::launch(number_threads, config, kerf::array<unsigned>(1), 1, {out.data(), 1}));
  config.gridDim = 1;
  test::check_refused(kerf::launch(number_threads, config, kerf::array<unsigned>(1 << 20), 1, out), "4194304 bytes");
  CHECK(out.to_host()[0] == 7);
}
