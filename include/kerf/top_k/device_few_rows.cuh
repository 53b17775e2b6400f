// Top-k for a small k, in calls with so few rows that only latency matters, such as the top 50 of a few vocabularies.
//
// Each thread reads its share of the row, and keeps only its best score. Those give the threshold of
// device_few_winners.cuh. Only the shares whose best score passes it are read again.
//
// On an H100, it is 1.55 times as fast as `select_rows` at greedy sampling from 64 rows of 128,256 logits.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/tile/reader.cuh>
#include <kerf/top_k/device_few_winners.cuh>
#include <kerf/top_k/device_job.cuh>

namespace kerf::detail {

/// A row as aligned vectors, which the threads of a cluster read in turns, and the *loose* scores around those.
template <class Score>
struct row_of_vectors {
  static constexpr int width = vector_bytes / sizeof(Score);

  const Score* data;
  compared_keys<Score> order;
  thread_sets sets;
  unsigned head;  // the scores before the first vector
  unsigned vectors;
  unsigned loose;
  int turn_shift;  // log2 of the vectors that the cluster reads in a turn
  unsigned turns;

  KERF_DETAIL_DEVICE row_of_vectors(const score_row<Score, unchanged>& row, thread_sets readers)
      : data(row.data),
        order{row.largest},
        sets(readers),
        head(smaller(padding_to(data, vector_bytes) / unsigned{sizeof(Score)}, static_cast<unsigned>(row.size))),
        vectors((static_cast<unsigned>(row.size) - head) / width),
        loose(static_cast<unsigned>(row.size) - (vectors * width)),
        turn_shift(bit_length(blockDim.x - 1) + sets.cluster.shift),
        turns((vectors + (1U << turn_shift) - 1) >> turn_shift) {}

  /// The vector that a thread of this block reads in a turn, if the row has it. Neighbouring vectors go to different
  /// sets, and a hash gives each round of the sets another order. So the best scores are spread over the
  /// sets, even if they lie together, or at a regular distance.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned vector_of(unsigned thread, unsigned turn) const {
    const unsigned group = (turn << (turn_shift - sets.bits)) + (thread >> sets.bits_in_block());
    return (group << sets.bits) + (sets.set_of(thread) ^ hashed(group, sets.bits));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned loose_index(unsigned i) const {
    return i < head ? i : i + (vectors * width);
  }

  /// The best key in this thread's vectors, with the last index of its vector, or `no_entry`. It calls `meanwhile()`
  /// while its first loads are in flight.
  template <class Meanwhile>
  [[nodiscard]] KERF_DETAIL_DEVICE packed_entry best_in_vectors(Meanwhile meanwhile) const {
    unsigned numbers[loads_in_flight];
    packed_items<Score, width> loaded[loads_in_flight] = {};
    const auto* first = reinterpret_cast<const uint4*>(data + head);
    const auto load = [&](unsigned turn) {
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < loads_in_flight; ++i) {
        numbers[i] = vector_of(threadIdx.x, turn + i);
        if (numbers[i] < vectors)
          loaded[i] = detail::load_packed<width>(reinterpret_cast<const Score*>(first + numbers[i]));
      }
    };
    load(0);
    meanwhile();
    packed_entry best = no_entry;
    KERF_DETAIL_NO_UNROLL
    for (unsigned turn = loads_in_flight;; turn += loads_in_flight) {
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < loads_in_flight; ++i) {
        const auto scores = loaded[i].unpacked();
        unsigned key = ~0U;
        KERF_DETAIL_UNROLL
        for (int x = 0; x < width; ++x) key = smaller(key, order.key_of(scores[x]));
        const packed_entry own = pack_entry(key, head + (numbers[i] * width) + (width - 1));
        if (numbers[i] < vectors && own < best) best = own;
      }
      if (turn >= turns) return best;
      load(turn);
    }
  }

  /// Lists the entries that pass `threshold` in the vectors of the block's `passing_threads`. All threads share that
  /// work. Collective.
  KERF_DETAIL_DEVICE void list_passing(few_winners_storage& shared, packed_entry threshold) const {
    constexpr int batch = 4;
    const int turn_bits = bit_length(larger(turns, 1U) - 1);
    const unsigned count = shared.passing_count * width << turn_bits;
    KERF_DETAIL_NO_UNROLL
    for (unsigned first = threadIdx.x * batch; first < count; first += blockDim.x * batch) {
      const unsigned listed = first / width;
      const unsigned vector = vector_of(shared.passing_threads[listed >> turn_bits], listed & ((1U << turn_bits) - 1));
      if (vector >= vectors) continue;
      const unsigned index = head + (vector * width) + (first % width);
      const auto scores = detail::load_packed<batch>(data + index).unpacked();
      unsigned marks = 0;
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < batch; ++i) {
        marks = detail::add_if(pack_entry(order.key_of(scores[i]), index + i) <= threshold, 1U << i, marks);
      }
      // Registers cannot be indexed at run time, so the few scores that pass are read again, from the cache.
      KERF_DETAIL_NO_UNROLL
      for (; marks != 0; marks &= marks - 1) {
        const unsigned passed = index + first_set_bit(marks);
        shared.of_block.add(pack_entry(order.key_of(data[passed]), passed));
      }
    }
  }
};

namespace {

/// A block or a cluster for each row, whose scores are contiguous and have up to 32 bits. A block's threads are a
/// power of two, and at least 256.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1) select_few_rows(Job job, row_cluster cluster) {
  await_previous_kernel();
  assume_flat_block();
  job.stage = top_k_stage::whole_rows;  // the compiler can then drop the others
  few_winners_storage& shared = kerf::object<few_winners_storage>().carve();
  const auto k = static_cast<unsigned>(job.k());
  const auto scores = job.row(blockIdx.x);
  const row_of_vectors row(scores, thread_sets(k, cluster));
  const bool has_loose = threadIdx.x < row.loose && row_cluster::is_leader();
  const auto loose_score = has_loose ? row.data[row.loose_index(threadIdx.x)] : typename decltype(scores)::item{};
  const packed_entry in_vectors = row.best_in_vectors([&] { shared.clear(); });
  const packed_entry loose =
      has_loose ? pack_entry(row.order.key_of(loose_score), row.loose_index(threadIdx.x)) : no_entry;

  detail::select_few(shared, row.sets, k, smaller(in_vectors, loose), [&](packed_entry threshold) {
    if (loose <= threshold) shared.of_block.add(loose);
    if (in_vectors != no_entry && in_vectors - (row.width - 1) <= threshold) {
      shared.passing_threads[atomicAdd(&shared.passing_count, 1U)] = static_cast<unsigned short>(threadIdx.x);
    }
    __syncthreads();
    row.list_passing(shared, threshold);
  });

  if (row_cluster::is_leader()) {
    const row_output<Job> out = {job, blockIdx.x, 0, 0};
    const auto write = [&](unsigned place, unsigned index) {
      out.set_index(place, index);
      if (out.has_values()) out.set_value(place, row.data[index]);
    };
    const unsigned wanted = smaller(k, static_cast<unsigned>(scores.size));
    if (!job.best_first) detail::rank_by_comparing(shared.winners, wanted, write);
    if (job.best_first && threadIdx.x < wanted) write(threadIdx.x, shared.winners[threadIdx.x]);
    if (threadIdx.x >= wanted && threadIdx.x < k) out.set_index(threadIdx.x, no_winner);
  }
  if (cluster.shift > 0) cluster_wait();
}

}  // namespace
}  // namespace kerf::detail
