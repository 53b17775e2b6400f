// A user's kernel scans across the grid with a grid_carry, however its blocks are scheduled.
#include <algorithm>
#include <cmath>
#include <functional>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>

#include "support/affine.cuh"
#include "support/packed_map.cuh"
#include "support/support.cuh"

namespace {

// take_tile reaches into a block_scan through its base. That must not expose kerf's insides, which also have an
// `apply`, to argument-dependent lookup.
template <class Scan, class Item>
[[maybe_unused]] char apply(const Scan& /*scan*/, Item /*first*/, Item /*second*/) {
  return 0;
}
static_assert(sizeof(apply(std::declval<kerf::block_scan<int>&>(), 1, 2)) == 1);

using cuda::std::span;
using test::affine;
using test::device_vector;

// The call that scans each tile. The last two give only totals.
enum class form : unsigned char {
  inclusive_one,
  exclusive_items,
  inclusive_range,
  exclusive_staged,
  reduce,
  reduce_range
};

constexpr form every_form[] = {form::inclusive_one,    form::exclusive_items, form::inclusive_range,
                               form::exclusive_staged, form::reduce,          form::reduce_range};
constexpr int items_each = 3;

template <class T>
struct job {
  span<const T> in;
  span<T> out;
  span<T> totals;  // one for each tile
  size_t cols;
  size_t tile_size;
  unsigned tiles_in_row;
  form call;
  bool persistent;  // each group takes tiles until none is left
  int naps;         // by which the first tile is late
};

// For up to three groups.
template <class T>
__host__ __device__ auto plan(int threads) {
  return kerf::layout(kerf::array<kerf::scan_storage<T>>(3), kerf::staging<T>(threads));
}

template <class T, class Group, class... Options>
__device__ void scan_tiles(const Group& group, int index, const job<T>& given, kerf::grid_carry<T>& carry,
                           Options... options) {
  const auto [storages, staging] = plan<T>(kerf::block_size()).carve();
  const auto staged = kerf::staged(staging.subspan(index * kerf::staging<T>(group.num_threads()).bytes()));
  const kerf::block_scan scan(group, storages[index]);
  const auto rank = static_cast<size_t>(group.thread_rank());
  do {
    const size_t tile = carry.take_tile(scan, given.tiles_in_row);
    if (tile >= given.totals.size()) return;
    // Some tiles are late, so that later ones have to wait.
    if (tile % 7 == 2) __nanosleep(3000);
    for (int nap = 0; tile == 0 && nap < given.naps; ++nap) __nanosleep(10000);
    const size_t col = tile % given.tiles_in_row * given.tile_size;
    const size_t size = given.cols - col < given.tile_size ? given.cols - col : given.tile_size;
    const auto in = given.in.subspan((tile / given.tiles_in_row * given.cols) + col, size);
    const auto out = given.out.subspan((tile / given.tiles_in_row * given.cols) + col, size);
    T total = in[0];
    T items[items_each] = {total, total, total};
    kerf::load(group, in, items, kerf::prefetch);
    if (given.call == form::inclusive_one) {
      const auto own = scan.inclusive(in[rank < size ? rank : 0], kerf::length(size), kerf::carry(carry), options...);
      if (rank < size) out[rank] = own.value;
      total = own.total;
    } else if (given.call == form::exclusive_items) {
      total = scan.exclusive(items, kerf::length(size), kerf::carry(carry), options...);
      kerf::store(group, items, out);
    } else if (given.call == form::inclusive_range) {
      total = scan.inclusive_range(in, out, kerf::carry(carry), options...);
    } else if (given.call == form::exclusive_staged) {
      total = scan.exclusive_range(in, out, kerf::carry(carry), staged, kerf::prefetch, options...);
    } else if (given.call == form::reduce) {
      total = scan.reduce(items, kerf::length(size), kerf::carry(carry), options...);
    } else {
      total = scan.reduce_range(in, kerf::carry(carry), options...);
    }
    if (rank == tile % group.num_threads()) given.totals[tile] = total;
  } while (given.persistent);
}

__global__ void __launch_bounds__(288) compose_in_blocks(job<affine> given, kerf::grid_carry<affine> carry) {
  scan_tiles(kerf::this_block(), 0, given, carry, kerf::op(test::compose{}), kerf::init(affine(3, 5)));
}

__global__ void __launch_bounds__(288) sum_in_warps(job<unsigned> given, kerf::grid_carry<unsigned> carry) {
  scan_tiles(kerf::this_warp(), kerf::thread_rank() / 32, given, carry);
}

__global__ void __launch_bounds__(288) sum_in_warp_pairs(job<float> given, kerf::grid_carry<float> carry) {
  const int index = kerf::thread_rank() / 64;
  scan_tiles(kerf::warps<2>(2 * index, index + 1), index, given, carry);
}

struct grid {
  int threads;  // of a block
  int group;    // the threads of its smallest group
  size_t rows;
  unsigned tiles_in_row;
  unsigned blocks = 0;  // persistent ones; 0 gives each tile a block
  int naps = 0;

