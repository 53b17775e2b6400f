// One pass of the staged kernel: the windows along the lines of a tile that lies in shared memory.
//
// A thread takes a chunk of neighbouring outputs. Neighbouring windows have most of their items in common, so the
// thread reduces that common part once. It then extends the part backwards an item at a time, and joins each result
// with a prefix of the items after it. That is the algorithm of van Herk, and of Gil and Werman, with boundaries that
// are known at compile time. A long common part is made from the totals of whole chunks. Nothing is subtracted.
//
// Chunks count from a line's first output. So the order of the operations depends on neither the tile nor the strides.
#pragma once

#include <kerf/tile/rectangle.cuh>
#include <kerf/window/reduction.cuh>

namespace kerf::detail {

/// How many neighbouring windows share a common part: one, three, half a chunk, or a whole chunk. They must all
/// overlap, so short windows allow only few. On an H100, `half` makes the 15 x 15 maximum of 4K bytes, as in dehazing,
/// 1.8 times as fast as `three`.
/// A `tiny_line`, of only a few items, shares nothing and is staged without a halo. That makes the maximum over the
/// channels of a 4K RGB image 3.2 times as fast.
enum class window_sharing : unsigned char { tiny_line, none, three, half, all };

/// The outputs in a chunk, for items of `In` and accumulators of `A`.
template <class In, class A>
struct window_chunk_sizes {
  static constexpr size_t widest = larger(sizeof(In), sizeof(A));

  /// An odd number of 4-byte words of input, which avoids bank conflicts, and no more than registers hold.
  static constexpr int usual =
      widest <= 8 ? (sizeof(In) == 1 ? 20 : (sizeof(In) == 2 ? 18 : 17)) : (widest <= 16 ? 5 : 3);
  static constexpr int half = larger(divide_up(usual, 2), 3);

  /// For windows that share nothing.
  static constexpr int least = 3;

  static window_sharing choose(int overlap, size_t outputs, size_t size) {
    // These bounds are where one kind overtook another on an H100.
    const size_t most_tiny = sizeof(In) >= 4 ? 4 : overlap <= 4 ? 15 : 6;
    if (outputs == size && size <= most_tiny) return window_sharing::tiny_line;
    if (overlap < 2 || outputs <= 2 * least) return window_sharing::none;
    return overlap >= usual - 1 ? window_sharing::all
                                : (overlap >= half - 1 ? window_sharing::half : window_sharing::three);
  }
};

/// How the windows along one axis of a tile are reduced.
struct staged_pass_plan {
  int before = 0;
  int after = 0;
  window_sharing sharing = window_sharing::none;
  int chunk = 1;
  int whole_chunks = 0;      // the chunk totals in a common part, if it is long enough to gain from them
  int totals_pitch = 0;      // in bytes
  int border_threads = 1;    // the threads that fill the borders of one line
  small_divisor lines;       // that a whole tile has
  bool along_lines = false;  // neighbouring threads get neighbouring chunks of one line, and not neighbouring lines
};

/// One axis of one tile. Positions count from its first output.
struct staged_extent {
  int outputs;
  int low;   // the first staged position that is inside the line
  int high;  // past the last
  int end;   // past the last position that a chunk reads
};

/// Reduces the items that the windows of one chunk read. Positions count from the start of the first window. With
/// `Skips`, only those from `low` up to `high` count. The others hold real items too, so it does no harm to combine
/// them and drop the result.
template <class Reduction, class In, bool Skips>
class window_chunk_reader {
  using accumulator = typename Reduction::accumulator;

 public:
  KERF_DETAIL_DEVICE window_chunk_reader(Reduction& reduction, shared_lines<In> items, int low, int high)
      : reduction_(reduction), items_(items), low_(low), high_(high) {}

  template <int Chunk>
  KERF_DETAIL_DEVICE accumulator total() const {
    accumulator running = item(items_, 0);
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Chunk; ++i) running = append(running, item(items_, i), i);
    return running;
  }

