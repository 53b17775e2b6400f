// One random case. It draws its buffers and fills them, makes its call through `run`, and then does the same to the
// buffers' models with a serial loop.
#pragma once

#include <cstdio>
#include <functional>

#include "late_writer.cuh"

namespace random_test {

/// What a round is told by the environment. harness.cuh names the variables.
struct settings {
  std::uint64_t first_seed;
  std::uint64_t cases;
  size_t threads;
  size_t typical;  // items of a case; larger ones are drawn less often
  size_t largest;
  bool separate;  // each buffer has its own allocation, so that a sanitizer sees a read past an input
};

inline size_t device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  require(cudaGetDevice(&device));
  require(cudaDeviceGetAttribute(&value, attribute, device));
  return static_cast<size_t>(value);
}

class trial : public dice {
 public:
  trial(std::uint64_t seed, const char* name, const settings& round, arena& memory, cudaStream_t stream)
      : dice(seed), seed_(seed), notes_(name), round_(&round), arena_(&memory), stream_(stream) {}

  [[nodiscard]] std::uint64_t seed() const { return seed_; }

  /// Whether to keep sizes that make this many items. The chance falls as they grow, so every order of magnitude gets
  /// about the same share of the time.
  bool affords(size_t items) { return items <= round_->largest && at_most(items) <= round_->typical; }

  /// Adds a choice to the description of the case, and returns it.
  template <class Number>
  Number note(const char* name, Number value) {
    notes_ += std::string(", ") + name + " = " + std::to_string(value);
    return value;
  }

  /// A buffer that is full of garbage. Half of them are at an address that is aligned only for `T`.
  template <class T>
  buffer<T> output(const char* name, geometry shape) {
    return make<T>(name, shape, true);
  }
  template <class T>
  buffer<T> output(const char* name, size_t size) {
    return output<T>(name, {1, size, size, 1});
  }

  /// The same, for the caller to fill.
  template <class T>
  buffer<T> input(const char* name, geometry shape) {
    return make<T>(name, shape, !round_->separate);
  }
  template <class T>
  buffer<T> input(const char* name, size_t size) {
    return input<T>(name, {1, size, size, 1});
  }

  /// Sets the elements to `convert(n)`, for numbers n from `lo` to `hi` in some pattern.
  template <class T, class Convert>
  void fill(const buffer<T>& items, long long lo, long long hi, Convert convert) {
    pattern numbers(bits(), lo, hi, items.rows * items.cols);
    for (size_t y = 0; y < items.rows; ++y) {
      for (size_t x = 0; x < items.cols; ++x) items(y, x) = convert(numbers.next());
    }
  }
  template <class T>
  void fill(const buffer<T>& items, long long lo, long long hi) {
    fill(items, lo, hi, [](long long n) { return static_cast<T>(n); });
  }

  /// In half of the cases, some samples are outside the bins.
  template <class T>
  void fill_with_bins(const buffer<T>& samples, size_t bins) {
    const auto last = static_cast<long long>(bins) - 1;
    const long long margin = one_in(2) ? 0 : 1 + (last / 8);
    fill(samples, -margin, last + margin);
  }

  /// Sends the buffers to the device, enqueues `call(options...)` and asks for the buffers back. The options are a
  /// stream and, mostly, a dirty workspace of exactly the size that the call asks for.
  template <class Call>
  void run(Call call) {
    // The emulator reports a dependent kernel that never waits, at no cost. A GPU needs a late writer to show that.
    is_dependent_ = !test::on_gpu || dice(~seed_).one_in(4);
    if (is_dependent_) notes_ += ", as a dependent launch";
    const auto stream = is_dependent_ ? kerf::dependent_launch(stream_) : kerf::stream(stream_);
    if (one_in(4)) return enqueue([&] { return call(stream); });
    size_t bytes = 0;
    require_ok(call(kerf::workspace_size_to(bytes)));
    const auto workspace = output<byte>("workspace", bytes).span();
    has_workspace_ = true;
    enqueue([&] { return call(stream, kerf::workspace(workspace)); });
  }

  /// Once the stream has finished: what is wrong, or nothing.
  [[nodiscard]] std::string fault() const {
    if (has_workspace_) {
      // The call may leave anything in its workspace, but not in the guard zones.
      const region& used = regions_.back();
      std::memcpy(used.start.model + used.front, used.start.staged + used.front, used.shape.cols);
    }
    for (const region& each : regions_) {
      if (std::string found = each.first_difference(); !found.empty()) return found;
    }
    return {};
  }

  [[nodiscard]] std::string description() const {
    std::string text = "  " + notes_ + "\n";
    for (const region& each : regions_) text += "  " + each.description() + "\n";
    return text;
  }

