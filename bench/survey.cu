// Draws workloads that nobody tuned for, checks and times each, and prints the worst. The families are in survey/.
//
// --seed 1, --count 400: which workloads. --only text: the families whose name holds that text. --number n: one
// workload.
#include "survey/survey.cuh"

#include "support/report.cuh"

namespace {

struct row {
  survey::result measured;
  double limit_us;

  [[nodiscard]] double percent_of_limit() const { return 100 * limit_us / measured.kerf_us; }

  /// The better peer's time over kerf's, or infinity if there is no peer.
  [[nodiscard]] double speedup() const {
    const auto over_kerf = [&](double us) { return us > 0 ? us / measured.kerf_us : HUGE_VAL; };
    return std::min(over_kerf(measured.cub_us), over_kerf(measured.plain_us));
  }
};

template <class Score>
void print_worst(const char* title, std::vector<row> rows, Score score) {
  std::sort(rows.begin(), rows.end(), [&](const row& a, const row& b) { return score(a) < score(b); });
  rows.resize(std::min<size_t>(rows.size(), 20));
  std::printf("\n%s\n", title);
  for (const row& each : rows) {
    std::printf("%5.1f%% of the limit, %5.2f times the better peer's speed: %s\n", each.percent_of_limit(),
                each.speedup(), each.measured.name.c_str());
  }
}

void summarise(const std::vector<row>& rows, bench::report& report) {
  std::vector<row> bound;
  std::vector<double> percents;
  double behind = 0;
  for (const row& each : rows) {
    behind += each.speedup() < 1 / 1.05 ? 1 : 0;
    if (!each.measured.memory_bound) continue;
    bound.push_back(each);
    percents.push_back(each.percent_of_limit());
  }
  print_worst("The worst beside a peer", rows, [](const row& each) { return each.speedup(); });
  report.add("all", {{"workloads", static_cast<double>(rows.size())}, {"over_5_percent_behind", behind}});
  if (bound.empty()) return;
  print_worst("The worst of those that memory should limit", bound,
              [](const row& each) { return each.percent_of_limit(); });
  std::sort(percents.begin(), percents.end());
  report.add("memory-bound", {{"workloads", static_cast<double>(bound.size())},
                              {"median_percent", percents[percents.size() / 2]},
                              {"fifth_percentile", percents[percents.size() / 20]},
                              {"least_percent", percents[0]}});
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv, {"--seed", "--count", "--number"});
  const auto number_of = [&](const char* flag, size_t otherwise) {
    return report.flag(flag).empty() ? otherwise : std::stoul(report.flag(flag));
  };
  std::vector<const survey::family*> families;
  for (const auto* each = survey::family::first; each != nullptr; each = each->next) {
    if (report.wants(each->name)) families.push_back(each);
  }
  std::sort(families.begin(), families.end(), [](auto* a, auto* b) { return std::string(a->name) < b->name; });

  survey::arena memory;
  std::vector<row> rows;
  for (const auto* family : families) {
    for (size_t number = 0; number < (number_of("--count", 400) * family->share + 99) / 100; ++number) {
      if (number_of("--number", number) != number) continue;
      survey::draws draws((number_of("--seed", 1) << 32) + (family->share << 20) + number);
      memory.release_all();
      survey::result measured = family->run(draws, memory);
      measured.name = std::string(family->name) + ' ' + std::to_string(number) + ": " + measured.name;
      rows.push_back({measured, survey::limit_us(measured, memory)});
      report.add(measured.name, {{"kerf_us", measured.kerf_us},
                                 {"limit_us", rows.back().limit_us},
                                 {"cub_us", measured.cub_us},
                                 {"plain_us", measured.plain_us},
                                 {"percent", rows.back().percent_of_limit()}});
    }
  }
  summarise(rows, report);
  report.finish();
}
