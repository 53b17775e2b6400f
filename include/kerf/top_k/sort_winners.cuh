// Puts the winners of a list in order, by index or by score.
#pragma once

#include <kerf/top_k/candidates.cuh>

namespace kerf::detail {

inline constexpr unsigned vector_bits = 8 * vector_bytes;

/// More winners than this that tie with the threshold get bins of their own.
inline constexpr unsigned most_ties_in_bin = 16;

/// With more winners than this in a bin, ranking them by comparison takes more instructions than a bitonic sort of some
/// thousand entries.
inline constexpr unsigned most_in_bin = 128;

/// `sort_winners` by index. Each winner sets its bit in a bitmap of `vectors`, and its place is the number of bits
/// before that. Bin v holds the place of the first winner in vector v. A row with more indices than bits takes several
/// rounds.
template <class List, class Value, class Emit>
KERF_DETAIL_DEVICE void sort_by_bitmap(const List& list, unsigned count, Value threshold, unsigned last,
                                       unsigned* bitmap, unsigned vectors, Emit emit) {
  const auto halves_of = [&](unsigned vector) {
    return detail::load_words<unsigned long long, 2>(bitmap + (vector * cells_in_vector));
  };
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = 0, placed = 0; first <= last; first += vectors * vector_bits) {
    const auto is_due = [&](Value x) { return !(threshold < x) && x.index - first < vectors * vector_bits; };
    if (first > 0) list.group.sync();
    KERF_DETAIL_NO_UNROLL
    for (unsigned i = list.rank; i < vectors; i += list.size) {
      detail::store_words(bitmap + (i * cells_in_vector), uint4{});
    }
    list.group.sync();
    list.for_each_entry(count, [&](unsigned /*slot*/, Value x) {
      if (is_due(x)) atomicOr(bitmap + ((x.index - first) / 32), 1U << (x.index % 32));
    });
    list.group.sync();
    unsigned starts[cells_in_vector] = {};
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < cells_in_vector; ++i) {
      if ((list.rank * cells_in_vector) + i >= vectors) break;
      const auto halves = halves_of((list.rank * cells_in_vector) + i);
      starts[i] = detail::as_index(__popcll(halves[0]) + __popcll(halves[1]));
    }
    placed = list.scan().exclusive(starts, kerf::init(placed));
    if (list.owns_bins()) detail::store_words(list.own_bins(), uint4{starts[0], starts[1], starts[2], starts[3]});
    list.group.sync();
    list.for_each_entry(count, [&](unsigned /*slot*/, Value x) {
      if (!is_due(x)) return;
      const unsigned vector = (x.index - first) / vector_bits;
      const auto halves = halves_of(vector);
      const bool in_second = x.index % vector_bits >= 64;
      const unsigned long long earlier = (in_second ? halves[1] : halves[0]) << 1 << (63 - (x.index % 64));
      emit(list.bins[vector] + detail::as_index((in_second ? __popcll(halves[0]) : 0) + __popcll(earlier)), x);
    });
  }
}

/// Replaces each count with the sum of those before it, and says whether some bin is overfull. A barrier on return.
template <class List>
[[nodiscard]] KERF_DETAIL_DEVICE bool counts_to_starts(const List& list) {
  const uint4 own = list.own_counts();
  const bool own_overfull = larger(larger(own.x, own.y), larger(own.z, own.w)) > most_in_bin;
  const unsigned total = sum_of(own);
  // The high half of the sum counts the threads that have an overfull bin.
  const auto sums = list.scan().exclusive(total + (own_overfull ? most_entries + 1 : 0));
  const unsigned start = sums.value & most_entries;
  if (list.owns_bins()) {
    detail::store_words(list.own_bins(), uint4{start, start + own.x, start + own.x + own.y, start + total - own.w});
  }
  list.group.sync();
  return sums.total > most_entries;
}

/// Batcher's bitonic sort, in the form where every comparison ascends. That form takes any count.
template <class List, class Precedes>
KERF_DETAIL_DEVICE void sort_bitonic(const List& list, unsigned short* order, unsigned count, Precedes precedes) {
  for (unsigned run = 1; run < count; run *= 2) {
    for (unsigned step = run; step > 0; step /= 2) {
      KERF_DETAIL_NO_UNROLL
      for (unsigned pair = list.rank; pair + (pair & (0U - step)) < count; pair += list.size) {
        const unsigned left = pair + (pair & (0U - step));
        const unsigned right = left ^ (step == run ? (2 * run) - 1 : step);
        if (right >= count || !precedes(order[right], list.entries[order[left]].get())) continue;
        order[left] = cuda::std::exchange(order[right], order[left]);
      }
      list.group.sync();
    }
  }
}

