// Top-k of a row that a cluster holds in its registers, for calls with so few rows that only latency matters.
//
// It is a radix selection with no guess and no sort. Each block counts a digit of its keys, and reads the counts of the
// others. Those also tell it how many winners lie in earlier blocks, so it writes its own straight to their places.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/tile/load_store.cuh>
#include <kerf/top_k/device_cluster_team.cuh>
#include <kerf/top_k/device_job.cuh>

namespace kerf::detail {

inline constexpr int held_by_thread = 16;

/// With best_first, one block ranks the winners by comparing each with all others. With 256 of them, that took back all
/// the gain on an H100.
inline constexpr unsigned most_held_best_first = 64;

/// Reading all counts of all blocks would take too long. So a search reads the totals of 64 ranges of digits, and then
/// the 64 counts in one range.
struct held_counts {
  static constexpr int half_bits = 6;
  static constexpr int digit_bits = 2 * half_bits;
  static constexpr unsigned searched = 1U << half_bits;
  static constexpr int most_passes = 3;
  static constexpr int pitch = (1 << digit_bits) + cells_in_vector;  // one more counts the keys that are no candidates

  /// The counts of the digits up to each one, in the whole cluster and in the blocks before this one.
  struct sums {
    unsigned all[searched + 2];
    unsigned earlier[searched + 2];
  };

  // Each pass has counters of its own, since another block may still read those of the pass before.
  alignas(vector_bytes) unsigned digits[(2 * pitch) + (1 << (32 - (2 * digit_bits))) + 1];
  alignas(vector_bytes) unsigned ranges[most_passes][searched];
  sums searches[most_passes][2];
};

__host__ __device__ constexpr auto held_layout() {
  return kerf::layout(kerf::object<held_counts>(), kerf::object<scan_storage<unsigned>>(),
                      kerf::array<entry<unsigned>>(most_held_best_first));
}

/// What the searches have found so far. The *candidates* are the keys that have the known bits.
struct held_cut {
  unsigned wanted;  // the winners among the candidates
  unsigned candidates = 0;
  unsigned earlier_winners = 0;  // in the blocks before this one, and not among the candidates
  unsigned earlier_candidates = 0;

  /// Finds which of 64 `counts`, added over the team, holds the last winner. `found` starts as zeros. Collective.
  KERF_DETAIL_DEVICE unsigned narrow(cluster_team team, unsigned* counts, held_counts::sums& found) {
    const unsigned lane = threadIdx.x % warp_size;
    KERF_DETAIL_NO_UNROLL
    for (unsigned block = threadIdx.x / warp_size; block >> team.shift == 0; block += blockDim.x / warp_size) {
      const uint2 pair = detail::in_cluster_block(reinterpret_cast<uint2*>(counts), block)[lane];
      const unsigned through = warp_scan<unsigned>{}.inclusive(pair.x + pair.y).value;
      const auto add_to = [&](unsigned* sums) {
        atomicAdd(sums + (2 * lane) + 1, through - pair.y);
        atomicAdd(sums + (2 * lane) + 2, through);
      };
      add_to(found.all);
      if (block < cluster_team::rank()) add_to(found.earlier);
    }
    __syncthreads();
    const auto passed = [&](unsigned at) { return __popc(__ballot_sync(all_lanes, found.all[at + 1] < wanted)); };
    const unsigned at = as_index(passed(lane) + passed(lane + warp_size));
    wanted -= found.all[at];
    candidates = found.all[at + 1] - found.all[at];
    earlier_winners += found.earlier[at];
    earlier_candidates = found.earlier[at + 1] - found.earlier[at];
    return at;
  }
};

/// Gives the greatest key that a winner may have, and completes `cut`. `counts` start as zeros. Collective for the
/// team.
template <int Width, int Count>
KERF_DETAIL_DEVICE unsigned find_held_cut(cluster_team team, const unsigned (&keys)[Count], held_counts& counts,
                                          held_cut& cut) {
  unsigned known = 0;
  int unknown = Width;
  KERF_DETAIL_NO_UNROLL
  for (int pass = 0; unknown > 0 && cut.candidates != cut.wanted; ++pass) {
    const unsigned values = 1U << smaller(unknown, +held_counts::digit_bits);
    unknown = larger(unknown - held_counts::digit_bits, 0);
    unsigned* digits = counts.digits + (pass * held_counts::pitch);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) atomicAdd(digits + smaller((keys[i] - known) >> unknown, values), 1U);
    __syncthreads();
    KERF_DETAIL_UNROLL_IF(true, 2)
    for (unsigned at = threadIdx.x * cells_in_vector; at < values; at += blockDim.x * cells_in_vector) {
      const auto own = detail::load_words<unsigned, cells_in_vector>(digits + at);
      const unsigned total = own[0] + own[1] + own[2] + own[3];
      if (total > 0) atomicAdd(&counts.ranges[pass][at / held_counts::searched], total);
    }
    cluster_team::sync();
    const unsigned first = cut.narrow(team, counts.ranges[pass], counts.searches[pass][0]) * held_counts::searched;
    known += (first + cut.narrow(team, digits + first, counts.searches[pass][1])) << unknown;
  }
  return known + ((1U << unknown) - 1);
}

