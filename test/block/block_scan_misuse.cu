#include <cuda_fp16.h>

#include <kerf/block/block_scan.cuh>
#include <kerf/device/scan.cuh>
#include <kerf/warp/warp_scan.cuh>

struct greater_of {
  __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};

struct one {
  __device__ int operator()(size_t /*i*/) const { return 1; }
};

struct point {
  int x;
};

struct host_sum {
  constexpr host_sum operator+(host_sum other) const { return other; }
};

struct owner {
  __device__ owner(const owner& other);
};

__global__ void misuse(int* pointer, cuda::std::span<int> values, cuda::std::span<const int> fixed) {
  __shared__ kerf::scan_storage<int> storage;
  __shared__ kerf::scan_storage<int, 2048> too_large;  // error: a block has 1 to 1024 threads
  __shared__ kerf::scan_storage<point> for_points;
  kerf::block_scan scan(storage);
  kerf::block_scan points(for_points);
  auto copy = scan;    // error: deleted function
  auto own = storage;  // error: deleted function
  float floats[2] = {};
  cuda::std::array<short, 2> shorts = {};
  const int constants[2] = {};

  (void)scan.exclusive(1, kerf::op(greater_of{}));        // error: needs kerf::init(x) for its first result
  (void)scan.inclusive(1, kerf::synced);                  // error: an option that it does not take
  (void)scan.inclusive(1, greater_of{});                  // error: an option that it does not take
  (void)scan.count(true, kerf::op(greater_of{}));         // error: an option that it does not take
  (void)scan.inclusive(1, kerf::init(1), kerf::init(2));  // error: the same option twice
  (void)scan.inclusive(1, kerf::length(1.5));             // error: length takes an integer
  (void)points.inclusive(point{1});                       // error: has no operator+
  scan.inclusive(floats);                                 // error: the items must have the type of the scan's storage
  scan.inclusive(shorts);                                 // error: the items must have the type of the scan's storage
  scan.inclusive(values);                                 // error: for a span, call inclusive_range
  scan.exclusive(values);                                 // error: for a span, call exclusive_range
  (void)scan.reduce(values);                              // error: let each thread combine its share
  (void)scan.inclusive(0.5F);                             // error: would truncate these floats
  (void)scan.exclusive(static_cast<__half>(1));           // error: would truncate these floats
  (void)kerf::warp_scan<long long>{}.reduce(0.5F);        // error: would truncate these floats
  const int sum = scan.inclusive(1);                      // error: write auto [value, total]
  scan.inclusive_range(floats, values);                   // error: would truncate these floats
  (void)scan.inclusive(1, kerf::init(0.5));               // error: would truncate these floats
  scan.inclusive_range(values, &floats[0]);               // error: expected a range
  scan.inclusive(constants);                              // error: they cannot be const
  scan.inclusive_range(pointer, values);                  // error: expected a range
  scan.inclusive_range(values, fixed);                    // error: writes to a range that is const
  (void)scan.count(true, kerf::init(0.75));               // error: would truncate these floats
  (void)kerf::warp_scan<host_sum>{}.reduce({});           // error: ("operator+") from a __device__ function
  (void)kerf::warp_scan<bool>{}.reduce(true);             // error: a sum in bool cannot count past 1
  kerf::warp_scan<int, 12> odd_width;                     // error: width must be 1, 2, 4, 8, 16 or 32
  kerf::warp_scan<owner> not_trivial;                     // error: must be trivially copyable
}

__global__ void misuse_segments(cuda::std::span<int> values, kerf::image_view<int> rows, int flag) {
  __shared__ kerf::scan_storage<int> storage;
  kerf::block_scan scan(storage);
  int items[3] = {};
  int many[40] = {};
  const bool flags[2] = {};
  struct {
    double parts[3];
  } large = {};

  scan.inclusive_range(rows, values);                 // error: takes a range and not an image
  (void)scan.reduce_range(kerf::generate(4, one{}));  // error: generate and sink are for the device-wide scan
  scan.inclusive(items, kerf::segments_by(values));   // error: scan each thread's items with kerf::heads
  scan.exclusive_range(values, values, kerf::segments(values));  // error: scan each thread's items with kerf::heads
  scan.inclusive_range(values, values, kerf::heads(true));       // error: heads is for a thread's own items
  scan.inclusive(items, kerf::heads(values));                    // error: heads takes the flags of a thread's own items
  scan.inclusive(items, kerf::heads(flags));                     // error: one flag for each of the thread's items
  (void)scan.inclusive(1, kerf::heads(flag));                    // error: heads takes a bool
  scan.inclusive(many, kerf::heads(flag));                       // error: fewer bits than the thread has items
  (void)scan.previous(values, values);                           // error: take a thread's own items
  (void)scan.next(items, kerf::length(1));                       // error: and then the neighbour of the whole tile
  (void)scan.next(large, large);                                 // error: on a block_scan of their own type
}
