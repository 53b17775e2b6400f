// The inputs that a device-wide histogram refuses.
#pragma once

#include <kerf/bins/edge_bins.cuh>
#include <kerf/device/common/arguments.cuh>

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

inline status check_bin_count(size_t bins, const char* owner) {
  if (bins == 0) return refuse(cudaErrorInvalidValue, "kerf: %s: no bins; a histogram needs at least one", owner);
  if (bins <= max_bins) return {};
  return refuse(cudaErrorInvalidValue, "kerf: %s: the number of bins is negative, or more than %u", owner, max_bins);
}

struct bins_access {
  template <class Lo, class Hi>
  static status check(const even_bins<Lo, Hi>& binner) {
    if (binner.valid()) return {};
    KERF_DETAIL_TRY(check_bin_count(binner.size(), "even_bins"));
    const bool finite = detail::exactly(binner.lo_).finite && detail::exactly(binner.hi_).finite;
    return refuse(cudaErrorInvalidValue, "kerf: even_bins: the interval from %.17g to %.17g %s",
                  detail::to_double(binner.lo_), detail::to_double(binner.hi_),
                  finite ? "is empty" : "has a bound that is NaN or infinite");
  }

  template <class Edge>
  static status check(const edge_bins<Edge>& binner) {
    return check_bin_count(binner.size(), "edge_bins");
  }

  template <class Binner>
  static status check([[maybe_unused]] const Binner& binner) {
    if constexpr (has_valid<Binner>) {
      if (!binner.valid()) return refuse(cudaErrorInvalidValue, "kerf: the binner says that it is not valid");
    }
    return {};
  }

  /// The memory that a binner reads, as far as kerf knows.
  template <class Edge>
  static plane<const Edge> memory(const edge_bins<Edge>& binner) {
    return detail::as_plane(binner.edges_);
  }
  template <class Binner>
  static plane<const byte> memory(const Binner& /*binner*/) {
    return {};
  }
};

/// The count up to which `Count` holds every whole number.
template <class Count>
constexpr uint64 largest_count() {
  using limits = cuda::std::numeric_limits<Count>;
  if constexpr (limits::is_integer) {
    return static_cast<uint64>((limits::max)());
  } else {
    return uint64{1} << limits::digits;
  }
}

namespace {

/// Refuses binners and sizes that are bad or that disagree, and bad memory.
template <class Job, class... Options>
status check_histogram(const Job& job, bool by_rows, const Options&... options) {
  using count = plain<decltype(*job.counts.data)>;
  const auto& samples = job.samples;
  KERF_DETAIL_TRY(bins_access::check(job.binner));
  KERF_DETAIL_TRY(check_bin_count(job.counts.cols, "the counts"));
  KERF_DETAIL_TRY(check_shape({job.counts, "the counts"}));
  KERF_DETAIL_TRY(check_shape({samples, "the samples"}));
  const operand edges(bins_access::memory(job.binner), "the edges");
  KERF_DETAIL_TRY(check_shape(edges));
  operand of_weights(plane<const byte>{}, "the weights");
  if constexpr (has_size<decltype(job.binner)>) {
    if (const auto bins = static_cast<size_t>(job.binner.size()); bins != job.counts.cols) {
      return refuse(cudaErrorInvalidValue, "kerf: the binner has %zu bins, and the counts have %zu", bins,
                    job.counts.cols);
    }
  }
  if (by_rows && job.counts.rows != samples.rows) {
    return refuse(cudaErrorInvalidValue, "kerf: the samples have %zu rows, and the counts have %zu", samples.rows,
                  job.counts.rows);
  }
  if constexpr (Job::weighted) {
    const auto& weights = job.weights.values;
    of_weights = {weights, of_weights.name};
    if (weights.rows != samples.rows || weights.cols != samples.cols) {
      return refuse(cudaErrorInvalidValue, "kerf: there are %zu x %zu samples, and %zu x %zu weights", samples.rows,
                    samples.cols, weights.rows, weights.cols);
    }
    KERF_DETAIL_TRY(check_shape(of_weights));
    if constexpr (has_valid<decltype(job.encode)>) {
      if (!job.encode.valid()) {
        return refuse(cudaErrorInvalidValue, "kerf: the bound of fixed_point is negative, NaN or infinite");
      }
    }
  } else if (const size_t each = by_rows ? samples.cols : samples.size(); each > detail::largest_count<count>()) {
    return refuse(cudaErrorInvalidValue, "kerf: %zu samples could overflow the count type, which holds up to %llu",
                  each, detail::largest_count<count>());
  }
  return detail::check_memory({{samples, "the samples"}, edges, of_weights, {job.counts, "the counts"}},
                              in_place::refused, options...);
}

}  // namespace
}  // namespace kerf::detail
