// A sort of few samples in very many bins, in one launch. Every block holds all keys. A sample's place is the number of
// samples that precede it, which is found by comparing it with each. A bin's offset is the number of lower keys.
//
// On an H100, it is 8 times as fast as the radix sort at grouping 1,024 tokens of a vocabulary of 50,257.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/sort/device_pass.cuh>

namespace kerf::detail {

/// The time grows with the square of the samples, and with the samples times the bins. At these bounds, it is still
/// about half that of several passes on an H100.
inline constexpr unsigned most_sparse_samples = 8192;
inline constexpr unsigned most_sparse_bins = 1 << 20;

inline constexpr unsigned sparse_threads = max_block_size;

struct sparse_sort_views {
  span<unsigned> keys;    // of all samples
  span<unsigned> counts;  // of one bin for each thread
  span<unsigned> places;  // of the block's own 32 samples
  scan_storage<unsigned, sparse_threads>& scan;
};

__host__ __device__ inline auto sparse_sort_layout(unsigned samples) {
  return kerf::layout(kerf::array<unsigned, vector_bytes>(round_up<unsigned>(samples, warp_size)),
                      kerf::array<unsigned>(sparse_threads), kerf::array<unsigned>(warp_size),
                      kerf::object<scan_storage<unsigned, sparse_threads>>());
}

/// Each lane has one of the 32 `keys` from `first` on. Gives how many keys precede it, among this warp's share of all.
KERF_DETAIL_DEVICE unsigned count_preceding(span<const unsigned> keys, unsigned first) {
  const unsigned lane = threadIdx.x % warp_size;
  const unsigned own = keys[first + lane];
  unsigned count = 0;
  if (threadIdx.x < warp_size) count = as_index(__popc(__match_any_sync(all_lanes, own) & ~(all_lanes << lane)));
  KERF_DETAIL_NO_UNROLL
  for (unsigned start = threadIdx.x - lane; start < keys.size(); start += sparse_threads) {
    const unsigned bound = own + (start < first ? 1 : 0);  // an equal key precedes if it came earlier
    const auto others = detail::load_words<unsigned, warp_size>(&keys[start]);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < warp_size; ++i) count += (others[i] - bound) >> 31;
  }
  return count;
}

namespace {

/// At least one block for each 32 samples. The blocks share the bins, whose offsets they write. There is no padding.
template <class Input, class Output>
__global__ __launch_bounds__(sparse_threads) void sort_sparse(Input in, Output out) {
  await_previous_kernel();
  release_next_kernel();
  assume_flat_block();
  assume(blockDim.x == sparse_threads);
  const auto size = static_cast<unsigned>(in.size);
  const auto [keys, counts, places, storage] = sparse_sort_layout(size).carve<sparse_sort_views>();
  const block_scan scan(storage, synced);
  const auto padded_size = static_cast<unsigned>(keys.size());
  KERF_DETAIL_UNROLL_IF(true, 4)
  for (unsigned at = threadIdx.x; at < padded_size; at += sparse_threads) {
    const unsigned key = in.key_of(in.samples[smaller(at, size - 1)]);
    keys[at] = at < size ? key : in.bins;
  }
  if (threadIdx.x < warp_size) places[threadIdx.x] = 0;
  counts[threadIdx.x] = 0;
  __syncthreads();

  const unsigned first = blockIdx.x * warp_size;
  if (first < size) atomicAdd(&places[threadIdx.x % warp_size], count_preceding(keys, first));
  KERF_DETAIL_NO_UNROLL
  for (unsigned low = blockIdx.x * sparse_threads; low <= in.bins; low += gridDim.x * sparse_threads) {
    // Count 0 is of all keys below `low`, and count i of bin `low + i - 1`.
    for (unsigned at = threadIdx.x; at < padded_size; at += sparse_threads) {
      const unsigned slot = larger(keys[at] + 1, low) - low;
      if (slot < sparse_threads) atomicAdd(&counts[slot], 1U);
    }
    __syncthreads();
    // The scan's barrier comes between the clearing and the next turn's counting.
    const unsigned offset = scan.inclusive(cuda::std::exchange(counts[threadIdx.x], 0U)).value;
    if (low + threadIdx.x <= in.bins) out.set_offset(low + threadIdx.x, offset);
  }
  __syncthreads();
  if (const unsigned own = first + threadIdx.x; threadIdx.x < warp_size && own < size && keys[own] < in.bins) {
    out.set(places[threadIdx.x], own);
  }
}

}  // namespace
}  // namespace kerf::detail
