// The kernels of a device-wide sort by bin. A pass counts each tile, scans the counts, and scatters each tile. The
// scatter sorts its tile in shared memory first, so that neighbouring lanes write neighbouring slots.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/sort/device_pass.cuh>
#include <kerf/sort/device_tile_output.cuh>

namespace kerf::detail {

inline constexpr int most_scatter_threads = 512;
inline constexpr int count_threads = 256;

/// The items of each thread of a scatter. Small tiles spread a small input over the multiprocessors. Large ones write
/// longer runs, which is what limits the speed of a large input.
inline constexpr int few_scatter_items = 4;
inline constexpr int more_scatter_items = 16;
inline constexpr int most_scatter_items = 32;

/// The first count_source that a kernel can use. Large tiles are only for large inputs, so their kernels have no code
/// for the sources that suit small ones, which would take registers.
__host__ __device__ constexpr count_source first_source(unsigned each) {
  return each == most_scatter_items ? count_source::stripes : count_source::tiles;
}

/// The second array is the `words` of a `sorted_tile`, and the third its `sources`.
template <class Position>
__host__ __device__ auto scatter_layout(bool keyed, unsigned radix, unsigned pitch, unsigned threads, unsigned each) {
  const unsigned size = threads * each;
  return kerf::layout(kerf::object<scan_storage<Position>>(),
                      kerf::array<unsigned, vector_bytes>(keyed ? size * sizeof(Position) / sizeof(unsigned) : size),
                      kerf::array<tile_count>(keyed ? size : 0), kerf::array<Position, vector_bytes>(2 * pitch),
                      kerf::array<unsigned>(rank_plan{radix, threads}.least_cells()));
}

/// The keys of a thread's samples. Loads of small samples stay in flight while `meanwhile` runs.
template <int Count, class Pass, class Meanwhile>
KERF_DETAIL_DEVICE items<unsigned, Count> load_keys(Pass& pass, typename Pass::range in, lane_place place, int length,
                                                    Meanwhile meanwhile) {
  items<unsigned, Count> keys;
  if constexpr (sizeof(typename Pass::sample) <= sizeof(unsigned)) {
    const auto samples = detail::read_striped<Count>(place, in.data(), length, unchanged{});
    meanwhile();
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) keys[i] = pass.key_of(samples[i]);
  } else {
    meanwhile();
    keys = detail::read_striped<Count>(place, in.data(), length, [&](const auto& x) { return pass.key_of(x); });
  }
  detail::fill_striped(place, length, keys, pass.bins);
  return keys;
}

template <class Position>
KERF_DETAIL_DEVICE void prefetch_indices(const Position* indices, int length) {
  constexpr int in_line = line_bytes / sizeof(Position);
  for (int at = thread_rank() * in_line; at < length; at += block_size() * in_line) prefetch_line(indices + at);
}

namespace {

/// A block for each stripe.
template <class Pass>
__global__ __launch_bounds__(count_threads) void count_tiles(Pass pass) {
  assume_flat_block();
  const auto& tables = pass.tables;
  const block_histogram histogram(kerf::array<unsigned>(pass.radix).carve(), synced);
  const auto digit_of = [&](const typename Pass::sample& x) { return pass.digit_of(pass.key_of(x)); };
  const unsigned end = smaller((blockIdx.x + 1) * tables.stripe_tiles, tables.tiles);
  KERF_DETAIL_NO_UNROLL
  for (unsigned tile = blockIdx.x * tables.stripe_tiles; tile < end; ++tile) {
    const auto in = pass.from_tile(tile);
    histogram.add_range(in.first(smaller<size_t>(in.size(), tables.tile_size)), digit_of);
    for (unsigned digit = threadIdx.x; digit < tables.pitch; digit += count_threads) {
      const unsigned total = histogram.total(digit);
      tables.tile_row(tile)[digit] = static_cast<tile_count>(total);
      if (tile + 1 == end && tables.source == count_source::stripes) tables.stripe_row(blockIdx.x)[digit] = total;
    }
  }
}

/// A block for each digit scans its column of the stripes' counts.
template <class Position>
__global__ __launch_bounds__(count_threads) void scan_stripes(count_tables<Position> tables) {
  constexpr unsigned each = 8;
  const block_scan scan(kerf::object<scan_storage<Position, count_threads>>().carve(), synced);
  Position total = 0;
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = 0; first < tables.stripes(); first += each * count_threads) {
    const unsigned own = first + (threadIdx.x * each);
    Position counts[each];
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < each; ++i) {
      counts[i] = own + i < tables.stripes() ? tables.stripe_row(own + i)[blockIdx.x] : 0;
    }
    total = scan.exclusive(counts, kerf::init(total));
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < each; ++i) {
      if (own + i < tables.stripes()) tables.stripe_row(own + i)[blockIdx.x] = counts[i];
    }
  }
  if (threadIdx.x == 0) tables.stripe_row(tables.stripes())[blockIdx.x] = total;
}

