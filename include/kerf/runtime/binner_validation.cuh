// The checks that the device layer makes on a binner.
#pragma once

#include <kerf/bins/edge_bins.cuh>
#include <kerf/bins/even_bins.cuh>
#include <kerf/runtime/launcher.cuh>
#include <kerf/runtime/validation.cuh>

namespace kerf::detail {

inline status check_bin_count(size_t bins, const char* owner) {
  if (bins == 0) return refuse(cudaErrorInvalidValue, "kerf: %s: no bins; a histogram needs at least one", owner);
  if (bins <= max_bins) return {};
  return refuse(cudaErrorInvalidValue, "kerf: %s: the number of bins is negative, or more than %u", owner, max_bins);
}

/// Refuses a binner that is not valid.
template <class Binner>
status check_binner([[maybe_unused]] const Binner& binner) {
  if constexpr (has_valid<Binner>) {
    if (!binner.valid()) return refuse(cudaErrorInvalidValue, "kerf: the binner says that it is not valid");
  }
  return {};
}

template <class Lo, class Hi>
status check_binner(const even_bins<Lo, Hi>& binner) {
  if (binner.valid()) return {};
  KERF_DETAIL_TRY(check_bin_count(binner.size(), "even_bins"));
  const auto& state = binner_access::state(binner);
  const bool finite = detail::exactly(state.lo).finite && detail::exactly(state.hi).finite;
  return refuse(cudaErrorInvalidValue, "kerf: even_bins: the interval from %.17g to %.17g %s",
                detail::to_double(state.lo), detail::to_double(state.hi),
                finite ? "is empty" : "has a bound that is NaN or infinite");
}

/// The host may be unable to read the edges, so `start_edge_check` tests their order.
template <class Edge>
status check_binner(const edge_bins<Edge>& binner) {
  return check_bin_count(binner.size(), "edge_bins");
}

namespace {

template <class Edge, class Count>
__global__ void check_edges(edge_bins<Edge> binner, Count* to_clear, size_t size) {
  await_previous_kernel();
  const size_t rank = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  detail::require_valid(binner, rank, threads);
  for (size_t i = rank; i < size; i += threads) to_clear[i] = 0;
}

/// Launches a kernel that traps if the edges decrease or hold a NaN. It also sets `size` counts to zero.
template <class Edge, class Count = unsigned>
status start_edge_check(const edge_bins<Edge>& binner, launch_stream on_stream, Count* to_clear = nullptr,
                        size_t size = 0) {
  constexpr unsigned threads = 256;
  constexpr size_t most_blocks = 4096;
  const size_t blocks = smaller(divide_up<size_t>(larger(binner.size(), size), threads), most_blocks);
  return detail::launch_reserved(check_edges<Edge, Count>, static_cast<unsigned>(blocks), threads, 0, on_stream, binner,
                                 to_clear, size);
}

}  // namespace
}  // namespace kerf::detail
