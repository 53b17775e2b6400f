// The survey's histograms: of ranges, images, rows and columns, with each binner and with weights.
//
// The plain kernel makes one global atomic for each sample, and its counts are the reference.
#include <cuda_fp16.h>

#include <cub/device/device_histogram.cuh>
#include <type_traits>

#include "survey.cuh"

namespace {

using bench::check;
using cuda::std::span;
using survey::arena;
using survey::draws;
using survey::result;
using byte = unsigned char;

constexpr size_t shared_bytes = 56'000 * sizeof(unsigned);

enum class pattern : byte { uniform, normal, skewed, sorted, periodic, hot, padded, zeros, nans, decimals, on_edges };
constexpr const char* pattern_names[] = {"uniform", "normal", "skewed", "sorted",   "periodic", "hot",
                                         "padded",  "zeros",  "NaNs",   "decimals", "on edges"};

/// Samples from `lo` up to `hi`.
struct data {
  pattern kind;
  size_t period;  // of periodic and padded samples; hot ones have up to 16 values
  double lo;
  double hi;
  size_t bins;
  size_t size = 0;

  [[nodiscard]] __device__ double place(size_t i) const {
    const double unit = bench::random_bits(i) * 0x1p-32;
    if (kind == pattern::normal) return (unit + bench::random_unit(i + size) + bench::random_unit(i + (2 * size))) / 3;
    if (kind == pattern::skewed) return (pow(bins + 1.0, unit) - 1) / bins;  // Zipf's law
    if (kind == pattern::sorted) return static_cast<double>(i) / size;
    if (kind == pattern::periodic) return static_cast<double>(i % period) / period;
    if (kind == pattern::hot && unit < 0.9) return bench::random_unit(bench::random_bits(i + size) % (1 + period % 16));
    if (kind == pattern::on_edges) return floor(unit * bins) / bins;
    return bench::random_unit(i + size) + (unit * 0x1p-24);
  }

  [[nodiscard]] __device__ double operator()(size_t i) const {
    const bool half = bench::random_bits(i + (3 * size)) % 2 == 0;
    if ((kind == pattern::zeros && half) || (kind == pattern::padded && i % period >= period / 2)) return 0;
    if (kind == pattern::nans && half) return NAN;
    const double value = lo + ((hi - lo) * place(i));
    return kind == pattern::decimals ? rint(value * 100) / 100 : value;
  }
};

template <class T>
struct make_sample {
  data values;
  long long origin;  // of integers, which may be too large for a double

  __device__ T operator()(size_t i) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(origin + static_cast<long long>(values(i) + (values.kind == pattern::on_edges ? 0.5 : 0)));
    } else {
      return static_cast<T>(values(i));
    }
  }
};

/// Small whole numbers of both signs, whose float sums are exact in any order.
struct make_weight {
  __device__ float operator()(size_t i) const { return (static_cast<float>(bench::random_bits(~i) % 8) * 2) - 7; }
};

/// How the samples lie in memory. If `turned`, the call gets the transposed view.
struct shape {
  size_t rows;
  size_t cols;
  size_t pitch;
  size_t skip;
  bool turned = false;
  bool by_rows = false;

  [[nodiscard]] size_t histograms() const { return !by_rows ? 1 : turned ? cols : rows; }

  template <class T>
  [[nodiscard]] kerf::image_view<const T> view(const T* first) const {
    const auto image = kerf::image(first, rows, cols, pitch);
    return turned ? kerf::transposed(image) : image;
  }

  /// Memory is read in sectors of 32 bytes.
  [[nodiscard]] size_t bytes(size_t each) const { return rows * std::min(pitch * each, ((cols - 1) * each) + 32); }

  [[nodiscard]] std::string name() const {
    return std::to_string(rows) + " x " + std::to_string(cols) + (pitch == cols ? "" : " pitch " + std::to_string(pitch)) +
           (skip == 0 ? "" : " at " + std::to_string(skip)) + (turned ? " transposed" : "");
  }
};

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
  const auto kind = static_cast<pattern>(draw.between(0, static_cast<size_t>(real ? pattern::on_edges : pattern::zeros)));
  return {kind, draw_size(draw, 2, 1 << 16), lo, hi, bins};
}

struct itself {
  template <class T>
  __device__ T operator()(T x) const {
    return x;
  }
};

/// What a sample adds: 1, a float, or a float in fixed point.
template <class Count>
struct amount {
  const float* weights;
  kerf::fixed_point format{0x1p32};

