// Bins all the samples of one vector together. For kerf's binners, that is faster than one sample at a time.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/bins/edge_bins.cuh>
#include <kerf/bins/even_bins.cuh>
#include <kerf/core/computed.cuh>
#include <kerf/core/items.cuh>

namespace kerf::detail {

/// The binner that takes a byte of any type as unsigned.
struct byte_value {
  template <class Sample>
  KERF_DETAIL_DEVICE unsigned char operator()(const Sample& x) const {
    unsigned char value = 0;
    detail::copy_bits(value, x);
    return value;
  }
};

/// The bins of several samples, as `bin_index` gives them, found one at a time.
template <class Binner, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_each(Binner& binner, const items<Sample, Width>& samples) {
  static_assert(is_callable<Binner, Sample>, "kerf: a binner must take a sample by value or by const reference");
  items<decltype(detail::bin_index(binner(samples[0]))), Width> bins;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Width; ++i) bins[i] = detail::bin_index(binner(samples[i]));
  return bins;
}

/// The same in the fastest way that the binner has. The overloads follow.
template <class Binner, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_items(Binner& binner, const items<Sample, Width>& samples) {
  return detail::bin_each(binner, samples);
}

/// Fills `bins` from `estimate(i)`, and says whether the estimate was sure of them all.
template <int Width, class Estimate>
KERF_DETAIL_DEVICE bool estimate_bins(items<unsigned, Width>& bins, Estimate estimate) {
  bool sure = true;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Width; ++i) {
    const auto found = estimate(i);
    bins[i] = static_cast<unsigned>(smaller<decltype(found.bin)>(found.bin, ~0U));
    sure = sure & found.sure;
  }
  return sure;
}

/// Moves the samples that equal the upper edge to the last bin.
template <class Lo, class Hi, class Sample, int Width>
KERF_DETAIL_DEVICE void close_last_bin(const even_binner<Lo, Hi>& binner, const items<Sample, Width>& samples,
                                       items<unsigned, Width>& bins) {
  bool just_past = false;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Width; ++i) just_past = just_past | (bins[i] == binner.bins);
  if (!seldom(just_past)) return;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Width; ++i) {
    if (bins[i] == binner.bins && detail::to_double(samples[i]) == detail::to_double(binner.hi)) --bins[i];
  }
}

/// Passes `Step` samples at a time to `bin_some`, in a loop that is not unrolled. The items rotate through the first
/// indices, since a run-time index would move them to local memory.
template <int Step, class Sample, int Width, class BinSome>
KERF_DETAIL_DEVICE items<unsigned, Width> bin_in_turns(items<Sample, Width> samples, BinSome bin_some) {
  static_assert(Width % Step == 0);
  auto bins = detail::blank<unsigned, Width>();
  KERF_DETAIL_NO_UNROLL
  for (int done = 0; done < Width; done += Step) {
    items<Sample, Step> some;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Step; ++i) some[i] = samples[i];
    const items<unsigned, Step> found = bin_some(some);
    KERF_DETAIL_UNROLL
    for (int i = Step; i < Width; ++i) {
      samples[i - Step] = samples[i];
      bins[i - Step] = bins[i];
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Step; ++i) bins[Width - Step + i] = found[i];
  }
  return bins;
}

