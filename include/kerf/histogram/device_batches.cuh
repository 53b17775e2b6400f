// The batched strategy, for the histograms of many short rows, or of columns. A block counts a batch of neighbouring
// histograms at once, so that it reads and writes whole cache lines.
//
// A batch is one block_histogram, with one histogram's bins after another's. That lets warp aggregation tell all its
// bins apart by one index, and the flush read them as one array.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/histogram/device_job.cuh>
#include <kerf/tile/for_each.cuh>

namespace kerf::detail {

/// The reader's payload for a sample: its weight, and the first bin of its histogram. All the samples of a vector get
/// the first bin of its first sample, which saves registers while the loads are in flight.
template <class Sample, class Weights>
struct batch_starts {
  static constexpr size_t loaded_bytes = Weights::loaded_bytes;
  // The 16 bins of a vector of bytes take the registers of one load.
  static constexpr int ahead = smaller(Weights::ahead, loads_in_flight - (sizeof(Sample) == 1 ? 1 : 0));

  struct value {
    payload_value<Weights> weight;
    unsigned start;
  };

  Weights weights;
  unsigned per_y;  // how far the first bin moves with each row
  unsigned per_x;  // and with each column

  KERF_DETAIL_DEVICE value operator()(size_t y, size_t x) const { return {weights(y, x), start_of(y, x)}; }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t y, size_t first) const {
    return [this, y, own = weights.template vectors<Width>(y, first)](size_t x) {
      const auto loaded = own(x);
      items<value, Width> values;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) values[i] = {loaded[i], start_of(y, x)};
      return values;
    };
  }

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned start_of(size_t y, size_t x) const {
    return (static_cast<unsigned>(y) * per_y) + (static_cast<unsigned>(x) * per_x);
  }
};

/// `positions` with one load fewer in flight, which leaves registers for a vector's bins.
struct batch_positions : positions {
  static constexpr int ahead = loads_in_flight - 1;
};

// Only narrow samples have several ways to be read.
template <class Sample>
inline constexpr bool clears_loads<batch_starts<Sample, ones>> = sizeof(Sample) <= 2;
template <>
inline constexpr bool clears_loads<batch_positions> = true;

/// Counts 8- or 16-bit samples whose rows have no gap between them. It reads them as one range, so it can load vectors
/// whatever the length of a row.
template <class T, class Binner, class Add>
KERF_DETAIL_DEVICE void count_across_rows(plane<T> samples, const batch_starts<plain<T>, ones>& starts, Binner& bin_of,
                                          unsigned bins, Add add) {
  constexpr unsigned long_row = 2048;  // in such a row, most warps cross no end of a row
  const auto cols = static_cast<unsigned>(samples.cols);
  const unsigned to_next_row = starts.per_y - (cols * starts.per_x);
  auto visit = [&](const auto& loaded) {
    const auto found = detail::bin_items(bin_of, loaded.samples());
    const auto position = static_cast<unsigned>(loaded.payloads[0]);
    unsigned start = starts.start_of(position / cols, position % cols);
    unsigned row_end = cols - (position % cols);
    constexpr int width = plain<decltype(loaded)>::width;
    const auto add_all = [&](bool meets_end) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) {
        if (meets_end && detail::as_index(i) == row_end) {
          start += to_next_row;
          row_end += cols;
        }
        add(start + detail::bin_or_none(found[i], bins), 1U);
        start += starts.per_x;
      }
    };
    if (cols >= long_row && row_end >= width) {
      add_all(false);
    } else {
      add_all(true);
    }
  };
  detail::read_row(detail::readers_of(this_block()), samples.data, static_cast<unsigned>(samples.size()), 0,
                   batch_positions{}, visit);
}

