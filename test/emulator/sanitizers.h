// The sanitizers' interfaces, as weak symbols that are null when the program is linked without them.
//
// The emulator itself is never instrumented: ThreadSanitizer would take its bookkeeping for races between the threads
// that it runs. One build of it therefore serves every sanitizer.
#pragma once

#include <cstddef>

extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom, std::size_t* old_size);
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* address, std::size_t size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, std::size_t size);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* token);
[[gnu::weak]] void __tsan_release(void* token);
}

namespace kerf_emulator {

inline bool address_sanitizer() { return __asan_poison_memory_region != nullptr; }
inline bool thread_sanitizer() { return __tsan_create_fiber != nullptr; }

/// What a thread did before `release` happens before what any thread does after a later `acquire` of that token.
inline void release(void* token) {
  if (thread_sanitizer()) __tsan_release(token);
}
inline void acquire(void* token) {
  if (thread_sanitizer()) __tsan_acquire(token);
}

}  // namespace kerf_emulator
