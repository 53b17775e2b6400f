// What the parts of the emulated runtime share.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <mutex>

namespace kerf_emulator {

/// Any host thread may call the runtime, but one call runs at a time.
std::unique_lock<std::recursive_mutex> lock_runtime();

/// Keeps a failure for cudaGetLastError, and gives it back.
cudaError_t record(cudaError_t error);

/// cudaErrorLaunchFailure from a trap until cudaDeviceReset.
cudaError_t& sticky_error();

/// Runs the body of a runtime call that needs a working device.
template <class Body>
cudaError_t runtime_call(Body body) {
  const auto lock = lock_runtime();
  return record(sticky_error() != cudaSuccess ? sticky_error() : body());
}

/// An exact-size block for std::free, so that AddressSanitizer sees both its ends. Null if there is no room.
void* allocate_garbage(std::size_t bytes, std::size_t alignment);

/// A property that the pretend device is known to have.
int device_attribute(cudaDeviceAttr attribute);

}  // namespace kerf_emulator
