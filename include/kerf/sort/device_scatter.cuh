// The scatter, which ends each pass of a device-wide sort by bin. A block ranks its tile, sorts it in shared memory,
// and then writes it, so that neighbouring lanes write neighbouring slots.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/sort/device_pass.cuh>
#include <kerf/tile/prefetch.cuh>

namespace kerf::detail {

inline constexpr int scatter_threads = 512;  // at most

/// The items of each thread. Small tiles spread a small input over the multiprocessors. Large ones write longer runs,
/// which is what limits the speed of a large input.
inline constexpr int small_tile_items = 4;
inline constexpr int medium_tile_items = 16;
inline constexpr int large_tile_items = 32;

/// Large tiles are only for large inputs. So their kernels leave out count_source::tiles, which would take registers.
__host__ __device__ constexpr bool needs_chunks(unsigned thread_items) { return thread_items == large_tile_items; }

/// A tile in shared memory. A sample's *source* is its index in the tile.
///
/// In a sort of one pass, `words` has each sample's digit and source, in sorted order. With several passes, `sources`
/// has that order, and the keys stay in `words` as they came, until the indices replace them. That takes six bytes for
/// a sample and not eight, so the tiles can be larger.
template <class Position>
struct scatter_views {
  scan_storage<Position>& scan;
  span<unsigned> words;
  span<tile_count> sources;
  span<Position> counts;  // of the other tiles, in the two rows that `count_other_tiles` sets
  span<unsigned> rank_cells;
};

/// A pass is `keyed` if it is one of several.
template <class Position>
__host__ __device__ auto scatter_layout(bool keyed, unsigned radix, unsigned pitch, unsigned threads,
                                        unsigned thread_items) {
  const unsigned size = threads * thread_items;
  const size_t words = keyed ? size * sizeof(Position) / sizeof(unsigned) : size;  // 64-bit indices take two
  return kerf::layout(kerf::object<scan_storage<Position>>(), kerf::array<unsigned, vector_bytes>(words),
                      kerf::array<tile_count>(keyed ? size : 0), kerf::array<Position, vector_bytes>(2 * pitch),
                      kerf::array<unsigned>(rank_plan{radix, threads}.least_cells()));
}

/// What a pass writes besides indices when there are several passes. Each may be null.
template <class Pass>
struct key_outputs {
  typename Pass::stored_key* keys;
  typename Pass::position* end_mark;     // of the number of samples that are in some bin
  typename Pass::position* start_marks;  // of each bin, raised to the mark of its first place
};

/// Writes a tile that has been sorted in shared memory to its runs in the output.
template <int Count, class Position>
struct sorted_tile {
  unsigned* words;
  const tile_count* sources;
  const Position* shifts;  // for each digit, what to add to a place in the tile to get its slot in the output
  lane_place place;
  Position first;  // the index of the tile's first sample
  int length;
  int kept;

  /// For a sort of one pass.
  template <class Output>
  KERF_DETAIL_DEVICE void write(const Output& out) const {
    const auto slot_of = [&](int at) { return out.clamped(shifts[half_word(words[at], 1)] + detail::as_index(at)); };
    const auto write_one = [&](int at) { out.set(slot_of(at), first + half_word(words[at], 0)); };
    if (warp_end() <= kept) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) write_one(own(i));
    } else {
      KERF_DETAIL_NO_UNROLL
      for (int at = own(0); at < smaller(warp_end(), kept); at += warp_size) write_one(at);
    }
    if (out.tile_bins == nullptr) return;
    KERF_DETAIL_NO_UNROLL
    for (int at = own(0); at < smaller(warp_end(), kept); at += warp_size) {
      out.set_tile_bin(slot_of(at), half_word(words[at], 1));
    }
  }

  /// For one of several passes. Collective.
  template <class Pass, class Output>
  KERF_DETAIL_DEVICE void write_keyed(const Pass& pass, const Output& out, key_outputs<Pass> also) const {
    using stored_key = typename Pass::stored_key;
    const int left = kept - own(0);
    const auto is_kept = [&](int i) { return i * warp_size < left; };
    Position places[Count];
    const auto find_places = [&](auto visit) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) {
        const unsigned key = key_at(own(i));
        places[i] = out.clamped(shifts[pass.digit_of_kept(key)] + detail::as_index(own(i)));
        visit(i, key);
      }
    };
    const auto write_indices = [&](auto index_of) {
      keep_memory_order();  // or the sources stay in registers
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) {
        const Position index = index_of(sources[own(i)]);
        if (is_kept(i)) out.set(places[i], index);
      }
    };

    if (also.start_marks == nullptr) {
      find_places([&](int i, unsigned key) {
        if (is_kept(i)) also.keys[places[i]] = static_cast<stored_key>(key);
      });
    } else {
      // A key that differs from the one before it starts a bin. Lane 0 compares with lane 31's key of the last turn.
      unsigned earlier = place.warp == 0 ? ~0U : key_at(warp_end() - (Count * warp_size) - 1);
      find_places([&](int i, unsigned key) {
        const unsigned before = __shfl_sync(all_lanes, place.lane == warp_size - 1 ? earlier : key,
                                            (place.lane + warp_size - 1) % warp_size);
        earlier = key;
        if (is_kept(i) && also.keys != nullptr) also.keys[places[i]] = static_cast<stored_key>(key);
        if (seldom(key != before && is_kept(i))) atomicMax(also.start_marks + key, detail::mark(places[i]));
      });
    }
    if (pass.indices == nullptr) return write_indices([&](unsigned source) { return first + source; });
    __syncthreads();  // the keys have been read
    load_indices(pass.indices + first);
    write_indices([&](unsigned source) { return reinterpret_cast<const Position*>(words)[source]; });
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE int own(int i) const { return place.striped_index<Count>(i); }
  [[nodiscard]] KERF_DETAIL_DEVICE int warp_end() const { return (place.warp + 1) * warp_size * Count; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned key_at(int at) const { return words[sources[at]]; }

  /// Replaces the keys with the indices at `from`, which is aligned for vectors. A barrier on return.
  KERF_DETAIL_DEVICE void load_indices(const Position* from) const {
    constexpr int width = vector_bytes / sizeof(Position);
    auto* indices = reinterpret_cast<Position*>(words);
    KERF_DETAIL_NO_UNROLL
    for (int at = thread_rank() * width; at + width <= length; at += block_size() * width) {
      if constexpr (copies_in_background<word_of<sizeof(Position) * width>>) {
        detail::start_copy(reinterpret_cast<uint4*>(indices + at), reinterpret_cast<const uint4*>(from + at));
      } else {
        detail::store_words(indices + at, detail::load_words<Position, width>(from + at));
      }
    }
    if (const int at = (length & -width) + thread_rank(); at < length) indices[at] = from[at];
    await_copies();
    __syncthreads();
  }
};

