// Top-k of a row that a block or a cluster holds in its registers. It serves calls with so few rows that only latency
// matters, and rows in which a large share of the scores win.
//
// It is a radix selection with no guess and no sort. Each block counts a digit of its keys, and reads the counts of the
// others. Those also tell it how many winners lie in earlier blocks, so it writes its own straight to their places.
//
// On an H200, it is 2.2 times as fast as `select_rows` at the top 2,048 of 64 rows of 4,096, as in sparse attention.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/tile/load_store.cuh>
#include <kerf/top_k/device_cluster.cuh>
#include <kerf/top_k/device_job.cuh>

namespace kerf::detail {

inline constexpr int keys_in_thread = 16;

/// With best_first, one block ranks the winners by comparing each with all others. With 256 of them, that took back all
/// the gain on an H100.
inline constexpr unsigned most_best_first_in_registers = 64;

/// One block's histograms of 12-bit digits. Reading all counts of all blocks would take too long. So the search has two
/// levels: it reads the totals of 64 ranges of digits, and then the 64 counts in one range.
struct cluster_digit_counts {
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

struct in_registers_views {
  cluster_digit_counts& counts;
  scan_storage<unsigned>& scan;
  span<entry<unsigned>> unsorted;  // all winners, in the leader, for best_first
  span<unsigned short> winners;    // this block's, by their places in its part of the row
};

__host__ __device__ constexpr auto in_registers_layout(unsigned threads, size_t k) {
  return kerf::layout(
      kerf::object<cluster_digit_counts>(), kerf::object<scan_storage<unsigned>>(),
      kerf::array<entry<unsigned>>(most_best_first_in_registers),
      kerf::array<unsigned short>(static_cast<unsigned short>(smaller<size_t>(threads * keys_in_thread, k))));
}

/// What the searches have found so far. The *candidates* are the keys that have the known bits.
struct cluster_search {
  unsigned wanted;  // the winners among the candidates
  unsigned candidates = 0;
  unsigned earlier_winners = 0;  // in the blocks before this one, and not among the candidates
  unsigned earlier_candidates = 0;

