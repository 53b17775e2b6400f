// The scan of a staged tile, in which each thread takes a run of items. It serves block_scan's option `staged`, and
// every kernel of the device-wide scan.
#pragma once

#include <kerf/scan/options.cuh>
#include <kerf/tile/staging.cuh>

namespace kerf::detail {

/// Stands for an option that was left out.
struct not_given {};

/// A scan of each row of `in`, accumulated in `T`. `Totals` is `not_given` or a pointer.
template <scan_kind Kind, bool Reverse, class T, class In, class Out, class Op, class Transform,
          class Totals = not_given>
struct scan_job {
  static constexpr scan_kind kind = Kind;
  static constexpr bool reversed = Reverse;
  using value = T;
  using in_type = In;
  using out_type = Out;
  using shape = tile_shape<In, Out>;

  plane<const In> in;
  plane<Out> out;  // as many rows and columns as `in`
  Op op;
  Transform transform;
  Totals totals;

  KERF_DETAIL_DEVICE void set_total([[maybe_unused]] size_t row, [[maybe_unused]] const maybe<T>& carry,
                                    [[maybe_unused]] const maybe<T>& rest) {
    if constexpr (!cuda::std::is_same_v<Totals, not_given>) {
      totals[row] = detail::convert<plain<decltype(*totals)>>(detail::combine(carry, rest, op).value);
    }
  }
};

/// One thread's part in the scan of the tile at `Place`.
template <class Job, class Place>
class staged_scan {
  using value = typename Job::value;
  using shape = typename Job::shape;
  using tile = staged_tile<shape, Place, Job::reversed>;
  static constexpr int piece = shape::piece;

 public:
  /// Loads the tile.
  KERF_DETAIL_DEVICE staged_scan(Job& job, byte* storage, int rank, const Place& place)
      : job_(&job), tile_(storage, rank, place) {
    tile_.load(job.in);
  }

  /// Stores the results that `scan` has left.
  KERF_DETAIL_DEVICE void store() { tile_.store(job_->out); }

  [[nodiscard]] KERF_DETAIL_DEVICE int own_run() const { return tile_.own_run(); }

  /// Scans the totals of the runs, in rows of `width` threads. Collective.
  template <class Scanner>
  KERF_DETAIL_DEVICE scanned<value> scan_runs(Scanner& scanner, int width) {
    const Place& place = tile_.place();
    const auto own = walk<scan_kind::reduce>(own_run(), detail::nothing<value>(), detail::nothing<value>());
    const int runs = place.row_of(own_run()) < place.rows ? divide_up(place.cols, shape::run) : 0;
    return scanner.scan_rows(own.value, width, runs, job_->op);
  }

  /// Replaces the items from `first` to the end of their run or row with their results, and sets the total of a row
  /// that ends there. `carry` is what precedes the tile, and `before` what lies between it and `first`.
  KERF_DETAIL_DEVICE void scan(int first, const maybe<value>& carry, const maybe<value>& before) {
    const Place& place = tile_.place();
    if (place.row_of(first) >= place.rows) return;
    const size_t col = place.first_col + static_cast<size_t>(place.col_of(first));
    if (col >= job_->in.cols && col > 0) return;
    // Apart, the two round a float result only once at the carry's magnitude. Integers can save the second addition.
    constexpr bool apart = !cuda::std::is_integral_v<value>;
    const maybe<value> inner = apart ? before : detail::combine(carry, before, job_->op);
    const maybe<value> outer = apart ? carry : maybe<value>{inner.value, false};
    const maybe<value> through = walk<Job::kind>(first, outer, inner);
    if (col + shape::run >= job_->in.cols) {
      job_->set_total(place.first_row + static_cast<size_t>(place.row_of(first)), outer, through);
    }
  }

 private:
  /// Takes `before` from `first` to the end of its run or row.
  template <scan_kind Kind>
  KERF_DETAIL_DEVICE maybe<value> walk(int first, const maybe<value>& carry, const maybe<value>& before) {
    const Place& place = tile_.place();
    maybe<value> running = before;
    int left = place.row_of(first) < place.rows ? smaller(place.cols - place.col_of(first), shape::run) : 0;
    byte* at = tile_.piece_at(first);
    KERF_DETAIL_NO_UNROLL
    for (; left >= piece; left -= piece, at += shape::piece_bytes) advance<Kind>(at, piece, carry, running);
    if constexpr (piece > 1) {
      if (left > 0) advance<Kind>(at, left, carry, running);
    }
    return running;
  }

  /// Takes `running` through the first `present` items of a piece.
  template <scan_kind Kind>
  KERF_DETAIL_DEVICE void advance(byte* at, int present, const maybe<value>& carry, maybe<value>& running) {
    using out_type = typename Job::out_type;
    const auto inputs = detail::load_words<typename Job::in_type, piece>(at);
    [[maybe_unused]] auto results = detail::blank<out_type, piece>();
    KERF_DETAIL_UNROLL
    for (int step = 0; step < piece; ++step) {
      if (step >= present) break;
      const int i = tile::in_piece(step);
      const maybe<value> before = running;
      running = {detail::combine(before, detail::as_item<value>(job_->transform(inputs[i])), job_->op), true};
      if constexpr (Kind != scan_kind::reduce) {
        const maybe<value>& within = Kind == scan_kind::inclusive ? running : before;
        results[i] = detail::convert<out_type>(detail::combine(carry, within, job_->op).value);
      }
    }
    if constexpr (Kind != scan_kind::reduce) detail::store_words(at, results);
  }

  Job* job_;
  tile tile_;
};

/// Scans the tile that starts at step `first` of a row. `exchange(total)` takes the tile's total, and gives all that
/// precedes the tile. Collective.
template <class Job, class Scanner, class Exchange>
KERF_DETAIL_DEVICE void scan_part_of_row(Job& job, Scanner& scanner, byte* storage, size_t row, size_t first,
                                         Exchange exchange) {
  const size_t most = detail::as_index(scanner.size() * Job::shape::run);
  staged_scan<Job, part_of_row> tile(job, storage, scanner.rank(),
                                     {row, first, static_cast<int>(smaller(job.in.cols - first, most))});
  const auto runs = tile.scan_runs(scanner, scanner.size());
  tile.scan(tile.own_run(), exchange(runs.total), runs.before);
  tile.store();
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
                      (in.empty() || (!detail::is_shared(in.data()) && !detail::is_shared(out))),
                  "kerf: a staged scan needs ranges in global memory, and kerf::staging in shared memory\n");
  if constexpr (has_option<carry_option, Options...>) {
    detail::require(!in.empty() && in.size() <= tile,
                    "kerf: a staged scan with a carry takes 1 to %lld items, and was given %lld\n", tile, in.size());
  }
  KERF_DETAIL_NO_UNROLL
  for (size_t first = 0; first < in.size(); first += tile) {
    detail::scan_part_of_row(job, scanner, bytes.data(), 0, first, [&](const T& total) {
      const maybe<T> carry = detail::with_carry(scanner, running, maybe<T>{total, true}, op, options...);
      running = {detail::combine(carry, total, op), true};
      return carry;
    });
    if constexpr (has_option<carry_option, Options...>) break;
    __syncwarp();  // the next tile overwrites what another lane may still be storing
  }
  return running.value;
}

}  // namespace kerf::detail
