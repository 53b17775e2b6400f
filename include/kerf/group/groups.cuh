// Groups: which threads make a collective call together, and how they wait for each other.
//
// Every group has thread_rank(), num_threads() and sync(), and is made of consecutive warps, so that a thread's rank
// modulo 32 is its lane. The algorithms also use `most_threads`, and two barriers that count: `sync_all`, which traps
// if threads have returned, and `sync_count`, which gives how many threads came with their flag set.
#pragma once

#include <kerf/arch/named_barriers.cuh>
#include <kerf/core/checks.cuh>
#include <kerf/core/integer.cuh>
#include <kerf/core/thread.cuh>

namespace kerf {
namespace detail {

/// The number of threads or warps, where it is known only at run time.
inline constexpr int any_size = 0;

/// Traps unless all of a group's `threads` have `arrived` at a barrier.
KERF_DETAIL_DEVICE void require_all(int arrived, int threads) {
  detail::require(arrived == threads,
                  "kerf: some of the %lld threads of a collective call have returned; to call with fewer, give "
                  "it a group such as kerf::warps\n",
                  threads);
}

// As a default template argument, whole_block would otherwise bring all of `detail` into argument-dependent lookup.
namespace isolated {
struct whole_block {
  static constexpr int most_threads = max_block_size;

  [[nodiscard]] KERF_DETAIL_DEVICE static int thread_rank() { return kerf::thread_rank(); }
  [[nodiscard]] KERF_DETAIL_DEVICE static int num_threads() { return block_size(); }
  KERF_DETAIL_DEVICE static void sync() { __syncthreads(); }
  KERF_DETAIL_DEVICE static int sync_count(bool flag) { return __syncthreads_count(flag); }
  KERF_DETAIL_DEVICE static void sync_all() { require_all(sync_count(true), num_threads()); }
};
}  // namespace isolated
using isolated::whole_block;

/// The calling warp. The last one of a block may be partial.
struct one_warp {
  static constexpr int most_threads = warp_size;

  [[nodiscard]] KERF_DETAIL_DEVICE static int thread_rank() { return kerf::thread_rank() & (warp_size - 1); }
  [[nodiscard]] KERF_DETAIL_DEVICE static int num_threads() {
    return smaller(block_size() - (kerf::thread_rank() & -warp_size), int{warp_size});
  }
  KERF_DETAIL_DEVICE static void sync() { __syncwarp(); }

  KERF_DETAIL_DEVICE static int sync_count(bool flag) {
    sync();  // a vote does not order memory
    return __popc(__ballot_sync(all_lanes, flag));
  }

  KERF_DETAIL_DEVICE static void sync_all() { require_all(sync_count(true), num_threads()); }
};

/// Whole warps that wait at a named barrier.
template <int Count>
class some_warps {
 public:
  static constexpr int most_threads = Count == any_size ? max_block_size : Count * warp_size;

  KERF_DETAIL_DEVICE some_warps(int first, int count, int barrier) : first_(first), count_(count), barrier_(barrier) {
    detail::require(barrier > 0 && barrier < named_barriers,
                    "kerf: warps was given barrier %lld; it must be from 1 to 15\n", barrier);
    detail::require(first >= 0 && count > 0 && count <= (block_size() / warp_size) - first,
                    "kerf: the block does not have %lld whole warps from warp %lld on\n", count, first);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int thread_rank() const { return kerf::thread_rank() - (first_ * warp_size); }
  [[nodiscard]] KERF_DETAIL_DEVICE int num_threads() const { return (Count == any_size ? count_ : Count) * warp_size; }

  KERF_DETAIL_DEVICE void sync() const {
    // After the first test, the compiler drops the others.
    require_member();
    sync_named(barrier_, num_threads());
  }

  KERF_DETAIL_DEVICE int sync_count(bool flag) const {
    require_member();
    return count_named(barrier_, num_threads(), flag);
  }

  KERF_DETAIL_DEVICE void sync_all() const { require_all(sync_count(true), num_threads()); }

  /// Any thread may make the group, but only its members may use it.
  KERF_DETAIL_DEVICE void require_member() const {
    detail::require(detail::as_index(thread_rank()) < detail::as_index(num_threads()),
                    "kerf: thread %lld used a group of warps that it is not in; the group starts at thread %lld\n",
                    kerf::thread_rank(), first_ * warp_size);
  }

 private:
  int first_;
  int count_;
  int barrier_;
};

/// A cooperative_groups::thread_block_tile.
template <class Tile>
struct cooperative_tile {
  static constexpr int most_threads = static_cast<int>(Tile::num_threads());

