#include <kerf/device/scan.cuh>

using cuda::std::span;
using namespace kerf::device;

struct larger_of {
  __host__ __device__ short operator()(short a, short b) const { return a < b ? b : a; }
};

struct promoting_sum {
  __device__ int operator()(int a, int b) const { return a + b; }
};

struct no_sum {
  int value;
};

struct ignore {
  __device__ void operator()(size_t /*i*/, long long /*result*/) const {}
};

void losses(span<short> shorts, span<int> ints, long long* wide) {
  const auto larger = kerf::op(larger_of{});
  const auto sink = kerf::sink(ignore{});
  (void)inclusive_scan(shorts, shorts, larger, kerf::total_to(wide));  // error: total_to has a wider type
  (void)inclusive_scan(shorts, sink, larger, kerf::init_from(wide));   // error: init_from has a wider type
  (void)inclusive_scan(shorts, sink, kerf::op(promoting_sum{}));       // error: returns a wider type than the items
  (void)exclusive_scan(ints, shorts);                                  // error: would cut these wider items
  (void)exclusive_scan(ints, ints, kerf::total_to(shorts.data()));     // error: total_to has 8 or 16 bits
  (void)inclusive_scan(shorts, sink, kerf::total_to(shorts.data()));   // error: total_to has 8 or 16 bits
}

void misuse(span<int> ints, span<const int> fixed, span<short> shorts, span<no_sum> plain, int* pointer) {
  const auto image = kerf::image(pointer, 2, 2);
  kerf::status status;
  status = inclusive_scan(ints, fixed);                                   // error: output cannot be const
  status = inclusive_scan(pointer, ints);                                 // error: expected a range
  status = inclusive_scan(image, image);                                  // error: this scan takes ranges
  status = inclusive_scan_rows(ints, ints);                               // error: takes two rank-2 mdspans
  status = inclusive_scan(ints, ints, kerf::synced);                      // error: an option that it does not take
  status = inclusive_scan(ints, ints, kerf::length(1), kerf::length(2));  // error: the same option twice
  status = exclusive_scan(shorts, shorts, kerf::op(larger_of{}));         // error: needs kerf::init(x)
  status = inclusive_scan(plain, plain);                                  // error: has no operator+
  status = inclusive_scan(span<float>(), ints);                           // error: would truncate these floats
  static_cast<void>(kerf::workspace(cuda::std::array<char, 8>{}));        // error: cannot take a temporary owner
  static_cast<void>(kerf::total_to(fixed.data()));                        // error: memory that can be written
}