  [[nodiscard]] size_t tiles() const { return rows * tiles_in_row; }

  [[nodiscard]] size_t tile_size(form call) const {
    if (call == form::inclusive_one) return static_cast<size_t>(group);
    const bool of_items = call == form::exclusive_items || call == form::reduce;
    return static_cast<size_t>(of_items ? group * items_each : (group * 9) + 1);
  }

  // The last tile of a row is about half full.
  [[nodiscard]] size_t cols(form call) const { return (tiles_in_row * tile_size(call)) - (tile_size(call) / 2); }
};

template <class T>
struct outcome {
  std::vector<T> out;
  std::vector<T> totals;
};

template <class T>
outcome<T> scanned(void (*kernel)(job<T>, kerf::grid_carry<T>), const grid& shape, form call,
                   const std::vector<T>& values) {
  const device_vector<T> in(values);
  device_vector<T> out(values);
  device_vector<T> totals(shape.tiles());
  const bool persistent = shape.blocks > 0;
  const job<T> given = {in.span(),          out.span(), totals.span(), shape.cols(call), shape.tile_size(call),
                        shape.tiles_in_row, call,       persistent,    shape.naps};
  // Each persistent group takes one tile too many, which tells it to stop.
  const auto groups = static_cast<size_t>(shape.threads / shape.group);
  const auto carry = persistent ? kerf::grid_carry<T>(shape.tiles() + (shape.blocks * groups)) : kerf::grid_carry<T>();
  test::run(kerf::launch(kernel, persistent ? shape.blocks : static_cast<unsigned>(shape.tiles()), shape.threads,
                         plan<T>(shape.threads), nullptr, given, carry));
  return {out.to_host(), totals.to_host()};
}

template <class T, class Op, class Make>
void check_form(void (*kernel)(job<T>, kerf::grid_carry<T>), const grid& shape, form call, T start, Op op, Make make) {
  INFO("form ", static_cast<int>(call), ", groups of ", shape.group, ", ", shape.rows, " x ", shape.tiles_in_row);
  const size_t cols = shape.cols(call);
  std::vector<T> values;
  outcome<T> expected;
  for (size_t row = 0; row < shape.rows; ++row) {
    T total = start;
    for (size_t col = 0; col < cols; ++col) {
      values.push_back(make());
      const T before = std::exchange(total, op(total, values.back()));
      const bool inclusive = call == form::inclusive_one || call == form::inclusive_range;
      expected.out.push_back(call >= form::reduce ? values.back() : (inclusive ? total : before));
      if ((col + 1) % shape.tile_size(call) == 0 || col + 1 == cols) expected.totals.push_back(total);
    }
  }
  const outcome<T> got = scanned(kernel, shape, call, values);
  CHECK(test::first_difference(got.out, expected.out) == "");
  CHECK(test::first_difference(got.totals, expected.totals) == "");
}

void check_composed(const grid& shape, form call) {
  if (call == form::exclusive_staged && shape.group % 32 != 0) return;
  auto engine = test::random_engine(shape.tiles());
  check_form(compose_in_blocks, shape, call, affine(3, 5), test::compose{}, [&] {
    const auto bits = engine();
    return affine(static_cast<unsigned>(bits) | 1, static_cast<unsigned>(bits >> 32));
  });
}

// Calls `check` with blocks that start in each order, several at a time. A GPU chooses for itself.
void in_every_order(const std::function<void()>& check) {
#ifdef KERF_EMULATOR
  using kerf_emulator::order;
  for (const order blocks : {order::forward, order::reverse, order::random}) {
    const kerf_emulator::scoped_schedule schedule(blocks == order::random ? 9 : 4, blocks);
    check();
  }
#else
  check();
  check();
#endif
}

// The two carries number their tiles independently.
__global__ void keep_odd_and_compose(span<const unsigned> in, span<unsigned> kept, span<unsigned> composed,
                                     kerf::grid_carry<unsigned> places, kerf::grid_carry<unsigned> maps) {
  const kerf::block_scan scan(kerf::object<kerf::scan_storage<unsigned, 64>>().carve());
  const size_t tile = places.take_tile(scan);
  const size_t from_end = maps.take_tile(scan);
  const unsigned x = in[(tile * 64) + threadIdx.x];
  const unsigned at = scan.exclusive(x % 2, kerf::carry(places)).value;
  if (x % 2 == 1) kept[at] = x;
  const size_t first = in.size() - ((from_end + 1) * 64);
  scan.inclusive_range(in.subspan(first, 64), composed.subspan(first, 64), kerf::op(test::compose_packed{}),
                       kerf::reverse, kerf::carry(maps));
}

class two_scans {
 public:
  explicit two_scans(unsigned tiles) : tiles_(tiles), in_(0), kept_(tiles * 64), composed_(tiles * 64) {
    auto engine = test::random_engine(tiles);
    values_ = test::random_values(engine, size_t{tiles} * 64, 0U, ~0U);
    in_ = device_vector<unsigned>(values_);
  }

