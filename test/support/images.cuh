// Images that lie anywhere in their allocation.
#pragma once

#include <kerf/core/images.cuh>

namespace test {

/// Where an image lies in its allocation.
struct placing {
  std::size_t offset;
  std::size_t row_stride;
  std::size_t col_stride;

  [[nodiscard]] std::size_t index(std::size_t y, std::size_t x) const {
    return offset + (y * row_stride) + (x * col_stride);
  }

  template <class T>
  [[nodiscard]] kerf::image_view<T> view(T* allocation, std::size_t rows, std::size_t cols) const {
    using image = kerf::image_view<T>;
    const cuda::std::array<std::size_t, 2> strides = {row_stride, col_stride};
    return image(allocation + offset, {typename image::extents_type(rows, cols), strides});
  }
};

/// An image whose rows are all the same `values`.
template <class T>
auto repeated(const T& values, std::size_t rows) {
  return kerf::image(values.data(), rows, values.size(), 0, 1);
}

}  // namespace test
