// A grid for more tiles than its y can count.
#pragma once

#include <kerf/runtime/launcher.cuh>

namespace kerf::detail {

/// A grid with `along` blocks in x, and at least `across` in y and z together.
inline dim3 grid_of(size_t along, size_t across) {
  constexpr size_t most_grid_y = 65535;
  const size_t layers = divide_up(across, most_grid_y);
  return {detail::saturated_count(along), detail::saturated_count(divide_up(across, layers)),
          detail::saturated_count(layers)};
}

}  // namespace kerf::detail
