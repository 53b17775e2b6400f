// What the families of the survey share: seeded choices, memory, and timing.
#pragma once

#include <cmath>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "../support/compare.cuh"

namespace survey {

/// The choices of one workload. They depend on its seed alone, so a workload can be run again by its number.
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

/// Device memory for one workload. Allocating each array would take longer than the timing does.
class arena {
 public:
  /// `count` poisoned items, which begin `skip` items past a multiple of 256 bytes.
  template <class T>
  cuda::std::span<T> take(size_t count, size_t skip = 0) {
    const size_t bytes = ((count + skip) * sizeof(T) + 255) / 256 * 256;
    bench::check(bytes <= memory_.size() - used_, "a workload needs more memory than the survey has");
    char* const first = memory_.data() + used_;
    used_ += bytes;
    bench::check(cudaMemset(first, 0xa5, bytes));
    return {reinterpret_cast<T*>(first) + skip, count};
  }

  void release_all() { used_ = 0; }

 private:
  bench::buffer<char> memory_{size_t{12} << 30};
  size_t used_ = 0;
};

/// A median in microseconds, or one timing of a call that is too slow to repeat.
template <class Call>
double time_us(Call call) {
  call();
  const double first = bench::once_us(call);
  return first > 3000 ? first : bench::median_us(call, 7);
}

struct result {
  std::string name;
  size_t bytes_read = 0;  // that any program must read, and write
  size_t bytes_written = 0;
  double kerf_us = 0;
  double cub_us = 0;    // 0 if CUB has no such call
  double plain_us = 0;  // 0 if no plain kernel was timed
  /// Whether memory should limit the speed: bins that fit in shared memory, and scans and row windows of items of up to
  /// 16 bytes.
  bool memory_bound = false;
};

/// The time to move as many bytes: by a read if few of them are written, and otherwise by a copy.
inline double limit_us(const result& measured, arena& memory) {
  const size_t bytes = measured.bytes_read + measured.bytes_written;
  memory.release_all();
  const auto moved = memory.take<char>(bytes + 256);
  if (measured.bytes_written < measured.bytes_read / 16) return bench::read_us(moved.data(), bytes);
  return bench::copy_us(moved.data() + ((bytes + 511) / 512 * 256), moved.data(), bytes / 2);
}

/// A kind of workload. A file defines one such object for each kind, and the survey finds it.
struct family {
  using workload = result (*)(draws&, arena&);

  /// `share` is how many of every 100 workloads are of this kind, when all families are linked.
  family(const char* its_name, size_t its_share, workload its_run) noexcept
      : name(its_name), share(its_share), run(its_run) {
    first = this;
  }

  const char* name;
  size_t share;
  workload run;
  const family* next = first;
  static inline const family* first = nullptr;
};

}  // namespace survey
