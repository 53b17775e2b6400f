// ucontext only gets a fiber onto its stack. Every later switch is a setjmp and a longjmp that make no system call.
// Where it has them, they are the compiler's own, which no sanitizer intercepts.
#include "fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <new>

#include "sanitizers.h"

// Locals must stay on the real stack for __isLocal, and a race must fail the test at once.
extern "C" const char* __asan_default_options() { return "detect_stack_use_after_return=0"; }
extern "C" const char* __tsan_default_options() { return "halt_on_error=1"; }

namespace kerf_emulator {
namespace {

// Enough for unoptimised frames and for a sanitizer to write its report. Untouched pages cost nothing.
constexpr std::size_t stack_bytes = std::size_t{256} << 10;
// A whole number of pages at every page size that Linux uses.
constexpr std::size_t guard_bytes = std::size_t{64} << 10;

fiber* starting = nullptr;

unsigned char* map_stack() {
  void* mapping = mmap(nullptr, guard_bytes + stack_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  unsigned char* stack = static_cast<unsigned char*>(mapping) + guard_bytes;
  if (mprotect(stack, stack_bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return stack;
}

void become(void* identity) {
  constexpr unsigned without_ordering = 1;
  __tsan_switch_to_fiber(identity, without_ordering);
}

void act_as(void* identity, void (*action)(void*), void* token) {
  if (!thread_sanitizer()) return;
  void* host = __tsan_get_current_fiber();
  become(identity);
  action(token);
  become(host);
}

#ifdef KERF_EMULATOR_LIBC_JUMPS
#define KERF_EMULATOR_SETJMP _setjmp
void jump(jump_buffer& to) { _longjmp(to, 1); }
#else
#define KERF_EMULATOR_SETJMP __builtin_setjmp
// __builtin_longjmp may not share a function with the __builtin_setjmp that it returns to.
[[gnu::noinline]] void jump(jump_buffer& to) { __builtin_longjmp(to, 1); }
#endif

[[gnu::noinline]] void enter_stack(unsigned char* stack, void (*function)()) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = stack_bytes;
  context.uc_link = nullptr;
  makecontext(&context, function, 0);
  setcontext(&context);
}

}  // namespace

fiber::fiber(void (*entry)()) : entry_(entry), stack_(map_stack()) {
  if (thread_sanitizer()) identity_ = __tsan_create_fiber(0);
}

fiber::~fiber() {
  if (thread_sanitizer()) __tsan_destroy_fiber(identity_);
  // Frames that never returned have left their red zones behind.
  if (address_sanitizer()) __asan_unpoison_memory_region(stack_, stack_bytes);
  munmap(stack_ - guard_bytes, guard_bytes + stack_bytes);
}

void fiber::resume() {
  // ThreadSanitizer gives a saved context to the fiber that it takes to be running, so saving comes first.
  if (KERF_EMULATOR_SETJMP(host_context_) == 0) {
    if (address_sanitizer()) __sanitizer_start_switch_fiber(&host_fake_stack_, stack_, stack_bytes);
    if (thread_sanitizer()) {
      host_identity_ = __tsan_get_current_fiber();
      become(identity_);
    }
    if (started_) jump(context_);
    started_ = true;
    starting = this;
    enter_stack(stack_, start);
  }
  if (address_sanitizer()) __sanitizer_finish_switch_fiber(host_fake_stack_, nullptr, nullptr);
}

void fiber::suspend() {
  if (KERF_EMULATOR_SETJMP(context_) == 0) {
    if (address_sanitizer()) __sanitizer_start_switch_fiber(&fake_stack_, host_stack_, host_stack_bytes_);
    if (thread_sanitizer()) become(host_identity_);
    jump(host_context_);
  }
  finish_entering();
}

void fiber::release(void* token) const { act_as(identity_, __tsan_release, token); }
void fiber::acquire(void* token) const { act_as(identity_, __tsan_acquire, token); }

bool fiber::holds(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(stack_) < stack_bytes;
}

void fiber::start() {
  starting->finish_entering();
  starting->entry_();
}

void fiber::finish_entering() {
  if (address_sanitizer()) __sanitizer_finish_switch_fiber(fake_stack_, &host_stack_, &host_stack_bytes_);
}

}  // namespace kerf_emulator
