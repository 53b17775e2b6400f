// The small selections of an inference server, in a replayed graph: a few shapes with the scores in the L2 cache and
// not, and a sweep of many shapes that looks for one which takes longer than a larger one.
#include <cuda_bf16.h>

#include <kerf/device/top_k.cuh>

#include "../support/bench.cuh"

namespace {

using cuda::std::span;

struct shape {
  int k;
  int cols;
  int rows;

  [[nodiscard]] size_t scores() const { return static_cast<size_t>(rows) * cols; }
  [[nodiscard]] size_t winners() const { return static_cast<size_t>(rows) * k; }
  [[nodiscard]] bool holds(const shape& other) const {
    return k >= other.k && cols >= other.cols && rows >= other.rows;
  }

  [[nodiscard]] std::string name(const std::string& options = "") const {
    return bench::count(k) + " of " + bench::count(cols) + options + ", " + bench::count(rows) +
           (rows == 1 ? " row" : " rows");
  }
};

/// Narrow scores share their first 12 bits or more, and tied ones have 16 values.
enum class spread : unsigned char { normal, narrow, tied };

struct random_score {
  spread kind;

  __device__ float operator()(size_t i) const {
    if (kind == spread::narrow) return 1 + (bench::random_unit(i) / 1024);
    if (kind == spread::tied) return static_cast<float>(bench::random_bits(i) % 16);
    return normcdfinvf(bench::random_unit(i) + 0x1p-26F);
  }
};

/// From three quarters of a row to all of it.
struct random_length {
  int cols;

  __device__ int operator()(size_t y) const { return cols - static_cast<int>(bench::random_bits(y) % (cols / 4)); }
};

/// Whether a row's winners are in order, no other score beats the worst of them, and any places left are -1.
template <class T>
struct has_winners {
  const T* scores;
  const int* winners;
  const int* lengths;  // or null
  shape size;
  bool best_first;

  __device__ bool operator()(size_t y) const {
    const T* row = scores + (y * size.cols);
    const int* own = winners + (y * size.k);
    const int length = lengths == nullptr ? size.cols : lengths[y];
    const int wanted = length < size.k ? length : size.k;
    const auto beats = [&](int a, int b) { return row[a] > row[b] || (row[a] == row[b] && a < b); };
    int worst = own[0];
    for (int i = 0; i < wanted; ++i) {
      if (own[i] < 0 || own[i] >= length) return false;
      if (i > 0 && !(best_first ? beats(own[i - 1], own[i]) : own[i - 1] < own[i])) return false;
      if (beats(worst, own[i])) worst = own[i];
    }
    for (int i = wanted; i < size.k; ++i) {
      if (own[i] != -1) return false;
    }
    int better = 0;
    for (int x = 0; x < length; ++x) better += beats(x, worst) ? 1 : 0;
    return better == wanted - 1;
  }
};

void time_selection(shape size, bool best_first = false) {
  bench::row(size.name(best_first ? ", best first with values" : ""), [&] {
    const auto scores = bench::take<float>(size.scores());
    const auto winners = bench::take<int>(size.winners());
    const auto values = bench::take<float>(size.winners());
    bench::fill(scores, random_score{spread::normal});
    for (const bench::l2 cache : {bench::l2::warm, bench::l2::cold}) {
      bench::copies<float> copies(scores, cache);
      bench::poison(winners);
      const auto select = [&](cudaStream_t stream) {
        const auto in = kerf::image(copies.next().data(), size.rows, size.cols);
        const auto out = kerf::image(winners.data(), size.rows, size.k);
        if (!best_first) return kerf::device::top_k_rows(in, out, kerf::stream(stream));
        return kerf::device::top_k_rows(in, out, kerf::best_first, kerf::stream(stream),
                                        kerf::values_to(kerf::image(values.data(), size.rows, size.k)));
      };
      bench::ours(cache == bench::l2::warm ? "Warm L2" : "Cold L2", bench::replayed_us(select, 20, cache));
      bench::check_each(size.rows, has_winners<float>{scores.data(), winners.data(), nullptr, size, best_first});
      const auto has_value = [=]
          __device__(size_t i) { return values[i] == scores[(i / size.k * size.cols) + winners[i]]; };
      if (best_first) bench::check_each(values.size(), has_value);
    }
  });
}

/// With a warm L2, and with a workspace, so that the graph allocates nothing.
template <class T>
double swept_us(shape size, spread kind, bool ragged) {
  const auto scores = bench::take<T>(size.scores());
  const auto winners = bench::take<int>(size.winners());
  const span<int> lengths = ragged ? bench::take<int>(size.rows) : span<int>();
  bench::fill(scores, random_score{kind});
  bench::fill(lengths, random_length{size.cols});
  const auto select = [&](auto... options) {
    const auto in = kerf::image(scores.data(), size.rows, size.cols);
    const auto out = kerf::image(winners.data(), size.rows, size.k);
    if (ragged) return kerf::device::top_k_rows(in, out, kerf::length_from(lengths.data()), options...);
    return kerf::device::top_k_rows(in, out, options...);
  };
  const auto scratch = kerf::workspace(bench::take_workspace(select));
  const double us = bench::replayed_us([&](cudaStream_t stream) { return select(scratch, kerf::stream(stream)); });
  bench::check_each(size.rows, has_winners<T>{scores.data(), winners.data(), lengths.data(), size, false});
  return us;
}

/// Larger shapes go first. Each row also gives its time over that of the fastest shape that is no smaller in any way,
/// and names that shape. A figure well above 1 shows where the planner should change a threshold.
template <class T>
void sweep(const std::string& label, spread kind, bool ragged = false) {
  std::vector<std::pair<shape, double>> timed;
  const auto time_shape = [&](shape size) {
    const double us = swept_us<T>(size, kind, ragged);
    std::pair<shape, double> fastest = {size, us};
    for (const auto& larger : timed) {
      if (larger.first.holds(size) && larger.second < fastest.second) fastest = larger;
    }
    timed.emplace_back(size, us);
    bench::ours(us);
    bench::note("Over a larger shape", us / fastest.second);
    if (fastest.second < us) bench::describe("slower than " + fastest.first.name());
  };
  for (const int rows : {256, 128, 64, 32, 8, 1}) {
    for (const int cols : {262'144, 128'256, 32'768, 16'384, 8193, 8192, 4096, 2048, 1025, 1024, 256, 96, 64}) {
      for (const int k : {2048, 512, 50, 32, 8, 1}) {
        const shape size = {k, cols, rows};
        if (k < cols) bench::row(label + ", " + size.name(), [&] { time_shape(size); });
      }
    }
  }
}

const bench::table small_selections("small top-k", [] {
  for (const int rows : {64, 4096, 65'536}) time_selection({8, 256, rows}, true);
  for (const int cols : {4096, 8192, 32'768}) {
    for (const int rows : {1, 64}) time_selection({2048, cols, rows});
  }
  for (const int rows : {1, 8, 64}) time_selection({50, 128'256, rows});
});

const bench::table swept_selections("top-k sweep", [] {
  sweep<float>("f32", spread::normal);
  sweep<__nv_bfloat16>("bf16", spread::normal);
  sweep<float>("f32 with `length_from`", spread::normal, true);
  sweep<float>("narrow f32", spread::narrow);
  sweep<float>("tied f32", spread::tied);
});

}  // namespace
