// Selections from items in registers: by warp_select, and by a block_select.
#include <cuda_fp8.h>

#include <kerf/block/block_select.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/warp/warp_select.cuh>

#include "block/select_model.cuh"

namespace {

using cuda::std::span;
using indices = std::vector<long long>;

constexpr int whole_block = 0;

/// Each thread writes `Each` results of each of two calls of top_k, and then those of two calls of best.
template <class T>
struct request {
  span<const T> items;
  span<long long> indices;
  span<T> values;
  int k;
  int length;
};

template <int Count, int Each, class Select, class T>
__device__ void make_calls(const Select& select, const request<T>& given) {
  const int rank = kerf::thread_rank();
  T items[Count];
  for (int i = 0; i < Count; ++i) items[i] = given.items[(rank * Count) + i];
  const auto largest = select.template top_k<Each>(items, given.k);
  const auto smallest =
      select.template top_k<Each>(items, given.k, kerf::smallest, kerf::best_first, kerf::length(given.length));
  int place = rank * ((2 * Each) + 2);
  const auto write = [&](T value, int index) {
    given.values[place] = value;
    given.indices[place++] = index;
  };
  for (const auto& [value, index] : largest) write(value, index);
  for (const auto& [value, index] : smallest) write(value, index);
  const auto most = select.best(items, kerf::length(given.length));
  const auto least = select.best(items, kerf::smallest);
  write(most.value, most.index);
  write(least.value, least.index);
}

template <class T, int Count, int Each, int Width>
__global__ __launch_bounds__(1024) void select_from_items(request<T> given) {
  if constexpr (Width == whole_block) {
    const auto cells = kerf::array<unsigned>(kerf::select_cells() + 1).carve();
    make_calls<Count, Each>(kerf::block_select(cells.subspan(1)), given);
  } else {
    make_calls<Count, Each>(kerf::warp_select<Width>(), given);
  }
}

/// Compares all that each thread gets with a stable sort of its subwarp's items, or its block's.
template <class T, int Count, int Each, int Width>
void check_items(std::mt19937_64& engine, dim3 block) {
  const auto threads = static_cast<int>(block.x * block.y * block.z);
  const int width = Width == whole_block ? threads : Width;
  const int lanes = std::min(width, 32);
  const int fewest_lanes = threads % width == 0 ? lanes : threads % width;
  const int k = test::uniform(engine, 0, fewest_lanes * Each);
  const int length = test::uniform(engine, -1, ((width * Count) >> (engine() % 3 * 2)) + 1);
  INFO(threads, " threads, width ", Width, ", ", Count, " items, k ", k, ", length ", length);

  std::vector<T> items;
  indices expected;
  std::vector<long double> expected_values;
  for (int first = 0; first < threads; first += width) {
    const int present = std::min(width, threads - first);
    const std::vector<T> all = test::awkward_scores<T>(engine, present * Count);
    const std::vector<T> some(all.begin(), all.begin() + std::clamp(length, 0, present * Count));
    items.insert(items.end(), all.begin(), all.end());
    const indices by_top_k[] = {test::expected_winners(all, k, false, false),
                                test::expected_winners(some, k, true, true)};
    const indices by_best[] = {test::expected_winners(some, 1, false, true),
                               test::expected_winners(all, 1, true, true)};
    const auto expect = [&](const indices& winners, size_t place) {
      expected.push_back(place < winners.size() ? winners[place] : -1);
      expected_values.push_back(expected.back() < 0 ? 0 : test::as_real(all[expected.back()]));
    };
    for (int rank = 0; rank < present; ++rank) {
      for (const indices& winners : by_top_k) {
        for (int i = 0; i < Each; ++i) expect(winners, (rank % lanes * Each) + i);
      }
      for (const indices& winners : by_best) expect(winners, 0);
    }
  }

  const test::device_vector<T> in(items);
  test::device_vector<long long> winners(expected.size());
  test::device_vector<T> values(expected.size());
  test::run(kerf::launch(select_from_items<T, Count, Each, Width>, 1, block,
                         kerf::array<unsigned>(kerf::select_cells() + 1), nullptr,
                         request<T>{in.span(), winners.span(), values.span(), k, length}));
  CHECK(test::first_difference(winners.to_host(), expected) == "");
  const auto ties_with = [](T value, long double wanted) {
    return !test::is_lower(test::as_real(value), wanted) && !test::is_lower(wanted, test::as_real(value));
  };
  const std::vector<T> got = values.to_host();
  CHECK(std::equal(got.begin(), got.end(), expected_values.begin(), ties_with));
}

__global__ void select_in_odd_subwarps(int* out) {
  const int rank = kerf::thread_rank();
  out[rank] = (rank / 8) % 2 == 1 ? kerf::warp_select<8>().top_k(rank % 3, 3, kerf::best_first).index : -2;
}

/// Two groups of two warps and one lone warp select at the same time, and then again with the same cells.
__global__ void select_in_groups(int* out) {
  const int rank = kerf::thread_rank();
  const auto cells = kerf::row(kerf::matrix<unsigned>(3, kerf::select_cells()).carve(), rank / 64);
  const cuda::std::array<int, 2> items = {rank % 50, -rank};
  const auto write_two = [&](int first, int second) { out[rank] = (1000 * first) + second; };
  if (rank < 128) {
    const kerf::block_select select(kerf::warps<2>(rank / 64 * 2, 1 + (rank / 64)), cells);
    const int best = select.best(items).index;
    write_two(best, select.top_k(items, 32, kerf::smallest, kerf::best_first).index);
  } else {
    const kerf::block_select select(kerf::this_warp(), cells);
    const int best = select.best(items).index;
    write_two(best, select.top_k(items, 32, kerf::smallest, kerf::best_first).index);
  }
}

dim3 small_block(std::mt19937_64& engine) { return {test::uniform(engine, 1U, 48U), test::uniform(engine, 1U, 2U), 1}; }

__global__ void select_in_two_ways(span<const __nv_fp8_e5m2> scores, span<__nv_fp8_e5m2> values) {
  __shared__ unsigned cells[kerf::select_cells(3)];
  __shared__ int winners[3];
  kerf::block_select(cells).top_k(scores, winners, kerf::values_to(values.first(3)));
  values[3 + threadIdx.x] = kerf::warp_select<4>().top_k(scores[threadIdx.x], 3).value;
}

}  // namespace

