#include <kerf/device/launch.cuh>
#include <kerf/tile/load_store.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

constexpr int each = 3;

/// Writes what each thread has loaded to `held`, thread after thread, and then stores it to `out`.
__global__ void pass_striped(span<const short> in, int length, span<float> held, span<double> out) {
  float own[each] = {-1, -1, -1};
  const int count = kerf::load(in, own, kerf::striped, kerf::length(length));
  kerf::store(own, held);
  kerf::store(own, out, kerf::striped, kerf::length(count));
}

}  // namespace

TEST_CASE("in striped order each warp deals its items to its lanes, and absent items are left alone") {
  for (const int threads : {1, 32, 70, 96}) {
    for (const int length : {0, 1, (threads * each) - 2, threads * each, 1000}) {
      INFO(threads, " threads, length ", length);
      std::vector<short> in(1000);
      for (size_t i = 0; i < in.size(); ++i) in[i] = static_cast<short>(i);
      test::device_vector<float> held(static_cast<size_t>(threads) * each);
      test::device_vector<double> out{std::vector<double>(in.size(), -2)};
      test::run(kerf::launch(pass_striped, 1, threads, kerf::layout(), nullptr, test::device_vector<short>(in).span(),
                             length, held.span(), out.span()));
      std::vector<float> expected_held;
      std::vector<double> expected_out(in.size(), -2);
      for (int item = 0; item < threads * each; ++item) {
        const int thread = item / each;
        const int first = thread / 32 * 32;
        const int index = (first * each) + (item % each * std::min(threads - first, 32)) + (thread % 32);
        expected_held.push_back(index < length ? static_cast<float>(index) : -1);
        if (item < length) expected_out[item] = item;
      }
      CHECK(test::first_difference(held.to_host(), expected_held) == "");
      CHECK(test::first_difference(out.to_host(), expected_out) == "");
    }
  }
}
