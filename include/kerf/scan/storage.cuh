// The shared memory behind a block_scan, and the choice of methods that sets its size.
#pragma once

#include <kerf/group/groups.cuh>
#include <kerf/scan/methods.cuh>

namespace kerf {
namespace detail {

template <class T>
inline constexpr bool is_word = is_power_of_two(sizeof(T)) && sizeof(T) <= 8;

/// The narrowest subwarps that cut `threads` into `slots` at most.
__host__ __device__ constexpr int width_for(int threads, int slots) {
  int width = 1;
  while (width * slots < threads) width *= 2;
  return width;
}

/// The most threads for which folding can beat raking. This and the other bounds below are where one method overtook
/// another in throughput, in bench/block_scan.cu on an H100.
inline constexpr int most_threads_to_fold = 128;

/// The method for up to `Threads` threads with `Items` items each. Summing and folding have the lower latency, but
/// every warp shuffles. That costs throughput when the threads have more work of their own.
template <class T, class Op, int Threads, int Items>
__host__ __device__ constexpr auto choose_method() {
  constexpr bool integers = sums_integers<T, Op>;
  constexpr bool narrow = sizeof(T) <= 4;
  constexpr int most_to_fold = !is_word<T> || (Items == 1 && !integers) ? most_threads_to_fold
                               : narrow && Items <= 4                   ? 96
                                                                        : 64;
  if constexpr (Threads <= most_to_fold) {
    constexpr int width = is_word<T> && Threads <= 64 && Items * sizeof(T) <= 64 ? 16 : warp_size;
    return folding<T, width, divide_up(Threads, width)>{};
  } else if constexpr (integers && (Threads > 384 || (narrow && Items == 1))) {
    return summing<T, width_for(Threads, warp_size)>{};
  } else if constexpr (is_word<T>) {
    // The narrowest subwarps that keep a buffer near 1 KiB.
    constexpr int width = width_for(Threads, warp_size * (narrow && Threads <= 512 ? 8 : 5));
    // A higher radix issues more shuffles, which pays only when many warps wait for them.
    constexpr int radix = Threads >= (narrow ? 128 : 256) && (narrow || !integers) ? 4 : 2;
    return raking<T, width, divide_up(Threads, width), radix>{};
  } else {
    return raking<T, warp_size, divide_up(Threads, warp_size), 2>{};
  }
}

template <class T, class Op, int Threads, int Items = 1>
using method_for = decltype(detail::choose_method<T, Op, Threads, Items>());

/// The method for a size that is read at run time. Each choice is a branch and more registers, so there are fewer than
/// for a fixed size, and they favour folding.
template <class T, class Op>
struct by_group_size {
 private:
  static constexpr int most_words_to_fold = 2 * most_threads_to_fold;
  using few = method_for<T, Op, most_threads_to_fold>;
  using more = folding<T, warp_size, most_words_to_fold / warp_size>;
  using many = method_for<T, Op, max_block_size>;

 public:
  static constexpr size_t bytes = larger(larger(few::bytes, more::bytes), many::bytes);

  template <bool Reverse, presence Presence, class Group>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call<Group>& call, const T& x, Op& op) {
    if (call.group.num_threads() <= most_threads_to_fold) return few::template scan<Reverse, Presence>(call, x, op);
    if constexpr (is_word<T>) {
      if (call.group.num_threads() <= most_words_to_fold) return more::template scan<Reverse, Presence>(call, x, op);
    }
    return many::template scan<Reverse, Presence>(call, x, op);
  }
};

/// An integer sum takes the largest block's method at any size.
template <class T, class Op, int Threads, int Items>
using fastest_method =
    cuda::std::conditional_t<Threads == any_size && !sums_integers<T, Op>, by_group_size<T, Op>,
                             method_for<T, Op, Threads == any_size ? max_block_size : Threads, Items>>;

/// What `find` passes from the thread that holds the item to all the others.
template <class T>
struct found_item {
  T before;
  int index;
};

/// Stands for every operator but the sum: they all get the same methods.
struct any_operator;

/// Where a buffer has room for one more value, after the slots of `scan_in_fixed_order`.
template <class T, int Threads, int Warps = divide_up(Threads == any_size ? max_block_size : Threads, warp_size)>
inline constexpr size_t spare_offset = Warps == 1 ? 0 : Warps * sizeof(T);

/// Storage for a scanner that only scans in fixed order and broadcasts a number. Six tiles of the device-wide scan fit
/// on an H100's multiprocessor with this, and only five with a scan_storage.
template <class T, int Threads>
struct fixed_order_storage {
  alignas(vector_bytes) byte buffers[2][detail::round_up<size_t>(spare_offset<T, Threads> + sizeof(T), vector_bytes)];
};

/// The bytes that any one call needs, in a block of `Threads`.
template <class T, int Threads>
__host__ __device__ constexpr size_t scan_buffer_bytes() {
  constexpr int most = Threads == any_size ? max_block_size : Threads;
  // A scan of many items that is not an integer sum rakes soonest, and raking takes the most room.
  constexpr int many_items = 64;
  const size_t scan = larger(fastest_method<T, sum, Threads, 1>::bytes,
                             larger(fastest_method<T, any_operator, Threads, 1>::bytes,
                                    fastest_method<T, any_operator, Threads, many_items>::bytes));
  const size_t count_or_find = larger<size_t>(divide_up(most, warp_size), sizeof(found_item<T>));
  return detail::round_up<size_t>(larger(larger(scan, count_or_find), spare_offset<T, Threads> + sizeof(T)),
                                  vector_bytes);
}

}  // namespace detail

/// Shared memory for a `block_scan<T, Threads>`. Without `Threads`, it serves a block of any size.
template <class T, int Threads = detail::any_size>
class scan_storage {
  static_assert(Threads >= 0 && Threads <= detail::max_block_size, "kerf: a block has 1 to 1024 threads");

 public:
  scan_storage() = default;
  ~scan_storage() = default;

  // A copy would be each thread's own. Keep what `carve` gives by reference.
  scan_storage(const scan_storage&) = delete;
  scan_storage& operator=(const scan_storage&) = delete;

 private:
  alignas(detail::vector_bytes) cuda::std::byte buffers_[2][detail::scan_buffer_bytes<T, Threads>()];
};

}  // namespace kerf
