// Two ways for the scanning kernel to load and store a column-major image. With direct_access, each lane of a warp
// would touch a different cache line. So threads make coalesced accesses for each other, and exchange the items through
// shared memory.
#pragma once

#include <kerf/arch/named_barriers.cuh>
#include <kerf/window/tile.cuh>

namespace kerf::detail {

/// A copy of `one_row` for each of `Rows` rows. Each is padded so that the rows start in different banks.
template <int Rows, class Layout>
__host__ __device__ constexpr auto interleaved_rows_layout(const Layout& one_row) {
  const size_t padded_bytes = detail::round_up<size_t>(one_row.bytes(), line_bytes) + (line_bytes / Rows);
  return kerf::repeat(Rows, kerf::overlay(one_row, kerf::array<byte>(static_cast<unsigned>(padded_bytes))));
}

/// For windows along the rows, when the items of neighbouring rows are interleaved in the input or the output. A block
/// takes `Rows` rows, with a warp for each warp tile of each. The warps of one warp tile load and store across all
/// those rows. They exchange items through shared memory anyway, so that costs only a wider barrier.
/// On an H100, sums of 1,025 samples from 8 interleaved microphones are 5.7 times as fast with it.
template <int Rows, int WarpTiles, class Carved>
class interleaved_rows_access : public direct_access {
 public:
  /// The flags say which of the two images is column-major. `shared` is a carved interleaved_rows_layout.
  KERF_DETAIL_DEVICE interleaved_rows_access(bool in_input, bool in_output, const Carved& shared)
      : in_input_(in_input), in_output_(in_output), shared_(shared) {}

  KERF_DETAIL_DEVICE auto storage_of(int row, const window_plan& plan) const {
    return window_storage(cuda::std::get<0>(shared_[row]), plan, 0, 1);
  }

  /// The row of the block for which this thread loads (with `reads`) or stores.
  [[nodiscard]] KERF_DETAIL_DEVICE int served_row(bool reads) const {
    return static_cast<int>(is_interleaved(reads) ? threadIdx.x % Rows : threadIdx.z);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int served_lane(bool reads, int own) const {
    return is_interleaved(reads) ? static_cast<int>(((threadIdx.z * warp_size) + threadIdx.x) / Rows) : own;
  }

  template <class Storage>
  [[nodiscard]] KERF_DETAIL_DEVICE Storage served_storage(bool reads, Storage /*own*/, const window_plan& plan) const {
    return storage_of(served_row(reads), plan);
  }

  /// Each warp tile has a named barrier. The loop makes its number a constant, or the kernel would reserve them all.
  KERF_DETAIL_DEVICE static void sync() {
    KERF_DETAIL_UNROLL
    for (int warp_tile = 0; warp_tile < WarpTiles; ++warp_tile) {
      if (threadIdx.y == as_index(warp_tile)) sync_named(1 + warp_tile, Rows * warp_size);
    }
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE bool is_interleaved(bool reads) const { return reads ? in_input_ : in_output_; }

  bool in_input_;
  bool in_output_;
  Carved shared_;
};

/// For windows down the columns, where each lane has a line of its own that is contiguous in memory. The warp loads and
/// stores one lane's items at a time, and transposes them through a buffer.
/// On an H100, a box of radius 70 in a column-major 4K image is 3.2 times as fast with it.
template <class In, class Out, int Items>
class warp_transposed_access : public direct_access {
  static constexpr int pitch = Items + 1;  // odd, which avoids bank conflicts

 public:
  static constexpr bool transposes_in_warp = true;
  static constexpr bool takes_types =
      is_copied_as_bytes<In> && is_copied_as_bytes<Out> && larger(sizeof(In), sizeof(Out)) <= 8;

  /// One warp's buffer, which holds loaded items and later results.
  __host__ __device__ static constexpr auto warp_layout() {
    return kerf::overlay(kerf::array<In, vector_bytes>(warp_size * pitch), kerf::array<Out>(warp_size * pitch));
  }

  /// Whether transposing makes the accesses to `lines` coalesced.
  template <class T>
  __host__ __device__ static bool helps(const plane<T>& lines) {
    return lines.col_stride == 1 && lines.row_stride > 1;
  }

  /// `in` and `out` begin at position 0 of the warp's first line. The buffers are a carved warp_layout.
  KERF_DETAIL_DEVICE warp_transposed_access(plane<const In> in, plane<Out> out, In* in_buffer, Out* out_buffer)
      : in_(in),
        out_(out),
        in_buffer_(in_buffer),
        out_buffer_(out_buffer),
        lines_(static_cast<int>(smaller<size_t>(in.rows, warp_size))) {}

  [[nodiscard]] KERF_DETAIL_DEVICE bool reads() const { return helps(in_); }
  [[nodiscard]] KERF_DETAIL_DEVICE bool writes() const { return helps(out_); }

  /// This lane's items from `position` on, which must be inside the lines. A lane past the last line gets that line's.
  [[nodiscard]] KERF_DETAIL_DEVICE items<In, Items> read(int position) const {
    __syncwarp();  // the other lanes may still be reading the buffer
    if (lane() < Items) {
      const In* const own = in_.data + (position + lane());
      constexpr int batch = 16;
      KERF_DETAIL_NO_UNROLL
      for (int first = 0; first < warp_size; first += batch) {
        items<In, batch> loaded;
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) loaded[i] = own[as_index(smaller(first + i, lines_ - 1)) * in_.row_stride];
        KERF_DETAIL_UNROLL
        for (int i = 0; i < batch; ++i) in_buffer_[((first + i) * pitch) + lane()] = loaded[i];
      }
    }
    __syncwarp();
    items<In, Items> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Items; ++i) values[i] = in_buffer_[(lane() * pitch) + i];
    return values;
  }

  /// Writes the first `room` of each lane's `values` from `position` on.
  KERF_DETAIL_DEVICE void write(int position, int room, const items<Out, Items>& values) const {
    __syncwarp();  // as in read
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Items; ++i) out_buffer_[(lane() * pitch) + i] = values[i];
    __syncwarp();
    if (lane() >= smaller(room, Items)) return;
    Out* own = out_.data + (position + lane());
    KERF_DETAIL_UNROLL_IF(true, 4)
    for (int line = 0; line < lines_; ++line)
      own[as_index(line) * out_.row_stride] = out_buffer_[(line * pitch) + lane()];
  }

 private:
  KERF_DETAIL_DEVICE static int lane() { return static_cast<int>(threadIdx.x); }

  plane<const In> in_;
  plane<Out> out_;
  In* in_buffer_;
  Out* out_buffer_;
  int lines_;
};

}  // namespace kerf::detail
