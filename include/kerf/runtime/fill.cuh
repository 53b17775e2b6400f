// A kernel that takes the place of a memset. Unlike a memset, it can overlap the kernel that follows it.
#pragma once

#include <kerf/runtime/launcher.cuh>

namespace kerf::detail {
namespace {

/// Whether the kernel after a fill is sure to call `await_previous_kernel`. A user's kernel is not: it may take no
/// tile. If it started early, it could then end first, and the fill would write to scratch that already has another
/// use.
enum class next_kernel { waits, may_not_wait };

template <class Word>
__global__ void fill_words(span<Word> words, Word value, next_kernel next) {
  await_previous_kernel();
  if (next == next_kernel::waits) release_next_kernel();
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < words.size(); i += threads) words[i] = value;
  if (next == next_kernel::may_not_wait) __threadfence();  // finish the writes: returning releases the next kernel
}

/// Sets each of `words` to `value`. Launch the next kernel on `on_stream.dependent()`.
template <class Word>
status launch_fill(span<Word> words, Word value, launch_stream on_stream, next_kernel next = next_kernel::waits) {
  constexpr unsigned threads = 256;
  constexpr size_t most_blocks = 512;  // all are resident at once, so the next kernel is released early
  const auto blocks = static_cast<unsigned>(smaller(divide_up<size_t>(words.size(), threads), most_blocks));
  return detail::launch_own(fill_words<Word>, blocks, threads, kerf::array<byte>(0), on_stream, words, value, next);
}

/// Sets `pays` to whether a short kernel is a better way to clear memory than a memset. The next kernel can overlap it,
/// but on an H200 the host spent 3 microseconds more on it. So it pays in a graph, or if the call must overlap the
/// user's previous kernel.
inline status ask_if_fill_pays(launch_stream on_stream, bool& pays) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  KERF_DETAIL_TRY(from_cuda(cudaStreamIsCapturing(on_stream, &capture), "ask about the stream"));
  pays = on_stream.is_dependent || capture != cudaStreamCaptureStatusNone;
  return {};
}

/// `launch_clear` for a caller that has asked if a fill pays. A large call is not limited by the host, so its kernel
/// always overlaps the clearing.
template <class Word>
status launch_memset_or_fill(span<byte> bytes, launch_stream& on_stream, bool fill_pays, next_kernel next) {
  constexpr size_t least_overlapped_bytes = 12 << 10;  // about 750 tiles
  if (!fill_pays && bytes.size() < least_overlapped_bytes) {
    return from_cuda(cudaMemsetAsync(bytes.data(), 0, bytes.size(), on_stream), "clear the scratch");
  }
  const span<Word> words(reinterpret_cast<Word*>(bytes.data()), bytes.size() / sizeof(Word));
  KERF_DETAIL_TRY(detail::launch_fill(words, Word{}, on_stream, next));
  on_stream = on_stream.dependent();
  return {};
}

/// Zeroes the scratch of a look-back, which is whole and aligned `Word`s, and sets `on_stream` to the way in which the
/// next kernel must be launched.
template <class Word = uint4>
status launch_clear(span<byte> bytes, launch_stream& on_stream) {
  bool fill_pays = false;
  KERF_DETAIL_TRY(ask_if_fill_pays(on_stream, fill_pays));
  return detail::launch_memset_or_fill<Word>(bytes, on_stream, fill_pays, next_kernel::waits);
}

/// Zeroes the scratch of a grid_carry's `state`. For 4 to 64 KiB in a plain launch, it zeroes only the counter's line,
/// and the first tile zeroes the rest. On an H200, a memset of over 4 KiB delays the next kernel by about 2
/// microseconds more than a shorter one, and so does a fill. With that delay, scans and compactions of 2 to 10 million
/// items are slower than CUB's.
template <class LookBack>
status launch_clear_carry(LookBack& state, launch_stream& on_stream, next_kernel next = next_kernel::waits) {
  constexpr size_t most_quick_bytes = 4 << 10;
  constexpr size_t most_bytes_for_one_block = 64 << 10;  // at twice this, a fill was as fast
  const size_t bytes = LookBack::bytes(state.tiles);
  bool fill_pays = false;
  KERF_DETAIL_TRY(ask_if_fill_pays(on_stream, fill_pays));
  state.clears_statuses = !fill_pays && bytes > most_quick_bytes && bytes <= most_bytes_for_one_block;
  const span<byte> cleared(state.scratch, state.clears_statuses ? size_t{LookBack::counter_bytes} : bytes);
  return detail::launch_memset_or_fill<uint4>(cleared, on_stream, fill_pays, next);
}

}  // namespace
}  // namespace kerf::detail
