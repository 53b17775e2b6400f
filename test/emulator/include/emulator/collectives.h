// Barriers and warp operations. Each one suspends the calling thread until the others have arrived.
#pragma once

#include <cstdint>
#include <type_traits>

namespace kerf_emulator {

/// As a default argument, this records where the call is written.
struct call_site {
  explicit call_site(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}
  const char* file;
  int line;
};

enum class operation {
  barrier,
  barrier_of_remaining,
  named_barrier,
  cluster_arrive,
  cluster_wait,
  sync_warp,
  shuffle,
  ballot,
  match_any,
  add,
  min,
  max,
  bit_or,
  active_mask,
  pause,
  exit,
  trap
};
enum class shuffle_mode { index, up, down, butterfly };

/// Gives the number of threads whose predicate is true.
int barrier(bool predicate, call_site site);
/// The same, but it does not wait for threads that have returned.
int barrier_of_remaining(bool predicate, call_site site);
/// A barrier for the caller's tile of `threads`, a power of two from 64 to 512. It uses no named barrier.
void tile_barrier(int threads, call_site site);
std::int64_t warp_operation(operation what, unsigned mask, std::int64_t value, call_site site);
std::int64_t shuffle_bits(shuffle_mode mode, unsigned mask, std::int64_t bits, unsigned operand, int width,
                          call_site site);

/// PTX's barrier.sync and barrier.red.popc: `id` is 0 to 15, and `threads` is a multiple of 32. Gives the number of
/// true predicates, and orders memory only among the threads that took part.
int named_barrier(int id, int threads, bool predicate, call_site site = call_site());

/// PTX's barrier.cluster.arrive, which is .relaxed unless it `releases`, and barrier.cluster.wait.
void cluster_arrive(bool releases, call_site site = call_site());
void cluster_wait(call_site site = call_site());
unsigned cluster_size();
unsigned cluster_rank();
/// PTX's mapa: the same place in the dynamic shared memory of another block of this cluster.
void* in_cluster_block(void* address, unsigned block_rank, call_site site = call_site());

/// PTX's griddepcontrol.wait and griddepcontrol.launch_dependents. Grids never overlap here. But a dependent launch
/// that never waits is reported, unless the previous grid has fenced its writes and has not released it early.
void await_previous_grid();
void release_next_grid();

template <class T>
std::int64_t to_bits(T value) {
  static_assert(sizeof(T) <= sizeof(std::int64_t) && std::is_arithmetic_v<T>, "Warp operations take plain numbers.");
  std::int64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

/// CUDA has no overloads for types narrower than int, so those are promoted.
template <class T>
auto shuffle(shuffle_mode mode, unsigned mask, T value, unsigned operand, int width, call_site site) {
  auto promoted = +value;
  const std::int64_t bits = shuffle_bits(mode, mask, to_bits(promoted), operand, width, site);
  __builtin_memcpy(&promoted, &bits, sizeof(promoted));
  return promoted;
}

template <class T>
auto reduce(operation what, unsigned mask, T value, call_site site) {
  using promoted = decltype(+value);
  static_assert(std::is_same_v<promoted, int> || std::is_same_v<promoted, unsigned>, "Warps reduce 32-bit integers.");
  return static_cast<promoted>(warp_operation(what, mask, value, site));
}

}  // namespace kerf_emulator

#define KERF_EMULATOR_SITE kerf_emulator::call_site site = kerf_emulator::call_site()

inline void __syncthreads(KERF_EMULATOR_SITE) { kerf_emulator::barrier(false, site); }
inline int __syncthreads_count(int flag, KERF_EMULATOR_SITE) {
  return kerf_emulator::barrier_of_remaining(flag != 0, site);
}
inline int __syncthreads_or(int flag, KERF_EMULATOR_SITE) { return kerf_emulator::barrier(flag != 0, site) != 0; }
inline int __syncthreads_and(int flag, KERF_EMULATOR_SITE) { return kerf_emulator::barrier(flag == 0, site) == 0; }

inline void __syncwarp(unsigned mask = ~0U, KERF_EMULATOR_SITE) {
  kerf_emulator::warp_operation(kerf_emulator::operation::sync_warp, mask, 0, site);
}

/// The lanes that reach this call before any of them goes on: the most converged answer that a GPU could give.
/// A call is known by its address, because the instances of a template share a line.
[[gnu::noinline]] inline unsigned __activemask(KERF_EMULATOR_SITE) {
  const auto call = reinterpret_cast<std::intptr_t>(__builtin_return_address(0));
  return static_cast<unsigned>(kerf_emulator::warp_operation(kerf_emulator::operation::active_mask, ~0U, call, site));
}

inline unsigned __ballot_sync(unsigned mask, int flag, KERF_EMULATOR_SITE) {
  return static_cast<unsigned>(kerf_emulator::warp_operation(kerf_emulator::operation::ballot, mask, flag, site));
}
inline int __any_sync(unsigned mask, int flag, KERF_EMULATOR_SITE) { return __ballot_sync(mask, flag, site) != 0; }
inline int __all_sync(unsigned mask, int flag, KERF_EMULATOR_SITE) { return __ballot_sync(mask, !flag, site) == 0; }

template <class T>
unsigned __match_any_sync(unsigned mask, T value, KERF_EMULATOR_SITE) {
  return static_cast<unsigned>(
      kerf_emulator::warp_operation(kerf_emulator::operation::match_any, mask, kerf_emulator::to_bits(value), site));
}

template <class T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = 32, KERF_EMULATOR_SITE) {
  return kerf_emulator::shuffle(kerf_emulator::shuffle_mode::index, mask, value, static_cast<unsigned>(lane), width,
                                site);
}
template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, KERF_EMULATOR_SITE) {
  return kerf_emulator::shuffle(kerf_emulator::shuffle_mode::up, mask, value, delta, width, site);
}
template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, KERF_EMULATOR_SITE) {
  return kerf_emulator::shuffle(kerf_emulator::shuffle_mode::down, mask, value, delta, width, site);
}
template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32, KERF_EMULATOR_SITE) {
  return kerf_emulator::shuffle(kerf_emulator::shuffle_mode::butterfly, mask, value, static_cast<unsigned>(flip), width,
                                site);
}

template <class T>
auto __reduce_add_sync(unsigned mask, T value, KERF_EMULATOR_SITE) {
  return kerf_emulator::reduce(kerf_emulator::operation::add, mask, value, site);
}
template <class T>
auto __reduce_min_sync(unsigned mask, T value, KERF_EMULATOR_SITE) {
  return kerf_emulator::reduce(kerf_emulator::operation::min, mask, value, site);
}
template <class T>
auto __reduce_max_sync(unsigned mask, T value, KERF_EMULATOR_SITE) {
  return kerf_emulator::reduce(kerf_emulator::operation::max, mask, value, site);
}
inline unsigned __reduce_or_sync(unsigned mask, unsigned value, KERF_EMULATOR_SITE) {
  return kerf_emulator::reduce(kerf_emulator::operation::bit_or, mask, value, site);
}
inline unsigned __reduce_and_sync(unsigned mask, unsigned value, KERF_EMULATOR_SITE) {
  return ~__reduce_or_sync(mask, ~value, site);
}

#undef KERF_EMULATOR_SITE
