// Launches the passes of a device-wide sort by bin, and holds their scratch. Few bins take one pass. Many bins would
// make a tile's runs too short to write well, so they take a pass for each digit.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/device/scan.cuh>
#include <kerf/runtime/fill.cuh>
#include <kerf/sort/device_plan.cuh>

namespace kerf::detail {

/// The regions of a sort's scratch in global memory, which may be larger than a layout can describe.
template <class Position>
struct sort_scratch {
  size_t bytes = 0;
  count_tables<Position> tables;
  unsigned* keys[2] = {};  // a double buffer, as are the indices
  Position* indices[2] = {};
  span<Position> starts;  // of each bin, and then the number of samples in all
  span<byte> for_scan;

  /// With a null `start`, only `bytes` means anything.
  sort_scratch(byte* start, const sort_plan& plan, size_t samples, unsigned bins, bool padded, size_t scan_bytes)
      : tables{plan.source,      static_cast<unsigned>(plan.tiles(samples)),
               plan.tile_size,   plan.chunk_tiles,
               plan.pitch(bins), nullptr,
               nullptr} {
    const auto take = [&](auto*& region, size_t count) {
      bytes = round_up<size_t>(bytes, line_bytes);
      if (start != nullptr) region = reinterpret_cast<plain<decltype(region)>>(start + bytes);
      bytes += count * sizeof(*region);
    };
    take(tables.of_tiles, plan.tile_rows(samples) * tables.pitch);
    take(tables.of_chunks, plan.chunk_rows(samples) * tables.pitch);
    if (plan.passes == 1) return;
    for (int buffer = 0; buffer < (plan.passes > 2 || padded ? 2 : 1); ++buffer) {
      take(keys[buffer], samples);
      take(indices[buffer], samples);
    }
    Position* first_start = nullptr;
    byte* first_byte = nullptr;
    take(first_start, size_t{bins} + 1);
    take(first_byte, scan_bytes);
    if (start == nullptr) return;
    starts = {first_start, size_t{bins} + 1};
    for_scan = {first_byte, scan_bytes};
  }
};

namespace {

template <int Count, bool Keyed, class Pass, class Output>
status launch_pass(const Pass& pass, const Output& out, key_outputs<typename Pass::position> also,
                   launch_stream on_stream) {
  using position = typename Pass::position;
  const auto& tables = pass.tables;
  KERF_DETAIL_TRY(detail::launch_own(count_tiles<Pass>, tables.chunks(), count_threads,
                                     kerf::array<unsigned>(pass.radix), on_stream, pass));
  if (tables.source == count_source::chunks) {
    KERF_DETAIL_TRY(detail::launch_own(scan_chunks<position>, pass.radix, count_threads,
                                       kerf::object<scan_storage<position, count_threads>>(), on_stream, tables));
  }
  const unsigned threads = tables.tile_size / Count;
  return detail::launch_own(scatter_tiles<Count, Keyed, Pass, Output>, tables.tiles, threads,
                            detail::scatter_layout<position>(Keyed, pass.radix, tables.pitch, threads, Count),
                            on_stream, pass, out, also);
}

/// One of several passes.
template <class Pass, class Output>
status launch_keyed_pass(const sort_plan& plan, const Pass& pass, const Output& out,
                         key_outputs<typename Pass::position> also, launch_stream on_stream) {
  if constexpr (sizeof(typename Pass::position) == sizeof(unsigned)) {
    if (plan.thread_items() == large_tile_items) {
      return detail::launch_pass<large_tile_items, true>(pass, out, also, on_stream);
    }
  }
  return detail::launch_pass<medium_tile_items, true>(pass, out, also, on_stream);
}

/// Moves sorted indices to their padded runs. The thread that has a bin's last sample fills the rest of its run.
template <class Position, class Output>
__global__ __launch_bounds__(count_threads) void pad_runs(const unsigned* keys, const Position* indices,
                                                          span<const Position> starts, Output out) {
  await_previous_kernel();
  const size_t size = starts.back();
  const size_t step = size_t{gridDim.x} * count_threads;
  for (size_t first = size_t{blockIdx.x} * count_threads; first < size; first += step) {
    const size_t i = first + threadIdx.x;
    const size_t key = i < size ? keys[i] : starts.size();
    size_t to = 0;
    size_t end = 0;
    if (key + 1 < starts.size()) {
      to = out.offsets[key] + (i - starts[key]);
      out.set(out.clamped(to++), indices[i]);
      if (i + 1 == starts[key + 1]) end = smaller<size_t>(out.offsets[key + 1], out.capacity);
    }
    out.fill(detail::place_in_warp(this_block()), to, end > to ? static_cast<unsigned>(end - to) : 0);
  }
}

/// The padded length of a bin, from the `starts` of all bins without padding; 0 past the last.
template <class Position>
struct padded_length {
  span<const Position> starts;
  run_padding padding;

