// Top-k of rows that fit in the registers of a warp, as in the routing of experts.
//
// A few winners are found by the tournament of warp_select, in as few lanes as hold the row. More are found by a
// bisection, whose time does not grow with k.
//
// On an H200, subwarps are 8 times as fast as a warp for each row at the argmax over 19 channels of 2 million pixels.
// The bisection is 2.8 times as fast as the tournament at the top 50 of 65,536 rows of 256.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/top_k/device_job.cuh>
#include <kerf/top_k/radix_select.cuh>
#include <kerf/top_k/tournament.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace kerf::detail {

inline constexpr unsigned short_rows_threads = 128;
inline constexpr unsigned short_rows_warps = short_rows_threads / warp_size;
inline constexpr unsigned most_bisected_k = 512;

/// A row for each warp, with a cell for each winner that it can have. As a `repeat`, it made the longest rows spill.
__host__ __device__ constexpr auto bisection_layout(unsigned in_lane) {
  return kerf::matrix<unsigned>(short_rows_warps, smaller(in_lane * warp_size, +most_bisected_k));
}

/// Sets `low` and `high` so that they enclose the key of the last of `wanted` winners. That key lies between the best
/// of the lanes' best keys and the `wanted`-th best of them. The first `holders` lanes have keys. Collective for a
/// warp.
template <int Width, class Key, int Count>
KERF_DETAIL_DEVICE void enclose_last_key(const Key (&keys)[Count], unsigned holders, unsigned wanted, Key& low,
                                         Key& high) {
  constexpr int key_bits = 8 * sizeof(Key);
  constexpr int unused_bits = key_bits - Width;
  constexpr unsigned lane_bits = warp_size - 1;
  Key own_best = keys[0];
  KERF_DETAIL_UNROLL
  for (int i = 1; i < Count; ++i) own_best = smaller(own_best, keys[i]);
  // Only the top bits are compared, with the lane's number below them, so that no two are equal.
  const unsigned own =
      (static_cast<unsigned>(own_best << unused_bits >> (key_bits - 32)) & ~lane_bits) | (threadIdx.x & lane_bits);
  unsigned taken = warp_min(own);
  low = Key{taken & ~lane_bits} << (key_bits - 32) >> unused_bits;
  if (wanted > holders) {
    taken = ~0U;
  } else if (2 * wanted <= holders) {
    taken = nth_least(own, wanted);
  } else {
    taken = ~nth_least((threadIdx.x & lane_bits) < holders ? ~own : ~0U, holders + 1 - wanted);
  }
  high = ~(Key{~taken & ~lane_bits} << (key_bits - 32)) >> unused_bits;
}

/// Gives a key that the `wanted` winners do not exceed, and sets `ties` to the most that may equal it. The keys have
/// `Width` bits. Collective for a warp.
template <int Width, class Key, int Count>
KERF_DETAIL_DEVICE Key bisect_last_key(const Key (&keys)[Count], unsigned holders, unsigned wanted, unsigned& ties) {
  Key low = 0;
  Key high = 0;
  detail::enclose_last_key<Width>(keys, holders, wanted, low, high);
  ties = wanted;
  while (low < high) {
    const Key middle = low + ((high - low) / 2);
    unsigned passing = 0;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) passing = detail::add_if(keys[i] <= middle, 1U, passing);
    passing = warp_sum(passing, static_cast<int>(threadIdx.x % warp_size), warp_size);
    if (passing >= wanted) high = middle;
    if (passing == wanted) break;
    if (passing < wanted) {
      low = middle + 1;
      ties = wanted - passing;
    }
  }
  return high;
}

namespace {

/// Gives each row a warp, or if `Width` is `any_size`, 2^`width_shift` lanes. A lane holds up to `InLane` scores, and
/// writes up to `Each` winners.
template <class Job, int InLane, int Each, int Width>
__global__ void __launch_bounds__(short_rows_threads) select_short_rows(Job job, int width_shift) {
  await_previous_kernel();
  assume_flat_block();
  job.stage = top_k_stage::whole_rows;  // the compiler can then drop the others
  if (Width != any_size) width_shift = bit_length(detail::as_index(Width)) - 1;
  const subwarp_players<Width> lanes(1 << width_shift);
  const auto rows = static_cast<unsigned>(job.scores.rows);
  const unsigned y = (blockIdx.x * (short_rows_threads >> width_shift)) + (threadIdx.x >> width_shift);
  // Lanes past the last row play it again, so that each warp stays whole.
  const auto row = job.row(smaller(y, rows - 1));
  assume(row.size <= size_t{InLane} * warp_size);  // the sizes then need only 32 bits
  detail::play_row<InLane, Each>(lanes, row, static_cast<int>(job.k()))
      .write(row, job.best_first, row_output<Job>{job, y, 0, 0}, y < rows);
}

/// Gives each row a warp, with up to `InLane` scores in each lane. The winners are in ascending order.
template <class Job, int InLane>
__global__ void __launch_bounds__(short_rows_threads) bisect_short_rows(Job job) {
  await_previous_kernel();
  assume_flat_block();
  assume(blockDim.x == short_rows_threads);
  job.stage = top_k_stage::whole_rows;
  const unsigned warp = threadIdx.x / warp_size;
  const unsigned lane = threadIdx.x % warp_size;
  unsigned* found = &bisection_layout(InLane).carve()(warp, 0);
  const size_t y = (size_t{blockIdx.x} * short_rows_warps) + warp;
  if (y >= job.scores.rows) return;
  const auto row = job.row(y);
  using row_type = decltype(job.row(y));
  typename row_type::key keys[InLane];
  const int present = row.load_keys(lane * InLane, keys);

  const auto wanted = static_cast<unsigned>(smaller(job.k(), row.size));
  if (wanted > 0) {
    unsigned ties = 0;
    unsigned place = 0;
    const unsigned holders = divide_up<unsigned>(static_cast<unsigned>(row.size), InLane);
    const auto last_key = detail::bisect_last_key<row_type::order::width>(keys, holders, wanted, ties);
    detail::pick_winners(warp_scan<unsigned>{}, keys, present, last_key, ties, place)
        .for_each([&](unsigned at, unsigned i) { found[at] = (lane * InLane) + i; });
  }
  __syncwarp();  // neighbouring lanes now write neighbouring winners

  const row_output<Job> winners = {job, y, 0, 0};
  KERF_DETAIL_NO_UNROLL
  for (unsigned place = lane; place < job.k(); place += warp_size) {
    winners.set_index(place, place < wanted ? found[place] : no_winner);
    if (place < wanted && winners.has_values()) winners.set_value(place, row.score_of(row[found[place]]));
  }
}

}  // namespace
}  // namespace kerf::detail
