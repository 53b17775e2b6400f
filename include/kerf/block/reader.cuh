// A block reads a range in 16-byte loads, from any address and of any length, when the order does not matter.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/thread.cuh>
#include <kerf/memory/view_as.cuh>

namespace kerf::detail {

/// Loads that a thread has in flight. With four, one block of 1024 threads on each multiprocessor of an H100 keeps
/// its memory busy.
inline constexpr int loads_in_flight = 4;

template <class T, class Visit>
KERF_DETAIL_DEVICE void read_singly(span<T> samples, Visit& visit) {
  KERF_DETAIL_NO_UNROLL
  for (auto i = static_cast<size_t>(thread_rank()); i < samples.size(); i += static_cast<size_t>(block_size())) {
    visit(samples[i]);
  }
}

/// Reads `vectors` whole vectors from an aligned address.
template <class T, class Visit>
KERF_DETAIL_DEVICE void read_vectors(const T* samples, size_t vectors, Visit& visit) {
  constexpr int width = vector_bytes / sizeof(T);
  const auto threads = static_cast<size_t>(block_size());
  KERF_DETAIL_NO_UNROLL
  for (auto first = static_cast<size_t>(thread_rank()); first < vectors; first += loads_in_flight * threads) {
    items<T, width> loaded[loads_in_flight];
    KERF_DETAIL_UNROLL
    for (unsigned load = 0; load < loads_in_flight; ++load) {
      // Past the end a thread reads its first vector again, which keeps branches from between the loads.
      const size_t vector = first + (load * threads);
      loaded[load] = detail::load_words<T, width>(samples + ((vector < vectors ? vector : first) * width));
    }
    KERF_DETAIL_UNROLL
    for (unsigned load = 0; load < loads_in_flight; ++load) {
      if (first + (load * threads) >= vectors) break;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < width; ++i) visit(loaded[load][i]);
    }
  }
}

/// Calls `visit(sample)` once for each sample, in some thread of the block. Collective, with no barrier.
template <class T, class Visit>
KERF_DETAIL_DEVICE void read_unordered(span<T> samples, Visit visit) {
  if constexpr (vector_bytes % sizeof(T) == 0) {
    constexpr size_t width = vector_bytes / sizeof(T);
    const unsigned gap = padding_to(samples.data(), vector_bytes);
    // A struct that is aligned to less than its size may never meet a vector's boundary.
    const size_t head = gap % sizeof(T) == 0 ? smaller(gap / sizeof(T), samples.size()) : samples.size();
    const size_t vectors = (samples.size() - head) / width;
    detail::read_vectors<plain<T>>(samples.data() + head, vectors, visit);
    detail::read_singly(samples.first(head), visit);
    detail::read_singly(samples.subspan(head + (vectors * width)), visit);
  } else {
    detail::read_singly(samples, visit);
  }
}

}  // namespace kerf::detail