/// The same for rows that lie apart, and are at least two vectors wide. It loads the aligned vectors that cover each,
/// and ignores the bytes beside the row. It skips the first and the last row, where those bytes may not be readable.
/// On an H100, that is 2.2 times as fast as single loads for the rows of a 3,001-wide crop of 4K byte frames.
template <class T, class Binner, class Add>
KERF_DETAIL_DEVICE void count_inner_rows(plane<T> samples, const batch_starts<plain<T>, ones>& starts, Binner& bin_of,
                                         unsigned bins, Add add) {
  constexpr unsigned width = vector_width<T, ones>;
  struct covering {
    uint4 packed;
    unsigned start;
    unsigned wanted;  // a bit for each sample
  };
  const auto cols = static_cast<int>(samples.cols);
  const auto past_vector = [](T* at) { return static_cast<unsigned>(address_of(at) % vector_bytes / sizeof(T)); };
  const size_t before = samples.row_stride % width == 0 ? past_vector(samples.data) : width - 1;
  const plane<T> covered = {&samples(1, 0), samples.rows - 2, detail::round_up<size_t>(before + samples.cols, width),
                            samples.row_stride, 1};
  const row_readers readers = detail::readers_of(this_block());
  flat_walk<unsigned, T> walk(readers, covered, width);
  const auto load = [&](unsigned /*i*/) {
    const int x = static_cast<int>(walk.x - past_vector(walk.at));
    const auto bits_below = [&](int bit) { return (1U << larger(smaller(bit, int{width}), 0)) - 1; };
    T* const aligned = walk.at - past_vector(walk.at) - (x < cols ? 0 : width);  // every vector has a sample
    const covering loaded = {detail::load_words<uint4, 1>(aligned)[0], starts.start_of(walk.y + 1, as_index(x)),
                             bits_below(cols - x) & ~bits_below(-x)};
    walk.advance();
    return loaded;
  };
  // What lies beside a row is counted in the discard bin, which saves a branch. The binner gets a real sample in its
  // place.
  const auto stand_in = detail::load_words<word_of<sizeof(T)>, 1>(samples.data)[0];
  auto visit = [&](const covering& loaded) {
    const auto is_wanted = [&](int i) { return (loaded.wanted >> i & 1) != 0; };
    items<word_of<sizeof(T)>, width> bits;
    detail::copy_bits(bits, loaded.packed);
    KERF_DETAIL_UNROLL
    for (int i = 0; i < int{width}; ++i) {
      items<plain<T>, 1> value;
      detail::copy_bits(value, is_wanted(i) ? bits[i] : stand_in);
      const unsigned bin = detail::bin_or_none(detail::bin_each(bin_of, value)[0], bins);
      add(is_wanted(i) ? loaded.start + (as_index(i) * starts.per_x) + bin : bins, 1U);
    }
  };
  detail::read_ahead<loads_in_flight - 1, true>(readers, static_cast<unsigned>(covered.size() / width), load, visit);
}

/// Counts the samples of one batch into `histogram`. Collective, with no barrier.
template <class Job, class Binner>
KERF_DETAIL_DEVICE void count_batch(const Job& job, const batch_plan& plan, sample_tile tile, Binner& bin_of,
                                    block_histogram<typename Job::cell>& histogram) {
  using cell = typename Job::cell;
  using sample = typename Job::sample;
  const auto bins = static_cast<unsigned>(job.counts.cols);
  const auto add = [&](unsigned index, cell weight) {
    if constexpr (Job::weighted) {
      histogram.add(index, weight);
    } else {
      detail::add_in_range(histogram, index, weight);
    }
  };
  auto samples = Job::crop(job.samples, tile);
  batch_starts<sample, decltype(job.weights)> starts = {job.crop_weights(tile), plan.by_columns ? 0 : plan.pitch,
                                                        plan.by_columns ? plan.pitch : 0};
  // Wider samples keep the memory busy enough when they are loaded one by one.
  if constexpr (!Job::weighted && sizeof(sample) <= 2 && alignof(sample) == sizeof(sample)) {
    constexpr size_t width = vector_width<sample, ones>;
    if (!detail::is_all_vectors<width>(samples)) {
      if (samples.contiguous()) return detail::count_across_rows(samples, starts, bin_of, bins, add);
      if (samples.col_stride == 1 && samples.rows > 2 && smaller(samples.cols, samples.row_stride) >= 2 * width) {
        detail::count_inner_rows(samples, starts, bin_of, bins, add);
        const auto last = static_cast<unsigned>(samples.rows - 1);
        samples = {samples.data, 2, samples.cols, last * samples.row_stride, 1};
        starts.per_y *= last;
      }
    }
  }
  warp_aggregator<unsigned, cell, decltype(add)> aggregator(add, Job::weighted && plan.aggregates);
  detail::read_short_rows<unsigned>(
      detail::readers_of(this_block()), samples, starts, [&](const auto& loaded) KERF_DETAIL_LONG_LAMBDA {
        using loaded_type = plain<decltype(loaded)>;
        const auto found = detail::bin_items(bin_of, loaded.samples());
        items<unsigned, loaded_type::width> indices;
        items<cell, loaded_type::width> weights;
        KERF_DETAIL_UNROLL
        for (int i = 0; i < loaded_type::width; ++i) {
          const unsigned start = loaded_type::in_vector
                                     ? loaded.payloads[0].start + (detail::as_index(i) * starts.per_x)
                                     : loaded.payloads[i].start;
          const bool dropped = Job::weighted && found[i] >= bins;  // weights would conflict in the discard bin
          indices[i] = dropped ? ~0U : start + detail::bin_or_none(found[i], bins);
          weights[i] = static_cast<cell>(job.encode(loaded.payloads[i].weight));
        }
        aggregator.template take<loaded_type::in_vector>(indices, weights);
      });
  aggregator.finish();
}

