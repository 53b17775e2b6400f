#include "block.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "runtime_state.h"
#include "sanitizers.h"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace kerf_emulator {
namespace {

// Shared memory starts 16 bytes past a large power of two: the worst case for any stricter alignment.
constexpr std::size_t shared_boundary = 1024;
constexpr std::size_t shared_offset = 16;

thread_local thread* running = nullptr;

// Fibers cost far more to make than to run. Never destroyed, so that kernels can run during static destruction.
std::vector<std::unique_ptr<fiber>>& spare_fibers() {
  static auto* spare = new std::vector<std::unique_ptr<fiber>>;
  return *spare;
}

// Not inlined: a fiber can move between host threads, so its loop must not keep the address of a thread_local.
[[gnu::noinline]] void run_kernel_once() {
  thread& self = *running;
  const kernel_call call = self.owner->parent().call;
  call.invoke(call.closure);
  self.asked.what = operation::exit;
  self.stack->suspend();
}

std::unique_ptr<fiber> take_fiber() {
  auto& spare = spare_fibers();
  if (spare.empty()) {
    return std::make_unique<fiber>([] {
      while (true) run_kernel_once();
    });
  }
  auto taken = std::move(spare.back());
  spare.pop_back();
  return taken;
}

unsigned char* allocate_shared(std::size_t bytes) {
  auto* memory = static_cast<unsigned char*>(allocate_garbage(shared_offset + bytes, shared_boundary));
  if (address_sanitizer()) __asan_poison_memory_region(memory, shared_offset);
  return memory + shared_offset;
}

bool same_site(call_site a, call_site b) {
  return a.line == b.line && (a.file == b.file || std::strcmp(a.file, b.file) == 0);
}

template <class Visit>
void for_each_lane(unsigned lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<unsigned>(__builtin_ctz(lanes)));
}

void order_memory(const std::vector<thread*>& group, void* token) {
  if (!thread_sanitizer()) return;
  for (const thread* member : group) member->stack->release(token);
  for (const thread* member : group) member->stack->acquire(token);
}

/// The result of a ballot, match or reduction, as `caller` sees it.
std::int64_t combine(const thread& caller, const std::vector<thread*>& group) {
  const operation what = caller.asked.what;
  std::int64_t result = what == operation::min || what == operation::max ? caller.asked.value : 0;
  for (const thread* member : group) {
    const std::int64_t value = member->asked.value;
    const std::int64_t bit = std::int64_t{1} << member->lane();
    if (what == operation::ballot && value != 0) result |= bit;
    if (what == operation::match_any && value == caller.asked.value) result |= bit;
    if (what == operation::add) result += value;
    if (what == operation::min) result = std::min(result, value);
    if (what == operation::max) result = std::max(result, value);
  }
  return result;
}

}  // namespace

thread* running_thread() { return running; }

uint3 position(std::uint64_t rank, dim3 extent) {
  return {static_cast<unsigned>(rank % extent.x), static_cast<unsigned>(rank / extent.x % extent.y),
          static_cast<unsigned>(rank / extent.x / extent.y)};
}

void fault(const thread& culprit, const char* format, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  std::fflush(stdout);
  std::fprintf(stderr, "%s:%d: emulator fault in thread %u of block (%u, %u, %u): ", culprit.asked.site.file,
               culprit.asked.site.line, culprit.rank, blockIdx.x, blockIdx.y, blockIdx.z);
  std::va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
  std::fputc('\n', stderr);
  std::abort();
}

block::block(grid& parent, uint3 index)
    : parent_(&parent), index_(index), shared_(allocate_shared(parent.config.dynamicSmemBytes)) {
  const dim3 extent = parent.config.blockDim;
  const unsigned size = extent.x * extent.y * extent.z;
  threads_.resize(size);
  warps_.resize((size + warpSize - 1) / warpSize);
  release(this);
  for (unsigned rank = 0; rank < size; ++rank) {
    thread& member = threads_[rank];
    member.stack = take_fiber();
    member.stack->acquire(this);
    member.owner = this;
    member.index = position(rank, extent);
    member.rank = rank;
    warps_[rank / warpSize].alive |= 1U << member.lane();
    paused_.push_back(&member);
  }
}

block::~block() {
  for (const thread& member : threads_) member.stack->release(this);
  acquire(this);
  // A fiber that a trap left in the middle of the kernel cannot be used again.
  for (thread& member : threads_) {
    if (member.asked.what == operation::exit) spare_fibers().push_back(std::move(member.stack));
  }
  std::free(shared_ - shared_offset);
}

