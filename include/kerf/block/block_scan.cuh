// Scans across a block: of one item a thread, of several, or of a range in shared or global memory.
#pragma once

#include <kerf/block/collective.cuh>
#include <kerf/block/range_scan.cuh>
#include <kerf/warp/team_scan.cuh>

namespace kerf {

/// Scans of `T` in a block of `Threads` threads, or of any size. Every call is collective, and needs no barrier
/// before or after it. `inclusive`, `exclusive` and `reduce` are those of detail::team_scan.
template <class T, int Threads = detail::any_block_size>
class block_scan : public detail::team_scan<T, detail::block_team<T, Threads>> {
 public:
  /// Takes `storage`, which is in shared memory, over from whatever used it before. Collective. Option: synced.
  template <class... Options>
  KERF_DETAIL_DEVICE explicit block_scan(scan_storage<T, Threads>& storage, Options... options)
      : block_scan::team_scan(detail::block_team<T, Threads>(storage)) {
    detail::takes<detail::synced_option>::check(options...);
    detail::check_common(&storage, 1);
    detail::enter(options...);
  }

  block_scan(const block_scan&) = delete;
  block_scan& operator=(const block_scan&) = delete;
  ~block_scan() = default;

  /// Scans the range `in` to the range `out`, which is at least as long and may be `in` itself. Gives the total.
  /// A barrier on entry and on return. Options: op, init, length, reverse, transform, synced.
  template <class In, class Out, class... Options>
  KERF_DETAIL_DEVICE T inclusive_range(In&& in, Out&& out, Options... options) const {
    return scan_range<detail::scan_kind::inclusive>(detail::common_span(in), detail::output_span(out), options...);
  }

  template <class In, class Out, class... Options>
  KERF_DETAIL_DEVICE T exclusive_range(In&& in, Out&& out, Options... options) const {
    return scan_range<detail::scan_kind::exclusive>(detail::common_span(in), detail::output_span(out), options...);
  }

  /// Gives `{before, total}`: how many flags are set in threads visited before this one, and in all.
  /// Options: init, length, reverse.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::count_result count(bool flag, Options... options) const {
    using namespace detail;
    takes<init_option, length_option, reverse_option>::check(options...);
    auto& team = this->team();
    const bool takes_part =
        !has_option<length_option, Options...> || team.rank() < detail::length_within(team.size(), options...);
    const count_result flags = team.template count<has_option<reverse_option, Options...>>(flag && takes_part);
    const auto start = detail::as_item<int>(detail::option_or<init_option>(0, options...));
    return {start + flags.before, start + flags.total};
  }

  /// Gives `{index, before}`: the first item of `in` at which the running sum exceeds `k`, and the sum of those
  /// visited before it. Items are not negative, and a zero is never picked. If the sum never exceeds `k`, the index
  /// is `in.size()` and `before` is the total. Barriers and options are those of `inclusive_range`.
  template <class In, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::find_result<T> find(In&& in, T k, Options... options) const {
    range_options::check(options...);
    detail::check_first_result<detail::scan_kind::exclusive, T, Options...>();
    const auto items = detail::common_span(in);
    detail::enter(options...);
    const auto found = detail::make_range_scan<T>(items, options...)
                           .find(this->team(), k, detail::start_of<T>(options...), items.size());
    __syncthreads();
    return found;
  }

 private:
  using range_options = detail::takes<detail::op_option, detail::init_option, detail::length_option,
                                      detail::reverse_option, detail::transform_option, detail::synced_option>;

  template <detail::scan_kind Kind, class In, class Out, class... Options>
  KERF_DETAIL_DEVICE T scan_range(cuda::std::span<In> in, cuda::std::span<Out> out, const Options&... options) const {
    using namespace detail;
    range_options::check(options...);
    detail::require(out.size() >= in.size(), "kerf: a scan of %lld items was given an output of %lld\n", in.size(),
                    out.size());
    if constexpr (checks_enabled) {
      const bool in_place = static_cast<const void*>(in.data()) == out.data() && sizeof(In) == sizeof(Out);
      detail::require(in_place || !detail::overlap(in, out.first(in.size())),
                      "kerf: a scan's output must be its input, or lie apart from it\n");
    }
    detail::check_start<Kind, T, Options...>(detail::length_within(in.size(), options...));
    detail::enter(options...);
    const T total = detail::make_range_scan<T>(in, options...)
                        .template scan<Kind>(this->team(), out.data(), detail::start_of<T>(options...));
    __syncthreads();
    return total;
  }
};

}  // namespace kerf