  kerf::status launch(kerf::grid_carry<unsigned> places, kerf::grid_carry<unsigned> maps,
                      cudaStream_t stream = nullptr) {
    return kerf::launch(keep_odd_and_compose, tiles_, 64, plan(), stream, in_, kept_, composed_, places, maps);
  }

  cudaError_t launch_plainly(kerf::grid_carry<unsigned> places, kerf::grid_carry<unsigned> maps) {
    const cudaLaunchConfig_t config = {tiles_, 64, plan().bytes(), nullptr, nullptr, 0};
    return cudaLaunchKernelEx(&config, keep_odd_and_compose, std::as_const(in_).span(), kept_.span(), composed_.span(),
                              places, maps);
  }

  // Also wipes the results, so that the next run must write them again.
  void check() {
    std::vector<unsigned> kept;
    for (const unsigned x : values_) {
      if (x % 2 == 1) kept.push_back(x);
    }
    kept.resize(values_.size(), 0xa5a5a5a5);
    std::vector<unsigned> composed = values_;
    for (size_t i = composed.size() - 1; i-- > 0;) composed[i] = test::compose_packed{}(composed[i + 1], composed[i]);
    CHECK(test::first_difference(kept_.to_host(), kept) == "");
    CHECK(test::first_difference(composed_.to_host(), composed) == "");
    kept_ = device_vector<unsigned>(values_.size());
    composed_ = device_vector<unsigned>(values_.size());
  }

 private:
  static decltype(kerf::object<kerf::scan_storage<unsigned, 64>>()) plan() { return {}; }