block::state block::take_turn() {
  blockIdx = index_;
  wake(paused_);
  while (!runnable_.empty()) {
    thread& next = *runnable_.back();
    runnable_.pop_back();
    threadIdx = next.index;
    running = &next;
    next.stack->resume();
    running = nullptr;
    if (next.asked.what == operation::trap) return state::trapped;
    handle(next);
    if (runnable_.empty()) complete_active_masks();
  }
  if (exited_ == threads_.size()) return state::finished;
  if (paused_.empty()) report_stall();
  return state::paused;
}

void block::handle(thread& caller) {
  warp& lanes = warps_[caller.rank / warpSize];
  const unsigned bit = 1U << caller.lane();
  switch (caller.asked.what) {
    case operation::pause:
      paused_.push_back(&caller);
      break;
    case operation::active_mask:
      at_active_mask_.push_back(&caller);
      break;
    case operation::barrier:
      at_barrier_.push_back(&caller);
      if (at_barrier_.size() == threads_.size()) complete_barrier();
      break;
    case operation::exit:
      ++exited_;
      parent_->idle_turns = 0;
      lanes.alive &= ~bit;
      // This may be the lane that others were waiting for.
      for_each_lane(lanes.waiting, [&](unsigned lane) { try_warp_operation(first_lane(caller)[lane]); });
      break;
    default:
      if ((caller.asked.mask & bit) == 0) fault(caller, "the caller is missing from its mask %08x", caller.asked.mask);
      lanes.waiting |= bit;
      try_warp_operation(caller);
  }
}

void block::complete_barrier() {
  const thread& first = *at_barrier_.front();
  std::int64_t count = 0;
  for (const thread* member : at_barrier_) {
    if (!same_site(member->asked.site, first.asked.site)) {
      fault(*member, "divergent barrier: thread %u waits at %s:%d", first.rank, first.asked.site.file,
            first.asked.site.line);
    }
    count += member->asked.value;
  }
  for (thread* member : at_barrier_) member->answer = count;
  order_memory(at_barrier_, this);
  wake(at_barrier_);
}

void block::try_warp_operation(thread& caller) {
  warp& lanes = warps_[caller.rank / warpSize];
  const request& asked = caller.asked;
  const unsigned members = asked.mask & lanes.alive;
  if ((members & ~lanes.waiting) != 0 || members == 0) return;

  thread* const peers = first_lane(caller);
  group_.clear();
  for_each_lane(members, [&](unsigned lane) { group_.push_back(&peers[lane]); });
  // A lane that is in another operation may still come to this one afterwards.
  const auto agrees = [&](const thread* peer) {
    return peer->asked.what == asked.what && peer->asked.mask == asked.mask;
  };
  if (!std::all_of(group_.begin(), group_.end(), agrees)) return;

  if (asked.what == operation::sync_warp) {
    order_memory(group_, group_.front());
  } else if (asked.what == operation::shuffle) {
    for (thread* member : group_) {
      const unsigned source = member->asked.source_lane;
      if ((members >> source & 1U) == 0) {
        fault(*member, "shuffle from absent lane %u; the lanes present are %08x", source, members);
      }
      member->answer = peers[source].asked.value;
    }
  } else {
    const std::int64_t common = combine(caller, group_);
    for (thread* member : group_) {
      member->answer = asked.what == operation::match_any ? combine(*member, group_) : common;
    }
  }
  lanes.waiting &= ~members;
  wake(group_);
}

void block::complete_active_masks() {
  for (thread* caller : at_active_mask_) {
    caller->answer = 0;
    const thread* peers = first_lane(*caller);
    for_each_lane(warps_[caller->rank / warpSize].alive, [&](unsigned lane) {
      const request& other = peers[lane].asked;
      if (other.what == operation::active_mask && same_site(other.site, caller->asked.site)) {
        caller->answer |= std::int64_t{1} << lane;
      }
    });
  }
  wake(at_active_mask_);
}

void block::report_stall() const {
  for (const thread& member : threads_) {
    if (member.asked.what != operation::barrier && member.asked.what != operation::exit) {
      fault(member, "deadlock: some lanes of the mask %08x never join this warp operation", member.asked.mask);
    }
  }
  fault(*at_barrier_.front(), "divergent barrier: %zu of %zu threads returned without reaching it", exited_,
        threads_.size());
}

void block::wake(std::vector<thread*>& group) {
  const order wanted = parent_->plan.threads;
  if (wanted == order::random) {
    std::shuffle(group.begin(), group.end(), parent_->random);
  } else {
    // Threads lie in one array, so addresses sort as ranks do.
    if (!std::is_sorted(group.begin(), group.end())) std::sort(group.begin(), group.end());
    if (wanted == order::forward) std::reverse(group.begin(), group.end());
  }
  runnable_.insert(runnable_.end(), group.begin(), group.end());
  group.clear();
}

}  // namespace kerf_emulator
