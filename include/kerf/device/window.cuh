// Sums, or any other reduction, over the sliding windows of an image: along its rows, or in boxes.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/window/device_passes.cuh>
#include <kerf/window/narrow_sums.cuh>

namespace kerf {
namespace detail {

/// A block keeps carries for 32 columns at once, so they reach less far than a row's.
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
  bool may_overlap;  // the elements of the input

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

/// A box is reduced in bands, whose scratch is no more than kerf's pool keeps. The caller's workspace gets the same
/// bands, and so the same bits.
struct band_shape {
  size_t cols;
  size_t rows;  // of the output; the scratch also holds `radius_y` more on either side

  band_shape(size_t width, size_t height = PTRDIFF_MAX) : cols(width), rows(height) {}

  [[nodiscard]] size_t accumulators(size_t image_rows, window_reach down) const {
    return smaller(smaller(rows, image_rows) + (2 * size_t{down.furthest()}), image_rows) * cols;
  }
};

/// Splits `size` into equal parts of at most `most`, in multiples of a warp where there is room.
inline size_t even_part(size_t size, size_t most) {
  if (size <= most) return size;
  const size_t step = most >= warp_size ? warp_size : 1;
  return round_up(divide_up(size, divide_up(size, most / step * step)), step);
}

inline band_shape plan_bands(size_t rows, size_t cols, window_reach down, window_reach along,
                             size_t accumulator_bytes) {
  const size_t room = size_t{pool_kept_bytes} / accumulator_bytes;
  // Each row of a band ends in a partial stretch and a partial segment. At this width those are a small part of it.
  const size_t wanted_cols = larger<size_t>(1024, 4 * (size_t{along.before} + along.after));
  // The rows above and below a band are reduced twice. At this height they are half of it at most.
  const size_t halo = 2 * size_t{down.furthest()};
  const size_t least_rows = larger<size_t>(smaller(rows, (2 * halo) + warp_size), 1);
  const size_t widest = smaller(larger(room / larger<size_t>(rows, 1), wanted_cols), room / least_rows);
  const size_t band_cols = even_part(cols, larger<size_t>(widest, 1));
  const size_t tallest = larger(room / larger<size_t>(band_cols, 1), least_rows);
  return {band_cols, rows <= tallest ? rows : even_part(rows, tallest - halo)};
}

/// A pass of radius 0 only converts. It is left out where there is nothing to convert.
template <class A, class In, class Out, class... Options>
struct box_passes {
  static constexpr bool starts_ready = cuda::std::is_same_v<In, A> && !has_option<transform_option, Options...>;
  static constexpr bool ends_ready = cuda::std::is_same_v<A, Out>;
  bool only_rows;
  bool only_columns;

  box_passes(window_reach down, window_reach along)
      : only_rows(ends_ready && down.furthest() == 0), only_columns(starts_ready && along.furthest() == 0) {}

