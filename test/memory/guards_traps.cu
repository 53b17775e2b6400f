// Faults that are planted in kernels with guarded layouts. Without KERF_CHECKS, only the right kernels run.
#include <cmath>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/fit.cuh>
#include <kerf/memory/describe.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

constexpr unsigned threads = 64;

__host__ __device__ auto stage_plan(int n) {
  return kerf::layout(kerf::array<int>(n), kerf::swizzled<float, 32>(8, 8));
}

__host__ __device__ auto bare_plan(int n) {
  return kerf::layout(kerf::array<float>(n), kerf::object<kerf::scan_storage<float>>(),
                      kerf::phases(kerf::repeat(3, stage_plan(n)), kerf::padded<float>(2, n)),
                      kerf::overlay(kerf::array<char>(5), kerf::array<short>(n)));
}

__host__ __device__ auto plan(int n) { return kerf::guarded(bare_plan(n)); }

enum class fault : unsigned char {
  none,
  past_array,
  before_array,
  through_data,
  long_span,
  before_returning,
  past_copy,
  past_swizzled,
  past_last_phase,
  past_overlay,
  no_such_copy,
  unwritten,
  earlier_phase,
};

/// Uses every byte of every region, and gives 64 + 2 * 64.
__global__ void use_all(fault which, int n, float* out) {
  const auto [values, storage, steps, either] = plan(n).carve();
  const unsigned i = threadIdx.x;
  const bool plants = i == 7;
  if (which != fault::unwritten || i < 60) values[i] = 1;
  float* const first = values.data();
  if (plants && which == fault::past_array) first[values.size()] = 1;
  if (plants && which == fault::before_array) first[-1] = 1;
  if (which == fault::through_data) values.data()[i + 1] = 1;
  const kerf::block_scan scan(storage);
  const float sum = scan.reduce_range(values);
  if (which == fault::long_span) scan.exclusive_range(span(first, 65), span(first, 65));

  const auto ring = steps.enter<0>();
  for (size_t stage = 0; stage < ring.size() + (which == fault::no_such_copy ? 1 : 0); ++stage) {
    const auto [ints, tile] = ring[stage];
    ints[i] = 0;
    tile(i / 8, i % 8) = 0;
    if (plants && stage == 1 && which == fault::past_copy) ints.data()[n] = 0;
    if (plants && stage == 2 && which == fault::past_swizzled) tile.data_handle()[tile.mapping()(8, 3)] = 0;
  }
  const auto rows = steps.enter<1>();
  if (which != fault::earlier_phase) rows(0, i) = rows(1, i) = 1;
  if (plants && which == fault::past_last_phase) rows.data_handle()[rows.mapping()(1, 40) + rows.stride(0)] = 0;
  const float more = scan.reduce(rows(0, i) + rows(1, i));

  const auto shorts = cuda::std::get<1>(either);
  shorts.data()[i + (which == fault::past_overlay ? 1 : 0)] = 0;
  if (plants && which == fault::before_returning) first[n] = 1;
  if (i > 0) return;
  *out = sum + more;
}

float result_with(fault which) {
  test::device_vector<float> out(1);
  test::run(kerf::launch(use_all, 3, threads, plan(threads), nullptr, which, threads, out.data()));
  return out.to_host()[0];
}

struct two_arrays {
  span<int> first;
  span<int> second;
};

__host__ __device__ auto pair_plan() {
  return kerf::layout(kerf::guarded(kerf::array<int>(threads)), kerf::array<int>(threads));
}

/// Carves twice in turn, and passes a copy of the views around.
__global__ void use_struct(unsigned beyond, int* out) {
  for (int round = 0; round < 2; ++round) {
    const auto shared = pair_plan().carve<two_arrays>();
    const auto write = [=](unsigned i) { shared.second.data()[i] = shared.first[i % threads] = round; };
    write(threadIdx.x + beyond);
    __syncthreads();
    const auto [first, second] = shared;
    if (threadIdx.x == 0) *out = first.back() + second.back();
    __syncthreads();
  }
}

struct add_sizes {
  __device__ size_t operator()(span<int> first, span<int> second) const { return first.size() + second.size(); }
};

/// Treats what carve gives as the plain tuple or span.
__global__ void use_as_plain(int* out) {
  *out = static_cast<int>(cuda::std::apply(add_sizes{}, pair_plan().carve()));
  auto lone = kerf::guarded(kerf::array<int>(threads)).carve();
  lone = lone.subspan(1);
  *out += static_cast<int>(lone.size());
}

}  // namespace

