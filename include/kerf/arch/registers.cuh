// Single instructions and hints, for places where the compiler would choose something slower.
#pragma once

#include <kerf/arch/compiler.cuh>
#include <kerf/arch/debug_builds.cuh>

// Takes the place of the launch bounds of a kernel of up to 1,024 threads. For such a kernel those can ask for only 64
// or 32 registers. debug_builds.cuh says why a debug build keeps the 64.
#if defined(__NVCC__) && !defined(KERF_DETAIL_RELOCATABLE_DEBUG)
#define KERF_DETAIL_MOST_REGISTERS(count) __maxnreg__(count)
#else
#define KERF_DETAIL_MOST_REGISTERS(count) __launch_bounds__(1024, 1)
#endif

namespace kerf::detail {

/// Tells the compiler that `condition` holds, so that it can drop a later test of it.
KERF_DETAIL_DEVICE void assume([[maybe_unused]] bool condition) {
#ifdef __CUDA_ARCH__
  __builtin_assume(condition);
#endif
}

/// `condition`, with a hint to keep the code that depends on it out of the usual path.
KERF_DETAIL_DEVICE bool seldom(bool condition) {
#ifdef __CUDA_ARCH__
  return __builtin_expect(static_cast<long>(condition), 0) != 0;
#else
  return condition;
#endif
}

/// Tells the compiler that the block has one dimension, which makes ranks and sizes free.
KERF_DETAIL_DEVICE void assume_flat_block() {
#ifdef __CUDA_ARCH__
  // Clang takes these built-ins for calls, which an assumption may not hold.
  const uint3 index = threadIdx;
  const dim3 size = blockDim;
  __builtin_assume(index.y == 0);
  __builtin_assume(index.z == 0);
  __builtin_assume(size.y == 1);
  __builtin_assume(size.z == 1);
#endif
}

/// `x`, hidden from the optimiser, which would otherwise compute it afresh inside a hot loop to save a register.
KERF_DETAIL_DEVICE unsigned kept_in_register(unsigned x) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(x));
#endif
  return x;
}

/// Keeps the compiler from moving an access across this point, as it may if it takes two types for two places.
KERF_DETAIL_DEVICE void keep_memory_order() { asm volatile("" : : : "memory"); }

/// Byte `which` of `word`, in one instruction where the compiler would take up to three.
KERF_DETAIL_DEVICE unsigned byte_of(unsigned word, unsigned which) {
#ifdef __CUDA_ARCH__
  const unsigned value = __byte_perm(word, 0, 0x4440 + which);
  assume(value <= 0xff);
  return value;
#else
  return (word >> (8 * which)) & 0xff;
#endif
}

/// The same for half `which`.
KERF_DETAIL_DEVICE unsigned half_word(unsigned word, unsigned which) {
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(0x4410 + (0x22 * which)));
  assume(word <= 0xffff);
  return word;
#else
  return (word >> (16 * which)) & 0xffff;
#endif
}

/// `a & b & c` in one instruction, which the assembler does not find after a predicated one.
KERF_DETAIL_DEVICE unsigned and_of(unsigned a, unsigned b, unsigned c) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(a) : "r"(b), "r"(c));
  return a;
#else
  return a & b & c;
#endif
}

/// `a * b + c` in the multiplier, where the compiler would give more work to an integer unit that is already busy.
KERF_DETAIL_DEVICE unsigned multiply_add(unsigned a, unsigned b, unsigned c) {
#ifdef __CUDA_ARCH__
  asm("mad.lo.u32 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
#else
  return (a * b) + c;
#endif
}

/// `a + b` if `condition` holds, and otherwise `b`, for unsigned words of 32 or 64 bits. Left to itself the compiler
/// selects and then adds, which is two dependent instructions where one predicated add will do.
template <class Word>
KERF_DETAIL_DEVICE Word add_if(bool condition, Word a, Word b) {
#ifdef __CUDA_ARCH__
  const int flag = condition ? 1 : 0;
  if constexpr (sizeof(Word) == 4) {  // NOLINT(bugprone-branch-clone): the assembly differs
    asm("{.reg .pred p; setp.ne.s32 p, %2, 0; @p add.u32 %0, %1, %0;}" : "+r"(b) : "r"(a), "r"(flag));
  } else {
    asm("{.reg .pred p; .reg .u32 a0, a1, b0, b1; setp.ne.s32 p, %2, 0; mov.b64 {a0, a1}, %1; mov.b64 {b0, b1}, %0;"
        "@p add.cc.u32 b0, a0, b0; @p addc.u32 b1, a1, b1; mov.b64 %0, {b0, b1};}"
        : "+l"(b)
        : "l"(a), "r"(flag));
  }
  return b;
#else
  return condition ? a + b : b;
#endif
}

}  // namespace kerf::detail
