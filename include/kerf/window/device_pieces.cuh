// The windows of lines that lie in shared memory, a piece of neighbouring outputs to a thread.
//
// Neighbouring windows share most of their items, which are called their core. A thread reduces the core once. It then
// extends the core backwards an item at a time, and joins each result with a prefix of the items after the core. That
// is the algorithm of van Herk, and of Gil and Werman, with cuts that are known at compile time. A long core is made
// from the totals of whole pieces. Nothing is subtracted.
//
// Pieces count from a line's first output. So the order of the operations depends on neither the tile nor the strides.
#pragma once

#include <kerf/tile/block_transfer.cuh>
#include <kerf/window/plan.cuh>

namespace kerf::detail {

/// How many neighbouring windows share a core: one, three, half a piece, or a whole piece. They must all overlap, so
/// short windows allow only few. In a *tiny* line they share none, and the line is staged without its borders.
enum class sharing : unsigned char { tiny_line, none, three, half, all };

/// The outputs of a piece, for items of `In` and accumulators of `A`.
template <class In, class A>
struct piece_sizes {
  static constexpr size_t widest = larger(sizeof(In), sizeof(A));

  /// An odd number of words of input, which spreads the threads over the banks, and no more than registers hold.
  static constexpr int usual =
      widest <= 8 ? (sizeof(In) == 1 ? 20 : (sizeof(In) == 2 ? 18 : 17)) : (widest <= 16 ? 5 : 3);
  static constexpr int half = larger(divide_up(usual, 2), 3);

  /// For windows that share nothing.
  static constexpr int least = 3;

  static sharing choose(int overlap, size_t outputs, size_t size) {
    // These bounds are where one kind overtook another on an H100.
    const size_t most_tiny = sizeof(In) >= 4 ? 4 : overlap <= 4 ? 15 : 6;
    if (outputs == size && size <= most_tiny) return sharing::tiny_line;
    if (overlap < 2 || outputs <= 2 * least) return sharing::none;
    return overlap >= usual - 1 ? sharing::all : (overlap >= half - 1 ? sharing::half : sharing::three);
  }
};

/// Which threads of a block get which lines. It has no effect on the results.
struct task_order {
  small_divisor lines;       // that a whole tile has
  bool along_lines = false;  // neighbouring threads get neighbouring pieces of a line, and otherwise of several lines

  // Lines of bytes that start at odd addresses do not spread over the banks, but every fourth of them does. So the
  // bits of a line's number may be rotated.
  int left_shift = 0;
  int right_shift = 31;
  int mask = -1;
};

/// How the windows along one axis of a tile are reduced.
struct line_pass {
  int before = 0;
  int after = 0;
  sharing shared = sharing::none;
  int piece = 1;
  int whole_pieces = 0;  // the totals in a core, if it is long enough to gain from them
  int totals_pitch = 0;  // in bytes
  int fillers = 1;       // the threads that fill the borders of one line
  task_order order;
};

/// What a tile has of one axis. Places count from its first output.
struct tile_extent {
  int outputs;
  int low;   // the first place that holds an item of the line
  int high;  // past the last
  int end;   // past the last place that a piece reads
};

/// The items that the windows of one piece see, from the first of the first window on. With `Skips`, only those from
/// `low` up to `high` count. The others are real items too, so it does no harm to combine them and drop the result.
template <class Recipe, class In, bool Skips>
class piece_reader {
  using accumulator = typename Recipe::accumulator;

 public:
  KERF_DETAIL_DEVICE piece_reader(Recipe& recipe, shared_lines<In> items, int low, int high)
      : recipe_(recipe), items_(items), low_(low), high_(high) {}

  template <int Piece>
  KERF_DETAIL_DEVICE accumulator total() const {
    accumulator running = item(items_, 0);
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Piece; ++i) running = append(running, item(items_, i), i);
    return running;
  }

