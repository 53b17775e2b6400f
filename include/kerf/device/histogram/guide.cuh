// A *guide* is a table that a block builds in shared memory to bin faster. These are the calls for a binner that has
// none; edge_guide.cuh and even_guide.cuh overload them.
#pragma once

#include <kerf/device/common/binners.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

struct guide_plan {
  unsigned entries = 0;  // a power of two, or 0 for no table
  unsigned copied = 0;   // all the block's edges, or 0 if it keeps none
};

/// The least room that the binner is fast with.
template <class Binner>
constexpr size_t guide_bytes_per_bin(const Binner& /*binner*/) {
  return 0;
}

/// A block has `room` bytes for the guide to `bins` of the bins, and will bin about `samples` samples.
template <class Sample, class Binner>
guide_plan plan_guide(const Binner& /*binner*/, size_t /*bins*/, size_t /*room*/, size_t /*samples*/) {
  return {};
}

template <class Binner>
__host__ __device__ auto guide_layout(const Binner& /*binner*/, guide_plan /*plan*/) {
  return kerf::layout();
}

/// The binner that a block uses in place of `binner`, for `bins` bins from `first` on. `parts` is what `guide_layout`
/// carves to. Collective, and a barrier must follow it.
template <class Binner, class Parts>
KERF_DETAIL_DEVICE Binner guided(const Binner& binner, unsigned /*first*/, unsigned /*bins*/, const Parts& /*parts*/) {
  return binner;
}

}  // namespace kerf::detail
