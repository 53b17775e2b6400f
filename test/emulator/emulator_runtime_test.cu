#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <numeric>
#include <thread>
#include <vector>

#include "launching.cuh"
#include "support/support.cuh"

namespace {

using kerf_emulator::order;
using kerf_emulator::scoped_schedule;

// Each test has its own instance, because attributes stay with a kernel.
template <int Instance>
__global__ void do_nothing() {}

__global__ void give_up() { __trap(); }

__global__ void describe_shared(std::uintptr_t* out) {
  out[0] = reinterpret_cast<std::uintptr_t>(kerf_emulator::dynamic_shared()) % 32;
  out[1] = kerf_emulator::dynamic_shared_size();
  out[2] = kerf_emulator::dynamic_shared()[0] != 0;
  out[3] = kerf_emulator::in_kernel();
  kerf_emulator::dynamic_shared()[0] = 0;
}

__global__ void log_visits(int visits, unsigned* next, unsigned* log) {
  for (int visit = 0; visit < visits; ++visit) log[atomicAdd(next, 1U)] = blockIdx.x * blockDim.x + threadIdx.x;
}

std::vector<unsigned> visit_order(unsigned blocks, unsigned threads, int visits) {
  test::device_vector<unsigned> next{0};
  test::device_vector<unsigned> log(std::size_t{blocks} * threads * static_cast<unsigned>(visits));
  test::run(test::launch(log_visits, blocks, threads, 0, visits, next.data(), log.data()));
  return log.to_host();
}

__global__ void reduce_branch(int* out) {
  const int lane = static_cast<int>(threadIdx.x);
  if (lane % 4 != 1) return;
  const unsigned mask = __activemask();
  out[0] = static_cast<int>(mask);
  out[1] = __reduce_add_sync(mask, lane);
  out[2] = __reduce_min_sync(mask, lane - 5);
  out[3] = static_cast<int>(__reduce_max_sync(mask, static_cast<unsigned>(lane - 5)));
}

__global__ void __launch_bounds__(1) widen_halves(const __grid_constant__ __half a, __nv_bfloat16 b, float2* out) {
  *out = make_float2(__half2float(a), __bfloat162float(b));
}

__global__ void reduce_bits(unsigned* out) {
  out[0] = __reduce_or_sync(0xfU, 16U | 1U << threadIdx.x);
  out[1] = __reduce_and_sync(0xfU, 16U | 1U << threadIdx.x);
}

// Two groups of 64 threads vote a different number of times. The first warp has returned, and the last is partial.
__global__ void vote_in_groups(int* out) {
  if (threadIdx.x < 32) return;
  const int group = static_cast<int>(threadIdx.x - 32) / 64;
  int votes = 0;
  for (int round = 0; round < 2 + group; ++round)
    votes += kerf_emulator::named_barrier(1 + group, 64, threadIdx.x % 2 == 0);
  out[group] = votes;
}

// Each block reads the index of the next block of its cluster, which is 2 x 2 blocks.
__global__ void read_next_block(unsigned* out) {
  auto* own = reinterpret_cast<unsigned*>(kerf_emulator::dynamic_shared());
  const unsigned index = blockIdx.y * gridDim.x + blockIdx.x;
  if (threadIdx.x == 0) *own = index;
  if (threadIdx.x > 1) return;
  kerf_emulator::cluster_arrive(true);
  kerf_emulator::cluster_wait();
  const unsigned next = (blockIdx.y % 2 * 2 + blockIdx.x % 2 + 1) % 4;
  if (threadIdx.x == 1) out[index] = *static_cast<unsigned*>(kerf_emulator::in_cluster_block(own, next));
  kerf_emulator::cluster_arrive(false);
  kerf_emulator::cluster_wait();
}

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  REQUIRE(cudaPointerGetAttributes(&attributes, pointer) == cudaSuccess);
  return attributes.type;
}

}  // namespace

