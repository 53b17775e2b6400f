// The host side of a device-wide sort by bin: it checks the arguments, plans the sort, and launches the plan.
//
// Few bins take one pass. With many bins, a tile would have too few samples in each for coalesced writes, so they take
// a pass for each digit of a radix sort.
#pragma once

#include <kerf/runtime/binner_validation.cuh>
#include <kerf/runtime/launcher.cuh>
#include <kerf/sort/device_offsets.cuh>
#include <kerf/sort/device_plan.cuh>

namespace kerf::detail {

/// The type as which the kernels read a sample. An `int` that is its own bin has the same bin as `unsigned`, since a
/// negative one is in none either way. The later passes of a radix sort read `unsigned`, so all passes share their
/// kernels.
template <class Sample, class Binner>
using kernel_sample =
    cuda::std::conditional_t<cuda::std::is_same_v<Sample, int> && cuda::std::is_same_v<Binner, unchanged>, unsigned,
                             Sample>;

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
/// `to_clear` is zeroed before the scatter.
///
/// No kernel of a pass releases the next one early. That one's blocks would then be spread unevenly, which was up to a
/// quarter slower on an H200.
template <int Count, bool Keyed, class Pass, class Output>
status launch_pass(const Pass& pass, const Output& out, key_outputs<Pass> also, launch_stream on_stream,
                   span<uint4> to_clear = {}) {
  using position = typename Pass::position;
  constexpr size_t most_clearing_blocks = 512;
  const auto& tables = pass.tables;
  const auto clearing_blocks =
      static_cast<unsigned>(smaller(divide_up<size_t>(to_clear.size(), count_threads), most_clearing_blocks));
  KERF_DETAIL_TRY(detail::launch_own(count_tiles<Pass>, larger(tables.chunks(), clearing_blocks), count_threads,
                                     kerf::array<unsigned>(pass.radix), on_stream, pass, to_clear));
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
                         launch_stream on_stream, span<uint4> to_clear = {}) {
  const sort_output<Order, typename Pass::position> out = {order, pass.size};
  if constexpr (sizeof(typename Pass::position) == sizeof(unsigned)) {
    if (plan.thread_items() == large_tile_items) {
      return detail::launch_pass<large_tile_items, true>(pass, out, also, on_stream, to_clear);
    }
  }
  return detail::launch_pass<medium_tile_items, true>(pass, out, also, on_stream, to_clear);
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
  const launch_stream next = on_stream.dependent();
  const unsigned radix = 1U << plan.digit_bits;
  Position* const end_mark = &scratch.marks.back();
  const sort_pass<Input, Position> first = {in, scratch.tables, radix, 0, radix - 1};
  KERF_DETAIL_TRY(detail::launch_keyed_pass(plan, first, scratch.indices[0], {scratch.keys[0], end_mark, nullptr},
                                            on_stream, scratch.to_clear));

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

/// Launches a plan whose places have the type `Position`.
template <bool Padded, class Position, class Input, class Output>
status launch_sort_plan(const Input& in, const Output& out, const sort_plan& plan,
                        const sort_scratch<Position, typename Input::stored_key>& scratch, launch_stream on_stream) {
  if (plan.passes > 1) return detail::launch_radix_sort<Padded>(in, out, plan, scratch, on_stream);
  const sort_pass<Input, Position> pass = {in, scratch.tables, in.bins};
  if constexpr (sizeof(Position) == sizeof(unsigned)) {
    if (plan.method == sort_method::small_kernel) {
      return detail::launch_own(sort_small<Input, Output>, 1 + pass.tables.tiles, plan.threads,
                                small_sort_layout(in.bins), on_stream, in, out, plan.tile_size,
                                tile_divisor(out.padding));
    }
    if constexpr (!Padded) {
      if (plan.method == sort_method::sparse_kernel) {
        return detail::launch_own(sort_sparse<Input, Output>, larger(pass.tables.tiles, plan.least_blocks),
                                  sparse_threads, sparse_sort_layout(static_cast<unsigned>(in.size)), on_stream, in,
                                  out);
      }
    }
    if (plan.thread_items() == small_tile_items) {
      return detail::launch_pass<small_tile_items, false>(pass, out, {}, on_stream);
    }
    if (plan.thread_items() == large_tile_items) {
      return detail::launch_pass<large_tile_items, false>(pass, out, {}, on_stream);
    }
  }
  return detail::launch_pass<medium_tile_items, false>(pass, out, {}, on_stream);
}

/// Plans a sort whose arguments have been checked, and launches it with its scratch.
template <bool Padded, class Input, class Order, class Offset, class... Options>
status launch_sort(const Input& in, const sort_output<Order, Offset>& out, const Options&... options) {
  const launch_stream on_stream = detail::stream_of(options...);
  if (in.size == 0) {
    const auto clear = [&](byte* /*scratch*/) {
      const size_t bytes = (size_t{in.bins} + 1) * sizeof(Offset);
      return from_cuda(cudaMemsetAsync(out.offsets, 0, bytes, on_stream), "clear the offsets");
    };
    return detail::with_scratch(0, clear, options...);
  }
  device_facts device;
  KERF_DETAIL_TRY(read_device(device));
  const sort_shape shape = {in.size, in.bins, Padded, out.capacity > ~0U};
  const sort_plan plan = plan_sort(shape, device.multiprocessors, device.shared_bytes);
  const auto launch_with = [&](auto position) {
    using scratch = sort_scratch<decltype(position), typename Input::stored_key>;
    const auto launch = [&](byte* start) {
      return detail::launch_sort_plan<Padded>(in, out, plan, scratch(start, plan, shape), on_stream);
    };
    return detail::with_scratch(scratch(nullptr, plan, shape).bytes, launch, options...);
  };
  // Only 64-bit outputs can be wide, so other calls need no kernels for that.
  if constexpr ((is_sink<Order> || cuda::std::is_same_v<Order, uint64*>) && sizeof(Offset) == 8) {
    if (plan.wide) return launch_with(uint64{});
  }
  return launch_with(unsigned{});
}

/// Refuses outputs that are too short or too narrow for the longest possible order, and sets `longest` to its length.
template <class Index, class Offset>
status check_sort_output(size_t samples, size_t bins, size_t slots, run_padding padding, size_t& longest) {
  constexpr size_t most_samples = size_t{1} << 40;  // tiles of them fit in a grid
  if (!padding.valid()) {
    return refuse(cudaErrorInvalidValue, "kerf: pad_to takes a multiple from 1 to %u", run_padding::most);
  }
  if (!padding.fits<Index>()) {
    return refuse(cudaErrorInvalidValue, "kerf: the order's type cannot hold the filler %lld", padding.filler);
  }
  if (samples > most_samples) {
    return refuse(cudaErrorInvalidValue, "kerf: a sort takes up to 2^40 samples, and was given %zu", samples);
  }
  longest = padding.longest_order(samples, bins);
  if ((samples > 0 && samples - 1 > detail::largest_index<Index>()) || (longest > ~0U && sizeof(Index) < 8)) {
    return refuse(cudaErrorInvalidValue, "kerf: the order's type is too narrow for %zu samples in %zu slots", samples,
                  longest);
  }
  if (padding.looks_like_index<plain<Index>>(samples)) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: in the order's type, the filler %lld equals the index of one of the %zu samples; use a wider "
                  "order",
                  padding.filler, samples);
  }
  if (longest > detail::largest_index<Offset>()) {
    return refuse(cudaErrorInvalidValue, "kerf: the offsets' type is too narrow for an order of %zu", longest);
  }
  if (slots < longest) {
    return refuse(cudaErrorInvalidValue, "kerf: %zu samples may need an order of %zu, and it has %zu slots", samples,
                  longest, slots);
  }
  return {};
}

