// CUB's top-k, which only a CCCL newer than CUDA 13.0's has.
#pragma once

#if __has_include(<cub/device/device_batched_topk.cuh>)
#define BENCH_HAS_CUB_TOP_K
#define CUB_DISABLE_TOPK_UNSUPPORTED_ARCH_ASSERT

#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>

namespace bench {

/// With `ByIndex` the lower index wins a tie, as in kerf. Otherwise any may. `cols` and `bounded_k` are `cuda::args`.
template <bool ByIndex, class T, class Cols, class K>
cudaError_t cub_top_k_batch(void* scratch, size_t& bytes, const T* scores, int pitch, int rows, Cols cols, K bounded_k,
                            int k, T* values, int* winners) {
  namespace execution = cuda::execution;
  const auto rows_of = [](auto* first, int apart) {
    return cuda::make_strided_iterator(cuda::make_counting_iterator(first), apart);
  };
  const auto call = [&](auto... demands) {
    return cub::DeviceBatchedTopK::MaxPairs(
        scratch, bytes, rows_of(scores, pitch), rows_of(values, k),
        cuda::make_constant_iterator(cuda::make_counting_iterator(0)), rows_of(winners, k), cols, bounded_k,
        cuda::args::immediate{rows},
        cuda::std::execution::env{execution::require(demands..., execution::output_ordering::unsorted)});
  };
  if constexpr (ByIndex) {
    return call(execution::determinism::gpu_to_gpu, execution::tie_break::prefer_smaller_index);
  } else {
    return call(execution::determinism::not_guaranteed, execution::tie_break::unspecified);
  }
}

/// The same, where CUB knows the length of the rows and a bound on k as constants.
template <int Cols, int MostK, bool ByIndex, class T>
cudaError_t cub_top_k_rows(void* scratch, size_t& bytes, const T* scores, int rows, int k, T* values, int* winners) {
  return cub_top_k_batch<ByIndex>(scratch, bytes, scores, Cols, rows, cuda::args::constant<Cols>{},
                                  cuda::args::immediate{k, cuda::args::bounds<1, MostK>()}, k, values, winners);
}

/// For one row, with any ties.
template <class T>
cudaError_t cub_top_k(void* scratch, size_t& bytes, const T* scores, int size, int k, T* values, int* winners) {
  namespace execution = cuda::execution;
  return cub::DeviceTopK::MaxPairs(scratch, bytes, scores, values, cuda::make_counting_iterator(0), winners, size, k,
                                   cuda::std::execution::env{execution::require(execution::determinism::not_guaranteed,
                                                                                execution::output_ordering::unsorted)});
}

}  // namespace bench

#endif
