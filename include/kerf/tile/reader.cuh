// A group reads a range or an image in 16-byte loads, from any address and of any size, when the order does not matter.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/core/items.cuh>

namespace kerf::detail {

/// Loads that a thread has in flight. With four, 1024 threads on each multiprocessor of an H100 keep its memory busy.
inline constexpr int loads_in_flight = 4;

/// The threads that read a row together.
struct row_readers {
  unsigned rank;
  unsigned size;
};

template <class Group>
KERF_DETAIL_DEVICE row_readers readers_of(const Group& group) {
  return {detail::as_index(group.thread_rank()), detail::as_index(group.num_threads())};
}

// A *payload* gives a second value with each sample. It has `payload(y, x)`; `loaded_bytes` for each value;
// `ahead`, the vectors of samples that leave it enough registers; and `vectors<Width>(y, first)`, which gives a
// function from a column to `Width` values, for a thread whose first column is `first`.

/// The payload of samples that have no weights.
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

/// `Width` samples as they were loaded, and their payloads. Unpacking would wait for the load, so it comes later.
template <class Sample, class Second, int Width>
struct loaded_vector {
  static constexpr int width = Width;
  static constexpr bool in_vector = Width > 1;
  using word = cuda::std::conditional_t<Width == 1, Sample, word_of<sizeof(Sample) * Width>>;

  items<word, 1> packed;
  items<Second, Width> payloads;

  [[nodiscard]] KERF_DETAIL_DEVICE items<Sample, Width> samples() const {
    items<Sample, Width> values;
    detail::copy_bits(values, packed);
    return values;
  }
};

template <class T, class Second>
KERF_DETAIL_DEVICE loaded_vector<T, Second, 1> load_single(const T& sample, Second payload) {
  loaded_vector<T, Second, 1> single;
  single.packed[0] = sample;
  single.payloads[0] = payload;
  return single;
}

/// Whether a payload is read inside a loop that has several ways to read. The assembler keeps the registers of a load
/// that may be skipped for the whole of such a loop, and so spills, unless they are cleared before the load.
template <class Payload>
inline constexpr bool clears_loads = false;

/// Calls `visit(load(i))` for each i below `count`, with up to `Ahead` loads in flight. A thread loads in order.
template <int Ahead, bool Clears = false, class Index, class Load, class Visit>
KERF_DETAIL_DEVICE void read_ahead(row_readers readers, Index count, Load load, Visit& visit) {
  KERF_DETAIL_NO_UNROLL
  for (Index first = readers.rank; first < count; first += Ahead * readers.size) {
    const auto left = static_cast<unsigned>(smaller<Index>(count - first, Ahead * max_block_size));
    decltype(load(first)) loaded[Ahead];
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < Ahead; ++turn) {
      if constexpr (Clears) loaded[turn].packed = detail::blank<decltype(loaded[turn].packed), 1>()[0];
      if (turn == 0 || turn * readers.size < left) loaded[turn] = load(first + (turn * readers.size));
    }
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < Ahead; ++turn) {
      if (turn == 0 || turn * readers.size < left) visit(loaded[turn]);
    }
  }
}

template <class Payload>
using payload_value = decltype(cuda::std::declval<const Payload&>()(0, 0));

/// The samples in a vector, such that their payloads fit in one too; 0 if they cannot be read in vectors.
template <class T, class Payload>
inline constexpr int vector_width =
    vector_bytes % sizeof(T) == 0 ? vector_bytes / static_cast<int>(larger(sizeof(T), Payload::loaded_bytes)) : 0;

