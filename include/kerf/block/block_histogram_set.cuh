// Many histograms in one block's shared memory, with up to four sums in each bin. A boosted tree needs that: for each
// feature and bin, it sums a gradient and a Hessian. kerf/histogram/set_cells.cuh has the order of the cells.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/histogram/set_cells.cuh>

namespace kerf {

/// The part of a layout for `histograms` histograms of `bins` bins, with `Values` sums of type `Count` in each bin.
/// It carves to the cells of a `block_histogram_set`. It takes room for a power of two of histograms, or for a multiple
/// of 32. If that is under 32 KB, it may take up to 32 KB, for privatised copies.
template <class Count, int Values = 1, class Histograms, class Bins>
__host__ __device__ constexpr auto histogram_set(Histograms histograms, Bins bins) {
  static_assert(detail::is_counter<Count> && !cuda::std::is_const_v<Count>,
                "kerf: a histogram's cells must be writable 32- or 64-bit integers, float or double");
  static_assert(Values >= 1 && Values <= 4, "kerf: a bin of a histogram_set holds 1 to 4 values");
  return detail::set_part<Count, Values>(detail::histograms_across_banks(
      detail::saturated_count(histograms), detail::saturated_count(bins), Values * sizeof(Count)));
}

/// Sums values in the cells that a `histogram_set` carves to. It is fastest when neighbouring threads add to
/// neighbouring histograms. 32 of those have no bank conflict, whatever their bins are.
template <class Count, int Values = 1, class Group = detail::whole_block>
class block_histogram_set {
 public:
  /// Cleared histograms. Collective. Option: synced.
  template <class Given, class... Options, detail::if_group<Given> = 0>
  KERF_DETAIL_DEVICE block_histogram_set(const Given& group, detail::set_view<Count, Values> cells, Options... options)
      : group_(detail::as_group_of_object<Group>(group)), cells_(cells, rank()) {
    detail::takes<detail::synced_option>::check(options...);
    detail::check_common(group_, cells.words.data(), cells.words.size());
    detail::enter(group_, options...);
    cells_.zero(rank(), threads());
    detail::leave(group_, options...);
  }

  /// The same for the whole block.
  template <class... Options>
  KERF_DETAIL_DEVICE explicit block_histogram_set(detail::set_view<Count, Values> cells, Options... options)
      : block_histogram_set(this_block(), cells, options...) {}

  block_histogram_set(const block_histogram_set&) = delete;
  block_histogram_set& operator=(const block_histogram_set&) = delete;
  ~block_histogram_set() = default;

  [[nodiscard]] KERF_DETAIL_DEVICE detail::size_t histograms() const { return cells_.order().histograms; }
  [[nodiscard]] KERF_DETAIL_DEVICE detail::size_t bins() const { return cells_.order().bins; }

  /// Adds one value to each sum of a bin, in the arithmetic of `Count`. Any thread may call it, in any branch. It does
  /// nothing if there is no such histogram or bin.
  template <class Histogram, class Bin, class... Amounts>
  KERF_DETAIL_DEVICE void add(Histogram histogram, Bin bin, Amounts... values) const {
    static_assert(sizeof...(Amounts) == Values,
                  "kerf: add takes a histogram, a bin, and one value for each of its sums");
    static_assert((detail::is_integer<Amounts> && ...) || !cuda::std::is_integral_v<Count>,
                  "kerf: integer cells would truncate these weights; use float cells, or kerf::fixed_point");
    if constexpr (sizeof...(Amounts) == Values) {
      cells_.add(detail::bin_index(histogram), detail::bin_index(bin), {detail::convert<Count>(values)...});
    }
  }

  /// The sums of one bin, or zeros if there is none such. Any thread may call it, once a barrier has followed the
  /// adding.
  template <class Histogram, class Bin>
  [[nodiscard]] KERF_DETAIL_DEVICE cuda::std::array<Count, Values> totals(Histogram histogram, Bin bin) const {
    cuda::std::array<Count, Values> sums = {};
    if (!cells_.order().has(detail::bin_index(histogram), detail::bin_index(bin))) return sums;
    KERF_DETAIL_UNROLL
    for (unsigned value = 0; value < Values; ++value) {
      sums[value] = cells_.template total<Count>(index_of(histogram), index_of(bin), value);
    }
    return sums;
  }

  /// Adds each sum to `counts[(histogram * bins() + bin) * Values + value]`, atomically, so any number of blocks may
  /// share them. It clears nothing. Collective. The counters may be wider than the cells. Option: synced.
  template <class Counts, class... Options>
  KERF_DETAIL_DEVICE void flush_to(Counts&& counts, Options... options) const {
    detail::takes<detail::synced_option>::check(options...);
    const auto out = detail::output_span(group_, counts);
    detail::check_counters_hold<detail::element_of<Counts>, Count>();
    const detail::size_t sums = histograms() * bins() * Values;
    detail::require(out.size() >= sums, "kerf: a histogram set of %lld sums was flushed to %lld counters\n", sums,
                    out.size());
    detail::check_apart(out.first(sums), cells_.in_use());
    detail::enter(group_, options...);
    cells_.flush(out.data(), rank(), threads());
    detail::leave(group_, options...);
  }

  /// Sets every sum to zero. Collective; a barrier on entry and on return.
  KERF_DETAIL_DEVICE void clear() {
    group_.sync_all();
    cells_.zero(rank(), threads());
    group_.sync();
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned rank() const { return static_cast<unsigned>(group_.thread_rank()); }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned threads() const { return static_cast<unsigned>(group_.num_threads()); }

  /// For a histogram or a bin that is in range.
  template <class Integer>
  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned index_of(Integer x) {
    return static_cast<unsigned>(detail::bin_index(x));
  }

  Group group_;
  detail::set_cells<Count, Values> cells_;
};

template <class Group, class Count, int Values, class... Options, detail::if_group<Group> = 0>
block_histogram_set(const Group&, detail::set_view<Count, Values>, Options...)
    -> block_histogram_set<Count, Values, detail::group_of<Group>>;

template <class... Arguments>
block_histogram_set(Arguments&&...) -> block_histogram_set<typename detail::refuse_parts<Arguments...>::type>;

}  // namespace kerf
