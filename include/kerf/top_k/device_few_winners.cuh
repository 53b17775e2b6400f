// The selection of up to 64 winners by a block or a cluster, in as few steps as possible, for device_few_rows.cuh.
//
// The threads form 64 or 128 sets, which is more than k. The k-th best of the sets' best entries is a threshold that k
// entries are sure to pass, and usually fewer than 2k. Those are listed, and ranked by comparing each with all the
// others.
#pragma once

#include <kerf/top_k/device_cluster.cuh>

namespace kerf::detail {

inline constexpr unsigned most_few_winners = 64;

/// A key in the high 32 bits and its index in the low ones, so that the least is the best. All bits are set in
/// `no_entry`.
using packed_entry = unsigned long long;
inline constexpr packed_entry no_entry = ~packed_entry{0};

KERF_DETAIL_DEVICE packed_entry pack_entry(unsigned key, unsigned index) { return (packed_entry{key} << 32) | index; }

/// `rank_by_comparing` keeps each place in 8 bits, so it takes no more words than this.
inline constexpr unsigned most_ranked = 256;

/// Calls `f(place, word)` for each of `count` words, in some thread. `place` is the number of words that are less. The
/// words are aligned for vectors, and words with all bits set follow them up to a multiple of 32. A warp ranks eight at
/// a time. Collective for a block of whole warps, with no barrier.
template <class Word, class Function>
KERF_DETAIL_DEVICE void rank_by_comparing(const Word* words, unsigned count, Function f) {
  constexpr int batch = 8;
  const unsigned lane = threadIdx.x % warp_size;
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = threadIdx.x / warp_size * batch; first < count; first += blockDim.x / warp_size * batch) {
    const auto ranked = detail::load_words<Word, batch>(words + first);
    const Word own = words[first + (lane % batch)];
    unsigned places[2] = {};
    KERF_DETAIL_NO_UNROLL
    for (unsigned done = 0; done < count; done += warp_size) {
      const Word other = words[done + lane];
      KERF_DETAIL_UNROLL
      for (int i = 0; i < batch; ++i) {
        places[i / 4] = detail::add_if(other < ranked[i], 1U << (i % 4 * 8), places[i / 4]);
      }
    }
    KERF_DETAIL_UNROLL
    for (unsigned& bytes : places) bytes = warp_sum(bytes, static_cast<int>(lane), warp_size);
    if (lane < batch && first + lane < count) f(byte_of(lane < 4 ? places[0] : places[1], lane % 4), own);
  }
}

/// A list in shared memory, of a block that has 256 threads or more.
struct alignas(vector_bytes) entry_list {
  static constexpr unsigned capacity = max_block_size;

  packed_entry entries[capacity];
  unsigned count;  // of all that were added

  /// Also sets an entry for each thread to `no_entry`, which pads the list for `rank_by_comparing`. Collective, with no
  /// barrier.
  KERF_DETAIL_DEVICE void clear() {
    entries[threadIdx.x] = no_entry;
    if (threadIdx.x == 0) count = 0;
  }

  /// A full list keeps an even sample of all that were added. That is reservoir sampling, with the golden ratio in
  /// place of random numbers.
  KERF_DETAIL_DEVICE void add(packed_entry x) {
    unsigned slot = atomicAdd(&count, 1U);
    if (slot >= capacity) slot = __umulhi(slot * golden_step, slot);
    if (slot < capacity) atomicExch(entries + slot, x);
  }
};

struct alignas(vector_bytes) few_winners_storage {
  static constexpr int most_set_bits = 7;

  entry_list of_block;
  entry_list of_cluster;
  packed_entry best_of_sets[1 << most_set_bits];
  unsigned winners[most_few_winners];  // their indices, best first, padded for `rank_by_comparing`
  packed_entry threshold;
  unsigned passing_count;
  unsigned short passing_threads[max_block_size];  // those that may have an entry that passes the threshold

  /// Collective, with no barrier.
  KERF_DETAIL_DEVICE void clear() {
    of_block.clear();
    of_cluster.clear();
    if (threadIdx.x >> most_set_bits == 0) best_of_sets[threadIdx.x] = no_entry;
    if (threadIdx.x < most_few_winners) winners[threadIdx.x] = ~0U;
    if (threadIdx.x == 0) {
      threshold = no_entry - 1;  // stays if fewer than k sets have an entry
      passing_count = 0;
    }
  }
};

/// The threads of a cluster, divided into 2^`bits` sets. All of a set's threads are in one block.
struct thread_sets {
  int bits;
  row_cluster cluster;

