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

__global__ void wrap_in_block(span<int> cells, span<unsigned char> bytes, span<short> shorts, span<int> ints) {
  kerf::block_window(cells, 1).reduce_range(bytes, bytes);   // error: these window sums could wrap
  kerf::block_window(shorts, 1).reduce_range(shorts, ints);  // error: these window sums could wrap
}

void wrap_by_sign(span<signed char> bytes, span<unsigned short> sums) {
  (void)kerf::device::window_rows(bytes, sums, 1);  // error: use a wider output, or pass kerf::accumulator
  (void)kerf::device::window_rows(bytes, sums, 1, kerf::accumulator<bool>);  // error: a sum in bool
}

void wrap_on_host(span<unsigned char> bytes, span<short> shorts) {
  (void)kerf::device::window_rows(bytes, bytes, 1);      // error: use a wider output, or pass kerf::accumulator
  (void)kerf::device::window_box(shorts, shorts, 1, 1);  // error: use a wider output, or pass kerf::accumulator
}
