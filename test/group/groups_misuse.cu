// Misuse of groups, tiles, weights and the carry.
#include <cooperative_groups.h>

#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_histogram_set.cuh>
#include <kerf/block/block_rank.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/block/block_select.cuh>
#include <kerf/block/block_window.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/tile/for_each.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace cg = cooperative_groups;
using cuda::std::span;

__global__ void misuse_groups(span<int> values) {
  __shared__ kerf::scan_storage<int> storage;
  int items[2] = {};
  static_cast<void>(kerf::warps<0>(0, 1));                                      // error: a group has 1 to 32 warps
  static_cast<void>(kerf::warps<33>(0, 1));                                     // error: a group has 1 to 32 warps
  kerf::load(cg::tiled_partition<16>(cg::this_thread_block()), values, items);  // error: for fewer lanes
  kerf::load(cg::coalesced_threads(), values, items);                           // error: a group is kerf::this_block()
  kerf::load(cg::this_grid(), values, items);                                   // error: a group is kerf::this_block()
  kerf::block_scan<int> scan(kerf::this_warp(), storage);              // error: leave out the template arguments
  kerf::block_histogram<int> histogram(kerf::warps<2>(0, 1), values);  // error: leave out the template arguments
  kerf::block_window<int> window(kerf::warps(0, 2, 1), values, 1);     // error: leave out the template arguments
}

// Each part has another type, because the compiler refuses a type only once.
__global__ void misuse_parts() {
  int items[2] = {};
  kerf::block_histogram histogram(kerf::array<unsigned>(8));               // error: carve it, and pass the view
  kerf::block_histogram_set set(kerf::histogram_set<float>(2, 8));         // error: carve it, and pass the view
  kerf::block_scan scan(kerf::object<kerf::scan_storage<int>>());          // error: carve it, and pass the view
  kerf::block_select select(kerf::array<unsigned, 8>(8));                  // error: carve it, and pass the view
  kerf::block_rank ranks(kerf::array<unsigned, 16>(8), 2);                 // error: carve it, and pass the view
  kerf::block_window window(kerf::this_warp(), kerf::array<float>(8), 1);  // error: carve it, and pass the view
  kerf::load(kerf::array<int>(8), items);                                  // error: carve it, and pass the view
  kerf::store(items, kerf::array<int, 8>(8));                              // error: carve it, and pass the view
}

struct counted_copies {
  counted_copies() = default;
  __device__ counted_copies(const counted_copies& other) : copies(other.copies + 1) {}
  int copies;
};

__global__ void misuse_tiles(span<int> values, span<const int> fixed, span<float> reals, span<counted_copies> objects,
                             int* pointer) {
  int items[2] = {};
  const int constants[2] = {};
  counted_copies own_objects[2] = {};
  kerf::load(items, values);                                       // error: load takes a range, and then
  kerf::store(values, items);                                      // error: store takes a thread's own
  kerf::load(values, constants);                                   // error: so they cannot be const
  kerf::store(items, fixed);                                       // error: writes to a range that is const
  kerf::load(pointer, items);                                      // error: expected a range
  kerf::load(reals, items);                                        // error: would truncate these floats
  kerf::load(values, items, kerf::fill(0.5));                      // error: would truncate these floats
  kerf::load(values, items, kerf::reverse);                        // error: an option that it does not take
  kerf::store(items, values, kerf::fill(0));                       // error: an option that it does not take
  kerf::load(values, items, kerf::this_warp());                    // error: a group goes first
  kerf::block_histogram histogram(values, kerf::this_warp());      // error: group goes first
  kerf::for_each(values, [](int) {});                              // error: for_each calls f(item, index)
  kerf::for_each(values, [](int&, size_t) {});                     // error: f cannot change the item
  kerf::for_each(pointer, [](int, size_t) {});                     // error: for_each takes a range
  kerf::for_each(kerf::image(pointer, 2, 2), [](int, size_t) {});  // error: for_each takes a range
  kerf::load(objects, own_objects);   // error: load takes a range of a trivially copyable type
  kerf::store(own_objects, objects);  // error: store takes a range of a trivially copyable type
}

__global__ void misuse_weights(span<int> values, span<float> reals, span<int2> pairs) {
  const kerf::block_histogram histogram(values);
  histogram.add_range(values, kerf::weights(reals));                        // error: integer counts would truncate
  histogram.add_range(values, kerf::weights(reals, kerf::fixed_point(1)));  // error: need long long counts
  static_cast<void>(kerf::weights(pairs));                                  // error: weights must be integers or floats
  static_cast<void>(kerf::weights(cuda::std::array<int, 2>{}));             // error: cannot take a temporary owner
}

__global__ void misuse_carry(span<int> values, kerf::grid_carry<int> carry, kerf::grid_carry<float> of_floats) {
  auto [storage, bytes] = kerf::layout(kerf::object<kerf::scan_storage<int>>(), kerf::staging<int>(32)).carve();
  const kerf::block_scan scan(storage);
  static_cast<void>(scan.reduce(1, kerf::carry(of_floats)));                // error: must have the type of its scan
  static_cast<void>(kerf::warp_scan<int>().reduce(1, kerf::carry(carry)));  // error: warp_scan takes no carry
  static_cast<void>(scan.count(true, kerf::carry(carry)));                  // error: an option that it does not take
  static_cast<void>(scan.find(values, 1, kerf::carry(carry)));              // error: an option that it does not take
  static_cast<void>(scan.reduce_range(values, kerf::staged(bytes)));        // error: an option that it does not take
  static_cast<void>(carry.take_tile(kerf::this_block()));                   // error: take_tile takes the block_scan
  scan.inclusive_range(values, values, kerf::prefetch);  // error: kerf::prefetch only with kerf::staged
}

__global__ void takes_int(int /*x*/) {}

void misuse_on_host(const cudaLaunchConfig_t& config) {
  static_cast<void>(kerf::launch(takes_int, config, kerf::layout()));  // error: or kernel, config, layout
  static_cast<void>(kerf::launch(takes_int, config, 1024, 1));         // error: launch takes a layout
  static_cast<void>(kerf::matrix<float, 48>(1, 1));                    // error: must be a power of two
  static_cast<void>(kerf::matrix<float, 2>(1, 1));                     // error: cannot be less than its element's
}
