// How an image is cut into tiles that are staged in shared memory, with all that their windows reach.
#pragma once

#include <kerf/window/device_pieces.cuh>

namespace kerf::detail {

/// From sweeps on an H100, over floats and bytes in rows and in columns.
struct staged_tuning {
  /// The shared memory of a tile, before padding. Five blocks then fit on a multiprocessor.
  static constexpr int tile_bytes = 44 << 10;
  /// The input and output of a tile of rows, unless its windows are long.
  static constexpr int row_tile_bytes = 35 << 10;
  /// The most that a line may stage around its outputs. The scanning kernel is faster beyond that.
  static constexpr int halo_bytes = 4000;
  /// What a cut across memory costs. It leaves sectors partly used.
  static constexpr int cut_bytes = 64;
  /// The pieces that a row must have for neighbouring lanes to go along it.
  static constexpr int pieces_for_lanes = 12;
};

/// The tiles along one axis.
struct axis_tiling {
  size_t size;     // of the input
  size_t from;     // the item whose window is output 0
  size_t outputs;  // of all tiles
  line_pass pass;
  int lead = 0;   // the places that are staged before a tile's first output
  int trail = 0;  // and after its last
  int span = 1;   // the outputs of a whole tile, which are whole pieces
  unsigned tiles = 1;

  /// An axis that no window goes along.
  explicit axis_tiling(size_t lines) : size(lines), from(0), outputs(lines) {}

  template <class Sizes>
  axis_tiling(Sizes /*sizes*/, size_t items, size_t first, size_t count, window_reach given, border_rule border)
      : size(items), from(first), outputs(count) {
    const window_reach reach = useful_reach(given, size, border);
    pass.before = static_cast<int>(reach.before);
    pass.after = static_cast<int>(reach.after);
    pass.shared = Sizes::choose(overlap(), outputs, size);
    if (is_tiny()) {
      span = pass.piece = larger(static_cast<int>(size), 1);
      return;
    }
    pass.piece = pass.shared == sharing::none ? Sizes::least : Sizes::usual;
    // Posting the totals reads each item once more, so one total in a core would gain nothing.
    const int whole_pieces = ((overlap() + 1) / Sizes::usual) - 1;
    if (pass.shared == sharing::all && whole_pieces >= 2) pass.whole_pieces = whole_pieces;
    // What a mirror shows on one side lies on the other.
    lead = border == border_rule::mirror ? static_cast<int>(reach.furthest()) : pass.before;
    trail = border == border_rule::mirror ? lead : pass.after;
    span = pass.piece;
  }

  /// The items that two neighbouring windows have in common.
  [[nodiscard]] int overlap() const { return pass.before + pass.after; }

  [[nodiscard]] bool is_tiny() const { return pass.shared == sharing::tiny_line; }

  /// The places of a whole tile's input, and those of its output.
  [[nodiscard]] int staged() const { return lead + span + trail; }
  [[nodiscard]] int written() const { return static_cast<int>(smaller<size_t>(as_index(span), outputs)); }

  /// Sets the span, and what follows from it.
  void cut(int outputs_of_tile) {
    span = outputs_of_tile;
    tiles = saturated_count(divide_up<size_t>(outputs, as_index(span)));
    const size_t before_last = size_t{tiles - 1} * as_index(span);
    last_outputs_ = static_cast<int>(outputs - before_last);
    last_items_ = static_cast<int>(smaller<size_t>(size - from - before_last, as_index(span + trail)));
    first_lead_ = static_cast<int>(smaller<size_t>(from, as_index(lead)));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE size_t first_output(unsigned tile) const { return size_t{tile} * as_index(span); }

  [[nodiscard]] KERF_DETAIL_DEVICE tile_extent extent(unsigned tile) const {
    // No window reaches over this many tiles, and their places fit an int.
    const auto places_of = [&](unsigned count) { return static_cast<int>(smaller(count, 1U << 12)) * span; };
    const int count = tile + 1 == tiles ? last_outputs_ : span;
    return {count, -smaller(first_lead_ + places_of(tile), lead),
            smaller(places_of(tiles - 1 - tile) + last_items_, span + trail),
            smaller(count + pass.piece - 1, span) + pass.after};
  }

 private:
  int first_lead_ = 0;  // the items that the first tile stages before its first output
  int last_outputs_ = 0;
  int last_items_ = 0;  // that the last tile stages from its first output on
};

/// All that a kernel needs to know of its tiles.
struct staged_plan {
  axis_tiling x;
  axis_tiling y;
  transfer_plan in;
  transfer_plan out;
  int between_pitch;  // of the rows' results in a box
  int second_offset;  // of those, or else of the output; the output of a box takes the input's place
  int totals_offset;
  int bytes;
};

/// Plans the tiles for windows along the rows, and with `Box` also down the columns.
template <class In, class A, class Out, bool Box>
class tile_planner {
 public:
  using sizes_x = piece_sizes<In, A>;
  using sizes_y = piece_sizes<A, A>;

