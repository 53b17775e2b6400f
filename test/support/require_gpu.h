// What a GPU test does on a machine without one.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace test {

/// The SKIP_RETURN_CODE that ctest is given.
constexpr int skip_code = 77;

/// Returns if there is a device. Otherwise exits as skipped, or as failed if the environment sets KERF_REQUIRE_GPU.
inline void require_gpu() {
  int devices = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  if (error == cudaSuccess && devices > 0) return;
  const char* setting = std::getenv("KERF_REQUIRE_GPU");
  const std::string_view value = setting != nullptr ? setting : "";
  const bool required = !value.empty() && value != "0";
  std::printf("%s: no CUDA device (%s)\n", required ? "failed" : "skipped", cudaGetErrorString(error));
  std::exit(required ? EXIT_FAILURE : skip_code);
}

}  // namespace test
