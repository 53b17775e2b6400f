// Top-p sampling by rejection with two pivots, one block for each row: from kerf's calls, and from CUB's.
// A round draws among the probabilities above a bound. It ends if those above the drawn one sum to less than p.
#include <cmath>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

using cuda::std::span;

constexpr int threads = 1024;
constexpr int width = 128'256;
constexpr float top_p = 0.8F;
constexpr unsigned most_rounds = 64;

/// `draw(u, low)` gives the column at which the probabilities above `low` pass `u`. `masses(a, b)` sums those above
/// each.
template <class Draw, class Masses>
__host__ __device__ int sample(const float* row, size_t y, Draw draw, Masses masses) {
  float mass = 1;
  float low = 0;
  float high = 1;
  int column = 0;
  for (unsigned round = 0; round < most_rounds; ++round) {
    column = draw(bench::random_unit((y * most_rounds) + round) * mass, low);
    const float drawn = row[column];
    const float middle = (drawn + high) / 2;
    const float2 above = masses(drawn, middle);
    if (above.x < top_p) break;
    low = above.y < top_p ? drawn : middle;
    high = above.y < top_p ? middle : high;
    mass = above.y < top_p ? above.x : above.y;
  }
  return column;
}

__host__ __device__ float if_above(float x, float bound) { return x > bound ? x : 0; }

__global__ __launch_bounds__(threads) void with_kerf(const float* probabilities, int cols, int* drawn) {
  __shared__ kerf::scan_storage<float, threads> storage;
  kerf::block_scan scan(storage, kerf::synced);
  const auto row = kerf::row(kerf::image(probabilities, gridDim.x, cols), blockIdx.x);
  const auto draw = [&](float u, float low) {
    const auto above = kerf::transform([low](float x) { return if_above(x, low); });
    const size_t found = scan.find(row, u, above).index;
    return static_cast<int>(found < row.size() ? found : scan.find(row, 0, above, kerf::reverse).index);
  };
  const auto masses = [&](float a, float b) {
    float2 own = {};
    kerf::for_each(row, [&](float x, size_t /*index*/) { own = {own.x + if_above(x, a), own.y + if_above(x, b)}; });
    return float2{scan.reduce(own.x), scan.reduce(own.y)};
  };
  const int column = sample(row.data(), blockIdx.x, draw, masses);
  if (threadIdx.x == 0) drawn[blockIdx.x] = column;
}

/// Its loads need rows of whole, aligned vectors. It reduces each tile, and scans only the one that holds the draw.
__global__ __launch_bounds__(threads) void with_cub(const float* probabilities, int cols, int* drawn) {
  using reducer = cub::BlockReduce<float, threads>;
  using scanner = cub::BlockScan<float, threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ reducer::TempStorage reducing;
  __shared__ scanner::TempStorage scanning;
  __shared__ float shared_total;
  __shared__ int found;
  __shared__ int last_above;
  const float* row = probabilities + (size_t{blockIdx.x} * static_cast<size_t>(cols));
  const auto* vectors = reinterpret_cast<const float4*>(row);
  const int rank = static_cast<int>(threadIdx.x);
  const auto total_of = [&](float own) {
    const float total = reducer(reducing).Sum(own);
    if (rank == 0) shared_total = total;
    __syncthreads();
    return shared_total;
  };
  const auto draw = [&](float u, float low) {
    __syncthreads();
    if (rank == 0) found = cols;
    if (rank == 0) last_above = 0;
    float before = 0;
    int last = 0;
    for (int first = 0; first < cols / 4; first += threads) {
      const int start = 4 * (first + rank);
      const float4 loaded = start < cols ? vectors[first + rank] : float4{};
      float own[] = {if_above(loaded.x, low), if_above(loaded.y, low), if_above(loaded.z, low),
                     if_above(loaded.w, low)};
      for (int i = 0; i < 4; ++i) last = own[i] > 0 ? start + i : last;
      const float total = total_of(own[0] + own[1] + own[2] + own[3]);
      if (before + total > u) {
        float running[4];
        scanner(scanning).InclusiveSum(own, running);
        int passed = cols;
        for (int i = 3; i >= 0; --i) passed = own[i] > 0 && before + running[i] > u ? start + i : passed;
        if (passed < cols) atomicMin(&found, passed);
        break;
      }
      before += total;
    }
    __syncthreads();
    if (found < cols) return found;
    atomicMax(&last_above, last);
    __syncthreads();
    return last_above;
  };
  const auto masses = [&](float a, float b) {
    float2 own = {};
#pragma unroll 4
    for (int i = rank; i < cols / 4; i += threads) {
      const float4 loaded = vectors[i];
      for (const float x : {loaded.x, loaded.y, loaded.z, loaded.w})
        own = {own.x + if_above(x, a), own.y + if_above(x, b)};
    }
    return float2{total_of(own.x), total_of(own.y)};
  };
  const int column = sample(row, blockIdx.x, draw, masses);
  if (rank == 0) drawn[blockIdx.x] = column;
}

/// The exponential of a roughly normal score.
__device__ float weight(size_t i) {
  const size_t seed = (size_t{1} << 40) + (3 * i);
  return expf(7 * (bench::random_unit(seed) + bench::random_unit(seed + 1) + bench::random_unit(seed + 2) - 1.5F));
}

struct total_weight {
  __device__ double operator()(size_t y) const {
    double total = 0;
    for (size_t x = 0; x < width; ++x) total += weight((y * width) + x);
    return total;
  }
};

struct is_in_top_p {
  const float* probabilities;
  const int* drawn;

  __device__ bool operator()(size_t y) const {
    if (drawn[y] < 0 || drawn[y] >= width) return false;
    const float* row = probabilities + (y * width);
    double mass = 0;
    for (int x = 0; x < width; ++x) mass += if_above(row[x], row[drawn[y]]);
    return mass < top_p + 1e-5;
  }
};

void time_sampling(unsigned rows) {
  const auto totals = bench::take<float>(rows);
  const auto probabilities = bench::take<float>(size_t{rows} * width);
  bench::fill(totals, total_weight{});
  bench::fill(probabilities, [=] __device__(size_t i) { return weight(i) / totals[i / width]; });
  const auto time = [&](auto kernel, span<int> drawn) {
    const double us = bench::replayed_us(
        [&](cudaStream_t stream) { kernel<<<rows, threads, 0, stream>>>(probabilities.data(), width, drawn.data()); },
        10);
    bench::check_each(rows, is_in_top_p{probabilities.data(), drawn.data()});
    return us;
  };
  const auto drawn = bench::take<int>(2 * rows);
  bench::ours(time(with_kerf, drawn.first(rows)));
  bench::peer("CUB", time(with_cub, drawn.last(rows)));
  // The two round differently, so a few draws may differ.
  const std::vector<int> both = bench::to_host(drawn);
  unsigned same = 0;
  for (size_t y = 0; y < rows; ++y) same += both[y] == both[rows + y] ? 1 : 0;
  bench::check(same * 10 >= rows * 9, "kerf and CUB draw different columns");
}

const bench::table samplings("top-p", [] {
  for (const unsigned rows : {512U, 16U}) {
    bench::row(bench::count(rows) + " x " + bench::count(width), [&] { time_sampling(rows); });
  }
});

}  // namespace
