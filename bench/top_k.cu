// The kernel of examples/top_k.cu on 1,024 rows of normal logits. top_k.py times torch.topk on the same shapes.
#include "support/report.cuh"
#include "support/timing.cuh"

#define main run_example         // NOLINT(readability-identifier-naming)
#include "../examples/top_k.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

struct random_logit {
  __device__ float operator()(size_t i) const { return 3 * normcdfinvf(bench::random_unit(i) + 0x1p-25F); }
};

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  constexpr size_t rows = 1024;
  constexpr size_t width = 128'256;
  const bench::buffer<float> logits(rows * width);
  bench::fill(logits.span(), random_logit{});
  const std::vector<float> given = logits.to_host();
  for (const size_t k : {50U, 2048U}) {
    const std::string name = "top " + std::to_string(k);
    if (!report.wants(name)) continue;
    const bench::buffer<unsigned> winners(rows * k);
    winners.poison();
    const double us =
        bench::median_us([&] { bench::check(kerf::launch(top_k, rows, threads, plan(), nullptr, logits, winners)); });
    const std::vector<unsigned> columns = winners.to_host();
    for (size_t y = 0; y < rows; ++y) {
      const float* row = &given[y * width];
      const unsigned* picked = &columns[y * k];
      bench::check(holds_largest({row, row + width}, {picked, picked + k}), name + " gave a wrong result");
    }
    report.add(name, {{"kerf_us", us}});
  }
  report.finish();
}
