// Ranking a tile in a block, beside the best of CUB's block ranks. Every multiprocessor is full of blocks that rank
// again and again, and each round's bins depend on the places of the round before. Each kernel is timed with and
// without a limit of 64 registers, and keeps its best.
// Built in 2 parts.
#include <algorithm>
#include <cub/block/block_radix_rank.cuh>
#include <kerf/block/block_rank.cuh>
#include <kerf/device/launch.cuh>

#include "../support/bench.cuh"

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
void measure() {
  const auto out = bench::take<unsigned>(size_t{blocks} * Threads * Items);
  const auto expected = bench::take<unsigned>(out.size());
  auto target = expected;  // the first to run is what the others must equal
  const auto time = [&](auto kernel, auto layout, auto... order) {
    bench::poison(target);
    const double us =
        bench::time_us([&] { return kerf::launch(kernel, blocks, Threads, layout, nullptr, target.data(), order...); });
    bench::check_equal(target, expected.data());
    target = out;
    return us;
  };
  const auto time_cub = [&](auto* rank, auto striped) {
    using chosen = std::remove_pointer_t<decltype(rank)>;
    const auto storage = kerf::object<typename chosen::TempStorage>();
    bench::peer("CUB", time(with_cub<0, chosen, Threads, Items, Bits, striped()>, storage));
    bench::peer("CUB", time(with_cub<1024 / Threads, chosen, Threads, Items, Bits, striped()>, storage));
  };
  const auto kerf_us = [&](auto... order) {
    return std::min(
        time(with_kerf<0, Threads, Items, Bits, decltype(order)...>, kerf::layout(), order...),
        time(with_kerf<1024 / Threads, Threads, Items, Bits, decltype(order)...>, kerf::layout(), order...));
  };
  constexpr auto scan = cub::BLOCK_SCAN_WARP_SCANS;
  using match = cub::BlockRadixRankMatch<Threads, Bits, false>;
  using early_votes = cub::BlockRadixRankMatchEarlyCounts<Threads, Bits, false, scan, cub::WARP_MATCH_ANY>;
  using early_atomics = cub::BlockRadixRankMatchEarlyCounts<Threads, Bits, false, scan, cub::WARP_MATCH_ATOMIC_OR>;
  time_cub(static_cast<match*>(nullptr), std::true_type{});
  time_cub(static_cast<early_votes*>(nullptr), std::true_type{});
  time_cub(static_cast<early_atomics*>(nullptr), std::true_type{});
  // The counters of CUB's blocked ranking would fill the shared memory with 256 bins.
  if constexpr (Bits <= 5) {
    time_cub(static_cast<cub::BlockRadixRank<Threads, Bits, false, true>*>(nullptr), std::false_type{});
    time_cub(static_cast<cub::BlockRadixRank<Threads, Bits, false, false>*>(nullptr), std::false_type{});
  }
  bench::ours("Striped", kerf_us(kerf::striped));
  bench::ours("Blocked", kerf_us());
}

template <int Piece, int Threads, int Items, int Bits>
void add() {
  bench::row(std::to_string(Threads) + " x " + std::to_string(Items) + ", " + bench::count(1 << Bits) + " bins", [] {
    if constexpr (BENCH_HAS_PIECE(Piece)) measure<Threads, Items, Bits>();
  });
}

const bench::table ranks("block_rank", [] {
  add<0, 128, 8, 5>();
  add<0, 256, 8, 5>();
  add<0, 256, 16, 5>();
  add<1, 512, 16, 5>();
  add<1, 256, 8, 8>();
  add<1, 256, 16, 8>();
});

}  // namespace
