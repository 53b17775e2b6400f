// The device-wide histograms: of ranges, images, rows and columns, with each binner and with weights.
// Built in 6 parts.
#include <cuda/std/bit>

#include "workload.cuh"

namespace {

using bench::count;
using survey::draws;

constexpr size_t gibibyte = size_t{1} << 30;
constexpr size_t quarter = gibibyte / 4;

shape range(size_t size, bench::l2 cache = bench::l2::warm) { return {1, size, size, 0, false, false, cache}; }

/// Hot ids have two values. Padded ones are rows of 32,768, whose second half is zeros.
data ids_of(size_t bins, pattern kind = pattern::uniform) {
  return {kind, kind == pattern::hot ? 1U : 32U << 10, 0, static_cast<double>(bins), bins};
}

std::string named(const std::string& samples, const data& values) {
  return samples + ", " + count(values.bins) + " bins" +
         (values.kind == pattern::uniform ? "" : std::string(", ") + pattern_names[static_cast<size_t>(values.kind)]);
}

template <int Piece, class T>
void add_ids(const std::string& samples, shape where, data values) {
  bench::row(named(samples, values), [&] { ids_in_image<Piece, T>("ids", where, values); });
}

template <int Piece, class T>
void add_reals(const std::string& samples, size_t bytes, data values) {
  bench::row(named(samples, values), [&] { even_reals<Piece, T>("reals", range(bytes / sizeof(T)), values); });
}

template <int Piece>
void measure_rgb() {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    constexpr int pixels = gibibyte / 3;
    using three = cuda::std::array<int, 3>;
    const auto with_cub = [](void* scratch, size_t& bytes, const byte* samples, unsigned* counts) {
      return cub::DeviceHistogram::MultiHistogramEven<3, 3>(
          scratch, bytes, samples, cuda::std::array<unsigned*, 3>{counts, counts + 256, counts + 512},
          three{257, 257, 257}, three{}, three{256, 256, 256}, int{pixels});
    };
    trial<byte>("RGB", {pixels, 3, 3, 0, true, true}, ids_of(256)).beside(with_cub).of_rows(itself{});
  }
}

