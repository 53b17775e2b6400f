// load and store, alone and with one scan between them, beside a copy and beside CUB's block load, scan and store.
// A kernel that loops is timed with 1, 4 and 16 tiles for each block, and keeps its best. So does CUB among its
// algorithms.
#include <cmath>
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "support/compare.cuh"
#include "support/report.cuh"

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

template <class T>
struct small_number {
  __device__ T operator()(size_t i) const { return static_cast<T>(bench::random_bits(i) % 16); }
};

/// Whether each result is its item, added to the result before it in a tile. Tiles of one item are a copy.
template <class T>
struct is_scanned {
  const T* in;
  const T* out;
  size_t tile;
  __device__ bool operator()(size_t i) const {
    return out[i] == static_cast<T>(in[i] + (i % tile == 0 ? 0 : out[i - 1]));
  }
};

template <class T>
class table {
 public:
  table(bench::report& report, std::string type) : report_(report), type_(std::move(type)) {
    bench::fill(in_.span(), small_number<T>{});
    copy_us_ = bench::copy_us(out_.data(), in_.data(), bytes);
  }

  template <int Threads, int... Items>
  void measure() {
    (measure_shape<Threads, Items>(), ...);
  }

 private:
  template <int Threads, int Items>
  void measure_shape() {
    const std::string name = type_ + " " + std::to_string(Threads) + " x " + std::to_string(Items);
    if (!report_.wants(name)) return;
    constexpr size_t tile = size_t{Threads} * Items;
    // As a percentage of a copy's speed. The ranges start `offset` items past an aligned address.
    const auto speed = [&](auto kernel, auto layout, size_t offset, size_t scanned,
                           size_t most_each = loops<T, Threads, Items> ? 16 : 1) {
      const auto in = in_.span().subspan(offset);
      const auto out = out_.span().subspan(offset);
      double best = INFINITY;
      for (size_t each = 1; each <= most_each; each *= 4) {
        out_.poison();
        const auto blocks = static_cast<unsigned>(in.size() / tile / each) + 1;
        const auto launch = [&] { bench::check(kerf::launch(kernel, blocks, Threads, layout, nullptr, in, out)); };
        best = std::min(best, bench::median_us(launch, 7));
        bench::check_each(in.size(), is_scanned<T>{in.data(), out.data(), scanned}, name);
      }
      return 100 * copy_us_ / best;
    };
    const auto cub_speed = [&](auto parts, size_t offset) {
      using chosen = decltype(parts);
      return speed(with_cub<chosen, T, Threads, Items>, kerf::object<typename chosen::storage>(), offset, tile, 16);
    };
    const cub_parts<T, Threads, Items, cub::BLOCK_LOAD_VECTORIZE, cub::BLOCK_STORE_VECTORIZE> vectors;
    const cub_parts<T, Threads, Items, cub::BLOCK_LOAD_WARP_TRANSPOSE, cub::BLOCK_STORE_WARP_TRANSPOSE> transposed;
    const auto copies = with_kerf<T, Threads, Items, false>;
    const auto scans = with_kerf<T, Threads, Items, true>;
    report_.add(name, {{"copy_%", speed(copies, kerf::layout(), 0, 1)},
                       {"odd_copy_%", speed(copies, kerf::layout(), 1, 1)},
                       {"scan_%", speed(scans, kerf::layout(), 0, tile)},
                       {"cub_%", std::max(cub_speed(vectors, 0), cub_speed(transposed, 0))},
                       {"odd_scan_%", speed(scans, kerf::layout(), 1, tile)},
                       {"odd_cub_%", cub_speed(transposed, 1)}});
  }

  bench::report& report_;
  std::string type_;
  bench::buffer<T> in_{bytes / sizeof(T)};
  bench::buffer<T> out_{bytes / sizeof(T)};
  double copy_us_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  table<float> floats(report, "f32");
  floats.measure<64, 4, 8, 16, 32>();
  floats.measure<128, 4, 8, 16, 32>();
  floats.measure<256, 4, 7, 8, 12, 16, 22, 32>();
  floats.measure<512, 4, 8, 16, 32>();
  floats.measure<1024, 4, 8, 16, 32>();
  table<unsigned char>(report, "u8").measure<256, 16, 64>();
  table<unsigned short>(report, "u16").measure<256, 8, 32>();
  table<double>(report, "f64").measure<256, 2, 16>();
  report.finish();
}
