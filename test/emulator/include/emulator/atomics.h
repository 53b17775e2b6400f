// Atomics and fences. The accesses are made here, in the caller's build, so that its sanitizer checks them.
#pragma once

#include <type_traits>

#include "emulator/intrinsics.h"

namespace kerf_emulator {

/// Lets other threads run where that could matter. An atomic that changed nothing may be polling.
void after_atomic(bool changed);

/// `Value`, for the types that CUDA gives the atomic. As a parameter's type it converts, and is not deduced.
template <class Value, class... Allowed>
using one_of = std::enable_if_t<(std::is_same_v<Value, Allowed> || ...), Value>;
template <class T>
using atomic_number = one_of<T, int, unsigned, unsigned long long, float, double>;
template <class T>
using atomic_integer = one_of<T, int, unsigned, long long, unsigned long long>;

/// Threads never run in parallel, so a load and a store are enough. They are relaxed, as CUDA's atomics are.
template <class T, class Update>
T read_modify_write(T* address, Update update) {
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  T updated = update(old);
  __atomic_store(address, &updated, __ATOMIC_RELAXED);
  after_atomic(old != updated);
  return old;
}

/// A subnormal `x` as the zero of its sign.
inline float flushed(float x) { return __builtin_isnormal(x) || !__builtin_isfinite(x) ? x : x * 0; }

}  // namespace kerf_emulator

template <class T>
T atomicAdd(T* address, kerf_emulator::atomic_number<T> value) {
  if constexpr (std::is_same_v<T, float>) {
    // In global memory the GPU flushes subnormal operands and results, whatever the compiler's flags.
    using kerf_emulator::flushed;
    if (__isShared(address) == 0) {
      return kerf_emulator::read_modify_write(address, [=](T old) { return flushed(flushed(old) + flushed(value)); });
    }
  }
  // Signed atomics wrap on the GPU.
  using wrapping = std::conditional_t<std::is_same_v<T, int>, unsigned, T>;
  return kerf_emulator::read_modify_write(
      address, [=](T old) { return static_cast<T>(static_cast<wrapping>(old) + static_cast<wrapping>(value)); });
}
template <class T>
T atomicSub(T* address, kerf_emulator::one_of<T, int, unsigned> value) {
  return atomicAdd(address, static_cast<T>(0U - static_cast<unsigned>(value)));
}
template <class T>
T atomicMin(T* address, kerf_emulator::atomic_integer<T> value) {
  return kerf_emulator::read_modify_write(address, [=](T old) { return value < old ? value : old; });
}
template <class T>
T atomicMax(T* address, kerf_emulator::atomic_integer<T> value) {
  return kerf_emulator::read_modify_write(address, [=](T old) { return value > old ? value : old; });
}
template <class T>
T atomicOr(T* address, kerf_emulator::atomic_integer<T> value) {
  return kerf_emulator::read_modify_write(address, [=](T old) { return old | value; });
}
template <class T>
T atomicAnd(T* address, kerf_emulator::atomic_integer<T> value) {
  return kerf_emulator::read_modify_write(address, [=](T old) { return old & value; });
}
template <class T>
T atomicExch(T* address, kerf_emulator::one_of<T, int, unsigned, unsigned long long, float> value) {
  return kerf_emulator::read_modify_write(address, [=](T) { return value; });
}
template <class T>
T atomicCAS(T* address, kerf_emulator::one_of<T, unsigned short, int, unsigned, unsigned long long> expected,
            std::common_type_t<T> value) {
  return kerf_emulator::read_modify_write(address, [=](T old) { return old == expected ? value : old; });
}
inline unsigned atomicInc(unsigned* address, unsigned limit) {
  return kerf_emulator::read_modify_write(address, [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}

void __threadfence();
void __threadfence_block();
/// Lets other threads run. A loop that waits for another thread must call this, an atomic or a fence.
void __nanosleep(unsigned nanoseconds);
