// One call of the device-wide scan: chooses its types, checks its arguments, makes its job and launches it.
#pragma once

#include <kerf/scan/device_launch.cuh>
#include <kerf/scan/device_validation.cuh>

namespace kerf::detail {
namespace {

template <scan_kind Kind, bool OfImages, class In, class Out, class... Options>
status scan_any(In& input, Out& output, const Options&... options) {
  takes<op_option, init_option, init_from_option, length_option, length_from_option, reverse_option, transform_option,
        offsets_option, keys_option, stream_option, accumulator_option, total_option, workspace_option,
        workspace_size_option>::check(options...);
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
  static_assert(to_sink || !cuts_to_narrow_integer<named, item> || has_option<accumulator_option, Options...> ||
                    has_option<op_option, Options...> || has_option<transform_option, Options...>,
                "kerf: a sum into 8 or 16 bits would cut these wider items; use a wider output, or if the sums fit or "
                "are meant to wrap, name their type with kerf::accumulator");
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
  KERF_DETAIL_TRY(detail::check_init_fits<value, to_sink>(options...));
  const size_t cols = detail::length_within(whole_in.cols, options...);
  constexpr bool has_totals = has_option<total_option, Options...>;
  if (has_totals && !reads_starts && !has_start<value, Options...> && cols == 0 && whole_in.rows > 0) {
    return refuse(cudaErrorInvalidValue, "kerf: a scan of no items has no total unless it is given kerf::init(x)");
  }
  operand segment_memory(plane<const byte>{}, "the segments");
  KERF_DETAIL_TRY(detail::check_segments(cols, segment_memory, options...));

  // Without items, only totals are left to write.
  const size_t rows = cols == 0 && !has_totals && !has_offsets ? 0 : whole_in.rows;
  const auto in = whole_in.corner(rows, cols);
  const auto out = whole_out.corner(rows, cols);
  const operand written = to_sink ? operand(plane<byte>{}, "the sink") : operand(out, "the output");
  KERF_DETAIL_TRY(detail::check_scan_memory({in, "the input"}, written, segment_memory, rows, options...));

  auto totals = detail::option_or<total_option>(not_given{}, options...);
  auto lengths = detail::option_or<length_from_option>(not_given{}, options...);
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
      const auto starts = detail::option_value<init_from_option>(options...);
      return starts_in_memory<plain<decltype(*starts)>>{starts};
    } else {
      return detail::option_or<init_option>(not_given{}, options...);
    }
  }();
  // To transform each item only once, the tile must hold accumulators. Wide ones would make the tiles short and the
  // scratch large, so those items are transformed twice.
  constexpr bool fits_tile = sizeof(value) <= larger(larger(sizeof(item), sizeof(result)), sizeof(double));
  constexpr bool once = is_from_generator<item> || (has_option<transform_option, Options...> && fits_tile);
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
}  // namespace kerf::detail
