// Unusual arguments of the device layer: functions, unsigned lengths, strides, kinds of mdspan and large items.
#include <kerf/kerf.cuh>
#include <numeric>

#include "support/images.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;
using kerf::device::inclusive_scan;
using kerf::device::inclusive_scan_rows;
using test::check_refused;

__host__ __device__ int greater_of(int a, int b) { return a < b ? b : a; }
__host__ __device__ int halved(int x) noexcept { return x / 2; }

struct functions {
  int (*op)(int, int);
  int (*transform)(int);
};

__global__ void take_addresses(functions* out) { *out = {greater_of, halved}; }

functions device_functions() {
  test::device_vector<functions> taken(1);
  test::run(kerf::launch(take_addresses, 1, 1, kerf::layout(), nullptr, taken.data()));
  return taken.to_host()[0];
}

__global__ void use_named_functions(span<int> values, span<unsigned> counts) {
  __shared__ kerf::scan_storage<int, 32> storage;
  kerf::block_histogram(counts).add_range(values, halved);
  kerf::block_scan(storage).inclusive_range(values, values, kerf::op(greater_of), kerf::transform(halved));
}

/// Checks that `in` shows the rows 1, 2, 3 and 4, 5, 6.
template <class Image>
void check_two_rows(Image in) {
  test::device_vector<float> sums(6);
  test::run(inclusive_scan_rows(in, kerf::image(sums.data(), 2, 3)));
  CHECK(sums.to_host() == std::vector<float>{1, 3, 6, 4, 9, 15});
}

struct large_item {
  static constexpr int size = 512;
  int words[size];

  __host__ __device__ large_item operator+(const large_item& other) const {
    large_item sum;
    for (int i = 0; i < size; ++i) sum.words[i] = words[i] + other.words[i];
    return sum;
  }
};

}  // namespace

TEST_CASE("a kernel takes functions by their names") {
  test::device_vector<int> values = {2, 7, 3, 0, 6};
  test::device_vector<unsigned> counts(4);
  test::run(kerf::launch(use_named_functions, 1, 32, kerf::layout(), nullptr, values, counts));
  CHECK(values.to_host() == std::vector<int>{1, 3, 3, 3, 3});
  CHECK(counts.to_host() == std::vector<unsigned>{1, 2, 0, 2});
}

TEST_CASE("the device layer calls pointers to device functions, and refuses other pointers") {
  const test::device_vector<int> in = {2, 7, 3, 0, 6};
  test::device_vector<int> out(5);
  test::device_vector<unsigned> counts(4);
  const auto scan = [&](functions f) { return inclusive_scan(in, out, kerf::op(f.op), kerf::transform(f.transform)); };
  const auto count = [&](functions f) { return kerf::device::histogram(in, f.transform, counts); };

  const functions good = device_functions();
  test::run(scan(good));
  test::run(count(good));
  std::vector<functions> bad = {{nullptr, nullptr}};
#ifdef KERF_DETAIL_DLADDR
  if (reinterpret_cast<std::uintptr_t>(&halved) > 0xffffffffU) bad.push_back({greater_of, halved});
#endif
  for (const functions& each : bad) {
    check_refused(scan({each.op, good.transform}), "op: ");
    check_refused(scan({good.op, each.transform}), "transform: ");
    check_refused(count(each), "is no device function; use a lambda or a function object");
  }
  CHECK(out.to_host() == std::vector<int>{1, 3, 3, 3, 3});
  CHECK(counts.to_host() == std::vector<unsigned>{1, 2, 0, 2});
}

