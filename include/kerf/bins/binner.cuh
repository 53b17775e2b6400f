// What kerf's calls need to know about any binner: a function from a sample to its bin.
#pragma once

#include <kerf/core/images.cuh>
#include <kerf/core/integer.cuh>

namespace kerf::detail {

/// Bins are numbered by `int`.
inline constexpr unsigned max_bins = 0x7fffffff;

/// Gives kerf's calls the private state of an even_bins or an edge_bins.
struct binner_access {
  template <class Binner>
  __host__ __device__ static const auto& state(const Binner& binner) {
    return binner.state_;
  }
};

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

/// The memory that a binner reads, as far as kerf knows.
template <class Binner>
__host__ __device__ auto memory_of_binner([[maybe_unused]] const Binner& binner) {
  if constexpr (is_edge_bins<Binner>) {
    return detail::as_plane(binner_access::state(binner).edges);
  } else {
    return plane<const byte>{};
  }
}

/// Whether a call may ask `valid()` in any thread, or on the host. That of edge_bins reads every edge, so calls use
/// `require_valid` instead.
template <class Binner>
inline constexpr bool has_valid = declares_valid<Binner> && !is_edge_bins<Binner>;

/// A bin of any integer type as an unsigned index, so that a negative bin is out of range. A plain `char` is a byte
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

/// `bin` if it is below `bins`, and otherwise `bins`.
template <class Index>
__host__ __device__ unsigned bin_or_none(Index bin, unsigned bins) {
  return static_cast<unsigned>(smaller<Index>(bin, bins));
}

/// Traps if one of kerf's binners is not valid; each has an overload. All `threads` call it, and share the work.
template <class Binner>
__host__ __device__ void require_valid(const Binner& /*binner*/, size_t /*rank*/, size_t /*threads*/) {}

}  // namespace kerf::detail
