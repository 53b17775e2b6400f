// Launches the passes of a device-wide sort by bin. With many bins it is a radix sort of the keys, lowest digit first.
#pragma once

#include <kerf/device/scan.cuh>
#include <kerf/sort/device_schedule.cuh>
#include <kerf/sort/device_sparse.cuh>

namespace kerf::detail {

/// A sort whose arguments have been checked.
template <class Sample, class Binner, class Runs, bool Padded>
struct sort_job {
  static constexpr bool padded = Padded;

  using sample = Sample;

  range_of<Sample> samples;
  Binner binner;
  unsigned bins;
  Runs out;
};

/// The regions of a sort's scratch, which may be larger than a layout can describe.
template <class Position>
struct sort_scratch {
  size_t bytes = 0;
  count_tables<Position> tables;
  unsigned* keys[2] = {};
  Position* indices[2] = {};
  span<Position> starts;  // of each bin, and then the number of samples in all
  span<byte> for_scan;

  /// With a null `start`, only `bytes` means anything.
  sort_scratch(byte* start, const sort_schedule& plan, size_t samples, unsigned bins, bool padded, size_t scan_bytes)
      : tables{plan.source,      static_cast<unsigned>(plan.tiles(samples)),
               plan.tile_size(), plan.stripe_tiles,
               plan.pitch(bins), nullptr,
               nullptr} {
    const auto take = [&](auto*& region, size_t count) {
      bytes = round_up<size_t>(bytes, line_bytes);
      if (start != nullptr) region = reinterpret_cast<plain<decltype(region)>>(start + bytes);
      bytes += count * sizeof(*region);
    };
    take(tables.of_tiles, plan.tile_rows(samples) * tables.pitch);
    take(tables.of_stripes, plan.stripe_rows(samples) * tables.pitch);
    if (plan.passes == 1) return;
    for (int copy = 0; copy < (plan.passes > 2 || padded ? 2 : 1); ++copy) {
      take(keys[copy], samples);
      take(indices[copy], samples);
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

template <int Count, bool Keyed, class Pass, class Runs>
status launch_pass(const Pass& pass, const Runs& out, key_outputs<typename Pass::position> also,
                   cudaStream_t on_stream) {
  using position = typename Pass::position;
  const auto& tables = pass.tables;
  KERF_DETAIL_TRY(detail::launch_own(count_tiles<Pass>, tables.stripes(), count_threads,
                                     kerf::array<unsigned>(pass.radix), on_stream, pass));
  if (tables.source == count_source::stripes) {
    KERF_DETAIL_TRY(detail::launch_own(scan_stripes<position>, pass.radix, count_threads,
                                       kerf::object<scan_storage<position, count_threads>>(), on_stream, tables));
  }
  const unsigned threads = tables.tile_size / Count;
  return detail::launch_own(scatter_tiles<Count, Keyed, Pass, Runs>, tables.tiles, threads,
                            detail::scatter_layout<position>(Keyed, pass.radix, tables.pitch, threads, Count),
                            on_stream, pass, out, also);
}

/// One of several passes.
template <class Pass, class Runs>
status launch_keyed(const sort_schedule& plan, const Pass& pass, const Runs& out,
                    key_outputs<typename Pass::position> also, cudaStream_t on_stream) {
  if constexpr (sizeof(typename Pass::position) == sizeof(unsigned)) {
    if (plan.each == most_scatter_items) {
      return detail::launch_pass<most_scatter_items, true>(pass, out, also, on_stream);
    }
  }
  return detail::launch_pass<more_scatter_items, true>(pass, out, also, on_stream);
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

template <class Position, class Runs, class... Options>
status pad_offsets(span<Position> starts, const Runs& out, const Options&... options) {
  return device::exclusive_scan(kerf::generate(starts.size(), padded_length<Position>{starts, out.padding}),
                                span(out.offsets, starts.size()), kerf::accumulator<Position>, options...);
}

struct earlier_place {
  template <class Position>
  KERF_DETAIL_DEVICE Position operator()(Position a, Position b) const {
    return smaller(a, b);
  }
};

/// An empty bin starts where the next does.
template <class Position, class Offset, class... Options>
status close_gaps(span<Position> starts, Offset* offsets, const Options&... options) {
  return device::inclusive_scan(starts, span(offsets, starts.size()), kerf::op(earlier_place{}), kerf::reverse,
                                kerf::accumulator<Position>, options...);
}

/// The last pass finds where each bin that has samples starts. Padding takes one more move of the indices.
template <class Job, class Pass, class Position>
status launch_passes(const Job& job, const Pass& first, const sort_schedule& plan,
                     const sort_scratch<Position>& scratch, cudaStream_t on_stream) {
  const size_t size = job.samples.size();
  Position* kept = &scratch.starts.back();
  const auto to_copy = [&](unsigned copy) {
    return sorted_runs<Position*, Position>{scratch.indices[copy], size, nullptr, {}};
  };
  KERF_DETAIL_TRY(from_cuda(cudaMemsetAsync(scratch.starts.data(), 0xff, scratch.starts.size_bytes(), on_stream),
                            "clear the scratch"));
  KERF_DETAIL_TRY(detail::launch_keyed(plan, first, to_copy(0), {scratch.keys[0], kept, nullptr}, on_stream));
  for (unsigned step = 1; step < plan.passes; ++step) {
    const unsigned to = step % 2;
    const bool last = step + 1 == plan.passes;
    const sort_pass<unsigned, unchanged, Position> pass = {
        scratch.keys[1 - to], size,        kept,        scratch.indices[1 - to],
        unchanged{},          job.bins,    first.radix, static_cast<int>(step) * plan.digit_bits,
        first.mask,           first.tables};
    key_outputs<Position> also = {scratch.keys[to], nullptr, last ? scratch.starts.data() : nullptr};
    if (Job::padded || !last) {
      KERF_DETAIL_TRY(detail::launch_keyed(plan, pass, to_copy(to), also, on_stream));
    } else if constexpr (!Job::padded) {
      also.keys = nullptr;
      const sorted_runs<decltype(job.out.order), Position> out = {job.out.order, size, nullptr, {}};
      KERF_DETAIL_TRY(detail::launch_keyed(plan, pass, out, also, on_stream));
    }
  }
  const auto room = kerf::workspace(scratch.for_scan);
  if constexpr (Job::padded) {
    KERF_DETAIL_TRY(detail::close_gaps(scratch.starts, scratch.starts.data(), room, kerf::stream(on_stream)));
    KERF_DETAIL_TRY(detail::pad_offsets(scratch.starts, job.out, room, kerf::stream(on_stream)));
    const auto blocks = static_cast<unsigned>(smaller(divide_up<size_t>(size, count_threads), size_t{1} << 24));
    const unsigned from = (plan.passes - 1) % 2;
    return detail::launch_own(pad_runs<Position, decltype(job.out)>, blocks, count_threads, kerf::layout(), on_stream,
                              scratch.keys[from], scratch.indices[from], span<const Position>(scratch.starts), job.out);
  } else {
    return detail::close_gaps(scratch.starts, job.out.offsets, room, kerf::stream(on_stream));
  }
}

/// The workspace that the scans of `launch_passes` need.
template <class Position, class Job>
status size_scans(const Job& job, size_t& bytes) {
  const span starts(static_cast<Position*>(nullptr), size_t{job.bins} + 1);
  if constexpr (Job::padded) {
    size_t of_sum = 0;
    KERF_DETAIL_TRY(detail::pad_offsets(starts, job.out, kerf::workspace_size_to(of_sum)));
    KERF_DETAIL_TRY(detail::close_gaps(starts, starts.data(), kerf::workspace_size_to(bytes)));
    bytes = larger(bytes, of_sum);
    return {};
  } else {
    return detail::close_gaps(starts, job.out.offsets, kerf::workspace_size_to(bytes));
  }
}

template <class Position, class Job, class... Options>
status launch_sort_with(const Job& job, const sort_schedule& plan, const Options&... options) {
  cudaStream_t on_stream = detail::stream_of(options...);
  const size_t size = job.samples.size();
  size_t scan_bytes = 0;
  if (plan.passes > 1) KERF_DETAIL_TRY(detail::size_scans<Position>(job, scan_bytes));
  const auto divide = [&](byte* start) {
    return sort_scratch<Position>(start, plan, size, job.bins, Job::padded, scan_bytes);
  };
  const auto launch = [&](byte* start) {
    const auto scratch = divide(start);
    const unsigned radix = plan.radix(job.bins);
    const sort_pass<typename Job::sample, decltype(job.binner), Position> pass = {
        job.samples.data(), size, nullptr, nullptr, job.binner, job.bins, radix, 0, plan.passes > 1 ? radix - 1 : ~0U,
        scratch.tables};
    if (plan.passes > 1) return detail::launch_passes(job, pass, plan, scratch, on_stream);
    if constexpr (sizeof(Position) == sizeof(unsigned)) {
      if (plan.source == count_source::samples) {
        return detail::launch_own(sort_small<plain<decltype(pass)>, decltype(job.out)>, pass.tables.tiles, plan.threads,
                                  small_sort_layout(pass.tables.pitch, plan.tile_size()), on_stream, pass, job.out);
      }
      if (plan.each == few_scatter_items) {
        return detail::launch_pass<few_scatter_items, false>(pass, job.out, {}, on_stream);
      }
      if (plan.each == most_scatter_items) {
        return detail::launch_pass<most_scatter_items, false>(pass, job.out, {}, on_stream);
      }
    }
    return detail::launch_pass<more_scatter_items, false>(pass, job.out, {}, on_stream);
  };
  return detail::with_scratch(divide(nullptr).bytes, launch, options...);
}

template <class Job, class... Options>
status launch_sparse(const Job& job, unsigned multiprocessors, const Options&... options) {
  using pass = sort_pass<typename Job::sample, decltype(job.binner), unsigned>;
  const auto size = static_cast<unsigned>(job.samples.size());
  const unsigned blocks =
      larger(divide_up<unsigned>(size, warp_size), smaller((job.bins / sparse_threads) + 1, multiprocessors));
  const auto launch = [&](byte* /*scratch*/) {
    return detail::launch_own(
        sort_sparse<pass, decltype(job.out)>, blocks, sparse_threads, sparse_sort_layout(size),
        detail::stream_of(options...),
        pass{job.samples.data(), size, nullptr, nullptr, job.binner, job.bins, job.bins, 0, ~0U, {}}, job.out);
  };
  return detail::with_scratch(0, launch, options...);
}

template <class Job, class... Options>
status launch_sort(const Job& job, const Options&... options) {
  if (job.samples.empty()) {
    const auto clear = [&](byte* /*scratch*/) {
      const size_t bytes = (size_t{job.bins} + 1) * sizeof(*job.out.offsets);
      return from_cuda(cudaMemsetAsync(job.out.offsets, 0, bytes, detail::stream_of(options...)), "clear the offsets");
    };
    return detail::with_scratch(0, clear, options...);
  }
  size_t multiprocessors = 0;
  size_t shared_bytes = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMultiProcessorCount, multiprocessors));
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
  const sort_shape shape = {job.samples.size(), job.bins, job.out.capacity > ~0U};
  const sort_schedule plan =
      detail::option_or<sort_schedule_option>(schedule_sort(shape, multiprocessors, shared_bytes), options...);
  if constexpr (!Job::padded && !has_option<sort_schedule_option, Options...>) {
    if (plan.passes > 1 && shape.samples <= most_sparse_samples && shape.bins <= most_sparse_bins) {
      return detail::launch_sparse(job, static_cast<unsigned>(multiprocessors), options...);
    }
  }
  if constexpr ((is_sink<decltype(job.out.order)> || cuda::std::is_same_v<decltype(job.out.order), uint64*>) &&
                sizeof(*job.out.offsets) == 8) {
    if (plan.wide) return detail::launch_sort_with<uint64>(job, plan, options...);
  }
  return detail::launch_sort_with<unsigned>(job, plan, options...);
}

}  // namespace
}  // namespace kerf::detail
