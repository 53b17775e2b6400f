// How a block copies a rectangle of an image between global and shared memory, whatever its strides and address.
//
// Here a row is what lies along memory, so for a column-major image it is a column. A row has the same alignment in
// both memories. Its middle moves in aligned words of up to 16 bytes. Its two ends move in units of the element's
// alignment, so nothing outside the rectangle is touched.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/core/divisor.cuh>
#include <kerf/core/thread.cuh>
#include <kerf/tile/mover.cuh>

namespace kerf::detail {

/// A two-dimensional view of shared memory. `origin` comes from `shared_address_of`, and the steps are in bytes.
template <class T>
struct shared_lines {
  int origin;
  int line_step;
  int step;

  KERF_DETAIL_DEVICE T& operator[](int position) const {
    return detail::at_shared_address<T>(origin + (position * step));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE shared_lines from(int line, int position) const {
    return {origin + (line * line_step) + (position * step), line_step, step};
  }

  /// The same for an unrolled loop. It hides the step, or the compiler keeps each multiple of it in a register.
  [[nodiscard]] KERF_DETAIL_DEVICE shared_lines walked_from(int line, int position) const {
    return {from(line, position).origin, line_step, static_cast<int>(kept_in_register(as_index(step)))};
  }

  [[nodiscard]] KERF_DETAIL_DEVICE shared_lines transposed() const { return {origin, step, line_step}; }
};

/// The narrowest word in which rows of `T` move. If the image's pitch is a multiple of it, so is that in shared memory.
template <class T>
inline constexpr int bank_word_bytes = larger<int>(alignof(T), 4);

/// Whether the image is column-major. One of a single column counts as that.
template <class T>
bool runs_down(const plane<T>& memory) {
  return memory.cols == 1 ? memory.rows > 1 : detail::is_column_major(memory);
}

/// A buffer in shared memory for the tiles of an image.
struct tile_buffer {
  int width;
  int height;
  bool whole_x;  // the buffer covers the image exactly along that axis
  bool whole_y;
  bool lanes_in_x;     // neighbouring lanes read or write neighbours in x, and otherwise in y
  bool lanes_in_line;  // they work along one line, and not on neighbouring lines
};

/// The least pitch with which the lanes of a warp, on up to 32 of `rows` rows of `T`, use different banks.
template <class T>
int spread_pitch(int cols, int rows) {
  const int gap = larger(int{line_bytes} >> (bit_length(as_index(rows)) - 1), bank_word_bytes<T>);
  return round_up((cols * int{sizeof(T)}) + gap, 2 * gap) - gap;
}

/// How the tiles of one image are copied. Pitches and steps are in bytes.
struct transfer_plan {
  bool down;                // the rows here are the image's columns
  bool as_one_row = false;  // the rows have no gaps in either memory, and move as one
  bool by_rows = false;     // a thread goes along a row, and not down a column of words
  int word = 0;             // 0 where items move one by one
  int pitch = 0;            // in shared memory
  int bytes = 0;            // of shared memory
  size_t global_pitch;
  size_t global_step;
  small_divisor threads_in_row;
  int rows_at_once = 1;

