// Changes to the emulator's card that last for a scope. A real card stays as it is.
#pragma once

#include <cuda_runtime.h>

namespace test {

#ifdef KERF_EMULATOR
using kerf_emulator::scoped_attribute;
#else
struct [[maybe_unused]] scoped_attribute {
  scoped_attribute(cudaDeviceAttr /*attribute*/, int /*value*/) {}
};
#endif

struct [[maybe_unused]] scoped_multiprocessors : scoped_attribute {
  explicit scoped_multiprocessors(int count) : scoped_attribute(cudaDevAttrMultiProcessorCount, count) {}
};

/// The most shared memory that a block can have.
struct [[maybe_unused]] scoped_shared_memory : scoped_attribute {
  explicit scoped_shared_memory(int kilobytes)
      : scoped_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, kilobytes << 10) {}
};

}  // namespace test
