// CUB and kerf on the same shared memory. A block sorts its keys with cub::BlockRadixSort, then numbers the distinct
// ones with kerf::block_scan. The two work in turn, so their storage is overlaid.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cub/block/block_radix_sort.cuh>
#include <kerf/kerf.cuh>

namespace {

constexpr int threads = 128;
constexpr int keys_a_thread = 4;
constexpr int key_count = threads * keys_a_thread;

using block_sort = cub::BlockRadixSort<int, threads, keys_a_thread>;

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<int>(threads), kerf::overlay(kerf::object<block_sort::TempStorage>(),
                                                               kerf::object<kerf::scan_storage<int, threads>>()));
}

struct table {
  int keys[key_count];
  int distinct[key_count];  // how many different keys there are up to and including this one
};

__global__ void sort_and_number(table* data) {
  auto [last_keys, in_turn] = plan().carve();
  auto [sort_storage, scan_storage] = in_turn;
  const int rank = kerf::thread_rank();
  const int first = rank * keys_a_thread;

  int keys[keys_a_thread];
  for (int i = 0; i < keys_a_thread; ++i) keys[i] = data->keys[first + i];
  block_sort(sort_storage).Sort(keys);
  last_keys[rank] = keys[keys_a_thread - 1];
  __syncthreads();  // for last_keys; kerf's constructor needs no barrier to take CUB's bytes over

  int starts[keys_a_thread];
  starts[0] = rank == 0 || keys[0] != last_keys[rank - 1];
  for (int i = 1; i < keys_a_thread; ++i) starts[i] = keys[i] != keys[i - 1];
  kerf::block_scan scan(scan_storage);
  scan.inclusive(starts);
  for (int i = 0; i < keys_a_thread; ++i) {
    data->keys[first + i] = keys[i];
    data->distinct[first + i] = starts[i];
  }
}

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void require(cudaError_t code) { require(code == cudaSuccess, cudaGetErrorString(code)); }
void require(const kerf::status& status) { require(status.ok(), status.message()); }

}  // namespace

int main() {
  table* data = nullptr;
  require(cudaMallocManaged(&data, sizeof(table)));
  int sorted[key_count];
  for (int i = 0; i < key_count; ++i) data->keys[i] = sorted[i] = (i * i % 211) - 100;
  std::sort(sorted, sorted + key_count);

  require(kerf::launch(sort_and_number, 1, threads, plan(), nullptr, data));
  require(cudaDeviceSynchronize());

  int distinct = 0;
  for (int i = 0; i < key_count; ++i) {
    if (i == 0 || sorted[i] != sorted[i - 1]) ++distinct;
    require(data->keys[i] == sorted[i] && data->distinct[i] == distinct, "the result differs from the serial one");
  }
  std::printf("%d of %d keys are distinct\n", distinct, key_count);
  require(cudaFree(data));
}