  /// The chunk's windows, of `overlap + 1` items each. Each group of `SharedBy` windows has a common part; the last
  /// group may be smaller. The first `whole_chunks` of `totals` stand for most of that part.
  template <int Chunk, int SharedBy>
  KERF_DETAIL_DEVICE items<accumulator, Chunk> windows(int overlap, shared_lines<accumulator> totals,
                                                       int whole_chunks) const {
    // Reduce each common part, in the register of its group's first window.
    items<accumulator, Chunk> results;
    KERF_DETAIL_UNROLL
    for (int first = 0; first < Chunk; first += SharedBy) results[first] = item(items_, first + SharedBy - 1);
    int taken = SharedBy;
    if constexpr (SharedBy == Chunk) {
      KERF_DETAIL_UNROLL_IF(!Skips, 8)
      for (int i = 0; i < whole_chunks; ++i, taken += Chunk) results[0] = append(results[0], totals[i], taken);
    }
    KERF_DETAIL_UNROLL_IF(!Skips && SharedBy > 3, 4)
    for (; taken <= overlap; ++taken) {
      const shared_lines<In> next = items_.from(0, taken);
      KERF_DETAIL_UNROLL
      for (int first = 0; first < Chunk; first += SharedBy) {
        results[first] = append(results[first], item(next, first), first + taken);
      }
    }

    // Add to each window the items before and after its common part.
    const shared_lines<In> ahead = items_.from(0, overlap);
    const int ahead_high = high_ - overlap;
    KERF_DETAIL_UNROLL
    for (int first = 0; first < Chunk; first += SharedBy) {
      accumulator suffix = results[first];
      KERF_DETAIL_UNROLL
      for (int i = first + SharedBy - 1; i >= first; --i) {
        if (i < first + SharedBy - 1) suffix = prepend(item(items_, i), suffix, i);
        if (i < Chunk) results[i] = suffix;
      }
      // These items follow an output, so none of them lies before the start of the line.
      accumulator prefix = suffix;
      KERF_DETAIL_UNROLL
      for (int i = first + 1; i < first + SharedBy; ++i) {
        if (i >= Chunk) continue;
        const accumulator next = item(ahead, i);
        prefix = i == first + 1 ? next : join_if(i < ahead_high, prefix, next);
        results[i] = join_if(first + 1 < ahead_high, results[i], prefix);
      }
    }
    return results;
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator item(shared_lines<In> from, int i) const {
    const In raw(from[i]);
    return detail::as_item<accumulator>(reduction_.transform(raw));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE accumulator join_if(bool counts, const accumulator& earlier,
                                                       const accumulator& later) const {
    accumulator result = earlier;
    if (!Skips || counts) result = detail::apply(reduction_.op.on_items(), earlier, later);
    return result;
  }

  /// Joins the two, leaving out a side that is skipped. `later` begins at `position`.
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator append(const accumulator& earlier, const accumulator& later,
                                                      int position) const {
    accumulator result = join_if(position < high_, earlier, later);
    if (Skips && position <= low_) result = later;
    return result;
  }

  /// The same where `earlier` is the item at `position`.
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator prepend(const accumulator& earlier, const accumulator& later,
                                                       int position) const {
    accumulator result = join_if(position + 1 < high_, earlier, later);
    if (Skips && position < low_) result = later;
    return result;
  }

  Reduction& reduction_;
  shared_lines<In> items_;
  int low_;
  int high_;
};

/// One pass over a tile, by a block of `Threads` in one dimension.
template <int Threads, class Reduction, class In, class Out>
class staged_pass {
  using accumulator = typename Reduction::accumulator;
  using sizes = window_chunk_sizes<In, accumulator>;

  /// Whether zeros can stand for skipped items. Otherwise the chunks at the ends of a line test each position.
  static constexpr bool skips_by_zeros = cuda::std::is_same_v<typename Reduction::total, accumulator> &&
                                         cuda::std::is_same_v<decltype(Reduction::transform), unchanged> &&
                                         (cuda::std::is_arithmetic_v<In> || is_one_of<In, __half, __nv_bfloat16>);

 public:
  KERF_DETAIL_DEVICE staged_pass(const Reduction& reduction, const staged_pass_plan& pass, staged_extent extent,
                                 int lines, shared_lines<In> in, shared_lines<Out> out, int totals)
      : reduction_(reduction),
        pass_(pass),
        extent_(extent),
        lines_(lines),
        in_(in),
        out_(out),
        totals_{totals, pass.totals_pitch, int{sizeof(accumulator)}} {}

  /// Collective, and a barrier on entry. Each later barrier separates writes from other threads' reads of them.
  KERF_DETAIL_DEVICE void reduce() {
    __syncthreads();
    if (pass_.sharing == window_sharing::tiny_line) return reduce_tiny_lines();
    if (extent_.low > -pass_.before || extent_.high < filled_end()) {
      fill_borders();
      __syncthreads();
    }
    if (pass_.sharing == window_sharing::all) {
      if (pass_.whole_chunks > 0) {
        post_totals();
        __syncthreads();
      }
      reduce_chunks<sizes::usual, sizes::usual>();
    } else if (pass_.sharing == window_sharing::none) {
      reduce_chunks<sizes::least, 1>();
    } else if (sizes::half > 3 && pass_.sharing == window_sharing::half) {
      reduce_chunks<sizes::usual, sizes::half>();
    } else {
      reduce_chunks<sizes::usual, 3>();
    }
  }

 private:
  /// Calls `f(line, i)` for each line and each i below `count`. `rank` is the thread's first task.
  template <class Function>
  KERF_DETAIL_DEVICE void for_each_task(int count, int rank, bool along_lines, Function f) const {
    const small_divisor fast = along_lines ? small_divisor(larger(count, 1)) : pass_.lines;
    KERF_DETAIL_NO_UNROLL
    for (int task = rank; task < count * pass_.lines.value; task += Threads) {
      const int quotient = fast.quotient(task);
      const int rest = task - (quotient * fast.value);
      const int line = along_lines ? quotient : rest;
      if (line < lines_) f(line, along_lines ? rest : quotient);
    }
  }

  /// Calls `f(reader, line, i)` for `count` chunks of each line. Chunk i reads `length` items from `start + i * Chunk`.
  template <int Chunk, class Function>
  KERF_DETAIL_DEVICE void for_each_chunk(int count, int start, int length, Function f) {
    const auto run = [&](auto skips, int line, int i) {
      const int position = start + (i * Chunk);
      f(window_chunk_reader<Reduction, In, decltype(skips)::value>(reduction_, in_.walked_from(line, position),
                                                                   extent_.low - position, extent_.high - position),
        line, i);
    };
    // The chunks that skip an item get a loop of their own, so that no warp diverges between the two kinds of code.
    // They go to the last warps, which have the fewest other chunks.
    int inner = 0;
    int inner_count = count;
    if constexpr (!skips_by_zeros) {
      if (reduction_.border == border_rule::skip) {
        inner = smaller(divide_up(larger(extent_.low - start, 0), Chunk), count);
        inner_count = larger(smaller((extent_.high - start - length + Chunk) / Chunk, count) - inner, 0);
        for_each_task(count - inner_count, static_cast<int>(threadIdx.x ^ (Threads - warp_size)), false,
                      [&](int line, int i) { run(cuda::std::true_type{}, line, i < inner ? i : i + inner_count); });
      }
    }
    for_each_task(inner_count, static_cast<int>(threadIdx.x), alignof(In) < 4 && pass_.along_lines,
                  [&](int line, int i) { run(cuda::std::false_type{}, line, inner + i); });
  }

  /// How far the border must be filled. The last chunk may read past the last window, and a user's functions must get
  /// real items there too.
  [[nodiscard]] KERF_DETAIL_DEVICE int filled_end() const {
    return skips_by_zeros ? extent_.outputs + pass_.after : extent_.end;
  }

  /// Writes the part of the halo that lies past the ends of the lines.
  KERF_DETAIL_DEVICE void fill_borders() const {
    const int left = extent_.low + pass_.before;
    const int right = filled_end() - extent_.high;
    const int longest = extent_.high - extent_.low - 1;  // from the first staged item to the last
    // `outwards[i]` is the position i beyond one end of a line. `fill(outwards, count, first)` writes this thread's
    // share of those from 1 to `count`, beginning with `first`.
    const auto fill_each = [&](auto fill) {
      for_each_task(pass_.border_threads, static_cast<int>(threadIdx.x), false, [&](int line, int i) {
        fill(shared_lines<In>{in_.from(line, extent_.low).origin, 0, -in_.step}, left, i + 1);
        fill(in_.from(line, extent_.high - 1), right, i + 1);
      });
    };
    if (reduction_.border != border_rule::mirror || longest == 0) {
      fill_each([&](shared_lines<In> outwards, int count, int first) {
        In item(outwards[0]);
        if constexpr (skips_by_zeros) {
          if (reduction_.border == border_rule::skip) item = sum::identity<In>();
        }
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.border_threads) outwards[i] = item;
      });
    } else if (larger(left, right) <= longest) {
      fill_each([&](shared_lines<In> outwards, int count, int first) {
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.border_threads) outwards[i] = outwards[-i];
      });
    } else {
      const small_divisor period(2 * longest);
      fill_each([&](shared_lines<In> outwards, int count, int first) {
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.border_threads) outwards[i] = outwards[-mirrored(i, period)];
      });
    }
  }

  /// Reduces each window directly. A thread takes several lines at once, so it applies the border rule once for them
  /// all.
  KERF_DETAIL_DEVICE void reduce_tiny_lines() {
    constexpr int batch = sizeof(accumulator) <= 4 ? 8 : sizeof(accumulator) <= 16 ? 2 : 1;
    const int last = extent_.outputs - 1;
    const bool skips = reduction_.border == border_rule::skip;
    const small_divisor period(larger(2 * last, 1));
    const auto inside = [&](int position) {
      return reduction_.border == border_rule::mirror ? mirrored(larger(position, -position), period)
                                                      : larger(smaller(position, last), 0);
    };
    KERF_DETAIL_NO_UNROLL
    for (auto first = static_cast<int>(threadIdx.x); first < lines_; first += batch * Threads) {
      const auto item = [&](int i, int position) {
        const In raw(in_.from(smaller(first + (i * Threads), lines_ - 1), 0)[position]);
        return detail::as_item<accumulator>(reduction_.transform(raw));
      };
      KERF_DETAIL_NO_UNROLL
      for (int x = 0; x <= last; ++x) {
        const int low = skips ? larger(x - pass_.before, 0) : x - pass_.before;
        const int high = skips ? smaller(x + pass_.after, last) : x + pass_.after;
        items<accumulator, batch> windows;
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) windows[i] = item(i, inside(low));
        KERF_DETAIL_NO_UNROLL
        for (int position = low + 1; position <= high; ++position) {
          KERF_DETAIL_UNROLL
          for (int i = 0; i < batch; ++i)
            windows[i] = detail::apply(reduction_.op.on_items(), windows[i], item(i, inside(position)));
        }
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (first + (i * Threads) < lines_) out_.from(first + (i * Threads), 0)[x] = detail::convert<Out>(windows[i]);
        }
      }
    }
  }

  /// For a position `distance` beyond an end of a line, how far inside that end its mirror image is.
  KERF_DETAIL_DEVICE static int mirrored(int distance, small_divisor period) {
    const int phase = distance - (period.quotient(distance) * period.value);
    return smaller(phase, period.value - phase);
  }

  /// Writes the chunk totals. Total i is that of the `chunk` items from the start of chunk i + 1's first window.
  KERF_DETAIL_DEVICE void post_totals() {
    constexpr int chunk = sizes::usual;
    for_each_chunk<chunk>(
        divide_up(extent_.outputs, chunk) + pass_.whole_chunks - 1, chunk - pass_.before, chunk,
        [&](const auto& reader, int line, int i) { totals_.from(line, i)[0] = reader.template total<chunk>(); });
  }

  template <int Chunk, int SharedBy>
  KERF_DETAIL_DEVICE void reduce_chunks() {
    const int overlap = pass_.before + pass_.after;
    for_each_chunk<Chunk>(
        divide_up(extent_.outputs, Chunk), -pass_.before, overlap + Chunk, [&](const auto& reader, int line, int i) {
          write(line, i * Chunk,
                reader.template windows<Chunk, SharedBy>(overlap, totals_.from(line, i), pass_.whole_chunks));
        });
  }

  template <int Chunk>
  KERF_DETAIL_DEVICE void write(int line, int position, const items<accumulator, Chunk>& windows) const {
    const shared_lines<Out> to = out_.walked_from(line, position);
    const int room = extent_.outputs - position;
    if (room >= Chunk) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Chunk; ++i) to[i] = detail::convert<Out>(windows[i]);
      keep_memory_order();  // or the compiler joins the two branches, and tests each item
    } else {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Chunk - 1; ++i) {
        if (i < room) to[i] = detail::convert<Out>(windows[i]);
      }
    }
  }

  Reduction reduction_;
  staged_pass_plan pass_;
  staged_extent extent_;
  int lines_;
  shared_lines<In> in_;
  shared_lines<Out> out_;
  shared_lines<accumulator> totals_;
};

}  // namespace kerf::detail
