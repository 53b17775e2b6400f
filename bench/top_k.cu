// device::top_k_rows beside a plain read of the scores, and beside CUB's top-k where KERF_BENCH_CCCL has it.
// top_k.py times torch.topk. `--logits file` adds rows of real logits: raw floats, 50,257 to a row.
#include <algorithm>
#include <fstream>

#include "support/compare.cuh"
#include "support/report.cuh"
#include "support/timing.cuh"
#include "top_k/inputs.cuh"
#include "top_k/peers.cuh"

namespace {

using bench::pattern;
using cuda::std::span;

constexpr int vocabulary = 128'256;
constexpr int small_vocabulary = 50'257;

/// Times one shape. Calls take turns among 256 MiB of scores, so that none finds its own in L2.
template <class T, int Cols, int MostK = 2048>
void measure(bench::report& report, const std::string& label, size_t rows, std::initializer_list<int> ks,
             pattern kind = pattern::normal, span<const float> given = {}) {
  const std::string shape = label + " " + std::to_string(rows) + " x " + std::to_string(Cols);
  if (!report.wants(shape)) return;
  const size_t size = rows * Cols;
  const size_t sets = ((size_t{256} << 20) / (size * sizeof(T))) + 1;
  const bench::buffer<T> scores(sets * size);
  bench::fill(scores.span(), bench::make_score<T>{kind, Cols, given});
  size_t turn = 0;
  const auto current = [&] { return static_cast<const T*>(scores.data()) + (turn % sets * size); };
  const auto next = [&] { return ++turn, current(); };
  const bench::buffer<unsigned> never(1);
  const int blocks = 2 * bench::device_attribute(cudaDevAttrMultiProcessorCount);
  const double read_us = bench::median_us([&] {
    bench::read_only<<<blocks, 1024>>>(reinterpret_cast<const uint4*>(next()), size * sizeof(T) / sizeof(uint4),
                                       never.data());
  });

  for (const int k : ks) {
    const std::string name = shape + ", k " + std::to_string(k);
    const bench::buffer<int> winners(rows * k);
    const bench::buffer<T> values(rows * k);
    std::vector<bench::report::figure> figures = {{"read_us", read_us}};
    const auto time = [&](const std::string& who, bool by_index, auto call) {
      winners.poison();
      figures.push_back({who + "_us", bench::median_us([&] { bench::check(call(next())); }, 31)});
      bench::check_winners(current(), rows, Cols, winners, by_index, std::string(name).append(": ").append(who));
    };
    const auto time_kerf = [&](const std::string& who, auto... options) {
      time(who, true, [&](const T* in) {
        return kerf::device::top_k_rows(kerf::image(in, rows, Cols), kerf::image(winners.data(), rows, k), options...);
      });
    };
    time_kerf("kerf");
    time_kerf("with_values", kerf::values_to(kerf::image(values.data(), rows, k)));
    if (k <= 4096) time_kerf("best_first", kerf::best_first);
#ifdef BENCH_HAS_CUB_TOP_K
    const auto time_cub = [&](const std::string& who, bool by_index, auto call, int count) {
      size_t bytes = 0;
      bench::check(call(nullptr, bytes, current(), count, k, values.data(), winners.data()));
      const bench::buffer<char> scratch(bytes + 1);
      time(who, by_index,
           [&](const T* in) { return call(scratch.data(), bytes, in, count, k, values.data(), winners.data()); });
    };
    if constexpr (Cols <= vocabulary) {
      time_cub("cub", true, bench::cub_top_k_rows<Cols, MostK, true, T>, static_cast<int>(rows));
      time_cub("cub_any_ties", false, bench::cub_top_k_rows<Cols, MostK, false, T>, static_cast<int>(rows));
    }
    if constexpr (Cols >= vocabulary) {
      if (rows == 1) time_cub("cub_one_row", false, bench::cub_top_k<T>, Cols);
    }
#endif
    report.add(name, figures);
  }
}

struct counting_cluster : kerf::detail::no_cluster {
  unsigned* guesses;

