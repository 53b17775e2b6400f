// The one pass over a row: listing the entries that pass a threshold.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/tile/reader.cuh>
#include <kerf/top_k/candidates.cuh>

namespace kerf::detail {

/// One lane's share of what a warp reads at once: up to eight vectors, whose items have a bit each in one mask.
template <class Item>
struct filter_batch {
  static constexpr unsigned width = vector_bytes / sizeof(Item);
  static constexpr unsigned loads = width > 8 ? 4 : 8;
  static constexpr unsigned size = width * loads;
  using mask = cuda::std::conditional_t<(size > 32), unsigned long long, unsigned>;

  unsigned present;  // vectors
  items<uint4, loads> vectors =
      detail::blank<uint4, loads>();  // uninitialised, they would stay live all through the loop

  KERF_DETAIL_DEVICE filter_batch(const Item* first, unsigned count) : present(count) {
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < loads; ++turn) {
      if (turn < present) vectors.at[turn] = detail::load_words<uint4, 1>(first + offset_of(turn * width))[0];
    }
  }

  /// The offset, from this lane's first item, of the item that has this bit in the mask.
  KERF_DETAIL_DEVICE static unsigned offset_of(unsigned bit) {
    return (bit / width * width * warp_size) + (bit % width);
  }

  /// The bits of the items that lie no further than `offset` from the first.
  KERF_DETAIL_DEVICE static mask up_to(unsigned offset) {
    const unsigned last = (offset / (width * warp_size) * width) + smaller(offset % (width * warp_size), width - 1);
    return (mask{2} << last) - 1;
  }

  /// A vector's items. They are unpacked again at each use. Otherwise each narrow item would keep a register.
  KERF_DETAIL_DEVICE items<Item, width> operator[](unsigned turn) const {
    const uint4 packed = vectors.at[turn];
    items<Item, width> unpacked;
    detail::copy_bits(unpacked, uint4{kept_in_register(packed.x), kept_in_register(packed.y),
                                      kept_in_register(packed.z), kept_in_register(packed.w)});
    return unpacked;
  }

  /// Marks the items whose key is less than `limit`, or equal to it if `with_ties`. It compares scores and makes no
  /// keys, which leaves two instructions for an item.
  template <class Row>
  [[nodiscard]] KERF_DETAIL_DEVICE mask passing(const Row& row, typename Row::key limit, bool with_ties) const {
    using order = typename Row::order;
    // The scores up to `edge` are the ones that pass, or for the largest, the ones that do not.
    const unsigned step_down = with_ties == row.largest ? 1 : 0;
    const auto ascending_limit = row.flipped(smaller(limit, +order::all_ones));
    const auto edge = order::score_of(ascending_limit - step_down);
    unsigned halves[2] = {};
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < loads; ++turn) {
      if (turn >= present) break;
      const auto vector = (*this)[turn];
      KERF_DETAIL_UNROLL
      for (unsigned bit = turn * width; bit < (turn + 1) * width; ++bit) {
        halves[bit / 32] = detail::add_if(order::at_most(row.score_of(vector.at[bit % width]), edge), 1U << (bit % 32),
                                          halves[bit / 32]);
      }
    }
    mask up_to_edge = 0;
    detail::copy_bits(up_to_edge, halves);
    if (ascending_limit - step_down >= order::highest) up_to_edge = ~mask{0};
    if (ascending_limit < order::lowest + step_down) up_to_edge = 0;
    return (row.largest ? ~up_to_edge : up_to_edge) & (~mask{0} >> ((8 * sizeof(mask)) - (present * width)));
  }
};

/// Registers cannot be indexed at run time. So a lane with up to this many marked items reads them again, from the
/// cache. With more, the warp tests the bit of every item in its registers.
inline constexpr unsigned most_marks_to_reload = 2;

