// One histogram of made-up samples, checked and timed beside CUB and a plain kernel.
//
// The plain kernel makes one global atomic for each sample, and its counts are the reference.
#pragma once

#include <cuda_fp16.h>

#include <cub/device/device_histogram.cuh>
#include <kerf/device/histogram.cuh>
#include <type_traits>

#include "../support/survey.cuh"

namespace {

using cuda::std::span;
using byte = unsigned char;

/// The bins that count as fitting in shared memory.
inline constexpr size_t shared_bytes = 56'000 * sizeof(unsigned);

enum class pattern : byte {
  uniform,
  normal,
  skewed,
  sorted,
  periodic,
  hot,
  padded,
  zeros,
  nans,
  decimals,
  on_edges,
  constant
};
inline constexpr const char* pattern_names[] = {"uniform", "normal", "skewed", "sorted",   "periodic", "hot",
                                                "padded",  "zeros",  "NaNs",   "decimals", "on edges", "constant"};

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
    if (kind == pattern::constant) return 0.4321;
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
  bench::l2 cache = bench::l2::warm;

  [[nodiscard]] size_t histograms() const { return !by_rows ? 1 : turned ? cols : rows; }

  template <class T>
  [[nodiscard]] kerf::image_view<const T> view(const T* first) const {
    const auto image = kerf::image(first, rows, cols, pitch);
    return turned ? kerf::transposed(image) : image;
  }

  /// Memory is read in sectors of 32 bytes.
  [[nodiscard]] size_t bytes(size_t each) const { return rows * std::min(pitch * each, ((cols - 1) * each) + 32); }

  [[nodiscard]] std::string name() const {
    return bench::count(rows) + " x " + bench::count(cols) + (pitch == cols ? "" : " pitch " + std::to_string(pitch)) +
           (skip == 0 ? "" : " at " + std::to_string(skip)) + (turned ? " transposed" : "");
  }
};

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

/// Adds up how far a peer's counts are from the right ones.
struct add_difference {
  const unsigned* counts;
  const unsigned* expected;
  unsigned long long* sum;

  __device__ void operator()(size_t i) const {
    if (counts[i] != expected[i]) atomicAdd(sum, max(counts[i], expected[i]) - min(counts[i], expected[i]) + 0ULL);
  }
};

/// One workload, from its samples to its figures.
template <class T, class Count = unsigned>
class trial {
 public:
  /// A call of CUB's: its scratch and the size of that, the samples, and the counts.
  using cub_call = std::function<cudaError_t(void*, size_t&, const T*, Count*)>;

  trial(const std::string& name, shape where, data values, long long origin = 0)
      : where_(where),
        bins_(values.bins),
        samples_(bench::take<T>(where.rows * where.pitch, where.skip)),
        weights_(bench::take<float>(weighted ? samples_.size() : 0, where.skip)),
        counts_(bench::take<Count>(where.histograms() * bins_)),
        bytes_read_(where.bytes(sizeof(T)) + (weighted ? where.bytes(sizeof(float)) : 0)) {
    bench::describe(name + ", " + where.name() + ", " + bench::count(bins_) + " bins, " +
                    pattern_names[static_cast<size_t>(values.kind)] + ' ' + std::to_string(values.period));
    values.size = samples_.size();
    bench::fill(samples_, make_sample<T>{values, origin});
    bench::fill(weights_, make_weight{});
    // Columns share a block's memory with the others of a sector.
    const size_t together = where.by_rows && where.turned ? std::min(where.cols, 32 / sizeof(T)) : 1;
    if (together * bins_ * sizeof(Count) <= shared_bytes) survey::mark_memory_bound();
  }

  template <class Binner>
  void of_range(Binner binner) {
    measure(samples_.data(), binner, [&](span<const T> samples) {
      return with_weights(weights_, [&](auto... w) { return kerf::device::histogram(samples, binner, counts_, w...); });
    });
  }

  template <class Binner>
  void of_image(Binner binner) {
    measure(samples_.data(), binner, [&](span<const T> samples) {
      return kerf::device::histogram(where_.view(samples.data()), binner, counts_);
    });
  }

  template <class Binner>
  void of_rows(Binner binner) {
    const auto counts = kerf::image(counts_.data(), where_.histograms(), bins_);
    measure(samples_.data(), binner, [&](span<const T> samples) {
      return with_weights(where_.view(weights_.data()), [&](auto... w) {
        return kerf::device::histogram_rows(where_.view(samples.data()), binner, counts, w...);
      });
    });
  }

  /// `make(samples)` gives what `kerf::generate` takes.
  template <class Make>
  void of_generated(size_t size, Make make) {
    where_ = {1, size, size, 0};
    measure(make(samples_.data()), itself{}, [&](span<const T> samples) {
      return kerf::device::histogram(kerf::generate(size, make(samples.data())), counts_);
    });
  }

  trial& beside(cub_call call) {
    cub_ = std::move(call);
    return *this;
  }