  Tile tile;

  [[nodiscard]] KERF_DETAIL_DEVICE int thread_rank() const { return static_cast<int>(tile.thread_rank()); }
  [[nodiscard]] KERF_DETAIL_DEVICE static int num_threads() { return most_threads; }
  KERF_DETAIL_DEVICE void sync() const { tile.sync(); }

  /// A tile has no barrier that counts, so each warp answers as if the others were like itself.
  KERF_DETAIL_DEVICE int sync_count(bool flag) const {
    const int lanes = __popc(__ballot_sync(all_lanes, flag));
    sync();
    return lanes * (most_threads / warp_size);
  }

  KERF_DETAIL_DEVICE void sync_all() const { require_all(sync_count(true), most_threads); }
};

/// Whether an argument is meant as a group.
template <class T, class = void>
inline constexpr bool is_group = false;
template <class T>
inline constexpr bool is_group<
    T, cuda::std::void_t<decltype(cuda::std::declval<T&>().thread_rank()), decltype(cuda::std::declval<T&>().sync())>> =
    true;

template <class T>
using if_group = cuda::std::enable_if_t<is_group<T>, int>;
template <class T>
using unless_group = cuda::std::enable_if_t<!is_group<T>, int>;

// kerf does not include cooperative_groups.h, so it knows those groups by their members.
template <class T, class = void>
inline constexpr bool is_cooperative_block = false;
template <class T>
inline constexpr bool is_cooperative_block<T, cuda::std::void_t<decltype(cuda::std::declval<T&>().group_index())>> =
    true;

template <class T, class = void>
inline constexpr bool is_tile_of_warps = false;
template <class T>
inline constexpr bool is_tile_of_warps<
    T, cuda::std::enable_if_t<(T::num_threads() >= warp_size), cuda::std::void_t<decltype(&T::meta_group_rank)>>> =
    true;

/// A call's group argument, as the algorithms take it.
template <class Group>
KERF_DETAIL_DEVICE auto as_group([[maybe_unused]] const Group& group) {
  if constexpr (cuda::std::is_same_v<Group, one_warp>) {
    return group;
  } else if constexpr (is_tile_of_warps<Group>) {
    return cooperative_tile<Group>{group};
  } else {
    static_assert(cuda::std::is_same_v<Group, whole_block> || is_cooperative_block<Group>,
                  "kerf: a group is kerf::this_block(), this_warp() or warps(...), a thread_block, or a "
                  "thread_block_tile of 32 threads or more; for fewer lanes, use kerf::warp_scan");
    return whole_block{};
  }
}

template <int Count>
KERF_DETAIL_DEVICE some_warps<Count> as_group(const some_warps<Count>& group) {
  group.require_member();
  return group;
}

template <class Tile>
KERF_DETAIL_DEVICE cooperative_tile<Tile> as_group(const cooperative_tile<Tile>& group) {
  return group;
}

template <class Group>
using group_of = decltype(detail::as_group(cuda::std::declval<const Group&>()));

/// The same for the constructor of an object whose type names `Group`.
template <class Group, class Given>
KERF_DETAIL_DEVICE auto as_group_of_object(const Given& group) {
  static_assert(cuda::std::is_same_v<Group, group_of<Given>>,
                "kerf: the group is part of this object's type, so leave out the template arguments, as in "
                "kerf::block_scan scan(group, storage)");
  return detail::as_group(group);
}

}  // namespace detail

/// All threads of the block. A call that is given no group takes this one.
KERF_DETAIL_DEVICE detail::whole_block this_block() { return {}; }

/// The calling thread's warp.
KERF_DETAIL_DEVICE detail::one_warp this_warp() { return {}; }

/// `Count` whole warps from warp `first` on, which wait for each other at named barrier `barrier`, from 1 to 15.
/// Groups that work at the same time need a barrier each. Traps if the block has no such warps.
template <int Count>
KERF_DETAIL_DEVICE detail::some_warps<Count> warps(int first, int barrier) {
  static_assert(Count > 0 && Count <= detail::max_block_size / detail::warp_size, "kerf: a group has 1 to 32 warps");
  return {first, Count, barrier};
}

/// The same, for a count that is known only at run time.
KERF_DETAIL_DEVICE detail::some_warps<detail::any_size> warps(int first, int count, int barrier) {
  return {first, count, barrier};
}

}  // namespace kerf
