// fit, and launches that waste no byte on alignment.
#include <climits>
#include <cstdint>
#include <kerf/device/fit.cuh>

#include "support/support.cuh"

namespace {

/// Stages of 32 KiB that are aligned to 1,024, and then `rest` bytes.
__host__ __device__ auto plan(int stages, size_t rest) {
  return kerf::layout(kerf::repeat(stages, kerf::swizzled<short, 128>(256, 64)), kerf::array<char>(rest));
}

struct findings {
  unsigned launched_with;
  unsigned misalignment;
  int ends;
};

__device__ unsigned dynamic_shared_bytes() {
#ifdef KERF_EMULATOR
  return kerf_emulator::dynamic_shared_size();
#else
  unsigned bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
#endif
}

/// Writes both ends of the layout, beside `Fixed` bytes of static shared memory.
template <int Fixed>
__global__ void touch_ends(int stages, size_t rest, findings* out) {
  int sum = 0;
  if constexpr (Fixed > 0) {
    __shared__ volatile char fixed[Fixed];
    fixed[rest % Fixed] = 0;
    sum = fixed[rest % Fixed];
  }
  const auto [ring, bytes] = plan(stages, rest).carve();
  ring[0](0, 0) = 1;
  bytes.back() = 2;
  *out = {dynamic_shared_bytes(), static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(&ring[0](0, 0)) % 1024),
          sum + ring[0](0, 0) + bytes.back()};
}

template <int Fixed>
auto kernel_with() {
#ifdef KERF_EMULATOR
  kerf_emulator::declare_static_shared(touch_ends<Fixed>, Fixed);
#endif
  return touch_ends<Fixed>;
}

/// The dynamic shared memory that the kernel got.
template <int Fixed>
size_t run_with(int stages, size_t rest) {
  test::device_vector<findings> out(1);
  test::run(kerf::launch(kernel_with<Fixed>(), 1, 1, plan(stages, rest), nullptr, stages, rest, out.data()));
  const findings found = out.to_host()[0];
  CHECK(found.misalignment == 0);
  CHECK(found.ends == 3);
  return found.launched_with;
}

template <int Fixed>
int blocks_with(int threads, size_t bytes) {
  int blocks = 0;
  REQUIRE(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, touch_ends<Fixed>, threads, bytes) == cudaSuccess);
  return blocks;
}

template <int Fixed>
void check_against_occupancy(std::mt19937_64& engine) {
  for (int round = 0; round < test::rounds(12); ++round) {
    const int threads = 32 * test::uniform(engine, 1, 6);
    const int wanted = test::uniform(engine, 1, 5);
    const int unit = test::uniform(engine, 1, 3000);
    const auto sized = [&](int n) { return kerf::array<char, 256>(n * unit); };
    int n = INT_MAX;
    test::run(kerf::fit(kernel_with<Fixed>(), static_cast<unsigned>(threads), sized, n, kerf::resident(wanted)));
    size_t limit = 0;
    test::run(kerf::shared_limit(touch_ends<Fixed>, limit));
    const auto bytes = static_cast<size_t>(((256 - Fixed % 256) % 256) + (n * unit));
    const size_t more = bytes + static_cast<size_t>(unit);
    CHECK(blocks_with<Fixed>(threads, bytes) >= wanted);
    CHECK((more > limit || blocks_with<Fixed>(threads, more) < wanted));
  }
}

auto stages_alone(int stages) { return plan(stages, 1); }

}  // namespace

TEST_CASE("aligned stages and a rest fill all of a block's shared memory, and one byte more is refused") {
  size_t limit = 0;
  test::run(kerf::shared_limit(kernel_with<0>(), limit));
  // On an H100, that is seven stages and 3 KiB.
  const auto stages = static_cast<int>((limit - 1) / 32768);
  const size_t rest = limit - (static_cast<size_t>(stages) * 32768);
  CHECK(run_with<0>(stages, rest) == limit);
  const kerf::status refusal = kerf::launch(touch_ends<0>, 1, 1, plan(stages, rest + 1), nullptr, 0, 0, nullptr);
  test::check_refused(refusal, "needs " + std::to_string(limit + 1));
  test::check_refused(refusal, "1 (" + std::to_string(rest + 1) + " bytes)");
  test::check_refused(refusal,
                      stages > 1 ? "0[i] (" + std::to_string(stages) + " x 32768 bytes)" : "0[i] (32768 bytes)");
}

