// device::top_k_rows, beside CUB's top-k where KERF_BENCH_CCCL has one. CUB may break ties in any way, and orders
// nothing. It takes no step between columns, so for a transposed image it gets rows, and the time of a copy is added.
// Built in 6 parts.
#include <cuda_bf16.h>

#include <kerf/device/top_k.cuh>

#include "../support/survey.cuh"

#if __has_include(<cub/device/device_batched_topk.cuh>)
#define BENCH_HAS_CUB_TOP_K
#define CUB_DISABLE_TOPK_UNSUPPORTED_ARCH_ASSERT
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>
#endif

namespace {

using bench::count;

enum class scores {
  normal,
  ascending,
  descending,
  masked,
  runs,
  zeros,
  nans,
  periodic,
  few_values,
  padded,
  equal,
  close
};
const char* const names[] = {"normal", "ascending", "descending", "masked", "runs",      "half zeros",
                             "NaNs",   "periodic",  "few values", "padded", "all equal", "64 neighbouring floats"};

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
struct set_score {
  table<T> out;
  scores kind;
  size_t period;

  __device__ void operator()(size_t i) const {
    const size_t x = i % out.cols;
    const size_t drawn = kind == scores::periodic ? i % period : kind == scores::runs ? i / period : i;
    const float ramp = (20 * static_cast<float>(x) / static_cast<float>(out.cols)) - 10;
    float score = 3 * normcdfinvf((bench::random_unit(drawn) * 0.9999999F) + 0x1p-25F);
    if (kind == scores::ascending) score = ramp;
    if (kind == scores::descending) score = -ramp;
    if (kind == scores::masked && bench::random_bits(~i) % period != 0) score = -INFINITY;
    if (kind == scores::zeros) score = fmaxf(score, 0);
    if (kind == scores::nans && bench::random_bits(~i) % period == 0) score = NAN;
    if (kind == scores::few_values) score = roundf(score / 4);
    if (kind == scores::padded && x > bench::random_bits(i / out.cols) % out.cols) score = -INFINITY;
    if (kind == scores::equal) score = 1;
    if (kind == scores::close) score = 1 + (static_cast<float>(bench::random_bits(i) % 64) * 0x1p-23F);
    if constexpr (std::is_integral_v<T>) score = fminf(fmaxf(8 * score, -128), 127);
    out(i / out.cols, x) = static_cast<T>(score);
  }
};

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

struct workload {
  size_t rows;
  size_t cols;
  size_t k;
  scores kind = scores::normal;
  size_t period = 1;
  bench::l2 cache = bench::l2::cold;
  bool best_first = false;
  bool transposed = false;
  size_t gap = 0;  // after each row, and before the first
};

#ifdef BENCH_HAS_CUB_TOP_K

/// The time of CUB's fastest call. Unless `Cols` is 0, CUB knows it and `MostK` as constants.
template <int Cols, int MostK, class T>
double cub_top_k_us(judge<T> rules, bench::copies<T>& inputs) {
  namespace execution = cuda::execution;
  const auto rows = static_cast<int>(rules.in.rows);
  const auto cols = static_cast<int>(rules.in.cols);
  const auto pitch = static_cast<int>(rules.in.pitch);
  const auto k = static_cast<int>(rules.k);
  const auto values = bench::take<T>(rules.in.rows * rules.k);
  const auto winners = bench::take<int>(values.size());
  rules.winners = winners.data();
  double best = INFINITY;
  const auto time = [&](auto call) {
    bench::poison(winners);
    best = std::min(best, bench::cub_us(call));
    bench::check_each(winners.size(), is_as_good<T>{rules}, "CUB");
  };
  const auto rows_of = [](auto* first, int apart) {
    return cuda::make_strided_iterator(cuda::make_counting_iterator(first), apart);
  };
  const auto demands = [](auto... more) {
    return cuda::std::execution::env{
        execution::require(execution::determinism::not_guaranteed, more..., execution::output_ordering::unsorted)};
  };
  const auto time_batch = [&](auto known_cols, auto known_k) {
    time([&](void* scratch, size_t& bytes) {
      const T* in = inputs.next().data();
      return cub::DeviceBatchedTopK::MaxPairs(scratch, bytes, rows_of(in, pitch), rows_of(values.data(), k),
                                              cuda::make_constant_iterator(cuda::make_counting_iterator(0)),
                                              rows_of(winners.data(), k), known_cols, known_k,
                                              cuda::args::immediate{rows}, demands(execution::tie_break::unspecified));
    });
  };
  const auto time_bounded = [&](auto most) {
    constexpr int bound = decltype(most)::value;
    time_batch(cuda::args::immediate{cols, cuda::args::bounds<1, bound>()},
               cuda::args::immediate{k, cuda::args::bounds<1, bound>()});
  };
  if constexpr (Cols != 0) {
    time_batch(cuda::args::constant<Cols>{}, cuda::args::immediate{k, cuda::args::bounds<1, MostK>()});
  } else if (cols <= 256) {
    time_bounded(std::integral_constant<int, 256>{});
  } else if (cols <= 2048) {
    time_bounded(std::integral_constant<int, 2048>{});
  } else if (cols <= 1 << 21) {
    time_bounded(std::integral_constant<int, 1 << 21>{});
  }
  if (rows == 1 || cols > 1 << 20) {
    time([&](void* scratch, size_t& bytes) {
      const T* in = inputs.next().data();
      for (size_t y = 0; y < rules.in.rows; ++y) {
        bench::check(cub::DeviceTopK::MaxPairs(scratch, bytes, in + (y * pitch), &values[y * k],
                                               cuda::make_counting_iterator(0), &winners[y * k], cols, k, demands()));
      }
      return cudaSuccess;
    });
  }
  return best;
}

#endif

/// `Piece` says which part of the build has this type and shape. See `cub_top_k_us` for `Cols` and `MostK`.
template <int Piece, class T, int Cols = 0, int MostK = 0>
void measure(const std::string& type, const workload& work) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    const size_t rows = work.rows;
    const size_t cols = work.cols;
    const size_t k = work.k;
    bench::describe(count(rows) + " x " + count(cols) + ' ' + type + ", gap " + std::to_string(work.gap) +
                    (work.transposed ? ", transposed, k " : ", k ") + count(k) +
                    (work.best_first ? " best first, " : ", ") + names[static_cast<int>(work.kind)] + ' ' +
                    std::to_string(work.period));
    const auto all = bench::take<T>((rows + work.gap) * (cols + work.gap), work.gap);
    const table<T> by_rows = {all.data(), rows, cols, cols + work.gap, 1};
    const table<T> in = work.transposed ? table<T>{all.data(), rows, cols, 1, rows + work.gap} : by_rows;
    bench::for_each_index(rows * cols, set_score<T>{in, work.kind, work.period});
    bench::copies<T> inputs(all, work.cache);
    const auto winners = bench::take<int>(rows * k);
    judge<T> rules = {in, winners.data(), k, false, bench::take<int>(rows).data(), bench::take<unsigned>(rows).data()};

