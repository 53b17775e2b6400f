// block_scan beside cub::BlockScan, for each type, block size and number of items. The peer in each cell is the best
// of CUB's three algorithms, chosen apart for latency and for throughput.
#include <cmath>
#include <string>

#include "block_scan/repeated.cuh"
#include "support/report.cuh"

namespace {

/// Reports each cell, and at the end how they stand together.
class table {
 public:
  explicit table(bench::report& report) : report_(report) {}

  [[nodiscard]] bool wants(const std::string& name) const { return report_.wants(name); }

  /// `cub` is the algorithm with the best throughput.
  void add(const std::string& name, const bench::scan_cost& fixed, const bench::scan_cost& run_time,
           const bench::scan_cost& cub, double cub_latency_ns) {
    tally(fixed.latency_ns, run_time.latency_ns, cub_latency_ns);
    tally(fixed.throughput_ns, run_time.throughput_ns, cub.throughput_ns);
    report_.add(name, {{"latency_ns", fixed.latency_ns},
                       {"cub_latency_ns", cub_latency_ns},
                       {"run_time_latency_ns", run_time.latency_ns},
                       {"throughput_ns", fixed.throughput_ns},
                       {"cub_throughput_ns", cub.throughput_ns},
                       {"run_time_throughput_ns", run_time.throughput_ns},
                       {"registers", fixed.registers},
                       {"cub_registers", cub.registers},
                       {"shared", fixed.shared_bytes},
                       {"cub_shared", cub.shared_bytes},
                       {"spilled", fixed.spilled_bytes},
                       {"cub_spilled", cub.spilled_bytes},
                       {"run_time_spilled", run_time.spilled_bytes}});
  }

  void finish() {
    if (cells_ == 0) return;
    report_.add("all cells", {{"cells", cells_},
                              {"mean_speedup", std::exp(log_speedup_ / cells_)},
                              {"worst_speedup", worst_},
                              {"cells_below_0.95", behind_},
                              {"mean_run_time_cost", std::exp(log_run_time_cost_ / cells_)}});
  }

 private:
  void tally(double fixed, double run_time, double peer) {
    ++cells_;
    behind_ += peer / fixed < 0.95 ? 1 : 0;
    worst_ = std::min(worst_, peer / fixed);
    log_speedup_ += std::log(peer / fixed);
    log_run_time_cost_ += std::log(run_time / fixed);
  }

  bench::report& report_;
  double cells_ = 0;
  double behind_ = 0;
  double worst_ = INFINITY;
  double log_speedup_ = 0;
  double log_run_time_cost_ = 0;
};

template <class T, int Threads, int Items>
void measure_cell(table& cells, const std::string& type) {
  const std::string name = type + " " + std::to_string(Threads) + " x " + std::to_string(Items);
  if (!cells.wants(name)) return;
  bench::repeated_scan<T, Threads, Items> cell;
  double cub_latency_ns = INFINITY;
  bench::scan_cost cub;
  bench::for_each_cub_scanner<T, Threads, 2>([&](auto* scanner) {
    const auto cost = cell.template measure<std::remove_pointer_t<decltype(scanner)>>();
    cub_latency_ns = std::min(cub_latency_ns, cost.latency_ns);
    if (cost.throughput_ns < cub.throughput_ns) cub = cost;
  });
  cells.add(name, cell.template measure<bench::kerf_scanner<T, Threads>>(),
            cell.template measure<bench::kerf_scanner<T>>(), cub, cub_latency_ns);
}

template <class T, int... Threads>
void measure_sizes(table& cells, const std::string& type) {
  ((measure_cell<T, Threads, 1>(cells, type), measure_cell<T, Threads, 4>(cells, type),
    measure_cell<T, Threads, 16>(cells, type)),
   ...);
}

template <class T>
void measure_type(table& cells, const std::string& type) {
  measure_sizes<T, 64, 128, 256, 512, 1024>(cells, type);
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  table cells(report);
  measure_type<unsigned>(cells, "u32");
  measure_type<float>(cells, "f32");
  measure_type<unsigned long long>(cells, "u64");
  measure_type<float2>(cells, "affine");
  cells.finish();
  report.finish();
}
