// A stable sort by bin for a block, or another group: of a range, or of the items that its threads hold.
//
// It is a counting sort. In sort/, rank_memory.cuh lays out the cells. rank_by_votes.cuh ranks a tile with any number
// of bins, and rank_by_counters.cuh one with few. rank.cuh chooses between those, and sorts a range tile by tile.
// output.cuh writes the order, the offsets and the padding.
#pragma once

#include <kerf/sort/rank.cuh>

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
        memory_(detail::carve_rank_memory(group_, detail::output_span(group_, cells), bins)),
        scan_(group_, memory_.scan(), options...) {}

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
    constexpr bool is_striped = detail::has_option<detail::striped_option, Options...>;
    return detail::rank_tile<is_striped>(group_, scan_, memory_, detail::checked_own_items<true>(own));
  }

  /// The first place of a bin in the tile that was ranked last, or its `kept` if there is no such bin. Any thread may
  /// call it.
  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE int start(Bin bin) const {
    return memory_.starts()[detail::bin_or_none(detail::bin_index(bin), memory_.bins)];
  }

  /// Sets `order[offsets[b]]` up to `order[offsets[b + 1]]` to the indices of the samples whose `binner(sample)` is b,
  /// ascending. A sample in no bin is dropped. Collective; a barrier on entry and on return.
  /// Options: pad_to, tile_bins_to, synced.
  template <class Samples, class Binner, class Order, class Offsets, class... Options,
            cuda::std::enable_if_t<!detail::is_option<detail::plain<Offsets>>, int> = 0>
  KERF_DETAIL_DEVICE void sort_range(Samples&& samples, Binner binner, Order&& order, Offsets&& offsets,
                                     Options... options) const {
    detail::takes<detail::pad_option, detail::tile_bins_option, detail::synced_option>::check(options...);
    const auto in = detail::common_span(group_, samples);
    const auto out =
        detail::checked_sort_output(memory_, in, detail::memory_of_binner(binner), detail::output_span(group_, order),
                                    detail::output_span(group_, offsets), options...);
    if constexpr (detail::has_option<detail::tile_bins_option, Options...>) {
      detail::check_common(group_, out.tile_bins, detail::tile_bins_of(options...).size());
    }
    detail::check_sort_binner(binner, memory_.bins);
    detail::enter(group_, options...);
    detail::sort_by_tiles(group_, scan_, memory_, in, binner, out);
  }

  /// The same, where each sample is its bin.
  template <class Samples, class Order, class Offsets, class... Options,
            cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
  KERF_DETAIL_DEVICE void sort_range(Samples&& samples, Order&& order, Offsets&& offsets, Options... options) const {
    sort_range(samples, detail::unchanged{}, order, offsets, options...);
  }

 private:
  Group group_;
  detail::rank_memory memory_;
  block_scan<unsigned, detail::any_size, Group> scan_;
};

template <class Group, class Cells, class Integer, class... Options, detail::if_group<Group> = 0>
block_rank(const Group&, Cells&&, Integer, Options...) -> block_rank<detail::group_of<Group>>;

}  // namespace kerf
