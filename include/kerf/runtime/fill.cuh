// A kernel that takes the place of a memset. Unlike a memset, it can overlap the kernel that follows it.
#pragma once

#include <kerf/runtime/launcher.cuh>

namespace kerf::detail {
namespace {

template <class Word>
__global__ void fill_words(span<Word> words, Word value) {
  await_previous_kernel();
  release_next_kernel();
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < words.size(); i += threads) words[i] = value;
}

/// Sets each of `words` to `value`. Launch the next kernel on `on_stream.dependent()`.
template <class Word>
status launch_fill(span<Word> words, Word value, launch_stream on_stream) {
  constexpr unsigned threads = 256;
  constexpr size_t most_blocks = 512;  // all are resident at once, so the next kernel is released early
  const auto blocks = static_cast<unsigned>(smaller(divide_up<size_t>(words.size(), threads), most_blocks));
  return detail::launch_own(fill_words<Word>, blocks, threads, kerf::array<byte>(0), on_stream, words, value);
}

/// The same with zeros, for bytes that are aligned for `Word`, and are a whole number of them.
template <class Word = uint4>
status launch_clear(span<byte> bytes, launch_stream on_stream) {
  const span<Word> words(reinterpret_cast<Word*>(bytes.data()), bytes.size() / sizeof(Word));
  return detail::launch_fill(words, Word{}, on_stream);
}

}  // namespace
}  // namespace kerf::detail
