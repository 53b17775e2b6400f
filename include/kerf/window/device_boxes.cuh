// A box is a window along the rows, and then one down the columns. The staged kernel does both at once if its tiles fit
// in shared memory. Otherwise the rows' results go through scratch, one band of the image at a time.
#pragma once

#include <kerf/runtime/scratch.cuh>
#include <kerf/window/device_launch.cuh>
#include <kerf/window/device_validation.cuh>

namespace kerf::detail {
namespace {

/// The part of an image whose boxes go through the scratch at once.
struct band_shape {
  size_t cols;
  size_t rows;  // of the output; the scratch also holds `radius_y` more on either side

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

/// The most scratch that a box takes on a device with this much L2. Large bands are faster, because each costs two
/// launches. A device with a small L2 is also slow, so smaller bands already hide the cost of their launches there.
inline size_t most_band_bytes(size_t l2_bytes) { return smaller(16 * l2_bytes, size_t{pool_kept_bytes}); }

/// The bands whose scratch holds no more than `room` accumulators. A caller's workspace gets the same bands, and so the
/// same bits.
inline band_shape plan_bands(size_t rows, size_t cols, window_reach down, window_reach along, size_t room) {
  // Each row of a band ends in a partial warp tile and a partial segment. At this width those are a small part of it.
  const size_t wanted_cols = larger<size_t>(1024, 4 * (size_t{along.before} + along.after));
  // The rows above and below a band are reduced twice. At this height they are half of it at most.
  const size_t halo = 2 * size_t{down.furthest()};
  const size_t least_rows = larger<size_t>(smaller(rows, (2 * halo) + warp_size), 1);
  const size_t widest = smaller(larger(room / larger<size_t>(rows, 1), wanted_cols), room / least_rows);
  const size_t band_cols = even_part(cols, larger<size_t>(widest, 1));
  const size_t tallest = larger(room / larger<size_t>(band_cols, 1), least_rows);
  return {band_cols, rows <= tallest ? rows : even_part(rows, tallest - halo)};
}

/// Which passes a box needs. A pass of radius 0 only converts to or from accumulators, so it is left out where
/// there is nothing to convert.
template <class A, class In, class Out, class... Options>
struct box_passes {
  static constexpr bool reads_accumulators = cuda::std::is_same_v<In, A> && !has_option<transform_option, Options...>;
  static constexpr bool writes_accumulators = cuda::std::is_same_v<A, Out>;
  bool only_rows;
  bool only_columns;

  box_passes(window_reach down, window_reach along)
      : only_rows(writes_accumulators && down.furthest() == 0),
        only_columns(reads_accumulators && along.furthest() == 0) {}

  [[nodiscard]] bool both() const { return !only_rows && !only_columns; }
};

/// For each band, reduces along the rows into accumulators, and then down the columns.
template <class Reduction, class In, class Out, class... Options>
status reduce_boxes_in_bands(window_images<In, Out> images, const Reduction& along, window_reach radius_y,
                             window_reach radius_x, band_shape band, const Options&... options) {
  using accumulator = typename Reduction::accumulator;
  const plane<const In> in = images.in;
  const plane<Out> out = images.out;
  const auto down = along.without_transform();
  launch_stream on_stream = detail::stream_of(options...);
  using passes_needed = box_passes<accumulator, In, Out, Options...>;
  const passes_needed needed(radius_y, radius_x);
  const size_t halo = radius_y.furthest();
  const auto passes = [&](byte* scratch) -> status {
    if (in.size() == 0) return {};
    if constexpr (passes_needed::writes_accumulators) {
      if (needed.only_rows) return detail::reduce_rows(in, out, 0, along, radius_x, on_stream);
    }
    if constexpr (passes_needed::reads_accumulators) {
      if (needed.only_columns) return detail::reduce_columns(in, out, 0, down, radius_y, on_stream);
    }
    for (size_t y = 0; y < in.rows; y += band.rows) {
      const size_t rows = smaller(band.rows, in.rows - y);
      const size_t above = smaller(halo, y);
      const size_t held = smaller(above + rows + halo, in.rows - (y - above));
      for (size_t x = 0; x < in.cols; x += band.cols) {
        const size_t cols = smaller(band.cols, in.cols - x);
        const plane<accumulator> row_results = {reinterpret_cast<accumulator*>(scratch), held, cols, band.cols, 1};
        KERF_DETAIL_TRY(detail::reduce_rows(in.from(y - above, 0).corner(held, in.cols), row_results, x, along,
                                            radius_x, on_stream));
        on_stream = on_stream.dependent();
        KERF_DETAIL_TRY(detail::reduce_columns(row_results.read_only(), out.from(y, x).corner(rows, cols), above, down,
                                               radius_y, on_stream));
      }
    }
    return {};
  };
  return detail::with_scratch(needed.both() ? band.accumulators(in.rows, radius_y) * sizeof(accumulator) : 0, passes,
                              options...);
}

/// Takes a box in one pass if its tiles fit in shared memory, and otherwise in bands.
template <class A, class In, class Out, class... Options>
status reduce_boxes(window_images<In, Out> images, window_reach radius_y, window_reach radius_x,
                    const Options&... options) {
  device_facts device;
  KERF_DETAIL_TRY(read_device(device));
  const band_shape band =
      plan_bands(images.in.rows, images.in.cols, radius_y, radius_x, most_band_bytes(device.l2_bytes) / sizeof(A));
  auto reduction = detail::make_window_reduction<A>(kerf::op(detail::operator_of<Out>(options...)), options...);
  staged_windows<true, decltype(reduction), In, Out> staged(images.in, images.out, 0, reduction, radius_x, radius_y);
  if (!box_passes<A, In, Out, Options...>(radius_y, radius_x).both() || images.in.size() == 0 || !staged.applies()) {
    return detail::reduce_boxes_in_bands(images, reduction, radius_y, radius_x, band, options...);
  }
  // One pass takes nothing from the pool. A workspace still has the size for bands, which does not depend on tuning.
  constexpr bool pooled = !has_option<workspace_option, Options...> && !has_option<workspace_size_option, Options...>;
  const auto pass = [&](byte* /*scratch*/) { return staged.launch(detail::stream_of(options...)); };
  return detail::with_scratch(pooled ? 0 : band.accumulators(images.in.rows, radius_y) * sizeof(A), pass, options...);
}

}  // namespace
}  // namespace kerf::detail
