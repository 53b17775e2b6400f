// A benchmark's command line and its table of results.
#pragma once

#include <algorithm>
#include <cub/version.cuh>
#include <fstream>
#include <iomanip>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "device.cuh"

namespace bench {

/// Prints each row as it comes. Flags are pairs: `--json file` also writes the rows there, and `--only text` keeps
/// to the rows whose name holds that text.
class report {
 public:
  struct figure {
    std::string name;  // with its unit, as in "kerf_us"
    double value;
  };

  /// `more_flags` names the flags that this benchmark takes besides those two.
  report(int argc, char** argv, const std::vector<std::string>& more_flags = {}) {
    for (const char* name : {"--json", "--only"}) flags_[name] = "";
    for (const std::string& name : more_flags) flags_[name] = "";
    for (int i = 1; i < argc; i += 2) {
      check(flags_.count(argv[i]) == 1 && i + 1 < argc, std::string("unknown flag, or one with no value: ") + argv[i]);
      flags_[argv[i]] = argv[i + 1];
    }
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, 0));
    device_ = properties.name;
    std::printf("%s, CUDA %d, CUB %d\n", device_.c_str(), CUDART_VERSION, CUB_VERSION);
  }

  /// A flag's value, or "" if it was not given.
  [[nodiscard]] const std::string& flag(const std::string& name) const { return flags_.at(name); }

  [[nodiscard]] bool wants(const std::string& row) const { return row.find(flag("--only")) != std::string::npos; }

  void add(const std::string& row, const std::vector<figure>& figures) {
    std::printf("%-40s", row.c_str());
    rows_ << (rows_.tellp() > 0 ? ",\n" : "") << "  {\"name\": " << std::quoted(row);
    for (const figure& each : figures) {
      std::printf(" %s %.*f", each.name.c_str(), decimals(each.value), each.value);
      rows_ << ", " << std::quoted(each.name) << ": " << each.value;
    }
    rows_ << '}';
    std::printf("\n");
    std::fflush(stdout);
  }

  /// Writes the JSON file, if one was asked for.
  void finish() const {
    if (flag("--json").empty()) return;
    std::ofstream file(flag("--json"));
    file << "{\"device\": " << std::quoted(device_) << ", \"cuda\": " << CUDART_VERSION << ", \"cub\": " << CUB_VERSION
         << ", \"rows\": [\n"
         << rows_.str() << "\n]}\n";
    check(file.flush().good(), "could not write " + flag("--json"));
  }

 private:
  static int decimals(double value) {
    if (value >= 1000 || value == static_cast<double>(static_cast<long long>(value))) return 0;
    return value >= 10 ? 1 : 2;
  }

  std::map<std::string, std::string> flags_;
  std::string device_;
  std::ostringstream rows_;
};

}  // namespace bench
