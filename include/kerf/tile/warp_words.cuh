// Which words each lane of a warp moves, for its threads' runs of a staged tile. Whatever the address, the width and
// the size of an item, neighbouring lanes move neighbouring words, and nothing outside the rows is touched.
#pragma once

#include <kerf/core/divisor.cuh>
#include <kerf/tile/mover.cuh>
#include <kerf/tile/shape.cuh>

namespace kerf::detail {

/// The warp's part is `rows` rows of `cols` items, which are `1 << shift` items apart in the tile at `storage`.
template <class Shape, bool Reverse, bool OneRow>
struct warp_words {
  byte* storage;
  unsigned lane;
  unsigned rows;
  unsigned cols;
  int shift;

  /// Loads the items if they are const, and otherwise stores them. `first` is the one that is visited first.
  template <class T>
  KERF_DETAIL_DEVICE void move(T* first, size_t row_stride, size_t col_stride) const {
    using word = word_of<alignof(T)>;
    using vector_word = word_of<vector_size * sizeof(T)>;
    if constexpr (sizeof(vector_word) > sizeof(word)) {
      T* lowest = first - offsets::in_vector(0);
      if (col_stride == 1 && cols % vector_size == 0 && (OneRow || rows == 1 || row_stride % vector_size == 0) &&
          detail::aligned_for_words<T, vector_size>(lowest)) {
        return move_units<vector_size, vector_word>(lowest, row_stride, 1, cols / vector_size, 0);
      }
    }
    if constexpr (!OneRow) {
      // Addresses within one row take a third of the instructions. But narrow items wait for each row's loads.
      if (1 << shift >= (sizeof(word) >= 4 ? 4 : 8) * Shape::run) {
        KERF_DETAIL_NO_UNROLL
        for (unsigned row = 0; row < rows; ++row) {
          const warp_words<Shape, Reverse, true> of_row = {storage + offsets::of_vector(row << shift), lane, 1, cols,
                                                           0};
          of_row.move_unaligned(first + (row * row_stride), 0, col_stride);
        }
        return;
      }
    }
    move_unaligned(first, row_stride, col_stride);
  }

  /// The same without whole vectors.
  template <class T>
  KERF_DETAIL_DEVICE void move_unaligned(T* first, size_t row_stride, size_t col_stride) const {
    using word = word_of<alignof(T)>;
    unsigned skipped = 0;
    if constexpr (sizeof(word) < 4 && sizeof(word_of<vector_size * sizeof(T)>) >= 4) {
      if (col_stride == 1 && cols * sizeof(T) >= least_shifted_bytes) {
        const unsigned words = (cols * unsigned{sizeof(T)} / 4) - 1;
        move_shifted(first, row_stride, words);
        skipped = larger<unsigned>(4 * words / sizeof(T), edge_items<T>) - edge_items<T>;
        __syncwarp();  // a word and an item at the edge may share bytes
      }
    }
    if constexpr (OneRow && !Reverse && sizeof(word) >= 4 && sizeof(T) > sizeof(word) &&
                  Shape::slot_bytes == vector_size * sizeof(T)) {
      if (col_stride == 1) return move_as_words(first);
    }
    move_units<1, word>(first, row_stride, col_stride, cols - skipped, skipped);
  }

 private:
  using offsets = tile_offsets<Shape, Reverse>;
  static constexpr unsigned vector_size = Shape::vector_size;

  /// Up to eleven bytes of a row are moved singly anyway, so a shorter one gains nothing from shifted words.
  static constexpr unsigned least_shifted_bytes = 24;

  /// The items that cover a row's first four bytes.
  template <class T>
  static constexpr unsigned edge_items = divide_up<unsigned>(4, sizeof(T));

  /// Splits a number into a row and a place in it, for rows of `width`. Their product is under 2^31.
  struct row_splitter {
    unsigned width;
    small_divisor divisor = small_divisor(OneRow ? 1 : static_cast<int>(width));

    [[nodiscard]] KERF_DETAIL_DEVICE unsigned row(unsigned i) const {
      return OneRow ? 0 : as_index(divisor.quotient(static_cast<int>(i)));
    }
    [[nodiscard]] KERF_DETAIL_DEVICE unsigned col(unsigned i) const { return i - (row(i) * width); }
  };

