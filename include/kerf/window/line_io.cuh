// How the scanning algorithm reads and writes its lines, which have borders and may have any stride.
//
// A thread scans neighbouring items, in blocked order. A warp loads and stores them in striped order, which is
// coalesced even at a border, and exchanges them through shared memory. kerf::load and store know no borders or
// strides, and on an H200 they made sums of contiguous floats 8 to 35% slower here.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/group/groups.cuh>
#include <kerf/window/reduction.cuh>

namespace kerf::detail {

/// The part of a line that the windows of one tile read, with its borders. It is short enough for 32-bit positions.
/// They count from the tile's first item, and may lie past either end of the line.
template <class T>
class bordered_line {
 public:
  /// For the tile that starts at item `first` of the first row.
  KERF_DETAIL_DEVICE bordered_line(plane<const T> lines, size_t first, int radius, border_rule border)
      : stride_(lines.col_stride),
        first_(static_cast<int>(smaller(first, static_cast<size_t>(radius)))),
        border_(border) {
    const size_t origin = first - static_cast<size_t>(first_);
    data_ = &lines(0, origin);
    size_ = static_cast<int>(smaller<size_t>(lines.cols - origin, longest));
  }

  /// The same part of the line that lies `offset` elements further on.
  [[nodiscard]] KERF_DETAIL_DEVICE bordered_line moved_by(size_t offset) const {
    bordered_line other = *this;
    other.data_ += offset;
    return other;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE size_t stride() const { return stride_; }

  /// Whether all `count` items from `position` on are inside the line.
  [[nodiscard]] KERF_DETAIL_DEVICE bool contains(int position, int count) const {
    return first_ + position >= 0 && first_ + position + count <= size_;
  }

  /// The items at `position`, `position + step` and so on, which must be inside the line. `stride` equals stride(); a
  /// caller passes a constant where it can.
  template <int Count>
  [[nodiscard]] KERF_DETAIL_DEVICE items<T, Count> read_inside(int position, int step, size_t stride) const {
    const T* address = data_ + (static_cast<size_t>(first_ + position) * stride);
    items<T, Count> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i, address += static_cast<size_t>(step) * stride) values[i] = *address;
    return values;
  }

  /// The same for any positions. In place of a skipped item it reads the nearest one, so that a user's functions see
  /// only real items.
  template <int Count>
  [[nodiscard]] KERF_DETAIL_DEVICE items<T, Count> read(int position, int step) const {
    int indices[Count];
    if (border_ == border_rule::mirror && size_ > 1) {
      const int period = 2 * (size_ - 1);
      const int advance = step % period;
      int phase = (first_ + position) % period;
      if (phase < 0) phase += period;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) {
        indices[i] = smaller(phase, period - phase);
        phase += phase + advance < period ? advance : advance - period;
      }
    } else {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) indices[i] = larger(smaller(first_ + position + (i * step), size_ - 1), 0);
    }
    items<T, Count> values;
    // Hide the indices, or the compiler makes all their addresses before the first load, and spills some.
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = data_[kept_in_register(detail::as_index(indices[i])) * stride_];
    return values;
  }

  /// Bit i says whether the item at `position + i` is skipped.
  template <int Count>
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned skipped(int position) const {
    if (border_ != border_rule::skip) return 0;
    const auto bits_below = [](int bit) { return (1U << larger(smaller(bit, Count), 0)) - 1; };
    return bits_below(-first_ - position) | (bits_below(Count) & ~bits_below(size_ - first_ - position));
  }

 private:
  /// Longer than any tile with its halo, and short enough for a mirror's period to fit an int.
  static constexpr int longest = 1 << 29;

  const T* data_;
  size_t stride_;
  int size_;
  int first_;
  border_rule border_;
};

/// Where a thread is in a group that reduces `Lines` lines at once. Each line is cut into *warp tiles*. A warp tile
/// belongs to `Lanes` neighbouring lanes, which hold `Items` accumulators each. There are three shapes:
///
///   Lanes  Lines
///   32     1       a warp has a part of one row
///   32     4, 8    the same, and the warps of neighbouring rows load and store for each other
///   1      32, 1   a thread works alone: on one of a warp's columns, or in a group of less than a warp
template <class A, int Items, int Lanes, int Lines>
struct window_thread {
  using accumulator = A;
  static constexpr int items = Items;
  static constexpr int lanes = Lanes;
  static constexpr int lines = Lines;
  static constexpr int warp_tile_size = Lanes * Items;

  /// The threads that have the same warp tile in all lines.
  static constexpr int threads = Lanes * Lines;

  /// Whether the warps of several rows share their loads and stores.
  static constexpr bool interleaves = Lanes > 1 && Lines > 1;

