// What depends on the compiler or the chip: the one home of inline PTX and of __CUDA_ARCH__ tests.
#pragma once

#include <cuda/std/cstddef>
#include <cuda/std/cstdint>

#ifndef __CUDACC_RTC__
#include <vector_types.h>  // gives a host compiler __host__, __device__ and uint4

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#endif

// CUDA 12 compiles for sm_52 unless it is told otherwise.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "kerf: the GPU architecture must be sm_75 or later; pass -arch=native, or set CMAKE_CUDA_ARCHITECTURES"
#endif

// Whether kernels can be compiled here. A host compiler sees only the layouts and the binners.
#if defined(__CUDACC__) || defined(KERF_EMULATOR)
#define KERF_DETAIL_KERNELS
#endif

// A constant that device code may bind a reference to.
#ifdef __CUDA_ARCH__
#define KERF_DETAIL_CONSTANT __device__ constexpr
#else
#define KERF_DETAIL_CONSTANT inline constexpr
#endif

#ifdef __CUDA_ARCH__
#define KERF_DETAIL_UNROLL _Pragma("unroll")
#define KERF_DETAIL_NO_UNROLL _Pragma("unroll 1")
#else
#define KERF_DETAIL_UNROLL
#define KERF_DETAIL_NO_UNROLL
#endif

// Goes before a host and device template that may be given a host-only type, such as a vector. In device code nvcc
// then drops such a call without a word, so what leads there must have refused the type.
#if defined(__NVCC__) && !defined(__CUDACC_RTC__)
#define KERF_DETAIL_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define KERF_DETAIL_EITHER_SIDE
#endif

// A piece of a collective. Inlining keeps items in registers and lets the compiler see that a pointer is shared.
#ifdef KERF_EMULATOR
#define KERF_DETAIL_DEVICE inline
#else
#define KERF_DETAIL_DEVICE __device__ __forceinline__
#endif

// A long and rare path, which must not be copied into every unrolled use.
#ifdef __CUDA_ARCH__
#define KERF_DETAIL_RARE __host__ __device__ __noinline__
#else
#define KERF_DETAIL_RARE __host__ __device__
#endif

namespace kerf::detail {

using cuda::std::size_t;

inline constexpr int warp_size = 32;
inline constexpr int max_block_size = 1024;
inline constexpr unsigned all_lanes = 0xffffffffU;

/// Ends the kernel, or on the host the process.
[[noreturn]] __host__ __device__ inline void trap() {
#ifdef __CUDA_ARCH__
  __trap();
  __builtin_unreachable();
#else
#ifdef KERF_EMULATOR
  if (kerf_emulator::in_kernel()) __trap();
#endif
  std::abort();
#endif
}

#if defined(__NVCC__) && !defined(__CUDACC_RTC__)
/// Defined nowhere. Its name is the error message.
extern "C" __device__ void kerf_in_a_kernel_pass_a_cuda_std_span_made_from_a_pointer_and_a_count();
#endif

/// Fails nvcc's build if device code is generated for it. Unlike a static_assert, it lets host code pass.
__host__ __device__ inline void refuse_range_in_kernel() {
#if defined(__NVCC__) && !defined(__CUDACC_RTC__) && defined(__CUDA_ARCH__)
  kerf_in_a_kernel_pass_a_cuda_std_span_made_from_a_pointer_and_a_count();
#endif
}

/// Prints one line, whose format takes up to two `long long`, and traps.
[[noreturn]] __host__ __device__ inline void report_and_trap(const char* format, long long first, long long second) {
#ifdef __CUDA_ARCH__
  // One thread reports. The others wait for its trap, because theirs could cut the line short.
  static int reporting = 0;
  while (atomicExch(&reporting, 1) != 0) __nanosleep(1000);
  printf(format, first, second);
#else
  std::printf(format, first, second);
  std::fflush(stdout);
#endif
  trap();
}

/// Whether floating-point operations stay in the order written, and NaN compares as it should. nvcc's --use_fast_math
/// keeps both; the -ffast-math of g++ and clang does not.
#if (defined(__FAST_MATH__) || defined(_M_FP_FAST)) && !(defined(__NVCC__) && defined(__CUDA_ARCH__))
inline constexpr bool floats_keep_order = false;
#else
inline constexpr bool floats_keep_order = true;
#endif

/// `x` as a double. Under --use_fast_math a plain conversion would take a subnormal float as zero.
__host__ __device__ inline double widen(float x) {
#ifdef __CUDA_ARCH__
  double wide = 0;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
#else
  return static_cast<double>(x);
#endif
}

/// `x`, hidden from the optimiser, which would otherwise compute it afresh inside a hot loop to save a register.
__host__ __device__ inline unsigned kept_in_register(unsigned x) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(x));
#endif
  return x;
}

/// Byte `which` of `word`, in one instruction where the compiler would take up to three.
__host__ __device__ inline unsigned byte_of(unsigned word, unsigned which) {
#ifdef __CUDA_ARCH__
  return __byte_perm(word, 0, 0x4440 + which);
#else
  return (word >> (8 * which)) & 0xff;
#endif
}

