// The forward pass of a selective state-space layer (Mamba) in bfloat16: 16 states, 128 threads of 16 steps.
// One kernel body takes its loads and its scan from kerf, from CUB, or written by hand.
#include <cuda_bf16.h>

#include <cmath>
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

using cuda::std::span;
using narrow = __nv_bfloat16;

constexpr int threads = 128;
constexpr int items = 16;
constexpr int tile = threads * items;
constexpr int states = 16;
constexpr int batches = 4;
constexpr int channels = 1536;

struct then {
  __device__ float2 operator()(float2 first, float2 second) const {
    return {first.x * second.x, (second.x * first.y) + second.y};
  }
};

/// `rest` gives row `y` from step `first` on.
struct plain_rows {
  template <class T>
  __device__ static span<T> rows(T* data, int /*count*/, int steps) {
    return {data, static_cast<unsigned>(steps)};
  }

  template <class T>
  __device__ static span<T> rest(span<T> first_row, unsigned y, int first) {
    const auto steps = static_cast<int>(first_row.size());
    return {first_row.data() + (static_cast<int>(y) * steps) + first, static_cast<unsigned>(steps - first)};
  }
};

struct aligned_rows {
  template <class T>
  __device__ static auto rows(T* data, int count, int steps) {
    return kerf::aligned(kerf::image(data, count, static_cast<unsigned>(steps)));
  }

  template <class Image>
  __device__ static auto rest(const Image& image, unsigned y, unsigned first) {
    return image[y].subspan(first);
  }
};

template <class Rows>
struct kerf_moves : Rows {
  template <class Range>
  __device__ void load(Range in, float (&own)[items]) {
    kerf::load(in, own, kerf::fill(0));
  }
  template <class Range>
  __device__ void store(const float (&own)[items], Range out) {
    kerf::store(own, out);
  }
};

/// Only for rows of whole, aligned vectors.
struct hand_moves : plain_rows {
  static constexpr int in_vector = 8;

  __device__ void load(span<const narrow> in, float (&own)[items]) {
    for (int first = 0; first < items; first += in_vector) {
      const int place = (static_cast<int>(threadIdx.x) * items) + first;
      uint4 bits = {};
      if (place < static_cast<int>(in.size())) bits = *reinterpret_cast<const uint4*>(in.data() + place);
      narrow values[in_vector];
      memcpy(static_cast<void*>(values), &bits, sizeof bits);
      for (int i = 0; i < in_vector; ++i) own[first + i] = values[i];
    }
  }

  __device__ void store(const float (&own)[items], span<narrow> out) {
    for (int first = 0; first < items; first += in_vector) {
      const int place = (static_cast<int>(threadIdx.x) * items) + first;
      narrow values[in_vector];
      for (int i = 0; i < in_vector; ++i) values[i] = own[first + i];
      uint4 bits;
      memcpy(&bits, values, sizeof bits);
      if (place < static_cast<int>(out.size())) *reinterpret_cast<uint4*>(out.data() + place) = bits;
    }
  }
};

struct cub_moves : plain_rows {
  using loader = cub::BlockLoad<narrow, threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using storer = cub::BlockStore<narrow, threads, items, cub::BLOCK_STORE_WARP_TRANSPOSE>;

  loader::TempStorage loading;
  storer::TempStorage storing;

  __device__ void load(span<const narrow> in, float (&own)[items]) {
    narrow values[items];
    __syncwarp();
    loader(loading).Load(in.data(), values, static_cast<int>(in.size()), narrow{});
    for (int i = 0; i < items; ++i) own[i] = values[i];
  }

  __device__ void store(const float (&own)[items], span<narrow> out) {
    narrow values[items];
    for (int i = 0; i < items; ++i) values[i] = own[i];
    storer(storing).Store(out.data(), values, static_cast<int>(out.size()));
  }
};

template <bool Length>
struct kerf_scan {
  using storage = kerf::scan_storage<float2, threads>;
  kerf::block_scan<float2, threads> scan;

  __device__ explicit kerf_scan(storage& shared) : scan(shared, kerf::synced) {}

  __device__ float2 operator()(float2 (&own)[items], float2 carry, [[maybe_unused]] int left,
                               unsigned /*state*/) const {
    if constexpr (Length) {
      return scan.inclusive(own, kerf::op(then{}), kerf::init(carry), kerf::length(left));
    } else {
      return scan.inclusive(own, kerf::op(then{}), kerf::init(carry));
    }
  }
};

struct cub_scan {
  using scan = cub::BlockScan<float2, threads, cub::BLOCK_SCAN_WARP_SCANS>;
  using storage = scan::TempStorage[2];
  storage& shared;

  __device__ float2 operator()(float2 (&own)[items], float2 carry, int /*left*/, unsigned state) const {
    auto prefix = [&](float2 total) { return cuda::std::exchange(carry, then{}(carry, total)); };
    scan(shared[state % 2]).InclusiveScan(own, own, then{}, prefix);
    return carry;
  }
};

struct layer {
  const narrow* input;  // these two and the output are batches x channels x steps
  const narrow* delta;
  const narrow* to_state;  // these two are batches x states x steps
  const narrow* from_state;
  const float* decay;  // channels x states
  narrow* output;
  int steps;
};

