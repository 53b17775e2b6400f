// A tile that waits in shared memory instead of registers, so that more of them fit on a multiprocessor at once.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>
#include <kerf/memory/regions.cuh>

namespace kerf {
namespace detail {

struct staged_option;

/// The largest power of two of things of `bytes` that fit in `room`, and at least one.
__host__ __device__ constexpr int fitting(size_t bytes, size_t room) { return 1 << bit_length(room / bytes / 2); }

/// A staged tile is a run for each thread, and a run is a few pieces, each of which is loaded or stored at once. All
/// three have a power of two of items. They depend on the types alone, and fix the order in which floats are added.
template <class In, class Out>
struct tile_shape {
  // On an H100, runs of twice the length were no faster.
  static constexpr size_t wanted_run_bytes = 128;

  static constexpr size_t widest = larger(sizeof(In), sizeof(Out));
  static constexpr int piece = fitting(widest, vector_bytes);

  // A piece has room for its input, and later for its output.
  static constexpr size_t word = larger(sizeof(word_of<piece * sizeof(In)>), sizeof(word_of<piece * sizeof(Out)>));
  static constexpr size_t piece_bytes = round_up(piece * widest, word);
  static constexpr int run_pieces = fitting(piece_bytes, wanted_run_bytes);
  static constexpr int run = run_pieces * piece;

  // An odd number of words spreads the threads' runs over the banks.
  static constexpr size_t run_bytes = ((run_pieces * piece_bytes / word) | 1) * word;

  // The device-wide scan has tiles of 32 KiB. Items that are larger than a run get fewer threads.
  static constexpr int most_threads = 256;
  static constexpr int threads =
      larger(fitting(larger(piece_bytes, wanted_run_bytes), most_threads* wanted_run_bytes), int{warp_size});
  static constexpr int size = threads * run;
};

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

/// The element that is visited at `step` of a row.
template <bool Reverse, class T>
KERF_DETAIL_DEVICE T& visited(const plane<T>& memory, size_t row, size_t step) {
  return memory(row, Reverse ? memory.cols - 1 - step : step);
}

/// The tile at `Place` in global memory. Items are numbered in visiting order, so only loading and storing know of
/// `Reverse`. A warp moves the runs of its own threads, and so never waits for another.
template <class Shape, class Place, bool Reverse>
class staged_tile {
  static constexpr int piece = Shape::piece;

 public:
  KERF_DETAIL_DEVICE staged_tile(byte* storage, int rank, const Place& where)
      : storage_(storage), rank_(rank), place_(where) {}

  template <class T>
  KERF_DETAIL_DEVICE void load(const plane<const T>& memory) const {
    move(memory);
    await_copies();
    __syncwarp();  // a lane's run was loaded by all
  }

