// Finds the key of the last winner among the keys that a block or a cluster holds in its registers, for
// device_in_registers.cuh.
//
// It is a radix selection with no guess and no sort. Each block counts a digit of its keys, and reads the counts of the
// others. Those also tell it how many winners lie in earlier blocks. Its time is nearly all latency, so every warp
// searches the counts for itself, which spares the barriers that would pass a result on.
#pragma once

#include <kerf/top_k/device_cluster.cuh>

namespace kerf::detail {

/// A warp searches a *chunk* of 128 counts at once, which is enough for a narrow digit. A wide digit has 32 chunks, and
/// the search first finds one of those.
inline constexpr int narrow_digit_bits = 7;
inline constexpr int wide_digit_bits = 12;
inline constexpr unsigned chunk_size = 1U << narrow_digit_bits;
inline constexpr unsigned chunks_summed_at_once = 4;
inline constexpr int most_wide_digits = divide_up(32, wide_digit_bits);

/// The cells that count a digit. The one after the last value counts the keys that are no candidates.
__host__ __device__ constexpr unsigned cells_for_digit(int bits) { return (1U << bits) + cells_in_vector; }

/// A block alone counts one wide digit, and then narrow ones. No cell is used twice, so all are cleared at the start.
struct alignas(vector_bytes) block_counts {
  static constexpr unsigned most_listed = 16;  // with more candidates, another digit can be faster than `finish`
  static constexpr int most_narrow_digits = divide_up(32 - wide_digit_bits, narrow_digit_bits);

  unsigned first_digit[cells_for_digit(wide_digit_bits)];
  unsigned later_digits[most_narrow_digits * cells_for_digit(narrow_digit_bits)];
  unsigned through_chunk[most_wide_digits][warp_size];  // the keys in a chunk and in those before it

  // The short cuts look for least values. They store them inverted, so that a cleared cell is the worst.
  unsigned listed[most_listed];  // the unknown bits of a few candidates
  unsigned listed_count;
  unsigned margins[most_narrow_digits - 1][2];  // from each end of the candidates' range to the nearest of them
};

/// What a block of a cluster has besides. Each digit costs a cluster more, so all its digits are wide.
struct alignas(vector_bytes) cluster_counts {
  /// What a search reads, added over some of the blocks.
  struct gathered {
    unsigned through_chunk[warp_size];
    unsigned in_chunk[chunk_size];
  };

  // The third digit has 256 values, but `sum_chunks` reads more.
  unsigned later_digits[cells_for_digit(wide_digit_bits) + (chunks_summed_at_once * chunk_size)];
  gathered of_all[most_wide_digits];
  gathered of_earlier[most_wide_digits];  // the blocks before this one
};

/// Collective, with no barrier.
template <class Counts>
KERF_DETAIL_DEVICE void clear_counts_of_search(Counts& counts) {
  constexpr unsigned vectors = sizeof(Counts) / vector_bytes;
  constexpr unsigned batch = 5;  // enough for 256 threads to need no loop
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = threadIdx.x; first < vectors; first += batch * blockDim.x) {
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < batch; ++turn) {
      if (const unsigned i = first + (turn * blockDim.x); i < vectors) reinterpret_cast<uint4*>(&counts)[i] = {};
    }
  }
}

KERF_DETAIL_DEVICE unsigned count_lanes(bool flag) { return as_index(__popc(__ballot_sync(all_lanes, flag))); }

/// Sets the cleared `through_chunk` to the running totals of the chunks that hold the first `values` of `counts`. It
/// may read on to a multiple of four chunks, which changes only totals past the last winner. Collective, with no
/// barrier.
KERF_DETAIL_DEVICE void sum_chunks(const unsigned* counts, unsigned values, unsigned* through_chunk) {
  const unsigned lane = threadIdx.x % warp_size;
  // The shuffle shows the compiler that whole warps take the loop.
  const unsigned warp = __shfl_sync(all_lanes, threadIdx.x / warp_size, 0);
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = warp * chunks_summed_at_once; first * chunk_size < values;
       first += blockDim.x / warp_size * chunks_summed_at_once) {
    const auto* vectors = reinterpret_cast<const uint4*>(counts) + (first * warp_size) + lane;
    unsigned through = 0;
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < chunks_summed_at_once; ++i) {
      const unsigned total = warp_sum(sum_of(vectors[i * warp_size]), static_cast<int>(lane), warp_size);
      through += lane >= first + i ? total : 0;
    }
    atomicAdd(through_chunk + lane, through);
  }
}