  static constexpr int threads = Box ? 256 : 128;

  /// Whether these types can be staged at all.
  static constexpr bool takes_types = is_copied_as_bytes<In> && is_copied_as_bytes<Out> &&
                                      larger(larger(sizeof(In), sizeof(A)), sizeof(Out)) <= 64 &&
                                      larger(larger(alignof(In), alignof(A)), alignof(Out)) <= vector_bytes;

  tile_planner(plane<const In> in, plane<Out> out, size_t from, window_reach along, window_reach down,
               border_rule border)
      : in_(in),
        out_(out),
        x_(sizes_x{}, in.cols, from, out.cols, along, border),
        y_(Box ? axis_tiling(sizes_y{}, in.rows, 0, in.rows, down, border) : axis_tiling(in.rows)) {}

  /// Whether the windows are short enough. The strides have no say in that, since it decides how floats are rounded.
  [[nodiscard]] bool suits() const {
    constexpr int widest = larger(larger(sizeof(In), sizeof(A)), sizeof(Out));
    const auto halo = [](const axis_tiling& axis) { return larger(axis.lead + axis.trail, axis.overlap()); };
    if (larger(halo(x_), halo(y_)) > staged_tuning::halo_bytes / widest) return false;
    if constexpr (!Box) return true;
    // A tile must have as many outputs as it has places around them, in each direction.
    const auto least_span = [](const axis_tiling& axis) {
      const auto wanted = static_cast<int>(
          smaller<size_t>(as_index(larger(axis.lead + axis.trail, 2 * axis.pass.piece)), axis.outputs));
      return larger(divide_up(wanted, axis.pass.piece), 1) * axis.pass.piece;
    };
    return bytes_for(least_span(x_), least_span(y_), false, false) <= staged_tuning::tile_bytes;
  }

  [[nodiscard]] staged_plan plan() {
    grow();
    even_out(x_);
    if constexpr (Box) even_out(y_);
    x_.cut(x_.span);
    y_.cut(y_.span);
    const auto rows = static_cast<int>(smaller<size_t>(as_index(y_.staged()), y_.size));
    // Rows of narrow items at odd addresses cannot be made to start in different banks.
    const bool along_lines = !Box && alignof(In) < 4 && !detail::runs_down(in_) && !detail::runs_down(out_) &&
                             in_.row_stride * sizeof(In) % vector_bytes != 0 &&
                             x_.span >= staged_tuning::pieces_for_lanes * x_.pass.piece;
    const transfer_plan in(in_, {x_.staged(), rows, x_.is_tiny(), y_.tiles == 1, along_lines, along_lines}, threads);
    const transfer_plan out(
        out_, {x_.written(), y_.written(), x_.tiles == 1, y_.tiles == 1, Box || along_lines, along_lines}, threads);
    set_lines(x_, rows);
    if constexpr (Box) set_lines(y_, x_.written());
    x_.pass.order.along_lines = along_lines;
    if (!along_lines && !in.down) interleave(x_.pass.order, in.pitch);

    const int pitch = detail::spread_pitch<A>(x_.written(), y_.staged());
    const int second = Box ? larger(in.bytes, out.bytes) : in.bytes;
    const int totals = second + (Box ? round_up(pitch * y_.staged(), vector_bytes) : out.bytes);
    return {x_, y_, in, out, pitch, second, totals, totals + larger(totals_bytes(x_), totals_bytes(y_))};
  }

