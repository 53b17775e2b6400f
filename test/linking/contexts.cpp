// What kerf learned in the primary context must not decide a launch in another one. BUILD names the unit to call.
#include <numeric>
#include <vector>

#include "driver.h"
#include "support/support.cuh"
#include "unit.h"

#ifndef BUILD
#define BUILD usual
#endif

namespace {

using unit = test::unit<test::build::BUILD>;

// A scan of this size runs as one cluster where the context can launch it.
constexpr std::size_t short_size = 20'000;
constexpr std::size_t long_size = 5'000'000;

void require_ok(const kerf::status& status) { test::detail::require_ok(status.ok(), status.message()); }

template <class T>
std::vector<T> random_input(std::size_t size, T most) {
  auto engine = test::random_engine(1);
  return test::random_values<T>(engine, size, 0, most);
}

struct results {
  std::vector<float> short_sums;
  std::vector<float> long_sums;
  std::vector<unsigned> counts;
  std::vector<int> reversed;
};

/// One call of each kind, on memory of the context that is current when this is made.
class workload {
 public:
  void enqueue(cudaStream_t stream) {
    require_ok(unit::scan_on(short_input(), short_sums_.span(), stream));
    enqueue_all_but_short_scan(stream);
  }

  void enqueue(cudaStream_t stream, test::span<char> short_workspace) {
    require_ok(unit::scan_with(short_input(), short_sums_.span(), short_workspace, stream));
    enqueue_all_but_short_scan(stream);
  }

  std::size_t short_workspace_size() {
    std::size_t bytes = 0;
    require_ok(unit::workspace_size(short_input(), short_sums_.span(), bytes));
    return bytes;
  }

  results finish(cudaStream_t stream) const {
    REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
    return {short_sums_.to_host(), long_sums_.to_host(), counts_.to_host(), reversed_.to_host()};
  }

 private:
  [[nodiscard]] test::span<const float> short_input() const { return values_.span().first(short_size); }

  void enqueue_all_but_short_scan(cudaStream_t stream) {
    require_ok(unit::scan_on(values_.span(), long_sums_.span(), stream));
    require_ok(unit::count(samples_.span(), counts_.span(), stream));
    require_ok(unit::reverse(reversed_.span(), stream));
  }

  test::device_vector<float> values_{random_input(long_size, 1.0F)};
  test::device_vector<int> samples_{random_input(long_size, static_cast<int>(test::over_48_kib) - 1)};
  test::device_vector<float> short_sums_ = test::device_vector<float>(short_size);
  test::device_vector<float> long_sums_ = test::device_vector<float>(long_size);
  test::device_vector<unsigned> counts_ = test::device_vector<unsigned>(test::over_48_kib);
  test::device_vector<int> reversed_{random_input(test::over_48_kib, 1'000'000)};
};

results run_on(cudaStream_t stream) {
  workload work;
  work.enqueue(stream);
  return work.finish(stream);
}

void check_same_bits(const results& actual, const results& expected) {
  CHECK(test::first_difference(actual.short_sums, expected.short_sums) == "");
  CHECK(test::first_difference(actual.long_sums, expected.long_sums) == "");
  CHECK(test::first_difference(actual.counts, expected.counts) == "");
  CHECK(test::first_difference(actual.reversed, expected.reversed) == "");
}

CUdevice first_device() {
  CUdevice device = 0;
  TEST_DRIVER(cuDeviceGet, &device, 0);
  return device;
}

/// Runs the workload in the primary context, and then makes a green context of 16 multiprocessors, with a stream. They
/// are chosen without regard to clusters, so only the smallest clusters can be launched there.
struct green_context {
  green_context() {
    CUdevResource whole{};
    CUdevResource part{};
    CUdevResourceDesc description = nullptr;
    unsigned parts = 1;
    TEST_DRIVER(cuDeviceGetDevResource, first_device(), &whole, CU_DEV_RESOURCE_TYPE_SM);
    TEST_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr,
                CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, 16U);
    TEST_DRIVER(cuDevResourceGenerateDesc, &description, &part, 1U);
    TEST_DRIVER(cuGreenCtxCreate, &green, description, first_device(), CU_GREEN_CTX_DEFAULT_STREAM);
    TEST_DRIVER(cuCtxFromGreenCtx, &context, green);
    TEST_DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
  }
  green_context(const green_context&) = delete;
  green_context& operator=(const green_context&) = delete;
  ~green_context() {
    TEST_DRIVER(cuStreamDestroy, stream);
    TEST_DRIVER(cuGreenCtxDestroy, green);
  }

