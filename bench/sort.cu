// device::sort_by_bin beside CUB's radix sort of pairs, on as many bits as the bins need. CUB gets its indices
// ready-made, and writes no offsets. Both get a workspace; `pooled_us` is kerf without one.
#include <cub/device/device_radix_sort.cuh>

#include "sort/ids.cuh"
#include "support/report.cuh"

namespace {

using bench::ids_kind;
using cuda::std::span;

template <class Index>
class table {
 public:
  explicit table(bench::report& report) : report_(report) { bench::fill(indices_.span(), bench::own_index{}); }

  /// Every array starts `offset` items past an aligned address.
  void measure(size_t size, unsigned bins, ids_kind kind = ids_kind::uniform, size_t offset = 0) {
    const std::string name = std::to_string(size) + (offset == 0 ? " " : " odd ") + name_of(kind) + ", " +
                             std::to_string(bins) + (sizeof(Index) == 8 ? " bins, u64" : " bins");
    if (!report_.wants(name)) return;
    const auto ids = ids_.span().subspan(offset, size);
    const auto order = order_.span().subspan(offset, size);
    const bench::buffer<Index> offsets(bins + 1);
    bench::fill(ids, bench::make_id{kind, size, bins});
    const auto time = [&](auto call, const Index* written_offsets) {
      bench::check(cudaMemset(order.data(), 0xa5, order.size_bytes()));
      offsets.poison();
      const double us = bench::median_us(call, size > (1 << 22) ? 7 : 31);
      bench::check_each(size, bench::is_in_order<Index>{ids, order.data(), written_offsets}, name);
      return us;
    };
    const auto with_kerf = [&](auto... options) {
      return time([&] { bench::check(kerf::device::sort_by_bin(ids, order, offsets, options...)); }, offsets.data());
    };
    int bits = 1;
    while ((bins - 1) >> bits != 0) ++bits;
    const auto with_cub = [&] {
      size_t bytes = workspace_.size();
      bench::check(cub::DeviceRadixSort::SortPairs(workspace_.data(), bytes, ids.data(), keys_.data(), indices_.data(),
                                                   order.data(), static_cast<int>(size), 0, bits));
    };
    size_t bytes = 0;
    bench::check(kerf::device::sort_by_bin(ids, order, offsets, kerf::workspace_size_to(bytes)));
    const double kerf = with_kerf(kerf::workspace(workspace_));
    const double cub = time(with_cub, nullptr);
    report_.add(name, {{"kerf_us", kerf},
                       {"cub_us", cub},
                       {"ratio", cub / kerf},
                       {"pooled_us", with_kerf()},
                       {"scratch_%", 100. * static_cast<double>(bytes) / static_cast<double>(ids.size_bytes())}});
  }

 private:
  static constexpr size_t most = (size_t{1} << 27) + 1;

  bench::report& report_;
  bench::buffer<unsigned> ids_{most};
  bench::buffer<unsigned> keys_{most};
  bench::buffer<Index> indices_{most};
  bench::buffer<Index> order_{most};
  bench::buffer<char> workspace_{20 * most};
};

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  table<unsigned> narrow(report);
  for (const unsigned bins : {8U, 256U, 1024U, 65'536U, 1U << 21}) {
    for (const auto kind : {ids_kind::uniform, ids_kind::constant, ids_kind::sorted, ids_kind::skewed}) {
      narrow.measure(1 << 27, bins, kind);
    }
  }
  for (const unsigned bins : {2048U, 4096U, 1U << 24}) narrow.measure(1 << 27, bins);
  for (const unsigned bins : {7U, 300U, 100'000U}) narrow.measure(100'000'007, bins, ids_kind::uniform, 1);
  for (const size_t size : {1 << 23, 1 << 20, 1 << 17, 1 << 14, 1 << 12, 500}) {
    for (const unsigned bins : {8U, 256U, 1024U, 65'536U}) narrow.measure(size, bins);
  }
  narrow.measure(1 << 21, 1 << 21);
  for (const size_t size : {8192, 8193}) narrow.measure(size, 1 << 20);
  table<size_t>(report).measure(1 << 27, 256);
  report.finish();
}
