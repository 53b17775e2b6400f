// The CUDA runtime as the device layer uses it: errors become statuses, and limits come from the current device.
//
// Everything that calls the runtime, names a kernel or remembers an answer has internal linkage, here and in the rest
// of the device layer. Otherwise the linker would merge it with the copy in another file or library, which may have
// been compiled for another architecture, default stream or runtime. test/linking/check_symbols enforces this.
#pragma once

#include <cuda_runtime.h>

#include <kerf/arch/host_code.cuh>
#include <kerf/core/status.cuh>

// Returns from the enclosing function with the status, unless it is success.
#define KERF_DETAIL_TRY(...)                                                   \
  do {                                                                         \
    if (const ::kerf::status kerf_status = (__VA_ARGS__); !kerf_status.ok()) { \
      return kerf_status;                                                      \
    }                                                                          \
  } while (false)

namespace kerf::detail {

/// What most calls need to know of a device.
struct device_facts {
  int number = -1;
  size_t multiprocessors = 0;
  size_t shared_bytes = 0;  // the most for one block
  size_t l2_bytes = 0;
  bool has_clusters = false;
  bool has_pools = false;
};

namespace {

/// A runtime call's result as a status. `doing` completes "kerf: could not ...".
inline status from_cuda(cudaError_t code, const char* doing) {
  if (code == cudaSuccess) return {};
  // The status reports this error, so it must not show up again in the caller's next check.
  static_cast<void>(cudaGetLastError());
  return refuse(code, "kerf: could not %s: %s", doing, cudaGetErrorString(code));
}

inline status current_device(int& device) { return from_cuda(cudaGetDevice(&device), "find the current device"); }

inline status device_attribute(cudaDeviceAttr attribute, size_t& value) {
  int device = 0;
  int answer = 0;
  KERF_DETAIL_TRY(current_device(device));
  KERF_DETAIL_TRY(from_cuda(cudaDeviceGetAttribute(&answer, attribute, device), "read the device's limits"));
  value = static_cast<size_t>(answer);
  return {};
}

/// Gives the facts of the current device. A thread remembers those of its last one, since each question to the runtime
/// delays a small call.
inline status read_device(device_facts& device) {
  thread_local device_facts last;
  int number = 0;
  KERF_DETAIL_TRY(current_device(number));
  if (number != last.number || !device_limits_last) {
    size_t has_clusters = 0;
    size_t has_pools = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrMultiProcessorCount, device.multiprocessors));
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device.shared_bytes));
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrL2CacheSize, device.l2_bytes));
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrClusterLaunch, has_clusters));
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrMemoryPoolsSupported, has_pools));
    last = {number, device.multiprocessors, device.shared_bytes, device.l2_bytes, has_clusters != 0, has_pools != 0};
  }
  device = last;
  return {};
}

template <class Kernel>
status kernel_attributes(Kernel* kernel, cudaFuncAttributes& attributes) {
  return from_cuda(cudaFuncGetAttributes(&attributes, kernel), "find the kernel on this device");
}

/// Calls `ask(fact)`, unless it lately succeeded in this thread for this kernel and the current device. That is only
/// for facts which no context or stream can change. Asking the runtime about a kernel takes a microsecond, which is
/// much beside a small call.
template <class Kernel, class Ask>
status ask_once(Kernel* kernel, bool& fact, Ask ask) {
  struct answer {
    Kernel* kernel;
    int device;
    bool fact;
  };
  constexpr unsigned kept = 4;  // kernels of one type share these, and a box has up to three
  thread_local answer known[kept] = {};
  thread_local unsigned asked = 0;
  int device = 0;
  KERF_DETAIL_TRY(current_device(device));
  for (const answer& each : known) {
    fact = each.fact;
    if (each.kernel == kernel && each.device == device) return {};
  }
  KERF_DETAIL_TRY(ask(fact));
  known[asked++ % kept] = {kernel, device, fact};
  return {};
}

}  // namespace
}  // namespace kerf::detail
