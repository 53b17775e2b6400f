// Random histograms of ranges, images, rows, columns and channels. harness.cuh says how to run more of them.
#include <climits>
#include <cmath>

#include "harness.cuh"

namespace {

using namespace random_test;

struct shape {
  size_t rows;
  size_t cols;
  size_t bins;
};

/// The most bins that one block counts in shared memory. One cell in 32 is a gap.
size_t bins_in_block(size_t bytes_for_bin) {
  return (device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) / bytes_for_bin / 32 * 31) - 1;
}

template <size_t N>
shape draw_from(trial& t, const extent (&shapes)[N][3], bool by_rows) {
  for (;;) {
    const auto& chosen = t.one_of(shapes);
    const shape drawn = {t.size(chosen[0]), t.size(chosen[1]), std::max<size_t>(t.size(chosen[2]), 1)};
    // A bin costs much less time than a sample.
    if (t.affords((drawn.rows * drawn.cols) + ((by_rows ? drawn.rows : 1) * drawn.bins / 4))) return drawn;
  }
}

/// For one histogram of all the samples.
shape draw_shape(trial& t, size_t bytes_for_bin) {
  const size_t fit = bins_in_block(bytes_for_bin);
  const size_t multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  const extent one = exactly(1);
  const extent shapes[][3] = {
      {up_to(40), up_to(3000), up_to(3000)},
      {up_to(5000), up_to(5000), up_to(300)},
      {one, up_to(1 << 25), up_to(8192)},
      {one, up_to(1 << 16), up_to(1 << 22)},               // global atomics
      {one, around(multiprocessors << 14), up_to(4096)},   // a search for frequent bins
      {up_to(4), up_to(1 << 20), around(fit)},             // one slice of the bins
      {one, around(2 * fit), around(2 * fit)},             // as many samples as bins
      {one, around(10 * fit), around(7 * fit)},            // the most slices
      {one, around(1 << 21), around(8 * fit)},             // the fewest samples that are partitioned
      {one, exactly((1 << 21) + 77), around(16 * fit)},    // a partition, in cheap cases
      {around(1024), around(4096), up_to(1 << 24)},        // a partition of an image
      {one, around(size_t{1584} << 14), around(1 << 20)},  // one round of the partition
      {one, around(1 << 26), around(1 << 26)},             // the most bins that are partitioned
  };
  return draw_from(t, shapes, false);
}

