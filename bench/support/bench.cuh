// The harness of all benchmarks: tables and rows, device memory, timing and checking. main.cu implements it.
//
// Each folder of bench/ is one program, and each .cu file in it defines its own tables:
//
//   void time_copies() {
//     bench::row("1 GiB", [] {
//       const auto in = bench::take<int>(1 << 28);
//       const auto out = bench::take<int>(1 << 28);
//       bench::fill(in, [] __device__(size_t i) { return bench::random_bits(i); });
//       bench::ours(bench::time_us([&] { return copy_with_kerf(in, out); }));
//       bench::check_equal(out, in.data());
//       bench::limit(in.size_bytes(), out.size_bytes());
//     });
//   }
//   const bench::table copies("copy", time_copies);
#pragma once

#include <cub/version.cuh>
#include <cuda/std/span>
#include <functional>
#include <kerf/device/launch.cuh>
#include <string>
#include <type_traits>
#include <vector>

// A file that is slow to compile has a line such as "// Built in 4 parts." The build then compiles it that many times
// side by side, and each part has only some of the file's numbered pieces. A row of another part records nothing.
#ifndef BENCH_PARTS
#define BENCH_PARTS 1
#define BENCH_PART 0
#endif
#define BENCH_HAS_PIECE(number) ((number) % BENCH_PARTS == BENCH_PART)

namespace bench {

/// Registers a function that calls `row` for each row of a table. Several files may add rows to one table.
struct table {
  table(const char* name, void (*rows)(), int cub_version = CUB_VERSION);
};

/// Runs `measure` if the command line selects the row, and writes the figures that it records. If a check fails, the
/// row is written as failed, with no figure, and the other rows still run.
void row(const std::string& name, const std::function<void()>& measure);

/// These record a time of the current row. A name that is recorded twice keeps its shorter time. Each of `ours` that is
/// slower than the best `peer` is listed as a loss.
void ours(const std::string& name, double us);
inline void ours(double us) { ours("kerf", us); }
void peer(const std::string& name, double us);

/// Records a figure that is compared with nothing, such as a count of registers or the time of other work.
void note(const std::string& name, double value);

/// Says more about the current row than its name does.
void describe(const std::string& text);

/// Whether a call may find its input in the L2 cache, where the call before it left it.
enum class l2 : unsigned char { warm, cold };

/// Times and records the row's limit: a kernel that only reads as many bytes, or a copy if over a 16th are written.
void limit(size_t bytes_read, size_t bytes_written, l2 cache = l2::warm);

/// These make the row fail.
void check(bool right, const std::string& otherwise);
void check(cudaError_t code);
template <class Status>
auto check(const Status& status) -> decltype(void(status.ok())) {
  if (!status.ok()) check(false, status.message());
}

int device_attribute(cudaDeviceAttr attribute);

/// The number that follows a flag on the command line, or its default.
size_t flag(const std::string& name);

/// As "1,024", or from 2^20 on, as "2^20" if it is a power of two. For the names of rows.
std::string count(size_t number);

namespace harness {

void* take(size_t bytes);
void evict_l2();
double once_us(const std::function<void()>& call);
double time_us(const std::function<void()>& call);
double replayed_us(const std::function<void(cudaStream_t)>& call, int calls, l2 cache);
unsigned* cleared_flag();
bool flag_is_set();

/// Wraps a call so that its status or error code is checked, if it returns one.
template <class Call>
auto checked(Call& call) {
  return [&call](auto... arguments) {
    if constexpr (std::is_void_v<decltype(call(arguments...))>) {
      call(arguments...);
    } else {
      bench::check(call(arguments...));
    }
  };
}

template <class Visit>
__global__ void for_each_index(size_t size, Visit visit) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < size; i += step) visit(i);
}

template <class T, class Make>
struct set_item {
  T* items;
  Make make;
  __device__ void operator()(size_t i) const { items[i] = static_cast<T>(make(i)); }
};

template <class Right>
struct flag_if_wrong {
  Right right;
  unsigned* wrong;
  __device__ void operator()(size_t i) const {
    if (!right(i)) *wrong = 1;
  }
};

template <class T>
struct equal_items {
  const T* actual;
  const T* expected;
  __device__ bool operator()(size_t i) const { return actual[i] == expected[i]; }
};

}  // namespace harness

// Device memory

/// Overwrites an output, so that one which is never written cannot pass a check.
template <class T>
void poison(cuda::std::span<T> items) {
  check(cudaMemsetAsync(items.data(), 0xa5, items.size_bytes()));
}

/// Poisoned items that begin `skip` items past a multiple of 256 bytes. They last until the end of the current row, or
/// outside a row, of the table. All come from one allocation, since allocating takes longer than timing.
template <class T>
cuda::std::span<T> take(size_t size, size_t skip = 0) {
  return {static_cast<T*>(harness::take((size + skip) * sizeof(T))) + skip, size};
}

template <class T>
cuda::std::span<T> to_device(const std::vector<T>& values) {
  const auto items = take<T>(values.size());
  check(cudaMemcpy(items.data(), values.data(), items.size_bytes(), cudaMemcpyDefault));
  return items;
}

template <class T>
std::vector<std::remove_const_t<T>> to_host(cuda::std::span<T> items) {
  std::vector<std::remove_const_t<T>> values(items.size());
  check(cudaMemcpy(values.data(), items.data(), items.size_bytes(), cudaMemcpyDefault));
  return values;
}

