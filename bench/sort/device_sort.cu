// device::sort_by_bin, beside CUB's radix sort of pairs on as many bits as the bins need. CUB gets its indices
// ready-made, and writes no offsets. Floats and 64-bit ids first become 32-bit keys for it, which is part of its time.
// Built in 3 parts.
#include <cub/device/device_radix_sort.cuh>
#include <kerf/device/sort.cuh>

#include "../support/survey.cuh"

namespace {

using bench::count;
using cuda::std::span;

enum class ids { uniform, sorted, skewed, zeros, hot, periodic, runs, padded, constant };
const char* const names[] = {"uniform",  "sorted", "skewed", "half zeros", "hot",
                             "periodic", "runs",   "padded", "constant"};

/// Padding is -1, or NaN for floats. A float lies in the middle of its bin.
template <class T>
struct make_sample {
  ids kind;
  size_t size;
  unsigned bins;
  unsigned period;

  __device__ unsigned id(size_t i) const {
    const unsigned dice = bench::random_bits(~i);
    if (kind == ids::constant) return bins / 2;
    if (kind == ids::sorted) return static_cast<unsigned>(i * bins / size);
    if (kind == ids::skewed) {
      // Zipf's law: each doubling of the id gets an equal share.
      return min(static_cast<unsigned>(powf(static_cast<float>(bins) + 1, bench::random_unit(i))) - 1, bins - 1);
    }
    if (kind == ids::zeros && dice % 2 == 0) return 0;
    if (kind == ids::periodic) return static_cast<unsigned>(i % period % bins);
    if (kind == ids::hot && dice % 10 != 0) return bench::random_bits(dice % 3) % bins;
    return bench::random_bits(kind == ids::runs ? i / period : i) % bins;
  }

  __device__ T operator()(size_t i) const {
    const bool pads = kind == ids::padded && i % period > bench::random_bits(i / period) % period;
    if constexpr (std::is_floating_point_v<T>) {
      return pads ? NAN : static_cast<T>(id(i)) + 0.5F;
    } else {
      return pads ? static_cast<T>(-1) : static_cast<T>(id(i));
    }
  }
};

/// A sample's bin, or `bins`.
template <class T>
struct key_at {
  const T* samples;
  unsigned bins;

  __device__ unsigned operator()(size_t i) const {
    const T x = samples[i];
    return x + 1 > 0 && x < static_cast<decltype(x + 0LL)>(bins) ? static_cast<unsigned>(x) : bins;
  }
};

/// Whether slot i of the order and offset i agree with CUB's order, in which the samples in no bin come last.
template <class T>
struct agrees {
  key_at<T> key;
  span<const unsigned> expected;
  const unsigned* order;
  const unsigned* offsets;

  __device__ bool operator()(size_t i) const {
    if (i < expected.size() && order[i] != (i < offsets[key.bins] ? expected[i] : 0xa5a5a5a5U)) return false;
    if (i > key.bins) return true;
    const size_t cut = offsets[i];
    return cut <= expected.size() && (cut == 0 || key(expected[cut - 1]) < i) &&
           (cut == expected.size() || key(expected[cut]) >= i);
  }
};

struct own_index {
  __device__ size_t operator()(size_t i) const { return i; }
};

/// Every array starts `skip` items past an aligned address.
struct workload {
  size_t size;
  unsigned bins;
  ids kind = ids::uniform;
  size_t skip = 0;
  unsigned period = 1;
  bool also_without_workspace = true;
};

/// `Key` is what CUB sorts. `Piece` says which part of the build has this type.
template <int Piece, class T, class Key>
void measure(const std::string& type, const workload& work) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    const size_t size = work.size;
    const unsigned bins = work.bins;
    bench::describe(count(size) + ' ' + type + " at " + std::to_string(work.skip) + ", " + count(bins) + " bins, " +
                    names[static_cast<int>(work.kind)] + ' ' + std::to_string(work.period));
    const auto samples = bench::take<T>(size, work.skip);
    bench::fill(samples, make_sample<T>{work.kind, size, bins, work.period});

