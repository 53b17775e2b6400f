// The survey: workloads that nobody tuned for, drawn from a seed. Each family's program has its share of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <random>
#include <string>

#include "bench.cuh"

namespace survey {

/// The choices of one workload. They depend on its seed alone, so `--only` can run a workload again.
class draws {
 public:
  explicit draws(unsigned long long seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  size_t between(size_t low, size_t high) { return low + (engine_() % (high - low + 1)); }

  /// The same, with each power of two equally likely. `low` is at least 1.
  size_t log_between(size_t low, size_t high) {
    const double ratio = static_cast<double>(high + 1) / static_cast<double>(low);
    return std::min(high, static_cast<size_t>(static_cast<double>(low) * std::pow(ratio, unit())));
  }

  bool chance(double probability) { return unit() < probability; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

  /// The size of a workload's input.
  size_t input_bytes() { return log_between(size_t{64} << 20, size_t{256} << 20); }

 private:
  double unit() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  std::mt19937_64 engine_;
};

/// Adds the rows of one kind of workload. `share` is how many of every 100 workloads are of this kind.
inline void add(const std::string& kind, size_t share, void (*measure)(draws&)) {
  for (size_t number = 0; number < (bench::flag("--workloads") * share + 99) / 100; ++number) {
    bench::row(kind + " #" + std::to_string(number), [&] {
      draws draw((bench::flag("--seed") << 32) + (share << 20) + number);
      measure(draw);
    });
  }
}

/// Marks a row whose speed memory should limit: a histogram whose bins fit in shared memory, a scan of items of up to
/// 16 bytes, or windows along rows.
inline void mark_memory_bound() { bench::note("memory-bound", 1); }

}  // namespace survey