TEST_CASE("a launch outside the device's limits is refused") {
  const auto kernel = do_nothing<0>;
  CHECK(test::launch(kernel, 1, dim3(4, 4, 64), 0).ok());
  for (const dim3 block : {dim3(0), dim3(1025), dim3(33, 32), dim3(1, 1, 65)}) {
    CHECK(test::launch(kernel, 1, block, 0).code == cudaErrorInvalidConfiguration);
  }
  for (const dim3 grid : {dim3(0), dim3(1U << 31), dim3(1, 65536), dim3(1, 1, 65536)}) {
    CHECK(test::launch(kernel, grid, 1, 0).code == cudaErrorInvalidConfiguration);
  }
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("shared memory above 48 KiB needs the opt-in, which counts static bytes") {
  const kerf_emulator::scoped_card card("sm_90");
  const auto kernel = do_nothing<1>;
  constexpr auto opt_in = cudaFuncAttributeMaxDynamicSharedMemorySize;
  kerf_emulator::declare_static_shared(kernel, 1024);
  CHECK(test::launch(kernel, 1, 1, 47 << 10).ok());
  CHECK(test::launch(kernel, 1, 1, (47 << 10) + 1).code == cudaErrorInvalidValue);
  CHECK(cudaFuncSetAttribute(kernel, opt_in, (226 << 10) + 1) == cudaErrorInvalidValue);
  CHECK(cudaFuncSetAttribute(kernel, opt_in, 226 << 10) == cudaSuccess);
  CHECK(test::launch(kernel, 1, 1, 226 << 10).ok());

  cudaFuncAttributes attributes{};
  REQUIRE(cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess);
  CHECK(attributes.sharedSizeBytes == 1024);
  CHECK(attributes.maxDynamicSharedSizeBytes == 226 << 10);
}

TEST_CASE("occupancy follows threads, shared memory and the pretend device") {
  const kerf_emulator::scoped_card card("sm_90");
  const auto occupancy = [](int threads, std::size_t bytes) {
    int blocks = -1;
    REQUIRE(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, do_nothing<2>, threads, bytes) == cudaSuccess);
    return blocks;
  };
  CHECK(occupancy(1, 0) == 32);
  CHECK(occupancy(513, 0) == 3);
  CHECK(occupancy(32, 48 << 10) == 4);
  CHECK(occupancy(32, 49 << 10) == 0);
  {
    const kerf_emulator::scoped_attribute smaller(cudaDevAttrMaxThreadsPerMultiProcessor, 1024);
    CHECK(occupancy(1024, 0) == 1);
  }
  CHECK(occupancy(1024, 0) == 2);
}

TEST_CASE("dynamic shared memory is fresh garbage, and follows static shared memory at a multiple of 16") {
  test::device_vector<std::uintptr_t> out(4);
  test::run(test::launch(describe_shared, 2, 1, 100, out.data()));
  CHECK(test::first_difference(out.to_host(), {0, 100, 1, 1}) == "");
  kerf_emulator::declare_static_shared(describe_shared, 1);
  test::run(test::launch(describe_shared, 2, 1, 100, out.data()));
  CHECK(test::first_difference(out.to_host(), {16, 100, 1, 1}) == "");
  CHECK_FALSE(kerf_emulator::in_kernel());
}

TEST_CASE("threads and blocks run in the order asked for") {
  {
    const scoped_schedule schedule({order::reverse, order::forward});
    CHECK(test::first_difference(visit_order(2, 3, 1), {2, 1, 0, 5, 4, 3}) == "");
  }
  {
    const scoped_schedule schedule({order::forward, order::reverse});
    CHECK(test::first_difference(visit_order(2, 3, 1), {3, 4, 5, 0, 1, 2}) == "");
  }
  const scoped_schedule schedule({order::random, order::random});
  CHECK(test::first_difference(visit_order(1, 50, 1), visit_order(1, 50, 1)) != "");
  CHECK(test::first_difference(visit_order(50, 1, 1), visit_order(50, 1, 1)) != "");
}

TEST_CASE("resident blocks take turns at atomics") {
  const scoped_schedule schedule(2, order::forward);
  CHECK(test::first_difference(visit_order(3, 1, 2), {0, 1, 0, 1, 2, 2}) == "");
}

TEST_CASE("the lanes of a branch find each other and reduce") {
  test::device_vector<int> out(4);
  test::run(test::launch(reduce_branch, 1, 12, 0, out.data()));
  CHECK(test::first_difference(out.to_host(), {0x222, 15, -4, -4}) == "");
}

TEST_CASE("the toolkit's 16-bit floats and vector types work in kernels") {
  test::device_vector<float2> out(1);
  test::run(test::launch(widen_halves, 1, 1, 0, __float2half(1.5F), __float2bfloat16(-3.0F), out.data()));
  CHECK(test::first_difference(out.to_host(), {make_float2(1.5F, -3.0F)}) == "");
}

TEST_CASE("a trap fails later calls until the device is reset") {
  CHECK(test::launch(give_up, 3, 70, 0).ok());
  CHECK(cudaStreamSynchronize(nullptr) == cudaErrorLaunchFailure);
  CHECK(test::launch(do_nothing<3>, 1, 1, 0).code == cudaErrorLaunchFailure);
  REQUIRE(cudaDeviceReset() == cudaSuccess);
  test::run(test::launch(do_nothing<3>, 3, 70, 0));
}

