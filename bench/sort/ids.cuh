// Ids to sort, and the check of their order.
#pragma once

#include "../support/compare.cuh"

namespace bench {

enum class ids_kind { uniform, constant, sorted, skewed };

inline std::string name_of(ids_kind kind) {
  const char* names[] = {"uniform", "constant", "sorted", "skewed"};
  return names[static_cast<int>(kind)];
}

struct make_id {
  ids_kind kind;
  size_t size;
  unsigned bins;

  __device__ unsigned operator()(size_t i) const {
    if (kind == ids_kind::constant) return bins / 2;
    if (kind == ids_kind::sorted) return static_cast<unsigned>(i * bins / size);
    if (kind == ids_kind::uniform) return random_bits(i) % bins;
    // Zipf's law: each doubling of the id gets an equal share.
    return min(static_cast<unsigned>(powf(static_cast<float>(bins) + 1, random_unit(i))) - 1, bins - 1);
  }
};

/// Whether slot i lies in its id's run and follows slot i - 1. If that holds for all, every index is there once.
template <class Index>
struct is_in_order {
  cuda::std::span<const unsigned> ids;
  const Index* order;
  const Index* offsets;  // or null

  __device__ bool operator()(size_t i) const {
    const size_t earlier = order[i == 0 ? 0 : i - 1];
    if (order[i] >= ids.size() || earlier >= ids.size()) return false;
    const unsigned id = ids[order[i]];
    if (offsets != nullptr && (i < offsets[id] || i >= offsets[id + 1])) return false;
    return i == 0 || ids[earlier] < id || (ids[earlier] == id && earlier < order[i]);
  }
};

struct own_index {
  __device__ size_t operator()(size_t i) const { return i; }
};

}  // namespace bench
