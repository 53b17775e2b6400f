// The small selections of an inference server, in a replayed graph, with the scores in the L2 cache and not.
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

struct normal_score {
  __device__ float operator()(size_t i) const { return normcdfinvf(bench::random_unit(i) + 0x1p-26F); }
};

/// Whether a row's winners are in order, and no other score beats the worst of them.
struct has_winners {
  const float* scores;
  const int* winners;
  int cols;
  int k;
  bool best_first;

  __device__ bool operator()(size_t y) const {
    const float* row = scores + (y * cols);
    const int* own = winners + (y * k);
    const auto beats = [&](int a, int b) { return row[a] > row[b] || (row[a] == row[b] && a < b); };
    int worst = own[0];
    for (int i = 0; i < k; ++i) {
      if (own[i] < 0 || own[i] >= cols) return false;
      if (i > 0 && !(best_first ? beats(own[i - 1], own[i]) : own[i - 1] < own[i])) return false;
      if (beats(worst, own[i])) worst = own[i];
    }
    int better = 0;
    for (int x = 0; x < cols; ++x) better += beats(x, worst) ? 1 : 0;
    return better == k - 1;
  }
};

void time_selection(int k, int cols, int rows, bool best_first = false) {
  const std::string name =
      bench::count(k) + " of " + bench::count(cols) + (best_first ? ", best first with values" : "");
  bench::row(name + ", " + bench::count(rows) + (rows == 1 ? " row" : " rows"), [&] {
    const auto scores = bench::take<float>(static_cast<size_t>(rows) * cols);
    const auto winners = bench::take<int>(static_cast<size_t>(rows) * k);
    const auto values = bench::take<float>(winners.size());
    bench::fill(scores, normal_score{});
    for (const bench::l2 cache : {bench::l2::warm, bench::l2::cold}) {
      bench::copies<float> copies(scores, cache);
      bench::poison(winners);
      const auto select = [&](cudaStream_t stream) {
        const auto in = kerf::image(copies.next().data(), rows, cols);
        const auto out = kerf::image(winners.data(), rows, k);
        if (!best_first) return kerf::device::top_k_rows(in, out, kerf::stream(stream));
        return kerf::device::top_k_rows(in, out, kerf::best_first, kerf::values_to(kerf::image(values.data(), rows, k)),
                                        kerf::stream(stream));
      };
      bench::ours(cache == bench::l2::warm ? "Warm L2" : "Cold L2", bench::replayed_us(select, 20, cache));
      bench::check_each(rows, has_winners{scores.data(), winners.data(), cols, k, best_first});
      const auto has_value = [=] __device__(size_t i) { return values[i] == scores[(i / k * cols) + winners[i]]; };
      if (best_first) bench::check_each(values.size(), has_value);
    }
  });
}

const bench::table small_selections("small top-k", [] {
  for (const int rows : {64, 4096, 65'536}) time_selection(8, 256, rows, true);
  for (const int cols : {4096, 8192, 32'768}) {
    for (const int rows : {1, 64}) time_selection(2048, cols, rows);
  }
  for (const int rows : {1, 8, 64}) time_selection(50, 128'256, rows);
});

}  // namespace
