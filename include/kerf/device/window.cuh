// Sums, or any other reduction, over the sliding windows of an image: along its rows, or in boxes.
#pragma once

#include <kerf/device/scratch.cuh>
#include <kerf/device/window_kernels.cuh>

namespace kerf {
namespace detail {

/// A block keeps carries for 32 columns at once, so they reach less far than a row's.
inline constexpr int max_column_radius = 4096;

using window_options = takes<op_option, transform_option, border_option, accumulator_option, stream_option,
                             workspace_option, workspace_size_option>;

template <int Most, class Integer>
status check_radius(Integer radius, const char* name) {
  if (detail::saturated_count(radius) <= Most) return {};
  return refuse(cudaErrorInvalidValue, "kerf: %s is %lld, and must be from 0 to %d", name,
                static_cast<long long>(radius), Most);
}

/// The input and output of a window call, as planes.
template <class In, class Out>
struct window_images {
  plane<const In> in;
  plane<Out> out;

  template <class... Options>
  [[nodiscard]] status check(const Options&... options) const {
    if (in.rows != out.rows || in.cols != out.cols) {
      return refuse(cudaErrorInvalidValue, "kerf: the shapes differ: the input is %td x %td and the output %td x %td",
                    static_cast<ptrdiff_t>(in.rows), static_cast<ptrdiff_t>(in.cols), static_cast<ptrdiff_t>(out.rows),
                    static_cast<ptrdiff_t>(out.cols));
    }
    // A size may be asked for before there is any memory.
    return has_option<workspace_size_option, Options...> ? detail::check_shape(in, "the input")
                                                         : check_addresses(options...);
  }

