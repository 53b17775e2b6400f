// A group reads a range or an image in 16-byte loads, from any address and of any size, when the order does not matter.
#pragma once

#include <kerf/core/items.cuh>

namespace kerf::detail {

/// Loads that a thread has in flight. With four, 1024 threads on each multiprocessor of an H100 keep its memory busy.
inline constexpr int loads_in_flight = 4;

/// The threads that read a row together.
struct row_readers {
  unsigned rank;
  unsigned size;
};

// A *companion* gives a second value with each sample. It has `companion(y, x)`; `loaded_bytes` for each value;
// `ahead`, the vectors of samples that leave it enough registers; and `vectors<Width>(y, first)`, which gives a
// function from a column to `Width` values, for a thread whose first column is `first`.

/// The companion of samples that have no weights.
struct ones {
  static constexpr size_t loaded_bytes = 0;
  static constexpr int ahead = loads_in_flight;

  __host__ __device__ unsigned operator()(size_t /*y*/, size_t /*x*/) const { return 1; }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t /*y*/, size_t /*first*/) const {
    return [](size_t /*x*/) {
      items<unsigned, Width> values;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) values[i] = 1;
      return values;
    };
  }
};

/// `Width` samples as they were loaded, and their companions. Unpacking would wait for the load, so it comes later.
template <class Sample, class Second, int Width>
struct loaded_vector {
  static constexpr int width = Width;
  using word = cuda::std::conditional_t<Width == 1, Sample, word_of<sizeof(Sample) * Width>>;

  items<word, 1> packed;
  items<Second, Width> companions;

  [[nodiscard]] KERF_DETAIL_DEVICE items<Sample, Width> samples() const {
    items<Sample, Width> values;
    detail::copy_bits(values, packed);
    return values;
  }
};

template <class T, class Second>
KERF_DETAIL_DEVICE loaded_vector<T, Second, 1> load_single(const T& sample, Second companion) {
  loaded_vector<T, Second, 1> single;
  single.packed[0] = sample;
  single.companions[0] = companion;
  return single;
}

/// Calls `visit(load(i))` for each i below `count`, with up to `Ahead` loads in flight.
template <int Ahead, class Index, class Load, class Visit>
KERF_DETAIL_DEVICE void read_ahead(row_readers readers, Index count, Load load, Visit& visit) {
  KERF_DETAIL_NO_UNROLL
  for (Index first = readers.rank; first < count; first += Ahead * readers.size) {
    const auto left = static_cast<unsigned>(smaller<Index>(count - first, Ahead * max_block_size));
    decltype(load(first)) loaded[Ahead];
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < Ahead; ++turn) {
      if (turn == 0 || turn * readers.size < left) loaded[turn] = load(first + (turn * readers.size));
    }
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < Ahead; ++turn) {
      if (turn == 0 || turn * readers.size < left) visit(loaded[turn]);
    }
  }
}

template <class Companion>
using companion_value = decltype(cuda::std::declval<const Companion&>()(0, 0));

/// The samples in a vector, such that their companions fit in one too; 0 if they cannot be read in vectors.
template <class T, class Companion>
inline constexpr int vector_width =
    vector_bytes % sizeof(T) == 0 ? vector_bytes / static_cast<int>(larger(sizeof(T), Companion::loaded_bytes)) : 0;

/// Visits each sample of `row`, which is row `y`, in some thread of `readers`.
template <class T, class Index, class Companion, class Visit>
KERF_DETAIL_DEVICE void read_row(row_readers readers, T* row, Index size, size_t y, const Companion& companion,
                                 Visit& visit) {
  constexpr int width = vector_width<T, Companion>;
  using vector = loaded_vector<plain<T>, companion_value<Companion>, width>;
  using word = typename vector::word;
  const auto head = static_cast<unsigned>(smaller<Index>(padding_to(row, sizeof(word)) / unsigned{sizeof(T)}, size));
  const Index vectors = (size - head) / width;
  const auto* words = reinterpret_cast<const word*>(row + head);
  // Threads take their places from the start of the cache line, so that a warp's load does not straddle lines.
  const unsigned skipped = (0U - padding_to(words, line_bytes)) % line_bytes / unsigned{sizeof(word)};
  const unsigned shift = skipped < readers.size ? skipped : 0;
  const row_readers lined_up = {readers.rank - shift + (readers.rank < shift ? readers.size : 0), readers.size};
  const auto companions = companion.template vectors<width>(y, head + (lined_up.rank * width));
  const auto load = [&](Index i) {
    return vector{detail::load_words<word, 1>(words + i), companions(head + (i * width))};
  };
  // The samples before and after the vectors. A thread loads its first early, so that it adds no wait to a short row.
  const auto loose = static_cast<unsigned>(size - (vectors * width));
  loaded_vector<plain<T>, companion_value<Companion>, 1> single;
  const auto load_loose = [&](unsigned i) {
    const Index x = i < head ? i : i + (vectors * width);
    if (i < loose) single = detail::load_single(row[x], companion(y, x));
  };
  load_loose(readers.rank);
  detail::read_ahead<Companion::ahead>(lined_up, vectors, load, visit);
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = readers.rank; i < loose; i += readers.size) {
    visit(single);
    load_loose(i + readers.size);
  }
}