/// `a * b + c`, rounded once. It too keeps subnormals under --use_fast_math.
__host__ __device__ inline float fused(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  float result = 0;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
#else
  return fmaf(a, b, c);
#endif
}

__host__ __device__ inline double fused(double a, double b, double c) { return fma(a, b, c); }

/// `a <= b`. It too keeps subnormals under --use_fast_math.
__host__ __device__ inline bool float_at_most(float a, float b) {
#ifdef __CUDA_ARCH__
  int holds = 0;
  asm("{.reg .pred p; setp.le.f32 p, %1, %2; selp.s32 %0, 1, 0, p;}" : "=r"(holds) : "f"(a), "f"(b));
  return holds != 0;
#else
  return a <= b;
#endif
}

#ifndef KERF_DETAIL_KERNELS

cuda::std::byte* dynamic_shared();
unsigned dynamic_shared_size();

#else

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

/// The start of the kernel's dynamic shared memory. Asking for more than 16 here would pad every kernel in the file.
KERF_DETAIL_DEVICE cuda::std::byte* dynamic_shared() {
#ifdef KERF_EMULATOR
  return reinterpret_cast<cuda::std::byte*>(kerf_emulator::dynamic_shared());
#else
  extern __shared__ uint4 kerf_dynamic_shared[];
  return reinterpret_cast<cuda::std::byte*>(kerf_dynamic_shared);
#endif
}

/// The bytes of dynamic shared memory that the kernel was launched with.
KERF_DETAIL_DEVICE unsigned dynamic_shared_size() {
#ifdef KERF_EMULATOR
  return kerf_emulator::dynamic_shared_size();
#else
  unsigned bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
#endif
}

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

/// A load that sees other blocks' `store_relaxed`, whole, and orders nothing else.
KERF_DETAIL_DEVICE unsigned long long load_relaxed(const unsigned long long* global) {
#ifdef KERF_EMULATOR
  return __atomic_load_n(global, __ATOMIC_RELAXED);
#else
  unsigned long long word = 0;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(global) : "memory");
  return word;
#endif
}

// NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes through it
KERF_DETAIL_DEVICE void store_relaxed(unsigned long long* global, unsigned long long word) {
#ifdef KERF_EMULATOR
  atomicExch(global, word);
#else
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" : : "l"(global), "l"(word) : "memory");
#endif
}

/// Starts to bring a line of global memory into L2.
KERF_DETAIL_DEVICE void prefetch([[maybe_unused]] const void* global) {
#ifndef KERF_EMULATOR
  asm volatile("prefetch.global.L2 [%0];" : : "l"(global));
#endif
}

/// The same for many whole vectors of 16 bytes, where the chip has one instruction for that. Others do nothing.
KERF_DETAIL_DEVICE void prefetch_vectors([[maybe_unused]] const void* global, [[maybe_unused]] unsigned bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(global), "r"(bytes));
#endif
}

/// Stores a word that is to leave the caches before others do. Clang has no built-in for the hint.
template <class Word>
KERF_DETAIL_DEVICE void store_streaming(Word* global, Word word) {
#ifdef __NVCC__
  __stcs(global, word);
#else
  *global = word;
#endif
}

/// Whether `start_copy` returns before the word has arrived. It then needs no register to hold it.
template <class Word>
inline constexpr bool copies_in_background =
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    sizeof(Word) >= 4;
#else
    false;
#endif

/// Copies such a word from global to shared memory. It is there after this thread's next `await_copies`.
template <class Word>
KERF_DETAIL_DEVICE void start_copy([[maybe_unused]] Word* shared, [[maybe_unused]] const Word* global) {
  static_assert(copies_in_background<Word>);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (sizeof(Word) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(to), "l"(global) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" : : "r"(to), "l"(global), "n"(sizeof(Word)) : "memory");
  }
#endif
}

KERF_DETAIL_DEVICE void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}

/// The threads that a multiprocessor is sure to hold. Launch bounds that ask for more cause a warning.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr int resident_threads = 1024;
#else
inline constexpr int resident_threads = 1536;
#endif

/// A kernel whose `ptxVersion` is lower must not make the three calls below.
inline constexpr int first_ptx_with_clusters = 90;

/// The first half of a barrier for a whole cluster. `Publishes` makes this thread's writes visible beyond it.
template <bool Publishes>
KERF_DETAIL_DEVICE void cluster_arrive() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if constexpr (Publishes) {  // NOLINT(bugprone-branch-clone): the check cannot read assembly
    asm volatile("barrier.cluster.arrive;" : : : "memory");
  } else {
    asm volatile("barrier.cluster.arrive.relaxed;" : : : "memory");
  }
#endif
}

KERF_DETAIL_DEVICE void cluster_wait() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" : : : "memory");
#else
  __trap();
#endif
}

/// The same place in the shared memory of another block of this cluster.
template <class T>
KERF_DETAIL_DEVICE T* in_cluster_block(T* shared, [[maybe_unused]] unsigned block) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(block));
#endif
  return shared;
}

#endif

}  // namespace kerf::detail