  /// More sets give a closer threshold, but take longer to rank.
  KERF_DETAIL_DEVICE thread_sets(unsigned k, row_cluster blocks)
      : bits(few_winners_storage::most_set_bits - (k <= 52 ? 1 : 0)), cluster(blocks) {}

  [[nodiscard]] KERF_DETAIL_DEVICE int bits_in_block() const { return bits - cluster.shift; }

  /// The set of a thread of this block.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned set_of(unsigned thread) const {
    return ((row_cluster::rank() << bits_in_block()) + (thread & ((1U << bits_in_block()) - 1))) & ((1U << bits) - 1);
  }
};

/// Gives a threshold that `k` entries pass, if there are so many. `own` is one of this thread's entries, or a worse
/// value, and no two threads have the same entry. `shared` has been cleared. Collective for the cluster of `sets`.
KERF_DETAIL_DEVICE packed_entry find_threshold(few_winners_storage& shared, thread_sets sets, unsigned k,
                                               packed_entry own) {
  // Shared memory has no instruction for the least of 64 bits, so that takes two steps.
  auto* halves = reinterpret_cast<unsigned*>(shared.best_of_sets + sets.set_of(threadIdx.x));
  const auto key = static_cast<unsigned>(own >> 32);
  __syncthreads();
  atomicMin(halves + 1, key);
  __syncthreads();
  if (halves[1] == key) atomicMin(halves, static_cast<unsigned>(own));
  sets.cluster.sync();
  if (sets.cluster.shift > 0) {
    const unsigned block = threadIdx.x >> sets.bits_in_block();
    if (threadIdx.x >> sets.bits == 0 && block != row_cluster::rank()) {
      shared.best_of_sets[threadIdx.x] = *detail::in_cluster_block(shared.best_of_sets + threadIdx.x, block);
    }
    __syncthreads();
  }
  detail::rank_by_comparing(shared.best_of_sets, 1U << sets.bits, [&](unsigned place, packed_entry x) {
    if (place == k - 1 && x != no_entry) shared.threshold = x;
  });
  __syncthreads();
  return shared.threshold;
}

/// Gives each block a list with the entries of all blocks' lists. In a cluster, it ends with an arrival at the
/// cluster's barrier: the block must wait there before it changes its own list, or ends. Collective for the cluster.
KERF_DETAIL_DEVICE const entry_list& gather_lists(few_winners_storage& shared, row_cluster cluster) {
  cluster.sync();
  if (cluster.shift == 0) return shared.of_block;
  const unsigned readers = blockDim.x >> cluster.shift;
  const entry_list& read = *detail::in_cluster_block(&shared.of_block, threadIdx.x >> bit_length(readers - 1));
  const unsigned count = read.count;
  unsigned i = threadIdx.x & (readers - 1);
  // The first entry is read before the count has arrived.
  KERF_DETAIL_NO_UNROLL
  do {
    if (const packed_entry x = read.entries[i]; x != no_entry) shared.of_cluster.add(x);
    i += readers;
  } while (i < smaller(count, +entry_list::capacity));
  cluster_arrive_with_shared();  // this thread has used all that it read from other blocks, so those reads are done
  __syncthreads();
  return shared.of_cluster;
}

/// Sets the leader's `winners` to the `k` best of some entries. `own` is as for `find_threshold`. `list(threshold)`
/// adds the block's entries that pass to `of_block`. A block of a cluster must then wait at the cluster's barrier
/// before it ends. Collective for the cluster.
template <class List>
KERF_DETAIL_DEVICE void select_few(few_winners_storage& shared, thread_sets sets, unsigned k, packed_entry own,
                                   List list) {
  const row_cluster cluster = sets.cluster;
  for (;;) {
    list(find_threshold(shared, sets, k, own));
    const entry_list& passed = gather_lists(shared, cluster);
    if (passed.count <= most_ranked) {
      if (!row_cluster::is_leader()) return;
      detail::rank_by_comparing(passed.entries, passed.count, [&](unsigned place, packed_entry x) {
        if (place < k) shared.winners[place] = static_cast<unsigned>(x);
      });
      __syncthreads();
      return;
    }
    // The best entries were in few sets, or many tie. Each block finds a closer threshold among those in its list.
    own = no_entry;
    KERF_DETAIL_NO_UNROLL
    for (unsigned i = threadIdx.x; i < smaller(passed.count, +entry_list::capacity); i += blockDim.x) {
      own = smaller(own, passed.entries[i]);
    }
    if (cluster.shift > 0) cluster_wait();
    __syncthreads();
    shared.clear();
    sets.cluster = {0};
  }
}

}  // namespace kerf::detail
