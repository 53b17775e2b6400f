// device::histogram beside a kernel that only reads, CUB, and plain global atomics.
// `--photo file` adds a tiled photograph to the samples; `--skip cub,atomics` leaves those peers out.
#define STB_IMAGE_IMPLEMENTATION
#define STBI_NO_SIMD
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>

#include <cub/device/device_histogram.cuh>

#include "histogram/hard_rows.cuh"
#include "histogram/measure.cuh"

namespace {

using bench::check;
using bench::contender;
using bench::input;
using byte = unsigned char;
using cub_histogram = cub::DeviceHistogram;
using cuda::std::span;
using kerf::detail::histogram_strategy;
using trials::itself;

constexpr size_t gibibyte = size_t{1} << 30;

/// Where in its interval each sample lies, from 0 to 1.
struct distribution {
  enum class kind : byte { uniform, constant, skewed, photo };

  const char* name;
  kind shape;
  span<const byte> photo = {};

  __device__ float operator()(size_t i) const {
    if (shape == kind::photo) return (photo[i % photo.size()] + 0.5F) / 256;
    if (shape == kind::constant) return 0.4321F;
    const float unit = bench::random_unit(i);
    const float fourth = unit * unit * unit * unit;
    return shape == kind::skewed ? fourth * fourth : unit;
  }
};

/// Values from `lo` up to `hi` that repeat every `period`. With `steps`, they are rounded down to that many levels.
template <class T>
struct make_sample {
  distribution place;
  size_t period;
  double lo;
  double hi;
  double steps;

  __device__ T operator()(size_t i) const {
    const double unit = place(i % period);
    return static_cast<T>(lo + ((hi - lo) * (steps == 0 ? unit : floor(unit * steps) / steps)));
  }
};

struct weight_at {
  const float* weights;
  __device__ float operator()(size_t x) const { return weights[x]; }
};

struct encoded_weight_at {
  const float* weights;
  kerf::fixed_point format;
  __device__ long long operator()(size_t x) const { return format.encode(weights[x]); }
};

template <class Image>
auto flat(Image samples) {
  return kerf::row(samples, 0);
}

class benchmark {
 public:
  benchmark(int argc, char** argv) : table_(argc, argv, {"--photo", "--skip"}), photo_(load_photo()) {
    using kind = distribution::kind;
    distributions_ = {{"uniform", kind::uniform}, {"constant", kind::constant}, {"skewed", kind::skewed}};
    if (photo_.size() != 0) distributions_.push_back({"photo", kind::photo, photo_.span()});
  }

  /// Each sample is its bin.
  template <class T>
  void integers(const std::string& name, size_t size, int bins) {
    for_each<T>(name, size, 0, bins, 0, [&](const std::string& row, const input<T>& in) {
      const auto ours = [&](auto samples, unsigned* counts) {
        check(kerf::device::histogram(flat(samples), span<unsigned>(counts, static_cast<size_t>(bins))));
      };
      std::vector<contender<T, unsigned>> contenders = {{"kerf", ours}};
      // CUB keeps a copy of the bins for each block, which beyond this is more than the device has.
      if (bins <= 1 << 22) contenders.push_back(cub_even<T>(0, bins, bins));
      bench::measure(table_, row, in, itself{}, static_cast<size_t>(bins), contenders);
    });
  }

  template <class T, class Level>
  void even(const std::string& name, Level lo, Level hi, int bins, bool on_edges = false) {
    const kerf::even_bins binner(lo, hi, bins);
    for_each<T>(name, gibibyte / sizeof(T), lo, hi, on_edges ? bins : 0,
                [&](const std::string& row, const input<T>& in) {
                  const auto ours = [&](auto samples, auto* counts) {
                    check(kerf::device::histogram(flat(samples), binner, span<unsigned>(counts, binner.size())));
                  };
                  bench::measure<T, unsigned>(table_, row, in, binner, binner.size(),
                                              {{"kerf", ours}, cub_even<T>(lo, hi, bins)});
                });
  }

