// Each broken kernel must be caught, and its correct twin must pass. A fault ends the process, so every launch is made
// in a child; this process launches nothing, because ThreadSanitizer cannot fork once it has fibers.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <kerf/tile/load_store.cuh>
#include <string>

#include "launching.cuh"
#include "support/support.cuh"

namespace {

using kerf_emulator::order;
using kerf_emulator::scoped_schedule;

constexpr unsigned full_mask = 0xffffffffU;

/// Empty if the child ends cleanly; otherwise what it printed.
template <class Launch>
std::string report_of_call(Launch launch) {
  const test::detail::output_capture capture;
  const pid_t child = fork();
  if (child == 0) {
    dup2(STDOUT_FILENO, STDERR_FILENO);
    std::signal(SIGABRT, SIG_DFL);
    _exit(launch().ok() && cudaDeviceSynchronize() == cudaSuccess ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0 ? "" : "failed: " + capture.text();
}

template <class... Arguments>
std::string report_of(Arguments... launch_arguments) {
  return report_of_call([&] { return test::launch(launch_arguments...); });
}

/// Launches `kernel` as one cluster of two blocks.
template <class... Parameters>
struct in_cluster {
  explicit in_cluster(void (*function)(Parameters...)) : kernel(function) {}
  void (*kernel)(Parameters...);
};

template <class... Parameters, class... Arguments>
std::string report_of(in_cluster<Parameters...> pair, Arguments... arguments) {
  return report_of_call([&] { return test::launch_clusters(pair.kernel, 2, 2, arguments...); });
}

template <class T>
T* shared_as() {
  return reinterpret_cast<T*>(kerf_emulator::dynamic_shared());
}

enum class separator { nothing, shuffle, sync_warp, barrier };

// With `verify`, a wrong value traps. Without it, only ThreadSanitizer can object.
__global__ void read_neighbour(separator between, unsigned distance, bool verify) {
  auto* cells = shared_as<unsigned>();
  const unsigned source = threadIdx.x >= distance ? threadIdx.x - distance : threadIdx.x;
  cells[threadIdx.x] = threadIdx.x;
  if (between == separator::shuffle) __shfl_sync(full_mask, 0, 0);
  if (between == separator::sync_warp) __syncwarp();
  if (between == separator::barrier) __syncthreads();
  const volatile unsigned seen = cells[source];
  if (verify && seen != source) __trap();
}

__global__ void overwrite_after_reading(bool second_barrier) {
  auto* cells = shared_as<unsigned>();
  for (unsigned round = 0; round < 2; ++round) {
    cells[threadIdx.x] = round;
    __syncthreads();
    [[maybe_unused]] const volatile unsigned seen = cells[threadIdx.x ^ 32];
    if (second_barrier) __syncthreads();
  }
}

__global__ void publish(bool fenced, int* words) {
  if (blockIdx.x == 0) {
    words[1] = 1;
    if (fenced) __threadfence();
    atomicExch(&words[0], 1);
  } else {
    while (atomicAdd(&words[0], 0) == 0) __nanosleep(10);
    if (fenced) __threadfence();
    if (words[1] != 1) __trap();
  }
}

__global__ void split_at_barriers(unsigned boundary) {
  if (threadIdx.x < boundary) {  // NOLINT(bugprone-branch-clone)
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void return_before_barrier(unsigned boundary) {
  if (threadIdx.x < boundary) __syncthreads();
}

__global__ void join_warp_then_block(unsigned joiners, unsigned mask) {
  if (threadIdx.x < joiners) __syncwarp(mask);
  __syncthreads();
}

__global__ void shuffle_from(unsigned callers, unsigned mask, int lane) {
  if (threadIdx.x < callers) __shfl_sync(mask, threadIdx.x, lane);
}

__global__ void store_vector(int offset) { *reinterpret_cast<float4*>(shared_as<char>() + offset) = float4{}; }

// A warp moves so many float4s in words of 16 bytes, and trusts the alignment of their type.
__global__ void move_tile(bool stores, int offset) {
  const cuda::std::span<float4> tile(reinterpret_cast<float4*>(shared_as<char>() + offset), 32 * 8);
  float4 own[8] = {};
  if (stores) {
    kerf::store(own, tile);
  } else {
    kerf::load(tile, own);
  }
}

__global__ void store_shared_byte(int offset) { shared_as<char>()[offset] = 0; }

__global__ void store_byte(char* address) { *address = 0; }

// Each block waits for the one before it. With tickets, "before" is the order of starting, which is always safe.
__global__ void wait_for_predecessor(bool tickets, unsigned* counters) {
  if (threadIdx.x == 0) {
    const unsigned place = tickets ? atomicAdd(&counters[0], 1U) : blockIdx.x;
    while (atomicAdd(&counters[1], 0U) != place) __nanosleep(10);
    atomicAdd(&counters[1], 1U);
  }
  __syncthreads();
}

// The first warp names the barrier (`id`, `first_count`), the second (1, `second_count`), and later ones __syncthreads.
__global__ void name_barriers(int id, int first_count, int second_count) {
  if (threadIdx.x < 32) kerf_emulator::named_barrier(id, first_count, false);
  if (threadIdx.x / 32 == 1) kerf_emulator::named_barrier(1, second_count, false);
  __syncthreads();
}

// Each pair of warps has a barrier. With `one_id`, they use the same one, which is legal while they take turns.
__global__ void read_in_groups(unsigned flip, bool one_id) {
  auto* cells = shared_as<unsigned>();
  cells[threadIdx.x] = threadIdx.x;
  kerf_emulator::named_barrier(one_id ? 1 : 1 + static_cast<int>(threadIdx.x / 64), 64, false);
  if (threadIdx.x >= 64) [[maybe_unused]]
    const volatile unsigned seen = cells[threadIdx.x ^ flip];
}

enum class slip {
  none,
  early_read,
  relaxed_arrival,
  early_exit,
  no_arrival,
  two_arrivals,
  late_arrival,
  no_such_block
};

__global__ void read_other_block(slip mistake) {
  auto* own = shared_as<unsigned>();
  const unsigned other = mistake == slip::no_such_block ? 2 : 1 - blockIdx.x;
  const volatile auto* theirs = static_cast<unsigned*>(kerf_emulator::in_cluster_block(own, other));
  own[threadIdx.x] = 1;
  if (mistake == slip::early_read && *theirs == 0) __trap();
  if (mistake == slip::late_arrival && threadIdx.x == 0) __syncthreads_count(0);
  if (mistake == slip::two_arrivals) kerf_emulator::cluster_arrive(true);
  if (mistake != slip::no_arrival) kerf_emulator::cluster_arrive(mistake != slip::relaxed_arrival);
  kerf_emulator::cluster_wait();
  if (*theirs != 1) __trap();
  if (mistake == slip::early_exit) return;
  kerf_emulator::cluster_arrive(false);
  kerf_emulator::cluster_wait();
}

}  // namespace

__global__ void go_first(bool releases, bool fences) {
  if (releases) kerf_emulator::release_next_grid();
  if (fences) __threadfence();
}

__global__ void go_second(bool waits) {
  if (waits) kerf_emulator::await_previous_grid();
}

std::string report_of_dependent(bool releases, bool fences, bool waits) {
  return report_of_call([&] {
    static_cast<void>(test::launch(go_first, 1, 1, 0, releases, fences));
    cudaLaunchAttribute attribute{};
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{1, 1, 0, nullptr, &attribute, 1};
    return test::launch_status{cudaLaunchKernelEx(&config, go_second, waits)};
  });
}

#define CHECK_REPORTS(text, ...) CHECK(doctest::String(report_of(__VA_ARGS__).c_str()) == doctest::Contains(text))
#define CHECK_PASSES(...) CHECK(report_of(__VA_ARGS__) == "")

#ifdef __SANITIZE_THREAD__
constexpr bool sees_races = true;
#else
constexpr bool sees_races = false;
#endif

// The ci preset turns on UBSan together with AddressSanitizer.
#ifdef __SANITIZE_ADDRESS__
constexpr bool sees_addresses = true;
#else
constexpr bool sees_addresses = false;
#endif

TEST_SUITE("races") {
  TEST_CASE("a removed barrier is a reported race even where the result is right" * doctest::skip(!sees_races)) {
    const scoped_schedule forward({order::forward});
    CHECK_REPORTS("data race", read_neighbour, 1, 64, 256, separator::nothing, 1, true);
    CHECK_PASSES(read_neighbour, 1, 64, 256, separator::barrier, 1, true);
  }

  TEST_CASE("a write that can overtake a slow reader is a reported race" * doctest::skip(!sees_races)) {
    CHECK_REPORTS("data race", overwrite_after_reading, 1, 64, 256, false);
    CHECK_PASSES(overwrite_after_reading, 1, 64, 256, true);
  }

  TEST_CASE("a shuffle orders no memory, and __syncwarp only its own warp's" * doctest::skip(!sees_races)) {
    CHECK_REPORTS("data race", read_neighbour, 1, 32, 256, separator::shuffle, 1, false);
    CHECK_PASSES(read_neighbour, 1, 32, 256, separator::sync_warp, 1, true);
    CHECK_REPORTS("data race", read_neighbour, 1, 64, 256, separator::sync_warp, 32, false);
  }

  TEST_CASE("a named barrier orders memory only among its own threads" * doctest::skip(!sees_races)) {
    const scoped_schedule forward({order::forward});
    for (const bool one_id : {false, true}) {
      CHECK_REPORTS("data race", read_in_groups, 1, 128, 512, 64, one_id);
      CHECK_PASSES(read_in_groups, 1, 128, 512, 32, one_id);
    }
  }

  TEST_CASE("a relaxed arrival at a cluster's barrier publishes nothing" * doctest::skip(!sees_races)) {
    const kerf_emulator::scoped_card card("sm_90");
    CHECK_REPORTS("data race", in_cluster(read_other_block), 2, 8, slip::relaxed_arrival);
    CHECK_PASSES(in_cluster(read_other_block), 2, 8, slip::none);
  }

  TEST_CASE("resident blocks need fences to pass data" * doctest::skip(!sees_races)) {
    const scoped_schedule together(2, order::reverse);
    test::device_vector<int> words{0, 0};
    CHECK_REPORTS("data race", publish, 2, 1, 0, false, words.data());
    CHECK_PASSES(publish, 2, 1, 0, true, words.data());
  }
}

TEST_CASE("a removed barrier gives a wrong result in some order") {
  for (const order threads : {order::forward, order::reverse, order::random}) {
    const scoped_schedule schedule({threads});
    CHECK(report_of(read_neighbour, 1, 64, 256, separator::nothing, 1, true).empty() == (threads == order::forward));
    CHECK_PASSES(read_neighbour, 1, 64, 256, separator::barrier, 1, true);
  }
}

TEST_CASE("a warp runs past its shuffles before another warp starts") {
  const scoped_schedule reverse({order::reverse});
  CHECK_REPORTS("failed", read_neighbour, 1, 64, 256, separator::shuffle, 32, true);
}

TEST_CASE("a divergent barrier is reported") {
  CHECK_REPORTS("divergent barrier", split_at_barriers, 1, 64, 0, 32);
  CHECK_PASSES(split_at_barriers, 1, 64, 0, 64);
  CHECK_REPORTS("divergent barrier: 1 of 64 threads returned", return_before_barrier, 1, 64, 0, 63);
  CHECK_PASSES(return_before_barrier, 1, 64, 0, 64);
}

TEST_CASE("misuse of a named barrier is reported") {
  CHECK_REPORTS("barrier id 16", name_barriers, 1, 64, 0, 16, 64, 64);
  CHECK_REPORTS("barrier count 48", name_barriers, 1, 64, 0, 1, 48, 48);
  CHECK_REPORTS("different counts on barrier 1", name_barriers, 1, 64, 0, 1, 64, 96);
  CHECK_REPORTS("different counts on barrier 0", name_barriers, 1, 96, 0, 0, 64, 32);
  CHECK_REPORTS("barrier 1 can never complete: 64 of its 96", name_barriers, 1, 96, 0, 1, 96, 96);
  CHECK_PASSES(name_barriers, 1, 96, 0, 1, 64, 64);
}

TEST_CASE("the shared memory of a block that has not started, or has finished, is out of reach" *
          doctest::skip(!sees_addresses)) {
  const kerf_emulator::scoped_card card("sm_90");
  CHECK_REPORTS("AddressSanitizer", in_cluster(read_other_block), 2, 8, slip::early_read);
  CHECK_REPORTS("AddressSanitizer", in_cluster(read_other_block), 2, 8, slip::early_exit);
  CHECK_REPORTS("no block 2 in a cluster of 2", in_cluster(read_other_block), 2, 8, slip::no_such_block);
  CHECK_PASSES(in_cluster(read_other_block), 2, 8, slip::none);
}

TEST_CASE("misuse of a cluster's barrier is reported") {
  const kerf_emulator::scoped_card card("sm_90");
  CHECK_REPORTS("no arrival before it", in_cluster(read_other_block), 2, 8, slip::no_arrival);
  CHECK_REPORTS("second arrival", in_cluster(read_other_block), 2, 8, slip::two_arrivals);
  CHECK_REPORTS("never arrive at the cluster's barrier", in_cluster(read_other_block), 2, 8, slip::late_arrival);
}

TEST_CASE("a mask that is not the set of callers is reported") {
  CHECK_REPORTS("deadlock", join_warp_then_block, 1, 32, 0, 16, full_mask);
  CHECK_REPORTS("missing from its mask", join_warp_then_block, 1, 32, 0, 17, 0xffffU);
  CHECK_PASSES(join_warp_then_block, 1, 32, 0, 16, 0xffffU);
}

TEST_CASE("a shuffle from an absent lane is reported") {
  CHECK_REPORTS("absent lane 17", shuffle_from, 1, 17, 0, 17, full_mask, 17);
  CHECK_REPORTS("absent lane 17", shuffle_from, 1, 32, 0, 17, full_mask, 17);
  CHECK_REPORTS("absent lane 17", shuffle_from, 1, 32, 0, 17, 0x1ffffU, 17);
  CHECK_PASSES(shuffle_from, 1, 17, 0, 17, full_mask, 16);
  CHECK_PASSES(shuffle_from, 1, 32, 0, 17, full_mask, 16);
}

TEST_CASE("a wide load or store of kerf's is reported if it is misaligned" * doctest::skip(!sees_addresses)) {
  for (const bool stores : {false, true}) {
    CHECK_REPORTS("misaligned address", move_tile, 1, 32, 8192, stores, 8);
    CHECK_PASSES(move_tile, 1, 32, 8192, stores, 16);
  }
}

TEST_CASE("any misaligned float4 is reported, where g++ is the compiler" * doctest::skip(!sees_addresses)) {
#ifndef __clang__
  CHECK_REPORTS("misaligned address", store_vector, 1, 1, 64, 8);
#endif
  CHECK_PASSES(store_vector, 1, 1, 64, 16);
}

TEST_CASE("one byte outside dynamic shared memory is reported" * doctest::skip(!sees_addresses)) {
  CHECK_REPORTS("AddressSanitizer", store_shared_byte, 1, 1, 13, 13);
  CHECK_REPORTS("AddressSanitizer", store_shared_byte, 1, 1, 13, -1);
  CHECK_PASSES(store_shared_byte, 1, 1, 13, 12);
}

TEST_CASE("one byte past device memory is reported" * doctest::skip(!sees_addresses)) {
  test::device_vector<char> bytes(13);
  CHECK_REPORTS("AddressSanitizer", store_byte, 1, 1, 0, bytes.data() + 13);
  CHECK_PASSES(store_byte, 1, 1, 0, bytes.data() + 12);
}

TEST_CASE("waiting for a block that cannot start is reported as a hang") {
  test::device_vector<unsigned> counters{0, 0};
  const scoped_schedule hostile(3, order::reverse);
  CHECK_REPORTS("hang: 3 resident blocks", wait_for_predecessor, 4, 40, 0, false, counters.data());
  CHECK_PASSES(wait_for_predecessor, 3, 40, 0, false, counters.data());
  CHECK_PASSES(wait_for_predecessor, 20, 40, 0, true, counters.data());
}

TEST_CASE("a dependent launch must wait, unless the previous kernel holds it back and fences its writes") {
  for (const bool releases : {false, true}) {
    for (const bool fences : {false, true}) {
      CHECK(report_of_dependent(releases, fences, true) == "");
      const bool reported = report_of_dependent(releases, fences, false).find("waited for") != std::string::npos;
      CHECK(reported == (releases || !fences));
    }
  }
}
