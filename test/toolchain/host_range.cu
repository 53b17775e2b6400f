// A kernel that gives a host's range to a call that both sides can make. It must not build.
#include <array>
#include <kerf/bins/edge_bins.cuh>
#include <kerf/memory/layout.cuh>

#ifdef CARVE
__global__ void carve(std::array<cuda::std::byte, 16>* bytes) { kerf::object<int>().carve(*bytes) = 1; }
#else
__global__ void find_bin(const std::array<float, 3>* edges, int* bin) { *bin = kerf::edge_bins(*edges)(0.5F); }
#endif
