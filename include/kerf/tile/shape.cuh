// The size of a staged tile, and where its items are kept in shared memory.
#pragma once

#include <kerf/core/items.cuh>

namespace kerf::detail {

/// The largest power of two of things of `bytes` that fit in `room`, and at least one.
__host__ __device__ constexpr int fitting(size_t bytes, size_t room) { return 1 << bit_length(room / bytes / 2); }

/// A staged tile is a run for each thread, and a run is a few pieces, each of which is loaded or stored at once. All
/// three have a power of two of items. They depend on the types alone, and fix the order in which floats are added.
/// `Between` is the type in which transformed items wait, if they do.
template <class In, class Out, class Between = In>
struct tile_shape {
  static constexpr size_t widest = larger(larger(sizeof(In), sizeof(Out)), sizeof(Between));
  static constexpr int piece = fitting(widest, vector_bytes);

  // On an H100, longer runs of numbers were no faster. Wide items need several in a run, since the scan across the
  // threads costs as much as a dozen of them.
  static constexpr bool is_wide = widest > vector_bytes&& widest <= 160;
  static constexpr size_t wanted_run_bytes = is_wide ? 320 : 128;

  // A piece has room for its input, and later for its output.
  static constexpr size_t word =
      larger(larger(sizeof(word_of<piece * sizeof(In)>), sizeof(word_of<piece * sizeof(Out)>)),
             sizeof(word_of<piece * sizeof(Between)>));
  static constexpr size_t piece_bytes = round_up(piece * widest, word);
  static constexpr int run_pieces = fitting(piece_bytes, wanted_run_bytes);
  static constexpr int run = run_pieces * piece;

  // An odd number of words spreads the threads' runs over the banks.
  static constexpr size_t run_bytes = ((run_pieces * piece_bytes / word) | 1) * word;

  // The device-wide scan has tiles of about 32 KiB. Longer runs get fewer threads.
  static constexpr int most_threads = 256;
  static constexpr size_t wanted_bytes = is_wide ? 40 << 10 : 32 << 10;
  static constexpr int threads = larger(fitting(larger(piece_bytes, wanted_run_bytes), wanted_bytes), int{warp_size});
  static constexpr int size = threads * run;
};

/// Offsets in a staged tile. Items are numbered in visiting order, but a piece is kept in the order of memory.
template <class Shape, bool Reverse>
struct tile_offsets {
  KERF_DETAIL_DEVICE static constexpr int in_piece(int step) { return Reverse ? Shape::piece - 1 - step : step; }

  /// Of the piece that holds `item`.
  KERF_DETAIL_DEVICE static constexpr unsigned of_piece(unsigned item) {
    return (item / Shape::run * unsigned{Shape::run_bytes}) +
           (item % Shape::run / Shape::piece * unsigned{Shape::piece_bytes});
  }

  /// Of `item`, a `T`, within that piece.
  template <class T>
  KERF_DETAIL_DEVICE static unsigned within_piece(unsigned item) {
    return as_index(in_piece(static_cast<int>(item % Shape::piece))) * unsigned{sizeof(T)};
  }

  /// Of the four bytes that are visited from byte `at` on, a multiple of 4, where the items are `T`s.
  template <class T>
  KERF_DETAIL_DEVICE static unsigned of_bytes(unsigned at) {
    constexpr unsigned used = Shape::piece * sizeof(T);
    if constexpr (!Reverse && used == Shape::piece_bytes) {
      constexpr unsigned in_run = Shape::run * sizeof(T);
      return at + (at / in_run * (unsigned{Shape::run_bytes} - in_run));
    }
    return of_piece(at / used * Shape::piece) + (Reverse ? used - 4 - (at % used) : at % used);
  }
};

}  // namespace kerf::detail
