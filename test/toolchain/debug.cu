// Built with -G -rdc=true. There little is inlined, and the link fails if a function uses more registers than the
// launch bounds of a kernel that calls it allow. These calls have the longest functions; every_call.cu would take
// minutes.
#include <cstdio>
#include <cstdlib>
#include <kerf/device/top_k.cuh>

namespace {

struct memory {
  int values[64];
  int best[2];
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
  cudaFree(m);
}