/// Stores or adds a batch's totals to its counts, in memory order. `Checked` is as for `add_to_counter`.
template <bool Checked, class Cell, class Count>
KERF_DETAIL_DEVICE void flush_batch(span<Cell> totals, const batch_plan& plan, plane<Count> counts) {
  const bool transposed = detail::is_column_major(counts);
  if (transposed) counts = counts.transposed();
  const unsigned per_y = transposed ? 1 : plan.pitch;
  const unsigned per_x = transposed ? plan.pitch : 1;
  flat_walk<unsigned, Count> walk(detail::readers_of(this_block()), counts, 1);
  const auto size = static_cast<unsigned>(counts.size());
  // Clang cannot unroll a loop that may trap, as it does with checks or fixed-point cells, and warns if it is asked to.
  KERF_DETAIL_UNROLL_IF(!Checked && !cuda::std::is_enum_v<Cell>, 4)
  for (unsigned i = threadIdx.x; i < size; i += blockDim.x) {
    const Cell total = totals[(walk.y * per_y) + (walk.x * per_x)];
    if (plan.stores) {
      *walk.at = detail::as_count<Count>(total);
    } else {
      detail::add_to_counter<Checked>(walk.at, total);
    }
    walk.advance();
  }
}

template <class Cell, class Table>
__host__ __device__ auto batch_layout(const batch_plan& plan, Table table) {
  return kerf::layout(kerf::array<Cell>(plan.cells), table.layout());
}

namespace {

template <class Job, class Table>
__global__ __launch_bounds__(max_block_size, 1) void count_batches(Job job, batch_plan plan, Table table) {
  await_previous_kernel();
  assume_flat_block();
  const auto [cells, table_views] = detail::batch_layout<typename Job::cell>(plan, table).carve();
  const auto bins = static_cast<unsigned>(job.counts.cols);
  auto bin_of = table.build(job.binner, 0, bins, table_views);
  block_histogram histogram(cells, plan.batch_bins, synced);
  KERF_DETAIL_NO_UNROLL
  for (unsigned index = blockIdx.x; index < plan.tiles.count; index += gridDim.x) {
    if (index != blockIdx.x) histogram.clear();
    const sample_tile tile = plan.tiles[index];
    detail::count_batch(job, plan, tile, bin_of, histogram);
    const auto own = job.counts.from(plan.by_columns ? tile.x : tile.y, 0);
    detail::flush_batch<Job::checks_counts>(histogram.counts(), plan,
                                            own.corner(plan.by_columns ? tile.cols : tile.rows, bins));
  }
}

}  // namespace
}  // namespace kerf::detail
