#include <kerf/block/block_select.cuh>
#include <kerf/device/top_k.cuh>
#include <kerf/warp/warp_select.cuh>

using cuda::std::span;

__global__ void in_kernel(span<unsigned> cells, span<int> ints, span<float> reals, span<float2> pairs,
                          span<short> narrow) {
  kerf::block_select signed_cells(ints);                    // error: the cells of a block_select must be unsigned
  kerf::block_select<> of_block(kerf::this_warp(), cells);  // error: leave out the template arguments
  const kerf::block_select select(cells);
  select.top_k(reals, narrow);                       // error: must be integers of 32 or 64 bits
  select.top_k(pairs, ints);                         // error: scores must be integers or floats
  select.top_k(reals, ints, kerf::values_to(ints));  // error: would truncate these scores
  select.top_k(reals, ints, kerf::reverse);          // error: an option that it does not take
  kerf::block_select copy = select;                  // error: deleted function
}

__global__ void of_items(span<unsigned> cells, span<int> indices, span<float> reals) {
  const kerf::block_select select(cells);
  const kerf::warp_select lanes;
  const float many[33] = {};
  select.top_k(cuda::std::array<float, 2>{}, indices);  // error: call top_k(items, k) of a kerf::warp_select
  (void)lanes.top_k(many, 2);                           // error: up to 32 items from a thread
  (void)lanes.top_k(reals, 2);                          // error: for a range, call top_k(scores, indices)
  (void)lanes.best(1, kerf::best_first);                // error: an option that it does not take
  (void)kerf::warp_select<3>();                         // error: width must be 1, 2, 4, 8, 16 or 32
}

void on_host(span<const float> scores, span<int> indices, span<const int> fixed, kerf::image_view<float> rows,
             float* real) {
  (void)kerf::device::top_k(rows, indices);         // error: top_k_rows takes images
  (void)kerf::device::top_k_rows(scores, indices);  // error: takes two rank-2 mdspans
  (void)kerf::device::top_k(scores, fixed);         // error: the indices of top-k cannot be const
  (void)kerf::device::top_k(scores, 10, indices);   // error: a range of indices, whose size is k
  (void)kerf::values_to(scores);                    // error: values_to takes memory that can be written
  (void)kerf::length_from(real);                    // error: length_from takes a pointer to integers
}

__global__ void narrow_in_kernel(span<unsigned> cells, span<int> ints) {
  kerf::block_select(cells).top_k(ints, ints, kerf::values_to(cells));  // error: cannot hold every score
}

void narrow_on_host(span<int> ints, span<unsigned char> bytes) {
  (void)kerf::device::top_k(ints, ints, kerf::values_to(bytes));  // error: cannot hold every score
}
