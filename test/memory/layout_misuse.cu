#include <kerf/device/launch.cuh>

__global__ void kernel(int count, cuda::std::span<float> values);

void misuse(cuda::std::span<float> floats, cuda::std::span<const char> fixed, float* pointer) {
  (void)kerf::array<int, 24>(1);    // error: alignment must be a power of two
  (void)kerf::array<double, 4>(1);  // error: cannot be less than its element's
  (void)kerf::array<int, 256>();    // error: array takes its count in parentheses
  (void)kerf::launch(kernel, 1, 32, kerf::layout(), nullptr, 1, pointer);  // error: pass {pointer, count}
  (void)kerf::array<int>(2.5);                                             // error: a count must be an integer
  (void)kerf::layout(kerf::array<int>(1), 64);                             // error: a layout is made of
  (void)kerf::view_as<int>(floats);                                        // error: view_as takes a range of bytes
  (void)kerf::view_as<int>(fixed);                                         // error: write view_as<const T>
  (void)kerf::image(pointer, 2.5, 2);                                      // error: an image's sizes must be integers
  (void)kerf::row(floats, 0);                                              // error: row takes a rank-2 mdspan
  (void)kerf::launch(kernel, 1, 32, 1024, nullptr, 1, floats);      // error: launch takes a layout after the block size
  (void)kerf::launch(kernel, 1, 32, kerf::layout(), 1, floats);     // error: one argument for each parameter
  kerf::launch(kernel, 1, 32, kerf::layout(), nullptr, 1, floats);  // error: nodiscard
}
