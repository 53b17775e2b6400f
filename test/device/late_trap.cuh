// Traps in a call that launches several kernels.
#pragma once

#include <kerf/core/status.cuh>

#include "support/support.cuh"

namespace test {

/// As `expect_trap`. But the call's next launch may already see the trap, and the call then returns that error.
template <class Call>
void expect_late_trap(Call call, const char* fragment) {
  const auto launch = [&] {
    const kerf::status result = call();
    const bool saw_trap = result.code() == cudaErrorLaunchFailure || result.code() == cudaErrorIllegalInstruction;
    return saw_trap ? kerf::status{} : result;
  };
  expect_trap(launch, fragment);
}

}  // namespace test
