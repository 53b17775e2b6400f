#include <kerf/device/sort.cuh>

#include "block/sort_model.cuh"

namespace {

using cuda::std::span;
using kerf::device::sort_by_bin;

/// Sorts ids that lie at an odd address, to an order that is a little longer than it must be.
template <class... Options>
void check_sort(const std::vector<long long>& ids, size_t bins, size_t multiple, Options... options) {
  INFO(ids.size(), " ids, ", bins, " bins, multiple ", multiple);
  auto placed = test::as_vector_of<int>(ids);
  placed.insert(placed.begin(), 0);
  const test::device_vector<int> in(placed);
  test::device_vector<int> order(ids.size() + (std::min(bins, ids.size()) * (multiple - 1)) + 3);
  test::device_vector<int> offsets(bins + 1);
  const auto sorted = test::sort_serially(ids, bins, multiple, 99);
  if (multiple == 1) {
    test::run(sort_by_bin(in.span().subspan(1), order, offsets, options...));
  } else {
    test::device_vector<int> tile_bins(order.size() / multiple);
    test::run(sort_by_bin(in.span().subspan(1), order, offsets, kerf::pad_to(multiple, 99),
                          kerf::tile_bins_to(tile_bins), options...));
    test::check_tile_bins(tile_bins, sorted, multiple);
  }
  test::check_sorted(order, offsets, sorted);
}

/// Sizes at which a card of so many multiprocessors takes one plan. The emulator can be that card. A real one has more
/// of them, and takes some of the plans only in the suite "large".
struct plan_sizes {
  const char* plan;
  int multiprocessors;
  size_t samples;  // at least; there are up to a quarter more
  unsigned least_bins;
  unsigned most_bins;
  int rounds;
};

void check_plan(std::mt19937_64& engine, const plan_sizes& sizes) {
  const test::scoped_multiprocessors card(sizes.multiprocessors);
  INFO(std::string(sizes.plan));
  for (int round = 0; round < test::rounds(sizes.rounds); ++round) {
    const unsigned bins =
        std::clamp(sizes.least_bins - 1 + test::random_bin_count(engine, 11), sizes.least_bins, sizes.most_bins);
    const auto ids = test::random_ids(engine, test::uniform(engine, sizes.samples, sizes.samples * 5 / 4), bins);
    const size_t multiples[] = {1, test::uniform<size_t>(engine, 2, 40), 1, 16};
    check_sort(ids, bins, multiples[round % 4]);
  }
}

/// Keeps the slot of each sample, and drops the filler.
struct to_slots {
  span<long long> slots;
  __device__ void operator()(size_t slot, size_t index) const {
    if (index < slots.size()) slots[index] = static_cast<long long>(slot);
  }
};

/// With so much padding that the order could have 2^32 slots. Only the `used` bins have samples, so it is shorter.
void check_wide_sort(std::mt19937_64& engine, size_t samples, size_t bins, const std::vector<long long>& used) {
  const size_t multiple = ((size_t{1} << 32) / std::min(samples, bins)) + 1;
  std::vector<long long> ids(samples);
  for (long long& id : ids) id = used[engine() % used.size()];
  test::device_vector<long long> slots{std::vector<long long>(samples, -1)};
  test::device_vector<long long> offsets(bins + 1);
  test::run(sort_by_bin(test::device_vector<int>(test::as_vector_of<int>(ids)), kerf::sink(to_slots{slots.span()}),
                        offsets, kerf::pad_to(multiple, -1)));
  std::vector<long long> next = test::offsets_of(ids, bins, multiple);
  CHECK(test::first_difference(offsets.to_host(), next) == "");
  std::vector<long long> expected;
  for (const long long id : ids) expected.push_back(id < 0 ? -1 : next[id]++);
  CHECK(test::first_difference(slots.to_host(), expected) == "");
}

struct point {
  float x;
  float y;
  float z;
};

struct octant {
  __host__ __device__ int operator()(const point& p) const {
    return (p.x < 0 ? 0 : 1) + (p.y < 0 ? 0 : 2) + (p.z < 0 ? 0 : 4);
  }
};

/// Gives another bin at each call, which a binner must never do.
struct fickle {
  unsigned* calls;
  unsigned bins;
  __device__ unsigned operator()(int /*sample*/) const { return atomicAdd(calls, 1U) / 7 % (2 * bins); }
};

#ifndef KERF_EMULATOR
__global__ void fill_thirds(span<unsigned char> ids) {
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < ids.size();
       i += size_t{gridDim.x} * blockDim.x) {
    ids[i] = static_cast<unsigned char>(i % 3);
  }
}