 private:
  static void require_ok(const kerf::status& status) {
    if (!status.ok()) throw std::runtime_error(status.message());
  }

  template <class T>
  buffer<T> make(const char* name, geometry shape, bool guarded) {
    const mirror first = place({name, shape, sizeof(T), text_of<T>, {}, 0, 0, false}, alignof(T), guarded);
    return {shape, reinterpret_cast<T*>(first.device), reinterpret_cast<T*>(first.model)};
  }

  /// Finds memory for a region, and gives the address of its first element.
  mirror place(region made, size_t alignment, bool guarded) {
    const size_t guard = guarded ? arena::alignment : 0;
    made.front = guard + (one_in(2) ? at_most(arena::alignment - 1) / alignment * alignment : 0);
    made.bytes = std::max<size_t>(made.front + (made.shape.elements() * made.element_bytes) + guard, 1);
    if (!round_->separate) made.bytes = (made.bytes + guard - 1) / guard * guard;
    made.start = arena_->take(made.bytes);
    made.follows_last = !regions_.empty() && !arena_->is_full();
    fill_with_garbage(made.start.model, made.bytes, dice(bits()));
    regions_.push_back(made);
    return made.start + made.front;
  }

  /// Copies the first `count` regions between the staging area and the device, in as few calls as it can.
  void copy(cudaMemcpyKind direction, size_t count) const {
    for (size_t i = 0; i < count;) {
      const mirror start = regions_[i].start;
      size_t bytes = regions_[i++].bytes;
      while (i < count && regions_[i].follows_last) bytes += regions_[i++].bytes;
      const bool up = direction == cudaMemcpyHostToDevice;
      require(cudaMemcpyAsync(up ? start.device : start.staged, up ? start.staged : start.device, bytes, direction,
                              stream_));
    }
  }

  void enqueue(const std::function<kerf::status()>& own_call) {
    const auto call = [&] {
      const kerf::status written = is_dependent_ && test::on_gpu ? write_late(regions_, stream_) : kerf::status{};
      return written.ok() ? own_call() : written;
    };
    const bool replays = one_in(32) && test::on_gpu;
    if (replays) notes_ += ", replayed from a graph";
    // A case that runs alone may be about to crash.
    if (round_->cases == 1) std::fputs(description().c_str(), stderr);
    for (const region& each : regions_) std::memcpy(each.start.staged, each.start.model, each.bytes);
    copy(cudaMemcpyHostToDevice, regions_.size());
    if (replays) {
      replay(call);
    } else {
      require_ok(call());
    }
    copy(cudaMemcpyDeviceToHost, regions_.size());
  }

  /// Runs the call twice from a graph. The second run finds the buffers as the first did, and the scratch as the first
  /// left it. The emulator has no graphs.
  void replay([[maybe_unused]] const std::function<kerf::status()>& call) const {
#ifdef __CUDACC__
    cudaGraph_t graph = nullptr;
    {
      const std::scoped_lock lock(capture_mutex);
      require(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
      const kerf::status captured = call();
      const cudaError_t ended = cudaStreamEndCapture(stream_, &graph);
      require_ok(captured);
      require(ended);
    }
    cudaGraphExec_t runnable = nullptr;
    require(cudaGraphInstantiate(&runnable, graph, 0));
    require(cudaGraphLaunch(runnable, stream_));
    copy(cudaMemcpyHostToDevice, regions_.size() - (has_workspace_ ? 1 : 0));
    require(cudaGraphLaunch(runnable, stream_));
    require(cudaStreamSynchronize(stream_));
    require(cudaGraphExecDestroy(runnable));
    require(cudaGraphDestroy(graph));
#endif
  }

  std::uint64_t seed_;
  std::string notes_;
  const settings* round_;
  arena* arena_;
  cudaStream_t stream_;
  std::vector<region> regions_;
  bool has_workspace_ = false;  // it is the last region
  bool is_dependent_ = false;
};

/// For kerf::generate: item i is read from memory.
template <class T>
struct read_from {
  const T* items;

  __device__ T operator()(size_t i) const { return items[i]; }
};

/// For kerf::sink. It adds an odd number where a plain output would store, so a second call for one place shows.
struct tally {
  unsigned long long* places;

  template <class Result>
  __device__ void operator()(size_t i, Result result) const {
    atomicAdd(places + i, mark(result));
  }

  template <class Result>
  __host__ __device__ static unsigned long long mark(Result result) {
    return (2 * static_cast<unsigned long long>(result)) + 1;
  }
};

}  // namespace random_test
