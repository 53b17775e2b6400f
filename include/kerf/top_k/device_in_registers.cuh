// Top-k of a row that a block or a cluster holds in its registers. It serves calls with so few rows that only latency
// matters, and rows in which a large share of the scores win. The winners are in ascending order.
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

/// One block's histograms of 12-bit digits. Reading all counts of all blocks would take too long. So a cluster's search
/// has two levels: it reads the totals of 64 ranges of digits, and then the 64 counts in one range.
struct cluster_digit_counts {
  static constexpr int half_bits = 6;
  static constexpr int digit_bits = 2 * half_bits;
  static constexpr unsigned searched = 1U << half_bits;
  static constexpr int most_passes = 3;
  static constexpr unsigned most_listed = 16;  // with more candidates, another pass can be faster than `finish`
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

  // For a block that has the whole row.
  reached_bin found;
  unsigned listed[most_listed];  // the unknown bits of a few candidates
  unsigned listed_count;

  KERF_DETAIL_DEVICE unsigned* of_pass(int pass) { return digits + (pass * pitch); }
};

struct in_registers_views {
  cluster_digit_counts& counts;
  scan_storage<unsigned>& scan;
  span<unsigned short> winners;  // this block's, by their places in its part of the row
};

__host__ __device__ constexpr auto in_registers_layout(unsigned threads, size_t k) {
  return kerf::layout(
      kerf::object<cluster_digit_counts>(), kerf::object<scan_storage<unsigned>>(),
      kerf::array<unsigned short>(static_cast<unsigned short>(smaller<size_t>(threads * keys_in_thread, k))));
}

KERF_DETAIL_DEVICE unsigned count_lanes(bool flag) { return as_index(__popc(__ballot_sync(all_lanes, flag))); }

/// What the searches have found so far. The *candidates* are the keys that have the known bits.
struct key_search {
  unsigned wanted;  // the winners among the candidates
  int unknown;      // how many low bits are not known yet
  unsigned known = 0;
  unsigned candidates = ~0U;
  unsigned earlier_winners = 0;  // in the blocks before this one, and not among the candidates
  unsigned earlier_candidates = 0;

  /// Finds which of the `values` counts of a block alone holds the last winner. Collective.
  template <class Scan>
  KERF_DETAIL_DEVICE unsigned narrow_in_block(const Scan& scan, const unsigned* counts, unsigned values,
                                              reached_bin& found) {
    constexpr unsigned vectors = 4;
    constexpr unsigned each = vectors * cells_in_vector;
    unsigned passed = 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned tile = 0; tile < values; tile += blockDim.x * each) {
      const unsigned first = tile + (threadIdx.x * each);
      const auto* own = reinterpret_cast<const uint4*>(counts + first);
      // Neighbouring threads read their vectors in different orders, so that no banks conflict.
      const unsigned order = threadIdx.x / 2 % vectors;
      uint4 totals = {};
      if (first < values) {
        totals = {sum_of(own[order]), sum_of(own[order ^ 1]), sum_of(own[order ^ 2]), sum_of(own[order ^ 3])};
      }
      const auto sums = scan.exclusive(sum_of(totals), kerf::init(passed));
      passed = sums.total;
      if (sums.value < wanted && wanted <= sums.value + sum_of(totals)) {
        if ((order & 1) != 0) totals = {totals.y, totals.x, totals.w, totals.z};
        if ((order & 2) != 0) totals = {totals.z, totals.w, totals.x, totals.y};
        const reached_bin vector = find_among_four(totals, 0, sums.value, wanted);
        found = find_among_four(own[vector.bin], first + (vector.bin * cells_in_vector), vector.before, wanted);
      }
    }
    __syncthreads();
    wanted -= found.before;
    candidates = found.count;
    return found.bin;
  }

  /// Finds which of 64 `counts`, added over the cluster, holds the last winner. `found` starts as zeros. Collective.
  KERF_DETAIL_DEVICE unsigned narrow(row_cluster cluster, unsigned* counts, cluster_digit_counts::sums& found) {
    const unsigned lane = threadIdx.x % warp_size;
    KERF_DETAIL_NO_UNROLL
    for (unsigned block = threadIdx.x / warp_size; block >> cluster.shift == 0; block += blockDim.x / warp_size) {
      const uint2 pair = reinterpret_cast<const uint2*>(detail::in_cluster_block(counts, block))[lane];
      sum add;
      const lane_scan<warp_size, false, presence::full> lanes(static_cast<int>(lane), warp_size);
      const unsigned through = lanes.scan(pair.x + pair.y, add).through;
      const auto add_to = [&](unsigned* sums) {
        atomicAdd(sums + (2 * lane) + 1, through - pair.y);
        atomicAdd(sums + (2 * lane) + 2, through);
      };
      add_to(found.all);
      if (block < row_cluster::rank()) add_to(found.earlier);
    }
    __syncthreads();
    const unsigned at =
        count_lanes(found.all[lane + 1] < wanted) + count_lanes(found.all[lane + warp_size + 1] < wanted);
    wanted -= found.all[at];
    candidates = found.all[at + 1] - found.all[at];
    earlier_winners += found.earlier[at];
    earlier_candidates = found.earlier[at + 1] - found.earlier[at];
    return at;
  }

  /// The same for the `values` counts of a pass. Collective.
  KERF_DETAIL_DEVICE unsigned narrow_in_cluster(row_cluster cluster, cluster_digit_counts& counts, int pass,
                                                unsigned values) {
    constexpr unsigned searched = cluster_digit_counts::searched;
    unsigned* digits = counts.of_pass(pass);
    KERF_DETAIL_UNROLL_IF(true, 2)
    for (unsigned at = threadIdx.x * cells_in_vector; at < values; at += blockDim.x * cells_in_vector) {
      const unsigned total = sum_of(detail::load_words<uint4, 1>(digits + at)[0]);
      if (total > 0) atomicAdd(&counts.ranges[pass][at / searched], total);
    }
    cluster.sync();
    const unsigned first = narrow(cluster, counts.ranges[pass], counts.searches[pass][0]) * searched;
    return first + narrow(cluster, digits + first, counts.searches[pass][1]);
  }

  /// Finds all the unknown bits at once, if a block alone has a few candidates. It does nothing if one thread has
  /// two that are equal. Collective.
  template <int Count>
  KERF_DETAIL_DEVICE void finish(const unsigned (&keys)[Count], cluster_digit_counts& counts) {
    // Keys below `from` wrap round in the subtraction.
    KERF_DETAIL_NO_UNROLL
    for (unsigned from = 0;;) {
      unsigned least = ~0U;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) least = smaller(least, keys[i] - (known + from));
      if (least >= (1U << unknown) - from) break;
      counts.listed[atomicAdd(&counts.listed_count, 1U)] = from + least;
      from += least + 1;
    }
    __syncthreads();
    if (counts.listed_count != candidates) return;
    // Each warp finds the last winner for itself. The lane's number makes each word unique.
    const unsigned lane = threadIdx.x % warp_size;
    const unsigned own = lane < candidates ? (counts.listed[lane] * warp_size) + lane : ~0U;
    const unsigned last = nth_least(own, wanted);
    wanted -= count_lanes(own / warp_size < last / warp_size);
    candidates = count_lanes(own / warp_size == last / warp_size);
    known += last / warp_size;
    unknown = 0;
  }
};

