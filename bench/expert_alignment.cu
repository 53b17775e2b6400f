// The kernel of examples/expert_alignment.cu, beside the same kernel written with CUB and by hand.
#include <cub/block/block_scan.cuh>

#include "support/report.cuh"
#include "support/source.cuh"
#include "support/timing.cuh"

#define main run_example                    // NOLINT(readability-identifier-naming)
#include "../examples/expert_alignment.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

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

void measure(bench::report& report, unsigned experts, size_t tokens) {
  const std::string name = std::to_string(experts) + " experts, " + std::to_string(tokens) + " tokens";
  if (!report.wants(name)) return;
  constexpr whole_tiles padded = {16};
  const bench::buffer<int> ids(tokens);
  const bench::buffer<unsigned> ends(experts);
  const bench::buffer<unsigned> sorted(tokens + (size_t{experts} * padded.size));
  bench::fill(ids.span(), random_id{experts});
  const auto time = [&](auto kernel, size_t shared_bytes) {
    ends.poison();
    sorted.poison();
    const double us = bench::replayed_us([&](cudaStream_t stream) {
      kernel<<<1, threads, shared_bytes, stream>>>(ids.span(), padded, ends.span(), sorted.span());
    });
    bench::check(is_aligned(ids.to_host(), padded, ends.to_host(), sorted.to_host()), name + " gave a wrong result");
    return us;
  };
  const double kerf = time(align_tokens, plan(experts).bytes());
  const double cub = time(experts <= threads ? align_with_cub<1> : align_with_cub<4>, 0);
  const double hand = time(align_by_hand, experts * sizeof(unsigned));
  report.add(name, {{"kerf_us", kerf}, {"cub_us", cub}, {"hand_us", hand}});
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  for (const unsigned experts : {8U, 256U, 4096U}) {
    for (const size_t tokens : {512U, 16384U, 131072U}) measure(report, experts, tokens);
  }
  const std::string here = "bench/expert_alignment.cu";
  report.add("lines of code", {{"kerf", bench::lines_of("examples/expert_alignment.cu", {"plan", "align_tokens"})},
                               {"cub", bench::lines_of(here, {"align_with_cub"})},
                               {"hand", bench::lines_of(here, {"warp_inclusive_sum", "align_by_hand"})}});
  report.finish();
}
