// Scans of very many rows, with a thread for each. Rows then need no padding to a power of two, and are moved in
// vectors whatever their width, address and strides. Columns may be long: a block takes a few items of each at a time.
//
// It is for the samples along rays: 640,000 rays of 65 are 1.9 times as fast as in `scan_short_rows` on an H100.
// Without it, the running sum of 16 frames of 1080p would also be slower than a plain kernel.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/scan/device_job.cuh>
#include <kerf/tile/rectangle.cuh>

namespace kerf::detail {

inline constexpr int serial_threads = 128;

/// Whether a job can have this kernel. It stores whole rectangles, so all its rows must have one length. It does not
/// take a transform that is called twice, which the compiler might fuse with the operator differently here.
template <class Job, class In = typename Job::in_type, class Value = typename Job::value>
inline constexpr bool has_serial_kernel =
    !Job::has_lengths && cuda::std::is_copy_constructible_v<In> &&
    larger(Job::shape::widest, sizeof(Value)) <= vector_bytes &&
    (Job::calls_once || cuda::std::is_same_v<decltype(Job::transform), unchanged>);

/// One thread's scan of a row. To give the bits of the other kernels, it plays the lanes of their warp one after
/// another: it reduces each lane's items, and passes those totals through the same Kogge-Stone scan.
template <class Job>
class serial_scan {
  using value = typename Job::value;
  using item = typename Job::in_type;
  using result = typename Job::out_type;
  static constexpr int lane_items = Job::shape::run;

 public:
  /// Whether any order gives the same bits.
  static constexpr bool exact = sums_integers<value, decltype(Job::op)>;

  /// The longest row. In another kernel, a longer one would pass to a second warp.
  static constexpr size_t most_cols = exact ? size_t{1} << 30 : size_t{warp_size} * lane_items;

  /// The values that a thread keeps in shared memory, for a row of `cols`.
  static int history_size(int cols) {
    return exact || cols <= 2 * lane_items ? 0 : (1 << bit_length(as_index(divide_up(cols, lane_items) - 2))) - 1;
  }

  /// `zero` is 0, from a kernel argument so that the compiler cannot see it. See `value_of`.
  KERF_DETAIL_DEVICE serial_scan(Job& job, unsigned zero, shared_lines<value> history, int size)
      : job_(job), zero_(zero), history_(history), history_size_(size) {}

  KERF_DETAIL_DEVICE void start(size_t row) {
    carry_ = job_.start(row);
    running_ = {carry_.value, exact && carry_.present};
    carry_.present = carry_.present && !exact;
  }

  /// Scans the next `count` items, of which the first is number `done` in the row, a multiple of `lane_items`.
  KERF_DETAIL_DEVICE void scan(shared_lines<item> in, shared_lines<result> out, int done, int count) {
    const int step = exact ? count : lane_items;
    KERF_DETAIL_NO_UNROLL
    for (int first = 0; first < count; first += step) {
      const value total = scan_lane(in.from(0, first), out.from(0, first), smaller(count - first, step));
      if constexpr (!exact) {
        if (as_index(done + first + lane_items) < job_.in.cols)
          running_.value = through_lane((done + first) / lane_items, total);
      }
    }
  }

  KERF_DETAIL_DEVICE void finish(size_t row) { job_.set_total(row, carry_, running_); }