/// Gives the greatest key that a winner may have, and completes `search`. `counts` start as zeros. Collective for the
/// cluster.
template <class Scan, int Count>
KERF_DETAIL_DEVICE unsigned find_last_key_of_row(row_cluster cluster, const Scan& scan, const unsigned (&keys)[Count],
                                                 cluster_digit_counts& counts, key_search& search) {
  const auto is_open = [&] { return search.unknown > 0 && search.candidates != search.wanted; };
  bool may_finish = cluster.shift == 0;
  KERF_DETAIL_NO_UNROLL
  for (int pass = 0; is_open(); ++pass) {
    const unsigned values = 1U << smaller(search.unknown, +cluster_digit_counts::digit_bits);
    search.unknown = larger(search.unknown - cluster_digit_counts::digit_bits, 0);
    const int address = shared_address_of(counts.of_pass(pass));
    const auto count = [&](unsigned digit) {
      atomicAdd(&detail::at_shared_address<unsigned>(address + static_cast<int>(digit * sizeof(unsigned))), 1U);
    };
    if (pass == 0) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) count(keys[i] >> search.unknown);
    } else {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) count(smaller((keys[i] - search.known) >> search.unknown, values));
    }
    __syncthreads();
    const unsigned digit = cluster.shift == 0 ? search.narrow_in_block(scan, counts.of_pass(pass), values, counts.found)
                                              : search.narrow_in_cluster(cluster, counts, pass, values);
    search.known += digit << search.unknown;
    if (may_finish && is_open() && search.candidates <= cluster_digit_counts::most_listed) {
      search.finish(keys, counts);
      may_finish = false;
    }
  }
  return search.known + ((1U << search.unknown) - 1);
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

namespace {

/// A block or a cluster for each row, whose scores are contiguous and have up to 32 bits. Its blocks have whole
/// warps.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1) select_in_registers(Job job, row_cluster cluster) {
  await_previous_kernel();
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  job.stage = top_k_stage::whole_rows;  // the compiler can then drop the others
  auto row = job.row(blockIdx.x);
  row.stride = 1;
  using order = typename decltype(row)::order;
  const row_output<Job> winners = {job, blockIdx.x, 0, 0};
  const auto size = static_cast<unsigned>(row.size);
  const unsigned first = smaller(row_cluster::rank() * blockDim.x * keys_in_thread, size);
  typename decltype(row)::item scores[keys_in_thread] = {};
  const int present = kerf::load(span(row.data + first, size - first), scores) - (thread_rank() * keys_in_thread);
  const auto wanted = static_cast<unsigned>(smaller<size_t>(job.k(), size));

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
    const block_scan scan(shared.scan, synced);
    key_search search = {wanted, order::width};
    unsigned last_key = detail::find_last_key_of_row(cluster, scan, keys, counts, search);
    // No block may end while another reads its counts. This block's reads have all arrived.
    if (cluster.shift > 0) cluster_arrive_with_shared();
    const unsigned earlier_ties = smaller(search.earlier_candidates, search.wanted);
    unsigned ties = search.wanted - earlier_ties;
    // Usually all candidates win. The winners are then the keys below the next one, which saves a test for each.
    if (search.candidates == search.wanted && last_key < order::all_ones) {
      ++last_key;
      ties = 0;
    }
    unsigned count = 0;
    const auto picked = detail::pick_winners(scan, keys, keys_in_thread, last_key, ties, count);
    detail::list_winners(picked, shared.winners);
    __syncthreads();  // neighbouring threads now take neighbouring winners

    const unsigned place = search.earlier_winners + earlier_ties;
    const auto index_at = [&](unsigned i) { return first + shared.winners[i]; };
    detail::write_ascending(job, row, place, count, index_at);
    if (cluster.shift > 0) cluster_wait();
  }
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + threadIdx.x; place < job.k() && row_cluster::is_leader(); place += blockDim.x) {
    winners.set_index(place, no_winner);
  }
}

}  // namespace
}  // namespace kerf::detail
