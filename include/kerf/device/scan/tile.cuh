// A tile of a device-wide scan: one block's items, held in shared memory while each thread scans a run of them.
#pragma once

#include <kerf/device/scan/job.cuh>

namespace kerf::detail {

/// Where a tile's items come from when it is a part of one row.
struct part_of_row {
  size_t first_row;
  size_t first_col;
  int cols;

  static constexpr int rows = 1;
  KERF_DETAIL_DEVICE static int row_of(int /*item*/) { return 0; }
  KERF_DETAIL_DEVICE static int col_of(int item) { return item; }
};

/// Where they come from when it is whole rows, each padded to `1 << shift` items.
struct whole_rows {
  size_t first_row;
  int rows;
  int cols;
  int shift;

  static constexpr size_t first_col = 0;
  [[nodiscard]] KERF_DETAIL_DEVICE int row_of(int item) const { return item >> shift; }
  [[nodiscard]] KERF_DETAIL_DEVICE int col_of(int item) const { return item & ((1 << shift) - 1); }
};

/// The tile at `Place` of a `Job`. Items are numbered in visiting order, so only loading and storing know of `reverse`.
/// A warp moves the runs of its own threads, and so never waits for another.
template <class Job, class Place>
class scan_tile {
  using in_type = typename Job::in_type;
  using out_type = typename Job::out_type;
  using value = typename Job::value;
  using shape = typename Job::shape;
  static constexpr int piece = shape::piece;

 public:
  /// Loads the tile.
  KERF_DETAIL_DEVICE scan_tile(Job& job, span<byte> storage, const Place& place)
      : job_(&job), storage_(storage.data()), place_(place) {
    move(job.in);
    await_copies();
    __syncwarp();
  }

  /// Stores the results that `scan` has left.
  KERF_DETAIL_DEVICE void store() {
    __syncwarp();
    move(job_->out);
  }

  /// The first item of this thread's run.
  KERF_DETAIL_DEVICE static int own_run() { return static_cast<int>(threadIdx.x) * shape::run; }

  /// How many runs of this thread's row hold items.
  [[nodiscard]] KERF_DETAIL_DEVICE int runs_in_row() const {
    return place_.row_of(own_run()) < place_.rows ? divide_up(place_.cols, shape::run) : 0;
  }

  /// The total of this thread's run, which lies in one row.
  KERF_DETAIL_DEVICE maybe<value> reduce() {
    return walk<scan_kind::reduce>(own_run(), detail::nothing<value>(), detail::nothing<value>());
  }

  /// Replaces the items from `first` to the end of their run or row with their results, and sets the total of a row
  /// that ends there. `carry` is what precedes the tile, and `before` what lies between it and `first`.
  KERF_DETAIL_DEVICE void scan(int first, const maybe<value>& carry, const maybe<value>& before) {
    if (place_.row_of(first) >= place_.rows) return;
    const size_t col = place_.first_col + static_cast<size_t>(place_.col_of(first));
    if (col >= job_->in.cols && col > 0) return;
    // Apart, the two round a float result only once at the carry's magnitude. Integers can save the second addition.
    constexpr bool apart = !cuda::std::is_integral_v<value>;
    const maybe<value> inner = apart ? before : detail::combine(carry, before, job_->op);
    const maybe<value> outer = apart ? carry : maybe<value>{inner.value, false};
    const maybe<value> through = walk<Job::kind>(first, outer, inner);
    if (col + shape::run >= job_->in.cols) {
      job_->set_total(place_.first_row + static_cast<size_t>(place_.row_of(first)), outer, through);
    }
  }

 private:
  /// Where the piece that holds `item` is kept, in bytes.
  KERF_DETAIL_DEVICE static constexpr unsigned slot(int item) {
    const auto index = static_cast<unsigned>(item);
    return (index / shape::run * unsigned{shape::run_bytes}) +
           (index % shape::run / piece * unsigned{shape::piece_bytes});
  }

  /// A piece is kept in the order of memory.
  KERF_DETAIL_DEVICE static constexpr int in_piece(int step) { return Job::reversed ? piece - 1 - step : step; }

  /// Loads from `memory` if it is const, and otherwise stores to it: by pieces if they are aligned, else by items.
  template <class T>
  KERF_DETAIL_DEVICE void move(const plane<T>& memory) {
    if (place_.cols == 0) return;
    T* first = &Job::visited(memory, place_.first_row, place_.first_col);
    if (memory.col_stride == 1 && place_.cols % piece == 0 && (place_.rows == 1 || memory.row_stride % piece == 0) &&
        detail::aligned_for_words<T, piece>(first - in_piece(0))) {
      move_units<piece, word_of<piece * sizeof(T)>>(first - in_piece(0), memory.row_stride, 1);
    } else {
      move_units<1, word_of<alignof(T)>>(first, memory.row_stride, memory.col_stride);
    }
  }

