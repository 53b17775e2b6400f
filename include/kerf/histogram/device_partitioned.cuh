// Histograms of many bins, counted in shared memory all the same. One kernel sorts each tile of samples into buckets of
// neighbouring bins, as 16-bit keys; a second counts each bucket. Rounds of a fixed size keep the scratch bounded.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/histogram/device_job.cuh>
#include <kerf/histogram/device_queue.cuh>

namespace kerf::detail {

using bucket_key = unsigned short;
inline constexpr int keys_in_vector = vector_bytes / sizeof(bucket_key);

/// One round's tiles, and the scratch that passes them from the first kernel to the second.
struct sorted_tiles {
  unsigned first;
  unsigned count;
  bucket_key* keys;        // tile_size for each tile
  unsigned short* starts;  // for each tile, where each bucket starts among its keys, and where the last one ends
  unsigned* totals;        // for each bucket, its keys in all tiles
};

inline auto partition_scratch(const partition_plan& plan) {
  return kerf::layout(kerf::array<bucket_key, vector_bytes>(plan.round_tiles * partition_plan::tile_size),
                      kerf::array<unsigned short>(plan.round_tiles * (plan.buckets + 1)),
                      kerf::array<unsigned>(plan.buckets));
}

/// The least and the greatest of some bins.
struct bin_range {
  unsigned low = max_bins;
  unsigned high = 0;

  /// The range that covers both.
  KERF_DETAIL_DEVICE bin_range operator+(bin_range other) const {
    return {smaller(low, other.low), larger(high, other.high)};
  }
};

__host__ __device__ inline auto sort_layout(const partition_plan& plan) {
  return kerf::layout(kerf::array<bucket_key, vector_bytes>(partition_plan::tile_size),
                      kerf::array<unsigned>(plan.buckets << plan.copy_shift),
                      kerf::object<scan_storage<unsigned, partition_plan::sort_threads>>(),
                      kerf::object<scan_storage<bin_range, partition_plan::sort_threads>>());
}

/// Where a key waits in shared memory. If all are in one bucket, the lanes write at even steps of a 32nd of the tile;
/// moving whole vectors by that step's number spreads them over the banks.
KERF_DETAIL_DEVICE unsigned shuffled(unsigned place) {
  constexpr unsigned vectors_across_banks = 8;
  return place ^ (place / (partition_plan::tile_size / warp_size) % vectors_across_banks * keys_in_vector);
}

/// The cells that fit in the place of a tile's keys.
inline constexpr unsigned cells_in_keys = partition_plan::tile_size * sizeof(bucket_key) / sizeof(unsigned);

/// Reading a tile four more times was still faster than sorting it, on an H100.
inline constexpr unsigned most_narrow_bins = 4 * cells_in_keys;

/// A tile whose bins lie close together, as sorted samples do, needs no sort. It is counted at once, as many bins at a
/// time as there are `cells`.
template <class Job>
KERF_DETAIL_DEVICE void count_narrow_tile(Job& job, region part, bin_range range, span<unsigned> cells) {
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = range.low; first <= range.high; first += cells_in_keys) {
    block_histogram histogram(cells.first(smaller(range.high - first + 1, +cells_in_keys)));
    job.read(part, [&](auto bin, unsigned) { histogram.add(bin - first); });
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < histogram.bins(); bin += blockDim.x) {
      job.flush(0, first + bin, histogram.total(bin));
    }
  }
}

