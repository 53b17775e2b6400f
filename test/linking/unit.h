// The calls of unit.cu, which is compiled several times with different flags. Plain C++ files include this header too.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <kerf/kerf.cuh>

namespace test {

enum class build {
  usual,    ///< nvcc's default flags, for the device's own architecture.
  older,    ///< The same for sm_80, which has no clusters, with PTX for later devices.
  unusual,  ///< A default stream for each thread, fast math and KERF_CHECKS.
};

using cuda::std::span;
using two_arrays = decltype(kerf::layout(kerf::array<char>(1), kerf::array<double>(1)));

/// So many 32-bit items need more than the 48 KiB of shared memory that a kernel has without opting in.
constexpr std::size_t over_48_kib = 15'000;

/// `Build` only keeps the names of the copies apart. The templates of kerf that they use have the same arguments.
template <build Build>
struct unit {
  static kerf::status scan(span<const float> in, span<float> out);
  static kerf::status count(span<const int> samples, span<unsigned> counts, cudaStream_t stream);
  /// Reverses the values in one block's shared memory, through kerf::launch.
  static kerf::status reverse(span<int> values, cudaStream_t stream);
  /// Passes the values to a kernel that does not use them.
  static kerf::status ignore(span<int> values);
  /// Keeps the stream busy for a while, and then writes ones.
  static kerf::status write_ones_slowly(span<float> values, cudaStream_t stream);

  // Not in the unusual build, so that the other builds have some of kerf's templates that it lacks.
  static kerf::status scan_on(span<const float> in, span<float> out, cudaStream_t stream);
  static kerf::status scan_with(span<const float> in, span<float> out, span<char> workspace, cudaStream_t stream);
  static kerf::status workspace_size(span<const float> in, span<float> out, std::size_t& bytes);

  /// Only in the unusual build. One copy is enough for the check of symbols, and it is slow to compile.
  static kerf::status sum_boxes(kerf::image_view<const int> in, kerf::image_view<int> out, int radius);

  // These need no device. A type of kerf's with internal linkage in their parameters would fail to link.
  static int bin_of_last(kerf::image_view<const int> pixels, const kerf::even_bins<int>& bins);
  static std::size_t bytes_of(const two_arrays& arrays);
  static void copy_status(const kerf::status& from, kerf::status& to);
};

}  // namespace test