  unsigned tiles_;
  std::vector<unsigned> values_;
  device_vector<unsigned> in_;
  device_vector<unsigned> kept_;
  device_vector<unsigned> composed_;
};

__global__ void take_no_tile(kerf::grid_carry<unsigned> /*carry*/) {}

}  // namespace

TEST_CASE("every kind of scan takes a carry, in any order of blocks and at odd block sizes") {
  in_every_order([] {
    for (const form call : every_form) {
      for (const int threads : {1, 45, 96}) check_composed({threads, threads, 1, 11}, call);
    }
  });
}

TEST_CASE("a carry passes through posted prefixes, also those that rest on earlier ones") {
  in_every_order([] { check_composed({3, 3, 1, 600}, form::exclusive_items); });
  check_composed({33, 33, 1, 300}, form::inclusive_one);
  check_composed({288, 288, 1, 262, 2}, form::inclusive_one);
}

TEST_CASE("a tile waits for a posted prefix that comes after all the totals that it needs") {
#ifdef KERF_EMULATOR
  const kerf_emulator::scoped_schedule all_resident(270, kerf_emulator::order::forward);
#endif
  check_composed({1, 1, 1, 270, 0, 20}, form::inclusive_one);
}

TEST_CASE("a carry starts afresh in each row") {
  in_every_order([] {
    check_composed({2, 2, 3, 291}, form::inclusive_range);
    check_composed({32, 32, 4, 3}, form::exclusive_staged);
    check_composed({5, 5, 6, 1}, form::reduce);
  });
}

TEST_SUITE("races") {
  TEST_CASE("persistent blocks take several tiles each") {
    in_every_order([] {
      for (const form call : every_form) check_composed({64, 64, 2, 7, 3}, call);
      check_composed({7, 7, 1, 330, 5}, form::inclusive_one);
    });
  }

  TEST_CASE("the warps of a block take tiles for themselves") {
    auto engine = test::random_engine(1);
    const auto make = [&] { return static_cast<unsigned>(engine()); };
    in_every_order([&] {
      for (const form call : every_form) check_form(sum_in_warps, {96, 32, 2, 9, 2}, call, 0U, std::plus<>{}, make);
    });
    check_form(sum_in_warps, {96, 32, 1, 300, 2}, form::exclusive_items, 0U, std::plus<>{}, make);
  }
}

TEST_CASE("groups of warps take tiles, and sum small whole floats exactly") {
  auto engine = test::random_engine(2);
  for (const form call : every_form) {
    check_form(sum_in_warp_pairs, {128, 64, 2, 6, 2}, call, 0.0F, std::plus<>{},
               [&] { return static_cast<float>(test::uniform(engine, 1, 9)); });
  }
}

TEST_CASE("a float scan has the same bits in any order of blocks, and with any number of them") {
  auto engine = test::random_engine(3);
  grid shape = {128, 64, 1, 300, 1};
  const auto values = test::random_values(engine, shape.cols(form::exclusive_items), -1.0F, 3.0F);
  const outcome<float> first = scanned(sum_in_warp_pairs, shape, form::exclusive_items, values);
  double exact = 0;
  for (const float x : values) exact += x;
  CHECK(std::abs(first.totals.back() - exact) < 1e-5 * exact);
  in_every_order([&] {
    shape.blocks += 2;
    const outcome<float> again = scanned(sum_in_warp_pairs, shape, form::exclusive_items, values);
    CHECK(test::first_difference(again.out, first.out) == "");
    CHECK(test::first_difference(again.totals, first.totals) == "");
  });
}

TEST_CASE("a kernel can have two carries, and one can run in reverse") {
  two_scans scans(20);
  in_every_order([&] {
    test::run(scans.launch({}, {}));
    scans.check();
  });
}

