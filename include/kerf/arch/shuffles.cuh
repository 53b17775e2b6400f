// Instructions that pass values between the lanes of a warp.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

/// `__shfl_up_sync`, which also says whether there is a lane `distance` below this one among its `Width`.
/// The instruction gives that for nothing, where a comparison would hold a predicate register for each distance.
template <int Width>
KERF_DETAIL_DEVICE unsigned shuffle_up(unsigned mask, unsigned word, int distance, [[maybe_unused]] int lane,
                                       bool& in_range) {
#ifdef __CUDA_ARCH__
  int valid = 0;
  asm volatile("{.reg .pred p; shfl.sync.up.b32 %0|p, %2, %3, %4, %5; selp.s32 %1, 1, 0, p;}"
               : "=r"(word), "=r"(valid)
               : "r"(word), "r"(distance), "n"((warp_size - Width) << 8), "r"(mask));
  in_range = valid != 0;
  return word;
#else
  in_range = lane >= distance;
  return __shfl_up_sync(mask, word, static_cast<unsigned>(distance), Width);
#endif
}

/// The `word` of the lane that is `distance` below this one, or with `Down` above it. If that is past the lane `limit`,
/// it clears `in_range` and gives this lane's own word. Each lane may have its own limit: the instruction compares it.
template <bool Down>
KERF_DETAIL_DEVICE unsigned shuffle_to_limit(unsigned mask, unsigned word, int distance, [[maybe_unused]] int lane,
                                             int limit, bool& in_range) {
#ifdef __CUDA_ARCH__
  int valid = 0;
  if constexpr (Down) {  // NOLINT(bugprone-branch-clone): the assembly differs
    asm volatile("{.reg .pred p; shfl.sync.down.b32 %0|p, %2, %3, %4, %5; selp.s32 %1, 1, 0, p;}"
                 : "=r"(word), "=r"(valid)
                 : "r"(word), "r"(distance), "r"(limit), "r"(mask));
  } else {
    asm volatile("{.reg .pred p; shfl.sync.up.b32 %0|p, %2, %3, %4, %5; selp.s32 %1, 1, 0, p;}"
                 : "=r"(word), "=r"(valid)
                 : "r"(word), "r"(distance), "r"(limit), "r"(mask));
  }
  in_range = valid != 0;
  return word;
#else
  const int source = Down ? lane + distance : lane - distance;
  in_range = Down ? source <= limit : source >= limit;
  return __shfl_sync(mask, word, in_range ? source : lane);
#endif
}

/// The lanes in whose `word` the one bit of `mask` is set. In this form the assembler tests several bits of a word with
/// one instruction.
KERF_DETAIL_DEVICE unsigned lanes_with_bit(unsigned word, unsigned mask) {
#ifdef __CUDA_ARCH__
  unsigned lanes = 0;
  asm volatile("{.reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1;}"
               : "=r"(lanes)
               : "r"(word), "r"(mask));
  return lanes;
#else
  return __ballot_sync(all_lanes, (word & mask) != 0);
#endif
}

/// The same for the lanes in which that bit is as in this lane. Lanes that a partial warp lacks may be among them.
/// `ones` has all bits set. If the assembler cannot see that, it inverts a vote in the multiplier, which is idle while
/// the votes keep the integer unit busy.
KERF_DETAIL_DEVICE unsigned lanes_that_agree(unsigned word, unsigned mask, [[maybe_unused]] unsigned ones) {
#ifdef __CUDA_ARCH__
  unsigned lanes = 0;
  asm volatile(
      "{.reg .pred p; .reg .b32 x; and.b32 x, %1, %2; setp.ne.u32 p, x, 0; vote.sync.ballot.b32 x, p, -1;"
      "@!p mad.lo.s32 x, x, %3, %3; mov.b32 %0, x;}"
      : "=r"(lanes)
      : "r"(word), "r"(mask), "r"(ones));
  return lanes;
#else
  const unsigned lanes = __ballot_sync(all_lanes, (word & mask) != 0);
  return (word & mask) != 0 ? lanes : ~lanes;
#endif
}

/// The sum of `x` over the first `lanes` lanes of the warp, which are all that it has.
KERF_DETAIL_DEVICE unsigned warp_sum(unsigned x, [[maybe_unused]] int lane, [[maybe_unused]] int lanes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_add_sync(all_lanes, x);
#else
  KERF_DETAIL_UNROLL
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const unsigned earlier = __shfl_up_sync(all_lanes, x, static_cast<unsigned>(distance));
    if (lane >= distance) x += earlier;
  }
  return __shfl_sync(all_lanes, x, lanes - 1);
#endif
}

/// Whether `warp_min` is one instruction. It then also serves a partial warp.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool has_warp_reductions = false;
#else
inline constexpr bool has_warp_reductions = true;
#endif

/// The least `x` in a whole warp.
KERF_DETAIL_DEVICE unsigned warp_min(unsigned x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  KERF_DETAIL_UNROLL
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const unsigned other = __shfl_xor_sync(all_lanes, x, distance);
    if (other < x) x = other;
  }
  return x;
#else
  return __reduce_min_sync(all_lanes, x);
#endif
}

}  // namespace kerf::detail
