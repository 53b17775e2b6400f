// Sums of fixed-point weights, which are exact or else trap.
//
// A sum in registers may belong to samples that are in no bin, and those must do no harm. So a failure there only makes
// the sum `unfit`. The trap comes when an unfit sum is added to a bin, or when a bin itself overflows.
#pragma once

#include <kerf/bins/fixed_point.cuh>
#include <kerf/histogram/counters.cuh>

namespace kerf::detail {

namespace isolated {
/// An encoded weight, or a sum of them. A high half of 0x80000000 marks a failure. A true sum with that high half is
/// about to wrap anyway.
enum class fixed_sum : long long { zero = 0, unfit = -0x7fffffffffffffffLL - 1 };
}  // namespace isolated
using isolated::fixed_sum;

/// The tests below need only 32 bits. `kept_in_register` stops the compiler from widening them to 64.
KERF_DETAIL_DEVICE unsigned high_half(fixed_sum x) {
  return kept_in_register(static_cast<unsigned>(as_index(x) >> 32));
}

inline constexpr unsigned unfit_half = 0x80000000U;

/// Whether adding two signed halves, and perhaps a carry, wrapped: the sign of `sum` then differs from both of theirs.
KERF_DETAIL_DEVICE bool has_wrapped(unsigned a, unsigned b, unsigned sum) {
  return static_cast<int>((a ^ sum) & (b ^ sum)) < 0;
}

// Directly in `detail`, this would hide a user's global operator+ from kerf's sums.
namespace isolated {
KERF_DETAIL_DEVICE fixed_sum operator+(fixed_sum a, fixed_sum b) {
  const auto sum = static_cast<fixed_sum>(static_cast<long long>(as_index(a) + as_index(b)));
  const unsigned of_a = high_half(a);
  const unsigned of_b = high_half(b);
  const bool fails = of_a == unfit_half || of_b == unfit_half || has_wrapped(of_a, of_b, high_half(sum));
  return fails ? fixed_sum::unfit : sum;
}
}  // namespace isolated

KERF_DETAIL_DEVICE void require_fit(bool fits) {
  detail::require(fits,
                  "kerf: a fixed_point weight is NaN or infinite, or the sum in a bin is far past the bound; give "
                  "finite weights, and a bound that is at least the sum of their absolute values\n");
}

/// The encoder that `kerf::weights(values, format)` holds.
struct fixed_point_encoder : fixed_point {
  template <class Weight>
  __host__ __device__ fixed_sum operator()(Weight weight) const {
    const double units = in_units(weight);
    return fits(units) ? static_cast<fixed_sum>(llrint(units)) : fixed_sum::unfit;
  }
};

/// A finished total as the caller's count.
template <class Count, class Total>
KERF_DETAIL_DEVICE Count as_count(Total total) {
  if constexpr (cuda::std::is_same_v<Total, fixed_sum>) require_fit(high_half(total) != unfit_half);
  return static_cast<Count>(total);
}

KERF_DETAIL_DEVICE void add_to_cell(fixed_sum* cell, fixed_sum amount) {
  auto* halves = reinterpret_cast<unsigned*>(cell);
  const unsigned added = add_low_half(halves, as_index(amount));
  if (added == 0) return;
  const unsigned before = atomicAdd(halves + 1, added);
  const unsigned high = high_half(amount);
  require_fit(high != unfit_half);
  require_fit(!has_wrapped(before, high, before + added));
}

/// A fixed-point total is always checked for overflow.
template <bool Checked, class Count>
KERF_DETAIL_DEVICE void add_to_counter(Count* counter, fixed_sum total) {
  if (total == fixed_sum::zero) return;
  const auto before = static_cast<long long>(detail::atomic_add(counter, static_cast<Count>(total)));
  require_fit(high_half(static_cast<fixed_sum>(before) + total) != unfit_half);
}

}  // namespace kerf::detail
