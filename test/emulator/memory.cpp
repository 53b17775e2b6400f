// Device memory is host memory, with a record of which call allocated it.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "runtime_state.h"

namespace kerf_emulator {
namespace {

constexpr std::size_t device_alignment = 256;
// Larger requests fail as they would on a GPU, where a sanitizer would end the program.
constexpr std::size_t device_bytes = std::size_t{8} << 30;
constexpr int garbage_byte = 0xcd;

std::size_t free_device_bytes = device_bytes;

struct allocation {
  std::size_t bytes;
  cudaMemoryType type;
};

// Keyed by address, highest first, so that lower_bound finds the allocation around a pointer.
// Never destroyed, so that static objects can free their memory.
auto& allocations() {
  static auto* records = new std::map<std::uintptr_t, allocation, std::greater<>>;
  return *records;
}

cudaError_t allocate(void** pointer, std::size_t bytes, cudaMemoryType type) {
  return runtime_call([&] {
    *pointer = nullptr;
    if (bytes == 0) return cudaSuccess;
    if (type == cudaMemoryTypeDevice && bytes > free_device_bytes) return cudaErrorMemoryAllocation;
    if (bytes <= device_bytes) *pointer = allocate_garbage(bytes, device_alignment);
    if (*pointer == nullptr) return cudaErrorMemoryAllocation;
    allocations()[reinterpret_cast<std::uintptr_t>(*pointer)] = {bytes, type};
    return cudaSuccess;
  });
}

cudaMemoryType memory_type(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const auto found = allocations().lower_bound(address);
  const bool inside = found != allocations().end() && address - found->first < found->second.bytes;
  return inside ? found->second.type : cudaMemoryTypeUnregistered;
}

bool registered(const void* pointer) { return memory_type(pointer) != cudaMemoryTypeUnregistered; }

std::size_t exchange_free_memory(std::size_t bytes) {
  const auto lock = lock_runtime();
  return std::exchange(free_device_bytes, bytes);
}

cudaError_t require_pools() {
  return runtime_call(
      [] { return device_attribute(cudaDevAttrMemoryPoolsSupported) != 0 ? cudaSuccess : cudaErrorNotSupported; });
}

}  // namespace

scoped_free_memory::scoped_free_memory(std::size_t bytes) : previous_(exchange_free_memory(bytes)) {}
scoped_free_memory::~scoped_free_memory() { exchange_free_memory(previous_); }

void* allocate_garbage(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
  return std::memset(memory, garbage_byte, bytes);
}

}  // namespace kerf_emulator

using kerf_emulator::allocate;
using kerf_emulator::registered;
using kerf_emulator::runtime_call;

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) { return allocate(pointer, bytes, cudaMemoryTypeDevice); }
cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) { return allocate(pointer, bytes, cudaMemoryTypeHost); }

cudaError_t cudaMallocManaged(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return allocate(pointer, bytes, cudaMemoryTypeManaged);
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t /*stream*/) {
  if (const cudaError_t error = kerf_emulator::require_pools(); error != cudaSuccess) return error;
  return cudaMalloc(pointer, bytes);
}

// Pools carry no state, so one stands for all.
struct CUmemPoolHandle_st {};

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  if (const cudaError_t error = kerf_emulator::require_pools(); error != cudaSuccess) return error;
  static CUmemPoolHandle_st only;
  *pool = &only;
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return kerf_emulator::record(pool != nullptr ? cudaSuccess : cudaErrorInvalidValue);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t bytes, cudaMemPool_t /*pool*/, cudaStream_t stream) {
  return cudaMallocAsync(pointer, bytes, stream);
}

cudaError_t cudaFree(void* pointer) {
  return runtime_call([&] {
    if (pointer == nullptr) return cudaSuccess;
    if (kerf_emulator::allocations().erase(reinterpret_cast<std::uintptr_t>(pointer)) == 0)
      return cudaErrorInvalidValue;
    std::free(pointer);
    return cudaSuccess;
  });
}

cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t /*stream*/) { return cudaFree(pointer); }

cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch, std::size_t width,
                         std::size_t height, cudaMemcpyKind kind) {
  return runtime_call([&] {
    if (width == 0 || height == 0) return cudaSuccess;
    const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    if ((to_device && !registered(to)) || (from_device && !registered(from))) return cudaErrorInvalidValue;
    if (width > to_pitch || width > from_pitch) return cudaErrorInvalidValue;
    for (std::size_t row = 0; row < height; ++row) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width);
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpy2D(to, bytes, from, bytes, bytes, 1, kind);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width, std::size_t height,
                              cudaStream_t /*stream*/) {
  return runtime_call([&] {
    if (width == 0 || height == 0) return cudaSuccess;
    if (!registered(to) || (height > 1 && width > pitch)) return cudaErrorInvalidValue;
    for (std::size_t row = 0; row < height; ++row) std::memset(static_cast<char*>(to) + row * pitch, value, width);
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}

cudaError_t cudaMemset(void* to, int value, std::size_t bytes) { return cudaMemsetAsync(to, value, bytes, nullptr); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return runtime_call([&] {
    const cudaMemoryType type = kerf_emulator::memory_type(pointer);
    *attributes = {};
    attributes->type = type;
    attributes->device = type == cudaMemoryTypeUnregistered ? cudaInvalidDeviceId : 0;
    if (type != cudaMemoryTypeUnregistered) attributes->devicePointer = const_cast<void*>(pointer);
    if (type != cudaMemoryTypeDevice) attributes->hostPointer = const_cast<void*>(pointer);
    return cudaSuccess;
  });
}
