// The arguments that a device-wide scan refuses.
#pragma once

#include <kerf/scan/device_types.cuh>
#include <kerf/scan/options.cuh>

namespace kerf::detail {

/// Refuses options that do not go together.
template <bool OfImages, class Value, class... Options>
constexpr void check_scan_options() {
  constexpr bool has_offsets = has_option<offsets_option, Options...>;
  constexpr bool has_keys = has_option<keys_option, Options...>;
  constexpr bool has_totals = has_option<total_option, Options...>;
  static_assert(!has_option<init_option, Options...> || !has_option<init_from_option, Options...>,
                "kerf: a scan takes kerf::init or kerf::init_from, not both");
  static_assert(!cuda::std::is_same_v<Value, bool> || has_option<op_option, Options...>,
                "kerf: a sum in bool stops at 1; count in an integer type, or give the scan kerf::op(f)");
  static_assert(!has_offsets || !has_keys, "kerf: a scan takes kerf::segments or kerf::segments_by, not both");
  static_assert(!OfImages || (!has_offsets && !has_keys), "kerf: segments cut a range, and not the rows of an image");
  static_assert(!has_keys || !has_totals,
                "kerf: segments_by does not number its segments, so it takes no total_to; use kerf::segments");
  static_assert(!has_totals || (!has_offsets && !has_option<length_from_option, Options...>) ||
                    has_option<init_from_option, Options...> || has_start<Value, Options...>,
                "kerf: a segment or a row may be empty, so with kerf::op its total needs kerf::init(x)");
}

/// Whether `x`, cut to the size of a `Value`, loses only zeros, or only ones that repeat its new top bit.
template <class Value, class Integer>
constexpr bool keeps_bits([[maybe_unused]] Integer x) {
  if constexpr (sizeof(Integer) <= sizeof(Value)) {
    return true;
  } else {
    constexpr int bits = 8 * sizeof(Value);
    return x >> bits == 0 || ~x >> (bits - 1) == 0;
  }
}

namespace {

template <class Pointer>
operand operand_at(Pointer pointer, size_t count, const char* name) {
  if constexpr (cuda::std::is_pointer_v<Pointer>) {
    return {plane<cuda::std::remove_pointer_t<Pointer>>{pointer, 1, count, count, 1}, name};
  } else {
    return {plane<const byte>{}, name};
  }
}

/// Refuses segments that do not suit `items`, and sets `memory` to their offsets or keys.
template <class... Options>
status check_segments([[maybe_unused]] size_t items, [[maybe_unused]] operand& memory, const Options&... options) {
  if constexpr (has_option<offsets_option, Options...>) {
    memory = {detail::as_plane(detail::option_value<offsets_option>(options...)), "the offsets"};
    if (memory.cols == 0) return refuse(cudaErrorInvalidValue, "kerf: segments takes one more offset than segments");
  } else if constexpr (has_option<keys_option, Options...>) {
    const auto given = detail::option_value<keys_option>(options...);
    if (given.count < items) {
      return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu items was given %zu keys", items, given.count);
    }
    memory = detail::operand_at(given.keys, given.count, "the keys");
  }
  return check_shape(memory);
}

/// Refuses a scan of `rows` rows that writes to memory which it also reads, except in place. `segments` is the memory
/// that `check_segments` has found.
template <class... Options>
status check_scan_memory(const operand& in, const operand& out, const operand& segments, size_t rows,
                         const Options&... options) {
  constexpr bool has_offsets = has_option<offsets_option, Options...>;
  const operand totals = detail::operand_at(detail::option_or<total_option>(not_given{}, options...),
                                            has_offsets ? segments.cols - 1 : rows, "total_to");
  const operand lengths =
      detail::operand_at(detail::option_or<length_from_option>(not_given{}, options...), rows, "length_from");
  operand starts = detail::operand_at(detail::option_or<init_from_option>(not_given{}, options...), rows, "init_from");
  // A row's total may replace its start.
  if (has_option<total_option, Options...> && !has_offsets && starts.coincides_with(totals)) starts.cols = 0;
  KERF_DETAIL_TRY(detail::check_memory({in, out, totals}, in_place::allowed, options...));
  for (const operand& read : {starts, lengths, segments}) {
    if (read.cols == 0) continue;
    KERF_DETAIL_TRY(detail::check_memory({read, out, totals}, in_place::refused, options...));
  }
  return {};
}

/// Refuses an integer `init` of an operator that would change on its way into the default accumulator, a `Value`. If
/// the output names that type, the sign may change, so that -1 can stand for all ones.
template <class Value, bool ToSink, class... Options>
status check_init_fits([[maybe_unused]] const Options&... options) {
  using init_type = decltype(detail::option_or<init_option>(not_given{}, options...));
  if constexpr (cuda::std::is_integral_v<Value> && cuda::std::is_integral_v<init_type> &&
                has_option<op_option, Options...> && !has_option<accumulator_option, Options...>) {
    const auto init = detail::option_value<init_option>(options...);
    const auto kept = static_cast<Value>(init);
    const bool is_same = static_cast<init_type>(kept) == init && (kept > Value{}) == (init > init_type{});
    if (!is_same && (ToSink || !detail::keeps_bits<Value>(init))) {
      return refuse(cudaErrorInvalidValue,
                    "kerf: the type that kerf::op combines in cannot hold the init %lld; give one that fits, or a "
                    "wider kerf::accumulator",
                    static_cast<long long>(init));
    }
  }
  return {};
}

/// Refuses an output that is too small.
inline status check_room(const operand& in, const operand& out) {
  KERF_DETAIL_TRY(check_shape(in));
  KERF_DETAIL_TRY(check_shape(out));
  if (out.rows >= in.rows && out.cols >= in.cols) return {};
  if (in.rows == 1 && out.rows == 1) {
    return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu items was given an output of %zu", in.cols, out.cols);
  }
  return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu x %zu items was given an output of %zu x %zu", in.rows,
                in.cols, out.rows, out.cols);
}

}  // namespace
}  // namespace kerf::detail
