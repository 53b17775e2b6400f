#include <kerf/device/fit.cuh>
#include <kerf/memory/remote.cuh>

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

struct tally {
  int hits;
};

void misuse_parts(int stages) {
  const auto stage = kerf::layout(kerf::array<int>(1));
  (void)kerf::array<decltype(stage)>(2);       // error: write kerf::repeat(n, layout)
  (void)kerf::repeat(stage, 2);                // error: repeat takes a count, and then a part
  (void)kerf::swizzled<short, 16>(8, 8);       // error: 32, 64 or 128 bytes wide
  (void)kerf::swizzled<float3, 32>(8, 8);      // error: 1, 2, 4, 8 or 16 bytes
  (void)kerf::padded<float, 32>(8, 8);         // error: accesses of up to 16 bytes
  (void)kerf::padded<float, 24>(8, 8);         // error: the bytes of one access
  (void)kerf::guarded(kerf::object<int>());    // error: put it into a kerf::layout
  (void)kerf::fit(kernel, 32, stage, stages);  // error: the function that makes a layout
}

struct copies_object {
  tally counts;
};

struct refers_to_view {
  const cuda::std::span<short>& values;
};

struct one_too_many {
  cuda::std::span<int> first;
  cuda::std::span<int> second;
};

__global__ void misuse_views() {
  auto number = kerf::object<int>().carve();                              // error: hold it as auto&
  auto counts = kerf::object<tally>().carve();                            // error: hold it as auto&
  auto flag = kerf::repeat(2, kerf::object<long>()).carve()[1];           // error: hold it as auto&
  auto entered = kerf::phases(kerf::object<short>()).carve().enter<0>();  // error: hold it as auto&
  (void)kerf::phases(kerf::array<int>(1)).carve().enter<1>();             // error: there is no such phase
  (void)kerf::layout(kerf::object<tally>()).carve<copies_object>();   // error: only for an object is that a reference
  (void)kerf::layout(kerf::array<int>(1)).carve<one_too_many>();      // error: one member for each part
  (void)kerf::layout(kerf::array<short>(1)).carve<refers_to_view>();  // error: only for an object is that a reference
  (void)kerf::array<int>(1).carve<one_too_many>();                    // error: is for a kerf::layout
  (void)kerf::row(kerf::swizzled<int, 32>(8, 8).carve(), 0);          // error: a swizzled matrix has no strides
  (void)kerf::remote(kerf::phases(kerf::array<char>(1)).carve(), 0);  // error: a block enters its own phases
}
