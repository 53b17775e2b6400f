// The scanner behind block_scan: a group's threads with their scan_storage. They can scan one value each, pass it to a
// neighbour, count flags, and broadcast a value.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/scan/storage.cuh>

namespace kerf::detail {

struct count_result {
  int before;
  int total;
};

template <class T, int Threads, class Group>
class group_scanner {
 public:
  using value = T;
  static constexpr int most_threads = Threads == any_size ? Group::most_threads : Threads;
  static constexpr bool short_chains = Threads <= 2 * warp_size;  // also any_size, where they take fewer registers
  static constexpr size_t neighbour_bytes = most_neighbour_bytes<T>;

  KERF_DETAIL_DEVICE group_scanner(const Group& group, scan_storage<T, Threads>& storage)
      : group_(group), rank_(group.thread_rank()), warp_start_(__shfl_sync(all_lanes, rank_, 0)) {
    // This adds 0. Unable to see that, the compiler keeps the address in a register; otherwise it would derive it
    // again after each branch, from a special register that is slow to read.
    buffers_ = reinterpret_cast<byte*>(&storage) + (warp_start_ & vector_bytes);
    detail::require(group.num_threads() == size(),
                    cuda::std::is_same_v<Group, whole_block>
                        ? "kerf: this scan_storage is for %lld threads, and the block has %lld\n"
                        : "kerf: this scan_storage is for %lld threads, and the group has %lld\n",
                    size(), group.num_threads());
  }

  group_scanner(const group_scanner&) = delete;
  group_scanner& operator=(const group_scanner&) = delete;

  /// Traps if threads had returned before a call. Such threads miss every later barrier too, so it is enough to check
  /// the last count. A check in each call would add up to 27% to its latency on an H100.
  KERF_DETAIL_DEVICE ~group_scanner() { require_all(arrived_, size()); }

  [[nodiscard]] KERF_DETAIL_DEVICE const Group& group() const { return group_; }
  [[nodiscard]] KERF_DETAIL_DEVICE span<const byte> storage() const {
    return {buffers_, sizeof(scan_storage<T, Threads>)};
  }
  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return Threads == any_size ? group_.num_threads() : Threads; }

