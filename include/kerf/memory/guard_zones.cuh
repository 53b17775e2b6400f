// The guard zones around a region of a guarded layout, and the poison that they hold.
//
// A guarded region takes its own bytes, the zone after it, and then the zone before the next region. So the zone before
// a region needs no padding of its own, however strictly that region is aligned.
#pragma once

#include <kerf/arch/shared_memory.cuh>
#include <kerf/core/images.cuh>
#include <kerf/memory/part_path.cuh>

namespace kerf::detail {

/// NaN in every float type, and -1 in every signed integer.
inline constexpr unsigned char poison_byte = 0xff;

inline constexpr size_t least_zone_bytes = 64;
inline constexpr size_t most_zone_bytes = 1024;

/// The zone after a region covers one more `step` of its first index: an element of an array, or a row of a matrix.
__host__ __device__ constexpr size_t zone_after(size_t step) {
  return smaller(larger(step, size_t{least_zone_bytes}), size_t{most_zone_bytes});
}

/// What a region of `bytes` takes in a layout.
__host__ __device__ constexpr size_t with_zones(size_t bytes, size_t step, bool guarded) {
  return guarded ? bytes + zone_after(step) + least_zone_bytes : bytes;
}

/// Fills the bytes with poison. Collective, and a barrier on return.
template <class Group>
KERF_DETAIL_DEVICE void poison(const Group& group, byte* start, size_t bytes) {
  for (size_t i = detail::as_index(group.thread_rank()); i < bytes; i += detail::as_index(group.num_threads())) {
    start[i] = byte{poison_byte};
  }
  fence_before_tma();  // or the poison could land on top of what TMA writes next
  group.sync();
}

__host__ __device__ inline bool is_poison(const byte* start, size_t bytes) {
  KERF_DETAIL_NO_UNROLL
  for (size_t i = 0; i < bytes; ++i) {
    if (start[i] != byte{poison_byte}) return false;
  }
  return true;
}

/// Traps if either zone of the region at `start` has been written.
__host__ __device__ inline void check_zones_around(const byte* start, size_t bytes, size_t step, part_path path) {
  const bool overrun = !is_poison(start + bytes, zone_after(step));
  if (!overrun && is_poison(start - least_zone_bytes, least_zone_bytes)) return;
  detail::report_and_trap(overrun ? "kerf: something was written past the end of region %s, which has %lld bytes\n"
                                  : "kerf: something was written before the start of region %s, which has %lld bytes\n",
                          static_cast<const char*>(path.spelled().text), static_cast<long long>(bytes));
}

}  // namespace kerf::detail