/// For a histogram of each row.
shape draw_rows(trial& t, size_t sample_bytes, size_t bytes_for_bin) {
  const size_t fit = bins_in_block(bytes_for_bin);
  const size_t multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  const size_t short_row = sample_bytes == 1 ? 24'576 : 4096;
  const extent shapes[][3] = {
      {up_to(20'000), up_to(300), up_to(300)},
      {up_to(300), up_to(1 << 18), up_to(3000)},
      {up_to(40), around(short_row), up_to(3000)},                              // batches
      {around(multiprocessors), around(2 * short_row), around(short_row / 2)},  // batches, for few samples in a bin
      {around(multiprocessors / 8), up_to(1 << 20), up_to(300)},                // one wave of blocks
      {up_to(4), up_to(1 << 18), around(fit)},                                  // one slice of the bins
      {up_to(4), up_to(1 << 18), around(fit * 32 / 31)},                        // the most bins in a batch
      {exactly(2), around(10 * fit), around(7 * fit)},                          // the most slices with weights
      {exactly(2), around(20 * fit), around(16 * fit)},                         // and without
      {around(32), up_to(1 << 16), up_to(fit / 16)},                            // channels that are read together
      {around(200), around((64 << 20) / 200 / sample_bytes), around(32)},       // the most of those, in a large image
  };
  return draw_from(t, shapes, true);
}

/// Rows are often the channels of pixels.
geometry draw_strides_of_rows(dice& t, shape size) {
  if (size.rows == 0 || !t.one_in(3)) return t.input_strides(size.rows, size.cols);
  return {size.rows, size.cols, 1, size.rows + t.one_of({0, 0, 1})};
}

/// The serial loop. Sample (y, x) adds `weight(y, x)` to `bin(y, x)`, in its own row of the counts or in the only one.
template <class Count, class Bin, class Weight>
void serial_count(geometry samples, const buffer<Count>& counts, Bin bin, Weight weight) {
  for (size_t y = 0; y < samples.rows; ++y) {
    for (size_t x = 0; x < samples.cols; ++x) {
      const long long b = bin(y, x);
      if (b >= 0 && b < static_cast<long long>(counts.cols)) counts(counts.rows == 1 ? 0 : y, b) += weight(y, x);
    }
  }
}

template <class Count, class Bin>
void serial_count(geometry samples, const buffer<Count>& counts, Bin bin) {
  serial_count(samples, counts, bin, [](size_t, size_t) { return Count{1}; });
}

template <class Count>
void clear(const buffer<Count>& counts) {
  for (size_t y = 0; y < counts.rows; ++y) {
    for (size_t b = 0; b < counts.cols; ++b) counts(y, b) = 0;
  }
}

void image_of_ids(trial& t) {
  const shape size = draw_shape(t, sizeof(unsigned));
  const auto samples = t.input<int>("samples", t.input_strides(size.rows, size.cols));
  const auto counts = t.output<unsigned>("counts", size.bins);
  t.fill_with_bins(samples, size.bins);
  t.run([&](auto... more) { return kerf::device::histogram(samples.image(), counts.span(), more...); });
  clear(counts);
  serial_count(samples, counts, samples);
}

void chars_to_kept_counts(trial& t) {
  const shape size = draw_shape(t, sizeof(int));
  const auto samples = t.input<char>("samples", size.rows * size.cols);
  const auto counts = t.output<int>("counts", t.one_in(2) ? 256 : std::min<size_t>(size.bins, 1000));
  t.fill(samples, 0, 255);
  t.fill(counts, 0, 1 << 30);
  t.run(
      [&](auto... more) { return kerf::device::histogram(samples.span(), counts.span(), kerf::keep_counts, more...); });
  serial_count(samples, counts, [&](size_t, size_t i) { return static_cast<byte>(samples[i]); });
}

void floats_in_even_bins(trial& t) {
  const shape size = draw_shape(t, t.one_of({sizeof(unsigned), sizeof(unsigned) + sizeof(float)}));
  const auto bins = static_cast<long long>(size.bins);
  const long long lo = t.note("lo", t.one_in(2) ? 0 : t.between(-1000, 1000));
  const long long hi = t.note("hi", lo + static_cast<long long>(t.any_magnitude(2000)));
  const bool closed = t.note("closed", t.one_in(2));
  const auto samples = t.input<float>("samples", size.rows * size.cols);
  const auto counts = t.output<unsigned long long>("counts", size.bins);
  // Most samples are on an edge, or one float away from it.
  t.fill(samples, -2, bins + 1, [&](long long edge) {
    const auto on_edge =
        static_cast<float>(static_cast<double>((lo * bins) + (edge * (hi - lo))) / static_cast<double>(bins));
    if (t.one_in(64)) return t.one_of({NAN, INFINITY, -INFINITY, -0.F, 1e30F});
    return t.one_in(2) ? on_edge : std::nextafter(on_edge, t.one_of({INFINITY, -INFINITY}));
  });
  const kerf::even_bins open(static_cast<float>(lo), static_cast<float>(hi), size.bins);
  const auto binner = closed ? open.closed() : open;
  t.run([&](auto... more) { return kerf::device::histogram(samples.span(), binner, counts.span(), more...); });
  clear(counts);
  serial_count(samples, counts, [&](size_t, size_t i) -> long long {
    const double x = samples[i];
    if (closed && x == static_cast<double>(hi)) return bins - 1;
    if (std::isnan(x) || x < static_cast<double>(lo) || x >= static_cast<double>(hi)) return -1;
    // A float times a number below 2^29 is exact in a double.
    return (static_cast<long long>(std::floor(x * static_cast<double>(bins))) - (lo * bins)) / (hi - lo);
  });
}

void weighted_between_edges(trial& t) {
  const shape size = draw_shape(t, t.one_of({4, 8, 10}));
  const size_t count = std::min<size_t>(size.rows * size.cols, 1 << 23);
  const auto edges = t.input<float>("edges", size.bins + 1);
  const auto samples = t.input<int>("samples", count);
  const auto weights = t.input<float>("weights", count);
  const auto counts = t.output<float>("counts", size.bins);
  const auto range = static_cast<long long>(t.any_magnitude(INT_MAX - 1));
  const bool closed = t.note("closed", t.one_in(2));
  // The weights are whole multiples of one unit, and their sums are exact in any order. The second unit is subnormal.
  const float unit = t.note("subnormal", t.one_in(16)) ? 0x1p-140F : 0.25F;
  const auto most = static_cast<long long>((1 << 23) / std::max<size_t>(count, 1));
  t.fill(edges, -range, range);
  std::sort(edges.model, edges.model + edges.cols);
  t.fill(samples, -range - 1, range + 1);
  t.fill(weights, -most, most, [&](long long n) { return static_cast<float>(n) * unit; });
  const kerf::edge_bins open(edges.span());
  const auto binner = closed ? open.closed() : open;
  t.run([&](auto... more) {
    return kerf::device::histogram(samples.span(), binner, counts.span(), kerf::weights(weights.span()), more...);
  });
  clear(counts);
  const auto bin = [&](size_t, size_t i) -> long long {
    const double x = samples[i];
    if (closed && x == edges[size.bins]) return static_cast<long long>(size.bins) - 1;
    return std::upper_bound(edges.model, edges.model + edges.cols, x) - edges.model - 1;
  };
  serial_count(samples, counts, bin, weights);
}

/// A binner whose result is wider than any bin.
struct shifted {
  long long by;

  __host__ __device__ long long operator()(long long x) const { return x - by; }
};

void generated_with_binner(trial& t) {
  const shape size = draw_shape(t, sizeof(unsigned));
  const auto samples = t.input<long long>("samples", size.rows * size.cols);
  const auto counts = t.output<double>("counts", size.bins);
  const shifted binner = {t.note("shift", t.between(-3, 3))};
  t.fill(samples, 0, static_cast<long long>(size.bins),
         [&](long long n) { return t.one_in(16) ? n + (1LL << 32) : n; });
  t.run([&](auto... more) {
    return kerf::device::histogram(kerf::generate(samples.cols, read_from<long long>{samples.device}), binner,
                                   counts.span(), more...);
  });
  clear(counts);
  serial_count(samples, counts, [&](size_t, size_t i) { return binner(samples[i]); });
}

void generated_weights(trial& t) {
  const shape size = draw_shape(t, sizeof(long long));
  const auto samples = t.input<unsigned short>("samples", size.rows * size.cols);
  const auto weights = t.input<int>("weights", samples.cols);
  const auto counts = t.output<long long>("counts", size.bins);
  t.fill_with_bins(samples, size.bins);
  t.fill(weights, INT_MIN, INT_MAX);
  t.fill(counts, -(1LL << 40), 1LL << 40);
  t.run([&](auto... more) {
    return kerf::device::histogram(samples.span(), counts.span(), kerf::keep_counts,
                                   kerf::weights(kerf::generate(weights.cols, read_from<int>{weights.device})),
                                   more...);
  });
  serial_count(samples, counts, samples, weights);
}

void rows_of_bytes(trial& t) {
  const shape size = draw_rows(t, sizeof(byte), sizeof(unsigned));
  const auto samples = t.input<byte>("samples", draw_strides_of_rows(t, size));
  const auto counts = t.output<unsigned>("counts", t.strides(size.rows, size.bins));
  t.fill_with_bins(samples, std::min<size_t>(size.bins, 256));
  t.run([&](auto... more) { return kerf::device::histogram_rows(samples.image(), counts.image(), more...); });
  clear(counts);
  serial_count(samples, counts, samples);
}

void rows_to_kept_floats(trial& t) {
  const shape size = draw_rows(t, sizeof(int), sizeof(unsigned));
  const auto samples = t.input<int>("samples", draw_strides_of_rows(t, size));
  const auto counts = t.output<float>("counts", t.strides(size.rows, size.bins));
  t.fill_with_bins(samples, size.bins);
  t.fill(counts, 0, 1000);
  t.run([&](auto... more) {
    return kerf::device::histogram_rows(samples.image(), counts.image(), kerf::keep_counts, more...);
  });
  serial_count(samples, counts, samples);
}

void rows_with_double_weights(trial& t) {
  const shape size = draw_rows(t, sizeof(int), sizeof(double));
  const auto bins = static_cast<long long>(size.bins);
  const long long lo = t.note("lo", t.between(-1000, 1000));
  const long long width = t.note("width", static_cast<long long>(t.any_magnitude(1 << 30)));
  const auto samples = t.input<int>("samples", draw_strides_of_rows(t, size));
  const auto weights =
      t.input<double>("weights", t.one_in(2) ? geometry(samples) : t.input_strides(size.rows, size.cols));
  const auto counts = t.output<double>("counts", t.strides(size.rows, size.bins));
  t.fill(samples, lo - 1, lo + width);
  t.fill(weights, -(1 << 28), 1 << 28);  // whole numbers, whose sums are exact in any order
  const kerf::even_bins binner(static_cast<int>(lo), static_cast<int>(lo + width), size.bins);
  t.run([&](auto... more) {
    return kerf::device::histogram_rows(samples.image(), binner, counts.image(), kerf::weights(weights.image()),
                                        more...);
  });
  clear(counts);
  const auto bin = [&](size_t y, size_t x) { return samples(y, x) < lo ? -1 : (samples(y, x) - lo) * bins / width; };
  serial_count(samples, counts, bin, weights);
}

void rows_in_fixed_point(trial& t) {
  const shape size = draw_rows(t, sizeof(short), sizeof(long long));
  const auto samples = t.input<short>("samples", draw_strides_of_rows(t, size));
  const auto weights = t.input<float>("weights", t.input_strides(size.rows, size.cols));
  const auto counts = t.output<long long>("counts", t.strides(size.rows, size.bins));
  t.fill_with_bins(samples, size.bins);
  t.fill(weights, -1000, 1000, [](long long n) { return static_cast<float>(n) / 1000; });
  const kerf::fixed_point format(static_cast<double>(size.cols + 1));
  t.run([&](auto... more) {
    return kerf::device::histogram_rows(samples.image(), counts.image(), kerf::weights(weights.image(), format),
                                        more...);
  });
  clear(counts);
  serial_count(samples, counts, samples, [&](size_t y, size_t x) { return format.encode(weights(y, x)); });
}

}  // namespace

TEST_CASE("random histograms give what a serial loop gives") {
  run_round("histogram", {150},
            {{"histogram of an image of int", image_of_ids},
             {"histogram of char, with keep_counts", chars_to_kept_counts},
             {"histogram of float in even_bins, to 64-bit counts", floats_in_even_bins},
             {"histogram of int in edge_bins, with float weights", weighted_between_edges},
             {"histogram of generated long long with a binner, to double counts", generated_with_binner},
             {"histogram of unsigned short, with generated int weights and keep_counts", generated_weights},
             {"histogram_rows of bytes", rows_of_bytes},
             {"histogram_rows of int to float counts, with keep_counts", rows_to_kept_floats},
             {"histogram_rows of int in even_bins, with double weights", rows_with_double_weights},
             {"histogram_rows of short, with weights in fixed_point", rows_in_fixed_point}});
}
