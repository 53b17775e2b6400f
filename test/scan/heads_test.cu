// Scans that start afresh at heads, and the neighbours of a thread's items.
#include "block/block_scanner_check.cuh"
#include "support/affine.cuh"

namespace {

using namespace scan_model;
using cuda::std::span;
using test::affine;
using test::device_vector;

using forwards = variants<with_heads, with_heads | exclusive | with_init | with_length>;
using backwards = variants<with_heads | reversed | with_length, with_heads | reversed | exclusive | with_init>;
using both_ways = variants<with_heads | with_init, with_heads | reversed | with_length>;

template <class Team, class T, int Items, class Variants>
void check_rounds(std::mt19937_64& engine, dim3 block, Variants chosen) {
  for (int round = 0; round < test::rounds(5); ++round) check_team<Team, T, Items>(engine, block, chosen);
}

/// Writes the neighbours of three wide items and of one narrow item, with no barrier between the calls.
template <class Team>
__global__ __launch_bounds__(1024) void write_neighbours(int length, long long* out) {
  const auto scan = Team::template make<float>();
  const int rank = kerf::thread_rank();
  const long long wide[] = {(3LL * rank) << 32, ((3LL * rank) + 1) << 32, ((3LL * rank) + 2) << 32};
  const auto previous = scan.previous(wide, -1, kerf::length(length));
  const auto next = scan.next(wide, -2, kerf::length(length));
  long long* own = out + (8 * rank);
  for (int i = 0; i < 3; ++i) {
    own[2 * i] = previous[i];
    own[(2 * i) + 1] = next[i];
  }
  own[6] = scan.previous(static_cast<short>(rank), -3);
  own[7] = scan.next(static_cast<short>(rank), -4);
}

template <class Team>
void check_neighbours(std::mt19937_64& engine, int threads) {
  const int length = random_length<int>(engine, 3 * std::min(threads, Team::width));
  INFO(threads, " threads, length ", length);
  std::vector<long long> expected;
  for (int rank = 0; rank < threads; ++rank) {
    const int place = rank % Team::width;
    const int members = std::min(threads - (rank - place), Team::width);
    const int present = std::min(length, 3 * members);
    for (int i = 0; i < 3; ++i) {
      const long long item = (3LL * rank) + i;
      const int index = (3 * place) + i;
      expected.push_back(index >= present ? item << 32 : index == 0 ? -1 : (item - 1) << 32);
      expected.push_back(index >= present ? item << 32 : index == present - 1 ? -2 : (item + 1) << 32);
    }
    expected.insert(expected.end(), {place == 0 ? -3 : rank - 1, place == members - 1 ? -4 : rank + 1});
  }
  device_vector<long long> out(expected.size());
  test::run(kerf::launch(write_neighbours<Team>, 1, static_cast<unsigned>(threads), Team::template plan<float>(),
                         nullptr, length, out.data()));
  CHECK(test::first_difference(out.to_host(), expected) == "");
}

/// Each group takes tiles of two maps for each thread, until none is left.
template <class Group>
__device__ void compose_tiles(const Group& group, kerf::scan_storage<affine>& storage, span<affine> maps,
                              span<const unsigned char> flags, span<affine> totals, unsigned tiles_in_row,
                              kerf::grid_carry<affine>& carry) {
  const kerf::block_scan scan(group, storage);
  for (size_t tile = 0; (tile = carry.take_tile(scan, tiles_in_row)) < totals.size();) {
    const size_t first = tile * 2 * static_cast<size_t>(group.num_threads());
    affine own[] = {{0, 0}, {0, 0}};
    bool heads[] = {true, true};
    const int count = kerf::load(group, maps.subspan(first), own);
    kerf::load(group, flags.subspan(first), heads);
    if (tile % 7 == 2) __nanosleep(3000);  // so that later tiles have to wait
    const affine total = scan.exclusive(own, kerf::heads(heads), kerf::op(test::compose{}), kerf::init(affine(3, 5)),
                                        kerf::length(count), kerf::carry(carry));
    kerf::store(group, own, maps.subspan(first));
    if (group.thread_rank() == 0) totals[tile] = total;
  }
}

__host__ __device__ auto two_storages() { return kerf::array<kerf::scan_storage<affine>>(2); }

__global__ __launch_bounds__(288) void compose_segments(bool in_warps, span<affine> maps,
                                                        span<const unsigned char> flags, span<affine> totals,
                                                        unsigned tiles_in_row, kerf::grid_carry<affine> carry) {
  const auto storages = two_storages().carve();
  if (in_warps) {
    compose_tiles(kerf::this_warp(), storages[threadIdx.x / 32], maps, flags, totals, tiles_in_row, carry);
  } else {
    compose_tiles(kerf::this_block(), storages[0], maps, flags, totals, tiles_in_row, carry);
  }
}

/// A block of 64 threads scans as two warps. A `mean_length` of 0 means no heads.
void check_carry(unsigned threads, unsigned rows, unsigned tiles_in_row, int mean_length) {
  INFO(threads, " threads, ", rows, " x ", tiles_in_row, " tiles, segments of about ", mean_length);
#ifdef KERF_EMULATOR
  const kerf_emulator::scoped_schedule schedule(3, kerf_emulator::order::random);
#endif
  constexpr unsigned blocks = 3;
  const bool in_warps = threads == 64;
  const size_t tile = in_warps ? 64 : 2 * threads;
  const size_t size = (rows * tiles_in_row * tile) - 1;
  auto engine = test::random_engine(size);
  std::vector<affine> maps;
  std::vector<unsigned char> flags;
  std::vector<affine> expected;
  std::vector<affine> expected_totals;
  affine total(3, 5);
  for (size_t i = 0; i < size; ++i) {
    maps.emplace_back(static_cast<unsigned>(engine()) | 1, static_cast<unsigned>(engine()));
    flags.push_back(mean_length > 0 && test::uniform(engine, 1, mean_length) == 1 ? 1 : 0);
    if (flags[i] != 0 || i % (tiles_in_row * tile) == 0) total = affine(3, 5);
    expected.push_back(std::exchange(total, test::compose{}(total, maps[i])));
    if ((i + 1) % tile == 0 || i + 1 == size) expected_totals.push_back(total);
  }
  device_vector<affine> scanned(maps);
  const device_vector<unsigned char> heads(flags);
  device_vector<affine> totals(expected_totals.size());
  test::run(kerf::launch(compose_segments, blocks, threads, two_storages(), nullptr, in_warps, scanned, heads, totals,
                         tiles_in_row, kerf::grid_carry<affine>(totals.size() + (2 * blocks))));
  CHECK(test::first_difference(scanned.to_host(), expected) == "");
  CHECK(test::first_difference(totals.to_host(), expected_totals) == "");
}

__global__ void sum_segments(float* values, const bool* heads) {
  values[threadIdx.x] = kerf::warp_scan<float>{}.exclusive(values[threadIdx.x], kerf::heads(heads[threadIdx.x])).value;
}

}  // namespace

