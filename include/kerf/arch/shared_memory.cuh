// A kernel's dynamic shared memory, and which memory an address is in.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

/// Up to this architecture, a kernel's dynamic shared memory starts `sharedSizeBytes` past a multiple of
/// `known_start_alignment`. CUDA does not promise that, but the address is a constant in the machine code, where it was
/// read for each architecture from sm_75 on. For a later one, a launch leaves room to align any start.
inline constexpr int last_architecture_with_known_start = 121;
inline constexpr size_t known_start_alignment = 1024;

#ifndef KERF_DETAIL_KERNELS

cuda::std::byte* dynamic_shared();
unsigned dynamic_shared_size();
unsigned dynamic_shared_padding(unsigned alignment);
cuda::std::byte* aligned_dynamic_shared(unsigned alignment);
void fence_before_tma();

#else

/// The start of the kernel's dynamic shared memory. Asking for more than 16 here would pad every kernel in the file.
KERF_DETAIL_DEVICE cuda::std::byte* dynamic_shared() {
#ifdef KERF_EMULATOR
  return reinterpret_cast<cuda::std::byte*>(kerf_emulator::dynamic_shared());
#else
  extern __shared__ uint4 kerf_dynamic_shared[];
  return reinterpret_cast<cuda::std::byte*>(kerf_dynamic_shared);
#endif
}

/// The 32-bit address of a place in dynamic shared memory, such as the start of a carved view. Byte offsets can be
/// added to it. With pointers, the compiler may lose track of which memory they are in, or compute the start again for
/// each access. The empty assembly statement keeps the address in a register.
KERF_DETAIL_DEVICE int shared_address_of(const void* pointer) {
#ifdef __CUDA_ARCH__
  auto address = static_cast<int>(__cvta_generic_to_shared(pointer));
  asm volatile("" : "+r"(address));
  return address;
#else
  return static_cast<int>(static_cast<const cuda::std::byte*>(pointer) - dynamic_shared());
#endif
}

/// What lies at such an address.
template <class T>
KERF_DETAIL_DEVICE T& at_shared_address(int address) {
#ifdef __CUDA_ARCH__
  return *static_cast<T*>(__cvta_shared_to_generic(static_cast<unsigned>(address)));
#else
  return *reinterpret_cast<T*>(dynamic_shared() + address);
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

/// How far it is from the start of dynamic shared memory to the next multiple of `alignment`, a power of two.
KERF_DETAIL_DEVICE unsigned dynamic_shared_padding(unsigned alignment) {
#ifdef __CUDA_ARCH__
  const size_t start = __cvta_generic_to_shared(dynamic_shared());
#else
  const auto start = reinterpret_cast<size_t>(dynamic_shared());
#endif
  return (0U - static_cast<unsigned>(start)) & (alignment - 1);
}

/// The byte after that padding. Rounded as one number, it stays in one uniform register; as a start plus a padding, the
/// compiler keeps both, and adds them at each access.
KERF_DETAIL_DEVICE cuda::std::byte* aligned_dynamic_shared(unsigned alignment) {
#ifdef __CUDA_ARCH__
  const auto start = static_cast<unsigned>(__cvta_generic_to_shared(dynamic_shared()));
  return static_cast<cuda::std::byte*>(__cvta_shared_to_generic((start + alignment - 1) & ~(alignment - 1)));
#else
  return dynamic_shared() + dynamic_shared_padding(alignment);
#endif
}

/// Orders this thread's ordinary writes before those that TMA makes after the next barrier.
KERF_DETAIL_DEVICE void fence_before_tma() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async;" : : : "memory");
#endif
}

enum class memory_space : unsigned char { local, shared, global };

/// Whether an address is in that memory. Another block's shared memory is in none of the three. The built-ins cost
/// nothing where the compiler knows. But nvcc 13.0 stops with "Broken function found" on them for a struct that starts
/// with a byte, such as uchar3, in a buffer of bytes. `ByInstruction` avoids that.
template <memory_space Space, bool ByInstruction>
KERF_DETAIL_DEVICE bool is_in(const void* address) {
#ifdef __CUDA_ARCH__
  if constexpr (ByInstruction) {
    int answer = 0;
    if constexpr (Space == memory_space::local) {  // NOLINT(bugprone-branch-clone): the check cannot read assembly
      asm("{.reg .pred p; isspacep.local p, %1; selp.s32 %0, 1, 0, p;}" : "=r"(answer) : "l"(address));
    } else if constexpr (Space == memory_space::shared) {
      asm("{.reg .pred p; isspacep.shared p, %1; selp.s32 %0, 1, 0, p;}" : "=r"(answer) : "l"(address));
    } else {
      asm("{.reg .pred p; isspacep.global p, %1; selp.s32 %0, 1, 0, p;}" : "=r"(answer) : "l"(address));
    }
    return answer != 0;
  } else  // NOLINT(readability-else-after-return): the other branch must not be instantiated
#endif
  {
    if constexpr (Space == memory_space::local) return __isLocal(address) != 0;
    if constexpr (Space == memory_space::shared) return __isShared(address) != 0;
    if constexpr (Space == memory_space::global) return __isGlobal(address) != 0;
  }
}

#endif

}  // namespace kerf::detail
