// 8-bit floats, two-wide floats, and the wrappers of other libraries.
#include "narrow_floats.cuh"

#include <kerf/kerf.cuh>

/// Has the conversions and the sum of PyTorch's c10::Half.
struct wrapped_half {
  __half_raw bits;

  wrapped_half() = default;
  __host__ __device__ wrapped_half(float value) : bits(__float2half(value)) {}
  __host__ __device__ wrapped_half(const __half& value) : bits(value) {}
  __host__ __device__ operator float() const { return __half2float(bits); }
  __host__ __device__ operator __half() const { return bits; }
  __host__ __device__ wrapped_half operator+(wrapped_half other) const { return float{*this} + float{other}; }
};

namespace {

using narrow::rounded;
using narrow::running_sums;

template <class T>
void check_sums_in_float(const std::vector<float>& values) {
  test::device_vector<T> sums(rounded<T>(values));
  test::run(kerf::device::inclusive_scan(sums, sums));
  CHECK(test::first_difference(sums.to_host(), rounded<T>(running_sums(values))) == "");
}

std::vector<__nv_bfloat162> paired(const std::vector<float>& low, const std::vector<float>& high) {
  std::vector<__nv_bfloat162> pairs(low.size());
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = __floats2bfloat162_rn(low[i], high[i]);
  return pairs;
}

/// Scans two pairs in each thread.
__global__ void scan_pairs(cuda::std::span<__half2> values) {
  __shared__ kerf::scan_storage<__half2, 64> storage;
  __half2 items[2] = {};
  kerf::load(values, items);
  kerf::block_scan(storage).inclusive(items);
  kerf::store(items, values);
}

}  // namespace

TEST_CASE("an infinity of 8 bits stays one in a sum") {
  std::vector<__nv_fp8_e5m2> values(2, __nv_fp8_e5m2(1.F));
  values[0].__x = 0xfc;
  test::device_vector<__nv_fp8_e5m2> sums(values);
  test::run(kerf::device::inclusive_scan(sums, sums));
  CHECK(sums.to_host()[1].__x == 0xfc);
}

TEST_CASE("8-bit floats are summed in float") { check_sums_in_float<__nv_fp8_e5m2>(std::vector<float>(64, 1)); }

TEST_CASE("another library's half is summed in float") {
  check_sums_in_float<wrapped_half>(narrow::whole_numbers(1, 20'000));
}

TEST_CASE("binners take 8-bit floats and another library's half") {
  const kerf::even_bins bins(__nv_fp8_e4m3(-1.F), wrapped_half(1.F), 8);
  CHECK(bins(__nv_fp8_e5m2(0.25F)) == 5);
  CHECK(bins(wrapped_half(-0.001F)) == 3);
  CHECK(bins(__nv_fp8_e4m3(1.F)) == -1);
}

TEST_CASE("a device scan sums each half of a pair in float") {
  const std::vector<float> low = narrow::whole_numbers(2, 10'000);
  const std::vector<float> high = narrow::whole_numbers(3, low.size());
  test::device_vector<__nv_bfloat162> sums(paired(low, high));
  test::run(kerf::device::inclusive_scan(sums, sums));
  CHECK(test::first_difference(sums.to_host(), paired(running_sums(low), running_sums(high))) == "");
}

TEST_CASE("a block scans pairs") {
  std::vector<__half2> sums(101);
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto count = static_cast<float>(i + 1);
    sums[i] = __floats2half2_rn(count, -2 * count);
  }
  test::device_vector<__half2> values(std::vector<__half2>(sums.size(), sums[0]));
  test::run(kerf::launch(scan_pairs, 1, 64, kerf::layout(), nullptr, values));
  CHECK(test::first_difference(values.to_host(), sums) == "");
}
