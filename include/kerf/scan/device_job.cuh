// What every kernel of the device-wide scan is given: a scan_job, with the options that only the device has.
#pragma once

#include <kerf/block/block_scan.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

/// The value of `init_from`: one start for each row.
template <class T>
struct starts_in_memory {
  const T* of_rows;
};

template <class T>
inline constexpr bool is_in_memory = false;
template <class T>
inline constexpr bool is_in_memory<starts_in_memory<T>> = true;

template <class T>
inline constexpr bool is_given = !cuda::std::is_same_v<T, not_given>;

/// `Init`, `Lengths` and `Sink` are each `not_given`, or the value of their option.
template <class Job, class Init, class Lengths, class Sink>
struct device_scan_job : Job {
  using value = typename Job::value;
  using shape = typename Job::shape;
  using storage = scan_storage<value, shape::threads>;

  static constexpr bool has_lengths = is_given<Lengths>;
  static constexpr bool reads_starts = is_in_memory<Init>;

  // The more tiles are resident, the more loads are in flight. Six fit in an H100's multiprocessor if their threads use
  // few registers, which is not possible with a wide accumulator. A generator or a transform was faster with five.
  static constexpr int resident_tiles =
      sizeof(value) <= 8 ? larger((resident_threads / shape::most_threads) - (Job::calls_once ? 1 : 0), 1) : 1;

  Init init;
  Lengths lengths;
  Sink sink;

  /// The staged tile of a block whose warps each move their own part.
  __host__ __device__ static constexpr auto staging() {
    return kerf::array<byte, vector_bytes>(shape::threads * shape::thread_bytes);
  }

  /// A tile that `threads` threads move together, with `gaps` words of padding between its rows.
  __host__ __device__ static constexpr auto staging_by_block(unsigned threads, unsigned gaps) {
    return kerf::array<byte, vector_bytes>((threads * shape::run_bytes) + (gaps * shape::word));
  }

  /// A block's shared memory.
  __host__ __device__ static constexpr auto layout() { return kerf::layout(staging(), kerf::object<storage>()); }

  /// What precedes a row.
  [[nodiscard]] KERF_DETAIL_DEVICE maybe<value> start([[maybe_unused]] size_t row) const {
    if constexpr (reads_starts) {
      return detail::start_of<value>(kerf::init(init.of_rows[row]));
    } else if constexpr (is_given<Init>) {
      return detail::start_of<value>(kerf::init(init));
    } else if constexpr (cuda::std::is_same_v<decltype(Job::op), sum>) {
      return detail::start_of<value>();
    } else {
      return detail::nothing<value>();
    }
  }

  /// Applies the `length_from` of `row`, in a block that scans only that row.
  KERF_DETAIL_DEVICE void use_length_of([[maybe_unused]] size_t row) {
    if constexpr (has_lengths) this->in.cols = this->out.cols = detail::length_of(lengths, row, this->in.cols);
  }

  /// Starts to bring a tile's input into L2, unless it has gaps. Tiles are numbered row after row. Collective.
  KERF_DETAIL_DEVICE void prefetch_tile(unsigned tile, unsigned tiles_in_row = ~0U) const {
    if (is_from_generator<typename Job::in_type>) return;
    const unsigned row = this->in.rows == 1 ? 0 : tile / tiles_in_row;
    if (row < this->in.rows && this->in.col_stride == 1)
      prefetch_in_row(&this->in(row, 0), tile - (row * tiles_in_row));
  }

  /// The same in any `row` of items that is as long as the input's.
  template <class T>
  KERF_DETAIL_DEVICE void prefetch_in_row(const T* row, size_t tile) const {
    const size_t first = Job::reversed ? this->in.cols - ((tile + 1) * shape::size) : tile * shape::size;
    detail::prefetch_items(span(row, this->in.cols), first, shape::size, threadIdx.x, shape::threads);
  }

  template <class Tile>
  KERF_DETAIL_DEVICE void store(const Tile& tile) {
    if constexpr (is_given<Sink>) {
      using result = typename Job::out_type;
      tile.template visit<result>([&](const result& x, int item) { sink(this->index_of(tile.place(), item), x); });
    } else {
      tile.store(this->out);
    }
  }
};

}  // namespace kerf::detail
