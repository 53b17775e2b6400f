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
constexpr int items = 16;
constexpr unsigned part = threads * items;
constexpr size_t tile = 4 * size_t{part};  // the more items a tile has, the less the carry costs for each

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

// The results wait in shared memory for the carry. Neighbouring threads then write neighbouring ones.
struct shared_memory {
  span<int> keys;
  span<float> sums;
  kerf::scan_storage<float, threads>& for_sums;
  kerf::scan_storage<unsigned, threads>& for_counts;
  kerf::scan_storage<progress, threads>& for_tiles;
};

__host__ __device__ auto plan() {
  return kerf::layout(
      kerf::array<int>(part), kerf::array<float>(part), kerf::object<kerf::scan_storage<float, threads>>(),
      kerf::object<kerf::scan_storage<unsigned, threads>>(), kerf::object<kerf::scan_storage<progress, threads>>());
}

__global__ __launch_bounds__(threads, 4) void sum_runs(span<const int> keys, span<const float> values, keyed_sums out,
                                                       kerf::grid_carry<progress> carry) {
  const auto shared = plan().carve<shared_memory>();
  const kerf::block_scan sums(shared.for_sums, kerf::synced);
  const kerf::block_scan counts(shared.for_counts, kerf::synced);
  const kerf::block_scan tiles(shared.for_tiles, kerf::synced);
  const size_t first = carry.take_tile(tiles) * tile;

  // Goes on from `before` through the part at `start`. Keeps its results in shared memory, if they all fit.
  const auto gather = [&](size_t start, progress before) {
    int key[items];
    float sum[items];
    const int present =
        kerf::load(keys.subspan(start), key, kerf::fill(0), kerf::prefetch) - (kerf::thread_rank() * items);
    kerf::load(values.subspan(start), sum, kerf::fill(0), kerf::prefetch);
    const auto previous_key = sums.previous(key, keys[start > 0 ? start - 1 : 0]);
    unsigned heads = 0;
    for (int i = 0; i < items; ++i) {
      if (key[i] != previous_key[i]) heads |= 1U << i;
    }
    if (present < items) heads &= present > 0 ? (1U << present) - 1 : 0;

    if (threadIdx.x == 0 && heads % 2 == 0) sum[0] += before.open;
    const float open = sums.inclusive(sum, kerf::heads(heads));
    const auto previous_sum = sums.previous(sum, before.open);
    auto [run, ended] = counts.exclusive(static_cast<unsigned>(__popc(heads)), kerf::init(before.ended));
    if (ended <= part && heads != 0) {
      for (int i = 0; i < items; ++i) {
        if ((heads & (1U << i)) == 0) continue;
        shared.keys[run] = previous_key[i];
        shared.sums[run++] = previous_sum[i];
      }
    }
    return progress{ended, open};
  };

  // Writes `count` results from shared memory, from `place` on. Thread 0 adds `open` to the first.
  const auto write = [&](unsigned place, unsigned count, float open) {
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += threads) {
      out.keys[place + i] = shared.keys[i];
      out.sums[place + i] = shared.sums[i] + (i == 0 ? open : 0);
    }
  };

  progress own = {0, 0};
#pragma unroll 1
  for (unsigned done = 0; done < tile && first + done < keys.size(); done += part) own = gather(first + done, own);

  // Thread 0 speaks for the tile. It gets the progress of the earlier tiles, and all threads get that through this one.
  const auto [earlier, through] = tiles.exclusive(own, kerf::length(1), kerf::carry(carry));
  progress written = {through.ended - own.ended, earlier.open};
  if (own.ended <= part) {
    write(written.ended, own.ended, written.open);
  } else {
    // The runs are so short that their results did not fit. The tile is read again, and written a part at a time.
#pragma unroll 1
    for (unsigned done = 0; done < tile && first + done < keys.size(); done += part) {
      const progress of_part = gather(first + done, {0, written.open});
      write(written.ended, of_part.ended, 0);
      written = {written.ended + of_part.ended, of_part.open};
      __syncthreads();
    }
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
  // Runs of one or two items, longer ones, and runs that span several tiles. The values are small integers, so all sums
  // are exact.
  std::mt19937 engine(5);
  managed_vector<int> keys;
  managed_vector<float> values;
  managed_vector<int> expected_keys;
  managed_vector<float> expected_sums;
  for (int run = 0; run < 7000; ++run) {
    const size_t length = run % 6000 == 300 ? 2 * tile : run > 400 ? 1 + (engine() % 2) : 1 + (engine() % 100);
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
