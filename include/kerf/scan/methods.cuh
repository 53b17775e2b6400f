// Three methods to scan one value in each thread of a group, and the choice between them. Each method first scans
// subwarps by shuffles, and stores their totals to slots in shared memory. They differ in how a thread then gets the
// total of the earlier slots:
//
//   warp_scans       every thread combines them serially              1 barrier    small blocks
//   warp_reductions  every warp sums them with a warp-wide reduction  1 barrier    integer sums
//   raking           the first warp scans them for all                2 barriers   everything else
//
// A method has `bytes`, the size of its buffer, and `scan<Reverse, Presence>`. A scan with heads always takes
// `raking_with_heads`. The device-wide scan uses `scan_in_fixed_order`, whose rounding does not depend on the size of
// the block.
#pragma once

#include <kerf/group/groups.cuh>
#include <kerf/scan/heads.cuh>

namespace kerf::detail {

/// One thread's place in a scan.
struct scan_place {
  byte* buffer;  // aligned for vectors; no thread is still reading it
  int rank;
  int warp_start;  // the rank of lane 0; it comes from a shuffle, so the compiler knows that it is warp-uniform
  int threads;     // the first this many take part
};

template <class Group>
struct scan_call : scan_place {
  Group group;
  bool counts;
  int& arrived;

  /// One barrier of each call, which may also count the threads. group_scanner checks the count.
  KERF_DETAIL_DEVICE void sync_and_count() const {
    if (counts) {
      arrived = group.sync_count(true);
    } else {
      group.sync();
    }
  }
};

/// A thread's place when those that take part are cut into subwarps of `Width` lanes.
template <int Width, bool Reverse, presence Presence>
struct subwarps {
  int count;
  int position;  // of this thread's subwarp, in visiting order
  lane_scan<Width, Reverse, Presence> lanes;

  KERF_DETAIL_DEVICE explicit subwarps(const scan_place& call)
      : count(subwarps_in(call.threads + Width - 1)),
        position(Reverse ? count - 1 - subwarps_in(call.rank) : subwarps_in(call.rank)),
        lanes(call.rank & (Width - 1), smaller(call.threads - (call.rank & -Width), Width)) {
    if (!lanes.takes_part()) position = 0;
  }

  KERF_DETAIL_DEVICE static int subwarps_in(int threads) {
    return static_cast<int>(static_cast<unsigned>(threads) / Width);
  }
};

template <class T, class Op>
KERF_DETAIL_DEVICE void prepend(const maybe<T>& earlier, scanned<T>& result, Op& op) {
  result.before = detail::combine(earlier, result.before, op);
  result.through = detail::combine(earlier, result.through, op);
}

/// Every thread combines the slots for itself. One barrier, and the best choice while the slots are few.
template <class T, int Width, int Slots>
struct warp_scans {
  static constexpr size_t bytes = Slots * sizeof(T);

  template <bool Reverse, presence Presence, class Group, class Op>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call<Group>& call, const T& x, Op& op) {
    const subwarps<Width, Reverse, Presence> parts(call);
    scanned<T> result = parts.lanes.scan(x, op);
    if (parts.lanes.is_last())
      detail::store_words(call.buffer + (detail::as_index(parts.position) * sizeof(T)), result.through);
    call.sync_and_count();
    const auto totals = detail::load_words<T, Slots>(call.buffer);
    detail::prepend({fold<Slots - 1>(totals, parts.position, op), parts.position > 0}, result, op);
    result.total = fold<Slots>(totals, parts.count, op);
    return result;
  }

 private:
  template <int Most, class Op>
  KERF_DETAIL_DEVICE static T fold(const items<T, Slots>& totals, int count, Op& op) {
    T folded = totals[0];
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Most; ++i) {
      if (i < count) folded = detail::apply(op, folded, totals[i]);
    }
    return folded;
  }
};

/// Where the slots lie, if each lane of the first warp reads `Segment` of them at once.
template <class T, int Segment>
struct raked_slots {
  // The vector loads of neighbouring segments conflict if a segment is two vectors, unless each row of banks is padded.
  static constexpr bool padded = Segment > 1 && Segment * sizeof(T) == 2 * vector_bytes;

  /// Without padding, there is room for a slot before the first.
  __host__ __device__ static constexpr unsigned offset_of(int slot) {
    const unsigned offset = as_index(slot) * unsigned{sizeof(T)};
    return offset + (padded ? offset / bank_row_bytes * vector_bytes : round_up<unsigned>(sizeof(T), vector_bytes));
  }