  /// The windows of `overlap + 1` items, of which each `Sharers` have one core. The last core may have fewer. A core
  /// begins with the first `whole_pieces` of `totals`.
  template <int Piece, int Sharers>
  KERF_DETAIL_DEVICE items<accumulator, Piece> windows(int overlap, shared_lines<accumulator> totals,
                                                       int whole_pieces) const {
    // A core is kept in the place of the first window that has it.
    items<accumulator, Piece> results;
    KERF_DETAIL_UNROLL
    for (int first = 0; first < Piece; first += Sharers) results[first] = item(items_, first + Sharers - 1);
    int taken = Sharers;
    if constexpr (Sharers == Piece) {
      KERF_DETAIL_UNROLL_IF(!Skips, 8)
      for (int i = 0; i < whole_pieces; ++i, taken += Piece) results[0] = append(results[0], totals[i], taken);
    }
    KERF_DETAIL_UNROLL_IF(!Skips && Sharers > 3, 4)
    for (; taken <= overlap; ++taken) {
      const shared_lines<In> next = items_.from(0, taken);
      KERF_DETAIL_UNROLL
      for (int first = 0; first < Piece; first += Sharers) {
        results[first] = append(results[first], item(next, first), first + taken);
      }
    }

    const shared_lines<In> ahead = items_.from(0, overlap);
    const int ahead_high = high_ - overlap;
    KERF_DETAIL_UNROLL
    for (int first = 0; first < Piece; first += Sharers) {
      accumulator suffix = results[first];
      KERF_DETAIL_UNROLL
      for (int i = first + Sharers - 1; i >= first; --i) {
        if (i < first + Sharers - 1) suffix = prepend(item(items_, i), suffix, i);
        if (i < Piece) results[i] = suffix;
      }
      // What follows a core lies after the line's start, since it follows an output.
      accumulator prefix = suffix;
      KERF_DETAIL_UNROLL
      for (int i = first + 1; i < first + Sharers; ++i) {
        if (i >= Piece) continue;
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
    return detail::as_item<accumulator>(recipe_.transform(raw));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE accumulator join_if(bool counts, const accumulator& earlier,
                                                       const accumulator& later) const {
    accumulator result = earlier;
    if (!Skips || counts) result = detail::apply(recipe_.op.on_items(), earlier, later);
    return result;
  }

  /// `later` begins at `place`.
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator append(const accumulator& earlier, const accumulator& later,
                                                      int place) const {
    accumulator result = join_if(place < high_, earlier, later);
    if (Skips && place <= low_) result = later;
    return result;
  }

  /// `earlier` is the item at `place`.
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator prepend(const accumulator& earlier, const accumulator& later,
                                                       int place) const {
    accumulator result = join_if(place + 1 < high_, earlier, later);
    if (Skips && place < low_) result = later;
    return result;
  }

  Recipe& recipe_;
  shared_lines<In> items_;
  int low_;
  int high_;
};

/// One pass over a tile, by a block of `Threads` in one dimension.
template <int Threads, class Recipe, class In, class Out>
class piece_windows {
  using accumulator = typename Recipe::accumulator;
  using sizes = piece_sizes<In, accumulator>;

  /// Whether zeros can stand for skipped items. Otherwise the pieces at the ends of a line test each place.
  static constexpr bool skips_by_zeros = cuda::std::is_same_v<typename Recipe::total, accumulator> &&
                                         cuda::std::is_same_v<decltype(Recipe::transform), unchanged> &&
                                         (cuda::std::is_arithmetic_v<In> || is_one_of<In, __half, __nv_bfloat16>);

 public:
  KERF_DETAIL_DEVICE piece_windows(const Recipe& recipe, const line_pass& pass, tile_extent extent, int lines,
                                   shared_lines<In> in, shared_lines<Out> out, int totals)
      : recipe_(recipe),
        pass_(pass),
        extent_(extent),
        lines_(lines),
        in_(in),
        out_(out),
        totals_{totals, pass.totals_pitch, int{sizeof(accumulator)}} {}

  /// Collective, and a barrier on entry. Each later barrier separates writes from other threads' reads of them.
  KERF_DETAIL_DEVICE void reduce() {
    __syncthreads();
    if (pass_.shared == sharing::tiny_line) return reduce_tiny_lines();
    if (extent_.low > -pass_.before || extent_.high < filled_end()) {
      fill_borders();
      __syncthreads();
    }
    if (pass_.shared == sharing::all) {
      if (pass_.whole_pieces > 0) {
        post_totals();
        __syncthreads();
      }
      reduce_pieces<sizes::usual, sizes::usual>();
    } else if (pass_.shared == sharing::none) {
      reduce_pieces<sizes::least, 1>();
    } else if (sizes::half > 3 && pass_.shared == sharing::half) {
      reduce_pieces<sizes::usual, sizes::half>();
    } else {
      reduce_pieces<sizes::usual, 3>();
    }
  }

 private:
  /// Calls `f(line, i)` for each line and each i below `count`. `rank` is the thread's first task.
  template <class Function>
  KERF_DETAIL_DEVICE void for_each_task(int count, int rank, bool along_lines, Function f) const {
    const task_order& order = pass_.order;
    const small_divisor fast = along_lines ? small_divisor(larger(count, 1)) : order.lines;
    KERF_DETAIL_NO_UNROLL
    for (int task = rank; task < count * order.lines.value; task += Threads) {
      const int quotient = fast.quotient(task);
      const int rest = task - (quotient * fast.value);
      int line = along_lines ? quotient : rest;
      if constexpr (alignof(In) < 4) line = ((line << order.left_shift) & order.mask) | (line >> order.right_shift);
      if (line < lines_) f(line, along_lines ? rest : quotient);
    }
  }

  /// Calls `f(reader, line, i)` for `count` pieces of each line. Piece i reads `length` items from `start + i * Piece`.
  template <int Piece, class Function>
  KERF_DETAIL_DEVICE void for_each_piece(int count, int start, int length, Function f) {
    const auto run = [&](auto skips, int line, int i) {
      const int place = start + (i * Piece);
      f(piece_reader<Recipe, In, decltype(skips)::value>(recipe_, in_.walked_from(line, place), extent_.low - place,
                                                         extent_.high - place),
        line, i);
    };
    // The pieces that skip an item are dealt out on their own, so that no warp runs both kinds of code at once. They
    // go to the last threads, which have the fewest others.
    int inner = 0;
    int inner_count = count;
    if constexpr (!skips_by_zeros) {
      if (recipe_.border == border_rule::skip) {
        inner = smaller(divide_up(larger(extent_.low - start, 0), Piece), count);
        inner_count = larger(smaller((extent_.high - start - length + Piece) / Piece, count) - inner, 0);
        for_each_task(count - inner_count, static_cast<int>(threadIdx.x ^ (Threads - warp_size)), false,
                      [&](int line, int i) { run(cuda::std::true_type{}, line, i < inner ? i : i + inner_count); });
      }
    }
    for_each_task(inner_count, static_cast<int>(threadIdx.x), alignof(In) < 4 && pass_.order.along_lines,
                  [&](int line, int i) { run(cuda::std::false_type{}, line, inner + i); });
  }

  /// The last piece may reach past the last window. A user's functions must find real items there too.
  [[nodiscard]] KERF_DETAIL_DEVICE int filled_end() const {
    return skips_by_zeros ? extent_.outputs + pass_.after : extent_.end;
  }

  KERF_DETAIL_DEVICE void fill_borders() const {
    const int left = extent_.low + pass_.before;
    const int right = filled_end() - extent_.high;
    const int longest = extent_.high - extent_.low - 1;  // the distance between two items
    // `fill(outwards, count, first)` fills the places `first`, `first + fillers` and so on, up to `count` beyond an
    // end.
    const auto fill_each = [&](auto fill) {
      for_each_task(pass_.fillers, static_cast<int>(threadIdx.x), false, [&](int line, int i) {
        fill(shared_lines<In>{in_.from(line, extent_.low).origin, 0, -in_.step}, left, i + 1);
        fill(in_.from(line, extent_.high - 1), right, i + 1);
      });
    };
    if (recipe_.border != border_rule::mirror || longest == 0) {
      fill_each([&](shared_lines<In> outwards, int count, int first) {
        In item(outwards[0]);
        if constexpr (skips_by_zeros) {
          if (recipe_.border == border_rule::skip) item = sum::identity<In>();
        }
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.fillers) outwards[i] = item;
      });
    } else if (larger(left, right) <= longest) {
      fill_each([&](shared_lines<In> outwards, int count, int first) {
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.fillers) outwards[i] = outwards[-i];
      });
    } else {
      const small_divisor period(2 * longest);
      fill_each([&](shared_lines<In> outwards, int count, int first) {
        KERF_DETAIL_NO_UNROLL
        for (int i = first; i <= count; i += pass_.fillers) outwards[i] = outwards[-mirrored(i, period)];
      });
    }
  }

  /// A thread takes several lines at once, so it finds each place past a border once for all of them.
  KERF_DETAIL_DEVICE void reduce_tiny_lines() {
    constexpr int batch = sizeof(accumulator) <= 4 ? 8 : sizeof(accumulator) <= 16 ? 2 : 1;
    const int last = extent_.outputs - 1;
    const bool skips = recipe_.border == border_rule::skip;
    const small_divisor period(larger(2 * last, 1));
    const auto inside = [&](int place) {
      return recipe_.border == border_rule::mirror ? mirrored(larger(place, -place), period)
                                                   : larger(smaller(place, last), 0);
    };
    KERF_DETAIL_NO_UNROLL
    for (auto first = static_cast<int>(threadIdx.x); first < lines_; first += batch * Threads) {
      const auto item = [&](int i, int place) {
        const In raw(in_.from(smaller(first + (i * Threads), lines_ - 1), 0)[place]);
        return detail::as_item<accumulator>(recipe_.transform(raw));
      };
      KERF_DETAIL_NO_UNROLL
      for (int x = 0; x <= last; ++x) {
        const int low = skips ? larger(x - pass_.before, 0) : x - pass_.before;
        const int high = skips ? smaller(x + pass_.after, last) : x + pass_.after;
        items<accumulator, batch> windows;
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) windows[i] = item(i, inside(low));
        KERF_DETAIL_NO_UNROLL
        for (int place = low + 1; place <= high; ++place) {
          KERF_DETAIL_UNROLL
          for (int i = 0; i < batch; ++i)
            windows[i] = detail::apply(recipe_.op.on_items(), windows[i], item(i, inside(place)));
        }
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (first + (i * Threads) < lines_) out_.from(first + (i * Threads), 0)[x] = detail::convert<Out>(windows[i]);
        }
      }
    }
  }

  /// How far inside its end a line has what a mirror shows `distance` outside it.
  KERF_DETAIL_DEVICE static int mirrored(int distance, small_divisor period) {
    const int phase = distance - (period.quotient(distance) * period.value);
    return smaller(phase, period.value - phase);
  }

  /// Total i is that of the items which the windows of piece i + 1 start with.
  KERF_DETAIL_DEVICE void post_totals() {
    constexpr int piece = sizes::usual;
    for_each_piece<piece>(
        divide_up(extent_.outputs, piece) + pass_.whole_pieces - 1, piece - pass_.before, piece,
        [&](const auto& reader, int line, int i) { totals_.from(line, i)[0] = reader.template total<piece>(); });
  }

  template <int Piece, int Sharers>
  KERF_DETAIL_DEVICE void reduce_pieces() {
    const int overlap = pass_.before + pass_.after;
    for_each_piece<Piece>(
        divide_up(extent_.outputs, Piece), -pass_.before, overlap + Piece, [&](const auto& reader, int line, int i) {
          write(line, i * Piece,
                reader.template windows<Piece, Sharers>(overlap, totals_.from(line, i), pass_.whole_pieces));
        });
  }

  template <int Piece>
  KERF_DETAIL_DEVICE void write(int line, int place, const items<accumulator, Piece>& windows) const {
    const shared_lines<Out> to = out_.walked_from(line, place);
    const int room = extent_.outputs - place;
    if (room >= Piece) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Piece; ++i) to[i] = detail::convert<Out>(windows[i]);
      keep_memory_order();  // or the compiler joins the two branches, and tests each item
    } else {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Piece - 1; ++i) {
        if (i < room) to[i] = detail::convert<Out>(windows[i]);
      }
    }
  }

  Recipe recipe_;
  line_pass pass_;
  tile_extent extent_;
  int lines_;
  shared_lines<In> in_;
  shared_lines<Out> out_;
  shared_lines<accumulator> totals_;
};

}  // namespace kerf::detail
