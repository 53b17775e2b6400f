// How the counts of a device-wide histogram are cleared, unless they are kept.
//
// Usually a memset does that. In a graph, a short kernel does, and the counting overlaps it. A small call outside a
// graph is limited by the host, so it saves the second call of the runtime: its counting kernel clears the counts too.
// On an H200, that saves 0.7 of 12.6 microseconds for 3,840 x 2,160 bytes.
//
// That kernel gets a *token*, a number that no other call has. The first block that writes the token to `claimed`
// clears the counts, and then writes it to `cleared`. The others wait for that before they flush. They wait only for a
// block that is running, so they cannot hang. Nothing is reset, since the next call has another token.
//
// Kernels that share those two words must not overlap. So each stream has its own, and a graph, which can be replayed
// on any stream and would repeat its token, uses none.
#pragma once

#include <atomic>
#include <kerf/arch/global_memory.cuh>
#include <kerf/histogram/device_plan.cuh>
#include <kerf/runtime/fill.cuh>

namespace kerf::detail {

/// A slot stays with the first stream that takes it. Any later stream that maps to it uses a memset.
inline constexpr unsigned clearing_slots = 256;

struct clearing_slot {
  unsigned long long claimed;
  unsigned long long cleared;
};

namespace {

template <class Count>
__global__ void clear_counts(plane<Count> counts) {
  await_previous_kernel();
  release_next_kernel();
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < counts.size(); i += step) {
    counts(i / counts.cols, i % counts.cols) = 0;
  }
}

/// Sets `token` for one launch on `stream`, which is not being captured. Leaves it alone if the stream has no slot.
inline status take_clearing_token(cudaStream_t stream, clearing_token& token) {
  static std::atomic<unsigned long long> owners[clearing_slots];  // one more than a stream's id, or 0
  static std::atomic<unsigned long long> tokens_taken;
  unsigned long long id = 0;  // unlike a handle, an id is never used for a second stream
  KERF_DETAIL_TRY(from_cuda(cudaStreamGetId(stream, &id), "ask about the stream"));
  const auto slot = static_cast<unsigned>(id % clearing_slots);
  unsigned long long owner = 0;
  if (owners[slot].compare_exchange_strong(owner, id + 1) || owner == id + 1) token = {++tokens_taken, slot};
  return {};
}

/// Returns once some block of this kernel has cleared the contiguous `counts`. Collective, and a barrier.
template <class Count>
KERF_DETAIL_DEVICE void clear_once(plane<Count> counts, clearing_token token) {
  constexpr unsigned backoff_nanoseconds = 20;
  static clearing_slot slots[clearing_slots];  // in global memory
  clearing_slot& slot = slots[token.slot];
  bool clears = false;
  if (threadIdx.x == 0 && load_acquire(&slot.cleared) != token.number) {
    clears = atomicExch(&slot.claimed, token.number) != token.number;
    while (!clears && load_acquire(&slot.cleared) != token.number) __nanosleep(backoff_nanoseconds);
  }
  if (!seldom(__syncthreads_or(clears ? 1 : 0) != 0)) return;
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = threadIdx.x; i < static_cast<unsigned>(counts.size()); i += blockDim.x) counts.data[i] = 0;
  __syncthreads();  // the release below covers the zeros of all threads
  if (threadIdx.x == 0) store_release(&slot.cleared, token.number);
}

/// Waits until a block may flush to the counts, however they are cleared. Collective, and a barrier.
template <class Count>
KERF_DETAIL_DEVICE void await_cleared(plane<Count> counts, clearing_token token) {
  if (token.number != 0) return detail::clear_once(counts, token);
  __syncthreads();
  await_previous_kernel();
}

}  // namespace
}  // namespace kerf::detail