 private:
  /// Scans one lane's items, and gives their own total.
  KERF_DETAIL_DEVICE value scan_lane(shared_lines<item> in, shared_lines<result> out, int count) {
    constexpr int batch = sizeof(item) <= 4 ? 8 : 4;
    value total = value_of(in[0]);
    out[0] = advance(total);
    int i = 1;
    const auto take_some = [&](auto some) {
      KERF_DETAIL_NO_UNROLL
      for (; i + some() <= count; i += some()) {
        // All loads come first. The compiler cannot reorder them itself, since they might alias the stores.
        items<item, some()> loaded;
        KERF_DETAIL_UNROLL
        for (int k = 0; k < some(); ++k) detail::copy_bits(loaded[k], item(in[i + k]));
        KERF_DETAIL_UNROLL
        for (int k = 0; k < some(); ++k) {
          const value x = value_of(loaded[k]);
          if constexpr (!exact) total = detail::apply(job_.op, total, x);
          out[i + k] = advance(x);
        }
      }
    };
    take_some(cuda::std::integral_constant<int, batch>{});
    take_some(cuda::std::integral_constant<int, 1>{});
    return total;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE value value_of(const item& x) const {
    const value transformed = detail::as_item<value>(job_.transform(x));
    if constexpr (exact || !Job::calls_once) return transformed;
    // The other kernels store this value, so it is rounded. Here it must not be fused with the operator either.
    return detail::shuffle_words(transformed, [&](unsigned word) { return word ^ zero_; });
  }

  KERF_DETAIL_DEVICE result advance(const value& x) {
    const maybe<value> before = running_;
    running_ = {detail::combine(before, x, job_.op), true};
    return detail::convert<result>(
        detail::combine(carry_, Job::kind == scan_kind::inclusive ? running_ : before, job_.op).value);
  }

  /// The inclusive result of the Kogge-Stone scan for `lane`. Lanes come in order. For the round with each `stride`,
  /// the history is a ring of the inputs of the last `stride` lanes.
  KERF_DETAIL_DEVICE value through_lane(int lane, value total) {
    KERF_DETAIL_NO_UNROLL
    for (int stride = 1; stride <= history_size_; stride *= 2) {
      value& kept = history_[stride - 1 + (lane & (stride - 1))];
      const value own = total;
      if (lane >= stride) total = detail::apply(job_.op, kept, own);
      kept = own;
    }
    return total;
  }

  Job& job_;
  unsigned zero_;
  shared_lines<value> history_;
  int history_size_;
  maybe<value> carry_ = detail::nothing<value>();
  maybe<value> running_ = detail::nothing<value>();
};

struct serial_plan {
  int rows;  // of a block
  int cols;  // at a time; if these are not all, a thread has only one row
  transfer_plan in;
  transfer_plan out;
  int spread;   // log2 of the distance between the rows of neighbouring lanes
  int history;  // values for each thread
  unsigned zero = 0;
};

// The bounds from here on are where one choice overtook another on an H100.

/// The shared memory of a block, before padding. Six then fit on a multiprocessor.
inline constexpr int serial_tile_bytes = 35 << 10;
inline constexpr int most_history_bytes = 16 << 10;

/// The blocks that keep memory busy: three for each multiprocessor, up to what an H100 needed.
constexpr size_t enough_serial_blocks(size_t multiprocessors) { return smaller<size_t>(3 * multiprocessors, 384); }

template <class Job, class In = typename Job::in_type, class Out = typename Job::out_type>
inline constexpr bool has_narrow_words = alignof(In) < 4 || alignof(Out) < 4;

/// The longest row, unless it is a column. A block must hold enough whole ones to keep a warp busy.
template <class Job>
inline constexpr int most_serial_cols = smaller(Job::shape::run * (has_narrow_words<Job> ? 10 : 3), 768);

template <class T>
transfer_plan plan_serial_transfer(const plane<T>& memory, int rows, int cols) {
  // Padding after each row avoids bank conflicts, but rows then move in narrow words. So packed rows get none,
  // unless their pitch is a multiple of a large power of two.
  constexpr size_t harmless = alignof(T) * (alignof(T) < 4 ? 8 : alignof(T));
  const bool whole = as_index(cols) == memory.cols;
  const bool stays_packed =
      whole && memory.contiguous() && !detail::runs_down(memory) && memory.cols * sizeof(T) % (2 * harmless) != 0;
  return {memory, {cols, rows, whole, false, stays_packed, false}, serial_threads};
}

template <class Job>
serial_plan plan_serial_rows(const Job& job, size_t multiprocessors) {
  const size_t enough_blocks = enough_serial_blocks(multiprocessors);
  constexpr int lane_items = Job::shape::run;
  const auto all_cols = static_cast<int>(job.in.cols);
  const int history = serial_scan<Job>::history_size(all_cols);
  const int history_bytes = history * int{sizeof(typename Job::value)};
  int rows = serial_threads;
  int cols = all_cols;
  const bool in_columns = detail::is_column_major(job.in) || detail::is_column_major(job.out);
  if (all_cols <= (in_columns ? lane_items : most_serial_cols<Job>)) {
    const auto row_bytes = [&](const auto& memory) {
      constexpr int padding = 8;
      return (cols * int{sizeof(*memory.data)}) + (memory.contiguous() || detail::runs_down(memory) ? 0 : padding);
    };
    const int fitting = serial_tile_bytes / (row_bytes(job.in) + row_bytes(job.out));
    const auto share = static_cast<int>(smaller(job.in.rows / enough_blocks, size_t{as_index(fitting)}));
    rows = larger(smaller(fitting, serial_threads), share / serial_threads * serial_threads);
  } else {
    const auto is_too_many = [&] {
      return job.in.rows < as_index(rows) * enough_blocks || rows * history_bytes > most_history_bytes;
    };
    while (rows > warp_size && is_too_many()) rows /= 2;
    cols = smaller(lane_items * (serial_threads / rows), all_cols);
  }
  const transfer_plan in = detail::plan_serial_transfer(job.in, rows, cols);
  const transfer_plan out = detail::plan_serial_transfer(job.out, rows, cols);
  // Rows that start at odd addresses do not spread over the banks, but every second or fourth of them does.
  const int pitches = (in.down ? 0 : in.pitch) | (out.down ? 0 : out.pitch);
  const int spread = pitches % 4 == 0 || rows <= warp_size ? 0 : 1 + (pitches % 2);
  return {rows, cols, in, out, spread, history};
}

/// The input tile, the output tile, and the threads' histories, with a column for each thread.
template <class Job>
__host__ __device__ constexpr auto serial_layout(const serial_plan& plan) {
  return kerf::layout(kerf::array<byte, vector_bytes>(plan.in.bytes), kerf::array<byte, vector_bytes>(plan.out.bytes),
                      kerf::array<typename Job::value>(plan.history * smaller(plan.rows, serial_threads)));
}

/// Whether `scan_serial_rows` is the fastest kernel for a job.
template <class Job>
bool suits_serial_rows(const Job& job, size_t multiprocessors) {
  using shape = typename Job::shape;
  const size_t least_rows = enough_serial_blocks(multiprocessors) * warp_size;
  constexpr size_t most_rows = size_t{0x7fffffff} * 8;  // a block has at least 8
  const size_t cols = job.in.cols;
  if (job.in.size() == 0 || cols > serial_scan<Job>::most_cols || job.in.rows > most_rows) return false;
  if (job.in.rows < least_rows) return false;
  if (detail::is_column_major(job.in) || detail::is_column_major(job.out)) return true;
  // Rows that are made of aligned vectors are as fast in the other kernels.
  const auto in_vectors = [](const auto& memory) {
    return is_power_of_two(sizeof(*memory.data)) && (memory.cols | memory.row_stride) % shape::vector_size == 0 &&
           padding_to(memory.data, shape::vector_size * sizeof(*memory.data)) == 0;
  };
  if (in_vectors(job.in) && in_vectors(job.out)) return false;
  const bool packed = job.in.contiguous() && job.out.contiguous();
  return cols <= detail::as_index(packed || has_narrow_words<Job> ? most_serial_cols<Job> : shape::run);
}

namespace {

template <class Job>
__global__ void __launch_bounds__(serial_threads, KERF_DETAIL_RESIDENT_BLOCKS(Job::resident_tiles > 1 ? 6 : 1))
    scan_serial_rows(Job job, serial_plan plan) {
  await_previous_kernel();
  assume_flat_block();
  const auto [inputs, results, histories] = detail::serial_layout<Job>(plan).carve();
  const int in_tile = shared_address_of(inputs.data());
  const int out_tile = shared_address_of(results.data());
  const size_t top = size_t{blockIdx.x} * as_index(plan.rows);
  const auto rows = static_cast<int>(smaller<size_t>(job.in.rows - top, as_index(plan.rows)));
  const auto all_cols = static_cast<int>(job.in.cols);
  // This thread's first row. Neighbouring lanes take rows that are `1 << spread` apart.
  const unsigned spread_over = unsigned{warp_size} << plan.spread;
  const auto own = static_cast<int>((threadIdx.x & ~(spread_over - 1)) + (threadIdx.x % warp_size << plan.spread) +
                                    ((threadIdx.x & (spread_over - 1)) / warp_size));
  constexpr int value_bytes = sizeof(typename Job::value);
  const int history = shared_address_of(histories.data() + own);
  serial_scan<Job> own_scan(job, plan.zero, {history, 0, smaller(plan.rows, serial_threads) * value_bytes},
                            plan.history);
  KERF_DETAIL_NO_UNROLL
  for (int done = 0; done < all_cols; done += plan.cols) {
    const int cols = smaller(all_cols - done, plan.cols);
    const size_t left = detail::as_index(Job::reversed ? all_cols - done - cols : done);
    const tile_transfer<serial_threads, const typename Job::in_type> source(plan.in, &job.in(top, left), cols, rows,
                                                                            in_tile, 0, 0);
    const tile_transfer<serial_threads, typename Job::out_type> target(plan.out, &job.out(top, left), cols, rows,
                                                                       out_tile, 0, 0);
    const auto visited = [&](auto lines, int row) {
      lines = lines.from(row, Job::reversed ? cols - 1 : 0);
      if (Job::reversed) lines.step = -lines.step;
      return lines;
    };
    source.move();
    __syncthreads();  // a row was loaded by others, who have also stored the last results
    KERF_DETAIL_NO_UNROLL
    for (int row = own; row < rows; row += serial_threads) {
      if (done == 0) own_scan.start(top + as_index(row));
      own_scan.scan(visited(source.rows(), row), visited(target.rows(), row), done, cols);
      if (done + cols == all_cols) own_scan.finish(top + as_index(row));
    }
    __syncthreads();  // a thread stores others' results, and then loads over their items
    target.move();
  }
}

}  // namespace
}  // namespace kerf::detail
