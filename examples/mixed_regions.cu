// Regions of different types in dynamic shared memory: float2[n], then one that is int[768] first and float4[n] later.
//
// Placed by hand straight after the float2s, the second region works for n = 20 and faults for n = 21, where it starts
// 8 bytes off a float4's alignment. A layout aligns it, and gives the launch the size that this takes.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <vector>

namespace {

constexpr int table_size = 768;

__host__ __device__ auto plan(size_t n) {
  return kerf::layout(kerf::array<float2>(n), kerf::overlay(kerf::array<int>(table_size), kerf::array<float4>(n)));
}

// One thread for each of up to blockDim.x points. Each looks a square up, and then reads its neighbour's result.
__global__ void use_regions(cuda::std::span<float> out) {
  auto [points, second] = plan(out.size()).carve();
  auto [squares, quads] = second;
  const unsigned i = threadIdx.x;
  const bool has_point = i < out.size();

  if (has_point) points[i] = {static_cast<float>(i), 0.5F};
  for (unsigned k = i; k < squares.size(); k += blockDim.x) squares[k] = static_cast<int>(k * k);
  __syncthreads();
  const auto square = static_cast<float>(squares[table_size - 1 - i]);
  __syncthreads();  // the squares are read before the quads overwrite them

  if (has_point) quads[i] = {points[i].x, points[i].y, square, 0};
  __syncthreads();
  if (has_point) {
    const float4 neighbour = quads[(i + 1) % quads.size()];
    out[i] = neighbour.x + neighbour.y + neighbour.z;
  }
}

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void require(cudaError_t code) { require(code == cudaSuccess, cudaGetErrorString(code)); }
void require(const kerf::status& status) { require(status.ok(), status.message()); }

// Memory that host and device can both use.
template <class T>
struct managed {
  using value_type = T;
  static T* allocate(size_t count) {
    T* memory = nullptr;
    require(cudaMallocManaged(&memory, count * sizeof(T)));
    return memory;
  }
  static void deallocate(T* memory, size_t /*count*/) { cudaFree(memory); }
};

template <class T>
using managed_vector = std::vector<T, managed<T>>;

}  // namespace

int main() {
  for (const size_t n : {20U, 21U}) {
    managed_vector<float> out(n);
    require(kerf::launch(use_regions, 1, 128, plan(n), nullptr, out));
    require(cudaDeviceSynchronize());
    for (size_t i = 0; i < n; ++i) {
      const size_t next = (i + 1) % n;
      const size_t root = table_size - 1 - next;
      require(out[i] == static_cast<float>(next + (root * root)) + 0.5F, "a region was overwritten");
    }
    std::printf("n = %zu: the second region starts at byte %zu of %zu\n", n, plan(n).offset(1), plan(n).bytes());
  }
}