namespace {

/// A counting sort of one tile. Lanes sort into copies of a bucket that follow each other, so that they do not wait
/// for one cell when the samples are alike.
template <class Job>
__global__ __launch_bounds__(partition_plan::sort_threads, 2) void sort_tiles(Job job, partition_plan plan,
                                                                              sorted_tiles out) {
  const auto carved = sort_layout(plan).carve();
  const auto keys = cuda::std::get<0>(carved);
  const auto cells = cuda::std::get<1>(carved);
  block_scan scan(cuda::std::get<2>(carved), synced);
  block_histogram places(cells, synced);
  const region part = Job::region_of(plan.tiles, out.first + blockIdx.x);
  const unsigned copy = threadIdx.x & ((1U << plan.copy_shift) - 1);
  const auto cell_of = [&](auto bin) {
    return bin < job.block_bins() ? ((static_cast<unsigned>(bin) >> plan.key_bits) << plan.copy_shift) + copy : ~0U;
  };
  unsigned short* starts = out.starts + (blockIdx.x * (plan.buckets + 1));

  bin_range own;
  job.read(part, [&](auto bin, unsigned) {
    places.add(cell_of(bin));
    if (bin < job.block_bins()) own = own + bin_range{static_cast<unsigned>(bin), static_cast<unsigned>(bin)};
  });
  const bin_range range = block_scan(cuda::std::get<3>(carved), synced).reduce(own);
  if (range.high < range.low + most_narrow_bins) {
    for (unsigned bucket = threadIdx.x; bucket <= plan.buckets; bucket += blockDim.x) starts[bucket] = 0;
    return detail::count_narrow_tile(job, part, range, span(reinterpret_cast<unsigned*>(keys.data()), cells_in_keys));
  }
  const unsigned total = scan.exclusive_range(places.counts(), cells, synced);
  for (unsigned bucket = threadIdx.x; bucket <= plan.buckets; bucket += blockDim.x) {
    const auto start_of = [&](unsigned i) { return i < plan.buckets ? cells[i << plan.copy_shift] : total; };
    const unsigned size = start_of(bucket + 1) - start_of(bucket);
    starts[bucket] = static_cast<unsigned short>(start_of(bucket));
    if (size != 0) atomicAdd(&out.totals[bucket], size);
  }
  __syncthreads();  // claims change the starts

  job.read(part, [&](auto bin, unsigned) {
    const unsigned place = places.claim(cell_of(bin));
    if (place < total) keys[shuffled(place)] = static_cast<bucket_key>(bin & ((1U << plan.key_bits) - 1));
  });
  __syncthreads();
  bucket_key* tile_keys = out.keys + (size_t{blockIdx.x} * partition_plan::tile_size);
  for (unsigned i = threadIdx.x * keys_in_vector; i < total; i += blockDim.x * keys_in_vector) {
    detail::store_words(tile_keys + i, detail::load_words<bucket_key, keys_in_vector>(&keys[shuffled(i)]));
  }
}

__host__ __device__ inline auto bucket_layout(const partition_plan& plan) {
  return kerf::layout(kerf::array<unsigned>(bin_places{1U << plan.key_bits}.size()),
                      kerf::object<scan_storage<unsigned, max_block_size>>());
}

/// A bucket gets a block for each `quota` keys, and those take its tiles in turn. Blocks that are left over end at
/// once. `Checked` is as for `add_to_counter`.
template <class Count, bool Checked>
__global__ __launch_bounds__(max_block_size, 1) void count_buckets(plane<Count> counts, partition_plan plan,
                                                                   sorted_tiles in, unsigned quota) {
  const auto carved = bucket_layout(plan).carve();
  block_scan scan(cuda::std::get<1>(carved), synced);
  const auto blocks_for = [=](unsigned keys) { return divide_up(keys, quota); };
  const auto found =
      scan.find(span<const unsigned>(in.totals, plan.buckets), blockIdx.x, kerf::transform(blocks_for), synced);
  if (found.index == plan.buckets) return;
  const unsigned blocks = blocks_for(in.totals[found.index]);
  const unsigned first_tile = blockIdx.x - found.before;

  block_histogram histogram(cuda::std::get<0>(carved), synced);
  const bin_places places = {1U << plan.key_bits};
  unchanged key_is_bin;
  const auto add =
      detail::binning(key_is_bin, [&](unsigned key, unsigned) { detail::count_at(histogram, places, key); });
  const size_t usual_loads = in.totals[found.index] / in.count / keys_in_vector;
  detail::share_rows(this_block(), (in.count + blocks - 1 - first_tile) / blocks, usual_loads,
                     [&](row_readers readers, size_t turn) KERF_DETAIL_LONG_LAMBDA {
                       const size_t tile = first_tile + (turn * blocks);
                       const unsigned short* start = in.starts + (tile * (plan.buckets + 1)) + found.index;
                       const bucket_key* keys = in.keys + (tile * partition_plan::tile_size) + start[0];
                       detail::read_row(readers, keys, static_cast<unsigned>(start[1] - start[0]), 0, ones{}, add);
                     });
  const auto totals = histogram.counts();
  for (unsigned key = threadIdx.x; key < places.bins; key += blockDim.x) {
    const size_t bin = (found.index << plan.key_bits) + key;
    if (bin < counts.cols) detail::add_to_counter<Checked>(&counts(0, bin), totals[places(key)]);
  }
}

template <class Job>
status run_partitioned(const Job& job, const partition_plan& plan, const device_limits& device, byte* scratch,
                       histogram_queue queue) {
  const auto count_kernel = count_buckets<plain<decltype(*job.counts.data)>, Job::checks_counts>;
  KERF_DETAIL_TRY(queue.prepare(sort_tiles<Job>, plan.tiles.count, sort_layout(plan)));
  KERF_DETAIL_TRY(queue.prepare(count_kernel, plan.buckets, bucket_layout(plan)));
  KERF_DETAIL_TRY(queue.begin(job));
  const auto [keys, starts, totals] = partition_scratch(plan).carve({scratch, partition_scratch(plan).bytes()});
  for (size_t first = 0; first < plan.tiles.count; first += plan.round_tiles) {
    const size_t tiles = smaller(plan.round_tiles, plan.tiles.count - first);
    const sorted_tiles round = {static_cast<unsigned>(first), static_cast<unsigned>(tiles), keys.data(), starts.data(),
                                totals.data()};
    // A little over an even share, so that even buckets which nearly fill the device get one block each.
    const size_t most_keys = tiles * partition_plan::tile_size;
    const size_t quota = divide_up(most_keys + (most_keys / 8), device.multiprocessors);
    KERF_DETAIL_TRY(
        from_cuda(cudaMemsetAsync(totals.data(), 0, totals.size_bytes(), queue.on_stream), "clear the scratch"));
    KERF_DETAIL_TRY(
        queue.start(sort_tiles<Job>, tiles, partition_plan::sort_threads, sort_layout(plan).bytes(), job, plan, round));
    KERF_DETAIL_TRY(queue.start(count_kernel, plan.buckets + (most_keys / quota), max_block_size,
                                bucket_layout(plan).bytes(), job.counts, plan, round, static_cast<unsigned>(quota)));
  }
  return {};
}

}  // namespace
}  // namespace kerf::detail
