// The parts of a layout that hold data: array, matrix and object.
#pragma once

#include <kerf/memory/part.cuh>

namespace kerf {
namespace detail {

template <class T, size_t Alignment>
class array_part : public part<array_part<T, Alignment>, Alignment> {
 public:
  __host__ __device__ constexpr explicit array_part(unsigned count) : count_(count) {}

 private:
  friend part_access;

  [[nodiscard]] __host__ __device__ constexpr size_t extent() const { return size_t{count_} * sizeof(T); }
  __host__ __device__ span<T> view(byte* start) const { return {reinterpret_cast<T*>(start), count_}; }

  unsigned count_;
};

template <class T, size_t Alignment>
class matrix_part : public part<matrix_part<T, Alignment>, Alignment> {
 public:
  __host__ __device__ constexpr matrix_part(unsigned rows, unsigned cols, unsigned pitch)
      : rows_(rows), cols_(cols), pitch_(pitch) {}

 private:
  friend part_access;

  [[nodiscard]] __host__ __device__ constexpr size_t extent() const {
    // A bad count must not hide in a product with 0.
    if ((rows_ | pitch_) >= layout_limit || cols_ > pitch_) return layout_limit;
    return size_t{saturated_count(size_t{rows_} * pitch_)} * sizeof(T);
  }

  __host__ __device__ image_view<T> view(byte* start) const {
    return kerf::image(reinterpret_cast<T*>(start), rows_, cols_, pitch_);
  }

  unsigned rows_;
  unsigned cols_;
  unsigned pitch_;
};

template <class T>
class object_part : public part<object_part<T>, alignof(T)> {
 public:
  // Not defaulted: `object_part{}` would then be free to initialise the base, whose constructor is private.
  __host__ __device__ constexpr object_part() {}  // NOLINT(modernize-use-equals-default)

 private:
  friend part_access;

  [[nodiscard]] __host__ __device__ constexpr size_t extent() const { return sizeof(T); }
  __host__ __device__ T& view(byte* start) const { return *reinterpret_cast<T*>(start); }
};

}  // namespace detail

/// `count` uninitialised elements, starting at a multiple of `Alignment`. Carves to a `cuda::std::span<T>`.
template <class T, detail::size_t Alignment = alignof(T), class Count>
__host__ __device__ constexpr auto array(Count count) {
  static_assert(detail::is_power_of_two(Alignment), "kerf: an array's alignment must be a power of two");
  static_assert(Alignment >= alignof(T), "kerf: an array's alignment cannot be less than its element's");
  return detail::array_part<T, Alignment>(detail::saturated_count(count));
}

/// Chosen only to say what is wrong.
template <class T, detail::size_t Alignment = alignof(T)>
__host__ __device__ constexpr auto array() {
  static_assert(sizeof(T) == 0,
                "kerf: array takes its count in parentheses; a second template argument is the alignment");
  return kerf::array<T>(0);
}

/// `rows` rows of `pitch` uninitialised elements, of which `cols` are in view. The first starts at a multiple of
/// `Alignment`. Carves to what `kerf::image` gives.
template <class T, detail::size_t Alignment, class Rows, class Cols, class Pitch>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols, Pitch pitch) {
  static_assert(detail::is_power_of_two(Alignment), "kerf: a matrix's alignment must be a power of two");
  static_assert(Alignment >= alignof(T), "kerf: a matrix's alignment cannot be less than its element's");
  using detail::saturated_count;
  return detail::matrix_part<T, Alignment>(saturated_count(rows), saturated_count(cols), saturated_count(pitch));
}

template <class T, detail::size_t Alignment, class Rows, class Cols>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols) {
  return kerf::matrix<T, Alignment>(rows, cols, cols);
}

/// The same two with the element's alignment.
template <class T, class Rows, class Cols, class Pitch>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols, Pitch pitch) {
  return kerf::matrix<T, alignof(T)>(rows, cols, pitch);
}

template <class T, class Rows, class Cols>
__host__ __device__ constexpr auto matrix(Rows rows, Cols cols) {
  return kerf::matrix<T>(rows, cols, cols);
}

/// One uninitialised `T`. Carves to a `T&`.
template <class T>
__host__ __device__ constexpr auto object() {
  return detail::object_part<T>();
}

}  // namespace kerf
