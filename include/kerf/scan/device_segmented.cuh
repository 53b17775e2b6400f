// The scan that starts afresh in each segment. It is the scan of long rows, on totals that know whether a segment
// starts among their items. So the work is shared out by items, whatever the segments' lengths.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/scan/device_kernels.cuh>
#include <kerf/scan/device_segments.cuh>

namespace kerf::detail {

/// Some neighbouring items: their total from the last head on, or from the first item if none is a head.
template <class T>
struct since_head {
  T total;
  bool has_head;
};

template <class Op>
struct within_segment {
  Op& op;

  template <class T>
  KERF_DETAIL_DEVICE since_head<T> operator()(const since_head<T>& earlier, const since_head<T>& later) const {
    return {detail::combine(maybe<T>{earlier.total, !later.has_head}, later.total, op),
            earlier.has_head || later.has_head};
  }
};

template <class Job>
struct segmented_plan {
  using total = since_head<typename Job::value>;
  using storage = fixed_order_storage<total, Job::shape::threads>;

  // With the bitmap, five tiles fit where six did.
  static constexpr int resident_tiles = smaller(Job::resident_tiles, 5);

  __host__ __device__ static constexpr auto layout() {
    return kerf::layout(Job::staging(), kerf::object<storage>(),
                        kerf::array<unsigned>(tile_heads::words_for(Job::shape::size)));
  }
};

/// Tells a staged scan where its segments start, and takes their totals.
template <class Job, class Segments>
struct tile_segments {
  using value = typename Job::value;
  static constexpr bool exist = true;

  Job& job;
  const Segments& segments;
  tile_heads heads;
  unsigned tile;
  maybe<value> start;
  bool has_head = false;  // among the items that were walked
  size_t next_cut = 0;    // the one that ends the current segment

  static constexpr bool has_totals = Segments::numbered && is_given<decltype(job.totals)>;

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned heads_from(int item) const { return heads.from(item); }

  KERF_DETAIL_DEVICE void restart_if(bool is_head, maybe<value>& carry, maybe<value>& running) {
    running = is_head ? start : running;
    carry.present = carry.present && !is_head;
    // A sum without `init` has no start to combine with. Its first result is then the absent carry's value.
    if constexpr (Job::kind == scan_kind::exclusive) carry.value = is_head ? start.value : carry.value;
    has_head = has_head || is_head;
  }

  /// Comes before the walk from `item` that leaves the results.
  KERF_DETAIL_DEVICE void begin_at([[maybe_unused]] int item) {
    if constexpr (has_totals) next_cut = segments.cut_past(heads.first + as_index(item), tile);
  }

  /// Takes the total through an item, which is its segment's if the next item is a head.
  KERF_DETAIL_DEVICE void pass([[maybe_unused]] int item, [[maybe_unused]] const maybe<value>& carry,
                               [[maybe_unused]] const maybe<value>& rest) {
    if constexpr (has_totals) {
      if ((heads.from(item + 1) & 1) == 0) return;
      job.set_total(segments.number(next_cut - 1), carry, rest);
      next_cut = segments.next_cut_past(heads.first + as_index(item) + 1, next_cut + 1);
    }
  }
};

namespace {

/// The first `fetched` blocks also fetch a tile, as in `prepare_long_rows`.
template <class Job, class Segments>
__global__ void __launch_bounds__(Job::shape::threads)
    prepare_segments(Job job, Segments segments, unsigned tiles, unsigned fetched, span<uint4> scratch) {
  if (blockIdx.x < fetched) {
    detail::prefetch_tile(job, blockIdx.x, ~0U);
    if constexpr (!Segments::numbered) segments.prefetch(job, blockIdx.x);
  }
  detail::clear_by_grid(scratch);
  segments.prepare(job, tiles);
}

/// A tile in each block. Each also fetches the tile that is `lead` ahead.
template <class Job, class Segments>
__global__ void __launch_bounds__(Job::shape::threads, KERF_DETAIL_RESIDENT_BLOCKS(segmented_plan<Job>::resident_tiles))
    scan_segments(Job job, Segments segments, look_back<typename segmented_plan<Job>::total> carry, unsigned lead) {
  using value = typename Job::value;
  using plan = segmented_plan<Job>;
  using total = typename plan::total;
  assume_flat_block();
  const auto shared = plan::layout().carve();
  group_scanner<total, Job::shape::threads, whole_block, typename plan::storage> scanner(this_block(),
                                                                                         cuda::std::get<1>(shared));
  job.cut_to_row(0);
  segments.locate(job);
  // Blocks usually start in order, so the index serves for a hint.
  detail::prefetch_tile(job, blockIdx.x + lead, ~0U);
  segments.prefetch(job, size_t{blockIdx.x} + lead);
  const unsigned tile = carry.take(scanner, ~0U);
  const size_t first = size_t{tile} * Job::shape::size;
  if (first >= job.in.cols) return;
  const auto size = static_cast<int>(smaller<size_t>(job.in.cols - first, Job::shape::size));
  tile_segments<Job, Segments> cuts = {job, segments, {cuda::std::get<2>(shared).data(), first}, tile, job.start(0)};
  staged_scan<Job, part_of_row> staged(job, cuda::std::get<0>(shared).data(), scanner.rank(), {0, first, size},
                                       [&] { segments.mark(job, tile, cuts.heads); });
  __syncthreads();  // a thread's heads were marked by others

  within_segment<decltype(job.op)> op = {job.op};
  const value own = staged.reduce_run(cuts).value;
  const auto runs = scanner.scan_rows(total{own, cuts.has_head}, scanner.size(), divide_up(size, Job::shape::run), op);
  cuts.begin_at(staged.own_run());
  // If the last tile has a head, nothing before it matters. That is likely if this one has.
  const auto from_last_tile = [&](unsigned /*tile*/, maybe<total>& found) {
    if (tile == 0 || !runs.total.has_head) return false;
    found = {awaited<total>(carry.totals() + tile - 1).get(), true};
    return found.value.has_head;
  };
  const maybe<total> earlier =
      carry.exchange(scanner, detail::nothing<total>(), maybe<total>{runs.total, true}, op, from_last_tile);
  const bool continues = earlier.present && !(runs.before.present && runs.before.value.has_head);
  staged.scan(staged.own_run(), {earlier.value.total, continues}, {runs.before.value.total, runs.before.present}, cuts);
  staged.store();
}

}  // namespace
}  // namespace kerf::detail