const bench::table large("histogram", [] {
  for (const pattern kind : {pattern::uniform, pattern::constant, pattern::skewed}) {
    add_ids<0, byte>("u8", range(gibibyte), ids_of(256, kind));
    add_ids<2, int>("i32", range(quarter), ids_of(1024, kind));
  }
  for (const size_t bins : {65'536, 262'144, 1 << 22, 1 << 26}) add_ids<2, int>("i32", range(quarter), ids_of(bins));
  add_ids<1, unsigned short>("u16", range(gibibyte / 2), ids_of(65'536));
  for (const size_t bins : {256, 65'536})
    add_reals<3, float>("f32 in [0, 1)", gibibyte, {pattern::uniform, 1, 0, 1, bins});
  // The edges of this interval are no floats, so an estimate in float cannot decide near them.
  add_reals<3, float>("f32 in [0.1, 0.7)", gibibyte, {pattern::uniform, 1, 0.1, 0.7, 65'536});
  bench::row("RGB, 3 x 256 bins", measure_rgb<0>);
  add_ids<0, byte>("u8 at an odd address and pitch", {32'768, 32'768, 32'869, 37}, ids_of(256));
});

const bench::table small("small histogram", [] {
  constexpr auto cold = bench::l2::cold;
  add_ids<0, byte>("3,840 x 2,160 u8", range(size_t{3840} * 2160, cold), ids_of(256));
  add_ids<2, int>("10,240,000 i32", range(10'240'000, cold), ids_of(1024));
  for (const size_t size : {1 << 20, 1 << 22}) {
    for (const size_t bins : {1 << 18, 1 << 22}) add_ids<2, int>(count(size) + " i32", range(size, cold), ids_of(bins));
  }
});

void add_binners() {
  add_reals<3, float>("f32", quarter, {pattern::zeros, 1, -0.1, 0.1, 256});
  add_reals<3, float>("f32", quarter, {pattern::decimals, 1, 0.1, 9.9, 98});
  add_reals<4, double>("f64", quarter, {pattern::decimals, 1, 0.1, 9.9, 98});
  add_reals<4, __half>("f16", quarter, {pattern::uniform, 1, -0.1, 0.1, 256});
  const data seconds = ids_of(3600, pattern::on_edges);
  bench::row(named("timestamps", seconds), [&] { even_stamps<4>(range(quarter / 8), seconds, 1); });
  for (const size_t bins : {256, 50'000}) {
    for (const spacing kind : {spacing::logarithmic, spacing::quantiles}) {
      const data values = {kind == spacing::quantiles ? pattern::normal : pattern::uniform, 1, 0, 1, bins};
      bench::row(named(std::string("`edge_bins`, ") + spacing_names[static_cast<size_t>(kind)], values),
                 [&] { between_edges<5, float>("f32", range(quarter / 4), values, kind); });
    }
  }
}

void add_skewed_ids() {
  for (const pattern kind : {pattern::uniform, pattern::hot, pattern::sorted, pattern::padded}) {
    for (const size_t bins : {50'000, 1 << 22, 1 << 27}) add_ids<2, int>("i32", range(quarter / 4), ids_of(bins, kind));
    for (const size_t bins : {1024, 1 << 22}) {
      const data values = ids_of(bins, kind);
      bench::row(named("float weights", values), [&] { weighted_ids<1, float>("ids", range(quarter / 8), values); });
      bench::row(named("fixed-point weights", values),
                 [&] { weighted_ids<1, long long>("ids", range(quarter / 8), values); });
    }
  }
}

template <int Piece, class T>
void add_rows_and_columns(const std::string& type) {
  for (const size_t cols : {8, 33, 512}) {
    const shape where = {quarter / sizeof(T) / cols, cols, cols, 0, false, true};
    bench::row(named("rows of " + count(cols) + ' ' + type, ids_of(16)),
               [&] { each_row<Piece, T>("ids", where, ids_of(16)); });
  }
  for (const size_t cols : {33, 1024}) {
    const shape where = {quarter / sizeof(T) / cols, cols, cols, 0, true, true};
    bench::row(named(count(cols) + " columns of " + type, ids_of(256)),
               [&] { each_row<Piece, T>("ids", where, ids_of(256)); });
  }
}

const bench::table hard("hard histogram", [] {
  add_binners();
  add_skewed_ids();
  add_rows_and_columns<2, int>("i32");
  add_rows_and_columns<0, byte>("u8");
});

// The survey

size_t draw_skip(draws& draw) { return draw.chance(0.7) ? 0 : draw.between(1, 15); }

/// Half the sizes are powers of two, as people's often are.
size_t draw_size(draws& draw, size_t low, size_t high) {
  const size_t size = draw.log_between(low, high);
  return draw.chance(0.5) ? size : std::max(low, cuda::std::bit_floor(size));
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
void ids_of_any_type(draws& draw, DrawShape draw_shape) {
  const size_t each = draw.pick<size_t>({1, 2, 4, 4, 8});
  const shape where = draw_shape(each);
  const data values = draw_ids(draw, size_t{1} << std::min<size_t>(8 * each, 27));
  if (each == 1) ids_in_image<0, byte>("u8", where, values);
  if (each == 2) ids_in_image<1, unsigned short>("u16", where, values);
  if (each == 4) ids_in_image<2, int>("i32", where, values);
  if (each == 8) ids_in_image<5, long long>("i64", where, values);
}

void ids(draws& draw) {
  ids_of_any_type(draw, [&](size_t each) { return draw_range(draw, each); });
}

void images(draws& draw) {
  ids_of_any_type(draw, [&](size_t each) {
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

void even(draws& draw) {
  const size_t kind = draw.between(0, 6);
  const bool closed = draw.chance(0.3);
  const shape where = draw_range(draw, kind < 3 ? 4 : kind < 6 ? 8 : 2);
  if (kind < 3) even_reals<3, float>("f32", where, draw_reals(draw, 1 << 17), closed);
  if (kind == 3 || kind == 4) even_reals<4, double>("f64", where, draw_reals(draw, 1 << 17), closed);
  if (kind == 6) even_reals<4, __half>("f16", where, draw_reals(draw, 1 << 10), closed);
  if (kind != 5) return;
  data values = draw_ids(draw, 1 << 17);
  if (draw.chance(0.5)) values.kind = pattern::on_edges;
  even_stamps<4>(where, values, draw.pick({1, 60, 3600}));
}

void edges(draws& draw) {
  const auto kind = static_cast<spacing>(draw.between(0, 3));
  const data values = draw_reals(draw, 1 << 16);
  if (draw.chance(0.3)) {
    between_edges<5, double>("f64", draw_range(draw, 8), values, kind);
  } else {
    between_edges<5, float>("f32", draw_range(draw, 4), values, kind);
  }
}

void weights(draws& draw) {
  const shape where = draw_range(draw, 8);
  const data values = draw_ids(draw, 1 << 24);
  if (draw.chance(0.6)) {
    weighted_ids<1, float>("float", where, values);
  } else {
    weighted_ids<1, long long>("fixed point", where, values);
  }
}

void draw_rows(draws& draw, bool turned) {
  constexpr size_t most_counts = size_t{1} << 28;
  const size_t kind = draw.between(0, 3);
  shape where = draw_image(draw, kind == 0 ? 1 : kind == 3 ? 8 : 4, 0.3);
  where.by_rows = true;
  where.turned = turned;
  const size_t most_bins = std::clamp<size_t>(most_counts / where.histograms(), 2, kind == 0 ? 256 : 4096);
  if (kind == 0) each_row<0, byte>("u8", where, draw_ids(draw, most_bins));
  if (kind == 1) each_row<2, int>("i32", where, draw_ids(draw, most_bins));
  if (kind == 3) each_row<3, int, float>("float weights", where, draw_ids(draw, most_bins));
  if (kind != 2) return;
  const data values = draw_reals(draw, most_bins);
  each_row<3, float>("f32", where, values, bins_of(values));
}

#if BENCH_HAS_PIECE(0)

/// The bin of a pair of ids, from the two halves of an array.
struct pair_of_ids {
  const int* ids;
  size_t size;
  int side;

  __device__ int operator()(size_t i) const { return (ids[i] * side) + ids[size + i]; }
  __device__ int operator[](size_t i) const { return (*this)(i); }
};

void generated(draws& draw) {
  const shape where = draw_range(draw, 4);
  data values = draw_ids(draw, 1 << 10);
  const auto side = static_cast<int>(values.bins);
  values.bins *= values.bins;
  const size_t size = where.cols / 2;
  trial<int>("pairs of i32", where, values).of_generated(size, [=](const int* first) {
    return pair_of_ids{first, size, side};
  });
}

const bench::table drawn_pairs("survey", [] { survey::add("histogram, generate", 1, generated); });

#endif

const bench::table drawn("survey", [] {
  survey::add("histogram, even_bins", 9, even);
  survey::add("histogram, ids", 8, ids);
  survey::add("histogram, rows", 6, [](draws& draw) { draw_rows(draw, false); });
  survey::add("histogram, weights", 5, weights);
  survey::add("histogram, columns", 4, [](draws& draw) { draw_rows(draw, true); });
  survey::add("histogram, edge_bins", 3, edges);
  survey::add("histogram, images", 2, images);
});

}  // namespace
