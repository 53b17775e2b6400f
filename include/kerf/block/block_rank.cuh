// A stable sort by bin for a block, or another group: of a range, or of the items that its threads hold.
//
// Where the rest is: sort/rank_by_votes.cuh ranks a tile with any number of bins, and by_counters.cuh with few.
// cells.cuh divides the shared memory, and runs.cuh places the bins in the order.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/sort/rank_by_counters.cuh>
#include <kerf/sort/rank_by_votes.cuh>
#include <kerf/sort/runs.cuh>

namespace kerf {

/// The cells that a `block_rank` needs for `bins` bins or fewer, in a group of `threads` threads or fewer.
/// More than 65,535 bins or 1,024 threads give more than a layout can hold.
template <class Bins, class Threads>
__host__ __device__ constexpr detail::size_t rank_cells(Bins bins, Threads threads) {
  const detail::rank_plan plan = {detail::saturated_count(bins), detail::saturated_count(threads)};
  return plan.bins > detail::most_tile_count || plan.threads > detail::max_block_size ? ~0U : plan.best_cells();
}

/// Orders items by their bins, and those of one bin as they came.
template <class Group = detail::whole_block>
class block_rank {
 public:
  /// Takes `cells`, a range of `unsigned` in shared memory, over from whatever used it before. Collective.
  /// Option: synced.
  template <class Given, class Cells, class Integer, class... Options, detail::if_group<Given> = 0>
  KERF_DETAIL_DEVICE block_rank(const Given& group, Cells&& cells, Integer bins, Options... options)
      : group_(detail::as_group_of_object<Group>(group)),
        memory_(divide(detail::output_span(group_, cells), bins)),
        has_own_counters_(memory_.suits_own_counters() && detail::as_span(cells).size() >= memory_.best_cells()),
        scan_(group_, *reinterpret_cast<scan_storage<unsigned>*>(memory_.cells), options...) {}

  /// The same for the whole block.
  template <class Cells, class Integer, class... Options, detail::unless_group<Cells> = 0>
  KERF_DETAIL_DEVICE block_rank(Cells&& cells, Integer bins, Options... options)
      : block_rank(this_block(), cells, bins, options...) {}

  block_rank(const block_rank&) = delete;
  block_rank& operator=(const block_rank&) = delete;
  ~block_rank() = default;

  [[nodiscard]] KERF_DETAIL_DEVICE detail::size_t bins() const { return memory_.bins; }

  /// Sorts a tile whose items have the bins `own`, an integer `T[K]` or `cuda::std::array<T, K>` in each thread.
  /// The result has `place(i)` and `bin(i)` for each of this thread's items, and `kept`. Items in no bin get the bin
  /// `bins()`, and the places from `kept` on. Collective. Option: striped.
  template <class Items, class... Options>
  KERF_DETAIL_DEVICE auto rank(const Items& own, Options... options) const {
    detail::takes<detail::striped_option>::check(options...);
    static_assert(detail::is_own_items<const Items>, "kerf: rank takes a thread's own T[K] or cuda::std::array");
    return rank_own<detail::has_option<detail::striped_option, Options...>>(detail::checked_own_items<true>(own));
  }

  /// The first place of a bin in the tile that was ranked last, or its `kept` if there is no such bin. Any thread may
  /// call it.
  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE int start(Bin bin) const {
    return memory_.starts()[detail::bin_or_none(detail::bin_index(bin), memory_.bins)];
  }

  /// Sets `order[offsets[b]]` up to `order[offsets[b + 1]]` to the indices of the samples whose `binner(sample)` is b,
  /// ascending. A sample in no bin is dropped. Collective; a barrier on entry and on return. Options: pad_to, synced.
  template <class Samples, class Binner, class Order, class Offsets, class... Options,
            cuda::std::enable_if_t<!detail::is_option<detail::plain<Offsets>>, int> = 0>
  KERF_DETAIL_DEVICE void sort_range(Samples&& samples, Binner binner, Order&& order, Offsets&& offsets,
                                     Options... options) const {
    using namespace detail;
    takes<pad_option, synced_option>::check(options...);
    const auto in = detail::common_span(group_, samples);
    const auto runs = checked_runs(in, detail::output_span(group_, order), detail::output_span(group_, offsets),
                                   detail::option_or<pad_option>(run_padding{}, options...));
    const unsigned count = memory_.bins;
    if constexpr (has_valid<Binner>) detail::require(binner.valid(), "kerf: the binner says that it is not valid\n");
    if constexpr (has_size<Binner>) {
      detail::require(static_cast<size_t>(binner.size()) == count,
                      "kerf: the binner has %lld bins, and the block_rank has %lld\n", binner.size(), count);
    }
    const span<unsigned> next(memory_.cells + memory_.next_at(), count);
    detail::enter(group_, options...);
    const block_histogram histogram(group_, next, synced);
    histogram.add_range(in, binner, synced);
    runs.lay_out(
        group_, scan_, count, 0, 1, [&](unsigned bin) { return next[bin]; },
        [&](unsigned bin, unsigned first) { next[bin] = first; });

    const lane_place place = memory_.place;
    const size_t tile = size_t{memory_.threads} * range_items;
    KERF_DETAIL_NO_UNROLL
    for (size_t first = 0; first < in.size(); first += tile) {
      const auto length = static_cast<int>(smaller(in.size() - first, tile));
      auto own = detail::read_striped<range_items>(place, &in[first], length, [&](const element_of<Samples>& x) {
        return detail::bin_or_none(detail::bin_index(binner(x)), count);
      });
      detail::fill_striped(place, length, own, count);
      const auto ranked = rank(own.at, striped);
      KERF_DETAIL_UNROLL
      for (int i = 0; i < range_items; ++i) {
        if (ranked.place(i) >= ranked.kept) continue;
        const unsigned to =
            next[detail::as_index(ranked.bin(i))] + detail::as_index(ranked.place(i) - start(ranked.bin(i)));
        runs.set(runs.within(to), first + as_index(place.striped_index<range_items>(i)));
      }
      group_.sync();  // `next` has been read, and the order is written
      if (first + tile >= in.size()) return;
      for (unsigned bin = detail::as_index(group_.thread_rank()); bin < count; bin += memory_.threads) {
        next[bin] += detail::as_index(start(bin + 1) - start(bin));
      }
    }
    group_.sync();
  }

