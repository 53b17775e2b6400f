// Mixture-of-experts alignment. The stable sort of examples/expert_alignment.cu, and the same sort by one block, beside
// one block that hands out places by atomics, in any order: with kerf's `claim`, with CUB and by hand.
#include <algorithm>
#include <cub/block/block_scan.cuh>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

using cuda::std::span;

constexpr int threads = 1024;
constexpr unsigned no_token = ~0U;

// Rounds up to a multiple of `size`, a power of two.
struct whole_tiles {
  unsigned size;
  __host__ __device__ unsigned operator()(unsigned count) const { return (count + size - 1) & ~(size - 1); }
};

__host__ __device__ auto plan(size_t experts) {
  return kerf::layout(kerf::array<unsigned>(experts), kerf::object<kerf::scan_storage<unsigned, threads>>());
}

// Expert e's tiles end at ends[e] in `sorted`. They hold its tokens in any order, and then no_token.
__global__ void align_with_claim(span<const int> ids, whole_tiles padded, span<unsigned> ends, span<unsigned> sorted) {
  auto [cells, storage] = plan(ends.size()).carve();
  kerf::block_scan scan(storage, kerf::synced);
  kerf::block_histogram histogram(cells, kerf::synced);
  histogram.add_range(ids, kerf::synced);
  const auto places = histogram.counts();
  scan.exclusive_range(places, places, kerf::transform(padded), kerf::synced);
  for (unsigned token = threadIdx.x; token < ids.size(); token += threads) {
    if (const unsigned place = histogram.claim(ids[token]); place != no_token) sorted[place] = token;
  }
  const auto filled = histogram.counts();
  for (unsigned expert = threadIdx.x; expert < ends.size(); expert += threads) {
    const unsigned end = ends[expert] = padded(filled[expert]);
    for (unsigned place = filled[expert]; place < end; ++place) sorted[place] = no_token;
  }
}

// Whether the kernel's outputs are those of a serial sort, in any order within an expert unless `stable`.
bool is_aligned(const std::vector<int>& ids, whole_tiles padded, const std::vector<unsigned>& ends,
                std::vector<unsigned> sorted, bool stable) {
  std::vector<std::vector<unsigned>> tokens(ends.size());
  for (unsigned token = 0; token < ids.size(); ++token) {
    if (const auto expert = static_cast<size_t>(ids[token]); expert < ends.size()) tokens[expert].push_back(token);
  }
  unsigned* first = sorted.data();
  for (size_t expert = 0; expert < ends.size(); ++expert) {
    std::vector<unsigned>& expected = tokens[expert];
    if (!stable) std::sort(first, first + expected.size());
    expected.resize(padded(static_cast<unsigned>(expected.size())), no_token);
    if (!std::equal(expected.begin(), expected.end(), first)) return false;
    first += expected.size();
    if (first != sorted.data() + ends[expert]) return false;
  }
  return true;
}

__global__ __launch_bounds__(threads) void sort_in_block(span<const int> ids, whole_tiles padded, span<unsigned> starts,
                                                         span<unsigned> sorted) {
  const size_t experts = starts.size() - 1;
  kerf::block_rank(kerf::array<unsigned>(kerf::rank_cells(experts, blockDim.x)).carve(), experts, kerf::synced)
      .sort_range(ids, sorted, starts, kerf::pad_to(padded.size, no_token), kerf::synced);
}

// CUB needs the most experts at compile time: `Items` for each thread.
template <int Items>
__global__ void align_with_cub(span<const int> ids, whole_tiles padded, span<unsigned> ends, span<unsigned> sorted) {
  using block_scan = cub::BlockScan<unsigned, threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ block_scan::TempStorage storage;
  __shared__ unsigned places[threads * Items];
  for (int i = 0; i < Items; ++i) places[(i * threads) + threadIdx.x] = 0;
  __syncthreads();
  for (unsigned token = threadIdx.x; token < ids.size(); token += threads) {
    if (const auto expert = static_cast<unsigned>(ids[token]); expert < ends.size()) atomicAdd(&places[expert], 1);
  }
  __syncthreads();
  unsigned own[Items];
  for (int i = 0; i < Items; ++i) own[i] = padded(places[(threadIdx.x * Items) + i]);
  block_scan(storage).ExclusiveSum(own, own);
  for (int i = 0; i < Items; ++i) places[(threadIdx.x * Items) + i] = own[i];
  __syncthreads();
  for (unsigned token = threadIdx.x; token < ids.size(); token += threads) {
    const auto expert = static_cast<unsigned>(ids[token]);
    if (expert < ends.size()) sorted[atomicAdd(&places[expert], 1)] = token;
  }
  __syncthreads();
  for (unsigned expert = threadIdx.x; expert < ends.size(); expert += threads) {
    const unsigned end = ends[expert] = padded(places[expert]);
    for (unsigned place = places[expert]; place < end; ++place) sorted[place] = no_token;
  }
}

