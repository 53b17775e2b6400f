// One kernel twice: with three run-time arrays carved by kerf, and aligned by hand. carve_cost.py counts the
// instructions of each.
#include <kerf/memory/layout.cuh>

namespace {

__device__ void use(char* tags, double* sums, float4* points, float* out) {
  const unsigned i = threadIdx.x;
  tags[i] = static_cast<char>(i);
  sums[i] = out[i];
  points[i] = {out[i], 1, 2, 3};
  __syncthreads();
  out[i] = static_cast<float>(tags[i ^ 1] + sums[i ^ 1]) + points[i ^ 1].x;
}

}  // namespace

extern "C" __global__ void carved(int tag_count, int sum_count, int point_count, float* out) {
  auto [tags, sums, points] =
      kerf::layout(kerf::array<char>(tag_count), kerf::array<double>(sum_count), kerf::array<float4>(point_count))
          .carve();
  use(tags.data(), sums.data(), points.data(), out);
}

extern "C" __global__ void by_hand(int tag_count, int sum_count, int /*point_count*/, float* out) {
  extern __shared__ float4 shared[];
  char* tags = reinterpret_cast<char*>(shared);
  const int sums_at = (tag_count + 7) & ~7;
  const int points_at = (sums_at + (8 * sum_count) + 15) & ~15;
  use(tags, reinterpret_cast<double*>(tags + sums_at), reinterpret_cast<float4*>(tags + points_at), out);
}
