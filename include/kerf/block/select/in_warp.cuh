// Selection by one whole warp from a row that fits in its registers, as in the gating of experts.
#pragma once

#include <kerf/block/select/radix.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace kerf::detail {

inline constexpr int most_in_lane = 16;

__host__ __device__ constexpr bool fits_in_warp(size_t size, size_t k) {
  return size <= size_t{most_in_lane} * warp_size && k <= warp_size;
}

/// Selects from a row of up to `InLane` items for each lane. `cells` has one for each lane.
template <int InLane, class Row, class Out>
KERF_DETAIL_DEVICE void select_in_warp(unsigned lane, const Row& row, unsigned k, bool best_first, unsigned* cells,
                                       const Out& out) {
  using key = typename Row::key;
  constexpr int key_bits = 8 * sizeof(key);
  constexpr int unused_bits = key_bits - Row::order::width;
  const unsigned wanted = smaller(k, static_cast<unsigned>(row.size));
  key keys[InLane];
  const int present = row.load_keys(lane * InLane, keys);

  // The last winner lies between the best of the lanes' best keys and the k-th best of them. Only their top bits are
  // compared, with the lane's number below, so that each round takes out exactly one lane.
  key own_best = keys[0];
  KERF_DETAIL_UNROLL
  for (int i = 1; i < InLane; ++i) own_best = smaller(own_best, keys[i]);
  unsigned own = (static_cast<unsigned>(own_best << unused_bits >> (key_bits - 32)) & ~(warp_size - 1U)) | lane;
  unsigned taken = warp_min(own);
  key low = key{taken & ~(warp_size - 1U)} << (key_bits - 32) >> unused_bits;
  for (unsigned round = 1; round < wanted; ++round) {
    if (own == taken) own = ~0U;
    taken = warp_min(own);
  }
  key high = ~(key{~taken & ~(warp_size - 1U)} << (key_bits - 32)) >> unused_bits;

  // Bisection, until a bound lets exactly the winners through or only ties are left.
  unsigned ties = wanted;
  while (low < high) {
    const key middle = low + ((high - low) / 2);
    unsigned passing = 0;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < InLane; ++i) passing = detail::add_if(keys[i] <= middle, 1U, passing);
    passing = warp_sum(passing, static_cast<int>(lane), warp_size);
    if (passing >= wanted) high = middle;
    if (passing == wanted) break;
    if (passing < wanted) {
      low = middle + 1;
      ties = wanted - passing;
    }
  }

  unsigned place = 0;
  if (wanted > 0) {
    detail::pick_winners(warp_scan<unsigned>{}, keys, present, high, ties, place,
                         [&](unsigned at, unsigned i) { cells[at] = (lane * InLane) + i; });
  }
  __syncwarp();
  const bool has_winner = lane < wanted;
  const unsigned index = has_winner ? cells[lane] : 0;
  place = lane;
  if (best_first) {
    const entry<key> winner = {has_winner ? row.key_of(row[index]) : 0, lane};
    if (has_winner) place = 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned other = 0; other < wanted; ++other) {
      const entry<key> rival = {__shfl_sync(all_lanes, winner.key, static_cast<int>(other)), other};
      if (has_winner && rival < winner) ++place;
    }
  }
  if (lane < k) out.set_index(place, has_winner ? index : no_winner);
  if (has_winner && out.has_values()) out.set_value(place, row.score_of(row[index]));
}

}  // namespace kerf::detail
