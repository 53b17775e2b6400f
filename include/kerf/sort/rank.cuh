// The two algorithms of a block_rank: ranking one tile, and the counting sort of a range.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/sort/output.cuh>
#include <kerf/sort/rank_by_counters.cuh>
#include <kerf/sort/rank_by_votes.cuh>

namespace kerf::detail {

/// Ranks a tile whose items have the bins `own`. Collective.
///
/// Votes need the items in striped order. Blocked items get a counter for each thread if the cells have room for that,
/// and are otherwise transposed.
template <bool Striped, class Group, class Scan, class Bin, size_t Size>
KERF_DETAIL_DEVICE auto rank_tile(const Group& group, const Scan& scan, const rank_memory& memory,
                                  own_items<Bin, Size> own) {
  static_assert(Size * max_block_size <= most_tile_count, "kerf: rank takes up to 63 items from each thread");
  constexpr int count = Size;
  detail::check_present(group);
  ranked_items<count> ranked;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < count; ++i) ranked.words[i] = detail::bin_or_none(detail::bin_index(own.data[i]), memory.bins);
  if constexpr (Striped || count == 1) {
    detail::rank_by_votes(group, scan, memory, ranked.words);
  } else if (memory.has_thread_counters) {
    detail::rank_by_counters(group, scan, memory, ranked.words);
  } else {
    detail::rank_blocked_by_votes(group, scan, memory, ranked.words);
  }
  ranked.kept = memory.starts()[memory.bins];
  return ranked;
}

/// Traps unless the outputs can hold any order of the samples `in`, and lie apart from them, from the binner's
/// `edges` and from the cells.
template <class Sample, class Edge, class Index, class Offset, class... Options>
KERF_DETAIL_DEVICE auto checked_sort_output(const rank_memory& memory, span<Sample> in, plane<const Edge> edges,
                                            span<Index> order, span<Offset> offsets, const Options&... options) {
  const run_padding padding = detail::option_or<pad_option>(run_padding{}, options...);
  require(padding.valid(), "kerf: pad_to takes a multiple from 1 to 2147483647\n");
  detail::require(padding.fits<Index>(), "kerf: the order's type cannot hold the filler %lld\n", padding.filler);
  const size_t longest = padding.longest_order(in.size(), memory.bins);
  detail::require(in.size() <= 1 || in.size() - 1 <= detail::largest_index<Index>(),
                  "kerf: the order's type is too narrow for %lld samples\n", in.size());
  detail::require(!padding.looks_like_index<Index>(in.size()),
                  "kerf: in the order's type, the filler %lld equals the index of one of the %lld samples; use a "
                  "wider order\n",
                  padding.filler, in.size());
  detail::require(longest <= smaller<size_t>(detail::largest_index<Offset>(), ~0U),
                  "kerf: an order of %lld is too long for the offsets' type, or for a block_rank\n", longest);
  detail::require(order.size() >= longest, "kerf: the order may need %lld slots, and has %lld\n", longest,
                  order.size());
  detail::require(offsets.size() > memory.bins, "kerf: %lld bins need one more offset than that, and were given %lld\n",
                  memory.bins, offsets.size());
  const auto slots = order.first(longest);
  const auto starts = offsets.first(memory.bins + 1);
  const span cells(memory.cells, memory.thread_counters_at());
  detail::require(detail::lies_apart(in, slots, starts) && detail::lies_apart(slots, starts) &&
                      detail::lies_apart(cells, in, slots, starts),
                  "kerf: the samples, order, offsets and cells of a sort must lie apart\n");
  span<unsigned> tiles = detail::tile_bins_of(options...);
  if constexpr (has_option<tile_bins_option, Options...>) {
    const size_t most_tiles = longest / padding.multiple;
    detail::require(tiles.size() >= most_tiles, "kerf: the order may have %lld tiles, and tile_bins_to holds %lld\n",
                    most_tiles, tiles.size());
    tiles = tiles.first(most_tiles);
    detail::require(detail::lies_apart(tiles, in, slots, starts, cells),
                    "kerf: the tiles' bins must lie apart from the samples, order, offsets and cells of a sort\n");
  }
  detail::require(detail::lies_apart(span(edges.data, edges.cols), slots, starts, tiles, cells),
                  "kerf: the edges must lie apart from the outputs and the cells of a sort\n");
  return sort_output<Index*, Offset>{order.data(), longest, offsets.data(), padding, tiles.data()};
}

template <class Binner>
KERF_DETAIL_DEVICE void check_sort_binner([[maybe_unused]] Binner& binner, [[maybe_unused]] unsigned bins) {
  if constexpr (has_valid<Binner>) detail::require(binner.valid(), "kerf: the binner says that it is not valid\n");
  if constexpr (has_size<Binner>) {
    detail::require(static_cast<size_t>(binner.size()) == bins,
                    "kerf: the binner has %lld bins, and the block_rank has %lld\n", binner.size(), bins);
  }
}

/// A stable counting sort: it counts all samples, scans the counts, and then ranks and writes one tile after another.
/// Nothing has touched the memory since the last barrier. Collective; a barrier on return.
template <class Group, class Scan, class Sample, class Binner, class Output>
KERF_DETAIL_DEVICE void sort_by_tiles(const Group& group, const Scan& scan, const rank_memory& memory, span<Sample> in,
                                      Binner& binner, const Output& out) {
  constexpr int thread_items = 8;
  const unsigned bins = memory.bins;
  const span<unsigned> next = memory.next_slots();
  const block_histogram histogram(group, next, synced);
  histogram.add_range(in, binner, synced);
  out.write_runs(
      group, scan, bins, 0, 1, [&](unsigned bin) { return next[bin]; },
      [&](unsigned bin, unsigned first) { next[bin] = first; });

  const lane_place place = memory.place;
  const tile_count* starts = memory.starts();
  const size_t tile = size_t{memory.threads} * thread_items;
  KERF_DETAIL_NO_UNROLL
  for (size_t first = 0; first < in.size(); first += tile) {
    const auto length = static_cast<int>(smaller(in.size() - first, tile));
    auto own = detail::read_striped<thread_items>(place, &in[first], length, [&](const Sample& x) {
      return detail::bin_or_none(detail::bin_index(binner(x)), bins);
    });
    detail::fill_striped(place, length, own, bins);
    const auto ranked = detail::rank_tile<true>(group, scan, memory, detail::checked_own_items<true>(own.at));
    KERF_DETAIL_UNROLL
    for (int i = 0; i < thread_items; ++i) {
      if (ranked.place(i) >= ranked.kept) continue;
      const unsigned bin = detail::as_index(ranked.bin(i));
      const unsigned slot = out.clamped(next[bin] + detail::as_index(ranked.place(i) - starts[bin]));
      out.set(slot, first + detail::as_index(place.striped_index<thread_items>(i)));
      out.set_tile_bin(slot, bin);
    }
    group.sync();  // `next` has been read, and the order is written
    if (first + tile >= in.size()) return;
    for (unsigned bin = detail::as_index(group.thread_rank()); bin < bins; bin += memory.threads) {
      next[bin] += detail::as_index(starts[bin + 1] - starts[bin]);
    }
  }
  group.sync();
}

}  // namespace kerf::detail