  /// Neighbouring lanes move neighbouring units of `Count` items.
  template <int Count, class Word, class T>
  KERF_DETAIL_DEVICE void move_units(T* first, size_t row_stride, size_t col_stride) {
    using memory_word = cuda::std::conditional_t<cuda::std::is_const_v<T>, const Word, Word>;
    constexpr int words = Count * sizeof(T) / sizeof(Word);
    constexpr int batch = smaller(shape::run / Count, 8);  // units in flight at once: a whole run, if they are pieces
    const auto col_step = Job::reversed ? -static_cast<ptrdiff_t>(col_stride) : static_cast<ptrdiff_t>(col_stride);
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    const int own_unit = own_run() - (lane * shape::run) + (lane * Count);
    byte* own_slot =
        storage_ + slot(own_unit) + (Count == 1 ? static_cast<size_t>(in_piece(lane % piece)) * sizeof(T) : 0);

    KERF_DETAIL_NO_UNROLL
    for (int done = 0; done < shape::run / Count; done += batch) {
      const auto each_word = [&](auto act) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) {
          const int ahead = (done + i) * warp_size * Count;
          const int row = place_.row_of(own_unit + ahead);
          const int col = place_.col_of(own_unit + ahead);
          if (row >= place_.rows || col >= place_.cols) continue;
          auto* in_memory =
              reinterpret_cast<memory_word*>(first + (static_cast<size_t>(row) * row_stride) + (col * col_step));
          auto* kept = reinterpret_cast<Word*>(own_slot + slot(ahead));
          KERF_DETAIL_UNROLL
          for (int word = 0; word < words; ++word) act(in_memory + word, kept + word, (i * words) + word);
        }
      };
      if constexpr (!cuda::std::is_const_v<T>) {
        // Results are marked to leave L2 first, so that they do not push out prefetched input.
        each_word([](Word* to, const Word* from, int /*i*/) { detail::store_streaming(to, *from); });
      } else if constexpr (copies_in_background<Word>) {
        each_word([](const Word* from, Word* to, int /*i*/) { detail::start_copy(to, from); });
      } else {
        Word held[batch * words] = {};
        each_word([&](const Word* from, Word* /*to*/, int i) { held[i] = *from; });
        each_word([&](const Word* /*from*/, Word* to, int i) { *to = held[i]; });
      }
    }
  }

  /// Takes `before` from `first` to the end of its run or row.
  template <scan_kind Kind>
  KERF_DETAIL_DEVICE maybe<value> walk(int first, const maybe<value>& carry, const maybe<value>& before) {
    maybe<value> running = before;
    int left = place_.row_of(first) < place_.rows ? smaller(place_.cols - place_.col_of(first), shape::run) : 0;
    byte* at = storage_ + slot(first);
    KERF_DETAIL_NO_UNROLL
    for (; left >= piece; left -= piece, at += shape::piece_bytes) advance<Kind>(at, piece, carry, running);
    if constexpr (piece > 1) {
      if (left > 0) advance<Kind>(at, left, carry, running);
    }
    return running;
  }

  /// Takes `running` through the first `present` items of a piece.
  template <scan_kind Kind>
  KERF_DETAIL_DEVICE void advance(byte* at, int present, const maybe<value>& carry, maybe<value>& running) {
    const auto inputs = detail::load_words<in_type, piece>(at);
    [[maybe_unused]] auto results = detail::blank<out_type, piece>();
    KERF_DETAIL_UNROLL
    for (int step = 0; step < piece; ++step) {
      if (step >= present) break;
      const maybe<value> before = running;
      running = {detail::combine(before, detail::as_item<value>(job_->transform(inputs[in_piece(step)])), job_->op),
                 true};
      if constexpr (Kind != scan_kind::reduce) {
        const maybe<value>& within = Kind == scan_kind::inclusive ? running : before;
        results[in_piece(step)] = static_cast<out_type>(detail::combine(carry, within, job_->op).value);
      }
    }
    if constexpr (Kind != scan_kind::reduce) detail::store_words(at, results);
  }

  Job* job_;
  byte* storage_;
  Place place_;
};

}  // namespace kerf::detail
