// The scores on which top-k is timed, and the check of its winners.
#pragma once

#include <cuda_bf16.h>

#include "../support/device.cuh"

namespace bench {

enum class pattern { normal, equal, clustered, ascending, descending, masked, runs, given };

template <class T>
struct make_score {
  pattern kind;
  size_t cols;
  cuda::std::span<const float> given;  // whole rows, which are repeated

  __device__ static float normal(size_t i) { return 3 * normcdfinvf((random_unit(i) * 0.9999999F) + 0x1p-25F); }

  __device__ T operator()(size_t i) const {
    const auto x = static_cast<unsigned>(i % cols);
    switch (kind) {
      case pattern::normal:
        return normal(i);
      case pattern::equal:
        return 1.F;
      case pattern::clustered:
        return 1 + (static_cast<float>(random_bits(i) % 64) * 0x1p-23F);
      case pattern::ascending:
        return __uint_as_float(0x3f800000U + x);
      case pattern::descending:
        return -__uint_as_float(0x3f800000U + x);
      case pattern::masked:
        return random_bits(i) % 10'000 == 0 ? normal(i + 1) : -INFINITY;
      case pattern::runs:
        return normal(i / 16);  // each run that the first sample takes is one score 16 times
      default:
        return given[i % given.size()];
    }
  }
};

/// Counts the rows in which some score that is no winner beats a winner, or a winner appears twice. Ties count only if
/// `by_index`. It marks the winners in `taken`, which starts as zeros.
template <class T>
__global__ void count_wrong_rows(const T* scores, size_t cols, const int* winners, unsigned k, bool by_index,
                                 unsigned* taken, unsigned* wrong) {
  const size_t first = blockIdx.x * cols;
  const int* own = winners + (size_t{blockIdx.x} * k);
  const auto beats = [&](size_t a, size_t b) {
    const float x = scores[first + a];
    const float y = scores[first + b];
    return x > y || (by_index && x == y && a < b);
  };
  const auto bit = [&](size_t x) { return 1U << ((first + x) % 32); };
  bool bad = false;
  for (unsigned i = threadIdx.x; i < k; i += blockDim.x) {
    const auto x = static_cast<size_t>(own[i]);
    bad = bad || x >= cols || (atomicOr(&taken[(first + x) / 32], bit(x)) & bit(x)) != 0;
  }
  if (__syncthreads_or(bad) == 0) {
    __shared__ kerf::scan_storage<int> storage;
    const auto worse = [&](int a, int b) { return beats(a, b) ? b : a; };
    int worst = own[0];
    for (unsigned i = threadIdx.x; i < k; i += blockDim.x) worst = worse(worst, own[i]);
    worst = kerf::block_scan(storage).reduce(worst, kerf::op(worse));
    for (size_t x = threadIdx.x; x < cols; x += blockDim.x)
      bad |= beats(x, worst) && (taken[(first + x) / 32] & bit(x)) == 0;
  }
  if (bad) atomicAdd(wrong, 1U);
}

template <class T>
void check_winners(const T* scores, size_t rows, size_t cols, const buffer<int>& winners, bool by_index,
                   const std::string& name) {
  const buffer<unsigned> taken((rows * cols / 32) + 2);
  check(cudaMemset(taken.data(), 0, taken.size() * sizeof(unsigned)));
  unsigned* wrong = taken.data() + taken.size() - 1;
  check(kerf::launch(count_wrong_rows<T>, static_cast<unsigned>(rows), rows > 256 ? 128 : 1024, kerf::layout(), nullptr,
                     scores, cols, winners.data(), static_cast<unsigned>(winners.size() / rows), by_index, taken.data(),
                     wrong));
  unsigned count = 0;
  check(cudaMemcpy(&count, wrong, sizeof count, cudaMemcpyDefault));
  check(count == 0, name + " gave a wrong result");
}

}  // namespace bench
