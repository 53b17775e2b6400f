// Guessing, from a random sample, a threshold that a few more than k of a row's entries pass.
#pragma once

#include <kerf/top_k/candidates.cuh>

namespace kerf::detail {

/// One item in 2^`shift` is sampled, and the guess is the `rank`-th best of the sample. A rank of 0 means that no
/// sample can give a good enough guess.
struct sample_plan {
  int shift;
  unsigned rank;
};

/// One item in 32 adds 3% to the reading. A very long row takes fewer, while that leaves thousands of samples.
inline constexpr int usual_sample_shift = 5;
inline constexpr int most_sample_shift = 7;
inline constexpr int log2_enough_samples = 13;

/// The smallest sample whose guess nearly always leaves from `k` to `capacity` of `size` entries.
///
/// The winners in a sample vary no more than a Poisson count, and the rank lies over four deviations above their mean.
/// What passes a guess of rank r has a gamma distribution of shape r, and the list holds five deviations above its
/// mean. Each way, a guess fails for fewer than one random row in 20,000.
__host__ __device__ inline sample_plan plan_sample(unsigned size, unsigned k, unsigned capacity) {
  int shift = smaller(larger(bit_length(size) - log2_enough_samples, int{usual_sample_shift}), int{most_sample_shift});
  for (; shift > 1; --shift) {
    const float mean = static_cast<float>(k << (most_sample_shift - shift)) / (1 << most_sample_shift);
    const float rank = floorf(mean + (4 * sqrtf(mean)) + 4);
    if (rank + (5 * sqrtf(rank)) + 2 <= static_cast<float>(capacity >> shift)) {
      return {shift, static_cast<unsigned>(rank)};
    }
  }
  return {0, 0};
}

/// A first sample takes runs of 16 neighbours, which memory delivers together. Where neighbours are alike, its guess
/// is less sure, so the samples after a failure take single items.
inline constexpr int first_run_shift = 4;

/// Samples a row and gives the guess. The list is empty, and the row has over 1,024 items. Collective.
///
/// This is stratified sampling: each stratum of the row gives one run of 2^`run_shift` items from a random place. A
/// slot of the list keeps only the best of several samples. There are over 12 slots for each of the `rank` best
/// samples, so two of those seldom share one.
template <class Row, class List>
KERF_DETAIL_DEVICE auto guess_threshold(const Row& row, List& list, sample_plan plan, int run_shift) {
  using value = typename List::value;
  constexpr int loads = sizeof(typename Row::item) <= 4 ? 8 : 4;
  constexpr unsigned absent = ~0U;
  const auto size = static_cast<unsigned>(row.size);
  const unsigned in_run = (1U << run_shift) - 1;
  const unsigned samples = (size >> plan.shift) & ~in_run;
  const unsigned slots =
      smaller(smaller(samples, list.capacity), larger(1U << bit_length(12 * plan.rank), list.size)) & ~in_run;
  const unsigned in_slot = divide_up(samples, slots);
  const unsigned seed = (list.header.seed + 1) * golden_step;
  // Each round of samples is rotated among the slots, so that a period in the row cannot bring the best together.
  const unsigned rotation = __umulhi(seed, slots) & ~in_run;

  unsigned slot = list.rank;
  unsigned round = 0;
  unsigned rotated = slot;
  value best = value::worst();
  while (slot < slots) {
    unsigned loaded_slot = slot;
    unsigned loaded_round = round;
    unsigned indices[loads] = {};
    auto loaded = detail::blank<typename Row::item, loads>();
    KERF_DETAIL_UNROLL
    for (int turn = 0; turn < loads; ++turn) {
      if (slot >= slots) break;
      const unsigned sample = (round * slots) + rotated;
      const unsigned stratum = sample & ~in_run;
      const unsigned mixed = (stratum * golden_step) + seed;
      const unsigned run = ((mixed * mixed) + seed) >> (32 - plan.shift);
      indices[turn] = sample < samples ? (stratum << plan.shift) + (run << run_shift) + (sample & in_run) : absent;
      if (sample < samples) loaded[turn] = row[indices[turn]];
      rotated = smaller(rotated + rotation, rotated + rotation - slots);
      if (++round < in_slot) continue;
      round = 0;
      rotated = slot += list.size;
    }
    KERF_DETAIL_UNROLL
    for (int turn = 0; turn < loads; ++turn) {
      if (loaded_slot >= slots) break;
      if (indices[turn] != absent) best = smaller(best, value{row.key_of(loaded[turn]), indices[turn]});
      if (++loaded_round < in_slot) continue;
      list.entries[loaded_slot].set(cuda::std::exchange(best, value::worst()));
      loaded_round = 0;
      loaded_slot += list.size;
    }
  }
  list.group.sync();
  return list.find_threshold(slots, smaller(plan.rank, slots), 1 + (plan.rank / 32), size - 1, unchanged{});
}

}  // namespace kerf::detail
