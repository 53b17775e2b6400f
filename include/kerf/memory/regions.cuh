// The parts of a layout that hold data: array, matrix, padded and object.
#pragma once

#include <kerf/memory/part.cuh>

namespace kerf {
namespace detail {

/// A leaf of a layout. Its `Shape` has an `element` type, an `alignment`, its `bytes()`, the `step()` in bytes of its
/// first index, and its `view(start)`.
template <class Shape>
class region_part : public part<region_part<Shape>, Shape::alignment> {
  static_assert(!is_part<cuda::std::remove_cv_t<typename Shape::element>>,
                "kerf: a layout is no element type; for n copies of it, write kerf::repeat(n, layout)");
  static_assert(is_power_of_two(Shape::alignment), "kerf: a region's alignment must be a power of two");
  static_assert(Shape::alignment >= alignof(typename Shape::element),
                "kerf: a region's alignment cannot be less than its element's");

 public:
  // Not defaulted: `region_part{}` would then be free to initialise the base, whose constructor is private.
  __host__ __device__ constexpr region_part() : shape_{} {}
  __host__ __device__ constexpr explicit region_part(Shape shape) : shape_(shape) {}

 private:
  friend part_access;

  [[nodiscard]] __host__ __device__ constexpr size_t extent(bool guarded) const {
    return with_zones(shape_.bytes(), shape_.step(), guarded);
  }

  __host__ __device__ decltype(auto) view(byte* start, part_site /*site*/) const { return shape_.view(start); }

  __host__ __device__ void check_zones(const byte* start, part_site site) const {
    check_zones_around(start, shape_.bytes(), shape_.step(), site.path);
  }

  template <class Reader>
  KERF_DETAIL_HOST void outline(Reader& reader, size_t offset, part_site site) const {
    reader.region(shape_, offset, site.path);
  }

  Shape shape_;
};

template <class T, size_t Alignment>
struct array_shape {
  using element = T;
  static constexpr size_t alignment = Alignment;

  unsigned count;

  [[nodiscard]] __host__ __device__ constexpr size_t bytes() const { return size_t{count} * sizeof(T); }
  [[nodiscard]] __host__ __device__ static constexpr size_t step() { return sizeof(T); }
  __host__ __device__ span<T> view(byte* start) const { return {reinterpret_cast<T*>(start), count}; }
};

/// The bytes of `rows` rows of `pitch` elements.
__host__ __device__ constexpr size_t bytes_of_rows(size_t rows, size_t pitch, size_t element_bytes) {
  // A bad count must not hide in a product with 0.
  if ((rows | pitch) >= layout_limit) return layout_limit;
  return size_t{saturated_count(rows * pitch)} * element_bytes;
}

template <class T, size_t Alignment>
struct matrix_shape {
  using element = T;
  static constexpr size_t alignment = Alignment;

  unsigned rows;
  unsigned cols;
  unsigned pitch;

  [[nodiscard]] __host__ __device__ constexpr size_t bytes() const {
    return cols > pitch ? size_t{layout_limit} : bytes_of_rows(rows, pitch, sizeof(T));
  }
  [[nodiscard]] __host__ __device__ constexpr size_t step() const { return size_t{pitch} * sizeof(T); }
  __host__ __device__ image_view<T> view(byte* start) const {
    return kerf::image(reinterpret_cast<T*>(start), rows, cols, pitch);
  }
};

template <class T>
struct object_shape {
  using element = T;
  static constexpr size_t alignment = alignof(T);

  [[nodiscard]] __host__ __device__ static constexpr size_t bytes() { return sizeof(T); }
  [[nodiscard]] __host__ __device__ static constexpr size_t step() { return 0; }
  __host__ __device__ static T& view(byte* start) { return *reinterpret_cast<T*>(start); }
};

template <class T>
inline constexpr bool is_object_part<region_part<object_shape<T>>> = true;

/// The largest power of two that divides `x`.
__host__ __device__ constexpr size_t lowest_bit(size_t x) { return x & (0 - x); }

/// The least pitch, in elements, at which a column of accesses of `Width` bytes has no bank conflict.
template <class T, size_t Width>
__host__ __device__ constexpr size_t conflict_free_pitch(size_t cols) {
  // A bank is 4 bytes wide. Rows that are an odd number of accesses, or of banks, apart spread a column over all banks.
  constexpr size_t bank = 4;
  constexpr size_t unit = larger(Width, bank) / lowest_bit(sizeof(T));
  static_assert(Width <= 16 && unit > 0,
                "kerf: padded serves accesses of up to 16 bytes, and of no less than one element");
  if constexpr (Width < bank) {
    // Rows of a bank or less need no padding: 32 of them lie in different banks, or share a word.
    const size_t aligned = round_up(cols, larger<size_t>(Width / lowest_bit(sizeof(T)), 1));
    if (aligned * sizeof(T) <= bank) return aligned;
  }
  return cols == 0 ? 0 : (divide_up(cols, larger<size_t>(unit, 1)) | 1) * unit;
}

}  // namespace detail

/// `count` uninitialised elements, starting at a multiple of `Alignment`. Carves to a `cuda::std::span<T>`.
template <class T, detail::size_t Alignment = alignof(T), class Count>
__host__ __device__ constexpr auto array(Count count) {
  using shape = detail::array_shape<T, Alignment>;
  return detail::region_part<shape>(shape{detail::saturated_count(count)});
}

/// Chosen only to say what is wrong.
template <class T, detail::size_t Alignment = alignof(T)>
__host__ __device__ constexpr auto array() {
  static_assert(sizeof(T) == 0,
                "kerf: array takes its count in parentheses; a second template argument is the alignment");
  return kerf::array<T>(0);
}

/// `rows` rows of `pitch` uninitialised elements, of which `cols` are in view. The first starts at a multiple of
/// `Alignment`. Carves to what `kerf::image` gives.
template <class T, detail::size_t Alignment, class Rows, class Cols, class Pitch>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols, Pitch pitch) {
  using detail::saturated_count;
  using shape = detail::matrix_shape<T, Alignment>;
  return detail::region_part<shape>(shape{saturated_count(rows), saturated_count(cols), saturated_count(pitch)});
}

template <class T, detail::size_t Alignment, class Rows, class Cols>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols) {
  return kerf::matrix<T, Alignment>(rows, cols, cols);
}

/// The same two with the element's alignment.
template <class T, class Rows, class Cols, class Pitch>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols, Pitch pitch) {
  return kerf::matrix<T, alignof(T)>(rows, cols, pitch);
}

template <class T, class Rows, class Cols>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols) {
  return kerf::matrix<T>(rows, cols, cols);
}

/// A matrix with the least pitch at which rows are aligned for accesses of `Bytes`, and a warp that makes one such
/// access in each row of a column has no bank conflict.
template <class T, detail::size_t Bytes = sizeof(T), class Rows, class Cols>
__host__ __device__ constexpr auto padded(Rows rows, Cols cols) {
  static_assert(Bytes == sizeof(T) || detail::is_power_of_two(Bytes),
                "kerf: padded takes the bytes of one access: 1, 2, 4, 8 or 16");
  constexpr detail::size_t width = detail::lowest_bit(Bytes);  // a float3 is moved as three floats
  return kerf::matrix<T, width>(rows, cols, detail::conflict_free_pitch<T, width>(detail::saturated_count(cols)));
}

/// One uninitialised `T`. Carves to a `T&`.
template <class T>
__host__ __device__ constexpr auto object() {
  return detail::region_part<detail::object_shape<T>>();
}

}  // namespace kerf