  /// The same, where each sample is its bin.
  template <class Samples, class Order, class Offsets, class... Options,
            cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
  KERF_DETAIL_DEVICE void sort_range(Samples&& samples, Order&& order, Offsets&& offsets, Options... options) const {
    sort_range(samples, detail::unchanged{}, order, offsets, options...);
  }

 private:
  static constexpr int range_items = 8;  // that a thread takes from a range at once

  template <class Cell, class Integer>
  KERF_DETAIL_DEVICE detail::rank_memory divide(cuda::std::span<Cell> cells, Integer bins) const {
    using namespace detail;
    static_assert(cuda::std::is_same_v<Cell, unsigned>, "kerf: the cells of a block_rank must be unsigned");
    const rank_plan plan = {detail::saturated_count(bins), detail::as_index(group_.num_threads())};
    detail::require(plan.bins > 0 && plan.bins <= most_tile_count,
                    "kerf: a block_rank has 1 to 65535 bins, and was given %lld\n", bins);
    detail::require(cells.size() >= plan.least_cells(), "kerf: ranking in %lld bins was given only %lld cells\n", bins,
                    cells.size());
    // What comes from a shuffle stays in a register. Otherwise the compiler would derive each address anew. `first` is
    // a multiple of the warp's size, so `zero` is 0, but the compiler knows only that it keeps the alignment.
    const int first = __shfl_sync(all_lanes, group_.thread_rank(), 0);
    const unsigned zero = detail::as_index(first) % warp_size / cells_in_vector * cells_in_vector;
    return {plan, reinterpret_cast<unsigned*>(detail::first_vector(cells)) + zero, detail::place_in_warp(group_, first),
            zero};
  }

  template <bool Striped, class Bin, detail::size_t Size>
  KERF_DETAIL_DEVICE auto rank_own(detail::own_items<Bin, Size> own) const {
    using namespace detail;
    static_assert(Size * max_block_size <= most_tile_count, "kerf: rank takes up to 63 items from each thread");
    constexpr int count = Size;
    detail::check_present(group_);
    ranked_items<count> ranked;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) ranked.words[i] = detail::bin_or_none(detail::bin_index(own.data[i]), memory_.bins);
    if constexpr (Striped || count == 1) {
      detail::rank_by_votes(group_, scan_, memory_, ranked.words);
    } else if (has_own_counters_) {
      detail::rank_by_counters(group_, scan_, memory_, ranked.words);
    } else {
      detail::rank_blocked_by_votes(group_, scan_, memory_, ranked.words);
    }
    ranked.kept = start(memory_.bins);
    return ranked;
  }

  template <class Sample, class Index, class Offset>
  KERF_DETAIL_DEVICE auto checked_runs(cuda::std::span<Sample> in, cuda::std::span<Index> order,
                                       cuda::std::span<Offset> offsets, detail::run_padding padding) const {
    using namespace detail;
    require(padding.valid(), "kerf: pad_to takes a multiple from 1 to 2147483647\n");
    detail::require(padding.fits<Index>(), "kerf: the order's type cannot hold the filler %lld\n", padding.filler);
    const size_t longest = padding.longest_order(in.size(), memory_.bins);
    detail::require(in.size() <= 1 || in.size() - 1 <= detail::largest_index<Index>(),
                    "kerf: the order's type is too narrow for %lld samples\n", in.size());
    detail::require(!padding.looks_like_index<Index>(in.size()),
                    "kerf: in the order's type, the filler %lld equals the index of one of the %lld samples; use a "
                    "wider order\n",
                    padding.filler, in.size());
    detail::require(longest <= smaller<size_t>(detail::largest_index<Offset>(), ~0U),
                    "kerf: an order of %lld is too long for the offsets' type, or for a block_rank\n", longest);
    detail::require(order.size() >= longest, "kerf: the order may need %lld slots, and has %lld\n", longest,
                    order.size());
    detail::require(offsets.size() > memory_.bins,
                    "kerf: %lld bins need one more offset than that, and were given %lld\n", memory_.bins,
                    offsets.size());
    const auto slots = order.first(longest);
    const auto cuts = offsets.first(memory_.bins + 1);
    const span cells(memory_.cells, memory_.own_at());
    detail::require(!detail::overlap(in, slots) && !detail::overlap(in, cuts) && !detail::overlap(slots, cuts) &&
                        !detail::overlap(in, cells) && !detail::overlap(slots, cells) && !detail::overlap(cuts, cells),
                    "kerf: the samples, order, offsets and cells of a sort must lie apart\n");
    return sorted_runs<Index*, Offset>{order.data(), longest, offsets.data(), padding};
  }

  Group group_;
  detail::rank_memory memory_;
  bool has_own_counters_;
  block_scan<unsigned, detail::any_size, Group> scan_;
};

template <class Group, class Cells, class Integer, class... Options, detail::if_group<Group> = 0>
block_rank(const Group&, Cells&&, Integer, Options...) -> block_rank<detail::group_of<Group>>;

}  // namespace kerf
