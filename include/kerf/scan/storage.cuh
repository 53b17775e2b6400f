// The shared memory behind a block_scan: two buffers, each large enough for any one call.
#pragma once

#include <kerf/group/groups.cuh>
#include <kerf/scan/methods.cuh>

namespace kerf {
namespace detail {

/// What `find` passes from the thread that holds the item to all the others.
template <class T>
struct found_item {
  T before;
  int index;
};

/// Stands for every operator but the sum: they all get the same methods.
struct any_operator;

/// The most tiles that a look-back reads, and so the most threads that it scans.
inline constexpr int most_look_back_reach = 256;

/// The offset in a buffer of a look-back's spare value, which follows the slots of its `scan_in_fixed_order`.
template <class T, int Threads, int Warps = divide_up(Threads == any_size ? max_block_size : Threads, warp_size)>
inline constexpr size_t spare_offset = Warps == 1 ? 0 : smaller(Warps, most_look_back_reach / warp_size) * sizeof(T);

/// The largest item that `previous` and `next` can pass through the storage of a scan of `T`.
template <class T>
inline constexpr size_t most_neighbour_bytes = larger<size_t>(sizeof(T), vector_bytes);

/// The bytes that any one call needs, in a block of `Threads`.
template <class T, int Threads>
__host__ __device__ constexpr size_t scan_buffer_bytes() {
  constexpr int most = Threads == any_size ? max_block_size : Threads;
  constexpr int warps = divide_up(most, warp_size);
  // Raking takes the most room. It is chosen at the smallest block size for many items and a user's operator.
  constexpr int many_items = 64;
  const size_t scan = larger(fastest_method<T, sum, Threads, 1>::bytes,
                             larger(fastest_method<T, any_operator, Threads, 1>::bytes,
                                    fastest_method<T, any_operator, Threads, many_items>::bytes));
  const size_t count_or_find = larger<size_t>(warps, sizeof(found_item<T>));
  const size_t heads_or_neighbours =
      warps == 1 ? 0 : larger(raking_with_heads<T, most>::bytes, warps * most_neighbour_bytes<T>);
  const size_t carry = spare_offset<since_head<T>, Threads> + sizeof(since_head<T>);
  return detail::round_up<size_t>(larger(larger(scan, count_or_find), larger(heads_or_neighbours, carry)),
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
