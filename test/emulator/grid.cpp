// Decides which blocks are resident and whose turn it is.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "cluster.h"
#include "runtime_state.h"

namespace kerf_emulator {
namespace {

// Far more turns than a test's kernel takes between two signs of progress, yet only seconds of spinning.
constexpr long hang_turns = 100'000;

schedule schedule_from_environment() {
  schedule plan;
  if (const char* seed = std::getenv("KERF_EMULATOR_SEED")) {
    plan.seed = static_cast<unsigned>(std::strtoul(seed, nullptr, 10));
  }
  const char* setting = std::getenv("KERF_EMULATOR_ORDER");
  const std::string_view name = setting != nullptr ? setting : "forward";
  if (name == "reverse") {
    plan.threads = plan.blocks = order::reverse;
  } else if (name == "random") {
    plan.threads = plan.blocks = order::random;
  } else if (name != "forward") {
    std::fprintf(stderr, "KERF_EMULATOR_ORDER is \"%s\"; it must be forward, reverse or random\n", setting);
    std::exit(EXIT_FAILURE);
  }
  return plan;
}

schedule& active_schedule() {
  static schedule plan = schedule_from_environment();
  return plan;
}

bool is_dependent(const cudaLaunchConfig_t& config) {
  return std::any_of(config.attrs, config.attrs + config.numAttrs, [](const cudaLaunchAttribute& attribute) {
    return attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
           attribute.val.programmaticStreamSerializationAllowed != 0;
  });
}

void check_dependency(const grid& ended) {
  static bool previous_needs_wait = true;
  if (is_dependent(ended.config) && previous_needs_wait && !ended.has_awaited) {
    std::fprintf(stderr, "emulator: no thread of a dependent launch waited for the previous kernel\n");
    std::abort();
  }
  previous_needs_wait = ended.has_released || !ended.has_fenced;
}

struct resident_block {
  std::shared_ptr<cluster> neighbours;
  unsigned rank;
};

std::vector<std::uint64_t> starting_order(grid& launch, dim3 extent) {
  std::vector<std::uint64_t> ranks(volume(extent));
  std::iota(ranks.begin(), ranks.end(), 0);
  if (launch.plan.blocks == order::reverse) std::reverse(ranks.begin(), ranks.end());
  if (launch.plan.blocks == order::random) std::shuffle(ranks.begin(), ranks.end(), launch.random);
  return ranks;
}

[[noreturn]] void report_hang(const std::vector<resident_block>& resident, std::size_t yet_to_start) {
  // A block that spins is a more likely cause than the blocks that wait for it at the cluster's barrier.
  for (const resident_block& candidate : resident) {
    const thread& culprit = candidate.neighbours->member(candidate.rank).first_paused();
    blockIdx = culprit.owner->index();
    if (culprit.asked.what != operation::cluster_wait) {
      fault(culprit, "hang: %zu resident blocks make no progress, and %zu have yet to start", resident.size(),
            yet_to_start);
    }
  }
  const resident_block& last = resident.back();
  fault(last.neighbours->member(last.rank).first_paused(),
        "deadlock: some threads never arrive at the cluster's barrier");
}

}  // namespace

schedule current_schedule() {
  const auto lock = lock_runtime();
  return active_schedule();
}

scoped_schedule::scoped_schedule(const schedule& wanted) {
  const auto lock = lock_runtime();
  active_schedule() = wanted;
}

scoped_schedule::scoped_schedule(int resident_blocks, order blocks)
    : scoped_schedule(schedule{current_schedule().threads, blocks, resident_blocks, current_schedule().seed}) {}

scoped_schedule::~scoped_schedule() {
  const auto lock = lock_runtime();
  active_schedule() = previous_;
}

bool run_grid(const cudaLaunchConfig_t& config, dim3 cluster_extent, kernel_call call, std::size_t shared_start) {
  static unsigned launches = 0;
  const schedule plan = active_schedule();
  std::seed_seq seed{plan.seed, launches++};
  grid launch{config, cluster_extent, call, shared_start, plan, std::minstd_rand(seed)};
  blockDim = config.blockDim;
  gridDim = config.gridDim;

  const dim3 clusters(gridDim.x / cluster_extent.x, gridDim.y / cluster_extent.y, gridDim.z / cluster_extent.z);
  const std::vector<std::uint64_t> ranks = starting_order(launch, clusters);
  const std::size_t cluster_size = volume(cluster_extent);
  const auto capacity = static_cast<std::size_t>(std::max(plan.resident_blocks, 1));
  std::vector<resident_block> resident;
  std::size_t started = 0;
  std::size_t turn = 0;
  while (started < ranks.size() || !resident.empty()) {
    while (started < ranks.size() && (resident.empty() || resident.size() + cluster_size <= capacity)) {
      const auto next = std::make_shared<cluster>(launch, position(ranks[started++], clusters));
      for (const auto rank : starting_order(launch, cluster_extent))
        resident.push_back({next, static_cast<unsigned>(rank)});
    }
    turn = (plan.blocks == order::random ? launch.random() : turn) % resident.size();
    switch (resident[turn].neighbours->take_turn(resident[turn].rank)) {
      case block::state::trapped:
        return false;
      case block::state::finished:
        resident.erase(resident.begin() + static_cast<std::ptrdiff_t>(turn));
        break;
      case block::state::paused:
        if (++launch.idle_turns > hang_turns) report_hang(resident, (ranks.size() - started) * cluster_size);
        ++turn;
    }
  }
  check_dependency(launch);
  return true;
}

}  // namespace kerf_emulator
