// Ranks a tile in striped order, with a counter for each warp and bin. A vote on each bit of the bins tells a lane
// which others have its bin (the warp-level multisplit of Ashkiani and others). The votes take as long for any data.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/registers.cuh>
#include <kerf/arch/shuffles.cuh>
#include <kerf/sort/rank_memory.cuh>
#include <kerf/tile/striped.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace kerf::detail {

/// Keeps in `peers` the lanes whose bins agree with this one's in `Bits` bits from `First` on. `ones` is ~0U, in a
/// value that the compiler cannot fold.
template <int First, int Bits, int Count>
KERF_DETAIL_DEVICE void vote_on_bits(const unsigned* bins, unsigned ones, unsigned (&peers)[Count]) {
  // The assembler tests several bits of a byte with one instruction, R2P. In CUDA 12.4 to 13.0 it can then stop with
  // "Register allocation failed", if bit 6 is among them. So the bits are first shifted to places 0 to 3.
  static_assert(Bits <= 4);
  constexpr int shift = Bits == 1 ? 0 : First % 8;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    const unsigned word = shift == 0 ? bins[i] : kept_in_register(bins[i] >> shift);
    const auto agree = [&](int bit) {
      return bit < Bits ? lanes_that_agree(word, 1U << (First - shift + bit), ones) : all_lanes;
    };
    KERF_DETAIL_UNROLL
    for (int bit = 0; bit < Bits; bit += 2) {
      const unsigned lanes = agree(bit);
      peers[i] = and_of(peers[i], lanes, agree(bit + 1));
    }
  }
}

/// The same for all the bits of `highest`, or a few more: a branch for each would cost more than the votes it saves.
template <int Count>
KERF_DETAIL_DEVICE void find_peers(const unsigned* bins, unsigned highest, unsigned ones, unsigned (&peers)[Count]) {
  detail::vote_on_bits<0, 4>(bins, ones, peers);
  if (highest >> 5 != 0) {
    detail::vote_on_bits<4, 4>(bins, ones, peers);
    if (highest >> 8 == 0) return;
    detail::vote_on_bits<8, 2>(bins, ones, peers);
    KERF_DETAIL_NO_UNROLL
    for (unsigned mask = 1U << 10; mask <= highest; mask *= 2) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) peers[i] &= lanes_that_agree(bins[i], mask, ones);
    }
  } else if (highest >> 4 != 0) {
    detail::vote_on_bits<4, 1>(bins, ones, peers);
  }
}

/// Counts items `First` onwards in the warp's `row`. The high half of each word gets the number of the warp's earlier
/// items that have its bin. `highest` is the highest bin that can occur.
template <int First, int Count>
KERF_DETAIL_DEVICE void count_in_warp(lane_place place, tile_count* row, unsigned highest, unsigned ones,
                                      items<unsigned, Count>& words) {
  constexpr int batch = smaller(Count - First, 4);  // items whose votes overlap
  unsigned peers[batch];
  KERF_DETAIL_UNROLL
  for (int i = 0; i < batch; ++i) peers[i] = all_lanes >> (warp_size - place.lanes);
  detail::find_peers(&words[First], highest, ones, peers);
  const unsigned earlier_lanes = kept_in_register(~(all_lanes << place.lane));
  const unsigned later_lanes = kept_in_register(~1U << place.lane);
  KERF_DETAIL_UNROLL
  for (int i = 0; i < batch; ++i) {
    tile_count& counter = row[words[First + i]];
    const unsigned before = counter + detail::as_index(__popc(peers[i] & earlier_lanes));
    __syncwarp();  // all peers read the counter before the last one writes it
    if ((peers[i] & later_lanes) == 0) counter = static_cast<tile_count>(before + 1);
    __syncwarp();
    words[First + i] += before << 16;
  }
  if constexpr (First + batch < Count) detail::count_in_warp<First + batch>(place, row, highest, ones, words);
}

