// A block's histogram of weighted samples, and the total of one bin.
#include <kerf/block/block_histogram.cuh>
#include <kerf/device/launch.cuh>

#include "support/images.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;
using test::device_vector;

constexpr int bins = 11;

// Writes `total(bin)` for each bin, and for one before the first and one after the last.
template <class Count, class Samples, class... Arguments>
__global__ void __launch_bounds__(128) weigh(int cells, Count* totals, Samples samples, Arguments... arguments) {
  const kerf::block_histogram histogram(kerf::array<Count>(cells).carve(), bins);
  histogram.add_range(samples, arguments...);
  for (int i = kerf::thread_rank(); i < bins + 2; i += kerf::block_size()) totals[i] = histogram.total(i - 1);
}

template <class Count, class... Arguments>
void check_totals(std::mt19937_64& engine, const std::vector<Count>& expected, Arguments... arguments) {
  const int cells = bins << test::uniform(engine, 0, 5);
  const int threads = test::uniform(engine, 1, 128);
  INFO(threads, " threads, ", cells, " cells");
  device_vector<Count> totals(bins + 2);
  test::run(kerf::launch(weigh<Count, Arguments...>, 1, threads, kerf::array<Count>(cells), nullptr, cells,
                         totals.data(), arguments...));
  CHECK(test::first_difference(totals.to_host(), expected) == "");
}

template <class Count>
void add_to(std::vector<Count>& totals, int bin, Count weight) {
  if (bin >= 0 && bin < bins) totals[static_cast<size_t>(bin) + 1] += weight;
}

// Makes the option in the kernel, as users do.
__global__ void __launch_bounds__(128)
    weigh_in_fixed_point(span<const short> samples, span<const double> weights, double bound, long long* totals) {
  const kerf::block_histogram histogram(kerf::array<long long>(4 * bins).carve(), bins);
  histogram.add_range(samples, kerf::weights(weights, kerf::fixed_point(bound)), kerf::synced);
  for (int bin = kerf::thread_rank(); bin < bins; bin += kerf::block_size()) totals[bin] = histogram.total(bin);
}

}  // namespace

TEST_CASE("each sample of a range adds its own weight, however the two are aligned") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(48); ++round) {
    const auto size = test::uniform<size_t>(engine, 0, round % 2 == 0 ? 40 : 3000);
    const auto sample_offset = static_cast<size_t>(round % 16);
    const auto weight_offset = test::uniform<size_t>(engine, 0, 3);
    INFO(size, " samples at ", sample_offset, ", weights at ", weight_offset);
    const auto samples = test::random_values<unsigned char>(engine, sample_offset + size, 0, bins + 1);
    const auto weights = test::random_values(engine, weight_offset + size, -1000, 1000);
    std::vector<int> expected(bins + 2);
    for (size_t i = 0; i < size; ++i) add_to(expected, samples[sample_offset + i], weights[weight_offset + i]);
    const device_vector<unsigned char> on_device(samples);
    const device_vector<int> weights_on_device(weights);
    check_totals(engine, expected, on_device.span().subspan(sample_offset),
                 kerf::weights(weights_on_device.span().subspan(weight_offset)));
  }
}

TEST_CASE("an image takes weights of its shape with other strides, through a binner and into float cells") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(40); ++round) {
    const auto rows = test::uniform<size_t>(engine, 1, 9);
    const auto cols = test::uniform<size_t>(engine, 1, 90);
    // Packed, padded or transposed.
    const auto place = [&](int how) {
      const auto offset = test::uniform<size_t>(engine, 0, 3);
      return how == 2 ? test::placing{offset, 1, rows} : test::placing{offset, how == 1 ? cols + 3 : cols, 1};
    };
    const test::placing of_samples = place(round % 3);
    const test::placing of_weights = place(round / 3 % 3);
    INFO(rows, " x ", cols, ", round ", round);
    // One bin is frequent, and small whole weights sum exactly in any order.
    auto samples = test::random_values(engine, of_samples.index(rows - 1, cols - 1) + 1, -4, (2 * bins) + 3);
    for (int& sample : samples) sample = test::uniform(engine, 0, 2) == 0 ? 6 : sample;
    const auto weights = test::random_values<short>(engine, of_weights.index(rows - 1, cols - 1) + 1, -99, 99);
    std::vector<float> expected(bins + 2);
    for (size_t i = 0; i < rows * cols; ++i) {
      const int sample = samples[of_samples.index(i / cols, i % cols)];
      add_to(expected, sample < 0 ? -1 : sample / 2, static_cast<float>(weights[of_weights.index(i / cols, i % cols)]));
    }
    const device_vector<int> on_device(samples);
    const device_vector<short> weights_on_device(weights);
    check_totals(engine, expected, of_samples.view(on_device.data(), rows, cols), kerf::even_bins(0, 2 * bins, bins),
                 kerf::weights(of_weights.view(weights_on_device.data(), rows, cols)));
  }
}

TEST_CASE("fixed-point weights sum to the same bits in any block") {
  constexpr size_t size = 2001;
  auto engine = test::random_engine(3);
  const auto samples = test::random_values<short>(engine, size, -1, bins);
  const auto weights = test::random_values(engine, size, -1.0, 1.0);
  const kerf::fixed_point format(size);
  std::vector<long long> expected(bins + 2);
  for (size_t i = 0; i < size; ++i) add_to(expected, samples[i], format.encode(weights[i]));
  const device_vector<short> on_device(samples);
  const device_vector<double> weights_on_device(weights);
  for (const int threads : {1, 50, 128}) {
    device_vector<long long> totals(bins);
    test::run(kerf::launch(weigh_in_fixed_point, 1, threads, kerf::array<long long>(4 * bins), nullptr, on_device,
                           weights_on_device, size, totals.data()));
    CHECK(test::first_difference(totals.to_host(), {expected.begin() + 1, expected.end() - 1}) == "");
  }
}
