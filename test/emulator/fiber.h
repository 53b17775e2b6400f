// A stack that the host thread can enter and leave, known to the sanitizers as a thread of its own.
#pragma once

#include <csetjmp>
#include <cstddef>

// Clang has no __builtin_setjmp on Arm. The C library's also works, but the sanitizers make it slow.
#if defined(__clang__) && !defined(__x86_64__)
#define KERF_EMULATOR_LIBC_JUMPS
#endif

namespace kerf_emulator {

#ifdef KERF_EMULATOR_LIBC_JUMPS
using jump_buffer = std::jmp_buf;
#else
using jump_buffer = void* [5];
#endif

class fiber {
 public:
  /// `entry` starts at the first `resume`, and must never return.
  explicit fiber(void (*entry)());
  fiber(const fiber&) = delete;
  fiber& operator=(const fiber&) = delete;
  ~fiber();

  /// From the host: runs the fiber until it suspends. Switching orders no memory for ThreadSanitizer.
  void resume();
  /// From the fiber: goes back to the host.
  void suspend();

  /// From the host: tells ThreadSanitizer that this suspended fiber released or acquired `token`.
  void release(void* token) const;
  void acquire(void* token) const;

  [[nodiscard]] bool holds(const void* address) const;

 private:
  static void start();
  void finish_entering();

  void (*entry_)();
  unsigned char* stack_;
  bool started_ = false;
  jump_buffer context_{};
  jump_buffer host_context_{};

  void* identity_ = nullptr;
  void* host_identity_ = nullptr;
  void* fake_stack_ = nullptr;
  void* host_fake_stack_ = nullptr;
  const void* host_stack_ = nullptr;
  std::size_t host_stack_bytes_ = 0;
};

}  // namespace kerf_emulator
