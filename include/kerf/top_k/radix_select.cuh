// Radix selection on a row itself, for any k and any length: a pass for each digit of the key, and one for the winners.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/tile/for_each.cuh>
#include <kerf/top_k/own_keys.cuh>

namespace kerf::detail {

using digit_total = unsigned long long;

/// A digit takes a cell for a block's count, and two for its total.
inline constexpr unsigned cells_per_digit = 3;
inline constexpr int most_digit_bits = 11;

/// A pass first counts its digits, and then scans their totals, so the two share their memory.
struct digit_views {
  span<unsigned> counts;
  scan_storage<digit_total>& scan;
};

__host__ __device__ constexpr auto digit_layout(int digit_bits) {
  return kerf::overlay(kerf::array<unsigned, vector_bytes>(1U << digit_bits),
                       kerf::object<scan_storage<digit_total>>());
}

/// The leading bits of the last winner's key, which the passes have found so far.
template <class Key>
struct radix_prefix {
  Key key;        // with zeros for the low bits that are unknown
  int unknown;    // how many those are
  size_t wanted;  // the winners among the keys that have the known bits

  [[nodiscard]] KERF_DETAIL_DEVICE int next_shift(int digit_bits) const { return larger(unknown - digit_bits, 0); }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned digits(int digit_bits) const { return 1U << smaller(unknown, digit_bits); }
};

/// Calls `f(key)` for each item, in any order. `Index` holds the row's size. Collective, with no barrier.
template <class Index, class Group, class Row, class Function>
KERF_DETAIL_DEVICE void for_each_key(const Group& group, const Row& row, Function f) {
  using item = typename Row::item;
  auto visit = [&](const item& x, unsigned /*one*/) { f(row.key_of(x)); };
  detail::read_unordered<Index>(group, detail::readable(row.data, row.size, row.stride), ones{},
                                item_visitor<decltype(visit)>{visit});
}

/// Adds to `totals` how many of the keys that have the known bits have each next digit. A barrier on entry and return,
/// unless the row is empty.
template <class Group, class Row>
KERF_DETAIL_DEVICE void count_digits(const Group& group, const Row& row, const radix_prefix<typename Row::key>& prefix,
                                     int digit_bits, span<unsigned> cells, span<digit_total> totals) {
  constexpr size_t most_in_cell = size_t{1} << 31;
  const int shift = prefix.next_shift(digit_bits);
  for (size_t first = 0; first < row.size; first += most_in_cell) {
    const block_histogram histogram(group, cells.first(prefix.digits(digit_bits)));
    detail::for_each_key<unsigned>(group, row.slice(first, most_in_cell),
                                   [&](typename Row::key key) { histogram.add((key ^ prefix.key) >> shift); });
    // This drops the flush's own test, which made `select_rows` spill registers.
    assume(!detail::overlap(totals.first(histogram.bins()), cells.first(histogram.bins())));
    histogram.flush_to(totals);
  }
}

/// Adds the next digit to `prefix`, from the totals of its values. A barrier on entry and on return.
template <class Group, class Key>
KERF_DETAIL_DEVICE void find_next_digit(const Group& group, radix_prefix<Key>& prefix, int digit_bits,
                                        scan_storage<digit_total>& storage, span<const digit_total> totals) {
  const block_scan scan(group, storage);
  // Each thread has some neighbouring digits. `scan.find` would do this too, but made `select_rows` spill registers.
  const unsigned digits = prefix.digits(digit_bits);
  const unsigned each = divide_up(digits, detail::as_index(group.num_threads()));
  const unsigned first = detail::as_index(group.thread_rank()) * each;
  const unsigned end = smaller(first + each, digits);
  digit_total own = 0;
  KERF_DETAIL_NO_UNROLL
  for (unsigned digit = first; digit < end; ++digit) own += totals[digit];
  digit_total before = scan.exclusive(own).value;
  digit_total found = 0;  // in one thread, the digit, and above it the count of keys with a lower one
  KERF_DETAIL_NO_UNROLL
  for (unsigned digit = first; digit < end && before < prefix.wanted; ++digit) {
    if (before + totals[digit] >= prefix.wanted) found = (before << most_digit_bits) | digit;
    before += totals[digit];
  }
  found = scan.reduce(found);
  group.sync();
  prefix.unknown = prefix.next_shift(digit_bits);
  prefix.key |= static_cast<Key>(found % (1U << most_digit_bits)) << prefix.unknown;
  prefix.wanted -= found >> most_digit_bits;
}

/// A bit for each of a thread's keys that wins, and the place of the first of them among all winners.
template <class Size>
struct picked_keys {
  unsigned bits;
  Size place;