  KERF_DETAIL_DEVICE static ptrdiff_t onward(size_t distance) {
    return Reverse ? -static_cast<ptrdiff_t>(distance) : static_cast<ptrdiff_t>(distance);
  }

  /// The words that a lane has in flight at once, of at most `turns`. Rows of wide items often have only a few.
  KERF_DETAIL_DEVICE static constexpr unsigned batch(unsigned turns) {
    return turns > 8 && Shape::widest > 4 ? 4 : smaller(turns, 8U);
  }

  /// Calls `f(own)` for each batch of `count` words. This lane's words in it are `own + ahead`, where `ahead` is a
  /// multiple of 32. An address that is linear in `ahead` then costs no instruction.
  template <unsigned Turns, class Function>
  KERF_DETAIL_DEVICE void in_batches(unsigned count, Function f) const {
    KERF_DETAIL_NO_UNROLL
    for (unsigned done = 0; done < Turns && done * warp_size < count; done += batch(Turns)) {
      f(lane + (done * warp_size));
    }
  }

  /// Moves `count` words, which are at `global(own, ahead)` and `kept(own, ahead)`.
  template <unsigned Turns, class Word, class Global, class Kept>
  KERF_DETAIL_DEVICE void move_each(unsigned count, Global global, Kept kept) const {
    in_batches<Turns>(count, [&](unsigned own) {
      detail::move_words<batch(Turns), true>([&](int i) {
        const unsigned ahead = as_index(i) * warp_size;
        return word_place<Word>{global(own, ahead), kept(own, ahead), own + ahead < count};
      });
    });
  }

  /// Moves `units` units of `Count` items in each row. After the edge of a row, `skipped` items are left out.
  template <unsigned Count, class Word, class T>
  KERF_DETAIL_DEVICE void move_units(T* first, size_t row_stride, size_t col_stride, unsigned units,
                                     unsigned skipped) const {
    using global_word = const_as<T, Word>;
    constexpr unsigned words = Count * sizeof(T) / sizeof(Word);  // of a unit
    constexpr unsigned turns = Shape::run / Count * words;
    constexpr bool is_linear = OneRow && words == 1 && (Count > 1 || sizeof(Word) >= 4);
    const row_splitter split = {units};
    const auto col_of = [&](unsigned i) {
      const unsigned col = split.col(i / words) * Count;
      return col >= edge_items<T> ? col + skipped : col;
    };
    const auto global = [&](unsigned own, unsigned ahead) {
      const unsigned i = own + ahead;
      const size_t col = is_linear ? size_t{own * Count} + (ahead * Count) : col_of(i);
      return reinterpret_cast<global_word*>(first + (split.row(i / words) * row_stride) + onward(col * col_stride)) +
             (i % words);
    };
    const auto kept = [&](unsigned own, unsigned ahead) {
      const unsigned i = own + ahead;
      const unsigned item = is_linear ? own * Count : (split.row(i / words) << shift) + col_of(i);
      byte* unit = storage + offsets::of_vector(item) + (Count == 1 ? offsets::template within_vector<T>(item) : 0);
      return reinterpret_cast<Word*>(unit + (is_linear ? offsets::of_vector(ahead * Count) : 0)) + (i % words);
    };
    move_each<turns, global_word>(rows * units * words, global, kept);
  }

  /// Moves one row of structs whose words have the same order in both memories, so only the runs' padding counts.
  template <class T>
  KERF_DETAIL_DEVICE void move_as_words(T* first) const {
    using word = word_of<alignof(T)>;
    using global_word = const_as<T, word>;
    constexpr unsigned in_item = sizeof(T) / sizeof(word);
    constexpr unsigned in_run = Shape::run * in_item;
    const auto global = [&](unsigned own, unsigned ahead) {
      return reinterpret_cast<global_word*>(first) + own + ahead;
    };
    const auto kept = [&](unsigned own, unsigned ahead) {
      const unsigned moved = offsets::template of_run<Shape::unpadded_run_bytes>((own + ahead) / in_run);
      return reinterpret_cast<word*>(storage + static_cast<int>((own * unsigned{sizeof(word)}) + moved)) + ahead;
    };
    move_each<in_run, global_word>(cols * in_item, global, kept);
  }

