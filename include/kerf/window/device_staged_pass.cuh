// One pass of the staged kernel: the windows along the lines of a tile that lies in shared memory.
//
// A pass has up to three steps, with a barrier before each:
//   1. If the tile is at an end of its lines, it writes the border there, as if the lines went on.
//   2. If the windows are long, it writes the total of each chunk of items.
//   3. It deals the chunks of outputs to the threads. device_staged_chunk.cuh says how a thread reduces one.
//
// Chunks count from a line's first output. So the order of the operations depends on neither the tile nor the strides.
#pragma once

#include <kerf/group/groups.cuh>
#include <kerf/window/device_staged_chunk.cuh>

namespace kerf::detail {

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

/// The mirror border of a line whose last item is `last` places after its first. It repeats, as often as it takes.
class mirror_border {
 public:
  KERF_DETAIL_DEVICE explicit mirror_border(int last) : period_(larger(2 * last, 1)) {}

  /// For a position `distance` beyond an end of the line, how far inside that end its image is.
  [[nodiscard]] KERF_DETAIL_DEVICE int image_of(int distance) const {
    const int phase = distance - (period_.quotient(distance) * period_.value);
    return smaller(phase, period_.value - phase);
  }

 private:
  small_divisor period_;
};

/// One pass over a tile, by a block of `Threads` in one dimension.
template <int Threads, class Reduction, class In, class Out>
class staged_pass {
  using accumulator = typename Reduction::accumulator;
  using sizes = window_chunk_sizes<In, accumulator>;

  /// Whether zeros can stand for skipped items. Otherwise the chunks at the ends of a line test each position.
  static constexpr bool skips_by_zeros = Reduction::plain_sum &&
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

  /// Collective, and a barrier on entry.
  KERF_DETAIL_DEVICE void reduce() {
    this_block().sync();
    if (pass_.sharing == window_sharing::tiny_line) return reduce_tiny_lines();
    if (extent_.low > -pass_.before || extent_.high < filled_end()) {
      fill_borders();
      this_block().sync();
    }
    if (pass_.sharing == window_sharing::all) {
      if (pass_.whole_chunks > 0) {
        post_totals();
        this_block().sync();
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
        for_each_task(count - inner_count, thread_rank() ^ (Threads - warp_size), false,
                      [&](int line, int i) { run(cuda::std::true_type{}, line, i < inner ? i : i + inner_count); });
      }
    }
    for_each_task(inner_count, thread_rank(), alignof(In) < 4 && pass_.along_lines,
                  [&](int line, int i) { run(cuda::std::false_type{}, line, inner + i); });
  }

  /// How far the border must be filled. The last chunk may read past the last window, and a user's functions must get
  /// real items there too.
  [[nodiscard]] KERF_DETAIL_DEVICE int filled_end() const {
    return skips_by_zeros ? extent_.outputs + pass_.after : extent_.end;
  }

  /// The lengths of the two borders.
  [[nodiscard]] KERF_DETAIL_DEVICE int before_start() const { return extent_.low + pass_.before; }
  [[nodiscard]] KERF_DETAIL_DEVICE int after_end() const { return filled_end() - extent_.high; }

  /// Writes the part of the halo that lies past the ends of the lines.
  KERF_DETAIL_DEVICE void fill_borders() const {
    const int last = extent_.high - extent_.low - 1;
    const bool mirrors = reduction_.border == border_rule::mirror && last > 0;
    if (mirrors && larger(before_start(), after_end()) <= last) {
      // One reflection is enough, which needs no division. That counts in short lines, which are mostly border.
      for_each_border([&](shared_lines<In> outwards, int first, int count) {
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.border_threads) outwards[i] = outwards[-i];
      });
    } else if (mirrors) {
      const mirror_border mirror(last);
      for_each_border([&](shared_lines<In> outwards, int first, int count) {
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.border_threads) outwards[i] = outwards[-mirror.image_of(i)];
      });
    } else {
      for_each_border([&](shared_lines<In> outwards, int first, int count) {
        In item(outwards[0]);
        if constexpr (skips_by_zeros) {
          if (reduction_.border == border_rule::skip) item = sum::identity<In>();
        }
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.border_threads) outwards[i] = item;
      });
    }
  }

  /// Calls `fill(outwards, first, count)` for both ends of each line. `outwards[i]` is the position i beyond that end.
  /// Several threads share those from 1 to `count`, and this one begins with `first`.
  template <class Fill>
  KERF_DETAIL_DEVICE void for_each_border(Fill fill) const {
    for_each_task(pass_.border_threads, thread_rank(), false, [&](int line, int thread) {
      fill(shared_lines<In>{in_.from(line, extent_.low).origin, 0, -in_.step}, thread + 1, before_start());
      fill(in_.from(line, extent_.high - 1), thread + 1, after_end());
    });
  }

  /// Reduces each window directly. A thread takes several lines at once, so it applies the border rule once for them
  /// all.
  KERF_DETAIL_DEVICE void reduce_tiny_lines() {
    constexpr int batch = sizeof(accumulator) <= 4 ? 8 : sizeof(accumulator) <= 16 ? 2 : 1;
    const int last = extent_.outputs - 1;
    const bool skips = reduction_.border == border_rule::skip;
    const mirror_border mirror(last);
    const auto inside = [&](int position) {
      return reduction_.border == border_rule::mirror ? mirror.image_of(larger(position, -position))
                                                      : larger(smaller(position, last), 0);
    };
    KERF_DETAIL_NO_UNROLL
    for (int first = thread_rank(); first < lines_; first += batch * Threads) {
      const auto item = [&](int i, int position) {
        const In raw(in_.from(smaller(first + (i * Threads), lines_ - 1), 0)[position]);
        return reduction_.accumulator_for(raw);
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
        // The address is hidden, or the compiler builds each result's from all of its terms.
        const auto address = static_cast<int>(kept_in_register(detail::as_index(out_.from(first, x).origin)));
        const shared_lines<Out> results = {address, 0, Threads * out_.line_step};
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (first + (i * Threads) < lines_) results[i] = detail::convert<Out>(windows[i]);
        }
      }
    }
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
