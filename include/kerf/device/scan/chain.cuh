// How the tiles of a long row learn what precedes them. docs/device-scan.md argues that this cannot hang.
#pragma once

#include <kerf/device/scan/threads.cuh>

namespace kerf::detail {

/// A value that one thread posts, once, for other blocks. Each word carries 32 bits of it beside a flag, so a reader
/// that sees every flag has the value, in whatever order the words arrive. Zeros are an empty mailbox.
/// The alignment leaves fewer of them on a cache line, which was 2% faster on an H100.
template <class T>
class alignas(16) mailbox {
 public:
  KERF_DETAIL_DEVICE void post(const T& value) {
    unsigned parts[count] = {};
    detail::copy_bits(parts, value);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) store_relaxed(&words_[i], flag | parts[i]);
  }

  /// Whether the value has been posted. Only then is what this leaves in `value` of any use.
  KERF_DETAIL_DEVICE bool collect(T& value) const {
    unsigned parts[count];
    unsigned long long flags = flag;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) {
      const unsigned long long word = load_relaxed(&words_[i]);
      parts[i] = static_cast<unsigned>(word);
      flags &= word;
    }
    detail::copy_bits(value, parts);
    return flags != 0;
  }

 private:
  static constexpr int count = (sizeof(T) + 3) / 4;
  static constexpr unsigned long long flag = 1ULL << 32;

  unsigned long long words_[count];
};

/// Every tile posts its total, and every few tiles one also posts a checkpoint: all that precedes it in its row.
/// A tile's carry is a checkpoint followed by the totals since, one for each thread. Which checkpoint depends on the
/// tile's place alone, so no timing can change the order in which values are combined.
template <class Job>
class scan_chain {
  using value = typename Job::value;
  using shape = typename Job::shape;

  // A tile goes back at least seven checkpoints, to one that has usually long been posted. Using the nearest was 4%
  // slower on an H100.
  static constexpr unsigned checkpoints_in_reach = 8;
  static constexpr unsigned spacing = shape::threads / checkpoints_in_reach;

  // The counter has a cache line to itself, so that its atomics do not hold up the readers of a mailbox.
  static constexpr size_t counter_bytes = 128;

  // About one trip to L2. From 0 to 700 made little difference on an H100.
  static constexpr unsigned nap_nanoseconds = 300;

 public:
  static size_t bytes(size_t rows, unsigned tiles_in_row) {
    return counter_bytes + (rows * mailboxes_in_row(tiles_in_row) * sizeof(mailbox<value>));
  }

  /// `scratch` is all zeros when the kernel starts.
  scan_chain(byte* scratch, unsigned tiles_in_row) : scratch_(scratch), tiles_in_row_(tiles_in_row) {}

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned tiles_in_row() const { return tiles_in_row_; }

  /// The first tile that no block has yet. A block waits only for earlier tiles, and drawing them in order
  /// means that those belong to blocks which are already running.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned draw_tile() const {
    // Unlike atomicAdd, this is not rewritten to serve a whole warp, which would stall until its result is back.
    return atomicInc(reinterpret_cast<unsigned*>(scratch_), gridDim.x);
  }

  /// Posts the tile's `total`, from the thread that has it, and gives all that precedes the tile. Collective.
  KERF_DETAIL_DEVICE maybe<value> exchange(Job& job, const typename Job::shared& shared, unsigned row, unsigned tile,
                                           const maybe<value>& total) const {
    auto* totals =
        reinterpret_cast<mailbox<value>*>(scratch_ + counter_bytes) + (row * mailboxes_in_row(tiles_in_row_));
    auto* checkpoints = totals + tiles_in_row_;
    if (total.present) totals[tile].post(total.value);

    const unsigned checkpoint = divide_up(larger<unsigned>(tile, shape::threads) - shape::threads, spacing);
    const unsigned first = checkpoint * spacing;
    const bool reads_total = first + threadIdx.x < tile;
    const bool reads_checkpoint = checkpoint > 0 && threadIdx.x == 0;
    auto seen = detail::blank<value, 2>();
    while (true) {
      const bool has_total = !reads_total || totals[first + threadIdx.x].collect(seen[0]);
      const bool has_checkpoint = !reads_checkpoint || checkpoints[checkpoint].collect(seen[1]);
      if (has_total && has_checkpoint) break;
      __nanosleep(nap_nanoseconds);
    }
    if (reads_checkpoint) shared.passed = seen[1];

    const maybe<value> since =
        detail::reduce_threads<shape::warps>(seen[0], static_cast<int>(tile - first), shared.tile_totals, job.op);
    const maybe<value> carry =
        detail::combine(checkpoint > 0 ? maybe<value>{shared.passed, true} : job.start(), since, job.op);
    if (threadIdx.x == 0 && tile % spacing == 0) checkpoints[tile / spacing].post(carry.value);
    return carry;
  }

 private:
  __host__ __device__ static size_t mailboxes_in_row(unsigned tiles) { return tiles + divide_up(tiles, spacing); }

  byte* scratch_;
  unsigned tiles_in_row_;
};

}  // namespace kerf::detail
