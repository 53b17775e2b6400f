// Views of another block's shared memory.
#include <kerf/device/launch.cuh>
#include <kerf/memory/remote.cuh>

#include "support/clusters.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<int>(3), kerf::padded<int>(2, 2), kerf::swizzled<int, 32>(8, 16), kerf::object<int>(),
                      kerf::repeat(2, kerf::layout(kerf::object<int>(), kerf::array<int>(0))));
}

/// Each block writes its rank into every kind of view, and reads those of the next block: alone, and as a tuple.
__global__ void read_next_block(span<int> out) {
  const auto views = plan().carve();
  const auto& [values, grid, tile, flag, copies] = views;
  const auto rank = static_cast<int>(test::rank_in_cluster());
  const int next = (rank + 1) % static_cast<int>(gridDim.x);
  values[2] = grid(1, 1) = tile(5, 9) = flag = cuda::std::get<0>(copies[1]) = rank;
  test::sync_cluster();
  const auto [far_values, far_grid, far_tile, far_flag, far_copies] = kerf::remote(views, next);
  const int seen[] = {kerf::remote(values, next)[2],
                      kerf::remote(grid, next)(1, 1),
                      kerf::remote(tile, next)(5, 9),
                      kerf::remote(flag, next),
                      cuda::std::get<0>(kerf::remote(copies, next)[1]),
                      far_values[2],
                      far_grid(1, 1),
                      far_tile(5, 9),
                      far_flag,
                      cuda::std::get<0>(far_copies[1])};
  for (unsigned i = 0; i < 10; ++i) out[(10 * blockIdx.x) + i] = seen[i];
  test::sync_cluster();  // a block's shared memory must outlast its readers
}

/// All threads of the cluster count in block 0.
__global__ void count_in_first_block(int* out) {
  auto& count = kerf::object<int>().carve();
  if (threadIdx.x == 0) count = 0;
  test::sync_cluster();
  atomicAdd(&kerf::remote(count, 0), 1);
  test::sync_cluster();
  if (blockIdx.x == 0) *out = count;
}

}  // namespace

TEST_CASE("every kind of view reaches the next block of a cluster, or its own block in a cluster of one") {
  for (const unsigned blocks : {1U, test::has_clusters(read_next_block) ? 3U : 1U}) {
    test::device_vector<int> out(10 * blocks);
    test::run(test::launch_cluster(read_next_block, blocks, 1, plan(), out.span()));
    std::vector<int> expected;
    for (unsigned block = 0; block < blocks; ++block)
      expected.insert(expected.end(), 10, static_cast<int>((block + 1) % blocks));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }
}

TEST_CASE("the blocks of a cluster add to one object") {
  const unsigned blocks = test::has_clusters(count_in_first_block) ? 4 : 1;
  test::device_vector<int> out(1);
  test::run(test::launch_cluster(count_in_first_block, blocks, 40, kerf::object<int>(), out.data()));
  CHECK(out.to_host()[0] == static_cast<int>(40 * blocks));
}