  KERF_DETAIL_DEVICE static T read(const byte* slot) { return detail::load_words<T, 1>(slot)[0]; }
};

/// The first warp scans up to `Slots` slots, a segment in each lane. Two barriers, and the fewest instructions.
template <class T, int Width, int Slots, int Radix>
struct raking : private raked_slots<T, divide_up(Slots, warp_size)> {
 private:
  static constexpr int segment = divide_up(Slots, warp_size);
  using raked_slots<T, segment>::padded;
  using raked_slots<T, segment>::offset_of;
  using raked_slots<T, segment>::read;

  // Only wide values have fewer slots than a warp has lanes. The other lanes then get no room.
  static constexpr bool has_idle_lanes = Slots < warp_size;
  static constexpr unsigned end_of_slots = offset_of((has_idle_lanes ? Slots : warp_size * segment) - 1) + sizeof(T);
  static constexpr unsigned spare_slot = padded ? end_of_slots : 0;

 public:
  static constexpr size_t bytes = end_of_slots + (padded ? sizeof(T) : 0);

  template <bool Reverse, presence Presence, class Group, class Op>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call<Group>& call, const T& x, Op& op) {
    constexpr bool full = Presence == presence::full && Slots % warp_size == 0;
    // With inclusive results, a thread reads the slot before its own, and the last slot holds the total. That saves a
    // store, but across padding or with a varying number of slots, the addresses cost more.
    constexpr bool inclusive = sums_integers<T, Op> || (full && !padded);
    const subwarps<Width, Reverse, Presence> parts(call);
    // An integer sum scans its subwarp backwards, and later subtracts that suffix from its slot's inclusive result.
    // The first subwarp then needs no test for an earlier slot.
    const auto lanes = subwarps<Width, Reverse != sums_integers<T, Op>, Presence>(call).lanes;
    scanned<T> result = lanes.scan(x, op);
    byte* slot = call.buffer + offset_of(parts.position);
    if (lanes.is_last()) {
      // In the last lane of a pair this equals `result.through`, and it is ready a select sooner.
      constexpr bool pairs = Width == 2 && Presence == presence::full && !sums_integers<T, Op>;
      detail::store_words(slot, pairs ? detail::apply(op, result.before.value, x) : result.through);
    }
    call.group.sync();
    if (call.warp_start == 0) rake<full, inclusive>(call, parts.count, op);
    call.sync_and_count();  // counting at the first barrier was up to 7% slower on an H100
    if constexpr (sums_integers<T, Op>) {
      result.before.value = detail::without(read(slot), result.through);
      result.through = op(result.before.value, x);
    } else {
      detail::prepend({read(inclusive ? slot - sizeof(T) : slot), parts.position > 0}, result, op);
    }
    if constexpr (inclusive && Width == 1) result.through = read(slot);
    result.total = read(call.buffer + (inclusive ? offset_of(parts.count - 1) : spare_slot));
    return result;
  }

 private:
  /// Scans the first `count` slots in place. `Full` says that they fill every lane's segment.
  template <bool Full, bool Inclusive, class Op>
  KERF_DETAIL_DEVICE static void rake(const scan_place& call, int count, Op& op) {
    const int lane = call.rank & (warp_size - 1);
    const lane_scan<warp_size, false, Full ? presence::full : presence::some> lanes(
        lane, static_cast<int>(divide_up<unsigned>(as_index(count), segment)));
    const bool has_slots = !has_idle_lanes || lane < Slots;
    byte* first = call.buffer + offset_of(lane * segment);
    auto slots = has_slots ? detail::load_words<T, segment>(first) : detail::blank<T, segment>();
    const int present = Full ? segment : detail::pad<Op>(slots, count - (lane * segment));
    const thread_scan<T, segment, false, Full> own(slots.at, present, op);
    const scanned<T> across = lanes.template scan<Radix>(own.total().value, op);
    own.template finish<Inclusive ? scan_kind::inclusive : scan_kind::exclusive>(slots.at, across.before, op);
    if constexpr (Inclusive) slots[segment - 1] = across.through;
    if (has_slots) detail::store_words(first, slots);
    if (!Inclusive && lanes.is_last()) detail::store_words(call.buffer + spare_slot, across.through);
  }
};

