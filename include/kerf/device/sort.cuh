// A stable sort by bin of a range in device memory, with any number of bins.
#pragma once

#include <kerf/runtime/binner_validation.cuh>
#include <kerf/sort/device_launch.cuh>

namespace kerf {
namespace detail {
namespace {

/// Refuses outputs that are too short or too narrow for the worst case, whose length it gives.
template <class Index, class Offset>
status check_runs(size_t samples, size_t bins, size_t slots, run_padding padding, size_t& longest) {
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
auto order_of(Order& order) {
  if constexpr (is_sink<plain<Order>>) {
    return cuda::std::make_pair(plane<uint64>{}, order);
  } else {
    const auto slots = detail::as_row(order);
    return cuda::std::make_pair(slots, detail::as_unsigned_output(slots.data));
  }
}

template <class Samples, class Binner, class Order, class Offset, class... Options>
status sort_any(const Samples& input, const Binner& binner, Order& output, plane<Offset> offsets,
                const Options&... options) {
  constexpr bool to_sink = is_sink<plain<Order>>;
  const auto samples = detail::as_row(input).read_only();
  const auto [order, order_bits] = detail::order_of(output);
  using index = cuda::std::remove_pointer_t<decltype(order.data)>;
  takes<pad_option, stream_option, workspace_option, workspace_size_option, sort_schedule_option>::check(options...);
  KERF_DETAIL_TRY(detail::check_function(binner, "the binner"));
  KERF_DETAIL_TRY(detail::check_binner(binner));
  const operand edges(detail::memory_of_binner(binner), "the edges");
  const operand operands[] = {{samples, "the samples"}, edges, {order, "the order"}, {offsets, "the offsets"}};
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
  KERF_DETAIL_TRY(
      detail::check_runs<index, Offset>(samples.cols, bins, to_sink ? ~size_t{0} : order.cols, padding, longest));
  KERF_DETAIL_TRY(detail::check_memory({{samples, "the samples"},
                                        edges,
                                        {order.corner(1, to_sink ? 0 : longest), "the order"},
                                        {offsets, "the offsets"}},
                                       in_place::refused, options...));
  if constexpr (is_edge_bins<Binner> && !has_option<workspace_size_option, Options...>) {
    KERF_DETAIL_TRY(detail::start_edge_check(binner, detail::stream_of(options...)));
  }

  auto* offset_bits = detail::as_unsigned_output(offsets.data);
  const auto bin_of = detail::after_generator(input, binner);
  using runs = sorted_runs<plain<decltype(order_bits)>, plain<decltype(*offset_bits)>>;
  using job =
      sort_job<plain<decltype(*samples.data)>, plain<decltype(bin_of)>, runs, has_option<pad_option, Options...>>;
  return detail::launch_sort(job{{detail::as_pointer(samples.data), samples.cols},
                                 bin_of,
                                 static_cast<unsigned>(bins),
                                 {order_bits, longest, offset_bits, padding}},
                             options...);
}

}  // namespace
}  // namespace detail

namespace device {

/// Sets `order[offsets[b]]` up to `order[offsets[b + 1]]` to the indices of the samples in bin b, ascending. There are
/// `offsets.size() - 1` bins, and `binner` is a pure function from a sample to its bin. A sample in no bin is dropped,
/// and the rest of `order` is left alone. `samples` may be a `generate`, and `order` a `sink`.
/// Options: pad_to, stream, workspace, workspace_size_to.
template <class Samples, class Binner, class Order, class Offsets, class... Options,
          cuda::std::enable_if_t<!detail::is_option<detail::plain<Offsets>>, int> = 0>
static status sort_by_bin(const Samples& samples, const Binner& binner, Order&& order, Offsets&& offsets,
                          Options... options) {
  return detail::sort_any(samples, binner, order, detail::as_row(offsets), options...);
}

/// The same, where each sample is its bin.
template <class Samples, class Order, class Offsets, class... Options,
          cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
static status sort_by_bin(const Samples& samples, Order&& order, Offsets&& offsets, Options... options) {
  return device::sort_by_bin(samples, detail::unchanged{}, order, offsets, options...);
}

}  // namespace device
}  // namespace kerf