  template <class T>
  KERF_DETAIL_DEVICE void store(const plane<T>& memory) const {
    __syncwarp();  // a lane stores from all runs
    move(memory);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const Place& place() const { return place_; }

  /// The first item of this thread's run.
  [[nodiscard]] KERF_DETAIL_DEVICE int own_run() const { return rank_ * Shape::run; }

  /// Where the piece that holds `item` is kept.
  [[nodiscard]] KERF_DETAIL_DEVICE byte* piece_at(int item) const { return storage_ + offset_of(item); }

  /// A piece is kept in the order of memory.
  KERF_DETAIL_DEVICE static constexpr int in_piece(int step) { return Reverse ? piece - 1 - step : step; }

 private:
  KERF_DETAIL_DEVICE static constexpr unsigned offset_of(int item) {
    const auto index = static_cast<unsigned>(item);
    return (index / Shape::run * unsigned{Shape::run_bytes}) +
           (index % Shape::run / piece * unsigned{Shape::piece_bytes});
  }

  /// Loads from `memory` if it is const, and otherwise stores to it: by pieces if they are aligned, else by items.
  template <class T>
  KERF_DETAIL_DEVICE void move(const plane<T>& memory) const {
    if (place_.cols == 0) return;
    T* first = &detail::visited<Reverse>(memory, place_.first_row, place_.first_col);
    if (memory.col_stride == 1 && place_.cols % piece == 0 && (place_.rows == 1 || memory.row_stride % piece == 0) &&
        detail::aligned_for_words<T, piece>(first - in_piece(0))) {
      move_units<piece, word_of<piece * sizeof(T)>>(first - in_piece(0), memory.row_stride, 1);
    } else {
      move_units<1, word_of<alignof(T)>>(first, memory.row_stride, memory.col_stride);
    }
  }

  /// Neighbouring lanes move neighbouring units of `Count` items.
  template <int Count, class Word, class T>
  KERF_DETAIL_DEVICE void move_units(T* first, size_t row_stride, size_t col_stride) const {
    constexpr int words = Count * sizeof(T) / sizeof(Word);
    constexpr int batch = smaller(Shape::run / Count, 8);  // units in flight at once: a whole run, if they are pieces
    const auto col_step = Reverse ? -static_cast<ptrdiff_t>(col_stride) : static_cast<ptrdiff_t>(col_stride);
    const auto lane = static_cast<int>(as_index(rank_) % warp_size);
    const int own_unit = own_run() - (lane * Shape::run) + (lane * Count);
    byte* own_slot = piece_at(own_unit) + (Count == 1 ? static_cast<size_t>(in_piece(lane % piece)) * sizeof(T) : 0);
    // Past the end of a long row, a load through registers repeats the last item. With a predicate for each load, the
    // compiler runs out of them, and waits for one load before it starts the next.
    constexpr bool repeats = cuda::std::is_const_v<T> && !copies_in_background<Word> && Count == 1 &&
                             cuda::std::is_same_v<Place, part_of_row>;

    KERF_DETAIL_NO_UNROLL
    for (int done = 0; done < Shape::run / Count; done += batch) {
      [[maybe_unused]] Word held[batch * words] = {};
      const auto each_word = [&](bool from_held) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) {
          const int ahead = (done + i) * warp_size * Count;
          const int row = place_.row_of(own_unit + ahead);
          const int col = repeats ? smaller(own_unit + ahead, place_.cols - 1) : place_.col_of(own_unit + ahead);
          if (!repeats && (row >= place_.rows || col >= place_.cols)) continue;
          T* unit = first + (static_cast<size_t>(row) * row_stride) + (col * col_step);
          auto* kept = reinterpret_cast<Word*>(own_slot + offset_of(ahead));
          KERF_DETAIL_UNROLL_WORDS(words)
          for (int word = 0; word < words; ++word) move_word(from_held, unit, kept, word, held[(i * words) + word]);
        }
      };
      each_word(false);
      // Without copies in the background, all of a batch is loaded into registers before any is waited for.
      if constexpr (cuda::std::is_const_v<T> && !copies_in_background<Word>) each_word(true);
    }
  }

  template <class T, class Word>
  KERF_DETAIL_DEVICE static void move_word([[maybe_unused]] bool from_held, T* unit, Word* kept, int i,
                                           [[maybe_unused]] Word& held) {
    if constexpr (!cuda::std::is_const_v<T>) {
      // Results are marked to leave L2 first, so that they do not push out prefetched input.
      detail::store_streaming(reinterpret_cast<Word*>(unit) + i, kept[i]);
    } else if constexpr (copies_in_background<Word>) {
      detail::start_copy(kept + i, reinterpret_cast<const Word*>(unit) + i);
    } else if (from_held) {
      kept[i] = held;
    } else {
      held = reinterpret_cast<const Word*>(unit)[i];
    }
  }

  byte* storage_;
  int rank_;
  Place place_;
};

}  // namespace detail

/// The part of a layout in which `threads` threads stage a tile of a scan from `In` to `Out`. Carves to a span of
/// bytes.
template <class In, class Out = In, class Integer>
__host__ __device__ constexpr auto staging(Integer threads) {
  return kerf::array<detail::byte, detail::vector_bytes>(detail::saturated_count(threads) *
                                                         detail::tile_shape<In, Out>::run_bytes);
}

/// Pass a range in global memory through these bytes, which `staging` carved, and not through registers.
KERF_DETAIL_DEVICE detail::option<detail::staged_option, detail::span<detail::byte>> staged(
    detail::span<detail::byte> bytes) {
  return {bytes};
}

}  // namespace kerf
