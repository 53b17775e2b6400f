// What host code can learn about a function that is meant for a kernel, and what it may remember of a device.
#pragma once

#include <kerf/arch/compiler.cuh>

// Before glibc 2.34, dladdr needed a library that a program might not link.
#if defined(__GLIBC__) && defined(_GNU_SOURCE) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234 && !defined(KERF_EMULATOR)
#define KERF_DETAIL_DLADDR
#include <dlfcn.h>
#endif

namespace kerf::detail {

/// Whether a device's limits stay as they are. Tests change those of the emulator's.
#ifdef KERF_EMULATOR
inline constexpr bool device_limits_last = false;
#else
inline constexpr bool device_limits_last = true;
#endif

/// Whether `address` is sure to be code that a kernel cannot call: it lies in the program or one of its libraries.
/// A device function's address may be a 32-bit offset, so such low addresses are not judged.
inline bool is_host_code([[maybe_unused]] const void* address) {
#ifdef KERF_DETAIL_DLADDR
  Dl_info found;
  return reinterpret_cast<cuda::std::uintptr_t>(address) > 0xffffffffU && dladdr(address, &found) != 0;
#else
  return false;
#endif
}

/// Whether host code can learn what a function returns. nvcc hides that for a `__device__` lambda.
template <class Function>
__host__ __device__ constexpr bool shows_result() {
#if defined(__NVCC__) && defined(__CUDACC_EXTENDED_LAMBDA__)
  return !__nv_is_extended_device_lambda_closure_type(Function) ||
         __nv_is_extended_device_lambda_with_preserved_return_type(Function);
#else
  return true;
#endif
}

}  // namespace kerf::detail
