#include "cluster.h"

#include <cstdlib>

#include "runtime_state.h"
#include "sanitizers.h"

namespace kerf_emulator {
namespace {

constexpr std::size_t shared_boundary = 4096;

/// The memory is poisoned for AddressSanitizer until its block starts.
unsigned char* allocate_shared(std::size_t shared_offset, std::size_t bytes) {
  auto* memory = static_cast<unsigned char*>(allocate_garbage(shared_offset + bytes, shared_boundary));
  if (address_sanitizer()) __asan_poison_memory_region(memory, shared_offset + bytes);
  return memory + shared_offset;
}

}  // namespace

cluster::cluster(grid& parent, uint3 index) : parent_(&parent), shared_(volume(parent.cluster_extent)) {
  // All the memory is filled before any block is made, so that ThreadSanitizer orders the filling before every thread.
  for (unsigned char*& memory : shared_) memory = allocate_shared(parent.shared_start, parent.config.dynamicSmemBytes);
  const dim3 extent = parent.cluster_extent;
  for (unsigned rank = 0; rank < size(); ++rank) {
    const uint3 inner = position(rank, extent);
    const uint3 in_grid{index.x * extent.x + inner.x, index.y * extent.y + inner.y, index.z * extent.z + inner.z};
    blocks_.push_back(std::make_unique<block>(parent, *this, in_grid, shared_[rank]));
  }
  alive_ = size() * volume(parent.config.blockDim);
}

cluster::~cluster() {
  blocks_.clear();
  for (unsigned char* memory : shared_) std::free(memory - parent_->shared_start);
}

block::state cluster::take_turn(unsigned block_rank) {
  // Other blocks may use a block's shared memory only after that block has started, and until it finishes.
  const std::size_t bytes = parent_->config.dynamicSmemBytes;
  block& chosen = *blocks_[block_rank];
  if (address_sanitizer() && !chosen.started()) __asan_unpoison_memory_region(shared_[block_rank], bytes);
  const block::state after = chosen.take_turn();
  if (address_sanitizer() && after == block::state::finished) __asan_poison_memory_region(shared_[block_rank], bytes);
  return after;
}

void cluster::arrive(thread& caller) {
  caller.cluster_phase = phase_;
  ++arrived_;
  try_end_phase();
}

void cluster::leave(const thread& caller) {
  --alive_;
  if (caller.cluster_phase == phase_) --arrived_;
  try_end_phase();
}

void cluster::try_end_phase() {
  if (arrived_ != alive_) return;
  arrived_ = 0;
  ++phase_;
  parent_->idle_turns = 0;
}

}  // namespace kerf_emulator
