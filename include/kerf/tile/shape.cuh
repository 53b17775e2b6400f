// The size of a staged tile, and where its items are kept in shared memory.
#pragma once

#include <kerf/core/items.cuh>

namespace kerf::detail {

/// How many items of `bytes` fit in `room`, rounded down to a power of two. It is at least 1.
__host__ __device__ constexpr int fitting(size_t bytes, size_t room) { return 1 << bit_length(room / bytes / 2); }

/// The lanes whose vectors fill a row of banks.
inline constexpr unsigned lanes_in_bank_row = bank_row_bytes / vector_bytes;
inline constexpr unsigned runs_in_set = warp_size / lanes_in_bank_row;

/// A staged tile has a run of neighbouring items for each thread. A run is a few vectors, each moved at once. A tile, a
/// run and a vector each have a power of two of items. They depend on the types alone, and fix the order in which
/// floats are added. `Between` is the type in which transformed items wait, if they do.
template <class In, class Out, class Between = In>
struct tile_shape {
  static constexpr size_t widest = larger(larger(sizeof(In), sizeof(Out)), sizeof(Between));
  static constexpr int vector_size = fitting(widest, vector_bytes);

  // On an H100, longer runs of numbers were no faster. Wide items need several in a run, since the scan across the
  // threads costs as much as a dozen of them.
  static constexpr bool is_wide = widest > vector_bytes&& widest <= 160;
  static constexpr size_t wanted_run_bytes = is_wide ? 320 : 128;

  // A vector's slot in shared memory has room for its input, and later for its output.
  static constexpr size_t word =
      larger(larger(sizeof(word_of<vector_size * sizeof(In)>), sizeof(word_of<vector_size * sizeof(Out)>)),
             sizeof(word_of<vector_size * sizeof(Between)>));
  static constexpr size_t slot_bytes = round_up(vector_size * widest, word);
  static constexpr int run_vectors = fitting(slot_bytes, wanted_run_bytes);
  static constexpr int run = run_vectors * vector_size;

  // An odd number of words spreads the threads' runs over the banks.
  static constexpr size_t run_bytes = ((run_vectors * slot_bytes / word) | 1) * word;

  // Runs of whole rows of banks can share that padding: see `tile_offsets`. With it, six tiles of 256 threads fit in an
  // H100's multiprocessor, each beside a scan_storage. One-byte items keep a word in each run: their scan_storage is
  // small, and their moves are limited by instructions. `thread_bytes` is a thread's share of a warp's part of the
  // tile.
  static constexpr size_t unpadded_run_bytes = run_vectors * slot_bytes;
  static constexpr bool can_share_padding =
      unpadded_run_bytes % bank_row_bytes == 0 && word == vector_bytes && widest != 1;
  static constexpr size_t thread_bytes = can_share_padding ? unpadded_run_bytes + (word / runs_in_set) : run_bytes;

  // The device-wide scan has tiles of about 32 KiB. Longer runs get fewer threads.
  static constexpr int most_threads = 256;
  static constexpr size_t wanted_bytes = is_wide ? 40 << 10 : 32 << 10;
  static constexpr int threads = larger(fitting(larger(slot_bytes, wanted_run_bytes), wanted_bytes), int{warp_size});
  static constexpr int size = threads * run;
};

/// Offsets in a staged tile. Items are numbered in visiting order, but a vector is kept in the order of memory.
///
/// A run is padded to an odd number of words, unless runs share their padding. Only eight neighbouring lanes access
/// their vectors at once, so only those need different banks. A warp's runs then lie in eight sets, each followed by a
/// word:
///
///   runs 0 8 16 24, padding, runs 1 9 17 25, padding, ... runs 7 15 23 31, padding
///
/// With `SharesPadding`, offsets are only for one warp's part. The offset of a sum of two numbers is the sum of their
/// offsets if adding them carries no bit.
template <class Shape, bool Reverse, bool SharesPadding = Shape::can_share_padding>
struct tile_offsets {
  KERF_DETAIL_DEVICE static constexpr int in_vector(int step) { return Reverse ? Shape::vector_size - 1 - step : step; }

  /// Byte offset of a run, less what it would be if each earlier one took `Bytes`. The unsigned result may wrap.
  template <unsigned Bytes = 0>
  KERF_DETAIL_DEVICE static constexpr unsigned of_run(unsigned run) {
    if constexpr (SharesPadding) {
      constexpr unsigned set_bytes = runs_in_set * Shape::thread_bytes;
      constexpr unsigned back = (lanes_in_bank_row * set_bytes) - Shape::unpadded_run_bytes;
      return (run * (set_bytes - Bytes)) - (run / lanes_in_bank_row * back);
    } else {
      return run * (unsigned{Shape::run_bytes} - Bytes);
    }
  }

  /// Byte offset of the vector that holds `item`.
  KERF_DETAIL_DEVICE static constexpr unsigned of_vector(unsigned item) {
    return of_run(item / Shape::run) + (item % Shape::run / Shape::vector_size * unsigned{Shape::slot_bytes});
  }

  /// Byte offset of `item`, a `T`, within that vector.
  template <class T>
  KERF_DETAIL_DEVICE static unsigned within_vector(unsigned item) {
    return as_index(in_vector(static_cast<int>(item % Shape::vector_size))) * unsigned{sizeof(T)};
  }

  /// Byte offset of the word that is visited from byte `at` on, in a tile of `T`s. `at` is a multiple of 4.
  template <class T>
  KERF_DETAIL_DEVICE static unsigned of_bytes(unsigned at) {
    constexpr unsigned used = Shape::vector_size * sizeof(T);
    if constexpr (!Reverse && used == Shape::slot_bytes) {
      constexpr unsigned in_run = Shape::run * sizeof(T);
      return at + of_run<in_run>(at / in_run);
    }
    return of_vector(at / used * Shape::vector_size) + (Reverse ? used - 4 - (at % used) : at % used);
  }
};

}  // namespace kerf::detail