  [[nodiscard]] bool both() const { return !only_rows && !only_columns; }
};

/// For each band, reduces along the rows into accumulators, and then down the columns.
template <class A, class In, class Out, class ReachY, class ReachX, class... Options>
status reduce_boxes(window_images<In, Out> images, ReachY given_y, ReachX given_x, band_shape band,
                    const Options&... options) {
  const window_reach radius_y = given_y;
  const window_reach radius_x = given_x;
  const plane<const In> in = images.in;
  const plane<Out> out = images.out;
  const auto op = kerf::op(detail::operator_of<Out>(options...));
  const auto along = detail::make_window_recipe<A, is_centred<ReachX>>(op, options...);
  const auto down =
      detail::make_window_recipe<A, is_centred<ReachY>>(op, option<border_option, border_rule>{along.border});
  cudaStream_t on_stream = detail::stream_of(options...);
  using passes_needed = box_passes<A, In, Out, Options...>;
  const passes_needed needed(radius_y, radius_x);
  const size_t halo = radius_y.furthest();
  const auto passes = [&](byte* scratch) -> status {
    if (in.size() == 0) return {};
    if constexpr (passes_needed::ends_ready) {
      if (needed.only_rows) return detail::reduce_rows(in, out, 0, along, radius_x, on_stream);
    }
    if constexpr (passes_needed::starts_ready) {
      if (needed.only_columns) return detail::reduce_columns(in, out, 0, down, radius_y, on_stream);
    }
    for (size_t y = 0; y < in.rows; y += band.rows) {
      const size_t rows = smaller(band.rows, in.rows - y);
      const size_t above = smaller(halo, y);
      const size_t held = smaller(above + rows + halo, in.rows - (y - above));
      for (size_t x = 0; x < in.cols; x += band.cols) {
        const size_t cols = smaller(band.cols, in.cols - x);
        const plane<A> between = {reinterpret_cast<A*>(scratch), held, cols, band.cols, 1};
        KERF_DETAIL_TRY(
            detail::reduce_rows(in.from(y - above, 0).corner(held, in.cols), between, x, along, radius_x, on_stream));
        KERF_DETAIL_TRY(detail::reduce_columns(between.read_only(), out.from(y, x).corner(rows, cols), above, down,
                                               radius_y, on_stream));
      }
    }
    return {};
  };
  return detail::with_scratch(needed.both() ? band.accumulators(in.rows, radius_y) * sizeof(A) : 0, passes, options...);
}

/// Takes a box in one pass if its tiles fit in shared memory, and otherwise in bands.
template <class A, class In, class Out, class ReachY, class ReachX, class... Options>
status reduce_any_boxes(window_images<In, Out> images, ReachY radius_y, ReachX radius_x, const Options&... options) {
  const band_shape band = plan_bands(images.in.rows, images.in.cols, radius_y, radius_x, sizeof(A));
  auto recipe = detail::make_window_recipe<A, false>(kerf::op(detail::operator_of<Out>(options...)), options...);
  staged_windows<true, decltype(recipe), In, Out> staged(images.in, images.out, 0, recipe, radius_x, radius_y);
  if (!box_passes<A, In, Out, Options...>(radius_y, radius_x).both() || detail::is_small(images.in) ||
      !staged.suits()) {
    return detail::reduce_boxes<A>(images, radius_y, radius_x, band, options...);
  }
  // One pass takes nothing from the pool. A workspace still has the size for bands, which does not depend on tuning.
  constexpr bool pooled = !has_option<workspace_option, Options...> && !has_option<workspace_size_option, Options...>;
  const auto pass = [&](byte* /*scratch*/) { return staged.launch(detail::stream_of(options...)); };
  return detail::with_scratch(pooled ? 0 : band.accumulators(images.in.rows, radius_y) * sizeof(A), pass, options...);
}

}  // namespace
}  // namespace detail

namespace device {

/// Sets each `out(y, x)` to the reduction of `in(y, x - radius)` through `in(y, x + radius)`, in that order.
/// `in` and `out` are images of one shape that lie apart, or ranges. The radius is from 0 to 65,536, or a `reach` of
/// two such. Needs no scratch. Options: op, transform, border, accumulator, stream, workspace, workspace_size_to.
template <class In, class Out, class Reach, class... Options>
static status window_rows(In&& in, Out&& out, Reach radius, Options... options) {
  using namespace detail;
  window_options::check(options...);
  const auto images = detail::as_window_images(in, out);
  KERF_DETAIL_TRY(detail::check_radius<max_window_radius>(radius, "the radius"));
  KERF_DETAIL_TRY(images.check(options...));
  KERF_DETAIL_TRY(detail::check_sums_fit(images, 0, radius, options...));
  using output = plain<decltype(*images.out.data)>;
  const auto recipe = detail::make_window_recipe<accumulator_of<output, Options...>, is_centred<Reach>>(
      kerf::op(detail::operator_of<output>(options...)), options...);
  const auto pass = [&](byte* /*scratch*/) -> status {
    if (images.in.size() == 0) return {};
    return detail::reduce_rows(images.in, images.out, 0, recipe, radius, detail::stream_of(options...));
  };
  return detail::with_scratch(0, pass, options...);
}

/// Sets each `out(y, x)` to the reduction of the box that reaches `radius_y` rows and `radius_x` columns from it, row
/// after row. `radius_y` is at most 4,096, and scratch at most 64 MiB. The rest is as window_rows.
template <class In, class Out, class ReachY, class ReachX, class... Options>
static status window_box(In&& in, Out&& out, ReachY radius_y, ReachX radius_x, Options... options) {
  using namespace detail;
  window_options::check(options...);
  const auto images = detail::as_window_images(in, out);
  KERF_DETAIL_TRY(detail::check_radius<max_column_radius>(radius_y, "radius_y"));
  KERF_DETAIL_TRY(detail::check_radius<max_window_radius>(radius_x, "radius_x"));
  KERF_DETAIL_TRY(images.check(options...));
  KERF_DETAIL_TRY(detail::check_sums_fit(images, radius_y, radius_x, options...));
  using accumulated = accumulator_of<plain<decltype(*images.out.data)>, Options...>;
  return detail::reduce_any_boxes<accumulated>(images, radius_y, radius_x, options...);
}

}  // namespace device
}  // namespace kerf
