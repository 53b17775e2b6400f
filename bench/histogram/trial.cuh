// One histogram of made-up samples, checked and timed beside CUB and a plain kernel.
//
// The plain kernel makes one global atomic for each sample, and its counts are the reference.
#pragma once

#include <cuda_fp16.h>

#include <cub/device/device_histogram.cuh>
#include <type_traits>

#include "../survey/survey.cuh"

namespace trials {

using bench::check;
using cuda::std::span;
using survey::arena;
using survey::result;
using byte = unsigned char;

/// The bins that count as fitting in shared memory.
inline constexpr size_t shared_bytes = 56'000 * sizeof(unsigned);

enum class pattern : byte { uniform, normal, skewed, sorted, periodic, hot, padded, zeros, nans, decimals, on_edges };
inline constexpr const char* pattern_names[] = {"uniform", "normal", "skewed", "sorted",   "periodic", "hot",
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
    return std::to_string(rows) + " x " + std::to_string(cols) +
           (pitch == cols ? "" : " pitch " + std::to_string(pitch)) + (skip == 0 ? "" : " at " + std::to_string(skip)) +
           (turned ? " transposed" : "");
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
    return measure(samples_.data(), binner, [&] {
      return with_weights(weights_,
                          [&](auto... w) { return kerf::device::histogram(samples_, binner, counts_, w...); });
    });
  }

  template <class Binner>
  result of_image(Binner binner) {
    return measure(samples_.data(), binner,
                   [&] { return kerf::device::histogram(where_.view(samples_.data()), binner, counts_); });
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
    return measure(function, itself{},
                   [&] { return kerf::device::histogram(kerf::generate(size, function), counts_); });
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

template <class T>
result ids_in_image(arena& memory, const char* name, shape where, data values) {
  return trial<T>(memory, name, where, values).beside_cub(0, static_cast<int>(values.bins)).of_image(itself{});
}

inline kerf::even_bins<double> bins_of(const data& values) { return {values.lo, values.hi, values.bins}; }

template <class T>
result even_reals(arena& memory, const std::string& name, shape where, data values, bool closed) {
  return trial<T>(memory, name + " in " + std::to_string(values.lo) + " to " + std::to_string(values.hi), where, values)
      .beside_cub(static_cast<T>(values.lo), static_cast<T>(values.hi))
      .of_range(closed ? bins_of(values).closed() : bins_of(values));
}

/// Nanoseconds since 1970, in bins of whole seconds.
inline result even_stamps(arena& memory, shape where, data values, long long seconds) {
  constexpr long long start = 1'700'000'000'000'000'000;
  const long long width = static_cast<long long>(values.bins) * seconds * 1'000'000'000;
  values.hi = static_cast<double>(width);
  return trial<long long>(memory, "timestamps", where, values, start)
      .beside_cub(start, start + width)
      .of_range(kerf::even_bins(start, start + width, values.bins));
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

template <class T>
result between_edges(arena& memory, const std::string& name, shape where, data values, spacing kind) {
  const auto levels = memory.take<T>(values.bins + 1);
  bench::fill(levels, make_edge<T>{kind, values});
  return trial<T>(memory, name + ' ' + spacing_names[static_cast<size_t>(kind)], where, values)
      .beside_cub(levels.data())
      .of_range(kerf::edge_bins(levels));
}

}  // namespace trials
