// A block_scan as a team for scan_model::check_team.
#pragma once

#include <kerf/block/block_scan.cuh>

#include "warp/scanner_check.cuh"

namespace scan_model {

/// `Threads` is the block size, or nothing for one that is read at run time.
template <int... Threads>
struct block_of {
  static constexpr int width = 1024;

  // Carved storage is an exact-size allocation on the emulator, so an overrun of it is caught.
  template <class T>
  __host__ __device__ static auto plan() {
    return kerf::object<kerf::scan_storage<T, Threads...>>();
  }
  template <class T>
  __device__ static auto make() {
    return kerf::block_scan(plan<T>().carve());
  }
};

/// Block sizes on either side of each change of method.
constexpr unsigned awkward_sizes[] = {1, 17, 32, 33, 64, 65, 96, 128, 129, 160, 255, 256, 288, 512, 544, 993, 1024};

}  // namespace scan_model
