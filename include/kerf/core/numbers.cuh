// Which types are numbers, and conversions between item types.
//
// CUDA's narrow floats are known by name, because macros such as __CUDA_NO_HALF_CONVERSIONS__ remove their
// conversions, and PyTorch defines those for every extension. kerf does not include the headers that define them.
#pragma once

#include <kerf/core/integer.cuh>

// NOLINTBEGIN(readability-identifier-naming)
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8_e8m0;
struct __nv_fp8x2_e4m3;
struct __nv_fp8x2_e5m2;
struct __nv_fp8x2_e8m0;
struct __nv_fp6_e2m3;
struct __nv_fp6_e3m2;
struct __nv_fp4_e2m1;
// NOLINTEND(readability-identifier-naming)

namespace kerf::detail {

template <class T, class... Types>
inline constexpr bool is_one_of = (cuda::std::is_same_v<T, Types> || ...);

/// Whether `T` is another library's narrow float, such as PyTorch's. A wrapped integer converts to and from float too,
/// but has no operator of that name.
template <class T, class = void>
inline constexpr bool wraps_float = false;
template <class T>
inline constexpr bool wraps_float<T, cuda::std::void_t<decltype(cuda::std::declval<const T&>().operator float())>> =
    sizeof(T) <= 2 && cuda::std::is_convertible_v<T, float> && cuda::std::is_convertible_v<float, T>;

/// A float of 16 bits or fewer.
template <class T>
inline constexpr bool is_narrow_float = is_one_of<T, __half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2, __nv_fp8_e8m0,
                                                  __nv_fp6_e2m3, __nv_fp6_e3m2, __nv_fp4_e2m1> ||
                                        wraps_float<T>;

/// A float of exactly 16 bits.
template <class T>
inline constexpr bool is_short_float = is_narrow_float<T> && sizeof(T) == 2;

/// An integer of 8 or 16 bits.
template <class T>
inline constexpr bool is_narrow_integer = cuda::std::is_integral_v<T> && sizeof(T) < sizeof(int);

template <class T>
inline constexpr bool is_number = cuda::std::is_arithmetic_v<T> || is_narrow_float<T>;

/// The type of each half of a two-wide narrow float; void for other types.
template <class T>
using half_of = cuda::std::conditional_t<
    is_one_of<T, __half2, __nv_bfloat162>, cuda::std::conditional_t<is_one_of<T, __half2>, __half, __nv_bfloat16>,
    cuda::std::conditional_t<is_one_of<T, __nv_fp8x2_e4m3, __nv_fp8x2_e5m2>,
                             cuda::std::conditional_t<is_one_of<T, __nv_fp8x2_e4m3>, __nv_fp8_e4m3, __nv_fp8_e5m2>,
                             cuda::std::conditional_t<is_one_of<T, __nv_fp8x2_e8m0>, __nv_fp8_e8m0, void>>>;

template <class T>
inline constexpr bool is_narrow_pair = !cuda::std::is_void_v<half_of<T>>;

/// What narrow pairs are summed in.
struct alignas(8) float_pair {
  float x;
  float y;

  __host__ __device__ float_pair operator+(float_pair other) const { return {x + other.x, y + other.y}; }
};

/// Whether a copy of a value's bytes is a copy of the value. __half2 has a copy constructor that does no more.
template <class T>
inline constexpr bool is_copied_as_bytes = cuda::std::is_trivially_copyable_v<T> || is_narrow_pair<T>;

/// Copies the bytes of one value over those of another, as far as the shorter reaches.
template <class To, class From>
__host__ __device__ inline void copy_bits(To& to, const From& from) {
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), smaller(sizeof(To), sizeof(From)));
}

template <class To, class From>
__host__ __device__ To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  detail::copy_bits(to, from);
  return to;
}

/// An argument for one of CUDA's conversion functions, which converts to the parameter's type. Its type names `T`, so
/// the call finds the function beside `T`, even if that header is included after kerf.
template <class T, class Value>
struct argument_beside {
  Value value;

  template <class Parameter>
  __host__ __device__ operator Parameter() const {
    return static_cast<Parameter>(value);
  }
};

/// The value of __nv_fp8_interpretation_t for `T`.
template <class T>
using fp8_format = argument_beside<T, int>;
template <class T>
inline constexpr int fp8_format_number = is_one_of<T, __nv_fp8_e4m3> ? 0 : 1;