 private:
  /// Nearly the shared memory that a tile takes: padding may add a little.
  [[nodiscard]] int bytes_for(int width, int height, bool in_down, bool out_down) const {
    const auto rectangle = [](int cols, int rows, bool down, int item) {
      constexpr int padding = 4;
      return (cols * rows * item) + ((down ? cols : rows) * larger(padding, item));
    };
    const int cols = x_.lead + width + x_.trail;
    const int rows = y_.lead + height + y_.trail;
    const int input = rectangle(cols, rows, in_down, sizeof(In));
    const int output = rectangle(width, height, out_down, sizeof(Out));
    const int totals =
        x_.pass.whole_pieces + y_.pass.whole_pieces > 0 ? cols * rows * int{sizeof(A)} / sizes_x::usual : 0;
    return totals + (Box ? larger(input, output) + rectangle(width, rows, false, sizeof(A)) : input + output);
  }

  /// The search for the span of one axis. It doubles, and then tries ever smaller steps.
  struct growth {
    int& span;
    int piece;
    int most;
    int waste;  // what the edge of a tile costs, in places
    int step = 1;
    bool doubles = true;

    growth(axis_tiling& axis, bool along_memory)
        : span(axis.span),
          piece(axis.pass.piece),
          most(divide_up(static_cast<int>(smaller<size_t>(axis.outputs, 1 << 16)), piece) * piece),
          waste(axis.lead + axis.trail +
                (along_memory ? larger(staged_tuning::cut_bytes / int{smaller(sizeof(In), sizeof(Out))}, 1) : 0)) {}

    [[nodiscard]] bool is_over() const { return step == 0 || span == most; }
  };

  /// Grows the tile while it fits, each time along the axis where its edges cost most.
  void grow() {
    const bool in_down = detail::runs_down(in_);
    const bool out_down = detail::runs_down(out_);
    // A small image gets small tiles, so that it still has some for each multiprocessor.
    const int most_outputs = static_cast<int>(smaller<size_t>(
        larger<size_t>(out_.size() / 512, 1024),
        as_index(Box ? 1 << 20
                     : larger(staged_tuning::row_tile_bytes / int{sizeof(In) + sizeof(Out)}, 4 * x_.overlap()))));
    growth wide(x_, !in_down || !out_down);
    growth tall(y_, in_down || out_down);
    while (!wide.is_over() || !tall.is_over()) {
      const bool widens = tall.is_over() || (!wide.is_over() && wide.waste * tall.span >= tall.waste * wide.span);
      growth& axis = widens ? wide : tall;
      const int last = axis.span;
      axis.span = smaller(last + (axis.step * axis.piece), axis.most);
      if (x_.span * y_.span > most_outputs ||
          bytes_for(x_.span, y_.span, in_down, out_down) > staged_tuning::tile_bytes) {
        axis.span = last;
        axis.doubles = false;
        // Lines stay a power of two, for the sake of the banks.
        if (axis.piece == 1) axis.step = 0;
      }
      axis.step = axis.doubles ? 2 * axis.step : axis.step / 2;
    }
  }

  /// Shares the outputs evenly among as many tiles.
  static void even_out(axis_tiling& axis) {
    const size_t tiles = divide_up<size_t>(axis.outputs, as_index(axis.span));
    axis.span = divide_up(static_cast<int>(divide_up(axis.outputs, tiles)), axis.pass.piece) * axis.pass.piece;
  }

  static void set_lines(axis_tiling& axis, int lines) {
    line_pass& pass = axis.pass;
    pass.order.lines = small_divisor(lines);
    pass.fillers = larger(threads / lines, 1);
    if (pass.whole_pieces > 0)
      pass.totals_pitch = detail::spread_pitch<A>((axis.span / pass.piece) + pass.whole_pieces, lines);
  }

  /// Gives neighbouring lanes every second or fourth line, where those are a whole number of words apart.
  static void interleave(task_order& order, int pitch) {
    const int lines = order.lines.value;
    if (pitch % 4 == 0 || lines <= warp_size || !is_power_of_two(as_index(lines))) return;
    order.left_shift = pitch % 2 == 0 ? 1 : 2;
    order.right_shift = bit_length(as_index(lines)) - 1 - order.left_shift;
    order.mask = lines - 1;
  }

  static int totals_bytes(const axis_tiling& axis) { return axis.pass.totals_pitch * axis.pass.order.lines.value; }

  plane<const In> in_;
  plane<Out> out_;
  axis_tiling x_;
  axis_tiling y_;
};

}  // namespace kerf::detail
