// The loop of every histogram: a group loads samples and their weights, bins them, and passes each bin on.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/histogram/binning.cuh>
#include <kerf/histogram/warp_aggregation.cuh>
#include <kerf/histogram/weights.cuh>

namespace kerf::detail {

/// Only for `decltype`: what a binner is given.
template <class T>
KERF_DETAIL_DEVICE const T& first_sample(plane<T> samples) {
  return *samples.data;
}
KERF_DETAIL_DEVICE size_t first_sample(index_range samples) { return *samples.data(); }

/// Samples that are loaded one by one and not in vectors, so that neighbouring lanes get neighbouring samples.
template <class T>
struct striped_samples : plane<T> {};

template <class Index, class Group, class T, class Payload, class Visit>
KERF_DETAIL_DEVICE void read_unordered(const Group& group, striped_samples<T> samples, const Payload& payload,
                                       Visit visit) {
  detail::read_singly<Index, T>(detail::readers_of(group), samples, payload, visit);
}

/// A visitor for the reader that calls `add(bin, payload)` for each sample.
/// It is not a generic lambda, because NVRTC takes those for host code.
template <class Binner, class Add>
struct binning_visitor {
  Binner& binner;
  Add add;

  template <class Loaded>
  KERF_DETAIL_DEVICE void operator()(const Loaded& loaded) const {
    constexpr int width = Loaded::width;
    if constexpr (cuda::std::is_same_v<Binner, byte_value> && Loaded::in_vector && width == vector_bytes) {
      const uint4 packed = loaded.packed[0];
      const unsigned words[] = {packed.x, packed.y, packed.z, packed.w};
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) add(byte_of(words[i / 4], static_cast<unsigned>(i % 4)), loaded.payloads[i]);
    } else {
      const auto bins = detail::bin_items(binner, loaded.samples());
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) add(bins[i], loaded.payloads[i]);
    }
  }
};

template <class Binner, class Add>
KERF_DETAIL_DEVICE binning_visitor<Binner, Add> binning(Binner& binner, Add add) {
  return {binner, add};
}

/// A visitor for the reader that passes bins and encoded weights to a `warp_aggregator`.
template <class Cell, class Binner, class Encode, class Aggregator>
struct weighing_visitor {
  Binner& binner;
  const Encode& encode;
  Aggregator& aggregator;

  template <class Loaded>
  KERF_DETAIL_DEVICE void operator()(const Loaded& loaded) const {
    items<Cell, Loaded::width> weights;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Loaded::width; ++i) weights[i] = static_cast<Cell>(encode(loaded.payloads[i]));
    aggregator.template take<Loaded::in_vector>(detail::bin_items(binner, loaded.samples()), weights);
  }
};

/// Calls `add(bin, weight)` for the samples, in some thread of the group. `bin` is as `bin_items` gives it, and `Index`
/// as `read_unordered` takes it. With `Aggregates`, they pass through a `warp_aggregator`, which gets `aggregate`.
/// Collective, with no barrier.
template <class Index, class Cell, bool Aggregates, class Group, class Samples, class Binner, class Weighting,
          class Add>
KERF_DETAIL_DEVICE void for_each_bin(const Group& group, Samples samples, Binner binner, const Weighting& given,
                                     [[maybe_unused]] bool aggregate, Add add) {
  using bin_type = decltype(detail::bin_index(binner(detail::first_sample(samples))));
  using encoder = decltype(given.encode);
  if constexpr (are_generated<decltype(given.weights)>) {
    detail::check_weights_fit<Cell, decltype(given.weights), encoder>();
  }
  if constexpr (Aggregates) {
    warp_aggregator<bin_type, Cell, Add> aggregator(add, aggregate);
    detail::read_unordered<Index>(
        group, samples, given.weights,
        weighing_visitor<Cell, Binner, encoder, decltype(aggregator)>{binner, given.encode, aggregator});
    aggregator.finish();
  } else {
    static_assert(!Weighting::weighted);
    const auto add_one = [&add](bin_type bin, unsigned /*one*/) { add(bin, Cell{1}); };
    detail::read_unordered<Index>(group, samples, given.weights, detail::binning(binner, add_one));
  }
}

/// Views the samples and their weights in memory order, and as one row if there are no gaps. That is fastest to read.
template <class T, class Weights>
__host__ __device__ void view_in_memory_order(plane<T>& samples, [[maybe_unused]] Weights& weights) {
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

/// Checks the arguments of an `add_range` into `cells`, and gives its samples as the reader takes them. The weights are
/// changed to match.
template <class Group, class Count, class Samples, class Weighting>
KERF_DETAIL_DEVICE auto samples_to_read(const Group& group, [[maybe_unused]] span<Count> cells, Samples& samples,
                                        Weighting& given) {
  if constexpr (cuda::std::is_same_v<plain<Samples>, index_range>) {
    return samples;  // the device layer's generated samples, of which the binner gets the indices
  } else {
    detail::check_device_range(samples);
    auto all = detail::as_plane(samples);
    detail::check_common(group, all.data, all.size());
    detail::check_apart(all, cells);
    if constexpr (Weighting::weighted) {
      const auto& values = given.weights.values;
      detail::check_common(group, values.data, values.size());
      if constexpr (!are_generated<decltype(given.weights)>) detail::check_apart(values, cells);
      detail::require(values.rows == all.rows && values.cols == all.cols,
                      "kerf: %lld samples were given %lld weights; the two must have one shape\n", all.size(),
                      values.size());
      if constexpr (cuda::std::is_same_v<decltype(given.encode), fixed_point_encoder>) {
        detail::require(given.encode.valid(), "kerf: the bound of fixed_point is negative, NaN or infinite\n");
      }
    }
    detail::view_in_memory_order(all, given.weights);
    return all;
  }
}

}  // namespace kerf::detail
