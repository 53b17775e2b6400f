// How a carved object is handed out on its own: as a reference that cannot be copied by accident.
//
// With a plain T&, `auto x = object<T>().carve()` would give each thread a copy, and no error.
#pragma once

#include <kerf/core/images.cuh>

namespace kerf::detail {

template <class T>
__host__ __device__ constexpr void refuse_copy() {
  static_assert(sizeof(T) == 0,
                "kerf: this would give each thread its own copy of an object in shared memory; hold it as auto& or T&, "
                "or name the type to read its value");
}

/// The wrapper of a union or a final class has none of its members. The compiler's error then shows this name.
struct for_members_write_the_type_in_place_of_auto;

/// A class, which keeps its members.
template <class T, class = cuda::std::conditional_t<cuda::std::is_class_v<T> && !cuda::std::is_final_v<T>, void,
                                                    for_members_write_the_type_in_place_of_auto>>
struct shared_object : T {
  __host__ __device__ shared_object(const shared_object& other) : T(other) { detail::refuse_copy<T>(); }
  shared_object& operator=(const shared_object&) = default;
  using T::operator=;
  ~shared_object() = default;
};

/// Any other type, which stands in for it in expressions.
template <class T>
struct shared_object<T, for_members_write_the_type_in_place_of_auto> {
  __host__ __device__ shared_object(const shared_object& other) : value_(other.value_) { detail::refuse_copy<T>(); }
  shared_object& operator=(const shared_object&) = default;
  ~shared_object() = default;

  __host__ __device__ operator T&() { return value_; }
  __host__ __device__ operator const T&() const { return value_; }
  __host__ __device__ T* operator&() { return &value_; }
  __host__ __device__ const T* operator&() const { return &value_; }

  __host__ __device__ plain<T> operator->() const { return value_; }

  template <class Number,
            cuda::std::enable_if_t<cuda::std::is_enum_v<T> && cuda::std::is_arithmetic_v<Number>, int> = 0>
  __host__ __device__ explicit operator Number() const {
    return static_cast<Number>(value_);
  }

  __host__ __device__ shared_object& operator=(const plain<T>& value) {
    value_ = value;
    return *this;
  }

  // The built-in assignments do not convert their left operand, as the other operators do.
#define KERF_DETAIL_ASSIGNMENT(op)                       \
  template <class Operand>                               \
  __host__ __device__ T& operator op(const Operand& x) { \
    return value_ op x;                                  \
  }
  KERF_DETAIL_ASSIGNMENT(+=)
  KERF_DETAIL_ASSIGNMENT(-=)
  KERF_DETAIL_ASSIGNMENT(*=)
  KERF_DETAIL_ASSIGNMENT(/=)
  KERF_DETAIL_ASSIGNMENT(%=)
  KERF_DETAIL_ASSIGNMENT(&=)
  KERF_DETAIL_ASSIGNMENT(|=)
  KERF_DETAIL_ASSIGNMENT(^=)
  KERF_DETAIL_ASSIGNMENT(<<=)
  KERF_DETAIL_ASSIGNMENT(>>=)
#undef KERF_DETAIL_ASSIGNMENT

 private:
  T value_;
};

template <class T>
inline constexpr bool is_shared_object = false;
template <class T>
inline constexpr bool is_shared_object<shared_object<T>> = true;

template <class T>
inline constexpr bool works_on_either_side<shared_object<T>> = works_on_either_side<T>;

/// A part's view as the user gets it outside a tuple. `auto` takes no copy of an array, or of a type that has none.
template <class View>
__host__ __device__ decltype(auto) handed_out(View&& view) {
  using type = cuda::std::remove_reference_t<View>;
  if constexpr (!cuda::std::is_reference_v<View>) {
    return type(view);
  } else if constexpr (!is_shared_object<plain<View>> && cuda::std::is_copy_constructible_v<type>) {
    return reinterpret_cast<shared_object<type>&>(const_cast<plain<View>&>(view));
  } else {
    return view;
  }
}

}  // namespace kerf::detail
