// A block's threads as a team that scans, counts flags and passes a value through a scan_storage.
#pragma once

#include <kerf/block/scan_storage.cuh>
#include <kerf/core/thread.cuh>

namespace kerf::detail {

struct count_result {
  int before;
  int total;
};

template <class T, int Threads>
class block_team {
 public:
  KERF_DETAIL_DEVICE explicit block_team(scan_storage<T, Threads>& storage)
      : rank_(thread_rank()), warp_start_(__shfl_sync(all_lanes, rank_, 0)) {
    // This adds 0. Unable to see that, the compiler keeps the address in a register; otherwise it would derive it
    // again after each branch, from a special register that is slow to read.
    buffers_ = reinterpret_cast<byte*>(&storage) + (warp_start_ & vector_bytes);
    detail::require(block_size() == size(), "kerf: this scan_storage is for %lld threads, and the block has %lld\n",
                    size(), block_size());
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return Threads == any_block_size ? block_size() : Threads; }
  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned mask() { return all_lanes; }

  /// Scans `x` over the first `threads` threads. `Whole` says that those are all.
  template <bool Reverse, bool Whole, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, int threads, Op& op) {
    const scan_call call = begin_call(threads);
    constexpr turnout known = Whole ? of_block : turnout::some;
    return fastest_method<T, Op, Threads>::template scan<Reverse, known>(call, x, op);
  }

  /// Counts the flags that are set in threads visited before this one, and in all.
  template <bool Reverse>
  KERF_DETAIL_DEVICE count_result count(bool flag) {
    const scan_call call = begin_call(size());
    const grouping<warp_size, Reverse, of_block> warps(call);
    const int lane = rank_ & (warp_size - 1);
    const unsigned flags = __ballot_sync(all_lanes, flag);
    auto* flags_set = reinterpret_cast<unsigned char*>(call.buffer);
    if (lane == 0) flags_set[warps.position] = static_cast<unsigned char>(__popc(flags));
    __syncthreads();
    // One sum carries both numbers, in 16 bits each.
    const unsigned both = detail::sum_slots<of_block>(
        call, warps.groups, [&](int slot) { return flags_set[slot] * (slot < warps.position ? 0x10001U : 0x10000U); });
    const unsigned earlier_lanes = Reverse ? ~1U << lane : ~(all_lanes << lane);
    return {static_cast<int>(both & 0xffffU) + __popc(flags & earlier_lanes), static_cast<int>(both >> 16)};
  }

  /// Gives every thread the item of the one thread that `has_it`.
  KERF_DETAIL_DEVICE found_item<T> broadcast(const found_item<T>& item, bool has_it) {
    byte* buffer = begin_call(size()).buffer;
    if (has_it) detail::store_words(buffer, item);
    __syncthreads();
    return detail::load_words<found_item<T>, 1>(buffer)[0];
  }

 private:
  static constexpr turnout of_block =
      Threads != any_block_size && Threads % warp_size == 0 ? turnout::full : turnout::all;

  /// Calls alternate between two buffers, and each has a barrier. So a call's first write cannot overtake a slow
  /// reader of the last call, and the readers of the call before that are done.
  KERF_DETAIL_DEVICE scan_call begin_call(int threads) {
    offset_ = unsigned{sizeof(scan_storage<T, Threads>) / 2} - offset_;
    return {buffers_ + offset_, rank_, warp_start_, threads};
  }

  int rank_;
  int warp_start_;
  byte* buffers_;
  unsigned offset_ = 0;
};

}  // namespace kerf::detail
