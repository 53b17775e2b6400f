#include <kerf/block/block_select.cuh>
#include <kerf/device/launch.cuh>

#include "block/select_model.cuh"

namespace {

using cuda::std::span;
using indices = std::vector<long long>;

/// What a kernel selects from, and where it writes.
template <class T>
struct request {
  span<const T> scores;
  span<long long> winners;
  span<T> values;
  unsigned cells;
  unsigned misalignment;

  [[nodiscard]] __host__ __device__ auto plan() const { return kerf::array<unsigned>(misalignment + cells); }
  [[nodiscard]] __device__ span<unsigned> carve() const { return plan().carve().subspan(misalignment); }
};

template <class T>
__global__ __launch_bounds__(1024) void select_largest(request<T> given) {
  kerf::block_select(given.carve()).top_k(given.scores, given.winners, kerf::values_to(given.values));
}

template <class T>
__global__ __launch_bounds__(1024) void sort_smallest(request<T> given) {
  const kerf::block_select select(given.carve(), kerf::synced);
  select.top_k(given.scores, given.winners, kerf::values_to(given.values), kerf::smallest, kerf::best_first);
}

__global__ void sort_in_last_warp(request<short> given) {
  if (kerf::thread_rank() / 32 != (kerf::block_size() - 1) / 32) return;
  const kerf::block_select select(kerf::this_warp(), given.carve());
  select.top_k(given.scores, given.winners, kerf::values_to(given.values), kerf::best_first);
}

/// Runs `kernel` on scores at any address, and compares its indices and values with a stable sort's.
template <class T, class... Arguments>
void check_selection(void (*kernel)(request<T>, Arguments...), dim3 block, const std::vector<T>& scores, size_t k,
                     bool smallest, bool best_first, Arguments... arguments) {
  INFO(scores.size(), " scores, k ", k, ", ", block.x * block.y * block.z, " threads");
  const auto offset = static_cast<unsigned>((scores.size() + k) % 7);
  std::vector<T> placed(offset, test::poisoned<T>());
  placed.insert(placed.end(), scores.begin(), scores.end());
  const test::device_vector<T> in(placed);
  test::device_vector<long long> winners(k);
  test::device_vector<T> values(k);
  const request<T> given = {in.span().subspan(offset), winners.span(), values.span(),
                            static_cast<unsigned>(kerf::select_cells(k)), offset % 4};
  test::run(kerf::launch(kernel, 1, block, given.plan(), nullptr, given, arguments...));

  const indices expected = test::expected_winners(scores, k, smallest, best_first);
  std::vector<T> expected_values;
  for (const long long i : expected) expected_values.push_back(i < 0 ? test::poisoned<T>() : scores[i]);
  CHECK(test::first_difference(winners.to_host(), expected) == "");
  CHECK(test::first_difference(values.to_host(), expected_values) == "");
}

size_t up_to_power(std::mt19937_64& engine, int most_bits) {
  return test::uniform<size_t>(engine, 0, size_t{1} << test::uniform(engine, most_bits / 3, most_bits));
}

/// Replaces the first `spoiled` guesses with one that lets too few or too many entries through, and counts them all.
struct spoiling_cluster : kerf::detail::no_cluster {
  int spoiled;
  bool too_many;
  int* guesses;

