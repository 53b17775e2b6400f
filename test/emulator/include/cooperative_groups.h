// Stands in for the toolkit's header of this name. It has blocks and their tiles, with ranks, sizes and barriers only.
#pragma once

#include <cuda_runtime.h>

namespace cooperative_groups {

class thread_block {
 public:
  static unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
  static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned size() { return num_threads(); }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_index() { return blockIdx; }
  static void sync(kerf_emulator::call_site site = kerf_emulator::call_site()) { __syncthreads(site); }

 private:
  friend thread_block this_thread_block();
  explicit thread_block() = default;
};

inline thread_block this_thread_block() { return thread_block(); }

class cluster_group {
 public:
  static unsigned block_rank() { return kerf_emulator::cluster_rank(); }
  static unsigned num_blocks() { return kerf_emulator::cluster_size(); }

  static void sync(kerf_emulator::call_site site = kerf_emulator::call_site()) {
    kerf_emulator::cluster_arrive(true, site);
    kerf_emulator::cluster_wait(site);
  }
};

inline cluster_group this_cluster() { return {}; }

/// As in the toolkit, `tiled_partition` gives a tile that names its parent's type, and it converts to one that does
/// not.
template <unsigned Size, class Parent = void>
class thread_block_tile {
  static_assert(Size >= 1 && Size <= 512 && (Size & (Size - 1)) == 0, "A tile's size is a power of two up to 512.");

 public:
  template <class Other>
  thread_block_tile(const thread_block_tile<Size, Other>& other) : place_(other.meta_group_rank()) {}

  static constexpr unsigned num_threads() { return Size; }
  static constexpr unsigned size() { return Size; }
  static unsigned thread_rank() { return thread_block::thread_rank() % Size; }
  [[nodiscard]] unsigned meta_group_rank() const { return place_; }

  void sync(kerf_emulator::call_site site = kerf_emulator::call_site()) const {
    if constexpr (Size > warpSize) {
      kerf_emulator::tile_barrier(Size, site);
    } else {
      const unsigned first_lane = (thread_block::thread_rank() - thread_rank()) % warpSize;
      __syncwarp(~0U >> (warpSize - Size) << first_lane, site);
    }
  }

 private:
  template <unsigned Threads, class Group>
  friend thread_block_tile<Threads, Group> tiled_partition(const Group& parent);
  explicit thread_block_tile(unsigned place) : place_(place) {}

  unsigned place_;
};

template <unsigned Threads, class Group>
thread_block_tile<Threads, Group> tiled_partition(const Group& parent) {
  return thread_block_tile<Threads, Group>(parent.thread_rank() / Threads);
}

}  // namespace cooperative_groups
