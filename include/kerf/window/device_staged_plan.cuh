// The staged kernel's planner. It cuts an image into tiles that fit in shared memory together with their halo: the
// items around a tile that its windows reach.
#pragma once

#include <initializer_list>
#include <kerf/memory/layout.cuh>
#include <kerf/window/device_staged_pass.cuh>

namespace kerf::detail {

/// From sweeps on an H100, over floats and bytes in rows and in columns.
struct staged_tuning {
  /// The shared memory of a tile, before padding. Five blocks then fit on a multiprocessor.
  static constexpr int tile_bytes = 44 << 10;
  /// The input and output of a tile of rows, unless its windows are long.
  static constexpr int row_tile_bytes = 35 << 10;
  /// A small image gets this many tiles, so that each multiprocessor has some. But a tile may have this many outputs.
  static constexpr size_t least_tiles = 512;
  static constexpr size_t least_outputs = 2048;
  /// The largest halo of one line. The scanning kernel is faster beyond that.
  static constexpr int halo_bytes = 4000;
  /// The cost of a tile edge that cuts through contiguous memory, and so leaves sectors partly used.
  static constexpr int edge_bytes = 64;
  /// The chunks that a row must have before neighbouring lanes go along it.
  static constexpr int chunks_for_lanes = 12;
};

/// The tiles along one axis.
struct axis_tiling {
  size_t size;     // of the input
  size_t from;     // the item whose window is output 0
  size_t outputs;  // of all tiles
  staged_pass_plan pass;
  int halo_before = 0;  // the items that are staged before a tile's first output
  int halo_after = 0;   // and after its last
  int tile_size = 1;    // the outputs of a whole tile, a multiple of the chunk
  unsigned tiles = 1;

  /// An axis that no window goes along.
  explicit axis_tiling(size_t lines) : size(lines), from(0), outputs(lines) {}

  template <class Sizes>
  axis_tiling(Sizes /*sizes*/, size_t items, size_t first, size_t count, window_reach given, border_rule border)
      : size(items), from(first), outputs(count) {
    const window_reach reach = clamped_reach(given, size, border);
    pass.before = static_cast<int>(reach.before);
    pass.after = static_cast<int>(reach.after);
    pass.sharing = Sizes::choose(overlap(), outputs, size);
    if (is_tiny()) {
      tile_size = pass.chunk = larger(static_cast<int>(size), 1);
      return;
    }
    pass.chunk = pass.sharing == window_sharing::none ? Sizes::least : Sizes::usual;
    // Making the totals reads each item once more, so a single total in a common part would gain nothing.
    const int whole_chunks = ((overlap() + 1) / Sizes::usual) - 1;
    if (pass.sharing == window_sharing::all && whole_chunks >= 2) pass.whole_chunks = whole_chunks;
    // Past one end, a mirror reads the items on the other side of the output. So the halo must be symmetric.
    halo_before = border == border_rule::mirror ? static_cast<int>(reach.furthest()) : pass.before;
    halo_after = border == border_rule::mirror ? halo_before : pass.after;
    tile_size = pass.chunk;
  }

  /// The items that two neighbouring windows have in common.
  [[nodiscard]] int overlap() const { return pass.before + pass.after; }

  [[nodiscard]] int halo() const { return halo_before + halo_after; }

  /// The size of a tile that has `count` outputs, or all if those are fewer.
  [[nodiscard]] int in_whole_chunks(size_t count) const {
    return larger(divide_up(static_cast<int>(smaller(count, outputs)), pass.chunk), 1) * pass.chunk;
  }

  [[nodiscard]] bool is_tiny() const { return pass.sharing == window_sharing::tiny_line; }

  /// The length of a whole tile's input, and that of its output.
  [[nodiscard]] int staged() const { return halo_before + tile_size + halo_after; }
  [[nodiscard]] int written() const { return static_cast<int>(smaller<size_t>(as_index(tile_size), outputs)); }

