#include <kerf/block/block_window.cuh>
#include <kerf/device/window.cuh>

using cuda::std::span;

struct point {
  int x;
};

__global__ void misuse_in_block(span<float> cells, span<float> values, span<const float> fixed, int* pointer) {
  kerf::block_window window(cells, 2);
  auto copy = window;                                 // error: deleted function
  kerf::block_window fractional(cells, 2.5);          // error: must be an integer
  window.reduce_range(fixed, values, kerf::reverse);  // error: an option that it does not take
  window.reduce_range(fixed, values, kerf::border::clamp, kerf::border::mirror);  // error: the same option twice
  window.reduce_range(values, fixed);    // error: writes to a range that is const
  window.reduce_range(pointer, values);  // error: expected a range
}

void misuse_on_host(span<int> values, span<const int> fixed, span<point> points) {
  (void)kerf::device::window_rows(values, fixed, 1);     // error: writes to an image or range that is const
  (void)kerf::device::window_rows(fixed, values, 1.5F);  // error: must be an integer
  (void)kerf::device::window_rows(fixed, values, 1, 1);  // error: or an argument too many
  (void)kerf::device::window_box(fixed, values, 1, 1, kerf::init(0));  // error: an option that it does not take
  (void)kerf::device::window_rows(span<float>(), values, 1);           // error: would truncate these floats
  (void)kerf::device::window_rows(points, points, 1);                  // error: has no operator+
}