TEST_CASE("pointers are known by the call that allocated them") {
  char* device = nullptr;
  char* managed = nullptr;
  char host = 0;
  REQUIRE(cudaMallocAsync(&device, 10, nullptr) == cudaSuccess);
  REQUIRE(cudaMallocManaged(&managed, 10) == cudaSuccess);
  CHECK(type_of(device + 9) == cudaMemoryTypeDevice);
  CHECK(type_of(device + 10) == cudaMemoryTypeUnregistered);
  CHECK(type_of(managed) == cudaMemoryTypeManaged);
  CHECK(type_of(&host) == cudaMemoryTypeUnregistered);
  CHECK(cudaMemcpy(&host, device, 1, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  CHECK(cudaFree(device + 1) == cudaErrorInvalidValue);
  CHECK(cudaFreeAsync(device, nullptr) == cudaSuccess);
  CHECK(cudaFree(managed) == cudaSuccess);
  CHECK(cudaMalloc(&device, std::size_t{1} << 60) == cudaErrorMemoryAllocation);
}

TEST_CASE("a pitched fill leaves the gaps alone") {
  test::device_vector<char> bytes{1, 1, 1, 1, 1};
  REQUIRE(cudaMemset2DAsync(bytes.data(), 3, 7, 2, 2) == cudaSuccess);
  CHECK(test::first_difference(bytes.to_host(), {7, 7, 1, 7, 7}) == "");
}

TEST_CASE("a warp reduces bits with or and with and") {
  test::device_vector<unsigned> out(2);
  test::run(test::launch(reduce_bits, 1, 4, 0, out.data()));
  CHECK(test::first_difference(out.to_host(), {31, 16}) == "");
}

TEST_CASE("named barriers count the votes of their own threads") {
  test::device_vector<int> out(2);
  test::run(test::launch(vote_in_groups, 1, 140, 0, out.data()));
  CHECK(test::first_difference(out.to_host(), {2 * 32, 3 * 22}) == "");
}

TEST_CASE("a cluster that is too large, or does not divide the grid, is refused and runs nothing") {
  const kerf_emulator::scoped_card card("sm_90");
  const auto largest = [] {
    int blocks = 0;
    const cudaLaunchConfig_t config{};
    REQUIRE(cudaOccupancyMaxPotentialClusterSize(&blocks, give_up, &config) == cudaSuccess);
    return blocks;
  };
  CHECK(test::launch_clusters(give_up, 9, 9, 1, 0).code == cudaErrorInvalidClusterSize);
  CHECK(test::launch_clusters(give_up, 9, 2, 1, 0).code == cudaErrorInvalidClusterSize);
  {
    const kerf_emulator::scoped_cluster_limit limit(2);
    CHECK(largest() == 2);
    CHECK(test::launch_clusters(give_up, 3, 3, 1, 0).code == cudaErrorInvalidClusterSize);
    test::run(test::launch_clusters(do_nothing<4>, 4, 2, 1, 0));
  }
  CHECK(largest() == 8);
  CHECK(cudaGetLastError() == cudaErrorInvalidClusterSize);
}

TEST_CASE("a smaller card has less shared memory, and no clusters") {
  for (const auto& [name, bytes] : {std::pair{"sm_75", 64 << 10}, {"sm_86", 99 << 10}}) {
    const kerf_emulator::scoped_card card(name);
    constexpr auto opt_in = cudaFuncAttributeMaxDynamicSharedMemorySize;
    CHECK(cudaFuncSetAttribute(do_nothing<5>, opt_in, bytes + 1) == cudaErrorInvalidValue);
    CHECK(cudaFuncSetAttribute(do_nothing<5>, opt_in, bytes) == cudaSuccess);
    CHECK(test::launch_clusters(give_up, 2, 2, 1, 0).code == cudaErrorInvalidClusterSize);
  }
  CHECK(cudaGetLastError() == cudaErrorInvalidClusterSize);
}

TEST_CASE("the pretend device can lack free memory or memory pools") {
  void* memory = nullptr;
  cudaMemPool_t pool = nullptr;
  const cudaMemPoolProps properties{};
  {
    const kerf_emulator::scoped_attribute no_pools(cudaDevAttrMemoryPoolsSupported, 0);
    CHECK(cudaMemPoolCreate(&pool, &properties) == cudaErrorNotSupported);
    CHECK(cudaMallocAsync(&memory, 1, nullptr) == cudaErrorNotSupported);
  }
  REQUIRE(cudaMemPoolCreate(&pool, &properties) == cudaSuccess);
  const kerf_emulator::scoped_free_memory limit(100);
  CHECK(cudaMallocFromPoolAsync(&memory, 101, pool, nullptr) == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaMalloc(&memory, 100) == cudaSuccess);
  CHECK(cudaFree(memory) == cudaSuccess);
  CHECK(cudaMemPoolDestroy(pool) == cudaSuccess);
}

TEST_SUITE("races") {
  TEST_CASE("the blocks of a cluster read each other's shared memory in every schedule") {
    const kerf_emulator::scoped_card card("sm_90");
    for (const order blocks : {order::forward, order::reverse, order::random}) {
      for (const int resident : {1, 8}) {
        const scoped_schedule schedule(resident, blocks);
        test::device_vector<unsigned> out(8);
        test::run(test::launch_clusters(read_next_block, dim3(4, 2), dim3(2, 2), 3, 4, out.data()));
        CHECK(test::first_difference(out.to_host(), {1, 4, 3, 6, 5, 0, 7, 2}) == "");
      }
    }
  }

  TEST_CASE("several host threads can launch at once") {
    test::device_vector<unsigned> next{0};
    test::device_vector<unsigned> log(4 * 2 * 40);
    std::vector<std::thread> hosts(4);
    for (auto& host : hosts)
      host = std::thread([&] { test::launch(log_visits, 2, 40, 0, 1, next.data(), log.data()); });
    for (auto& host : hosts) host.join();
    const auto ids = log.to_host();
    CHECK(std::accumulate(ids.begin(), ids.end(), 0U) == 4 * (79 * 80 / 2));
  }
}