    const auto kerf_us = [&](bool best_first) {
      const auto select = [&](auto option) {
        const auto image = kerf::image(static_cast<const T*>(inputs.next().data()), rows, cols, in.pitch, in.step);
        const auto out = kerf::image(winners.data(), rows, k);
        return best_first ? kerf::device::top_k_rows(image, out, kerf::best_first, option)
                          : kerf::device::top_k_rows(image, out, option);
      };
      const auto workspace = bench::take_workspace(select);
      bench::poison(winners);
      const double us = bench::time_us([&] { return select(kerf::workspace(workspace)); });
      rules.best_first = best_first;
      bench::check_each(rows, step_of<T, false>{rules});
      bench::check_each(rows * cols, step_of<T, true>{rules});
      return us;
    };
    bench::ours(kerf_us(work.best_first));
    if (Cols != 0) bench::ours("With `best_first`", kerf_us(true));

#ifdef BENCH_HAS_CUB_TOP_K
    double copy_us = 0;
    if (work.transposed) {
      bench::for_each_index(rows * cols, set_score<T>{by_rows, work.kind, work.period});
      rules.in = by_rows;
      const auto copy = bench::take<T>(rows * cols);
      copy_us = bench::time_us(
          [&] { return cudaMemcpyAsync(copy.data(), all.data(), copy.size_bytes(), cudaMemcpyDeviceToDevice); });
    }
    bench::peer("CUB", copy_us + cub_top_k_us<Cols, MostK>(rules, inputs));
#endif
    bench::limit(rows * cols * sizeof(T), winners.size_bytes(), work.cache);
  }
}