  template <class List>
  __device__ auto broadcast(const List& list, typename List::value threshold) const {
    if (list.rank == 0) atomicAdd(guesses, 1U);
    return threshold;
  }
};

__global__ void count_guesses(const float* scores, size_t cols, size_t k, unsigned* guesses) {
  const kerf::detail::score_row<float, kerf::detail::unchanged> row = {scores + (blockIdx.x * cols), cols, 1, {}, true};
  kerf::detail::candidate_list<unsigned, kerf::detail::whole_block> list(
      {}, kerf::array<unsigned>(kerf::select_cells(k)).carve(), k);
  counting_cluster cluster = {{}, guesses};
  if (kerf::detail::list_candidates(row, k, list, cluster) == 0 && list.rank == 0) atomicAdd(guesses + 1, 1U);
}

/// How often a guess must be made again, and how often the last one fails too.
void measure_guesses(bench::report& report, const std::string& label, pattern kind, span<const float> given = {}) {
  constexpr size_t rows = 4096;
  constexpr size_t calls = 100;
  if (!report.wants("guesses " + label)) return;
  const bench::buffer<float> scores(rows * small_vocabulary);
  bench::fill(scores.span(), bench::make_score<float>{kind, small_vocabulary, given});
  for (const size_t k : {50U, 2048U}) {
    const bench::buffer<unsigned> guesses(std::vector<unsigned>(2));
    for (size_t call = 0; call < calls; ++call) {
      bench::check(kerf::launch(count_guesses, rows, 256, kerf::array<unsigned>(kerf::select_cells(k)), nullptr,
                                scores.data(), small_vocabulary, k, guesses.data()));
    }
    const std::vector<unsigned> counts = guesses.to_host();
    report.add("guesses " + label + ", k " + std::to_string(k),
               {{"rows", rows * calls},
                {"repeated", static_cast<double>(counts[0] - (rows * calls))},
                {"by_digits", static_cast<double>(counts[1])}});
  }
}

std::vector<float> read_logits(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  constexpr size_t row_bytes = small_vocabulary * sizeof(float);
  const auto bytes = static_cast<size_t>(file.tellg());
  bench::check(file.good() && bytes > 0 && bytes % row_bytes == 0, path + " does not hold rows of 50,257 floats");
  std::vector<float> logits(bytes / sizeof(float));
  bench::check(file.seekg(0).read(reinterpret_cast<char*>(logits.data()), static_cast<std::streamsize>(bytes)).good(),
               "could not read " + path);
  return logits;
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv, {"--logits"});
  for (const size_t rows : {1024U, 128U, 8U, 1U}) measure<float, vocabulary>(report, "f32", rows, {50, 2048});
  measure<float, 32'768>(report, "f32", 4096, {50, 2048});
  measure<float, small_vocabulary>(report, "f32", 4096, {50, 2048});
  measure<__nv_bfloat16, small_vocabulary>(report, "bf16", 4096, {50});
  measure<float, 2048, 64>(report, "f32", 65'536, {50});
  measure<float, 1024, 64>(report, "f32", 32'768, {50});
  measure<float, 256, 8>(report, "f32", 131'072, {8});
  measure<float, 64, 8>(report, "f32", 524'288, {8});
  measure<float, 8, 2>(report, "f32", 4'194'304, {2});
  measure<float, 1 << 28>(report, "f32", 1, {2048, 1 << 20});

  for (const auto& [label, kind] : {std::pair{"equal", pattern::equal},
                                    {"clustered", pattern::clustered},
                                    {"ascending", pattern::ascending},
                                    {"descending", pattern::descending},
                                    {"masked", pattern::masked},
                                    {"runs", pattern::runs}}) {
    for (const size_t rows : {1024U, 8U, 1U}) measure<float, vocabulary>(report, label, rows, {50, 2048}, kind);
    measure<float, 256, 8>(report, label, 131'072, {8}, kind);
    measure<float, 1 << 28>(report, label, 1, {2048}, kind);
  }

  measure_guesses(report, "normal", pattern::normal);
  measure_guesses(report, "runs", pattern::runs);
  if (!report.flag("--logits").empty()) {
    const bench::buffer<float> logits(read_logits(report.flag("--logits")));
    measure<float, small_vocabulary>(report, "logits", 4096, {50, 2048}, pattern::given, logits.span());
    measure<__nv_bfloat16, small_vocabulary>(report, "logits bf16", 4096, {50}, pattern::given, logits.span());
    measure<float, small_vocabulary>(report, "logits", 8, {50, 2048}, pattern::given, logits.span());
    measure_guesses(report, "logits", pattern::given, logits.span());
  }
  report.finish();
}
