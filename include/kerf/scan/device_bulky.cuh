// Accumulators of more than 512 bytes. nvcc expands each copy of a struct into an instruction for each word, and
// a scan has about a hundred copies. So these are wrapped in a type whose copies are calls.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>

namespace kerf::detail {

/// Two larger values do not fit in a thread's registers, so they would be in local memory anyway.
inline constexpr size_t most_plain_bytes = 512;

template <class T>
class alignas(T) bulky {
 public:
  KERF_DETAIL_DEVICE bulky() {}  // NOLINT(modernize-use-equals-default): the default would also be host code
  KERF_DETAIL_DEVICE explicit bulky(const T& value) { assign(&value); }
  KERF_DETAIL_DEVICE bulky(const bulky& other) { assign(&other); }
  ~bulky() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): each word is copied onto itself
  KERF_DETAIL_DEVICE bulky& operator=(const bulky& other) {
    assign(&other);
    return *this;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const T& get() const { return *reinterpret_cast<const T*>(bytes_); }

  /// Sets this to `op(earlier, later)`. The operator is compiled once, and not at each use.
  template <class Op>
  __device__ __noinline__ void set_combined(Op& op, const bulky& earlier, const bulky& later) {
    *this = bulky(detail::apply(op, earlier.get(), later.get()));
  }

 private:
  __device__ __noinline__ void assign(const void* source) {
    using word = word_of<alignof(T)>;
    KERF_DETAIL_NO_UNROLL
    for (size_t i = 0; i < sizeof(T) / sizeof(word); ++i) {
      reinterpret_cast<word*>(bytes_)[i] = static_cast<const word*>(source)[i];
    }
  }

  byte bytes_[sizeof(T)];
};

template <class T>
struct unwrap<bulky<T>> {
  using type = T;
};

/// The type in which a kernel holds an accumulator.
template <class T>
using held_as = cuda::std::conditional_t<(sizeof(T) > most_plain_bytes), bulky<T>, T>;

}  // namespace kerf::detail
