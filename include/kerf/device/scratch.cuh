// Scratch for one call of the device layer: the caller's workspace, or else stream-ordered memory.
#pragma once

#include <kerf/device/memory_checks.cuh>
#include <kerf/device/options.cuh>
#include <map>
#include <mutex>

namespace kerf::detail {

/// Scratch starts at a multiple of this, as memory from cudaMalloc does.
inline constexpr unsigned scratch_alignment = 256;

/// What kerf's pool may keep over a synchronisation: two of the 32 MiB pieces in which the driver grows a pool.
inline constexpr cuda::std::uint64_t pool_kept_bytes = cuda::std::uint64_t{64} << 20;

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

inline status create_pool(int device, cudaMemPool_t& pool) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  KERF_DETAIL_TRY(from_cuda(cudaMemPoolCreate(&pool, &properties), "make a pool for scratch (give kerf::workspace)"));
  auto kept = pool_kept_bytes;
  return from_cuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "set up a pool for scratch");
}

/// kerf's own pool on the current device, which lasts as long as the process. The default pool would return its memory
/// to the system at each synchronisation, and its settings are the user's.
inline status scratch_pool(cudaMemPool_t& pool) {
  struct registry {
    std::mutex mutex;
    std::map<int, cudaMemPool_t> of_device;
  };
  static auto& pools = *new registry;  // never destroyed, so that a static object's destructor may still call kerf
  int device = 0;
  KERF_DETAIL_TRY(current_device(device));
  const std::scoped_lock lock(pools.mutex);
  cudaMemPool_t& known = pools.of_device[device];
  if (known == nullptr) {
    KERF_DETAIL_TRY(create_pool(device, pool));
    known = pool;
  }
  pool = known;
  return {};
}

template <class Work>
status with_pooled_scratch(size_t bytes, cudaStream_t on_stream, Work& work) {
  const allowed_during_capture allowed;
  cudaMemPool_t pool = nullptr;
  KERF_DETAIL_TRY(scratch_pool(pool));
  void* memory = nullptr;
  if (const cudaError_t code = cudaMallocFromPoolAsync(&memory, bytes, pool, on_stream); code != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    return refuse(code, "kerf: could not allocate %zu bytes of scratch: %s", bytes, cudaGetErrorString(code));
  }
  const status worked = work(static_cast<byte*>(memory));
  const status freed = from_cuda(cudaFreeAsync(memory, on_stream), "free the scratch");
  return worked.ok() ? freed : worked;
}

/// Refuses a workspace that shares a byte with `memory`, the argument called `name`.
template <class T, class... Options>
status check_clear_of_workspace(plane<T> memory, const char* name, const Options&... options) {
  if (detail::overlap(memory, detail::as_plane(detail::option_or<workspace_option>(span<byte>{}, options...)))) {
    return refuse(cudaErrorInvalidValue, "kerf: the workspace overlaps %s", name);
  }
  return {};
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
    KERF_DETAIL_TRY(check_memory(as_plane(given), "the workspace"));
    return work(bytes == 0 ? nullptr : given.data() + padding_to(given.data(), scratch_alignment));
  } else {
    return bytes == 0 ? work(static_cast<byte*>(nullptr))
                      : detail::with_pooled_scratch(bytes, detail::stream_of(options...), work);
  }
}

}  // namespace kerf::detail
