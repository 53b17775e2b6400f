// Ranking a tile in a block, beside the best of CUB's block ranks. Every multiprocessor is full of blocks that rank
// again and again, and each round's bins depend on the places of the round before. Each kernel is timed with and
// without a limit of 64 registers, and keeps its best.
#include <cmath>
#include <cub/block/block_radix_rank.cuh>

#include "support/compare.cuh"
#include "support/report.cuh"

namespace {

constexpr int rounds = 32;
constexpr unsigned blocks = 132 * 16;

__device__ unsigned next_key(unsigned key, int place) { return (key * 0x9e3779b1U) + static_cast<unsigned>(place); }

template <int Bits>
__device__ unsigned bin_of(unsigned key) {
  return key >> (32 - Bits);
}

template <int Items, bool Striped>
__device__ size_t index_of(int i) {
  const unsigned thread = (blockIdx.x * blockDim.x) + threadIdx.x;
  return Striped ? (thread / 32 * 32 * Items) + (i * 32) + (thread % 32) : (thread * Items) + i;
}

/// `rank(keys)` replaces each key with the next.
template <int Items, bool Striped, class Rank>
__device__ void repeat(unsigned* out, Rank rank) {  // NOLINT(readability-non-const-parameter): it is written
  unsigned keys[Items];
  for (int i = 0; i < Items; ++i) keys[i] = bench::random_bits(index_of<Items, Striped>(i));
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) rank(keys);
  for (int i = 0; i < Items; ++i) out[index_of<Items, Striped>(i)] = keys[i];
}

template <int Resident, int Threads, int Items, int Bits, class... Order>
__global__ __launch_bounds__(Threads, Resident) void with_kerf(unsigned* out, Order... order) {
  __shared__ unsigned cells[kerf::rank_cells(1 << Bits, Threads)];
  const kerf::block_rank ranker(cells, 1 << Bits);
  repeat<Items, sizeof...(Order) != 0>(out, [&](unsigned (&keys)[Items]) {
    unsigned bins[Items];
    for (int i = 0; i < Items; ++i) bins[i] = bin_of<Bits>(keys[i]);
    const auto ranked = ranker.rank(bins, order...);
    for (int i = 0; i < Items; ++i) keys[i] = next_key(keys[i], ranked.place(i));
  });
}

template <int Bits>
struct top_bits {
  __device__ unsigned Digit(unsigned key) const { return bin_of<Bits>(key); }  // NOLINT(readability-identifier-naming)
};

template <int Resident, class Rank, int Threads, int Items, int Bits, bool Striped>
__global__ __launch_bounds__(Threads, Resident) void with_cub(unsigned* out) {
  auto& storage = kerf::object<typename Rank::TempStorage>().carve();
  repeat<Items, Striped>(out, [&](unsigned (&keys)[Items]) {
    int places[Items];
    Rank(storage).RankKeys(keys, places, top_bits<Bits>{});
    for (int i = 0; i < Items; ++i) keys[i] = next_key(keys[i], places[i]);
    __syncthreads();
  });
}

template <int Threads, int Items, int Bits>
void measure(bench::report& report) {
  const std::string name =
      std::to_string(Threads) + " x " + std::to_string(Items) + ", " + std::to_string(1 << Bits) + " bins";
  if (!report.wants(name)) return;
  const bench::buffer<unsigned> out(size_t{blocks} * Threads * Items);
  const bench::buffer<unsigned> expected(out.size());
  // In billions of items a second. The first to run is what the others must equal.
  const bench::buffer<unsigned>* target = &expected;
  const auto speed = [&](auto kernel, auto layout, auto... order) {
    target->poison();
    const double us = bench::median_us(
        [&] { bench::check(kerf::launch(kernel, blocks, Threads, layout, nullptr, target->data(), order...)); }, 5);
    bench::check_equal(target->data(), expected.data(), out.size(), name);
    target = &out;
    return 1e-3 * rounds * static_cast<double>(out.size()) / us;
  };
  const auto cub_speed = [&](auto* rank, auto striped) {
    using chosen = std::remove_pointer_t<decltype(rank)>;
    const auto storage = kerf::object<typename chosen::TempStorage>();
    return std::max(speed(with_cub<0, chosen, Threads, Items, Bits, striped()>, storage),
                    speed(with_cub<1024 / Threads, chosen, Threads, Items, Bits, striped()>, storage));
  };
  const auto kerf_speed = [&](auto... order) {
    return std::max(
        speed(with_kerf<0, Threads, Items, Bits, decltype(order)...>, kerf::layout(), order...),
        speed(with_kerf<1024 / Threads, Threads, Items, Bits, decltype(order)...>, kerf::layout(), order...));
  };
  constexpr auto scan = cub::BLOCK_SCAN_WARP_SCANS;
  using match = cub::BlockRadixRankMatch<Threads, Bits, false>;
  using early_votes = cub::BlockRadixRankMatchEarlyCounts<Threads, Bits, false, scan, cub::WARP_MATCH_ANY>;
  using early_atomics = cub::BlockRadixRankMatchEarlyCounts<Threads, Bits, false, scan, cub::WARP_MATCH_ATOMIC_OR>;
  const double cub_striped = std::max({cub_speed(static_cast<match*>(nullptr), std::true_type{}),
                                       cub_speed(static_cast<early_votes*>(nullptr), std::true_type{}),
                                       cub_speed(static_cast<early_atomics*>(nullptr), std::true_type{})});
  double cub_blocked = 0;  // its counters for 256 bins would fill the shared memory
  if constexpr (Bits <= 5) {
    cub_blocked =
        std::max(cub_speed(static_cast<cub::BlockRadixRank<Threads, Bits, false, true>*>(nullptr), std::false_type{}),
                 cub_speed(static_cast<cub::BlockRadixRank<Threads, Bits, false, false>*>(nullptr), std::false_type{}));
  }
  const double blocked = kerf_speed();
  const double striped = kerf_speed(kerf::striped);
  report.add(name, {{"blocked", blocked},
                    {"striped", striped},
                    {"cub_blocked", cub_blocked},
                    {"cub_striped", cub_striped},
                    {"ratio", std::max(blocked, striped) / std::max(cub_blocked, cub_striped)}});
}

template <int Bits>
void measure_shapes(bench::report& report) {
  measure<128, 8, Bits>(report);
  measure<256, 8, Bits>(report);
  measure<256, 16, Bits>(report);
  measure<512, 16, Bits>(report);
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  measure_shapes<5>(report);
  measure_shapes<8>(report);
  report.finish();
}
