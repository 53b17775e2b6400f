// One pass of a device-wide sort by bin: what it reads, and the counting that comes before its scatter.
//
// A pass is a reduce-then-scan, so no block waits for another. `count_tiles` writes each tile's histogram to a table.
// From that table, each block of the scatter learns how many samples of each digit lie in earlier tiles.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/block/block_rank.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

inline constexpr int count_threads = 256;

/// Where a block of the scatter finds the counts of the other tiles.
enum class count_source {
  tiles,  // it adds up the table's rows itself, which saves a launch if they are few
  chunks  // `scan_chunks` has scanned the totals of chunks. A *chunk* is the neighbouring tiles that one block counts
};

/// The counts of a pass. Each row has `pitch` of them, one for each digit and then zeros.
template <class Position>
struct count_tables {
  count_source source;
  unsigned tiles;
  unsigned tile_size;
  unsigned chunk_tiles;
  unsigned pitch;
  tile_count* of_tiles;  // a row for each tile: the counts from the start of its chunk through the tile
  Position* of_chunks;  // a row for each chunk, and one for all: its counts, and after the scan those of earlier chunks

  [[nodiscard]] __host__ __device__ unsigned chunks() const { return divide_up(tiles, chunk_tiles); }
  [[nodiscard]] KERF_DETAIL_DEVICE tile_count* tile_row(size_t tile) const { return of_tiles + (tile * pitch); }
  [[nodiscard]] KERF_DETAIL_DEVICE Position* chunk_row(size_t chunk) const { return of_chunks + (chunk * pitch); }
};

/// Several passes keep places in their scratch as *marks*, with all bits inverted. The largest mark is then the
/// earliest place, and cleared scratch says that there is no place yet. The mark of a mark is the place again.
template <class Position>
KERF_DETAIL_DEVICE Position mark(Position place) {
  return ~place;
}

/// The samples of a sort. A sample's *key* is its bin, or `bins` if it has none.
template <class Sample, class Binner>
struct sort_input {
  using sample = item_of<Sample>;
  using range = range_of<Sample>;

  /// How several passes store the keys. Narrow samples that are their own bins stay as they are. That moves fewer
  /// bytes, and the later passes need no kernels of their own.
  using stored_key =
      cuda::std::conditional_t<cuda::std::is_same_v<Binner, unchanged> && sizeof(sample) < sizeof(unsigned), Sample,
                               unsigned>;

  pointer_to<Sample> samples;
  size_t size;
  unsigned bins;
  Binner binner;

  KERF_DETAIL_DEVICE unsigned key_of(const sample& x) {
    return detail::bin_or_none(detail::bin_index(binner(x)), bins);
  }
};

/// A pass sorts by a *digit* of the keys, which is below `radix`. In a sort of one pass, the digit is the whole key.
/// The later passes read the keys that the pass before them wrote.
template <class Input, class Position>
struct sort_pass : Input {
  using position = Position;

  count_tables<Position> tables;
  unsigned radix;
  int shift = 0;
  unsigned mask = ~0U;
  const Position* indices = nullptr;   // of the samples in the caller's input; null in the first pass
  const Position* end_mark = nullptr;  // the `mark` of how many samples the first pass kept; null in that pass

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned digit_of_kept(unsigned key) const { return (key >> shift) & mask; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned digit_of(unsigned key) const {
    return key < this->bins ? digit_of_kept(key) : radix;
  }

  /// The samples from the start of a tile to the end of the input.
  [[nodiscard]] KERF_DETAIL_DEVICE typename Input::range from_tile(size_t tile) const {
    const size_t end = end_mark == nullptr ? this->size : smaller<size_t>(detail::mark(*end_mark), this->size);
    const size_t first = smaller(tile * tables.tile_size, end);
    return {this->samples + first, end - first};
  }
};

/// Adds the table's rows of all other tiles to `sides`: those of earlier tiles to its first `pitch` bins, and those of
/// later tiles to the rest. A task is one vector of columns, on one side, in one slice of the rows.
template <class Position>
KERF_DETAIL_DEVICE void add_other_rows(const count_tables<Position>& tables, const block_histogram<Position>& sides) {
  constexpr int width = vector_bytes / sizeof(tile_count);
  constexpr unsigned most_slices = 8;  // threads that add to one bin wait for each other
  const unsigned columns = tables.pitch / width;
  const unsigned slices = smaller(divide_up(blockDim.x, 2 * columns), most_slices);
  KERF_DETAIL_NO_UNROLL
  for (unsigned task = threadIdx.x; task < 2 * slices * columns; task += blockDim.x) {
    const unsigned first = task % columns * width;
    const unsigned side = task / columns % 2;
    const unsigned start = side == 0 ? 0 : blockIdx.x + 1;
    const unsigned end = side == 0 ? blockIdx.x : tables.tiles;
    unsigned sums[width] = {};
    const auto load = [&](unsigned tile) { return detail::load_packed<width>(tables.tile_row(start + tile) + first); };
    auto add = [&](const packed_items<tile_count, width>& loaded) {
      const auto counts = loaded.unpacked();
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) sums[i] += counts[i];
    };
    detail::read_ahead<loads_in_flight>(row_readers{task / columns / 2, slices}, end - start, load, add);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < width; ++i) sides.add((side * tables.pitch) + first + as_index(i), sums[i]);
  }
}