  /// Finds which of 64 `counts`, added over the cluster, holds the last winner. `found` starts as zeros. Collective.
  KERF_DETAIL_DEVICE unsigned narrow(row_cluster cluster, unsigned* counts, cluster_digit_counts::sums& found) {
    const unsigned lane = threadIdx.x % warp_size;
    // The sums of the counts up to the first and the second of this lane's two.
    const auto own_sums = [&](const unsigned* all) -> uint2 {
      const uint2 pair = reinterpret_cast<const uint2*>(all)[lane];
      sum add;
      const lane_scan<warp_size, false, presence::full> lanes(static_cast<int>(lane), warp_size);
      const unsigned through = lanes.scan(pair.x + pair.y, add).through;
      return {through - pair.y, through};
    };
    const auto passed = [&](unsigned through) { return as_index(__popc(__ballot_sync(all_lanes, through < wanted))); };
    if (cluster.shift == 0) {
      // Each warp searches for itself, which saves a barrier.
      const uint2 own = own_sums(counts);
      const unsigned at = passed(own.x) + passed(own.y);
      wanted -= ~warp_min(~(own.y < wanted ? own.y : own.x < wanted ? own.x : 0));  // the greatest sum that has passed
      candidates = counts[at];
      return at;
    }
    KERF_DETAIL_NO_UNROLL
    for (unsigned block = threadIdx.x / warp_size; block >> cluster.shift == 0; block += blockDim.x / warp_size) {
      const uint2 own = own_sums(detail::in_cluster_block(counts, block));
      const auto add_to = [&](unsigned* sums) {
        atomicAdd(sums + (2 * lane) + 1, own.x);
        atomicAdd(sums + (2 * lane) + 2, own.y);
      };
      add_to(found.all);
      if (block < row_cluster::rank()) add_to(found.earlier);
    }
    __syncthreads();
    const unsigned at = passed(found.all[lane + 1]) + passed(found.all[lane + warp_size + 1]);
    wanted -= found.all[at];
    candidates = found.all[at + 1] - found.all[at];
    earlier_winners += found.earlier[at];
    earlier_candidates = found.earlier[at + 1] - found.earlier[at];
    return at;
  }
};

/// Gives the greatest key that a winner may have, and completes `search`. `counts` start as zeros. Collective for the
/// cluster.
template <int Width, int Count>
KERF_DETAIL_DEVICE unsigned find_last_key_in_cluster(row_cluster cluster, const unsigned (&keys)[Count],
                                                     cluster_digit_counts& counts, cluster_search& search) {
  unsigned known = 0;
  int unknown = Width;
  KERF_DETAIL_NO_UNROLL
  for (int pass = 0; unknown > 0 && search.candidates != search.wanted; ++pass) {
    const unsigned values = 1U << smaller(unknown, +cluster_digit_counts::digit_bits);
    unknown = larger(unknown - cluster_digit_counts::digit_bits, 0);
    unsigned* digits = counts.digits + (pass * cluster_digit_counts::pitch);
    const int address = shared_address_of(digits);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) {
      const auto digit = static_cast<int>(smaller((keys[i] - known) >> unknown, values));
      atomicAdd(&detail::at_shared_address<unsigned>(address + (digit * int{sizeof(unsigned)})), 1U);
    }
    __syncthreads();
    KERF_DETAIL_UNROLL_IF(true, 2)
    for (unsigned at = threadIdx.x * cells_in_vector; at < values; at += blockDim.x * cells_in_vector) {
      const auto own = detail::load_words<unsigned, cells_in_vector>(digits + at);
      const unsigned total = own[0] + own[1] + own[2] + own[3];
      if (total > 0) atomicAdd(&counts.ranges[pass][at / cluster_digit_counts::searched], total);
    }
    cluster.sync();
    const unsigned first =
        search.narrow(cluster, counts.ranges[pass], counts.searches[pass][0]) * cluster_digit_counts::searched;
    known += (first + search.narrow(cluster, digits + first, counts.searches[pass][1])) << unknown;
  }
  return known + ((1U << unknown) - 1);
}

/// Lists this thread's winners, by their places in the block's part of the row. Most of its keys may have won, so it
/// tests each with no branch.
KERF_DETAIL_DEVICE void list_winners(picked_keys<unsigned> picked, span<unsigned short> list) {
  if (picked.bits == 0) return;
  const unsigned first = kept_in_register(threadIdx.x * keys_in_thread);
  unsigned next = as_index(shared_address_of(list.data() + picked.place));
  KERF_DETAIL_UNROLL
  for (unsigned i = 0; i < keys_in_thread; ++i) {
    const bool has_won = (picked.bits >> i & 1) != 0;
    if (has_won)
      detail::at_shared_address<unsigned short>(static_cast<int>(next)) = static_cast<unsigned short>(first + i);
    next = detail::add_if(has_won, unsigned{sizeof(unsigned short)}, next);
  }
}

/// Writes this block's `count` winners, from `place` on. A thread that has fewer than a batch writes its first
/// winner again, so that its writes need no branch.
template <class Job, class Row, class IndexAt>
KERF_DETAIL_DEVICE void write_ascending(const Job& job, const Row& row, unsigned place, unsigned count,
                                        IndexAt index_at) {
  const auto for_each_winner = [&](auto write) {
    constexpr unsigned batch = 4;
    KERF_DETAIL_NO_UNROLL
    for (unsigned first = threadIdx.x; first < count; first += batch * blockDim.x) {
      unsigned listed[batch];
      unsigned indices[batch];
      KERF_DETAIL_UNROLL
      for (unsigned turn = 0; turn < batch; ++turn) {
        listed[turn] = first + (turn * blockDim.x) < count ? first + (turn * blockDim.x) : first;
        indices[turn] = index_at(listed[turn]);
      }
      KERF_DETAIL_UNROLL
      for (unsigned turn = 0; turn < batch; ++turn) write(place + listed[turn], indices[turn]);
    }
  };
  const row_output<Job> out = {job, blockIdx.x, 0, 0};
  for_each_winner([&](unsigned at, unsigned index) { out.set_index(at, index); });
  if (out.has_values()) for_each_winner([&](unsigned at, unsigned index) { out.set_value(at, row[index]); });
}

/// Gathers each block's `count` winners in the leader's `list`, from `place` on, and writes them there. Collective for
/// the cluster.
template <class Row, class IndexAt, class Out>
KERF_DETAIL_DEVICE void write_best_first(row_cluster cluster, const Row& row, unsigned place, unsigned count,
                                         IndexAt index_at, span<entry<unsigned>> list, const Out& out) {
  entry<unsigned>* of_leader = cluster.in_block(list.data(), 0) + place;
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
    of_leader[i] = entry<unsigned>{row.key_of(row[index_at(i)]), index_at(i)};
  }
  if (cluster.shift > 0) {
    cluster_arrive<true>();
    cluster_wait();
  } else {
    __syncthreads();
  }
  KERF_DETAIL_NO_UNROLL
  for (unsigned own = threadIdx.x; own < list.size() && row_cluster::is_leader(); own += blockDim.x) {
    unsigned better = 0;
    KERF_DETAIL_UNROLL_IF(true, 8)
    for (unsigned other = 0; other < static_cast<unsigned>(list.size()); ++other)
      better += list[other] < list[own] ? 1 : 0;
    out.set_index(better, list[own].index);
    if (out.has_values()) out.set_value(better, row[list[own].index]);
  }
}

