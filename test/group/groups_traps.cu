// Misuse of groups, and of the tiles and weights that they read.
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/tile/for_each.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

template <class... Parameters, class... Arguments>
void expect_trap(const char* message, void (*kernel)(Parameters...), int threads, Arguments... arguments) {
  test::expect_trap([&] { return kerf::launch(kernel, 1, threads, kerf::array<char>(1024), nullptr, arguments...); },
                    message);
}

// Only warp `user` calls.
__global__ void sync_warps(int first, int count, int barrier, int user) {
  const auto group = kerf::warps(first, count, barrier);
  if (kerf::thread_rank() / 32 == user) group.sync();
}

// A load has no barrier that could notice.
__global__ void load_outside_group(span<int> values) {
  int items[1] = {};
  kerf::load(kerf::warps<1>(0, 1), values, items);
  if (items[0] == 1) values[0] = 2;
}

__global__ void scan_with_storage_of_block() {
  __shared__ kerf::scan_storage<int, 64> storage;
  const kerf::block_scan scan(kerf::this_warp(), storage);
}

__global__ void load_aligned(span<int> values, size_t first) {
  int items[4] = {};
  kerf::load(kerf::aligned(values).subspan(first), items);
  values[0] = items[0];
}

__global__ void store_to_shortened(span<int> values, bool to_part) {
  const int items[4] = {};
  auto vectors = kerf::aligned(values);
  span<int>& plain = vectors;
  plain = plain.first(3);
  kerf::store(items, to_part ? vectors.subspan(0) : vectors);
}

enum class call : unsigned char { load, store, for_each };

__global__ void use_own_array(call which, int* out) {
  int own[4] = {out[0], out[0], out[0], out[0]};
  int items[1] = {1};
  if (which == call::load) kerf::load(own, items);
  if (which == call::store) kerf::store(items, own);
  if (which == call::for_each) kerf::for_each(own, [&](int x, size_t /*i*/) { items[0] += x; });
  out[0] = items[0] + own[1];
}

void expect_trap_with_own_array(call which) {
  test::device_vector<int> out{0};
  expect_trap("a thread's own array", use_own_array, 1, which, out.data());
}

__global__ void weigh(kerf::image_view<const int> samples, kerf::image_view<const int> weights, double bound) {
  const kerf::block_histogram histogram(kerf::array<long long>(4).carve());
  histogram.add_range(samples, kerf::weights(weights, kerf::fixed_point(bound)));
}

// The samples are 2 x 3.
void expect_trap_with_weights(const char* message, int rows, int cols, double bound) {
  const test::device_vector<int> values(std::vector<int>(9, 1));
  expect_trap(message, weigh, 32, kerf::image(values.data(), 2, 3), kerf::image(values.data(), rows, cols), bound);
}

#ifdef KERF_CHECKS
__global__ void load_own_part(span<const int> values, bool in_warps) {
  int items[1] = {};
  if (in_warps) {
    kerf::load(kerf::warps<2>(0, 1), values.subspan(threadIdx.x / 32), items);
  } else {
    kerf::load(kerf::this_warp(), values.subspan(threadIdx.x % 2), items);
  }
}

void expect_trap_with_parts(bool in_warps) {
  const test::device_vector<int> values{1, 2};
  expect_trap("different ranges", load_own_part, 64, values.span(), in_warps);
}
#endif

}  // namespace

TEST_CASE("the barrier of __syncthreads traps") { expect_trap("given barrier 0", sync_warps, 32, 0, 1, 0, 0); }

TEST_CASE("a barrier past the last traps") { expect_trap("given barrier 16", sync_warps, 32, 0, 1, 16, 0); }

TEST_CASE("a group with a partial warp traps") {
  expect_trap("2 whole warps from warp 1", sync_warps, 95, 1, 2, 1, -1);
}

TEST_CASE("a group of no warps traps") { expect_trap("0 whole warps", sync_warps, 32, 0, 0, 1, -1); }

TEST_CASE("a group before the first warp traps") { expect_trap("from warp -1", sync_warps, 32, -1, 1, 1, -1); }

TEST_CASE("a thread before its group traps") { expect_trap("that it is not in", sync_warps, 64, 1, 1, 1, 0); }

TEST_CASE("a thread after its group traps, also in a call with no barrier") {
  test::device_vector<int> values{0};
  expect_trap("that it is not in", load_outside_group, 33, values.span());
}

TEST_CASE("storage for another size than the group's traps") {
  expect_trap("is for 64 threads, and the group has 32", scan_with_storage_of_block, 64);
}

TEST_CASE("aligned traps on a range that ends within a vector") {
  test::device_vector<int> values(7);
  expect_trap("was given 28 bytes", load_aligned, 1, values.span(), size_t{0});
}

TEST_CASE("an aligned range that was shortened through a reference traps") {
  test::device_vector<int> values(8);
  expect_trap("assigned one that is not aligned", store_to_shortened, 1, values.span(), false);
}

TEST_CASE("a part of such a range traps") {
  test::device_vector<int> values(8);
  expect_trap("assigned one that is not aligned", store_to_shortened, 1, values.span(), true);
}

TEST_CASE("a part of an aligned range that starts within a vector traps") {
  test::device_vector<int> values(8);
  expect_trap("6 items from 2 on", load_aligned, 1, values.span(), size_t{2});
}

TEST_CASE("load traps on a thread's own array") { expect_trap_with_own_array(call::load); }

TEST_CASE("store traps on a thread's own array") { expect_trap_with_own_array(call::store); }

TEST_CASE("for_each traps on a thread's own array") { expect_trap_with_own_array(call::for_each); }

TEST_CASE("too few rows of weights trap") { expect_trap_with_weights("6 samples were given 3 weights", 1, 3, 9); }

TEST_CASE("too few columns of weights trap") { expect_trap_with_weights("must have one shape", 2, 2, 9); }

TEST_CASE("a negative bound of fixed_point traps") { expect_trap_with_weights("the bound of fixed_point", 2, 3, -1); }

#ifdef KERF_CHECKS
TEST_CASE("ranges that differ between the warps of a group trap") { expect_trap_with_parts(true); }

TEST_CASE("ranges that differ within a warp trap") { expect_trap_with_parts(false); }
#endif