    constexpr bool converts = sizeof(Key) != sizeof(T) || std::is_floating_point_v<T>;
    const key_at<T> key = {samples.data(), bins};
    const auto keys = converts ? bench::take<Key>(size) : span(reinterpret_cast<Key*>(samples.data()), size);
    const auto sorted_keys = bench::take<Key>(size);
    const auto indices = bench::take<unsigned>(size);
    const auto expected = bench::take<unsigned>(size);
    bench::fill(indices, own_index{});
    const int bits = cuda::std::bit_width(work.kind == ids::padded ? bins : bins - 1);
    bench::peer("CUB", bench::cub_us([&](void* scratch, size_t& bytes) {
                  if constexpr (converts) bench::fill(keys, key);
                  return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.data(), sorted_keys.data(),
                                                         indices.data(), expected.data(), static_cast<int>(size), 0,
                                                         bits);
                }));

    const auto order = bench::take<unsigned>(size, work.skip);
    const auto offsets = bench::take<unsigned>(bins + 1);
    const auto sort = [&](auto... options) {
      if constexpr (std::is_floating_point_v<T>) {
        return kerf::device::sort_by_bin(samples, kerf::even_bins(0U, bins, bins), order, offsets, options...);
      } else {
        return kerf::device::sort_by_bin(samples, order, offsets, options...);
      }
    };
    const auto time = [&](const std::string& who, auto... options) {
      bench::poison(order);
      bench::poison(offsets);
      bench::ours(who, bench::time_us([&] { return sort(options...); }));
      bench::check_each(std::max(size, offsets.size()), agrees<T>{key, expected, order.data(), offsets.data()}, who);
    };
    const auto workspace = bench::take_workspace(sort);
    time("kerf", kerf::workspace(workspace));
    if (work.also_without_workspace) time("With no workspace");
    bench::note("Scratch, % of the ids",
                100. * static_cast<double>(workspace.size()) / static_cast<double>(samples.size_bytes()));
    bench::limit(samples.size_bytes(), order.size_bytes() + offsets.size_bytes());
  }
}

void add(const workload& work) {
  bench::row(count(work.size) + " ids, " + count(work.bins) + " bins" +
                 (work.kind == ids::uniform ? "" : std::string(", ") + names[static_cast<int>(work.kind)]) +
                 (work.skip == 0 ? "" : ", odd address"),
             [&] { measure<0, int, unsigned>("i32", work); });
}

const bench::table sorts("sort", [] {
  for (const unsigned bins : {8U, 256U, 1024U, 2048U, 4096U, 65'536U, 1U << 21, 1U << 24}) add({1 << 27, bins});
  for (const unsigned bins : {256U, 1U << 21}) {
    for (const ids kind : {ids::constant, ids::sorted, ids::skewed}) add({1 << 27, bins, kind});
  }
  for (const unsigned bins : {300U, 100'000U}) add({100'000'007, bins, ids::uniform, 1});
  add({1 << 21, 1 << 21});
  for (const size_t size : {1 << 20, 1 << 14, 500}) {
    for (const unsigned bins : {256U, 65'536U}) add({size, bins});
  }
  for (const size_t size : {8192, 8193}) add({size, 1 << 20});
});

workload draw_workload(survey::draws& draw, size_t sample_bytes, size_t most_bins) {
  const size_t size = draw.input_bytes() / sample_bytes;
  const auto kind = static_cast<ids>(draw.between(0, static_cast<size_t>(ids::padded)));
  auto bins = static_cast<unsigned>(draw.log_between(2, most_bins));
  if (draw.chance(0.4)) bins = cuda::std::bit_ceil(bins);
  if (kind == ids::padded && bins == most_bins) --bins;
  const size_t skip = draw.chance(0.5) ? draw.between(1, 15) : 0;
  return {size, bins, kind, skip, static_cast<unsigned>(draw.log_between(2, 1 << 16)), false};
}

void draw_sort(survey::draws& draw) {
  switch (draw.between(0, 5)) {
    case 0:
      measure<1, unsigned char, unsigned char>("u8", draw_workload(draw, 1, 1 << 8));
      break;
    case 1:
      measure<1, unsigned short, unsigned short>("u16", draw_workload(draw, 2, 1 << 16));
      break;
    case 2:
      measure<0, long long, unsigned>("i64", draw_workload(draw, 8, 1 << 22));
      break;
    case 3:
      measure<2, float, unsigned>("f32", draw_workload(draw, 4, 1 << 20));
      break;
    default:
      measure<0, int, unsigned>("i32", draw_workload(draw, 4, 1 << 24));
      break;
  }
}

const bench::table drawn("survey", [] { survey::add("sort", 7, draw_sort); });

}  // namespace
