// The selection from one row, by a group: guess a bound, list what passes it in one reading, and finish in the list.
//
// A guess only sets the speed. If fewer than k entries pass it, or more than the list holds, a new sample gives a new
// guess. If that fails twice more, or k is too large for the list, the radix selection reads the row several times.
#pragma once

#include <kerf/arch/clock.cuh>
#include <kerf/top_k/radix.cuh>
#include <kerf/top_k/sample.cuh>
#include <kerf/top_k/sieve.cuh>
#include <kerf/top_k/sort.cuh>

namespace kerf::detail {

inline constexpr int most_guesses = 3;

/// The longest row whose entries can be listed: their indices have 32 bits, and the readers count a little past them.
inline constexpr size_t most_listed_size = 0xffff0000U;

/// The largest k for best_first, whose entries must fit in the 64 KiB of the oldest chip.
inline constexpr unsigned most_best_first = 4096;

/// The entries that leave `plan_sample` its usual sample. This line lies above its curve, or close below it.
__host__ __device__ constexpr unsigned usual_capacity(unsigned k) { return (k * 7 / 4) + 1280; }

// A *team* is the groups that share the reading of one row. Each lists its own part, and the leader does the rest.
// `share` gives each of them the leader's bound. `gather` moves all entries to the leader's list if they fit, and gives
// each group their number; it is a barrier on entry and on return.

/// The team of a group that works alone.
struct alone {
  [[nodiscard]] KERF_DETAIL_DEVICE static bool leads() { return true; }

  /// This group's part of a row starts at `edge(size, 0)`, and ends at `edge(size, 1)`.
  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned edge(unsigned size, unsigned side) { return size * side; }

  template <class List>
  KERF_DETAIL_DEVICE static auto share(const List& /*list*/, typename List::value bound) {
    return bound;
  }

  template <class List>
  KERF_DETAIL_DEVICE static unsigned gather(const List& list) {
    list.group.sync();
    return list.header.count;
  }
};

/// Lists the winners among others, as `sieve` does, and gives the length of the list; or gives 0.
template <class Row, class List, class Team>
KERF_DETAIL_DEVICE unsigned list_candidates(const Row& row, size_t wanted, List& list, Team& team) {
  if (row.size > most_listed_size || wanted > list.capacity) return 0;
  const auto size = static_cast<unsigned>(row.size);
  const bool guesses = size > list.capacity;
  const sample_plan plan = plan_sample(size, static_cast<unsigned>(wanted), list.capacity);
  if (guesses && plan.rank == 0) return 0;
  KERF_DETAIL_NO_UNROLL
  for (int attempt = 0; attempt < most_guesses; ++attempt) {
    list.clear(clock_ticks() + detail::as_index(attempt));
    auto bound = List::value::worst();
    if (guesses) {
      const bool in_runs = attempt == 0 && size >> (plan.shift + first_run_shift) > 0;
      if (team.leads()) bound = detail::guess_bound(row, list, plan, in_runs ? first_run_shift : 0);
      bound = team.share(list, bound);
    }
    detail::sieve(row, team.edge(size, 0), team.edge(size, 1), bound, guesses, list);
    const unsigned count = team.gather(list);
    if (count >= wanted && count <= list.capacity) return count;
    list.group.sync();  // all have read the count
  }
  return 0;
}

/// Writes the `k` best of a row through `out`, which has `set_index(place, index)`, `has_values()` and
/// `set_value(place, score)`. Nothing has touched `cells` since the last barrier. For `best_first`, a list in them
/// holds the winners, and the row is not too long to be listed. Collective.
template <class Group, class Row, class Out, class Team>
KERF_DETAIL_DEVICE void select_from_row(const Group& group, span<unsigned> cells, const Row& row, size_t k,
                                        bool best_first, const Out& out, Team team) {
  using key = typename Row::key;
  const size_t wanted = smaller(k, row.size);
  candidate_list<key, Group> list(group, cells, wanted);
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + list.rank; place < k && team.leads(); place += list.size)
    out.set_index(place, no_winner);
  if (wanted == 0) return;

  unsigned count = detail::list_candidates(row, wanted, list, team);
  if (!team.leads()) return;
  if (count == 0) {
    const auto cut = detail::find_last_key(group, row, wanted, list.room);
    detail::emit_winners(group, list.scan(), row, cut.key, cut.wanted, 0, [&](size_t place, size_t index) {
      if (best_first) return list.entries[place].set({row.bits_of(row[index]), static_cast<unsigned>(index)});
      out.set_index(place, index);
      if (out.has_values()) out.set_value(place, row.score_of(row[index]));
    });
    if (!best_first) return;
    list.clear(0);
    count = static_cast<unsigned>(wanted);
  }

  const auto last = static_cast<unsigned>(row.size - 1);
  const auto bound =
      list.cut(count, static_cast<unsigned>(wanted), 0, last, [&](key bits) { return row.key_of_bits(bits); });
  detail::sort_winners(list, count, static_cast<unsigned>(wanted), bound, last, best_first,
                       [&](unsigned place, entry<key> winner) {
                         out.set_index(place, winner.index);
                         if (out.has_values()) out.set_value(place, row.score_at(winner.index, winner.key));
                       });
}

}  // namespace kerf::detail