  template <class... Options>
  [[nodiscard]] status check_addresses(const Options&... options) const {
    KERF_DETAIL_TRY(detail::check_memory(in, "the input"));
    KERF_DETAIL_TRY(detail::check_memory(out, "the output"));
    if (detail::overlap(in, out)) {
      return refuse(cudaErrorInvalidValue,
                    "kerf: the output at %p overlaps the input at %p; windows cannot be in place",
                    static_cast<const void*>(out.data), static_cast<const void*>(in.data));
    }
    KERF_DETAIL_TRY(detail::check_clear_of_workspace(in, "the input", options...));
    return detail::check_clear_of_workspace(out, "the output", options...);
  }
};

template <class In, class Out>
auto as_window_images(In&& in, Out&& out) {
  const auto source = detail::as_plane(in);
  auto target = detail::as_plane(out);
  using out_type = cuda::std::remove_reference_t<decltype(*target.data)>;
  static_assert(!cuda::std::is_const_v<out_type>, "kerf: this call writes to an image or range that is const");
  // A range, unlike an image, may be longer than the input.
  if (!is_image<plain<Out>> && source.rows == 1) target.cols = smaller(target.cols, source.cols);
  return window_images<plain<decltype(*source.data)>, out_type>{source.read_only(), target};
}

/// How many columns a box is reduced in at once. A band's scratch stays in kerf's pool from call to call, where a whole
/// large image would be mapped afresh each time. The caller's workspace gets the same bands, and so the same bits.
inline size_t band_width(size_t rows, size_t cols, int radius_x, size_t accumulator_bytes) {
  // Each row of a band ends in a partial stretch and a partial segment. At this width those are a small part of it.
  const size_t narrowest = larger<size_t>(1024, 8 * static_cast<size_t>(radius_x));
  const size_t kept = size_t{pool_kept_bytes} / accumulator_bytes / larger<size_t>(rows, 1);
  const size_t widest = larger(kept / warp_size * warp_size, narrowest);
  if (cols <= widest) return cols;
  return round_up<size_t>(divide_up(cols, divide_up(cols, widest)), warp_size);
}

/// For each band of `band` columns, reduces along the rows into accumulators, and then down the columns.
template <class A, class In, class Out, class... Options>
status reduce_boxes(window_images<In, Out> images, int radius_y, int radius_x, size_t band, const Options&... options) {
  const plane<const In> in = images.in;
  const plane<Out> out = images.out;
  const auto along = detail::make_window_recipe<A>(options...);
  const auto down = detail::make_window_recipe<A>(kerf::op(detail::option_or<op_option>(sum{}, options...)),
                                                  option<border_option, border_rule>{along.border});
  cudaStream_t on_stream = detail::stream_of(options...);
  // A pass of radius 0 only converts. It is left out where there is nothing to convert.
  constexpr bool starts_ready = cuda::std::is_same_v<In, A> && !has_option<transform_option, Options...>;
  constexpr bool ends_ready = cuda::std::is_same_v<A, Out>;
  const bool only_rows = ends_ready && radius_y == 0;
  const bool only_columns = starts_ready && radius_x == 0;
  if (in.rows * band > PTRDIFF_MAX / sizeof(A)) {
    return refuse(cudaErrorInvalidValue, "kerf: %zu x %zu accumulators are too many for scratch", in.rows, band);
  }
  const auto passes = [&](byte* scratch) -> status {
    if (in.size() == 0) return {};
    if constexpr (ends_ready) {
      if (only_rows) return detail::reduce_rows(in, out, 0, along, radius_x, on_stream);
    }
    if constexpr (starts_ready) {
      if (only_columns) return detail::reduce_columns(in, out, down, radius_y, on_stream);
    }
    A* between = reinterpret_cast<A*>(scratch);
    for (size_t from = 0; from < in.cols; from += band) {
      const size_t cols = smaller(band, in.cols - from);
      KERF_DETAIL_TRY(
          detail::reduce_rows(in, plane<A>{between, in.rows, cols, band, 1}, from, along, radius_x, on_stream));
      KERF_DETAIL_TRY(detail::reduce_columns(plane<const A>{between, in.rows, cols, band, 1},
                                             plane<Out>{&out(0, from), in.rows, cols, out.row_stride, out.col_stride},
                                             down, radius_y, on_stream));
    }
    return {};
  };
  return detail::with_scratch(only_rows || only_columns ? 0 : in.rows * band * sizeof(A), passes, options...);
}

}  // namespace detail

namespace device {

/// Sets each `out(y, x)` to the reduction of `in(y, x - radius)` through `in(y, x + radius)`, in that order.
/// `in` and `out` are images of one shape that lie apart, or ranges. The radius is from 0 to 65,536. Needs no scratch.
/// Options: op, transform, border, accumulator, stream, workspace, workspace_size_to.
template <class In, class Out, class Integer, class... Options>
status window_rows(In&& in, Out&& out, Integer radius, Options... options) {
  using namespace detail;
  window_options::check(options...);
  const auto images = detail::as_window_images(in, out);
  KERF_DETAIL_TRY(detail::check_radius<max_window_radius>(radius, "the radius"));
  KERF_DETAIL_TRY(images.check(options...));
  const auto recipe =
      detail::make_window_recipe<accumulator_of<plain<decltype(*images.out.data)>, Options...>>(options...);
  const auto pass = [&](byte* /*scratch*/) -> status {
    if (images.in.size() == 0) return {};
    return detail::reduce_rows(images.in, images.out, 0, recipe, static_cast<int>(radius),
                               detail::stream_of(options...));
  };
  return detail::with_scratch(0, pass, options...);
}

/// Sets each `out(y, x)` to the reduction of the box that reaches `radius_y` rows and `radius_x` columns from it, row
/// after row. `radius_y` is at most 4,096, and scratch at most one image of accumulators. The rest is as window_rows.
template <class In, class Out, class IntegerY, class IntegerX, class... Options>
status window_box(In&& in, Out&& out, IntegerY radius_y, IntegerX radius_x, Options... options) {
  using namespace detail;
  window_options::check(options...);
  const auto images = detail::as_window_images(in, out);
  KERF_DETAIL_TRY(detail::check_radius<max_column_radius>(radius_y, "radius_y"));
  KERF_DETAIL_TRY(detail::check_radius<max_window_radius>(radius_x, "radius_x"));
  KERF_DETAIL_TRY(images.check(options...));
  using accumulated = accumulator_of<plain<decltype(*images.out.data)>, Options...>;
  const size_t band = band_width(images.in.rows, images.in.cols, static_cast<int>(radius_x), sizeof(accumulated));
  return detail::reduce_boxes<accumulated>(images, static_cast<int>(radius_y), static_cast<int>(radius_x), band,
                                           options...);
}

}  // namespace device
}  // namespace kerf
