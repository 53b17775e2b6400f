// The memory of the random cases. Every byte on the device has a twin on the host, the *model*, which says what it
// should hold. A serial loop does to the model what the call does to the device, and then all bytes are compared. That
// one comparison checks the outputs, the inputs, the gaps between rows and the guard zones.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstring>
#include <kerf/kerf.cuh>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "dice.cuh"
#include "support/support.cuh"

namespace random_test {

using byte = unsigned char;

/// Host threads cannot use doctest's REQUIRE, so they throw.
inline void require(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// cudaFree waits for the whole device, so it must not run while another thread captures a graph.
inline std::mutex capture_mutex;

/// The same bytes on the device, in the model, and in a staging area through which they are copied.
struct mirror {
  byte* device = nullptr;
  byte* model = nullptr;
  byte* staged = nullptr;

  [[nodiscard]] mirror operator+(size_t bytes) const { return {device + bytes, model + bytes, staged + bytes}; }
};

class allocation {
 public:
  /// Pinned memory is slow to get, but copies to it do not make the host wait.
  allocation(size_t bytes, bool pinned) : host_(new byte[pinned ? bytes : 2 * bytes]), pinned_(pinned) {
    start_.model = host_.get();
    start_.staged = host_.get() + bytes;
    require(cudaMalloc(&start_.device, bytes));
    if (pinned) require(cudaMallocHost(&start_.staged, bytes));
  }
  allocation(const allocation&) = delete;
  allocation& operator=(const allocation&) = delete;
  ~allocation() {
    const std::scoped_lock lock(capture_mutex);
    static_cast<void>(cudaFree(start_.device));
    if (pinned_) static_cast<void>(cudaFreeHost(start_.staged));
  }

  [[nodiscard]] mirror start() const { return start_; }

 private:
  std::unique_ptr<byte[]> host_;
  bool pinned_;
  mirror start_;
};

/// Hands out the memory of a batch of cases from one allocation. What does not fit there gets an allocation of its own.
class arena {
 public:
  static constexpr size_t alignment = 256;

  explicit arena(size_t capacity)
      : capacity_(capacity), shared_(capacity == 0 ? nullptr : std::make_unique<allocation>(capacity, true)) {}

  /// `bytes` is a multiple of the alignment, unless the capacity is 0.
  mirror take(size_t bytes) {
    taken_ += bytes;
    if (taken_ <= capacity_) return shared_->start() + (taken_ - bytes);
    own_.push_back(std::make_unique<allocation>(bytes, false));
    return own_.back()->start();
  }

  [[nodiscard]] size_t taken() const { return taken_; }
  [[nodiscard]] bool is_full() const { return taken_ > capacity_; }

  void clear() {
    taken_ = 0;
    own_.clear();
  }

 private:
  size_t capacity_;
  size_t taken_ = 0;
  std::unique_ptr<allocation> shared_;
  std::vector<std::unique_ptr<allocation>> own_;
};

/// Fills memory with random bytes, or with one byte that could pass for a flag, a count or "none".
inline void fill_with_garbage(byte* memory, size_t bytes, dice chance) {
  constexpr size_t period = 4093;
  static const std::vector<byte> noise = [] {
    dice source(0);
    std::vector<byte> made(2 * period);
    for (byte& each : made) each = static_cast<byte>(source.bits());
    return made;
  }();
  if (chance.one_in(3)) {
    std::memset(memory, chance.one_of({0x00, 0x01, 0x7f, 0xff}), bytes);
    return;
  }
  for (size_t at = 0; at < bytes; at += period) {
    std::memcpy(memory + at, &noise[chance.at_most(period)], std::min(period, bytes - at));
  }
}

/// A range or an image of a case. A range is an image of one row. Indexing it reads and writes the model.
template <class T>
struct buffer : geometry {
  T* device;
  T* model;

  T& operator()(size_t y, size_t x) const { return model[(y * pitch) + (x * step)]; }
  T& operator[](size_t i) const { return model[i]; }

  [[nodiscard]] cuda::std::span<T> span() const { return {device, cols}; }

  [[nodiscard]] auto image() const {
    return pitch < step ? kerf::transposed(kerf::image(device, cols, rows, step, pitch))
                        : kerf::image(device, rows, cols, pitch, step);
  }
};

/// An element as text. All NaNs give the same text, since a conversion on the device changes their bits.
template <class T>
std::string text_of(const byte* memory) {
  const T& element = *reinterpret_cast<const T*>(memory);
  if constexpr (!std::is_arithmetic_v<T> && std::is_convertible_v<T, float>) {
    const float wide = element;
    return text_of<float>(reinterpret_cast<const byte*>(&wide));
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(element)) return "NaN";
    }
    return test::detail::format(element);
  }
}

/// A buffer without its type, and with its guard zones.
struct region {
  const char* name;
  geometry shape;
  size_t element_bytes;
  std::string (*text)(const byte*);
  mirror start;
  size_t front;  // bytes before the first element
  size_t bytes;
  bool follows_last;  // in the same allocation as the region before it

  [[nodiscard]] std::string description() const {
    return std::string(name) + ": " + std::to_string(shape.rows) + " x " + std::to_string(shape.cols) + ", pitch " +
           std::to_string(shape.pitch) + ", step " + std::to_string(shape.step) + ", " +
           std::to_string(front % arena::alignment) + " bytes past an aligned address";
  }

  /// Empty if what came back from the device is what the model holds.
  [[nodiscard]] std::string first_difference() const {
    if (std::memcmp(start.staged, start.model, bytes) == 0) return {};
    const size_t end = front + (shape.elements() * element_bytes);
    for (size_t at = 0; at < bytes; ++at) {
      if (start.staged[at] == start.model[at]) continue;
      if (at < front) return std::string(name) + ": a write before its start, at byte -" + std::to_string(front - at);
      if (at >= end) return std::string(name) + ": a write past its end, at byte " + std::to_string(at - front);
      const size_t index = (at - front) / element_bytes;
      const mirror element = start + (front + (index * element_bytes));
      if (text(element.staged) == text(element.model)) continue;
      return std::string(name) + ": element " + std::to_string(index) + " of its memory is " + text(element.staged) +
             ", and should be " + text(element.model);
    }
    return {};
  }
};

}  // namespace random_test
