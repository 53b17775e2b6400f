// The histogram of a block, or of another group, in shared memory, with a number of bins that is chosen at run time.
//
// Its parts are in kerf/histogram/:
//
//   privatised_bins   the cells, with up to 32 copies of each bin
//   set_cells         the same for block_histogram_set.cuh, which has many histograms
//   counters          atomic additions for each counter type, and for fixed point
//   for_each_bin      the loop over a range or an image, which is made of the next three
//   binning           bins a vector of samples at once
//   weights           the option `weights`
//   warp_aggregation  sums the weights of conflicting lanes before the atomic
//
// The binners are in kerf/bins/. kerf/device/histogram.cuh maps the device-wide kernels, which count with this class.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/histogram/for_each_bin.cuh>
#include <kerf/histogram/privatised_bins.cuh>

namespace kerf {

/// How many cells are worth giving to a histogram of `bins` bins: as many privatised copies as fit in 32 KB.
/// A negative `bins` gives more than a layout can hold.
template <class Count, class Integer>
__host__ __device__ constexpr detail::size_t histogram_cells(Integer bins) {
  constexpr unsigned budget = detail::worthwhile_cell_bytes / sizeof(Count);
  const unsigned count = detail::saturated_count(bins);
  return detail::size_t{count} << detail::copy_shift(budget, count);
}

/// Counts into cells of type `Count`: a 32- or 64-bit integer, float or double.
template <class Count, class Group = detail::whole_block>
class block_histogram {
  static_assert((detail::is_counter<Count> && !cuda::std::is_const_v<Count>) ||
                    cuda::std::is_same_v<Count, detail::fixed_sum>,
                "kerf: a histogram's cells must be writable 32- or 64-bit integers, float or double");

 public:
  /// A cleared histogram of `bins` bins. Spare cells become privatised copies, so that fewer lanes conflict.
  /// Collective. Option: synced.
  template <class Given, class Cells, class Integer, class... Options,
            cuda::std::enable_if_t<detail::is_group<Given> && detail::is_integer<Integer>, int> = 0>
  KERF_DETAIL_DEVICE block_histogram(const Given& group, Cells&& cells, Integer bins, Options... options)
      : group_(detail::as_group_of_object<Group>(group)),
        bins_(detail::common_span(group_, cells).data(), detail::saturated_count(bins)) {
    detail::takes<detail::synced_option>::check(options...);
    const unsigned given = detail::saturated_count(detail::as_span(cells).size());
    const unsigned capacity = detail::smaller(given, max_cells);
    detail::require(bins_.size() <= capacity, "kerf: a histogram of %lld bins was given %lld cells\n", bins, capacity);
    // With one bin for each cell, the compiler knows the result of this test, and drops all code for copies.
    cleared_shift_ = bins_.size() == given ? 0 : detail::copy_shift(capacity, bins_.size());
    detail::enter(group_, options...);
    zero();
    detail::leave(group_, options...);
  }

  /// The same with one bin for each cell.
  template <class Given, class Cells, class... Options,
            cuda::std::enable_if_t<detail::is_group<Given> && (detail::is_option<Options> && ...), int> = 0>
  KERF_DETAIL_DEVICE block_histogram(const Given& group, Cells&& cells, Options... options)
      : block_histogram(group, cells, detail::as_span(cells).size(), options...) {}

  /// The same two for the whole block.
  template <class Cells, class Integer, class... Options, cuda::std::enable_if_t<detail::is_integer<Integer>, int> = 0>
  KERF_DETAIL_DEVICE block_histogram(Cells&& cells, Integer bins, Options... options)
      : block_histogram(this_block(), cells, bins, options...) {}

  template <class Cells, class... Options, cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
  KERF_DETAIL_DEVICE explicit block_histogram(Cells&& cells, Options... options)
      : block_histogram(this_block(), cells, options...) {}

  /// Chosen only to say what is wrong.
  template <class Cells, class Binner,
            cuda::std::enable_if_t<
                !detail::is_group<Cells> && !detail::is_integer<Binner> && !detail::is_option<Binner>, int> = 0>
  KERF_DETAIL_DEVICE block_histogram(Cells&& cells, Binner /*binner*/) : block_histogram(cells) {
    static_assert(sizeof(Binner) == 0,
                  "kerf: a histogram is made from cells and a number of bins; a binner goes to add_range, and a "
                  "group goes first");
  }

  block_histogram(const block_histogram&) = delete;
  block_histogram& operator=(const block_histogram&) = delete;
  ~block_histogram() = default;

  [[nodiscard]] KERF_DETAIL_DEVICE detail::size_t bins() const { return bins_.size(); }

  /// Counts one sample in a bin. Any thread may call it, in any branch. A bin outside [0, bins()) is dropped.
  /// A count in float cells traps before it passes 2^24.
  template <class Bin>
  KERF_DETAIL_DEVICE void add(Bin bin) const {
    added_.ones = true;
    if (in_range(bin)) bins_.count(index_of(bin), rank());
  }