  template <class T>
  transfer_plan(const plane<T>& memory, const tile_buffer& buffer, int threads)
      : down(detail::runs_down(memory)),
        global_pitch((down ? memory.col_stride : memory.row_stride) * sizeof(T)),
        global_step((down ? memory.row_stride : memory.col_stride) * sizeof(T)) {
    constexpr int narrow_word = bank_word_bytes<T>;
    const int rows = down ? buffer.width : buffer.height;
    const int cols = down ? buffer.height : buffer.width;
    const int row_bytes = cols * int{sizeof(T)};
    const bool dense = global_step == sizeof(T);
    // Neighbouring lanes then have neighbouring rows, which must start in different banks.
    const bool avoids_conflicts = buffer.lanes_in_x == down && rows > 1;
    as_one_row = dense && (down ? buffer.whole_y : buffer.whole_x) && global_pitch == as_index(row_bytes) &&
                 (!avoids_conflicts || row_bytes % (alignof(T) < 4 ? vector_bytes : 2 * narrow_word) != 0);
    pitch = avoids_conflicts && !as_one_row ? detail::spread_pitch<T>(cols, rows) : row_bytes;

    const auto image_cols = static_cast<int>(smaller<size_t>(down ? memory.rows : memory.cols, as_index(cols)));
    const int moved_rows = as_one_row ? 1 : rows;
    const int moved_bytes = as_one_row ? rows * row_bytes : image_cols * int{sizeof(T)};
    const bool aligned = global_pitch % vector_bytes == 0 && (!avoids_conflicts || pitch % vector_bytes == 0);
    // Moving words adds a loop for the two ends of each row. That pays only in a row of several words.
    const auto pays = [&](int word_bytes) { return moved_bytes >= (alignof(T) < 4 ? 3 : 2) * word_bytes; };
    if (as_one_row || (dense && (moved_rows == 1 || aligned || buffer.lanes_in_line) && pays(vector_bytes))) {
      word = vector_bytes;
    } else if (dense && sizeof(T) != narrow_word && (alignof(T) >= 4 || pays(narrow_word))) {
      word = narrow_word;
    }
    // Pad the pitch until each row has the same alignment in both memories. A copy from global memory is slower if the
    // two halves of a sector land in different sectors of shared memory.
    const int matched_alignment =
        word == vector_bytes && !avoids_conflicts && moved_bytes >= 2 * int{line_bytes} ? sector_bytes : word;
    if (word != 0 && !as_one_row)
      pitch += static_cast<int>((global_pitch - as_index(pitch)) & as_index(matched_alignment - 1));
    // The extra sector lets a tile start at the same offset in a sector as it does in global memory.
    bytes = round_up(rows * pitch, vector_bytes) + sector_bytes;
    assign_threads(moved_rows, word == 0 ? image_cols : larger(moved_bytes / word, 1), threads);
  }

  /// Rows that are this many apart have the same alignment.
  [[nodiscard]] __host__ __device__ int period() const {
    return word == 0 || (global_pitch & as_index(word - 1)) == 0 ? 1 : word;
  }

 private:
  void assign_threads(int rows, int words, int threads) {
    by_rows = rows == 1 || words * period() > threads;
    threads_in_row = small_divisor(by_rows ? larger(threads >> (bit_length(as_index(rows)) - 1), warp_size) : words);
    rows_at_once = (threads / threads_in_row.value) & -(by_rows ? 1 : period());
  }
};

/// One tile's transfer, to shared memory if `T` is const and otherwise from it. It is made by a block of `Threads`
/// in one dimension.
template <int Threads, class T>
class tile_transfer {
  static constexpr bool loads = cuda::std::is_const_v<T>;
  using item = plain<T>;
  using unit = word_of<alignof(T)>;
  using global_bytes = const_as<T, byte>*;

 public:
  /// Pairs the `width` x `height` items from `corner` on with those from (`x`, `y`) on in the buffer. `buffer` is the
  /// shared address of `plan.bytes` bytes.
  KERF_DETAIL_DEVICE tile_transfer(const transfer_plan& plan, T* corner, int width, int height, int buffer, int x,
                                   int y)
      : plan_(plan),
        global_(reinterpret_cast<global_bytes>(corner)),
        rows_(plan.down ? width : height),
        cols_(plan.down ? height : width) {
    const int offset = ((plan.down ? x : y) * plan.pitch) + ((plan.down ? y : x) * int{sizeof(T)});
    shared_ = buffer + offset + static_cast<int>((address_of(corner) - as_index(buffer + offset)) % sector_bytes);
    if (plan.as_one_row) {
      cols_ *= rows_;
      rows_ = 1;
    }
  }

  /// The image's rows in shared memory, from `corner` on.
  [[nodiscard]] KERF_DETAIL_DEVICE shared_lines<item> rows() const {
    const shared_lines<item> in_memory = {shared_, plan_.pitch, int{sizeof(T)}};
    return plan_.down ? in_memory.transposed() : in_memory;
  }

  /// Collective, and no barrier.
  KERF_DETAIL_DEVICE void move() const {
    if (plan_.word == 0) {
      move_middles<cuda::std::conditional_t<sizeof(T) == alignof(T), unit, items<unit, sizeof(T) / alignof(T)>>,
                   true>();
    } else {
      if (sizeof(T) == bank_word_bytes<T> || plan_.word == vector_bytes) {
        move_middles<uint4, false>();
      } else {
        move_middles<word_of<bank_word_bytes<T>>, false>();
      }
      const size_t all_ends =
          address_of(global_) | detail::as_index(row_bytes()) | (rows_ > 1 ? plan_.global_pitch : 0);
      if ((static_cast<int>(all_ends) & (plan_.word - 1)) != 0) move_ends();
    }
    if constexpr (loads) await_copies();
  }

