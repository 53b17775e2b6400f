// A list of candidates in shared memory, and finding the best few of them.
//
// Its cells hold a header, the bins, the entries, and 16 bits for each winner.
#pragma once

#include <kerf/block/block_scan.cuh>
#include <kerf/top_k/keys.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace kerf::detail {

/// Each of the first threads owns four bins, which it reads in one load.
inline constexpr unsigned list_bins = 1024;

/// The start of a selection's cells.
template <class Key>
struct select_header {
  scan_storage<unsigned> storage;
  uint4 found;  // by a pass of `cut`: a bin, the entries before it, and its count
  Key least;
  Key most;
  entry<Key> bound;  // for the other blocks of a cluster
  unsigned count;    // of the slots that were claimed
  unsigned seed;
  unsigned short starts[(list_bins / cells_in_vector) + 1];  // of each thread's bins, in a sort's first attempt
};

/// The header, and room to align it.
inline constexpr unsigned header_cells =
    (sizeof(select_header<unsigned long long>) / sizeof(unsigned)) + cells_in_vector;

/// The cells that a list takes besides its entries. The sort needs 16 bits for each winner.
__host__ __device__ constexpr unsigned list_overhead(unsigned k) { return header_cells + list_bins + ((k + 1) / 2); }

inline constexpr unsigned most_entries = 0xffff;

/// The entries that `cells` hold for a selection of `k`, at `words` cells each. They end at a whole vector.
__host__ __device__ constexpr unsigned list_capacity(unsigned cells, size_t k, unsigned words) {
  const unsigned overhead = list_overhead(static_cast<unsigned>(smaller<size_t>(k, most_entries)));
  return smaller((cells - smaller(overhead, cells)) / words, unsigned{most_entries}) & ~(cells_in_vector - 1);
}

/// An entry as a list stores it, with no padding.
template <class Key>
struct alignas(sizeof(Key) == 4 ? 8 : 4) stored_entry {
  unsigned words[(sizeof(Key) / sizeof(unsigned)) + 1];

