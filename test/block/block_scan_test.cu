// Scans of items with a user's operator, and the rules that hold between calls.
#include "block/block_scanner_check.cuh"
#include "support/affine.cuh"

namespace {

using namespace scan_model;

template <int Threads, class T, int Items>
void check_fixed(std::mt19937_64& engine, dim3 block = Threads) {
  for (int round = 0; round < test::rounds(2); ++round)
    check_team<block_of<Threads>, T, Items>(engine, block, a_few_variants{});
}

using test::affine;

__global__ void compose(affine* maps) {
  __shared__ kerf::scan_storage<affine> storage;
  kerf::block_scan scan(storage);
  maps[threadIdx.x] = scan.inclusive(maps[threadIdx.x], kerf::op(test::compose{})).value;
}

struct boxed {
  __host__ __device__ explicit boxed(int x) : value(x) {}
  __device__ boxed operator+(boxed other) const { return boxed(value + other.value); }
  int value;
};

__global__ void scan_boxed(int* out) {
  __shared__ kerf::scan_storage<boxed, 3> storage;
  kerf::block_scan scan(storage, kerf::synced);
  out[threadIdx.x] = scan.inclusive(boxed(kerf::thread_rank() + 1)).value.value;
}

/// In round k every thread scans k, by turns forward and backward. Counts the wrong results.
template <class T>
__global__ void scan_rounds(int rounds, unsigned* wrong) {
  kerf::block_scan scan(block_of<>::plan<T>().carve());
  const int rank = kerf::thread_rank();
  const int threads = kerf::block_size();
  for (int k = 0; k < rounds; ++k) {
    const auto x = static_cast<T>(k);
    const auto [value, total] = k % 3 == 2 ? scan.exclusive(x, kerf::reverse) : scan.exclusive(x);
    const int earlier = k % 3 == 2 ? threads - 1 - rank : rank;
    if (value != static_cast<T>(k * earlier) || total != static_cast<T>(k * threads)) atomicAdd(wrong, 1U);
  }
}

template <class T>
void check_rounds(unsigned threads, int rounds) {
  test::device_vector<unsigned> wrong{0U};
  test::run(kerf::launch(scan_rounds<T>, 1, threads, block_of<>::plan<T>(), nullptr, rounds, wrong.data()));
  CHECK(wrong.to_host()[0] == 0);
}

__host__ __device__ auto overlaid_scans() { return kerf::overlay(block_of<>::plan<int>(), block_of<>::plan<double>()); }

/// Each kind of call follows each other kind, and each constructor ends an object on the same bytes.
__global__ void mix_calls(unsigned* wrong) {
  auto [for_ints, for_doubles] = overlaid_scans().carve();
  const int rank = kerf::thread_rank();
  const int threads = kerf::block_size();
  for (int round = 0; round < 2; ++round) {
    kerf::block_scan ints(for_ints);
    bool right = ints.inclusive(1).value == rank + 1;
    right &= ints.count(true).before == rank;
    right &= ints.count(rank > 0).total == threads - 1;
    right &= ints.reduce(2) == 2 * threads;
    kerf::block_scan doubles(for_doubles);
    right &= doubles.reduce(1.0, kerf::length(1)) == 1;
    right &= doubles.exclusive(1.0).value == rank;
    right &= doubles.reduce(3.0, kerf::length(threads - 1)) == 3 * (threads - 1);
    right &= doubles.count(true, kerf::reverse).before == threads - 1 - rank;
    if (!right) atomicAdd(wrong, 1U);
  }
}

}  // namespace

TEST_CASE("every combination of options matches a serial scan, in any block") {
  auto engine = test::random_engine(2);
  const auto check = [&](dim3 block) {
    check_team<block_of<>, stretch<4>, 1>(engine, block, every_variant{});
    check_team<block_of<>, stretch<3>, 6>(engine, block, a_few_variants{});
  };
  for (const unsigned threads : awkward_sizes) check(threads);
  for (int round = 0; round < test::rounds(8); ++round) check(test::random_block(engine));
}

TEST_CASE("large items of odd size are scanned") {
  auto engine = test::random_engine(3);
  for (const unsigned threads : {50U, 200U, 1024U}) {
    check_team<block_of<>, stretch<67>, 1>(engine, threads, variants<exclusive | with_init | with_length>{});
  }
}

TEST_CASE("a block size that is fixed at compile time gives the same results") {
  auto engine = test::random_engine(4);
  check_fixed<1, stretch<4>, 2>(engine);
  check_fixed<17, stretch<8>, 1>(engine);
  check_fixed<64, stretch<4>, 1>(engine, {4, 4, 4});
  check_fixed<128, stretch<8>, 2>(engine);
  check_fixed<256, stretch<8>, 1>(engine, {16, 16});
  check_fixed<330, stretch<4>, 1>(engine, {10, 11, 3});
  check_fixed<384, stretch<4>, 2>(engine);
  check_fixed<1024, stretch<8>, 1>(engine);
}

TEST_CASE("maps compose with the earlier one applied first") {
  test::device_vector<affine> maps{{2, 1}, {3, 0}, {1, 5}, {2, 2}};
  test::run(kerf::launch(compose, 1, 4, kerf::layout(), nullptr, maps.data()));
  CHECK(test::first_difference(maps.to_host(), {{2, 1}, {6, 3}, {6, 8}, {12, 18}}) == "");
}

TEST_CASE("a type with no default constructor is summed") {
  test::device_vector<int> out(3);
  test::run(kerf::launch(scan_boxed, 1, 3, kerf::layout(), nullptr, out.data()));
  CHECK(test::first_difference(out.to_host(), {1, 3, 6}) == "");
}

TEST_CASE("1000 rounds on one storage need no barrier from the caller") { check_rounds<unsigned>(256, 1000); }

TEST_SUITE("races") {
  TEST_CASE("scans follow each other with no barrier between them") {
    for (const unsigned threads : {70U, 160U, 200U, 288U}) {
      check_rounds<unsigned>(threads, 6);
      check_rounds<float>(threads, 6);
      test::device_vector<unsigned> wrong{0U};
      test::run(kerf::launch(mix_calls, 1, threads, overlaid_scans(), nullptr, wrong.data()));
      CHECK(wrong.to_host()[0] == 0);
    }
  }
}
