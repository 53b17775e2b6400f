// The kernel of examples/pipelined_gemm.cu, beside the same kernel with its offsets and XORs written by hand.
#include <algorithm>
#include <array>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

#define main run_gemm_example                // NOLINT(readability-identifier-naming)
#include "../../examples/pipelined_gemm.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

constexpr unsigned row_bytes = tile_depth * sizeof(half);
constexpr unsigned operand_bytes = tile_size * row_bytes;
constexpr unsigned stage_bytes = 2 * operand_bytes;
constexpr unsigned c_pitch = tile_size + vector_items;

/// The offset in a tile of row y's 16-byte vector v.
__device__ unsigned swizzle(unsigned y, unsigned v) { return (y * row_bytes) + ((v ^ (y % 8)) * 16); }

__device__ void copy_tile_by_hand(char* tile, kerf::image_view<const half> from, int top, int left) {
  const int y = static_cast<int>(threadIdx.x / row_threads);
  const int x = static_cast<int>(threadIdx.x % row_threads) * vector_items;
  const int rows = static_cast<int>(from.extent(0)) - top;
  const int cols = static_cast<int>(from.extent(1)) - left;
  const half* source = from.data_handle() + ((top + y) * from.stride(0)) + left + x;
  half* to = reinterpret_cast<half*>(tile + swizzle(threadIdx.x / row_threads, threadIdx.x % row_threads));
  if (rows >= tile_size && cols >= tile_depth && has_aligned_rows(from)) {
#pragma unroll
    for (int down = 0; down < tile_size; down += rows_at_once, source += rows_at_once * from.stride(0)) {
      __pipeline_memcpy_async(to + (down * tile_depth), source, 16);
    }
  } else {
#pragma unroll 1
    for (int down = 0; down < tile_size; down += rows_at_once, source += rows_at_once * from.stride(0)) {
      copy_vector(to + (down * tile_depth), source, y + down < rows ? cols - x : 0);
    }
  }
}

__device__ void multiply_tiles_by_hand(accumulators& sums, const char* stage) {
  const unsigned lane = threadIdx.x % 32;
  const unsigned in_a = swizzle(warp_top() + (lane % 16), lane / 16);
  const unsigned in_b = swizzle(warp_left() + (lane / 16 * 8) + (lane % 8), lane / 8 % 2);
#pragma unroll
  for (unsigned k_bytes = 0; k_bytes < row_bytes; k_bytes += 32) {
    unsigned of_a[warp_tile / 16][4];
    unsigned of_b[warp_tile / 16][4];
#pragma unroll
    for (unsigned i = 0; i < warp_tile / 16; ++i) {
      load_fragments(of_a[i], stage + (in_a ^ k_bytes) + (16 * i * row_bytes));
      load_fragments(of_b[i], stage + (in_b ^ k_bytes) + (16 * i * row_bytes) + operand_bytes);
    }
#pragma unroll
    for (int i = 0; i < warp_tile / 16; ++i) {
#pragma unroll
      for (int j = 0; j < warp_tile / 8; ++j) multiply_add(sums[i][j], of_a[i], &of_b[j / 2][j % 2 * 2]);
    }
  }
}

/// With no TMA, the swizzle needs no more alignment than a row has.
__global__ __launch_bounds__(threads, 2) void gemm_by_hand(int stages, kerf::image_view<const half> a,
                                                           kerf::image_view<const half> b, kerf::image_view<half> c) {
  extern __shared__ __align__(row_bytes) char shared[];
  const int top = static_cast<int>(blockIdx.y) * tile_size;
  const int left = static_cast<int>(blockIdx.x) * tile_size;
  const int steps = (static_cast<int>(a.extent(1)) + tile_depth - 1) / tile_depth;

  accumulators sums = {};
  for (int step = 1 - stages, stage = 0; step < steps; ++step) {
    if (const int ahead = step + stages - 1; ahead < steps) {
      copy_tile_by_hand(shared + (stage * stage_bytes), a, top, ahead * tile_depth);
      copy_tile_by_hand(shared + (stage * stage_bytes) + operand_bytes, b, left, ahead * tile_depth);
    }
    __pipeline_commit();
    stage = stage + 1 < stages ? stage + 1 : 0;
    if (step < 0) continue;

    wait_for_oldest(stages);
    __syncthreads();
    multiply_tiles_by_hand(sums, shared + (stage * stage_bytes));
    __syncthreads();
  }

  const auto c_tile = kerf::image(reinterpret_cast<half*>(shared), tile_size, tile_size, c_pitch);
  write_sums(c_tile, sums);
  __syncthreads();
  store_tile(c, c_tile, top, left);
}

