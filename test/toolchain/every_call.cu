// Makes each public call once and checks its result: what every other compiler, standard and architecture is given.
// Calls share their types where they can, because each instantiation is paid for once for each toolchain.
#include <cstdio>
#include <cstdlib>

#include "kernels.cuh"

kerf::status sum_suffixes(cuda::std::span<int> values);  // in second_unit.cu

#define EXPECT(condition) expect(condition, #condition)

namespace {

using toolchain::bins;
using toolchain::threads;

void expect(bool condition, const char* text) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", text);
  std::exit(EXIT_FAILURE);
}

void run(const kerf::status& status) {
  expect(status.ok(), status.message());
  EXPECT(cudaDeviceSynchronize() == cudaSuccess);
}

/// `values[i]` is i, so the expected results are sums of whole numbers.
struct memory {
  int values[threads];
  int out[threads];
  int totals[2];
  int edges[2];
  unsigned counts[bins];
  long long units[2];
  toolchain::answers answers;
};

constexpr int sum_to(int last) { return last * (last + 1) / 2; }

struct seventh {
  __device__ int operator()(size_t i) const { return static_cast<int>(i % 7); }
};

struct write_to {
  int* out;
  __device__ void operator()(size_t i, int result) const { out[i] = result; }
};

__global__ void kernel(cuda::std::span<const int> values, toolchain::answers* out) {
  toolchain::call_everything(values, *out);
}

__global__ void parts_kernel(int stages, int* out) { out[threadIdx.x] = toolchain::pass_through_parts(stages); }

__global__ void grid_kernel(cuda::std::span<const int> values, cuda::std::span<int> out, kerf::grid_carry<int> carry) {
  toolchain::scan_grid(values, out, carry);
}

__global__ void select_kernel(cuda::std::span<const int> values, cuda::std::span<int> indices,
                              cuda::std::span<int> best) {
  toolchain::select_smallest(values, indices, best);
}

__global__ void rank_kernel(cuda::std::span<const int> values, cuda::std::span<int> order,
                            cuda::std::span<int> offsets) {
  toolchain::sort_by_remainder(values, order, offsets);
}

void check_kernels(memory& m) {
  size_t limit = 0;
  run(kerf::shared_limit(kernel, limit));

  int stages = 3;
  run(kerf::fit(parts_kernel, threads, toolchain::ring_plan, stages, kerf::resident(2)));
  run(kerf::launch(parts_kernel, 1, threads, toolchain::ring_plan(stages), nullptr, stages, m.out));
  EXPECT(stages == 3 && m.out[0] == 63 && m.out[10] == 53);
  EXPECT(kerf::describe(toolchain::ring_plan(stages)).find("swizzled<int, 32>(8, 8)") != std::string::npos);

  EXPECT(limit >= toolchain::plan().bytes());
  run(kerf::launch(kernel, 1, threads, toolchain::plan(), nullptr, m.values, &m.answers));
  const toolchain::answers& got = m.answers;
  EXPECT(got.inclusive == sum_to(63) && got.exclusive == 62 && got.items == 2 * sum_to(63));
  EXPECT(got.reduce == sum_to(9) && got.count == 31 && got.find == 3 && got.range == sum_to(62));
  EXPECT(got.warp == 60 + 61 + 62 + 63 && got.matrix == 2 && got.window == 62 + 63 + 62);
  EXPECT(got.flushed[0] == 8 + (2 * threads) && got.flushed[7] == 8 && got.claim == threads);
  EXPECT(got.of_warps == 32 && got.range_total == sum_to(63) && got.running == sum_to(10));
  EXPECT(got.loaded == 63 && got.stored == 63 - 1 && got.visited == 2 * sum_to(63) && got.weighted == sum_to(7));
  EXPECT(got.in_set == 63 + 32 + 64);

  const cudaLaunchConfig_t config = {2, threads, 0, nullptr, nullptr, 0};
  run(kerf::launch(grid_kernel, config, toolchain::grid_plan(), m.values, m.out, {}));
  EXPECT(m.out[31] == sum_to(31) && m.out[63] == sum_to(63));

  run(kerf::launch(select_kernel, 1, threads, kerf::layout(), nullptr, {m.values + 5, 9}, m.totals, m.out));
  EXPECT(m.totals[0] == 0 && m.totals[1] == 1 && m.out[1] == 6);

  const auto cells = kerf::array<unsigned>(kerf::rank_cells(3, threads));
  run(kerf::launch(rank_kernel, 1, threads, cells, nullptr, {m.values, 9}, {m.out, 20}, {m.out + 20, 4}));
  EXPECT(m.out[0] == 63 + 127 + 64 && m.out[2] == 6 && m.out[3] == -1 && m.out[4] == 1 && m.out[23] == 12);
}

