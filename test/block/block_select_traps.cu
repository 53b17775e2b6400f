#include <kerf/block/block_select.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/warp/warp_select.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

__global__ void sort_best(span<const int> scores, span<int> indices, span<int> values, size_t cells) {
  kerf::block_select(kerf::array<unsigned>(cells).carve())
      .top_k(scores, indices, kerf::values_to(values), kerf::best_first);
}

/// The call traps before it reads a score, so there need not be as many as it is told.
void expect_trap_with(size_t scores, size_t k, size_t values, size_t cells, const char* message,
                      size_t values_at = 9000) {
  test::device_vector<int> memory(15'000);
  const auto launch = [&] {
    return kerf::launch(sort_best, 1, 40, kerf::array<unsigned>(cells), nullptr, {memory.data(), scores},
                        memory.span().subspan(100, k), memory.span().subspan(values_at, values), cells);
  };
  test::expect_trap(launch, message);
}

constexpr size_t enough = kerf::select_cells(4096);

__global__ void select_into_cells(span<const int> scores, size_t length) {
  const span<unsigned> cells = kerf::array<unsigned>(enough).carve();
  kerf::block_select(cells).top_k(scores, cells.last(2), kerf::length(length));
}

__global__ void select_from_own_array(span<int> indices) {
  const int own[2] = {indices[0], kerf::thread_rank()};
  kerf::block_select(kerf::array<unsigned>(enough).carve()).top_k(own, indices);
}

__global__ void select_in_subwarps(int k, int* out) { *out = kerf::warp_select<8>().top_k(*out, k).index; }

}  // namespace

TEST_CASE("a thread's own array traps as a range") {
  test::device_vector<int> indices(2);
  test::expect_trap(
      [&] { return kerf::launch(select_from_own_array, 1, 32, kerf::array<unsigned>(enough), nullptr, indices); },
      "call top_k(items, k) of a kerf::warp_select");
}

TEST_CASE("more winners than a subwarp has lanes trap") {
  test::device_vector<int> out(1);
  test::expect_trap([&] { return kerf::launch(select_in_subwarps, 1, 32, kerf::layout(), nullptr, 9, out.data()); },
                    "a k of 9, and its lanes hold 8 winners");
}

TEST_CASE("too few cells trap") {
  expect_trap_with(100, 50, 50, kerf::select_cells(50) - 1, "selecting 50 scores was given only");
}

TEST_CASE("too few values trap") {
  expect_trap_with(100, 50, 49, enough, "the top 50 was given values_to with a row of 49");
}

TEST_CASE("indices that are too narrow trap") {
  expect_trap_with((1ULL << 31) + 1, 5, 5, enough, "too narrow for 2147483649 scores");
}

TEST_CASE("best_first traps on a k above 4,096") {
  expect_trap_with(100, 4097, 4097, enough, "best_first takes up to 4096");
}

TEST_CASE("indices that overlap the scores trap") { expect_trap_with(101, 5, 5, enough, "must lie apart"); }

TEST_CASE("values that overlap the indices trap") { expect_trap_with(100, 5, 5, enough, "must lie apart", 104); }

TEST_CASE("values that overlap the scores trap") { expect_trap_with(100, 5, 5, enough, "must lie apart", 0); }

TEST_CASE("indices that overlap the cells trap") {
  const test::device_vector<int> scores(10);
  test::expect_trap(
      [&] {
        return kerf::launch(select_into_cells, 1, 32, kerf::array<unsigned>(enough), nullptr, scores.span(),
                            scores.size());
      },
      "must lie apart");
}

TEST_CASE("a length of SIZE_MAX traps") {
  const test::device_vector<int> scores(10);
  test::expect_trap(
      [&] {
        return kerf::launch(select_into_cells, 1, 32, kerf::array<unsigned>(enough), nullptr, scores.span(), SIZE_MAX);
      },
      "pass a signed length");
}
