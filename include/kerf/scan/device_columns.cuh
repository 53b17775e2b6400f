// Scans down the long columns of an image. The call sees them as rows whose first items are neighbours in memory.
//
// A block takes a tile of up to 32 neighbouring columns, so that it reads whole sectors. It then has room for only one
// *warp tile* of each column: the items that one warp of `scan_long_rows` would take. So each warp posts its total, and
// combines the totals of the others in the order that a block of that kernel would. The results have the same bits.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/scan/device_kernels.cuh>

namespace kerf::detail {

/// Starts to bring `height` rows of `width` items into L2, as far as the input has them. Collective.
template <class Job>
KERF_DETAIL_DEVICE void prefetch_rectangle(const Job& job, size_t top, size_t height, size_t left, size_t width) {
  if (is_from_generator<typename Job::in_type> || top >= job.in.rows || left >= job.in.cols) return;
  height = smaller(height, job.in.rows - top);
  width = smaller(width, job.in.cols - left);
  auto part = job.in.from(top, Job::reversed ? job.in.cols - left - width : left).corner(height, width);
  if (detail::is_column_major(job.in)) part = part.transposed();
  if (part.contiguous()) part = part.as_one_row();
  if (part.col_stride != 1) return;
  // A row gets a thread for each of its cache lines, rounded up to a power of two, and at most the block.
  const auto cols = static_cast<unsigned>(part.cols);
  const unsigned lines = divide_up<unsigned>(cols * sizeof(typename Job::in_type), line_bytes);
  const int bits = detail::bit_length(smaller(lines, blockDim.x) - 1);
  for (unsigned row = threadIdx.x >> bits; row < part.rows; row += blockDim.x >> bits) {
    detail::prefetch_items(span(&part(row, 0), cols), 0, cols, threadIdx.x & ((1U << bits) - 1), 1U << bits);
  }
}

/// The look-back of such a scan. In `look_back`, each warp of a block combines the totals of a *batch* of 32 tiles.
/// Here there is one warp, so it does that only for the last batch, and reads the posted totals of the earlier batches.
///
/// Its scratch is that of `look_back`, a status for each batch, and one for each warp tile but the last of a row.
template <class T>
struct column_carry {
  // The warp tiles in a tile, and also the batches in a look-back.
  static constexpr unsigned in_tile = look_back_reach<T> / warp_size;
  static_assert(look_back<T>::spacing == warp_size);

  look_back<T> of_tiles;
  unsigned tiles_in_row;
  size_t posted_in_row;  // the warp tiles of a row that post a total

  [[nodiscard]] size_t bytes() const {
    const size_t warp_tiles = of_tiles.tiles / tiles_in_row * posted_in_row;
    return look_back<T>::bytes(of_tiles.tiles) + ((batches() + warp_tiles) * sizeof(tile_status<T>));
  }

  /// Posts the total of a warp tile, and gives its prefix within its tile. `carry` comes in as the row's start, and is
  /// set to the prefix of that tile. Collective for a warp.
  template <class Op>
  KERF_DETAIL_DEVICE maybe<T> prefix_of_warp_tile(unsigned lane, size_t row, size_t warp_tile, const T& total,
                                                  maybe<T>& carry, Op& op) const {
    const auto in_row = static_cast<unsigned>(warp_tile / in_tile);
    const auto place = static_cast<unsigned>(warp_tile % in_tile);
    const auto tile = static_cast<unsigned>(row * tiles_in_row) + in_row;
    tile_status<T>* warp_tiles = &batch_before(0) + batches() + (row * posted_in_row) + (warp_tile - place);
    if (lane == 0 && warp_tile < posted_in_row) warp_tiles[place].post(total);

    // The tile's prefix is a posted prefix, the whole batches from tile `first` on, and the tiles from `recent` on.
    // Each lane starts all its reads before it waits for any.
    const unsigned skipped = look_back<T>::skipped_before(in_row);
    const unsigned first = tile - in_row + skipped;
    const unsigned whole_batches = (larger(tile - first, 1U) - 1) / warp_size;
    const unsigned recent = first + (whole_batches * warp_size);
    const tile_status<T>* prefix = skipped > 0 && lane == in_tile ? &of_tiles.posted_prefix(first) : nullptr;
    pending_status<T> of_warp_tile(lane < place ? warp_tiles + lane : nullptr);
    pending_status<T> of_tile(recent + lane < tile ? of_tiles.totals() + recent + lane : nullptr);
    pending_status<T> older(lane < whole_batches ? &batch_before(first + ((lane + 1) * warp_size)) : prefix);

    // Each total is posted before the next wait, so that the waits of different warps do not add up.
    const maybe<T> earlier = of_first_lanes(of_warp_tile.get(), place, op);
    if (lane == 0 && place == in_tile - 1) of_tiles.totals()[tile].post(detail::combine(earlier, total, op));
    if (in_row == 0) return earlier;
    const lane_scan<warp_size, false> lanes(static_cast<int>(lane), static_cast<int>(tile - recent));
    const T last_batch = lanes.scan_with_total(of_tile.get(), op).total;
    const bool posts = lane == 0 && place == 0;
    if (posts && in_row % warp_size == 0) batch_before(tile).post(last_batch);
    const T seen = older.get();
    if (skipped > 0) carry = {of_lane(seen, in_tile), true};
    carry = {detail::combine(carry, detail::combine(of_first_lanes(seen, whole_batches, op), last_batch, op), op),
             true};
    if (posts) of_tiles.post_prefix(tile, in_row, carry.value);
    return earlier;
  }