  __device__ auto operator()([[maybe_unused]] size_t at) const {
    if constexpr (std::is_same_v<Count, unsigned>) {
      return 1U;
    } else if constexpr (std::is_same_v<Count, float>) {
      return weights[at];
    } else {
      return static_cast<unsigned long long>(format.encode(weights[at]));
    }
  }
};

template <class Samples, class Binner, class Count>
__global__ void count_plainly(Samples samples, shape where, Binner binner, amount<Count> weigh, Count* counts,
                              size_t bins) {
  const auto size = static_cast<unsigned>(where.rows * where.cols);
  const auto cols = static_cast<unsigned>(where.cols);
  for (unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x; i < size; i += gridDim.x * blockDim.x) {
    const size_t at = (i / cols * where.pitch) + (i % cols);
    const size_t histogram = !where.by_rows ? 0 : where.turned ? i % cols : i / cols;
    const auto bin = static_cast<size_t>(binner(samples[at]));
    if (bin < bins) atomicAdd(reinterpret_cast<decltype(weigh(0))*>(counts + (histogram * bins) + bin), weigh(at));
  }
}

/// One workload, from its samples to its result.
template <class T, class Count = unsigned>
class trial {
 public:
  trial(arena& memory, const std::string& name, shape where, data values, long long origin = 0)
      : memory_(memory),
        where_(where),
        bins_(values.bins),
        samples_(memory.take<T>(where.rows * where.pitch, where.skip)),
        counts_(memory.take<Count>(where.histograms() * bins_)) {
    values.size = samples_.size();
    bench::fill(samples_, make_sample<T>{values, origin});
    if constexpr (weighted) {
      weights_ = memory.take<float>(samples_.size(), where.skip);
      bench::fill(weights_, make_weight{});
    }
    result_.name = name + ", " + where.name() + ", " + std::to_string(bins_) + " bins, " +
                   pattern_names[static_cast<size_t>(values.kind)] + ' ' + std::to_string(values.period);
    result_.bytes_read = where.bytes(sizeof(T)) + (weighted ? where.bytes(sizeof(float)) : 0);
    result_.bytes_written = counts_.size_bytes();
    // Columns share a block's memory with the others of a sector.
    const size_t together = where.by_rows && where.turned ? std::min(where.cols, 32 / sizeof(T)) : 1;
    result_.memory_bound = together * bins_ * sizeof(Count) <= shared_bytes;
  }

  template <class Binner>
  result of_range(Binner binner) {
    return measure(samples_.data(), binner,
                   [&] { return with_weights(weights_, [&](auto... w) { return kerf::device::histogram(samples_, binner, counts_, w...); }); });
  }

  template <class Binner>
  result of_image(Binner binner) {
    return measure(samples_.data(), binner, [&] { return kerf::device::histogram(where_.view(samples_.data()), binner, counts_); });
  }

  template <class Binner>
  result of_rows(Binner binner) {
    const auto counts = kerf::image(counts_.data(), where_.histograms(), bins_);
    return measure(samples_.data(), binner, [&] {
      return with_weights(where_.view(weights_.data()), [&](auto... w) {
        return kerf::device::histogram_rows(where_.view(samples_.data()), binner, counts, w...);
      });
    });
  }

  /// `make(samples)` gives what `kerf::generate` takes.
  template <class Make>
  result of_generated(size_t size, Make make) {
    where_ = {1, size, size, 0};
    const auto function = make(samples_.data());
    return measure(function, itself{}, [&] { return kerf::device::histogram(kerf::generate(size, function), counts_); });
  }

  /// `levels` are CUB's lower and upper level, or its edges. Its counts are not checked, as it rounds its edges.
  template <class... Levels>
  trial& beside_cub(Levels... levels) {
    constexpr size_t most_bins = 1 << 20;  // it keeps a copy of them for each block
    if (bins_ > most_bins) return *this;
    size_t bytes = 0;
    const auto call = [&](void* scratch) {
      const auto run = [&](auto function) {
        return function(scratch, bytes, samples_.data(), counts_.data(), static_cast<int>(bins_ + 1), levels...,
                        static_cast<int>(where_.cols), static_cast<int>(where_.rows), where_.pitch * sizeof(T));
      };
      if constexpr (sizeof...(levels) == 2) {
        return run([](auto&&... all) { return cub::DeviceHistogram::HistogramEven(all...); });
      } else {
        return run([](auto&&... all) { return cub::DeviceHistogram::HistogramRange(all...); });
      }
    };
    if (call(nullptr) != cudaSuccess) return *this;  // it refuses some wide intervals
    char* const scratch = memory_.take<char>(bytes).data();
    result_.cub_us = survey::time_us([&] { check(call(scratch)); });
    check(cudaMemset(counts_.data(), 0xa5, counts_.size_bytes()));
    return *this;
  }