/// The same for a row whose samples must be loaded one by one.
template <class Index, class T, class Companion, class Visit>
KERF_DETAIL_DEVICE void read_singly(row_readers readers, plane<T> samples, size_t y, const Companion& companion,
                                    Visit& visit) {
  const auto load = [&](size_t x) { return detail::load_single(samples(y, x), companion(y, x)); };
  detail::read_ahead<Companion::ahead>(readers, static_cast<Index>(samples.cols), load, visit);
}

/// Splits the group into sets of readers that suit rows of about `loads` loads, and calls `read(readers, y)` for each
/// row.
template <class Group, class Index, class Read>
KERF_DETAIL_DEVICE void share_rows(const Group& group, Index rows, size_t loads, Read read) {
  const auto threads = static_cast<unsigned>(group.num_threads());
  const auto rank = static_cast<unsigned>(group.thread_rank());
  unsigned size = threads;
  if (rows > 1) {
    // At most enough threads to have a whole row in flight, but no fewer than read a cache line at once.
    constexpr size_t line_vectors = line_bytes / vector_bytes;
    const size_t most = larger(loads / loads_in_flight, smaller(loads, line_vectors));
    // Each thread pays for starting each of its rows, so where rows are plenty, fewer threads go further along them.
    // The first two did best among a few tried on an H100. The third leaves each set enough rows to end evenly.
    constexpr size_t loads_each = 32;
    constexpr size_t fewest_readers = 16;
    constexpr size_t rows_each = 8;
    const auto is_enough = [&](size_t readers) {
      return readers >= fewest_readers && readers * loads_each >= loads && readers * rows >= rows_each * threads;
    };
    for (size = 1; size < most && !is_enough(size) && size * 2 <= threads;) size *= 2;
  }
  const unsigned sets = rows > 1 ? threads / size : 1;
  const unsigned own = rows > 1 ? rank / size : 0;
  if (own >= sets) return;
  KERF_DETAIL_NO_UNROLL
  for (Index y = own; y < rows; y += sets) read(row_readers{rank - (own * size), size}, y);
}

/// Passes each sample once to `visit`, which takes a `loaded_vector` of any width, in some thread of the
/// group. Collective, with no barrier. `Index` holds the rows and the columns, with some thousands to spare.
template <class Index, class Group, class T, class Companion, class Visit>
KERF_DETAIL_DEVICE void read_unordered(const Group& group, plane<T> samples, const Companion& companion, Visit visit) {
  if constexpr (vector_width<T, Companion> != 0) {
    // A struct that is aligned to less than its size may never meet a vector's boundary.
    if (samples.col_stride == 1 && (alignof(T) == sizeof(T) || padding_to(samples.data, sizeof(T)) == 0)) {
      detail::share_rows(group, static_cast<Index>(samples.rows), samples.cols / vector_width<T, Companion>,
                         [&](row_readers readers, size_t y) {
                           detail::read_row(readers, samples.data + (y * samples.row_stride),
                                            static_cast<Index>(samples.cols), y, companion, visit);
                         });
      return;
    }
  }
  detail::share_rows(group, static_cast<Index>(samples.rows), samples.cols, [&](row_readers readers, size_t y) {
    detail::read_singly<Index>(readers, samples, y, companion, visit);
  });
}

/// `Width` indices at even steps, in place of a `loaded_vector`.
template <class Second, int Width>
struct loaded_indices {
  static constexpr int width = Width;

  items<size_t, Width> indices;
  items<Second, Width> companions;

  [[nodiscard]] KERF_DETAIL_DEVICE items<size_t, Width> samples() const { return indices; }
};

/// Visits the indices from `done` on, `Width` at a time in each thread, as long as all threads have so many.
template <int Width, class Companion, class Visit>
KERF_DETAIL_DEVICE size_t read_indices(row_readers readers, index_range all, size_t done, const Companion& companion,
                                       Visit& visit) {
  const size_t needed = Width == 1 ? readers.rank + 1 : Width * readers.size;
  KERF_DETAIL_NO_UNROLL
  for (; done + needed <= all.size(); done += Width * readers.size) {
    loaded_indices<companion_value<Companion>, Width> loaded;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      const size_t x = done + readers.rank + (as_index(i) * readers.size);
      loaded.indices[i] = all.data()[x];
      loaded.companions[i] = companion(0, x);
    }
    visit(loaded);
  }
  return done;
}

/// `read_unordered` for a generated input. Neighbouring lanes get neighbouring indices. The visitor loads single items,
/// so it gets twice as many as vectors would need to keep the memory busy.
template <class Index, class Group, class Companion, class Visit>
KERF_DETAIL_DEVICE void read_unordered(const Group& group, index_range all, const Companion& companion, Visit visit) {
  const row_readers readers = {detail::as_index(group.thread_rank()), detail::as_index(group.num_threads())};
  const size_t done = detail::read_indices<2 * loads_in_flight>(readers, all, 0, companion, visit);
  detail::read_indices<1>(readers, all, done, companion, visit);
}

/// What `read_unordered` takes for `size` elements that are `stride` apart.
template <class T>
KERF_DETAIL_DEVICE plane<const T> readable(const T* data, size_t size, size_t stride) {
  return {data, 1, size, 0, stride};
}
KERF_DETAIL_DEVICE index_range readable(index_pointer data, size_t size, size_t /*stride*/) { return {data, size}; }

}  // namespace kerf::detail