 private:
  [[nodiscard]] __host__ __device__ size_t batches() const { return divide_up<size_t>(of_tiles.tiles, warp_size); }

  [[nodiscard]] KERF_DETAIL_DEVICE tile_status<T>& batch_before(unsigned tile) const {
    return reinterpret_cast<tile_status<T>*>(of_tiles.scratch + look_back<T>::bytes(of_tiles.tiles))[tile / warp_size];
  }

  KERF_DETAIL_DEVICE static T of_lane(const T& x, unsigned lane) {
    return detail::shuffle_words(x,
                                 [&](unsigned word) { return __shfl_sync(all_lanes, word, static_cast<int>(lane)); });
  }

  /// The `x` of the first `count` lanes, fewer than `in_tile`, combined from left to right.
  template <class Op>
  KERF_DETAIL_DEVICE static maybe<T> of_first_lanes(const T& x, unsigned count, Op& op) {
    maybe<T> total = {of_lane(x, 0), count > 0};
    KERF_DETAIL_UNROLL
    for (unsigned i = 1; i + 1 < in_tile; ++i) {
      const T next = of_lane(x, i);
      if (i < count) total.value = detail::apply(op, total.value, next);
    }
    return total;
  }
};

namespace {

/// Blocks take their tiles across the image first, and then down it.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1)
    scan_long_columns(Job job, column_carry<typename Job::value> carry, column_grid grid) {
  await_previous_kernel();
  using shape = typename Job::shape;
  assume_flat_block();
  auto [staging, shared_ticket] = detail::column_layout<Job>(blockDim.x).carve();
  const int shift = grid.shift;
  // As in `look_back::take`, tiles come from a counter, so a block waits only for blocks that started before it.
  unsigned& ticket = shared_ticket;
  if (threadIdx.x == 0) ticket = atomicInc(reinterpret_cast<unsigned*>(carry.of_tiles.scratch), ~0U);
  __syncthreads();  // all threads read the ticket
  const unsigned most_rows = (blockDim.x * shape::run) >> shift;
  const size_t first_row = size_t{ticket % grid.tiles_across} * most_rows;
  const any_rows<decltype(job.lengths)> place(job.in, job.lengths, first_row, most_rows,
                                              size_t{ticket / grid.tiles_across} << shift, shift);
  staged_scan<Job, plain<decltype(place)>> tile(job, staging, thread_rank(), place, [&] {
    const unsigned later = ticket + grid.distance;
    if (grid.distance == 0) return;
    detail::prefetch_rectangle(job, size_t{later % grid.tiles_across} * most_rows, most_rows,
                               size_t{later / grid.tiles_across} << shift, size_t{1} << shift);
  });

  const unsigned lane = threadIdx.x % warp_size;
  const int row = place.row_of(tile.first_item());
  const int first = place.col_of(tile.first_item() - static_cast<int>(lane * shape::run));
  if (row < place.rows) {
    const int threads = divide_up(larger(place.cols_in(row) - first, 0), shape::run);
    auto start = job.start(first_row + as_index(row));
    auto before = detail::nothing<typename Job::value>();
    if (threads > 0) {
      const lane_scan<warp_size, false> lanes(static_cast<int>(lane), smaller(threads, int{warp_size}));
      const auto scanned = lanes.scan_with_total(tile.thread_total().value, job.op);
      const size_t warp_tile = (place.first_col + as_index(first)) / (warp_size * shape::run);
      before = carry.prefix_of_warp_tile(lane, first_row + as_index(row), warp_tile, scanned.total, start, job.op);
      before.present = before.present && lanes.takes_part();
      before = detail::combine(before, scanned.before, job.op);
    }
    tile.scan(tile.first_item(), start, before);
  }
  tile.store();
}

}  // namespace
}  // namespace kerf::detail
