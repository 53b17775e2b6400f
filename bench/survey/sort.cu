// Drawn sorts by bin, beside CUB's radix sort of pairs on as many bits as the bins need. CUB gets its indices
// ready-made, and writes no offsets. Floats and 64-bit ids first become 32-bit keys for it, which is part of its time.
#include <cub/device/device_radix_sort.cuh>

#include "../sort/ids.cuh"
#include "survey.cuh"

namespace {

using cuda::std::span;

enum class ids { uniform, sorted, skewed, zeros, hot, periodic, runs, padded };
const char* const names[] = {"uniform", "sorted", "skewed", "half zeros", "hot", "periodic", "runs", "padded"};

/// Padding is -1, or NaN for floats. A float lies in the middle of its bin.
template <class T>
struct make_sample {
  ids kind;
  size_t size;
  unsigned bins;
  unsigned period;

  __device__ unsigned id(size_t i) const {
    const auto drawn = [&](bench::ids_kind as, size_t at) { return bench::make_id{as, size, bins}(at); };
    const unsigned dice = bench::random_bits(~i);
    if (kind == ids::sorted) return drawn(bench::ids_kind::sorted, i);
    if (kind == ids::skewed) return drawn(bench::ids_kind::skewed, i);
    if (kind == ids::zeros && dice % 2 == 0) return 0;
    if (kind == ids::periodic) return static_cast<unsigned>(i % period % bins);
    if (kind == ids::hot && dice % 10 != 0) return drawn(bench::ids_kind::uniform, dice % 3);
    return drawn(bench::ids_kind::uniform, kind == ids::runs ? i / period : i);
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

/// `Key` is what CUB sorts.
template <class T, class Key>
survey::result sort_of(const std::string& type, size_t most_bins, survey::draws& draws, survey::arena& memory) {
  const size_t size = draws.input_bytes() / sizeof(T);
  const auto kind = static_cast<ids>(draws.between(0, std::size(names) - 1));
  auto bins = static_cast<unsigned>(draws.log_between(2, most_bins));
  if (draws.chance(0.4)) bins = cuda::std::bit_ceil(bins);
  if (kind == ids::padded && bins == most_bins) --bins;
  const size_t skip = draws.chance(0.5) ? draws.between(1, 15) : 0;
  const auto samples = memory.take<T>(size, skip);
  const auto order = memory.take<unsigned>(size, skip);
  const auto offsets = memory.take<unsigned>(bins + 1);
  const auto period = static_cast<unsigned>(draws.log_between(2, 1 << 16));
  bench::fill(samples, make_sample<T>{kind, size, bins, period});

  survey::result result = {std::to_string(size) + ' ' + type + " + " + std::to_string(skip) + ", " +
                               std::to_string(bins) + " bins, " + names[static_cast<int>(kind)] + ' ' +
                               std::to_string(period),
                           samples.size_bytes(), order.size_bytes() + offsets.size_bytes()};
  const auto with_kerf = [&](auto option) {
    if constexpr (std::is_floating_point_v<T>) {
      bench::check(kerf::device::sort_by_bin(samples, kerf::even_bins(0U, bins, bins), order, offsets, option));
    } else {
      bench::check(kerf::device::sort_by_bin(samples, order, offsets, option));
    }
  };
  size_t bytes = 0;
  with_kerf(kerf::workspace_size_to(bytes));
  auto workspace = memory.take<char>(bytes);
  result.kerf_us = survey::time_us([&] { with_kerf(kerf::workspace(workspace)); });

  constexpr bool converts = sizeof(Key) != sizeof(T) || std::is_floating_point_v<T>;
  const key_at<T> key = {samples.data(), bins};
  const auto keys = converts ? memory.take<Key>(size) : span(reinterpret_cast<Key*>(samples.data()), size);
  const auto sorted_keys = memory.take<Key>(size);
  const auto indices = memory.take<unsigned>(size);
  const auto expected = memory.take<unsigned>(size);
  bench::fill(indices, bench::own_index{});
  const int bits = kerf::detail::bit_length(kind == ids::padded ? bins : bins - 1);
  const auto with_cub = [&](void* scratch) {
    bench::check(cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.data(), sorted_keys.data(), indices.data(),
                                                 expected.data(), static_cast<int>(size), 0, bits));
  };
  with_cub(nullptr);
  workspace = memory.take<char>(bytes);
  result.cub_us = survey::time_us([&] {
    if constexpr (converts) bench::fill(keys, key);
    with_cub(workspace.data());
  });
  bench::check_each(std::max(size, offsets.size()), agrees<T>{key, expected, order.data(), offsets.data()},
                    result.name);
  return result;
}

survey::result sort(survey::draws& draws, survey::arena& memory) {
  switch (draws.between(0, 5)) {
    case 0:
      return sort_of<unsigned char, unsigned char>("u8", 1 << 8, draws, memory);
    case 1:
      return sort_of<unsigned short, unsigned short>("u16", 1 << 16, draws, memory);
    case 2:
      return sort_of<long long, unsigned>("i64", 1 << 22, draws, memory);
    case 3:
      return sort_of<float, unsigned>("f32", 1 << 20, draws, memory);
    default:
      return sort_of<int, unsigned>("i32", 1 << 24, draws, memory);
  }
}

const survey::family sorts("sort", 7, sort);

}  // namespace
