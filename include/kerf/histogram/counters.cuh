// The types that a histogram counts in, and their atomic additions.
#pragma once

#include <kerf/arch/floats.cuh>
#include <kerf/arch/registers.cuh>
#include <kerf/bins/fixed_point.cuh>
#include <kerf/core/checks.cuh>
#include <kerf/core/items.cuh>

namespace kerf::detail {

template <class Count>
inline constexpr bool is_counter = cuda::std::is_arithmetic_v<Count> && (sizeof(Count) == 4 || sizeof(Count) == 8);

/// Has the compiler refuse a flush of cells to counters that cannot hold their totals.
template <class Counter, class Cell>
__host__ __device__ constexpr void check_counters_hold() {
  static_assert(is_counter<Counter> && sizeof(Counter) >= sizeof(Cell),
                "kerf: flush_to needs 32- or 64-bit counters that are at least as wide as the cells");
  static_assert(cuda::std::is_integral_v<Cell> || !cuda::std::is_integral_v<Counter>,
                "kerf: integer counters would truncate floating cells");
}

/// The count up to which `Count` holds every whole number.
template <class Count>
__host__ __device__ constexpr unsigned long long largest_count() {
  if constexpr (cuda::std::is_integral_v<Count>) {
    return largest_integer<Count>;
  } else {
    return 1ULL << cuda::std::numeric_limits<Count>::digits;
  }
}

/// Adds atomically, and gives the value before. In global memory, the GPU's own float atomic takes a subnormal operand
/// or result as zero. That cannot change the sum if `amount` is 2^-100 or more in magnitude: a subnormal counter is
/// then lost in rounding anyway, and the sum is zero or normal. A smaller amount is added by compare-and-swap.
KERF_DETAIL_DEVICE float add_float(float* counter, float amount) {
  constexpr float least_safe_amount = 0x1p-100F;
  if (detail::is_shared(counter) || !seldom(fabsf(amount) < least_safe_amount)) return atomicAdd(counter, amount);
  const auto plus_amount = [=](unsigned bits) { return bits_as<unsigned>(fused(bits_as<float>(bits), 1.0F, amount)); };
  unsigned expected = 0;
  while (true) {
    const unsigned found = atomicCAS(reinterpret_cast<unsigned*>(counter), expected, plus_amount(expected));
    // Stop if the amount is lost in rounding, so that the loop does not keep retrying on a busy bin.
    if (found == expected || plus_amount(found) == found) return bits_as<float>(found);
    expected = found;
  }
}

/// Adds atomically, and gives the value before. Integers wrap.
template <class Count>
KERF_DETAIL_DEVICE Count atomic_add(Count* counter, Count amount) {
  if constexpr (cuda::std::is_integral_v<Count>) {
    using word = cuda::std::conditional_t<sizeof(Count) == 4, unsigned, unsigned long long>;
    return static_cast<Count>(atomicAdd(reinterpret_cast<word*>(counter), static_cast<word>(amount)));
  } else if constexpr (cuda::std::is_same_v<Count, float>) {
    return add_float(counter, amount);
  } else {
    return atomicAdd(counter, amount);
  }
}

/// In shared memory a 64-bit atomic is a compare-and-swap loop, which repeats once for each conflicting thread.
/// So 64-bit integers are added as two halves. This adds the low one, and gives what the high one gets, carry included.
KERF_DETAIL_DEVICE unsigned add_low_half(unsigned* halves, unsigned long long amount) {
  const auto low = static_cast<unsigned>(amount);
  const unsigned carry = atomicAdd(halves, low) + low < low ? 1 : 0;
  return static_cast<unsigned>(amount >> 32) + carry;
}

/// Adds atomically to a cell, which is usually in shared memory.
template <class Count>
KERF_DETAIL_DEVICE void add_to_cell(Count* cell, Count amount) {
  if constexpr (cuda::std::is_integral_v<Count> && sizeof(Count) == 8) {
    auto* halves = reinterpret_cast<unsigned*>(cell);
    if (const unsigned high = add_low_half(halves, detail::as_index(amount)); high != 0) atomicAdd(halves + 1, high);
  } else {
    detail::atomic_add(cell, amount);
  }
}

/// Adds a block's total for a bin to the counter that all blocks share. With `Checked` the total is a number of
/// samples, and a counter that passes `largest_count` traps. That makes the thread wait for the atomic.
template <bool Checked, class Count, class Total>
KERF_DETAIL_DEVICE void add_to_counter(Count* counter, Total total) {
  if (total == 0) return;
  [[maybe_unused]] const Count before = detail::atomic_add(counter, static_cast<Count>(total));
  if constexpr (Checked) {
    using wide = cuda::std::conditional_t<!cuda::std::is_integral_v<Count>, double,
                                          cuda::std::conditional_t<sizeof(Count) == 4, long long, Count>>;
    constexpr auto most = detail::largest_count<Count>();
    const bool overflows = static_cast<wide>(before) > static_cast<wide>(most) - static_cast<wide>(total);
    detail::require(!overflows, "kerf: a count has passed %llu, the most that its type holds; use 64-bit counts\n",
                    most);
  }
}

// Sums of fixed-point weights are exact, or else they trap.
//
// A sum in registers may belong to samples that are in no bin, and those must do no harm. So a failure there only makes
// the sum `unfit`. The trap comes when an unfit sum is added to a bin, or when a bin itself overflows.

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
