// A kernel that gives a host's range to a call that both sides can make. It must not build.
#include <array>
#include <kerf/bins/edge_bins.cuh>

__global__ void find_bin(const std::array<float, 3>* edges, int* bin) { *bin = kerf::edge_bins(*edges)(0.5F); }