TEST_CASE("a launch pads only from the end of static shared memory to the first aligned byte") {
  CHECK(run_with<0>(1, 5) == 32768 + 5);
  CHECK(run_with<48>(1, 5) == 976 + 32768 + 5);
  CHECK(run_with<2048>(1, 5) == 32768 + 5);
}

TEST_CASE("three stages and 17 KiB leave room for as many blocks as by hand") {
  size_t limit = 0;
  test::run(kerf::shared_limit(kernel_with<0>(), limit));
  if (limit != 232448) return;  // the sizes are an H100's
  CHECK(blocks_with<0>(256, run_with<0>(3, 17 << 10)) == 2);
  int stages = 8;
  test::run(kerf::fit(touch_ends<0>, 256, [](int n) { return plan(n, 17 << 10); }, stages, kerf::resident(2)));
  CHECK(stages == 3);
}

TEST_CASE("fit gives the occupancy API's answer, also beside static shared memory") {
  auto engine = test::random_engine(33);
  check_against_occupancy<0>(engine);
  check_against_occupancy<48>(engine);
  check_against_occupancy<2048>(engine);
}

TEST_CASE("fit leaves a size that fits, and a layout that does not grow") {
  int n = 1;
  test::run(kerf::fit(kernel_with<0>(), 32, stages_alone, n));
  CHECK(n == 1);
  n = INT_MAX;
  test::run(kerf::fit(touch_ends<0>, 32, [](int /*n*/) { return kerf::layout(); }, n));
  CHECK(n == INT_MAX);
}

TEST_CASE("if not even 1 fits, fit refuses with the numbers and leaves the size alone") {
  int n = 5;
  const auto huge = [](int stages) { return plan(stages, 1 << 20); };
  test::check_refused(kerf::fit(kernel_with<0>(), 32, huge, n), "needs 1081344 bytes");
  test::check_refused(kerf::fit(touch_ends<0>, 32, stages_alone, n, kerf::resident(9)), "asked for 9 blocks");
  test::check_refused(kerf::fit(touch_ends<0>, 32, [](int m) { return plan(-m, 1); }, n), "a negative count");
  test::check_refused(kerf::fit(touch_ends<0>, {64, 32}, stages_alone, n), "64 x 32 x 1 threads");
  test::check_refused(kerf::fit(touch_ends<0>, 32, stages_alone, n, kerf::resident(0)), "was given 5 and 0");
  CHECK(n == 5);
  n = 0;
  test::check_refused(kerf::fit(touch_ends<0>, 32, stages_alone, n), "was given 0 and 1");
  CHECK(cudaGetLastError() == cudaSuccess);
}

#ifdef KERF_EMULATOR
TEST_CASE("smaller cards get fewer stages") {
  for (const auto& [name, expected] : {std::pair{"sm_75", 1}, {"sm_86", 3}, {"sm_90", 7}}) {
    const kerf_emulator::scoped_card card(name);
    int stages = 8;
    test::run(kerf::fit(kernel_with<0>(), 256, stages_alone, stages));
    CHECK(stages == expected);
    CHECK(run_with<0>(stages, 1) == (static_cast<size_t>(stages) * 32768) + 1);
  }
}

TEST_CASE("a later card, whose shared memory starts elsewhere, gets room for any start") {
  const kerf_emulator::scoped_attribute later(cudaDevAttrComputeCapabilityMajor, 13);
  CHECK(run_with<0>(1, 5) == plan(1, 5).bytes());
}
#endif