/// Adds `Size` of each block's `counts` to `all`, and those of the blocks before this one to `earlier` too. Collective,
/// and a barrier on return.
template <unsigned Size>
KERF_DETAIL_DEVICE void gather_counts(row_cluster cluster, unsigned* counts, unsigned (&all)[Size],
                                      unsigned (&earlier)[Size]) {
  constexpr int each = Size / warp_size;
  const unsigned lane = threadIdx.x % warp_size;
  KERF_DETAIL_NO_UNROLL
  for (unsigned block = threadIdx.x / warp_size; block >> cluster.shift == 0; block += blockDim.x / warp_size) {
    const unsigned* theirs = detail::in_cluster_block(counts, block) + lane;
    unsigned own[each];
    KERF_DETAIL_UNROLL
    for (int i = 0; i < each; ++i) own[i] = theirs[i * warp_size];
    KERF_DETAIL_UNROLL
    for (int i = 0; i < each; ++i) {
      atomicAdd(all + (i * warp_size) + lane, own[i]);
      atomicAdd(earlier + (i * warp_size) + lane, block < row_cluster::rank() ? own[i] : 0);
    }
  }
  __syncthreads();
}

/// One thread's part in the search. The *candidates* are the keys that have the bits which are known so far.
class key_search {
 public:
  /// The keys have `width` bits. `of_cluster` is read only if `blocks` are several. All counts start as zeros.
  KERF_DETAIL_DEVICE key_search(row_cluster blocks, block_counts& of_block, cluster_counts* of_cluster, unsigned k,
                                int width)
      : wanted(k), cluster_(blocks), of_block_(of_block), of_cluster_(of_cluster), unknown_(width) {}

  unsigned wanted;  // the winners among the candidates
  unsigned candidates = ~0U;
  unsigned earlier_winners = 0;  // in the blocks before this one, and not among the candidates
  unsigned earlier_candidates = 0;

