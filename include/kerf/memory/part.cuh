// What every part of a layout can do, alone or nested: give its size to the host, and be carved in a kernel.
#pragma once

#include <kerf/memory/as_struct.cuh>
#include <kerf/memory/guard_zones.cuh>
#include <kerf/memory/shared_object.cuh>
#include <kerf/memory/view_as.cuh>

namespace kerf {
namespace detail {

/// What dynamic shared memory is aligned to, and so what any buffer that is carved must be.
inline constexpr unsigned base_alignment = 16;

/// Layouts are smaller than this. A part with a bad count takes at least as much, so one comparison finds both faults.
inline constexpr unsigned long long layout_limit = 1ULL << 31;

/// What a part is told about its place in the tree. Only guards and reports use it, so carving compiles it away.
struct part_site {
  part_path path;
  bool guarded = false;

  [[nodiscard]] __host__ __device__ constexpr part_site part(size_t i) const {
    return {path.part(static_cast<unsigned>(i)), guarded};
  }
  [[nodiscard]] __host__ __device__ constexpr part_site copy(unsigned i) const { return {path.copy(i), guarded}; }
};

/// Reaches the four members that each part has, and keeps private.
struct part_access {
  /// Its bytes from an aligned start.
  template <class Part>
  __host__ __device__ static constexpr size_t extent(const Part& which, bool guarded = false) {
    return which.extent(guarded);
  }

  /// Its view there, unchecked.
  template <class Part>
  __host__ __device__ static decltype(auto) view(const Part& which, byte* start, part_site site = {}) {
    return which.view(start, site);
  }

  /// Traps if a guard zone of one of its regions has been written.
  template <class Part>
  __host__ __device__ static void check_zones(const Part& which, const byte* start, part_site site) {
    which.check_zones(start, site);
  }

  /// Shows its tree to a `reader` on the host: `region(shape, offset, path)` for a leaf, and otherwise
  /// `branch(outline_branch, read_parts)`, where `read_parts()` goes on to its parts.
  template <class Part, class Reader>
  KERF_DETAIL_HOST static void outline(const Part& which, Reader& reader, size_t offset = 0, part_site site = {}) {
    which.outline(reader, offset, site);
  }
};

/// A part that arranges others, in an outline.
struct outline_branch {
  const char* kind;
  size_t offset;
  size_t bytes;
  part_path path;
  size_t copies = 1;  // of a repeat, whose part is shown once
  size_t stride = 0;
};

template <class Part>
inline constexpr bool is_object_part = false;

/// The base of each part.
template <class Part, size_t Alignment>
class part {
 public:
  /// The strictest alignment that an element needs.
  [[nodiscard]] __host__ __device__ static constexpr size_t alignment() { return Alignment; }

  /// Bytes that are enough wherever they start. They have room to align the start, if an element needs more than 16.
  [[nodiscard]] __host__ __device__ constexpr size_t bytes() const {
    return part_access::extent(self()) + (larger<size_t>(Alignment, base_alignment) - base_alignment);
  }

  /// False after a negative count or a pitch narrower than its rows, and at 2^31 bytes or more.
  [[nodiscard]] __host__ __device__ constexpr bool valid() const { return bytes() < layout_limit; }

  /// The views, in the kernel's dynamic shared memory, and in a `Struct` if one is named. Traps if they do not fit.
  template <class Struct = void>
  __device__ decltype(auto) carve() const {
    byte* start = start_in_shared();
    if constexpr (is_object_part<Part>) {
      // Every carve starts at the same byte, so this one would lie on top of the kernel's real layout.
      detail::require(dynamic_shared_size() <= bytes(),
                      "kerf: a lone object of %lld bytes is not the layout of a kernel that was launched with %lld; "
                      "carve once, and pass the views down\n",
                      bytes(), dynamic_shared_size());
    }
    return views_at<Struct>(start);
  }

