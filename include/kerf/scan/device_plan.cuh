// The tuning of the device-wide scan, as pure functions of sizes and device facts. None of it changes a result.
#pragma once

#include <kerf/scan/device_job.cuh>
#include <kerf/tile/rectangle.cuh>

namespace kerf::detail {

/// The largest cluster that needs no opting in.
inline constexpr unsigned most_tiles_in_cluster = 8;

/// Whether a row of a few tiles should get a cluster, rather than one block. 512 rows keep an H100 busy. With two tiles
/// in a row, one block is then faster, because a cluster's second block often has little to do.
constexpr bool prefers_cluster(size_t rows, unsigned tiles_in_row) { return tiles_in_row > 2 || rows < 512; }

/// The prefetch distance is the size of L2 divided by these. On an H100, with 50 MiB, rows were equally fast from 0.5
/// to 3 MiB, and lines from further ahead were evicted. Segments were fastest with 1 MiB, and columns with 6 MiB.
inline constexpr size_t row_distance_divisor = 25;
inline constexpr size_t segment_distance_divisor = 50;
inline constexpr size_t column_distance_divisor = 8;

/// How many of a grid's `tiles` fit in one `divisor`-th of L2.
constexpr unsigned tiles_in_l2(size_t tiles, size_t tile_bytes, size_t l2_bytes, size_t divisor) {
  return static_cast<unsigned>(smaller(l2_bytes / divisor / tile_bytes, tiles));
}

/// The grid of `scan_long_rows`. Tiles are numbered row after row.
struct row_grid {
  unsigned tiles_in_row;
  unsigned distance;  // each block prefetches the tile that is this far ahead
};

/// Whether blocks prefetch later tiles. Up to this many, all or most blocks are resident at once on an H100, and each
/// prefetches its own tile.
constexpr bool prefetches_ahead(size_t tiles) { return tiles > 1024; }

/// The grids of `prepare_segments` and `scan_segments`.
struct segment_grid {
  unsigned tiles;
  unsigned distance;    // each block of the scan prefetches the tile that is this far ahead
  unsigned prefetched;  // the tiles that are prefetched before the scan starts
  unsigned preparing_blocks;
};

/// `tile_bytes` includes a tile's keys. `offsets` is the number of segments that offsets give, and 0 for keys.
constexpr segment_grid plan_segments(size_t tiles, size_t tile_bytes, size_t offsets, unsigned threads,
                                     size_t l2_bytes) {
  constexpr size_t most_preparing_blocks = 2048;
  constexpr size_t first_prefetch_divisor = 4;  // on an H100, that much arrives in the time that a launch takes
  const unsigned prefetched = tiles_in_l2(tiles, tile_bytes, l2_bytes, first_prefetch_divisor);
  const size_t blocks = smaller(divide_up<size_t>(larger(tiles + 1, offsets), threads), most_preparing_blocks);
  return {static_cast<unsigned>(tiles), tiles_in_l2(tiles, tile_bytes, l2_bytes, segment_distance_divisor), prefetched,
          larger(static_cast<unsigned>(blocks), prefetched)};
}

/// The grid of `scan_long_columns`.
struct column_grid {
  unsigned blocks;
  unsigned threads;
  int shift;              // a block takes `1 << shift` items of each of its columns
  unsigned tiles_across;  // the blocks that lie side by side
  unsigned distance;      // each block prefetches for the block that is this far ahead
};

/// The shared memory of that kernel: the tile, with padding after each column, and the number of the tile.
template <class Job>
__host__ __device__ constexpr auto column_layout(unsigned threads) {
  return kerf::layout(Job::staging_by_block(threads, threads / warp_size), kerf::object<unsigned>());
}

/// A block has a warp for each of its 8, 16 or 32 columns. `shared_bytes` is the most that a block can have.
template <class Job>
unsigned column_threads(const Job& job, size_t shared_bytes) {
  constexpr unsigned for_16_columns = 16 * warp_size;
  constexpr size_t least_columns_for_32 = 128;
  const size_t columns = job.in.rows;
  const auto fit = [&](size_t blocks, unsigned threads) {
    return blocks * detail::column_layout<Job>(threads).bytes() <= shared_bytes;
  };
  // A sector that two blocks each write a part of must also be read from memory. Wider tiles split fewer sectors.
  const size_t edges = address_of(job.out.data) | ((job.out.col_stride | 16) * sizeof(*job.out.data));
  if (columns >= least_columns_for_32 && edges % sector_bytes != 0 && fit(1, max_block_size)) return max_block_size;
  // On an H100, wide images were faster with two blocks of 16 columns on a multiprocessor than with three smaller ones.
  return columns > Job::shape::threads / warp_size && fit(2, for_16_columns) ? for_16_columns : Job::shape::threads;
}

template <class Job>
column_grid plan_columns(const Job& job, size_t shared_bytes, size_t l2_bytes) {
  const unsigned threads = detail::column_threads(job, shared_bytes);
  const unsigned tile_size = threads * Job::shape::run;
  const int column_bits = smaller(detail::bit_length(job.in.rows - 1), detail::bit_length((threads / warp_size) - 1));
  const int shift = detail::bit_length(tile_size - 1) - column_bits;
  const size_t tiles_across = divide_up(job.in.rows, size_t{1} << column_bits);
  const size_t blocks = tiles_across * divide_up(job.in.cols, size_t{1} << shift);
  const size_t distance = l2_bytes / column_distance_divisor / (tile_size * Job::shape::widest);
  return {detail::saturated_count(blocks), threads, shift, static_cast<unsigned>(tiles_across),
          static_cast<unsigned>(distance)};
}

}  // namespace kerf::detail
