// Writes a tile that has been sorted in shared memory to its runs in the output.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/sort/device_pass.cuh>

namespace kerf::detail {

/// What a pass writes besides indices when there are several passes. Each may be null.
template <class Position>
struct key_outputs {
  unsigned* keys;
  Position* kept;    // the number of samples that are in some bin
  Position* starts;  // of each bin, lowered to the place of its first sample
};

/// A sample's *source* is its index in the tile. In a sort of one pass, `words` has each sample's digit and source, in
/// sorted order. With several passes, `sources` has that order, and `words` has the keys as they came, and later their
/// indices. That takes six bytes for a sample and not eight, so the tiles can be larger.
template <int Count, class Position>
struct sorted_tile {
  unsigned* words;
  const tile_count* sources;
  const Position* shifts;  // for each digit, from a place in the tile to one in the output
  lane_place place;
  Position first;
  int length;
  int kept;

  template <class Runs>
  KERF_DETAIL_DEVICE void write(const Runs& out) const {
    const auto write_one = [&](int at) {
      const unsigned word = words[at];
      out.set(out.within(shifts[half_word(word, 1)] + detail::as_index(at)), first + half_word(word, 0));
    };
    if (warp_end() <= kept) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) write_one(own(i));
    } else {
      KERF_DETAIL_NO_UNROLL
      for (int at = own(0); at < smaller(warp_end(), kept); at += warp_size) write_one(at);
    }
  }

  /// Collective.
  template <class Pass, class Runs>
  KERF_DETAIL_DEVICE void write_keyed(const Pass& pass, const Runs& out, key_outputs<Position> also) const {
    const int left = kept - own(0);
    const auto is_kept = [&](int i) { return i * warp_size < left; };
    Position places[Count];
    const auto find_places = [&](auto visit) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) {
        const unsigned key = key_at(own(i));
        places[i] = out.within(shifts[pass.digit_of_kept(key)] + detail::as_index(own(i)));
        visit(i, key);
      }
    };
    const auto write_indices = [&](auto index_of) {
      keep_memory_order();  // or the sources stay in registers
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) {
        const Position index = index_of(sources[own(i)]);
        if (is_kept(i)) out.set(places[i], index);
      }
    };

    if (also.starts == nullptr) {
      find_places([&](int i, unsigned key) {
        if (is_kept(i)) also.keys[places[i]] = key;
      });
    } else {
      // The last lane hands its key of the turn before to the first.
      unsigned earlier = place.warp == 0 ? ~0U : key_at(warp_end() - (Count * warp_size) - 1);
      find_places([&](int i, unsigned key) {
        const unsigned before = __shfl_sync(all_lanes, place.lane == warp_size - 1 ? earlier : key,
                                            (place.lane + warp_size - 1) % warp_size);
        earlier = key;
        if (is_kept(i) && also.keys != nullptr) also.keys[places[i]] = key;
        if (seldom(key != before && is_kept(i))) atomicMin(also.starts + key, places[i]);
      });
    }
    if (pass.indices == nullptr) return write_indices([&](unsigned source) { return first + source; });
    __syncthreads();  // the keys have been read
    load_indices(pass.indices + first);
    write_indices([&](unsigned source) { return reinterpret_cast<const Position*>(words)[source]; });
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE int own(int i) const { return place.striped_index<Count>(i); }
  [[nodiscard]] KERF_DETAIL_DEVICE int warp_end() const { return (place.warp + 1) * warp_size * Count; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned key_at(int at) const { return words[sources[at]]; }

  /// Replaces the keys with `indices`, which are aligned for vectors. A barrier on return.
  KERF_DETAIL_DEVICE void load_indices(const Position* indices) const {
    constexpr int width = vector_bytes / sizeof(Position);
    auto* to = reinterpret_cast<Position*>(words);
    KERF_DETAIL_NO_UNROLL
    for (int at = thread_rank() * width; at + width <= length; at += block_size() * width) {
      if constexpr (copies_in_background<word_of<sizeof(Position) * width>>) {
        detail::start_copy(reinterpret_cast<uint4*>(to + at), reinterpret_cast<const uint4*>(indices + at));
      } else {
        detail::store_words(to + at, detail::load_words<Position, width>(indices + at));
      }
    }
    if (const int at = (length & -width) + thread_rank(); at < length) to[at] = indices[at];
    await_copies();
    __syncthreads();
  }
};

}  // namespace kerf::detail
