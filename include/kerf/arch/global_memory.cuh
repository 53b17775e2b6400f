// Accesses to global memory with a memory order or a cache hint, and copies that run in the background.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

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

/// If this reads what a `store_release` wrote, later accesses see all that came before that store.
KERF_DETAIL_DEVICE unsigned load_acquire(const unsigned* global) {
#ifdef KERF_EMULATOR
  return __atomic_load_n(global, __ATOMIC_ACQUIRE);
#else
  unsigned word = 0;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(global) : "memory");
  return word;
#endif
}

// NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes through it
KERF_DETAIL_DEVICE void store_release(unsigned* global, unsigned word) {
#ifdef KERF_EMULATOR
  __atomic_store_n(global, word, __ATOMIC_RELEASE);
#else
  asm volatile("st.release.gpu.global.u32 [%0], %1;" : : "l"(global), "r"(word) : "memory");
#endif
}

/// Starts to bring a line of global memory into L2.
KERF_DETAIL_DEVICE void prefetch_line([[maybe_unused]] const void* global) {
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

}  // namespace kerf::detail
