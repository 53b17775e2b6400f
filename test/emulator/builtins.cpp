// The device functions that need the scheduler. They run on the calling thread's fiber.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "block.h"
#include "cluster.h"
#include "sanitizers.h"

// The linker's marks around the program's static variables.
extern "C" char __data_start;
extern "C" char _end;

namespace kerf_emulator {
namespace {

constexpr int most_threads = 1024;

thread& self() {
  thread* caller = running_thread();
  if (caller == nullptr) {
    std::fputs("emulator fault: a device function was called outside a kernel\n", stderr);
    std::abort();
  }
  return *caller;
}

std::int64_t ask(const request& asked) {
  thread& caller = self();
  caller.asked = asked;
  caller.stack->suspend();
  return caller.answer;
}

/// The calling thread, ready to be named in a fault at `site`.
thread& self_at(call_site site) {
  thread& caller = self();
  caller.asked.site = site;
  return caller;
}

int wait_at_barrier(int id, int threads, bool predicate, call_site site) {
  return static_cast<int>(ask({operation::named_barrier, site, 0, predicate ? 1 : 0, 0, id, threads}));
}

void let_others_run() { ask({operation::pause, call_site("kernel", 0)}); }

/// ThreadSanitizer has no model of fences, so each is ordered after every earlier one in its scope.
void fence(void* scope) {
  release(scope);
  acquire(scope);
  let_others_run();
}

/// A source beyond the caller's group of `width` lanes means the caller itself.
unsigned source_lane(shuffle_mode mode, unsigned lane, unsigned operand, unsigned width) {
  const unsigned first = lane & ~(width - 1);
  const unsigned end = first + width;
  operand %= warpSize;
  switch (mode) {
    case shuffle_mode::up:
      return lane >= first + operand ? lane - operand : lane;
    case shuffle_mode::down:
      return lane + operand < end ? lane + operand : lane;
    case shuffle_mode::butterfly:
      return (lane ^ operand) < end ? lane ^ operand : lane;
    default:
      return first + operand % width;
  }
}

bool within(const void* address, const void* begin, const void* end) {
  const std::less_equal<> not_after;
  return not_after(begin, address) && not_after(address, end);
}

}  // namespace

bool in_kernel() { return running_thread() != nullptr; }
unsigned char* dynamic_shared() { return self().owner->shared(); }
unsigned dynamic_shared_size() { return static_cast<unsigned>(self().owner->parent().config.dynamicSmemBytes); }

int barrier(bool predicate, call_site site) {
  return static_cast<int>(ask({operation::barrier, site, 0, predicate ? 1 : 0}));
}

int barrier_of_remaining(bool predicate, call_site site) {
  return static_cast<int>(ask({operation::barrier_of_remaining, site, 0, predicate ? 1 : 0}));
}

int named_barrier(int id, int threads, bool predicate, call_site site) {
  const thread& caller = self_at(site);
  if (id < 0 || id >= named_barrier_ids) fault(caller, "barrier id %d is not from 0 to 15", id);
  if (threads < warpSize || threads > most_threads || threads % warpSize != 0) {
    fault(caller, "barrier count %d is not a multiple of 32 from 32 to 1024", threads);
  }
  return wait_at_barrier(id, threads, predicate, site);
}

void tile_barrier(int threads, call_site site) {
  // Numbered as the nodes of a binary heap, so that each tile of each size has its own barrier.
  const int tile = (most_threads + static_cast<int>(self().rank)) / threads;
  wait_at_barrier(named_barrier_ids + tile, threads, false, site);
}

void cluster_arrive(bool releases, call_site site) {
  const thread& caller = self_at(site);
  cluster& neighbours = caller.owner->neighbours();
  if (caller.cluster_phase) fault(caller, "a second arrival at the cluster's barrier, with no wait after the first");
  if (releases) release(neighbours.token(neighbours.phase()));
  ask({operation::cluster_arrive, site});
}

void cluster_wait(call_site site) {
  thread& caller = self_at(site);
  cluster& neighbours = caller.owner->neighbours();
  if (!caller.cluster_phase) fault(caller, "a wait at the cluster's barrier, with no arrival before it");
  const long awaited = *caller.cluster_phase;
  while (neighbours.phase() == awaited) ask({operation::cluster_wait, site});
  caller.cluster_phase.reset();
  acquire(neighbours.token(awaited));
}

void await_previous_grid() { self().owner->parent().has_awaited = true; }
void release_next_grid() { self().owner->parent().has_released = true; }

unsigned cluster_size() { return self().owner->neighbours().size(); }

unsigned cluster_rank() {
  const dim3 extent = self().owner->parent().cluster_extent;
  return (((blockIdx.z % extent.z * extent.y) + (blockIdx.y % extent.y)) * extent.x) + (blockIdx.x % extent.x);
}

void* in_cluster_block(void* address, unsigned block_rank, call_site site) {
  const thread& caller = self_at(site);
  const cluster& neighbours = caller.owner->neighbours();
  if (block_rank >= neighbours.size()) fault(caller, "no block %u in a cluster of %u", block_rank, neighbours.size());
  const unsigned char* own = dynamic_shared();
  if (!within(address, own, own + dynamic_shared_size())) {
    fault(caller, "only the block's own dynamic shared memory can be mapped to another block");
  }
  return neighbours.shared(block_rank) + (static_cast<unsigned char*>(address) - own);
}

std::int64_t warp_operation(operation what, unsigned mask, std::int64_t value, call_site site) {
  return ask({what, site, mask, value});
}

std::int64_t shuffle_bits(shuffle_mode mode, unsigned mask, std::int64_t bits, unsigned operand, int width,
                          call_site site) {
  const thread& caller = self_at(site);
  if (width < 1 || width > warpSize || (width & (width - 1)) != 0) {
    fault(caller, "shuffle width %d is not a power of two up to 32", width);
  }
  return ask(
      {operation::shuffle, site, mask, bits, source_lane(mode, caller.lane(), operand, static_cast<unsigned>(width))});
}

void after_atomic(bool changed) {
  grid& launch = self().owner->parent();
  if (changed) launch.idle_turns = 0;
  if (!changed || launch.plan.resident_blocks > 1 || volume(launch.cluster_extent) > 1) let_others_run();
}

}  // namespace kerf_emulator

void __threadfence() {
  kerf_emulator::grid& launch = kerf_emulator::self().owner->parent();
  launch.has_fenced = true;
  kerf_emulator::fence(&launch);
}

void __threadfence_block() { kerf_emulator::fence(kerf_emulator::self().owner); }
void __nanosleep(unsigned /*nanoseconds*/) { kerf_emulator::let_others_run(); }

void __trap() {
  kerf_emulator::ask({kerf_emulator::operation::trap});
  std::abort();  // A trapped thread is never resumed.
}

unsigned __isShared(const void* address) {
  const unsigned char* shared = kerf_emulator::dynamic_shared();
  return kerf_emulator::within(address, shared, shared + kerf_emulator::dynamic_shared_size()) ||
         kerf_emulator::within(address, &__data_start, &_end);
}

unsigned __isLocal(const void* address) { return kerf_emulator::self().stack->holds(address); }
