// kerf under macros that other code defines: PyTorch's for every extension, those of windows.h, and libcu++'s checks.
// NOLINTBEGIN(readability-identifier-naming)
#define __CUDA_NO_HALF_OPERATORS__
#define __CUDA_NO_HALF_CONVERSIONS__
#define __CUDA_NO_BFLOAT16_CONVERSIONS__
#define __CUDA_NO_HALF2_OPERATORS__
#define CCCL_ENABLE_ASSERTIONS

// libstdc++ removes min and max when it is first included, so that comes first.
#include "support/support.cuh"
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define small char
#define near
#define far
#define interface struct
#define IN
#define OUT
#include <kerf/kerf.cuh>
#undef min
#undef max
#undef small
#undef near
#undef far
#undef interface
#undef IN
#undef OUT
// NOLINTEND(readability-identifier-naming)

#include "narrow_floats.cuh"

namespace {

using cuda::std::span;
using narrow::rounded;
using narrow::running_sums;
using bfloat16 = __nv_bfloat16;

static_assert(!std::is_constructible_v<bfloat16, float> && !std::is_constructible_v<__half, float>);

/// Takes only bfloat16.
struct greater_bfloat16 {
  __host__ __device__ bfloat16 operator()(bfloat16 a, bfloat16 b) const {
    return __bfloat162float(a) < __bfloat162float(b) ? b : a;
  }
};

constexpr int threads = 64;

__global__ void scan_in_block(span<const __half> in, span<__half> by_block, span<__half> by_warp,
                              span<bfloat16> by_tile, span<bfloat16> by_range) {
  __shared__ kerf::scan_storage<__half, threads> halves;
  __shared__ kerf::scan_storage<float, threads> floats;
  const unsigned rank = threadIdx.x;
  by_block[rank] = kerf::block_scan(halves).exclusive(in[rank], kerf::init(1), kerf::length(threads)).value;
  by_warp[rank] = kerf::warp_scan<__half>{}.inclusive(in[rank]).value;

  const kerf::block_scan scan(floats);
  float items[2];
  kerf::load(in, items, kerf::fill(0));
  scan.inclusive(items);
  kerf::store(items, by_tile);
  scan.inclusive_range(in, by_range);
}

__global__ void count_in_block(span<const __half> samples, kerf::even_bins<__half> bins, span<float> counts) {
  __shared__ float cells[4];
  const kerf::block_histogram histogram(cells);
  histogram.add_range(samples, bins, kerf::weights(samples));
  if (threadIdx.x == 0) histogram.add(0, samples[0]);
  histogram.flush_to(counts);
}

}  // namespace

TEST_CASE("a device scan sums bfloat16 in float") {
  std::vector<float> values(63, 1);
  values[0] = 256;
  test::device_vector<bfloat16> sums(rounded<bfloat16>(values));
  test::device_vector<bfloat16> total(1);
  test::run(kerf::device::inclusive_scan(sums, sums, kerf::init(0), kerf::total_to(total.data())));
  CHECK(test::first_difference(sums.to_host(), rounded<bfloat16>(running_sums(values))) == "");
  CHECK(__bfloat162float(total.to_host()[0]) == 318);
}

