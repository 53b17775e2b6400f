// One resident block: its threads, and the barriers and warp operations between them.
//
// A thread that cannot go on writes a request and suspends. All matching of requests is done on the host's stack.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "fiber.h"

namespace kerf_emulator {

class block;
class cluster;

/// The named barriers of a block. Higher ids are the barriers of cooperative groups' tiles.
constexpr int named_barrier_ids = 16;

struct request {
  operation what = operation::pause;
  call_site site{};
  unsigned mask = 0;
  std::int64_t value = 0;
  unsigned source_lane = 0;
  int barrier_id = 0;
  int barrier_threads = 0;
};

struct thread {
  std::unique_ptr<fiber> stack;
  block* owner = nullptr;
  uint3 index{};
  unsigned rank = 0;
  request asked;
  std::int64_t answer = 0;
  /// The phase of the cluster's barrier in which the thread has arrived, until it has also waited.
  std::optional<long> cluster_phase;

  [[nodiscard]] unsigned lane() const { return rank % warpSize; }
};

/// What the blocks of one launch share.
struct grid {
  cudaLaunchConfig_t config;
  dim3 cluster_extent;
  kernel_call call;
  /// Where dynamic shared memory starts, from a large power of two.
  std::size_t shared_start;
  schedule plan;
  std::minstd_rand random;
  /// Turns taken since a thread last returned, an atomic changed memory, or a cluster passed its barrier.
  long idle_turns = 0;
  /// Whether some thread has waited for the previous grid.
  bool has_awaited = false;
  /// Whether some thread has let the next grid start early, and whether some thread has called __threadfence.
  bool has_released = false;
  bool has_fenced = false;
};

class block {
 public:
  enum class state { paused, finished, trapped };

  block(grid& parent, cluster& neighbours, uint3 index, unsigned char* shared);
  block(const block&) = delete;
  block& operator=(const block&) = delete;
  ~block();

  /// Runs until every thread has returned, has paused, or waits for one that has paused or for another block.
  state take_turn();

  [[nodiscard]] grid& parent() const { return *parent_; }
  [[nodiscard]] cluster& neighbours() const { return *neighbours_; }
  [[nodiscard]] uint3 index() const { return index_; }
  [[nodiscard]] bool started() const { return started_; }
  [[nodiscard]] unsigned char* shared() const { return shared_; }
  /// A thread that gave up the last turn.
  [[nodiscard]] const thread& first_paused() const { return *(paused_.empty() ? at_cluster_wait_ : paused_).front(); }

 private:
  /// Sets of lanes.
  struct warp {
    unsigned alive = 0;
    unsigned waiting = 0;
  };

  /// The threads that wait at one named barrier.
  struct named_barrier_state {
    std::vector<thread*> waiting;
    std::array<unsigned, warpSize> lanes_of_warp{};
  };

  void handle(thread& caller);
  void try_barrier();
  void join_named_barrier(thread& caller);
  void try_named_barrier(named_barrier_state& named);
  void check_barrier_zero(const thread& caller);
  void pass_barrier(std::vector<thread*>& group);
  void try_warp_operation(thread& caller);
  void complete_active_masks();
  [[noreturn]] void report_stall() const;
  void wake(std::vector<thread*>& group);
  thread* first_lane(const thread& member) { return &threads_[member.rank - member.lane()]; }

  grid* parent_;
  cluster* neighbours_;
  uint3 index_;
  unsigned char* shared_;
  std::vector<thread> threads_;
  std::vector<warp> warps_;
  bool started_ = false;
  std::size_t exited_ = 0;
  /// Last in, first out, so that a warp gets as far ahead of the others as the barriers allow.
  std::vector<thread*> runnable_;
  std::vector<thread*> paused_;
  std::vector<thread*> at_barrier_;
  std::map<int, named_barrier_state> named_barriers_;
  std::vector<thread*> at_cluster_wait_;
  /// The phase of the cluster's barrier at the start of the last turn.
  long seen_phase_ = 0;
  std::vector<thread*> at_active_mask_;
  /// Scratch for the lanes of one warp operation.
  std::vector<thread*> group_;
};

/// The thread whose kernel code is running on this host thread, or null.
thread* running_thread();

inline std::uint64_t volume(dim3 extent) { return std::uint64_t{extent.x} * extent.y * extent.z; }

/// The position of the `rank`-th item of `extent`, x fastest.
uint3 position(std::uint64_t rank, dim3 extent);

/// Reports behaviour that is undefined on a GPU, and aborts, so that no test can overlook it.
[[noreturn, gnu::format(printf, 2, 3)]] void fault(const thread& culprit, const char* format, ...);

/// Runs every block under the current schedule. False if a thread trapped.
bool run_grid(const cudaLaunchConfig_t& config, dim3 cluster_extent, kernel_call call, std::size_t shared_start);

}  // namespace kerf_emulator
