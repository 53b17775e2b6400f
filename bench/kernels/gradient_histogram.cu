// The histograms of a boosted tree's node: a gradient and a Hessian for each of 64 features and 256 bins.
// Both versions read the rows in the same way. The one by hand has its cells in 32-bit planes, with a bank for each
// feature.
#include <algorithm>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

using cuda::std::span;

constexpr int features = 64;
constexpr int in_block = 32;  // features
constexpr int bins = 256;
constexpr int threads = 1024;
constexpr int rows_in_flight = 8;  // in each thread; a node's rows are a multiple of this

template <class Sum>
struct alignas(2 * sizeof(Sum)) pair {
  Sum gradient;
  Sum hessian;
};

template <class Sum>
struct node {
  const unsigned char* table;
  const pair<Sum>* pairs;
  const int* rows;
  int size;
};

/// Calls `add(feature, bin, pair)` for this block's features and rows.
template <class Sum, class Add>
__device__ void for_each_entry(const node<Sum>& in, Add add) {
  const unsigned feature = threadIdx.x % in_block;
  const unsigned char* column = in.table + (blockIdx.y * in_block) + feature;
  const int step = static_cast<int>(gridDim.x) * threads / in_block * rows_in_flight;
  for (int i = static_cast<int>(((blockIdx.x * threads) + threadIdx.x) / in_block) * rows_in_flight; i < in.size;
       i += step) {
    int bin[rows_in_flight];
    pair<Sum> values[rows_in_flight];
    for (int j = 0; j < rows_in_flight; ++j) {
      const int row = in.rows[i + j];
      bin[j] = column[static_cast<size_t>(row) * features];
      values[j] = in.pairs[row];
    }
    for (int j = 0; j < rows_in_flight; ++j) add(feature, bin[j], values[j]);
  }
}

template <class Sum>
__host__ __device__ auto plan() {
  return kerf::histogram_set<Sum, 2>(in_block, bins);
}

template <class Sum>
__global__ __launch_bounds__(threads, 1) void with_kerf(node<Sum> in, span<Sum> sums) {
  const kerf::block_histogram_set histograms(plan<Sum>().carve());
  for_each_entry(in,
                 [&](unsigned feature, int bin, pair<Sum> x) { histograms.add(feature, bin, x.gradient, x.hessian); });
  histograms.flush_to(sums.subspan(blockIdx.y * in_block * bins * 2));
}

constexpr int plane = in_block * bins;

__device__ void add_to_global(float* sum, float x) { atomicAdd(sum, x); }
__device__ void add_to_global(long long* sum, long long x) {
  atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(x));
}

__device__ void add_to_planes(unsigned* word, float x) { atomicAdd(reinterpret_cast<float*>(word), x); }
__device__ void add_to_planes(unsigned* word, long long x) {
  const auto low = static_cast<unsigned>(x);
  const unsigned carry = atomicAdd(word, low) + low < low ? 1 : 0;
  atomicAdd(word + plane, static_cast<unsigned>(x >> 32) + carry);
}

template <class Sum>
__global__ __launch_bounds__(threads, 1) void by_hand(node<Sum> in, span<Sum> sums) {
  constexpr int words_in_sum = sizeof(Sum) / sizeof(unsigned);
  extern __shared__ unsigned words[];
  for (unsigned i = threadIdx.x; i < 2 * words_in_sum * plane; i += threads) words[i] = 0;
  __syncthreads();
  const auto first_word = [&](unsigned feature, unsigned bin, unsigned value) {
    return words + (value * words_in_sum * plane) + (bin * in_block) + feature;
  };
  for_each_entry(in, [&](unsigned feature, int bin, pair<Sum> x) {
    add_to_planes(first_word(feature, bin, 0), x.gradient);
    add_to_planes(first_word(feature, bin, 1), x.hessian);
  });
  __syncthreads();
  for (unsigned i = threadIdx.x; i < 2 * plane; i += threads) {
    const unsigned* word = first_word(i / 2 / bins, i / 2 % bins, i % 2);
    Sum* sum = &sums[(blockIdx.y * 2 * plane) + i];
    if constexpr (words_in_sum == 1) {
      add_to_global(sum, __uint_as_float(word[0]));
    } else {
      add_to_global(sum, static_cast<long long>(word[0] | (static_cast<unsigned long long>(word[plane]) << 32)));
    }
  }
}

/// Floats are small whole numbers, so that their sums are exact in any order. Integers fill both of their halves.
template <class Sum>
void time_node(int rows, bool skewed) {
  const auto table = bench::take<unsigned char>(static_cast<size_t>(rows) * features);
  const auto pairs = bench::take<pair<Sum>>(rows);
  const auto ids = bench::take<int>(rows);
  bench::fill(table, [=] __device__(size_t i) {
    const unsigned bits = bench::random_bits(i);
    return skewed && (bits >> 8) % 5 != 0 ? 0 : bits % bins;
  });
  bench::fill(pairs, [] __device__(size_t i) {
    const long long middle = std::is_integral_v<Sum> ? 1LL << 31 : 2;
    const long long levels = 2 * middle;
    const long long scale = std::is_integral_v<Sum> ? 401 : 1;
    return pair<Sum>{static_cast<Sum>(((bench::random_bits(2 * i) % levels) - middle) * scale),
                     static_cast<Sum>(bench::random_bits((2 * i) + 1) % levels * scale)};
  });
  bench::fill(ids, [] __device__(size_t i) { return i; });

  const auto expected = bench::take<Sum>(features * bins * 2);
  bench::check(cudaMemset(expected.data(), 0, expected.size_bytes()));
  bench::for_each_index(table.size(), [=] __device__(size_t i) {
    Sum* sum = &expected[((i % features * bins) + table[i]) * 2];
    add_to_global(sum, pairs[i / features].gradient);
    add_to_global(sum + 1, pairs[i / features].hessian);
  });

  const node<Sum> in = {table.data(), pairs.data(), ids.data(), rows};
  const auto sums = bench::take<Sum>(expected.size());
  constexpr int groups = features / in_block;
  constexpr int rows_at_once = threads / in_block * rows_in_flight;
  const dim3 grid(std::min(bench::device_attribute(cudaDevAttrMultiProcessorCount) / groups, rows / rows_at_once),
                  groups);
  const auto time = [&](auto kernel, const char* name) {
    const double us = bench::replayed_us(
        [&](cudaStream_t stream) {
          bench::check(cudaMemsetAsync(sums.data(), 0, sums.size_bytes(), stream));
          return kerf::launch(kernel, grid, threads, plan<Sum>(), stream, in, sums);
        },
        rows > 100'000 ? 3 : 20);
    bench::check_equal(sums, expected.data(), name);
    return us;
  };
  bench::ours(time(with_kerf<Sum>, "kerf"));
  bench::peer("By hand", time(by_hand<Sum>, "the kernel by hand"));
}

void time_gradient_histograms() {
  for (const int rows : {1 << 21, 256}) {
    for (const bool skewed : {false, true}) {
      const std::string name = bench::count(rows) + " rows, " + (skewed ? "80% in one bin" : "uniform bins");
      bench::row(name + ", i64", [&] { time_node<long long>(rows, skewed); });
      bench::row(name + ", f32", [&] { time_node<float>(rows, skewed); });
    }
  }
}

const bench::table gradient_histograms("gradient histograms", time_gradient_histograms);

}  // namespace
