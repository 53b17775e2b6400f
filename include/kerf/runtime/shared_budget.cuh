// How much shared memory a kernel can have, how much a layout takes of it, and the refusal if that is too much.
#pragma once

#include <kerf/memory/regions.cuh>
#include <kerf/runtime/runtime.cuh>

namespace kerf::detail {

/// Reads an outline, and keeps the regions that take the most bytes.
class largest_regions {
 public:
  template <class Shape>
  void region(const Shape& shape, size_t /*offset*/, part_path path) {
    entry next = {path, copies_, shape.bytes()};
    for (entry& kept : largest_) {
      if (next.copies * next.bytes > kept.copies * kept.bytes) cuda::std::swap(next, kept);
    }
  }

  template <class Parts>
  void branch(const outline_branch& branch, const Parts& read_parts) {
    const size_t outer = cuda::std::exchange(copies_, copies_ * branch.copies);
    read_parts();
    copies_ = outer;
  }

  struct list {
    char text[160];
  };

  /// Such as "0[i].1 (7 x 16384 bytes), 2 (3072 bytes)".
  [[nodiscard]] list spelled() const {
    list result = {};
    char* next = result.text;
    for (const entry& kept : largest_) {
      if (kept.bytes == 0) break;
      char copies[16] = {};
      if (kept.copies > 1) std::snprintf(copies, sizeof copies, "%u x ", static_cast<unsigned>(kept.copies));
      const size_t room = sizeof result.text - static_cast<size_t>(next - result.text);
      std::snprintf(next, room, "%s%s (%s%zu bytes)", next == result.text ? "" : ", ", kept.path.spelled().text, copies,
                    kept.bytes);
      next += std::strlen(next);
    }
    return result;
  }

 private:
  struct entry {
    part_path path;
    size_t copies = 0;
    size_t bytes = 0;
  };

  entry largest_[3];
  size_t copies_ = 1;
};

namespace {

/// The shared memory of one kernel on the current device, in bytes.
struct shared_budget {
  size_t device;  // the most that a block can have
  cudaFuncAttributes kernel;

  /// Where dynamic shared memory starts, after the kernel's static shared memory.
  [[nodiscard]] size_t start() const { return round_up<size_t>(kernel.sharedSizeBytes, base_alignment); }
  [[nodiscard]] size_t dynamic() const { return device - smaller(device, start()); }

  /// What the kernel may be launched with as things stand.
  [[nodiscard]] size_t opted_in() const { return static_cast<size_t>(kernel.maxDynamicSharedSizeBytes); }

  /// What to launch with: the layout, and only as much room to align its start as it can need in this kernel.
  template <class Layout>
  [[nodiscard]] size_t taken_by(const Layout& layout) const {
    if (kernel.binaryVersion > last_architecture_with_known_start) return layout.bytes();
    const size_t known = smaller(Layout::alignment(), size_t{known_start_alignment});
    return (round_up(start(), known) - start()) + (Layout::alignment() - known) + part_access::extent(layout);
  }
};

template <class Kernel>
status read_budget(Kernel* kernel, shared_budget& budget) {
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, budget.device));
  return detail::kernel_attributes(kernel, budget.kernel);
}

/// Opts in for all that there is, so that host threads which launch different sizes cannot lower each other's limit.
template <class Kernel>
status opt_in(Kernel* kernel, const shared_budget& budget) {
  if (budget.opted_in() >= budget.dynamic()) return {};
  return from_cuda(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(budget.dynamic())),
      "raise the kernel's shared memory limit");
}

/// Refuses a layout that is not valid, or is more than the kernel can have.
template <class Layout>
status check_fits(const Layout& layout, const shared_budget& budget) {
  if (!layout.valid()) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: the layout has a negative count, a pitch narrower than its rows, or 2 GiB or more");
  }
  const size_t bytes = budget.taken_by(layout);
  if (bytes <= budget.dynamic()) return {};
  if (const size_t bare = budget.taken_by(detail::unguarded(layout)); bare <= budget.dynamic()) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: only the layout's guards do not fit: with KERF_CHECKS it needs %zu bytes of shared memory "
                  "instead of %zu, and this kernel can have %zu; check the kernel at a smaller size",
                  bytes, bare, budget.dynamic());
  }
  largest_regions largest;
  part_access::outline(layout, largest);
  return refuse(cudaErrorInvalidValue,
                "kerf: the layout needs %zu bytes of shared memory, and this kernel can have %zu (the device gives a "
                "block %zu, and the kernel has %zu static); its largest regions: %s",
                bytes, budget.dynamic(), budget.device, budget.kernel.sharedSizeBytes, largest.spelled().text);
}

/// Makes sure that `kernel` can be launched with `layout`, and sets `bytes` to what to launch it with.
template <class Kernel, class Layout>
status reserve_shared(Kernel* kernel, const Layout& layout, size_t& bytes) {
  bytes = 0;
  if (layout.bytes() == 0) return {};
  shared_budget budget{};
  KERF_DETAIL_TRY(detail::kernel_attributes(kernel, budget.kernel));
  bytes = budget.taken_by(layout);
  if (layout.valid() && bytes <= budget.opted_in()) return {};  // the usual launch asks nothing more of the runtime
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, budget.device));
  KERF_DETAIL_TRY(detail::check_fits(layout, budget));
  return detail::opt_in(kernel, budget);
}

/// The same for kerf's own kernels, which are launched with `layout.bytes()`. They have no static shared memory.
template <class Kernel, class Layout>
status reserve_shared(Kernel* kernel, const Layout& layout) {
  size_t bytes = 0;
  return detail::reserve_shared(kernel, kerf::array<byte>(layout.bytes()), bytes);
}

}  // namespace
}  // namespace kerf::detail
