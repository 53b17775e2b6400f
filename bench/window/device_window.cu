// Windows along rows and over boxes, of many types and strides, and a user's kernel with a block_window.
// Built in 4 parts.
#include <kerf/block/block_window.cuh>
#include <kerf/device/launch.cuh>

#include "workload.cuh"

namespace {

using bench::count;
using survey::draws;

using floats = sum_of<float>;
using floats_in_double = sum_of<float, double>;
using halves = sum_of<__half, float>;
using bytes = sum_of<unsigned char>;
using byte_maximum = maximum_of<unsigned char>;

constexpr size_t side = 8192;
constexpr placing by_columns = {true};

/// An image of 256 MiB, with the border skipped.
template <int Piece, class Kind, bool Box>
void add(const char* kind, int radius, const std::string& more = "", size_t cols = side, placing in = {},
         placing out = {}) {
  const size_t rows = (size_t{256} << 20) / sizeof(typename Kind::item) / cols;
  const sides reach = {radius, radius};
  bench::row(kind + (", radius " + count(radius)) + (cols == side ? "" : ", " + count(cols) + " wide") + more,
             [&] { measure<Piece, Kind, Box>(kind, {rows, cols, Box ? reach : sides{}, reach, rule::skip, in, out}); });
}

const bench::table along_rows("window_rows", [] {
  for (const int radius : {1, 8, 70, 256, 510, 2048}) add<0, floats, false>("f32", radius);
  for (const size_t cols : {3, 8, 17, 100, 1025}) add<0, floats, false>("f32", 8, "", cols);
  add<0, floats, false>("f32", 8, ", odd address", side, {false, 1, 1}, {false, 3, 2});
  add<0, floats, false>("f32", 70, ", transposed input", side, by_columns);
  for (const int radius : {70, 256, 512}) {
    add<0, floats, false>("f32", radius, ", column-major", side, by_columns, by_columns);
  }
  for (const int radius : {70, 512}) add<3, floats_in_double, false>("f32 in double", radius);
  add<2, halves, false>("f16", 8);
  for (const int radius : {1, 8, 70}) add<3, bytes, false>("u8", radius);
  add<3, bytes, false>("u8", 8, "", 17);
  add<1, byte_maximum, false>("u8 maximum", 8);
  bench::row("f32, radius 70, 1,024 x 512",
             [] { measure<0, floats, false>("f32", {1024, 512, {}, {70, 70}, rule::clamp, {}, {}}); });
});

const bench::table over_boxes("window_box", [] {
  for (const int radius : {1, 4, 8, 16, 70, 500}) add<0, floats, true>("f32", radius);
  add<0, floats, true>("f32", 8, ", column-major", side, by_columns, by_columns);
  for (const int radius : {1, 8}) add<1, byte_maximum, true>("u8 maximum", radius);
});

#if BENCH_HAS_PIECE(2)

__host__ __device__ auto plan(int radius) { return kerf::array<float>(kerf::window_cells<float>(radius)); }

__global__ void row_in_each_block(kerf::image_view<const float> in, kerf::image_view<float> out, int radius) {
  kerf::block_window window(plan(radius).carve(), radius, kerf::synced);
  window.reduce_range(kerf::row(in, blockIdx.x), kerf::row(out, blockIdx.x), kerf::synced);
}

void measure_block_window(unsigned threads, int radius) {
  const auto in = placing{}.take<float>(side, side);
  const auto out = placing{}.take<float>(side, side);
  const auto expected = placing{}.take<float>(side, side);
  bench::fill(cuda::std::span(in.data_handle(), in.size()), random_item<floats>{});
  bench::ours(bench::time_us(
      [&] { return kerf::launch(row_in_each_block, side, threads, plan(radius), nullptr, in, out, radius); }));
  direct<floats>(in, expected, {}, {radius, radius}, rule::skip);
  bench::check_each(out.size(), same_bytes<float>{out, expected});
  bench::limit(in.size() * sizeof(float), out.size() * sizeof(float));
}

const bench::table in_blocks("block_window", [] {
  for (const unsigned threads : {128U, 256U}) {
    bench::row("f32, radius 70, " + count(threads) + " threads", [&] { measure_block_window(threads, 70); });
  }
});

#endif

// The survey

/// Most windows are centred, and most others trail.
sides draw_sides(draws& draw, size_t most) {
  const auto distance = [&] { return static_cast<int>(draw.log_between(1, most)); };
  const int before = distance();
  if (draw.chance(0.7)) return {before, before};
  return {before, draw.chance(0.6) ? 0 : distance()};
}

placing draw_placing(draws& draw, bool column_major, size_t length) {
  // A gap is short beside its row, since the limit counts only the items.
  const size_t gap = length >= 16 && draw.chance(0.3) ? draw.log_between(1, std::min<size_t>(length / 16, 64)) : 0;
  return {column_major, draw.chance(0.4) ? draw.between(1, 15) : 0, gap};
}

enum class shape : unsigned char { range, rows, box };

template <int Piece, class Kind, shape Shape>
void run(const char* kind, draws& draw) {
  const size_t items = draw.input_bytes() / sizeof(typename Kind::item);
  const size_t cols = Shape == shape::range ? items : draw.log_between(1, 1 << 16);
  workload work = {items / cols, cols, {}, {}, rule::skip, {}, {}};
  // A window may be longer than its line, but few are far longer.
  work.along = draw_sides(draw, std::min<size_t>(cols, Shape == shape::box ? 256 : 2048));
  if (Shape == shape::box) work.down = draw_sides(draw, 256);
  work.border = draw.pick({rule::skip, rule::clamp, rule::mirror});
  const bool in_columns = Shape != shape::range && draw.chance(0.25);
  const bool out_columns = Shape != shape::range && in_columns != draw.chance(0.15);
  work.in = draw_placing(draw, in_columns, in_columns ? work.rows : cols);
  work.out = draw_placing(draw, out_columns, out_columns ? work.rows : cols);
  measure<Piece, Kind, Shape == shape::box>(kind, work);
}

template <shape Shape>
void run_any(draws& draw) {
  const size_t kind = draw.between(0, Shape == shape::box ? 3 : 7);
  if (kind < 2) run<0, floats, Shape>("f32 sum", draw);
  if (kind == 2) run<1, byte_maximum, Shape>("u8 maximum", draw);
  if constexpr (Shape != shape::box) {
    if (kind == 4) run<3, bytes, Shape>("u8 sum", draw);
    if (kind == 5) run<1, maximum_of<int>, Shape>("i32 maximum", draw);
    if (kind == 6) run<3, sum_of<double>, Shape>("f64 sum", draw);
    if (kind == 7) run<2, join_summaries, Shape>("6-byte struct", draw);
  }
  if (kind == 3) run<2, halves, Shape>("f16 sum", draw);
}

const bench::table drawn("survey", [] {
  survey::add("window of a range", 2, run_any<shape::range>);
  survey::add("window of rows", 11, run_any<shape::rows>);
  survey::add("window of boxes", 5, run_any<shape::box>);
});

}  // namespace
