// Finds the largest size of a layout that a kernel can have on the current device.
#pragma once

#include <kerf/device/launch.cuh>

namespace kerf {
namespace detail {

struct resident_option;

namespace {

/// Tries layouts for one kernel, block size and number of resident blocks.
template <class Kernel>
struct layout_trial {
  Kernel* kernel;
  int threads;
  int wanted_blocks;
  shared_budget budget;

  /// Sets `blocks` to how many a multiprocessor holds with `layout`. That is 0 if it cannot be launched.
  template <class Layout>
  status count_blocks(const Layout& layout, int& blocks) const {
    blocks = 0;
    if (!layout.valid() || budget.taken_by(layout) > budget.dynamic()) return {};
    return from_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, budget.taken_by(layout)),
                     "find the kernel's occupancy");
  }

  /// Says why the smallest layout does not fit.
  template <class Layout>
  status refusal(const Layout& smallest) const {
    KERF_DETAIL_TRY(detail::check_fits(smallest, budget));
    int blocks = 0;
    KERF_DETAIL_TRY(count_blocks(smallest, blocks));
    return refuse(cudaErrorInvalidValue,
                  "kerf: fit was asked for %d blocks on a multiprocessor, which holds %d even at a size of 1: a block "
                  "then has %d threads of %d registers, and %zu bytes of shared memory besides %zu static",
                  wanted_blocks, blocks, threads, budget.kernel.numRegs, budget.taken_by(smallest),
                  budget.kernel.sharedSizeBytes);
  }
};

}  // namespace
}  // namespace detail

/// For `fit`: each multiprocessor must hold this many blocks at once.
constexpr detail::option<detail::resident_option, int> resident(int blocks) { return {blocks}; }

/// Lowers `n` to the greatest value at which `kernel` can be launched with `plan(n)`, a layout that grows with n. If
/// not even 1 fits, it refuses and leaves `n` alone. Like `shared_limit`, it opts the kernel in. Option: resident.
template <class... Parameters, class Plan, class... Options>
static status fit(void (*kernel)(Parameters...), dim3 block, Plan&& plan, int& n, Options... options) {
  using namespace detail;
  takes<resident_option>::check(options...);
  static_assert(cuda::std::is_invocable_v<Plan&, int>,
                "kerf: fit takes the function that makes a layout from an int, not a layout");
  const int wanted_blocks = detail::option_or<resident_option>(1, options...);
  if (n < 1 || wanted_blocks < 1) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: fit lowers a size of 1 or more, for 1 resident block or more, and was given %d and %d", n,
                  wanted_blocks);
  }
  shared_budget budget{};
  KERF_DETAIL_TRY(detail::read_budget(kernel, budget));
  const double threads = 1.0 * block.x * block.y * block.z;  // it may overflow any integer
  if (threads < 1 || threads > budget.kernel.maxThreadsPerBlock) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: fit was given a block of %u x %u x %u threads, and this kernel can have %d", block.x, block.y,
                  block.z, budget.kernel.maxThreadsPerBlock);
  }
  KERF_DETAIL_TRY(detail::opt_in(kernel, budget));
  const layout_trial<void(Parameters...)> trial = {kernel, static_cast<int>(threads), wanted_blocks, budget};

  // Doubles until a size fails, and then bisects. So `plan` never sees a size far beyond what fits, at which its own
  // arithmetic could overflow.
  long long fits = 0;
  long long fails = n + 1LL;
  while (fails - fits > 1) {
    const long long next = fails > n ? smaller<long long>(larger(2 * fits, 1LL), n) : (fits + fails) / 2;
    int blocks = 0;
    KERF_DETAIL_TRY(trial.count_blocks(plan(static_cast<int>(next)), blocks));
    (blocks >= wanted_blocks ? fits : fails) = next;
  }
  if (fits == 0) return trial.refusal(plan(1));
  n = static_cast<int>(fits);
  return {};
}

}  // namespace kerf