  /// Adds `weight` to a bin, in the arithmetic of the cells' type.
  template <class Bin, class Weight = Count>
  KERF_DETAIL_DEVICE void add(Bin bin, Weight weight) const {
    static_assert(detail::is_integer<Weight> || !cuda::std::is_integral_v<Count>,
                  "kerf: integer cells would truncate these weights; use float cells, or kerf::fixed_point");
    added_.weights = true;
    if (in_range(bin)) bins_.add(index_of(bin), detail::convert<Count>(weight));
  }

  /// Adds 1 to a bin and gives its count before, or `Count(-1)` if the bin is dropped. A barrier must lie between it
  /// and an `add` to the same bin.
  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE Count claim(Bin bin) const {
    static_assert(cuda::std::is_integral_v<Count>, "kerf: claim needs integer counters");
    added_.ones = true;
    if (!in_range(bin)) return static_cast<Count>(-1);
    return bins_.claim(index_of(bin));
  }

  /// Adds 1 to bin `binner(sample)` for each sample of a range or an image. Collective; a barrier on entry and on
  /// return. Options: weights, synced.
  template <class Samples, class Binner, class... Options, cuda::std::enable_if_t<!detail::is_option<Binner>, int> = 0>
  KERF_DETAIL_DEVICE void add_range(Samples&& samples, Binner binner, Options... options) const {
    using namespace detail;
    takes<weights_option, synced_option>::check(options...);
    static_assert(!is_integer<Binner>, "kerf: add_range takes a binner after the samples, not their number");
    auto given = detail::weighting_of<Count>(options...);
    const auto all = detail::samples_to_read(group_, bins_.in_use(), samples, given);
    detail::check_apart(detail::memory_of_binner(binner), bins_.in_use());
    detail::enter(group_, options...);
    if (all.size() != 0) detail::require_valid(binner, rank(), threads());
    constexpr bool weighted = decltype(given)::weighted;
    using amount = weight_sum<Count, decltype(given.encode)>;
    (weighted ? added_.weights : added_.ones) = true;
    if constexpr (cuda::std::is_same_v<amount, fixed_sum>) added_.fixed_point = true;
    if constexpr (cuda::std::is_same_v<Binner, unchanged> && !weighted &&
                  is_one_of<plain<decltype(detail::first_sample(all))>, unsigned char, char>) {
      // With 256 bins or more every byte is in range, so the bounds test is skipped. It would limit the speed here.
      if (bins_.size() > 0xff) {
        read<Count>(all, byte_value{}, given, [&](unsigned bin, Count /*one*/) { bins_.count(bin, rank()); });
        return detail::leave(group_, options...);
      }
    }
    using index = decltype(detail::bin_index(binner(detail::first_sample(all))));  // NVRTC takes no generic lambda
    read<amount>(all, binner, given, [&](index bin, [[maybe_unused]] amount weight) {
      if (!detail::is_bin(binner, bin) || !in_range(bin)) return;
      if constexpr (weighted) {
        bins_.add(index_of(bin), weight);
      } else {
        bins_.count(index_of(bin), rank());
      }
    });
    detail::leave(group_, options...);
  }

  /// `add_range` where each sample is its bin.
  template <class Samples, class... Options, cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
  KERF_DETAIL_DEVICE void add_range(Samples&& samples, Options... options) const {
    add_range(samples, detail::unchanged{}, options...);
  }

  /// The total of one bin, or 0 if there is none such. Any thread may call it, once a barrier has followed the adding.
  /// It leaves the copies as they are, which spares the barriers of `counts`.
  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE Count total(Bin bin) const {
    return in_range(bin) ? checked_total(index_of(bin)) : Count{};
  }

  /// Folds the copies into one and gives it, to read or write. Until clear(), every call acts on these values.
  /// Collective; a barrier on entry and on return.
  KERF_DETAIL_DEVICE cuda::std::span<Count> counts() {
    group_.sync_all();
    added_.weights = true;  // the caller may write any values
    if (bins_.shift() == 0) return {bins_.cells(), bins_.size()};
    for (unsigned first = 0; first < bins_.size(); first += threads()) {
      const unsigned bin = first + rank();
      const Count total = bin < bins_.size() ? checked_total(bin) : Count{};
      // The totals overwrite copies of bins of this round or an earlier one, so all threads must have read those.
      group_.sync();
      if (bin < bins_.size()) bins_.cells()[bin] = total;
    }
    bins_.use_copies(0, rank());
    group_.sync();
    return {bins_.cells(), bins_.size()};
  }

