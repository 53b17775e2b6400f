// Ranges and images that are known to consist of whole, aligned vectors, so that `load` and `store` need not test that.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/group/collective.cuh>

namespace kerf {
namespace detail {

template <class T>
__host__ __device__ constexpr bool fills_vectors(size_t count) {
  return count * sizeof(T) % vector_bytes == 0;
}

template <class T>
__host__ __device__ bool has_aligned_rows(const plane<T>& memory) {
  // With no branch in it, the compiler sees that a second test is the same as the first.
  const size_t pitch = memory.rows <= 1 ? 0 : memory.row_stride;
  const size_t gap = memory.cols <= 1 ? 0 : memory.col_stride - 1;
  return (((address_of(memory.data) | ((memory.cols | pitch) * sizeof(T))) % vector_bytes) | gap) == 0;
}

/// Traps if an aligned range or image was changed through a reference to its base. Where it was not, the compiler drops
/// this test.
template <class T>
KERF_DETAIL_DEVICE void check_still_aligned(plane<T> memory) {
  detail::require(detail::has_aligned_rows(memory), "kerf: an aligned view was assigned one that is not aligned\n");
}

// A class in `detail` itself would bring all of that namespace into a user's argument-dependent lookup.
namespace isolated {

/// What `aligned` gives for a range. It is a span whose `subspan` is aligned too.
template <class T>
class aligned_span : public span<T> {
 public:
  /// The caller has checked `items`, and this tells the compiler so.
  KERF_DETAIL_DEVICE explicit aligned_span(span<T> items) : span<T>(items) {
    assume(detail::has_aligned_rows(detail::as_plane(items)));
  }

  /// A part of a fixed extent is a plain span.
  template <size_t First, size_t Count = cuda::std::dynamic_extent>
  [[nodiscard]] KERF_DETAIL_DEVICE span<T, Count> subspan() const {
    return span<T>::template subspan<First, Count>();
  }

  /// Traps unless `first` and `count` are whole vectors. The compiler drops that test for multiples of a constant.
  [[nodiscard]] KERF_DETAIL_DEVICE aligned_span subspan(size_t first, size_t count = cuda::std::dynamic_extent) const {
    detail::require(
        detail::fills_vectors<T>(first) && (count == cuda::std::dynamic_extent || detail::fills_vectors<T>(count)),
        "kerf: a part of an aligned range must start and end at multiples of 16 bytes, and this has %lld items from "
        "%lld on\n",
        count == cuda::std::dynamic_extent ? this->size() - first : count, first);
    detail::check_still_aligned(detail::as_plane(span<T>(*this)));
    return aligned_span(span<T>::subspan(first, count));
  }
};

/// What `aligned` gives for an image.
template <class T>
struct aligned_image : image_view<T> {
  /// Row `y`. Only KERF_CHECKS tests that it exists, since that is a branch.
  KERF_DETAIL_DEVICE aligned_span<T> operator[](size_t y) const {
    if constexpr (checks_enabled) static_cast<void>(kerf::row(*this, y));
    detail::check_still_aligned(detail::as_plane(image_view<T>(*this)));
    return aligned_span<T>({this->data_handle() + (y * this->stride(0)), this->extent(1)});
  }
};

}  // namespace isolated
using isolated::aligned_image;
using isolated::aligned_span;

template <class T>
inline constexpr bool is_aligned_span = false;
template <class T>
inline constexpr bool is_aligned_span<aligned_span<T>> = true;
template <class T>
inline constexpr bool is_span<aligned_span<T>> = true;
template <class T>
inline constexpr bool works_on_either_side<aligned_span<T>> = true;

}  // namespace detail

/// Whether a range, or each row of an image, is contiguous and starts and ends at multiples of 16 bytes.
// The empty pack takes no type, which leaves `is_aligned<T>(pointer)` to the other overload for every `T`.
template <int..., class RangeOrImage>
[[nodiscard]] __host__ __device__ bool is_aligned(const RangeOrImage& memory) {
  if constexpr (detail::is_image<RangeOrImage>) {
    return detail::has_aligned_rows(detail::as_plane(memory));
  } else {
    return detail::has_aligned_rows(detail::as_plane(detail::either_side_span(memory)));
  }
}

/// The same range or image, after a check that traps unless it `is_aligned`. `load` and `store` have no branch for it,
/// nor for its `subspan` or its row `[y]`.
template <class RangeOrImage>
KERF_DETAIL_DEVICE auto aligned(RangeOrImage&& memory) {
  static_assert(detail::can_be_kept<RangeOrImage>, "kerf: aligned gives a view, so its argument must outlive the call");
  detail::check_device_range(memory);
  const auto items = detail::as_plane(memory);
  using element = cuda::std::remove_pointer_t<decltype(items.data)>;
  detail::require(detail::has_aligned_rows(items),
                  "kerf: aligned needs contiguous rows that start and end at multiples of 16 bytes, and was given "
                  "%lld bytes that start %lld past one\n",
                  items.cols * sizeof(element), detail::address_of(items.data) % detail::vector_bytes);
  if constexpr (detail::is_image<detail::plain<RangeOrImage>>) {
    const auto image = detail::as_image(items);
    detail::assume(detail::has_aligned_rows(detail::as_plane(image)));  // so that `[y]` tests nothing
    return detail::aligned_image<element>{image};
  } else {
    return detail::aligned_span<element>({items.data, items.cols});
  }
}

}  // namespace kerf