TEST_CASE("a warp starts afresh at each head, in whole and partial subwarps") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(8); ++round) {
    const dim3 block = test::random_block(engine);
    check_team<lanes<32>, stretch<3>, 1>(engine, block, both_ways{});
    check_team<lanes<8>, stretch<8>, 3>(engine, block, backwards{});
    check_team<lanes<2>, int, 1>(engine, block, variants<with_heads | exclusive | with_length, with_heads | reduce>{});
  }
}

TEST_CASE("a block of any size starts afresh at each head") {
  auto engine = test::random_engine(2);
  for (const unsigned threads : awkward_sizes) {
    check_team<block_of<>, stretch<4>, 1>(engine, threads, both_ways{});
    check_team<block_of<>, stretch<12>, 2>(engine, threads, forwards{});
  }
}

TEST_CASE("a block of a fixed size starts afresh at each head, with whole and partial raking lanes") {
  auto engine = test::random_engine(3);
  check_rounds<block_of<17>, long long, 34>(engine, 17, variants<with_heads | reversed | with_length>{});
  check_rounds<block_of<64>, stretch<4>, 2>(engine, 64, both_ways{});
  check_rounds<block_of<160>, float, 3>(engine, 160, backwards{});
  check_rounds<block_of<256>, unsigned, 5>(engine, 256, forwards{});
  check_rounds<block_of<330>, stretch<8>, 1>(engine, {10, 11, 3}, both_ways{});
  check_rounds<block_of<384>, stretch<4>, 2>(engine, 384, backwards{});
}

TEST_CASE("a huge float stays in its segment") {
  device_vector<float> values{1, 1e30F, 2, 3, 4};
  const device_vector<unsigned char> heads{0, 0, 1, 0, 0};
  test::run(kerf::launch(sum_segments, 1, 5, kerf::layout(), nullptr, values.data(),
                         reinterpret_cast<const bool*>(heads.data())));
  CHECK(values.to_host() == std::vector<float>{0, 1, 0, 2, 5});
}

TEST_CASE("a segment continues through the carry, however many tiles it spans") {
  for (const int mean_length : {1, 9, 900, 0}) check_carry(3, 1, 600, mean_length);
  for (const unsigned threads : {45U, 64U, 288U}) check_carry(threads, 2, 9, 3 * static_cast<int>(threads));
}

TEST_CASE("each item gets its neighbours, and those at the ends get the caller's") {
  auto engine = test::random_engine(4);
  for (const unsigned threads : awkward_sizes) {
    check_neighbours<block_of<>>(engine, static_cast<int>(threads));
    check_neighbours<lanes<8>>(engine, static_cast<int>(threads));
  }
  check_neighbours<block_of<96>>(engine, 96);
}

TEST_SUITE("races") {
  TEST_CASE("scans with heads, and calls for neighbours, follow each other with no barrier between them") {
    auto engine = test::random_engine(5);
    check_team<block_of<256>, unsigned, 5>(engine, 256, forwards{});
    check_neighbours<block_of<>>(engine, 100);
    check_carry(45, 1, 9, 100);
  }
}
