// Images: strided views of two dimensions, and the plain numbers that the algorithms turn any image or range into.
#pragma once

#include <kerf/core/address.cuh>
#include <kerf/core/computed.cuh>
#include <kerf/core/ranges.cuh>

namespace kerf {

/// What `image` gives, and a `matrix` carves to: the type for a kernel's parameter.
template <class T>
using image_view = cuda::std::mdspan<T, cuda::std::dextents<cuda::std::size_t, 2>, cuda::std::layout_stride>;

namespace detail {

/// Whether an mdspan's accessor does no more than index a pointer. libcu++'s wrappers for memory that a device can
/// reach do no more than what they wrap.
template <class Accessor>
inline constexpr bool indexes_pointer = false;
template <class T>
inline constexpr bool indexes_pointer<cuda::std::default_accessor<T>> = true;
#if __has_include(<cuda/__mdspan/restrict_accessor.h>)
template <class Inner>
inline constexpr bool indexes_pointer<cuda::restrict_accessor<Inner>> = indexes_pointer<Inner>;
#endif
#if __has_include(<cuda/__mdspan/host_device_accessor.h>)
template <class Inner>
inline constexpr bool indexes_pointer<cuda::device_accessor<Inner>> = indexes_pointer<Inner>;
template <class Inner>
inline constexpr bool indexes_pointer<cuda::managed_accessor<Inner>> = indexes_pointer<Inner>;
#endif

// Overloads, because cuda::device_mdspan and its like are classes derived from mdspan.
template <class T, class Extents, class Layout, class Accessor>
__host__ __device__ cuda::std::bool_constant<Extents::rank() == 2 && indexes_pointer<Accessor>> test_image(
    const cuda::std::mdspan<T, Extents, Layout, Accessor>* view);
__host__ __device__ cuda::std::false_type test_image(const volatile void* other);

template <class T>
inline constexpr bool is_image = decltype(detail::test_image(static_cast<T*>(nullptr)))::value;

/// An image whose strides were spelled out. As an input, its elements may overlap.
template <class T>
struct strided_view : image_view<T> {};

template <class T>
inline constexpr bool is_strided = false;
template <class T>
inline constexpr bool is_strided<strided_view<T>> = true;

template <class T>
inline constexpr bool is_view = is_image<T> || is_span<T> || is_generated<T>;

/// Whether the memory of an argument may be kept after the call. A temporary that is no view may own it.
template <class Argument>
inline constexpr bool can_be_kept = cuda::std::is_lvalue_reference_v<Argument> || is_view<plain<Argument>>;

/// An image, or a range as one row, in plain numbers.
template <class T>
struct plane {
  T* data;
  size_t rows;
  size_t cols;
  size_t row_stride;
  size_t col_stride;

  [[nodiscard]] __host__ __device__ constexpr size_t size() const { return rows * cols; }

  /// Whether the elements lie row after row with no gap.
  [[nodiscard]] __host__ __device__ constexpr bool contiguous() const {
    return (cols <= 1 || col_stride == 1) && (rows <= 1 || row_stride == cols);
  }

  __host__ __device__ constexpr T& operator()(size_t y, size_t x) const {
    return data[(y * row_stride) + (x * col_stride)];
  }

  [[nodiscard]] __host__ __device__ constexpr plane<const plain<T>> read_only() const {
    detail::refuse_volatile<T>();
    return {data, rows, cols, row_stride, col_stride};
  }

  [[nodiscard]] __host__ __device__ constexpr plane transposed() const {
    return {data, cols, rows, col_stride, row_stride};
  }

  /// What lies from element (`y`, `x`) down and to the right.
  [[nodiscard]] __host__ __device__ constexpr plane from(size_t y, size_t x) const {
    return {&(*this)(y, x), rows - y, cols - x, row_stride, col_stride};
  }

  /// The first `height` rows and `width` columns.
  [[nodiscard]] __host__ __device__ constexpr plane corner(size_t height, size_t width) const {
    return {data, height, width, row_stride, col_stride};
  }

  /// The elements of a contiguous plane as one row.
  [[nodiscard]] __host__ __device__ constexpr plane as_one_row() const { return {data, 1, size(), size(), 1}; }

