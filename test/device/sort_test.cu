#include <kerf/device/sort.cuh>

#include "block/sort_model.cuh"

namespace {

using cuda::std::span;
using kerf::detail::count_source;
using kerf::detail::forced_sort_plan;
using kerf::detail::large_tile_items;
using kerf::detail::medium_tile_items;
using kerf::detail::small_tile_items;
using kerf::detail::sort_method;
using kerf::detail::sort_plan;
using kerf::device::sort_by_bin;

/// Sorts ids that lie at an odd address, to an order that is a little longer than it must be.
template <class Index, class... Options>
void check_sort(const std::vector<long long>& ids, size_t bins, size_t multiple, Options... options) {
  INFO(ids.size(), " ids, ", bins, " bins, multiple ", multiple);
  auto placed = test::as_vector_of<int>(ids);
  placed.insert(placed.begin(), 0);
  const test::device_vector<int> in(placed);
  test::device_vector<Index> order(ids.size() + (std::min(bins, ids.size()) * (multiple - 1)) + 3);
  test::device_vector<Index> offsets(bins + 1);
  if (multiple == 1) {
    test::run(sort_by_bin(in.span().subspan(1), order, offsets, options...));
  } else {
    test::run(sort_by_bin(in.span().subspan(1), order, offsets, kerf::pad_to(multiple, 99), options...));
  }
  test::check_sorted(order, offsets, test::sort_serially(ids, bins, multiple, 99));
}

/// One pass. With `chunk_tiles`, a kernel scans the counts of chunks of that many tiles.
forced_sort_plan one_pass(unsigned threads, unsigned thread_items, unsigned chunk_tiles = 0) {
  sort_plan plan = {sort_method::passes, threads, threads * thread_items};
  plan.source = chunk_tiles > 0 ? count_source::chunks : count_source::tiles;
  plan.chunk_tiles = std::max(chunk_tiles, 1U);
  return {plan};
}

forced_sort_plan in_passes(unsigned passes, unsigned digit_bits, forced_sort_plan plan) {
  plan.value.passes = passes;
  plan.value.digit_bits = static_cast<int>(digit_bits);
  return plan;
}

forced_sort_plan small_kernel(unsigned tile_size) { return {{sort_method::small_kernel, 64, tile_size}}; }

/// Any plan that suits `bins`, with small tiles so that few samples make many.
forced_sort_plan random_plan(std::mt19937_64& engine, unsigned bins, unsigned passes, bool wide) {
  if (passes == 1 && !wide && engine() % 8 == 0) return small_kernel(test::uniform(engine, 200U, 600U));
  const auto bits = static_cast<unsigned>(kerf::detail::bit_length(bins - 1));
  const int sizes[] = {medium_tile_items, large_tile_items, small_tile_items};
  const unsigned thread_items = sizes[wide ? 0 : test::uniform(engine, 0, passes > 1 ? 1 : 2)];
  const bool in_chunks = kerf::detail::needs_chunks(thread_items) || engine() % 2 == 0;
  const unsigned chunk_tiles = in_chunks ? test::uniform(engine, 1U, 4U) : 0;
  forced_sort_plan plan = one_pass(32 * test::uniform(engine, 1U, 3U), thread_items, chunk_tiles);
  plan.value.wide = wide;
  return in_passes(passes, std::max((bits + passes - 1) / passes, 1U), plan);
}

template <class Index>
void check_random_plans(int seed, int rounds, bool wide) {
  auto engine = test::random_engine(seed);
  for (int round = 0; round < test::rounds(rounds); ++round) {
    const unsigned passes = round % 2 == 0 ? 1 : test::uniform(engine, 2U, 4U);
    const unsigned bins = test::random_bin_count(engine, passes == 1 ? 6 : 11);
    const auto ids = test::random_ids(engine, test::uniform<size_t>(engine, 1, 5000), bins);
    const forced_sort_plan plan = random_plan(engine, bins, passes, wide);
    INFO(passes, " passes, source ", static_cast<int>(plan.value.source), ", ", plan.value.threads, " threads");
    check_sort<Index>(ids, bins, round % 3 == 0 ? test::uniform<size_t>(engine, 2, 40) : 1, plan);
  }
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
  check_sort<int>({}, 5, 1);
  check_sort<int>({}, 70'000, 8);
}

TEST_CASE("70,000 samples of one bin keep their order") {
  const std::vector<long long> ids(70'000, 1);
  check_sort<int>(ids, 2, 1);
  // Whole chunks count to 2^16.
  check_sort<int>(ids, 2, 1, one_pass(256, large_tile_items, 8));
}

TEST_CASE("every plan of a sort equals a stable sort") { check_random_plans<int>(1, 36, false); }

TEST_CASE("a sort to 64-bit indices counts in 32 bits or in 64") {
  check_random_plans<long long>(2, 6, false);
  check_random_plans<long long>(3, 12, true);
}

TEST_CASE("a column of more chunks than one block scans at once") {
  auto engine = test::random_engine(4);
  check_sort<int>(test::random_values(engine, size_t{2050} * 128, 0LL, 2LL), 3, 1, one_pass(32, small_tile_items, 1));
}

TEST_CASE("the device's own plan equals a stable sort, in one launch and in several") {
  auto engine = test::random_engine(5);
  for (const auto& [size, bins] : std::vector<std::pair<size_t, long long>>{
           {1, 1}, {16'384, 256}, {16'385, 256}, {600, 4096}, {17'000, 1000}, {8193, 1 << 19}}) {
    check_sort<int>(test::random_values(engine, size, -1LL, bins), bins, bins == 4096 ? 16 : 1);
  }
}

TEST_CASE("few samples in very many bins are sorted with no scratch") {
  auto engine = test::random_engine(13);
  const span<char> nothing;
  check_sort<int>({4097, 4096, 0, 4096}, 4097, 1, kerf::workspace(nothing));
  // Ties between blocks and within one, on both sides of the offsets that one block writes at once.
  check_sort<int>(test::random_values(engine, 1100, 1020LL, 1027LL), 5120, 1, kerf::workspace(nothing));
#ifdef KERF_EMULATOR
  const kerf_emulator::scoped_attribute few(cudaDevAttrMultiProcessorCount, 2);
#endif
  const long long bins = test::on_gpu ? 1 << 20 : 9000;
  check_sort<long long>(test::random_values(engine, test::on_gpu ? 8192 : 70, -9LL, bins + 9), bins, 1,
                        kerf::workspace(nothing));
}

TEST_CASE("a plan fits its device, and one pass takes a byte for each sample at most") {
  for (const size_t shared_kib : {64, 99, 227}) {
    for (size_t samples = 1; samples < size_t{1} << 32; samples += (samples / 3) + 1) {
      for (const unsigned bins : {1U, 8U, 256U, 1000U, 1024U, 1500U, 2048U, 4096U, 65'536U, 0x7fffffffU}) {
        const kerf::detail::sort_shape shape = {samples, bins, false, false};
        const sort_plan plan = kerf::detail::plan_sort(shape, 132, shared_kib << 10);
        INFO(samples, " samples, ", bins, " bins, ", shared_kib, " KiB");
        REQUIRE(plan.shared_bytes(shape) <= shared_kib << 10);
        REQUIRE((plan.chunk_tiles - 1) * plan.tile_size <= 0xffff);
        REQUIRE((plan.passes == 1 || (bins - 1ULL) >> (plan.passes * plan.digit_bits) == 0));
        const kerf::detail::sort_scratch<unsigned> scratch(nullptr, plan, samples, bins, false, 0);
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

TEST_CASE("several passes write narrow outputs, and pad in a workspace") {
  auto engine = test::random_engine(11);
  const size_t bins = 5000;
  const auto ids = test::random_values<long long>(engine, 900, -1, bins);
  const test::device_vector<int> in(test::as_vector_of<int>(ids));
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
  const test::device_vector<int> samples(3000);
  test::device_vector<unsigned> calls{0};
  // The second pass reads slots that the first has left out. In fresh scratch, initcheck would report that.
  test::device_vector<char> workspace(size_t{1} << 17);
  for (const unsigned passes : {1U, 2U}) {
    test::device_vector<int> order(3000 + 100);
    test::device_vector<int> offsets(10 + 1);
    test::run(sort_by_bin(samples, fickle{calls.data(), 10}, order.span().first(3000), offsets,
                          kerf::workspace(workspace), in_passes(passes, 2, one_pass(32, medium_tile_items))));
    const auto written = order.to_host();
    CHECK(std::count(written.begin() + 3000, written.end(), static_cast<int>(0x01010101U * test::poison_byte)) == 100);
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
  check_sort<int>(ids, bins, 1, kerf::workspace(workspace.span().subspan(1)));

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
  const span reals(reinterpret_cast<const float*>(ids.data()), ids.size());
  test::check_refused(sort_by_bin(reals, kerf::even_bins(0, 1, 11), order, offsets), "needs 12 offsets, not 11");
  test::check_refused(sort_by_bin(reals, kerf::even_bins(1, 0, 10), order, offsets), "is empty");
  CHECK(memory.to_host() == before);
}

TEST_SUITE("races") {
  TEST_CASE("the kernels of a sort have no races") {
    auto engine = test::random_engine(8);
    const auto ids = test::random_values(engine, 2500, -1LL, 20LL);
    check_sort<int>(ids, 20, 4, small_kernel(600));
    check_sort<int>(ids, 20, 1, one_pass(64, medium_tile_items));
#ifdef KERF_EMULATOR
    const kerf_emulator::scoped_attribute few(cudaDevAttrMultiProcessorCount, 2);
#endif
    check_sort<int>({ids.begin(), ids.begin() + 60}, 4200, 1);
    check_sort<int>(ids, 20, 4, in_passes(2, 3, one_pass(64, medium_tile_items, 2)));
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
      check_sort<int>(test::random_values(engine, size, -1LL, bins), bins, bins % 7 == 0 ? 24 : 1);
    }
  }

  TEST_CASE("sorts on both sides of each change of tile equal a stable sort") {
    auto engine = test::random_engine(12);
    for (const size_t edge : {1 << 12, 1 << 18, 264 * 8192, (1 << 24) - 1}) {
      for (const size_t size : {edge, edge + 1}) {
        const long long bins = edge == 1 << 18 ? 1025 : 200;
        check_sort<int>(test::random_values(engine, size, -1LL, bins), bins, 1);
      }
    }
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
