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
  KERF_DETAIL_DEVICE explicit block_team(scan_storage<T, Threads>& storage) : storage_(&storage), rank_(thread_rank()) {
    require(block_size() == size(), "kerf: this scan_storage is for %lld threads, and the block has %lld\n", size(),
            block_size());
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return Threads == any_block_size ? block_size() : Threads; }

  /// Scans `x` over the first `threads` threads. `Whole` says that those are all.
  template <bool Reverse, bool Whole, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, int threads, Op& op) {
    constexpr int known = Whole ? Threads : 0;
    using storage = scan_storage<T, Threads>;
    if constexpr (storage::may_fold) {
      if (size() <= storage::tuning::most_threads_to_fold) {
        return storage::tuning::few::template scan<Reverse, known, Whole>(storage_->slots_, next_turn(), rank_, threads,
                                                                          x, op);
      }
    }
    if constexpr (storage::may_rake) {
      return storage::tuning::many::template scan<Reverse, known, Whole>(storage_->slots_, 0, rank_, threads, x, op);
    }
    __builtin_unreachable();
  }

  /// Counts the flags that are set in threads visited before this one, and in all.
  template <bool Reverse>
  KERF_DETAIL_DEVICE count_result count(bool flag) {
    const int lane = rank_ & (warp_size - 1);
    const int warp = rank_ / warp_size;
    const unsigned flags = __ballot_sync(all_lanes, flag);
    // Calls alternate between two buffers, so this write cannot overtake a slow reader of the last call.
    unsigned char* flags_set = storage_->flags_set_[next_turn()];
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

  /// Gives every thread the item of the one thread that `has_it`. A barrier must come before this, and one after.
  KERF_DETAIL_DEVICE found_item<T> broadcast(const found_item<T>& item, bool has_it) {
    if (has_it) detail::store_words(storage_->slots_, item);
    __syncthreads();
    return detail::load_words<found_item<T>, 1>(storage_->slots_)[0];
  }

 private:
  KERF_DETAIL_DEVICE unsigned next_turn() { return turn_ ^= 1; }

  scan_storage<T, Threads>* storage_;
  int rank_;
  unsigned turn_ = 0;
};

}  // namespace kerf::detail
