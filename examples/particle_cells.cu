// Sorts particles into the cells of a grid, and then counts each particle's neighbours in the 27 cells around it.
//
// The binner gives a particle's cell, so no array of keys is made. A particle outside the grid is in no cell.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

constexpr int side = 20;  // cells along each axis; a cell is 1 wide, and so is the reach of a particle

struct cell_of {
  __host__ __device__ static bool inside(float x) { return x >= 0 && x < side; }

  __host__ __device__ int operator()(const float3& p) const {
    if (!inside(p.x) || !inside(p.y) || !inside(p.z)) return -1;
    return (((static_cast<int>(p.z) * side) + static_cast<int>(p.y)) * side) + static_cast<int>(p.x);
  }
};

__host__ __device__ bool are_near(const float3& a, const float3& b) {
  return fabsf(a.x - b.x) < 1 && fabsf(a.y - b.y) < 1 && fabsf(a.z - b.z) < 1;
}

// Threads take the particles in sorted order, so a warp reads the same few cells.
__global__ void count_neighbours(span<const float3> particles, span<const unsigned> order, span<const unsigned> starts,
                                 span<int> neighbours) {
  const unsigned place = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (place >= starts.back()) return;
  const float3 own = particles[order[place]];
  const int x = static_cast<int>(own.x);
  int count = 0;
  for (int z = max(static_cast<int>(own.z) - 1, 0); z < min(static_cast<int>(own.z) + 2, side); ++z) {
    for (int y = max(static_cast<int>(own.y) - 1, 0); y < min(static_cast<int>(own.y) + 2, side); ++y) {
      // Cells that are neighbours along x are one run of the order.
      const unsigned* row = &starts[static_cast<size_t>((z * side) + y) * side];
      for (unsigned i = row[max(x - 1, 0)]; i < row[min(x + 2, side)]; ++i) {
        count += i != place && are_near(own, particles[order[i]]) ? 1 : 0;
      }
    }
  }
  neighbours[order[place]] = count;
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
  std::mt19937 engine(5);
  std::uniform_real_distribution<float> anywhere(-1, side + 1);
  managed_vector<float3> particles(3000);
  for (float3& p : particles) p = {anywhere(engine), anywhere(engine), anywhere(engine)};
  managed_vector<unsigned> order(particles.size());
  managed_vector<unsigned> starts((side * side * side) + 1);
  managed_vector<int> neighbours(particles.size(), 0);

  constexpr unsigned threads = 256;
  const auto blocks = static_cast<unsigned>((particles.size() + threads - 1) / threads);
  require(kerf::device::sort_by_bin(particles, cell_of{}, order, starts));
  require(
      kerf::launch(count_neighbours, blocks, threads, kerf::layout(), nullptr, particles, order, starts, neighbours));
  require(cudaDeviceSynchronize());

  int pairs = 0;
  for (size_t i = 0; i < particles.size(); ++i) {
    int expected = 0;
    for (size_t j = 0; j < particles.size() && cell_of{}(particles[i]) >= 0; ++j) {
      expected += j != i && are_near(particles[i], particles[j]) && cell_of{}(particles[j]) >= 0 ? 1 : 0;
    }
    require(neighbours[i] == expected, "the neighbours differ from a search of all pairs");
    pairs += expected;
  }
  std::printf("%u particles in the grid, %d pairs of neighbours, equal to a search of all pairs\n", starts.back(),
              pairs / 2);
  return EXIT_SUCCESS;
}