/// The sum of the first `count` of up to 32 slots, by one warp. `value(slot)` gives a word of 32 or 64 bits.
template <presence Presence, class Value>
KERF_DETAIL_DEVICE auto sum_slots(const scan_place& call, int count, Value value) {
  using word = decltype(value(0));
  const int lane = call.rank & (warp_size - 1);
  // In this form, the compiler drops the loop below for a kernel that assumes whole warps.
  const bool whole = Presence == presence::full || call.threads % warp_size == 0;
  const int lanes = whole ? warp_size : smaller(call.threads - call.warp_start, warp_size);
  word own = lane < count ? value(lane) : 0;
  if (lanes < warp_size) {
    KERF_DETAIL_NO_UNROLL
    for (int first = lanes; first < warp_size; first += lanes) own += first + lane < count ? value(first + lane) : 0;
  }
  const auto add_up = [&](word part) { return word{warp_sum(static_cast<unsigned>(part), lane, lanes)}; };
  if constexpr (sizeof(word) == 4) {
    return add_up(own);
  } else {
    // The reduction is 32 bits wide. The low word goes in halves, which leaves room for their carries.
    return add_up(own & 0xffff) + (add_up((own >> 16) & 0xffff) << 16) + (add_up(own >> 32) << 32);
  }
}

/// For integer sums: each warp adds up the earlier slots with one warp-wide reduction. One barrier.
/// Narrower subwarps store their totals sooner, so more of the warp's own scan overlaps the wait at the barrier.
template <class T, int FullWidth>
struct warp_reductions {
  using word = decltype(detail::as_index(T{}));
  static constexpr size_t bytes = warp_size * sizeof(word);

  template <bool Reverse, presence Presence, class Group>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call<Group>& call, T x, sum& op) {
    static_assert(Presence > presence::some, "a sum of numbers is padded to the whole group");
    // The total of a partial subwarp would include lanes of the one before it, so other blocks use whole warps.
    constexpr int width = Presence == presence::full ? FullWidth : warp_size;
    const subwarps<width, Reverse, Presence> parts(call);
    const auto warp = subwarps<warp_size, Reverse, Presence>(call).lanes;
    auto* slots = reinterpret_cast<word*>(call.buffer);
    const word of_subwarp = warp.template extend<1, width>(detail::as_index(x), op);
    if (parts.lanes.is_last()) slots[parts.position] = of_subwarp;
    call.sync_and_count();
    const auto sum_of_first = [&](int count) {
      return detail::sum_slots<Presence>(call, count, [slots](int slot) { return slots[slot]; });
    };
    const word of_warp = warp.template extend<width, warp_size>(of_subwarp, op);
    const auto through = static_cast<T>(of_warp + sum_of_first(parts.position & -(warp_size / width)));
    return {{detail::without(through, x), true}, through, static_cast<T>(sum_of_first(parts.count))};
  }
};

template <class T>
inline constexpr bool is_word = is_power_of_two(sizeof(T)) && sizeof(T) <= 8;

/// The narrowest subwarps that cut `threads` into `slots` at most.
__host__ __device__ constexpr int width_for(int threads, int slots) {
  int width = 1;
  while (width * slots < threads) width *= 2;
  return width;
}

/// The most threads for which warp_scans can beat raking. This and the other bounds below are where one method overtook
/// another in throughput, in bench/block/block_scan.cu on an H100.
inline constexpr int most_threads_for_warp_scans = 128;

/// The method for up to `Threads` threads with `Items` items each. Those with one barrier have the lower latency, but
/// every warp shuffles. That costs throughput when the threads have more work of their own.
template <class T, class Op, int Threads, int Items>
__host__ __device__ constexpr auto choose_method() {
  constexpr bool integers = sums_integers<T, Op>;
  constexpr bool narrow = sizeof(T) <= 4;
  constexpr int most_for_warp_scans = !is_word<T> || (Items == 1 && !integers) ? most_threads_for_warp_scans
                                      : narrow && Items <= 4                   ? 96
                                                                               : 64;
  if constexpr (Threads <= most_for_warp_scans) {
    constexpr int width = is_word<T> && Threads <= 64 && Items * sizeof(T) <= 64 ? 16 : warp_size;
    return warp_scans<T, width, divide_up(Threads, width)>{};
  } else if constexpr (integers && (Threads > 384 || (narrow && Items == 1))) {
    return warp_reductions<T, width_for(Threads, warp_size)>{};
  } else if constexpr (is_word<T>) {
    // The narrowest subwarps that keep a buffer near 1 KiB.
    constexpr int width = width_for(Threads, warp_size * (Threads > 512 ? 6 : narrow ? 8 : 5));
    // A higher radix issues more shuffles, which pays only when many warps wait for them, and have little else to do.
    constexpr bool busy = narrow && !integers && Items > 8 && Threads < 256;
    constexpr int radix = Threads >= (narrow ? 128 : 256) && (narrow || !integers) && !busy ? 4 : 2;
    return raking<T, width, divide_up(Threads, width), radix>{};
  } else {
    return raking<T, warp_size, divide_up(Threads, warp_size), 2>{};
  }
}

