// Every collective works in every kind of group, while other groups of the block work at their own pace or have left.
#include <algorithm>
#include <functional>
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/block/block_window.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/tile/for_each.cuh>

#include "support/cooperative.cuh"
#include "support/packed_map.cuh"
#include "support/support.cuh"

namespace {

namespace cg = cooperative_groups;
using cuda::std::span;
using words = std::vector<unsigned>;

constexpr int items_each = 4;
constexpr int bins = 37;
constexpr int radius = 5;
constexpr unsigned start = 0x00070009;
constexpr unsigned unwritten = 0xa5a5a5a5;

// Each group has a row of results for each call.
enum result : unsigned char { summed, composed, counted, tile, range, visited, histogram, window, totals, results };

struct job {
  span<const unsigned> in;  // `size` items for each group
  span<unsigned> out;       // `results` rows of `size` items for each group
  size_t size;
  unsigned threshold;
};

__host__ __device__ constexpr auto plan_of_group() {
  return kerf::layout(kerf::object<kerf::scan_storage<unsigned>>(), kerf::array<unsigned>(4 * bins),
                      kerf::array<unsigned>(kerf::window_cells<unsigned>(radius)));
}

constexpr size_t group_bytes = (plan_of_group().bytes() + 15) / 16 * 16;

__host__ __device__ constexpr auto plan(int groups) { return kerf::array<cuda::std::byte, 16>(groups * group_bytes); }

struct low_bits {
  __host__ __device__ unsigned operator()(unsigned x) const { return x % 64; }
};

// The groups of a block make different numbers of rounds, so a barrier that reached beyond one could not complete.
template <class Group>
__device__ void work(const Group& group, int index, const job& given) {
  const auto in = given.in.subspan(index * given.size, given.size);
  const auto row = [&](result which) {
    return given.out.subspan(((index * results) + which) * given.size, given.size);
  };
  auto [storage, cells, window_cells] = plan_of_group().carve(plan(index + 1).carve().subspan(index * group_bytes));
  const auto rank = static_cast<size_t>(group.thread_rank());
  for (int round = 0; round <= index % 3; ++round) {
    if ((kerf::thread_rank() / 32 + round) % 2 == 0) __nanosleep(2000);
    const kerf::block_scan scan(group, storage);
    const auto sums = scan.exclusive(in[rank]);
    row(summed)[rank] = sums.value;
    row(composed)[rank] = scan.inclusive(in[rank], kerf::op(test::compose_packed{}), kerf::init(start)).value;
    const auto odd = scan.count(in[rank] % 2 == 1);
    row(counted)[rank] = static_cast<unsigned>(odd.before);

    unsigned items[items_each] = {};
    const int loaded = kerf::load(group, in, items);
    scan.inclusive(items, kerf::length(loaded));
    kerf::store(group, items, row(tile));

    const unsigned scanned = scan.inclusive_range(in, row(range));
    const unsigned reduced = scan.reduce_range(in);
    const auto found = scan.find(in, given.threshold, kerf::transform(low_bits{}));
    const auto visits = row(visited);
    kerf::for_each(group, in, [&](unsigned item, size_t i) { visits[i] = ~item; });

    kerf::block_histogram counter(group, cells, bins);
    counter.add_range(in, low_bits{});
    counter.add(rank);
    const auto counts = counter.counts();
    for (size_t bin = rank; bin < bins; bin += group.num_threads()) row(histogram)[bin] = counts[bin];
    counter.clear();

    const kerf::block_window windows(group, window_cells, radius);
    windows.reduce_range(in, row(window));

    if (rank + 1 == static_cast<size_t>(group.num_threads())) {
      const unsigned all[] = {sums.total,
                              static_cast<unsigned>(odd.total),
                              static_cast<unsigned>(loaded),
                              scanned,
                              reduced,
                              static_cast<unsigned>(found.index),
                              found.before};
      for (size_t i = 0; i < sizeof all / sizeof(unsigned); ++i) row(totals)[i] = all[i];
    }
  }
}

std::vector<words> expected_of(const words& in, size_t threads, unsigned threshold) {
  std::vector<words> rows(results);
  const words sums = test::running_totals(in, 0U, std::plus<>{});
  const size_t loaded = std::min(in.size(), threads * items_each);
  rows[summed] = test::slice(sums, 0, threads);
  rows[composed] = test::slice(test::running_totals(in, start, test::compose_packed{}), 1, threads);
  const words odd = test::running_totals(in, 0U, [](unsigned before, unsigned x) { return before + (x % 2); });
  rows[counted] = test::slice(odd, 0, threads);
  rows[tile] = test::slice(sums, 1, loaded);
  rows[range] = test::slice(sums, 1, in.size());
  rows[histogram].resize(bins);
  for (size_t i = 0; i < in.size(); ++i) {
    rows[visited].push_back(~in[i]);
    if (in[i] % 64 < bins) ++rows[histogram][in[i] % 64];
    if (i < threads && i < bins) ++rows[histogram][i];
    rows[window].push_back(sums[std::min(i + radius + 1, in.size())] - sums[i - std::min<size_t>(i, radius)]);
  }
  unsigned index = 0;
  unsigned before = 0;
  while (index < in.size() && before + (in[index] % 64) <= threshold) before += in[index++] % 64;
  rows[totals] = {sums[threads], odd[threads], static_cast<unsigned>(loaded), sums.back(), sums.back(), index, before};
  for (words& row : rows) row.resize(in.size(), unwritten);
  return rows;
}

// `sizes` has the threads of each group. The ranges of neighbouring groups touch, at odd addresses.
void check_groups(void (*kernel)(job), dim3 block, const std::vector<size_t>& sizes) {
  auto engine = test::random_engine(block.x);
  const size_t most = std::max<size_t>(*std::max_element(sizes.begin(), sizes.end()), bins);
  for (const size_t size : {(2 * most) + 1, (17 * most) + 2}) {
    const words values = test::random_values(engine, sizes.size() * size, 0U, ~0U);
    const test::device_vector<unsigned> in(values);
    test::device_vector<unsigned> out(values.size() * results);
    const auto threshold = static_cast<unsigned>(size * 20);
    test::run(kerf::launch(kernel, 1, block, plan(static_cast<int>(sizes.size())), nullptr,
                           job{in.span(), out.span(), size, threshold}));
    const words got = out.to_host();
    for (size_t group = 0; group < sizes.size(); ++group) {
      const auto expected = expected_of(test::slice(values, group * size, size), sizes[group], threshold);
      for (size_t call = 0; call < results; ++call) {
        INFO("group ", group, " of ", sizes[group], " threads, ", size, " items, result ", call);
        CHECK(test::first_difference(test::slice(got, ((group * results) + call) * size, size), expected[call]) == "");
      }
    }
  }
}

__global__ void __launch_bounds__(256) in_thread_block(job given) { work(cg::this_thread_block(), 0, given); }

// The first warp leaves at once, unless it is the only one.
__global__ void __launch_bounds__(256) in_each_warp(job given) {
  const int index = (kerf::thread_rank() / 32) - (kerf::block_size() > 32 ? 1 : 0);
  if (index >= 0) work(kerf::this_warp(), index, given);
}

// Warps 1 to 3 and 4 to 6 are two groups. The others leave at once.
__global__ void __launch_bounds__(256) in_three_warps(job given) {
  const auto early = kerf::warps<3>(1, 1);
  const auto late = kerf::warps<3>(4, 15);
  const int warp = kerf::thread_rank() / 32;
  if (warp >= 1 && warp < 7) work(warp < 4 ? early : late, warp < 4 ? 0 : 1, given);
}

// Groups of 1, 2, 5 and 9 warps, which each scan by another method.
__global__ void __launch_bounds__(576) in_counted_warps(job given) {
  const int firsts[] = {0, 1, 3, 8, 17};
  const int warp = kerf::thread_rank() / 32;
  if (warp >= firsts[4]) return;
  int index = 0;
  while (warp >= firsts[index + 1]) ++index;
  work(kerf::warps(firsts[index], firsts[index + 1] - firsts[index], index + 1), index, given);
}

template <unsigned Size>
__host__ __device__ constexpr auto plan_of_tiles() {
  return kerf::layout(kerf::array<kerf::scan_storage<unsigned, Size>>(3), kerf::array<unsigned>(3 * 64));
}

// Three tiles of the block, with storage for a fixed size, each scan their own part of `values` in place.
template <unsigned Size>
__global__ void __launch_bounds__(256) in_tiles(span<unsigned> values, size_t size) {
  const cg::thread_block_tile<Size> group = cg::tiled_partition<Size>(cg::this_thread_block());
  const size_t index = group.meta_group_rank();
  auto [storages, all_cells] = plan_of_tiles<Size>().carve();
  const auto own = values.subspan(index * size, size);
  const kerf::block_scan scan(group, storages[index]);
  kerf::block_histogram counter(group, all_cells.subspan(index * 64, 64));
  for (size_t round = 0; round <= index; ++round) {
    counter.add_range(own, low_bits{});
    unsigned items[items_each] = {};
    kerf::load(group, own, items);
    scan.inclusive(items, kerf::init(counter.total(0)));
    kerf::store(group, items, own);
  }
}

template <unsigned Size>
void check_tiles() {
  constexpr size_t size = (items_each * Size) - 3;
  auto engine = test::random_engine(Size);
  words expected = test::random_values(engine, 3 * size, 0U, ~0U);
  test::device_vector<unsigned> values(expected);
  test::run(kerf::launch(in_tiles<Size>, 1, 3 * Size, plan_of_tiles<Size>(), nullptr, values, size));
  for (size_t index = 0; index < 3; ++index) {
    unsigned* own = &expected[index * size];
    unsigned zeros = 0;
    for (size_t round = 0; round <= index; ++round) {
      for (size_t i = 0; i < size; ++i) zeros += own[i] % 64 == 0 ? 1 : 0;
      for (size_t i = 0; i < size; ++i) own[i] += i == 0 ? zeros : own[i - 1];
    }
  }
  CHECK(test::first_difference(values.to_host(), expected) == "");
}

// So many that the lanes transpose them, also in shared memory.
constexpr unsigned long_share = 32;

__host__ __device__ constexpr auto plan_of_warp() {
  return kerf::layout(kerf::object<kerf::scan_storage<unsigned, 32>>(),
                      kerf::array<unsigned, 16>(1 + (32 * long_share)));
}

// The range is misaligned, so the lanes move each other's items. The kernel has no barrier of its own.
__global__ void mix_with_own_accesses(span<unsigned> out) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  auto [storage, cells] = plan_of_warp().carve();
  const kerf::block_scan scan(warp, storage);
  const auto shared = cells.subspan(1);
  const auto own = shared.subspan(warp.thread_rank() * long_share, long_share);
  for (unsigned i = 0; i < long_share; ++i) own[i] = (warp.thread_rank() * long_share) + i;
  unsigned items[long_share] = {};
  kerf::load(warp, shared, items);
  for (unsigned& item : items) item *= 3;
  kerf::store(warp, items, shared);
  unsigned sum = 0;
  for (const unsigned item : own) sum += item;
  sum += scan.reduce_range(shared);
  for (unsigned& item : own) item = 0;
  out[warp.thread_rank()] = sum;
}

