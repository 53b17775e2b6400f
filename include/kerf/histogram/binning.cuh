// Applies a binner to the samples that the reader has loaded.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/bins/edge_bins.cuh>
#include <kerf/bins/even_bins.cuh>
#include <kerf/core/checks.cuh>
#include <kerf/tile/reader.cuh>

namespace kerf::detail {

/// Whether a binner says how many bins it has, and whether it is valid. A plain function does neither.
template <class Binner, class = void>
inline constexpr bool has_size = false;
template <class Binner>
inline constexpr bool has_size<Binner, cuda::std::void_t<decltype(cuda::std::declval<const Binner&>().size())>> = true;
template <class Binner, class = void>
inline constexpr bool declares_valid = false;
template <class Binner>
inline constexpr bool declares_valid<Binner, cuda::std::void_t<decltype(cuda::std::declval<const Binner&>().valid())>> =
    true;

template <class Binner>
inline constexpr bool is_edge_bins = false;
template <class Edge>
inline constexpr bool is_edge_bins<edge_bins<Edge>> = true;

/// Whether a call may ask `valid()` in any thread, or on the host. That of edge_bins reads every edge, so calls use
/// `require_valid` instead.
template <class Binner>
inline constexpr bool has_valid = declares_valid<Binner> && !is_edge_bins<Binner>;

/// A bin of any integer type as an unsigned one, in which a negative bin lies past the last. A plain `char` is a byte
/// of text, from 0 to 255, whether or not the compiler gives it a sign.
template <class Bin>
__host__ __device__ constexpr auto bin_index(Bin bin) {
  static_assert(is_integer<Bin>,
                "kerf: a bin must be an integer; for other samples, give a binner such as kerf::even_bins");
  if constexpr (cuda::std::is_same_v<Bin, char>) {
    return unsigned{static_cast<unsigned char>(bin)};
  } else if constexpr (is_integer<Bin>) {
    return detail::as_index(bin);
  } else {
    return 0U;
  }
}

/// `bin` if it is one of `bins`, and otherwise `bins`.
template <class Index>
KERF_DETAIL_DEVICE unsigned bin_or_none(Index bin, unsigned bins) {
  return static_cast<unsigned>(smaller<Index>(bin, bins));
}

template <class Binner, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_each(Binner& binner, const items<Sample, Width>& samples) {
  const auto bin_of = [&](const Sample& x) {
    if constexpr (sizeof(Sample) == 1) {
      // A binner of bytes may take a reference that is not const.
      items<Sample, 1> own;
      detail::copy_bits(own, x);
      return detail::bin_index(binner(own[0]));
    } else {
      return detail::bin_index(binner(x));
    }
  };
  items<decltype(bin_of(samples[0])), Width> bins;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Width; ++i) bins[i] = bin_of(samples[i]);
  return bins;
}

/// The bins of several samples, as `bin_index` gives them. kerf's binners have overloads that are faster.
template <class Binner, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_items(Binner& binner, const items<Sample, Width>& samples) {
  return detail::bin_each(binner, samples);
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
  /// Fills `bins` from `estimate(i)`, and says whether it was sure of them all.
  template <int Width, class Estimate>
  KERF_DETAIL_DEVICE static bool settle(items<unsigned, Width>& bins, Estimate estimate) {
    bool settled = true;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      const auto found = estimate(i);
      bins[i] = static_cast<unsigned>(smaller<decltype(found.bin)>(found.bin, ~0U));
      settled = settled & found.sure;
    }
    return settled;
  }

  /// Moves the samples that equal the upper edge to the last bin.
  template <class Lo, class Hi, class Sample, int Width>
  KERF_DETAIL_DEVICE static void close(const even_bins<Lo, Hi>& binner, const items<Sample, Width>& samples,
                                       items<unsigned, Width>& bins) {
    bool just_past = false;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) just_past = just_past | (bins[i] == binner.bins_);
    if (!seldom(just_past)) return;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      if (bins[i] == binner.bins_ && detail::to_double(samples[i]) == detail::to_double(binner.hi_)) --bins[i];
    }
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
      if (binner.divider_.usable()) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Width; ++i) bins[i] = static_cast<unsigned>(binner.by_divider(samples[i]));
        return bins;
      }
    }
    if constexpr (floats_keep_order) {
      const bool open = binner.upper_edge_bin_ < 0;
      const auto in_double = [&](int i) { return binner.in_double_(samples[i]); };
      bool settled = false;
      if constexpr (fits_in<Sample, float>) {
        const auto in_float = [&](int i) { return binner.in_float_(detail::to_real<float>(samples[i])); };
        const auto beside_edge = [&](int i) {
          return binner.in_double_.beside(detail::to_real<float>(samples[i]), in_float(i).edge);
        };
        // `usable` is tested after the estimate, so that the usual case has only one branch.
        const bool usable = binner.in_float_.usable();
        settled = settle(bins, in_float);
        settled = settled & usable;
        if (!seldom(!(settled & open))) return bins;
        if (!settled) settled = usable ? settle(bins, beside_edge) : settle(bins, in_double);
      } else {
        settled = settle(bins, in_double);
      }
      if (settled) {
        if (!open) close(binner, samples, bins);
        return bins;
      }
    }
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

struct edge_bins_together {
  template <class Edge, class Sample, int Width>
  KERF_DETAIL_DEVICE static auto bin(const edge_bins<Edge>& binner, const items<Sample, Width>& samples) {
    items<int, Width> found;
    binner.template find<Width>(samples.at, found.at);
    items<unsigned, Width> bins;
    detail::copy_bits(bins, found);
    return bins;
  }

  template <class Edge>
  KERF_DETAIL_DEVICE static bool valid_share(const edge_bins<Edge>& binner, size_t rank, size_t threads) {
    return binner.has_bins() && binner.in_order(rank, threads);
  }
};

template <class Edge, class Sample, int Width>
KERF_DETAIL_DEVICE auto bin_items(edge_bins<Edge>& binner, const items<Sample, Width>& samples) {
  return edge_bins_together::bin(binner, samples);
}

/// A binner of kerf's own with `bin_together(samples)`, which bins several samples faster than one by one.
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

/// Traps if one of kerf's binners is not valid. All the `threads` call it, and each reads its share of any edges.
template <class Binner>
KERF_DETAIL_DEVICE void require_valid(const Binner& /*binner*/, size_t /*rank*/, size_t /*threads*/) {}
template <class Lo, class Hi>
KERF_DETAIL_DEVICE void require_valid(const even_bins<Lo, Hi>& binner, size_t /*rank*/, size_t /*threads*/) {
  detail::require(binner.valid(), "kerf: even_bins needs finite bounds with lo < hi, and 1 to 2147483647 bins\n");
}
template <class Edge>
KERF_DETAIL_DEVICE void require_valid(const edge_bins<Edge>& binner, size_t rank, size_t threads) {
  detail::require(edge_bins_together::valid_share(binner, rank, threads),
                  "kerf: edge_bins needs 2 to 2147483648 edges that do not decrease, and none may be NaN\n");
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

/// A visitor for the reader that calls `add(bin, companion)` for each sample.
/// It is no generic lambda, because NVRTC takes those for host code.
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
