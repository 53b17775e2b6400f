// Radix selection by many blocks for each row, with a launch for each step. It serves a few long rows whose k is too
// large for a list in shared memory.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/top_k/device_job.cuh>
#include <kerf/top_k/radix_select.cuh>

namespace kerf::detail {

/// The scratch of `radix_select_step` for one row: the totals of each pass, and then two counts for each split.
__host__ __device__ constexpr size_t digit_scratch_words(unsigned passes, unsigned splits) {
  return (size_t{passes} << most_digit_bits) + (2 * size_t{splits});
}

struct radix_step_views {
  digit_views pass;
  scan_storage<unsigned>& compaction;
};

__host__ __device__ constexpr auto radix_step_layout() {
  return kerf::layout(digit_layout(most_digit_bits), kerf::object<scan_storage<unsigned>>());
}

namespace {

/// One step of a radix selection that gives each split of a row a block. The first `passes` steps count a digit each,
/// if the key has so many. The next counts the winners in each split, and the last writes them.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1)
    radix_select_step(Job job, digit_total* scratch, unsigned passes, unsigned step) {
  await_previous_kernel();
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  job.stage = top_k_stage::whole_rows;
  const auto shared = radix_step_layout().carve<radix_step_views>();
  const unsigned y = blockIdx.x / job.splits;
  const unsigned own = blockIdx.x % job.splits;
  const auto whole = job.row(y);
  using key = typename decltype(whole)::key;
  const size_t wanted = smaller(job.k(), whole.size);
  const size_t split_size = job.split_size(whole.size, 0);
  const auto split = whole.slice(own * split_size, split_size);
  const row_output<Job> winners = {job, y, 0, 0};
  KERF_DETAIL_NO_UNROLL
  for (size_t place = wanted + (own * blockDim.x) + threadIdx.x; place < job.k() && step > passes;
       place += job.splits * blockDim.x) {
    winners.set_index(place, no_winner);
  }
  if (split.size == 0) return;

  // Each step finds the digits of the earlier passes again, from their totals.
  digit_total* totals = scratch + (y * digit_scratch_words(passes, job.splits));
  radix_prefix<key> prefix = {0, decltype(whole)::order::width, wanted};
  KERF_DETAIL_NO_UNROLL
  for (unsigned pass = 0; prefix.unknown > 0; ++pass) {
    const span<digit_total> of_pass(totals + (pass << most_digit_bits), 1U << most_digit_bits);
    if (pass == step)
      return detail::count_digits(this_block(), split, prefix, most_digit_bits, shared.pass.counts, of_pass);
    detail::find_next_digit(this_block(), prefix, most_digit_bits, shared.pass.scan, of_pass);
  }

  // Count the keys below the last winner's, and those equal to it: first in this split, and then in all earlier ones.
  digit_total* below = totals + (passes << most_digit_bits);
  digit_total* tied = below + job.splits;
  digit_total counts[2] = {};
  if (step == passes) {
    detail::for_each_key<size_t>(this_block(), split, [&](key x) {
      counts[0] += x < prefix.key ? 1 : 0;
      counts[1] += x == prefix.key ? 1 : 0;
    });
  }
  for (unsigned earlier = threadIdx.x; earlier < own && step > passes; earlier += blockDim.x) {
    counts[0] += below[earlier];
    counts[1] += tied[earlier];
  }
  const block_scan sums(shared.pass.scan, synced);
  for (digit_total& count : counts) count = sums.reduce(count);
  if (step == passes && threadIdx.x == 0) {
    below[own] = counts[0];
    tied[own] = counts[1];
  }
  if (step <= passes) return;

  const size_t earlier_ties = smaller<size_t>(counts[1], prefix.wanted);
  const block_scan scan(shared.compaction, synced);
  detail::emit_winners(this_block(), scan, split, prefix.key, prefix.wanted - earlier_ties, counts[0] + earlier_ties,
                       [&](size_t place, size_t index) {
                         winners.set_index(place, (own * split_size) + index);
                         if (winners.has_values()) winners.set_value(place, split.score_of(split[index]));
                       });
}

}  // namespace
}  // namespace kerf::detail
