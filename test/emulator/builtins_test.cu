// These cases also run on the GPU, which holds the emulator's built-ins to the real ones.
#include <cooperative_groups.h>

#include <climits>
#include <vector>

#include "launching.cuh"
#include "support/support.cuh"

namespace {

constexpr unsigned full_mask = 0xffffffffU;

__device__ unsigned rank_in(uint3 index, dim3 extent) { return (index.z * extent.y + index.y) * extent.x + index.x; }

__global__ void reverse_ranks(unsigned* out) {
  __shared__ unsigned ranks[1024];
  const unsigned size = blockDim.x * blockDim.y * blockDim.z;
  const unsigned rank = rank_in(threadIdx, blockDim);
  const unsigned first = rank_in(blockIdx, gridDim) * size;
  ranks[rank] = first + rank;
  __syncthreads();
  out[first + rank] = ranks[size - 1 - rank];
}

__global__ void vote_in_block(int* out) {
  const int thirds = __syncthreads_count(threadIdx.x % 3 == 0);
  const int any = __syncthreads_or(threadIdx.x == 69) + __syncthreads_or(threadIdx.x == 70);
  const int all = __syncthreads_and(threadIdx.x < 70) + __syncthreads_and(threadIdx.x < 69);
  out[threadIdx.x] = 100 * thirds + 10 * any + all;
}

__global__ void shuffle_lanes(int width, double* out) {
  const double lane = threadIdx.x;
  out[threadIdx.x] = __shfl_sync(full_mask, lane, 37, width);
  out[32 + threadIdx.x] = __shfl_up_sync(full_mask, lane, 3, width);
  out[64 + threadIdx.x] = __shfl_down_sync(full_mask, lane, 3, width);
  out[96 + threadIdx.x] = __shfl_xor_sync(full_mask, lane, 4, width);
}

__global__ void vote_in_partial_warp(unsigned* out) {
  const unsigned lane = threadIdx.x % 32;
  if (lane == 4) return;
  const unsigned odd = __ballot_sync(full_mask, lane % 2 == 1);
  const unsigned alike = __match_any_sync(full_mask, lane % 3);
  const int any = __any_sync(full_mask, lane == 2) + __any_sync(full_mask, lane == 4);
  const int all = __all_sync(full_mask, lane != 4) + __all_sync(full_mask, lane != 2);
  if (threadIdx.x != 32) return;
  out[0] = odd;
  out[1] = alike;
  out[2] = static_cast<unsigned>(10 * any + all);
}

__global__ void exchange_in_half_warps(unsigned* out) {
  __shared__ unsigned cells[64];
  cells[threadIdx.x] = threadIdx.x;
  __syncwarp(threadIdx.x % 32 < 16 ? 0x0000ffffU : 0xffff0000U);
  out[threadIdx.x] = cells[threadIdx.x ^ 15];
}

struct totals {
  int wrapped;
  int least;
  unsigned bits;
  unsigned ring;
  unsigned winners;
  int lock;
  unsigned long long most;
  double sum;
};

__global__ void update_atomically(totals* out) {
  const unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&out->wrapped, 1);
  atomicMin(&out->least, -static_cast<int>(id));
  atomicOr(&out->bits, 1U << (id % 8));
  atomicInc(&out->ring, 6);
  if (atomicCAS(&out->lock, 0, 1) == 0) atomicAdd(&out->winners, 1U);
  atomicMax(&out->most, static_cast<unsigned long long>(id) << 40);
  atomicAdd(&out->sum, 0.5);
}

__global__ void count_bits(unsigned zero, unsigned long long* out) {
  out[0] = static_cast<unsigned>(__clz(static_cast<int>(zero)));
  out[1] = static_cast<unsigned>(__clz(static_cast<int>(zero + 5)));
  out[2] = static_cast<unsigned>(__ffs(static_cast<int>(zero + 8)));
  out[3] = static_cast<unsigned>(__popc(~zero));
  out[4] = __umulhi(~zero, 16U);
  out[5] = __umul64hi(~0ULL, zero + 9ULL);
  out[6] = __float_as_uint(max(__uint_as_float(~zero), 1.0F));
  out[7] = min(-1, zero + 3);
}

__global__ void classify_addresses(unsigned* out) {
  __shared__ unsigned shared;
  unsigned local = 0;
  const unsigned* addresses[] = {out, &shared, &local};
  const unsigned* address = addresses[threadIdx.x];
  out[threadIdx.x] = 100 * __isGlobal(address) + 10 * __isShared(address) + __isLocal(address);
}

__global__ void move_bits(unsigned low, unsigned high, unsigned selector, unsigned* out) {
  out[0] = __funnelshift_r(low, high, 8);
  out[1] = __funnelshift_l(low, high, 40);
  out[2] = __funnelshift_r(low, high, 32);
  out[3] = __funnelshift_l(low, high, 0);
  out[4] = __byte_perm(low, high, selector);
  out[5] = __brev(low);
}

__global__ void count_remaining(int* out) {
  if (threadIdx.x < 5 || threadIdx.x >= 40) return;
  out[threadIdx.x - 5] = __syncthreads_count(1);
}

