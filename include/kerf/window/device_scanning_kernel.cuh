// The scanning kernel, which reduces windows of any length along the rows of an image or down its columns. A block
// takes one window_tile, where block_window takes one after another.
//
// The kernel does not call block_window, which plans its tiles on the device. A plan from the host takes no registers,
// so a thread can hold more items. On an H200, long sums of floats took 10 to 25% longer with a plan from the device.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/window/tile.cuh>

namespace kerf::detail {

/// The lanes that a warp has on one line, which is a row or a column. A warp takes a part of one row, or a part of each
/// of 32 neighbouring columns.
inline constexpr int row_lanes = warp_size;
inline constexpr int column_lanes = 1;

/// The shapes that were fastest on an H100, for the sum of 8192 x 8192 floats in float and double, and their maximum.
/// Where more blocks would spill registers, there are fewer.
template <class Reduction, class In, int Lanes>
struct window_tuning {
  using accumulator = typename Reduction::accumulator;
  static constexpr bool down_columns = Lanes == column_lanes;
  static constexpr size_t item_bytes = larger(sizeof(In), sizeof(accumulator));
  static constexpr bool plain_sum = Reduction::plain_sum;

  struct shape {
    int items_per_thread;  // along a row it is twice an odd number, which avoids bank conflicts in blocked order
    int blocks;            // on a multiprocessor at once, which sets the registers that a thread may have
  };

  static constexpr shape choose() {
    if (item_bytes > 8) return {item_bytes <= 16 ? 6 : 2, 1};
    if (down_columns) return {plain_sum ? (item_bytes <= 4 ? 20 : 16) : 12, item_bytes <= 4 ? 3 : 2};
    if (!plain_sum) return item_bytes <= 4 ? shape{14, 6} : shape{10, 4};
    if (item_bytes > 4) return {10, 6};
    return {18, sizeof(In) == 2 ? 7 : 8};
  }

  static constexpr int items_per_thread = choose().items_per_thread;
  static constexpr int blocks = choose().blocks;
  static constexpr int warp_tiles = down_columns ? 8 : 4;

  using thread = window_thread<accumulator, items_per_thread, Lanes, warp_size / Lanes>;

  /// For the rows of a column-major image. A block takes eight or four of them. Eight fill a sector of memory better,
  /// but leave a thread only 64 registers.
  using interleaved_thread =
      window_thread<accumulator, items_per_thread, Lanes, (plain_sum && item_bytes <= 4) ? 8 : 4>;
};

/// Plans a line of `size` outputs. It shares the segments evenly among tiles of at most `most_warp_tiles`, and drops
/// warps that would be idle.
inline window_plan plan_window_tiles(size_t size, window_reach reach, int warp_tile_size, int most_warp_tiles) {
  const window_plan widest(reach, warp_tile_size, most_warp_tiles);
  const auto segment = static_cast<size_t>(widest.segments.length);
  const size_t tiles = divide_up(size, static_cast<size_t>(widest.tile));
  const auto tile = static_cast<int>(divide_up(divide_up(size, segment), tiles) * segment);
  return {reach, warp_tile_size, divide_up(tile, warp_tile_size * widest.rounds)};
}

/// For windows down the columns of a column-major image, where each lane's line is contiguous in memory. The warp loads
/// and stores one lane's items at a time, and transposes them through its buffer.
/// On an H100, a box of radius 70 in a column-major 4K image is 3.2 times as fast with it.
template <class Thread, class In, class Out>
class transposing_io : public line_io<Thread, In, Out> {
  using direct = line_io<Thread, In, Out>;
  static constexpr int count = Thread::items;
  static constexpr int pitch = count + 1;  // odd, which avoids bank conflicts
  static constexpr size_t widest = larger(sizeof(In), sizeof(Out));

 public:
  static constexpr bool takes_types = is_copied_as_bytes<In> && is_copied_as_bytes<Out> && widest <= 8;

  /// A warp's buffer holds loaded items, and later results.
  static constexpr size_t buffer_bytes = warp_size * pitch * widest;

  /// Whether transposing makes the accesses to `lines` coalesced.
  template <class T>
  __host__ __device__ static bool helps(const plane<T>& lines) {
    return lines.col_stride == 1 && lines.row_stride > 1;
  }

