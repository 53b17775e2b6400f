// Scans down the long columns of an image. The call sees them as rows whose starts are neighbours in memory.
//
// A block takes a *bundle* of neighbouring rows, so that it reads whole sectors. It then has room for only a *stretch*
// of each: what one warp of `scan_long_rows` would take. So each warp posts its total, and combines those of the others
// just as that kernel's block would. The results have the same bits.
#pragma once

#include <kerf/scan/device_kernels.cuh>

namespace kerf::detail {

/// The threads of a block that takes 16 columns. On an H100, wide images were faster with two such blocks than with
/// three smaller ones.
inline constexpr int wide_column_threads = 512;

/// The carries of such a scan. In `look_back::exchange`, each warp of a block combines a *span* of 32 tiles' totals.
/// Here a warp does that for the last span only, and reads the totals of the earlier ones.
///
/// Its scratch is that of the tiles' look-back, a mailbox for each span, and one for each stretch but the last of a
/// row.
template <class T>
struct column_carry {
  static constexpr unsigned in_tile = look_back_reach<T> / warp_size;  // stretches, and also spans within reach
  static_assert(look_back<T>::spacing == warp_size);

  look_back<T> of_tiles;
  unsigned tiles_in_row;
  size_t posted_in_row;  // stretches

  [[nodiscard]] size_t bytes() const {
    const size_t stretches = of_tiles.tiles / tiles_in_row * posted_in_row;
    return look_back<T>::bytes(of_tiles.tiles) + ((spans() + stretches) * sizeof(mailbox<T>));
  }

  /// Posts the total of a stretch of a row. Gives the earlier stretches of its tile, and sets `carry`, which is the
  /// row's start, to all that precedes that tile. A warp calls it together.
  template <class Op>
  KERF_DETAIL_DEVICE maybe<T> exchange(unsigned lane, size_t row, size_t stretch, const T& total, maybe<T>& carry,
                                       Op& op) const {
    const auto in_row = static_cast<unsigned>(stretch / in_tile);
    const auto place = static_cast<unsigned>(stretch % in_tile);
    const auto tile = static_cast<unsigned>(row * tiles_in_row) + in_row;
    mailbox<T>* stretches = &span_before(0) + spans() + (row * posted_in_row) + (stretch - place);
    if (lane == 0 && stretch < posted_in_row) stretches[place].post(total);

    const unsigned skipped = look_back<T>::skipped_before(in_row);
    const unsigned first = tile - in_row + skipped;
    const unsigned whole_spans = (larger(tile - first, 1U) - 1) / warp_size;
    const unsigned recent = first + (whole_spans * warp_size);
    const mailbox<T>* checkpoint = skipped > 0 && lane == in_tile ? &of_tiles.checkpoint(first) : nullptr;
    awaited<T> of_stretch(lane < place ? stretches + lane : nullptr);
    awaited<T> of_tile(recent + lane < tile ? of_tiles.totals() + recent + lane : nullptr);
    awaited<T> older(lane < whole_spans ? &span_before(first + ((lane + 1) * warp_size)) : checkpoint);

    // Each total is posted before the next wait, so that the waits of different warps do not add up.
    const maybe<T> earlier = of_first_lanes(of_stretch.get(), place, op);
    if (lane == 0 && place == in_tile - 1) of_tiles.totals()[tile].post(detail::combine(earlier, total, op));
    if (in_row == 0) return earlier;
    const lane_scan<warp_size, false> lanes(static_cast<int>(lane), static_cast<int>(tile - recent));
    const T last_span = lanes.scan_with_total(of_tile.get(), op).total;
    const bool posts = lane == 0 && place == 0;
    if (posts && in_row % warp_size == 0) span_before(tile).post(last_span);
    const T seen = older.get();
    if (skipped > 0) carry = {of_lane(seen, in_tile), true};
    carry = {detail::combine(carry, detail::combine(of_first_lanes(seen, whole_spans, op), last_span, op), op), true};
    if (posts) of_tiles.post_checkpoint(tile, in_row, carry.value);
    return earlier;
  }

 private:
  [[nodiscard]] __host__ __device__ size_t spans() const { return divide_up<size_t>(of_tiles.tiles, warp_size); }

  [[nodiscard]] KERF_DETAIL_DEVICE mailbox<T>& span_before(unsigned tile) const {
    return reinterpret_cast<mailbox<T>*>(of_tiles.scratch + look_back<T>::bytes(of_tiles.tiles))[tile / warp_size];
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

/// A tile has a gap after each row.
template <class Job>
__host__ __device__ constexpr auto column_layout(unsigned threads) {
  return kerf::layout(Job::staging(threads, threads / warp_size), kerf::object<unsigned>());
}

namespace {

/// A block has `1 << shift` items of each row of its bundle. Blocks take the first items of all bundles before the
/// next. Each also fetches the items of the block that is `lead` ahead.
template <class Job>
__global__ void __launch_bounds__(max_block_size, 1)
    scan_long_columns(Job job, column_carry<typename Job::value> carry, int shift, unsigned bundles, unsigned lead) {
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
  staged_scan<Job, plain<decltype(place)>> tile(job, cuda::std::get<0>(shared).data(), thread_rank(), place, [&] {
    const unsigned later = ticket + lead;
    if (lead > 0)
      detail::prefetch_part(job, size_t{later % bundles} * most_rows, most_rows, size_t{later / bundles} << shift,
                            size_t{1} << shift);
  });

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
