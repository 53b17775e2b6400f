// Scans of a range, or of each row of an image, by the whole device. The same input gives the same bits.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/scan/device_launch.cuh>
#include <kerf/scan/device_validation.cuh>

namespace kerf {
namespace detail {
namespace {

template <scan_kind Kind, bool OfImages, class In, class Out, class... Options>
status scan_any(In& input, Out& output, const Options&... options) {
  takes<op_option, init_option, init_from_option, length_option, length_from_option, reverse_option, transform_option,
        offsets_option, keys_option, stream_option, accumulator_option, total_option, workspace_option,
        workspace_size_option, scan_schedule_option>::check(options...);
  constexpr bool to_sink = is_sink<plain<Out>>;
  constexpr bool has_offsets = has_option<offsets_option, Options...>;
  constexpr bool reads_starts = has_option<init_from_option, Options...>;
  constexpr bool reversed = has_option<reverse_option, Options...>;
  const auto whole_in = detail::as_plane(input).read_only();
  using item = plain<decltype(*whole_in.data)>;
  using given =
      typename decltype(detail::named_type<In, cuda::std::conditional_t<to_sink, plain<Out>, Out>, Options...>())::type;
  using named = plain<given>;
  using value = typename decltype(detail::scan_accumulator<named, to_sink, Options...>())::type;
  // A sink gets the accumulator, except for the pair of floats in which narrow pairs are summed.
  using result = cuda::std::conditional_t<to_sink && !is_narrow_pair<named>, value, named>;
  constexpr bool in_items = combines_in_item_type<named, to_sink, Options...>;
  static_assert(!cuda::std::is_const_v<given>, "kerf: a scan's output cannot be const");
  static_assert(is_copied_as_bytes<item> && is_copied_as_bytes<result> && is_copied_as_bytes<value>,
                "kerf: a scan's input, output and accumulator must be trivially copyable");
  if constexpr (!reads_starts) detail::check_first_result<Kind, value, Options...>();
  detail::check_scan_options<OfImages, value, Options...>();

  plane<result> whole_out = {nullptr, 1, whole_in.cols, whole_in.cols, 1};
  if constexpr (!to_sink) {
    const auto all = detail::as_plane(output);
    whole_out = {const_cast<result*>(all.data), all.rows, all.cols, all.row_stride, all.col_stride};
  }
  KERF_DETAIL_TRY(detail::check_functions(options...));
  KERF_DETAIL_TRY(check_room({whole_in, "the input", is_strided<plain<In>>}, {whole_out, "the output"}));
  KERF_DETAIL_TRY(detail::check_length(whole_in.cols, options...));
  if constexpr (in_items) KERF_DETAIL_TRY(detail::check_init_fits<value>(options...));
  const size_t cols = detail::length_within(whole_in.cols, options...);
  constexpr bool has_totals = has_option<total_option, Options...>;
  if (has_totals && !reads_starts && !has_start<value, Options...> && cols == 0 && whole_in.rows > 0) {
    return refuse(cudaErrorInvalidValue, "kerf: a scan of no items has no total unless it is given kerf::init(x)");
  }
  operand cuts(plane<const byte>{}, "the segments");
  KERF_DETAIL_TRY(detail::check_segments(cols, cuts, options...));

  // Without items, only totals are left to write.
  const size_t rows = cols == 0 && !has_totals && !has_offsets ? 0 : whole_in.rows;
  const auto in = whole_in.corner(rows, cols);
  const auto out = whole_out.corner(rows, cols);
  auto totals = detail::option_or<total_option>(not_given{}, options...);
  auto lengths = detail::option_or<length_from_option>(not_given{}, options...);
  auto starts = detail::option_or<init_from_option>(not_given{}, options...);
  const operand written_totals = detail::operand_at(totals, has_offsets ? cuts.cols - 1 : rows, "total_to");
  operand read_starts = detail::operand_at(starts, rows, "init_from");
  if (has_totals && !has_offsets && read_starts.coincides_with(written_totals)) read_starts.cols = 0;
  const operand written = to_sink ? operand(plane<byte>{}, "the sink") : operand(out, "the output");
  KERF_DETAIL_TRY(detail::check_memory({{in, "the input"}, written, written_totals}, in_place::allowed, options...));
  for (const operand& read : {read_starts, detail::operand_at(lengths, rows, "length_from"), cuts}) {
    if (read.cols == 0) continue;
    KERF_DETAIL_TRY(detail::check_memory({read, written, written_totals}, in_place::refused, options...));
  }

  using given_op = decltype(detail::operator_of<named>(options...));
  auto op = [&] {
    if constexpr (in_items) {
      return in_item_type<given_op>{detail::operator_of<named>(options...)};
    } else {
      return detail::operator_of<named>(options...);
    }
  }();
  auto transform = detail::after_generator(input, detail::option_or<transform_option>(unchanged{}, options...));
  auto sink = [&] {
    if constexpr (to_sink) {
      return scan_sink<named, decltype(output.function)>{output.function};
    } else {
      return not_given{};
    }
  }();
  auto init = [&] {
    if constexpr (reads_starts) {
      return starts_in_memory<plain<decltype(*starts)>>{starts};
    } else {
      return detail::option_or<init_option>(not_given{}, options...);
    }
  }();
  // Transformed items wait in the tile as accumulators. Wide ones would make the tiles short, and the scratch large.
  constexpr bool fits_tile = sizeof(value) <= larger(larger(sizeof(item), sizeof(result)), sizeof(double));
  constexpr bool once = is_counted<item> || (has_option<transform_option, Options...> && fits_tile);
  using job_type =
      scan_job<Kind, reversed, held_as<value>, item, result, decltype(op), decltype(transform), decltype(totals), once>;
  const device_scan_job<job_type, decltype(init), decltype(lengths), decltype(sink)> job = {
      {in, out, op, transform, totals}, init, lengths, sink};
  if constexpr (has_offsets) {
    const auto offsets = detail::option_value<offsets_option>(options...);
    using segments = segments_of_offsets<plain<decltype(offsets[0])>, reversed>;
    return detail::launch_segments(job, segments{offsets.data(), offsets.size() - 1, whole_in.cols}, options...);
  } else if constexpr (has_option<keys_option, Options...>) {
    return detail::launch_segments(job, detail::option_value<keys_option>(options...), options...);
  } else {
    return detail::launch_scan<OfImages>(job, options...);
  }
}

template <scan_kind Kind, class In, class Out, class... Options>
status scan_one_range(In& in, Out& out, const Options&... options) {
  static_assert(!is_sink<plain<In>> && !is_generated<plain<Out>>, "kerf: generate makes an input, and sink an output");
  static_assert(!is_image<plain<In>> && !is_image<plain<Out>>,
                "kerf: this scan takes ranges; inclusive_scan_rows and exclusive_scan_rows take images");
  return detail::scan_any<Kind, false>(in, out, options...);
}

template <scan_kind Kind, class In, class Out, class... Options>
status scan_rows(In& in, Out& out, const Options&... options) {
  static_assert(is_image<plain<In>> && is_image<plain<Out>>,
                "kerf: a scan of rows takes two rank-2 mdspans, such as kerf::image gives");
  return detail::scan_any<Kind, true>(in, out, options...);
}

}  // namespace
}  // namespace detail

/// Also write the scan's total, or one for each row or segment, to device memory. It includes `init`. Without
/// `accumulator`, a sum is made in a type that is wide enough for the total.
template <class T>
detail::option<detail::total_option, T*> total_to(T* pointer) {
  static_assert(!cuda::std::is_const_v<T>, "kerf: total_to takes a pointer to memory that can be written");
  return {pointer};
}

/// As `init`, with one value for each row, which the device reads from `pointer` when the work runs. That may be the
/// same call's `total_to`.
template <class T>
detail::option<detail::init_from_option, const T*> init_from(const T* pointer) {
  return {pointer};
}

/// The scan starts afresh in each `[offsets[s], offsets[s + 1])`, and leaves the items outside all of them alone.
/// `offsets` is a range of integers in device memory. The scan traps if they decrease, or lie outside the input.
template <class Offsets>
auto segments(Offsets&& offsets) {
  static_assert(detail::can_be_kept<Offsets>, "kerf: segments keeps its range, so it cannot take a temporary owner");
  const auto given = detail::as_span(offsets);
  using offset = detail::plain<detail::element_of<Offsets>>;
  static_assert(cuda::std::is_integral_v<offset>, "kerf: the offsets of segments must be integers");
  return detail::option<detail::offsets_option, detail::span<const offset>>{given};
}

/// The scan starts afresh in each run of equal keys. `keys` has one for each item, and they are compared with `==`.
template <class Keys>
auto segments_by(Keys&& keys) {
  using namespace detail;
  static_assert(can_be_kept<Keys>, "kerf: segments_by keeps its range, so it cannot take a temporary owner");
  if constexpr (is_generated<plain<Keys>>) {
    return option<keys_option, segments_of_keys<decltype(keys.function)>>{{keys.function, keys.count}};
  } else {
    const auto given = detail::as_span(keys);
    return option<keys_option, segments_of_keys<const plain<element_of<Keys>>*>>{{given.data(), given.size()}};
  }
}

namespace device {

/// Sets `out[i]` to the items up to `in[i]`, combined. `out` is at least as long as `in`, and is either `in` itself or
/// apart from it. `in` may be a `generate`, and `out` a `sink`. Options: op, init, init_from, length, length_from,
/// reverse, transform, segments, segments_by, accumulator, total_to, stream, workspace, workspace_size_to.
template <class In, class Out, class... Options>
static status inclusive_scan(In&& in, Out&& out, Options... options) {
  return detail::scan_one_range<detail::scan_kind::inclusive>(in, out, options...);
}

/// As `inclusive_scan`, but `out[i]` leaves `in[i]` out. With `op`, it needs `init`.
template <class In, class Out, class... Options>
static status exclusive_scan(In&& in, Out&& out, Options... options) {
  return detail::scan_one_range<detail::scan_kind::exclusive>(in, out, options...);
}

/// The same for each row of an image. A row gets the bits that it would get as a range.
template <class In, class Out, class... Options>
static status inclusive_scan_rows(In&& in, Out&& out, Options... options) {
  return detail::scan_rows<detail::scan_kind::inclusive>(in, out, options...);
}

template <class In, class Out, class... Options>
static status exclusive_scan_rows(In&& in, Out&& out, Options... options) {
  return detail::scan_rows<detail::scan_kind::exclusive>(in, out, options...);
}

}  // namespace device
}  // namespace kerf