  KERF_DETAIL_DEVICE Position operator()(size_t bin) const {
    return bin + 1 < starts.size() ? padding(starts[bin + 1] - starts[bin]) : 0;
  }
};

template <class Position, class Output, class... Options>
status pad_offsets(span<Position> starts, const Output& out, const Options&... options) {
  return device::exclusive_scan(kerf::generate(starts.size(), padded_length<Position>{starts, out.padding}),
                                span(out.offsets, starts.size()), kerf::accumulator<Position>, options...);
}

struct earlier_place {
  template <class Position>
  KERF_DETAIL_DEVICE Position operator()(Position a, Position b) const {
    return smaller(a, b);
  }
};

/// An empty bin starts where the next does. Its start is still all ones, so this is a minimum scan from the end.
template <class Position, class Offset, class... Options>
status fill_empty_bins(span<Position> starts, Offset* offsets, const Options&... options) {
  return device::inclusive_scan(starts, span(offsets, starts.size()), kerf::op(earlier_place{}), kerf::reverse,
                                kerf::accumulator<Position>, options...);
}

/// A radix sort of the keys, lowest digit first. The last pass also finds where each bin that has samples starts, and a
/// scan gives the empty bins their starts. Padding takes one more move of the indices.
template <class Job, class Pass, class Position>
status launch_radix_sort(const Job& job, const Pass& first, const sort_plan& plan,
                         const sort_scratch<Position>& scratch, launch_stream on_stream) {
  const size_t size = job.samples.size();
  Position* kept = &scratch.starts.back();
  const auto to_buffer = [&](unsigned buffer) {
    return sort_output<Position*, Position>{scratch.indices[buffer], size, nullptr, {}};
  };
  KERF_DETAIL_TRY(detail::launch_fill(scratch.starts, ~Position{0}, on_stream));
  KERF_DETAIL_TRY(detail::launch_keyed_pass(plan, first, to_buffer(0), {scratch.keys[0], kept, nullptr}, on_stream));
  for (unsigned step = 1; step < plan.passes; ++step) {
    const unsigned to = step % 2;
    const bool last = step + 1 == plan.passes;
    const sort_pass<unsigned, unchanged, Position> pass = {
        scratch.keys[1 - to], size,        kept,        scratch.indices[1 - to],
        unchanged{},          job.bins,    first.radix, static_cast<int>(step) * plan.digit_bits,
        first.mask,           first.tables};
    key_outputs<Position> also = {scratch.keys[to], nullptr, last ? scratch.starts.data() : nullptr};
    if (Job::padded || !last) {
      KERF_DETAIL_TRY(detail::launch_keyed_pass(plan, pass, to_buffer(to), also, on_stream));
    } else if constexpr (!Job::padded) {
      also.keys = nullptr;
      const sort_output<decltype(job.out.order), Position> out = {job.out.order, size, nullptr, {}};
      KERF_DETAIL_TRY(detail::launch_keyed_pass(plan, pass, out, also, on_stream));
    }
  }
  const auto room = kerf::workspace(scratch.for_scan);
  if constexpr (Job::padded) {
    KERF_DETAIL_TRY(detail::fill_empty_bins(scratch.starts, scratch.starts.data(), room, kerf::stream(on_stream)));
    KERF_DETAIL_TRY(detail::pad_offsets(scratch.starts, job.out, room, kerf::stream(on_stream)));
    const auto blocks = static_cast<unsigned>(smaller(divide_up<size_t>(size, count_threads), size_t{1} << 24));
    const unsigned from = (plan.passes - 1) % 2;
    return detail::launch_own(pad_runs<Position, decltype(job.out)>, blocks, count_threads, kerf::layout(), on_stream,
                              scratch.keys[from], scratch.indices[from], span<const Position>(scratch.starts), job.out);
  } else {
    return detail::fill_empty_bins(scratch.starts, job.out.offsets, room, kerf::stream(on_stream));
  }
}

/// The workspace that the scans of `launch_radix_sort` need.
template <class Position, class Job>
status find_scan_bytes(const Job& job, size_t& bytes) {
  const span starts(static_cast<Position*>(nullptr), size_t{job.bins} + 1);
  if constexpr (Job::padded) {
    size_t of_sum = 0;
    KERF_DETAIL_TRY(detail::pad_offsets(starts, job.out, kerf::workspace_size_to(of_sum)));
    KERF_DETAIL_TRY(detail::fill_empty_bins(starts, starts.data(), kerf::workspace_size_to(bytes)));
    bytes = larger(bytes, of_sum);
    return {};
  } else {
    return detail::fill_empty_bins(starts, job.out.offsets, kerf::workspace_size_to(bytes));
  }
}

}  // namespace
}  // namespace kerf::detail
