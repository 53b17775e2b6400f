#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/warp/warp_scan.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

struct greater_of {
  __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};

enum class fault : unsigned char {
  none,
  no_items,
  no_lanes,
  short_output,
  shifted_output,
  own_array,
  shared_items,
  shared_loaded,
  shared_reduced,
  different_ranges
};

__global__ void misuse(fault which, span<int> values) {
  __shared__ kerf::scan_storage<int, 64> storage;
  kerf::block_scan scan(storage);
  int own[4] = {};
  span<int> in = values.first(4);
  span<int> out = in;
  if (which == fault::no_items) values[0] = scan.reduce(1, kerf::op(greater_of{}), kerf::length(0));
  if (which == fault::no_lanes) values[0] = kerf::warp_scan<int>{}.reduce(1, kerf::op(greater_of{}), kerf::length(-1));
  if (which == fault::short_output) out = values.first(3);
  if (which == fault::shifted_output) out = values.subspan(1, 4);
  if (which == fault::own_array) in = own;
  if (which == fault::different_ranges) in = out = values.subspan(threadIdx.x / 32, 4);
  __shared__ int common[4];
  if (which == fault::shared_items) scan.inclusive(common);
  if (which == fault::shared_loaded) kerf::load(values, common);
  if (which == fault::shared_reduced) values[0] = scan.reduce(common);
  scan.inclusive(own);
  scan.inclusive_range(in, out);
}

__global__ void scan_shared_rows(span<int> values) {
  __shared__ kerf::scan_storage<int, 64> storage;
  __shared__ int rows[64][4];
  kerf::load(values, rows[threadIdx.x]);
  kerf::block_scan(storage).inclusive(rows[threadIdx.x]);
  kerf::store(rows[threadIdx.x], values);
}

template <class T>
__global__ void find_in(span<T> items, T k) {
  __shared__ kerf::scan_storage<T> storage;
  static_cast<void>(kerf::block_scan(storage).find(items, k));
}

template <class T>
void expect_find_trap(const std::vector<T>& items, T k) {
  test::device_vector<T> in(items);
  test::expect_trap([&] { return kerf::launch(find_in<T>, 1, 64, kerf::layout(), nullptr, in, k); },
                    "a negative item, or a total that does not fit");
}

__global__ void forget_shared() {
  kerf::scan_storage<int> storage;
  const kerf::block_scan scan(storage);
}

void expect_trap(fault which, const char* message, unsigned threads = 64) {
  test::device_vector<int> values(8);
  test::expect_trap([&] { return kerf::launch(misuse, 1, threads, kerf::layout(), nullptr, which, values); }, message);
}

}  // namespace

TEST_CASE("a block of another size than the storage's traps") {
  expect_trap(fault::none, "is for 64 threads, and the block has 96", 96);
}

TEST_CASE("an output shorter than the input traps") {
  expect_trap(fault::short_output, "a scan of 4 items was given an output of 3");
}

TEST_CASE("an operator with no init and no items traps in a block") { expect_trap(fault::no_items, "no total unless"); }

TEST_CASE("an operator with no init and no items traps in a warp") { expect_trap(fault::no_lanes, "no total unless"); }

TEST_CASE("a thread's own array traps") { expect_trap(fault::own_array, "a thread's own array"); }

TEST_CASE("storage that is not shared traps") {
  test::expect_trap([] { return kerf::launch(forget_shared, 1, 32, kerf::layout(), nullptr); },
                    "a thread's own array or storage");
}

TEST_CASE("an output that partly overlaps the input traps") {
  expect_trap(fault::shifted_output, "or lie apart from it");
}

TEST_CASE("a shared array that is scanned as each thread's own traps") {
  expect_trap(fault::shared_items, "a shared array needs inclusive_range");
}

TEST_CASE("a shared array that is loaded as each thread's own traps") {
  expect_trap(fault::shared_loaded, "the same array as their own items");
}

TEST_CASE("a shared array that is reduced as each thread's own traps") {
  expect_trap(fault::shared_reduced, "the same array as their own items");
}

TEST_CASE("each thread may keep its items in its own part of shared memory") {
  test::device_vector<int> values(std::vector<int>(4 * 64, 1));
  test::run(kerf::launch(scan_shared_rows, 1, 64, kerf::layout(), nullptr, values));
  CHECK(values.to_host().back() == 256);
}

TEST_CASE("find traps on a negative item") {
  std::vector<int> items(901);
  items[0] = items[900] = 5;
  items[1] = -5;
  expect_find_trap(items, 3);
}

TEST_CASE("find traps on a negative float") { expect_find_trap<float>({5, -5, 0, 5}, 3); }
TEST_CASE("find traps on a total that wraps") { expect_find_trap(std::vector<int>(1024, 1 << 30), 5); }

#ifdef KERF_CHECKS
TEST_CASE("ranges that differ between warps trap") {
  expect_trap(fault::different_ranges, "different ranges in different threads");
}
#endif
