// Sizes at which a device-wide histogram takes each of its strategies, on any card. histogram_plan_test.cu checks them.
#pragma once

#include <vector>

#include "support/support.cuh"

namespace test {

/// More bins than a block holds. With fewer samples than this they are counted by global atomics, and with five
/// times as many in slices. On the emulator's card, as many are enough for that.
inline constexpr int many_bins = 60'000;

/// One unweighted histogram with this many samples and bins is partitioned, while there is a `scoped_small_card`.
inline constexpr std::size_t partitioned_samples = on_gpu ? 1 << 21 : 1 << 17;
inline constexpr int partitioned_bins = on_gpu ? 400'000 : 120'000;

/// `ids`, followed by as many samples in no bin as a partition needs.
inline std::vector<int> padded_for_partition(std::vector<int> ids) {
  ids.resize(ids.size() + partitioned_samples, -1);
  return ids;
}

/// For its lifetime, the emulator's card has one multiprocessor and 64 KB, so that a small input is partitioned.
struct [[maybe_unused]] scoped_small_card {
  scoped_shared_memory memory{64};
  scoped_multiprocessors one{1};
};

/// The number of bins that takes `times` a block's shared memory.
inline int bins_to_fill(double times, std::size_t bytes_for_bin) {
  int bytes = 0;
  REQUIRE(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0) == cudaSuccess);
  return static_cast<int>(times * bytes / static_cast<double>(bytes_for_bin));
}

}  // namespace test
