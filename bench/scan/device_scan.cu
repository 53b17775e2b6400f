// The device-wide scan of ranges, rows, columns and segments, and of items that a function computes.
// Built in 6 parts.
#include <cuda_fp16.h>

#include <cuda/std/bit>

#include "workload.cuh"

namespace {

using bench::count;
using survey::draws;
using byte = unsigned char;

constexpr size_t gibibyte = size_t{1} << 30;

template <int Piece, class T>
void add_gibibyte(const std::string& type) {
  for (const size_t skip : {0, 1}) {
    bench::row("1 GiB " + type + (skip == 0 ? "" : ", odd address"),
               [&] { measure<Piece, T>(type, {along::range, 1, gibibyte / sizeof(T), 0, skip, skip}); });
  }
}

const bench::table ranges("scan", [] {
  add_gibibyte<0, float>("f32");
  add_gibibyte<3, unsigned>("u32");
  add_gibibyte<2, double>("f64");
  add_gibibyte<4, __half>("f16");
  add_gibibyte<1, byte>("u8");
  for (const auto cache : {bench::l2::cold, bench::l2::warm}) {
    for (const size_t size : {1 << 10, 1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24}) {
      if (cache == bench::l2::warm && (size < 1 << 18 || size > 1 << 22)) continue;
      const std::string after = cache == bench::l2::warm ? ", in L2" : "";
      const workload work = {along::range, 1, size, 0, 0, 0, cache, true};
      bench::row(count(size) + " f32" + after, [&] { measure<0, float>("f32", work); });
      bench::row(count(size) + " u32" + after, [&] { measure<3, unsigned>("u32", work); });
    }
  }
});

/// Each image has 256 MiB. A reversed one starts at an odd address, and gaps are 3 items after each row.
template <int Piece, class T>
void add_shapes(const std::string& type) {
  constexpr size_t items = gibibyte / 4 / sizeof(T);
  for (const size_t width : {1, 3, 17, 128, 1025, 8193, 128'256}) {
    const std::string name = type + ", rows of " + count(width);
    bench::row(name, [&] { measure<Piece, T>(type, {along::rows, items / width, width}); });
    bench::row(name + ", reversed", [&] { measure<Piece, T, true>(type, {along::rows, items / width, width, 0, 1}); });
    bench::row(name + ", gaps", [&] { measure<Piece, T>(type, {along::rows, items / width, width, 3}); });
  }
  for (const size_t width : {4, 47, 1727, 32'768, 371'795, 4'194'305}) {
    bench::row(type + ", down " + count(width) + " columns",
               [&] { measure<Piece, T>(type, {along::columns, items / width, width}); });
  }
}

const bench::table shapes("scan of rows", [] {
  add_shapes<0, float>("f32");
  add_shapes<1, byte>("u8");
});

workload draw_workload(draws& draw, along axis, size_t item_bytes) {
  const size_t wanted = draw.input_bytes() / item_bytes;
  size_t width = axis == along::range ? wanted : draw.log_between(1, size_t{1} << 20);
  if (axis != along::range && draw.chance(0.25)) width = cuda::std::bit_floor(width);
  const size_t height = (wanted + width - 1) / width;
  const size_t gap = width >= 64 && height > 1 && draw.chance(0.3) ? draw.pick<size_t>({1, 3, 64 - (width % 64)}) : 0;
  const size_t skip = draw.pick<size_t>({0, 0, 1, 3});
  return {axis, height, width, gap, skip, draw.chance(0.5) ? skip : 0};
}

/// Only some types are reversed, which keeps the build quick.
template <along Axis>
void draw_scan(draws& draw) {
  const auto of = [&](size_t item_bytes) { return draw_workload(draw, Axis, item_bytes); };
  const size_t kind = draw.between(0, 11);
  if (kind == 0) measure<1, byte, true>("u8", of(1));
  if (kind == 1 || kind == 2) measure<1, byte>("u8", of(1));
  if (kind == 3) measure<2, short>("i16", of(2));
  if (kind == 4) measure<0, float, true>("f32", of(4));
  if (kind == 5) measure<2, double>("f64", of(8));
  if (kind == 6) measure<3, several<byte, 3>>("3 bytes", of(3));
  if (kind == 7) measure<3, several<float, 3>>("12 bytes", of(12));
  if (kind == 8 && draw.chance(0.5)) {
    measure<4, several<float, 9>>("36 bytes", of(36));
  } else if (kind == 8) {
    measure<4, several<double, 9>>("72 bytes", of(72));
  }
  if (kind > 8) measure<0, float>("f32", of(4));
}

const bench::table drawn_scans("survey", [] {
  survey::add("scan", 5, draw_scan<along::range>);
  survey::add("scan of rows", 14, draw_scan<along::rows>);
  survey::add("scan of columns", 6, draw_scan<along::columns>);
});

#if BENCH_HAS_PIECE(5)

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

/// The number of the segment that holds an item.
struct segment_of {
  span<const int> offsets;
  __device__ int operator()(size_t i) const {
    size_t low = 0;
    for (size_t high = offsets.size() - 1; high - low > 1;) {
      const size_t middle = (low + high) / 2;
      (static_cast<size_t>(offsets[middle]) <= i ? low : high) = middle;
    }
    return static_cast<int>(low);
  }
};

void measure_segments(shaken_cut cut, size_t skip, bool by_key, bool also_with_totals) {
  bench::describe(count(cut.items) + " f32 at " + std::to_string(skip) + (by_key ? " by key" : " by offsets") +
                  ", mean " + count(cut.mean) + (cut.shake > 1 ? ", 90% empty" : ""));
  const auto in = bench::take<float>(cut.items, skip);
  const auto out = bench::take<float>(cut.items, skip);
  const auto keys = bench::take<int>(cut.items, skip);
  const auto offsets = bench::take<int>((cut.items / cut.mean) + 2);
  bench::fill(in, [] __device__(size_t i) { return sum_between<float>(i, i + 1); });
  bench::fill(offsets, cut);
  bench::fill(keys, segment_of{offsets});
  const auto is_sum = [=] __device__(size_t i) { return out[i] == sum_between<float>(offsets[keys[i]], i + 1); };
  const auto checked = [&](double us) {
    bench::check_each(out.size(), is_sum);
    bench::poison(out);
    return us;
  };
  const auto kerf_us = [&](auto... options) {
    return checked(bench::time_us([&] { return kerf::device::inclusive_scan(in, out, options...); }));
  };
  bench::ours(by_key ? kerf_us(kerf::segments_by(keys)) : kerf_us(kerf::segments(offsets)));
  if (also_with_totals) {
    const auto totals = bench::take<float>(offsets.size() - 1);
    bench::note("With `total_to`", kerf_us(kerf::segments(offsets), kerf::total_to(totals.data())));
    bench::check_each(totals.size(),
                      [=] __device__(size_t k) { return totals[k] == sum_between<float>(offsets[k], offsets[k + 1]); });
  }
  bench::peer("CUB", checked(bench::cub_us([&](void* scratch, size_t& bytes) {
                return cub::DeviceScan::InclusiveSumByKey(scratch, bytes, keys.data(), in.data(), out.data(),
                                                          static_cast<int>(in.size()));
              })));
  bench::limit(in.size_bytes() + (by_key ? keys : offsets).size_bytes(), out.size_bytes());
  survey::mark_memory_bound();
}

const bench::table segments("scan in segments", [] {
  for (const bool by_key : {false, true}) {
    for (const size_t mean : {8, 1024, 65'536}) {
      bench::row((by_key ? "`segments_by`, mean " : "`segments`, mean ") + count(mean),
                 [&] { measure_segments({mean, 1, 1 << 27}, 0, by_key, !by_key); });
    }
  }
  bench::row("`segments`, 90% empty", [] { measure_segments({64, 10, 1 << 27}, 0, false, true); });
});

const bench::table drawn_segments("survey", [] {
  survey::add("scan in segments", 3, [](draws& draw) {
    const size_t items = draw.input_bytes() / sizeof(float);
    const size_t skip = draw.pick<size_t>({0, 0, 1, 3});
    const shaken_cut cut = {draw.log_between(2, size_t{1} << 20), draw.pick<size_t>({1, 1, 10}), items};
    measure_segments(cut, skip, draw.chance(0.5), false);
  });
});

struct length_between {
  const int* starts;
  const int* ends;
  __host__ __device__ int operator()(size_t i) const { return ends[i] - starts[i]; }
};

struct look_up {
  const int* table;
  __host__ __device__ int operator()(int i) const { return table[i]; }
};

/// Exclusive sums of the difference of two arrays, or with a `table_size`, of the items that one picks from the other.
void measure_computed(unsigned table_size) {
  constexpr int items = 1 << 27;
  const auto first = bench::take<int>(items);
  const auto second = bench::take<int>(items);
  const auto out = bench::take<int>(items);
  const auto expected = bench::take<int>(items);
  bench::fill(first, bench::random_below{table_size == 0 ? 8 : table_size, 1});
  bench::fill(second, bench::random_below{16, 2});
  const auto time_cub = [&](auto input) {
    bench::peer("CUB", bench::cub_us([&](void* scratch, size_t& bytes) {
                  return cub::DeviceScan::ExclusiveSum(scratch, bytes, input, expected.data(), items);
                }));
  };
  if (table_size == 0) {
    const length_between length = {first.data(), second.data()};
    bench::ours(bench::time_us([&] { return kerf::device::exclusive_scan(kerf::generate(items, length), out); }));
    time_cub(thrust::make_transform_iterator(thrust::counting_iterator<int>(0), length));
  } else {
    const look_up entry = {second.data()};
    bench::ours(bench::time_us([&] { return kerf::device::exclusive_scan(first, out, kerf::transform(entry)); }));
    time_cub(thrust::make_transform_iterator(first.data(), entry));
  }
  bench::check_equal(out, expected.data());
  bench::limit((table_size == 0 ? 2 : 1) * first.size_bytes(), out.size_bytes());
}

const bench::table computed("scan of computed items", [] {
  bench::row("`generate`, two arrays", [] { measure_computed(0); });
  for (const unsigned size : {1U, 1U << 16, 1U << 22, 1U << 27}) {
    bench::row("`transform`, gather from " + count(size), [&] { measure_computed(size); });
  }
});

/// The largest of `magnitude(i)`, which is not negative. Such doubles have the order of their bits.
template <class Magnitude>
double largest(size_t size, Magnitude magnitude) {
  const auto found = bench::to_device<double>({0});
  auto* const bits = reinterpret_cast<unsigned long long*>(found.data());
  bench::for_each_index(size, [=] __device__(size_t i) {
    const auto own = static_cast<unsigned long long>(__double_as_longlong(magnitude(i)));
    if (own > __ldcg(bits)) atomicMax(bits, own);
  });
  return bench::to_host(found)[0];
}

struct distance {
  const float* actual;  // or null for zeros
  const double* exact;
  __device__ double operator()(size_t i) const { return fabs((actual == nullptr ? 0 : actual[i]) - exact[i]); }
};

/// The largest error against a scan in double, in units of 2^-24 of the largest sum.
void measure_errors(float lowest) {
  constexpr int size = 1 << 28;
  const auto in = bench::take<float>(size);
  const auto out = bench::take<float>(size);
  const auto exact = bench::take<double>(size);
  bench::fill(in, [=] __device__(size_t i) { return bench::random_unit(i) + lowest; });
  bench::check(kerf::device::inclusive_scan(in, exact));
  const double unit = largest(size, distance{nullptr, exact.data()}) * 0x1p-24;
  bench::check(kerf::device::inclusive_scan(in, out));
  bench::note("kerf", largest(size, distance{out.data(), exact.data()}) / unit);
  bench::poison(out);
  auto scan_with_cub = bench::with_scratch([&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, in.data(), out.data(), size);
  });
  bench::check(scan_with_cub());
  bench::note("CUB", largest(size, distance{out.data(), exact.data()}) / unit);
}

const bench::table errors("float error", [] {
  bench::row("[0, 1)", [] { measure_errors(0); });
  bench::row("[-0.5, 0.5)", [] { measure_errors(-0.5F); });
});

#endif

}  // namespace