  /// `bounds` are CUB's lower and upper level, or its edges.
  template <class... Bounds>
  trial& beside_cub(Bounds... bounds) {
    if (bins_ > 1 << 20) return *this;  // it keeps a copy of the bins for each block
    return beside([this, bounds...](void* scratch, size_t& bytes, const T* samples, Count* counts) {
      const auto num_levels = static_cast<int>(bins_ + 1);
      const auto cols = static_cast<int>(where_.cols);
      const auto rows = static_cast<int>(where_.rows);
      const size_t pitch = where_.pitch * sizeof(T);
      using histogram = cub::DeviceHistogram;
      if constexpr (sizeof...(Bounds) == 2) {
        return histogram::HistogramEven(scratch, bytes, samples, counts, num_levels, bounds..., cols, rows, pitch);
      } else {
        return histogram::HistogramRange(scratch, bytes, samples, counts, num_levels, bounds..., cols, rows, pitch);
      }
    });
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

  /// `call(samples)` is kerf's call. `indexed` gives the plain kernel the same samples.
  template <class Samples, class Binner, class Call>
  void measure(Samples indexed, Binner binner, Call call) {
    bench::copies<T> inputs(samples_, where_.cache);
    const double kerf_us = bench::time_us([&] { return call(inputs.next()); });
    bench::ours(kerf_us);

    const auto expected = bench::take<Count>(counts_.size());
    const auto kernel = count_plainly<Samples, Binner, Count>;
    const auto plain = [&] {
      if constexpr (std::is_pointer_v<Samples>) indexed = inputs.next().data();
      bench::check(cudaMemsetAsync(expected.data(), 0, expected.size_bytes()));
      kernel<<<4096, 256>>>(indexed, where_, binner, amount<Count>{weights_.data()}, expected.data(), bins_);
    };
    // Where it is far behind, it runs only once. Asking for its attributes loads it beforehand.
    cudaFuncAttributes unused{};
    bench::check(cudaFuncGetAttributes(&unused, kernel));
    const double first_us = bench::once_us(plain);
    bench::peer("Global atomics", first_us < (3 * kerf_us) + 1000 ? bench::time_us(plain) : first_us);
    bench::check_equal(counts_, expected.data());

    if constexpr (!weighted) time_cub(inputs, expected);
    bench::limit(bytes_read_, counts_.size_bytes(), where_.cache);
  }

  /// CUB rounds its edges, so where its counts differ, the row notes by how much.
  void time_cub(bench::copies<T>& inputs, span<const Count> expected) {
    size_t needed = 0;
    if (!cub_ || cub_(nullptr, needed, samples_.data(), counts_.data()) != cudaSuccess) return;  // some wide intervals
    bench::poison(counts_);
    bench::peer("CUB", bench::cub_us([&](void* scratch, size_t& bytes) {
                  return cub_(scratch, bytes, inputs.next().data(), counts_.data());
                }));
    const auto sum = bench::to_device<unsigned long long>({0});
    bench::for_each_index(counts_.size(), add_difference{counts_.data(), expected.data(), sum.data()});
    const auto wrong = static_cast<double>(bench::to_host(sum)[0]);
    if (wrong > 0) bench::note("CUB's error, %", 100 * wrong / static_cast<double>(where_.rows * where_.cols));
  }

  shape where_;
  size_t bins_;
  span<T> samples_;
  span<float> weights_;
  span<Count> counts_;
  size_t bytes_read_;
  cub_call cub_;
};

// The kinds of histogram. `Piece` says which part of the build has one.

template <int Piece, class T>
void ids_in_image(const char* name, shape where, data values) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    trial<T>(name, where, values).beside_cub(0, static_cast<int>(values.bins)).of_image(itself{});
  }
}

template <int Piece, class Count>
void weighted_ids(const char* name, shape where, data values) {
  if constexpr (BENCH_HAS_PIECE(Piece)) trial<int, Count>(name, where, values).of_range(itself{});
}

template <int Piece, class T, class Count = unsigned, class Binner = itself>
void each_row(const char* name, shape where, data values, Binner binner = {}) {
  if constexpr (BENCH_HAS_PIECE(Piece)) trial<T, Count>(name, where, values).of_rows(binner);
}

inline kerf::even_bins<double> bins_of(const data& values) { return {values.lo, values.hi, values.bins}; }

template <int Piece, class T>
void even_reals(const std::string& name, shape where, data values, bool closed = false) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    trial<T>(name + " in " + std::to_string(values.lo) + " to " + std::to_string(values.hi), where, values)
        .beside_cub(static_cast<T>(values.lo), static_cast<T>(values.hi))
        .of_range(closed ? bins_of(values).closed() : bins_of(values));
  }
}

/// Nanoseconds since 1970, in bins of whole seconds.
template <int Piece>
void even_stamps(shape where, data values, long long seconds) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    constexpr long long start = 1'700'000'000'000'000'000;
    const long long width = static_cast<long long>(values.bins) * seconds * 1'000'000'000;
    values.hi = static_cast<double>(width);
    trial<long long>("timestamps", where, values, start)
        .beside_cub(start, start + width)
        .of_range(kerf::even_bins(start, start + width, values.bins));
  }
}

enum class spacing : byte { even, squares, logarithmic, quantiles };
inline constexpr const char* spacing_names[] = {"even", "squares", "logarithmic", "quantiles"};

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

template <int Piece, class T>
void between_edges(const std::string& name, shape where, data values, spacing kind) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    const auto levels = bench::take<T>(values.bins + 1);
    bench::fill(levels, make_edge<T>{kind, values});
    trial<T>(name + ' ' + spacing_names[static_cast<size_t>(kind)], where, values)
        .beside_cub(levels.data())
        .of_range(kerf::edge_bins(levels));
  }
}

}  // namespace