__global__ void count_misplaced(span<const size_t> order, unsigned* wrong) {
  const size_t each = order.size() / 3;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < order.size();
       i += size_t{gridDim.x} * blockDim.x) {
    if (order[i] != (i % each * 3) + (i / each)) *wrong = 1;
  }
}
#endif

}  // namespace

TEST_CASE("plain chars are sorted as bytes from 0 to 255") {
  const test::device_vector<char> text{'\xC3', 'a', '\xA9'};
  test::device_vector<int> order(3);
  test::device_vector<int> offsets(257);
  test::run(kerf::device::sort_by_bin(text, order, offsets));
  CHECK(order.to_host() == std::vector<int>{1, 2, 0});
  CHECK(offsets.to_host()[195] == 2);
}

TEST_CASE("a sort drops ids in no bin, and pads the runs") {
  const test::device_vector<int> ids{2, 0, 2, -1, 0, 3};
  test::device_vector<unsigned char> order(12);
  test::device_vector<long long> offsets(4);
  test::run(sort_by_bin(ids, order, offsets));
  test::check_sorted(order, offsets, {{1, 4, 0, 2}, {0, 2, 2, 4}});
  test::run(sort_by_bin(ids, order, offsets, kerf::pad_to(4, 99)));
  test::check_sorted(order, offsets, {{1, 4, 99, 99, 0, 2, 99, 99}, {0, 4, 4, 8}});
}

