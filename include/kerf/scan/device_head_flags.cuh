// Where the segments of a scan start: at given offsets, or where a key changes. The first item of a segment is its
// *head*. Each kind of segments has these members, in which a *place* is an item's index in visiting order:
//
//   prepare   runs in the whole grid, before the scan
//   locate    narrows a block's job to the items that are in some segment
//   prefetch  brings a tile's keys or offsets into L2
//   mark      sets a tile's head flags
#pragma once

#include <kerf/scan/device_plan.cuh>
#include <kerf/tile/load_store.cuh>
#include <kerf/tile/reader.cuh>

namespace kerf::detail {

/// A tile's head flags, as a bitmap in shared memory. One more flag follows, which says whether the last item ends its
/// segment.
struct head_flags {
  unsigned* words;
  size_t first;  // the tile's place

  __host__ __device__ static constexpr unsigned words_for(int items) { return (as_index(items) / warp_size) + 1; }

  /// The flags from `item` to the end of its word, with that of `item` in the lowest bit.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned from(int item) const {
    return words[as_index(item) / warp_size] >> (as_index(item) % warp_size);
  }

  /// Whether the tile is full, and not the first of `length` items.
  template <class Shape>
  [[nodiscard]] KERF_DETAIL_DEVICE bool is_inner(size_t length) const {
    return first > 0 && first + Shape::size <= length;
  }

  /// Sets every bit to `is_head(place)`, with neighbouring lanes on neighbouring places and `Batch` calls at once. It
  /// asks only for places from 1 up to `length`. Collective.
  template <class Shape, int Batch, class IsHead>
  KERF_DETAIL_DEVICE void mark_each(size_t length, IsHead is_head) const {
    const bool needs_no_tests = Batch > 1 && is_inner<Shape>(length);
    KERF_DETAIL_NO_UNROLL
    for (unsigned item = threadIdx.x; item < Shape::size; item += Batch * Shape::threads) {
      bool heads[Batch];
      if (needs_no_tests) {
        KERF_DETAIL_UNROLL
        for (size_t i = 0; i < Batch; ++i) heads[i] = is_head(first + item + (i * Shape::threads));
      } else {
        KERF_DETAIL_UNROLL
        for (size_t i = 0; i < Batch; ++i) {
          const size_t place = first + item + (i * Shape::threads);
          heads[i] = place == 0 || place >= length || is_head(place);
        }
      }
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < Batch; ++i) {
        const unsigned word = __ballot_sync(all_lanes, heads[i]);
        if (item % warp_size == 0) words[(item / warp_size) + (i * (Shape::threads / warp_size))] = word;
      }
    }
  }

  /// Marks where a key differs from the one that is visited before it, and loads each only once. The tile must be
  /// inner. Collective.
  template <class Shape, bool Reverse, class Scan, class Key>
  KERF_DETAIL_DEVICE void mark_changes(const Scan& scan, span<const Key> keys) const {
    constexpr int count = smaller(Shape::run, sizeof(Key) <= 4 ? 16 : 8);  // more would spill registers
    constexpr unsigned part = count * Shape::threads;
    using flags = word_of<count / 8>;
    KERF_DETAIL_NO_UNROLL
    for (unsigned done = 0; done < Shape::size; done += part) {
      const size_t start = Reverse ? keys.size() - first - done - part : first + done;
      Key own[count];
      kerf::load(keys.subspan(start, part), own, kerf::fill(Key{}));
      const auto earlier = Reverse ? scan.next(own, keys[start + part]) : scan.previous(own, keys[start - 1]);
      unsigned changes = 0;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < count; ++i) {
        if (!(earlier[as_index(i)] == own[i])) changes |= 1U << (Reverse ? count - 1 - i : i);
      }
      const unsigned place = Reverse ? Shape::threads - 1 - threadIdx.x : threadIdx.x;
      reinterpret_cast<flags*>(words)[(done / count) + place] = static_cast<flags>(changes);
    }
  }
};

template <class Key, class = void>
inline constexpr bool has_equals = false;
template <class Key>
inline constexpr bool
    has_equals<Key, cuda::std::void_t<decltype(cuda::std::declval<Key>() == cuda::std::declval<Key>())>> = true;

