// The survey's histograms: of ranges, images, rows and columns, with each binner and with weights.
#include "../histogram/trial.cuh"

namespace trials {
namespace {

using survey::draws;

size_t draw_skip(draws& draw) { return draw.chance(0.7) ? 0 : draw.between(1, 15); }

/// Half the sizes are powers of two, as people's often are.
size_t draw_size(draws& draw, size_t low, size_t high) {
  const size_t size = draw.log_between(low, high);
  return draw.chance(0.5) ? size : std::max(low, size_t{1} << static_cast<int>(std::log2(size)));
}

shape draw_range(draws& draw, size_t each) {
  const size_t size = draw.input_bytes() / each;
  return {1, size, size, draw_skip(draw)};
}

shape draw_image(draws& draw, size_t each, double pitched) {
  const size_t cols = draw_size(draw, 1, 1 << 16);
  const size_t pitch = cols + (draw.chance(pitched) ? draw.log_between(1, cols) : 0);
  return {draw.input_bytes() / each / cols, cols, pitch, draw_skip(draw)};
}

data draw_data(draws& draw, double lo, double hi, size_t bins, bool real) {
  const auto kind =
      static_cast<pattern>(draw.between(0, static_cast<size_t>(real ? pattern::on_edges : pattern::zeros)));
  return {kind, draw_size(draw, 2, 1 << 16), lo, hi, bins};
}

data draw_ids(draws& draw, size_t most_bins) {
  const size_t bins = draw_size(draw, 2, most_bins);
  return draw_data(draw, 0, static_cast<double>(bins), bins, false);
}

/// `draw_shape(sample size)` says where the samples lie.
template <class DrawShape>
result ids_of_any_type(draws& draw, arena& memory, DrawShape draw_shape) {
  const size_t each = draw.pick<size_t>({1, 2, 4, 4, 8});
  const shape where = draw_shape(each);
  const data values = draw_ids(draw, size_t{1} << std::min<size_t>(8 * each, 27));
  if (each == 1) return ids_in_image<byte>(memory, "u8", where, values);
  if (each == 2) return ids_in_image<unsigned short>(memory, "u16", where, values);
  if (each == 4) return ids_in_image<int>(memory, "i32", where, values);
  return ids_in_image<long long>(memory, "i64", where, values);
}

result ids(draws& draw, arena& memory) {
  return ids_of_any_type(draw, memory, [&](size_t each) { return draw_range(draw, each); });
}

result images(draws& draw, arena& memory) {
  return ids_of_any_type(draw, memory, [&](size_t each) {
    shape where = draw_image(draw, each, 0.8);
    where.turned = draw.chance(0.4);
    return where;
  });
}

/// Bounds as people write them, and often a whole number of hundredths in each bin.
data draw_reals(draws& draw, size_t most_bins) {
  const double lo = draw.pick({0.0, -0.1, 0.1, -1.0, -3.3});
  const size_t bins = draw_size(draw, 2, most_bins);
  const double hundredths = std::rint((lo * 100) + static_cast<double>(bins * draw.pick<size_t>({1, 5, 10})));
  return draw_data(draw, lo, draw.pick({lo < 0 ? -lo : 1.0, 9.9, hundredths / 100}), bins, true);
}

result even(draws& draw, arena& memory) {
  const size_t kind = draw.between(0, 6);
  const bool closed = draw.chance(0.3);
  const shape where = draw_range(draw, kind < 3 ? 4 : kind < 6 ? 8 : 2);
  if (kind < 3) return even_reals<float>(memory, "f32", where, draw_reals(draw, 1 << 17), closed);
  if (kind < 5) return even_reals<double>(memory, "f64", where, draw_reals(draw, 1 << 17), closed);
  if (kind == 6) return even_reals<__half>(memory, "f16", where, draw_reals(draw, 1 << 10), closed);
  data values = draw_ids(draw, 1 << 17);
  if (draw.chance(0.5)) values.kind = pattern::on_edges;
  return even_stamps(memory, where, values, draw.pick({1, 60, 3600}));
}

result edges(draws& draw, arena& memory) {
  const auto kind = static_cast<spacing>(draw.between(0, 3));
  const data values = draw_reals(draw, 1 << 16);
  if (draw.chance(0.3)) return between_edges<double>(memory, "f64", draw_range(draw, 8), values, kind);
  return between_edges<float>(memory, "f32", draw_range(draw, 4), values, kind);
}

result weights(draws& draw, arena& memory) {
  const shape where = draw_range(draw, 8);
  const data values = draw_ids(draw, 1 << 24);
  if (draw.chance(0.6)) return trial<int, float>(memory, "float", where, values).of_range(itself{});
  return trial<int, long long>(memory, "fixed point", where, values).of_range(itself{});
}

result each_row(draws& draw, arena& memory, bool turned) {
  constexpr size_t most_counts = size_t{1} << 28;
  const size_t kind = draw.between(0, 3);
  shape where = draw_image(draw, kind == 0 ? 1 : kind == 3 ? 8 : 4, 0.3);
  where.by_rows = true;
  where.turned = turned;
  const size_t most_bins = std::clamp<size_t>(most_counts / where.histograms(), 2, kind == 0 ? 256 : 4096);
  if (kind == 0) return trial<byte>(memory, "u8", where, draw_ids(draw, most_bins)).of_rows(itself{});
  if (kind == 1) return trial<int>(memory, "i32", where, draw_ids(draw, most_bins)).of_rows(itself{});
  if (kind == 3) return trial<int, float>(memory, "float weights", where, draw_ids(draw, most_bins)).of_rows(itself{});
  const data values = draw_reals(draw, most_bins);
  return trial<float>(memory, "f32", where, values).of_rows(bins_of(values));
}

/// The bin of a pair of ids, from the two halves of an array.
struct pair_of_ids {
  const int* ids;
  size_t size;
  int side;

  __device__ int operator()(size_t i) const { return (ids[i] * side) + ids[size + i]; }
  __device__ int operator[](size_t i) const { return (*this)(i); }
};

result generated(draws& draw, arena& memory) {
  const shape where = draw_range(draw, 4);
  data values = draw_ids(draw, 1 << 10);
  const auto side = static_cast<int>(values.bins);
  values.bins *= values.bins;
  const size_t size = where.cols / 2;
  return trial<int>(memory, "pairs of i32", where, values).of_generated(size, [=](const int* first) {
    return pair_of_ids{first, size, side};
  });
}

result rows(draws& draw, arena& memory) { return each_row(draw, memory, false); }
result columns(draws& draw, arena& memory) { return each_row(draw, memory, true); }

const survey::family families[] = {{"histogram, even_bins", 9, even},  {"histogram, ids", 8, ids},
                                   {"histogram, rows", 6, rows},       {"histogram, weights", 5, weights},
                                   {"histogram, columns", 4, columns}, {"histogram, edge_bins", 3, edges},
                                   {"histogram, images", 2, images},   {"histogram, generate", 1, generated}};

}  // namespace
}  // namespace trials
