// A block reads a range or an image in 16-byte loads, from any address and of any size, when the order does not matter.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/thread.cuh>
#include <kerf/memory/view_as.cuh>

namespace kerf::detail {

/// Loads that a thread has in flight. With four, 1024 threads on each multiprocessor of an H100 keep its memory busy.
inline constexpr int loads_in_flight = 4;

/// The threads that read a row together.
struct crew {
  unsigned rank;
  unsigned size;
};

// A *companion* gives a second value with each sample. It has `companion(y, x)`, `loaded_bytes` for each value, and
// `vectors<Width>(y, first)`: a function from a column to `Width` values, for a thread whose first column is `first`.

/// The companion of samples that have no weights.
struct ones {
  static constexpr size_t loaded_bytes = 0;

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
template <class Word, class Second, int Width>
struct loaded_vector {
  items<Word, 1> samples;
  items<Second, Width> companions;
};

/// Calls `visit(sample, companion)` for what `load(i)` gives, for each i below `count`.
template <class Sample, int Width, int Ahead, class Load, class Visit>
KERF_DETAIL_DEVICE void read_ahead(crew readers, size_t count, Load load, Visit& visit) {
  KERF_DETAIL_NO_UNROLL
  for (size_t first = readers.rank; first < count; first += Ahead * readers.size) {
    const auto left = static_cast<unsigned>(smaller<size_t>(count - first, Ahead * max_block_size));
    decltype(load(first)) loaded[Ahead];
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < Ahead; ++turn) {
      if (turn == 0 || turn * readers.size < left) loaded[turn] = load(first + (turn * readers.size));
    }
    KERF_DETAIL_UNROLL
    for (unsigned turn = 0; turn < Ahead; ++turn) {
      if (turn == 0 || turn * readers.size < left) {
        items<Sample, Width> samples;
        detail::copy_bits(samples, loaded[turn].samples);
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Width; ++i) visit(samples[i], loaded[turn].companions[i]);
      }
    }
  }
}

template <class Companion>
inline constexpr int loads_ahead = Companion::loaded_bytes == 0 ? loads_in_flight : loads_in_flight / 2;

template <class Companion>
using companion_value = decltype(cuda::std::declval<const Companion&>()(0, 0));

/// The samples in a vector, such that their companions fit in one too; 0 if they cannot be read in vectors.
template <class T, class Companion>
inline constexpr int vector_width =
    vector_bytes % sizeof(T) == 0 ? vector_bytes / static_cast<int>(larger(sizeof(T), Companion::loaded_bytes)) : 0;

/// Calls `visit(sample, companion)` for each sample of `row`, which is row `y`, in some thread of the crew.
template <class T, class Companion, class Visit>
KERF_DETAIL_DEVICE void read_row(crew readers, span<T> row, size_t y, const Companion& companion, Visit& visit) {
  constexpr int width = vector_width<T, Companion>;
  using word = word_of<sizeof(T) * width>;
  const auto head = static_cast<unsigned>(smaller(padding_to(row.data(), sizeof(word)) / sizeof(T), row.size()));
  const size_t vectors = (row.size() - head) / width;
  const auto* words = reinterpret_cast<const word*>(row.data() + head);
  const auto companions = companion.template vectors<width>(y, head + (readers.rank * width));
  const auto load = [&](size_t i) {
    return loaded_vector<word, companion_value<Companion>, width>{detail::load_words<word, 1>(words + i),
                                                                  companions(head + (i * width))};
  };
  detail::read_ahead<plain<T>, width, loads_ahead<Companion>>(readers, vectors, load, visit);
  const auto loose = static_cast<unsigned>(row.size() - (vectors * width));
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = readers.rank; i < loose; i += readers.size) {
    const size_t x = i < head ? i : i + (vectors * width);
    visit(row[x], companion(y, x));
  }
}

/// The same for a row whose samples must be loaded one by one.
template <class T, class Companion, class Visit>
KERF_DETAIL_DEVICE void read_singly(crew readers, plane<T> samples, size_t y, const Companion& companion,
                                    Visit& visit) {
  const auto load = [&](size_t x) {
    loaded_vector<plain<T>, companion_value<Companion>, 1> single;
    single.samples[0] = samples(y, x);
    single.companions[0] = companion(y, x);
    return single;
  };
  detail::read_ahead<plain<T>, 1, loads_ahead<Companion>>(readers, samples.cols, load, visit);
}

/// Splits the block into crews that suit rows of about `loads` loads, and calls `read(crew, y)` for each row.
template <class Read>
KERF_DETAIL_DEVICE void share_rows(size_t rows, size_t loads, Read read) {
  const auto threads = static_cast<unsigned>(block_size());
  const auto rank = static_cast<unsigned>(thread_rank());
  unsigned size = threads;
  if (rows > 1) {
    // Enough threads to have a whole row in flight, and no fewer than read a cache line at once.
    constexpr size_t line_vectors = 128 / vector_bytes;
    const size_t wanted = larger(loads / loads_in_flight, smaller(loads, line_vectors));
    for (size = 1; size < wanted && size * 2 <= threads;) size *= 2;
  }
  // Spelled out for one row, so that a range costs no division.
  const unsigned crews = rows > 1 ? threads / size : 1;
  const unsigned own_crew = rows > 1 ? rank / size : 0;
  if (own_crew >= crews) return;
  KERF_DETAIL_NO_UNROLL
  for (size_t y = own_crew; y < rows; y += crews) read(crew{rank - (own_crew * size), size}, y);
}

/// Calls `visit(sample, companion)` once for each sample, in some thread of the block. Collective, with no barrier.
template <class T, class Companion, class Visit>
KERF_DETAIL_DEVICE void read_unordered(plane<T> samples, const Companion& companion, Visit visit) {
  if constexpr (vector_width<T, Companion> != 0) {
    // A struct that is aligned to less than its size may never meet a vector's boundary.
    if (samples.col_stride == 1 && (alignof(T) == sizeof(T) || padding_to(samples.data, sizeof(T)) == 0)) {
      detail::share_rows(samples.rows, samples.cols / vector_width<T, Companion>, [&](crew readers, size_t y) {
        detail::read_row(readers, span<T>(samples.data + (y * samples.row_stride), samples.cols), y, companion, visit);
      });
      return;
    }
  }
  detail::share_rows(samples.rows, samples.cols,
                     [&](crew readers, size_t y) { detail::read_singly(readers, samples, y, companion, visit); });
}

/// Contiguous samples as one row, which is the quickest to read.
template <class T>
__host__ __device__ constexpr plane<T> as_one_row(plane<T> samples) {
  return {samples.data, 1, samples.size(), samples.size(), 1};
}

}  // namespace kerf::detail