 private:
  static constexpr bool weighted = !std::is_same_v<Count, unsigned>;

  template <class Weights, class Call>
  static kerf::status with_weights([[maybe_unused]] const Weights& weights, Call call) {
    if constexpr (!weighted) {
      return call();
    } else if constexpr (std::is_same_v<Count, float>) {
      return call(kerf::weights(weights));
    } else {
      return call(kerf::weights(weights, amount<Count>{}.format));
    }
  }

  template <class Samples, class Binner, class Call>
  result measure(Samples samples, Binner binner, Call call) {
    const auto expected = memory_.take<Count>(counts_.size());
    const auto plain = [&] {
      check(cudaMemsetAsync(expected.data(), 0, expected.size_bytes()));
      count_plainly<<<4096, 256>>>(samples, where_, binner, amount<Count>{weights_.data()}, expected.data(), bins_);
    };
    result_.kerf_us = survey::time_us([&] { check(call()); });
    result_.plain_us = bench::once_us(plain);
    if (result_.plain_us < (3 * result_.kerf_us) + 1000) result_.plain_us = survey::time_us(plain);
    bench::check_equal(counts_.data(), expected.data(), counts_.size(), result_.name);
    return result_;
  }

  arena& memory_;
  shape where_;
  size_t bins_;
  span<T> samples_;
  span<float> weights_;
  span<Count> counts_;
  result result_;
};

data draw_ids(draws& draw, size_t most_bins) {
  const size_t bins = draw_size(draw, 2, most_bins);
  return draw_data(draw, 0, static_cast<double>(bins), bins, false);
}

template <class T>
result ids_in_image(arena& memory, const char* name, shape where, data values) {
  return trial<T>(memory, name, where, values).beside_cub(0, static_cast<int>(values.bins)).of_image(itself{});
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

kerf::even_bins<double> bins_of(const data& values) { return {values.lo, values.hi, values.bins}; }

template <class T>
result even_reals(arena& memory, const std::string& name, shape where, data values, bool closed) {
  return trial<T>(memory, name + " in " + std::to_string(values.lo) + " to " + std::to_string(values.hi), where, values)
      .beside_cub(static_cast<T>(values.lo), static_cast<T>(values.hi))
      .of_range(closed ? bins_of(values).closed() : bins_of(values));
}

/// Nanoseconds since 1970, in bins of whole seconds.
result even_stamps(arena& memory, shape where, data values, long long seconds) {
  constexpr long long start = 1'700'000'000'000'000'000;
  const long long width = static_cast<long long>(values.bins) * seconds * 1'000'000'000;
  values.hi = static_cast<double>(width);
  return trial<long long>(memory, "timestamps", where, values, start)
      .beside_cub(start, start + width)
      .of_range(kerf::even_bins(start, start + width, values.bins));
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

enum class spacing : byte { even, squares, logarithmic, quantiles };

template <class T>
struct make_edge {
  spacing kind;
  data values;

  __device__ T operator()(size_t i) const {
    double place = static_cast<double>(i) / values.bins;
    if (kind == spacing::squares) place *= place;
    if (kind == spacing::logarithmic) place = pow(1e-6, 1 - place);
    if (kind == spacing::quantiles) place = 0.5 + (normcdfinv(place) / 6);  // the outer ones are infinite
    return static_cast<T>(values.lo + ((values.hi - values.lo) * place));
  }
};

template <class T>
result between_edges(arena& memory, const std::string& name, shape where, data values, spacing kind) {
  constexpr const char* names[] = {" even", " squares", " logarithmic", " quantiles"};
  const auto levels = memory.take<T>(values.bins + 1);
  bench::fill(levels, make_edge<T>{kind, values});
  return trial<T>(memory, name + names[static_cast<size_t>(kind)], where, values)
      .beside_cub(levels.data())
      .of_range(kerf::edge_bins(levels));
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

const survey::family families[] = {
    {"histogram, even_bins", 9, even}, {"histogram, ids", 8, ids},         {"histogram, rows", 6, rows},
    {"histogram, weights", 5, weights}, {"histogram, columns", 4, columns}, {"histogram, edge_bins", 3, edges},
    {"histogram, images", 2, images},   {"histogram, generate", 1, generated}};

}  // namespace
