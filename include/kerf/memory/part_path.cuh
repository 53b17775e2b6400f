// The name of a part: the way to it from the root of its layout. "0[3].1" is part 1 of copy 3 of part 0.
#pragma once

#include <kerf/core/integer.cuh>

namespace kerf::detail {

/// A path in one word, so that a kernel can carry it. It keeps the first six steps.
class part_path {
 public:
  /// Stands for all copies of a repeat, and for a copy whose number is too large to keep. It is written "[i]".
  static constexpr unsigned any_copy = 511;

  struct name {
    char text[32];
  };

  [[nodiscard]] __host__ __device__ constexpr part_path part(unsigned i) const {
    return then(smaller(i + 1, first_copy - 1));
  }
  [[nodiscard]] __host__ __device__ constexpr part_path copy(unsigned i) const {
    return then(first_copy + smaller(i, unsigned{any_copy}));
  }

  /// A part that stands alone is "0".
  [[nodiscard]] __host__ __device__ constexpr name spelled() const {
    name result = {"0"};
    char* next = result.text;
    for (int shift = (most_steps - 1) * step_bits; shift >= 0; shift -= step_bits) {
      const auto step = static_cast<unsigned>(steps_ >> shift) % (1U << step_bits);
      if (step >= first_copy) {
        *next++ = '[';
        next = write_number(next, step - first_copy);
        *next++ = ']';
      } else if (step > 0) {
        if (next != result.text) *next++ = '.';
        next = write_number(next, step - 1);
      }
    }
    return result;
  }

 private:
  // A step is 0 for none, 1 + i for part i, and first_copy + i for copy i.
  static constexpr int step_bits = 10;
  static constexpr int most_steps = 6;
  static constexpr unsigned first_copy = 512;

  [[nodiscard]] __host__ __device__ constexpr part_path then(unsigned step) const {
    part_path longer = *this;
    if (steps_ >> ((most_steps - 1) * step_bits) == 0) longer.steps_ = (steps_ << step_bits) | step;
    return longer;
  }

  __host__ __device__ static constexpr char* write_number(char* next, unsigned number) {
    if (number == any_copy) {
      *next++ = 'i';
      return next;
    }
    for (unsigned unit = 100; unit > 0; unit /= 10) {
      if (number >= unit || unit == 1) *next++ = static_cast<char>('0' + (number / unit % 10));
    }
    return next;
  }

  unsigned long long steps_ = 0;
};

}  // namespace kerf::detail
