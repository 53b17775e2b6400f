// load and store, alone and with one scan between them, beside a copy and beside CUB's block load, scan and store.
// A kernel that loops is timed with 1, 4 and 16 tiles for each block, and keeps its best. So does CUB among its
// algorithms.
// Built in 2 parts.
#include <cmath>
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"
#include "is_scanned.cuh"

namespace {

using cuda::std::span;

constexpr size_t bytes = size_t{512} << 20;

/// Blocks cannot start fast enough to take one small tile each.
template <class T, int Threads, int Items>
constexpr bool loops = sizeof(T) * Threads * Items < 4096;

template <class T, int Threads, int Items, bool Scans>
__global__ __launch_bounds__(Threads) void with_kerf(span<const T> in, span<T> out) {
  __shared__ kerf::scan_storage<T, Threads> storage;
  [[maybe_unused]] kerf::block_scan scan(storage, kerf::synced);
  constexpr size_t tile = size_t{Threads} * Items;
  for (size_t first = blockIdx.x * tile; first < in.size(); first += gridDim.x * tile) {
    T own[Items];
    kerf::load(in.subspan(first), own, kerf::fill(0));
    if constexpr (Scans) scan.inclusive(own);
    kerf::store(own, out.subspan(first));
    if constexpr (!loops<T, Threads, Items>) break;
  }
}

template <class T, int Threads, int Items, cub::BlockLoadAlgorithm Load, cub::BlockStoreAlgorithm Store>
struct cub_parts {
  using load = cub::BlockLoad<T, Threads, Items, Load>;
  using store = cub::BlockStore<T, Threads, Items, Store>;
  using scan = cub::BlockScan<T, Threads, cub::BLOCK_SCAN_WARP_SCANS>;
  union storage {
    typename load::TempStorage loading;
    typename store::TempStorage storing;
    typename scan::TempStorage scanning;
  };
};

template <class Parts, class T, int Threads, int Items>
__global__ __launch_bounds__(Threads) void with_cub(span<const T> in, span<T> out) {
  typename Parts::storage& storage = kerf::object<typename Parts::storage>().carve();
  constexpr size_t tile = size_t{Threads} * Items;
  for (size_t first = blockIdx.x * tile; first < in.size(); first += gridDim.x * tile) {
    T own[Items];
    const bool whole = first + tile <= in.size();
    const auto left = static_cast<int>(in.size() - first);
    typename Parts::load load(storage.loading);
    whole ? load.Load(&in[first], own) : load.Load(&in[first], own, left, T{});
    __syncthreads();
    typename Parts::scan(storage.scanning).InclusiveSum(own, own);
    __syncthreads();
    typename Parts::store store(storage.storing);
    whole ? store.Store(&out[first], own) : store.Store(&out[first], own, left);
    __syncthreads();
  }
}

/// The ranges start `skip` items past an aligned address.
template <class T, int Threads, int Items>
void measure(size_t skip) {
  constexpr size_t tile = size_t{Threads} * Items;
  const auto in = bench::take<T>((bytes / sizeof(T)) - skip, skip);
  const auto out = bench::take<T>(in.size(), skip);
  bench::fill(in, bench::random_below{16});
  const auto best_us = [&](auto kernel, auto layout, size_t scanned, size_t most_each) {
    double best = INFINITY;
    for (size_t each = 1; each <= most_each; each *= 4) {
      bench::poison(out);
      const auto blocks = static_cast<unsigned>(in.size() / tile / each) + 1;
      best = std::min(best,
                      bench::time_us([&] { return kerf::launch(kernel, blocks, Threads, layout, nullptr, in, out); }));
      bench::check_each(in.size(), is_scanned<T>{in.data(), out.data(), scanned});
    }
    return best;
  };
  const auto time_cub = [&](auto parts) {
    using chosen = decltype(parts);
    bench::peer("CUB",
                best_us(with_cub<chosen, T, Threads, Items>, kerf::object<typename chosen::storage>(), tile, 16));
  };
  constexpr size_t kerf_each = loops<T, Threads, Items> ? 16 : 1;
  bench::ours(best_us(with_kerf<T, Threads, Items, true>, kerf::layout(), tile, kerf_each));
  bench::note("Without the scan", best_us(with_kerf<T, Threads, Items, false>, kerf::layout(), 1, kerf_each));
  time_cub(cub_parts<T, Threads, Items, cub::BLOCK_LOAD_WARP_TRANSPOSE, cub::BLOCK_STORE_WARP_TRANSPOSE>{});
  if (skip == 0) time_cub(cub_parts<T, Threads, Items, cub::BLOCK_LOAD_VECTORIZE, cub::BLOCK_STORE_VECTORIZE>{});
  bench::limit(in.size_bytes(), out.size_bytes());
}

template <int Piece, class T, int Threads, int Items>
void add(const std::string& type) {
  for (const size_t skip : {0, 1}) {
    bench::row(
        type + ' ' + std::to_string(Threads) + " x " + std::to_string(Items) + (skip == 0 ? "" : ", odd address"), [&] {
          if constexpr (BENCH_HAS_PIECE(Piece)) measure<T, Threads, Items>(skip);
        });
  }
}

const bench::table tiles("tiles", [] {
  add<0, float, 64, 4>("f32");
  add<0, float, 128, 32>("f32");
  add<0, float, 256, 4>("f32");
  add<0, float, 256, 7>("f32");
  add<0, float, 256, 16>("f32");
  add<0, float, 256, 22>("f32");
  add<0, float, 256, 32>("f32");
  add<0, float, 512, 4>("f32");
  add<0, float, 512, 32>("f32");
  add<1, float, 1024, 4>("f32");
  add<1, float, 1024, 32>("f32");
  add<1, unsigned char, 256, 16>("u8");
  add<1, unsigned char, 256, 64>("u8");
  add<1, unsigned short, 256, 32>("u16");
  add<1, double, 256, 2>("f64");
  add<1, double, 256, 16>("f64");
});

}  // namespace