namespace {

/// A block or a cluster for each row, whose scores lie side by side and have up to 32 bits. Its blocks have whole
/// warps.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1) select_in_registers(Job job, row_cluster cluster) {
  await_previous_kernel();
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  job.stage = top_k_stage::whole_rows;  // the compiler can then drop the others
  auto row = job.row(blockIdx.x);
  assume(row.size < 1U << 30);  // the sizes then need only 32 bits
  row.stride = 1;
  using order = typename decltype(row)::order;
  const row_output<Job> winners = {job, blockIdx.x, 0, 0};
  const auto wanted = static_cast<unsigned>(smaller(job.k(), row.size));
  const unsigned first = row_cluster::rank() * blockDim.x * keys_in_thread;
  const auto slice = row.slice(first, row.size);
  typename decltype(row)::item scores[keys_in_thread] = {};
  const int present = kerf::load(span(slice.data, slice.size), scores) - (thread_rank() * keys_in_thread);

  const auto shared = in_registers_layout(blockDim.x, job.k()).template carve<in_registers_views>();
  cluster_digit_counts& counts = shared.counts;
  KERF_DETAIL_UNROLL_IF(true, 4)
  for (unsigned i = threadIdx.x; i < sizeof counts / vector_bytes; i += blockDim.x) {
    reinterpret_cast<uint4*>(&counts)[i] = {};
  }
  __syncthreads();
  // The places past the end have the worst key and the highest indices, so they never win.
  unsigned keys[keys_in_thread];
  KERF_DETAIL_UNROLL
  for (int i = 0; i < keys_in_thread; ++i) keys[i] = row.quick_key_of(scores[i]);
  if (present < keys_in_thread) {
    keep_memory_order();  // keeps this a branch, which most warps skip
    KERF_DETAIL_UNROLL
    for (int i = 0; i < keys_in_thread; ++i) keys[i] = i < present ? keys[i] : order::all_ones;
  }

  if (wanted > 0) {
    cluster_search search = {wanted};
    const unsigned last_key = detail::find_last_key_in_cluster<order::width>(cluster, keys, counts, search);
    // No block may end while another reads its counts, or writes to its list. This block's reads have all arrived.
    if (cluster.shift > 0 && !job.best_first) cluster_arrive_with_shared();
    const unsigned earlier_ties = smaller(search.earlier_candidates, search.wanted);
    unsigned ties = search.wanted - earlier_ties;
    unsigned count = 0;
    const auto picked =
        detail::pick_winners(block_scan(shared.scan, synced), keys, keys_in_thread, last_key, ties, count);
    detail::list_winners(picked, shared.winners);
    __syncthreads();  // neighbouring threads now take neighbouring winners

    const unsigned place = search.earlier_winners + earlier_ties;
    const auto index_at = [&](unsigned i) { return first + shared.winners[i]; };
    if (job.best_first) {
      detail::write_best_first(cluster, row, place, count, index_at, shared.unsorted.first(wanted), winners);
    } else {
      detail::write_ascending(job, row, place, count, index_at);
      if (cluster.shift > 0) cluster_wait();
    }
  }
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + threadIdx.x; place < job.k() && row_cluster::is_leader(); place += blockDim.x) {
    winners.set_index(place, no_winner);
  }
}

}  // namespace
}  // namespace kerf::detail
