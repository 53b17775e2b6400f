// What follows the last of several passes. That pass has marked the start of each bin that has samples. These kernels
// turn the marks into offsets, and move the indices to their padded runs.
#pragma once

#include <kerf/scan/grid_carry.cuh>
#include <kerf/sort/device_pass.cuh>
#include <kerf/tile/load_store.cuh>

namespace kerf::detail {

/// The tiles of the two scans over all offsets.
struct offset_tiles {
  static constexpr unsigned threads = 256;
  static constexpr unsigned thread_items = 16;
  static constexpr unsigned size = threads * thread_items;

  template <class Position>
  __host__ __device__ static constexpr auto layout() {
    return kerf::object<scan_storage<Position, threads>>();
  }
};

struct earlier_mark {
  template <class Position>
  KERF_DETAIL_DEVICE Position operator()(Position a, Position b) const {
    return larger(a, b);
  }
};

namespace {

/// An empty bin starts where the next one does, so this is a scan from the end. `offsets` may be the `marks`.
template <class Position, class Offset>
__global__ __launch_bounds__(offset_tiles::threads) void marks_to_offsets(span<const Position> marks,
                                                                          span<Offset> offsets,
                                                                          grid_carry<Position> from_later_bins) {
  await_previous_kernel();
  const block_scan scan(offset_tiles::layout<Position>().carve(), synced);
  const size_t first = (gridDim.x - 1 - from_later_bins.take_tile(scan)) * offset_tiles::size;
  Position own[offset_tiles::thread_items];
  kerf::load(marks.subspan(first), own, kerf::fill(Position{0}));
  scan.inclusive(own, kerf::op(earlier_mark{}), kerf::reverse, kerf::carry(from_later_bins));
  Offset starts[offset_tiles::thread_items];
  KERF_DETAIL_UNROLL
  for (unsigned i = 0; i < offset_tiles::thread_items; ++i) starts[i] = static_cast<Offset>(detail::mark(own[i]));
  kerf::store(starts, offsets.subspan(first));
}

/// From the `starts` of the bins without padding, finds their offsets with it.
template <class Position, class Offset>
__global__ __launch_bounds__(offset_tiles::threads) void pad_offsets(span<const Position> starts, run_padding padding,
                                                                     span<Offset> offsets,
                                                                     grid_carry<Position> from_earlier_bins) {
  await_previous_kernel();
  const block_scan scan(offset_tiles::layout<Position>().carve(), synced);
  const size_t first = from_earlier_bins.take_tile(scan) * offset_tiles::size;
  Position own[offset_tiles::thread_items];
  kerf::load(starts.subspan(first), own, kerf::fill(starts.back()));
  const Position next = starts[smaller(first + ((threadIdx.x + 1) * offset_tiles::thread_items), starts.size() - 1)];
  KERF_DETAIL_UNROLL
  for (unsigned i = 0; i < offset_tiles::thread_items; ++i) {
    own[i] = padding((i + 1 < offset_tiles::thread_items ? own[i + 1] : next) - own[i]);
  }
  scan.exclusive(own, kerf::carry(from_earlier_bins));
  Offset padded[offset_tiles::thread_items];
  KERF_DETAIL_UNROLL
  for (unsigned i = 0; i < offset_tiles::thread_items; ++i) padded[i] = static_cast<Offset>(own[i]);
  kerf::store(padded, offsets.subspan(first));
}

/// Moves sorted indices to their padded runs. The thread that has a bin's last sample fills the rest of its run.
template <class Position, class Key, class Output>
__global__ __launch_bounds__(count_threads) void pad_runs(const Key* keys, const Position* indices,
                                                          span<const Position> starts, Output out) {
  await_previous_kernel();
  const size_t size = starts.back();
  const size_t step = size_t{gridDim.x} * count_threads;
  for (size_t first = size_t{blockIdx.x} * count_threads; first < size; first += step) {
    const size_t i = first + threadIdx.x;
    const size_t key = i < size ? detail::bin_index(keys[i]) : starts.size();
    size_t next = 0;
    size_t end = 0;
    if (key + 1 < starts.size()) {
      const Position slot = out.clamped(static_cast<Position>(out.offsets[key] + (i - starts[key])));
      out.set(slot, indices[i]);
      out.set_tile_bin(slot, static_cast<unsigned>(key));
      next = size_t{slot} + 1;
      if (i + 1 == starts[key + 1]) end = smaller<size_t>(out.offsets[key + 1], out.capacity);
    }
    out.fill(detail::place_in_warp(this_block()), next, end > next ? static_cast<unsigned>(end - next) : 0);
  }
}

}  // namespace
}  // namespace kerf::detail
