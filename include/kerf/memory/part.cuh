// What every part of a layout can do, alone or nested: give its size to the host, and be carved in a kernel.
#pragma once

#include <kerf/arch/shared_memory.cuh>
#include <kerf/memory/view_as.cuh>

namespace kerf::detail {

/// What dynamic shared memory is aligned to, and so what any buffer that is carved must be.
inline constexpr unsigned base_alignment = 16;

/// Layouts are smaller than this. A part with a bad count takes at least as much, so one comparison finds both faults.
inline constexpr unsigned long long layout_limit = 1ULL << 31;

/// Reaches what each part keeps private: its bytes from an aligned start, and its unchecked view there.
struct part_access {
  template <class Part>
  __host__ __device__ static constexpr size_t extent(const Part& which) {
    return which.extent();
  }

  template <class Part>
  __host__ __device__ static decltype(auto) view(const Part& which, byte* start) {
    return which.view(start);
  }
};

/// The base of each part.
template <class Part, size_t Alignment>
class part {
 public:
  /// The strictest alignment that an element needs.
  [[nodiscard]] __host__ __device__ static constexpr size_t alignment() { return Alignment; }

  /// The dynamic shared memory to launch with. It has room to align the start, where an element needs more than 16.
  [[nodiscard]] __host__ __device__ constexpr size_t bytes() const {
    return part_access::extent(self()) + (larger<size_t>(Alignment, base_alignment) - base_alignment);
  }

  /// False after a negative count or a pitch narrower than its rows, and at 2^31 bytes or more.
  [[nodiscard]] __host__ __device__ constexpr bool valid() const { return bytes() < layout_limit; }

  /// The views, in the kernel's dynamic shared memory. Traps unless the kernel was launched with bytes() or more.
  __device__ decltype(auto) carve() const {
    return carve_from(dynamic_shared(), dynamic_shared_size(),
                      "kerf: carve needs %lld bytes of dynamic shared memory, and the kernel was launched with %lld\n");
  }

  /// The views, in a buffer. Traps unless it is aligned to 16 and holds bytes() or more.
  [[nodiscard]] __host__ __device__ decltype(auto) carve(span<byte> buffer) const {
    require(padding_to(buffer.data(), base_alignment) == 0,
            "kerf: carve needs a buffer that is aligned to 16 bytes, and this one is at 0x%llx\n",
            address_of(buffer.data()));
    return carve_from(buffer.data(), smaller<size_t>(buffer.size(), layout_limit - 1),
                      "kerf: carve needs %lld bytes, and the buffer holds %lld\n");
  }

  /// The same for any other range of bytes. A span's own constructor would let a host's range into a kernel.
  template <class Bytes, cuda::std::enable_if_t<is_range<Bytes>, int> = 0>
  [[nodiscard]] __host__ __device__ decltype(auto) carve(Bytes& buffer) const {
    return carve(detail::either_side_span(buffer));
  }

 private:
  friend Part;
  part() = default;

  [[nodiscard]] __host__ __device__ constexpr const Part& self() const { return static_cast<const Part&>(*this); }

  __host__ __device__ decltype(auto) carve_from(byte* start, size_t available, const char* too_small) const {
    if constexpr (checks_enabled) {
      detail::require(valid(),
                      "kerf: carve was given a layout with a negative count, a narrow pitch, or 2 GiB or more\n");
    }
    detail::require(bytes() <= available, too_small, bytes(), available);
    if constexpr (Alignment > base_alignment) start += padding_to(start, Alignment);
    return part_access::view(self(), start);
  }
};

template <class T, class = void>
inline constexpr bool is_part = false;
template <class T>
inline constexpr bool is_part<T, cuda::std::void_t<decltype(part<T, T::alignment()>::alignment())>> =
    cuda::std::is_base_of_v<part<T, T::alignment()>, T>;

}  // namespace kerf::detail
