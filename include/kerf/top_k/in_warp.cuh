// Selection by one whole warp from a row that fits in its registers, as in the gating of experts.
#pragma once

#include <kerf/top_k/options.cuh>
#include <kerf/top_k/radix_select.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace kerf::detail {

inline constexpr int most_in_lane = 16;

__host__ __device__ constexpr bool fits_in_warp(size_t size, size_t k) {
  return size <= size_t{most_in_lane} * warp_size && k <= warp_size;
}

/// Selects from a row of up to `InLane` items for each lane. `cells` has one for each winner.
template <int InLane, class Row, class Out>
KERF_DETAIL_DEVICE void select_in_warp(unsigned lane, const Row& row, unsigned k, bool best_first, unsigned* cells,
                                       const Out& out) {
  using key = typename Row::key;
  constexpr int key_bits = 8 * sizeof(key);
  constexpr int unused_bits = key_bits - Row::order::width;
  const unsigned wanted = smaller(k, static_cast<unsigned>(row.size));
  key keys[InLane];
  const int present = row.load_keys(lane * InLane, keys);

  // Each lane has a best key. The last winner's key lies between the best of those and the k-th best, which `low` and
  // `high` enclose. Only the top bits are compared, with the lane's number below them, so each round removes one lane.
  key own_best = keys[0];
  KERF_DETAIL_UNROLL
  for (int i = 1; i < InLane; ++i) own_best = smaller(own_best, keys[i]);
  unsigned own = (static_cast<unsigned>(own_best << unused_bits >> (key_bits - 32)) & ~(warp_size - 1U)) | lane;
  unsigned taken = warp_min(own);
  key low = key{taken & ~(warp_size - 1U)} << (key_bits - 32) >> unused_bits;
  if (wanted > warp_size) taken = ~0U;
  for (unsigned round = 1; round < wanted && wanted <= warp_size; ++round) {
    if (own == taken) own = ~0U;
    taken = warp_min(own);
  }
  key high = ~(key{~taken & ~(warp_size - 1U)} << (key_bits - 32)) >> unused_bits;

  // Bisection, until a threshold lets exactly the winners through or only ties are left.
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
  __syncwarp();  // the cells now hold the winners' indices, in ascending order

  // With best_first, a winner's place is the number of winners that are better.
  const auto winner_at = [&](unsigned slot) -> entry<key> {
    return {slot < wanted && best_first ? row.key_of(row[cells[slot]]) : ~key{0}, slot};
  };
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = 0; first < k; first += warp_size) {
    const entry<key> winner = winner_at(first + lane);
    const bool has_winner = winner.index < wanted;
    place = 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned others = 0; best_first && others < wanted; others += warp_size) {
      const key held = others == first ? winner.key : winner_at(others + lane).key;
      KERF_DETAIL_NO_UNROLL
      for (unsigned some = 0; some < warp_size && others + some < wanted; some += 4) {
        // A slot with no winner comes after all that have one.
        KERF_DETAIL_UNROLL
        for (unsigned i = 0; i < 4; ++i) {
          const entry<key> rival = {__shfl_sync(all_lanes, held, static_cast<int>(some + i)), others + some + i};
          place = detail::add_if(rival < winner, 1U, place);
        }
      }
    }
    if (!has_winner || !best_first) place = winner.index;
    const unsigned index = has_winner ? cells[winner.index] : 0;
    if (winner.index < k) out.set_index(place, has_winner ? index : no_winner);
    if (has_winner && out.has_values()) out.set_value(place, row.score_of(row[index]));
  }
}

}  // namespace kerf::detail
