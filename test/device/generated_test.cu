// Generated and repeated inputs of histograms, top-k and sorts, and a sort to a sink.
#include <kerf/device/histogram.cuh>
#include <kerf/device/sort.cuh>
#include <kerf/device/top_k.cuh>

#include "block/sort_model.cuh"
#include "histogram_sizes.cuh"

namespace {

/// An id below `bins`, or now and then `bins` itself.
struct scattered {
  unsigned bins;
  __host__ __device__ unsigned operator()(size_t i) const { return static_cast<unsigned>(i * i * 31 % (bins + 1)); }
};

struct last_digit {
  __host__ __device__ float operator()(size_t i) const { return static_cast<float>(i % 10); }
};

struct add_to {
  long long* out;
  __device__ void operator()(size_t slot, size_t index) const { out[slot] += static_cast<long long>(index) + 1; }
};

std::vector<long long> ids_of(size_t size, unsigned bins) {
  std::vector<long long> ids(size);
  for (size_t i = 0; i < size; ++i) ids[i] = scattered{bins}(i);
  return ids;
}

}  // namespace

TEST_CASE("a histogram counts generated samples, by each strategy") {
  const test::scoped_small_card small;
  // Global atomics, slices, and a partition.
  for (const auto& [size, bins] : {std::pair<size_t, unsigned>{40'001, test::many_bins},
                                   {test::on_gpu ? 300'001 : 70'001, test::many_bins},
                                   {test::partitioned_samples + 1, test::partitioned_bins}}) {
    std::vector<unsigned> expected(bins + 1);
    for (const long long id : ids_of(size, bins)) ++expected[id];
    expected.pop_back();
    test::device_vector<unsigned> counts(bins);
    test::run(kerf::device::histogram(kerf::generate(size, scattered{bins}), counts));
    CHECK(test::first_difference(counts.to_host(), expected) == "");
  }
}

TEST_CASE("samples, weights or both are generated") {
  constexpr size_t size = 30'001;
  const auto ids = ids_of(size, 20);
  std::vector<float> digits(size);
  std::vector<float> expected(21);
  for (size_t i = 0; i < size; ++i) expected[ids[i]] += digits[i] = last_digit{}(i);
  expected.pop_back();
  const test::device_vector<short> stored_ids(test::as_vector_of<short>(ids));
  const test::device_vector<float> stored_weights(digits);
  const auto check = [&](const auto& samples, auto weights) {
    test::device_vector<float> sums(20);
    test::run(kerf::device::histogram(samples, kerf::even_bins(0, 20, 20), sums, weights));
    CHECK(sums.to_host() == expected);
  };
  check(kerf::generate(size, scattered{20}), kerf::weights(stored_weights));
  check(kerf::generate(size, scattered{20}), kerf::weights(kerf::generate(size, last_digit{})));
  check(stored_ids, kerf::weights(kerf::generate(size, last_digit{})));
  test::device_vector<float> sums(20);
  test::check_refused(kerf::device::histogram(stored_ids, sums, kerf::weights(kerf::generate(5, last_digit{}))),
                      "1 x 5 weights");
}

TEST_CASE("a pitch of 0 gives every row the same weights, and rows may slide over their samples") {
  const test::device_vector<int> ids{0, 1, 1, 0};
  const test::device_vector<int> weights{1, 10, 100};
  test::device_vector<int> sums(4);
  test::run(kerf::device::histogram_rows(kerf::image(ids.data(), 2, 3, 1, 1), kerf::image(sums.data(), 2, 2),
                                         kerf::weights(kerf::image(weights.data(), 2, 3, 0))));
  CHECK(sums.to_host() == std::vector<int>{1, 110, 100, 11});
  test::run(kerf::device::histogram(kerf::image(ids.data(), 3, 5, 1, 0), sums));
  CHECK(sums.to_host() == std::vector<int>{5, 10, 0, 0});
  test::run(kerf::device::top_k_rows(kerf::image(ids.data(), 4, 2, 0, 1), kerf::image(sums.data(), 4, 1)));
  CHECK(sums.to_host() == std::vector<int>{1, 1, 1, 1});
}

TEST_CASE("top-k selects from generated scores") {
  for (const auto& [size, k] :
       std::vector<std::pair<size_t, size_t>>{{200, 5}, {9000, 40}, {70'000, 300}, {9000, 5000}}) {
    const auto scores = ids_of(size, 5000);
    std::vector<int> expected(size);
    std::iota(expected.begin(), expected.end(), 0);
    std::stable_sort(expected.begin(), expected.end(), [&](int a, int b) { return scores[a] > scores[b]; });
    expected.resize(k);
    std::sort(expected.begin(), expected.end());
    std::vector<unsigned> values(k);
    for (size_t i = 0; i < k; ++i) values[i] = static_cast<unsigned>(scores[expected[i]]);
    test::device_vector<int> indices(k);
    test::device_vector<unsigned> best(k);
    test::run(kerf::device::top_k(kerf::generate(size, scattered{5000}), indices, kerf::values_to(best)));
    CHECK(test::first_difference(indices.to_host(), expected) == "");
    CHECK(test::first_difference(best.to_host(), values) == "");
  }
}

TEST_CASE("a sort takes generated samples, and gives a sink each slot once") {
  for (const auto& [size, bins] :
       std::vector<std::pair<size_t, unsigned>>{{500, 9}, {5000, 9}, {17'000, 300}, {900, 5000}}) {
    auto expected = test::sort_serially(ids_of(size, bins), bins, 3, 77);
    for (long long& index : expected.order) ++index;
    expected.order.resize(3 * size);
    test::device_vector<long long> order{std::vector<long long>(3 * size)};
    test::device_vector<int> offsets(bins + 1);
    test::run(kerf::device::sort_by_bin(kerf::generate(size, scattered{bins}), kerf::sink(add_to{order.data()}),
                                        offsets, kerf::pad_to(3, 77)));
    test::check_sorted(order, offsets, expected);
  }
}
