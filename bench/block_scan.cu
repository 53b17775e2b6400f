// block_scan beside cub::BlockScan, for each type, block size and number of items. The peer in each cell is the best
// of CUB's three algorithms, chosen apart for latency and for throughput. In a round shape, the threads and the items
// are powers of two.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "block_scan/repeated.cuh"
#include "support/report.cuh"

namespace {

/// Reports each cell, and at the end how they stand together.
class table {
 public:
  explicit table(bench::report& report) : report_(report) {}

  [[nodiscard]] bool wants(const std::string& name) const { return report_.wants(name); }

  /// `cub` is the algorithm with the best throughput. Only the cells of a round shape have a `run_time` cost.
  void add(const std::string& name, const bench::scan_cost& fixed, const std::optional<bench::scan_cost>& run_time,
           const bench::scan_cost& cub, double cub_latency_ns) {
    std::vector<bench::report::figure> figures = {
        {"latency_ns", fixed.latency_ns},       {"cub_latency_ns", cub_latency_ns},
        {"throughput_ns", fixed.throughput_ns}, {"cub_throughput_ns", cub.throughput_ns},
        {"registers", fixed.registers},         {"cub_registers", cub.registers},
        {"shared", fixed.shared_bytes},         {"cub_shared", cub.shared_bytes},
        {"spilled", fixed.spilled_bytes},       {"cub_spilled", cub.spilled_bytes}};
    latency_.push_back(cub_latency_ns / fixed.latency_ns);
    throughput_.push_back(cub.throughput_ns / fixed.throughput_ns);
    if (run_time) {
      round_.insert(round_.end(), {latency_.back(), throughput_.back()});
      run_time_cost_.push_back(run_time->latency_ns / fixed.latency_ns);
      run_time_cost_.push_back(run_time->throughput_ns / fixed.throughput_ns);
      figures.insert(figures.end(), {{"run_time_latency_ns", run_time->latency_ns},
                                     {"run_time_throughput_ns", run_time->throughput_ns},
                                     {"run_time_spilled", run_time->spilled_bytes}});
    }
    report_.add(name, figures);
  }

  void finish() {
    summarize("speedup in throughput", throughput_);
    summarize("speedup in latency", latency_);
    summarize("speedup in both, round shapes", round_);
    summarize("cost of a run-time size, round shapes", run_time_cost_);
  }

 private:
  void summarize(const std::string& name, const std::vector<double>& ratios) {
    if (ratios.empty()) return;
    const auto count = static_cast<double>(ratios.size());
    double log_sum = 0;
    for (const double ratio : ratios) log_sum += std::log(ratio);
    const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
    report_.add(name,
                {{"count", count}, {"geometric_mean", std::exp(log_sum / count)}, {"least", *least}, {"most", *most}});
  }

  bench::report& report_;
  std::vector<double> latency_;
  std::vector<double> throughput_;
  std::vector<double> round_;
  std::vector<double> run_time_cost_;
};

constexpr bool is_power_of_two(int x) { return (x & (x - 1)) == 0; }

template <class T, int Threads, int Items>
void measure_cell(table& cells, const std::string& type) {
  const std::string name = type + " " + std::to_string(Threads) + " x " + std::to_string(Items);
  if (!cells.wants(name)) return;
  bench::repeated_scan<T> cell(Threads, Items);
  const auto measure = [&](auto* scanner) {
    return cell.measure(bench::scan_repeatedly<std::remove_pointer_t<decltype(scanner)>, T, Threads, Items>);
  };
  double cub_latency_ns = INFINITY;
  bench::scan_cost cub;
  bench::for_each_cub_scanner<T, Threads, 2>([&](auto* scanner) {
    const bench::scan_cost cost = measure(scanner);
    cub_latency_ns = std::min(cub_latency_ns, cost.latency_ns);
    if (cost.throughput_ns < cub.throughput_ns) cub = cost;
  });
  std::optional<bench::scan_cost> run_time;
  if constexpr (is_power_of_two(Threads * Items)) run_time = measure(static_cast<bench::kerf_scanner<T>*>(nullptr));
  cells.add(name, measure(static_cast<bench::kerf_scanner<T, Threads>*>(nullptr)), run_time, cub, cub_latency_ns);
}

template <class T, int Threads, int... Items>
void measure_items(table& cells, const std::string& type) {
  (measure_cell<T, Threads, Items>(cells, type), ...);
}

template <class T, int... Threads>
void measure_sizes(table& cells, const std::string& type) {
  (measure_items<T, Threads, 1, 3, 4, 7, 11, 16>(cells, type), ...);
}

template <class T>
void measure_type(table& cells, const std::string& type) {
  measure_sizes<T, 64, 96, 128, 192, 256, 384, 512, 640, 1024>(cells, type);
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
