// A *guide* is a table that a block builds in shared memory to bin faster. These are the calls for a binner that has
// none; edge_guide.cuh and even_guide.cuh overload them.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/runtime/binner_validation.cuh>

namespace kerf::detail {

struct no_guide {};

/// The least room that the binner is fast with.
template <class Binner>
constexpr size_t guide_bytes_per_bin(const Binner& /*binner*/) {
  return 0;
}

/// Gives `run(plan)` for the plan of a guide. A block has `room` bytes for the guide to `bins` of the bins, and will
/// bin about `samples` samples. Each type of plan has its own kernel: one with both ways to bin would spill registers.
template <class Sample, class Binner, class Run>
status with_guide(const Binner& /*binner*/, size_t /*bins*/, size_t /*room*/, size_t /*samples*/, Run run) {
  return run(no_guide{});
}

template <class Binner>
__host__ __device__ auto guide_layout(const Binner& /*binner*/, no_guide /*plan*/) {
  return kerf::layout();
}

/// The binner that a block uses in place of `binner`, for `bins` bins from `first` on. `parts` is what `guide_layout`
/// carves to. Collective, and a barrier must follow it.
template <class Binner, class Parts>
KERF_DETAIL_DEVICE Binner guided(const Binner& binner, no_guide /*plan*/, unsigned /*first*/, unsigned /*bins*/,
                                 const Parts& /*parts*/) {
  return binner;
}

}  // namespace kerf::detail
