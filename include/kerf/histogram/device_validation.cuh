// The inputs that a device-wide histogram refuses.
#pragma once

#include <kerf/histogram/counters.cuh>
#include <kerf/runtime/binner_validation.cuh>

namespace kerf::detail {

namespace {

/// Refuses binners and sizes that are bad or that disagree, and bad memory.
template <class Job, class... Options>
status check_histogram(const Job& job, bool by_rows, bool may_overlap, const Options&... options) {
  using count = plain<decltype(*job.counts.data)>;
  const auto& samples = job.samples;
  KERF_DETAIL_TRY(detail::check_binner(job.binner));
  KERF_DETAIL_TRY(check_bin_count(job.counts.cols, "the counts"));
  KERF_DETAIL_TRY(check_shape({job.counts, "the counts"}));
  KERF_DETAIL_TRY(check_shape({samples, "the samples", may_overlap}));
  const operand edges(detail::memory_of_binner(job.binner), "the edges");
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
    of_weights = {weights, of_weights.name, true};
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
