// The ranges and images that the device layer refuses.
#pragma once

#include <kerf/core/views.cuh>
#include <kerf/device/runtime.cuh>

namespace kerf::detail {

/// With KERF_CHECKS, refuses memory that the current device cannot reach. `name` says which argument it is.
inline status check_accessible(const void* pointer, const char* name) {
  if constexpr (checks_enabled) {
    cudaPointerAttributes attributes{};
    KERF_DETAIL_TRY(from_cuda(cudaPointerGetAttributes(&attributes, pointer), "look up a pointer"));
    if (attributes.devicePointer == nullptr && attributes.type == cudaMemoryTypeDevice) {
      return refuse(cudaErrorInvalidValue, "kerf: %s: %p is on device %d, which the current device cannot reach", name,
                    pointer, attributes.device);
    }
    size_t reaches_pageable = 0;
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
  KERF_DETAIL_TRY(detail::check_shape(memory, name));
  if (memory.size() == 0) return {};
  const void* start = memory.data;
  if (start == nullptr) return refuse(cudaErrorInvalidValue, "kerf: %s: %zu elements at null", name, memory.size());
  if (address_of(start) % alignof(T) != 0) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: %p is not aligned to %zu bytes", name, start, alignof(T));
  }
  return check_accessible(start, name);
}

}  // namespace kerf::detail