// Each tile makes a different number of exchanges, and each exchange reverses the tile's values.
template <unsigned Size>
__global__ void reverse_in_tiles(unsigned* out) {
  __shared__ unsigned cells[256];
  const auto block = cooperative_groups::this_thread_block();
  const cooperative_groups::thread_block_tile<Size> tile = cooperative_groups::tiled_partition<Size>(block);
  static_assert(decltype(tile)::num_threads() == Size && decltype(tile)::size() == Size);
  unsigned* own = cells + tile.meta_group_rank() * Size;
  unsigned value = block.thread_rank();
  for (unsigned exchange = 0; exchange < 1 + tile.meta_group_rank() % 2 * 2; ++exchange) {
    own[tile.thread_rank()] = value;
    tile.sync();
    value = own[Size - 1 - tile.thread_rank()];
    tile.sync();
  }
  block.sync();
  out[block.group_index().x * block.num_threads() + block.thread_rank()] = value;
}

}  // namespace

TEST_SUITE("races") {
  TEST_CASE("a barrier publishes shared memory in blocks of any shape") {
    auto engine = test::random_engine(1);
    for (int round = 0; round < test::rounds(10); ++round) {
      const dim3 block = round == 0 ? dim3(1024) : test::random_block(engine);
      const unsigned size = block.x * block.y * block.z;
      std::vector<unsigned> expected;
      for (unsigned i = 0; i < 12 * size; ++i) expected.push_back(i / size * size + size - 1 - i % size);
      test::device_vector<unsigned> out(expected.size());
      test::run(test::launch(reverse_ranks, dim3(2, 3, 2), block, 0, out.data()));
      CHECK(test::first_difference(out.to_host(), expected) == "");
    }
  }

  TEST_CASE("__syncwarp publishes shared memory among the lanes of its mask") {
    std::vector<unsigned> expected(64);
    for (unsigned i = 0; i < 64; ++i) expected[i] = i ^ 15;
    test::device_vector<unsigned> out(64);
    test::run(test::launch(exchange_in_half_warps, 1, 64, 0, out.data()));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }

  TEST_CASE("the barrier of a cooperative group's tile publishes shared memory within that tile") {
    const auto check = [](auto kernel, unsigned size) {
      std::vector<unsigned> expected(256);
      for (unsigned i = 0; i < 256; ++i) expected[i] = i ^ (size - 1);
      test::device_vector<unsigned> out(256);
      test::run(test::launch(kernel, 1, dim3(16, 8, 2), 0, out.data()));
      CHECK(test::first_difference(out.to_host(), expected) == "");
    };
    check(reverse_in_tiles<8>, 8);
    check(reverse_in_tiles<32>, 32);
    check(reverse_in_tiles<128>, 128);
  }

  TEST_CASE("atomics from many blocks all take effect") {
    test::device_vector<totals> out{totals{INT_MAX, 0, 0, 0, 0, 0, 0, 0.0}};
    test::run(test::launch(update_atomically, 4, 25, 0, out.data()));
    const totals result = out.to_host()[0];
    CHECK(result.wrapped == INT_MIN + 99);
    CHECK(result.least == -99);
    CHECK(result.bits == 0xff);
    CHECK(result.ring == 100 % 7);
    CHECK(result.winners == 1);
    CHECK(result.most == 99ULL << 40);
    CHECK(result.sum == 50.0);
  }
}

TEST_CASE("block votes reach every thread") {
  test::device_vector<int> out(70);
  test::run(test::launch(vote_in_block, 1, 70, 0, out.data()));
  CHECK(test::first_difference(out.to_host(), std::vector<int>(70, 2411)) == "");
}

TEST_CASE("shuffles stay within their width") {
  for (int width = 1; width <= 32; width *= 2) {
    std::vector<double> expected(128);
    for (int lane = 0; lane < 32; ++lane) {
      const int first = lane - lane % width;
      double* results = expected.data() + lane;
      results[0] = first + 37 % width;
      results[32] = lane - 3 >= first ? lane - 3 : lane;
      results[64] = lane + 3 < first + width ? lane + 3 : lane;
      results[96] = (lane ^ 4) < first + width ? lane ^ 4 : lane;
    }
    test::device_vector<double> out(128);
    test::run(test::launch(shuffle_lanes, 1, 32, 0, width, out.data()));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }
}

TEST_CASE("a mask may name lanes that do not exist or have returned") {
  test::device_vector<unsigned> out(3);
  test::run(test::launch(vote_in_partial_warp, 1, 39, 0, out.data()));
  CHECK(test::first_difference(out.to_host(), {0b0101010U, 0b1001001U, 11U}) == "");
}

TEST_CASE("integer intrinsics handle their edge cases") {
  test::device_vector<unsigned long long> out(8);
  test::run(test::launch(count_bits, 1, 1, 0, 0U, out.data()));
  CHECK(test::first_difference(out.to_host(), {32, 29, 4, 32, 15, 8, 0x3f800000, 3}) == "");
}

TEST_CASE("funnel shifts, byte permutation and bit reversal move the right bits") {
  test::device_vector<unsigned> out(6);
  test::run(test::launch(move_bits, 1, 1, 0, 0x83221100U, 0x77665544U, 0x1703U, out.data()));
  CHECK(test::first_difference(out.to_host(),
                               {0x44832211U, 0x66554483U, 0x83221100U, 0x77665544U, 0x11770083U, 0x008844c1U}) == "");
}

TEST_CASE("__syncthreads_count neither waits for nor counts threads that have returned") {
  test::device_vector<int> out(35);
  test::run(test::launch(count_remaining, 1, 96, 0, out.data()));
  CHECK(test::first_difference(out.to_host(), std::vector<int>(35, 35)) == "");
}

TEST_CASE("each address belongs to one memory space") {
  test::device_vector<unsigned> out(3);
  test::run(test::launch(classify_addresses, 1, 3, 0, out.data()));
  CHECK(test::first_difference(out.to_host(), {100, 10, 1}) == "");
}
