// A prefetch of each block's first samples, which arrive while the block clears its cells.
//
// The host works out the addresses, so that it is among a kernel's first instructions. On an H100, it saves 0.8 of
// 12 microseconds for 3,840 x 2,160 bytes.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/histogram/device_plan.cuh>

namespace kerf::detail {

/// Each block fetches `bytes` from its own multiple of `step`, but from no later than `last`.
struct first_fetch {
  const byte* start = nullptr;  // aligned for vectors
  size_t step = 0;
  size_t last = 0;
  unsigned bytes = 0;

  KERF_DETAIL_DEVICE void operator()() const {
    if (threadIdx.x != 0 || bytes == 0) return;
    prefetch_vectors(start + (smaller(blockIdx.x * step, last) / vector_bytes * vector_bytes), bytes);
  }
};

/// Fetches nothing unless the blocks' tiles lie at even steps, and are mostly samples and not gaps.
template <class T>
first_fetch plan_first_fetch(plane<const T> samples, const shared_plan& plan) {
  constexpr size_t bytes_each = 32;  // for each thread; fetching more was slower
  const tiling& tiles = plan.tiles;
  const plane<const T> tile = samples.corner(smaller(tiles.rows, samples.rows), smaller(tiles.cols, samples.cols));
  const bool even_steps = plan.slices == 1 && (tiles.across == 1 || tiles.across == tiles.count);
  const unsigned head = detail::padding_to(samples.data, vector_bytes);
  const size_t end = smaller(tile.extent_bytes(), plan.threads * bytes_each);
  if (is_from_generator<T> || !even_steps || tile.extent_bytes() > 2 * tile.size() * sizeof(T) || end < head) return {};
  const size_t step = tiles.across == 1 ? tiles.rows * samples.row_stride : tiles.cols * samples.col_stride;
  return {reinterpret_cast<const byte*>(samples.data) + head, step * sizeof(T), samples.extent_bytes() - end,
          static_cast<unsigned>((end - head) / vector_bytes * vector_bytes)};
}

}  // namespace kerf::detail
