// How the scanning kernel reads and writes lines that lie the other way in memory. The lanes' own accesses would each
// touch another cache line, so they move items for each other, which pass through shared memory.
#pragma once

#include <kerf/arch/named_barriers.cuh>
#include <kerf/window/tile.cuh>

namespace kerf::detail {

/// For a block with a warp for each stretch of `Lines` lines, which lie side by side in the input or the output. The
/// warps of one stretch take the lines in turn there. They transpose their items anyway, and do that across the lines.
template <int Lines, int Stretches>
class lines_side_by_side : public uncrossed_lines {
 public:
  /// The lines have their shared memory `pitch` bytes apart.
  KERF_DETAIL_DEVICE lines_side_by_side(bool in_input, bool in_output, int pitch)
      : in_input_(in_input), in_output_(in_output), pitch_(pitch) {}

  /// The least such pitch that starts the lines in different banks.
  __host__ __device__ static constexpr int pitch_for(size_t bytes) {
    return static_cast<int>(round_up<size_t>(bytes, line_bytes) + (line_bytes / Lines));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int served_line(bool reads) const {
    return static_cast<int>(crosses(reads) ? threadIdx.x % Lines : threadIdx.z);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int served_lane(bool reads, int own) const {
    return crosses(reads) ? static_cast<int>(((threadIdx.z * warp_size) + threadIdx.x) / Lines) : own;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int served_buffer(bool reads) const {
    return (served_line(reads) - static_cast<int>(threadIdx.z)) * pitch_;
  }

  /// A barrier whose number is no constant would reserve them all.
  KERF_DETAIL_DEVICE static void sync() {
    KERF_DETAIL_UNROLL
    for (int stretch = 0; stretch < Stretches; ++stretch) {
      if (threadIdx.y == as_index(stretch)) sync_named(1 + stretch, Lines * warp_size);
    }
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE bool crosses(bool reads) const { return reads ? in_input_ : in_output_; }

  bool in_input_;
  bool in_output_;
  int pitch_;
};

/// For a warp with a line for each lane, where the lines lie along memory. It moves one lane's piece at a time.
template <class In, class Out, int Piece>
class crossed_lines : public uncrossed_lines {
  static constexpr int pitch = Piece + 1;  // odd, which spreads the lanes over the banks
  static constexpr size_t item_bytes = larger(sizeof(In), sizeof(Out));

 public:
  static constexpr bool possible = is_copied_as_bytes<In> && is_copied_as_bytes<Out> && item_bytes <= 8;
  static constexpr size_t warp_bytes = size_t{warp_size} * pitch * item_bytes;

  /// Whether `lines` gain from it.
  template <class T>
  __host__ __device__ static bool suits(const plane<T>& lines) {
    return possible && lines.col_stride == 1 && lines.row_stride > 1;
  }

  /// `in` and `out` begin at place 0 of the warp's first line.
  KERF_DETAIL_DEVICE crossed_lines(plane<const In> in, plane<Out> out, byte* buffer)
      : in_(in), out_(out), buffer_(buffer), lines_(static_cast<int>(smaller<size_t>(in.rows, warp_size))) {}

  [[nodiscard]] KERF_DETAIL_DEVICE bool reads() const { return suits(in_); }
  [[nodiscard]] KERF_DETAIL_DEVICE bool writes() const { return suits(out_); }

  /// This lane's piece from `place` on, which the lines hold. A lane past the last line gets that line's.
  [[nodiscard]] KERF_DETAIL_DEVICE items<In, Piece> read(int place) const {
    In* const buffer = reinterpret_cast<In*>(buffer_);
    __syncwarp();  // the other lanes may still be reading the buffer
    if (lane() < Piece) {
      const In* const own = in_.data + (place + lane());
      constexpr int batch = 16;
      KERF_DETAIL_NO_UNROLL
      for (int first = 0; first < warp_size; first += batch) {
        items<In, batch> loaded;
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) loaded[i] = own[as_index(smaller(first + i, lines_ - 1)) * in_.row_stride];
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) buffer[((first + i) * pitch) + lane()] = loaded[i];
      }
    }
    __syncwarp();
    items<In, Piece> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Piece; ++i) values[i] = buffer[(lane() * pitch) + i];
    return values;
  }

  /// Writes the first `room` of each lane's `values` from `place` on.
  KERF_DETAIL_DEVICE void write(int place, int room, const items<Out, Piece>& values) const {
    Out* const buffer = reinterpret_cast<Out*>(buffer_);
    __syncwarp();  // as in read
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Piece; ++i) buffer[(lane() * pitch) + i] = values[i];
    __syncwarp();
    if (lane() >= smaller(room, Piece)) return;
    Out* own = out_.data + (place + lane());
    KERF_DETAIL_UNROLL_IF(true, 4)
    for (int line = 0; line < lines_; ++line) own[as_index(line) * out_.row_stride] = buffer[(line * pitch) + lane()];
  }

 private:
  KERF_DETAIL_DEVICE static int lane() { return static_cast<int>(threadIdx.x); }

  plane<const In> in_;
  plane<Out> out_;
  byte* buffer_;
  int lines_;
};

}  // namespace kerf::detail