TEST_CASE("a carry works on exactly the scratch that it asks for, which launch clears each time") {
  for (const unsigned tiles : {1U, 32U, 33U, 65U}) {
    two_scans scans(tiles);
    device_vector<unsigned char> scratch(kerf::grid_carry<unsigned>::bytes(tiles));
    for (int run = 0; run < 2; ++run) {
      test::run(scans.launch({scratch.data(), scratch.size()}, {}));
      scans.check();
    }
  }
}

TEST_SUITE("races") {
  TEST_CASE("a scratch for hundreds of tiles may hold anything, and be used again") {
    two_scans scans(40);
    const size_t bytes = kerf::grid_carry<unsigned>::bytes(500);
    // With all bits set, every status looks as if it had been posted.
    device_vector<unsigned char> scratch(std::vector<unsigned char>(bytes, 0xff));
    in_every_order([&] {
      test::run(scans.launch({scratch.data(), scratch.size()}, kerf::grid_carry<unsigned>(500)));
      scans.check();
      REQUIRE(cudaMemset(scratch.data(), 0xff, bytes) == cudaSuccess);
    });
  }
}

TEST_CASE("a large scratch is cleared too, by a kernel that the launch overlaps") {
  two_scans scans(3);
  device_vector<unsigned char> scratch(kerf::grid_carry<unsigned>::bytes(5000));
  test::run(scans.launch({scratch.data(), scratch.size()}, kerf::grid_carry<unsigned>(5000)));
  scans.check();
}

TEST_CASE("a kernel that takes no tile cannot end before its scratch is cleared") {
  device_vector<unsigned char> scratch(kerf::grid_carry<unsigned>::bytes(5000));
  REQUIRE(kerf::launch(take_no_tile, 1, 32, kerf::layout(), nullptr, {scratch.data(), scratch.size()}).ok());
  REQUIRE(cudaMemsetAsync(scratch.data(), 7, scratch.size()) == cudaSuccess);
  CHECK(test::first_difference(scratch.to_host(), std::vector<unsigned char>(scratch.size(), 7)) == "");
}

TEST_CASE("a carry works without kerf::launch, on scratch that the caller has cleared") {
  two_scans scans(5);
  const size_t bytes = kerf::grid_carry<unsigned>::bytes(5);
  device_vector<unsigned char> scratch(std::vector<unsigned char>(2 * bytes, 0));
  REQUIRE(scans.launch_plainly({scratch.data(), bytes}, {scratch.data() + bytes, bytes}) == cudaSuccess);
  scans.check();
}

TEST_CASE("launch refuses a carry with bad scratch or too many tiles, and writes nothing") {
  two_scans scans(2);
  const size_t bytes = kerf::grid_carry<unsigned>::bytes(2);
  device_vector<unsigned char> scratch(bytes + 8);
  const kerf::grid_carry<unsigned> good(scratch.data(), bytes);
  test::check_refused(scans.launch({}, {scratch.data() + 8, bytes}), "must be aligned to 16");
  test::check_refused(scans.launch(good, good), "give each its own");
  test::check_refused(scans.launch({nullptr, bytes}, {}), "must be aligned to 16");
  test::check_refused(scans.launch({scratch.data(), kerf::grid_carry<unsigned>::bytes(1) - 1}, {}), "bytes or more");
  test::check_refused(scans.launch(good, kerf::grid_carry<unsigned>(size_t{1} << 31)), "asked for 2147483648");
  CHECK(test::first_difference(scratch.to_host(), std::vector<unsigned char>(bytes + 8, test::poison_byte)) == "");
}

#ifdef __CUDACC__
TEST_CASE("a carry works in a replayed graph, on its own scratch and on the caller's") {
  two_scans scans(300);
  device_vector<unsigned char> scratch(kerf::grid_carry<unsigned>::bytes(300));
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  test::replay_as_graph(stream, 3, [&] { CHECK(scans.launch({}, {scratch.data(), scratch.size()}, stream).ok()); });
  scans.check();
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}
#endif
