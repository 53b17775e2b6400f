// The pretend device: its properties, its errors and its streams. All work is done before the call that asks for it
// returns, so streams carry no state.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <utility>

#include "runtime_state.h"

namespace kerf_emulator {

// The limits in which supported cards differ.
struct card {
  std::string_view name;
  int major;
  int minor;
  int kibibytes_a_block;
  int threads_a_multiprocessor;
  int blocks_a_multiprocessor;
  int blocks_a_cluster;
};

namespace {

constexpr card cards[] = {
    {"sm_75", 7, 5, 64, 1024, 16, 0},
    {"sm_86", 8, 6, 99, 1536, 16, 0},
    {"sm_90", 9, 0, 227, 2048, 32, 8},
};

const card& card_named(const char* name) {
  for (const card& known : cards) {
    if (known.name == name) return known;
  }
  std::fprintf(stderr, "the emulator has no card \"%s\"; it has sm_75, sm_86 and sm_90\n", name);
  std::abort();
}

const char* const card_setting = std::getenv("KERF_EMULATOR_CARD");
const scoped_card first_card(card_setting != nullptr ? card_setting : "sm_90");

thread_local cudaError_t last_error = cudaSuccess;

// An H100's limits, with so few multiprocessors and so little L2 that small inputs take the paths of large ones.
std::map<cudaDeviceAttr, int>& attributes() {
  static std::map<cudaDeviceAttr, int> values = {
      {cudaDevAttrComputeCapabilityMajor, 9},
      {cudaDevAttrComputeCapabilityMinor, 0},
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
      {cudaDevAttrMaxThreadsPerMultiProcessor, 2048},
      {cudaDevAttrMaxBlocksPerMultiprocessor, 32},
      {cudaDevAttrMaxSharedMemoryPerBlock, 48 << 10},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, 227 << 10},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, 228 << 10},
      {cudaDevAttrReservedSharedMemoryPerBlock, 1 << 10},
      {cudaDevAttrMemoryPoolsSupported, 1},
      {cudaDevAttrManagedMemory, 1},
      {cudaDevAttrPageableMemoryAccess, 0},
      {cudaDevAttrCooperativeLaunch, 0},
      {cudaDevAttrClusterLaunch, 1},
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

scoped_card::scoped_card(const char* name) : scoped_card(card_named(name)) {}

scoped_card::scoped_card(const card& limits)
    : attributes_{{cudaDevAttrComputeCapabilityMajor, limits.major},
                  {cudaDevAttrComputeCapabilityMinor, limits.minor},
                  {cudaDevAttrMaxSharedMemoryPerBlockOptin, limits.kibibytes_a_block << 10},
                  // Each block also takes one reserved KiB.
                  {cudaDevAttrMaxSharedMemoryPerMultiprocessor, (limits.kibibytes_a_block + 1) << 10},
                  {cudaDevAttrMaxThreadsPerMultiProcessor, limits.threads_a_multiprocessor},
                  {cudaDevAttrMaxBlocksPerMultiprocessor, limits.blocks_a_multiprocessor},
                  {cudaDevAttrClusterLaunch, limits.blocks_a_cluster > 0 ? 1 : 0}},
      clusters_(limits.blocks_a_cluster) {}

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
