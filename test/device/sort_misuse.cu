#include <kerf/block/block_rank.cuh>
#include <kerf/device/sort.cuh>

using cuda::std::span;

__global__ void in_kernel(span<unsigned> cells, span<int> ints, span<float> reals) {
  kerf::block_rank signed_cells(ints, 8);  // error: the cells of a block_rank must be unsigned
  const kerf::block_rank ranker(cells, 8);
  const int many[64] = {};
  const float halves[2] = {};
  (void)ranker.rank(many);                // error: up to 63 items from each thread
  (void)ranker.rank(halves);              // error: a bin must be an integer
  (void)ranker.rank(ints);                // error: rank takes a thread's own T[K]
  ranker.sort_range(ints, reals, cells);  // error: the order and the offsets of a sort must be integers
  kerf::block_rank copy = ranker;         // error: deleted function
}

__host__ __device__ int parity(int x) { return x % 2; }

void on_host(span<const int> ids, span<int> order, span<int> offsets) {
  (void)kerf::device::sort_by_bin(ids, ids, offsets);                   // error: cannot be const
  (void)kerf::device::sort_by_bin(ids, parity, order, offsets);         // error: use a lambda or a function object
  (void)kerf::device::sort_by_bin(ids, order, offsets, kerf::reverse);  // error: an option that it does not take
  (void)kerf::tile_bins_to(ids);  // error: a range of int or unsigned that can be written
  (void)kerf::device::sort_by_bin(ids, order, offsets, kerf::tile_bins_to(order));  // error: needs kerf::pad_to
  (void)kerf::pad_to(4, 0.5);                                                       // error: pad_to takes two integers
}
