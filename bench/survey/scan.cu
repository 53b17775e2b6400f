// The survey's scans: of ranges, rows, columns and segments.
#include "../scan/workload.cuh"

namespace scans {
namespace {

using bench::is_segment_sum;
using bench::segment_of;
using survey::draws;

/// `Reversed` rows are drawn for some types only, which keeps the build quick.
template <class T, lying Kind, bool Reversed>
result scan_typed(draws& draw, arena& memory, const std::string& type) {
  const size_t wanted = draw.input_bytes() / sizeof(T);
  size_t width = Kind == lying::range ? wanted : draw.log_between(1, size_t{1} << 20);
  if (Kind != lying::range && draw.chance(0.25)) width = size_t{1} << static_cast<int>(std::log2(width));
  const size_t height = (wanted + width - 1) / width;
  const size_t gap = width >= 64 && height > 1 && draw.chance(0.3) ? draw.pick<size_t>({1, 3, 64 - (width % 64)}) : 0;
  const size_t skip = draw.pick<size_t>({0, 0, 1, 3});
  return measure<T, Kind, Reversed>(type, {height, width, gap, skip, draw.chance(0.5) ? skip : 0}, memory);
}

template <lying Kind>
result scan_any_type(draws& draw, arena& memory) {
  switch (draw.between(0, 11)) {
    case 0:
      return scan_typed<unsigned char, Kind, true>(draw, memory, "u8");
    case 1:
    case 2:
      return scan_typed<unsigned char, Kind, false>(draw, memory, "u8");
    case 3:
      return scan_typed<short, Kind, false>(draw, memory, "i16");
    case 4:
      return scan_typed<float, Kind, true>(draw, memory, "f32");
    case 5:
      return scan_typed<double, Kind, false>(draw, memory, "f64");
    case 6:
      return scan_typed<several<unsigned char, 3>, Kind, false>(draw, memory, "3 bytes");
    case 7:
      return scan_typed<several<float, 3>, Kind, false>(draw, memory, "12 bytes");
    case 8:
      return draw.chance(0.5) ? scan_typed<several<float, 9>, Kind, false>(draw, memory, "36 bytes")
                              : scan_typed<several<double, 9>, Kind, false>(draw, memory, "72 bytes");
    default:
      return scan_typed<float, Kind, false>(draw, memory, "f32");
  }
}

/// Cuts that are `mean` apart, each moved back by up to `shake` of those distances.
struct shaken_cut {
  size_t mean;
  size_t shake;
  size_t items;
  __device__ int operator()(size_t k) const {
    if (k * mean >= items) return static_cast<int>(items);
    return k < shake ? 0 : static_cast<int>(((k / shake * shake) * mean) - (bench::random_bits(k / shake) % mean));
  }
};

result scan_segments(draws& draw, arena& memory) {
  const size_t items = draw.input_bytes() / sizeof(float);
  const size_t skip = draw.pick<size_t>({0, 0, 1, 3});
  const shaken_cut cut = {draw.log_between(2, size_t{1} << 20), draw.pick<size_t>({1, 1, 10}), items};
  const bool by_key = draw.chance(0.5);
  const auto in = memory.take<float>(items, skip);
  const auto out = memory.take<float>(items, skip);
  const auto keys = memory.take<int>(items, skip);
  const auto offsets = memory.take<int>((items / cut.mean) + 2);
  const auto scratch = memory.take<char>(size_t{64} << 20);
  bench::check_each(items, set_item<float>{in.data(), {1, items, items, 1}}, "the input");
  bench::fill(offsets, cut);
  bench::fill(keys, segment_of{offsets});
  result row = {std::to_string(items) + " f32 at " + std::to_string(skip) + (by_key ? " by key" : " by offsets") +
                    ", mean " + std::to_string(cut.mean) + (cut.shake > 1 ? ", 90% empty" : ""),
                in.size_bytes() + (by_key ? keys : offsets).size_bytes(), out.size_bytes()};
  row.memory_bound = true;
  const auto time = [&](auto scan) {
    return time_checked(out, items, scan, is_segment_sum{out.data(), keys.data(), offsets.data()}, row.name);
  };
  row.kerf_us = time([&] {
    return by_key ? kerf::device::inclusive_scan(in, out, kerf::segments_by(keys))
                  : kerf::device::inclusive_scan(in, out, kerf::segments(offsets));
  });
  size_t bytes = scratch.size();
  row.cub_us = time([&] {
    return cub::DeviceScan::InclusiveSumByKey(scratch.data(), bytes, keys.data(), in.data(), out.data(),
                                              static_cast<int>(items));
  });
  return row;
}

const survey::family ranges("scan", 5, scan_any_type<lying::range>);
const survey::family rows("scan of rows", 14, scan_any_type<lying::rows>);
const survey::family columns("scan of columns", 6, scan_any_type<lying::columns>);
const survey::family segments("scan in segments", 3, scan_segments);

}  // namespace
}  // namespace scans