TEST_CASE("the views of a guarded layout work as the plain ones do") {
  test::device_vector<int> out(1);
  test::run(kerf::launch(use_as_plain, 1, 1, pair_plan(), nullptr, out.data()));
  CHECK(out.to_host()[0] == 64 + 64 + 63);
}

TEST_CASE("kernels that keep to their regions raise no alarm") {
  CHECK(result_with(fault::none) == 192);
  test::device_vector<int> out(1);
  test::run(kerf::launch(use_struct, 2, threads, pair_plan(), nullptr, 0, out.data()));
  CHECK(out.to_host()[0] == 2);
}

#ifndef KERF_CHECKS

static_assert(std::is_same_v<decltype(plan(1)), decltype(bare_plan(1))>, "without checks, guards are nothing at all");

#else

namespace {

void expect_trap(fault which, const char* message) {
  test::device_vector<float> out(1);
  test::expect_trap(
      [&] { return kerf::launch(use_all, 1, threads, plan(threads), nullptr, which, threads, out.data()); }, message);
}

__host__ __device__ auto lone_array() { return kerf::guarded(kerf::array<int>(threads)); }

__global__ void carve_twice(bool both_guarded) {
  const auto first = lone_array().carve();
  first[threadIdx.x] = 1;
  if (both_guarded) {
    lone_array().carve()[threadIdx.x] = 2;
  } else {
    kerf::array<int>(threads).carve()[threadIdx.x] = 2;
  }
}

void expect_second_carve(bool both_guarded) {
  test::expect_trap([&] { return kerf::launch(carve_twice, 1, threads, lone_array(), nullptr, both_guarded); },
                    "a second carve()");
}

}  // namespace

TEST_CASE("a sum of 64 floats of which 60 were written is NaN") { CHECK(std::isnan(result_with(fault::unwritten))); }
TEST_CASE("what an earlier phase left is NaN") { CHECK(std::isnan(result_with(fault::earlier_phase))); }

TEST_CASE("a write one past an array traps") {
  expect_trap(fault::past_array, "past the end of region 0, which has 256 bytes");
}
TEST_CASE("a write before an array traps") { expect_trap(fault::before_array, "before the start of region 0,"); }
TEST_CASE("an overrun through data() traps") { expect_trap(fault::through_data, "past the end of region 0,"); }
TEST_CASE("a scan of too long a span traps") { expect_trap(fault::long_span, "past the end of region 0,"); }
TEST_CASE("an overrun by a thread that returns early traps") {
  expect_trap(fault::before_returning, "past the end of region 0,");
}
TEST_CASE("an overrun in a copy traps when its phase ends") {
  expect_trap(fault::past_copy, "past the end of region 2.0[1].0,");
}
TEST_CASE("a row past a swizzled matrix traps") {
  expect_trap(fault::past_swizzled, "past the end of region 2.0[2].1,");
}
TEST_CASE("a row past a matrix of the last phase traps") {
  expect_trap(fault::past_last_phase, "past the end of region 2.1,");
}
TEST_CASE("a write past an overlay traps") { expect_trap(fault::past_overlay, "past the end of region 3,"); }
TEST_CASE("a copy past the last traps") { expect_trap(fault::no_such_copy, "copy 3 was asked of a repeat of 3"); }

TEST_CASE("an overrun of a struct's view traps") {
  test::device_vector<int> out(1);
  test::expect_trap([&] { return kerf::launch(use_struct, 1, threads, pair_plan(), nullptr, 1, out.data()); },
                    "past the end of region 1,");
}

TEST_CASE("a second guarded carve traps") { expect_second_carve(true); }
TEST_CASE("a write through a second, plain carve traps") { expect_second_carve(false); }

TEST_CASE("a launch says when only the guards do not fit, and fit leaves room for them") {
  size_t limit = 0;
  test::run(kerf::shared_limit(carve_twice, limit));
  const auto bytes = [](size_t n) { return kerf::guarded(kerf::array<char>(n)); };
  test::check_refused(kerf::launch(carve_twice, 1, 1, bytes(limit), nullptr, true),
                      "only the layout's guards do not fit");
  test::check_refused(kerf::launch(carve_twice, 1, 1, bytes(limit + 1), nullptr, true), "largest regions");
  int n = 1 << 20;
  test::run(kerf::fit(carve_twice, 1, bytes, n));
  CHECK(bytes(static_cast<size_t>(n)).bytes() == limit);
}

TEST_CASE("describe and offset count the guards in") {
  CHECK(pair_plan().offset(1) == pair_plan().offset(0) + (4 * threads) + 128);
  CHECK(kerf::describe(pair_plan()).find("bytes with guards") != std::string::npos);
}

#endif