/// `filter_row` for `vectors` of items, from item `first` on.
template <class Row, class List>
KERF_DETAIL_DEVICE void filter_vectors(const Row& row, unsigned first, unsigned vectors, typename List::value threshold,
                                       const List& list) {
  using batch = filter_batch<typename Row::item>;
  using mask = typename batch::mask;
  KERF_DETAIL_NO_UNROLL
  for (unsigned turn = list.rank;; turn += list.size) {
    const unsigned own = (turn / warp_size * warp_size * batch::loads) + (turn % warp_size);
    if (own >= vectors) break;
    const unsigned start = first + (own * batch::width);
    const batch loaded(row.data + start, smaller(divide_up<unsigned>(vectors - own, warp_size), +batch::loads));
    // Ties pass up to the threshold's index. Only the batch that holds it needs both tests.
    const bool holds_threshold = threshold.index - start < batch::size * warp_size;
    mask marks = loaded.passing(row, threshold.key, start <= threshold.index);
    if (holds_threshold) marks &= batch::up_to(threshold.index - start) | loaded.passing(row, threshold.key, false);
    if (marks == 0) continue;
    const unsigned count = detail::as_index(cuda::std::popcount(marks));
    const unsigned slot = list.claim(count);
    if (slot + count > list.capacity) continue;
    auto* next = list.entries + slot;
    if (__any_sync(__activemask(), count > most_marks_to_reload) != 0) {
      KERF_DETAIL_UNROLL
      for (unsigned load = 0; load < batch::loads; ++load) {
        const auto vector = loaded[load];
        KERF_DETAIL_UNROLL
        for (unsigned bit = load * batch::width; bit < (load + 1) * batch::width; ++bit) {
          if ((marks >> bit & 1) != 0)
            (next++)->set({row.bits_of(vector.at[bit % batch::width]), start + batch::offset_of(bit)});
        }
      }
      continue;
    }
    KERF_DETAIL_NO_UNROLL
    while (marks != 0) {
      const unsigned bit = detail::as_index(detail::bit_length(marks) - 1);
      const unsigned index = start + batch::offset_of(bit);
      (next++)->set({row.bits_of(row.data[index]), index});
      marks ^= mask{1} << bit;
    }
  }
}

/// Lists the entries from `first` up to `end` that pass `threshold`, or only counts them if they are too many. They
/// hold their scores' bits in place of keys. Vector loads pay only if `few_pass`. Collective, with no barrier.
template <class Row, class List>
KERF_DETAIL_DEVICE void filter_row(const Row& row, unsigned first, unsigned end, typename List::value threshold,
                                   bool few_pass, const List& list) {
  using item = typename Row::item;
  unsigned head = 0;
  unsigned in_vectors = 0;
  if constexpr (Row::in_memory && vector_bytes % sizeof(item) == 0 && alignof(item) == sizeof(item)) {
    using batch = filter_batch<item>;
    if (few_pass && row.stride == 1) {
      head = smaller(padding_to(row.data + first, line_bytes) / unsigned{sizeof(item)}, end - first);
      const unsigned vectors = (end - first - head) / batch::width;
      in_vectors = vectors * batch::width;
      detail::filter_vectors(row, first + head, vectors, threshold, list);
    }
  }

  // The items outside the vectors go to the last threads first, which have had the fewest batches.
  const unsigned scalars = end - first - in_vectors;
  const auto index_of = [&](unsigned i) { return first + i + (i < head ? 0 : in_vectors); };
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = list.size - 1 - list.rank; i < scalars; i += loads_in_flight * list.size) {
    items<item, loads_in_flight> loaded;
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < loads_in_flight; ++turn)
      loaded.at[turn] = row[index_of(smaller(i + (turn * list.size), scalars - 1))];
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < loads_in_flight; ++turn) {
      const typename List::value own = {row.bits_of(loaded.at[turn]), index_of(i + (turn * list.size))};
      if (i + (turn * list.size) >= scalars || threshold < typename List::value{row.key_of_bits(own.key), own.index})
        continue;
      if (const unsigned slot = list.claim(1); slot < list.capacity) list.entries[slot].set(own);
    }
  }
}

}  // namespace kerf::detail
