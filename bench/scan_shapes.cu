// Scans of rows and columns of odd widths, at odd addresses and with gaps. Each input has 256 MiB.
#include "scan/workload.cuh"
#include "support/report.cuh"

namespace scans {
namespace {

constexpr size_t input_bytes = size_t{256} << 20;

template <class T, lying Kind, bool Reversed = false>
void add(bench::report& report, arena& memory, const std::string& type, size_t width, size_t gap = 0, size_t skip = 0) {
  const std::string name = type + (Kind == lying::rows ? " rows of " : " columns, ") + std::to_string(width) + " + " +
                           std::to_string(gap) + " at " + std::to_string(skip) + (Reversed ? ", reversed" : "");
  if (!report.wants(name)) return;
  memory.release_all();
  const result measured =
      measure<T, Kind, Reversed>(type, {input_bytes / sizeof(T) / width, width, gap, skip, 0}, memory);
  const double limit = survey::limit_us(measured, memory);
  report.add(name, {{"kerf_us", measured.kerf_us},
                    {"percent", 100 * limit / measured.kerf_us},
                    {"cub_us", measured.cub_us},
                    {"plain_us", measured.plain_us}});
}

template <class T>
void add_all(bench::report& report, arena& memory, const std::string& type) {
  for (const size_t width : {1, 3, 16, 17, 33, 100, 335, 1025, 1921, 4097, 8193}) {
    add<T, lying::rows>(report, memory, type, width);
    add<T, lying::rows, true>(report, memory, type, width, 0, 1);
    add<T, lying::rows>(report, memory, type, width, 3);
  }
  for (const size_t width : {4, 47, 1727, 32'768, 100'003, 262'144, 371'795, 4'194'305}) {
    add<T, lying::columns>(report, memory, type, width);
  }
}

}  // namespace
}  // namespace scans

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  survey::arena memory;
  scans::add_all<float>(report, memory, "f32");
  scans::add_all<unsigned char>(report, memory, "u8");
  report.finish();
}
