// The scanning kernel, which reduces windows of any length along the rows of an image or down its columns. A block
// takes one tile, by the algorithm of tile.cuh.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/group/groups.cuh>
#include <kerf/window/device_column_major.cuh>

namespace kerf::detail {

/// The lanes that a warp has on one line, which is a row or a column. A warp takes a part of one row, or a part of each
/// of 32 neighbouring columns.
inline constexpr int row_lanes = warp_size;
inline constexpr int column_lanes = 1;

/// The shapes that were fastest on an H100, for the sum of 8192 x 8192 floats in float and double, and their maximum.
template <class Reduction, class In, int Lanes>
struct window_tuning {
  static constexpr bool down_columns = Lanes == column_lanes;
  static constexpr size_t item_bytes = larger(sizeof(In), sizeof(typename Reduction::accumulator));
  static constexpr bool plain_sum = cuda::std::is_same_v<typename Reduction::total, typename Reduction::accumulator>;

  struct shape {
    int items_per_thread;  // along a row it is twice an odd number, which avoids bank conflicts in blocked order
    int blocks;            // on a multiprocessor at once, which sets the registers that a thread may have
  };

  static constexpr shape choose() {
    if (item_bytes > 8) return {item_bytes <= 16 ? 6 : 2, 1};
    if (down_columns) return {plain_sum ? (item_bytes <= 4 ? 20 : 16) : 12, item_bytes <= 4 ? 3 : 2};
    if (!plain_sum) return item_bytes <= 4 ? shape{14, 6} : shape{10, 4};
    return {item_bytes <= 4 ? 18 : 10, 8};
  }

  static constexpr int items_per_thread = choose().items_per_thread;
  static constexpr int blocks = choose().blocks;
  static constexpr int warps = down_columns ? 8 : 4;
  static constexpr int lines = warp_size / Lanes;  // that a block takes

  __host__ __device__ static constexpr auto layout(const window_plan& plan) {
    return detail::window_layout<typename Reduction::accumulator, typename Reduction::total>(plan, lines,
                                                                                             !down_columns);
  }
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

/// A block's shared memory. With `Transposes`, each warp also has the buffer of a warp_transposed_access.
template <class Tuning, class In, class Out, bool Transposes>
__host__ __device__ constexpr auto scanning_window_layout(const window_plan& plan, [[maybe_unused]] unsigned warps) {
  if constexpr (Transposes) {
    using access = warp_transposed_access<In, Out, Tuning::items_per_thread>;
    return kerf::layout(Tuning::layout(plan), kerf::repeat(warps, access::warp_layout()));
  } else {
    return kerf::layout(Tuning::layout(plan), kerf::layout());
  }
}

/// The rows that a block of interleaved_rows_kernel takes. Eight use a sector better than four, but only where they
/// leave a thread as many registers as it has in scanning_window_kernel.
template <class Reduction, class In, class Tuning = window_tuning<Reduction, In, row_lanes>>
inline constexpr int interleaved_rows = Tuning::item_bytes <= 4 && Tuning::blocks >= 8 ? 8 : 4;

/// Wider items use a good part of a sector even one at a time.
template <class Reduction, class In, class Out>
inline constexpr bool has_interleaved_rows_kernel =
    larger(window_tuning<Reduction, In, row_lanes>::item_bytes, sizeof(Out)) <= 8;

namespace {

/// Reduces windows along the rows of `in`. For columns, that is an image's transpose. `out` takes the windows from item
/// `from` of each row on. The grid's x runs along memory, and its y and z together count to `blocks_across`.
template <class Reduction, class In, class Out, int Lanes, bool Transposes,
          class Tuning = window_tuning<Reduction, In, Lanes>>
__global__ void __launch_bounds__(Tuning::warps* warp_size, KERF_DETAIL_RESIDENT_BLOCKS(Tuning::blocks))
    scanning_window_kernel(plane<const In> in, plane<Out> out, Reduction reduction, window_plan plan, size_t from,
                           size_t blocks_across) {
  await_previous_kernel();
  const size_t y = (size_t{blockIdx.z} * gridDim.y) + blockIdx.y;
  if (y >= blocks_across) return;
  const unsigned line = Lanes == warp_size ? 0 : threadIdx.x / Lanes;
  const size_t wanted = ((Tuning::down_columns ? blockIdx.x : y) * Tuning::lines) + line;
  const size_t first = (Tuning::down_columns ? y : blockIdx.x) * static_cast<size_t>(plan.tile);
  // A lane past the last line must still take part in the barriers. It repeats that line, and writes nothing.
  const size_t row = Tuning::lines == 1 ? wanted : smaller(wanted, in.rows - 1);
  const window_thread own = {static_cast<int>(threadIdx.y), static_cast<int>(threadIdx.x - (line * Lanes))};
  const auto shared = detail::scanning_window_layout<Tuning, In, Out, Transposes>(plan, blockDim.y).carve();
  const window_storage storage(cuda::std::get<0>(shared), plan, static_cast<int>(line), Tuning::lines);
  const auto reduce = [&](auto access) {
    window_tile<Reduction, Tuning::items_per_thread, Lanes, In, Out, whole_block, decltype(access)>(
        this_block(), reduction, plan, own, storage, {&in(row, 0), in.col_stride, in.cols},
        {&out(row, 0), out.col_stride, out.cols}, first, from, row == wanted, access)
        .reduce();
  };
  if constexpr (Transposes) {
    const auto [for_loads, for_stores] = cuda::std::get<1>(shared)[threadIdx.y];
    reduce(warp_transposed_access<In, Out, Tuning::items_per_thread>(
        in.from(wanted - line, from + first), out.from(wanted - line, first), for_loads.data(), for_stores.data()));
  } else {
    reduce(direct_access{});
  }
}

/// The same along the rows of a column-major image, with the same bits. A block takes `Rows` rows, one for each
/// threadIdx.z. The grid's x counts groups of rows, and its y and z together count to `tiles`.
template <class Reduction, class In, class Out, int Rows, class Tuning = window_tuning<Reduction, In, row_lanes>>
__global__ void __launch_bounds__(Rows* Tuning::warps* warp_size, 1)
    interleaved_rows_kernel(plane<const In> in, plane<Out> out, Reduction reduction, window_plan plan, size_t from,
                            size_t tiles) {
  await_previous_kernel();
  const size_t tile = (size_t{blockIdx.z} * gridDim.y) + blockIdx.y;
  if (tile >= tiles) return;
  const auto shared = detail::interleaved_rows_layout<Rows>(Tuning::layout(plan)).carve();
  using access_type = interleaved_rows_access<Rows, Tuning::warps, plain<decltype(shared)>>;
  const access_type access(detail::is_column_major(in), detail::is_column_major(out), shared);
  // As above, the last row is repeated.
  const auto wanted = [&](bool reads) {
    return (size_t{blockIdx.x} * Rows) + detail::as_index(access.served_row(reads));
  };
  const auto row = [&](bool reads) { return smaller(wanted(reads), in.rows - 1); };
  window_tile<Reduction, Tuning::items_per_thread, row_lanes, In, Out, whole_block, access_type>(
      this_block(), reduction, plan, {static_cast<int>(threadIdx.y), static_cast<int>(threadIdx.x)},
      access.storage_of(static_cast<int>(threadIdx.z), plan), {&in(row(true), 0), in.col_stride, in.cols},
      {&out(row(false), 0), out.col_stride, out.cols}, tile * static_cast<size_t>(plan.tile), from,
      row(false) == wanted(false), access)
      .reduce();
}

}  // namespace
}  // namespace kerf::detail
