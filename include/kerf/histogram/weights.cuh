// The option `weights`, and the types in which it holds weights that are in memory or generated.
#pragma once

#include <kerf/core/options.cuh>
#include <kerf/histogram/counters.cuh>
#include <kerf/tile/reader.cuh>

namespace kerf {
namespace detail {

struct weights_option;

/// Weights in memory, as the payload that tile/reader.cuh loads with each sample.
template <class Weight>
struct weight_plane {
  static constexpr size_t loaded_bytes = sizeof(Weight);
  static constexpr int ahead = loads_in_flight / 2;

  plane<const Weight> values;

  __host__ __device__ Weight operator()(size_t y, size_t x) const { return values(y, x); }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t y, size_t first) const {
    const Weight* row = values.data + (y * values.row_stride);
    const size_t stride = values.col_stride;
    const bool in_words = stride == 1 && padding_to(row, Width * sizeof(Weight)) / sizeof(Weight) == first % Width;
    return [=](size_t x) {
      if (in_words) return detail::load_words<Weight, Width>(row + x);
      items<Weight, Width> each;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) each[i] = row[(x + static_cast<size_t>(i)) * stride];
      return each;
    };
  }
};

/// The same for weights that are generated.
template <class Function>
struct generated_weights {
  // This makes a vector one sample wide, so that neighbouring lanes get neighbouring indices.
  static constexpr size_t loaded_bytes = vector_bytes;
  static constexpr int ahead = loads_in_flight;

  plane<const from_generator> values;
  mutable Function function;
  size_t first = 0;

  template <class Index>
  KERF_DETAIL_DEVICE auto operator()(Index /*y*/, size_t x) const {
    static_assert(is_binnable<plain<decltype(function(x))>>,
                  "kerf: weights must be integers or floats of up to 64 bits");
    return function(first + x);
  }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t /*y*/, size_t /*first*/) const {
    return [this](size_t x) {
      items<decltype((*this)(Width, x)), Width> one;
      one[0] = (*this)(Width, x);
      return one;
    };
  }
};

template <class Weights>
inline constexpr bool are_generated = false;
template <class Function>
inline constexpr bool are_generated<generated_weights<Function>> = true;

template <class Count, class Weights, class Encode>
__host__ __device__ constexpr void check_weights_fit() {
  using encoded = decltype(cuda::std::declval<Encode>()(cuda::std::declval<payload_value<Weights>>()));
  static_assert(!cuda::std::is_integral_v<Count> || is_integer<encoded>,
                "kerf: integer counts would truncate these weights; use float counts, or kerf::fixed_point");
}

/// The type in which weights are summed on their way to counts of type `Count`.
template <class Count, class Encode>
using weight_sum = cuda::std::conditional_t<cuda::std::is_same_v<Encode, fixed_point_encoder>, fixed_sum, Count>;

struct plain_encoder {
  template <class Weight>
  __host__ __device__ auto operator()(Weight weight) const {
    return detail::unpacked(weight);
  }
};

/// The value of the option `weights`.
template <class Weights, class Encode, bool IsRange>
struct weighting {
  static constexpr bool is_range = IsRange;
  static constexpr bool weighted = Weights::loaded_bytes != 0;

  Weights weights;
  Encode encode;
};

/// A call's weights, or ones, for counts of type `Count`.
template <class Count, class... Options>
__host__ __device__ auto weighting_of(const Options&... options) {
  const auto given = detail::option_or<weights_option>(weighting<ones, plain_encoder, true>{}, options...);
  static_assert(!cuda::std::is_same_v<decltype(given.encode), fixed_point_encoder> ||
                    (cuda::std::is_integral_v<Count> && cuda::std::is_signed_v<Count> && sizeof(Count) == 8),
                "kerf: fixed-point weights need long long counts");
  // Only a kernel can ask what a generator returns.
  if constexpr (!are_generated<decltype(given.weights)>) {
    detail::check_weights_fit<Count, decltype(given.weights), decltype(given.encode)>();
  }
  return given;
}

template <class Weights, class Encode>
__host__ __device__ auto make_weights_option(Weights&& weights, Encode encode) {
  static_assert(can_be_kept<Weights>, "kerf: weights keeps its range, so it cannot take a temporary owner");
  if constexpr (!is_image<plain<Weights>> && !works_on_either_side<plain<Weights>>) refuse_range_in_kernel();
  const auto values = detail::as_plane(weights).read_only();
  using weight = plain<decltype(*values.data)>;
  static_assert(is_binnable<weight>, "kerf: weights must be integers or floats of up to 64 bits");
  return option<weights_option, weighting<weight_plane<weight>, Encode, !is_image<plain<Weights>>>>{{{values}, encode}};
}

template <class Function, class Encode>
using generated_option = option<weights_option, weighting<generated_weights<Function>, Encode, true>>;

}  // namespace detail

/// Each sample adds its weight instead of 1. `values` is a range or an image of the samples' shape.
template <class Weights>
__host__ __device__ auto weights(Weights&& values) {
  return detail::make_weights_option(static_cast<Weights&&>(values), detail::plain_encoder{});
}

/// The same, summed in fixed point, so that every run gives the same bits. Decode the `long long` counts with `format`.
template <class Weights>
__host__ __device__ auto weights(Weights&& values, fixed_point format) {
  return detail::make_weights_option(static_cast<Weights&&>(values), detail::fixed_point_encoder{format});
}

#ifndef __CUDACC_RTC__
/// The same two for the device layer, with what `generate` gives.
template <class Function>
detail::generated_option<Function, detail::plain_encoder> weights(detail::generated<Function> values) {
  return {{{detail::as_plane(values), values.function}, {}}};
}

template <class Function>
detail::generated_option<Function, detail::fixed_point_encoder> weights(detail::generated<Function> values,
                                                                        fixed_point format) {
  return {{{detail::as_plane(values), values.function}, {format}}};
}
#endif

}  // namespace kerf
