// The CUDA runtime as the device layer uses it: errors become statuses, and limits come from the current device.
#pragma once

#include <cuda_runtime.h>

#include <kerf/core/status.cuh>
#include <kerf/core/views.cuh>

// Returns from the enclosing function with the status, unless it is success.
#define KERF_DETAIL_TRY(...)                                                   \
  do {                                                                         \
    if (const ::kerf::status kerf_status = (__VA_ARGS__); !kerf_status.ok()) { \
      return kerf_status;                                                      \
    }                                                                          \
  } while (false)

namespace kerf::detail {

/// A runtime call's result as a status. `doing` completes "kerf: could not ...".
inline status from_cuda(cudaError_t code, const char* doing) {
  if (code == cudaSuccess) return {};
  // The status reports this error, so it must not show up again in the caller's next check.
  static_cast<void>(cudaGetLastError());
  return refuse(code, "kerf: could not %s: %s", doing, cudaGetErrorString(code));
}

inline status device_attribute(cudaDeviceAttr attribute, int& value) {
  int device = 0;
  KERF_DETAIL_TRY(from_cuda(cudaGetDevice(&device), "find the current device"));
  return from_cuda(cudaDeviceGetAttribute(&value, attribute, device), "read the device's limits");
}

/// With KERF_CHECKS, refuses memory that the current device cannot reach. `name` says which argument it is.
inline status check_accessible(const void* pointer, const char* name) {
  if constexpr (checks_enabled) {
    cudaPointerAttributes attributes{};
    KERF_DETAIL_TRY(from_cuda(cudaPointerGetAttributes(&attributes, pointer), "look up a pointer"));
    if (attributes.devicePointer == nullptr && attributes.type == cudaMemoryTypeDevice) {
      return refuse(cudaErrorInvalidValue, "kerf: %s: %p is on device %d, which the current device cannot reach", name,
                    pointer, attributes.device);
    }
    int reaches_pageable = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrPageableMemoryAccess, reaches_pageable));
    if (attributes.devicePointer == nullptr && reaches_pageable == 0) {
      return refuse(cudaErrorInvalidValue, "kerf: %s: %p is host memory, which the device cannot reach", name, pointer);
    }
  }
  return {};
}

/// Refuses a range or image whose size is negative, or whose rows run into each other.
template <class T>
status check_shape(plane<T> memory, const char* name) {
  constexpr size_t most = PTRDIFF_MAX / sizeof(T);
  const auto reaches = [](size_t count, size_t stride) { return count <= most / larger<size_t>(stride, 1); };
  if (!reaches(memory.rows, memory.row_stride) || !reaches(memory.cols, memory.col_stride) ||
      !reaches(memory.rows, memory.cols)) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: %td x %td elements at a pitch of %td is negative or too large",
                  name, static_cast<ptrdiff_t>(memory.rows), static_cast<ptrdiff_t>(memory.cols),
                  static_cast<ptrdiff_t>(memory.row_stride));
  }
  if (memory.size() == 0) return {};
  const bool rows_apart = memory.rows == 1 || (memory.cols - 1) * memory.col_stride < memory.row_stride;
  const bool cols_apart = memory.cols == 1 || (memory.rows - 1) * memory.row_stride < memory.col_stride;
  const bool repeats = (memory.rows > 1 && memory.row_stride == 0) || (memory.cols > 1 && memory.col_stride == 0);
  if (repeats || (!rows_apart && !cols_apart)) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: rows of %zu elements overlap at a pitch of %zu", name, memory.cols,
                  memory.row_stride);
  }
  return {};
}

/// Refuses that, and also no address or a bad one.
template <class T>
status check_memory(plane<T> memory, const char* name) {
  KERF_DETAIL_TRY(check_shape(memory, name));
  if (memory.size() == 0) return {};
  const void* start = memory.data;
  if (start == nullptr) return refuse(cudaErrorInvalidValue, "kerf: %s: %zu elements at null", name, memory.size());
  if (reinterpret_cast<cuda::std::uintptr_t>(start) % alignof(T) != 0) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: %p is not aligned to %zu bytes", name, start, alignof(T));
  }
  return check_accessible(start, name);
}

/// Whether the stretches of memory from each plane's first element to its last have a byte in common.
template <class T, class U>
bool overlap(plane<T> a, plane<U> b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const auto address = [](const void* pointer) { return reinterpret_cast<cuda::std::uintptr_t>(pointer); };
  return address(a.data) < address(&b(b.rows - 1, b.cols - 1) + 1) &&
         address(b.data) < address(&a(a.rows - 1, a.cols - 1) + 1);
}

}  // namespace kerf::detail
