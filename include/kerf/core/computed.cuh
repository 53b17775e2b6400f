// Inputs that are computed and outputs that are consumed, which the device layer takes in place of memory.
//
// A generated input is read as a range of its own indices. Its function then goes before the transform or the binner.
#pragma once

#include <kerf/core/operators.cuh>

namespace kerf {
namespace detail {

/// The element type of a plane that has no memory, and whose item i is i.
struct from_generator {};

template <class T>
inline constexpr bool is_from_generator = cuda::std::is_same_v<cuda::std::remove_cv_t<T>, from_generator>;

/// What stands for a pointer to those, and for a span of them.
struct index_pointer {
  size_t at;

  __host__ __device__ constexpr size_t operator*() const { return at; }
  __host__ __device__ constexpr size_t operator[](size_t i) const { return at + i; }
  __host__ __device__ constexpr index_pointer operator+(size_t i) const { return {at + i}; }
};

struct index_range {
  index_pointer start;
  size_t count;

  [[nodiscard]] __host__ __device__ constexpr index_pointer data() const { return start; }
  [[nodiscard]] __host__ __device__ constexpr size_t size() const { return count; }
  [[nodiscard]] __host__ __device__ constexpr bool empty() const { return count == 0; }
  [[nodiscard]] __host__ __device__ constexpr index_range first(size_t size) const { return {start, size}; }
};

/// What reading an element gives.
template <class T>
using item_of = cuda::std::conditional_t<is_from_generator<T>, size_t, T>;

template <class T>
using pointer_to = cuda::std::conditional_t<is_from_generator<T>, index_pointer, const T*>;

template <class T>
__host__ __device__ constexpr pointer_to<T> as_pointer([[maybe_unused]] const T* data) {
  if constexpr (is_from_generator<T>) {
    return {0};
  } else {
    return data;
  }
}

template <class Function>
struct generated {
  size_t count;
  Function function;
};

template <class T>
inline constexpr bool is_generated = false;
template <class Function>
inline constexpr bool is_generated<generated<Function>> = true;

template <class Function>
struct consumed {
  mutable Function function;
};

template <class T>
inline constexpr bool is_sink = false;
template <class Function>
inline constexpr bool is_sink<consumed<Function>> = true;

/// For kernels only: libcu++'s traits refuse a device lambda.
template <class Void, class Function, class... Arguments>
inline constexpr bool can_call = false;
template <class Function, class... Arguments>
inline constexpr bool
    can_call<cuda::std::void_t<decltype(cuda::std::declval<Function&>()(cuda::std::declval<const Arguments&>()...))>,
             Function, Arguments...> = true;

template <class Function, class... Arguments>
inline constexpr bool is_callable = can_call<void, Function, Arguments...>;

/// `second(first(index))`. Host code cannot ask what a device lambda returns, so only kernels name that type.
template <class First, class Second>
struct of_generated {
  First first;
  Second second;

  template <class Index>
  KERF_DETAIL_DEVICE auto operator()(Index index) {
    static_assert(is_callable<First, Index>, "kerf: generate calls f(i), with a size_t");
    static_assert(!cuda::std::is_void_v<decltype(first(index))>, "kerf: the function of generate must return the item");
    return second(first(index));
  }
};

/// All that a kernel needs of an input besides its plane.
template <class Input>
__host__ __device__ auto generator_of([[maybe_unused]] const Input& input) {
  if constexpr (is_generated<Input>) {
    return input;
  } else {
    return nullptr;
  }
}

/// `function` as it applies to what is read from `input`.
template <class Input, class Function>
__host__ __device__ auto after_generator([[maybe_unused]] const Input& input, const Function& function) {
  if constexpr (is_generated<Input>) {
    return of_generated<decltype(input.function), Function>{input.function, function};
  } else {
    return function;
  }
}

}  // namespace detail

#ifndef __CUDACC_RTC__
// These two are device functions as well, only so that a call in a kernel gets to say what it takes instead.

/// An input of the device layer with `count` items, of which item i is `f(i)`. `i` is a `size_t`, and `f` is pure.
KERF_DETAIL_EITHER_SIDE
template <class Integer, class Function>
__host__ __device__ auto generate(Integer count, const Function& f) {
  static_assert(detail::is_integer<Integer>, "kerf: generate takes a number of items, and then a function");
  static_assert(cuda::std::is_class_v<Function>, "kerf: generate takes a lambda or a function object");
  return detail::generated<Function>{static_cast<detail::size_t>(count), f};
}

/// An output of the device layer that calls `g(i, result)` once for each result, in place of `out[i] = result`.
KERF_DETAIL_EITHER_SIDE
template <class Function>
__host__ __device__ auto sink(const Function& g) {
  static_assert(cuda::std::is_class_v<Function>, "kerf: sink takes a lambda or a function object");
  return detail::consumed<Function>{g};
}
#endif

}  // namespace kerf