/// The value of `segments_by`. `Keys` is a pointer, or a function of the index.
template <class Keys>
struct segments_of_keys {
  static constexpr bool numbered = false;  // whether segments have numbers, and so can have totals
  static constexpr size_t bytes_each = cuda::std::is_pointer_v<Keys> ? sizeof(cuda::std::remove_pointer_t<Keys>) : 0;

  Keys keys;
  size_t count;

  KERF_DETAIL_DEVICE auto key(size_t i) {
    if constexpr (cuda::std::is_pointer_v<Keys>) {
      return keys[i];
    } else {
      return keys(i);
    }
  }

  template <class Job>
  KERF_DETAIL_DEVICE void locate(Job& /*job*/) {}

  template <class Job>
  KERF_DETAIL_DEVICE void prepare(const Job& job, const segment_grid& grid) const {
    if (blockIdx.x < grid.prefetched) prefetch(job, blockIdx.x);
  }

  template <class Job>
  KERF_DETAIL_DEVICE void prefetch([[maybe_unused]] const Job& job, [[maybe_unused]] size_t tile) const {
    if constexpr (cuda::std::is_pointer_v<Keys>) job.prefetch_in_row(keys, tile);
  }

  template <class Job, class Scan>
  KERF_DETAIL_DEVICE void mark(const Job& job, [[maybe_unused]] const Scan& scan, unsigned /*tile*/,
                               const head_flags& heads) {
    static_assert(has_equals<decltype(key(job.in.cols))>, "kerf: the keys of segments_by need an operator==");
    if constexpr (cuda::std::is_pointer_v<Keys> && cuda::std::is_arithmetic_v<cuda::std::remove_pointer_t<Keys>> &&
                  Job::shape::run >= 8) {
      if (heads.is_inner<typename Job::shape>(job.in.cols)) {
        heads.mark_changes<typename Job::shape, Job::reversed>(scan, span(keys, job.in.cols));
        return;
      }
    }
    heads.mark_each<typename Job::shape, smaller(Job::shape::run, 16)>(job.in.cols, [&](size_t place) {
      const size_t i = Job::reversed ? job.in.cols - place : place;
      return !(key(i - 1) == key(i));
    });
  }
};

/// The value of `segments`. A *boundary* is an offset as a place: boundary k starts the segment that is visited k-th.
///
/// Bad offsets trap in `prepare`, but other threads run on until that happens. So each offset is clamped, and no search
/// relies on their order to end.
template <class Offset, bool Reverse>
struct segments_of_offsets {
  static constexpr bool numbered = true;
  static constexpr size_t bytes_each = 0;  // bytes that are prefetched with each item

  const Offset* offsets;
  size_t count;                        // of segments
  size_t items;                        // of the whole input
  size_t* first_boundaries = nullptr;  // scratch: for each tile, and one more, the first boundary that is not before it
  size_t low = 0;                      // the items that are in some segment
  size_t high = 0;

  [[nodiscard]] KERF_DETAIL_DEVICE size_t offset(size_t i, size_t most) const {
    const Offset given = offsets[i];
    return given > 0 ? smaller(static_cast<size_t>(given), most) : 0;
  }

  /// The place of boundary `k`.
  [[nodiscard]] KERF_DETAIL_DEVICE size_t boundary(size_t k) const {
    const size_t at = larger(offset(Reverse ? count - k : k, high), low);
    return Reverse ? high - at : at - low;
  }

  /// The first boundary from `k` up to `end` that is not before `place`, or `end`.
  [[nodiscard]] KERF_DETAIL_DEVICE size_t first_boundary(size_t place, size_t k, size_t end) const {
    while (k < end) {
      const size_t middle = k + ((end - k) / 2);
      if (boundary(middle) < place) {
        k = middle + 1;
      } else {
        end = middle;
      }
    }
    return k;
  }