/// Signed and unsigned outputs get the same bits, so they share their kernels.
template <class Integer>
auto* as_unsigned_output(Integer* output) {
  using bits = cuda::std::conditional_t<sizeof(Integer) == 8, uint64, word_of<smaller<size_t>(sizeof(Integer), 4)>>;
  return reinterpret_cast<bits*>(const_cast<plain<Integer>*>(output));
}

/// An order as the checks see it, and as the kernels do. A sink takes any number of 64-bit indices.
template <class Order>
auto views_of_order(Order& order) {
  if constexpr (is_sink<plain<Order>>) {
    return cuda::std::make_pair(plane<uint64>{}, order);
  } else {
    const auto slots = detail::as_row(order);
    return cuda::std::make_pair(slots, detail::as_unsigned_output(slots.data));
  }
}

template <class Samples, class Binner, class Order, class Offset, class... Options>
status check_and_sort(const Samples& input, const Binner& binner, Order& output, plane<Offset> offsets,
                      const Options&... options) {
  constexpr bool to_sink = is_sink<plain<Order>>;
  const auto samples = detail::as_row(input).read_only();
  const auto [order, order_bits] = detail::views_of_order(output);
  using index = cuda::std::remove_pointer_t<decltype(order.data)>;
  takes<pad_option, tile_bins_option, stream_option, workspace_option, workspace_size_option>::check(options...);
  KERF_DETAIL_TRY(detail::check_function(binner, "the binner"));
  KERF_DETAIL_TRY(detail::check_binner(binner));
  const operand edges(detail::memory_of_binner(binner), "the edges");
  const auto tile_bins = detail::as_plane(detail::tile_bins_of(options...));
  const operand operands[] = {
      {samples, "the samples"}, edges, {order, "the order"}, {offsets, "the offsets"}, {tile_bins, "the tiles' bins"}};
  for (const operand& each : operands) KERF_DETAIL_TRY(check_shape(each));
  const size_t bins = offsets.cols - 1;
  if (bins == 0 || bins > max_bins) {
    return refuse(cudaErrorInvalidValue, "kerf: a sort has 1 to %u bins and one more offset, and was given %zu offsets",
                  max_bins, offsets.cols);
  }
  if constexpr (has_size<Binner>) {
    if (const auto own = static_cast<size_t>(binner.size()); own != bins) {
      return refuse(cudaErrorInvalidValue, "kerf: the binner has %zu bins, so it needs %zu offsets, not %zu", own,
                    own + 1, offsets.cols);
    }
  }
  const auto padding = detail::option_or<pad_option>(run_padding{}, options...);
  size_t longest = 0;
  KERF_DETAIL_TRY(detail::check_sort_output<index, Offset>(samples.cols, bins, to_sink ? ~size_t{0} : order.cols,
                                                           padding, longest));
  const size_t tiles = longest / padding.multiple;
  if (has_option<tile_bins_option, Options...> && tile_bins.cols < tiles) {
    return refuse(cudaErrorInvalidValue, "kerf: the order may have %zu tiles, and tile_bins_to holds %zu", tiles,
                  tile_bins.cols);
  }
  KERF_DETAIL_TRY(detail::check_memory({{samples, "the samples"},
                                        edges,
                                        {order.corner(1, to_sink ? 0 : longest), "the order"},
                                        {offsets, "the offsets"},
                                        {tile_bins.corner(1, smaller(tiles, tile_bins.cols)), "the tiles' bins"}},
                                       in_place::refused, options...));
  if constexpr (is_edge_bins<Binner> && !has_option<workspace_size_option, Options...>) {
    KERF_DETAIL_TRY(detail::start_edge_check(binner, detail::stream_of(options...)));
  }

  auto* offset_bits = detail::as_unsigned_output(offsets.data);
  const auto bin_of = detail::after_generator(input, binner);
  using sample = kernel_sample<plain<decltype(*samples.data)>, plain<decltype(bin_of)>>;
  const sort_input<sample, plain<decltype(bin_of)>> in = {
      detail::as_pointer(reinterpret_cast<const sample*>(samples.data)), samples.cols, static_cast<unsigned>(bins),
      bin_of};
  const sort_output<plain<decltype(order_bits)>, plain<decltype(*offset_bits)>> out = {order_bits, longest, offset_bits,
                                                                                       padding, tile_bins.data};
  return detail::launch_sort<has_option<pad_option, Options...>>(in, out, options...);
}

}  // namespace
}  // namespace kerf::detail
