// Launches the passes of a device-wide sort by bin, and holds their scratch. Few bins take one pass. With many bins, a
// tile would have too few samples in each for coalesced writes, so they take a pass for each digit of a radix sort.
#pragma once

#include <kerf/runtime/fill.cuh>
#include <kerf/sort/device_offsets.cuh>
#include <kerf/sort/device_plan.cuh>

namespace kerf::detail {

/// The regions of a sort's scratch in global memory, which may be larger than a layout can describe.
template <class Position, class Key>
struct sort_scratch {
  size_t bytes = 0;
  count_tables<Position> tables;

  // Only for several passes.
  Key* keys[2] = {};  // a double buffer, as are the indices
  Position* indices[2] = {};
  span<Position> marks;  // of each bin's start, and of the end of the last
  grid_carry<Position> carries[2];
  span<uint4> to_clear;  // the marks and the carries

  /// With a null `start`, only `bytes` means anything.
  sort_scratch(byte* start, const sort_plan& plan, const sort_shape& shape)
      : tables{plan.source,
               static_cast<unsigned>(plan.tiles(shape.samples)),
               plan.tile_size,
               plan.chunk_tiles,
               plan.pitch(shape.bins),
               nullptr,
               nullptr},
        start_(start) {
    tables.of_tiles = take<tile_count>(plan.tile_rows(shape.samples) * tables.pitch);
    tables.of_chunks = take<Position>(plan.chunk_rows(shape.samples) * tables.pitch);
    if (plan.passes == 1) return;
    for (int buffer = 0; buffer < (plan.passes > 2 || shape.padded ? 2 : 1); ++buffer) {
      keys[buffer] = take<Key>(shape.samples);
      indices[buffer] = take<Position>(shape.samples);
    }
    const size_t offsets = size_t{shape.bins} + 1;
    const size_t first_cleared = round_up<size_t>(bytes, line_bytes);
    auto* const first_mark = take<Position>(offsets);
    const size_t carry_bytes = grid_carry<Position>::bytes(divide_up<size_t>(offsets, offset_tiles::size));
    for (int i = 0; i < (shape.padded ? 2 : 1); ++i) carries[i] = {take<byte>(carry_bytes), carry_bytes};
    bytes = round_up(bytes, sizeof(uint4));
    if (start == nullptr) return;
    marks = {first_mark, offsets};
    to_clear = {reinterpret_cast<uint4*>(first_mark), (bytes - first_cleared) / sizeof(uint4)};
  }

 private:
  template <class T>
  T* take(size_t count) {
    const size_t offset = round_up<size_t>(bytes, line_bytes);
    bytes = offset + (count * sizeof(T));
    return start_ == nullptr ? nullptr : reinterpret_cast<T*>(start_ + offset);
  }

