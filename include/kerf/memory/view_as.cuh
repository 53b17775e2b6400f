// Checked casts from bytes to typed views.
#pragma once

#include <kerf/core/images.cuh>

namespace kerf {

/// Whether a `T` may be at this address.
template <class T>
__host__ __device__ bool is_aligned(const volatile void* pointer) {
  return detail::address_of(pointer) % alignof(T) == 0;
}

/// A range of bytes as a span of `T`. Traps unless the bytes are aligned for `T` and hold a whole number of them.
template <class T, class Bytes>
__host__ __device__ cuda::std::span<T> view_as(Bytes&& range) {
  const auto bytes = detail::either_side_span(range);
  using byte_type = detail::element_of<Bytes>;
  static_assert(sizeof(byte_type) == 1, "kerf: view_as takes a range of bytes");
  static_assert(cuda::std::is_const_v<T> || !cuda::std::is_const_v<byte_type>,
                "kerf: a view of const bytes must be const too: write view_as<const T>");
  detail::require(kerf::is_aligned<T>(bytes.data()),
                  "kerf: view_as was given address 0x%llx for a type that is aligned to %lld\n",
                  detail::address_of(bytes.data()), alignof(T));
  detail::require(bytes.size() % sizeof(T) == 0,
                  "kerf: view_as was given %lld bytes, which is no whole number of %lld-byte elements\n", bytes.size(),
                  sizeof(T));
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace kerf