  /// Also sets the number of tiles, and the sizes of the first and the last.
  void set_tile_size(int outputs_of_tile) {
    tile_size = outputs_of_tile;
    tiles = saturated_count(divide_up<size_t>(outputs, as_index(tile_size)));
    const size_t before_last = size_t{tiles - 1} * as_index(tile_size);
    last_outputs_ = static_cast<int>(outputs - before_last);
    last_items_ = static_cast<int>(smaller<size_t>(size - from - before_last, as_index(tile_size + halo_after)));
    first_halo_ = static_cast<int>(smaller<size_t>(from, as_index(halo_before)));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE size_t first_output(unsigned tile) const {
    return size_t{tile} * as_index(tile_size);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE staged_extent extent(unsigned tile) const {
    // No halo spans 4,096 tiles. Stopping there keeps the product within an int.
    const auto items_in = [&](unsigned count) { return static_cast<int>(smaller(count, 1U << 12)) * tile_size; };
    const int count = tile + 1 == tiles ? last_outputs_ : tile_size;
    return {count, -smaller(first_halo_ + items_in(tile), halo_before),
            smaller(items_in(tiles - 1 - tile) + last_items_, tile_size + halo_after),
            smaller(count + pass.chunk - 1, tile_size) + pass.after};
  }

 private:
  int first_halo_ = 0;  // the items that the first tile stages before its first output
  int last_outputs_ = 0;
  int last_items_ = 0;  // that the last tile stages from its first output on
};

/// All that the kernel needs to know of its tiles.
struct staged_plan {
  axis_tiling x;
  axis_tiling y;
  transfer_plan in;
  transfer_plan out;
  int row_results_pitch;  // in bytes; for a box, these are the results of the pass along the rows
  unsigned row_results_bytes;
  unsigned totals_bytes;  // for the chunk totals of either pass

  /// A block's shared memory. A box's input is no longer needed after the first pass, so its output uses those bytes.
  template <bool Box>
  [[nodiscard]] __host__ __device__ auto layout() const {
    const auto input = kerf::array<byte, vector_bytes>(static_cast<unsigned>(in.bytes));
    const auto output = kerf::array<byte, vector_bytes>(static_cast<unsigned>(out.bytes));
    const auto totals = kerf::array<byte, vector_bytes>(totals_bytes);
    if constexpr (Box) {
      return kerf::layout(kerf::overlay(input, output), kerf::array<byte, vector_bytes>(row_results_bytes), totals);
    } else {
      return kerf::layout(input, output, totals);
    }
  }
};

/// Plans the tiles for windows along the rows, and with `Box` also down the columns. It uses only the images' sizes and
/// strides.
template <class In, class A, class Out, bool Box>
class staged_planner {
 public:
  using sizes_x = window_chunk_sizes<In, A>;
  using sizes_y = window_chunk_sizes<A, A>;

  static constexpr int threads = Box ? 256 : 128;

  /// Whether these types can be staged at all.
  static constexpr bool takes_types = is_copied_as_bytes<In> && is_copied_as_bytes<Out> &&
                                      larger(larger(sizeof(In), sizeof(A)), sizeof(Out)) <= 64 &&
                                      larger(larger(alignof(In), alignof(A)), alignof(Out)) <= vector_bytes;

  staged_planner(plane<const In> in, plane<Out> out, size_t from, window_reach along, window_reach down,
                 border_rule border)
      : in_(in),
        out_(out),
        x_(sizes_x{}, in.cols, from, out.cols, along, border),
        y_(Box ? axis_tiling(sizes_y{}, in.rows, 0, in.rows, down, border) : axis_tiling(in.rows)) {}

  /// Whether the windows are short enough. That must not depend on the strides, since it decides how floats are
  /// rounded.
  [[nodiscard]] bool applies() const {
    constexpr int widest = larger(larger(sizeof(In), sizeof(A)), sizeof(Out));
    const int longest = larger(larger(x_.halo(), x_.overlap()), larger(y_.halo(), y_.overlap()));
    if (longest > staged_tuning::halo_bytes / widest) return false;
    if constexpr (!Box) return true;
    // In each direction, a tile must be at least as long as its halo.
    const auto least_size = [](const axis_tiling& axis) {
      return axis.in_whole_chunks(as_index(larger(axis.halo(), 2 * axis.pass.chunk)));
    };
    return bytes_for(least_size(x_), least_size(y_), false, false) <= staged_tuning::tile_bytes;
  }

  [[nodiscard]] staged_plan plan() {
    grow();
    even_out(x_);
    if constexpr (Box) even_out(y_);
    x_.set_tile_size(x_.tile_size);
    y_.set_tile_size(y_.tile_size);
    const auto rows = static_cast<int>(smaller<size_t>(as_index(y_.staged()), y_.size));
    // No padding avoids bank conflicts between rows of narrow items at odd addresses, so lanes go along one row.
    // On an H100, radius 8 along rows of 1,921 bytes is 1.7 times as fast that way.
    const bool along_lines = !Box && alignof(In) < 4 && !detail::runs_down(in_) && !detail::runs_down(out_) &&
                             in_.row_stride * sizeof(In) % vector_bytes != 0 &&
                             x_.tile_size >= staged_tuning::chunks_for_lanes * x_.pass.chunk;
    const transfer_plan in(in_, {x_.staged(), rows, x_.is_tiny(), y_.tiles == 1, along_lines, along_lines}, threads);
    const transfer_plan out(
        out_, {x_.written(), y_.written(), x_.tiles == 1, y_.tiles == 1, Box || along_lines, along_lines}, threads);
    set_lines(x_, rows);
    if constexpr (Box) set_lines(y_, x_.written());
    x_.pass.along_lines = along_lines;

    const int pitch = detail::spread_pitch<A>(x_.written(), y_.staged());
    return {x_,
            y_,
            in,
            out,
            pitch,
            static_cast<unsigned>(Box ? pitch * y_.staged() : 0),
            static_cast<unsigned>(larger(totals_bytes(x_), totals_bytes(y_)))};
  }

 private:
  /// An estimate of the shared memory that a tile takes. Padding may add a little.
  [[nodiscard]] int bytes_for(int width, int height, bool in_column_major, bool out_column_major) const {
    const auto rectangle = [](int cols, int rows, bool down, int item) {
      constexpr int padding = 4;
      return (cols * rows * item) + ((down ? cols : rows) * larger(padding, item));
    };
    const int cols = width + x_.halo();
    const int rows = height + y_.halo();
    const int input = rectangle(cols, rows, in_column_major, sizeof(In));
    const int output = rectangle(width, height, out_column_major, sizeof(Out));
    const int totals =
        x_.pass.whole_chunks + y_.pass.whole_chunks > 0 ? cols * rows * int{sizeof(A)} / sizes_x::usual : 0;
    return totals + (Box ? larger(input, output) + rectangle(width, rows, false, sizeof(A)) : input + output);
  }

  /// Whether a tile of the present size is allowed.
  [[nodiscard]] bool fits() const {
    const int row_tile = larger(staged_tuning::row_tile_bytes / int{sizeof(In) + sizeof(Out)}, 4 * x_.overlap());
    const int outputs = x_.tile_size * y_.tile_size;
    return as_index(outputs) <=
               larger(out_.size() / staged_tuning::least_tiles, size_t{staged_tuning::least_outputs}) &&
           (Box || outputs <= row_tile) &&
           bytes_for(x_.tile_size, y_.tile_size, detail::runs_down(in_), detail::runs_down(out_)) <=
               staged_tuning::tile_bytes;
  }

  /// Makes the tile longer along one axis, by its size over `fraction`, and says whether it could. A number of lines
  /// doubles instead, because a power of two of them avoids bank conflicts.
  bool lengthen(axis_tiling& axis, int fraction) {
    const int chunk = axis.pass.chunk;
    const int last = axis.tile_size;
    if (as_index(last) >= axis.outputs) return false;
    const int wanted = chunk == 1 ? 2 * last : last + larger(last / fraction, 1);
    axis.tile_size = axis.in_whole_chunks(as_index(wanted));
    if (fits()) return true;
    axis.tile_size = last;
    return false;
  }

  /// Grows the tile while it fits, each time along the axis where its edges cost most for each output.
  void grow() {
    constexpr int cut_items = larger(staged_tuning::edge_bytes / int{smaller(sizeof(In), sizeof(Out))}, 1);
    const bool rows_along_memory = !detail::runs_down(in_) || !detail::runs_down(out_);
    const bool columns_along_memory = detail::runs_down(in_) || detail::runs_down(out_);
    const int waste_x = x_.halo() + (rows_along_memory ? cut_items : 0);
    const int waste_y = y_.halo() + (columns_along_memory ? cut_items : 0);
    // Large steps come first, since the host's time counts beside a small call.
    for (const int fraction : {1, 16}) {
      for (bool grew = true; grew;) {
        const bool widens = waste_x * y_.tile_size >= waste_y * x_.tile_size;
        grew = lengthen(widens ? x_ : y_, fraction) || lengthen(widens ? y_ : x_, fraction);
      }
    }
  }

  /// Keeps the number of tiles, and shares the outputs evenly among them.
  static void even_out(axis_tiling& axis) {
    const size_t tiles = divide_up<size_t>(axis.outputs, as_index(axis.tile_size));
    axis.tile_size = axis.in_whole_chunks(divide_up(axis.outputs, tiles));
  }

  static void set_lines(axis_tiling& axis, int lines) {
    staged_pass_plan& pass = axis.pass;
    pass.lines = small_divisor(lines);
    pass.border_threads = larger(threads / lines, 1);
    if (pass.whole_chunks > 0)
      pass.totals_pitch = detail::spread_pitch<A>((axis.tile_size / pass.chunk) + pass.whole_chunks, lines);
  }

  static int totals_bytes(const axis_tiling& axis) { return axis.pass.totals_pitch * axis.pass.lines.value; }

  plane<const In> in_;
  plane<Out> out_;
  axis_tiling x_;
  axis_tiling y_;
};

}  // namespace kerf::detail