/// 32 random bits for each index, by the SplitMix64 finaliser.
__host__ __device__ inline unsigned random_bits(unsigned long long index) {
  index += 0x9e3779b97f4a7c15ULL;
  index = (index ^ (index >> 30)) * 0xbf58476d1ce4e5b9ULL;
  index = (index ^ (index >> 27)) * 0x94d049bb133111ebULL;
  return static_cast<unsigned>((index ^ (index >> 31)) >> 32);
}

/// A random number in [0, 1) for each index.
__host__ __device__ inline float random_unit(unsigned long long index) {
  return static_cast<float>(random_bits(index) >> 8) * 0x1p-24F;
}

/// For `fill`: random whole numbers below `end`.
struct random_below {
  unsigned end;
  size_t seed = 0;
  __host__ __device__ unsigned operator()(size_t i) const { return random_bits(i + (seed << 32)) % end; }
};

/// Calls `visit(i)` on the device for each i below `size`.
template <class Visit>
void for_each_index(size_t size, Visit visit) {
  harness::for_each_index<<<4096, 256>>>(size, visit);
  check(cudaGetLastError());
}

/// Sets `items[i]` to `make(i)`, on the device.
template <class T, class Make>
void fill(cuda::std::span<T> items, Make make) {
  bench::for_each_index(items.size(), harness::set_item<T, Make>{items.data(), make});
}

/// Equal copies of an array, with its alignment. With `l2::cold` there are so many that a call which takes the next one
/// does not find it in the L2 cache. With `l2::warm`, or for a large array, there is only the array itself.
template <class T>
class copies {
 public:
  explicit copies(cuda::std::span<T> original, l2 cache = l2::cold) : first_(original) {
    if (cache == l2::warm || original.size_bytes() >= enough_bytes) return;
    const size_t skip = reinterpret_cast<size_t>(original.data()) % 256;
    step_ = (skip + original.size_bytes() + 255) / 256 * 256;
    count_ = (enough_bytes / step_) + 1;
    char* const all = take<char>(count_ * step_, skip).data();
    check(cudaMemcpyAsync(all, original.data(), original.size_bytes(), cudaMemcpyDefault));
    for (size_t done = 1; done < count_; done *= 2) {
      const size_t more = done < count_ - done ? done : count_ - done;
      check(cudaMemcpyAsync(all + (done * step_), all, more * step_, cudaMemcpyDefault));
    }
    harness::evict_l2();
    first_ = {reinterpret_cast<T*>(all), original.size()};
  }

  cuda::std::span<T> next() {
    turn_ = (turn_ + 1) % count_;
    return last();
  }

  /// The copy that `next` gave last.
  [[nodiscard]] cuda::std::span<T> last() const {
    return {reinterpret_cast<T*>(reinterpret_cast<char*>(first_.data()) + (turn_ * step_)), first_.size()};
  }

 private:
  static constexpr size_t enough_bytes = size_t{256} << 20;

  cuda::std::span<T> first_;
  size_t step_ = 0;
  size_t count_ = 1;
  size_t turn_ = 0;
};

// Timing. A call may return nothing, a kerf::status or a cudaError_t.

/// The time of one `call()` between events, in microseconds. The GPU is idle before it, so the time includes what the
/// call spends on the host before its last launch.
template <class Call>
double once_us(Call call) {
  return harness::once_us(harness::checked(call));
}

/// The median of such times, after one call to warm up: of 5 to 101 calls, as fit in 5 ms. A call that takes over 3 ms
/// is timed once.
template <class Call>
double time_us(Call call) {
  return harness::time_us(harness::checked(call));
}

/// The time of `call(stream)`, as one of `calls` in a replayed graph. For work that is shorter than a launch. With
/// `l2::cold`, the cache is emptied before each replay; give each call the next of some `copies`.
template <class Call>
double replayed_us(Call call, int calls = 20, l2 cache = l2::warm) {
  return harness::replayed_us(harness::checked(call), calls, cache);
}

/// `call(scratch, bytes)` is a call of CUB's. Returns it without parameters, and with its scratch at hand.
template <class Call>
auto with_scratch(Call call) {
  size_t bytes = 0;
  check(call(nullptr, bytes));
  void* const scratch = take<char>(bytes + 1).data();
  return [=]() mutable { return call(scratch, bytes); };
}

/// `call(option)` is a call of kerf's. Gives the bytes for its `kerf::workspace`.
template <class Call>
cuda::std::span<char> take_workspace(Call call) {
  size_t bytes = 0;
  bench::check(call(kerf::workspace_size_to(bytes)));
  return take<char>(bytes);
}

/// The time of a call of CUB's, which gets its scratch beforehand.
template <class Call>
double cub_us(Call call) {
  auto ready = bench::with_scratch(call);
  return bench::time_us([&] { return ready(); });
}

double median(std::vector<double> times);

// Checking

/// Makes the row fail unless `right(i)` holds on the device for each i below `size`.
template <class Right>
void check_each(size_t size, Right right, const std::string& who = "a call") {
  bench::for_each_index(size, harness::flag_if_wrong<Right>{right, harness::cleared_flag()});
  check(!harness::flag_is_set(), who + " gave a wrong result");
}

template <class T>
void check_equal(cuda::std::span<T> actual, const std::remove_const_t<T>* expected, const std::string& who = "a call") {
  bench::check_each(actual.size(), harness::equal_items<T>{actual.data(), expected}, who);
}

}  // namespace bench
