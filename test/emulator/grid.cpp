// Decides which blocks are resident and whose turn it is.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "block.h"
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

std::vector<std::uint64_t> starting_order(grid& launch) {
  const dim3 extent = launch.config.gridDim;
  std::vector<std::uint64_t> ranks(std::uint64_t{extent.x} * extent.y * extent.z);
  std::iota(ranks.begin(), ranks.end(), 0);
  if (launch.plan.blocks == order::reverse) std::reverse(ranks.begin(), ranks.end());
  if (launch.plan.blocks == order::random) std::shuffle(ranks.begin(), ranks.end(), launch.random);
  return ranks;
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

bool run_grid(const cudaLaunchConfig_t& config, kernel_call call) {
  static unsigned launches = 0;
  const schedule plan = active_schedule();
  std::seed_seq seed{plan.seed, launches++};
  grid launch{config, call, plan, std::minstd_rand(seed)};
  blockDim = config.blockDim;
  gridDim = config.gridDim;

  const std::vector<std::uint64_t> ranks = starting_order(launch);
  const auto capacity = static_cast<std::size_t>(std::max(plan.resident_blocks, 1));
  std::vector<std::unique_ptr<block>> resident;
  std::size_t started = 0;
  std::size_t turn = 0;
  while (started < ranks.size() || !resident.empty()) {
    while (started < ranks.size() && resident.size() < capacity) {
      resident.push_back(std::make_unique<block>(launch, position(ranks[started++], config.gridDim)));
    }
    turn = (plan.blocks == order::random ? launch.random() : turn) % resident.size();
    switch (resident[turn]->take_turn()) {
      case block::state::trapped:
        return false;
      case block::state::finished:
        resident.erase(resident.begin() + static_cast<std::ptrdiff_t>(turn));
        break;
      case block::state::paused:
        if (++launch.idle_turns > hang_turns) {
          fault(resident[turn]->first_paused(), "hang: %zu resident blocks make no progress, and %zu have yet to start",
                resident.size(), ranks.size() - started);
        }
        ++turn;
    }
  }
  return true;
}

}  // namespace kerf_emulator