  /// The edges are the squares of even steps.
  void edges(const std::string& name, int bins) {
    std::vector<float> values;
    for (int i = 0; i <= bins; ++i) values.push_back(static_cast<float>(std::pow(1.0 * i / bins, 2)));
    const bench::buffer<float> levels(values);
    const kerf::edge_bins binner(levels);
    for_each<float>(name, gibibyte / 4, 0, 1, 0, [&](const std::string& row, const input<float>& in) {
      const auto ours = [&](auto samples, unsigned* counts) {
        check(kerf::device::histogram(flat(samples), binner, span<unsigned>(counts, binner.size())));
      };
      const auto theirs = [&](auto samples, unsigned* counts) {
        size_t bytes = cub_scratch_.size();
        check(cub_histogram::HistogramRange(cub_scratch_.data(), bytes, samples.data_handle(), counts, bins + 1,
                                            levels.data(), static_cast<int>(samples.size())));
      };
      bench::measure<float, unsigned>(table_, row, in, binner, binner.size(), {{"kerf", ours}, {"cub", theirs}});
    });
  }

  void weighted(const std::string& name, int bins) {
    const size_t size = gibibyte / 4;
    const kerf::even_bins binner(0.0F, 1.0F, bins);
    const kerf::fixed_point format(static_cast<double>(size));
    const span<float> weights(reinterpret_cast<float*>(memory_.data()) + size, size);
    const auto with_weights = [&](input<float> in) {
      bench::fill(weights, make_sample<float>{distributions_[0], size - 1001, 1, 0, 0});
      in.weight_bytes = weights.size_bytes();
      return in;
    };
    for_each<float>("float " + name, size, 0, 1, 0, [&](const std::string& row, const input<float>& in) {
      const auto ours = [&](auto samples, float* counts) {
        check(
            kerf::device::histogram(flat(samples), binner, span<float>(counts, binner.size()), kerf::weights(weights)));
      };
      bench::measure<float, float>(table_, row, with_weights(in), binner, binner.size(), {{"kerf", ours}},
                                   weight_at{weights.data()});
    });
    for_each<float>("fixed-point " + name, size, 0, 1, 0, [&](const std::string& row, const input<float>& in) {
      const auto ours = [&](auto samples, long long* counts) {
        check(kerf::device::histogram(flat(samples), binner, span<long long>(counts, binner.size()),
                                      kerf::weights(weights, format)));
      };
      bench::measure<float, long long>(table_, row, with_weights(in), binner, binner.size(), {{"kerf", ours}},
                                       encoded_weight_at{weights.data(), format});
    });
  }

  /// A region that starts at an odd address, in an image whose pitch is odd too.
  void region(const std::string& name, size_t rows, size_t cols) {
    const size_t pitch = cols + 101;
    for_each<byte>(name, (rows + 1) * pitch, 0, 256, 0, [&](const std::string& row, input<byte> in) {
      in.first = kerf::image(in.first.data_handle() + 37, rows, cols, pitch);
      const auto ours = [&](auto samples, unsigned* counts) {
        check(kerf::device::histogram(samples, span<unsigned>(counts, 256)));
      };
      const auto theirs = [&](auto samples, unsigned* counts) {
        size_t bytes = cub_scratch_.size();
        check(cub_histogram::HistogramEven(cub_scratch_.data(), bytes, samples.data_handle(), counts, 257, 0, 256,
                                           static_cast<int>(cols), static_cast<int>(rows), pitch));
      };
      bench::measure<byte, unsigned>(table_, row, in, itself{}, 256, {{"kerf", ours}, {"cub", theirs}});
    });
  }