  /// Moves narrow items four bytes at a time. Each aligned word is cut from two aligned words of the other memory;
  /// after a load, that is done in place. It covers at least the bytes of a row from 4 up to `4 * words`.
  template <class T>
  KERF_DETAIL_DEVICE void move_shifted(T* first, size_t row_stride, unsigned words) const {
    constexpr bool loads = cuda::std::is_const_v<T>;
    using global_byte = const_as<T, byte>;
    using global_word = const_as<T, unsigned>;
    constexpr unsigned turns = Shape::run * sizeof(T) / 4;
    constexpr bool is_linear = OneRow && warp_size % turns == 0;
    const row_splitter split = {words};
    const auto start_of_row = [&](unsigned i) {
      return reinterpret_cast<global_byte*>(first + (split.row(i) * row_stride)) + (Reverse ? int{sizeof(T)} - 4 : 0);
    };
    // The bytes between a row's start and an aligned word: the one before it for a load, and otherwise the next.
    const auto offset = [&](unsigned i) -> unsigned {
      return loads == Reverse ? padding_to(start_of_row(i), 4) : static_cast<unsigned>(address_of(start_of_row(i)) % 4);
    };
    const auto global = [&](unsigned own, unsigned ahead) {
      const unsigned i = own + ahead;
      return reinterpret_cast<global_word*>(start_of_row(i) + onward(loads ? 4 - offset(i) : offset(i))) +
             onward(OneRow ? size_t{own} + ahead : split.col(i));
    };
    const auto kept = [&](unsigned own, unsigned ahead, unsigned further) {
      // The offset is split into two terms, which saves instructions. That would be wrong where `further` takes the
      // last lanes past a batch, or past eight runs.
      constexpr unsigned period = smaller(batch(turns) * warp_size, lanes_in_bank_row * turns);
      const bool splits = is_linear && (!Shape::can_share_padding || further == 0 || (ahead + warp_size) % period != 0);
      const unsigned i = splits ? own : own + ahead;
      const unsigned at = ((split.row(i) << shift) * unsigned{sizeof(T)}) + (4 * (split.col(i) + further));
      return reinterpret_cast<unsigned*>(storage + offsets::template of_bytes<T>(at) +
                                         (splits ? offsets::of_vector(4 * ahead / unsigned{sizeof(T)}) : 0));
    };
    const auto cut = [&](unsigned own, unsigned ahead, unsigned further) {
      const unsigned earlier = *kept(own, ahead, further);
      const unsigned later = *kept(own, ahead, further + 1);
      const unsigned bits = 8 * offset(own + ahead);
      return Reverse ? __funnelshift_l(later, earlier, bits) : __funnelshift_r(earlier, later, bits);
    };
    const unsigned count = rows * words;
    if constexpr (loads) {
      const auto second_on = [&](unsigned own, unsigned ahead) { return kept(own, ahead, 1); };
      move_each<turns, global_word>(count, global, second_on);
      await_copies();
      __syncwarp();  // a word is cut from those of two lanes
      in_batches<turns>(count, [&](unsigned own) {
        unsigned shifted[batch(turns)];
        KERF_DETAIL_UNROLL
        for (unsigned i = 0, ahead = 0; i < batch(turns); ++i, ahead += warp_size) {
          shifted[i] = own + ahead < count && split.col(own + ahead) + 1 < words ? cut(own, ahead, 1) : 0;
        }
        __syncwarp();  // all lanes have read the words that are overwritten
        KERF_DETAIL_UNROLL
        for (unsigned i = 0, ahead = 0; i < batch(turns); ++i, ahead += warp_size) {
          if (own + ahead < count) *second_on(own, ahead) = shifted[i];
        }
      });
    } else {
      in_batches<turns>(count, [&](unsigned own) {
        KERF_DETAIL_UNROLL
        for (unsigned ahead = 0; ahead < batch(turns) * warp_size; ahead += warp_size) {
          if (own + ahead < count) detail::store_streaming(global(own, ahead), cut(own, ahead, 0));
        }
      });
    }
  }
};

}  // namespace kerf::detail
