// What the histogram kernels have in common: their arguments, the reading of a piece, and the order of a call's steps.
#pragma once

#include <kerf/device/histogram/plan.cuh>
#include <kerf/device/launch.cuh>

namespace kerf::detail {

/// The reader's companion for weights in memory.
template <class Weight>
struct weight_plane {
  static constexpr size_t loaded_bytes = sizeof(Weight);

  plane<const Weight> values;

  __host__ __device__ Weight operator()(size_t y, size_t x) const { return values(y, x); }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t y, size_t first) const {
    const Weight* row = values.data + (y * values.row_stride);
    const size_t stride = values.col_stride;
    const bool in_words = stride == 1 && padding_to(row, Width * sizeof(Weight)) / sizeof(Weight) == first % Width;
    return [=](size_t x) {
      if (in_words) return detail::load_words<Weight, Width>(row + x);
      items<Weight, Width> each;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) each[i] = row[(x + static_cast<size_t>(i)) * stride];
      return each;
    };
  }
};

template <class Sample, class Binner, class Weights, class Encode, class Count>
struct histogram_job {
  static constexpr bool weighted = Weights::loaded_bytes != 0;
  /// Bytes are counted as they are, and binned once for each value. That makes any binner free.
  static constexpr bool counts_bytes = sizeof(Sample) == 1 && !weighted;
  static constexpr unsigned byte_values = 256;

  using sample = Sample;
  using cell = cuda::std::conditional_t<weighted, Count, unsigned>;

  plane<const Sample> samples;
  Binner binner;
  Weights weights;
  Encode encode;
  plane<Count> counts;  // one row for each histogram

  /// The bins that a block counts in.
  [[nodiscard]] __host__ __device__ unsigned block_bins() const {
    return counts_bytes ? byte_values : static_cast<unsigned>(counts.cols);
  }

  /// A sample's place among those: an unsigned integer, which is past them if it is in no bin.
  KERF_DETAIL_DEVICE auto block_bin(const Sample& x) {
    if constexpr (counts_bytes) {
      unsigned char value = 0;
      detail::copy_bits(value, x);
      return unsigned{value};
    } else {
      return detail::bin_index(binner(x));
    }
  }

  /// Adds the total of one of a block's bins to the counts of the histogram that has row `y` of the samples.
  KERF_DETAIL_DEVICE void flush(size_t y, unsigned bin, cell total) {
    if (total == 0) return;
    if constexpr (counts_bytes) {
      items<Sample, 1> value;
      detail::copy_bits(value, bin);
      const auto index = detail::bin_index(binner(value[0]));
      if (index >= counts.cols) return;
      bin = static_cast<unsigned>(index);
    }
    detail::atomic_add(&counts(counts.rows == 1 ? 0 : y, bin), static_cast<Count>(total));
  }

  /// Calls `add(block_bin, weight)` for the samples of a piece, in some thread of the block.
  template <class Add>
  KERF_DETAIL_DEVICE void read(piece part, Add add) {
    if constexpr (weighted) {
      read_weighted(part, add);
    } else {
      detail::read_unordered(part.of(samples), ones{}, [&](const Sample& x, unsigned) { add(block_bin(x), 1U); });
    }
  }

 private:
  // Weighted atomics on one address take turns, so each thread sums a frequent bin in a register. It gives that bin up
  // for another after some misses in a row.
  template <class Add>
  KERF_DETAIL_DEVICE void read_weighted(piece part, Add& add) {
    constexpr int misses_allowed = 8;  // keeps a bin with a third of the samples nine tenths of the time
    auto held_bin = ~decltype(block_bin(*samples.data)){0};
    cell held_sum = 0;
    int patience = 0;
    detail::read_unordered(part.of(samples), Weights{part.of(weights.values)}, [&](const Sample& x, auto given) {
      auto bin = block_bin(x);
      auto weight = static_cast<cell>(encode(given));
      if (bin == held_bin) {
        held_sum = sum{}(held_sum, weight);
        patience = misses_allowed;
        return;
      }
      if (patience == 0) {
        cuda::std::swap(bin, held_bin);
        cuda::std::swap(weight, held_sum);
      } else {
        --patience;
      }
      add(bin, weight);
    });
    add(held_bin, held_sum);
  }
};

template <class Count>
__global__ void clear_counts(plane<Count> counts) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < counts.size(); i += step) {
    counts(i / counts.cols, i % counts.cols) = 0;
  }
}

/// Where a call runs, and whether it first clears the counts.
struct histogram_queue {
  cudaStream_t on_stream;
  bool keep_counts;

  template <class Count>
  status clear(plane<Count> counts) const {
    constexpr size_t threads = 256;
    constexpr size_t most_blocks = 4096;
    if (keep_counts || counts.size() == 0) return {};
    if (counts.contiguous()) {
      return from_cuda(cudaMemsetAsync(counts.data, 0, counts.size() * sizeof(Count), on_stream), "clear the counts");
    }
    return start(clear_counts<Count>, smaller(divide_up(counts.size(), threads), most_blocks), threads, 0, counts);
  }

  /// Refuses a launch that cannot work. It comes before `clear`, so that a refusal writes nothing.
  template <class Kernel, class Layout>
  static status prepare(Kernel* kernel, size_t blocks, const Layout& layout) {
    constexpr size_t most_blocks = 0x7fffffff;
    if (blocks > most_blocks) {
      return refuse(cudaErrorInvalidValue, "kerf: this histogram needs %zu blocks, and a grid has at most %zu", blocks,
                    most_blocks);
    }
    return reserve_shared(kernel, layout);
  }

  template <class Kernel, class... Arguments>
  status start(Kernel* kernel, size_t blocks, unsigned threads, size_t bytes, const Arguments&... arguments) const {
    return enqueue({static_cast<unsigned>(blocks), threads, bytes, on_stream, nullptr, 0}, kernel, arguments...);
  }

  /// All the steps of a strategy that has one kernel.
  template <class Kernel, class Layout, class Job, class Plan>
  status run(Kernel* kernel, size_t blocks, unsigned threads, const Layout& layout, const Job& job,
             const Plan& plan) const {
    KERF_DETAIL_TRY(prepare(kernel, blocks, layout));
    KERF_DETAIL_TRY(clear(job.counts));
    return start(kernel, blocks, threads, layout.bytes(), job, plan);
  }
};

}  // namespace kerf::detail
