// A tile that waits in shared memory instead of registers, so that more of them fit on a multiprocessor at once.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>
#include <kerf/core/thread.cuh>
#include <kerf/memory/regions.cuh>
#include <kerf/tile/places.cuh>
#include <kerf/tile/warp_words.cuh>

namespace kerf {
namespace detail {

struct staged_option;

/// The tile at `Place` in global memory. Items are numbered in visiting order, so only loading and storing know of
/// `Reverse`. A warp moves the runs of its own threads, and so never waits for another, unless the place is
/// `moved_by_block`.
template <class Shape, class Place, bool Reverse>
class staged_tile {
  // Moves by the whole block need a constant distance between runs, so there each run has its own padding.
  static constexpr bool shares_padding = Shape::can_share_padding && !Place::moved_by_block;
  using offsets = tile_offsets<Shape, Reverse, shares_padding>;
  static constexpr int vector_size = Shape::vector_size;

 public:
  KERF_DETAIL_DEVICE staged_tile(byte* storage, int rank, const Place& where)
      : storage_(storage), rank_(rank), place_(where) {}

  /// `meanwhile()` runs while the items are on their way.
  template <class T, class Meanwhile>
  KERF_DETAIL_DEVICE void load(const plane<const T>& memory, Meanwhile meanwhile) const {
    if constexpr (!is_from_generator<T>) move(memory);
    meanwhile();
    await_copies();
    sync();  // a lane's run was loaded by all
  }

  template <class T>
  KERF_DETAIL_DEVICE void store(const plane<T>& memory) const {
    sync();  // a lane stores from all runs
    move(memory);
  }

  /// Replaces each item, a `From`, with `f(it, item)`, a `To`. Neighbouring lanes take neighbouring items.
  template <class From, class To, class Function>
  KERF_DETAIL_DEVICE void replace(Function f) const {
    constexpr int batch =
        smaller(Shape::run, larger(vector_size, 8));  // calls whose loads overlap; they cover whole vectors
    const auto replace_batch = [&](int first, bool whole) {
      items<To, batch> held;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int item = first + (i * warp_size);
        if (whole || holds(item)) held[i] = f(copy_of<From>(item)[0], item);
      }
      __syncwarp();  // a result may be wider than its item, and cover another lane's
      KERF_DETAIL_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int item = first + (i * warp_size);
        if (whole || holds(item)) detail::store_words(slot<To>(item), held[i]);
      }
    };
    KERF_DETAIL_NO_UNROLL
    for (int done = 0; done < Shape::run; done += batch) {
      // Without a test for each item, the compiler starts all the loads of `f` before it waits for one.
      const int first = first_of_warp() + (done * warp_size);
      const int last = first + (batch * warp_size) - 1;
      if (place_.row_of(first) == place_.row_of(last) && holds(last)) {
        replace_batch(first + lane(), true);
      } else {
        replace_batch(first + lane(), false);
      }
    }
    __syncwarp();
  }

