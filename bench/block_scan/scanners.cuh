// kerf's block scan and CUB's behind one interface, and the types that they are timed on.
#pragma once

#include <cub/block/block_scan.cuh>
#include <kerf/block/block_scan.cuh>
#include <type_traits>

namespace bench {

/// Composes the maps x -> f.x * x + f.y, the earlier one first.
struct affine {
  template <class Map>
  __host__ __device__ Map operator()(Map f, Map g) const {
    return {g.x * f.x, (g.x * f.y) + g.y};
  }
};

template <class T>
constexpr bool is_map = std::is_same_v<T, float2>;

/// Without `Threads`, the block size is read at run time.
template <class T, int... Threads>
struct kerf_scanner {
  using storage = kerf::scan_storage<T, Threads...>;
  kerf::block_scan<T, Threads...> scan;

  __device__ explicit kerf_scanner(storage& shared) : scan(shared, kerf::synced) {}

  template <int Items>
  __device__ void inclusive(T (&items)[Items], int /*turn*/) {
    if constexpr (is_map<T>) {
      scan.inclusive(items, kerf::op(affine{}));
    } else {
      scan.inclusive(items);
    }
  }
};

/// CUB at its best: two buffers in turn, which spares it a barrier between scans.
template <class T, int Threads, cub::BlockScanAlgorithm Algorithm, int Buffers = 2>
struct cub_scanner {
  using scan = cub::BlockScan<T, Threads, Algorithm>;
  using storage = typename scan::TempStorage[Buffers];
  storage& buffers;

  __device__ explicit cub_scanner(storage& shared) : buffers(shared) {}

  template <int Items>
  __device__ void inclusive(T (&items)[Items], int turn) {
    if constexpr (is_map<T>) {
      scan(buffers[turn]).InclusiveScan(items, items, affine{});
    } else {
      scan(buffers[turn]).InclusiveSum(items, items);
    }
  }
};

/// Calls `visit` with a null pointer to a scanner for each of CUB's three algorithms.
template <class T, int Threads, int Buffers, class Visit>
void for_each_cub_scanner(Visit visit) {
  visit(static_cast<cub_scanner<T, Threads, cub::BLOCK_SCAN_RAKING, Buffers>*>(nullptr));
  visit(static_cast<cub_scanner<T, Threads, cub::BLOCK_SCAN_RAKING_MEMOIZE, Buffers>*>(nullptr));
  visit(static_cast<cub_scanner<T, Threads, cub::BLOCK_SCAN_WARP_SCANS, Buffers>*>(nullptr));
}

}  // namespace bench
