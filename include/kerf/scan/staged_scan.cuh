// The scan of a tile that is staged in shared memory. It serves block_scan's option `staged`, and the device-wide scan.
//
// The tile is loaded, and each thread reduces its own neighbouring items. A scan across the threads gives each its
// prefix. Once the tile's carry is known, each thread scans its items in place, and the tile is stored. Each item is
// read once and written once, by the same block, so a scan in place is safe.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/scan/options.cuh>
#include <kerf/tile/staging.cuh>

namespace kerf::detail {

/// The arguments of a scan of each row of `in`, accumulated in `T`. `Totals` is `not_given` or a pointer. With `Once`,
/// items are transformed as soon as they are staged. Otherwise they are transformed in the reduction and again in the
/// scan, and the tile needs no room for a `T`.
template <scan_kind Kind, bool Reverse, class T, class In, class Out, class Op, class Transform,
          class Totals = not_given, bool Once = false>
struct scan_job {
  static constexpr scan_kind kind = Kind;
  static constexpr bool reversed = Reverse;
  static constexpr bool calls_once = Once;
  using value = T;
  using in_type = In;
  using staged_type = cuda::std::conditional_t<Once, T, In>;
  using out_type = Out;
  using shape = tile_shape<In, Out, staged_type>;

  plane<const In> in;
  plane<Out> out;  // as many rows and columns as `in`
  Op op;
  Transform transform;
  Totals totals;
  size_t origin = 0;  // the index of the first item

  /// Narrows a range to `count` items, from `first` on. A generated input and a sink have null data.
  KERF_DETAIL_DEVICE void narrow_to(size_t first, size_t count) {
    if (in.data != nullptr) in.data += first;
    if (out.data != nullptr) out.data += first;
    in.cols = out.cols = count;
    origin += first;
  }

  /// The index in its row of an item of a tile.
  template <class Place>
  [[nodiscard]] KERF_DETAIL_DEVICE size_t index_of(const Place& place, int item) const {
    const size_t step = place.first_col + detail::as_index(place.col_of(item));
    return origin + (Reverse ? place.length(place.row_of(item), in.cols) - 1 - step : step);
  }

  template <class Tile, class Meanwhile>
  KERF_DETAIL_DEVICE void load(const Tile& tile, Meanwhile meanwhile) {
    tile.load(in, meanwhile);
    if constexpr (Once) {
      tile.template replace<In, T>([&]([[maybe_unused]] const In& x, [[maybe_unused]] int item) {
        if constexpr (is_from_generator<In>) {
          return detail::as_item<T>(transform(index_of(tile.place(), item)));
        } else {
          return detail::as_item<T>(transform(x));
        }
      });
    }
  }

  template <class Tile>
  KERF_DETAIL_DEVICE void store(const Tile& tile) {
    tile.store(out);
  }

  KERF_DETAIL_DEVICE T item_from(const staged_type& x) {
    if constexpr (Once) {
      return x;
    } else {
      return detail::as_item<T>(transform(x));
    }
  }

  /// Writes `carry` followed by `rest` as the total of a row or a segment, if the call asks for totals.
  KERF_DETAIL_DEVICE void set_total([[maybe_unused]] size_t row, [[maybe_unused]] const maybe<T>& carry,
                                    [[maybe_unused]] const maybe<T>& rest) {
    if constexpr (!cuda::std::is_same_v<Totals, not_given>) {
      totals[row] = detail::convert<plain<decltype(*totals)>>(detail::combine(carry, rest, op).value);
    }
  }

  KERF_DETAIL_DEVICE void set_empty_total(size_t row, const maybe<T>& start) {
    set_total(row, start, {start.value, false});
  }
};

/// Stands for the segments of a scan that has none. device_segmented.cuh has the other kind.
struct no_segments {
  static constexpr bool exist = false;
};

struct do_nothing {
  KERF_DETAIL_DEVICE void operator()() const {}
};

/// One thread's part in the scan of the tile at `Place`.
template <class Job, class Place>
class staged_scan {
  using value = typename Job::value;
  using shape = typename Job::shape;
  using tile = staged_tile<shape, Place, Job::reversed>;
  static constexpr int vector_size = shape::vector_size;