  /// Calls `f(place, i)` if key i wins.
  template <class Function>
  KERF_DETAIL_DEVICE void for_each(Function f) const {
    Size next = place;
    for (unsigned left = bits; left != 0; left &= left - 1) f(next++, first_set_bit(left));
  }
};

/// Stream compaction of one tile, in which thread t has `present` keys from t * `Count` on. The winners are the keys
/// below `last_key`, and the first `ties` that equal it. Afterwards `place` and `ties` are those for the next tile.
/// If the threads hold the keys in another order, `rearrange` takes a bit for each of a thread's keys to that one.
template <class Scan, class Key, int Count, class Size, class Rearrange = unchanged>
[[nodiscard]] KERF_DETAIL_DEVICE picked_keys<Size> pick_winners(const Scan& scan, const Key (&keys)[Count], int present,
                                                                Key last_key, Size& ties, Size& place,
                                                                Rearrange rearrange = {}) {
  unsigned below = 0;
  unsigned tied = 0;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) below = detail::add_if(keys[i] < last_key, 1U << i, below);
  below = rearrange(below);
  if (ties > 0) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) tied = detail::add_if(keys[i] == last_key, 1U << i, tied);
    tied = rearrange(tied) & (Count == 32 && present == Count ? ~0U : (1U << present) - 1);
  }
  // One sum carries both counts, in 16 bits each.
  const auto sums = scan.exclusive(detail::as_index(__popc(below) + (__popc(tied) << 16)));
  const auto ties_in = [&](unsigned both) { return static_cast<unsigned>(smaller<Size>(both >> 16, ties)); };
  const Size own_place = place + (sums.value & 0xffff) + ties_in(sums.value);
  unsigned own_ties = ties_in(sums.total) - ties_in(sums.value);
  unsigned winners = below | tied;
  if (own_ties < detail::as_index(__popc(tied))) {
    KERF_DETAIL_NO_UNROLL
    for (; own_ties > 0; --own_ties) tied &= tied - 1;
    winners -= tied;
  }
  place += (sums.total & 0xffff) + ties_in(sums.total);
  ties -= ties_in(sums.total);
  return {winners, own_place};
}

/// The same for a whole row, with `emit(place, index)`. Collective.
template <class Group, class Scan, class Row, class Emit>
KERF_DETAIL_DEVICE void emit_winners(const Group& group, const Scan& scan, const Row& row, typename Row::key last_key,
                                     size_t ties, size_t place, Emit emit) {
  constexpr unsigned in_thread = 8;
  KERF_DETAIL_NO_UNROLL
  for (size_t tile = 0; tile < row.size; tile += detail::as_index(group.num_threads()) * in_thread) {
    const size_t first = tile + (detail::as_index(group.thread_rank()) * in_thread);
    typename Row::key keys[in_thread];
    const int present = row.load_keys(first, keys);
    detail::pick_winners(scan, keys, present, last_key, ties, place).for_each([&](size_t at, unsigned i) {
      emit(at, first + i);
    });
  }
}

/// Finds the key of the last of `wanted` winners. `cells` are aligned for vectors. Collective.
template <class Group, class Row>
KERF_DETAIL_DEVICE auto find_last_key(const Group& group, const Row& row, size_t wanted, span<unsigned> cells) {
  const int digit_bits =
      smaller(bit_length(static_cast<unsigned>(cells.size()) / cells_per_digit) - 1, +most_digit_bits);
  struct views {
    span<digit_total> totals;
    digit_views pass;
  };
  const auto parts = kerf::layout(kerf::array<digit_total>(1U << digit_bits), digit_layout(digit_bits));
  const auto [totals, pass] = detail::as_struct<views>(part_access::view(parts, reinterpret_cast<byte*>(cells.data())));
  radix_prefix<typename Row::key> prefix = {0, Row::order::width, wanted};
  while (prefix.unknown > 0) {
    KERF_DETAIL_NO_UNROLL
    for (int digit = group.thread_rank(); digit < 1 << digit_bits; digit += group.num_threads()) totals[digit] = 0;
    detail::count_digits(group, row, prefix, digit_bits, pass.counts, totals);
    detail::find_next_digit(group, prefix, digit_bits, pass.scan, totals);
  }
  return prefix;
}

}  // namespace kerf::detail