  /// Traps on bad offsets. All threads of a grid call it.
  KERF_DETAIL_DEVICE void check() const {
    for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i <= count; i += size_t{gridDim.x} * blockDim.x) {
      detail::require(offsets[i] >= (i == 0 ? Offset{0} : offsets[i - 1]),
                      "kerf: offset %lld of the segments is %lld, which is negative or below the one before\n", i,
                      offsets[i]);
      detail::require(static_cast<size_t>(offsets[i]) <= items,
                      "kerf: offset %lld of the segments is past the %lld items\n", i, items);
    }
  }

  /// Narrows the job to the items that are in some segment.
  template <class Job>
  KERF_DETAIL_DEVICE void locate(Job& job) {
    low = offset(0, job.in.cols);
    high = larger(offset(count, job.in.cols), low);
    job.narrow_to(low, high - low);
  }

  /// Checks the offsets, finds each tile's boundaries, and gives the empty segments their totals. All threads of a grid
  /// call it, before the kernel that scans.
  template <class Job>
  KERF_DETAIL_DEVICE void prepare(Job job, const segment_grid& grid) {
    const size_t rank = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
    const size_t threads = size_t{gridDim.x} * blockDim.x;
    check();
    job.use_length_of(0);
    locate(job);
    for (size_t tile = rank; tile <= grid.tiles; tile += threads) {
      first_boundaries[tile] = first_boundary(tile * Job::shape::size, 0, count + 1);
    }
    if constexpr (is_given<decltype(job.totals)>) {
      for (size_t k = rank; k < count; k += threads) {
        if (boundary(k) >= boundary(k + 1)) job.set_empty_total(number(k), job.start(0));
      }
    }
  }

  template <class Job>
  KERF_DETAIL_DEVICE void prefetch(const Job& job, size_t tile) const {
    // The first warp takes the block's tile, and must not wait for these loads first.
    if (threadIdx.x < warp_size || tile * Job::shape::size >= job.in.cols) return;
    const size_t begin = first_boundaries[tile];
    const auto most = static_cast<unsigned>(smaller<size_t>(first_boundaries[tile + 1] - begin, Job::shape::size));
    detail::prefetch_items(span(offsets, count + 1), Reverse ? count + 1 - begin - most : begin, most,
                           threadIdx.x - warp_size, Job::shape::threads - warp_size);
  }

  template <class Job, class Scan>
  KERF_DETAIL_DEVICE void mark(const Job& job, const Scan& /*scan*/, unsigned tile, const head_flags& heads) const {
    // With many empty segments, a tile has more boundaries than items. Past this ratio, searching is less work.
    constexpr size_t most_boundaries_each = 16;
    const size_t begin = first_boundaries[tile];
    const size_t end = larger(first_boundaries[tile + 1], begin);
    const size_t after = heads.first + Job::shape::size;
    const unsigned last_word = head_flags::words_for(Job::shape::size) - 1;
    if (threadIdx.x == 0)
      heads.words[last_word] = after >= job.in.cols || (end <= count && boundary(end) == after) ? 1 : 0;
    if (end - begin > most_boundaries_each * Job::shape::size) {
      heads.mark_each<typename Job::shape, 1>(job.in.cols, [&](size_t place) {
        return boundary(smaller(first_boundary(place, begin, end), count)) == place;
      });
      return;
    }
    for (unsigned i = threadIdx.x; i < last_word; i += blockDim.x) heads.words[i] = i == 0 && tile == 0 ? 1 : 0;
    __syncthreads();  // a thread sets flags in words that others have cleared
    auto set = [&](size_t place) {
      const size_t item = place - heads.first;
      if (item < Job::shape::size) atomicOr(heads.words + (item / warp_size), 1U << (item % warp_size));
    };
    detail::read_ahead<loads_in_flight>(
        row_readers{threadIdx.x, blockDim.x}, static_cast<unsigned>(end - begin),
        [&](unsigned i) { return boundary(begin + i); }, set);
  }

  /// The segment that is visited `k`th.
  [[nodiscard]] KERF_DETAIL_DEVICE size_t number(size_t k) const { return Reverse ? count - 1 - k : k; }

  /// The first boundary of a tile that is past `place`, but not the boundary before the first segment.
  [[nodiscard]] KERF_DETAIL_DEVICE size_t boundary_past(size_t place, unsigned tile) const {
    return first_boundary(place + 1, smaller(larger<size_t>(first_boundaries[tile], 1), count),
                          smaller(first_boundaries[tile + 1], count));
  }

  /// The same by a galloping search from boundary `k`, which is usually the answer.
  [[nodiscard]] KERF_DETAIL_DEVICE size_t next_boundary_past(size_t place, size_t k) const {
    size_t end = k;
    for (size_t step = 1; end < count && boundary(end) <= place; step *= 2) {
      k = end + 1;
      end += step;
    }
    return first_boundary(place + 1, smaller(k, count), smaller(end, count));
  }
};

}  // namespace kerf::detail