  /// The bytes from the start of the first element to the end of the last.
  [[nodiscard]] __host__ __device__ constexpr size_t extent_bytes() const {
    return size() == 0 ? 0 : (((rows - 1) * row_stride) + ((cols - 1) * col_stride) + 1) * sizeof(T);
  }
};

KERF_DETAIL_EITHER_SIDE
template <class RangeOrImage>
__host__ __device__ constexpr auto as_plane(RangeOrImage&& memory) {
  if constexpr (is_image<plain<RangeOrImage>>) {
    // Some layouts put the first element at an offset from the pointer.
    const bool has_first = memory.extent(0) > 0 && memory.extent(1) > 0;
    return plane<typename plain<RangeOrImage>::element_type>{
        memory.data_handle() + (has_first ? memory.mapping()(0, 0) : 0), static_cast<size_t>(memory.extent(0)),
        static_cast<size_t>(memory.extent(1)), static_cast<size_t>(memory.stride(0)),
        static_cast<size_t>(memory.stride(1))};
  } else if constexpr (is_generated<plain<RangeOrImage>>) {
    return plane<const from_generator>{nullptr, 1, memory.count, memory.count, 1};
  } else {
    const auto items = detail::as_span(memory);
    return plane<element_of<RangeOrImage>>{items.data(), 1, items.size(), items.size(), 1};
  }
}

/// Whether neighbouring rows lie closer together in memory than the neighbours in a row.
template <class T>
__host__ __device__ constexpr bool is_column_major(const plane<T>& memory) {
  return memory.rows > 1 && memory.cols > 1 && memory.row_stride > 0 && memory.row_stride < memory.col_stride;
}

/// A range, or what `generate` gives, as a plane.
KERF_DETAIL_EITHER_SIDE
template <class Input>
__host__ __device__ auto as_row(Input&& input) {
  if constexpr (is_generated<plain<Input>>) {
    return detail::as_plane(input);
  } else {
    return detail::as_plane(detail::as_span(input));
  }
}

/// A span of elements to read, or the indices that stand for them.
template <class T>
using range_of = cuda::std::conditional_t<is_from_generator<T>, index_range, span<const T>>;

/// Whether two planes, each from its first element to its last, have a byte in common.
template <class T, class U>
__host__ __device__ bool overlap(plane<T> a, plane<U> b) {
  const size_t start_of_a = address_of(a.data);
  const size_t start_of_b = address_of(b.data);
  return larger(start_of_a, start_of_b) < smaller(start_of_a + a.extent_bytes(), start_of_b + b.extent_bytes());
}

template <class T, class U>
__host__ __device__ bool overlap(span<T> a, span<U> b) {
  return detail::overlap(detail::as_plane(a), detail::as_plane(b));
}

/// Whether the range or plane `memory` overlaps none of the `others`.
template <class Memory, class... Others>
__host__ __device__ bool lies_apart(Memory memory, Others... others) {
  return (!detail::overlap(memory, others) && ...);
}

template <class T>
__host__ __device__ constexpr image_view<T> as_image(plane<T> pixels) {
  using view = image_view<T>;
  // An mdspan's strides are positive, even when it has no columns. With 16, such rows are as aligned as the first.
  const cuda::std::array<size_t, 2> strides = {pixels.cols == 0 && pixels.row_stride == 0 ? 16 : pixels.row_stride,
                                               pixels.col_stride};
  const typename view::extents_type extents(pixels.rows, pixels.cols);
#if defined(CCCL_ENABLE_HOST_ASSERTIONS) || defined(CCCL_ENABLE_DEVICE_ASSERTIONS)
  // The mapping's constructor would abort on strides that overlap, which an input may have, and on a bad size or pitch,
  // which the call that gets this image must refuse. So the mapping is made from its bytes: the extents, and then the
  // strides.
  if (!__builtin_is_constant_evaluated()) {
    const size_t numbers[] = {pixels.rows, pixels.cols, strides[0], strides[1]};
    typename view::mapping_type mapping;
    static_assert(sizeof mapping == sizeof numbers);
    memcpy(static_cast<void*>(&mapping), numbers, sizeof numbers);
    return view(pixels.data, mapping);
  }
#endif
  return view(pixels.data, typename view::mapping_type(extents, strides));
}

}  // namespace detail

/// A view of `rows` rows of `cols` elements, indexed as `image(y, x)`. A row starts `pitch` elements after the last.
template <class T, class Rows, class Cols, class Pitch>
__host__ __device__ constexpr image_view<T> image(T* pointer, Rows rows, Cols cols, Pitch pitch) {
  static_assert(detail::is_integer<Rows> && detail::is_integer<Cols> && detail::is_integer<Pitch>,
                "kerf: an image's sizes must be integers");
  using detail::size_t;
  return detail::as_image<T>(
      {pointer, static_cast<size_t>(rows), static_cast<size_t>(cols), static_cast<size_t>(pitch), 1});
}

template <class T, class Rows, class Cols>
__host__ __device__ constexpr image_view<T> image(T* pointer, Rows rows, Cols cols) {
  return kerf::image(pointer, rows, cols, cols);
}

/// The same with any strides: an element lies `step` after its left neighbour. As an input of the device layer, such an
/// image may have a stride of 0, or rows that overlap.
template <class T, class Rows, class Cols, class Pitch, class Step>
__host__ __device__ constexpr detail::strided_view<T> image(T* pointer, Rows rows, Cols cols, Pitch pitch, Step step) {
  static_assert(
      detail::is_integer<Rows> && detail::is_integer<Cols> && detail::is_integer<Pitch> && detail::is_integer<Step>,
      "kerf: an image's sizes must be integers");
  using detail::size_t;
  return {detail::as_image<T>({pointer, static_cast<size_t>(rows), static_cast<size_t>(cols),
                               static_cast<size_t>(pitch), static_cast<size_t>(step)})};
}

/// A view whose rows are the columns of `pixels`. Nothing is moved.
template <class Image>
__host__ __device__ constexpr auto transposed(const Image& pixels) {
  static_assert(detail::is_image<Image>, "kerf: transposed takes a rank-2 mdspan, such as kerf::image gives");
  using element = typename Image::element_type;
  using view = cuda::std::conditional_t<detail::is_strided<Image>, Image, image_view<element>>;
  return view{detail::as_image<element>(detail::as_plane(pixels).transposed())};
}

/// Row `y` of an image, as a span. Traps if there is no such row, or if its elements are not neighbours.
template <class Image, class Index>
__host__ __device__ constexpr auto row(const Image& pixels, Index y) {
  static_assert(detail::is_image<Image>, "kerf: row takes a rank-2 mdspan, such as kerf::image gives");
  const auto all = detail::as_plane(pixels);
  const auto index = static_cast<detail::size_t>(y);
  detail::require(index < all.rows, "kerf: row %lld is outside an image of %lld rows\n", y, all.rows);
  detail::require(all.col_stride == 1 || all.cols <= 1,
                  "kerf: a row is a span only where the column stride is 1, and this one is %lld\n", all.col_stride);
  return cuda::std::span<typename Image::element_type>(all.data + (index * all.row_stride), all.cols);
}

}  // namespace kerf