/// Whole numbers from -4 to 4, whose sums of products are exact in any order.
struct small_number {
  size_t first;
  __device__ half operator()(size_t i) const { return half(static_cast<int>(bench::random_bits(first + i) % 9) - 4); }
};

/// An item of C, by a serial loop. B is given transposed, so that a warp reads neighbours.
struct serial_product {
  kerf::image_view<const half> a;
  kerf::image_view<const half> b_transposed;
  __device__ half operator()(size_t i) const {
    const size_t y = i / b_transposed.extent(1);
    const size_t x = i % b_transposed.extent(1);
    float sum = 0;
    for (size_t k = 0; k < a.extent(1); ++k) sum += __half2float(a(y, k)) * __half2float(b_transposed(k, x));
    return __float2half(sum);
  }
};

struct transposed_item {
  kerf::image_view<const half> matrix;
  __device__ half operator()(size_t i) const { return matrix(i % matrix.extent(0), i / matrix.extent(0)); }
};

struct shape {
  size_t m, n, k;
  size_t pitch;  // of A and B
};

void time_products(const shape& size) {
  int stages = most_stages;
  bench::check(kerf::fit(gemm, threads, plan, stages, kerf::resident(2)));
  const size_t hand_bytes = std::max<size_t>(stages * stage_bytes, tile_size * c_pitch * sizeof(half));
  bench::check(
      cudaFuncSetAttribute(gemm_by_hand, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(hand_bytes)));

  const auto a_items = bench::take<half>(size.m * size.pitch);
  const auto b_items = bench::take<half>(size.n * size.pitch);
  const auto b_transposed = bench::take<half>(size.k * size.n);
  const auto product = bench::take<half>(size.m * size.n);
  const auto expected = bench::take<half>(product.size());
  const kerf::image_view<const half> a = kerf::image(a_items.data(), size.m, size.k, size.pitch);
  const kerf::image_view<const half> b = kerf::image(b_items.data(), size.n, size.k, size.pitch);
  const auto c = kerf::image(product.data(), size.m, size.n);
  bench::fill(a_items, small_number{0});
  bench::fill(b_items, small_number{a_items.size()});
  bench::fill(b_transposed, transposed_item{b});
  bench::fill(expected, serial_product{a, kerf::image(b_transposed.data(), size.k, size.n)});

  const auto time = [&](auto launch) {
    bench::poison(product);
    const double us = bench::replayed_us(launch, 3);
    bench::check_equal(product, expected.data());
    return us;
  };
  // The two take turns, because the card's clock falls as it warms up.
  std::array<double, 5> kerf_us{};
  std::array<double, 5> hand_us{};
  for (size_t turn = 0; turn < kerf_us.size(); ++turn) {
    kerf_us[turn] = time([&](cudaStream_t stream) {
      return kerf::launch(gemm, grid_for(c), threads, plan(stages), stream, stages, a, b, c);
    });
    hand_us[turn] =
        time([&](cudaStream_t stream) { gemm_by_hand<<<grid_for(c), threads, hand_bytes, stream>>>(stages, a, b, c); });
  }
  std::sort(kerf_us.begin(), kerf_us.end());
  std::sort(hand_us.begin(), hand_us.end());
  bench::ours(kerf_us[2]);
  bench::peer("By hand", hand_us[2]);
}

const bench::table products("GEMM", [] {
  if (bench::device_attribute(cudaDevAttrComputeCapabilityMajor) < 8) return;
  const shape shapes[] = {{1024, 1024, 1024, 1024}, {2048, 2048, 2048, 2048}, {4096, 4096, 4096, 4096},
                          {8192, 8192, 512, 512},   {4001, 3999, 4003, 4032}, {2001, 1999, 2003, 2003}};
  for (const shape& size : shapes) {
    bench::row(bench::count(size.m) + " x " + bench::count(size.n) + " x " + bench::count(size.k) +
                   (size.pitch % vector_items == 0 ? "" : ", unaligned"),
               [&] { time_products(size); });
  }
});

const bench::table resources("GEMM's resources", [] {
  if (bench::device_attribute(cudaDevAttrComputeCapabilityMajor) < 8) return;
  for (const auto kernel : {gemm, gemm_by_hand}) {
    bench::row(kernel == gemm ? "kerf" : "By hand", [&] {
      cudaFuncAttributes compiled{};
      bench::check(cudaFuncGetAttributes(&compiled, kernel));
      bench::note("Registers", compiled.numRegs);
      bench::note("Local bytes", static_cast<double>(compiled.localSizeBytes));
    });
  }
});

}  // namespace