__device__ unsigned rank_sum(kerf::block_scan<unsigned>& scan, kerf::block_histogram<unsigned>& counter) {
  counter.add(kerf::thread_rank() % 2);
  const unsigned ranks = scan.reduce(static_cast<unsigned>(kerf::thread_rank()));
  return ranks + counter.counts()[1];
}

__host__ __device__ constexpr auto plan_of_block() {
  return kerf::layout(kerf::object<kerf::scan_storage<unsigned>>(), kerf::array<unsigned>(2));
}

__global__ void pass_by_reference(span<unsigned> out) {
  auto [storage, cells] = plan_of_block().carve();
  kerf::block_scan scan(kerf::this_block(), storage);
  kerf::block_histogram counter(cg::this_thread_block(), cells);
  out[kerf::thread_rank()] = rank_sum(scan, counter);
}

}  // namespace

TEST_SUITE("races") {
  TEST_CASE("a cooperative thread_block is the whole block") { check_groups(in_thread_block, dim3(5, 7, 2), {70}); }

  TEST_CASE("each warp is a group, also a partial one") {
    check_groups(in_each_warp, dim3(7, 5, 3), {32, 32, 9});
    check_groups(in_each_warp, 1, {1});
  }

  TEST_CASE("two groups of three warps work side by side, and wait for no thread that has left") {
    check_groups(in_three_warps, dim3(23, 10), {96, 96});
  }

  TEST_CASE("groups whose sizes are chosen at run time work side by side") {
    check_groups(in_counted_warps, 576, {32, 64, 160, 288});
  }

  TEST_CASE("a thread_block_tile of one warp is a group") { check_tiles<32>(); }

  TEST_CASE("a thread needs no barrier between a tile's calls and its own accesses to its items") {
    test::device_vector<unsigned> out(32);
    test::run(kerf::launch(mix_with_own_accesses, 1, 32, plan_of_warp(), nullptr, out));
    words expected(32, 0);
    for (unsigned i = 0; i < 32 * long_share; ++i) {
      for (unsigned thread = 0; thread < 32; ++thread) expected[thread] += (thread == i / long_share ? 2 : 1) * 3 * i;
    }
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }

  // Such a tile waits by atomics in shared memory, and not at a barrier of the hardware.
  TEST_CASE("a thread_block_tile of several warps is a group") {
    // On older chips it also needs a block_tile_memory, which the emulator does not have.
    cudaFuncAttributes compiled{};
    REQUIRE(cudaFuncGetAttributes(&compiled, in_tiles<64>) == cudaSuccess);
    if (compiled.ptxVersion >= 80) check_tiles<64>();
  }
}

TEST_CASE("objects that are made for the whole block by name have the types that need no group") {
  test::device_vector<unsigned> out(41);
  test::run(kerf::launch(pass_by_reference, 1, 41, plan_of_block(), nullptr, out));
  CHECK(test::first_difference(out.to_host(), words(41, (41 * 40 / 2) + 20)) == "");
}