  /// Calls `f(it, item)` for each item, a `T`, in the same lanes.
  template <class T, class Function>
  KERF_DETAIL_DEVICE void visit(Function f) const {
    __syncwarp();
    KERF_DETAIL_UNROLL_IF(Shape::run >= 4, 4)
    for (int done = 0; done < Shape::run; ++done) {
      const int item = first_of_warp() + (done * warp_size) + lane();
      if (holds(item)) f(copy_of<T>(item)[0], item);
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const Place& place() const { return place_; }

  /// The first item of this thread's run.
  [[nodiscard]] KERF_DETAIL_DEVICE int own_run() const { return rank_ * Shape::run; }

  /// Where the vector that holds `item` is kept.
  [[nodiscard]] KERF_DETAIL_DEVICE byte* vector_at(int item) const {
    if constexpr (shares_padding) {
      constexpr unsigned in_warp = warp_size * Shape::run;
      constexpr unsigned warp_bytes = warp_size * Shape::thread_bytes;
      return storage_ + (as_index(item) / in_warp * warp_bytes) + offsets::of_vector(as_index(item) % in_warp);
    } else {
      // Rows of an even number of runs would share their banks, so a gap follows each.
      if constexpr (Place::moved_by_block) {
        if (1 << place_.shift > Shape::run)
          return storage_ + offset_of(item) + (detail::as_index(place_.row_of(item)) * Shape::word);
      }
      return storage_ + offset_of(item);
    }
  }

 private:
  template <class T>
  struct item_place {
    T* global;
    byte* shared;
    bool exists;
  };

  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE items<T, 1> copy_of(int item) const {
    return detail::load_words<T, 1>(slot<T>(item));
  }

  KERF_DETAIL_DEVICE static constexpr unsigned offset_of(int item) { return offsets::of_vector(as_index(item)); }

  KERF_DETAIL_DEVICE static void sync() { Place::moved_by_block ? __syncthreads() : __syncwarp(); }

  [[nodiscard]] KERF_DETAIL_DEVICE int lane() const { return static_cast<int>(as_index(rank_) % warp_size); }
  [[nodiscard]] KERF_DETAIL_DEVICE int first_of_warp() const { return (rank_ - lane()) * Shape::run; }

  [[nodiscard]] KERF_DETAIL_DEVICE bool holds(int item) const {
    return place_.row_of(item) < place_.rows && place_.col_of(item) < place_.cols_in(place_.row_of(item));
  }

  /// nvcc 12.4 and 13.0 can compute this wrongly from the counter of an unrolled loop: with items of 3 bytes, the odd
  /// ones were stored at four times their offset. So it is one product where that is possible, and otherwise the
  /// counter is hidden.
  template <class T>
  KERF_DETAIL_DEVICE static unsigned offset_in_run(int item) {
    if constexpr (!Reverse && Shape::slot_bytes == vector_size * sizeof(T)) {
      return as_index(item) * unsigned{sizeof(T)};
    } else {
      const auto hidden = static_cast<int>(kept_in_register(as_index(item)));
      return offset_of(hidden) + offsets::template within_vector<T>(as_index(hidden));
    }
  }

  /// Byte offset of item `turn * ahead`. If `ahead` is a whole number of runs, one multiplication gives it.
  KERF_DETAIL_DEVICE static unsigned offset_in_turn(int turn, int ahead) {
    return Shape::run <= warp_size ? as_index(turn) * offset_of(ahead) : offset_of(turn * ahead);
  }

  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE byte* slot(int item) const {
    return vector_at(item) + offsets::template within_vector<T>(as_index(item));
  }

  /// Loads from `memory` if it is const, and otherwise stores to it.
  template <class T>
  KERF_DETAIL_DEVICE void move(const plane<T>& memory) const {
    if constexpr (Place::moved_by_block) {
      if (place_.cols > 0) move_by_block(memory);
    } else {
      const int row = place_.row_of(first_of_warp());
      const int col = place_.col_of(first_of_warp());
      if (row >= place_.rows || col >= place_.cols) return;
      const int rows =
          smaller(place_.row_of(first_of_warp() + (warp_size * Shape::run) - 1) + 1, int{place_.rows}) - row;
      const warp_words<Shape, Reverse, cuda::std::is_same_v<Place, part_of_row>> mover = {
          vector_at(first_of_warp()), detail::as_index(lane()), as_index(rows),
          detail::as_index(smaller(place_.cols - col, warp_size * Shape::run)), place_.shift};
      mover.move(&detail::visited<Reverse>(memory, place_.first_row + as_index(row), place_.first_col + as_index(col)),
                 memory.row_stride, memory.col_stride);
    }
  }

  /// Neighbouring threads move items that are neighbours in memory: along the rows, or across them.
  template <class T>
  KERF_DETAIL_DEVICE void move_by_block(const plane<T>& memory) const {
    const bool across = detail::is_column_major(memory);
    const int bits =
        across ? detail::bit_length(detail::as_index(block_size() * Shape::run) - 1) - place_.shift : place_.shift;
    T* corner = &memory(place_.first_row, 0);
    if (across && 1 << bits <= block_size()) {
      // A thread then stays in one row, and takes even steps in both memories, which needs a third of the instructions.
      const int ahead = block_size() >> bits;
      return ahead >= (Shape::run <= warp_size ? Shape::run : vector_size) ? move_in_row<true>(memory, bits, ahead)
                                                                           : move_in_row<false>(memory, bits, 1);
    }
    move_items<T>([&](int turn) -> item_place<T> {
      const int own = (turn * block_size()) + rank_;
      const int row = across ? own & ((1 << bits) - 1) : own >> bits;
      const int col = across ? own >> bits : own & ((1 << bits) - 1);
      const int real_row = smaller(row, place_.rows - 1);  // a later one has no length to read
      const size_t step = place_.first_col + as_index(col);
      const size_t in_row = Reverse ? place_.length(real_row, memory.cols) - 1 - step : step;
      return {corner + static_cast<ptrdiff_t>((as_index(row) * memory.row_stride) + (in_row * memory.col_stride)),
              slot<T>((row << place_.shift) + col), row < place_.rows && col < place_.cols_in(real_row)};
    });
  }

  /// The threads take the `1 << bits` rows in turn. Those of one row take its items `InTurn` too, if that makes them
  /// whole vectors apart, and otherwise take a run each.
  template <bool InTurn, class T>
  KERF_DETAIL_DEVICE void move_in_row(const plane<T>& memory, int bits, int ahead) const {
    const int row = rank_ & ((1 << bits) - 1);
    const int first = (rank_ >> bits) * (InTurn ? 1 : Shape::run);
    if (row >= place_.rows || first >= place_.cols_in(row)) return;
    const int turns = divide_up(place_.cols_in(row) - first, ahead);
    const size_t step = place_.first_col + as_index(first);
    T* start = &memory(place_.first_row + as_index(row), Reverse ? place_.length(row, memory.cols) - 1 - step : step);
    const ptrdiff_t stride = static_cast<ptrdiff_t>(memory.col_stride) * (Reverse ? -ahead : ahead);
    byte* own = InTurn ? slot<T>((row << place_.shift) + first) : vector_at((row << place_.shift) + first);
    const auto locate = [&](int turn, bool exists) -> item_place<T> {
      return {start + (turn * stride), own + (InTurn ? offset_in_turn(turn, ahead) : offset_in_run<T>(turn)), exists};
    };
    if (turns >= Shape::run) return move_items<T>([&](int turn) { return locate(turn, true); });
    move_items<T>([&](int turn) { return locate(turn, turn < turns); });
  }

  /// Moves this thread's items, in words of their alignment. `locate(turn)` says where one is.
  template <class T, class Locate>
  KERF_DETAIL_DEVICE static void move_items(Locate locate) {
    using word = const_as<T, word_of<alignof(T)>>;
    constexpr int words = sizeof(T) / sizeof(word);
    constexpr int batch = smaller(Shape::run, sizeof(T) < 4 && is_waited_for<word> ? 16 : 8);
    KERF_DETAIL_NO_UNROLL
    for (int done = 0; done < Shape::run; done += batch) {
      item_place<T> item = {};
      detail::move_words<batch * words, true>([&](int i) {
        if (i % words == 0) item = locate(done + (i / words));  // once for all its words
        return word_place<word>{reinterpret_cast<word*>(item.global) + (i % words),
                                reinterpret_cast<plain<word>*>(item.shared) + (i % words), item.exists};
      });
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
                                                         detail::tile_shape<In, Out>::thread_bytes);
}

/// Pass a range in global memory through these bytes, which `staging` carved, and not through registers.
KERF_DETAIL_DEVICE detail::option<detail::staged_option, detail::span<detail::byte>> staged(
    detail::span<detail::byte> bytes) {
  return {bytes};
}

}  // namespace kerf
