// Sums the values of each run of equal keys, in one pass and one kernel: the keys 7, 7, 8, 7 with the values 1, 2, 3, 4
// give the keys 7, 8, 7 with the sums 3, 3, 4. The same input gives the same bits in every run.
//
// An item whose key differs from the one before is a head, and ends the run before it. So each tile writes one result
// for each of its heads. The carry tells it where those go, and how much of its first run lies in earlier tiles.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

constexpr int threads = 256;
constexpr int items = 12;  // an odd number of vectors has no bank conflicts in shared memory
constexpr unsigned part = threads * items;
constexpr size_t tile = 2 * size_t{part};  // the more items a tile has, the less the carry costs for each

struct keyed_sums {
  span<int> keys;
  span<float> sums;
  unsigned* count;
};

// What some neighbouring tiles pass on.
struct progress {
  unsigned ended;  // the runs that they have ended
  float open;      // their sum since then

  __device__ progress operator+(progress later) const {
    return {ended + later.ended, later.ended > 0 ? later.open : open + later.open};
  }
};

template <class T>
using storage = kerf::scan_storage<T, threads>;

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<float, 16>(tile), kerf::array<unsigned short>(tile), kerf::object<storage<float>>(),
                      kerf::object<storage<unsigned>>(), kerf::object<storage<progress>>());
}

__global__ __launch_bounds__(threads, 5) void sum_runs(span<const int> keys, span<const float> values, keyed_sums out,
                                                       kerf::grid_carry<progress> carry) {
  auto [running_sums, head_places, for_sums, for_counts, for_tiles] = plan().carve();
  const kerf::block_scan sums(for_sums, kerf::synced);
  const kerf::block_scan counts(for_counts, kerf::synced);
  const kerf::block_scan tiles(for_tiles, kerf::synced);
  const size_t first = carry.take_tile(tiles) * tile;

  progress own = {0, 0};
  for (unsigned done = 0; done < tile && first + done < keys.size(); done += part) {
    const size_t start = first + done;
    int key[items];
    float sum[items];
    const int present =
        kerf::load(keys.subspan(start), key, kerf::fill(0), kerf::prefetch) - (kerf::thread_rank() * items);
    kerf::load(values.subspan(start), sum, kerf::fill(0), kerf::prefetch);
    const auto previous = sums.previous(key, keys[start > 0 ? start - 1 : 0]);
    unsigned heads = 0;
    for (int i = 0; i < items; ++i) {
      if (key[i] != previous[i]) heads |= 1U << i;
    }
    if (present < items) heads &= present > 0 ? (1U << present) - 1 : 0;

    // The sums, and the places of the heads, wait in shared memory.
    if (threadIdx.x == 0 && heads % 2 == 0) sum[0] += own.open;
    own.open = sums.inclusive(sum, kerf::heads(heads));
    kerf::store(sum, running_sums.subspan(done, part));
    auto [run, ended] = counts.exclusive(static_cast<unsigned>(__popc(heads)), kerf::init(own.ended));
    for (; heads != 0; heads &= heads - 1) {
      head_places[run++] =
          static_cast<unsigned short>(done + (threadIdx.x * items) + __ffs(static_cast<int>(heads)) - 1);
    }
    own.ended = ended;
  }

  // Thread 0 speaks for the tile. It gets the progress of the earlier tiles, and all threads get that through this one.
  const auto [earlier, through] = tiles.exclusive(own, kerf::length(1), kerf::carry(carry));
  __syncthreads();
  for (unsigned run = threadIdx.x; run < own.ended; run += threads) {
    const unsigned head = head_places[run];
    const unsigned place = through.ended - own.ended + run;
    out.keys[place] = keys[first + head - 1];
    out.sums[place] = (run == 0 ? earlier.open : 0) + (head > 0 ? running_sums[head - 1] : 0);
  }
  if (threadIdx.x == 0 && first + tile >= keys.size()) {  // no head ends the last run
    out.keys[through.ended] = keys.back();
    out.sums[through.ended] = through.open;
    *out.count = through.ended + 1;
  }
}

// There are from 1 to 2^32 - 1 keys, with a value for each. `out` has room for a result for each run.
kerf::status reduce_by_key(span<const int> keys, span<const float> values, keyed_sums out) {
  const auto tiles = static_cast<unsigned>((keys.size() + tile - 1) / tile);
  return kerf::launch(sum_runs, tiles, threads, plan(), nullptr, keys, values, out, {});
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
  // Runs of one item, short runs, and runs that span several tiles. The values are small integers, so all sums are
  // exact.
  std::mt19937 engine(5);
  managed_vector<int> keys;
  managed_vector<float> values;
  managed_vector<int> expected_keys;
  managed_vector<float> expected_sums;
  for (int run = 0; run < 400; ++run) {
    const size_t length = run % 150 == 70 ? 3 * tile : run % 3 == 0 ? 1 : 1 + (engine() % 100);
    expected_keys.push_back(run % 7);
    expected_sums.push_back(0);
    for (size_t i = 0; i < length; ++i) {
      keys.push_back(expected_keys.back());
      values.push_back(static_cast<float>(engine() % 100));
      expected_sums.back() += values.back();
    }
  }

  managed_vector<int> run_keys(expected_keys.size());
  managed_vector<float> run_sums(expected_keys.size());
  managed_vector<unsigned> count(1);
  require(reduce_by_key({keys.data(), keys.size()}, {values.data(), values.size()},
                        {{run_keys.data(), run_keys.size()}, {run_sums.data(), run_sums.size()}, count.data()}));
  require(cudaDeviceSynchronize());

  require(count[0] == expected_keys.size(), "the number of runs differs from a serial loop's");
  require(run_keys == expected_keys && run_sums == expected_sums, "the result differs from a serial loop's");
  std::printf("%zu values in %u runs: equal to a serial loop\n", values.size(), count[0]);
  return EXIT_SUCCESS;
}
