// What the emulator offers beyond CUDA: the hooks behind kerf/arch/, and the settings that tests change.
#pragma once

#include <driver_types.h>

#include <cstddef>

namespace kerf_emulator {

/// The running block's dynamic shared memory: exactly the launched size, full of garbage, and aligned to 16 or more.
unsigned char* dynamic_shared();
unsigned dynamic_shared_size();
bool in_kernel();

enum class order { forward, reverse, random };

struct schedule {
  order threads = order::forward;  ///< Which of a block's runnable threads goes first.
  order blocks = order::forward;   ///< The order in which blocks start, and in which resident ones take turns.
  /// Resident blocks take turns at atomics, fences and __nanosleep. Above 1, kernels must not use `__shared__`
  /// variables, of which there is only one copy.
  int resident_blocks = 1;
  unsigned seed = 1;  ///< Random orders draw on this and on the number of launches made so far.
};

/// The schedule in force. It starts from KERF_EMULATOR_ORDER (forward, reverse or random) and KERF_EMULATOR_SEED.
schedule current_schedule();

/// Replaces the schedule for its lifetime.
class scoped_schedule {
 public:
  explicit scoped_schedule(const schedule& wanted);
  /// Changes how blocks run, and keeps the thread order and the seed.
  scoped_schedule(int resident_blocks, order blocks);
  scoped_schedule(const scoped_schedule&) = delete;
  scoped_schedule& operator=(const scoped_schedule&) = delete;
  ~scoped_schedule();

 private:
  schedule previous_ = current_schedule();
};

/// Changes one property of the pretend device for its lifetime.
class scoped_attribute {
 public:
  scoped_attribute(cudaDeviceAttr attribute, int value);
  scoped_attribute(const scoped_attribute&) = delete;
  scoped_attribute& operator=(const scoped_attribute&) = delete;
  ~scoped_attribute();

 private:
  cudaDeviceAttr attribute_;
  int previous_;
};

/// The emulator cannot measure a kernel's `__shared__` variables, and counts them as 0 bytes unless told here.
void declare_static_shared(const void* kernel, std::size_t bytes);

template <class... Parameters>
void declare_static_shared(void (*kernel)(Parameters...), std::size_t bytes) {
  declare_static_shared(reinterpret_cast<const void*>(kernel), bytes);
}

}  // namespace kerf_emulator