  const results in_primary = run_on(nullptr);
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

class made_current {
 public:
  explicit made_current(CUcontext context) { TEST_DRIVER(cuCtxPushCurrent, context); }
  made_current(const made_current&) = delete;
  made_current& operator=(const made_current&) = delete;
  ~made_current() {
    CUcontext popped = nullptr;
    TEST_DRIVER(cuCtxPopCurrent, &popped);
  }
};

}  // namespace

TEST_CASE("the primary context gives the serial results") {
  const results got = run_on(nullptr);
  const std::vector<float> values = random_input(long_size, 1.0F);
  CHECK(got.short_sums.back() == doctest::Approx(std::accumulate(values.begin(), values.begin() + short_size, 0.0)));
  CHECK(got.long_sums.back() == doctest::Approx(std::accumulate(values.begin(), values.end(), 0.0)));
  std::vector<unsigned> counts(test::over_48_kib);
  for (const int sample : random_input(long_size, static_cast<int>(test::over_48_kib) - 1)) ++counts[sample];
  CHECK(test::first_difference(got.counts, counts) == "");
  const std::vector<int> forwards = random_input(test::over_48_kib, 1'000'000);
  CHECK(test::first_difference(got.reversed, std::vector<int>(forwards.rbegin(), forwards.rend())) == "");
}

TEST_CASE_FIXTURE(green_context, "a green context that is current gives the same bits") {
  {
    const made_current current(context);
    check_same_bits(run_on(nullptr), in_primary);
    check_same_bits(run_on(stream), in_primary);
  }
  check_same_bits(run_on(nullptr), in_primary);
}

TEST_CASE_FIXTURE(green_context, "a green stream gives the same bits while the primary context is current") {
  check_same_bits(run_on(stream), in_primary);
}

TEST_CASE_FIXTURE(green_context, "a graph that is captured on a green stream gives the same bits") {
  workload work;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  work.enqueue(stream);
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&runnable, graph, 0) == cudaSuccess);
  REQUIRE(cudaGraphLaunch(runnable, stream) == cudaSuccess);
  check_same_bits(work.finish(stream), in_primary);
  CHECK(cudaGraphExecDestroy(runnable) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}

TEST_CASE_FIXTURE(green_context, "a workspace that was sized in the primary context serves a green one") {
  test::device_vector<char> workspace(workload().short_workspace_size());
  const auto check_with_workspace = [&] {
    workload work;
    work.enqueue(stream, workspace.span());
    check_same_bits(work.finish(stream), in_primary);
  };
  check_with_workspace();
  const made_current current(context);
  check_with_workspace();
}

TEST_CASE("contexts from cuCtxCreate give the same bits") {
  const results in_primary = run_on(nullptr);
  // The second context may get the address of the first, which no longer exists.
  for (int round = 0; round < 2; ++round) {
    CUcontext context = nullptr;
    // Later versions of this function take other parameters. It makes the new context current.
    test::call_driver<CUresult(CUcontext*, unsigned, CUdevice)>("cuCtxCreate_v2", &context, 0U, first_device());
    check_same_bits(run_on(nullptr), in_primary);
    TEST_DRIVER(cuCtxDestroy, context);
  }
  check_same_bits(run_on(nullptr), in_primary);
}
