// Weights for a histogram's samples: the option, and reading them beside the samples.
#pragma once

#include <kerf/core/options.cuh>
#include <kerf/histogram/binning.cuh>
#include <kerf/histogram/crowds.cuh>
#include <kerf/histogram/fixed_sums.cuh>

namespace kerf {
namespace detail {

struct weights_option;

/// The reader's companion for weights in memory.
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

/// The companion for weights that are generated.
template <class Function>
struct generated_weights {
  static constexpr size_t loaded_bytes = vector_bytes;  // so a thread takes single samples, and its neighbour the next
  static constexpr int ahead = loads_in_flight;

  plane<const counted> values;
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
  using encoded = decltype(cuda::std::declval<Encode>()(cuda::std::declval<companion_value<Weights>>()));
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

template <class T>
KERF_DETAIL_DEVICE T& first_sample(plane<T> samples) {
  return *samples.data;
}
KERF_DETAIL_DEVICE size_t first_sample(index_range samples) { return *samples.data(); }

/// A visitor for the reader that passes bins and encoded weights to a `crowd_adder`.
template <class Cell, class Binner, class Encode, class Adder>
struct weighing_visitor {
  Binner& binner;
  const Encode& encode;
  Adder& adder;

  template <class Loaded>
  KERF_DETAIL_DEVICE void operator()(const Loaded& loaded) const {
    items<Cell, Loaded::width> weights;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Loaded::width; ++i) weights[i] = static_cast<Cell>(encode(loaded.companions[i]));
    adder.template take<Loaded::in_vector>(detail::bin_items(binner, loaded.samples()), weights);
  }
};

/// Calls `add(bin, weight)` for the samples, in some thread of the group. `bin` is as `bin_items` gives it, and `Index`
/// as `read_unordered` takes it. With `Crowds`, they pass through a `crowd_adder`, which gets `combine`. Collective,
/// with no barrier.
template <class Index, class Cell, bool Crowds, class Group, class Samples, class Binner, class Weighting, class Add>
KERF_DETAIL_DEVICE void for_each_bin(const Group& group, Samples samples, Binner binner, const Weighting& given,
                                     [[maybe_unused]] bool combine, Add add) {
  using bin_type = decltype(detail::bin_index(binner(detail::first_sample(samples))));
  using encoder = decltype(given.encode);
  if constexpr (are_generated<decltype(given.weights)>) {
    detail::check_weights_fit<Cell, decltype(given.weights), encoder>();
  }
  if constexpr (Crowds) {
    crowd_adder<bin_type, Cell, Add> adder(add, combine);
    detail::read_unordered<Index>(
        group, samples, given.weights,
        weighing_visitor<Cell, Binner, encoder, decltype(adder)>{binner, given.encode, adder});
    adder.finish();
  } else {
    static_assert(!Weighting::weighted);
    const auto add_one = [&add](bin_type bin, unsigned /*one*/) { add(bin, Cell{1}); };
    detail::read_unordered<Index>(group, samples, given.weights, detail::binning(binner, add_one));
  }
}

/// Where the order of the samples does not matter, views them and their weights in the way that is quickest to read.
template <class T, class Weights>
__host__ __device__ void straighten(plane<T>& samples, [[maybe_unused]] Weights& weights) {
  constexpr bool weighted = Weights::loaded_bytes != 0;
  if (samples.rows > 1 && (samples.cols == 1 || samples.col_stride == 0 || detail::is_column_major(samples))) {
    samples = samples.transposed();
    if constexpr (weighted) weights.values = weights.values.transposed();
  }
  if (!samples.contiguous()) return;
  if constexpr (weighted) {
    if (!weights.values.contiguous()) return;
    weights.values = weights.values.as_one_row();
  }
  samples = samples.as_one_row();
}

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