/// `others` has two rows of `pitch`. Sets row 0 to each digit's count in earlier tiles. Row 1 gets the count in later
/// tiles, or with chunks in all tiles. Collective; they can be read after the next barrier.
template <bool AlwaysChunks, class Pass, class Position>
KERF_DETAIL_DEVICE void count_other_tiles(Pass& pass, span<Position> others) {
  const count_tables<Position>& tables = pass.tables;
  if (AlwaysChunks || tables.source == count_source::chunks) {
    const unsigned chunk = blockIdx.x / tables.chunk_tiles;
    const bool starts_chunk = chunk * tables.chunk_tiles == blockIdx.x;
    // If this is unrolled, the samples whose loads are in flight do not fit in registers.
    KERF_DETAIL_NO_UNROLL
    for (unsigned digit = threadIdx.x; digit < pass.radix; digit += blockDim.x) {
      const Position before = tables.chunk_row(chunk)[digit];
      const Position in_chunk = starts_chunk ? 0 : tables.tile_row(blockIdx.x - 1)[digit];
      others[tables.pitch + digit] = tables.chunk_row(tables.chunks())[digit];
      others[digit] = before + in_chunk;
    }
    return;
  }
  detail::add_other_rows(tables, block_histogram<Position>(others, synced));
}

namespace {

/// A block for each chunk counts its tiles. The histogram is not cleared between them, so its counts are cumulative.
/// All blocks, of which there may be more than chunks, also zero `to_clear`. A sort of several passes then needs no
/// launch to clear its scratch.
template <class Pass>
__global__ __launch_bounds__(count_threads) void count_tiles(Pass pass, span<uint4> to_clear) {
  await_previous_kernel();
  assume_flat_block();
  const size_t all_threads = size_t{gridDim.x} * count_threads;
  KERF_DETAIL_NO_UNROLL
  for (size_t i = (size_t{blockIdx.x} * count_threads) + threadIdx.x; i < to_clear.size(); i += all_threads)
    to_clear[i] = {};
  const auto& tables = pass.tables;
  const block_histogram histogram(kerf::array<unsigned>(pass.radix).carve(), synced);
  const auto digit_of = [&](const typename Pass::sample& x) { return pass.digit_of(pass.key_of(x)); };
  const unsigned end = smaller((blockIdx.x + 1) * tables.chunk_tiles, tables.tiles);
  KERF_DETAIL_NO_UNROLL
  for (unsigned tile = blockIdx.x * tables.chunk_tiles; tile < end; ++tile) {
    const auto in = pass.from_tile(tile);
    histogram.add_range(in.first(smaller<size_t>(in.size(), tables.tile_size)), digit_of);
    for (unsigned digit = threadIdx.x; digit < tables.pitch; digit += count_threads) {
      const unsigned total = histogram.total(digit);
      tables.tile_row(tile)[digit] = static_cast<tile_count>(total);
      if (tile + 1 == end && tables.source == count_source::chunks) tables.chunk_row(blockIdx.x)[digit] = total;
    }
  }
}

/// A block for each digit scans its column of the chunks' counts.
template <class Position>
__global__ __launch_bounds__(count_threads) void scan_chunks(count_tables<Position> tables) {
  await_previous_kernel();
  constexpr unsigned thread_items = 8;
  const block_scan scan(kerf::object<scan_storage<Position, count_threads>>().carve(), synced);
  Position total = 0;
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = 0; first < tables.chunks(); first += thread_items * count_threads) {
    const unsigned own = first + (threadIdx.x * thread_items);
    Position counts[thread_items];
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < thread_items; ++i) {
      counts[i] = own + i < tables.chunks() ? tables.chunk_row(own + i)[blockIdx.x] : 0;
    }
    total = scan.exclusive(counts, kerf::init(total));
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < thread_items; ++i) {
      if (own + i < tables.chunks()) tables.chunk_row(own + i)[blockIdx.x] = counts[i];
    }
  }
  if (threadIdx.x == 0) tables.chunk_row(tables.chunks())[blockIdx.x] = total;
}

}  // namespace
}  // namespace kerf::detail