/// `Late` loads the output's weights after the scan, which spares registers and leaves less to hide the wait.
template <class Moves, class Scan, int Resident, bool Late>
__global__ __launch_bounds__(threads, Resident) void forward(layer given) {
  __shared__ typename Scan::storage storage;
  __shared__ Moves moves;
  __shared__ float2 carries[2][states];
  if (threadIdx.x < states) carries[0][threadIdx.x] = {1, 0};
  __syncthreads();
  const Scan scan{storage};
  const auto rows = [&](auto* data, size_t first, int count) {
    return Moves::rows(data + (first * static_cast<unsigned>(given.steps)), count, given.steps);
  };
  const size_t row = (size_t{blockIdx.y} * channels) + blockIdx.x;
  const auto input_row = rows(given.input, row, 1);
  const auto delta_row = rows(given.delta, row, 1);
  const auto output_row = rows(given.output, row, 1);
  const auto to_state = rows(given.to_state, blockIdx.y * states, states);
  const auto from_state = rows(given.from_state, blockIdx.y * states, states);
  for (int first = 0, side = 0; first < given.steps; first += tile, side ^= 1) {
    const int left = given.steps - first;
    float input[items];
    float delta[items];
    float output[items] = {};
    moves.load(Moves::rest(input_row, 0, first), input);
    moves.load(Moves::rest(delta_row, 0, first), delta);
    for (int i = 0; i < items; ++i) input[i] *= delta[i];
    for (unsigned state = 0; state < states; ++state) {
      const float decay = given.decay[(blockIdx.x * states) + state];
      float weights[items];
      float2 own[items];
      moves.load(Moves::rest(to_state, state, first), weights);
      for (int i = 0; i < items; ++i) own[i] = {exp2f(delta[i] * decay), input[i] * weights[i]};
      if constexpr (!Late) moves.load(Moves::rest(from_state, state, first), weights);
      const float2 total = scan(own, carries[side][state], left, state);
      if constexpr (Late) moves.load(Moves::rest(from_state, state, first), weights);
      if (threadIdx.x == 0) carries[side ^ 1][state] = total;
      for (int i = 0; i < items; ++i) output[i] += own[i].y * weights[i];
    }
    moves.store(output, Moves::rest(output_row, 0, first));
    __syncthreads();
  }
}

struct random_between {
  size_t seed;
  float lo;
  float hi;
  __host__ __device__ float operator()(size_t i) const { return lo + ((hi - lo) * bench::random_unit((i * 8) + seed)); }
  [[nodiscard]] double as_narrow(size_t i) const { return static_cast<float>(narrow((*this)(i))); }
};

constexpr random_between inputs = {0, -1, 1};
constexpr random_between deltas = {1, 0.001F, 0.1F};
constexpr random_between to_states = {2, -1, 1};
constexpr random_between from_states = {3, -1, 1};
constexpr random_between decays = {4, -4, -0.02F};

/// Compares some rows with a serial loop in double.
void check_output(const narrow* output, size_t steps) {
  std::vector<narrow> got(steps);
  for (size_t row = 0; row < size_t{batches} * channels; row += 877) {
    bench::check(cudaMemcpy(got.data(), output + (row * steps), steps * sizeof(narrow), cudaMemcpyDefault));
    double hidden[states] = {};
    for (size_t step = 0; step < steps; ++step) {
      const double delta = deltas.as_narrow((row * steps) + step);
      const double input = delta * inputs.as_narrow((row * steps) + step);
      double expected = 0;
      for (size_t state = 0; state < states; ++state) {
        const size_t i = (((row / channels * states) + state) * steps) + step;
        hidden[state] *= std::exp2(delta * decays((row % channels * states) + state));
        hidden[state] += input * to_states.as_narrow(i);
        expected += hidden[state] * from_states.as_narrow(i);
      }
      if (std::fabs(static_cast<float>(got[step]) - expected) <= 1e-3 + (std::fabs(expected) / 200)) continue;
      bench::check(false, "a selective scan gave a wrong result");
    }
  }
}

/// The best time among the launch bounds and orders of loads that won for some variant.
template <class Moves, class Scan>
double best_us(const layer& given, span<narrow> output) {
  double best = INFINITY;
  for (const auto kernel :
       {forward<Moves, Scan, 4, false>, forward<Moves, Scan, 4, true>, forward<Moves, Scan, 3, false>}) {
    bench::poison(output);
    best = std::min(best, bench::time_us([&] { kernel<<<dim3(channels, batches), threads>>>(given); }));
    check_output(output.data(), static_cast<size_t>(given.steps));
  }
  return best;
}

template <class T>
const T* random_array(size_t size, random_between values) {
  const auto array = bench::take<T>(size);
  bench::fill(array, values);
  return array.data();
}

void time_layer(int steps) {
  const size_t size = size_t{batches} * channels * static_cast<size_t>(steps);
  const auto output = bench::take<narrow>(size);
  const layer given = {random_array<narrow>(size, inputs),
                       random_array<narrow>(size, deltas),
                       random_array<narrow>(size / channels * states, to_states),
                       random_array<narrow>(size / channels * states, from_states),
                       random_array<float>(size_t{channels} * states, decays),
                       output.data(),
                       steps};
  const bool aligned = kerf::is_aligned(kerf::image(given.input, batches * channels, steps));
  const double at_any_address = best_us<kerf_moves<plain_rows>, kerf_scan<true>>(given, output);
  bench::ours(aligned ? best_us<kerf_moves<aligned_rows>, kerf_scan<true>>(given, output) : at_any_address);
  bench::peer("CUB", best_us<cub_moves, cub_scan>(given, output));
  if (!aligned) return;
  bench::note("Without `kerf::aligned`", at_any_address);
  bench::note("Without `kerf::length`", best_us<kerf_moves<aligned_rows>, kerf_scan<false>>(given, output));
  bench::peer("Loads by hand", best_us<hand_moves, kerf_scan<false>>(given, output));
  bench::peer("Loads by hand", best_us<hand_moves, cub_scan>(given, output));
}

const bench::table selective_scans("selective scan", [] {
  for (const int steps : {4096, 4001, 3000}) bench::row(bench::count(steps) + " steps", [&] { time_layer(steps); });
});

}  // namespace
