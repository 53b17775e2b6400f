#include <kerf/block/block_rank.cuh>
#include <kerf/device/launch.cuh>

#include "block/sort_model.cuh"

namespace {

using cuda::std::span;

/// The cells of a kernel, at any address.
struct room {
  unsigned bins;
  unsigned cells;
  unsigned misalignment;

  [[nodiscard]] __host__ __device__ auto plan() const { return kerf::array<unsigned>(misalignment + cells); }
  [[nodiscard]] __device__ span<unsigned> carve() const { return plan().carve().subspan(misalignment); }
};

room room_for(unsigned bins, dim3 block) {
  return {bins, static_cast<unsigned>(kerf::rank_cells(bins, block.x * block.y * block.z)), (bins + block.x) % 4};
}

struct ranking {
  span<int> places;
  span<int> bins;
  span<int> starts;  // for each tile: of each bin, of one that does not exist, and `kept`
};

/// Ranks one tile after another, with no barrier between them.
template <int Count, class... Order>
__global__ __launch_bounds__(1024) void rank_tiles(room given, span<const long long> ids, ranking out, Order... order) {
  const kerf::block_rank ranker(given.carve(), given.bins);
  const size_t tile = size_t{Count} * kerf::block_size();
  KERF_DETAIL_NO_UNROLL
  for (size_t first = 0; first < ids.size(); first += tile) {
    long long own[Count];
    kerf::load(ids.subspan(first), own, kerf::fill(-1), order...);
    const auto ranked = ranker.rank(own, order...);
    int places[Count];
    int bins[Count];
    for (int i = 0; i < Count; ++i) {
      places[i] = ranked.place(i);
      bins[i] = ranked.bin(i);
    }
    kerf::store(places, out.places.subspan(first), order...);
    kerf::store(bins, out.bins.subspan(first), order...);
    int* starts = &out.starts[first / tile * (given.bins + 2)];
    for (size_t bin = kerf::thread_rank(); bin < given.bins + 2; bin += kerf::block_size()) {
      starts[bin] = bin > given.bins ? ranked.kept : ranker.start(bin < given.bins ? bin : bin + 70'000);
    }
  }
}

template <int Count, class... Order>
void check_ranks(const room& given, dim3 block, const std::vector<long long>& ids, Order... order) {
  const size_t tile = size_t{Count} * block.x * block.y * block.z;
  INFO(ids.size(), " ids, ", given.bins, " bins, ", tile / Count, " threads of ", Count);
  std::vector<int> places(ids.size());
  std::vector<int> bins;
  std::vector<int> starts;
  for (const long long id : ids) bins.push_back(static_cast<int>(std::min<size_t>(id, given.bins)));
  for (size_t first = 0; first < ids.size(); first += tile) {
    const std::vector<long long> own(&bins[first], &bins[first] + std::min(tile, ids.size() - first));
    const auto sorted = test::sort_serially(own, given.bins + 1);
    for (size_t place = 0; place < own.size(); ++place) places[first + sorted.order[place]] = static_cast<int>(place);
    for (size_t bin = 0; bin < given.bins + 2; ++bin) {
      starts.push_back(static_cast<int>(sorted.offsets[std::min<size_t>(bin, given.bins)]));
    }
  }
  const test::device_vector<long long> in(ids);
  test::device_vector<int> got_places(ids.size());
  test::device_vector<int> got_bins(ids.size());
  test::device_vector<int> got_starts(starts.size());
  test::run(kerf::launch(rank_tiles<Count, Order...>, 1, block, given.plan(), nullptr, given, in.span(),
                         ranking{got_places.span(), got_bins.span(), got_starts.span()}, order...));
  CHECK(test::first_difference(got_places.to_host(), places) == "");
  CHECK(test::first_difference(got_bins.to_host(), bins) == "");
  CHECK(test::first_difference(got_starts.to_host(), starts) == "");
}

template <int Count, class... Order>
void check_random_ranks(int seed, int rounds, Order... order) {
  auto engine = test::random_engine(seed);
  for (int round = 0; round < test::rounds(rounds); ++round) {
    const dim3 block = test::random_block(engine);
    const unsigned bins = test::random_bin_count(engine, round % 2 == 0 ? 5 : 9);
    const size_t most = size_t{Count} * block.x * block.y * block.z * 5 / 2;
    check_ranks<Count>(room_for(bins, block), block,
                       test::random_ids(engine, test::uniform<size_t>(engine, 1, most), bins), order...);
  }
}

template <class Index, class Offset>
__global__ __launch_bounds__(1024) void sort_ids(room given, span<const long long> ids, span<Index> order,
                                                 span<Offset> offsets, size_t multiple, span<int> tile_bins) {
  kerf::block_rank(given.carve(), given.bins, kerf::synced)
      .sort_range(ids, order, offsets, kerf::pad_to(multiple, 99), kerf::tile_bins_to(tile_bins));
}

template <class Index, class Offset>
void check_range(dim3 block, const std::vector<long long>& ids, unsigned bins, size_t multiple) {
  INFO(ids.size(), " ids, ", bins, " bins, ", block.x * block.y * block.z, " threads, multiple ", multiple);
  const room given = room_for(bins, block);
  const test::device_vector<long long> in(ids);
  test::device_vector<Index> order(ids.size() + (bins * (multiple - 1)));
  test::device_vector<Offset> offsets(bins + 1);
  test::device_vector<int> tile_bins(order.size() / multiple);
  test::run(kerf::launch(sort_ids<Index, Offset>, 1, block, given.plan(), nullptr, given, in.span(), order.span(),
                         offsets.span(), multiple, tile_bins.span()));
  const auto sorted = test::sort_serially(ids, bins, multiple, 99);
  test::check_sorted(order, offsets, sorted);
  test::check_tile_bins(tile_bins, sorted, multiple);
}

constexpr size_t heights_each = 700;
constexpr int levels = 20;

__host__ __device__ auto two_groups_plan() {
  return kerf::layout(kerf::matrix<unsigned>(2, kerf::rank_cells(levels, 64)), kerf::matrix<float>(2, heights_each),
                      kerf::matrix<short>(2, heights_each), kerf::matrix<short>(2, levels + 1));
}

/// A warp and a pair of warps each sort from and to shared memory, between other rankings. The first warp has left.
template <class Group>
__device__ void sort_heights(const Group& group, int own, span<const float> in, span<short> out) {
  auto [cells, heights, order, offsets] = two_groups_plan().carve();
  const kerf::block_rank ranker(group, kerf::row(cells, own), levels);
  const int halves[2] = {1, 0};
  const auto before = ranker.rank(halves);
  for (size_t i = group.thread_rank(); i < heights_each; i += group.num_threads()) heights(own, i) = in[i];
  ranker.sort_range(kerf::row(heights, own), kerf::even_bins(0, levels, levels), kerf::row(order, own),
                    kerf::row(offsets, own));
  for (size_t i = group.thread_rank(); i < heights_each; i += group.num_threads()) {
    out[(own * heights_each) + heights_each - 1 - i] = order(own, heights_each - 1 - i);
  }
  const auto after = ranker.rank(halves);
  if (before.place(1) != group.thread_rank() || after.place(0) != group.num_threads() + group.thread_rank()) __trap();
}

__global__ void sort_in_two_groups(span<const float> in, span<short> out) {
  if (kerf::thread_rank() >= 96) {
    sort_heights(kerf::this_warp(), 1, in, out);
  } else if (kerf::thread_rank() >= 32) {
    sort_heights(kerf::warps<2>(1, 1), 0, in, out);
  }
}

}  // namespace

TEST_CASE("sort_range drops ids in no bin, and pads the runs") {
  const std::vector<long long> ids = {2, 0, 2, -1, 0, 3};
  CHECK(test::sort_serially(ids, 3).order == std::vector<long long>{1, 4, 0, 2});
  CHECK(test::sort_serially(ids, 3).offsets == std::vector<long long>{0, 2, 2, 4});
  CHECK(test::sort_serially(ids, 3, 4, 99).order == std::vector<long long>{1, 4, 99, 99, 0, 2, 99, 99});
  CHECK(test::sort_serially(ids, 3, 4, 99).offsets == std::vector<long long>{0, 4, 4, 8});
  check_range<int, int>(64, ids, 3, 1);
  check_range<int, int>(64, ids, 3, 4);
  check_range<int, int>(1, {}, 3, 4);
}

TEST_CASE("sort_range counts past 16 bits") { check_range<int, int>(256, std::vector<long long>(70'000, 1), 2, 1); }

TEST_CASE("sort_range equals a stable sort") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(30); ++round) {
    const unsigned bins = test::random_bin_count(engine, 9);
    const auto ids = test::random_ids(engine, test::uniform<size_t>(engine, 0, 3000), bins);
    const size_t multiple = round % 3 == 0 ? test::uniform<size_t>(engine, 2, 70) : 1;
    if (round % 2 == 0) {
      check_range<int, int>(test::random_block(engine), ids, bins, multiple);
    } else {
      check_range<unsigned short, size_t>(test::random_block(engine), ids, bins, multiple);
    }
  }
}

TEST_CASE("ranks in blocked order are those of a stable sort") {
  check_random_ranks<1>(2, 10);
  check_random_ranks<4>(3, 20);
  check_random_ranks<11>(4, 16);
}

TEST_CASE("ranks in striped order are those of a stable sort") { check_random_ranks<7>(5, 20, kerf::striped); }

TEST_CASE("the largest tile can be all of one bin") {
  check_ranks<63>(room_for(2, 1024), 1024, std::vector<long long>(size_t{63} * 1024, 1));
  check_ranks<63>(room_for(2, 40), 40, std::vector<long long>(size_t{63} * 40, 0));
}

TEST_CASE("a warp ranks in thousands of bins") {
  auto engine = test::random_engine(6);
  for (const unsigned bins : {1025U, 4096U, 7000U}) {
    check_ranks<4>(room_for(bins, 32), 32, test::random_values(engine, 300, -100LL, bins + 100LL));
  }
}

TEST_CASE("cells for more bins and threads serve fewer") {
  auto engine = test::random_engine(7);
  room given = room_for(33, 600);
  given.bins = 32;
  check_ranks<4>(given, 512, test::random_values(engine, 3000, -1LL, 32LL));
  for (unsigned bins = 1; bins < 600; ++bins) {
    CHECK(kerf::detail::rank_plan{bins, 96}.least_cells() < kerf::detail::rank_plan{bins + 1, 96}.least_cells());
  }
  CHECK_FALSE(kerf::array<unsigned>(kerf::rank_cells(65'536, 32)).valid());
  CHECK_FALSE(kerf::array<unsigned>(kerf::rank_cells(-1, 32)).valid());
  CHECK_FALSE(kerf::array<unsigned>(kerf::rank_cells(8, 1025)).valid());
}

TEST_SUITE("races") {
  TEST_CASE("tiles follow each other with no barrier, by each method") {
    auto engine = test::random_engine(8);
    for (const unsigned bins : {5U, 300U}) {
      const auto ids = test::random_values(engine, 2500, -1LL, bins + 0LL);
      check_ranks<11>(room_for(bins, 70), 70, ids);
      check_ranks<7>(room_for(bins, 70), 70, ids, kerf::striped);
      check_range<int, int>(70, ids, bins, 3);
    }
  }

  TEST_CASE("groups sort side by side") {
    auto engine = test::random_engine(9);
    const auto heights = test::random_values(engine, heights_each, 0.F, levels - 0.5F);
    const test::device_vector<float> in(heights);
    test::device_vector<short> out(2 * heights_each);
    test::run(kerf::launch(sort_in_two_groups, 1, 120, two_groups_plan(), nullptr, in.span(), out.span()));
    const auto once =
        test::as_vector_of<short>(test::sort_serially(test::as_vector_of<long long>(heights), levels).order);
    auto twice = once;
    twice.insert(twice.end(), once.begin(), once.end());
    CHECK(test::first_difference(out.to_host(), twice) == "");
  }
}
