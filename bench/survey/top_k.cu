// Drawn selections of the top k, beside CUB's where KERF_BENCH_CCCL has it. CUB may break ties in any way, and orders
// nothing. It takes no step between columns, so for a transposed image it gets rows, and the time of a copy is added.
#include "../top_k/inputs.cuh"
#include "../top_k/peers.cuh"
#include "survey.cuh"

namespace {

using bench::pattern;

enum class scores { normal, ascending, descending, masked, runs, zeros, nans, periodic, few_values, padded };
const char* const names[] = {"normal",     "ascending", "descending", "masked",     "runs",
                             "half zeros", "NaNs",      "periodic",   "few values", "padded"};

/// An image whose item (y, x) is at `y * pitch + x * step`.
template <class T>
struct table {
  T* data;
  size_t rows;
  size_t cols;
  size_t pitch;
  size_t step;

  __device__ T& operator()(size_t y, size_t x) const { return data[(y * pitch) + (x * step)]; }
};

template <class T>
__global__ void fill_scores(table<T> out, scores kind, size_t period) {
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < out.rows * out.cols;
       i += size_t{gridDim.x} * blockDim.x) {
    const size_t x = i % out.cols;
    const auto drawn = [&](pattern as, size_t at) { return bench::make_score<float>{as, out.cols, {}}(at); };
    const float ramp = (20 * static_cast<float>(x) / static_cast<float>(out.cols)) - 10;
    float score = drawn(pattern::normal, kind == scores::periodic ? i % period : kind == scores::runs ? i / period : i);
    if (kind == scores::ascending) score = ramp;
    if (kind == scores::descending) score = -ramp;
    if (kind == scores::masked && bench::random_bits(~i) % period != 0) score = -INFINITY;
    if (kind == scores::zeros) score = fmaxf(score, 0);
    if (kind == scores::nans && bench::random_bits(~i) % period == 0) score = NAN;
    if (kind == scores::few_values) score = roundf(score / 4);
    if (kind == scores::padded && x > bench::random_bits(i / out.cols) % out.cols) score = -INFINITY;
    if constexpr (std::is_integral_v<T>) score = fminf(fmaxf(8 * score, -128), 127);
    out(i / out.cols, x) = static_cast<T>(score);
  }
}

/// The rules of top-k, and the two steps of a check that its winners keep them.
template <class T>
struct judge {
  table<T> in;
  const int* winners;
  size_t k;
  bool best_first;
  int* worst;        // winner of each row
  unsigned* passed;  // the scores of each row that its worst winner does not beat

  __device__ bool beats(size_t y, size_t a, size_t b) const {
    using wide = std::conditional_t<sizeof(T) == 8, double, float>;
    const auto first = static_cast<wide>(in(y, a));
    const auto second = static_cast<wide>(in(y, b));
    if (isnan(first) || isnan(second)) return isnan(first) && (!isnan(second) || a < b);
    return first > second || (first == second && a < b);
  }

  /// Whether the winners of a row are in order, and so differ.
  __device__ bool finds_worst(size_t y) const {
    const int* own = winners + (y * k);
    int found = own[0];
    for (size_t i = 0; i < k; ++i) {
      if (static_cast<size_t>(own[i]) >= in.cols) return false;
      if (i > 0 && !(best_first ? beats(y, own[i - 1], own[i]) : own[i - 1] < own[i])) return false;
      if (beats(y, found, own[i])) found = own[i];
    }
    worst[y] = found;
    passed[y] = 0;
    return true;
  }

  __device__ bool counts(size_t i) const {
    const size_t y = i / in.cols;
    return beats(y, worst[y], i % in.cols) || atomicAdd(&passed[y], 1U) < k;
  }
};

template <class T, bool Counts>
struct step_of : judge<T> {
  __device__ bool operator()(size_t i) const { return Counts ? this->counts(i) : this->finds_worst(i); }
};

/// Whether one of CUB's winners is at least as good as the worst of kerf's, which have been checked.
template <class T>
struct is_as_good : judge<T> {
  __device__ bool operator()(size_t i) const {
    const size_t y = i / this->k;
    const auto own = static_cast<size_t>(this->winners[i]);
    if (own >= this->in.cols) return false;
    const auto score = static_cast<double>(this->in(y, own));
    return isnan(score) || score >= static_cast<double>(this->in(y, this->worst[y]));
  }
};