/// The same for all items of a whole warp whose bins are below 32. Lane b counts bin b in a register, so it turns the
/// votes into the lanes that have that bin. That takes one instruction for each vote, and no shared memory.
template <int Count>
KERF_DETAIL_DEVICE void count_in_lanes(unsigned lane, tile_count* row, items<unsigned, Count>& words) {
  constexpr int bits = bit_length(warp_size - 1U);
  unsigned flips[bits];
  KERF_DETAIL_UNROLL
  for (int bit = 0; bit < bits; ++bit) flips[bit] = kept_in_register((lane >> bit & 1) - 1);
  const unsigned earlier_lanes = kept_in_register(~(all_lanes << lane));
  unsigned count = 0;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    unsigned members = all_lanes;
    KERF_DETAIL_UNROLL
    for (int bit = 0; bit < bits; ++bit) members &= lanes_with_bit(words[i], 1U << bit) ^ flips[bit];
    const auto bin = static_cast<int>(words[i]);
    const unsigned peers = __shfl_sync(all_lanes, members, bin);
    words[i] += __shfl_sync(all_lanes, count, bin) + (detail::as_index(__popc(peers & earlier_lanes)) << 16);
    count += detail::as_index(__popc(members)) << 16;
  }
  row[lane] = static_cast<tile_count>(count >> 16);
}

/// Replaces each warp's counts in one `column` of the rows with the places of its first items, and sets the bins'
/// starts. `start_of(items)` is a collective call that gives the first place of the column.
template <class Start>
KERF_DETAIL_DEVICE void scan_column(const rank_memory& memory, unsigned column, Start start_of) {
  const auto plus = [](uint4 a, uint4 b) { return uint4{a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; };
  const unsigned pitch = memory.row_cells() / cells_in_vector;
  uint4* starts = reinterpret_cast<uint4*>(memory.starts()) + column;
  uint4* counters = starts + pitch;  // of warp 0
  uint4 sums = {};
  if (column < memory.columns()) {
    KERF_DETAIL_UNROLL_IF(true, 4)
    for (unsigned warp = 0; warp < memory.warps(); ++warp) sums = plus(sums, counters[warp * pitch]);
  }
  const unsigned both = sums.x + sums.y + sums.z + sums.w;
  unsigned start = start_of((both & most_tile_count) + (both >> 16));
  if (column >= memory.columns()) return;
  // Turns the totals of two bins into their first places.
  const auto advance = [&](unsigned pair) {
    const unsigned firsts = (start * 0x10001U) + (pair << 16);
    start += (pair & most_tile_count) + (pair >> 16);
    return firsts;
  };
  uint4 places = {advance(sums.x), advance(sums.y), advance(sums.z), advance(sums.w)};
  *starts = places;
  if (both == 0) return;  // the column of the items in no bin is usually empty
  KERF_DETAIL_UNROLL_IF(true, 4)
  for (unsigned warp = 0; warp < memory.warps(); ++warp) {
    const uint4 counts = counters[warp * pitch];
    counters[warp * pitch] = places;
    places = plus(places, counts);
  }
}

/// The same for all columns, of a tile of `size`. Collective.
template <class Scan>
KERF_DETAIL_DEVICE void scan_columns(const Scan& scan, unsigned rank, const rank_memory& memory, unsigned size) {
  const unsigned busy = round_up<unsigned>(memory.columns(), warp_size);
  if (busy <= smaller(2U * warp_size, memory.threads)) {
    // One or two warps scan the columns with no barrier between them. The first counts up from the start of the tile,
    // and the second back from its end.
    if (rank >= busy) return;
    detail::scan_column(memory, rank, [&](unsigned count) KERF_DETAIL_LONG_LAMBDA {
      const auto scanned = warp_scan<unsigned>{}.exclusive(count);
      return scanned.value + (rank < warp_size ? 0 : size - scanned.total);
    });
    return;
  }
  unsigned done = 0;
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = 0; first < memory.columns(); first += memory.threads) {
    detail::scan_column(memory, first + rank, [&](unsigned count) KERF_DETAIL_LONG_LAMBDA {
      const auto scanned = scan.exclusive(count, kerf::init(done));
      done = scanned.total;
      return scanned.value;
    });
  }
}