  /// The shared memory in which one warp exchanges items. Those of neighbouring rows start in different banks.
  static constexpr size_t buffer_bytes =
      Lanes == 1 ? 0
                 : (interleaves ? round_up<size_t>(warp_tile_size * sizeof(A), line_bytes) + (line_bytes / Lines)
                                : warp_tile_size * sizeof(A));

  int warp_tile;
  unsigned rank;  // among the `threads` of that warp tile

  KERF_DETAIL_DEVICE static window_thread at(int rank_in_group) {
    int tile = static_cast<int>(as_index(rank_in_group) / threads);
    // The lanes agree anyway. The shuffle shows that to the compiler, which then needs fewer registers.
    if constexpr (threads > 1) tile = __shfl_sync(all_lanes, tile, 0);
    return {tile, as_index(rank_in_group) % threads};
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int line() const { return static_cast<int>(rank / Lanes); }
  [[nodiscard]] KERF_DETAIL_DEVICE int lane() const { return static_cast<int>(rank % Lanes); }

  /// The thread whose items this one loads or stores. In a column-major image, neighbouring lanes then take
  /// neighbouring rows, and not 32 different cache lines.
  [[nodiscard]] KERF_DETAIL_DEVICE window_thread served([[maybe_unused]] bool column_major) const {
    if constexpr (interleaves) {
      // Hide the rank, or the compiler keeps all that follows from it in registers.
      const unsigned own = kept_in_register(rank) % threads;
      return {warp_tile, column_major ? (own % Lines * Lanes) + (own / Lines) : own};
    } else {
      return *this;
    }
  }

  /// The group of the threads that exchange items with this one.
  [[nodiscard]] KERF_DETAIL_DEVICE cuda::std::conditional_t<interleaves, some_warps<Lines>, one_warp> exchange_group()
      const {
    if constexpr (interleaves) {
      return kerf::warps<Lines>(warp_tile * Lines, 1 + warp_tile);
    } else {
      return this_warp();
    }
  }
};

/// Where a tile lies in the rows of two images. It starts at item `first` of `out`, whose item 0 is the window of item
/// `from` of `in`. Its lines are the first rows of both.
template <class In, class Out>
struct tile_of_lines {
  plane<const In> in;
  plane<Out> out;
  size_t from;
  size_t first;
};

/// One thread's loads and stores in a tile. `Thread` is a window_thread. Positions count from the tile's first output,
/// and are those of a whole warp tile.
template <class Thread, class In, class Out>
class line_io {
  using accumulator = typename Thread::accumulator;
  static constexpr int count = Thread::items;
  static constexpr int lanes = Thread::lanes;

 public:
  using thread = Thread;
  static constexpr size_t buffer_bytes = Thread::buffer_bytes;

  /// `buffers` has `buffer_bytes` for each warp. A thread whose line does not exist must still take part in barriers
  /// and shuffles. So it reads the last line, and writes nothing.
  KERF_DETAIL_DEVICE line_io(Thread own, span<byte> buffers, const tile_of_lines<In, Out>& tile, int radius,
                             border_rule border)
      : own_(own),
        buffers_(buffers.data()),
        in_(tile.in.from(0, tile.from + tile.first)),
        out_(tile.out.from(0, tile.first)),
        first_line_(tile.in, tile.from + tile.first, radius, border) {}

  /// Starts to load a warp tile. `to_blocked` waits for it.
  [[nodiscard]] KERF_DETAIL_DEVICE items<In, count> load(int position) const {
    const Thread served = loaded_for();
    const bordered_line<In> in = first_line_.moved_by(row_in(in_, served) * in_.row_stride);
    const int first = position + served.lane();
    if (in.contains(position, Thread::warp_tile_size) && is_fast(in.stride())) {
      return in.template read_inside<count>(first, lanes, fast_stride(in.stride()));
    }
    return in.template read<count>(first, lanes);
  }

  /// This thread's own items of what `load` gave, as accumulators. Collective in the exchange group.
  template <class Reduction>
  KERF_DETAIL_DEVICE items<accumulator, count> to_blocked(items<In, count> loaded, Reduction& reduction) const {
    if constexpr (exchanges_as<In>) exchange<true>(loaded);
    items<accumulator, count> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) values[i] = reduction.accumulator_for(loaded[i]);
    if constexpr (!exchanges_as<In>) exchange<true>(values);
    return values;
  }