namespace {

/// A cluster for each row, whose scores lie side by side and have up to 32 bits. Its blocks have whole warps.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1) select_held_rows(Job job, cluster_team team) {
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  job.stage = top_k_stage::whole_rows;  // the compiler can then drop the others
  auto row = job.row(blockIdx.x);
  row.stride = 1;
  using order = typename decltype(row)::order;
  const row_winners<Job> winners = {job, blockIdx.x, 0, 0};
  const auto wanted = static_cast<unsigned>(smaller(job.k(), row.size));
  const unsigned first = cluster_team::rank() * blockDim.x * held_by_thread;
  const auto part = row.part(first, row.size);
  typename decltype(row)::item scores[held_by_thread] = {};
  const int present = kerf::load(span(part.data, part.size), scores) - (thread_rank() * held_by_thread);

  const auto carved = held_layout().carve();
  held_counts& counts = cuda::std::get<0>(carved);
  KERF_DETAIL_UNROLL_IF(true, 4)
  for (unsigned i = threadIdx.x; i < sizeof counts / vector_bytes; i += blockDim.x) {
    reinterpret_cast<uint4*>(&counts)[i] = {};
  }
  __syncthreads();
  // The places past the end have the worst key and the highest indices, so they never win.
  unsigned keys[held_by_thread];
  KERF_DETAIL_UNROLL
  for (int i = 0; i < held_by_thread; ++i) keys[i] = row.key_of(scores[i]);
  if (present < held_by_thread) {
    keep_memory_order();  // keeps this a branch, which most warps skip
    KERF_DETAIL_UNROLL
    for (int i = 0; i < held_by_thread; ++i) keys[i] = i < present ? keys[i] : order::all_ones;
  }

  if (wanted > 0) {
    held_cut cut = {wanted};
    const unsigned last_key = detail::find_held_cut<order::width>(team, keys, counts, cut);
    // No block may end while another reads its counts, or writes to its list.
    if (!job.best_first) cluster_arrive<true>();
    const span<entry<unsigned>> list = cuda::std::get<2>(carved);
    const auto write = [&](unsigned place, unsigned index) {
      winners.set_index(place, index);
      if (winners.has_values()) winners.set_value(place, row[index]);
    };
    const unsigned earlier_ties = smaller(cut.earlier_candidates, cut.wanted);
    unsigned ties = cut.wanted - earlier_ties;
    unsigned next = cut.earlier_winners + earlier_ties;
    detail::pick_winners(block_scan(cuda::std::get<1>(carved), synced), keys, held_by_thread, last_key, ties, next,
                         [&](unsigned place, unsigned i) {
                           const unsigned index = first + (threadIdx.x * held_by_thread) + i;
                           if (!job.best_first) return write(place, index);
                           detail::in_cluster_block(list.data(), 0)[place] = {row.key_of(row[index]), index};
                         });
    if (job.best_first) cluster_arrive<true>();
    cluster_wait();
    KERF_DETAIL_NO_UNROLL
    for (unsigned own = threadIdx.x; own < wanted && job.best_first && cluster_team::leads(); own += blockDim.x) {
      unsigned place = 0;
      KERF_DETAIL_UNROLL_IF(true, 8)
      for (unsigned other = 0; other < wanted; ++other) place += list[other] < list[own] ? 1 : 0;
      write(place, list[own].index);
    }
  }
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + threadIdx.x; place < job.k() && cluster_team::leads(); place += blockDim.x) {
    winners.set_index(place, no_winner);
  }
}

}  // namespace
}  // namespace kerf::detail