  template <int Period>
  void channels(const std::string& name) {
    const size_t pixels = gibibyte / Period;
    for_each<byte>(name, pixels * Period, 0, 256, 0, [&](const std::string& row, input<byte> in) {
      using image = input<byte>::image;
      in.first =
          image(in.first.data_handle(), {image::extents_type(Period, pixels), cuda::std::array<size_t, 2>{1, Period}});
      in.by_rows = true;
      const auto theirs = [&](auto samples, auto* counts) {
        cuda::std::array<unsigned*, Period> outputs{};
        cuda::std::array<int, Period> levels{};
        cuda::std::array<int, Period> upper{};
        for (size_t i = 0; i < Period; ++i) outputs[i] = counts + (256 * i), levels[i] = 257, upper[i] = 256;
        size_t bytes = cub_scratch_.size();
        check(cub_histogram::MultiHistogramEven<Period, Period>(cub_scratch_.data(), bytes, samples.data_handle(),
                                                                outputs, levels, cuda::std::array<int, Period>{}, upper,
                                                                static_cast<int>(pixels)));
      };
      bench::measure<byte, unsigned>(table_, row, in, itself{}, 256, {by_rows<byte>(), {"cub", theirs}});
    });
  }

  /// CUB has no call for a batch, so it is called for each row.
  template <class T>
  void batch(const std::string& name, size_t rows) {
    const size_t cols = gibibyte / sizeof(T) / rows;
    for_each<T>(name, rows * cols, 0, 256, 0, [&](const std::string& row, input<T> in) {
      in.first = kerf::image(in.first.data_handle(), rows, cols);
      in.by_rows = true;
      const auto theirs = [&, one_row = cub_even<T>(0, 256, 256)](auto samples, unsigned* counts) {
        for (size_t y = 0; y < rows; ++y) one_row.call(kerf::image(&samples(y, 0), 1, cols), counts + (256 * y));
      };
      bench::measure<T, unsigned>(table_, row, in, itself{}, 256, {by_rows<T>(), {"cub", theirs}});
    });
  }

  /// Each strategy by force, on uniform samples: what the choice between them rests on.
  void strategies(size_t size, int bins) {
    const std::string name = "strategies, " + std::to_string(size) + " u32, " + std::to_string(bins) + " bins";
    for_each<unsigned>(
        name, size, 0, bins, 0,
        [&](const std::string& row, const input<unsigned>& in) {
          const auto forced = [&](histogram_strategy strategy) {
            return [=](auto samples, unsigned* counts) {
              check(kerf::device::histogram(flat(samples), span<unsigned>(counts, static_cast<size_t>(bins)),
                                            kerf::detail::force({strategy})));
            };
          };
          std::vector<contender<unsigned, unsigned>> contenders = {
              {"kerf", forced(histogram_strategy::automatic)},
              {"kerf_partitioned", forced(histogram_strategy::partitioned)},
              {"kerf_global", forced(histogram_strategy::global)}};
          if (bins <= 1 << 20) contenders.push_back({"kerf_shared", forced(histogram_strategy::shared)});
          bench::measure(table_, row, in, itself{}, static_cast<size_t>(bins), contenders);
        },
        1);
  }

  void hard_rows() { trials::hard_rows(table_).run(); }

  void finish() const { table_.finish(); }

 private:
  [[nodiscard]] std::vector<byte> load_photo() const {
    const std::string& path = table_.flag("--photo");
    if (path.empty()) return {};
    int width = 0;
    int height = 0;
    byte* pixels = stbi_load(path.c_str(), &width, &height, nullptr, 1);
    check(pixels != nullptr, "could not read " + path);
    std::vector<byte> grey(pixels, pixels + (static_cast<size_t>(width) * static_cast<size_t>(height)));
    stbi_image_free(pixels);
    return grey;
  }

  /// Calls `run(row name, input)` for each of the first `most` distributions.
  template <class T, class Run>
  void for_each(const std::string& name, size_t size, double lo, double hi, int steps, Run run, size_t most = 4) {
    for (size_t i = 0; i < std::min(most, distributions_.size()); ++i) {
      const std::string row = name + ", " + distributions_[i].name;
      if (!table_.wants(row)) continue;
      const size_t copies = std::max<size_t>(gibibyte / sizeof(T) / size, 1);
      const span<T> samples(reinterpret_cast<T*>(memory_.data()), copies * size);
      bench::fill(samples, make_sample<T>{distributions_[i], size, lo, hi, static_cast<double>(steps)});
      run(row, input<T>{kerf::image(static_cast<const T*>(samples.data()), 1, size), false, 0, copies, size});
    }
  }

