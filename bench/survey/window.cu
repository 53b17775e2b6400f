// The survey's windows: of ranges, of rows and of boxes.
#include "../window/workload.cuh"

namespace windows {
namespace {

using survey::draws;

/// Most windows are centred, and most others trail.
sides draw_sides(draws& draw, size_t most) {
  const auto side = [&] { return static_cast<int>(draw.log_between(1, most)); };
  const int before = side();
  if (draw.chance(0.7)) return {before, before};
  return {before, draw.chance(0.6) ? 0 : side()};
}

placing draw_placing(draws& draw, bool column_major, size_t length) {
  // A gap is short beside its row, since the limit counts only the items.
  const size_t gap = length >= 16 && draw.chance(0.3) ? draw.log_between(1, std::min<size_t>(length / 16, 64)) : 0;
  return {column_major, draw.chance(0.4) ? draw.between(1, 15) : 0, gap};
}

enum class shape : unsigned char { range, rows, box };

template <class Kind, shape Shape>
result run(const char* kind, draws& draw, arena& memory) {
  const size_t items = draw.input_bytes() / sizeof(typename Kind::item);
  const size_t cols = Shape == shape::range ? items : draw.log_between(1, 1 << 16);
  workload work = {items / cols, cols};
  // A window may be longer than its line, but few are far longer.
  work.along = draw_sides(draw, std::min<size_t>(cols, Shape == shape::box ? 256 : 2048));
  if (Shape == shape::box) work.down = draw_sides(draw, 256);
  work.border = draw.pick({rule::skip, rule::clamp, rule::mirror});
  const bool in_columns = Shape != shape::range && draw.chance(0.25);
  const bool out_columns = Shape != shape::range && in_columns != draw.chance(0.15);
  work.in = draw_placing(draw, in_columns, in_columns ? work.rows : cols);
  work.out = draw_placing(draw, out_columns, out_columns ? work.rows : cols);
  return measure<Kind, Shape == shape::box>(kind, work, memory);
}

template <shape Shape>
result run_any(draws& draw, arena& memory) {
  const size_t kind = draw.between(0, Shape == shape::box ? 3 : 7);
  if (kind < 2) return run<sum_of<float>, Shape>("f32 sum", draw, memory);
  if (kind == 2) return run<maximum_of<unsigned char>, Shape>("u8 maximum", draw, memory);
  if constexpr (Shape != shape::box) {
    if (kind == 4) return run<sum_of<unsigned char>, Shape>("u8 sum", draw, memory);
    if (kind == 5) return run<maximum_of<int>, Shape>("i32 maximum", draw, memory);
    if (kind == 6) return run<sum_of<double>, Shape>("f64 sum", draw, memory);
    if (kind == 7) return run<join_summaries, Shape>("6-byte struct", draw, memory);
  }
  return run<sum_of<__half, float>, Shape>("f16 sum", draw, memory);
}

const survey::family ranges("window of a range", 2, run_any<shape::range>);
const survey::family rows("window of rows", 11, run_any<shape::rows>);
const survey::family boxes("window of boxes", 5, run_any<shape::box>);

}  // namespace
}  // namespace windows
