// Scans down the long columns of an image. The call sees them as rows whose starts are neighbours in memory.
//
// A block takes a *bundle* of neighbouring rows, so that it reads whole sectors. It then has room for only a *stretch*
// of each: what one warp of `scan_long_rows` would take. So each warp posts its total, and combines those of the others
// just as that kernel's block would. The results have the same bits.
#pragma once

#include <kerf/device/scan/job.cuh>
#include <kerf/scan/grid_carry.cuh>

namespace kerf::detail {

/// On an H100, wide images were faster with 16 columns in a block than with 8, and with two such blocks than with
/// three, which spill registers.
inline constexpr int most_column_threads = 512;

/// The carries of such a scan. Its scratch is that of the tiles' look-back, and then a mailbox for each stretch
/// but the last of a row.
template <class T>
struct column_carry {
  static constexpr unsigned in_tile = look_back_reach / warp_size;  // stretches

  look_back<T> of_tiles;
  unsigned tiles_in_row;
  size_t posted_in_row;  // stretches

  [[nodiscard]] size_t bytes() const {
    return look_back<T>::bytes(of_tiles.tiles) + (of_tiles.tiles / tiles_in_row * posted_in_row * sizeof(mailbox<T>));
  }

  /// Posts the total of a stretch of a row. Gives the earlier stretches of its tile, and sets `carry`, which is the
  /// row's start, to all that precedes that tile. A warp calls it together.
  template <class Op>
  KERF_DETAIL_DEVICE maybe<T> exchange(unsigned lane, size_t row, size_t stretch, const T& total, maybe<T>& carry,
                                       Op& op) const {
    const auto in_row = static_cast<unsigned>(stretch / in_tile);
    const auto place = static_cast<unsigned>(stretch % in_tile);
    const auto tile = static_cast<unsigned>(row * tiles_in_row) + in_row;
    auto* stretches = reinterpret_cast<mailbox<T>*>(of_tiles.scratch + look_back<T>::bytes(of_tiles.tiles));
    stretches += (row * posted_in_row) + (stretch - place);
    if (lane == 0 && stretch < posted_in_row) stretches[place].post(total);
    T seen = total;
    while (lane < place && !stretches[lane].collect(seen)) __nanosleep(nap_nanoseconds);
    maybe<T> earlier = {total, false};
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i + 1 < in_tile; ++i) {
      const T other =
          detail::shuffle_words(seen, [&](unsigned word) { return __shfl_sync(all_lanes, word, static_cast<int>(i)); });
      if (i < place) earlier = {detail::combine(earlier, other, op), true};
    }
    if (lane == 0 && place == in_tile - 1) of_tiles.totals()[tile].post(detail::combine(earlier, total, op));
    if (in_row > 0) carry = before_tile(lane, tile, in_row, carry, op);
    if (lane == 0 && place == 0) of_tiles.post_checkpoint(tile, in_row, carry.value);
    return earlier;
  }

 private:
  /// All that precedes a tile. In `look_back::exchange`, each warp of a block combines 32 totals. Here one warp does
  /// all of that, in the same order.
  template <class Op>
  KERF_DETAIL_DEVICE maybe<T> before_tile(unsigned lane, unsigned tile, unsigned in_row, maybe<T> start, Op& op) const {
    const unsigned skipped = look_back<T>::skipped_before(in_row);
    const unsigned first = tile - in_row + skipped;
    const unsigned count = tile - first;
    auto seen = detail::blank<T, in_tile>();
    while (true) {
      bool arrived = skipped == 0 || of_tiles.checkpoint(first).collect(start.value);
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < in_tile; ++i) {
        const unsigned at = (i * warp_size) + lane;
        if (at < count) arrived &= of_tiles.totals()[first + at].collect(seen.at[i]);
      }
      if (arrived) break;
      __nanosleep(nap_nanoseconds);
    }
    maybe<T> since = {seen[0], false};
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < in_tile; ++i) {
      if (i * warp_size >= count) break;
      const auto present = static_cast<int>(smaller<unsigned>(count - (i * warp_size), warp_size));
      const lane_scan<warp_size, false> lanes(static_cast<int>(lane), present);
      since = {detail::combine(since, lanes.scan_with_total(seen.at[i], op).total, op), true};
    }
    return detail::combine(maybe<T>{start.value, start.present || skipped > 0}, since, op);
  }
};

/// A tile has a gap after each row.
template <class Job>
__host__ __device__ constexpr auto column_layout(unsigned threads) {
  return kerf::layout(Job::staging(threads, threads / warp_size), kerf::object<unsigned>());
}

namespace {

/// A block has `1 << shift` items of each row of its bundle. Blocks take the first items of all bundles before the
/// next.
template <class Job>
__global__ void __launch_bounds__(most_column_threads, 2)
    scan_columns(Job job, column_carry<typename Job::value> carry, int shift, unsigned bundles) {
  using shape = typename Job::shape;
  assume_flat_block();
  const auto shared = detail::column_layout<Job>(blockDim.x).carve();
  // As in `look_back::take`, a block waits only for those that started before it.
  unsigned& ticket = cuda::std::get<1>(shared);
  if (threadIdx.x == 0) ticket = atomicInc(reinterpret_cast<unsigned*>(carry.of_tiles.scratch), ~0U);
  __syncthreads();
  const unsigned most_rows = (blockDim.x * shape::run) >> shift;
  const size_t first_row = size_t{ticket % bundles} * most_rows;
  const any_rows<decltype(job.lengths)> place(job.in, job.lengths, first_row, most_rows,
                                              size_t{ticket / bundles} << shift, shift);
  staged_scan<Job, plain<decltype(place)>> tile(job, cuda::std::get<0>(shared).data(), thread_rank(), place);

  const unsigned lane = threadIdx.x % warp_size;
  const int row = place.row_of(tile.own_run());
  const int first = place.col_of(tile.own_run() - static_cast<int>(lane * shape::run));
  if (row < place.rows) {
    const int runs = divide_up(larger(place.cols_in(row) - first, 0), shape::run);
    auto start = job.start(first_row + as_index(row));
    auto before = detail::nothing<typename Job::value>();
    if (runs > 0) {
      const lane_scan<warp_size, false> lanes(static_cast<int>(lane), smaller(runs, int{warp_size}));
      const auto scanned = lanes.scan_with_total(tile.reduce_run().value, job.op);
      const size_t stretch = (place.first_col + as_index(first)) / (warp_size * shape::run);
      before = carry.exchange(lane, first_row + as_index(row), stretch, scanned.total, start, job.op);
      before.present = before.present && lanes.takes_part();
      before = detail::combine(before, scanned.before, job.op);
    }
    tile.scan(tile.own_run(), start, before);
  }
  tile.store();
}

}  // namespace
}  // namespace kerf::detail