/// The keys of a thread's samples. Loads of small samples stay in flight while `meanwhile` runs.
template <int Count, class Pass, class Meanwhile>
KERF_DETAIL_DEVICE items<unsigned, Count> load_tile_keys(Pass& pass, typename Pass::range in, lane_place place,
                                                         int length, Meanwhile meanwhile) {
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

namespace {

/// A block of whole warps for each tile, with `Count` items in each thread.
template <int Count, bool Keyed, class Pass, class Output>
__global__ __launch_bounds__(scatter_threads, KERF_DETAIL_RESIDENT_BLOCKS(2)) void scatter_tiles(
    Pass pass, Output out, [[maybe_unused]] key_outputs<Pass> also) {
  await_previous_kernel();
  using position = typename Pass::position;
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  // Without this bound, the kernels of one pass spill registers. With it, those of several passes would.
  if constexpr (!Keyed) assume(blockDim.x <= scatter_threads);
  const auto in = pass.from_tile(blockIdx.x);
  if (in.empty()) return;
  const auto shared = detail::scatter_layout<position>(Keyed, pass.radix, pass.tables.pitch, blockDim.x, Count)
                          .template carve<scatter_views<position>>();
  const block_scan scan(shared.scan, synced);
  const block_rank ranker(shared.rank_cells, pass.radix, synced);
  const span<unsigned> words = shared.words;
  const span<position> counts = shared.counts;
  const lane_place place = detail::place_in_warp(this_block());
  const auto length = static_cast<int>(smaller<size_t>(in.size(), pass.tables.tile_size));
  const position first = position{blockIdx.x} * pass.tables.tile_size;

  const auto keys = detail::load_tile_keys<Count>(
      pass, in, place, length, [&] { detail::count_other_tiles<needs_chunks(Count)>(pass, counts); });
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
  if (Keyed && pass.indices != nullptr) {
    detail::prefetch_items(span(pass.indices + first, as_index(length)), 0, as_index(length), threadIdx.x, blockDim.x);
  }
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    const unsigned source = detail::as_index(place.striped_index<Count>(i));
    if constexpr (Keyed) {
      shared.sources[ranked.place(i)] = static_cast<tile_count>(source);
    } else {
      words[ranked.place(i)] = (ranked.words[i] << 16) + source;
    }
  }

  // Find where each digit's run starts in the output. Row 0 of the counts then becomes the `shifts` of a sorted_tile.
  const auto total_of = [&](unsigned digit) -> position {
    const position later_or_all = counts[pass.tables.pitch + digit];
    if (pass.tables.source == count_source::chunks) return later_or_all;
    return counts[digit] + detail::as_index(ranker.start(digit + 1) - ranker.start(digit)) + later_or_all;
  };
  const auto set_shift = [&](unsigned digit, position start) {
    counts[digit] += start - detail::as_index(ranker.start(digit));
  };
  if constexpr (Keyed) {
    const position end = detail::scan_runs(this_block(), scan, pass.radix, {}, total_of,
                                           [&](unsigned digit, position /*total*/, position start) {
                                             if (digit < pass.radix) set_shift(digit, start);
                                           });
    if (also.end_mark != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *also.end_mark = detail::mark(end);
  } else {
    out.write_runs(this_block(), scan, pass.radix, blockIdx.x, gridDim.x, total_of, set_shift);
  }
  __syncthreads();  // the sorted tile and the shifts are written
  const sorted_tile<Count, position> tile = {words.data(), shared.sources.data(), counts.data(), place, first, length,
                                             ranked.kept};
  if constexpr (Keyed) {
    tile.write_keyed(pass, out, also);
  } else {
    tile.write(out);
  }
}

}  // namespace
}  // namespace kerf::detail