template <class T, class Op, int Threads, int Items = 1>
using method_for = decltype(detail::choose_method<T, Op, Threads, Items>());

/// The method for a size that is read at run time. Each choice costs a branch and registers, so there are fewer than
/// for a fixed size, and they favour warp_scans.
template <class T, class Op>
struct by_group_size {
 private:
  static constexpr int most_threads_for_words = 2 * most_threads_for_warp_scans;
  using few = method_for<T, Op, most_threads_for_warp_scans>;
  using more = warp_scans<T, warp_size, most_threads_for_words / warp_size>;
  using many = method_for<T, Op, max_block_size>;

 public:
  static constexpr size_t bytes = larger(larger(few::bytes, more::bytes), many::bytes);

  template <bool Reverse, presence Presence, class Group>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call<Group>& call, const T& x, Op& op) {
    if (call.group.num_threads() <= most_threads_for_warp_scans)
      return few::template scan<Reverse, Presence>(call, x, op);
    if constexpr (is_word<T>) {
      if (call.group.num_threads() <= most_threads_for_words)
        return more::template scan<Reverse, Presence>(call, x, op);
    }
    return many::template scan<Reverse, Presence>(call, x, op);
  }
};

/// An integer sum takes the largest block's method at any size.
template <class T, class Op, int Threads, int Items>
using fastest_method =
    cuda::std::conditional_t<Threads == any_size && !sums_integers<T, Op>, by_group_size<T, Op>,
                             method_for<T, Op, Threads == any_size ? max_block_size : Threads, Items>>;

/// Raking with heads, for up to `Threads` threads. The slots hold only values. Each warp also stores the ballot of its
/// flags, and a lane of the first warp rakes a power of two of threads, whose flags are then all in one such word.
template <class T, int Threads>
struct raking_with_heads {
 private:
  static constexpr int threads_each = is_word<T> ? width_for(Threads, warp_size) : warp_size;
  // In a large block, a 33rd register would cost up to half of the resident threads, so a lane holds fewer slots.
  static constexpr int most_slots_each = !is_word<T> ? 1 : Threads > 256 ? 2 : sizeof(T) <= 4 ? 8 : 4;
  static constexpr int slots_each = smaller(threads_each, most_slots_each);
  static constexpr int width = threads_each / slots_each;
  static constexpr int lanes = divide_up(Threads, threads_each);
  static constexpr int warps = divide_up(Threads, warp_size);
  using slots = raked_slots<T, slots_each>;

  // After the slots come the warps' ballots, and then the ballot of the raking lanes.
  static constexpr unsigned ballots_offset =
      detail::round_up<unsigned>(slots::offset_of((lanes * slots_each) - 1) + sizeof(T), 4);

 public:
  static constexpr size_t bytes = ballots_offset + ((warps + 1) * sizeof(unsigned));

  template <bool Reverse, presence Presence, class Group, class Op>
  KERF_DETAIL_DEVICE static scanned<since_head<T>> scan(const scan_call<Group>& call, const since_head<T>& x, Op& op) {
    const subwarps<width, Reverse, Presence> parts(call);
    const int slot = parts.subwarps_in(call.rank);
    const int lane = call.rank & (warp_size - 1);
    const int present = Presence == presence::full ? warp_size : call.threads - call.warp_start;
    const unsigned heads = __ballot_sync(all_lanes, x.has_head);
    auto result = detail::scan_lanes_with_heads<width, Reverse>(x, heads, lane, present, op);
    if (parts.lanes.is_last()) detail::store_words(call.buffer + slots::offset_of(slot), result.through.total);
    if (lane == 0) ballots(call)[detail::as_index(call.warp_start) / warp_size] = heads;
    call.group.sync();
    if (call.warp_start == 0) rake<Reverse, Presence == presence::full>(call, parts.count, op);
    call.sync_and_count();

    const auto read = [&](int which) { return slots::read(call.buffer + slots::offset_of(which)); };
    const unsigned raked_heads = ballots(call)[warps];
    const unsigned earlier_heads = (raked_heads & detail::lanes_before<Reverse>(call.rank / threads_each)) |
                                   (heads & detail::lanes_before<Reverse>(lane));
    const bool has_earlier = parts.position > 0;
    const since_head<T> earlier = {read(has_earlier ? slot + (Reverse ? 1 : -1) : 0), earlier_heads != 0};
    within_segment<Op> segmented = {op};
    detail::prepend({earlier, has_earlier}, result, segmented);
    result.total = {read(Reverse ? 0 : larger(parts.count - 1, 0)), raked_heads != 0};
    return result;
  }

