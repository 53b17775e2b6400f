// The arguments of window_rows and window_box, and what those calls refuse.
#pragma once

#include <kerf/runtime/validation.cuh>
#include <kerf/window/reduction.cuh>

namespace kerf::detail {

/// A block keeps the carries of 32 columns at once, so the limit is lower than along a row.
inline constexpr int max_column_radius = 4096;

using window_options = takes<op_option, transform_option, border_option, accumulator_option, stream_option,
                             workspace_option, workspace_size_option>;

namespace {

template <int Most, class Reach>
status check_radius(Reach radius, const char* name) {
  if (window_reach(radius).furthest() <= Most) return {};
  if constexpr (!is_centred<Reach>) {
    return refuse(cudaErrorInvalidValue, "kerf: %s is a reach, and each of its sides must be from 0 to %d", name, Most);
  } else {
    return refuse(cudaErrorInvalidValue, "kerf: %s is %lld, and must be from 0 to %d", name,
                  static_cast<long long>(radius), Most);
  }
}

/// The input and output of a window call, as planes.
template <class In, class Out>
struct window_images {
  plane<const In> in;
  plane<Out> out;
  bool may_overlap;  // whether elements of the input may share an address

  template <class... Options>
  [[nodiscard]] status check(const Options&... options) const {
    if (in.rows != out.rows || in.cols != out.cols) {
      return refuse(cudaErrorInvalidValue, "kerf: the shapes differ: the input is %td x %td and the output %td x %td",
                    static_cast<ptrdiff_t>(in.rows), static_cast<ptrdiff_t>(in.cols), static_cast<ptrdiff_t>(out.rows),
                    static_cast<ptrdiff_t>(out.cols));
    }
    KERF_DETAIL_TRY(detail::check_functions(options...));
    KERF_DETAIL_TRY(check_shape({in, "the input", may_overlap}));
    KERF_DETAIL_TRY(check_shape({out, "the output"}));
    return detail::check_memory({{in, "the input"}, {out, "the output"}}, in_place::refused, options...);
  }
};

template <class In, class Out>
auto as_window_images(In&& in, Out&& out) {
  static_assert(!is_generated<plain<In>> && !is_sink<plain<Out>>,
                "kerf: windows take memory, and no generate or sink; kerf::transform can compute their items");
  const auto source = detail::as_plane(in);
  auto target = detail::as_plane(out);
  using out_type = cuda::std::remove_reference_t<decltype(*target.data)>;
  static_assert(!cuda::std::is_const_v<out_type>, "kerf: this call writes to an image or range that is const");
  // A range, unlike an image, may be longer than the input.
  if (!is_image<plain<Out>> && source.rows == 1) target.cols = smaller(target.cols, source.cols);
  return window_images<plain<decltype(*source.data)>, out_type>{source.read_only(), target, is_strided<plain<In>>};
}

/// Refuses a default sum that could wrap in an output of 8 or 16 bits.
template <class In, class Out, class... Options>
status check_sums_fit([[maybe_unused]] const window_images<In, Out>& images, [[maybe_unused]] window_reach down,
                      [[maybe_unused]] window_reach along, [[maybe_unused]] const Options&... options) {
  using total = plain<Out>;
  static_assert(!cuda::std::is_same_v<accumulator_of<total, Options...>, bool> || has_option<op_option, Options...>,
                "kerf: a sum in bool cannot count past 1; sum in int, or give kerf::op");
  if constexpr (is_narrow_integer<total> && !has_option<op_option, Options...> &&
                !has_option<accumulator_option, Options...>) {
    using item = typename decltype(detail::result_of<transform_of<Options...>, In>())::type;
    static_assert(has_room_for_sums<total, item>,
                  "kerf: these window sums could wrap in the output's type; use a wider output, or pass "
                  "kerf::accumulator if they are known to fit or are meant to wrap");
    if constexpr (cuda::std::is_integral_v<item>) {
      constexpr size_t most = detail::most_summed<total, item>();
      const border_rule border = detail::option_or<border_option>(border_rule::skip, options...);
      const size_t summed =
          items_in_window(down, images.in.rows, border) * items_in_window(along, images.in.cols, border);
      if (summed > most) {
        return refuse(cudaErrorInvalidValue,
                      "kerf: a window of %zu items could wrap in 16 bits, which hold the sum of %zu; use a wider "
                      "output, or pass kerf::accumulator if the sums are known to fit",
                      summed, most);
      }
    }
  }
  return {};
}

}  // namespace
}  // namespace kerf::detail
