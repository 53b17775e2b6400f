// The histogram of a block, or of another group, in shared memory, with a number of bins that is chosen at run time.
#pragma once

#include <kerf/core/operators.cuh>
#include <kerf/group/collective.cuh>
#include <kerf/histogram/counters.cuh>
#include <kerf/histogram/weights.cuh>

namespace kerf {
namespace detail {

/// log2 of the copies of `bins` bins that `cells` cells hold: one for each lane at most.
__host__ __device__ constexpr int copy_shift(unsigned cells, unsigned bins) {
  const int shift = smaller(bit_length(cells) - bit_length(bins), bit_length(unsigned{warp_size}));
  return shift <= 0 ? 0 : smaller(shift - ((cells >> shift) < bins ? 1 : 0), bit_length(warp_size - 1U));
}

/// Checks the arguments of `add_range`, and gives its samples as the reader takes them. The weights are changed to
/// match.
template <class Group, class Samples, class Weighting>
KERF_DETAIL_DEVICE auto samples_to_read(const Group& group, Samples& samples, Weighting& given) {
  if constexpr (cuda::std::is_same_v<plain<Samples>, index_range>) {
    return samples;  // the device layer's generated samples, of which the binner gets the indices
  } else {
    detail::check_device_range(samples);
    auto all = detail::as_plane(samples);
    detail::check_common(group, all.data, all.size());
    if constexpr (Weighting::weighted) {
      const auto& values = given.weights.values;
      detail::check_common(group, values.data, values.size());
      detail::require(values.rows == all.rows && values.cols == all.cols,
                      "kerf: %lld samples were given %lld weights; the two must have one shape\n", all.size(),
                      values.size());
      if constexpr (cuda::std::is_same_v<decltype(given.encode), fixed_point_encoder>) {
        detail::require(given.encode.valid(), "kerf: the bound of fixed_point is negative, NaN or infinite\n");
      }
    }
    detail::straighten(all, given.weights);
    return all;
  }
}

}  // namespace detail

/// How many cells are worth giving to a histogram of `bins` bins: copies of them, as far as 32 KB go.
/// A negative `bins` gives more than a layout can hold.
template <class Count, class Integer>
__host__ __device__ constexpr detail::size_t histogram_cells(Integer bins) {
  constexpr unsigned budget = 32 * 1024 / sizeof(Count);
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
  /// A cleared histogram of `bins` bins. Spare cells become copies, which keep a warp's lanes out of each other's way.
  /// Collective. Option: synced.
  template <class Given, class Cells, class Integer, class... Options,
            cuda::std::enable_if_t<detail::is_group<Given> && detail::is_integer<Integer>, int> = 0>
  KERF_DETAIL_DEVICE block_histogram(const Given& group, Cells&& cells, Integer bins, Options... options)
      : group_(detail::as_group_of_object<Group>(group)),
        cells_(detail::common_span(group_, cells).data()),
        bins_(detail::saturated_count(bins)) {
    detail::takes<detail::synced_option>::check(options...);
    const unsigned given = detail::saturated_count(detail::as_span(cells).size());
    const unsigned capacity = detail::smaller(given, max_cells);
    detail::require(bins_ <= capacity, "kerf: a histogram of %lld bins was given %lld cells\n", bins, capacity);
    // The compiler sees through this test where there is one bin for each cell, and drops all code for copies.
    cleared_shift_ = bins_ == given ? 0 : detail::copy_shift(capacity, bins_);
    detail::enter(group_, options...);
    zero();
    leave(options...);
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

  [[nodiscard]] KERF_DETAIL_DEVICE detail::size_t bins() const { return bins_; }

  /// Counts one sample in a bin. Any thread may call it, in any branch. A bin outside [0, bins()) is dropped.
  /// A count in float cells traps before it passes 2^24.
  template <class Bin>
  KERF_DETAIL_DEVICE void add(Bin bin) const {
    added_.ones = true;
    if (holds(bin)) count_held(index_of(bin));
  }

  /// Adds `weight` to a bin, in the arithmetic of the cells' type.
  template <class Bin, class Weight = Count>
  KERF_DETAIL_DEVICE void add(Bin bin, Weight weight) const {
    static_assert(detail::is_integer<Weight> || !cuda::std::is_integral_v<Count>,
                  "kerf: integer cells would truncate these weights; use float cells, or kerf::fixed_point");
    added_.weights = true;
    if (holds(bin)) add_held(index_of(bin), detail::convert<Count>(weight));
  }

  /// Adds 1 to a bin and gives its count before, or `Count(-1)` if the bin is dropped. A barrier must lie between it
  /// and an `add` to the same bin.
  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE Count claim(Bin bin) const {
    static_assert(cuda::std::is_integral_v<Count>, "kerf: claim needs integer counters");
    added_.ones = true;
    if (!holds(bin)) return static_cast<Count>(-1);
    // All claims go to the first copy, which puts them in one order.
    Count* copies = cells_ + (index_of(bin) << shift_);
    auto before = detail::atomic_add<Count>(copies, 1);
    KERF_DETAIL_NO_UNROLL
    for (unsigned copy = 1; copy < 1U << shift_; ++copy) before = detail::sum{}(before, copies[copy]);
    return before;
  }

  /// Adds 1 to bin `binner(sample)` for each sample of a range or an image. Collective; a barrier on entry and on
  /// return. Options: weights, synced.
  template <class Samples, class Binner, class... Options, cuda::std::enable_if_t<!detail::is_option<Binner>, int> = 0>
  KERF_DETAIL_DEVICE void add_range(Samples&& samples, Binner binner, Options... options) const {
    using namespace detail;
    takes<weights_option, synced_option>::check(options...);
    static_assert(!is_integer<Binner>, "kerf: add_range takes a binner after the samples, not their number");
    auto given = detail::weighting_of<Count>(options...);
    const auto all = detail::samples_to_read(group_, samples, given);
    detail::enter(group_, options...);
    if (all.size() != 0) detail::require_valid(binner, rank(), threads());
    constexpr bool weighted = decltype(given)::weighted;
    using amount = weight_sum<Count, decltype(given.encode)>;
    (weighted ? added_.weights : added_.ones) = true;
    if constexpr (cuda::std::is_same_v<amount, fixed_sum>) added_.fixed_point = true;
    if constexpr (cuda::std::is_same_v<Binner, unchanged> && !weighted &&
                  is_one_of<plain<decltype(detail::first_sample(all))>, unsigned char, char>) {
      // With 256 bins or more every byte is in range, so the bounds test is skipped. It would limit the speed here.
      if (bins_ > 0xff) {
        read<Count>(all, byte_value{}, given, [&](unsigned bin, Count /*one*/) { count_held(bin); });
        return leave(options...);
      }
    }
    using index = decltype(detail::bin_index(binner(detail::first_sample(all))));  // NVRTC takes no generic lambda
    read<amount>(all, binner, given, [&](index bin, [[maybe_unused]] amount weight) {
      if (!detail::is_bin(binner, bin) || !holds(bin)) return;
      if constexpr (weighted) {
        add_held(index_of(bin), weight);
      } else {
        count_held(index_of(bin));
      }
    });
    leave(options...);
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
    return holds(bin) ? total_held(index_of(bin)) : Count{};
  }

  /// Folds the copies into one and gives it, to read or write. Until clear(), every call acts on these values.
  /// Collective; a barrier on entry and on return.
  KERF_DETAIL_DEVICE cuda::std::span<Count> counts() {
    group_.sync_all();
    added_.weights = true;  // the caller may write any values
    if (shift_ == 0) return {cells_, bins_};
    for (unsigned first = 0; first < bins_; first += threads()) {
      const unsigned bin = first + rank();
      const Count total = bin < bins_ ? total_held(bin) : Count{};
      // These cells are copies of bins of this round or an earlier one, which must be read first.
      group_.sync();
      if (bin < bins_) cells_[bin] = total;
    }
    use_copies(0);
    group_.sync();
    return {cells_, bins_};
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
    static_assert(detail::is_counter<counter> && sizeof(counter) >= sizeof(Count),
                  "kerf: flush_to needs 32- or 64-bit counters that are at least as wide as the cells");
    static_assert(cuda::std::is_integral_v<Count> || !cuda::std::is_integral_v<counter>,
                  "kerf: integer counters would truncate floating cells");
    detail::require(out.size() >= bins_, "kerf: a histogram of %lld bins was flushed to %lld counters\n", bins_,
                    out.size());
    detail::enter(group_, options...);
    flush(cuda::std::span<counter>(out));
    leave(options...);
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

  /// The barrier on return. It looks for threads that have returned, if the call had no entry barrier to do so.
  template <class... Options>
  KERF_DETAIL_DEVICE void leave(const Options&... /*options*/) const {
    if constexpr (detail::has_option<detail::synced_option, Options...>) {
      group_.sync_all();
    } else {
      group_.sync();
    }
  }

  /// Whether the bins are plain counts of samples. Collective.
  [[nodiscard]] KERF_DETAIL_DEVICE bool holds_only_ones() const {
    const bool any_ones = group_.sync_count(added_.ones) != 0;
    const bool any_weights = group_.sync_count(added_.weights) != 0;
    return any_ones && !any_weights;
  }

  /// Chooses the check. Unsigned counters wrap, as in C++, and no count fills 64 bits. So those need none, and their
  /// flush does not wait for its atomics.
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
    for (unsigned bin = rank(); bin < bins_; bin += threads()) {
      detail::add_to_counter<Checked>(&out[bin], total_of<Total>(bin));
    }
  }

  template <class Amount, class Samples, class Binner, class Weighting, class Add>
  KERF_DETAIL_DEVICE void read(Samples samples, Binner binner, const Weighting& given, Add add_one) const {
    const bool combine = detail::pays_to_combine(shift_);
    detail::for_each_bin<detail::size_t, Amount, Weighting::weighted>(group_, samples, binner, given, combine, add_one);
  }

  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE bool holds(Bin bin) const {
    return detail::bin_index(bin) < bins_;
  }

  /// A bin that the histogram holds, as the `_held` functions take it.
  template <class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned index_of(Bin bin) {
    return static_cast<unsigned>(detail::bin_index(bin));
  }

  // A bin's copies are neighbours, so lanes that use different copies use different banks.
  template <class Amount>
  KERF_DETAIL_DEVICE void add_held(unsigned bin, Amount weight) const {
    detail::add_to_cell(reinterpret_cast<Amount*>(own_copy_ + (bin * bin_bytes_)), weight);
  }

  KERF_DETAIL_DEVICE void count_held(unsigned bin) const {
    if constexpr (cuda::std::is_same_v<Count, float>) {
      detail::count_in_floats(cells_ + (bin << shift_), rank() & ((1U << shift_) - 1), shift_);
    } else {
      add_held(bin, Count{1});
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE Count total_held(unsigned bin) const {
    if constexpr (takes_fixed_point) {
      if (added_.fixed_point) return detail::as_count<Count>(total_of<detail::fixed_sum>(bin));
    }
    return total_of<Count>(bin);
  }

  template <class Total>
  [[nodiscard]] KERF_DETAIL_DEVICE Total total_of(unsigned bin) const {
    const Count* copies = cells_ + (bin << shift_);
    Total total{};
    // Neighbouring threads start at different copies, and so in different banks.
    const auto add_copy = [&](unsigned turn, unsigned count) {
      total = detail::sum{}(total, static_cast<Total>(copies[(bin ^ turn) & (count - 1)]));
    };
    if (1 << shift_ == detail::warp_size) {
      // Unrolled, the loads overlap. On a small input that wait is a good part of the whole time.
      KERF_DETAIL_UNROLL
      for (unsigned turn = 0; turn < detail::warp_size; ++turn) add_copy(turn, detail::warp_size);
    } else {
      KERF_DETAIL_NO_UNROLL
      for (unsigned turn = 0; turn < 1U << shift_; ++turn) add_copy(turn, 1U << shift_);
    }
    return total;
  }

  KERF_DETAIL_DEVICE void use_copies(int shift) {
    shift_ = shift;
    own_copy_ = reinterpret_cast<detail::byte*>(cells_ + detail::kept_in_register(rank() & ((1U << shift) - 1)));
    bin_bytes_ = detail::kept_in_register(static_cast<unsigned>(sizeof(Count)) << shift);
  }

  KERF_DETAIL_DEVICE void zero() {
    use_copies(cleared_shift_);
    added_ = {};
    constexpr unsigned in_vector = detail::vector_bytes / sizeof(Count);
    const unsigned cells = bins_ << shift_;
    const unsigned in_vectors = detail::aligned_for_words<Count, in_vector>(cells_) ? cells / in_vector * in_vector : 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned cell = rank() * in_vector; cell < in_vectors; cell += threads() * in_vector) {
      detail::store_words(cells_ + cell, detail::blank<Count, in_vector>());
    }
    KERF_DETAIL_NO_UNROLL
    for (unsigned cell = in_vectors + rank(); cell < cells; cell += threads()) cells_[cell] = Count{};
  }

  Group group_;
  Count* cells_;
  unsigned bins_;
  int cleared_shift_ = 0;  // log2 of the copies that a cleared histogram has
  int shift_ = 0;          // log2 of the copies that it has now
  // With these two, a cell's address is one multiply-add.
  detail::byte* own_copy_ = nullptr;
  unsigned bin_bytes_ = 0;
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