/// The time of CUB's fastest call on rows that are `pitch` apart, or 0.
template <class T>
double cub_us([[maybe_unused]] judge<T> rules, [[maybe_unused]] survey::arena& memory) {
  double best = 0;
#ifdef BENCH_HAS_CUB_TOP_K
  const table<T>& in = rules.in;
  const size_t k = rules.k;
  const auto values = memory.take<T>(in.rows * k);
  const auto winners = memory.take<int>(in.rows * k);
  const auto cols = static_cast<int>(in.cols);
  const auto time = [&](size_t calls, auto call) {
    size_t bytes = 0;
    bench::check(call(nullptr, bytes, 0));
    const auto scratch = memory.take<char>(bytes + 1);
    const double us = survey::time_us([&] {
      for (size_t y = 0; y < calls; ++y) bench::check(call(scratch.data(), bytes, y));
    });
    rules.winners = winners.data();
    bench::check_each(winners.size(), is_as_good<T>{rules}, "CUB's top-k");
    best = best == 0 ? us : std::min(best, us);
  };
  const auto time_batch = [&](auto most) {
    time(1, [&](void* scratch, size_t& bytes, size_t /*y*/) {
      return bench::cub_top_k_batch<false, T>(
          scratch, bytes, in.data, static_cast<int>(in.pitch), static_cast<int>(in.rows),
          cuda::args::immediate{cols, cuda::args::bounds<1, decltype(most)::value>()},
          cuda::args::immediate{static_cast<int>(k), cuda::args::bounds<1, decltype(most)::value>()},
          static_cast<int>(k), values.data(), winners.data());
    });
  };
  if (cols <= 256) {
    time_batch(std::integral_constant<int, 256>{});
  } else if (cols <= 2048) {
    time_batch(std::integral_constant<int, 2048>{});
  } else if (cols <= 1 << 21) {
    time_batch(std::integral_constant<int, 1 << 21>{});
  }
  if (cols > 1 << 20) {
    time(in.rows, [&](void* scratch, size_t& bytes, size_t y) {
      return bench::cub_top_k<T>(scratch, bytes, in.data + (y * in.pitch), cols, static_cast<int>(k), &values[y * k],
                                 &winners[y * k]);
    });
  }
#endif
  return best;
}

template <class T>
survey::result top_k_of(const std::string& type, survey::draws& draws, survey::arena& memory) {
  const size_t size = draws.input_bytes() / sizeof(T);
  size_t cols = draws.log_between(8, draws.chance(0.75) ? 1 << 19 : size);
  if (draws.chance(0.3)) cols = cuda::std::bit_floor(cols);
  const size_t rows = (size + cols - 1) / cols;
  const size_t k = draws.log_between(1, std::min<size_t>(cols / 2, draws.chance(0.85) ? 4096 : 1 << 17));
  const bool best_first = k <= 4096 && draws.chance(0.3);
  const bool transposed = rows > 1 && draws.chance(0.15);
  const size_t gap = draws.chance(0.4) ? draws.between(1, 15) : 0;
  const auto kind = static_cast<scores>(draws.between(0, std::size(names) - 1));
  const size_t period = draws.log_between(2, 1 << 12);
  const auto all = memory.take<T>((rows + gap) * (cols + gap), gap);
  const table<T> by_rows = {all.data(), rows, cols, cols + gap, 1};
  const table<T> in = transposed ? table<T>{all.data(), rows, cols, 1, rows + gap} : by_rows;
  const auto winners = memory.take<int>(rows * k);
  const auto fill = [&](const table<T>& out) {
    bench::check(kerf::launch(fill_scores<T>, 2048, 256, kerf::layout(), nullptr, out, kind, period));
  };
  fill(in);

  survey::result result = {std::to_string(rows) + " x " + std::to_string(cols) + ' ' + type + " + " +
                               std::to_string(gap) + (transposed ? ", transposed, k " : ", k ") + std::to_string(k) +
                               (best_first ? " best first, " : ", ") + names[static_cast<int>(kind)] + ' ' +
                               std::to_string(period),
                           rows * cols * sizeof(T), winners.size_bytes()};
  const auto with_kerf = [&](auto option) {
    const auto image = kerf::image(static_cast<const T*>(in.data), rows, cols, in.pitch, in.step);
    const auto out = kerf::image(winners.data(), rows, k);
    bench::check(best_first ? kerf::device::top_k_rows(image, out, kerf::best_first, option)
                            : kerf::device::top_k_rows(image, out, option));
  };
  size_t bytes = 0;
  with_kerf(kerf::workspace_size_to(bytes));
  const auto workspace = memory.take<char>(bytes);
  result.kerf_us = survey::time_us([&] { with_kerf(kerf::workspace(workspace)); });
  judge<T> rules = {
      in, winners.data(), k, best_first, memory.take<int>(rows).data(), memory.take<unsigned>(rows).data()};
  bench::check_each(rows, step_of<T, false>{rules}, result.name);
  bench::check_each(rows * cols, step_of<T, true>{rules}, result.name);

  if (transposed) fill(by_rows);
  rules.in = by_rows;
  result.cub_us = cub_us(rules, memory);
  if (transposed && result.cub_us > 0) {
    result.cub_us += bench::copy_us(memory.take<T>(rows * cols).data(), all.data(), result.bytes_read);
  }
  return result;
}

survey::result top_k(survey::draws& draws, survey::arena& memory) {
  switch (draws.between(0, 5)) {
    case 0:
      return top_k_of<signed char>("i8", draws, memory);
    case 1:
      return top_k_of<double>("f64", draws, memory);
    case 2:
    case 3:
      return top_k_of<__nv_bfloat16>("bf16", draws, memory);
    default:
      return top_k_of<float>("f32", draws, memory);
  }
}

const survey::family selections("top-k", 9, top_k);

}  // namespace
