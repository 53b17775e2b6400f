// The selection from one row, by a group: guess a threshold from a sample, list the entries that pass it in one
// reading, and find the winners in that list.
//
// A guess only sets the speed. If fewer than k entries pass it, or more than the list holds, a new sample gives a new
// guess. If that fails twice more, or k is too large for the list, the radix selection reads the row several times.
// The samples are seeded from the GPU's clock, so no input can defeat them in every run. A threshold has an index as
// well as a key, so ties are no harder than other scores.
#pragma once

#include <kerf/arch/clock.cuh>
#include <kerf/top_k/filter.cuh>
#include <kerf/top_k/options.cuh>
#include <kerf/top_k/radix_select.cuh>
#include <kerf/top_k/sample.cuh>
#include <kerf/top_k/sort_winners.cuh>

namespace kerf::detail {

inline constexpr int most_guesses = 3;

/// The longest row whose entries can be listed: their indices have 32 bits, and the readers count a little past them.
inline constexpr size_t most_listed_size = 0xffff0000U;

/// The largest k for best_first, whose entries must fit in the 64 KiB of the oldest chip.
inline constexpr unsigned most_best_first = 4096;

/// The capacity at which `plan_sample` can take its usual one item in 32. It is a linear fit to that function's need.
__host__ __device__ constexpr unsigned usual_capacity(unsigned k) { return (k * 7 / 4) + 1280; }

/// Stands for the cluster of a group that reads its row alone.
///
/// In a real cluster (device_cluster.cuh), each block filters one slice of the row, and the leader does the rest.
/// `broadcast` gives each block the leader's threshold. `gather` moves all entries to the leader's list if they fit,
/// and gives each block their number; it is a barrier on entry and on return.
struct no_cluster {
  [[nodiscard]] KERF_DETAIL_DEVICE static bool is_leader() { return true; }

  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned slice_begin(unsigned /*size*/) { return 0; }
  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned slice_end(unsigned size) { return size; }

  template <class List>
  KERF_DETAIL_DEVICE static auto broadcast(const List& /*list*/, typename List::value threshold) {
    return threshold;
  }

  template <class List>
  KERF_DETAIL_DEVICE static unsigned gather(const List& list) {
    list.group.sync();
    return list.header.count;
  }
};

/// Fills the list with candidates that include all `wanted` winners, and gives their number. Gives 0 if it cannot.
template <class Row, class List, class Cluster>
KERF_DETAIL_DEVICE unsigned list_candidates(const Row& row, size_t wanted, List& list, Cluster& cluster) {
  if (row.size > most_listed_size || wanted > list.capacity) return 0;
  const auto size = static_cast<unsigned>(row.size);
  // A row that the list could hold whole still gains from a guess, if few of many scores win.
  const bool guesses = size > list.capacity || size > larger<size_t>(1024, 16 * wanted);
  const sample_plan plan = plan_sample(size, static_cast<unsigned>(wanted), list.capacity);
  if (guesses && plan.rank == 0) return 0;
  KERF_DETAIL_NO_UNROLL
  for (int attempt = 0; attempt < most_guesses; ++attempt) {
    list.clear(clock_ticks() + detail::as_index(attempt));
    auto threshold = List::value::worst();
    if (guesses) {
      const bool in_runs = attempt == 0 && size >> (plan.shift + first_run_shift) > 0;
      if (cluster.is_leader()) threshold = detail::guess_threshold(row, list, plan, in_runs ? first_run_shift : 0);
      threshold = cluster.broadcast(list, threshold);
    }
    detail::filter_row(row, cluster.slice_begin(size), cluster.slice_end(size), threshold, guesses, list);
    const unsigned count = cluster.gather(list);
    if (count >= wanted && count <= list.capacity) return count;
    list.group.sync();  // all have read the count
  }
  return 0;
}

/// Writes the `k` best of a row through `out`, which has `set_index(place, index)`, `has_values()` and
/// `set_value(place, score)`. Nothing has touched `cells` since the last barrier. With `best_first`, the list must
/// have room for the winners, and the row must not be too long to be listed. Collective.
template <class Group, class Row, class Out, class Cluster>
KERF_DETAIL_DEVICE void select_from_row(const Group& group, span<unsigned> cells, const Row& row, size_t k,
                                        bool best_first, const Out& out, Cluster cluster) {
  using key = typename Row::key;
  const size_t wanted = smaller(k, row.size);
  candidate_list<key, Group> list(group, cells, wanted);
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + list.rank; place < k && cluster.is_leader(); place += list.size)
    out.set_index(place, no_winner);
  if (wanted == 0) return;

  unsigned count = detail::list_candidates(row, wanted, list, cluster);
  if (!cluster.is_leader()) return;
  if (count == 0) {
    const auto prefix = detail::find_last_key(group, row, wanted, list.work_cells);
    detail::emit_winners(group, list.scan(), row, prefix.key, prefix.wanted, 0, [&](size_t place, size_t index) {
      if (best_first) return list.entries[place].set({row.bits_of(row[index]), static_cast<unsigned>(index)});
      out.set_index(place, index);
      if (out.has_values()) out.set_value(place, row.score_of(row[index]));
    });
    if (!best_first) return;
    list.clear(0);
    count = static_cast<unsigned>(wanted);
  }

  const auto last = static_cast<unsigned>(row.size - 1);
  const auto threshold = list.find_threshold(count, static_cast<unsigned>(wanted), 0, last,
                                             [&](key bits) { return row.key_of_bits(bits); });
  detail::sort_winners(list, count, static_cast<unsigned>(wanted), threshold, last, best_first,
                       [&](unsigned place, entry<key> winner) {
                         out.set_index(place, winner.index);
                         if (out.has_values()) out.set_value(place, row.score_at(winner.index, winner.key));
                       });
}

}  // namespace kerf::detail