/// Visits each sample of `row`, which is row `y`, in some thread of `readers`.
template <class T, class Index, class Payload, class Visit>
KERF_DETAIL_DEVICE void read_row(row_readers readers, T* row, Index size, size_t y, const Payload& payload,
                                 Visit& visit) {
  constexpr int width = vector_width<T, Payload>;
  using vector = loaded_vector<plain<T>, payload_value<Payload>, width>;
  using word = typename vector::word;
  const auto head = static_cast<unsigned>(smaller<Index>(padding_to(row, sizeof(word)) / unsigned{sizeof(T)}, size));
  const Index vectors = (size - head) / width;
  const auto* words = reinterpret_cast<const word*>(row + head);
  // Threads take their places from the start of the cache line, so that a warp's load does not straddle lines.
  const unsigned skipped = (0U - padding_to(words, line_bytes)) % line_bytes / unsigned{sizeof(word)};
  const unsigned shift = skipped < readers.size ? skipped : 0;
  const row_readers lined_up = {readers.rank - shift + (readers.rank < shift ? readers.size : 0), readers.size};
  const auto payloads = payload.template vectors<width>(y, head + (lined_up.rank * width));
  const auto load = [&](Index i) {
    return vector{detail::load_words<word, 1>(words + i), payloads(head + (i * width))};
  };
  // The samples before and after the vectors. A thread loads its first early, so that it adds no wait to a short row.
  const auto loose = static_cast<unsigned>(size - (vectors * width));
  loaded_vector<plain<T>, payload_value<Payload>, 1> single;
  const auto load_loose = [&](unsigned i) {
    const Index x = i < head ? i : i + (vectors * width);
    if (i < loose) single = detail::load_single(row[x], payload(y, x));
  };
  load_loose(readers.rank);
  detail::read_ahead<Payload::ahead, clears_loads<Payload>>(lined_up, vectors, load, visit);
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = readers.rank; i < loose; i += readers.size) {
    visit(single);
    load_loose(i + readers.size);
  }
}

/// `Width` samples or indices at even steps, in place of a `loaded_vector`.
template <class Sample, class Second, int Width>
struct loaded_singles {
  static constexpr int width = Width;
  static constexpr bool in_vector = false;

  items<Sample, Width> values;
  items<Second, Width> payloads;

  [[nodiscard]] KERF_DETAIL_DEVICE const items<Sample, Width>& samples() const { return values; }
};

/// One thread's way through a plane that is taken as one long row, in steps of `width` elements for each reader.
template <class Index, class T>
class flat_walk {
 public:
  KERF_DETAIL_DEVICE flat_walk(row_readers readers, plane<T> all, unsigned width)
      : cols_(static_cast<Index>(all.cols)), wraps_(all.rows > 1) {
    const auto across = static_cast<unsigned>(larger<size_t>(smaller<size_t>(all.cols / width, 2 * max_block_size), 1));
    y = wraps_ ? readers.rank / across : 0;
    x = (readers.rank - (y * across)) * width;
    down_ = wraps_ ? readers.size / across : 0;
    right_ = (readers.size - (down_ * across)) * width;
    at = all.data + (y * all.row_stride) + (x * all.col_stride);
    const size_t step = (down_ * all.row_stride) + (right_ * all.col_stride);
    step_ = static_cast<cuda::std::ptrdiff_t>(step);
    wrapping_step_ = static_cast<cuda::std::ptrdiff_t>(step + all.row_stride - (all.cols * all.col_stride));
  }

  KERF_DETAIL_DEVICE void advance() {
    x += right_;
    const bool wrap = wraps_ && x >= cols_;
    x -= wrap ? cols_ : 0;
    y += down_ + (wrap ? 1 : 0);
    at += wrap ? wrapping_step_ : step_;
  }

  Index y;
  Index x;
  T* at;

 private:
  Index cols_;
  bool wraps_;
  unsigned down_;
  unsigned right_;
  cuda::std::ptrdiff_t step_;
  cuda::std::ptrdiff_t wrapping_step_;
};

/// Visits each sample of a plane with any strides, and loads them one by one. No thread idles at the end of a row.
template <class Index, class T, class Payload, class Visit>
KERF_DETAIL_DEVICE void read_singly(row_readers readers, plane<T> samples, const Payload& payload, Visit& visit) {
  flat_walk<Index, T> walk(readers, samples, 1);
  auto left = static_cast<Index>(samples.size());
  // Narrow loads keep the memory busy only if there are more of them. Wide indices leave no registers for that.
  if constexpr (sizeof(T) <= 8 && sizeof(Index) <= 4) {
    constexpr int width = Payload::ahead * (sizeof(T) <= 2 && sizeof(payload_value<Payload>) <= 4 ? 4 : 2);
    KERF_DETAIL_NO_UNROLL
    for (; left >= width * readers.size; left -= width * readers.size) {
      loaded_singles<plain<T>, payload_value<Payload>, width> loaded;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) {
        loaded.values[i] = *walk.at;
        loaded.payloads[i] = payload(walk.y, walk.x);
        walk.advance();
      }
      visit(loaded);
    }
  }
  const auto load = [&](Index /*i*/) {
    auto single = detail::load_single(*walk.at, payload(walk.y, walk.x));
    walk.advance();
    return single;
  };
  detail::read_ahead<Payload::ahead, clears_loads<Payload>>(readers, left, load, visit);
}

