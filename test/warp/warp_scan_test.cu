#include <kerf/warp/warp_scan.cuh>

#include "warp/scanner_check.cuh"

namespace {

using namespace scan_model;

__global__ void scan_in_odd_groups(int* out) {
  const int rank = kerf::thread_rank();
  out[rank] = (rank / 8) % 2 == 1 ? kerf::warp_scan<int, 8>{}.inclusive(1).value : -1;
}

}  // namespace

TEST_CASE("every combination of options matches a serial scan, in whole and partial warps") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(12); ++round) {
    const dim3 block = test::random_block(engine);
    check_team<lanes<32>, stretch<3>, 1>(engine, block, every_variant{});
    check_team<lanes<8>, stretch<8>, 3>(engine, block, a_few_variants{});
    check_team<lanes<32>, long long, 2>(engine, block, a_few_variants{});
    check_team<lanes<16>, float, 1>(engine, block, a_few_variants{});
    check_team<lanes<2>, int, 1>(engine, block, variants<exclusive, exclusive | with_length>{});
    check_team<lanes<1>, unsigned, 2>(engine, block, a_few_variants{});
  }
}

TEST_CASE("a group of lanes scans while its neighbours take another branch") {
  test::device_vector<int> out(44);
  test::run(kerf::launch(scan_in_odd_groups, 1, 44, kerf::layout(), nullptr, out.data()));
  std::vector<int> expected(44);
  for (int rank = 0; rank < 44; ++rank) expected[static_cast<size_t>(rank)] = (rank / 8) % 2 == 1 ? (rank % 8) + 1 : -1;
  CHECK(test::first_difference(out.to_host(), expected) == "");
}