  using direct::direct;

  [[nodiscard]] KERF_DETAIL_DEVICE items<In, count> load(int position) const {
    const plane<const In>& in = this->input();
    if (!helps(in) || !this->first_line().contains(position, count)) return direct::load(position);
    In* const buffer = warp_buffer<In>();
    this_warp().sync();  // the other lanes may still be reading the buffer
    if (lane() < count) {
      const In* const own = in.data + (position + lane());
      constexpr int batch = 16;
      KERF_DETAIL_NO_UNROLL
      for (int first = 0; first < warp_size; first += batch) {
        items<In, batch> loaded;
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i)
          loaded[i] = own[detail::as_index(smaller(first + i, lines() - 1)) * in.row_stride];
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) buffer[((first + i) * pitch) + lane()] = loaded[i];
      }
    }
    this_warp().sync();  // a lane reads what others have written
    items<In, count> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) values[i] = buffer[(lane() * pitch) + i];
    return values;
  }

  KERF_DETAIL_DEVICE void store(int position, int end,
                                const items<typename Thread::accumulator, count>& windows) const {
    const plane<Out>& out = this->output();
    if (!helps(out)) return direct::store(position, end, windows);
    Out* const buffer = warp_buffer<Out>();
    const auto values = direct::converted(windows);
    this_warp().sync();  // both barriers are as in load
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) buffer[(lane() * pitch) + i] = values[i];
    this_warp().sync();
    if (lane() >= smaller(end - position, count)) return;
    Out* const own = out.data + (position + lane());
    KERF_DETAIL_UNROLL_IF(true, 4)
    for (int line = 0; line < lines(); ++line) own[as_index(line) * out.row_stride] = buffer[(line * pitch) + lane()];
  }

 private:
  /// Each lane of the warp has a line.
  [[nodiscard]] KERF_DETAIL_DEVICE int lane() const { return this->own().line(); }
  [[nodiscard]] KERF_DETAIL_DEVICE int lines() const {
    return static_cast<int>(smaller<size_t>(this->input().rows, warp_size));
  }

  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE T* warp_buffer() const {
    return reinterpret_cast<T*>(this->buffers() + (detail::as_index(this->own().warp_tile) * unsigned{buffer_bytes}));
  }
};

/// A block's shared memory. `Io` is a line_io or a transposing_io.
template <class Io, class Reduction>
__host__ __device__ constexpr auto scanning_layout(const window_plan& plan) {
  return detail::window_layout<typename Io::thread, typename Reduction::total>(plan, Io::buffer_bytes);
}

namespace {

/// Reduces windows along the rows of `in`. For columns, that is an image's transpose. `out` takes the windows from item
/// `from` of each row on. The grid's x runs along memory: with one line in a block, x numbers the tiles, and y and z
/// the lines. Otherwise x numbers groups of lines, and y and z the tiles. There are `blocks_across` of those.
template <class Tuning, class Io, class Reduction, class In, class Out, class Thread = typename Io::thread>
__global__ void __launch_bounds__(Tuning::warp_tiles* Thread::threads,
                                  KERF_DETAIL_RESIDENT_BLOCKS(Thread::interleaves ? 1 : Tuning::blocks))
    scanning_window_kernel(plane<const In> in, plane<Out> out, Reduction reduction, window_plan plan, size_t from,
                           size_t blocks_across) {
  await_previous_kernel();
  assume_flat_block();
  const size_t across = (size_t{blockIdx.z} * gridDim.y) + blockIdx.y;
  if (across >= blocks_across) return;
  const size_t row = Thread::lines == 1 ? across : size_t{blockIdx.x} * Thread::lines;
  const size_t first = (Thread::lines == 1 ? blockIdx.x : across) * static_cast<size_t>(plan.tile);
  const auto shared = detail::scanning_layout<Io, Reduction>(plan).carve();
  const tile_of_lines<In, Out> tile = {in.from(row, 0), out.from(row, 0), from, first};
  window_tile<Io, Reduction, whole_block>(this_block(), shared, plan, reduction, tile).reduce();
}

}  // namespace
}  // namespace kerf::detail
