// A fixed block size and the number of items choose how a scan crosses warps. These shapes take each way to do so.
#include "block/block_scanner_check.cuh"

namespace {

using namespace scan_model;

template <class T, int Threads, int Items>
void check_shape(std::mt19937_64& engine) {
  for (int round = 0; round < test::rounds(2); ++round)
    check_team<block_of<Threads>, T, Items>(engine, Threads, a_few_variants{});
}

/// Scans one item and then several, which take different methods on the same storage. Counts the wrong results.
template <class T, int Threads>
__global__ void alternate(unsigned* wrong) {
  kerf::block_scan scan(block_of<Threads>::template plan<T>().carve());
  const int rank = kerf::thread_rank();
  for (int k = 1; k <= 4; ++k) {
    const auto x = static_cast<T>(k);
    const auto [value, total] = scan.exclusive(x);
    bool right = value == static_cast<T>(k * rank) && total == static_cast<T>(k * Threads);
    for (int repeat = 0; repeat < k; ++repeat) {
      T items[] = {x, x, x, x, x};
      right &= scan.inclusive(items) == static_cast<T>(5 * k * Threads);
      right &= items[0] == static_cast<T>(k * ((5 * rank) + 1));
    }
    if (!right) atomicAdd(wrong, 1U);
  }
}

template <class T, int Threads>
void check_alternating() {
  test::device_vector<unsigned> wrong{0U};
  test::run(
      kerf::launch(alternate<T, Threads>, 1, Threads, block_of<Threads>::template plan<T>(), nullptr, wrong.data()));
  CHECK(wrong.to_host()[0] == 0);
}

}  // namespace

TEST_CASE("a user's operator is applied in order, with whole and partial segments of every layout") {
  auto engine = test::random_engine(31);
  check_shape<stretch<8>, 64, 9>(engine);
  check_shape<stretch<8>, 65, 2>(engine);
  check_shape<stretch<4>, 96, 4>(engine);
  check_shape<stretch<4>, 96, 5>(engine);
  check_shape<stretch<8>, 192, 3>(engine);
  check_shape<stretch<8>, 201, 1>(engine);
  check_shape<stretch<8>, 224, 2>(engine);
  check_shape<stretch<4>, 640, 1>(engine);
  check_shape<stretch<12>, 1024, 1>(engine);
}

TEST_CASE("sums of every width match a serial loop, with whole and partial subwarps") {
  auto engine = test::random_engine(32);
  check_shape<unsigned long long, 65, 1>(engine);
  check_shape<signed char, 97, 2>(engine);
  check_shape<float, 128, 7>(engine);
  check_shape<long long, 256, 2>(engine);
  check_shape<double, 321, 1>(engine);
  check_shape<long long, 323, 1>(engine);
  check_shape<int, 384, 3>(engine);
  check_shape<int, 385, 3>(engine);
}

TEST_SUITE("races") {
  TEST_CASE("scans by different methods follow each other with no barrier between them") {
    check_alternating<unsigned, 96>();
    check_alternating<float, 128>();
    check_alternating<unsigned, 256>();
    check_alternating<double, 192>();
  }
}
