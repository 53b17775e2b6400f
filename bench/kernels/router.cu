// Mixture-of-experts routing: the best few of each token's logits, best first, and their softmax. It is written with
// warp_select, and by hand.
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

using cuda::std::span;

constexpr unsigned threads = 128;
constexpr unsigned all_lanes = 0xffffffff;

/// A token has `Width` lanes, and each of those has `InLane` logits. The tokens fill whole warps.
template <int InLane, int Width, int Chosen>
struct routing {
  static constexpr int experts = InLane * Width;

  const float* logits;
  unsigned tokens;
  int* chosen;
  float* weights;

  __device__ static unsigned token() { return ((blockIdx.x * threads) + threadIdx.x) / Width; }
  __device__ static unsigned lane() { return threadIdx.x % Width; }

  /// Lane j has winner j.
  __device__ void finish(float logit, int expert) const {
    const float largest = __shfl_sync(all_lanes, logit, 0, Width);
    const float share = lane() < Chosen ? __expf(logit - largest) : 0;
    float total = share;
    for (int distance = Chosen / 2; distance > 0; distance /= 2) total += __shfl_xor_sync(all_lanes, total, distance);
    if (lane() >= Chosen) return;
    chosen[(token() * Chosen) + lane()] = expert;
    weights[(token() * Chosen) + lane()] = share / total;
  }
};

template <int InLane, int Width, int Chosen>
__global__ void __launch_bounds__(threads) with_kerf(routing<InLane, Width, Chosen> job) {
  if (job.token() >= job.tokens) return;
  const size_t warp = (blockIdx.x * (threads / 32)) + (threadIdx.x / 32);
  float own[InLane];
  kerf::load(kerf::this_warp(), span(job.logits + (warp * 32 * InLane), 32 * InLane), own);
  const auto [logit, expert] = kerf::warp_select<Width>().top_k(own, Chosen, kerf::best_first);
  job.finish(logit, expert);
}

template <int Width>
__device__ unsigned greatest(unsigned x) {
  int done = 1;
#if __CUDA_ARCH__ >= 800
  if constexpr (Width == 32) {
    x = __reduce_max_sync(all_lanes, x);
    done = Width;
  }
#endif
  for (; done < Width; done *= 2) x = max(x, __shfl_xor_sync(all_lanes, x, done));
  return x;
}

/// Each round finds the greatest key, and then the lowest index that has it. It does not handle NaN or -0.
template <int InLane, int Width, int Chosen>
__global__ void __launch_bounds__(threads) by_hand(routing<InLane, Width, Chosen> job) {
  if (job.token() >= job.tokens) return;
  struct alignas(InLane % 4 == 0 ? 16 : 4) lane_bits {
    unsigned at[InLane];
  };
  lane_bits keys = reinterpret_cast<const lane_bits*>(job.logits)[(blockIdx.x * threads) + threadIdx.x];
  const auto flips = [](unsigned bits) { return static_cast<unsigned>(static_cast<int>(bits) >> 31) | 0x80000000U; };
  for (unsigned& key : keys.at) key ^= flips(key);
  unsigned won = 0;
  unsigned expert = 0;
#pragma unroll
  for (unsigned round = 0; round < Chosen; ++round) {
    unsigned own = keys.at[0];
    unsigned place = 0;
    for (unsigned i = 1; i < InLane; ++i) {
      if (keys.at[i] > own) place = i;
      own = max(own, keys.at[i]);
    }
    const unsigned top = greatest<Width>(own);
    const unsigned index = ~greatest<Width>(own == top ? ~((job.lane() * InLane) + place) : 0);
    for (unsigned i = 0; i < InLane; ++i) {
      if (index == (job.lane() * InLane) + i) keys.at[i] = 0;
    }
    if (job.lane() == round) {
      won = top;
      expert = index;
    }
  }
  job.finish(__uint_as_float(won ^ flips(~won)), static_cast<int>(expert));
}

/// Whether output i names the expert that as many others beat as its place says, and has that expert's weight.
template <int InLane, int Width, int Chosen>
struct is_routed {
  routing<InLane, Width, Chosen> job;

  __device__ bool operator()(size_t i) const {
    const float* logits = job.logits + (i / Chosen * job.experts);
    const int* chosen = job.chosen + (i / Chosen * Chosen);
    float total = 0;
    for (int place = 0; place < Chosen; ++place) {
      if (chosen[place] < 0 || chosen[place] >= job.experts) return false;
      total += expf(logits[chosen[place]]);
    }
    const int own = job.chosen[i];
    size_t better = 0;
    for (int other = 0; other < job.experts; ++other) {
      better += logits[other] > logits[own] || (logits[other] == logits[own] && other < own) ? 1 : 0;
    }
    return better == i % Chosen && fabsf(job.weights[i] - (expf(logits[own]) / total)) < 1e-4F;
  }
};

struct any_logit {
  __device__ float operator()(size_t i) const { return (8 * bench::random_unit(i)) - 4; }
};

template <int InLane, int Width, int Chosen>
void time_routing(unsigned tokens) {
  constexpr size_t experts = InLane * Width;
  const std::string name = std::to_string(Chosen) + " of " + std::to_string(experts) + " experts, ";
  bench::row(name + bench::count(tokens) + " tokens", [&] {
    const auto logits = bench::take<float>(tokens * experts);
    const auto chosen = bench::take<int>(size_t{tokens} * Chosen);
    const auto weights = bench::take<float>(chosen.size());
    bench::fill(logits, any_logit{});
    const routing<InLane, Width, Chosen> job = {logits.data(), tokens, chosen.data(), weights.data()};
    const auto time = [&](auto kernel, const char* what) {
      bench::poison(chosen);
      bench::poison(weights);
      const unsigned blocks = ((tokens * Width) + threads - 1) / threads;
      const double us = bench::replayed_us(
          [&](cudaStream_t stream) { return kerf::launch(kernel, blocks, threads, kerf::layout(), stream, job); });
      bench::check_each(chosen.size(), is_routed<InLane, Width, Chosen>{job}, what);
      return us;
    };
    bench::ours(time(with_kerf<InLane, Width, Chosen>, "warp_select"));
    bench::peer("By hand", time(by_hand<InLane, Width, Chosen>, "the kernel by hand"));
    cudaFuncAttributes compiled{};
    bench::check(cudaFuncGetAttributes(&compiled, with_kerf<InLane, Width, Chosen>));
    bench::note("Registers", compiled.numRegs);
  });
}

const bench::table routers("router", [] {
  for (const unsigned tokens : {64, 65'536}) {
    time_routing<4, 2, 2>(tokens);
    time_routing<8, 8, 8>(tokens);
    time_routing<8, 32, 8>(tokens);
    time_routing<12, 32, 8>(tokens);
  }
});

}  // namespace