/// The methods of `even_binner`. Each is tried on all the samples before one branch, which halves the instructions.
template <class Lo, class Hi, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_evenly(const even_binner<Lo, Hi>& binner, items<Sample, Width> samples) {
  items<unsigned, Width> bins;
  using bins_type = even_binner<Lo, Hi>;
  if constexpr (bins_type::template all_fit_in_int<Sample>) {
    if (binner.multiplier.is_short() && binner.upper_edge_bin < 0) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) bins[i] = binner.multiplier.short_product(binner.offset_of(samples[i]));
      return bins;
    }
  }
  if constexpr (bins_type::template multiplies<Sample>) {
    if (binner.narrow()) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) bins[i] = static_cast<unsigned>(binner.by_multiplier(samples[i]));
      return bins;
    }
    if (binner.divider.usable()) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) bins[i] = static_cast<unsigned>(binner.by_divider(samples[i]));
      return bins;
    }
  }
  if constexpr (floats_keep_order) {
    const bool open = binner.upper_edge_bin < 0;
    const auto in_double = [&](int i) { return binner.in_double(samples[i]); };
    bool sure = false;
    if constexpr (fits_in<Sample, float>) {
      const auto in_float = [&](int i) { return binner.in_float(detail::to_real<float>(samples[i])); };
      const auto beside_edge = [&](int i) {
        return binner.in_double.beside(detail::to_real<float>(samples[i]), in_float(i).edge);
      };
      // `usable` is tested after the estimate, so that the usual case has only one branch.
      const bool usable = binner.in_float.usable();
      sure = detail::estimate_bins(bins, in_float);
      sure = sure & usable;
      if (!seldom(!(sure & open))) return bins;
      if (!sure) sure = usable ? detail::estimate_bins(bins, beside_edge) : detail::estimate_bins(bins, in_double);
    } else {
      sure = detail::estimate_bins(bins, in_double);
    }
    if (sure) {
      if (!open) detail::close_last_bin(binner, samples, bins);
      return bins;
    }
  }
  // The exact method is rare, and too long to unroll.
  return detail::bin_in_turns<1>(samples, [&](const items<Sample, 1>& one) {
    items<unsigned, 1> bin;
    bin[0] = static_cast<unsigned>(binner(one[0]));
    return bin;
  });
}

/// A sample in no bin gets some index of `binner.size()` or more.
template <class Lo, class Hi, class Sample, int Width, cuda::std::enable_if_t<(Width > 1), int> = 0>
KERF_DETAIL_DEVICE auto bin_items(even_bins<Lo, Hi>& binner, const items<Sample, Width>& samples) {
  const auto& state = binner_access::state(binner);
  // Samples that were loaded one by one come in greater numbers than a vector holds. The estimates of them all would
  // not fit in the registers.
  constexpr int in_vector = vector_bytes / sizeof(Sample);
  constexpr int most_together = smaller(in_vector, 4);
  if constexpr (Width > in_vector && Width % most_together == 0 &&
                !even_binner<Lo, Hi>::template all_fit_in_int<Sample>) {
    return detail::bin_in_turns<most_together>(
        samples, [&](const items<Sample, most_together>& some) { return detail::bin_evenly(state, some); });
  } else {
    return detail::bin_evenly(state, samples);
  }
}

template <class Edge, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_items(edge_bins<Edge>& binner, const items<Sample, Width>& samples) {
  items<int, Width> found;
  binner_access::state(binner).template find<Width>(samples.at, found.at);
  items<unsigned, Width> bins;
  detail::copy_bits(bins, found);
  return bins;
}

/// Marks a private binner that has a member `bin_together(samples)`.
template <class Binner>
struct binning_together : Binner {};

template <class Binner, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_items(binning_together<Binner>& binner, const items<Sample, Width>& samples) {
  return binner.bin_together(samples);
}

/// Generated samples are made first, so that their binner too gets them together.
template <class Function, class Binner, int Width>
KERF_DETAIL_DEVICE auto bin_items(of_generated<Function, Binner>& binner, const items<size_t, Width>& indices) {
  using sample = plain<decltype(binner.first(size_t{}))>;
  if constexpr (is_binnable<sample>) {
    items<sample, Width> samples;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) samples[i] = binner.first(size_t{indices[i]});
    return detail::bin_items(binner.second, samples);
  } else {
    return detail::bin_each(binner, indices);
  }
}

/// Whether an index from `bin_items` is a bin, as far as the binner is concerned.
template <class Binner, class Index>
KERF_DETAIL_DEVICE bool is_bin(const Binner& /*binner*/, Index /*index*/) {
  return true;
}
template <class Lo, class Hi>
KERF_DETAIL_DEVICE bool is_bin(const even_bins<Lo, Hi>& binner, unsigned index) {
  return index < static_cast<unsigned>(binner.size());
}

}  // namespace kerf::detail