template <int Piece, class T, int Cols, int MostK>
void add(size_t rows, size_t k, scores kind = scores::normal, size_t period = 1) {
  const std::string type = std::is_same_v<T, float> ? "f32" : "bf16";
  const size_t cols = Cols == 0 ? 1 << 28 : Cols;
  bench::row(count(k) + " of " + count(rows) + " x " + count(cols) + (sizeof(T) == 4 ? "" : ' ' + type) +
                 (kind == scores::normal ? "" : std::string(", ") + names[static_cast<int>(kind)]),
             [&] { measure<Piece, T, Cols, MostK>(type, {rows, cols, k, kind, period}); });
}

const bench::table selections("top-k", [] {
  constexpr int vocabulary = 128'256;
  for (const size_t rows : {1024, 128, 8, 1}) {
    for (const size_t k : {50, 2048}) add<4, float, vocabulary, 2048>(rows, k);
  }
  add<4, float, 50'257, 2048>(4096, 50);
  add<1, __nv_bfloat16, 50'257, 2048>(4096, 50);
  add<5, float, 2048, 64>(65'536, 50);
  add<5, float, 256, 8>(131'072, 8);
  add<5, float, 8, 2>(4'194'304, 2);
  for (const size_t k : {2048, 1 << 20}) add<0, float, 0, 0>(1, k);
  // Runs of 16 are built against the first sample of a row, which takes 16 neighbours at a time.
  for (const scores kind : {scores::equal, scores::close, scores::ascending, scores::masked, scores::runs}) {
    const size_t period = kind == scores::masked ? 10'000 : 16;
    for (const size_t rows : {1024, 1}) add<4, float, vocabulary, 2048>(rows, 2048, kind, period);
    add<5, float, 256, 8>(131'072, 8, kind, period);
  }
});

workload draw_workload(survey::draws& draw, size_t score_bytes) {
  const size_t size = draw.input_bytes() / score_bytes;
  size_t cols = draw.log_between(8, draw.chance(0.75) ? 1 << 19 : size);
  if (draw.chance(0.3)) cols = cuda::std::bit_floor(cols);
  const size_t rows = (size + cols - 1) / cols;
  const size_t k = draw.log_between(1, std::min<size_t>(cols / 2, draw.chance(0.85) ? 4096 : 1 << 17));
  const bool best_first = k <= 4096 && draw.chance(0.3);
  const bool transposed = rows > 1 && draw.chance(0.15);
  const size_t gap = draw.chance(0.4) ? draw.between(1, 15) : 0;
  const auto kind = static_cast<scores>(draw.between(0, static_cast<size_t>(scores::padded)));
  return {rows, cols, k, kind, draw.log_between(2, 1 << 12), bench::l2::warm, best_first, transposed, gap};
}

void draw_selection(survey::draws& draw) {
  switch (draw.between(0, 5)) {
    case 0:
      measure<2, signed char>("i8", draw_workload(draw, 1));
      break;
    case 1:
      measure<3, double>("f64", draw_workload(draw, 8));
      break;
    case 2:
    case 3:
      measure<1, __nv_bfloat16>("bf16", draw_workload(draw, 2));
      break;
    default:
      measure<0, float>("f32", draw_workload(draw, 4));
      break;
  }
}

const bench::table drawn("survey", [] { survey::add("top-k", 9, draw_selection); });

}  // namespace