  template <class List>
  __device__ auto broadcast(const List& list, typename List::value threshold) {
    if (list.rank == 0) ++*guesses;
    if (spoiled-- <= 0) return threshold;
    return too_many ? List::value::worst() : typename List::value{0, 0};
  }
};

__global__ void select_despite(request<float> given, bool best_first, spoiling_cluster cluster) {
  namespace detail = kerf::detail;
  const detail::score_row<float, detail::unchanged> row = {given.scores.data(), given.scores.size(), 1, {}, true};
  const detail::range_output<long long, detail::plane<float>> out = {given.winners.data(),
                                                                     detail::as_plane(given.values)};
  detail::select_from_row(kerf::this_block(), given.carve(), row, given.winners.size(), best_first, out, cluster);
}

/// Gives the number of guesses that were made.
int check_despite(const std::vector<float>& scores, size_t k, bool best_first, int spoiled, bool too_many) {
  test::device_vector<int> guesses{0};
  check_selection(select_despite, 96, scores, k, false, best_first, best_first,
                  spoiling_cluster{{}, spoiled, too_many, guesses.data()});
  return guesses.to_host()[0];
}

struct reading {
  short station;
  short low;
  short high;
};

struct spread {
  __host__ __device__ float operator()(const reading& x) const { return static_cast<float>(x.high - x.low); }
};

constexpr size_t few = 5;
constexpr size_t readings_each = 2000;

__host__ __device__ auto two_groups_plan() {
  return kerf::layout(kerf::matrix<unsigned>(2, kerf::select_cells(few)), kerf::matrix<reading>(2, readings_each),
                      kerf::matrix<unsigned>(2, few));
}

/// Two groups select twice each, from and to shared memory, with no barrier of their own. The first warp has left.
__global__ void select_in_two_groups(span<const reading> in, span<unsigned> out) {
  if (kerf::thread_rank() < 32) return;
  const int own = (kerf::thread_rank() - 32) / 64;
  const auto group = kerf::warps<2>(1 + (2 * own), 1 + own);
  auto [cells, readings, winners] = two_groups_plan().carve();
  const kerf::block_select select(group, kerf::row(cells, own));
  for (size_t i = group.thread_rank(); i < readings_each; i += 64) readings(own, i) = in[(own * readings_each) + i];
  KERF_DETAIL_NO_UNROLL
  for (size_t call = 0; call < 2; ++call) {
    select.top_k(kerf::row(readings, own), kerf::row(winners, own), kerf::transform(spread{}),
                 kerf::length(readings_each >> call));
    if (const size_t place = 63 - group.thread_rank(); place < few)
      out[(((own * 2) + call) * few) + place] = winners(own, place);
  }
}

}  // namespace

TEST_CASE("select_cells grows with k, and stays within what every GPU has") {
  static_assert(kerf::select_cells(2048) * sizeof(unsigned) <= 48 << 10, "it must fit in static shared memory");
  static_assert(kerf::select_cells(1ULL << 40) * sizeof(unsigned) <= 63 << 10);
  int faults = 0;
  for (unsigned k = 0; k <= 4096; ++k) faults += kerf::select_cells(k) > kerf::select_cells(k + 1) ? 1 : 0;
  CHECK(faults == 0);
}

TEST_CASE("select_cells has room to sort the most winners of the widest type") {
  auto engine = test::random_engine(11);
  check_selection(sort_smallest<double>, 256, test::awkward_scores<double>(engine, 5000), 4096, true, true);
}

TEST_CASE_TEMPLATE("scores of every type are sorted, and keep their bits", T, signed char, unsigned char, short,
                   unsigned short, int, unsigned, long long, unsigned long long, __half, __nv_bfloat16, float, double) {
  auto engine = test::random_engine(1);
  std::vector<T> scores;
  for (int round = 0; round < 60; ++round) {
    for (const T x : test::awkward_scores<T>(engine, 10)) scores.push_back(x);
  }
  check_selection(sort_smallest<T>, 64, scores, scores.size(), true, true);
}

TEST_CASE("a block of any shape selects what a stable sort does") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(test::on_gpu ? 60 : 24); ++round) {
    const size_t size = up_to_power(engine, 15);
    check_selection(select_largest<float>, test::random_block(engine), test::awkward_scores<float>(engine, size),
                    up_to_power(engine, 13), false, false);
    check_selection(sort_smallest<double>, test::random_block(engine), test::awkward_scores<double>(engine, size),
                    up_to_power(engine, 12), true, true);
  }
}

TEST_CASE("a warp, whole or partial, selects from short rows and from long ones") {
  auto engine = test::random_engine(3);
  for (int round = 0; round < test::rounds(60); ++round) {
    const size_t size = round % 8 == 0 ? 5000 : test::uniform<size_t>(engine, 0, 540);
    check_selection(sort_in_last_warp, round % 5 == 0 ? 45 : 64, test::awkward_scores<short>(engine, size),
                    test::uniform<size_t>(engine, 0, 34), false, true);
  }
}