  /// Goes on until all candidates win or are equal, and gives the greatest key that one may have. The row has `size`
  /// scores. A thread that `has_scores` counts all its keys, also any that stand for places past the end. Collective
  /// for the cluster.
  template <int Count>
  KERF_DETAIL_DEVICE unsigned find_last_key(const unsigned (&keys)[Count], unsigned size, bool has_scores) {
    const bool is_alone = cluster_.shift == 0;
    const int later_bits = is_alone ? narrow_digit_bits : wide_digit_bits;
    unsigned* const later_digits = is_alone ? of_block_.later_digits : of_cluster_->later_digits;
    unsigned* counts = of_block_.first_digit;
    bool may_finish = true;
    KERF_DETAIL_NO_UNROLL
    for (int pass = 0; is_open(); ++pass) {
      const int bits = smaller(unknown_, pass == 0 ? wide_digit_bits : later_bits);
      unsigned candidates_before = smaller(candidates, size);
      unknown_ -= bits;
      if (has_scores) count_digit(keys, counts, pass, bits);
      known_ += find_digit(counts, pass, bits) << unknown_;
      if (!is_open()) break;
      counts = pass == 0 ? later_digits : counts + cells_for_digit(later_bits);
      // `finish` and `skip_shared_bits` are short cuts for a block alone that may still need two digits or more.
      if (!is_alone || unknown_ <= narrow_digit_bits) continue;
      if (may_finish && candidates <= block_counts::most_listed) {
        if (finish(keys, has_scores)) break;
        may_finish = false;
        candidates_before = candidates;
      }
      // A step that told no candidates apart is a sign that they tie, or are very close.
      if (candidates >= candidates_before) skip_shared_bits(keys, has_scores, of_block_.margins[pass]);
    }
    return known_ + ((1U << unknown_) - 1);
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE bool is_open() const { return unknown_ > 0 && candidates != wanted; }

  /// Counts the `bits` that precede the unknown ones.
  template <int Count>
  KERF_DETAIL_DEVICE void count_digit(const unsigned (&keys)[Count], unsigned* counts, int pass, int bits) const {
    const unsigned address = as_index(shared_address_of(counts));
    const auto count = [&](unsigned offset) {
      const auto cell = static_cast<int>(multiply_add(offset >> unknown_, sizeof(unsigned), address));
      atomicAdd(&detail::at_shared_address<unsigned>(cell), 1U);
    };
    if (pass == 0) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) count(keys[i]);
    } else {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) count(smaller(keys[i] - known_, 1U << (unknown_ + bits)));
    }
  }

  /// Finds which digit, counted over the cluster, holds the last winner. Collective, and a barrier on entry.
  KERF_DETAIL_DEVICE unsigned find_digit(unsigned* counts, int pass, int bits) {
    const bool has_chunks = bits > narrow_digit_bits;
    if (has_chunks) {
      __syncthreads();
      sum_chunks(counts, 1U << bits, of_block_.through_chunk[pass]);
    }
    cluster_.sync();
    if (cluster_.shift == 0) {
      const unsigned first = has_chunks ? find_chunk(of_block_.through_chunk[pass]) * chunk_size : 0;
      return first + find_in_chunk(counts + first);
    }
    cluster_counts::gathered& all = of_cluster_->of_all[pass];
    cluster_counts::gathered& earlier = of_cluster_->of_earlier[pass];
    unsigned chunk = 0;
    if (has_chunks) {
      detail::gather_counts(cluster_, of_block_.through_chunk[pass], all.through_chunk, earlier.through_chunk);
      chunk = find_chunk(all.through_chunk);
    }
    detail::gather_counts(cluster_, counts + (chunk * chunk_size), all.in_chunk, earlier.in_chunk);
    const unsigned found = find_in_chunk(all.in_chunk);

    const unsigned lane = threadIdx.x % warp_size;
    unsigned before = lane + 1 == chunk ? earlier.through_chunk[lane] : 0;
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < chunk_size; i += warp_size) before += i + lane < found ? earlier.in_chunk[i + lane] : 0;
    earlier_winners += warp_sum(before, static_cast<int>(lane), warp_size);
    earlier_candidates = earlier.in_chunk[found];
    return (chunk * chunk_size) + found;
  }

  /// Finds which chunk holds the last winner. Collective for a warp.
  KERF_DETAIL_DEVICE unsigned find_chunk(const unsigned* through_chunk) {
    const unsigned through = through_chunk[threadIdx.x % warp_size];
    const unsigned chunk = count_lanes(through < wanted);
    wanted = warp_min(through < wanted ? wanted - through : wanted);
    return chunk;
  }

  /// Finds which of a chunk's `counts` holds the last winner. Collective for a warp.
  KERF_DETAIL_DEVICE unsigned find_in_chunk(const unsigned* counts) {
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    const auto own = detail::load_words<unsigned, cells_in_vector>(counts + (lane * cells_in_vector));
    sum add;
    const lane_scan<warp_size, false, presence::full> lanes(lane, warp_size);
    // How far each running sum is past `wanted`. One that falls short wraps round, and has its top bit set.
    unsigned past = lanes.scan((own[0] + own[1]) + (own[2] + own[3]), add).through - wanted;
    unsigned least_past = ~0U;
    unsigned least_lacking = wanted - 1;  // one less than what a sum lacks
    unsigned short_sums = 0;
    KERF_DETAIL_UNROLL
    for (int i = cells_in_vector - 1; i >= 0; --i) {
      least_past = smaller(least_past, past);
      least_lacking = smaller(least_lacking, ~past);
      short_sums += past >> 31;
      past -= own[i];
    }
    wanted = warp_min(least_lacking) + 1;
    candidates = wanted + warp_min(least_past);
    return warp_sum(short_sums, lane, warp_size);
  }

  /// Finds all the unknown bits at once, if a block alone has a few candidates. It fails if one thread has two that are
  /// equal. Collective.
  template <int Count>
  KERF_DETAIL_DEVICE bool finish(const unsigned (&keys)[Count], bool has_scores) {
    constexpr unsigned most = block_counts::most_listed;
    KERF_DETAIL_NO_UNROLL
    for (unsigned from = 0; has_scores;) {
      const unsigned distance = detail::least_distance(keys, known_ + from);
      if (distance >= (1U << unknown_) - from) break;
      // The compiler would wrap an atomicAdd in warp aggregation, which takes longer than these few.
      of_block_.listed[atomicInc(&of_block_.listed_count, most)] = ~(from + distance);
      from += distance + 1;
    }
    __syncthreads();
    if (of_block_.listed_count != candidates) return false;
    // Two lanes rank each candidate, and each of them compares it with half of the list.
    const unsigned lane = threadIdx.x % warp_size;
    const unsigned own = of_block_.listed[lane / 2];
    const auto others = detail::load_words<unsigned, most / 2>(of_block_.listed + (lane % 2 * (most / 2)));
    unsigned better = 0;
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < most / 2; ++i) better = detail::add_if(others.at[i] > own, 1U, better);
    better += __shfl_xor_sync(all_lanes, better, 1);
    const unsigned last = warp_min(better < wanted ? own : ~0U);
    wanted -= count_lanes(own > last) / 2;
    candidates = count_lanes(own == last) / 2;
    known_ += ~last;
    unknown_ = 0;
    return true;
  }

  /// Takes all the leading bits that the candidates of a block alone share as known. Collective.
  template <int Count>
  KERF_DETAIL_DEVICE void skip_shared_bits(const unsigned (&keys)[Count], bool has_scores, unsigned (&margins)[2]) {
    const unsigned last_offset = (1U << unknown_) - 1;
    unsigned from_last = ~0U;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) from_last = smaller(from_last, known_ + last_offset - keys[i]);
    if (has_scores) {
      atomicMax(&margins[0], ~detail::least_distance(keys, known_));
      atomicMax(&margins[1], ~from_last);
    }
    __syncthreads();
    const unsigned least = ~margins[0];
    unknown_ = bit_length(least ^ (last_offset - ~margins[1]));
    known_ += least >> unknown_ << unknown_;
  }

  row_cluster cluster_;
  block_counts& of_block_;
  cluster_counts* of_cluster_;
  int unknown_;  // how many low bits are not known yet
  unsigned known_ = 0;
};

}  // namespace kerf::detail
