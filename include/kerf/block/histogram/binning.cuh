// Applies a binner to the samples that the reader has loaded.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/bins/even_bins.cuh>
#include <kerf/tile/reader.cuh>

namespace kerf::detail {

/// Whether a binner says how many bins it has, and whether it is valid. A plain function does neither.
template <class Binner, class = void>
inline constexpr bool has_size = false;
template <class Binner>
inline constexpr bool has_size<Binner, cuda::std::void_t<decltype(cuda::std::declval<const Binner&>().size())>> = true;
template <class Binner, class = void>
inline constexpr bool has_valid = false;
template <class Binner>
inline constexpr bool has_valid<Binner, cuda::std::void_t<decltype(cuda::std::declval<const Binner&>().valid())>> =
    true;

/// A bin of any integer type as an unsigned one, in which a negative bin lies past the last.
template <class Bin>
__host__ __device__ constexpr auto bin_index(Bin bin) {
  static_assert(is_integer<Bin>,
                "kerf: a bin must be an integer; for other samples, give a binner such as kerf::even_bins");
  if constexpr (is_integer<Bin>) {
    return detail::as_index(bin);
  } else {
    return 0U;
  }
}

/// The bins of several samples, as `bin_index` gives them.
template <class Binner, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_items(Binner& binner, const items<Sample, Width>& samples) {
  items<decltype(detail::bin_index(binner(samples[0]))), Width> bins;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Width; ++i) bins[i] = detail::bin_index(binner(samples[i]));
  return bins;
}

/// The binner that takes a byte of any type as unsigned.
struct byte_value {
  template <class Sample>
  KERF_DETAIL_DEVICE unsigned char operator()(const Sample& x) const {
    unsigned char value = 0;
    detail::copy_bits(value, x);
    return value;
  }
};

/// even_bins tries each estimate on all the samples before it branches, which halves the instructions.
struct even_bins_together {
  template <class Real, class Sample, int Width>
  KERF_DETAIL_DEVICE static bool settle(const edge_estimate<Real>& estimate, unsigned size,
                                        const items<Sample, Width>& samples, items<unsigned, Width>& bins) {
    bool settled = true;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      const auto found = estimate(detail::to_real<Real>(samples[i]));
      bins[i] = static_cast<unsigned>(smaller<bits_of<Real>>(found.bin, ~0U));
      // Just past the last bin lies the upper edge, which may belong to it.
      settled = settled & found.sure & (bins[i] != size);
    }
    return settled;
  }

  template <class Lo, class Hi, class Sample, int Width>
  KERF_DETAIL_DEVICE static auto bin(const even_bins<Lo, Hi>& binner, items<Sample, Width> samples) {
    items<unsigned, Width> bins;
    using bins_type = even_bins<Lo, Hi>;
    if constexpr (bins_type::template all_fit_in_int<Sample>) {
      if (binner.multiplier_.is_short() && binner.upper_edge_bin_ < 0) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Width; ++i) bins[i] = binner.multiplier_.short_product(binner.offset_of(samples[i]));
        return bins;
      }
    }
    if constexpr (bins_type::template multiplies<Sample>) {
      if (binner.narrow()) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Width; ++i) bins[i] = static_cast<unsigned>(binner.by_multiplier(samples[i]));
        return bins;
      }
    }
    if constexpr (floats_keep_order && fits_in<Sample, float>) {
      if (settle(binner.in_float_, binner.bins_, samples, bins)) return bins;
    }
    if (floats_keep_order && settle(binner.in_double_, binner.bins_, samples, bins)) return bins;
    // The items rotate, so that this rare loop needs one copy of the binner and no index.
    KERF_DETAIL_NO_UNROLL
    for (int turn = 0; turn < Width; ++turn) {
      const int bin = binner(samples[0]);
      KERF_DETAIL_UNROLL
      for (int i = 1; i < Width; ++i) {
        samples[i - 1] = samples[i];
        bins[i - 1] = bins[i];
      }
      bins[Width - 1] = static_cast<unsigned>(bin);
    }
    return bins;
  }
};

/// A sample in no bin gets some index from `binner.size()` on.
template <class Lo, class Hi, class Sample, int Width, cuda::std::enable_if_t<(Width > 1), int> = 0>
KERF_DETAIL_DEVICE auto bin_items(even_bins<Lo, Hi>& binner, const items<Sample, Width>& samples) {
  return even_bins_together::bin(binner, samples);
}

/// Whether an index from `bin_items` is a bin, as far as the binner is concerned.
template <class Binner, class Index>
KERF_DETAIL_DEVICE bool is_bin(const Binner& /*binner*/, Index /*index*/) {
  return true;
}
template <class Lo, class Hi>
KERF_DETAIL_DEVICE bool is_bin(const even_bins<Lo, Hi>& binner, unsigned index) {
  return index < (binner.valid() ? static_cast<unsigned>(binner.size()) : 0);
}

/// A visitor for the reader that calls `add(bin, companion)` for each sample.
/// It is no generic lambda, because NVRTC takes those for host code.
template <class Binner, class Add>
struct binning_visitor {
  Binner& binner;
  Add add;

  template <class Loaded>
  KERF_DETAIL_DEVICE void operator()(const Loaded& loaded) const {
    constexpr int width = Loaded::width;
    if constexpr (cuda::std::is_same_v<Binner, byte_value> && width == vector_bytes) {
      const uint4 packed = loaded.packed[0];
      const unsigned words[] = {packed.x, packed.y, packed.z, packed.w};
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) add(byte_of(words[i / 4], static_cast<unsigned>(i % 4)), loaded.companions[i]);
    } else {
      const auto bins = detail::bin_items(binner, loaded.samples());
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) add(bins[i], loaded.companions[i]);
    }
  }
};

template <class Binner, class Add>
KERF_DETAIL_DEVICE binning_visitor<Binner, Add> binning(Binner& binner, Add add) {
  return {binner, add};
}

}  // namespace kerf::detail
