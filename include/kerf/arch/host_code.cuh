// Telling the address of a host function from that of a device function.
#pragma once

#include <kerf/arch/compiler.cuh>

// Before glibc 2.34, dladdr needed a library that a program might not link.
#if defined(__GLIBC__) && defined(_GNU_SOURCE) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234 && !defined(KERF_EMULATOR)
#define KERF_DETAIL_DLADDR
#include <dlfcn.h>
#endif

namespace kerf::detail {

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

}  // namespace kerf::detail