 public:
  /// Loads the tile, and calls `meanwhile()` before it waits for it.
  template <class Meanwhile = do_nothing>
  KERF_DETAIL_DEVICE staged_scan(Job& job, span<byte> staging, int rank, const Place& place, Meanwhile meanwhile = {})
      : job_(&job), tile_(staging.data(), rank, place) {
    job.load(tile_, meanwhile);
  }

  /// Stores the results that `scan` has left.
  KERF_DETAIL_DEVICE void store() { job_->store(tile_); }

  /// The index in the tile of this thread's first item.
  [[nodiscard]] KERF_DETAIL_DEVICE int first_item() const { return tile_.own_run(); }

  /// The total of this thread's items. With segments, only of those from the last head on.
  template <class Segments = no_segments>
  KERF_DETAIL_DEVICE maybe<value> thread_total(Segments&& segments = {}) {
    return scan_items<scan_kind::reduce>(first_item(), detail::nothing<value>(), detail::nothing<value>(), segments);
  }

  /// Scans the threads' totals, in rows of `width` threads. Collective.
  template <class Scanner>
  KERF_DETAIL_DEVICE scanned<value> scan_thread_totals(Scanner& scanner, int width) {
    const auto own = thread_total();
    const int row = tile_.place().row_of(first_item());
    const int threads = row < tile_.place().rows ? divide_up(tile_.place().cols_in(row), shape::run) : 0;
    return scanner.scan_rows(own.value, width, threads, job_->op);
  }

  /// Scans this thread's items in place, from `first` to the last or to the end of their row. Writes the total of a row
  /// that ends there. `carry` is the tile's prefix, and `before` is the prefix of `first` within the tile.
  template <class Segments = no_segments>
  KERF_DETAIL_DEVICE void scan(int first, const maybe<value>& carry, const maybe<value>& before,
                               Segments&& segments = {}) {
    const Place& place = tile_.place();
    if (place.row_of(first) >= place.rows) return;
    const size_t col = place.first_col + static_cast<size_t>(place.col_of(first));
    const size_t length = place.length(place.row_of(first), job_->in.cols);
    if (col >= length && col > 0) return;
    // Floats add the carry to each result last, so that they round only once at its magnitude. Integers are exact, and
    // save that addition.
    constexpr bool apart = !cuda::std::is_integral_v<value>;
    const maybe<value> inner = apart ? before : detail::combine(carry, before, job_->op);
    const maybe<value> outer = apart ? carry : maybe<value>{inner.value, false};
    [[maybe_unused]] const maybe<value> through = scan_items<Job::kind>(first, outer, inner, segments);
    if constexpr (!plain<Segments>::exist) {
      if (col + shape::run >= length) {
        job_->set_total(place.first_row + static_cast<size_t>(place.row_of(first)), outer, through);
      }
    }
  }

 private:
  /// Gives `before` followed by this thread's items from `first` to the last, or to the end of their row. Also replaces
  /// them with their results, unless it only reduces.
  template <scan_kind Kind, class Segments>
  KERF_DETAIL_DEVICE maybe<value> scan_items(int first, maybe<value> carry, const maybe<value>& before,
                                             Segments& segments) {
    const Place& place = tile_.place();
    maybe<value> running = before;
    const int row = place.row_of(first);
    int left = row < place.rows ? smaller(place.cols_in(row) - place.col_of(first), shape::run) : 0;
    byte* at = tile_.vector_at(first);
    KERF_DETAIL_NO_UNROLL
    for (; left >= vector_size; left -= vector_size, at += shape::slot_bytes, first += vector_size) {
      scan_vector<Kind>(at, first, vector_size, carry, running, segments);
    }
    if constexpr (vector_size > 1) {
      if (left > 0) scan_vector<Kind>(at, first, left, carry, running, segments);
    }
    return running;
  }