TEST_CASE("an unsigned length means itself within the input, and is refused if it may mean all or none") {
  const auto scanned = [](auto length) {
    test::device_vector<int> ones = {1, 1, 1};
    test::run(inclusive_scan(ones, ones, kerf::length(length)));
    return ones.to_host();
  };
  CHECK(scanned(0U) == std::vector<int>{1, 1, 1});
  CHECK(scanned(2U) == std::vector<int>{1, 2, 1});
  CHECK(scanned(12U) == std::vector<int>{1, 2, 3});
  CHECK(scanned(0x7fffffffU) == std::vector<int>{1, 2, 3});

  // A scan's scratch grows with its length. That shows how a length is read in a range too long to scan here.
  const auto scratch_for = [](auto length) {
    const span<int> range(static_cast<int*>(nullptr), 3'000'000'005);
    size_t bytes = 0;
    test::run(inclusive_scan(range, range, kerf::length(length), kerf::workspace_size_to(bytes)));
    return bytes;
  };
  CHECK(scratch_for(0LL) < scratch_for(2'500'000'000LL));
  CHECK(scratch_for(2'500'000'000LL) < scratch_for(3'000'000'005LL));
  CHECK(scratch_for(2'500'000'000U) == scratch_for(2'500'000'000LL));
  CHECK(scratch_for(3'000'000'005U) == scratch_for(3'000'000'005LL));
  CHECK(scratch_for(size_t{4'000'000'000}) == scratch_for(3'000'000'005LL));
  CHECK(scratch_for(-2'000'000'000) == scratch_for(0LL));

  test::device_vector<int> values{1, 2, 3};
  check_refused(inclusive_scan(values, values, kerf::length(SIZE_MAX)), "pass a signed length");
  check_refused(inclusive_scan(values, values, kerf::length(3U - 5U)), "an unsigned length that reads as -2");
  CHECK(values.to_host() == std::vector<int>{1, 2, 3});
}

TEST_CASE("a negative column stride is named") {
  test::device_vector<float> in(6);
  test::device_vector<float> out(6);
  const test::placing mirrored = {2, 3, ~size_t{0}};
  check_refused(inclusive_scan_rows(mirrored.view(in.data(), 2, 3), kerf::image(out.data(), 2, 3)),
                "the input: a column stride of -1");
  check_refused(inclusive_scan_rows(kerf::image(in.data(), 2, 3), mirrored.view(out.data(), 2, 3)),
                "the output: a column stride of -1");
}

TEST_CASE("the mdspans that this libcu++ has are images") {
  test::device_vector<float> values = {0, 0, 1, 2, 3, 4, 5, 6};
  using extents = cuda::std::dextents<int, 2>;
  check_two_rows(cuda::std::mdspan<float, extents>(values.data() + 2, 2, 3));
#if __has_include(<cuda/__mdspan/restrict_mdspan.h>)
  check_two_rows(cuda::restrict_mdspan<float, extents>(values.data() + 2, 2, 3));
#endif
#if __has_include(<cuda/__mdspan/host_device_mdspan.h>)
  check_two_rows(cuda::device_mdspan<float, extents>(values.data() + 2, 2, 3));
#endif
#if __has_include(<cuda/__mdspan/layout_stride_relaxed.h>)
  using mapping = cuda::layout_stride_relaxed::mapping<extents>;
  using relaxed = cuda::std::mdspan<float, extents, cuda::layout_stride_relaxed>;
  check_two_rows(relaxed(values.data(), mapping(extents(2, 3), mapping::strides_type(3, 1), 2)));
  const relaxed mirrored(values.data(), mapping(extents(2, 3), mapping::strides_type(3, -1), 2));
  check_refused(inclusive_scan_rows(mirrored, kerf::image(values.data(), 2, 3)), "a column stride of -1");
#endif
}

TEST_CASE("items of 2 KiB are scanned") {
#ifdef KERF_EMULATOR
  // Room for a tile and three more totals, but not for eight.
  const kerf_emulator::scoped_attribute tight(cudaDevAttrMaxSharedMemoryPerBlockOptin, 76 << 10);
#endif
  int shared_bytes = 0;
  REQUIRE(cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0) == cudaSuccess);
  auto engine = test::random_engine(1);
  // One tile, three, eight, and more than a cluster takes.
  for (const size_t size : {5, 70, 250, 300}) {
    std::vector<large_item> values(size);
    for (large_item& item : values) {
      for (int& word : item.words) word = test::uniform(engine, -99, 99);
    }
    test::device_vector<large_item> sums(values);
    if (shared_bytes <= 64 << 10) {
      check_refused(inclusive_scan(sums, sums), "bytes of shared memory");
      return;
    }
    test::run(inclusive_scan(sums, sums));
    std::partial_sum(values.begin(), values.end(), values.begin());
    CHECK(test::first_difference(sums.to_host(), values) == "");
  }
}

#ifdef __CUDACC__
namespace {

/// Sets `wrong` unless the first `scanned` values count up from 1, and the rest are 1.
__global__ void check_counting(span<const unsigned char> values, size_t scanned, int* wrong) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < values.size(); i += step) {
    if (values[i] != (i < scanned ? (i + 1) % 256 : 1)) *wrong = 1;
  }
}

}  // namespace

TEST_SUITE("large") {
  TEST_CASE("an unsigned 32-bit length of three billion is scanned") {
    constexpr unsigned length = 3'000'000'000;
    if (!test::has_free_memory(length)) return;
    test::device_vector<unsigned char> values(size_t{length} + 5);
    test::device_vector<int> wrong = {0};
    REQUIRE(cudaMemset(values.data(), 1, values.size()) == cudaSuccess);
    test::run(inclusive_scan(values, values, kerf::length(length)));
    test::run(kerf::launch(check_counting, 4096, 256, kerf::layout(), nullptr, values, length, wrong.data()));
    CHECK(wrong.to_host()[0] == 0);
  }
}
#endif