void check_device_layer(memory& m) {
  const auto rows = kerf::image(m.values, 2, 32);
  const auto out_rows = kerf::image(m.out, 2, 32);
  run(kerf::device::exclusive_scan(m.values, m.out, kerf::total_to(m.totals)));
  EXPECT(m.out[63] == sum_to(62) && m.totals[0] == sum_to(63));
  run(kerf::device::exclusive_scan_rows(rows, out_rows, kerf::total_to(m.totals)));
  EXPECT(m.out[33] == 32 && m.totals[0] == sum_to(31));
  run(kerf::device::inclusive_scan(m.values, m.out, kerf::stream(nullptr)));
  EXPECT(m.out[63] == sum_to(63));
  run(kerf::device::inclusive_scan_rows(rows, out_rows, kerf::stream(nullptr)));
  EXPECT(m.out[33] == 32 + 33);

  const auto sevenths = kerf::generate(threads, seventh{});
  run(kerf::device::inclusive_scan(sevenths, kerf::sink(write_to{m.out}), kerf::segments(m.edges),
                                   kerf::init_from(m.values + 5)));
  EXPECT(m.out[8] == 5 + sum_to(6) + 1);
  run(kerf::device::inclusive_scan(m.values, m.out, kerf::segments_by(m.values)));
  EXPECT(m.out[63] == 63);
  run(kerf::device::inclusive_scan_rows(kerf::transposed(kerf::image(m.values, 2, 32, 32, 1)),
                                        kerf::transposed(out_rows), kerf::stream(nullptr)));
  EXPECT(m.out[33] == 1 + 33);

  run(kerf::device::histogram(m.values, m.counts));
  EXPECT(m.counts[0] == 1 && m.counts[7] == 1);
  const kerf::fixed_point format(sum_to(63));
  run(kerf::device::histogram_rows(rows, kerf::edge_bins(m.edges), kerf::image(m.units, 2, 1),
                                   kerf::weights(rows, format)));
  EXPECT(format.decode(m.units[0]) == sum_to(31) && format.decode(m.units[1]) == 32 + 33);

  run(kerf::device::top_k(m.values, m.totals));
  EXPECT(m.totals[0] == 62 && m.totals[1] == 63);
  run(kerf::device::top_k_rows(rows, kerf::image(m.out, 2, 1), kerf::length_from(m.edges)));
  EXPECT(m.out[0] == -1 && m.out[1] == 31);

  run(kerf::device::sort_by_bin(m.values, toolchain::remainder{7}, m.out, m.counts, kerf::dependent_launch(nullptr)));
  EXPECT(m.out[1] == 7 && m.out[10] == 1 && m.counts[1] == 10 && m.counts[7] == threads);

  run(kerf::device::window_rows(rows, out_rows, kerf::reach(0, 1)));
  EXPECT(m.out[32] == 32 + 33);
  run(kerf::device::window_box(rows, out_rows, 1, 1));
  EXPECT(m.out[0] == 0 + 1 + 32 + 33);
}

}  // namespace

int main() {
  memory* m = nullptr;
  EXPECT(cudaMallocManaged(&m, sizeof(memory)) == cudaSuccess);
  *m = {};
  for (int i = 0; i < threads; ++i) m->values[i] = i;
  m->edges[1] = 34;
  check_kernels(*m);
  check_device_layer(*m);
  run(sum_suffixes(m->values));
  EXPECT(m->values[0] == sum_to(63) && m->values[62] == 62 + 63);
  cudaFree(m);
  std::puts("every call gave the expected result");
}
