// Top-k of a row that a block or a cluster holds in its registers. It serves calls with so few rows that only latency
// matters, and rows in which a large share of the scores win. The winners are in ascending order.
//
// On an H200, it is 2.2 times as fast as `select_rows` at the top 2,048 of 64 rows of 4,096, as in sparse attention.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/arch/registers.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/top_k/device_job.cuh>
#include <kerf/top_k/device_key_search.cuh>
#include <kerf/top_k/device_warp_scores.cuh>

namespace kerf::detail {

struct in_registers_views {
  block_counts& of_block;
  scan_storage<unsigned>& scan;
  span<unsigned short> winners;  // this block's, by their places in its part of the row
  span<cluster_counts> of_cluster;
};

__host__ __device__ constexpr auto in_registers_layout(unsigned threads, row_cluster cluster, size_t k) {
  const auto winners = static_cast<unsigned short>(smaller<size_t>(threads * keys_in_thread, k));
  return kerf::layout(kerf::object<block_counts>(), kerf::object<scan_storage<unsigned>>(),
                      kerf::array<unsigned short>(winners), kerf::array<cluster_counts>(cluster.shift > 0 ? 1 : 0));
}

/// Lists this thread's winners, by their places in the block's part of the row. Most of its keys may have won, so it
/// tests each with no branch.
KERF_DETAIL_DEVICE void list_winners(picked_keys<unsigned> picked, span<unsigned short> list) {
  if (picked.bits == 0) return;
  const unsigned first = kept_in_register(threadIdx.x * keys_in_thread);
  unsigned next = as_index(shared_address_of(list.data() + picked.place));
  KERF_DETAIL_UNROLL
  for (unsigned i = 0; i < keys_in_thread; ++i) {
    const unsigned bit = kept_in_register(picked.bits & (1U << i));
    if (bit != 0)
      detail::at_shared_address<unsigned short>(static_cast<int>(next)) = static_cast<unsigned short>(first + i);
    // Adds 2 if the bit is set. An add with a predicate would have to wait until the store had read its register.
    next += i == 0 ? 2 * bit : bit >> (i - 1);
  }
}

/// Writes `result_of(winner)` for each of this block's `winners` to its row of `out`, from `place` on. Neighbouring
/// threads take neighbouring winners.
template <class Result, class T, class ResultOf>
KERF_DETAIL_DEVICE void write_winners(span<const unsigned short> winners, plane<T> out, unsigned place,
                                      ResultOf result_of) {
  constexpr unsigned batch = 4;
  const auto count = static_cast<unsigned>(winners.size());
  const size_t step = blockDim.x * out.col_stride;
  if (threadIdx.x >= count) return;
  T* slot = &out(blockIdx.x, place + threadIdx.x);
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = threadIdx.x;; slot += batch * step) {
    // With no branch among the reads, they overlap.
    Result results[batch];
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < batch; ++turn) {
      results[turn] = detail::convert<Result>(result_of(winners[smaller(first + (turn * blockDim.x), count - 1)]));
    }
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < batch; ++turn) {
      if (first + (turn * blockDim.x) < count) *reinterpret_cast<Result*>(slot + (turn * step)) = results[turn];
    }
    first += batch * blockDim.x;
    if (first >= count) return;
  }
}

namespace {

/// A block or a cluster for each row, whose scores are contiguous and have up to 32 bits. Its blocks have whole
/// warps. With 48 registers, a multiprocessor holds two rows of 10,240 scores.
template <class Job>
__global__ void KERF_DETAIL_MOST_REGISTERS(48) select_in_registers(Job job, row_cluster cluster) {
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
  const warp_scores scores(span(row.data + first, size - first));
  const auto wanted = static_cast<unsigned>(smaller<size_t>(job.k(), size));

  const auto shared = in_registers_layout(blockDim.x, cluster, job.k()).template carve<in_registers_views>();
  detail::clear_counts_of_search(shared.of_block);
  if (cluster.shift > 0) detail::clear_counts_of_search(shared.of_cluster[0]);
  __syncthreads();
  if (wanted > 0) {
    // The places past the end have the worst key and the highest indices, so they never win.
    unsigned keys[keys_in_thread];
    scores.make_keys(row, keys);

    const block_scan scan(shared.scan, synced);
    key_search search(cluster, shared.of_block, shared.of_cluster.data(), wanted, order::width);
    unsigned last_key = search.find_last_key(keys, size, !scores.empty());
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
    const unsigned left = size - smaller(first + (threadIdx.x * keys_in_thread), size);
    const auto picked =
        detail::pick_winners(scan, keys, static_cast<int>(smaller<unsigned>(left, keys_in_thread)), last_key, ties,
                             count, [&](unsigned bits) { return scores.in_row_order(bits); });
    detail::list_winners(picked, shared.winners);
    __syncthreads();  // a thread writes winners that others have listed

    const span<const unsigned short> listed(shared.winners.data(), count);
    const unsigned place = search.earlier_winners + earlier_ties;
    const auto index_of = [&](unsigned winner) { return first + winner; };
    if (job.wide_indices) {
      detail::write_winners<size_t>(listed, job.indices, place, index_of);
    } else {
      detail::write_winners<unsigned>(listed, job.indices, place, index_of);
    }
    if (winners.has_values()) {
      detail::write_winners<plain<decltype(*job.values.data)>>(listed, job.values, place,
                                                               [&](unsigned winner) { return row[first + winner]; });
    }
    if (cluster.shift > 0) cluster_wait();
  }
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + threadIdx.x; place < job.k() && row_cluster::is_leader(); place += blockDim.x) {
    winners.set_index(place, no_winner);
  }
}

}  // namespace
}  // namespace kerf::detail
