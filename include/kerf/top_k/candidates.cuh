// The list of candidates in shared memory, and a radix selection that finds the best few of them.
#pragma once

#include <kerf/block/block_scan.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/top_k/keys.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace kerf::detail {

/// The bins of the list's histogram. Each of the first threads owns four, which it reads in one load.
inline constexpr unsigned list_bins = 1024;

/// The bin of a histogram in which the running sum reaches some number.
struct alignas(vector_bytes) reached_bin {
  unsigned bin;
  unsigned before;  // the sum of the earlier bins
  unsigned count;
};

KERF_DETAIL_DEVICE unsigned sum_of(uint4 counts) { return counts.x + counts.y + counts.z + counts.w; }

/// Which of the four bins from `first` on brings the sum from `before` to `wanted`.
KERF_DETAIL_DEVICE reached_bin find_among_four(uint4 counts, unsigned first, unsigned before, unsigned wanted) {
  reached_bin found = {first, before, counts.x};
  const unsigned later[] = {counts.y, counts.z, counts.w};
  KERF_DETAIL_UNROLL
  for (const unsigned count : later) {
    if (found.before + found.count < wanted) found = {found.bin + 1, found.before + found.count, count};
  }
  return found;
}

/// The start of a selection's cells.
template <class Key>
struct select_header {
  scan_storage<unsigned> storage;
  reached_bin found;
  Key least;  // the range of the list's keys
  Key most;
  entry<Key> threshold;  // for the other blocks of a cluster
  unsigned count;        // of the slots that were claimed
  unsigned seed;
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

template <class Key>
struct select_views {
  struct list_views {
    span<unsigned> bins;
    span<stored_entry<Key>> entries;
    span<unsigned short> order;  // the slots of the winners, as the sort arranges them
  };
  struct after_header {
    span<unsigned> cells;  // all of them, for the radix selection on the row and for the sort's bitmap
    list_views list;
  };

  select_header<Key>& header;
  after_header work;
};

/// Carves the cells of a selection of `k`. The caller has checked that they are enough.
template <class Key>
KERF_DETAIL_DEVICE select_views<Key> carve_select_cells(span<unsigned> cells, size_t k) {
  const unsigned capacity =
      list_capacity(static_cast<unsigned>(cells.size()), k, sizeof(stored_entry<Key>) / sizeof(unsigned));
  const auto list = kerf::layout(kerf::array<unsigned>(list_bins), kerf::array<stored_entry<Key>>(capacity),
                                 kerf::array<unsigned short>(k));
  const auto work = kerf::array<unsigned, vector_bytes>(static_cast<unsigned>(cells.size()) - header_cells);
  const auto all = kerf::layout(kerf::object<select_header<Key>>(), kerf::overlay(work, list));
  return detail::as_struct<select_views<Key>>(
      part_access::view(all, reinterpret_cast<byte*>(detail::first_vector(cells))));
}

/// The entries of a row that may be among its winners, as one thread of the group sees them.
template <class Key, class Group>
class candidate_list {
 public:
  using value = entry<Key>;
  using stored = stored_entry<Key>;

  /// Nothing has touched `cells` since the last barrier.
  KERF_DETAIL_DEVICE candidate_list(const Group& threads, span<unsigned> cells, size_t k)
      : candidate_list(threads, detail::carve_select_cells<Key>(cells, k)) {}

  const Group group;
  const unsigned rank;
  const unsigned size;
  select_header<Key>& header;
  const span<unsigned> work_cells;
  unsigned* const bins;
  const unsigned capacity;
  stored* const entries;
  unsigned short* const order;
  const int bin_bits;  // a small group has fewer bins
  Key least = 0;       // the least key, at the last `find_threshold`
  unsigned ties = 0;   // the winners whose key equals that threshold's, if their indices had to decide

  /// A new scan, for use between two barriers. As a member, it would hold registers while the row is read.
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
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned* own_bins() const { return bins + (rank * cells_in_vector); }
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

  /// Gives a threshold that at least `wanted` of the first `count` entries pass, and at most `slack` more. An entry
  /// passes unless it is greater. No index is above `last`. It first replaces each key with `make_key` of it.
  /// It needs a barrier after the entries were written, and has one after it last reads them.
  ///
  /// This is a radix selection, on keys and then on the indices of those that tie. Its bins span only the range that is
  /// in use, so one or two passes are usually enough, however close the scores are.
  template <class MakeKey>
  KERF_DETAIL_DEVICE value find_threshold(unsigned count, unsigned wanted, unsigned slack, unsigned last,
                                          MakeKey make_key) {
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
        if (offset <= high - low && (!by_index || x.key == tie)) atomicAdd(bins + (offset >> shift), 1U);
      });
      group.sync();
      if (rank == 0) reset_range();
      const reached_bin found = find_bin(wanted);
      wanted -= found.before;
      low += Key{found.bin} << shift;
      high = low + smaller<Key>(high - low, (Key{1} << shift) - 1);
      if (found.count - wanted <= slack) return by_index ? value{tie, static_cast<unsigned>(high)} : value{high, ~0U};
    }
  }

 private:
  KERF_DETAIL_DEVICE candidate_list(const Group& threads, const select_views<Key>& views)
      : group(threads),
        rank(detail::as_index(threads.thread_rank())),
        size(detail::as_index(threads.num_threads())),
        header(views.header),
        work_cells(views.work.cells),
        bins(views.work.list.bins.data()),
        capacity(static_cast<unsigned>(views.work.list.entries.size())),
        entries(views.work.list.entries.data()),
        order(views.work.list.order.data()),
        bin_bits(smaller(bit_length(size) + 1, bit_length(list_bins - 1))) {}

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
  [[nodiscard]] KERF_DETAIL_DEVICE reached_bin find_bin(unsigned wanted) const {
    const uint4 own = own_counts();
    if (owns_bins()) detail::store_words(own_bins(), uint4{});
    const unsigned before = scan().exclusive(sum_of(own)).value;
    if (before < wanted && wanted <= before + sum_of(own)) {
      header.found = find_among_four(own, rank * cells_in_vector, before, wanted);
    }
    group.sync();
    return header.found;
  }
};

}  // namespace kerf::detail