TEST_CASE("warps and subwarps, whole or partial, select what a stable sort does") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(test::on_gpu ? 100 : 24); ++round) {
    const dim3 block = round % 2 == 0 ? dim3(64) : small_block(engine);
    check_items<float, 12, 1, 32>(engine, block);
    check_items<long long, 3, 2, 32>(engine, block);
    check_items<__nv_bfloat16, 32, 1, 16>(engine, block);
    check_items<__half, 5, 4, 8>(engine, block);
    check_items<double, 1, 1, 4>(engine, block);
    check_items<unsigned, 8, 3, 1>(engine, block);
  }
}

TEST_CASE("a block of any shape selects from its threads' items") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(test::on_gpu ? 60 : 8); ++round) {
    check_items<float, 3, 1, whole_block>(engine, test::random_block(engine));
    check_items<signed char, 1, 2, whole_block>(engine, small_block(engine));
  }
}

TEST_CASE("a subwarp selects from one number in each lane while its neighbours take another branch") {
  test::device_vector<int> out(28);
  test::run(kerf::launch(select_in_odd_subwarps, 1, 28, kerf::layout(), nullptr, out.data()));
  const std::vector<int> expected = {-2, -2, -2, -2, -2, -2, -2, -2, 0,  3,  6, -1, -1, -1,
                                     -1, -1, -2, -2, -2, -2, -2, -2, -2, -2, 2, 1,  0,  -1};
  CHECK(test::first_difference(out.to_host(), expected) == "");
}

TEST_CASE("an infinite score of 8 bits keeps its value") {
  constexpr unsigned char bits[] = {0x7c, 0x7b, 0xfc};  // infinity, the largest number, and minus infinity
  std::vector<__nv_fp8_e5m2> expected;
  for (int i = 0; i < 6; ++i) expected.push_back(test::from_bits<__nv_fp8_e5m2>(bits[i % 3]));
  const test::device_vector<__nv_fp8_e5m2> scores(expected);
  test::device_vector<__nv_fp8_e5m2> values(6);
  test::run(kerf::launch(select_in_two_ways, 1, 3, kerf::layout(), nullptr, scores.span().first(3), values));
  CHECK(test::first_difference(values.to_host(), expected) == "");
}

TEST_SUITE("races") {
  TEST_CASE("groups select from their items at the same time, with no barrier between calls") {
    test::device_vector<int> out(160);
    test::run(
        kerf::launch(select_in_groups, 1, 160, kerf::matrix<unsigned>(3, kerf::select_cells()), nullptr, out.data()));
    std::vector<int> expected(160);
    for (int rank = 0; rank < 160; ++rank) {
      const int first = rank / 64 * 64;
      const int best = 49 - (first % 50);
      const int place = std::min(64, 160 - first) - 1 - (rank % 32);
      expected[rank] = (1000 * 2 * best) + (2 * place) + 1;
    }
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }
}