TEST_CASE("a k that no list holds is selected by digits") {
  auto engine = test::random_engine(4);
  for (const size_t k : {7000U, 11'999U, 12'000U, 13'000U}) {
    check_selection(select_largest<float>, 70, test::awkward_scores<float>(engine, 12'000), k, false, false);
  }
}

TEST_CASE("winners come in ascending order, whether they are spread out, in runs, or both") {
  auto engine = test::random_engine(10);
  // A bitmap sorts the first two, in one turn and in two. Bins sort the spread winners of the third.
  for (const size_t size : {15'000U, 25'000U, 40'000U}) {
    std::vector<float> scores = test::random_values(engine, size, 0.F, 1.F);
    check_selection(select_largest<float>, 32, scores, 400, false, false);
    std::fill_n(scores.begin() + 9000, 380, 2.F);
    check_selection(select_largest<float>, 32, scores, 400, false, false);
  }
  // One thread has four bins, which are overfull, so the bitonic sort runs.
  check_selection(select_largest<float>, 1, test::random_values(engine, 3000, 0.F, 1.F), 700, false, false);
}

TEST_CASE("best_first takes 4,096 winners of 64 bits, however they tie") {
  auto engine = test::random_engine(5);
  std::vector<double> scores = test::random_values(engine, 9000, -1.0, 1.0);
  check_selection(sort_smallest<double>, 128, scores, 4096, true, true);
  for (double& x : scores) x = std::round(x);
  check_selection(sort_smallest<double>, 128, scores, 4096, true, true);
}

TEST_CASE("a failed guess is made again, and after three the row is selected by digits") {
  auto engine = test::random_engine(6);
  for (int spoiled = 1; spoiled <= 3; ++spoiled) {
    for (const bool too_many : {false, true}) {
      for (const bool best_first : {false, true}) {
        const int guesses =
            check_despite(test::awkward_scores<float>(engine, 6000), 150, best_first, spoiled, too_many);
        CHECK(guesses >= std::min(spoiled + 1, 3));
        CHECK(guesses <= 3);
      }
    }
  }
}

TEST_CASE("most first guesses hold, on every kind of row") {
  auto engine = test::random_engine(7);
  constexpr int rows = 24;
  int guesses = 0;
  for (int row = 0; row < rows; ++row) {
    guesses += check_despite(test::awkward_scores<float>(engine, 10'000), row % 2 == 0 ? 20 : 700, false, 0, false);
  }
  CHECK(guesses >= rows);
  CHECK(guesses < rows * 3 / 2);
}

TEST_SUITE("races") {
  TEST_CASE("groups select at the same time, in shared memory, with transform and length") {
    auto engine = test::random_engine(8);
    std::vector<reading> readings(2 * readings_each);
    for (reading& x : readings) x = {0, static_cast<short>(engine() % 300), static_cast<short>(engine() % 300)};
    const test::device_vector<reading> in(readings);
    test::device_vector<unsigned> out(4 * few);
    test::run(kerf::launch(select_in_two_groups, 1, 160, two_groups_plan(), nullptr, in, out));
    indices expected;
    for (size_t call = 0; call < 4; ++call) {
      const reading* first = &readings[call / 2 * readings_each];
      std::vector<float> spreads(readings_each >> (call % 2));
      std::transform(first, first + spreads.size(), spreads.begin(), spread{});
      for (const long long i : test::expected_winners(spreads, few, false, false)) expected.push_back(i);
    }
    const auto got = out.to_host();
    CHECK(indices(got.begin(), got.end()) == expected);
  }

  TEST_CASE("the retries, the digits and the sorts have their barriers") {
    auto engine = test::random_engine(9);
    std::vector<float> scores = test::random_values(engine, 4000, -2.F, 2.F);
    CHECK(check_despite(scores, 300, false, 1, true) >= 2);
    check_selection(select_largest<float>, 40, test::random_values(engine, 20'000, 0.F, 1.F), 200, false, false);
    for (float& x : scores) x = x > 1.99F ? 1e30F * x : 0;
    CHECK(check_despite(scores, 600, true, 3, false) == 3);
    check_selection(sort_in_last_warp, 32, test::awkward_scores<short>(engine, 300), 9, false, true);
  }
}
