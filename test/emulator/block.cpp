#include "block.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "cluster.h"
#include "sanitizers.h"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace kerf_emulator {
namespace {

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
    if (what == operation::bit_or) result |= value;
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

block::block(grid& parent, cluster& neighbours, uint3 index, unsigned char* shared)
    : parent_(&parent), neighbours_(&neighbours), index_(index), shared_(shared) {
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
}

block::state block::take_turn() {
  blockIdx = index_;
  started_ = true;
  if (seen_phase_ != neighbours_->phase()) wake(at_cluster_wait_);
  seen_phase_ = neighbours_->phase();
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
  if (paused_.empty() && at_cluster_wait_.empty()) report_stall();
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
    case operation::barrier_of_remaining:
      at_barrier_.push_back(&caller);
      check_barrier_zero(caller);
      try_barrier();
      break;
    case operation::named_barrier:
      join_named_barrier(caller);
      break;
    case operation::cluster_arrive:
      neighbours_->arrive(caller);
      runnable_.push_back(&caller);
      break;
    case operation::cluster_wait:
      at_cluster_wait_.push_back(&caller);
      break;
    case operation::exit:
      ++exited_;
      parent_->idle_turns = 0;
      lanes.alive &= ~bit;
      // This may be the lane that others were waiting for.
      for_each_lane(lanes.waiting, [&](unsigned lane) { try_warp_operation(first_lane(caller)[lane]); });
      try_barrier();
      for (auto& [id, named] : named_barriers_) try_named_barrier(named);
      neighbours_->leave(caller);
      break;
    default:
      if ((caller.asked.mask & bit) == 0) fault(caller, "the caller is missing from its mask %08x", caller.asked.mask);
      lanes.waiting |= bit;
      try_warp_operation(caller);
  }
}

void block::try_barrier() {
  if (at_barrier_.empty()) return;
  const thread& first = *at_barrier_.front();
  const std::size_t excused = first.asked.what == operation::barrier_of_remaining ? exited_ : 0;
  if (at_barrier_.size() + excused != threads_.size()) return;
  for (const thread* member : at_barrier_) {
    if (!same_site(member->asked.site, first.asked.site)) {
      fault(*member, "divergent barrier: thread %u waits at %s:%d", first.rank, first.asked.site.file,
            first.asked.site.line);
    }
  }
  pass_barrier(at_barrier_);
}

void block::join_named_barrier(thread& caller) {
  const request& asked = caller.asked;
  named_barrier_state& named = named_barriers_[asked.barrier_id];
  named.waiting.push_back(&caller);
  named.lanes_of_warp[caller.rank / warpSize] |= 1U << caller.lane();
  const thread& first = *named.waiting.front();
  if (first.asked.barrier_threads != asked.barrier_threads) {
    fault(caller, "different counts on barrier %d: %d threads here, and %d in thread %u", asked.barrier_id,
          asked.barrier_threads, first.asked.barrier_threads, first.rank);
  }
  check_barrier_zero(caller);
  try_named_barrier(named);
}

// As on the GPU, a warp counts as 32 threads once all of its lanes that have not returned are at the barrier.
void block::try_named_barrier(named_barrier_state& named) {
  if (named.waiting.empty()) return;
  const auto has_arrived = [&](std::size_t index) {
    return warps_[index].alive != 0 && named.lanes_of_warp[index] == warps_[index].alive;
  };
  int arrived = 0;
  for (std::size_t index = 0; index < warps_.size(); ++index) arrived += has_arrived(index) ? warpSize : 0;
  if (arrived != named.waiting.front()->asked.barrier_threads) return;

  // The lanes of a warp that has only partly arrived stay for the next use of the barrier.
  const auto passing = std::partition(named.waiting.begin(), named.waiting.end(),
                                      [&](const thread* member) { return !has_arrived(member->rank / warpSize); });
  group_.assign(passing, named.waiting.end());
  named.waiting.erase(passing, named.waiting.end());
  for (const thread* member : group_) named.lanes_of_warp[member->rank / warpSize] = 0;
  pass_barrier(group_);
}

void block::check_barrier_zero(const thread& caller) {
  const auto zero = named_barriers_.find(0);
  if (!at_barrier_.empty() && zero != named_barriers_.end() && !zero->second.waiting.empty()) {
    fault(caller, "different counts on barrier 0: __syncthreads uses it for the whole block at the same time");
  }
}

void block::pass_barrier(std::vector<thread*>& group) {
  std::int64_t count = 0;
  for (const thread* member : group) count += member->asked.value;
  for (thread* member : group) member->answer = count;
  // A token keeps what was released to it earlier. One that belongs to a member adds nothing new to that member's past.
  order_memory(group, group.front());
  wake(group);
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
      if (other.what == operation::active_mask && other.value == caller->asked.value) {
        caller->answer |= std::int64_t{1} << lane;
      }
    });
  }
  wake(at_active_mask_);
}

void block::report_stall() const {
  for (const thread& member : threads_) {
    if ((warps_[member.rank / warpSize].waiting >> member.lane() & 1U) != 0) {
      fault(member, "deadlock: some lanes of the mask %08x never join this warp operation", member.asked.mask);
    }
  }
  for (const auto& [id, named] : named_barriers_) {
    if (named.waiting.empty()) continue;
    const thread& first = *named.waiting.front();
    fault(first, "deadlock: %s can never complete: %zu of its %d threads have arrived",
          (id < named_barrier_ids ? "barrier " + std::to_string(id) : "a tile's barrier").c_str(), named.waiting.size(),
          first.asked.barrier_threads);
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