  /// Scans `x` over the first `threads` threads. `Whole` says that those are all. `Items` is how many items stand
  /// behind each `x`, which only guides the choice of a method.
  template <bool Reverse, bool Whole, int Items = 1, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, int threads, Op& op) {
    constexpr presence known = Whole ? of_group : presence::some;
    if constexpr (Group::most_threads <= warp_size) {
      count_lanes();
      return lane_scan<warp_size, Reverse, known>(rank_, threads).scan_with_total(x, op);
    } else {
      using method = fastest_method<T, Op, Threads, Items>;
      static_assert(method::bytes <= buffer_bytes);
      scanned<T> result = method::template scan<Reverse, known>(begin_call(threads), x, op);
      // Each method has already set this. Computing it again from the rank is cheaper than keeping it across branches.
      if constexpr (!sums_integers<T, Op>) {
        result.before.present = Reverse ? rank_ + 1 < threads : rank_ > 0 && (Whole || rank_ < threads);
      }
      return result;
    }
  }

  /// The same with heads. A thread that takes no part has no head.
  template <bool Reverse, bool Whole, class Op>
  KERF_DETAIL_DEVICE scanned<since_head<T>> scan_with_heads(const since_head<T>& x, int threads, Op& op) {
    if constexpr (most_threads <= warp_size) {
      count_lanes();
      return detail::scan_subwarp_with_heads<warp_size, Reverse>(x, 0, rank_, threads, op);
    } else {
      using method = raking_with_heads<T, Threads == any_size ? max_block_size : Threads>;
      static_assert(method::bytes <= buffer_bytes);
      return method::template scan<Reverse, Whole ? of_group : presence::some>(begin_call(threads), x, op);
    }
  }

  /// The `x` of the next thread, or without `Next` of the previous one, if there is such a thread.
  template <bool Next, class Item>
  KERF_DETAIL_DEVICE maybe<Item> from_neighbour(const Item& x) {
    const int lane = rank_ & (warp_size - 1);
    const int edge =
        detail::first_visited<warp_size, Next>(lane, of_group == presence::full ? warp_size : size() - warp_start_);
    if constexpr (most_threads <= warp_size) {
      count_lanes();
      return detail::shuffle_within<Next>(x, 1, lane, edge);
    } else {
      const auto call = begin_call(size());
      const auto slot_of = [&](int rank) { return call.buffer + (as_index(rank) / warp_size * sizeof(Item)); };
      if (lane == (Next ? 0 : warp_size - 1)) detail::store_words(slot_of(rank_), x);
      call.sync_and_count();
      maybe<Item> result = detail::shuffle_within<Next>(x, 1, lane, edge);
      const int beside = rank_ + (Next ? 1 : -1);
      if (!result.present && detail::as_index(beside) < detail::as_index(size()))
        result = {detail::load_words<Item, 1>(slot_of(beside))[0], true};
      return result;
    }
  }

  /// Scans rows of `width` threads, a power of two or the whole group, of which the first `present` have a value.
  /// A result's rounding depends only on its place in the row. No row has more than `MostThreads`. A barrier, unless
  /// there are several rows of a warp or less.
  template <int MostThreads = most_threads, class Value, class Op>
  KERF_DETAIL_DEVICE scanned<Value> scan_rows(const Value& x, int width, int present, Op& op) {
    if (width <= warp_size && width < size()) return detail::scan_lanes_of_row(x, rank_ & (width - 1), present, op);
    return detail::scan_in_fixed_order<divide_up(smaller(MostThreads, most_threads), warp_size)>(begin_call(present),
                                                                                                 width, x, op);
  }

  /// Room for one value in the buffer of the next `scan_rows`. A thread writes it before that call, and all threads can
  /// read it afterwards, until the buffer is used again two calls later.
  template <class Value>
  [[nodiscard]] KERF_DETAIL_DEVICE byte* spare() const {
    static_assert(spare_offset<Value, Threads> + sizeof(Value) <= buffer_bytes);
    return buffers_ + (buffer_bytes - offset_) + spare_offset<Value, Threads>;
  }

  /// Counts the flags that are set in threads visited before this one, and in all.
  template <bool Reverse>
  KERF_DETAIL_DEVICE count_result count(bool flag) {
    const auto call = begin_call(size());
    const subwarps<warp_size, Reverse, of_group> warps(call);
    const int lane = rank_ & (warp_size - 1);
    const unsigned flags = __ballot_sync(all_lanes, flag);
    auto* flags_set = reinterpret_cast<unsigned char*>(call.buffer);
    if (lane == 0) flags_set[warps.position] = static_cast<unsigned char>(__popc(flags));
    call.sync_and_count();
    // One sum carries both numbers, in 16 bits each.
    const unsigned both = detail::sum_slots<of_group>(
        call, warps.count, [&](int slot) { return flags_set[slot] * (slot < warps.position ? 0x10001U : 0x10000U); });
    return {static_cast<int>(both & 0xffffU) + __popc(flags & detail::lanes_before<Reverse>(lane)),
            static_cast<int>(both >> 16)};
  }

  /// Gives every thread the `message` of the one thread that `has_it`.
  template <class Message>
  KERF_DETAIL_DEVICE Message broadcast(const Message& message, bool has_it) {
    static_assert(sizeof(Message) <= buffer_bytes);
    const auto call = begin_call(size());
    if (has_it) detail::store_words(call.buffer, message);
    call.counts ? group_.sync_all() : group_.sync();
    return detail::load_words<Message, 1>(call.buffer)[0];
  }

  /// The barriers around a call on a range. One of the two counts the threads, so those between them need not.
  template <class... Options>
  KERF_DETAIL_DEVICE void enter(const Options&... options) {
    detail::enter(group_, options...);
    counts_ = false;
  }

  template <class... Options>
  KERF_DETAIL_DEVICE void leave(const Options&... options) {
    detail::leave(group_, options...);
    arrived_ = size();  // that count settles any earlier one
    counts_ = true;
  }

 private:
  static constexpr presence of_group = Threads != any_size && Threads % warp_size == 0 ? presence::full : presence::all;
  static constexpr unsigned buffer_bytes = sizeof(scan_storage<T, Threads>) / 2;

  /// Calls alternate between two buffers, and each has a barrier. So a call's first write cannot overtake a slow
  /// reader of the last call, and the readers of the call before that are done.
  KERF_DETAIL_DEVICE scan_call<Group> begin_call(int threads) {
    detail::check_present(group_);
    offset_ = buffer_bytes - offset_;
    return {{buffers_ + offset_, rank_, warp_start_, threads}, group_, counts_at_barrier(), arrived_};
  }

  /// The start of a call in a group of one warp, which needs no buffer.
  KERF_DETAIL_DEVICE void count_lanes() {
    detail::check_present(group_);
    if (counts_at_barrier()) arrived_ = group_.sync_count(true);
  }

  /// With KERF_CHECKS, `check_present` has already counted the threads, before they could shuffle with absent lanes.
  [[nodiscard]] KERF_DETAIL_DEVICE bool counts_at_barrier() const { return counts_ && !checks_enabled; }

  Group group_;
  int rank_;
  int warp_start_;
  bool counts_ = true;  // whether barriers count the threads; the compiler knows it at each call
  byte* buffers_;
  unsigned offset_ = 0;
  int arrived_ = size();  // at the barrier of the latest call
};

// A base class in `detail` itself would bring all of that namespace into a user's argument-dependent lookup.
namespace isolated {

/// The base of block_scan. Through it, grid_carry::take_tile and the device-wide scan reach the scanner.
template <class Scanner>
class scanner_owner {
 public:
  KERF_DETAIL_DEVICE static Scanner& scanner_in(const scanner_owner& owner) { return owner.scanner_; }

 protected:
  template <class Group, class Storage>
  KERF_DETAIL_DEVICE scanner_owner(const Group& group, Storage& storage) : scanner_(group, storage) {}

  [[nodiscard]] KERF_DETAIL_DEVICE Scanner& scanner() const { return scanner_; }

 private:
  mutable Scanner scanner_;  // it remembers which buffer comes next
};

}  // namespace isolated
using isolated::scanner_owner;

template <class Scanner>
KERF_DETAIL_DEVICE Scanner& scanner_of(const scanner_owner<Scanner>& owner) {
  return scanner_owner<Scanner>::scanner_in(owner);
}

template <class T, class = void>
inline constexpr bool has_scanner = false;
template <class T>
inline constexpr bool has_scanner<T, cuda::std::void_t<decltype(detail::scanner_of(cuda::std::declval<T&>()))>> = true;

}  // namespace kerf::detail
