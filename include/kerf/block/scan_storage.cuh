// The shared memory behind a block_scan, and the choice of method that sets its size.
#pragma once

#include <kerf/block/scan_methods.cuh>

namespace kerf {
namespace detail {

/// The block size of a scan that reads it at run time.
inline constexpr int any_block_size = 0;

/// Which method scans `T` in a block of at most `MaxThreads`.
template <class T, int MaxThreads>
struct scan_tuning {
  static constexpr bool is_word = is_power_of_two(sizeof(T)) && sizeof(T) <= 8;
  static constexpr int most_threads_to_fold = 128;
  using few = folding<T, smaller(MaxThreads, most_threads_to_fold), warp_size>;
  using many =
      cuda::std::conditional_t<is_word, raking<T, MaxThreads, 1, 8, 6>, raking<T, MaxThreads, warp_size, 1, 2, 0>>;
};

/// What `find` passes from the thread that holds the item to all the others.
template <class T>
struct found_item {
  T before;
  int index;
};

template <class T, int Threads>
class block_team;

}  // namespace detail

/// Shared memory for a `block_scan<T, Threads>`. Without `Threads`, it serves a block of any size.
template <class T, int Threads = detail::any_block_size>
class scan_storage {
  static_assert(Threads >= 0 && Threads <= detail::max_block_size, "kerf: a block has 1 to 1024 threads");

  static constexpr int max_threads = Threads == detail::any_block_size ? detail::max_block_size : Threads;
  using tuning = detail::scan_tuning<T, max_threads>;
  static constexpr bool may_fold = Threads <= tuning::most_threads_to_fold;
  static constexpr bool may_rake = max_threads > tuning::most_threads_to_fold;

  template <class, int>
  friend class detail::block_team;

  alignas(detail::vector_bytes) cuda::std::byte
      slots_[detail::larger(sizeof(detail::found_item<T>),
                            detail::larger(may_fold ? tuning::few::bytes : 0, may_rake ? tuning::many::bytes : 0))];
  unsigned char flags_set_[2][detail::divide_up(max_threads, detail::warp_size)];
};

}  // namespace kerf