  /// The same for the first `present` items of one vector, which is at `at` and starts with item `first`.
  template <scan_kind Kind, class Segments>
  KERF_DETAIL_DEVICE void scan_vector(byte* at, [[maybe_unused]] int first, int present, maybe<value>& carry,
                                      maybe<value>& running, [[maybe_unused]] Segments& segments) {
    using out_type = typename Job::out_type;
    const auto inputs = detail::load_words<typename Job::staged_type, vector_size>(at);
    [[maybe_unused]] auto results = detail::blank<out_type, vector_size>();
    [[maybe_unused]] unsigned heads = 0;
    if constexpr (Segments::exist) heads = segments.heads_from(first);
    KERF_DETAIL_UNROLL
    for (int step = 0; step < vector_size; ++step) {
      if (step >= present) break;
      const int i = tile_offsets<shape, Job::reversed>::in_vector(step);
      if constexpr (Segments::exist) segments.restart_if((heads >> step & 1) != 0, carry, running);
      const maybe<value> before = running;
      running = {detail::combine(before, job_->item_from(inputs[i]), job_->op), true};
      if constexpr (Kind != scan_kind::reduce) {
        const maybe<value>& within = Kind == scan_kind::inclusive ? running : before;
        results[i] = detail::convert<out_type>(detail::combine(carry, within, job_->op).value);
        if constexpr (Segments::exist) segments.write_total_if_last(first + step, carry, running);
      }
    }
    if constexpr (Kind != scan_kind::reduce) detail::store_words(at, results);
  }

  Job* job_;
  tile tile_;
};

/// Loads, scans and stores the tile that starts at item `first` of a row, in visiting order. It starts from `start`,
/// followed by the option `carry` if that is given. Gives the total through this tile. Collective.
template <class Job, class Scanner, class T, class... Options>
KERF_DETAIL_DEVICE T scan_staged_tile(Job& job, Scanner& scanner, span<byte> staging, size_t row, size_t first,
                                      const maybe<T>& start, const Options&... options) {
  const size_t most = detail::as_index(scanner.size() * Job::shape::run);
  staged_scan<Job, part_of_row> tile(job, staging, scanner.rank(),
                                     {row, first, static_cast<int>(smaller(job.in.cols - first, most))});
  const auto across = tile.scan_thread_totals(scanner, scanner.size());
  const maybe<T> prefix = detail::with_carry(scanner, start, maybe<T>{across.total, true}, job.op, options...);
  tile.scan(tile.first_item(), prefix, across.before);
  tile.store();
  return detail::combine(prefix, across.total, job.op);
}

/// Scans a range through the bytes of the option `staged`, a tile at a time, and gives the total. Collective.
template <scan_kind Kind, class Scanner, class In, class Out, class T, class... Options>
KERF_DETAIL_DEVICE T scan_staged(Scanner& scanner, span<In> in, Out* out, maybe<T> running, const Options&... options) {
  auto op = detail::option_or<op_option>(sum{}, options...);
  auto transform = detail::option_or<transform_option>(unchanged{}, options...);
  using job_type =
      scan_job<Kind, has_option<reverse_option, Options...>, T, plain<In>, Out, decltype(op), decltype(transform)>;
  job_type job = {detail::as_plane(in).read_only(), detail::as_plane(span<Out>(out, in.size())), op, transform, {}};
  const span<byte> bytes = detail::option_value<staged_option>(options...);
  const size_t needed = kerf::staging<plain<In>, Out>(scanner.size()).bytes();
  const size_t tile = detail::as_index(scanner.size() * job_type::shape::run);
  detail::require(scanner.size() % warp_size == 0, "kerf: a staged scan needs whole warps, and has %lld threads\n",
                  scanner.size());
  detail::require(bytes.size() >= needed, "kerf: a staged scan needs %lld bytes of kerf::staging, and was given %lld\n",
                  needed, bytes.size());
  detail::require(detail::is_shared(bytes.data()) && padding_to(bytes.data(), vector_bytes) == 0 &&
                      (in.empty() || (detail::is_global(in.data()) && detail::is_global(out))),
                  "kerf: a staged scan needs ranges in global memory, and kerf::staging in shared memory\n");
  detail::check_apart(bytes.first(needed), scanner.storage());
  if constexpr (has_option<carry_option, Options...>) {
    detail::require(!in.empty() && in.size() <= tile,
                    "kerf: a staged scan with a carry takes 1 to %lld items, and was given %lld\n", tile, in.size());
  }
  KERF_DETAIL_NO_UNROLL
  for (size_t first = 0; first < in.size(); first += tile) {
    running = {detail::scan_staged_tile(job, scanner, bytes, 0, first, running, options...), true};
    if constexpr (has_option<carry_option, Options...>) break;
    __syncwarp();  // the next tile overwrites what another lane may still be storing
  }
  return running.value;
}

}  // namespace kerf::detail
