// The carry between the tiles of a grid: how each learns what precedes it, in one pass and with the same bits in every
// run. look_back.cuh has the algorithm, and the reason why it cannot hang.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/scan/look_back.cuh>
#include <kerf/scan/options.cuh>

namespace kerf {
namespace detail {

/// Gives the option and the launcher the state of a grid_carry.
template <class Carry>
__host__ __device__ auto& state_of(Carry& carry) {
  return carry.state_;
}

}  // namespace detail

/// A kernel's parameter that lets it scan across the whole grid in one pass. Each tile is taken with `take_tile`, and
/// then scanned once with the option `kerf::carry`.
template <class T>
class grid_carry {
  using look_back = detail::look_back<T>;

 public:
  /// For kerf::launch, which finds and clears the scratch: one tile for each block, and so for one group in it.
  grid_carry() = default;

  /// The same for a kernel that calls `take_tile` this many times in all.
  __host__ __device__ explicit grid_carry(detail::size_t tiles) { state_.tiles = tiles; }

  /// On the caller's scratch: `size` bytes of global memory, aligned to 16. kerf::launch has them cleared; any other
  /// way to launch must set them to zero before each run.
  __host__ __device__ grid_carry(void* scratch, detail::size_t size) {
    state_.scratch = static_cast<detail::byte*>(scratch);
    state_.tiles = look_back::tiles_in(size);
    state_.has_own_scratch = true;
  }

  /// The scratch that `tiles` tiles need.
  [[nodiscard]] __host__ __device__ static constexpr detail::size_t bytes(detail::size_t tiles) {
    return look_back::bytes(tiles);
  }

  /// The number of the first tile that nobody has taken. The scan starts afresh after each `tiles_in_row` tiles, if
  /// that is given. Collective for the group of `scan`, a block_scan. Traps past the tiles that the scratch serves.
  template <class Scan>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::size_t take_tile(Scan&& scan, unsigned tiles_in_row = ~0U) {
    using detail::require;
    static_assert(detail::has_scanner<Scan>, "kerf: take_tile takes the block_scan that will scan the tile");
    require(state_.scratch != nullptr && detail::address_of(state_.scratch) % alignof(detail::tile_status<T>) == 0,
            "kerf: a grid_carry needs kerf::launch, or scratch that is aligned to 16 bytes\n");
    require(state_.tile == look_back::no_tile, "kerf: take_tile was called again before tile %lld was scanned\n",
            state_.tile);
    require(tiles_in_row > 0, "kerf: take_tile was given rows of no tiles\n");
    detail::await_previous_kernel();  // kerf::launch may start this kernel while another still clears the scratch
    return state_.take(detail::scanner_of(scan), tiles_in_row);
  }

 private:
  template <class Carry>
  friend __host__ __device__ auto& detail::state_of(Carry& carry);

  look_back state_;
};

/// Start this scan from all that the earlier tiles hold. Its total then runs from the first tile through this one.
template <class T>
KERF_DETAIL_DEVICE detail::option<detail::carry_option, detail::look_back<T>*> carry(grid_carry<T>& of_grid) {
  return {&detail::state_of(of_grid)};
}

}  // namespace kerf
