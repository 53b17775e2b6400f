// Blocks that are resident together, reach each other's shared memory, and have one barrier between them.
// In a launch without clusters, each block is a cluster of its own.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "block.h"

namespace kerf_emulator {

class cluster {
 public:
  /// `index` is the cluster's position among the clusters of the grid.
  cluster(grid& parent, uint3 index);
  cluster(const cluster&) = delete;
  cluster& operator=(const cluster&) = delete;
  ~cluster();

  block::state take_turn(unsigned block_rank);

  [[nodiscard]] unsigned size() const { return static_cast<unsigned>(shared_.size()); }
  [[nodiscard]] const block& member(unsigned block_rank) const { return *blocks_[block_rank]; }
  [[nodiscard]] unsigned char* shared(unsigned block_rank) const { return shared_[block_rank]; }

  /// The barrier's phase, counted from 0. A phase ends when every thread that has not returned has arrived.
  [[nodiscard]] long phase() const { return phase_; }
  /// The token with which a phase orders memory for ThreadSanitizer. At most two phases are in use at a time.
  void* token(long of_phase) { return &tokens_[of_phase % 2]; }
  void arrive(thread& caller);
  /// The barrier no longer waits for `caller`, which has returned.
  void leave(const thread& caller);

 private:
  void try_end_phase();

  grid* parent_;
  std::vector<unsigned char*> shared_;
  std::vector<std::unique_ptr<block>> blocks_;
  std::size_t alive_ = 0;
  std::size_t arrived_ = 0;
  long phase_ = 0;
  std::array<long, 2> tokens_{};
};

}  // namespace kerf_emulator
