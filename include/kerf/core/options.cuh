// Options: named values that follow a call's arguments, in any order. This header has those of the block layer.
#pragma once

#include <kerf/core/checks.cuh>
#include <kerf/core/integer.cuh>

namespace kerf {
namespace detail {

/// An option is a value labelled with its kind. A tag is an option whose value says nothing.
template <class Kind, class Value = bool>
struct option {
  using kind = Kind;
  Value value;
};

template <class T>
inline constexpr bool is_option = false;
template <class Kind, class Value>
inline constexpr bool is_option<option<Kind, Value>> = true;

template <class Kind, class T>
inline constexpr bool is_kind = false;
template <class Kind, class Value>
inline constexpr bool is_kind<Kind, option<Kind, Value>> = true;

template <class Kind, class... Options>
inline constexpr int times_given = (0 + ... + static_cast<int>(is_kind<Kind, Options>));

template <class Kind, class... Options>
inline constexpr bool has_option = times_given<Kind, Options...> > 0;

/// The kinds that a call knows. Every call that takes options starts with `takes<...>::check(options...)`.
template <class... Kinds>
struct takes {
  template <class... Options>
  __host__ __device__ static constexpr void check(const Options&... /*options*/) {
    static_assert(
        (0 + ... + times_given<Kinds, Options...>) == sizeof...(Options),
        "kerf: this call was given an option that it does not take, or an argument too many; "
        "a value needs its name, as in kerf::op(f), kerf::init(x) or kerf::stream(s), and a group goes first");
    static_assert(((times_given<Kinds, Options...> <= 1) && ...), "kerf: this call was given the same option twice");
  }
};

/// The value of the option of this kind, or `fallback` when there is none.
template <class Kind, class Fallback>
__host__ __device__ constexpr Fallback option_or(Fallback fallback) {
  return fallback;
}

template <class Kind, class Fallback, class First, class... Rest>
__host__ __device__ constexpr auto option_or([[maybe_unused]] Fallback fallback, [[maybe_unused]] const First& first,
                                             [[maybe_unused]] const Rest&... rest) {
  if constexpr (is_kind<Kind, First>) {
    return first.value;
  } else {
    return detail::option_or<Kind>(fallback, rest...);
  }
}

/// The value of an option that `has_option` has found.
template <class Kind, class... Options>
__host__ __device__ constexpr auto option_value(const Options&... options) {
  return detail::option_or<Kind>(nullptr, options...);
}

/// A function that was given by its name.
template <class Result, class... Parameters>
struct named_function {
  Result (*function)(Parameters...);

  KERF_DETAIL_DEVICE Result operator()(Parameters... arguments) const {
    return function(static_cast<Parameters&&>(arguments)...);
  }
};

/// A length in its signed type, so that an int and an unsigned give options of one type.
template <class Signed>
struct given_length {
  Signed value;
  bool is_unsigned;

  /// Whether it is unsigned, beyond `size`, and negative if it is read as signed. That may be SIZE_MAX for all items,
  /// or a difference that wrapped below 0 for none.
  template <class Size>
  [[nodiscard]] __host__ __device__ constexpr bool is_ambiguous(Size size) const {
    return is_unsigned && value < 0 && detail::as_index(value) > detail::as_index(size);
  }
};

/// Whether an option holds a function that was given by its name. On the host, that is the address of host code.
template <class T>
inline constexpr bool names_function = false;
template <class Kind, class... Types>
inline constexpr bool names_function<option<Kind, named_function<Types...>>> = true;

struct op_option;
struct init_option;
struct length_option;
struct reverse_option;
struct transform_option;
struct synced_option;

/// `size`, or the `length` option clamped to it. Traps on an ambiguous length, so host code refuses that first.
template <class Size, class... Options>
__host__ __device__ Size length_within(Size size, [[maybe_unused]] const Options&... options) {
  if constexpr (has_option<length_option, Options...>) {
    const auto length = detail::option_value<length_option>(options...);
    detail::require(!length.is_ambiguous(size),
                    "kerf: an unsigned length that reads as %lld may mean all items or none; pass a signed length\n",
                    length.value);
    using wide = cuda::std::common_type_t<decltype(detail::as_index(length.value)), decltype(detail::as_index(size))>;
    const wide wanted = detail::as_index(length.value);
    const wide most = detail::as_index(size);
    return length.value <= 0 && !length.is_unsigned ? 0 : static_cast<Size>(smaller(wanted, most));
  } else {
    return size;
  }
}

/// Public calls with everyday names are declared here. `kerf::load` finds them through the using-directive below, which
/// argument-dependent lookup ignores. So they never compete with a user's own `load(histogram, in)`.
namespace without_adl {}

}  // namespace detail

using namespace detail::without_adl;

/// Combine with `f(earlier, later)` instead of the sum. `f` is associative, and need not be commutative.
template <class Operator>
__host__ __device__ constexpr detail::option<detail::op_option, Operator> op(Operator f) {
  return {f};
}

template <class Result, class... Parameters>
__host__ __device__ constexpr detail::option<detail::op_option, detail::named_function<Result, Parameters...>> op(
    Result (&f)(Parameters...)) {
  return {{f}};
}

/// Visit `x` before the first item. The total includes it.
template <class T>
__host__ __device__ constexpr detail::option<detail::init_option, T> init(T x) {
  return {x};
}

/// Only the first `n` items take part: none if `n` is negative, and all if it is beyond the input. An unsigned `n` that
/// is beyond the input and has its top bit set, such as SIZE_MAX or `3U - 5U`, is refused or traps.
template <class Integer>
__host__ __device__ constexpr auto length(Integer n) {
  static_assert(cuda::std::is_integral_v<Integer>, "kerf: length takes an integer");
  using signed_type = cuda::std::make_signed_t<decltype(+n)>;
  return detail::option<detail::length_option, detail::given_length<signed_type>>{
      {static_cast<signed_type>(n), cuda::std::is_unsigned_v<decltype(+n)>}};
}

/// Use `f(in[i])` in place of `in[i]`. `f` is pure, and may be called more than once for an item.
template <class Function>
__host__ __device__ constexpr detail::option<detail::transform_option, Function> transform(Function f) {
  return {f};
}

template <class Result, class... Parameters>
__host__ __device__ constexpr detail::option<detail::transform_option, detail::named_function<Result, Parameters...>>
transform(Result (&f)(Parameters...)) {
  return {{f}};
}

/// Visit the items from the last to the first. Results stay at their items' places.
KERF_DETAIL_CONSTANT detail::option<detail::reverse_option> reverse{};

/// Skip the entry barrier: nothing has touched this memory since the last barrier, or since the kernel began.
KERF_DETAIL_CONSTANT detail::option<detail::synced_option> synced{};

}  // namespace kerf
