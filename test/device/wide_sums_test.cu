// Where kerf chooses the type of a sum, that type loses nothing that the caller has room for.
#include <cuda_fp16.h>

#include <climits>
#include <kerf/device/scan.cuh>
#include <kerf/device/window.cuh>

#include "support/support.cuh"

namespace {

using kerf::device::exclusive_scan;
using kerf::device::inclusive_scan;
using kerf::device::window_box;
using kerf::device::window_rows;
using test::device_vector;

constexpr int billion = 1'000'000'000;

template <class T>
struct write_to {
  T* out;
  __device__ void operator()(size_t i, T result) const { out[i] = result; }
};

template <class Result, class Item, class... Options>
Result last_in_sink(const device_vector<Item>& items, Options... options) {
  device_vector<Result> out(items.size());
  test::run(inclusive_scan(items, kerf::sink(write_to<Result>{out.data()}), options...));
  return out.to_host().back();
}

struct smaller_byte {
  __device__ unsigned char operator()(unsigned char a, unsigned char b) const { return a < b ? a : b; }
};

}  // namespace

TEST_CASE("a sum of integers into a sink has 64 bits, unless the call names an accumulator") {
  const device_vector<unsigned char> ones{std::vector<unsigned char>(300, 1)};
  CHECK(last_in_sink<long long>(ones) == 300);
  CHECK(last_in_sink<long long>(ones, kerf::accumulator<unsigned char>) == 44);
  CHECK(last_in_sink<long long>(device_vector<int>{billion, billion, billion}) == 3LL * billion);
  CHECK(last_in_sink<long long>(device_vector<int>{-billion, -billion, -billion}) == -3LL * billion);
}

TEST_CASE("a sink gets a sum of narrow floats as a float") {
  CHECK(last_in_sink<float>(device_vector<__half>{std::vector<__half>(2049, __float2half(1))}) == 2049);
}

TEST_CASE("a scan to a sink refuses an init that the items' type cannot hold") {
  const device_vector<unsigned char> items{7, 5};
  device_vector<int> out(2);
  const auto scan = [&](int init) {
    return exclusive_scan(items, kerf::sink(write_to<int>{out.data()}), kerf::op(smaller_byte{}), kerf::init(init));
  };
  test::check_refused(scan(INT_MAX), "cannot hold the init 2147483647");
  test::check_refused(scan(-1), "cannot hold the init -1");
  test::run(scan(255));
  CHECK(out.to_host() == std::vector<int>{255, 7});
  const auto other_sign = kerf::init(static_cast<signed char>(-1));
  test::check_refused(
      exclusive_scan(items, kerf::sink(write_to<int>{out.data()}), kerf::op(smaller_byte{}), other_sign),
      "cannot hold the init -1");
}

TEST_CASE("a scan with an operator refuses an init that is too wide for its output, and takes -1 for all ones") {
  const device_vector<unsigned char> items{7, 5};
  device_vector<unsigned char> out(2);
  const auto scan = [&](int init) { return exclusive_scan(items, out, kerf::op(smaller_byte{}), kerf::init(init)); };
  for (const int init : {256, -129, INT_MAX}) test::check_refused(scan(init), "cannot hold the init");
  test::run(scan(-1));
  CHECK(out.to_host() == std::vector<unsigned char>{255, 7});
}

TEST_CASE("a total of a wider type than the output does not wrap") {
  const device_vector<int> in{billion, billion, billion, 5};
  const device_vector<int> offsets{0, 3, 4};
  device_vector<int> out(4);
  device_vector<long long> totals(2);
  test::run(exclusive_scan(in.span().first(3), out.span(), kerf::total_to(totals.data())));
  CHECK(totals.to_host()[0] == 3LL * billion);
  CHECK(out.to_host()[2] == 2 * billion);

  test::run(exclusive_scan(in, out, kerf::segments(offsets), kerf::init(1), kerf::total_to(totals.data())));
  CHECK(totals.to_host() == std::vector<long long>{(3LL * billion) + 1, 6});
}

TEST_CASE("a total in double is not rounded to float, or wrapped to int") {
  device_vector<double> total(1);
  device_vector<float> reals{0x1p24F, 1};
  test::run(exclusive_scan(reals, reals, kerf::total_to(total.data())));
  CHECK(total.to_host()[0] == 0x1p24 + 1);
  device_vector<int> whole{billion, billion, billion};
  test::run(exclusive_scan(whole, whole, kerf::total_to(total.data())));
  CHECK(total.to_host()[0] == 3e9);
}

TEST_CASE("window sums of bytes go into 16 bits while those can hold any of them") {
  device_vector<unsigned char> in{std::vector<unsigned char>(400, 255)};
  device_vector<unsigned short> out(in.size());
  test::run(window_rows(in, out, 128));
  CHECK(out.to_host()[200] == 65'535);
  test::check_refused(window_rows(in, out, kerf::reach(128, 129)), "a window of 258 items could wrap in 16 bits");
  test::check_refused(window_box(kerf::image(in.data(), 20, 20), kerf::image(out.data(), 20, 20), 8, 8),
                      "a window of 289 items");

  // A window holds no more than its line, unless a border adds items.
  test::run(window_rows(in.span().first(3), out, 1000));
  CHECK(out.to_host()[0] == 765);
  test::check_refused(window_rows(in.span().first(3), out, 1000, kerf::border::clamp), "a window of 2001 items");

  test::run(window_rows(in, out, 129, kerf::accumulator<unsigned short>));
  CHECK(out.to_host()[200] == 259 * 255 % 65'536);
}