  template <class T, class Level>
  contender<T, unsigned> cub_even(Level lo, Level hi, int bins) {
    return {"cub", [this, lo, hi, bins](auto samples, unsigned* counts) {
              size_t bytes = cub_scratch_.size();
              check(cub_histogram::HistogramEven(cub_scratch_.data(), bytes, samples.data_handle(), counts, bins + 1,
                                                 lo, hi, static_cast<long long>(samples.size())));
            }};
  }

  template <class T>
  static contender<T, unsigned> by_rows() {
    return {"kerf", [](auto samples, unsigned* counts) {
              check(kerf::device::histogram_rows(samples, kerf::image(counts, samples.extent(0), 256)));
            }};
  }

  bench::report table_;
  bench::buffer<byte> photo_;
  bench::buffer<byte> memory_{10 * gibibyte};
  bench::buffer<byte> cub_scratch_{12 * gibibyte};
  std::vector<distribution> distributions_;
};

}  // namespace

int main(int argc, char** argv) {
  constexpr size_t words = gibibyte / 4;
  benchmark run(argc, argv);
  run.integers<byte>("2^30 u8, 256 bins", gibibyte, 256);
  run.integers<byte>("3840 x 2160 u8, 256 bins", size_t{3840} * 2160, 256);
  run.integers<unsigned>("10,240,000 u32, 1024 bins", 10'240'000, 1024);
  for (const int bins : {1024, 8192, 32768, 65536, 262144}) {
    run.integers<unsigned>("u32, " + std::to_string(bins) + " bins", words, bins);
  }
  for (const int bins : {4096, 65536}) {
    run.integers<unsigned short>("u16, " + std::to_string(bins) + " bins", 2 * words, bins);
  }
  run.even<unsigned short>("u16 even, 4096 bins", 0, 65536, 4096);
  for (const int bins : {256, 2048, 65536, 262144}) {
    run.even<float>("f32 even, " + std::to_string(bins) + " bins", 0.0F, 1.0F, bins);
  }
  for (const int bins : {256, 2048}) {
    run.even<float>("f32 on edges, " + std::to_string(bins) + " bins", 0.0F, 1.0F, bins, true);
  }
  // The edges of this interval are no floats, so the float estimate cannot decide near them.
  for (const int bins : {2048, 65536}) {
    run.even<float>("f32 0.1 to 0.7, " + std::to_string(bins) + " bins", 0.1F, 0.7F, bins);
  }
  run.even<float>("f32 0.1 to 0.7 on edges, 2048 bins", 0.1F, 0.7F, 2048, true);
  run.channels<3>("RGB u8, 3 x 256 bins");
  run.channels<4>("RGBA u8, 4 x 256 bins");
  run.region("region 32768 x 32768 u8", 32768, 32768);
  run.region("region 65535 x 1920 u8", 65535, 1920);
  run.batch<byte>("4096 rows u8, 256 bins", 4096);
  run.batch<unsigned>("4096 rows u32, 256 bins", 4096);
  run.weighted("weights, 1024 bins", 1024);
  run.edges("f32 edge_bins, 256 bins", 256);
  run.integers<unsigned>("10 GiB u32, 1024 bins", 10 * words, 1024);
  for (const int bits : {16, 17, 18, 20, 24}) run.strategies(words, 1 << bits);
  for (const size_t size : {1U << 20, 1U << 22, 1U << 24}) {
    for (const int bits : {18, 22}) run.strategies(size, 1 << bits);
  }
  run.integers<unsigned>("u32, 2^26 bins", words, 1 << 26);
  run.integers<unsigned>("u32, 2^22 bins", words, 1 << 22);
  run.hard_rows();
  run.finish();
}