  /// Adds this histogram's totals to `counts`, atomically, so any number of blocks may share them. It clears nothing.
  /// Collective. `counts` holds at least bins() counters, which may be wider than the cells. Copies are summed in the
  /// counters' type, so negative weights need signed cells. Option: synced.
  /// Traps if unweighted counts take a `float` or `int` counter past the most that it holds.
  template <class Counts, class... Options>
  KERF_DETAIL_DEVICE void flush_to(Counts&& counts, Options... options) const {
    detail::takes<detail::synced_option>::check(options...);
    const auto out = detail::output_span(group_, counts);
    using counter = detail::element_of<Counts>;
    detail::check_counters_hold<counter, Count>();
    detail::require(out.size() >= bins_.size(), "kerf: a histogram of %lld bins was flushed to %lld counters\n",
                    bins_.size(), out.size());
    detail::check_apart(out.first(bins_.size()), bins_.in_use());
    detail::enter(group_, options...);
    flush(cuda::std::span<counter>(out));
    detail::leave(group_, options...);
  }

  /// Sets every bin to zero. Collective; a barrier on entry and on return.
  KERF_DETAIL_DEVICE void clear() {
    group_.sync_all();
    zero();
    group_.sync();
  }

 private:
  static constexpr unsigned max_cells = 0xffffffffU / sizeof(Count);
  static constexpr bool takes_fixed_point =
      cuda::std::is_integral_v<Count> && cuda::std::is_signed_v<Count> && sizeof(Count) == 8;

  /// What this thread has added since the cells were cleared. It decides which overflows trap. The compiler nearly
  /// always knows it, and then it takes no register.
  struct additions {
    bool ones = false;
    bool weights = false;
    bool fixed_point = false;  // the same in all threads
  };

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned rank() const { return static_cast<unsigned>(group_.thread_rank()); }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned threads() const { return static_cast<unsigned>(group_.num_threads()); }

  /// Whether the bins are plain counts of samples. Collective.
  [[nodiscard]] KERF_DETAIL_DEVICE bool holds_only_ones() const {
    const bool any_ones = group_.sync_count(added_.ones) != 0;
    const bool any_weights = group_.sync_count(added_.weights) != 0;
    return any_ones && !any_weights;
  }

  /// Chooses which overflow check the flush makes. Unsigned counters wrap, as in C++, and no count fills 64 bits. So
  /// those need none, and their flush does not wait for its atomics.
  template <class Counter>
  KERF_DETAIL_DEVICE void flush(cuda::std::span<Counter> out) const {
    if constexpr (cuda::std::is_signed_v<Counter> && sizeof(Counter) == 4) {
      using exact = cuda::std::conditional_t<cuda::std::is_integral_v<Count>, long long, Count>;
      if (holds_only_ones()) return flush_as<exact, true>(out);
    } else if constexpr (takes_fixed_point && cuda::std::is_integral_v<Counter>) {
      if (added_.fixed_point) return flush_as<detail::fixed_sum, true>(out);
    }
    flush_as<Counter, false>(out);
  }

  template <class Total, bool Checked, class Counter>
  KERF_DETAIL_DEVICE void flush_as(cuda::std::span<Counter> out) const {
    for (unsigned bin = rank(); bin < bins_.size(); bin += threads()) {
      detail::add_to_counter<Checked>(&out[bin], bins_.template total_of<Total>(bin));
    }
  }

  template <class Amount, class Samples, class Binner, class Weighting, class Add>
  KERF_DETAIL_DEVICE void read(Samples samples, Binner binner, const Weighting& given, Add add_one) const {
    const bool aggregate = detail::aggregation_pays(bins_.shift());
    detail::for_each_bin<detail::size_t, Amount, Weighting::weighted>(group_, samples, binner, given, aggregate,
                                                                      add_one);
  }

  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE bool in_range(Bin bin) const {
    return detail::bin_index(bin) < bins_.size();
  }

  /// For a bin that is in range.
  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned index_of(Bin bin) {
    return static_cast<unsigned>(detail::bin_index(bin));
  }

  /// The total of a bin that is in range. Traps if a fixed-point sum overflows.
  [[nodiscard]] KERF_DETAIL_DEVICE Count checked_total(unsigned bin) const {
    if constexpr (takes_fixed_point) {
      if (added_.fixed_point) return detail::as_count<Count>(bins_.template total_of<detail::fixed_sum>(bin));
    }
    return bins_.template total_of<Count>(bin);
  }

  KERF_DETAIL_DEVICE void zero() {
    bins_.use_copies(cleared_shift_, rank());
    added_ = {};
    bins_.zero(rank(), threads());
  }

  Group group_;
  detail::privatised_bins<Count> bins_;
  int cleared_shift_ = 0;  // log2 of the copies that a cleared histogram has; counts() leaves one
  mutable additions added_;
};

template <class Cells, class... Rest, detail::unless_group<Cells> = 0>
block_histogram(Cells&&, Rest...)
    -> block_histogram<typename decltype(detail::as_span(cuda::std::declval<Cells&>()))::element_type>;

template <class Group, class Cells, class... Rest, detail::if_group<Group> = 0>
block_histogram(const Group&, Cells&&, Rest...)
    -> block_histogram<typename decltype(detail::as_span(cuda::std::declval<Cells&>()))::element_type,
                       detail::group_of<Group>>;

}  // namespace kerf
