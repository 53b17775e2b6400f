// Every call that kerf offers inside a kernel, once. It includes no host header, so that NVRTC can compile it too.
#pragma once

#include <kerf/kerf.cuh>

namespace toolchain {

constexpr int threads = 64;
constexpr int bins = 8;
constexpr int radius = 1;

struct maximum {
  __host__ __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};

/// It converts to and from float. If a compiler took it for a narrow float, a sum of these in int would not compile.
struct wrapped_integer {
  unsigned short bits;
  __host__ __device__ wrapped_integer(unsigned short value) : bits(value) {}
  __host__ __device__ operator unsigned short() const { return bits; }
};

struct wrap {
  __host__ __device__ wrapped_integer operator()(int x) const { return static_cast<unsigned short>(x); }
};

static_assert(kerf::layout(kerf::array<char>(1), kerf::object<int>()).offset(1) == sizeof(int));

// A program may choose between these at run time.
static_assert(cuda::std::is_same_v<decltype(kerf::length(1)), decltype(kerf::length(1U))>);
__host__ __device__ inline int add(int a, int b) { return a + b; }
static_assert(cuda::std::is_copy_assignable_v<decltype(kerf::op(add))>);

/// What the last thread gets from each call.
struct answers {
  int inclusive, exclusive, items, reduce, count, find, range, warp, claim, window, matrix;
  int loaded, stored, visited, range_total, running, of_warps, weighted, in_set;
  unsigned flushed[bins];
};

__host__ __device__ inline auto plan() {
  return kerf::layout(kerf::array<int>(threads), kerf::array<int, 32>(threads), kerf::matrix<int, 128>(2, threads),
                      kerf::overlay(kerf::object<kerf::scan_storage<int>>(),
                                    kerf::array<unsigned>(kerf::histogram_cells<unsigned>(bins)),
                                    kerf::array<int>(kerf::window_cells<int>(radius))));
}

/// The calls on groups and tiles, each on the second warp alone.
__device__ inline void call_in_group(cuda::std::span<const int> values, cuda::std::span<int> shared,
                                     kerf::scan_storage<int>& storage, cuda::std::span<unsigned> counters,
                                     answers& got) {
  const auto second = kerf::warps<1>(1, 1);
  const kerf::block_scan scan(second, storage);
  got.of_warps = scan.inclusive(scan.previous(1, 1), kerf::heads(second.thread_rank() == 0)).value;
  got.range_total = scan.reduce_range(values, kerf::transform(wrap{}));
  scan.inclusive_range(values, shared);
  got.running = shared[10];

  int items[4];
  got.loaded = kerf::load(second, values.subspan(1), items, kerf::fill(-1));
  second.sync();
  const auto vectors = kerf::aligned(shared).subspan(0);
  if (kerf::is_aligned(vectors)) kerf::store(kerf::this_warp(), items, vectors);
  second.sync();
  got.stored = shared[62] + shared[63];

  int own = 0;
  kerf::for_each(second, values, [&](int item, cuda::std::size_t index) { own += item + static_cast<int>(index); });
  got.visited = scan.reduce(own, kerf::op(add));

  const kerf::block_histogram histogram(kerf::warps(1, 1, 1), counters, bins);
  histogram.add_range(values, kerf::even_bins(0, threads, bins), kerf::weights(values));
  got.weighted = static_cast<int>(histogram.total(0));

  const kerf::block_histogram_set set(second,
                                      kerf::histogram_set<int, 2>(32, 1).carve(cuda::std::as_writable_bytes(counters)));
  set.add(31, 0, 1, 2);
  set.flush_to(shared);
  got.in_set = shared[62] + set.totals(31, 0)[1];
}

__host__ __device__ inline auto steps_plan(int stages) {
  const auto stage = kerf::layout(kerf::swizzled<int, 32>(8, 8), kerf::object<int>());
  return kerf::phases(kerf::repeat(stages, stage), kerf::padded<int>(2, 32));
}

__host__ __device__ inline auto ring_plan(int stages) {
  return kerf::guarded(kerf::layout(steps_plan(stages), kerf::layout(kerf::object<int>(), kerf::array<int>(1))));
}

struct ring_views {
  kerf::view_of<decltype(steps_plan(0))> steps;
  struct {
    const int& flag;
    cuda::std::span<int> spare;
  } rest;
};

/// Passes a thread's rank through every kind of part, and gives `63 - rank`.
__device__ inline int pass_through_parts(int stages) {
  const int rank = kerf::thread_rank();
  int value = 0;
  {
    const auto [steps, rest] = ring_plan(stages).carve();
    const auto [tile, flag] = steps.enter<0>()[stages - 1];
    tile(rank / 8, rank % 8) = rank;
    __syncthreads();
    value = kerf::remote(tile, 0)(7 - (rank / 8), rank % 8);
  }
  const auto views = ring_plan(stages).carve<ring_views>();
  const auto rows = views.steps.enter<1>();
  rows(rank / 32, rank % 32) = value;
  __syncthreads();
  return rows(rank / 32, (rank % 32) ^ 7);
}

__host__ __device__ inline auto grid_plan() {
  return kerf::layout(kerf::object<kerf::scan_storage<int, threads>>(), kerf::staging<int>(threads));
}

/// Each of two blocks scans half of the values.
__device__ inline void scan_grid(cuda::std::span<const int> values, cuda::std::span<int> out,
                                 kerf::grid_carry<int> carry) {
  auto [storage, staging] = grid_plan().carve();
  const kerf::block_scan scan(storage);
  const auto first = carry.take_tile(scan) * (threads / 2);
  scan.inclusive_range(values.subspan(first, threads / 2), out.subspan(first), kerf::carry(carry),
                       kerf::staged(staging));
}

/// Sets `indices` and `best` from the smallest values.
__device__ inline void select_smallest(cuda::std::span<const int> values, cuda::std::span<int> indices,
                                       cuda::std::span<int> best) {
  __shared__ unsigned cells[kerf::select_cells(2)];
  const kerf::block_select select(cells);
  select.top_k(values, indices, kerf::smallest, kerf::best_first, kerf::values_to(best));
  // The same winners again, from registers.
  const auto rank = static_cast<unsigned>(kerf::thread_rank());
  const int own[] = {rank < values.size() ? values[rank] : 0};
  const auto winner = select.top_k(own, 2, kerf::smallest, kerf::best_first, kerf::length(values.size()));
  const int least = kerf::warp_select<2>().best(winner.value, kerf::smallest).value;
  if (rank < 2 && (least != best[0] || winner.index != indices[rank])) indices[rank] = -1;
}

struct remainder {
  int divisor;
  __host__ __device__ int operator()(int x) const { return x % divisor; }
};

/// Sorts `values` by their remainders, and then sets `order[0]` from the last thread's rank of two items.
__device__ inline void sort_by_remainder(cuda::std::span<const int> values, cuda::std::span<int> order,
                                         cuda::std::span<int> offsets) {
  const auto count = offsets.size() - 1;
  const kerf::block_rank ranker(kerf::array<unsigned>(kerf::rank_cells(count, kerf::block_size())).carve(), count);
  __shared__ int tile_bins[16];
  ranker.sort_range(values, remainder{static_cast<int>(count)}, order, offsets, kerf::pad_to(2, -1),
                    kerf::tile_bins_to(tile_bins));
  const int own[2] = {1, 0};
  const int places = ranker.rank(own).place(1) + ranker.rank(own, kerf::striped).place(0) + ranker.start(1);
  if (kerf::thread_rank() == kerf::block_size() - 1) order[0] = places;
}

/// Sets `out` from `values`, which has an item for each thread.
__device__ inline void call_everything(cuda::std::span<const int> values, answers& out) {
  auto [running, windows, matrix, in_turn] = plan().carve();
  auto [storage, counters, cells] = in_turn;
  const int rank = kerf::thread_rank();
  const int mine = values[rank];
  matrix(1, rank) = mine;
  answers got{};

  const kerf::block_scan scan(storage);
  int items[2] = {mine, mine};
  got.inclusive = scan.inclusive(mine).value;
  got.exclusive = scan.exclusive(mine, kerf::op(maximum{}), kerf::init(0)).value;
  got.items = scan.inclusive(items, kerf::reverse);
  got.reduce = scan.reduce(mine, kerf::length(10));
  got.count = scan.count(mine % 2 == 1).before;
  got.find = static_cast<int>(scan.find(values, 5).index);
  scan.exclusive_range(values, running);
  got.range = running[rank];
  got.warp = kerf::warp_scan<int, 4>{}.inclusive(mine).value;
  got.matrix = kerf::view_as<const int>(cuda::std::as_bytes(kerf::row(matrix, 1)))[2];

  kerf::block_histogram histogram(counters, bins);
  const auto& adder = histogram;
  adder.add_range(values, kerf::even_bins(0, threads, bins));
  adder.add(0, 2);
  adder.flush_to(out.flushed);
  histogram.clear();
  histogram.add(1);
  const auto counts = histogram.counts();
  if (rank == kerf::block_size() - 1) got.claim = static_cast<int>(adder.claim(1) + counts[0]);

  const kerf::block_window window(cells, radius);
  window.reduce_range(values, windows, kerf::border::mirror);
  got.window = windows[rank];

  if (rank >= 32) call_in_group(values, running, storage, counters, got);
  if (rank != kerf::block_size() - 1) return;
  for (int bin = 0; bin < bins; ++bin) got.flushed[bin] = out.flushed[bin];
  out = got;
}

}  // namespace toolchain
