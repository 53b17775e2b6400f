// The pretend device: its properties, its errors and its streams. All work is done before the call that asks for it
// returns, so streams carry no state.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <utility>

#include "runtime_state.h"

namespace kerf_emulator {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

// The limits in which supported cards differ, from the CUDA programming guide.
struct card {
  std::string_view name;
  int major;
  int minor;
  int kibibytes_a_block;
  int kibibytes_a_multiprocessor;
  int threads_a_multiprocessor;
  int blocks_a_multiprocessor;
};

constexpr std::array<card, 3> cards = {{
    {"sm_75", 7, 5, 64, 64, 1024, 16},
    {"sm_86", 8, 6, 99, 100, 1536, 16},
    {"sm_90", 9, 0, 227, 228, 2048, 32},
}};

card card_in_environment() {
  const char* setting = std::getenv("KERF_EMULATOR_CARD");
  if (setting == nullptr) return cards.back();
  for (const card& known : cards) {
    if (known.name == setting) return known;
  }
  std::fprintf(stderr, "KERF_EMULATOR_CARD is \"%s\"; it must be sm_75, sm_86 or sm_90\n", setting);
  std::abort();
}

// The card's limits, with so few multiprocessors and so little L2 that small inputs take the paths of large ones.
std::map<cudaDeviceAttr, int>& attributes() {
  static const card chosen = card_in_environment();
  static std::map<cudaDeviceAttr, int> values = {
      {cudaDevAttrComputeCapabilityMajor, chosen.major},
      {cudaDevAttrComputeCapabilityMinor, chosen.minor},
      {cudaDevAttrMultiProcessorCount, 3},
      {cudaDevAttrL2CacheSize, 256 << 10},
      {cudaDevAttrWarpSize, warpSize},
      {cudaDevAttrMaxThreadsPerBlock, 1024},
      {cudaDevAttrMaxBlockDimX, 1024},
      {cudaDevAttrMaxBlockDimY, 1024},
      {cudaDevAttrMaxBlockDimZ, 64},
      {cudaDevAttrMaxGridDimX, 0x7fffffff},
      {cudaDevAttrMaxGridDimY, 0xffff},
      {cudaDevAttrMaxGridDimZ, 0xffff},
      {cudaDevAttrMaxThreadsPerMultiProcessor, chosen.threads_a_multiprocessor},
      {cudaDevAttrMaxBlocksPerMultiprocessor, chosen.blocks_a_multiprocessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, 48 << 10},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, chosen.kibibytes_a_block << 10},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, chosen.kibibytes_a_multiprocessor << 10},
      {cudaDevAttrReservedSharedMemoryPerBlock, (chosen.kibibytes_a_multiprocessor - chosen.kibibytes_a_block) << 10},
      {cudaDevAttrMemoryPoolsSupported, 1},
      {cudaDevAttrManagedMemory, 1},
      {cudaDevAttrPageableMemoryAccess, 0},
      {cudaDevAttrCooperativeLaunch, 0},
      {cudaDevAttrClusterLaunch, chosen.major >= 9 ? 1 : 0},
  };
  return values;
}

struct error_text {
  const char* name;
  const char* description;
};

error_text describe(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return {"cudaSuccess", "no error"};
    case cudaErrorInvalidValue:
      return {"cudaErrorInvalidValue", "invalid argument"};
    case cudaErrorMemoryAllocation:
      return {"cudaErrorMemoryAllocation", "out of memory"};
    case cudaErrorInvalidConfiguration:
      return {"cudaErrorInvalidConfiguration", "invalid configuration argument"};
    case cudaErrorInvalidDevice:
      return {"cudaErrorInvalidDevice", "invalid device ordinal"};
    case cudaErrorInvalidDeviceFunction:
      return {"cudaErrorInvalidDeviceFunction", "invalid device function"};
    case cudaErrorLaunchFailure:
      return {"cudaErrorLaunchFailure", "unspecified launch failure"};
    case cudaErrorLaunchOutOfResources:
      return {"cudaErrorLaunchOutOfResources", "too many resources requested for launch"};
    case cudaErrorInvalidClusterSize:
      return {"cudaErrorInvalidClusterSize", "a kernel launch error has occurred due to cluster misconfiguration"};
    case cudaErrorNotSupported:
      return {"cudaErrorNotSupported", "operation not supported"};
    default:
      return {"unrecognized error code", "unrecognized error code"};
  }
}

int exchange_attribute(cudaDeviceAttr attribute, int value) {
  const auto lock = lock_runtime();
  return std::exchange(attributes().at(attribute), value);
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_runtime() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

cudaError_t record(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

cudaError_t& sticky_error() {
  static cudaError_t error = cudaSuccess;
  return error;
}

int device_attribute(cudaDeviceAttr attribute) { return attributes().at(attribute); }

scoped_attribute::scoped_attribute(cudaDeviceAttr attribute, int value)
    : attribute_(attribute), previous_(exchange_attribute(attribute, value)) {}

scoped_attribute::~scoped_attribute() { exchange_attribute(attribute_, previous_); }

}  // namespace kerf_emulator

using kerf_emulator::record;

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return record(device == 0 ? cudaSuccess : cudaErrorInvalidDevice); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  const auto lock = kerf_emulator::lock_runtime();
  if (device != 0) return record(cudaErrorInvalidDevice);
  if (kerf_emulator::attributes().count(attribute) == 0) return record(cudaErrorInvalidValue);
  *value = kerf_emulator::device_attribute(attribute);
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  return kerf_emulator::runtime_call([] { return cudaSuccess; });
}

cudaError_t cudaDeviceReset() {
  const auto lock = kerf_emulator::lock_runtime();
  kerf_emulator::sticky_error() = kerf_emulator::last_error = cudaSuccess;
  return cudaSuccess;
}

cudaError_t cudaPeekAtLastError() { return kerf_emulator::last_error; }
cudaError_t cudaGetLastError() { return std::exchange(kerf_emulator::last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t error) { return kerf_emulator::describe(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return kerf_emulator::describe(error).description; }

// A real allocation, so that the sanitizers report a stream that is leaked or destroyed twice.
struct CUstream_st {};

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) { return cudaStreamCreate(stream); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaDeviceSynchronize(); }

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  std::swap(current, *mode);
  return cudaSuccess;
}
