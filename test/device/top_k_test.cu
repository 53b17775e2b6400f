#include <functional>
#include <kerf/block/block_select.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/device/top_k.cuh>

#include "block/select_model.cuh"
#include "emulator/launching.cuh"
#include "support/images.cuh"

namespace {

using cuda::std::span;
using indices = std::vector<long long>;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

template <class... Options>
indices winners_of(const std::vector<float>& scores, size_t k, Options... options) {
  const test::device_vector<float> in(scores);
  test::device_vector<long long> out(k);
  test::run(kerf::device::top_k(in, out, options...));
  return out.to_host();
}

indices counting(long long first, size_t count) {
  indices numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

size_t up_to_power(std::mt19937_64& engine, int most_bits) {
  return test::uniform<size_t>(engine, 0, size_t{1} << test::uniform(engine, most_bits / 2, most_bits));
}

/// Rows with gaps, at any address; now and then with a step between columns, or column after column.
test::placing random_placing(std::mt19937_64& engine, size_t rows, size_t cols) {
  const auto kind = engine() % 8;
  if (kind == 0) return {engine() % 5, 1, rows + 1};
  const size_t step = kind == 1 ? 2 : 1;
  return {engine() % 5, (cols * step) + 1 + (engine() % 4), step};
}

/// A row of more bytes than this is cut into splits, on the emulator's device or on an H100.
constexpr size_t split_bytes = size_t{test::on_gpu ? 4200 : 520} << 10;

/// The score of each item is its negative, as a wider type.
struct negated {
  __host__ __device__ int operator()(unsigned short x) const { return -x; }
};

struct candidate {
  float prior;
  float unused;
  float likelihood;
};

/// A compiler may fuse either product with the sum, and the two results often differ.
struct blended {
  __host__ __device__ float operator()(const candidate& x) const { return (0.32F * x.likelihood) + (0.72F * x.prior); }
};

/// Selects from awkward rows of any length, and compares all the memory of the outputs with a stable sort's results.
/// If `Score` is not `T`, the options transform the items by `negated`.
template <class T, class Index, class Score = T, class... Options>
void check_placed_rows(std::mt19937_64& engine, test::placing in_at, size_t rows, size_t cols, size_t k,
                       Options... options) {
  constexpr bool smallest = (std::is_same_v<const Options, decltype(kerf::smallest)> || ...);
  constexpr bool best_first = (std::is_same_v<const Options, decltype(kerf::best_first)> || ...);
  INFO(rows, " x ", cols, ", k ", k);
  const test::placing out_at = random_placing(engine, rows, k);
  std::vector<T> items(in_at.index(rows, cols), test::poisoned<T>());
  std::vector<Index> expected(out_at.index(rows, k), test::poisoned<Index>());
  std::vector<Score> expected_values(expected.size(), test::poisoned<Score>());
  std::vector<int> lengths(rows);
  for (size_t y = 0; y < rows; ++y) {
    const auto most = static_cast<int>(cols);
    lengths[y] = engine() % 3 == 0 ? test::uniform(engine, -2, most >> (engine() % 8)) : most + static_cast<int>(y);
    const std::vector<T> row = test::awkward_scores<T>(engine, cols);
    std::vector<Score> scores(std::clamp(lengths[y], 0, most));
    for (size_t x = 0; x < cols; ++x) items[in_at.index(y, x)] = row[x];
    if constexpr (std::is_same_v<Score, T>) {
      std::copy_n(row.begin(), scores.size(), scores.begin());
    } else {
      std::transform(row.data(), row.data() + scores.size(), scores.begin(), negated{});
    }
    const indices winners = test::expected_winners(scores, k, smallest, best_first);
    for (size_t x = 0; x < k; ++x) {
      expected[out_at.index(y, x)] = static_cast<Index>(winners[x]);
      if (winners[x] >= 0) expected_values[out_at.index(y, x)] = scores[winners[x]];
    }
  }
  const test::device_vector<T> in(items);
  const test::device_vector<int> device_lengths(lengths);
  test::device_vector<Index> out(expected.size());
  test::device_vector<Score> values(expected.size());
  test::run(kerf::device::top_k_rows(in_at.view(in.data(), rows, cols), out_at.view(out.data(), rows, k),
                                     kerf::values_to(out_at.view(values.data(), rows, k)),
                                     kerf::length_from(device_lengths.data()), options...));
  CHECK(test::first_difference(out.to_host(), expected) == "");
  CHECK(test::first_difference(values.to_host(), expected_values) == "");
}

template <class T, class Index, class Score = T, class... Options>
void check_rows(std::mt19937_64& engine, size_t rows, size_t cols, size_t k, Options... options) {
  check_placed_rows<T, Index, Score>(engine, random_placing(engine, rows, cols), rows, cols, k, options...);
}

/// Rows for each kernel in turn, up to those that a cluster reads.
template <class T, class Index, class Score = T, class... Options>
void check_every_size(std::mt19937_64& engine, Options... options) {
  const auto check = [&](size_t rows, size_t cols, size_t k) {
    check_rows<T, Index, Score>(engine, rows, cols, k, options...);
  };
  for (int round = 0; round < test::rounds(test::on_gpu ? 4 : 1); ++round) {
    check(150, 1 + (engine() % 16), 1 + (engine() % 2));
    check(1025 + (engine() % 30), 1 + (engine() % 70), 1 + (engine() % 12));
    for (const size_t most : {256, 512, 1024}) {
      check(5, most - (engine() % (most / 2)), 1 + (engine() % 16));
      check(5, most - (engine() % (most / 2)), 17 + (engine() % 48));
    }
    const size_t k = 33 + up_to_power(engine, 9);
    check(3, 1025 + up_to_power(engine, 12), 1 + (k % 64));
    check(4, 3000 + up_to_power(engine, 13), k);
    const test::scoped_multiprocessors enough_for_clusters(8);
    check(2, 17'000 + up_to_power(engine, 13), 1 + (k % 64));
    check(1, 66'000 + up_to_power(engine, 12), k);
  }
}

/// Rows that lie side by side, and are just enough for the kernel that reads them so.
template <class T, class Index, class... Options>
void check_transposed_rows(std::mt19937_64& engine, size_t k, Options... options) {
  const size_t rows = 1024 + (engine() % 20);
  check_placed_rows<T, Index>(engine, {engine() % 5, 1, rows + 1}, rows, 1025 + (engine() % 40), k, options...);
}

/// No list holds this many winners, so splits find them by digits.
constexpr size_t unlisted_k = 30'000;

template <class T, class Index, class Score = T, class... Options>
void check_split_row(std::mt19937_64& engine, size_t least_k, Options... options) {
  const size_t cols = (split_bytes / sizeof(T)) + up_to_power(engine, 12);
  check_rows<T, Index, Score>(engine, 1, cols, least_k + up_to_power(engine, 9), options...);
}

}  // namespace

TEST_CASE("ties, NaNs, zeros and short rows follow the rules") {
  CHECK(winners_of({5, 9, 9, 1, 9}, 2) == indices{1, 2});
  CHECK(winners_of({3, not_a_number, infinity, -not_a_number}, 2) == indices{1, 3});
  CHECK(winners_of({3, not_a_number, infinity, -not_a_number}, 2, kerf::smallest) == indices{0, 2});
  CHECK(winners_of({-0.F, 0.F, -1}, 1) == indices{0});
  CHECK(winners_of({2, 7, 7, 4}, 3, kerf::best_first) == indices{1, 2, 3});
  CHECK(winners_of({2, 7}, 4) == indices{0, 1, -1, -1});
  CHECK(winners_of({2, 7, 9}, 1, kerf::length(2)) == indices{1});
  CHECK(winners_of({}, 2) == indices{-1, -1});
  CHECK(winners_of({}, 40) == indices(40, -1));
  CHECK(winners_of({2, 7}, 0).empty());
}

TEST_CASE("long rows of equal, crowded or masked scores overflow no list") {
  std::vector<float> scores(100'000, 1);
  CHECK(winners_of(scores, 2048) == counting(0, 2048));
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = 1 + (static_cast<float>(i) * 0x1p-23F);
  CHECK(winners_of(scores, 2048) == counting(100'000 - 2048, 2048));
  scores.assign(100'000, -infinity);
  indices expected = counting(0, 47);
  for (const long long i : {500, 61'234, 99'999}) {
    scores[i] = -1e30F;
    expected.push_back(i);
  }
  CHECK(winners_of(scores, 50) == expected);
}

TEST_CASE("a block or a cluster that holds a row shares ties out among its threads") {
  const test::scoped_multiprocessors enough_for_clusters(8);
  for (const long long size : {2000, 17'000}) {
    std::vector<float> scores(size, 1);
    scores[size - 1] = scores[700] = 2;
    indices expected = counting(0, size - 701);
    expected.push_back(size - 1);
    CHECK(winners_of(scores, size - 700) == expected);
    CHECK(winners_of(scores, 4, kerf::best_first) == indices{700, size - 1, 0, 1});
    // Only the last digits tell these apart, and the places past the end lose to the lowest score.
    for (long long i = 0; i < size; ++i) {
      const long long steps = (size - 1 - i) / 10;
      scores[i] = -1 - (static_cast<float>(steps) * 0x1p-23F);
    }
    CHECK(winners_of(scores, 70) == counting(size - 70, 70));
    CHECK(winners_of(scores, size, kerf::smallest) == counting(0, size));
  }
}

TEST_CASE("nearly all of the longest row that a block can hold may win, on a card of any size") {
  const test::scoped_multiprocessors too_few_for_clusters(1);
  CHECK(winners_of(std::vector<float>(16'384), 16'000) == counting(0, 16'000));
}

TEST_CASE("a few winners are found wherever the best scores lie") {
  const test::scoped_multiprocessors enough_for_clusters(8);
  // A thread reads four floats at once, and 64 or 128 such vectors go to different sets of threads.
  const auto in_one_set = [](size_t i) { return i / 4 % 64 == (static_cast<unsigned>(i / 256) * 0x9e3779b9U) >> 26; };
  const std::function<size_t(size_t)> patterns[] = {
      [](size_t i) { return i; },
      [](size_t i) { return i % 256; },
      [](size_t i) { return i / 1000; },
      [&](size_t i) { return in_one_set(i) ? 1'000'000 + i : i % 7; },
      [](size_t i) { return (i / 4 % 64) ^ ((static_cast<unsigned>(i / 256) * 0x9e3779b9U) >> 26); },
  };
  for (const size_t size : {3, 255, 5003, 40'001}) {
    for (const auto& pattern : patterns) {
      std::vector<float> scores(size);
      for (size_t i = 0; i < size; ++i) scores[i] = static_cast<float>(pattern(i));
      CHECK(winners_of(scores, 52) == test::expected_winners(scores, 52, false, false));
      CHECK(winners_of(scores, 64, kerf::smallest, kerf::best_first) == test::expected_winners(scores, 64, true, true));
    }
  }
}

TEST_CASE("the last few candidates may tie, in one thread or in several") {
  for (const size_t apart : {1, 100}) {
    std::vector<float> scores(3000, 1);
    std::fill_n(scores.begin(), 100, 9.F);
    for (size_t i = 0; i < 6; ++i) scores[1024 + (i * apart)] = i == 4 ? 4.001F : 4;
    for (size_t k = 101; k < 106; ++k) CHECK(winners_of(scores, k) == test::expected_winners(scores, k, false, false));
  }
}

TEST_CASE("a row in registers may differ in any few bits, also next to the worst score that its type has") {
  const test::scoped_multiprocessors enough_for_clusters(8);
  const auto check = [](const std::vector<unsigned>& scores, size_t k) {
    const test::device_vector<unsigned> in(scores);
    test::device_vector<long long> out(k + 1);
    test::run(kerf::device::top_k(in, out.span().first(k)));
    indices expected = test::expected_winners(scores, k, false, false);
    expected.push_back(test::poisoned<long long>());
    CHECK(test::first_difference(out.to_host(), expected) == "");
  };
  auto engine = test::random_engine(23);
  for (int round = 0; round < test::rounds(120); ++round) {
    std::vector<unsigned> scores(round % 20 == 1 ? 10'241 + (engine() % 3000) : 18 + up_to_power(engine, 10));
    const auto shared = round % 3 == 0 ? 0 : static_cast<unsigned>(engine());
    const unsigned differing = ((2U << (engine() % 12)) - 1) << (engine() % 32);
    const size_t one_in =
        round % 2 == 0 ? 1 : 1 + (scores.size() / 8);  // the other scores are the best that the type has
    for (unsigned& score : scores) {
      score = engine() % one_in == 0 ? shared ^ (static_cast<unsigned>(engine()) & differing) : ~0U;
    }
    const size_t k = one_in == 1 ? test::uniform<size_t>(engine, 17, scores.size()) : scores.size() - (engine() % 2);
    CAPTURE(round);
    check(scores, k);
  }
  // The threads past the end of this row have keys that tie with its zeros.
  std::vector<unsigned> nearly_worst(48);
  std::fill_n(nearly_worst.begin(), 40, 1);
  check(nearly_worst, 48);
}

TEST_CASE("best_first serves a k on both sides of the most that count as few") {
  for (const size_t size : {200, 2000}) {
    std::vector<float> scores(size);
    std::iota(scores.begin(), scores.end(), 0.F);
    for (const size_t k : {32, 33, 64, 65}) {
      const indices ascending = counting(static_cast<long long>(size - k), k);
      CHECK(winners_of(scores, k, kerf::best_first) == indices(ascending.rbegin(), ascending.rend()));
    }
  }
}

TEST_CASE("best_first orders many winners that tie below a few others") {
  std::vector<float> scores(6000, -infinity);
  indices expected = {5999, 4000, 4001};
  scores[5999] = 5;
  scores[4000] = scores[4001] = -1e30F;
  for (const long long i : counting(0, 597)) expected.push_back(i);
  CHECK(winners_of(scores, 600, kerf::best_first) == expected);
}

TEST_CASE("the worst score that a type has can win in a short row") {
  auto engine = test::random_engine(21);
  for (int round = 0; round < test::rounds(8); ++round) {
    const size_t cols = 1 + up_to_power(engine, round % 2 == 0 ? 9 : 5);
    const size_t rows = round % 2 == 0 ? 9 : 1030;
    const size_t k = 1 + (engine() % 8);
    const test::placing in_at = random_placing(engine, rows, cols);
    std::vector<unsigned long long> scores(in_at.index(rows, cols));
    for (auto& x : scores) x = engine() % cols == 0 ? 1 : 0;
    std::vector<int> expected;
    for (size_t y = 0; y < rows; ++y) {
      std::vector<unsigned long long> row(cols);
      for (size_t x = 0; x < cols; ++x) row[x] = scores[in_at.index(y, x)];
      for (const long long i : test::expected_winners(row, k, false, false)) expected.push_back(static_cast<int>(i));
    }
    const test::device_vector<unsigned long long> in(scores);
    test::device_vector<int> out(rows * k);
    test::run(kerf::device::top_k_rows(in_at.view(in.data(), rows, cols), kerf::image(out.data(), rows, k)));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }
}

TEST_CASE("thousands of rows with no scores have no winners, and nothing is read") {
  constexpr size_t rows = 8192;
  const auto check = [](const float* scores, size_t cols, auto... options) {
    test::device_vector<int> out(rows);
    test::run(kerf::device::top_k_rows(kerf::image(scores, rows, cols), kerf::image(out.data(), rows, 1), options...));
    CHECK(test::first_difference(out.to_host(), std::vector(rows, -1)) == "");
  };
  check(nullptr, 0);
  check(nullptr, 4, kerf::length(0));
}

TEST_CASE("a warp selects more winners than it has lanes, from up to 32 scores in each") {
  auto engine = test::random_engine(22);
  for (const size_t cols : {40, 256, 500, 513, 1023, 1024}) {
    // Fewer rows of these types would each get a block.
    check_rows<float, int>(engine, 257, cols, 13 + up_to_power(engine, 8));
    check_rows<__nv_bfloat16, int>(engine, 257, cols, 17 + up_to_power(engine, 5));
    check_rows<signed char, long long>(engine, 257, cols, 1 + (engine() % 64), kerf::best_first);
    check_rows<unsigned long long, int>(engine, 10, cols, 30 + (engine() % 35), kerf::best_first);
  }
}

TEST_CASE("every kernel selects what a stable sort does, for scores of each width") {
  auto engine = test::random_engine(1);
  check_every_size<float, int>(engine);
  check_every_size<float, unsigned long long>(engine, kerf::smallest, kerf::best_first);
  check_every_size<__nv_bfloat16, int>(engine);
  check_every_size<__half, unsigned>(engine, kerf::smallest);
  check_every_size<signed char, long long>(engine, kerf::best_first);
  check_every_size<unsigned long long, int>(engine);
  check_every_size<unsigned short, int, int>(engine, kerf::transform(negated{}));
}

TEST_CASE("scores of one byte take one digit, in a block or a cluster") {
  const test::scoped_multiprocessors enough_for_clusters(8);
  auto engine = test::random_engine(24);
  for (const size_t cols : {100, 3001, 17'000}) {
    check_placed_rows<signed char, long long>(engine, {1, cols + 1, 1}, 2, cols, 65 + up_to_power(engine, 6));
  }
}

TEST_CASE("many rows that lie side by side are read together") {
  auto engine = test::random_engine(10);
  check_transposed_rows<unsigned long long, int>(engine, 8);
  check_transposed_rows<signed char, long long>(engine, 2, kerf::best_first);
}

TEST_CASE("a very long row is shared among blocks, for a small k and for one that no list holds") {
  auto engine = test::random_engine(9);
  for (const size_t k : {size_t{33}, unlisted_k}) check_split_row<unsigned long long, int>(engine, k);
  check_split_row<unsigned short, int, int>(engine, 33, kerf::transform(negated{}));
}

TEST_CASE("equal items tie under a transform that can be rounded in two ways") {
  auto engine = test::random_engine(8);
  for (int round = 0; round < test::rounds(test::on_gpu ? 16 : 1); ++round) {
    const auto fields = test::random_values(engine, 3, 1.F, 2.F);
    const size_t longest = split_bytes / sizeof(candidate);
    const test::device_vector<candidate> in(std::vector(longest, candidate{fields[0], fields[1], fields[2]}));
    // By a list, by digits in one block, and by digits in several.
    for (const auto& [size, k] : {std::pair<size_t, size_t>{6001, 2000}, {24'000, 20'000}, {longest, 20'000}}) {
      test::device_vector<long long> out(k + 100);
      test::run(kerf::device::top_k(in.span().first(size), out.span().first(k), kerf::transform(blended{})));
      indices expected = counting(0, k);
      expected.resize(out.size(), test::poisoned<long long>());
      CHECK(test::first_difference(out.to_host(), expected) == "");
    }
  }
}

TEST_CASE("the device's own plan serves any shape") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(test::on_gpu ? 24 : 8); ++round) {
    const size_t rows = round % 2 == 0 ? engine() % 3 : engine() % (test::on_gpu ? 600 : 14);
    const int bits = rows > 2 ? 12 : 16;
    check_rows<float, int>(engine, rows, up_to_power(engine, bits), up_to_power(engine, bits - 1));
  }
}

TEST_CASE("every plan has room for its list, and keeps its scratch under 1% of the input or 1 MiB") {
  namespace detail = kerf::detail;
  auto engine = test::random_engine(3);
  const auto any_size = [&](int bits) { return 1 + (engine() >> (63 - (engine() % bits))); };
  int faults = 0;
  int kinds[4] = {};
  for (int round = 0; round < 20'000; ++round) {
    const size_t item_bytes = size_t{1} << (engine() % 4);
    const detail::top_k_shape shape = {any_size(12),
                                       any_size(36),
                                       any_size(20),
                                       item_bytes,
                                       round % 3 == 0 ? 8 : item_bytes,
                                       false,
                                       round % 3 != 0 && item_bytes < 8};
    const size_t shared_bytes = round % 2 == 0 ? 64 << 10 : 227 << 10;
    const detail::top_k_plan plan =
        detail::plan_top_k_blocks(shape, round % 2 == 0 ? 40 : 132, shared_bytes, round % 2 == 1);
    const size_t scratch = shape.scratch_bytes(plan.splits, plan.by_digits) + detail::scratch_alignment;
    const size_t wanted = std::min(shape.k, shape.cols);
    const bool can_sort = !plan.by_digits && shape.cols / plan.splits < detail::most_listed_size - 4096 &&
                          detail::list_capacity(plan.cells, wanted, shape.score_bytes == 8 ? 3 : 2) >= wanted;
    const bool holds = plan.register_shift < 0 ||
                       (shape.cols <= size_t{1024} * detail::keys_in_thread << plan.register_shift &&
                        detail::in_registers_layout(1024, {plan.register_shift}, shape.k).bytes() <= shared_bytes);
    const bool is_right = plan.cells * sizeof(unsigned) <= shared_bytes && holds && (can_sort || shape.k > 4096) &&
                          scratch <= std::max<size_t>(shape.rows * shape.cols * item_bytes / 100, 1 << 20);
    faults += is_right ? 0 : 1;
    ++kinds[plan.by_digits ? 3 : plan.splits > 1 ? 2 : std::min(plan.cluster_shift, 1)];
  }
  CHECK(faults == 0);
  CHECK(*std::min_element(kinds, kinds + 4) > 0);
}

TEST_CASE("a workspace may hold anything, and a short one is refused") {
  auto engine = test::random_engine(4);
  const auto scores = test::random_values(engine, split_bytes / sizeof(float), 0.F, 1.F);
  const test::device_vector<float> in(scores);
  for (const size_t k : {size_t{40}, unlisted_k}) {
    size_t size = 0;
    test::run(kerf::device::top_k(span<float>(static_cast<float*>(nullptr), scores.size()),
                                  span<int>(static_cast<int*>(nullptr), k), kerf::workspace_size_to(size)));
    REQUIRE(size > 0);
    test::device_vector<char> bytes(size + 1);
    CHECK(winners_of(scores, k, kerf::workspace(bytes.span().subspan(1))) ==
          test::expected_winners(scores, k, false, false));
    test::device_vector<long long> out(k);
    test::check_refused(kerf::device::top_k(in, out, kerf::workspace(bytes.span().subspan(2))), "the workspace has");
  }
}

TEST_CASE("bad arguments are refused, and nothing is written") {
  test::device_vector<float> floats(100);
  test::device_vector<int> ints(5000);
  const auto scores = floats.span().first(60);
  const auto out = ints.span().first(6);
  const auto rows = kerf::image(floats.data(), 3, 20);
  const auto out_rows = kerf::image(ints.data(), 3, 2);
  using kerf::device::top_k;
  using kerf::device::top_k_rows;
  test::check_refused(top_k(span(floats.data(), (1ULL << 31) + 1), out), "too narrow for a row of 2147483649 scores");
  test::check_refused(top_k(span(floats.data(), 1ULL << 32), span(reinterpret_cast<unsigned*>(ints.data()), 6)),
                      "too narrow");
  test::check_refused(top_k_rows(rows, kerf::image(ints.data(), 2, 2)),
                      "3 rows of scores were given 2 rows of indices");
  test::check_refused(top_k_rows(rows, out_rows, kerf::values_to(kerf::image(floats.data() + 60, 3, 3))),
                      "3 x 2 indices were given values_to of 3 x 3");
  test::check_refused(top_k_rows(rows, kerf::image(ints.data(), 3, 2, 1)), "the indices: rows of 2 elements overlap");
  test::check_refused(top_k(scores, span(reinterpret_cast<int*>(floats.data() + 59), 6)),
                      "the indices overlap the scores");
  test::check_refused(top_k(scores, out, kerf::values_to(floats.span().subspan(55, 6))),
                      "values_to overlaps the scores");
  test::check_refused(top_k_rows(rows, out_rows, kerf::length_from(ints.data() + 5)),
                      "the indices overlap length_from");
  test::check_refused(top_k(scores, out, kerf::length_from(static_cast<int*>(nullptr))),
                      "length_from: 1 elements at null");
  test::check_refused(top_k(scores, out, kerf::length(SIZE_MAX)), "pass a signed length");
  test::check_refused(top_k(scores, ints.span().first(4097), kerf::best_first), "best_first takes a k of up to 4096");
  CHECK(test::first_difference(ints.to_host(), std::vector(5000, test::poisoned<int>())) == "");
  CHECK(test::first_difference(floats.to_host(), std::vector(100, test::poisoned<float>())) == "");
}

#ifdef KERF_EMULATOR

TEST_CASE("a smaller cluster, or one block, takes the place of a cluster that cannot be had") {
  auto engine = test::random_engine(5);
  const test::scoped_multiprocessors enough_for_clusters(16);
  for (const int blocks : {4, 2, 1}) {
    const kerf_emulator::scoped_cluster_limit limit(blocks);
    check_rows<unsigned long long, int>(engine, 2, 17'000, 40);
    for (const size_t k : {40, 400}) CHECK(winners_of(std::vector<float>(20'000), k) == counting(0, k));
  }
}

namespace {

/// Notes the size of each cluster that reads a score.
struct noting_cluster {
  unsigned* blocks;

  __device__ float operator()(float x) const {
    *blocks = gridDim.y;
    return x;
  }
};

}  // namespace

TEST_CASE("a row gets the largest cluster that can be had") {
  const kerf_emulator::scoped_attribute has_clusters(cudaDevAttrClusterLaunch, 1);
  const kerf_emulator::scoped_attribute hopper(cudaDevAttrComputeCapabilityMajor, 9);
  const kerf_emulator::scoped_cluster_limit limit(4);
  const test::scoped_multiprocessors enough_for_clusters(16);
  test::device_vector<unsigned> blocks(1);
  CHECK(winners_of(std::vector<float>(70'000), 40, kerf::transform(noting_cluster{blocks.data()})) == counting(0, 40));
  CHECK(blocks.to_host()[0] == 4);
}

TEST_CASE("a limit on clusters does not erase the caller's pending error") {
  const test::scoped_multiprocessors of_h100(132);
  const kerf_emulator::scoped_cluster_limit limit(8);
  std::vector<float> scores(128'256);
  std::iota(scores.begin(), scores.end(), 0.F);
  REQUIRE(test::launch(+[] {}, 0, 1, 0).code == cudaErrorInvalidConfiguration);
  CHECK(winners_of(scores, 50) == counting(128'206, 50));
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
}

#else

TEST_CASE("a replayed graph reads its lengths afresh") {
  std::vector<float> scores(3'000'000);
  std::iota(scores.begin(), scores.end(), 0.F);
  const test::device_vector<float> in(scores);
  const test::device_vector<int> later{77'777};
  test::device_vector<int> length{0};
  test::device_vector<long long> out(100);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  test::replay_as_graph(stream, 2, [&] {
    CHECK(kerf::device::top_k(in, out, kerf::length_from(length.data()), kerf::stream(stream)).ok());
    CHECK(cudaMemcpyAsync(length.data(), later.data(), sizeof(int), cudaMemcpyDefault, stream) == cudaSuccess);
  });
  CHECK(out.to_host() == counting(77'677, 100));
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_CASE("the largest cluster that holds a row can be captured in a graph") {
  std::vector<float> scores(200'000);
  std::iota(scores.begin(), scores.end(), 0.F);
  const test::device_vector<float> in(scores);
  test::device_vector<long long> out(100);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  test::replay_as_graph(stream, 2, [&] { CHECK(kerf::device::top_k(in, out, kerf::stream(stream)).ok()); });
  CHECK(out.to_host() == counting(199'900, 100));
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

namespace {

__global__ __launch_bounds__(1024) void select_in_one_block(span<const signed char> scores, span<long long> winners) {
  __shared__ unsigned cells[kerf::select_cells(50)];
  kerf::block_select(cells).top_k(scores, winners);
}

}  // namespace

TEST_SUITE("large") {
  TEST_CASE("long rows take splits, or digits, on the device's own plan") {
    auto engine = test::random_engine(6);
    for (const size_t k : {1U, 2048U, 10'000U, 300'000U}) check_rows<float, int>(engine, 1, 1'100'000, k);
    check_rows<float, unsigned long long>(engine, 1, 1'100'000, 4096, kerf::smallest, kerf::best_first);
  }

  TEST_CASE("a row may be longer than 2^32") {
    constexpr long long size = (1LL << 32) + 1000;
    const indices raised = {size - 1, 1LL << 32, 3'000'000'000};
    if (!test::has_free_memory(size)) return;
    test::device_vector<signed char> in(size);
    for (size_t i = 0; i < raised.size(); ++i)
      REQUIRE(cudaMemset(in.data() + raised[i], 9 - static_cast<int>(i), 1) == cudaSuccess);
    const auto check = [&](size_t k, auto... options) {
      test::device_vector<long long> out(k);
      test::run(kerf::device::top_k(in, out, options...));
      indices expected = counting(0, k - raised.size());
      if constexpr (sizeof...(options) > 0) {
        expected.insert(expected.begin(), raised.begin(), raised.end());
      } else {
        expected.insert(expected.end(), raised.rbegin(), raised.rend());
      }
      CHECK(test::first_difference(out.to_host(), expected) == "");
    };
    check(50, kerf::best_first);
    check(100'000);

    // In one block, the counts pass 2^32.
    test::device_vector<long long> out(50);
    test::run(kerf::launch(select_in_one_block, 1, 1024, kerf::layout(), nullptr, in, out));
    indices expected = counting(0, 47);
    expected.insert(expected.end(), raised.rbegin(), raised.rend());
    CHECK(out.to_host() == expected);
  }
}

#endif

TEST_SUITE("races") {
  TEST_CASE("the blocks of a cluster, and the steps of a selection by digits, have their barriers") {
    auto engine = test::random_engine(7);
    check_every_size<float, int>(engine);
    check_split_row<float, int>(engine, unlisted_k);
    const test::scoped_multiprocessors enough_for_clusters(8);
    for (const long long size : {2000, 17'000}) {
      std::vector<float> scores(size);
      scores[700] = scores[size - 1] = 1;
      CHECK(winners_of(scores, 3, kerf::best_first) == indices{700, size - 1, 0});
      CHECK(winners_of(scores, 64).back() == size - 1);
      // So many tie that the threshold of a few winners takes a second round.
      CHECK(winners_of(scores, 64, kerf::best_first)[1] == size - 1);
    }
  }
}
