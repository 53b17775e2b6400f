// Filling a user's aggregate with a layout's views, for carve<Struct>.
#pragma once

#include <kerf/core/images.cuh>

namespace kerf::detail {

template <class T>
inline constexpr bool is_tuple = false;
template <class... Views>
inline constexpr bool is_tuple<cuda::std::tuple<Views...>> = true;

/// Initialises a reference to an object. A member that would be a copy prefers the second conversion.
template <class T>
struct object_initializer {
  T& object;

  __host__ __device__ operator T&() const& { return object; }

  template <class Member>
  __host__ __device__ operator Member() && = delete;
};

/// Initialises a nested struct, or the tuple itself, from the views of a nested layout.
template <class Views>
struct nested_initializer {
  const Views& views;

  template <class Member, cuda::std::enable_if_t<cuda::std::is_aggregate_v<Member> || is_tuple<Member>, int> = 0>
  __host__ __device__ operator Member() &&;

  template <class Member>
  __host__ __device__ operator const Member&() const& = delete;
};

/// Initialises a view. Here and above, a member that is a reference is refused: it would refer to a temporary.
template <class View>
struct view_initializer {
  const View& view;

  template <class Member, cuda::std::enable_if_t<cuda::std::is_convertible_v<const View&, Member>, int> = 0>
  __host__ __device__ operator Member() && {
    return view;
  }

  template <class Member>
  __host__ __device__ operator const Member&() const& = delete;
};

template <class View>
using initializer_for = cuda::std::conditional_t<
    cuda::std::is_reference_v<View>, object_initializer<cuda::std::remove_reference_t<View>>,
    cuda::std::conditional_t<is_tuple<View>, nested_initializer<View>, view_initializer<View>>>;

/// Initialises any member. It only finds out whether there is one.
struct any_initializer {
  template <class Member>
  __host__ __device__ operator Member&() const;
};

template <class Void, class Struct, class... Initializers>
inline constexpr bool is_filled_by = false;
template <class Struct, class... Initializers>
inline constexpr bool
    is_filled_by<cuda::std::void_t<decltype(Struct{cuda::std::declval<Initializers>()...})>, Struct, Initializers...> =
        true;

template <class Struct, class... Views, size_t... Index>
__host__ __device__ auto fill_struct([[maybe_unused]] const cuda::std::tuple<Views...>& views,
                                     cuda::std::index_sequence<Index...> /*indices*/) {
  // A member too many would be left as an empty view.
  static_assert(is_filled_by<void, Struct, initializer_for<Views>...> &&
                    !is_filled_by<void, Struct, initializer_for<Views>..., any_initializer>,
                "kerf: carve<Struct> needs a struct with one member for each part, in order and of its view's type; "
                "only for an object is that a reference");
  return Struct{initializer_for<Views>{cuda::std::get<Index>(views)}...};
}

template <class Struct, class Views>
__host__ __device__ auto as_struct(const Views& views) {
  static_assert(!cuda::std::is_final_v<Struct>,
                "kerf: carve<Struct> takes no final struct, since guards derive from it");
  static_assert(is_tuple<Views>, "kerf: carve<Struct> is for a kerf::layout or kerf::overlay");
  return detail::fill_struct<Struct>(views, cuda::std::make_index_sequence<cuda::std::tuple_size<Views>::value>{});
}

template <class Views>
template <class Member, cuda::std::enable_if_t<cuda::std::is_aggregate_v<Member> || is_tuple<Member>, int>>
__host__ __device__ nested_initializer<Views>::operator Member() && {
  if constexpr (is_tuple<Member>) {
    return views;
  } else {
    return detail::as_struct<Member>(views);
  }
}

}  // namespace kerf::detail
