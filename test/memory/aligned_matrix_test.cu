// A matrix with an alignment of its own.
#include <cstdint>
#include <kerf/device/launch.cuh>

#include "support/support.cuh"

namespace {

__host__ __device__ constexpr auto plan() {
  return kerf::layout(kerf::array<char>(3), kerf::matrix<short, 128>(3, 5, 7), kerf::matrix<float, 1024>(2, 6));
}

static_assert(plan().alignment() == 1024 && plan().offset(1) == 128 && plan().offset(2) == 1024);

// Fills both matrices, which must lie within the launched bytes, and describes them.
__global__ void describe(size_t* out) {
  const auto [before, padded, packed] = plan().carve();
  for (size_t i = 0; i < padded.size(); ++i) padded(i / 5, i % 5) = 1;
  for (size_t i = 0; i < packed.size(); ++i) packed(i / 6, i % 6) = 2;
  out[0] = reinterpret_cast<std::uintptr_t>(padded.data_handle()) % 128;
  out[1] = reinterpret_cast<std::uintptr_t>(packed.data_handle()) % 1024;
  out[2] = padded.stride(0);
  out[3] = packed.stride(0);
  out[4] = padded.size() + packed.size();
}

}  // namespace

TEST_CASE("a matrix starts at a multiple of its alignment, and keeps its shape") {
  test::device_vector<size_t> out(5);
  test::run(kerf::launch(describe, 1, 1, plan(), nullptr, out.data()));
  CHECK(test::first_difference(out.to_host(), {0, 0, 7, 6, 27}) == "");
}