TEST_CASE("no samples give offsets of 0") {
  check_sort({}, 5, 1);
  check_sort({}, 70'000, 8);
}

TEST_CASE("samples of one bin keep their order, where a chunk of tiles counts to 2^16") {
  const test::scoped_multiprocessors one(1);
  check_sort(std::vector<long long>(400'000, 1), 2, 1);
}

TEST_CASE("every plan of a sort equals a stable sort") {
  auto engine = test::random_engine(1);
  const plan_sizes plans[] = {
      {"one launch", 3, 300, 1, 4096, 12},
      {"small tiles that add up the counts themselves", 16, 16'385, 1, 1024, 4},
      {"medium tiles that add up the counts themselves", 3, 16'385, 1, 1024, 4},
      {"chunks of one tile", 1, 16'385, 1, 2048, 4},
      {"large tiles", 1, 1 << 16, 1, 1024, 2},
      {"chunks of several tiles", 1, 140'000, 1, 1024, 2},
      {"two passes in blocks of few threads", 3, 8193, 4097, 1 << 18, 4},
      {"two passes in chunks", 1, 16'385, 2049, 1 << 18, 4},
      {"two passes of large tiles", 1, 1 << 16, 70'000, 1 << 18, 1},
      {"three passes", 3, 8193, (1 << 18) + 1, 1 << 19, 2},
  };
  for (const plan_sizes& sizes : plans) check_plan(engine, sizes);
}

TEST_CASE("an order that could have 2^32 slots is counted in 64 bits") {
  auto engine = test::random_engine(2);
  check_wide_sort(engine, 10'000, 2048, {-1, 5, 2047});
  check_wide_sort(engine, 20'000, 20'000, {-1, 0, 255, 256, 4095, 4096, 19'999});
}

TEST_CASE("one launch takes up to 16,384 samples and 4,096 bins, and any multiple") {
  auto engine = test::random_engine(5);
  const span<char> nothing;
  const auto no_scratch = kerf::workspace(nothing);
  check_sort({0}, 1, 1, no_scratch);
  check_sort(test::random_values(engine, 600, -1LL, 4096LL), 4096, 16, no_scratch);
  check_sort(std::vector<long long>(test::on_gpu ? 16'384 : 1100, 1), 2, 20'000, no_scratch);
  check_sort(test::random_values(engine, 16'384, -1LL, 256LL), 256, 1, no_scratch);
}

TEST_CASE("few samples in very many bins are sorted with no scratch") {
  auto engine = test::random_engine(13);
  const span<char> nothing;
  check_sort({4097, 4096, 0, 4096}, 4097, 1, kerf::workspace(nothing));
  // Ties between blocks and within one, on both sides of the offsets that one block writes at once.
  check_sort(test::random_values(engine, 1100, 1020LL, 1027LL), 5120, 1, kerf::workspace(nothing));
  const test::scoped_multiprocessors few(2);
  const long long bins = test::on_gpu ? 1 << 20 : 9000;
  check_sort(test::random_values(engine, test::on_gpu ? 8192 : 70, -9LL, bins + 9), bins, 1, kerf::workspace(nothing));
}

TEST_CASE("a plan fits its device, and one pass takes a byte for each sample at most") {
  for (const size_t shared_kib : {64, 99, 227}) {
    for (size_t samples = 1; samples < size_t{1} << 32; samples += (samples / 3) + 1) {
      for (const unsigned bins : {1U, 8U, 256U, 1000U, 1024U, 1500U, 2048U, 4096U, 65'536U, 0x7fffffffU}) {
        const kerf::detail::sort_shape shape = {samples, bins, false, false};
        const auto plan = kerf::detail::plan_sort(shape, 132, shared_kib << 10);
        INFO(samples, " samples, ", bins, " bins, ", shared_kib, " KiB");
        REQUIRE(plan.shared_bytes(shape) <= shared_kib << 10);
        REQUIRE((plan.chunk_tiles - 1) * plan.tile_size <= 0xffff);
        REQUIRE((plan.passes == 1 || plan.widest_radix(bins) <= 512));
        const kerf::detail::sort_scratch<unsigned, unsigned> scratch(nullptr, plan, shape);
        REQUIRE((plan.passes > 1 || scratch.bytes <= std::max<size_t>(samples, 1 << 20)));
      }
    }
  }
}

TEST_CASE("a GPU with little shared memory sorts 1,024 bins in one pass at any size") {
  for (size_t samples = 1; samples < size_t{1} << 32; samples *= 2) {
    CHECK(kerf::detail::plan_sort({samples, 1024, false, false}, 132, 64 << 10).passes == 1);
  }
}

TEST_CASE("several passes take narrow samples and outputs, and pad in a workspace") {
  auto engine = test::random_engine(11);
  const size_t bins = 5000;
  const auto ids = test::random_values<long long>(engine, 900, -1, bins);
  const test::device_vector<short> in(test::as_vector_of<short>(ids));
  test::device_vector<short> order(3 * ids.size());
  test::device_vector<unsigned short> offsets(bins + 1);
  size_t bytes = 0;
  test::run(sort_by_bin(in, order, offsets, kerf::pad_to(3, -1), kerf::workspace_size_to(bytes)));
  test::device_vector<char> workspace(bytes);
  test::run(sort_by_bin(in, order, offsets, kerf::pad_to(3, -1), kerf::workspace(workspace)));
  test::check_sorted(order, offsets, test::sort_serially(ids, bins, 3, -1));
}

TEST_CASE("a sort takes any binner") {
  auto engine = test::random_engine(6);
  std::vector<point> points(3000);
  std::vector<long long> octants;
  for (point& p : points) {
    p = {test::uniform(engine, -1.F, 1.F), test::uniform(engine, -1.F, 1.F), test::uniform(engine, -1.F, 1.F)};
    octants.push_back(octant{}(p));
  }
  test::device_vector<int> order(points.size());
  test::device_vector<int> offsets(9);
  test::run(sort_by_bin(test::device_vector<point>(points), octant{}, order, offsets));
  test::check_sorted(order, offsets, test::sort_serially(octants, 8));

  const test::device_vector<float> reals{7.5F, -0.5F, 0.F, NAN, 8.F, 7.F};
  test::device_vector<int> few(6);
  test::run(sort_by_bin(reals, kerf::even_bins(0, 8, 8), few, offsets));
  test::check_sorted(few, offsets, {{2, 0, 5}, {0, 1, 1, 1, 1, 1, 1, 1, 3}});
}

TEST_CASE("a binner that is not pure writes nothing outside the outputs") {
  test::device_vector<unsigned> calls{0};
  // The second pass reads slots that the first has left out. In fresh scratch, initcheck would report that.
  test::device_vector<char> workspace(size_t{1} << 20);
  // One launch, one pass, and two passes.
  for (const auto& [size, bins] : {std::pair(1000, 10U), std::pair(17'000, 10U), std::pair(9000, 5000U)}) {
    const test::device_vector<int> samples(size);
    test::device_vector<int> order(size + 100);
    test::device_vector<int> offsets(bins + 1);
    test::run(sort_by_bin(samples, fickle{calls.data(), bins}, order.span().first(size), offsets,
                          kerf::workspace(workspace)));
    const auto written = order.to_host();
    CHECK(std::count(written.begin() + size, written.end(), test::poisoned<int>()) == 100);
  }
}

TEST_CASE("a sort works in the workspace that it asks for, and refuses a smaller one") {
  auto engine = test::random_engine(7);
  const size_t bins = 40'000;
  const auto ids = test::random_values<long long>(engine, 9000, 0, bins - 1);
  size_t bytes = 0;
  const span<int> nothing_yet(static_cast<int*>(nullptr), bins + 1);
  test::run(sort_by_bin(span<const int>(nothing_yet.first(ids.size())), nothing_yet, nothing_yet,
                        kerf::workspace_size_to(bytes)));
  test::device_vector<char> workspace(bytes + 1);
  check_sort(ids, bins, 1, kerf::workspace(workspace.span().subspan(1)));

  const test::device_vector<int> in(ids.size());
  test::device_vector<int> order(ids.size());
  test::device_vector<int> offsets(bins + 1);
  test::check_refused(sort_by_bin(in, order, offsets, kerf::workspace(workspace.span().subspan(2))), "workspace has");
}

TEST_CASE("a filler that stands for no sample may not be stored as an index") {
  const test::device_vector<int> ids{std::vector<int>(65'536)};
  test::device_vector<unsigned short> order(65'540);
  test::device_vector<int> offsets(2);
  const auto sort = [&](size_t samples, int filler) {
    return sort_by_bin(ids.span().first(samples), order, offsets, kerf::pad_to(3, filler));
  };
  test::check_refused(sort(65'536, -1), "the filler -1 equals the index of one of the 65536 samples");
  test::check_refused(sort(65'536, 65'535), "the filler 65535 equals the index");
  test::check_refused(sort(65'535, -2), "the filler -2 equals the index");
  test::run(sort(65'534, -2));
  CHECK(order.to_host()[65'533] == 65'533);
  CHECK(order.to_host()[65'534] == 65'534);
}

TEST_CASE("a sort refuses bad outputs, and writes nothing") {
  test::device_vector<int> memory(2000);
  const auto before = memory.to_host();
  const auto ids = span<const int>(memory.span().first(300));
  const auto order = memory.span().subspan(300, 1000);
  const auto offsets = memory.span().subspan(1300, 11);
  const auto as_bytes = [](span<int> ints) { return span(reinterpret_cast<unsigned char*>(ints.data()), ints.size()); };
  test::check_refused(sort_by_bin(ids, order.first(299), offsets), "may need an order of 300, and it has 299");
  test::check_refused(sort_by_bin(ids, order.first(439), offsets, kerf::pad_to(16, 0)), "may need an order of 448");
  test::check_refused(sort_by_bin(ids, order, offsets, kerf::pad_to(0, 0)), "pad_to takes a multiple");
  test::check_refused(sort_by_bin(ids, order, offsets, kerf::pad_to(-4, 0)), "pad_to takes a multiple");
  test::check_refused(sort_by_bin(ids, order, offsets, kerf::pad_to(4, 1LL << 31)), "cannot hold the filler");
  test::check_refused(sort_by_bin(ids, order, offsets, kerf::pad_to(1 << 28, 0)), "offsets' type is too narrow");
  const span wide(reinterpret_cast<long long*>(offsets.data()), 4);
  test::check_refused(sort_by_bin(ids, as_bytes(order), wide), "too narrow for 300 samples");
  test::check_refused(sort_by_bin(ids, order, offsets.first(1)), "was given 1 offsets");
  test::check_refused(sort_by_bin(ids, order, offsets.first(0)), "was given 0 offsets");
  test::check_refused(sort_by_bin(ids, memory.span().subspan(299, 300), offsets), "the order overlaps the samples");
  test::check_refused(sort_by_bin(ids, order, order.subspan(299, 11)), "the offsets overlap the order");
  const auto with_tile_bins = [&](span<int> tile_bins) {
    return sort_by_bin(ids, order, offsets, kerf::pad_to(16, 0), kerf::tile_bins_to(tile_bins));
  };
  test::check_refused(with_tile_bins(memory.span().last(27)), "may have 28 tiles, and tile_bins_to holds 27");
  test::check_refused(with_tile_bins(order.subspan(447, 28)), "the tiles' bins overlap the order");
  const span reals(reinterpret_cast<const float*>(ids.data()), ids.size());
  test::check_refused(sort_by_bin(reals, kerf::even_bins(0, 1, 11), order, offsets), "needs 12 offsets, not 11");
  test::check_refused(sort_by_bin(reals, kerf::even_bins(1, 0, 10), order, offsets), "is empty");
  CHECK(memory.to_host() == before);
}

TEST_SUITE("races") {
  TEST_CASE("the kernels of a sort have no races") {
    auto engine = test::random_engine(8);
    const test::scoped_multiprocessors few(2);
    const auto ids = test::random_values(engine, 16'385, -1LL, 20LL);
    check_sort({ids.begin(), ids.begin() + 300}, 20, 4);
    check_sort({ids.begin(), ids.begin() + 60}, 4200, 1);
    check_sort(ids, 20, 4);
    check_sort({ids.begin(), ids.begin() + 8300}, 4200, 4);
  }
}

#ifndef KERF_EMULATOR
TEST_CASE("a sort can be replayed in a graph") {
  auto engine = test::random_engine(9);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  for (const long long bins : {256, 100'000}) {
    const auto ids = test::random_values(engine, 50'000, 0LL, bins);
    const test::device_vector<int> in(test::as_vector_of<int>(ids));
    test::device_vector<int> order(ids.size());
    test::device_vector<int> offsets(bins + 1);
    test::replay_as_graph(stream, 3, [&] { CHECK(sort_by_bin(in, order, offsets, kerf::stream(stream)).ok()); });
    test::check_sorted(order, offsets, test::sort_serially(ids, bins));
  }
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_SUITE("large") {
  TEST_CASE("large sorts equal a stable sort") {
    auto engine = test::random_engine(10);
    for (const long long bins : {7, 1024, 2048, 2049, 70'000, 1 << 24}) {
      const auto size = test::uniform<size_t>(engine, 300'000, 3'000'000);
      check_sort(test::random_values(engine, size, -1LL, bins), bins, bins % 7 == 0 ? 24 : 1);
    }
  }

  TEST_CASE("sorts on both sides of each change of tile equal a stable sort") {
    auto engine = test::random_engine(12);
    for (const size_t edge : {1 << 12, 1 << 18, 264 * 8192, (1 << 23) - 1}) {
      for (const size_t size : {edge, edge + 1}) {
        const long long bins = edge == 1 << 18 ? 1025 : 200;
        check_sort(test::random_values(engine, size, -1LL, bins), bins, 1);
      }
    }
  }

  TEST_CASE("several passes of large tiles equal a stable sort") {
    auto engine = test::random_engine(14);
    check_sort(test::random_values(engine, (1 << 23) + 77, -1LL, 70'000LL), 70'000, 1);
  }

  TEST_CASE("a sort takes more than 2^32 samples") {
    constexpr size_t each = (size_t{1} << 32) / 3 + 1000;
    if (!test::has_free_memory(28 * each)) return;
    test::device_vector<unsigned char> ids(3 * each);
    test::device_vector<size_t> order(3 * each);
    test::device_vector<size_t> offsets(4);
    test::device_vector<unsigned> wrong{0};
    test::run(kerf::launch(fill_thirds, 4096, 256, kerf::layout(), nullptr, ids.span()));
    test::run(sort_by_bin(ids, order, offsets));
    test::run(kerf::launch(count_misplaced, 4096, 256, kerf::layout(), nullptr, order.span(), wrong.data()));
    CHECK(wrong.to_host()[0] == 0);
    CHECK(offsets.to_host() == std::vector<size_t>{0, each, 2 * each, 3 * each});
  }
}
#endif