TEST_CASE("a device scan converts between narrow floats") {
  const std::vector<float> values = narrow::whole_numbers(1, 20'000);
  const test::device_vector<__nv_fp8_e4m3> in(rounded<__nv_fp8_e4m3>(values));
  test::device_vector<__half> sums(values.size());
  test::run(kerf::device::inclusive_scan(in, sums, kerf::accumulator<float>));
  CHECK(test::first_difference(sums.to_host(), rounded<__half>(running_sums(values))) == "");
}

TEST_CASE("a device scan takes an operator on the narrow type alone") {
  test::device_vector<bfloat16> values(rounded<bfloat16>({1, 3, 2, -7, 5}));
  test::run(kerf::device::inclusive_scan(values, values, kerf::op(greater_bfloat16{})));
  CHECK(test::first_difference(values.to_host(), rounded<bfloat16>({1, 3, 3, 3, 5})) == "");
}

TEST_CASE("windows sum bfloat16 in float, and take an operator on it alone") {
  const test::device_vector<bfloat16> in(rounded<bfloat16>({1, 256, 1, 0, 3}));
  test::device_vector<bfloat16> out(5);
  test::run(kerf::device::window_rows(in, out, 1));
  CHECK(test::first_difference(out.to_host(), rounded<bfloat16>({257, 258, 257, 4, 3})) == "");
  test::run(kerf::device::window_rows(in, out, 1, kerf::op(greater_bfloat16{})));
  CHECK(test::first_difference(out.to_host(), rounded<bfloat16>({256, 256, 256, 3, 3})) == "");
}

TEST_CASE("histograms take halves as samples, bounds and weights") {
  const test::device_vector<__half> samples(rounded<__half>({0.5F, 0.25F, 1, 2.5F, 2, 4, -1}));
  const kerf::even_bins bins(__float2half(0), __float2half(4), 4);
  CHECK(bins(__float2bfloat16(3.5F)) == 3);
  test::device_vector<float> counts(4);
  test::run(kerf::device::histogram(samples, bins, counts, kerf::weights(samples)));
  CHECK(counts.to_host() == std::vector<float>{0.75F, 1, 4.5F, 0});
  test::run(kerf::launch(count_in_block, 1, threads, kerf::layout(), nullptr, samples, bins, counts));
  CHECK(counts.to_host() == std::vector<float>{2, 2, 9, 0});
}

TEST_CASE("scans, loads and stores in a kernel take narrow floats") {
  const std::vector<float> values = narrow::whole_numbers(2, 101);
  const test::device_vector<__half> in(rounded<__half>(values));
  test::device_vector<__half> by_block(threads);
  test::device_vector<__half> by_warp(threads);
  test::device_vector<bfloat16> by_tile(values.size());
  test::device_vector<bfloat16> by_range(values.size());
  test::run(kerf::launch(scan_in_block, 1, threads, kerf::layout(), nullptr, in, by_block, by_warp, by_tile, by_range));

  const std::vector<float> sums = running_sums(values);
  std::vector<float> after_one(threads);
  std::vector<float> in_warps(threads);
  for (int i = 0; i < threads; ++i) {
    after_one[i] = 1 + sums[i] - values[i];
    in_warps[i] = sums[i] - (i < 32 ? 0 : sums[31]);
  }
  CHECK(test::first_difference(by_block.to_host(), rounded<__half>(after_one)) == "");
  CHECK(test::first_difference(by_warp.to_host(), rounded<__half>(in_warps)) == "");
  CHECK(test::first_difference(by_tile.to_host(), rounded<bfloat16>(sums)) == "");
  CHECK(test::first_difference(by_range.to_host(), rounded<bfloat16>(sums)) == "");
}

TEST_CASE("with libcu++'s assertions on, a bad image is refused and a good one is indexed rightly") {
  test::device_vector<bfloat16> in(12);
  test::device_vector<bfloat16> out(12);
  const auto windows_of = [&](int rows, int cols, int pitch) {
    return kerf::device::window_rows(kerf::image(in.data(), rows, cols, pitch), kerf::image(out.data(), rows, cols), 1);
  };
  test::check_refused(windows_of(3, 4, 3), "rows of 4 elements overlap at a pitch of 3");
  test::check_refused(windows_of(3, 4, 0), "rows of 4 elements overlap at a pitch of 0");
  test::check_refused(windows_of(-3, 4, 4), "-3 x 4 elements");
  test::check_refused(windows_of(3, -4, 4), "3 x -4 elements");
  test::check_refused(windows_of(3, 4, -4), "at a pitch of -4");

  const int pixels[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const auto image = kerf::image(pixels, 2, 3, 5);
  CHECK((image.extent(0) == 2 && image.extent(1) == 3 && image(1, 2) == 7));
}