/// Calls `emit(place, entry)` for the `wanted` entries that `threshold`, from the last `find_threshold`, lets through.
/// The places are in the order of the entries if `by_key`, and otherwise in that of their indices.
///
/// This is a bucket sort: each entry finds its place in its bin by comparing itself with the others there. If a bin is
/// overfull, a bitonic sort runs instead.
template <class List, class Key, class Emit>
KERF_DETAIL_DEVICE void sort_winners(const List& list, unsigned count, unsigned wanted, entry<Key> threshold,
                                     unsigned last, bool by_key, Emit emit) {
  using value = entry<Key>;
  // A bitmap is faster unless it is mostly empty. It lies in the cells that the entries have left free.
  auto* bitmap = reinterpret_cast<unsigned*>(list.entries + detail::round_up(count, cells_in_vector));
  const unsigned vectors =
      smaller(static_cast<unsigned>(list.work_cells.data() + list.work_cells.size() - bitmap) / cells_in_vector,
              1U << list.bin_bits);
  if (!by_key && last / vector_bits < smaller(wanted, 2 * vectors)) {
    return detail::sort_by_bitmap(list, count, threshold, last, bitmap, smaller(vectors, (last / vector_bits) + 1),
                                  emit);
  }

  unsigned short* order = list.order;
  const auto precedes = [&](unsigned i, value x) {
    return by_key ? list.entries[i].get() < x : list.entries[i].get().index < x.index;
  };
  const int key_bits = by_key ? detail::bit_length(threshold.key - list.least) : 0;
  const int dropped_bits = sizeof(Key) == 8 ? larger(key_bits - 32, 0) : 0;
  const int index_shift = 32 - bit_length(last | 1);
  // Many winners may tie with the threshold, as masked scores do. Those get the last bins, spread by their indices.
  const bool has_ties = by_key && list.ties > most_ties_in_bin;
  const unsigned before_ties = has_ties ? ((wanted - list.ties) << 16) / wanted << 16 : 0;
  const int tie_shift = 32 - detail::bit_length(smaller(threshold.index, last) | 1);
  const auto bin_of = [&](value x) {
    // The first 32 bits of the key's offset and then the index, each without its leading zeros.
    const auto offset = static_cast<unsigned>((x.key - list.least) >> dropped_bits);
    const unsigned long long both = (static_cast<unsigned long long>(offset) << 32) | (x.index << index_shift);
    auto position = static_cast<unsigned>(both >> (key_bits - dropped_bits));
    if (has_ties) {
      position = x.key == threshold.key ? before_ties + __umulhi(x.index << tie_shift, ~before_ties)
                                        : __umulhi(position, before_ties);
    }
    return list.bins + (position >> (32 - list.bin_bits));
  };
  list.for_each_entry(count, [&](unsigned /*slot*/, value x) {
    if (!(threshold < x)) atomicAdd(bin_of(x), 1U);
  });
  list.group.sync();
  const bool overfull = detail::counts_to_starts(list);
  list.for_each_entry(count, [&](unsigned slot, value x) {
    if (!(threshold < x)) order[atomicAdd(bin_of(x), 1U)] = static_cast<unsigned short>(slot);
  });
  list.group.sync();
  if (overfull) detail::sort_bitonic(list, order, wanted, precedes);
  KERF_DETAIL_NO_UNROLL
  for (unsigned slot = list.rank; slot < wanted; slot += list.size) {
    const value own = list.entries[order[slot]].get();
    unsigned place = slot;
    if (!overfull) {
      const unsigned* bin = bin_of(own);
      const unsigned end = *bin;
      place = bin == list.bins ? 0 : bin[-1];
      KERF_DETAIL_NO_UNROLL
      for (unsigned other = place; other < end; ++other) place += precedes(order[other], own) ? 1 : 0;
    }
    emit(place, own);
  }
}

}  // namespace kerf::detail
