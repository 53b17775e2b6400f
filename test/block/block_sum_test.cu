// The default sum of every kind of number, and counts of flags.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <limits>

#include "block/block_scanner_check.cuh"

namespace {

using namespace scan_model;

template <class T>
__global__ void sum_both_ways(T* values, T* totals) {
  __shared__ kerf::scan_storage<T> storage;
  kerf::block_scan scan(storage);
  const int rank = kerf::thread_rank();
  const T x = values[rank];
  const auto [value, total] = scan.inclusive(x);
  values[rank] = value;
  totals[rank] = total;
  values[kerf::block_size() + rank] = scan.exclusive(x).value;
}

struct tally {
  int before;
  int total;
};

/// Counts each thread's flag plainly, and then with every option.
template <int... Threads>
__global__ void count_flags(const unsigned char* flags, int length, tally* tallies) {
  kerf::block_scan scan(block_of<Threads...>::template plan<char>().carve());
  const int rank = kerf::thread_rank();
  const auto [before, total] = scan.count(flags[rank] != 0);
  tallies[rank] = {before, total};
  const auto [later, all] = scan.count(flags[rank] != 0, kerf::length(length), kerf::init(100), kerf::reverse);
  tallies[kerf::block_size() + rank] = {later, all};
}

template <int... Threads>
void check_count(std::mt19937_64& engine, dim3 block) {
  const size_t threads = size_t{block.x} * block.y * block.z;
  const auto flags = test::random_values<unsigned char>(engine, threads, test::uniform<unsigned char>(engine, 0, 1), 2);
  const int length = random_length<int>(engine, static_cast<int>(threads));
  const auto set_in = [&](size_t first, size_t end) {
    return static_cast<int>(
        std::count_if(flags.data() + std::min(first, end), flags.data() + end, [](int flag) { return flag != 0; }));
  };
  const size_t end = std::min(static_cast<size_t>(std::max(length, 0)), threads);
  std::vector<tally> expected(2 * threads);
  for (size_t rank = 0; rank < threads; ++rank) {
    expected[rank] = {set_in(0, rank), set_in(0, threads)};
    expected[threads + rank] = {100 + set_in(rank + 1, end), 100 + set_in(0, end)};
  }
  const test::device_vector<unsigned char> given(flags);
  test::device_vector<tally> tallies(2 * threads);
  test::run(kerf::launch(count_flags<Threads...>, 1, block, block_of<Threads...>::template plan<char>(), nullptr,
                         given.data(), length, tallies.data()));
  CHECK(test::first_difference(tallies.to_host(), expected) == "");
}

}  // namespace

TEST_CASE("sums match a serial loop with every combination of options, in any block") {
  auto engine = test::random_engine(5);
  using without_init = variants<exclusive, exclusive | with_length | reversed, inclusive>;
  const auto check = [&](dim3 block) {
    check_team<block_of<>, int, 1>(engine, block, every_variant{});
    check_team<block_of<>, unsigned long long, 2>(engine, block, without_init{});
    check_team<block_of<>, float, 5>(engine, block, without_init{});
  };
  for (const unsigned threads : awkward_sizes) check(threads);
  for (int round = 0; round < test::rounds(6); ++round) check(test::random_block(engine));
}

TEST_CASE("each width of integer and float is summed, with a block size fixed at compile time") {
  auto engine = test::random_engine(6);
  for (int round = 0; round < test::rounds(2); ++round) {
    check_team<block_of<65>, signed char, 3>(engine, 65, a_few_variants{});
    check_team<block_of<993>, unsigned short, 1>(engine, 993, a_few_variants{});
    check_team<block_of<64>, unsigned, 4>(engine, 64, a_few_variants{});
    check_team<block_of<128>, long long, 1>(engine, 128, a_few_variants{});
    check_team<block_of<1024>, long long, 1>(engine, 1024, a_few_variants{});
    check_team<block_of<256>, __half, 1>(engine, 256, a_few_variants{});
    check_team<block_of<96>, __nv_bfloat16, 2>(engine, 96, a_few_variants{});
    check_team<block_of<512>, double, 1>(engine, 512, a_few_variants{});
  }
}

TEST_CASE("50 threads that each scan 1 get their rank plus 1, and a total of 50") {
  test::device_vector<float> values(std::vector<float>(100, 1));
  test::device_vector<float> totals(50);
  test::run(kerf::launch(sum_both_ways<float>, 1, 50, kerf::layout(), nullptr, values.data(), totals.data()));
  const auto scanned = values.to_host();
  for (size_t rank = 0; rank < 50; ++rank) CHECK(scanned[rank] == static_cast<float>(rank + 1));
  CHECK(test::first_difference(totals.to_host(), std::vector<float>(50, 50)) == "");
}

TEST_CASE("an exclusive float sum is untouched by the thread's own huge or infinite item") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  test::device_vector<float> values{1, 1e30F, infinity, 0, 0, 0};
  test::device_vector<float> totals(3);
  test::run(kerf::launch(sum_both_ways<float>, 1, 3, kerf::layout(), nullptr, values.data(), totals.data()));
  CHECK(test::first_difference(values.to_host(), {1, 1e30F, infinity, 0, 1, 1e30F}) == "");
}

TEST_CASE("count gives the flags set in earlier threads and in all, whatever the storage's type") {
  auto engine = test::random_engine(7);
  for (const unsigned threads : awkward_sizes) check_count<>(engine, threads);
  for (int round = 0; round < test::rounds(6); ++round) {
    check_count<>(engine, test::random_block(engine));
    check_count<96>(engine, 96);
    check_count<993>(engine, 993);
  }
}
