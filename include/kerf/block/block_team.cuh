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
      : storage_(&storage), rank_(thread_rank()), warp_start_(__shfl_sync(all_lanes, rank_, 0)) {
    require(block_size() == size(), "kerf: this scan_storage is for %lld threads, and the block has %lld\n", size(),
            block_size());
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return Threads == any_block_size ? block_size() : Threads; }

  /// Scans `x` over the first `threads` threads. `Whole` says that those are all.
  template <bool Reverse, bool Whole, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, int threads, Op& op) {
    const scan_call call = {next_buffer(), rank_, warp_start_, threads};
    if constexpr (Threads != any_block_size) {
      using method = fastest_method<T, Op, Threads>;
      constexpr bool full = Whole && Threads % warp_size == 0;
      using usable = cuda::std::conditional_t<full || method::takes_any_threads, method, general_method<T>>;
      return usable::template scan<Reverse, full>(call, x, op);
    } else {
      // Each class of sizes is another copy of the scan in the kernel, so there are fewer than for a fixed size.
      if constexpr (Whole) {
        if (threads % warp_size == 0) {
          if (threads <= 128) return fastest_method<T, Op, 128>::template scan<Reverse, true>(call, x, op);
          if constexpr (is_word<T>) {
            if (threads <= 256) return fastest_method<T, Op, 256>::template scan<Reverse, true>(call, x, op);
            return fastest_method<T, Op, max_block_size>::template scan<Reverse, true>(call, x, op);
          }
        }
      }
      return general_method<T>::template scan<Reverse, false>(call, x, op);
    }
  }

  /// Counts the flags that are set in threads visited before this one, and in all.
  template <bool Reverse>
  KERF_DETAIL_DEVICE count_result count(bool flag) {
    const int lane = rank_ & (warp_size - 1);
    const int warp = rank_ / warp_size;
    const unsigned flags = __ballot_sync(all_lanes, flag);
    auto* flags_set = reinterpret_cast<unsigned char*>(next_buffer());
    if (lane == 0) flags_set[warp] = static_cast<unsigned char>(__popc(flags));
    __syncthreads();

    // One sum carries both numbers, in 16 bits each. Only a partial warp goes round the loop again.
    const int lanes =
        Threads != any_block_size && Threads % warp_size == 0 ? warp_size : smaller(size() - (rank_ - lane), warp_size);
    unsigned both = 0;
    KERF_DETAIL_NO_UNROLL
    for (int other = lane; other * warp_size < size(); other += lanes) {
      const bool earlier = Reverse ? other > warp : other < warp;
      both += flags_set[other] * (earlier ? 0x10001U : 0x10000U);
    }
    both = warp_sum(both, lane, lanes);
    const unsigned earlier_lanes = Reverse ? ~1U << lane : ~(all_lanes << lane);
    return {static_cast<int>(both & 0xffffU) + __popc(flags & earlier_lanes), static_cast<int>(both >> 16)};
  }

  /// Gives every thread the item of the one thread that `has_it`.
  KERF_DETAIL_DEVICE found_item<T> broadcast(const found_item<T>& item, bool has_it) {
    byte* buffer = next_buffer();
    if (has_it) detail::store_words(buffer, item);
    __syncthreads();
    return detail::load_words<found_item<T>, 1>(buffer)[0];
  }

 private:
  /// Calls alternate between two buffers, and each has a barrier. So a call's first write cannot overtake a slow
  /// reader of the last call, and the readers of the call before that are done.
  KERF_DETAIL_DEVICE byte* next_buffer() {
    offset_ = unsigned{sizeof *storage_ / 2} - offset_;
    return reinterpret_cast<byte*>(storage_) + offset_;
  }

  scan_storage<T, Threads>* storage_;
  int rank_;
  int warp_start_;
  unsigned offset_ = 0;
};

}  // namespace kerf::detail