  KERF_DETAIL_DEVICE void set(entry<Key> x) {
    if constexpr (sizeof(Key) == 4) {
      *this = {{x.key, x.index}};
    } else {
      *this = {{static_cast<unsigned>(x.key), static_cast<unsigned>(x.key >> 32), x.index}};
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> get() const {
    if constexpr (sizeof(Key) == 4) {
      return {words[0], words[1]};
    } else {
      return {(Key{words[1]} << 32) | words[0], words[2]};
    }
  }
};

template <class Key, class Group>
class candidate_list {
 public:
  using value = entry<Key>;
  using stored = stored_entry<Key>;

  /// Nothing has touched `cells` since the last barrier.
  KERF_DETAIL_DEVICE candidate_list(const Group& threads, span<unsigned> cells, size_t k)
      : group(threads),
        rank(detail::as_index(threads.thread_rank())),
        size(detail::as_index(threads.num_threads())),
        header(*reinterpret_cast<select_header<Key>*>(detail::first_vector(cells))),
        room(detail::first_vector(cells) + header_cells - cells_in_vector, cells.size() - header_cells),
        capacity(list_capacity(static_cast<unsigned>(cells.size()), k, sizeof(stored) / sizeof(unsigned))),
        entries(reinterpret_cast<stored*>(room.data() + list_bins)),
        bin_bits(smaller(bit_length(size) + 1, bit_length(list_bins - 1))) {}

  const Group group;
  const unsigned rank;
  const unsigned size;
  select_header<Key>& header;
  const span<unsigned> room;  // the cells after the header, aligned for vectors
  const unsigned capacity;
  stored* const entries;
  const int bin_bits;  // a small group has fewer bins
  Key least = 0;       // of the keys at the last `cut`
  unsigned ties = 0;   // the winners that have the key of its bound, if it had to look at their indices

  /// A new scan, for use between two barriers. One that was kept would take registers from the reading of the row.
  [[nodiscard]] KERF_DETAIL_DEVICE block_scan<unsigned, any_size, Group> scan() const {
    return {group, header.storage, synced};
  }

  /// Empties the list. It leaves the entries as they are. A barrier on return.
  KERF_DETAIL_DEVICE void clear(unsigned seed) const {
    if (rank == 0) {
      header.count = 0;
      header.seed = seed;
      reset_range();
    }
    if (owns_bins()) detail::store_words(own_bins(), uint4{});
    group.sync();
  }

  [[nodiscard]] KERF_DETAIL_DEVICE bool owns_bins() const { return rank * cells_in_vector < 1U << bin_bits; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned* own_bins() const { return room.data() + (rank * cells_in_vector); }
  [[nodiscard]] KERF_DETAIL_DEVICE uint4 own_counts() const {
    return owns_bins() ? detail::load_words<uint4, 1>(own_bins())[0] : uint4{};
  }

  /// Calls `f(slot, entry)` for each of the first `count` entries, in some thread.
  template <class Function>
  KERF_DETAIL_DEVICE void for_each_entry(unsigned count, Function f) const {
    KERF_DETAIL_NO_UNROLL
    for (unsigned slot = rank; slot < count; slot += size) f(slot, entries[slot].get());
  }

  /// Gives the first of `count` new slots, which may lie past the capacity. Any thread may call it, in any branch.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned claim(unsigned count) const { return atomicAdd(&header.count, count); }

  /// Gives a bound that from `wanted` to `wanted + slack` of the first `count` entries do not exceed. No index is above
  /// `last`. It first replaces each key with `make_key` of it. A barrier has followed the writing of the entries, and
  /// one follows their last reading here.
  ///
  /// This is a radix selection, on keys and then on the indices of those that tie. Its bins span only the range that is
  /// in use, so one or two passes are mostly enough, however close the scores are.
  template <class MakeKey>
  KERF_DETAIL_DEVICE value cut(unsigned count, unsigned wanted, unsigned slack, unsigned last, MakeKey make_key) {
    Key low = 0;
    Key high = 0;
    find_range(count, make_key, low, high);
    least = low;
    ties = 0;
    Key tie = 0;
    for (bool by_index = false;;) {
      if (low == high && !by_index) {
        by_index = true;
        ties = wanted;
        tie = low;
        low = 0;
        high = last;
      }
      const int shift = larger(detail::bit_length(high - low) - bin_bits, 0);
      for_each_entry(count, [&](unsigned /*slot*/, value x) {
        const Key offset = (by_index ? x.index : x.key) - low;
        if (offset <= high - low && (!by_index || x.key == tie)) atomicAdd(room.data() + (offset >> shift), 1U);
      });
      group.sync();
      if (rank == 0) reset_range();
      const uint4 found = find_bin(wanted);
      wanted -= found.y;
      low += Key{found.x} << shift;
      high = low + smaller<Key>(high - low, (Key{1} << shift) - 1);
      if (found.z - wanted <= slack) return by_index ? value{tie, static_cast<unsigned>(high)} : value{high, ~0U};
    }
  }

 private:
  KERF_DETAIL_DEVICE void reset_range() const {
    header.least = ~Key{0};
    header.most = 0;
  }

  template <class MakeKey>
  KERF_DETAIL_DEVICE void find_range(unsigned count, MakeKey make_key, Key& low, Key& high) const {
    low = ~Key{0};
    for_each_entry(count, [&](unsigned slot, value x) {
      x.key = make_key(x.key);
      if constexpr (!cuda::std::is_same_v<MakeKey, unchanged>) entries[slot].set(x);
      low = smaller(low, x.key);
      high = larger(high, x.key);
    });
    // The compiler combines a warp's atomics only if they have 32 bits.
    if constexpr (sizeof(Key) == 8) {
      const warp_scan<Key> lanes;
      low = lanes.reduce(low, kerf::op([](Key a, Key b) { return smaller(a, b); }));
      high = lanes.reduce(high, kerf::op([](Key a, Key b) { return larger(a, b); }));
    }
    if (sizeof(Key) == 4 || rank % warp_size == 0) {
      atomicMin(&header.least, low);
      atomicMax(&header.most, high);
    }
    group.sync();
    low = header.least;
    high = header.most;
  }

  /// Finds the bin in which the counts reach `wanted`, and clears them all. It has fewer than half the barriers of
  /// `scan.find` and a new histogram, and a short row spends most of its time here.
  [[nodiscard]] KERF_DETAIL_DEVICE uint4 find_bin(unsigned wanted) const {
    const uint4 own = own_counts();
    if (owns_bins()) detail::store_words(own_bins(), uint4{});
    const unsigned total = own.x + own.y + own.z + own.w;
    const unsigned before = scan().exclusive(total).value;
    if (before < wanted && wanted <= before + total) {
      uint4 found = {rank * cells_in_vector, before, own.x, 0};
      const unsigned later[] = {own.y, own.z, own.w};
      KERF_DETAIL_UNROLL
      for (const unsigned count : later) {
        if (found.y + found.z < wanted) found = {found.x + 1, found.y + found.z, count, 0};
      }
      header.found = found;
    }
    group.sync();
    return header.found;
  }
};

}  // namespace kerf::detail