/// A block of whole warps for each tile. A pass is `Keyed` if it is one of several.
template <int Count, bool Keyed, class Pass, class Runs>
__global__ __launch_bounds__(most_scatter_threads, KERF_DETAIL_RESIDENT_BLOCKS(2)) void scatter_tiles(
    Pass pass, Runs out, [[maybe_unused]] key_outputs<typename Pass::position> also) {
  using position = typename Pass::position;
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  const auto in = pass.from_tile(blockIdx.x);
  if (in.empty()) return;
  const auto carved = detail::scatter_layout<position>(Keyed, pass.radix, pass.tables.pitch, blockDim.x, Count).carve();
  const block_scan scan(cuda::std::get<0>(carved), synced);
  unsigned* words = cuda::std::get<1>(carved).data();
  tile_count* sources = cuda::std::get<2>(carved).data();
  const auto others = cuda::std::get<3>(carved);
  const block_rank ranker(cuda::std::get<4>(carved), pass.radix, synced);
  const lane_place place = detail::place_in_warp(this_block());
  const auto length = static_cast<int>(smaller<size_t>(in.size(), pass.tables.tile_size));
  const position first = position{blockIdx.x} * pass.tables.tile_size;

  const auto keys = detail::load_keys<Count>(pass, in, place, length,
                                             [&] { detail::count_other_tiles<first_source(Count)>(pass, others); });
  auto digits = keys;
  if constexpr (Keyed) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) {
      words[place.striped_index<Count>(i)] = keys[i];
      digits[i] = pass.digit_of(keys[i]);
    }
  }
  const auto ranked = ranker.rank(digits.at, striped);
  // Fetched any earlier, the indices could be pushed out of L2 again before they are read.
  if (Keyed && pass.indices != nullptr) detail::prefetch_indices(pass.indices + first, length);
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    const unsigned source = detail::as_index(place.striped_index<Count>(i));
    if constexpr (Keyed) {
      sources[ranked.place(i)] = static_cast<tile_count>(source);
    } else {
      words[ranked.place(i)] = (ranked.words[i] << 16) + source;
    }
  }

  // Afterwards, others[digit] leads from a place in the tile to one in the output.
  const position end = out.lay_out(
      this_block(), scan, pass.radix, blockIdx.x, gridDim.x,
      [&](unsigned digit) -> position {
        const position second = others[pass.tables.pitch + digit];
        if (pass.tables.source == count_source::stripes) return second;
        return others[digit] + detail::as_index(ranker.start(digit + 1) - ranker.start(digit)) + second;
      },
      [&](unsigned digit, position start) { others[digit] += start - detail::as_index(ranker.start(digit)); });
  if (Keyed && also.kept != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *also.kept = end;
  __syncthreads();
  const sorted_tile<Count, position> tile = {words, sources, others.data(), place, first, length, ranked.kept};
  if constexpr (Keyed) {
    tile.write_keyed(pass, out, also);
  } else {
    tile.write(out);
  }
}

/// Moves sorted indices to their padded runs.
template <class Position, class Runs>
__global__ __launch_bounds__(count_threads) void pad_runs(const unsigned* keys, const Position* indices,
                                                          span<const Position> starts, Runs out) {
  const size_t size = starts.back();
  const size_t step = size_t{gridDim.x} * count_threads;
  for (size_t first = size_t{blockIdx.x} * count_threads; first < size; first += step) {
    const size_t i = first + threadIdx.x;
    const size_t key = i < size ? keys[i] : starts.size();
    size_t to = 0;
    size_t end = 0;
    if (key + 1 < starts.size()) {
      to = out.offsets[key] + (i - starts[key]);
      out.set(out.within(to++), indices[i]);
      if (i + 1 == starts[key + 1]) end = smaller<size_t>(out.offsets[key + 1], out.capacity);
    }
    out.fill(detail::place_in_warp(this_block()), to, end > to ? static_cast<unsigned>(end - to) : 0);
  }
}

}  // namespace
}  // namespace kerf::detail
