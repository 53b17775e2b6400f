// The check of a scan of tiles.
#pragma once

#include <cstddef>

namespace {

/// Whether each result is its item, added to the result before it in a tile. Tiles of one item are a copy.
template <class T>
struct is_scanned {
  const T* in;
  const T* out;
  size_t tile;
  __device__ bool operator()(size_t i) const {
    return out[i] == static_cast<T>(in[i] + (i % tile == 0 ? 0 : out[i - 1]));
  }
};

}  // namespace