  /// Bit i says whether the border skips this thread's own item i.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned skipped(int position) const {
    return first_line_.template skipped<count>(position + (own_.lane() * count));
  }

  /// Stores those of a warp tile's `windows` that lie before position `end`. Collective in the exchange group.
  KERF_DETAIL_DEVICE void store(int position, int end, items<accumulator, count> windows) const {
    if constexpr (!exchanges_as<Out>) exchange<false>(windows);
    auto values = converted(windows);
    if constexpr (exchanges_as<Out>) exchange<false>(values);

    const Thread served = stored_for();
    const int first = position + served.lane();
    const size_t row = row_in(out_, served);
    const int room = row == detail::as_index(served.line()) ? end - first : 0;
    const auto store_with = [&](size_t stride) {
      Out* address = &out_(row, 0) + (static_cast<size_t>(first) * stride);
      KERF_DETAIL_UNROLL
      for (int i = 0; i < count; ++i, address += lanes * stride) {
        if (i * lanes < room) *address = values[i];
      }
    };
    if (is_fast(out_.col_stride)) {
      store_with(fast_stride(out_.col_stride));
    } else {
      store_with(out_.col_stride);
    }
  }

 protected:
  [[nodiscard]] KERF_DETAIL_DEVICE Thread own() const { return own_; }
  [[nodiscard]] KERF_DETAIL_DEVICE byte* buffers() const { return buffers_; }
  [[nodiscard]] KERF_DETAIL_DEVICE const bordered_line<In>& first_line() const { return first_line_; }

  /// The images from position 0 on.
  [[nodiscard]] KERF_DETAIL_DEVICE const plane<const In>& input() const { return in_; }
  [[nodiscard]] KERF_DETAIL_DEVICE const plane<Out>& output() const { return out_; }

  KERF_DETAIL_DEVICE static items<Out, count> converted(const items<accumulator, count>& windows) {
    items<Out, count> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) values[i] = detail::convert<Out>(windows[i]);
    return values;
  }

 private:
  /// Whether lanes exchange items as `T`, which moves fewer bytes than as accumulators.
  template <class T>
  static constexpr bool exchanges_as =
      sizeof(T) < sizeof(accumulator) && sizeof(accumulator) % sizeof(T) == 0 && alignof(T) <= vector_bytes;

  /// Along a single row, the fast loads and stores are those of stride 1, whose offsets are constants.
  static constexpr bool favours_stride_one = lanes > 1 && !Thread::interleaves;

  KERF_DETAIL_DEVICE static bool is_fast(size_t stride) { return !favours_stride_one || stride == 1; }

  KERF_DETAIL_DEVICE static size_t fast_stride(size_t stride) {
    if constexpr (favours_stride_one) return 1;
    if constexpr (lanes == 1) return stride;
    // Hide the value, or the compiler keeps each multiple of it in registers of its own.
    return (size_t{kept_in_register(static_cast<unsigned>(stride >> 32))} << 32) |
           kept_in_register(static_cast<unsigned>(stride));
  }

  /// The row of a thread's line, or else the last row.
  template <class T>
  KERF_DETAIL_DEVICE static size_t row_in(const plane<T>& lines, Thread whose) {
    return Thread::lines == 1 ? 0 : smaller<size_t>(detail::as_index(whose.line()), lines.rows - 1);
  }

  /// The thread for which this one loads, and that for which it stores.
  [[nodiscard]] KERF_DETAIL_DEVICE Thread loaded_for() const { return own_.served(detail::is_column_major(in_)); }
  [[nodiscard]] KERF_DETAIL_DEVICE Thread stored_for() const { return own_.served(detail::is_column_major(out_)); }

  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE T* buffer_of(Thread whose) const {
    return reinterpret_cast<T*>(
        buffers_ + (detail::as_index((whose.warp_tile * Thread::lines) + whose.line()) * unsigned{buffer_bytes}));
  }

  /// Exchanges a warp tile's items from striped to blocked order, or back.
  template <bool ToBlocked, class T>
  KERF_DETAIL_DEVICE void exchange([[maybe_unused]] items<T, count>& values) const {
    if constexpr (lanes != 1) {
      const Thread served = ToBlocked ? loaded_for() : stored_for();
      T* const striped = buffer_of<T>(served) + served.lane();
      T* const blocked = buffer_of<T>(own_) + (own_.lane() * count);
      const auto group = own_.exchange_group();
      group.sync();  // the others may still be reading the last exchange
      if constexpr (ToBlocked) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < count; ++i) striped[i * lanes] = values[i];
        group.sync();  // a thread reads what others have written
        values = detail::load_words<T, count>(blocked);
      } else {
        detail::store_words(blocked, values);
        group.sync();  // likewise
        KERF_DETAIL_UNROLL
        for (int i = 0; i < count; ++i) values[i] = striped[i * lanes];
      }
    }
  }

  Thread own_;
  byte* buffers_;
  plane<const In> in_;
  plane<Out> out_;
  bordered_line<In> first_line_;
};

}  // namespace kerf::detail
