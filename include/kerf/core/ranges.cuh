// Ranges: what kerf accepts as contiguous memory, and how it turns that into a span.
#pragma once

#include <kerf/core/checks.cuh>
#include <kerf/core/integer.cuh>

namespace kerf::detail {

using cuda::std::byte;
using cuda::std::span;

template <class T>
using plain = cuda::std::remove_cv_t<cuda::std::remove_reference_t<T>>;

/// The element type behind what `data()` returns: a pointer, or a wrapper whose `get()` gives one.
template <class Data, class = void>
struct pointee {};
template <class T>
struct pointee<T*> {
  using type = T;
};
template <class Data>
struct pointee<Data, cuda::std::void_t<decltype(cuda::std::declval<Data>().get())>>
    : pointee<decltype(cuda::std::declval<Data>().get())> {};

template <class Range, class = void>
struct range_element {};
template <class T, size_t Size>
struct range_element<T[Size]> {
  using type = T;
};
template <class Range>
struct range_element<Range, cuda::std::void_t<decltype(cuda::std::declval<Range&>().size()),
                                              decltype(cuda::std::declval<Range&>().data())>>
    : pointee<decltype(cuda::std::declval<Range&>().data())> {};

/// The elements of a range, with their const.
template <class Range>
using element_of = typename range_element<cuda::std::remove_reference_t<Range>>::type;

template <class Range, class = void>
inline constexpr bool is_range = false;
template <class Range>
inline constexpr bool is_range<Range, cuda::std::void_t<element_of<Range>>> = true;

/// Whether this is a part of a layout. This folder is below kerf/memory/, so it knows those by their members.
template <class T, class = void>
inline constexpr bool is_uncarved = false;
template <class T>
inline constexpr bool
    is_uncarved<T, cuda::std::void_t<decltype(T::alignment()), decltype(cuda::std::declval<T&>().bytes())>> =
        !is_range<T>;

/// Has the compiler refuse a part where its view belongs. A class whose constructors take no range names
/// `refuse_parts<...>::type` in a deduction guide. There is no such type, so that guide is never chosen.
template <class... Arguments>
struct refuse_parts {
  static_assert(!(is_uncarved<plain<Arguments>> || ...),
                "kerf: a part of a layout only describes memory; carve it, and pass the view, as in plan().carve()");
};

/// For host code, and for ranges that device code is known to be able to read.
KERF_DETAIL_EITHER_SIDE
template <class Range>
__host__ __device__ constexpr auto as_span(Range&& range) {
  static_cast<void>(refuse_parts<Range>{});
  static_assert(is_range<Range> || is_uncarved<plain<Range>>,
                "kerf: expected a range: a C array, or something with data() and size(). "
                "Wrap a pointer as cuda::std::span(pointer, count)");
  using result = span<element_of<Range>>;
  if constexpr (cuda::std::is_array_v<plain<Range>>) {
    return result(range);
  } else if constexpr (cuda::std::is_pointer_v<decltype(range.data())>) {
    return result(range.data(), static_cast<size_t>(range.size()));
  } else {
    return result(range.data().get(), static_cast<size_t>(range.size()));
  }
}

template <class T>
inline constexpr bool works_on_either_side = cuda::std::is_array_v<T>;
template <class T, size_t Extent>
inline constexpr bool works_on_either_side<span<T, Extent>> = true;
template <class T, size_t Size>
inline constexpr bool works_on_either_side<cuda::std::array<T, Size>> = true;

/// For a public call that both sides make. There is no asking whether a type's members are device functions, so in a
/// kernel it takes only the types above.
template <class Range>
__host__ __device__ auto either_side_span(Range&& range) {
  if constexpr (!works_on_either_side<plain<Range>>) refuse_range_in_kernel();
  return detail::as_span(range);
}

template <class T>
inline constexpr bool is_span = false;
template <class T, size_t Extent>
inline constexpr bool is_span<span<T, Extent>> = true;

template <class Element>
__host__ __device__ constexpr void refuse_volatile() {
  static_assert(!cuda::std::is_volatile_v<Element>,
                "kerf: a range cannot be volatile; remove the qualifier, since barriers already order the accesses");
}

}  // namespace kerf::detail