/// Each of `words` holds a bin, in striped order, and gets its place in the high half. Collective. Outside the two
/// barriers a warp touches only its own row, so the next call needs no barrier before it.
template <int Count, class Group, class Scan>
KERF_DETAIL_DEVICE void rank_by_votes(const Group& group, const Scan& scan, const rank_memory& memory,
                                      items<unsigned, Count>& words) {
  const lane_place place = memory.place;
  tile_count* row = memory.own_row();
  __syncwarp();  // the last call has read the row
  KERF_DETAIL_NO_UNROLL
  for (unsigned column = as_index(place.lane); column < memory.columns(); column += as_index(place.lanes)) {
    detail::store_words(row + (column * rank_plan::column_counters), detail::blank<unsigned, cells_in_vector>());
  }
  __syncwarp();
  // With a power of two of bins, only the items in none have the top bit. A warp that has none skips that vote.
  unsigned seen = 0;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) seen |= words[i];
  const bool needs_all_bits = __any_sync(all_lanes, seen >= memory.bins) != 0;
  const unsigned highest = needs_all_bits ? memory.bins : memory.bins - 1;
  assume(highest <= memory.bins);
  if (highest < warp_size && place.lanes == warp_size) {
    detail::count_in_lanes(detail::as_index(place.lane), row, words);
  } else {
    detail::count_in_warp<0>(place, row, highest, ~memory.opaque_zero, words);
  }
  group.sync_all();  // also traps if some threads have returned
  detail::scan_columns(scan, detail::as_index(group.thread_rank()), memory, memory.threads * Count);
  group.sync();
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) words[i] += unsigned{row[half_word(words[i], 0)]} << 16;
}

/// Transposes a warp's values from blocked to striped order, or back, through its `row`.
template <bool ToStriped, int Count>
KERF_DETAIL_DEVICE items<tile_count, Count> transpose_in_row(lane_place place, tile_count* row,
                                                             const items<tile_count, Count>& values) {
  constexpr int lanes_at_once = rank_plan::least_row / Count;
  items<tile_count, Count> moved = values;
  KERF_DETAIL_UNROLL
  for (int first = 0; first < warp_size; first += lanes_at_once) {
    const auto move_blocked = [&] {
      if (as_index(place.lane - first) >= lanes_at_once) return;
      tile_count* own = row + ((place.lane - first) * Count);
      if constexpr (ToStriped) {
        detail::store_words(own, values);
      } else {
        moved = detail::load_words<tile_count, Count>(own);
      }
    };
    const auto move_striped = [&] {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) {
        const int at = (i * place.lanes) + place.lane - (first * Count);
        if (lanes_at_once < warp_size && as_index(at) >= lanes_at_once * Count) continue;
        if constexpr (ToStriped) {
          moved[i] = row[at];
        } else {
          row[at] = values[i];
        }
      }
    };
    __syncwarp();
    ToStriped ? move_blocked() : move_striped();
    __syncwarp();
    ToStriped ? move_striped() : move_blocked();
  }
  return moved;
}

/// `rank_by_votes` for items in blocked order.
template <int Count, class Group, class Scan>
KERF_DETAIL_DEVICE void rank_blocked_by_votes(const Group& group, const Scan& scan, const rank_memory& memory,
                                              items<unsigned, Count>& words) {
  lane_place place = memory.place;
  // Otherwise a caller's loop would keep a register for each item's address.
  place.lane = static_cast<int>(kept_in_register(as_index(place.lane)));
  items<tile_count, Count> narrow;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) narrow[i] = static_cast<tile_count>(words[i]);
  narrow = detail::transpose_in_row<true>(place, memory.own_row(), narrow);
  items<unsigned, Count> striped_words;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) striped_words[i] = narrow[i];
  detail::rank_by_votes(group, scan, memory, striped_words);
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) narrow[i] = static_cast<tile_count>(striped_words[i] >> 16);
  narrow = detail::transpose_in_row<false>(place, memory.own_row(), narrow);
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) words[i] += unsigned{narrow[i]} << 16;
}

}  // namespace kerf::detail
