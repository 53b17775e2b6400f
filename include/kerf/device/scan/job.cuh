// One call of the device-wide scan as its kernels see it: the work, the size of its tiles, and a block's shared memory.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/warp/scan_options.cuh>

namespace kerf::detail {

/// The largest power of two of things of `bytes` that fit in `room`, and at least one.
__host__ __device__ constexpr int fitting(size_t bytes, size_t room) { return 1 << bit_length(room / bytes / 2); }

/// A tile is a run for each thread, and a run is a few pieces, each of which is loaded or stored at once. All three
/// have a power of two of items. They depend on the types alone, and fix the order in which floats are added.
template <class In, class Out>
struct tile_shape {
  // Tiles of 32 KiB. On an H100, runs of twice the length were no faster.
  static constexpr size_t wanted_run_bytes = 128;
  static constexpr int most_threads = 256;

  static constexpr size_t widest = larger(sizeof(In), sizeof(Out));
  static constexpr int piece = fitting(widest, vector_bytes);

  // A piece has room for its input, and later for its output.
  static constexpr size_t word = larger(sizeof(word_of<piece * sizeof(In)>), sizeof(word_of<piece * sizeof(Out)>));
  static constexpr size_t piece_bytes = round_up(piece * widest, word);
  static constexpr int run_pieces = fitting(piece_bytes, wanted_run_bytes);
  static constexpr int run = run_pieces * piece;

  // An odd number of words spreads the threads' runs over the banks.
  static constexpr size_t run_bytes = ((run_pieces * piece_bytes / word) | 1) * word;

  // Items that are larger than a run get fewer threads.
  static constexpr int threads =
      larger(fitting(larger(piece_bytes, wanted_run_bytes), most_threads* wanted_run_bytes), int{warp_size});
  static constexpr int warps = threads / warp_size;
  static constexpr int size = threads * run;
};

/// A block's shared memory.
template <class Shape, class T>
struct scan_shared {
  span<byte> tile;
  span<T> run_totals;   // of each warp's runs
  span<T> tile_totals;  // of the earlier tiles that each warp has looked up
  T& passed;            // from one thread to others
  unsigned& ticket;

  __host__ __device__ static constexpr auto plan() {
    return kerf::layout(kerf::array<byte, vector_bytes>(Shape::threads * Shape::run_bytes),
                        kerf::array<T>(Shape::warps), kerf::array<T>(Shape::warps), kerf::object<T>(),
                        kerf::object<unsigned>());
  }

  KERF_DETAIL_DEVICE static scan_shared carve() {
    const auto [items, of_runs, of_tiles, value, number] = plan().carve();
    return {items, of_runs, of_tiles, value, number};
  }
};

/// Stands for an option that was left out.
struct not_given {};

/// A scan of each row of `in`, accumulated in `T`. `Init` is `not_given` or converts to `T`; `Totals` is `not_given` or
/// a pointer.
template <scan_kind Kind, bool Reverse, class T, class In, class Out, class Op, class Transform, class Init,
          class Totals>
struct scan_job {
  static constexpr scan_kind kind = Kind;
  static constexpr bool reversed = Reverse;
  using value = T;
  using in_type = In;
  using out_type = Out;
  using shape = tile_shape<In, Out>;
  using shared = scan_shared<shape, T>;

  // The more tiles wait in shared memory, the busier global memory stays. Six fit in an H100's multiprocessor if their
  // threads keep to few registers, which a wide accumulator cannot.
  static constexpr int resident_tiles = sizeof(T) <= 8 ? resident_threads / shape::most_threads : 1;

  plane<const In> in;
  plane<Out> out;  // as many rows and columns as `in`
  Op op;
  Transform transform;
  Init init;
  Totals totals;

  /// The element that is visited at `step` of a row.
  template <class Element>
  KERF_DETAIL_DEVICE static Element& visited(const plane<Element>& memory, size_t row, size_t step) {
    return memory(row, Reverse ? memory.cols - 1 - step : step);
  }

  /// What precedes each row.
  [[nodiscard]] KERF_DETAIL_DEVICE maybe<T> start() const {
    if constexpr (!cuda::std::is_same_v<Init, not_given>) {
      return detail::start_of<T>(kerf::init(init));
    } else if constexpr (cuda::std::is_same_v<Op, sum>) {
      return detail::start_of<T>();
    } else {
      return detail::nothing<T>();
    }
  }

  KERF_DETAIL_DEVICE void set_total([[maybe_unused]] size_t row, [[maybe_unused]] const maybe<T>& carry,
                                    [[maybe_unused]] const maybe<T>& rest) {
    if constexpr (!cuda::std::is_same_v<Totals, not_given>) {
      totals[row] = static_cast<plain<decltype(*totals)>>(detail::combine(carry, rest, op).value);
    }
  }
};

}  // namespace kerf::detail