/// A narrow float as a float; any other value as it is.
template <class T>
__host__ __device__ constexpr auto unpacked(T x) {
  if constexpr (!is_narrow_float<T>) {
    return x;
  } else if constexpr (is_one_of<T, __half>) {
    return __half2float(x);
  } else if constexpr (is_one_of<T, __nv_bfloat16>) {
    return __bfloat162float(x);
  } else if constexpr (is_one_of<T, __nv_fp8_e4m3, __nv_fp8_e5m2>) {
    return __half2float(__nv_cvt_fp8_to_halfraw(x.__x, fp8_format<T>{fp8_format_number<T>}));
  } else {
    return static_cast<float>(x);
  }
}

/// The narrow float that is nearest to `x`, for a `T` whose constructors a macro has removed.
template <class T, class Real>
__host__ __device__ T packed(Real x) {
  const argument_beside<T, Real> argument = {x};
  if constexpr (is_one_of<T, __half>) {
    return sizeof(Real) == 4 ? __float2half_rn(argument) : __double2half(argument);
  } else if constexpr (is_one_of<T, __nv_bfloat16>) {
    return sizeof(Real) == 4 ? __float2bfloat16_rn(argument) : __double2bfloat16(argument);
  } else {
    static_assert(is_one_of<T, __nv_fp8_e4m3, __nv_fp8_e5m2>, "kerf: a macro has removed this type's conversions");
    const fp8_format<T> saturate = {1};  // __NV_SATFINITE, as in the constructors
    return detail::bits_as<T>(__nv_cvt_double_to_fp8(argument, saturate, fp8_format<T>{fp8_format_number<T>}));
  }
}

/// `nearest`, unless CUDA's conversion to e5m2 has made it the largest finite number from an infinite `x`.
template <class To, class From>
__host__ __device__ To with_infinity(To nearest, [[maybe_unused]] const From& x) {
  if constexpr (is_one_of<To, __nv_fp8_e5m2> && is_one_of<From, float, double>) {
    constexpr From infinity = cuda::std::numeric_limits<From>::infinity();
    if (x == infinity) nearest.__x = 0x7c;
    if (x == -infinity) nearest.__x = 0xfc;
  }
  return nearest;
}

/// `static_cast<To>(x)`, which also works for narrow floats under any macros, and between their pairs and float2.
template <class To, class From>
__host__ __device__ To cast_number(const From& x) {
  constexpr bool has_cast = cuda::std::is_constructible_v<To, const From&>;
  if constexpr (is_narrow_pair<From>) {
    half_of<From> halves[2];
    detail::copy_bits(halves, x);
    return detail::cast_number<To>(float_pair{detail::unpacked(halves[0]), detail::unpacked(halves[1])});
  } else if constexpr (is_narrow_pair<To>) {
    const half_of<To> halves[] = {detail::cast_number<half_of<To>>(x.x), detail::cast_number<half_of<To>>(x.y)};
    To pair;
    detail::copy_bits(pair, halves);
    return pair;
  } else if constexpr (is_one_of<From, float2, float_pair>) {
    return {x.x, x.y};
  } else if constexpr (is_narrow_float<From> && !(has_cast && cuda::std::is_integral_v<To>)) {
    return detail::cast_number<To>(detail::unpacked(x));
  } else if constexpr (has_cast) {
    return detail::with_infinity(static_cast<To>(x), x);
  } else {
    using real = cuda::std::conditional_t<is_one_of<From, float>, float, double>;
    return detail::with_infinity(detail::packed<To>(static_cast<real>(x)), x);
  }
}

template <class T>
inline constexpr bool is_pair = is_narrow_pair<T> || is_one_of<T, float2, float_pair>;

/// A *wrapper* is a type that holds a value, and converts and combines as that value does. It specialises this
/// template, is constructed from the value, gives it by `get()`, and has `set_combined(op, earlier, later)`.
template <class T>
struct unwrap {
  using type = T;
};

template <class T>
using unwrapped = typename unwrap<T>::type;

template <class T>
inline constexpr bool is_wrapper = !cuda::std::is_same_v<T, unwrapped<T>>;

/// Converts an item or a result. As a device function it makes a conversion that is host code an error.
template <class To, class From>
KERF_DETAIL_DEVICE To convert(const From& x) {
  constexpr bool numbers = is_number<To> && is_number<From> && (is_narrow_float<To> || is_narrow_float<From>);
  if constexpr (!cuda::std::is_same_v<To, From> && (numbers || (is_pair<To> && is_pair<From>))) {
    return detail::cast_number<To>(x);
  } else if constexpr (is_wrapper<From> && !is_wrapper<To>) {
    return detail::convert<To>(x.get());
  } else if constexpr (is_wrapper<To> && !cuda::std::is_same_v<unwrapped<To>, unwrapped<From>>) {
    return To(detail::convert<unwrapped<To>>(x));
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace kerf::detail
