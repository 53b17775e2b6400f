// Layouts, binners and the version in a plain C++ file, with neither a CUDA compiler nor the emulator.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <string>

#if KERF_VERSION < 100
#error "the version must be a number that the preprocessor can compare"
#endif

int main() {
  constexpr auto plan = kerf::layout(kerf::array<char>(3), kerf::overlay(kerf::object<double>(), kerf::array<int>(5)));
  static_assert(plan.offset(1) == 8 && plan.bytes() == 28);
  alignas(16) cuda::std::byte buffer[plan.bytes()];
  const auto [letters, rest] = plan.carve(buffer);
  const auto [real, numbers] = rest;
  const bool carved = letters.size() == 3 && numbers.size() == 5 && static_cast<void*>(&real) == buffer + 8 &&
                      kerf::view_as<int>(buffer).size() == 7 &&
                      kerf::repeat(2, kerf::padded<int>(1, 2)).carve(buffer)[1].stride(0) == 3 &&
                      kerf::describe(kerf::guarded(kerf::phases(plan))).find("object<double>") != std::string::npos;

  const float edges[] = {0, 1, 10};
  const kerf::fixed_point format(4);
  const bool binned = kerf::even_bins(0, 1.0, 4)(0.5F) == 2 && kerf::edge_bins(edges).closed()(10) == 1 &&
                      format.decode(format.encode(0.75)) == 0.75;

  const std::string version = std::to_string(KERF_VERSION / 10000) + "." + std::to_string(KERF_VERSION / 100 % 100) +
                              "." + std::to_string(KERF_VERSION % 100);

  std::printf("carving is %s, binning is %s, and the header says %s to the package's %s\n", carved ? "right" : "wrong",
              binned ? "right" : "wrong", version.c_str(), PACKAGE_VERSION);
  return carved && binned && version == PACKAGE_VERSION ? EXIT_SUCCESS : EXIT_FAILURE;
}
