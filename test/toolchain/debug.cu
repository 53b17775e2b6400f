// Built with -G -rdc=true. There little is inlined, and the link fails if a function uses more registers than the
// launch bounds of a kernel that calls it allow. These calls have the longest functions; every_call.cu would take
// minutes.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>

namespace {

struct memory {
  int values[64];
  int best[2];
  int edges[2];
  long long units[2];
};

void expect(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void run(const kerf::status& status) {
  expect(status.ok(), status.message());
  const cudaError_t error = cudaDeviceSynchronize();
  expect(error == cudaSuccess, cudaGetErrorString(error));
}

}  // namespace

int main() {
  memory* m = nullptr;
  expect(cudaMallocManaged(&m, sizeof(memory)) == cudaSuccess, "cudaMallocManaged");
  for (int i = 0; i < 64; ++i) m->values[i] = i;

  run(kerf::device::top_k(m->values, m->best));
  expect(m->best[0] == 62 && m->best[1] == 63, "top_k");

  m->edges[0] = 0;
  m->edges[1] = 34;
  const auto rows = kerf::image(m->values, 2, 32);
  const kerf::fixed_point format(2048);
  run(kerf::device::histogram_rows(rows, kerf::edge_bins(m->edges), kerf::image(m->units, 2, 1),
                                   kerf::weights(rows, format)));
  expect(format.decode(m->units[0]) == 496 && format.decode(m->units[1]) == 32 + 33, "histogram_rows");
  cudaFree(m);
}