  /// The same in a buffer. Traps unless that is aligned to 16, and the views fit.
  template <class Struct = void>
  [[nodiscard]] __host__ __device__ decltype(auto) carve(span<byte> buffer) const {
    require(padding_to(buffer.data(), base_alignment) == 0,
            "kerf: carve needs a buffer that is aligned to 16 bytes, and this one is at 0x%llx\n",
            address_of(buffer.data()));
    const unsigned padding = Alignment > base_alignment ? padding_to(buffer.data(), Alignment) : 0;
    require_room(padding, smaller<size_t>(buffer.size(), layout_limit - 1),
                 "kerf: carve needs %lld bytes, and the buffer holds %lld\n");
    return views_at<Struct>(buffer.data() + padding);
  }

  /// The same for any other range of bytes. A span's own constructor would let a host's range into a kernel.
  template <class Struct = void, class Bytes, cuda::std::enable_if_t<is_range<Bytes>, int> = 0>
  [[nodiscard]] __host__ __device__ decltype(auto) carve(Bytes& buffer) const {
    return carve<Struct>(detail::either_side_span(buffer));
  }

 private:
  friend Part;
  part() = default;

  [[nodiscard]] __host__ __device__ constexpr const Part& self() const { return static_cast<const Part&>(*this); }

  /// The first aligned byte of dynamic shared memory. Traps unless the part fits there.
  [[nodiscard]] __device__ byte* start_in_shared() const {
    const unsigned padding = Alignment > base_alignment ? dynamic_shared_padding(Alignment) : 0;
    require_room(padding, dynamic_shared_size(),
                 "kerf: carve needs %lld bytes of dynamic shared memory, and the kernel was launched with %lld\n");
    return Alignment > base_alignment ? aligned_dynamic_shared(Alignment) : dynamic_shared();
  }

  __host__ __device__ void require_room(unsigned padding, size_t available, const char* too_small) const {
    if constexpr (checks_enabled) {
      detail::require(valid(),
                      "kerf: carve was given a layout with a negative count, a narrow pitch, or 2 GiB or more\n");
    }
    const size_t needed = padding + part_access::extent(self());
    detail::require(needed <= available, too_small, needed, available);
  }

  template <class Struct>
  __host__ __device__ decltype(auto) views_at(byte* start) const {
    if constexpr (cuda::std::is_void_v<Struct>) {
      return detail::handed_out(part_access::view(self(), start));
    } else {
      return detail::as_struct<Struct>(part_access::view(self(), start));
    }
  }
};

template <class T, class = void>
inline constexpr bool is_part = false;
template <class T>
inline constexpr bool is_part<T, cuda::std::void_t<decltype(part<T, T::alignment()>::alignment())>> =
    cuda::std::is_base_of_v<part<T, T::alignment()>, T>;

template <class... Parts>
__host__ __device__ constexpr void require_parts() {
  static_assert((is_part<Parts> && ...),
                "kerf: a layout is made of parts: kerf::array, matrix, object, repeat, other layouts and their like");
}

// Guards belong to the root of a tree, which is what gets carved. So a part that is made of a guarded one takes that
// one's guards off, and is guarded as a whole. guarded.cuh has the rest.
template <class Part>
class guarded_part;

template <class Part>
inline constexpr bool is_guarded = false;
template <class Part>
inline constexpr bool is_guarded<guarded_part<Part>> = true;

template <class Part>
__host__ __device__ constexpr auto unguarded(const Part& which) {
  if constexpr (is_guarded<Part>) {
    return which.inner_;
  } else {
    return which;
  }
}

template <class Part>
using unguarded_type = decltype(detail::unguarded(cuda::std::declval<Part>()));

/// `whole`, guarded if one of the `Parts` that it was made of was.
template <class... Parts, class Whole>
__host__ __device__ constexpr auto with_guards_of(const Whole& whole) {
  if constexpr ((is_guarded<Parts> || ...)) {
    return guarded_part<Whole>(whole);
  } else {
    return whole;
  }
}

}  // namespace detail

/// What a part of type `Part` carves to, with or without guards: the type for a struct's member, or a parameter.
template <class Part>
using view_of = decltype(detail::part_access::view(cuda::std::declval<detail::unguarded_type<Part>>(), nullptr));

}  // namespace kerf