/// Whether each row is made of whole, aligned vectors of `Width` samples.
template <int Width, class T>
KERF_DETAIL_DEVICE bool is_all_vectors(plane<T> samples) {
  return samples.col_stride == 1 && (samples.cols | samples.row_stride) % Width == 0 &&
         padding_to(samples.data, Width * sizeof(T)) == 0;
}

/// Visits each sample of many short rows, in vectors if there are no samples beside those.
template <class Index, class T, class Payload, class Visit>
KERF_DETAIL_DEVICE void read_short_rows(row_readers readers, plane<T> samples, const Payload& payload, Visit visit) {
  if constexpr (constexpr int width = vector_width<T, Payload>; width > 1) {
    if (detail::is_all_vectors<width>(samples)) {
      using vector = loaded_vector<plain<T>, payload_value<Payload>, width>;
      flat_walk<Index, T> walk(readers, samples, width);
      const auto load = [&](Index /*i*/) {
        const vector loaded = {detail::load_words<typename vector::word, 1>(walk.at),
                               payload.template vectors<width>(walk.y, walk.x)(walk.x)};
        walk.advance();
        return loaded;
      };
      detail::read_ahead<Payload::ahead, clears_loads<Payload>>(readers, static_cast<Index>(samples.size() / width),
                                                                load, visit);
      return;
    }
  }
  detail::read_singly<Index>(readers, samples, payload, visit);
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
/// group. Collective, with no barrier. `Index` holds the number of samples, with some thousands to spare.
template <class Index, class Group, class T, class Payload, class Visit>
KERF_DETAIL_DEVICE void read_unordered(const Group& group, plane<T> samples, const Payload& payload, Visit visit) {
  if constexpr (constexpr int width = vector_width<T, Payload>; width != 0) {
    // Starting and ending a row takes as long as loading about this many samples one by one.
    constexpr size_t least_cols = 128;
    const bool pays = samples.rows <= 1 || samples.cols >= least_cols ||
                      (samples.cols >= least_cols / 4 && detail::is_all_vectors<width>(samples));
    // A struct that is aligned to less than its size may never meet a vector's boundary.
    if (pays && samples.col_stride == 1 && (alignof(T) == sizeof(T) || padding_to(samples.data, sizeof(T)) == 0)) {
      detail::share_rows(group, static_cast<Index>(samples.rows), samples.cols / width,
                         [&](row_readers readers, size_t y) KERF_DETAIL_LONG_LAMBDA {
                           detail::read_row(readers, samples.data + (y * samples.row_stride),
                                            static_cast<Index>(samples.cols), y, payload, visit);
                         });
      return;
    }
  }
  detail::read_singly<Index>(detail::readers_of(group), samples, payload, visit);
}

/// Visits the indices from `done` on, `Width` at a time in each thread, as long as all threads have so many.
template <int Width, class Payload, class Visit>
KERF_DETAIL_DEVICE size_t read_indices(row_readers readers, index_range all, size_t done, const Payload& payload,
                                       Visit& visit) {
  const size_t needed = Width == 1 ? readers.rank + 1 : Width * readers.size;
  KERF_DETAIL_NO_UNROLL
  for (; done + needed <= all.size(); done += Width * readers.size) {
    loaded_singles<size_t, payload_value<Payload>, Width> loaded;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      const size_t x = done + readers.rank + (as_index(i) * readers.size);
      loaded.values[i] = all.data()[x];
      loaded.payloads[i] = payload(0, x);
    }
    visit(loaded);
  }
  return done;
}

/// `read_unordered` for a generated input. Neighbouring lanes get neighbouring indices. The visitor loads single items,
/// so it gets twice as many as vectors would need to keep the memory busy.
template <class Index, class Group, class Payload, class Visit>
KERF_DETAIL_DEVICE void read_unordered(const Group& group, index_range all, const Payload& payload, Visit visit) {
  const row_readers readers = detail::readers_of(group);
  const size_t done = detail::read_indices<2 * loads_in_flight>(readers, all, 0, payload, visit);
  detail::read_indices<1>(readers, all, done, payload, visit);
}

/// What `read_unordered` takes for `size` elements that are `stride` apart.
template <class T>
KERF_DETAIL_DEVICE plane<const T> readable(const T* data, size_t size, size_t stride) {
  return {data, 1, size, 0, stride};
}
KERF_DETAIL_DEVICE index_range readable(index_pointer data, size_t size, size_t /*stride*/) { return {data, size}; }

}  // namespace kerf::detail