  byte* start_;
};

namespace {

/// Launches one pass: count the tiles, scan the counts if there are chunks, and scatter. A thread of the scatter has
/// `Count` samples. A `Keyed` pass is one of several, and writes keys or marks to `also`, besides the order in `out`.
///
/// No kernel of a pass releases the next one early. That one's blocks would then be spread unevenly, which was up to a
/// quarter slower on an H200.
template <int Count, bool Keyed, class Pass, class Output>
status launch_pass(const Pass& pass, const Output& out, key_outputs<Pass> also, launch_stream on_stream) {
  using position = typename Pass::position;
  const auto& tables = pass.tables;
  KERF_DETAIL_TRY(detail::launch_own(count_tiles<Pass>, tables.chunks(), count_threads,
                                     kerf::array<unsigned>(pass.radix), on_stream, pass));
  if (tables.source == count_source::chunks) {
    KERF_DETAIL_TRY(detail::launch_own(scan_chunks<position>, pass.radix, count_threads,
                                       kerf::object<scan_storage<position, count_threads>>(), on_stream.dependent(),
                                       tables));
  }
  const unsigned threads = tables.tile_size / Count;
  return detail::launch_own(scatter_tiles<Count, Keyed, Pass, Output>, tables.tiles, threads,
                            detail::scatter_layout<position>(Keyed, pass.radix, tables.pitch, threads, Count),
                            on_stream.dependent(), pass, out, also);
}

/// One of several passes, which writes up to `pass.size` indices to `order`.
template <class Pass, class Order>
status launch_keyed_pass(const sort_plan& plan, const Pass& pass, Order order, key_outputs<Pass> also,
                         launch_stream on_stream) {
  const sort_output<Order, typename Pass::position> out = {order, pass.size};
  if constexpr (sizeof(typename Pass::position) == sizeof(unsigned)) {
    if (plan.thread_items() == large_tile_items) {
      return detail::launch_pass<large_tile_items, true>(pass, out, also, on_stream);
    }
  }
  return detail::launch_pass<medium_tile_items, true>(pass, out, also, on_stream);
}

/// Launches one of the scans over all offsets. `known` has what it reads.
template <class Kernel, class Position, class... Arguments>
status launch_offset_scan(Kernel* kernel, span<Position> known, launch_stream on_stream,
                          const Arguments&... arguments) {
  const auto tiles = static_cast<unsigned>(divide_up<size_t>(known.size(), offset_tiles::size));
  return detail::launch_own(kernel, tiles, offset_tiles::threads, offset_tiles::layout<Position>(), on_stream,
                            span<const Position>(known), arguments...);
}

/// Writes the outputs of a padded sort, whose last pass has left its keys and indices in the scratch's `buffer`.
template <class Position, class Key, class Order, class Offset>
status launch_padding(const sort_scratch<Position, Key>& scratch, unsigned buffer, size_t samples,
                      const sort_output<Order, Offset>& out, launch_stream on_stream) {
  constexpr size_t most_blocks = 1 << 24;
  const span<Position> starts = scratch.marks;
  KERF_DETAIL_TRY(detail::launch_offset_scan(marks_to_offsets<Position, Position>, scratch.marks, on_stream, starts,
                                             scratch.carries[0]));
  KERF_DETAIL_TRY(detail::launch_offset_scan(pad_offsets<Position, Offset>, starts, on_stream, out.padding,
                                             span(out.offsets, starts.size()), scratch.carries[1]));
  const auto blocks = static_cast<unsigned>(smaller(divide_up<size_t>(samples, count_threads), most_blocks));
  return detail::launch_own(pad_runs<Position, Key, sort_output<Order, Offset>>, blocks, count_threads, kerf::layout(),
                            on_stream, scratch.keys[buffer], scratch.indices[buffer], span<const Position>(starts),
                            out);
}

/// A radix sort of the keys, lowest digit first. The last pass also marks where each bin that has samples starts.
template <bool Padded, class Input, class Order, class Offset, class Position, class Key>
status launch_radix_sort(const Input& in, const sort_output<Order, Offset>& out, const sort_plan& plan,
                         const sort_scratch<Position, Key>& scratch, launch_stream on_stream) {
  KERF_DETAIL_TRY(detail::launch_fill(scratch.to_clear, uint4{}, on_stream));
  const launch_stream next = on_stream.dependent();
  const unsigned radix = 1U << plan.digit_bits;
  Position* const end_mark = &scratch.marks.back();
  const sort_pass<Input, Position> first = {in, scratch.tables, radix, 0, radix - 1};
  KERF_DETAIL_TRY(
      detail::launch_keyed_pass(plan, first, scratch.indices[0], {scratch.keys[0], end_mark, nullptr}, next));

  // Pass `step` reads one half of the double buffer, and writes the other.
  const auto later_pass = [&](unsigned step, unsigned digits, unsigned mask) {
    const unsigned from = (step - 1) % 2;
    return sort_pass<sort_input<Key, unchanged>, Position>{{scratch.keys[from], in.size, in.bins, {}},
                                                           scratch.tables,
                                                           digits,
                                                           static_cast<int>(step) * plan.digit_bits,
                                                           mask,
                                                           scratch.indices[from],
                                                           end_mark};
  };
  const unsigned last_step = plan.passes - 1;
  for (unsigned step = 1; step < last_step; ++step) {
    KERF_DETAIL_TRY(detail::launch_keyed_pass(plan, later_pass(step, radix, radix - 1), scratch.indices[step % 2],
                                              {scratch.keys[step % 2], nullptr, nullptr}, next));
  }
  const auto last = later_pass(last_step, plan.last_radix(in.bins), ~0U);
  if constexpr (Padded) {
    const unsigned to = last_step % 2;
    KERF_DETAIL_TRY(detail::launch_keyed_pass(plan, last, scratch.indices[to],
                                              {scratch.keys[to], nullptr, scratch.marks.data()}, next));
    return detail::launch_padding(scratch, to, in.size, out, next);
  } else {
    KERF_DETAIL_TRY(detail::launch_keyed_pass(plan, last, out.order, {nullptr, nullptr, scratch.marks.data()}, next));
    return detail::launch_offset_scan(marks_to_offsets<Position, Offset>, scratch.marks, next,
                                      span(out.offsets, scratch.marks.size()), scratch.carries[0]);
  }
}

}  // namespace
}  // namespace kerf::detail
