// An operator that is associative and not commutative.
#pragma once

#include <cuda_runtime.h>

namespace test {

/// The map x -> scale * x + offset, in wrapping `Word`s. It has no default constructor.
template <class Word>
struct affine_map {
  __host__ __device__ affine_map(unsigned a, unsigned b) : scale(static_cast<Word>(a)), offset(static_cast<Word>(b)) {}

  Word scale;
  Word offset;
};

using affine = affine_map<unsigned>;

/// Applies the earlier map first.
struct compose {
  template <class Word>
  __host__ __device__ affine_map<Word> operator()(const affine_map<Word>& earlier,
                                                  const affine_map<Word>& later) const {
    const unsigned scale = later.scale;
    return {scale * earlier.scale, (scale * earlier.offset) + later.offset};
  }
};

}  // namespace test