 private:
  /// The words that one thread moves: those with the numbers `first`, `first + stride` and so on, below `end`.
  struct word_sequence {
    size_t global_step;
    int shared_step;
    int first;
    int stride;
    int end;
  };

  [[nodiscard]] KERF_DETAIL_DEVICE int row_bytes() const { return cols_ * int{sizeof(T)}; }

  [[nodiscard]] KERF_DETAIL_DEVICE word_sequence down_from(int row, int stride) const {
    return {as_index(stride) * plan_.global_pitch, stride * plan_.pitch, row, stride, rows_};
  }

  /// Moves the aligned words of each row. With `IsItem`, a word is one item, and a row has no ends left over.
  template <class Word, bool IsItem>
  KERF_DETAIL_DEVICE void move_middles() const {
    constexpr int size = sizeof(Word);
    const int threads_in_row = plan_.threads_in_row.value;
    const int first_row = plan_.threads_in_row.quotient(static_cast<int>(threadIdx.x));
    const int col = static_cast<int>(threadIdx.x) - (first_row * threads_in_row);
    const size_t step = IsItem ? plan_.global_step : size;
    const int end = first_row < plan_.rows_at_once ? (plan_.by_rows ? rows_ : smaller(rows_, first_row + 1)) : 0;
    KERF_DETAIL_NO_UNROLL
    for (int row = first_row; row < end; row += plan_.rows_at_once) {
      auto* const start = global_ + (as_index(row) * plan_.global_pitch);
      const int head = IsItem ? 0 : static_cast<int>(padding_to(start, size));
      const int words = IsItem ? cols_ : (row_bytes() - head) / size;
      if (col >= words) continue;
      move_sequence<Word>(
          start + (as_index(head) + (as_index(col) * step)), shared_ + (row * plan_.pitch) + head + (col * size),
          plan_.by_rows
              ? word_sequence{as_index(threads_in_row) * step, threads_in_row * size, col, threads_in_row, words}
              : down_from(row, plan_.rows_at_once));
    }
  }

  /// Each thread takes one unit of one end, in rows that have the same alignment.
  KERF_DETAIL_DEVICE void move_ends() const {
    if constexpr (alignof(T) < vector_bytes) {
      constexpr int size = sizeof(unit);
      const int shift = bit_length(as_index(plan_.word / size));
      const int stride = larger(Threads >> shift, plan_.period());
      KERF_DETAIL_NO_UNROLL
      for (auto row = static_cast<int>(threadIdx.x >> shift); row < smaller(stride, rows_); row += Threads >> shift) {
        auto* const start = global_ + (as_index(row) * plan_.global_pitch);
        const int head = smaller(static_cast<int>(padding_to(start, as_index(plan_.word))), row_bytes());
        int position = static_cast<int>(threadIdx.x) * size & ((2 * plan_.word) - 1);
        if (position >= head) position += (row_bytes() - head) & -plan_.word;
        if (position >= row_bytes()) continue;
        move_sequence<unit>(start + position, shared_ + (row * plan_.pitch) + position, down_from(row, stride));
      }
    }
  }

  template <class Word>
  KERF_DETAIL_DEVICE static void move_sequence(global_bytes global, int shared, const word_sequence& sequence) {
    using word = const_as<T, Word>;
    constexpr int batch = sizeof(Word) > vector_bytes ? 1 : (is_waited_for<word> && sizeof(Word) < 4 ? 8 : 4);
    // Loads that are waited for go in batches even at the end, so that their latencies overlap.
    constexpr bool ends_singly = !is_waited_for<word>;
    int left = sequence.end - sequence.first;
    const auto locate = [&](int i) {
      return word_place<word>{reinterpret_cast<word*>(global + (as_index(i) * sequence.global_step)),
                              &detail::at_shared_address<Word>(shared + (i * sequence.shared_step)),
                              ends_singly || i * sequence.stride < left};
    };
    const auto advance = [&](int words) {
      global += as_index(words) * sequence.global_step;
      shared += words * sequence.shared_step;
    };
    KERF_DETAIL_NO_UNROLL
    for (; left > (ends_singly ? (batch - 1) * sequence.stride : 0); left -= batch * sequence.stride) {
      detail::move_words<batch, false>(locate);
      advance(batch);
    }
    if constexpr (ends_singly) {
      KERF_DETAIL_NO_UNROLL
      for (; left > 0; left -= sequence.stride) {
        detail::move_words<1, false>(locate);
        advance(1);
      }
    }
  }

  transfer_plan plan_;
  global_bytes global_;
  int shared_;
  int rows_;
  int cols_;
};

}  // namespace kerf::detail