__device__ unsigned warp_inclusive_sum(unsigned x) {
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    const unsigned earlier = __shfl_up_sync(~0U, x, distance);
    if (threadIdx.x % 32 >= distance) x += earlier;
  }
  return x;
}

__global__ void align_by_hand(span<const int> ids, whole_tiles padded, span<unsigned> ends, span<unsigned> sorted) {
  extern __shared__ unsigned places[];
  __shared__ unsigned warp_totals[threads / 32];
  const auto experts = static_cast<unsigned>(ends.size());
  for (unsigned expert = threadIdx.x; expert < experts; expert += threads) places[expert] = 0;
  __syncthreads();
  for (unsigned token = threadIdx.x; token < ids.size(); token += threads) {
    if (const auto expert = static_cast<unsigned>(ids[token]); expert < experts) atomicAdd(&places[expert], 1);
  }
  __syncthreads();
  const unsigned each = (experts + threads - 1) / threads;
  const unsigned first = min(threadIdx.x * each, experts);
  const unsigned last = min(first + each, experts);
  unsigned own = 0;
  for (unsigned expert = first; expert < last; ++expert) own += padded(places[expert]);
  const unsigned in_warp = warp_inclusive_sum(own);
  if (threadIdx.x % 32 == 31) warp_totals[threadIdx.x / 32] = in_warp;
  __syncthreads();
  if (threadIdx.x < 32) warp_totals[threadIdx.x] = warp_inclusive_sum(warp_totals[threadIdx.x]);
  __syncthreads();
  unsigned start = in_warp - own + (threadIdx.x >= 32 ? warp_totals[(threadIdx.x / 32) - 1] : 0);
  for (unsigned expert = first; expert < last; ++expert) {
    const unsigned count = padded(places[expert]);
    places[expert] = start;
    start += count;
  }
  __syncthreads();
  for (unsigned token = threadIdx.x; token < ids.size(); token += threads) {
    const auto expert = static_cast<unsigned>(ids[token]);
    if (expert < experts) sorted[atomicAdd(&places[expert], 1)] = token;
  }
  __syncthreads();
  for (unsigned expert = threadIdx.x; expert < experts; expert += threads) {
    const unsigned end = ends[expert] = padded(places[expert]);
    for (unsigned place = places[expert]; place < end; ++place) sorted[place] = no_token;
  }
}

// One id in 64 is no expert's.
struct random_id {
  unsigned experts;
  __device__ int operator()(size_t i) const {
    return bench::random_bits(~i) % 64 == 0 ? -1 : static_cast<int>(bench::random_bits(i) % experts);
  }
};

void time_alignments(unsigned experts, size_t tokens) {
  constexpr whole_tiles padded = {16};
  const auto ids = bench::take<int>(tokens);
  const auto starts = bench::take<unsigned>(experts + 1);
  const auto ends = starts.subspan(1);
  const auto sorted = bench::take<unsigned>(tokens + (size_t{experts} * padded.size));
  const auto workspace = bench::take<char>(1 << 24);
  bench::fill(ids, random_id{experts});
  const auto time = [&](bool stable, auto call) {
    bench::poison(starts);
    bench::poison(sorted);
    const double us = bench::replayed_us(call);
    bench::check(is_aligned(bench::to_host(ids), padded, bench::to_host(ends), bench::to_host(sorted), stable),
                 "an alignment differs from a serial sort's");
    return us;
  };
  const auto unordered = [&](auto kernel, size_t shared_bytes) {
    return time(false,
                [&](cudaStream_t stream) { kernel<<<1, threads, shared_bytes, stream>>>(ids, padded, ends, sorted); });
  };
  const auto on_device = [&](cudaStream_t stream) {
    return kerf::device::sort_by_bin(ids, sorted, starts, kerf::pad_to(padded.size, no_token),
                                     kerf::workspace(workspace), kerf::stream(stream));
  };
  const auto in_block = [&](cudaStream_t stream) {
    const unsigned size = experts <= 1024 ? threads : threads / 2;
    return kerf::launch(sort_in_block, 1, size, kerf::array<unsigned>(kerf::rank_cells(experts, size)), stream, ids,
                        padded, starts, sorted);
  };
  bench::ours("`sort_by_bin`", time(true, on_device));
  bench::ours("`claim`", unordered(align_with_claim, plan(experts).bytes()));
  bench::note("`sort_range`", time(true, in_block));
  bench::peer("CUB", unordered(experts <= threads ? align_with_cub<1> : align_with_cub<4>, 0));
  bench::peer("By hand", unordered(align_by_hand, experts * sizeof(unsigned)));
}

const bench::table alignments("expert alignment", [] {
  for (const unsigned experts : {8U, 256U, 1024U, 4096U}) {
    for (const size_t tokens : {512U, 16384U, 131072U}) {
      bench::row(bench::count(experts) + " experts, " + bench::count(tokens) + " tokens",
                 [&] { time_alignments(experts, tokens); });
    }
  }
});

}  // namespace