 private:
  KERF_DETAIL_DEVICE static unsigned* ballots(const scan_place& call) {
    return reinterpret_cast<unsigned*>(call.buffer + ballots_offset);
  }

  /// Replaces the first `count` slots with their inclusive results. `Full` says that all the threads take part.
  template <bool Reverse, bool Full, class Op>
  KERF_DETAIL_DEVICE static void rake(const scan_place& call, int count, Op& op) {
    const int lane = call.rank & (warp_size - 1);
    const int raking_lanes = Full ? lanes : divide_up(count, int{slots_each});
    const bool takes_part = (Full && lanes == warp_size) || lane < raking_lanes;
    byte* first = call.buffer + slots::offset_of(takes_part ? lane * slots_each : 0);
    auto own = detail::blank<T, slots_each>();
    unsigned of_threads = 0;
    if (takes_part) {
      own = detail::load_words<T, slots_each>(first);
      of_threads =
          ballots(call)[as_index(lane * threads_each) / warp_size] >> (as_index(lane * threads_each) % warp_size);
    }
    unsigned of_slots = 0;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < slots_each; ++i) {
      if ((of_threads & (detail::lowest_bits<unsigned>(width) << (i * width))) != 0) of_slots |= 1U << i;
    }
    if constexpr (width == 1) of_slots = of_threads & detail::lowest_bits<unsigned>(slots_each);

    const int present = Full && (takes_part || sums_numbers<T, Op>) ? slots_each : count - (lane * slots_each);
    const thread_scan_with_heads<T, slots_each, Reverse> serial(own.at, present, of_slots, op);
    const unsigned heads = __ballot_sync(all_lanes, of_slots != 0);
    const auto before =
        detail::scan_lanes_with_heads<width_for(lanes, 1), Reverse>(serial.total(), heads, lane, raking_lanes, op)
            .before;
    serial.template finish<scan_kind::inclusive>(own.at, detail::nothing<T>(), {before.value.total, before.present},
                                                 op);
    if (takes_part) detail::store_words(first, own);
    if (lane == 0) ballots(call)[warps] = heads;
  }
};

/// The scan of a row of up to 32 lanes, which may start anywhere in a warp. `place` is this lane's in its row.
template <class T, class Op>
KERF_DETAIL_DEVICE scanned<T> scan_lanes_of_row(const T& x, int place, int present, Op& op) {
  return lane_scan<warp_size, false, presence::rows>(place, present).scan(x, op);
}

/// As warp_scans with whole warps, for rows of `width` threads that each hold up to `Warps` warps. The order of
/// combination depends only on a thread's place in its row, which the device-wide scan promises. It gives `before`, and
/// `total` if the row is the whole group. It needs a slot for each warp, unless there is one.
template <int Warps, class Group, class T, class Op>
KERF_DETAIL_DEVICE scanned<T> scan_in_fixed_order(const scan_call<Group>& call, int width, const T& x, Op& op) {
  const int place = width < call.group.num_threads() ? call.rank & (width - 1) : call.rank;
  const int present = smaller(call.threads - (place & -warp_size), int{warp_size});
  const lane_scan<warp_size, false> lanes(place & (warp_size - 1), present);
  scanned<T> result = {{x, false}, x, x};
  if (present > 0) result = lanes.scan(x, op);
  if constexpr (Warps == 1) {
    result.total = lanes.from_last(result.through);
    call.sync_and_count();
  } else {
    byte* totals = call.buffer + (detail::as_index(call.rank - place) / warp_size * sizeof(T));
    const auto warp = static_cast<int>(as_index(place) / warp_size);
    if (lanes.is_last()) {
      detail::store_words(totals + (as_index(warp) * sizeof(T)), result.through);
    }
    call.sync_and_count();
    const int warps = divide_up(call.threads, int{warp_size});
    maybe<T> earlier = {x, lanes.takes_part() && warp > 0};
    KERF_DETAIL_UNROLL_IF(Warps * sizeof(T) <= 128, Warps)
    for (int i = 0; i < Warps; ++i) {
      if (i >= warps) continue;
      const T of_warp = detail::load_words<T, 1>(totals + (as_index(i) * sizeof(T)))[0];
      result.total = i == 0 ? of_warp : detail::apply(op, result.total, of_warp);
      if (i < warp) earlier.value = result.total;
    }
    result.before = detail::combine(earlier, result.before, op);
  }
  return result;
}

}  // namespace kerf::detail
