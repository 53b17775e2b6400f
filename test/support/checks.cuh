// Assertions about launches and their results.
#pragma once

#include <cuda_runtime.h>
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdio>
#include <cstring>
#include <ostream>  // doctest prints strings through it.
#include <string>
#include <type_traits>
#include <vector>

namespace test {
namespace detail {

/// REQUIREs success, naming `call` and the error.
void require_success(cudaError_t error, const char* call);
void require_ok(bool ok, const char* message);

std::string format_float(double value);
std::string format_bytes(const void* bytes, std::size_t size);

template <class T>
std::string format(const T& value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) <= sizeof(long long))
    return std::to_string(+value);
  else if constexpr (std::is_floating_point_v<T>)
    return format_float(static_cast<double>(value));
  else
    return format_bytes(&value, sizeof(T));
}

/// Collects what the process writes to its standard output, which is where kernels print.
class output_capture {
 public:
  output_capture();
  output_capture(const output_capture&) = delete;
  output_capture& operator=(const output_capture&) = delete;
  ~output_capture();

  [[nodiscard]] std::string text() const;

 private:
  std::FILE* file_;
  int original_;
};

struct trap_outcome {
  bool launched = false;
  std::string message;
  cudaError_t error = cudaSuccess;
  std::string printed;
};

void check_trap(const trap_outcome& outcome, const char* fragment);

}  // namespace detail

/// REQUIREs that a host call succeeded, and that the work which it started ends cleanly.
template <class Status>
void run(const Status& status) {
  detail::require_ok(status.ok(), status.message());
  detail::require_success(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

/// Checks that a host call refused its arguments, with `cause` in its message.
template <class Status>
void check_refused(const Status& status, const std::string& cause) {
  CHECK(status.code() == cudaErrorInvalidValue);
  CHECK_MESSAGE(std::string(status.message()).find(cause) != std::string::npos, std::string(status.message()));
}

#ifdef __CUDACC__
/// For a case that needs gigabytes, and returns if the card is too small. ctest runs one such program at a time.
inline bool has_free_memory(std::size_t bytes) {
  constexpr std::size_t for_other_tests = std::size_t{2} << 30;
  std::size_t free_bytes = 0;
  std::size_t all_bytes = 0;
  detail::require_success(cudaMemGetInfo(&free_bytes, &all_bytes), "cudaMemGetInfo");
  if (free_bytes >= bytes + for_other_tests) return true;
  MESSAGE("skipped: this needs ", (bytes + for_other_tests) >> 20, " MiB of free memory");
  return false;
}

/// Captures what `enqueue()` puts on `stream` in a graph, and runs that `times` times.
template <class Enqueue>
void replay_as_graph(cudaStream_t stream, int times, Enqueue enqueue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  enqueue();
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&runnable, graph, 0) == cudaSuccess);
  for (int run = 0; run < times; ++run) REQUIRE(cudaGraphLaunch(runnable, stream) == cudaSuccess);
  REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK(cudaGraphExecDestroy(runnable) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}
#endif

/// Empty when the vectors hold the same bits, padding included; otherwise says where they first differ.
template <class T>
std::string first_difference(const std::vector<T>& actual, const std::vector<T>& expected) {
  if (actual.size() != expected.size()) {
    return std::to_string(actual.size()) + " items, expected " + std::to_string(expected.size());
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const T& got = actual[i];
    const T& wanted = expected[i];
    if (std::memcmp(static_cast<const void*>(&got), static_cast<const void*>(&wanted), sizeof(T)) != 0) {
      return "item " + std::to_string(i) + " of " + std::to_string(actual.size()) + " is " + detail::format(got) +
             ", expected " + detail::format(wanted);
    }
  }
  return {};
}

/// Calls `launch`, which gives a status, and checks that the kernel trapped; with KERF_CHECKS, also that it printed
/// `fragment`. A trap ends the CUDA context, so this comes last in a test case of a *_traps.cu file.
template <class Launch>
void expect_trap(Launch&& launch, [[maybe_unused]] const char* fragment) {
  detail::require_success(cudaDeviceSynchronize(), "cudaDeviceSynchronize before the launch");
  detail::trap_outcome outcome;
  {
    const detail::output_capture capture;
    const auto status = launch();
    outcome.launched = status.ok();
    outcome.message = status.message();
    outcome.error = cudaDeviceSynchronize();
    outcome.printed = capture.text();
  }
#ifdef KERF_CHECKS
  detail::check_trap(outcome, fragment);
#else
  detail::check_trap(outcome, "");
#endif
}

}  // namespace test
