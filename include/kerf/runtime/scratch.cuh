// Scratch for one call of the device layer: the caller's workspace, or else stream-ordered memory.
#pragma once

#include <atomic>
#include <kerf/runtime/options.cuh>
#include <kerf/runtime/validation.cuh>

namespace kerf::detail {

/// Scratch starts at a multiple of this, as memory from cudaMalloc does.
inline constexpr unsigned scratch_alignment = 256;

/// What kerf's pool may keep over a synchronisation: two of the 32 MiB pieces in which the driver grows a pool.
inline constexpr cuda::std::uint64_t pool_kept_bytes = cuda::std::uint64_t{64} << 20;

/// A pool of kerf's on one device.
struct scratch_pool {
  int device;
  cudaMemPool_t handle;
  const scratch_pool* next;
};

/// The pools, which last as long as the process. This list is all that the files and libraries of a program share, so
/// that together they keep no more than one does. Other releases of kerf may share it too: never change its form.
inline std::atomic<const scratch_pool*> scratch_pools{nullptr};

namespace {

/// While any thread captures a graph in the default mode, the runtime forbids every thread to allocate, and fails the
/// capture if one does. That guards against memory which a replay would miss; scratch never outlives its call.
class allowed_during_capture {
 public:
  allowed_during_capture() { exchange(); }
  allowed_during_capture(const allowed_during_capture&) = delete;
  allowed_during_capture& operator=(const allowed_during_capture&) = delete;
  ~allowed_during_capture() { exchange(); }

 private:
  void exchange() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }

  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Finds or makes kerf's pool on `device`. The default pool would return its memory to the system at each
/// synchronisation, and its settings are the user's.
inline cudaError_t find_pool(int device, cudaMemPool_t& pool) {
  const scratch_pool* first = scratch_pools.load();
  for (const scratch_pool* known = first; known != nullptr; known = known->next) {
    pool = known->handle;
    if (known->device == device) return cudaSuccess;
  }
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  if (const cudaError_t code = cudaMemPoolCreate(&pool, &properties); code != cudaSuccess) return code;
  auto kept = pool_kept_bytes;
  const cudaError_t code = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept);
  const auto* made = new scratch_pool{device, pool, first};
  if (code == cudaSuccess && scratch_pools.compare_exchange_strong(first, made)) return cudaSuccess;
  delete made;
  static_cast<void>(cudaMemPoolDestroy(pool));
  return code == cudaSuccess ? find_pool(device, pool) : code;  // another thread was first
}

/// `remedy` tells the user how to do without the pool.
template <class Work>
status with_pooled_scratch(size_t bytes, cudaStream_t on_stream, const char* remedy, Work& work) {
  const allowed_during_capture allowed;
  device_facts device;
  KERF_DETAIL_TRY(read_device(device));
  // A call may go on without its scratch and succeed, and the caller's pending error must outlast that. Any runtime
  // call that fails overwrites it. So none is made on a device with no pools, and after one an error stays pending.
  const bool error_was_pending = cudaPeekAtLastError() != cudaSuccess;
  cudaMemPool_t pool = nullptr;
  void* memory = nullptr;
  cudaError_t code = device.has_pools ? find_pool(device.number, pool) : cudaErrorNotSupported;
  if (code == cudaSuccess) code = cudaMallocFromPoolAsync(&memory, bytes, pool, on_stream);
  if (code != cudaSuccess) {
    if (!error_was_pending) static_cast<void>(cudaGetLastError());
    return refuse(code, "kerf: could not allocate %zu bytes of scratch from a memory pool: %s; %s", bytes,
                  cudaGetErrorString(code), remedy);
  }
  const status worked = work(static_cast<byte*>(memory));
  const status freed = from_cuda(cudaFreeAsync(memory, on_stream), "free the scratch");
  return worked.ok() ? freed : worked;
}

/// Returns `work(scratch)`, where `scratch` is a `byte*` to `bytes` of uninitialised device memory (null for 0), good
/// for what `work` enqueues on the options' stream. With `workspace_size_to`, only reports the size.
template <class Work, class... Options>
status with_scratch(size_t bytes, [[maybe_unused]] Work work, const Options&... options) {
  // The room to align is always asked for, so that whether a workspace is accepted does not depend on its address.
  [[maybe_unused]] const size_t needed = bytes == 0 ? 0 : bytes + scratch_alignment - 1;
  if constexpr (has_option<workspace_size_option, Options...>) {
    *detail::option_value<workspace_size_option>(options...) = needed;
    return {};
  } else if constexpr (has_option<workspace_option, Options...>) {
    const span<byte> given = detail::option_value<workspace_option>(options...);
    if (given.size() < needed) {
      return refuse(cudaErrorInvalidValue, "kerf: the workspace has %zu bytes, and this call needs %zu", given.size(),
                    needed);
    }
    const operand memory(as_plane(given), "the workspace");
    KERF_DETAIL_TRY(check_shape(memory));
    KERF_DETAIL_TRY(check_address(memory));
    return work(bytes == 0 ? nullptr : given.data() + padding_to(given.data(), scratch_alignment));
  } else {
    return bytes == 0 ? work(static_cast<byte*>(nullptr))
                      : detail::with_pooled_scratch(bytes, detail::stream_of(options...), "pass kerf::workspace", work);
  }
}

}  // namespace
}  // namespace kerf::detail
