// repeat, phases, carving into a struct, lone objects, and describe.
#include <climits>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/memory/describe.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::byte;
using cuda::std::span;

alignas(1024) byte buffer[1 << 16];

template <class T>
ptrdiff_t offset_of(const T* address) {
  return reinterpret_cast<const byte*>(address) - buffer;
}

struct tally {
  int hits;
  int misses;
};

__host__ __device__ constexpr auto stage_plan(int n) {
  return kerf::layout(kerf::array<char, 128>(n), kerf::object<int>());
}

__host__ __device__ constexpr auto struct_plan(int n) {
  return kerf::layout(kerf::array<float>(n), kerf::layout(kerf::matrix<short>(2, n), kerf::object<tally>()),
                      kerf::object<int>(), kerf::repeat(3, stage_plan(n)), stage_plan(n));
}

struct inner_views {
  kerf::image_view<short> grid;
  tally& counts;
};

struct all_views {
  span<const float> values;
  inner_views inner;
  const int& flag;
  kerf::view_of<decltype(kerf::repeat(0, stage_plan(0)))> stages;
  cuda::std::tuple<span<char>, int&> last;
};

static_assert(kerf::repeat(3, stage_plan(64)).bytes() == 256 + 68 + 112, "a repeat is a constant expression");
static_assert(std::is_trivially_copyable_v<decltype(kerf::phases(struct_plan(1), stage_plan(1)))>);

__host__ __device__ auto scatter_plan(int threads) {
  return kerf::phases(kerf::object<kerf::scan_storage<int>>(), kerf::array<int>(threads));
}

/// A scan, and then a scatter into the bytes of its storage. The kernel has no barrier of its own between the two.
__global__ void scan_then_scatter(int rounds, span<int> out) {
  const auto shared = scatter_plan(kerf::block_size()).carve();
  const int rank = kerf::thread_rank();
  for (int round = 0; round < rounds; ++round) {
    const int place = kerf::block_scan(shared.enter<0>(), kerf::synced).exclusive(1, kerf::reverse).value;
    const auto scattered = shared.enter<1>();
    scattered[static_cast<size_t>(place)] = rank;
    __syncthreads();
    out[static_cast<size_t>((round * kerf::block_size()) + rank)] = scattered[static_cast<size_t>(rank)];
  }
}

__host__ __device__ auto per_warp_plan(int warps) {
  return kerf::repeat(warps, kerf::phases(kerf::array<int>(32), kerf::repeat(32, kerf::object<int>())));
}

/// Each warp passes through its own phases, a number of times that differs between warps.
__global__ void warps_in_phases(span<int> out) {
  const unsigned lane = threadIdx.x % 32;
  const auto own = per_warp_plan(kerf::block_size() / 32).carve()[threadIdx.x / 32];
  int value = static_cast<int>(threadIdx.x);
  for (unsigned round = 0; round <= threadIdx.x / 32; ++round) {
    const auto first = own.enter<0>(kerf::this_warp());
    first[lane] = value;
    __syncwarp();
    value = first[lane ^ 1];
    const auto second = own.enter<1>(kerf::this_warp());
    second[lane] = value;
    second[lane] += 100;
    __syncwarp();
    value = second[lane ^ 1];
  }
  out[threadIdx.x] = value;
}

__global__ void share_struct(span<int> out) {
  auto& shared = kerf::object<tally>().carve();
  if (threadIdx.x == 0) shared = {42, 0};
  __syncthreads();
  atomicAdd(&shared.misses, 1);
  __syncthreads();
  const tally& plain = shared;
  out[threadIdx.x] = plain.hits + plain.misses;
}

__global__ void share_number(span<int> out) {
  auto& shared = kerf::object<int>().carve();
  if (threadIdx.x == 0) {
    shared = 20;
    ++shared;
    shared *= 2;
  }
  __syncthreads();
  atomicAdd(&shared, 1);
  __syncthreads();
  out[threadIdx.x] = shared;
}

}  // namespace

TEST_CASE("repeat aligns each stage of 64 bytes to 128, and the last has no padding") {
  const auto part = kerf::repeat(3, kerf::array<char, 128>(64));
  const auto stages = part.carve(buffer);
  REQUIRE(stages.size() == 3);
  for (int i = 0; i < 3; ++i) CHECK(offset_of(stages[i].data()) == 128 * i);
  CHECK(kerf::layout(part, kerf::object<char>()).offset(1) == 256 + 64);
}

TEST_CASE("random nested repeats put each region where a hand calculation does") {
  auto engine = test::random_engine(32);
  const auto round_up = [](int x, int step) { return (x + step - 1) / step * step; };
  for (int round = 0; round < test::rounds(100); ++round) {
    const int outer = test::uniform(engine, 0, 5);
    const int inner = test::uniform(engine, 0, 5);
    const int n = test::uniform(engine, 0, 200);
    const auto copy = kerf::layout(kerf::array<short>(n), kerf::repeat(inner, stage_plan(n)));
    const auto [copies, end] = kerf::layout(kerf::repeat(outer, copy), kerf::object<char>()).carve(buffer);
    const int stage = round_up(n, 4) + 4;
    const int first_stage = round_up(2 * n, 128);
    const int copy_bytes = first_stage + (inner == 0 ? 0 : ((inner - 1) * round_up(stage, 128)) + stage);
    CHECK(offset_of(&end) == (outer == 0 ? 0 : ((outer - 1) * round_up(copy_bytes, 128)) + copy_bytes));
    for (int i = 0; i < outer; ++i) {
      const auto [shorts, stages] = copies[i];
      CHECK(offset_of(shorts.data()) == i * round_up(copy_bytes, 128));
      for (int j = 0; j < inner; ++j) {
        const auto [chars, flag] = stages[j];
        CHECK(offset_of(chars.data()) == offset_of(shorts.data()) + first_stage + (j * round_up(stage, 128)));
        CHECK(offset_of(&flag) == offset_of(chars.data()) + stage - 4);
      }
    }
  }
}

TEST_CASE("a negative count or an overflow makes repeats and phases invalid") {
  CHECK(kerf::repeat(0, kerf::array<int>(5)).bytes() == 0);
  CHECK(kerf::repeat(INT_MAX, kerf::object<char>()).valid());
  CHECK_FALSE(kerf::repeat(-1, kerf::array<int>(0)).valid());
  CHECK_FALSE(kerf::repeat(0, kerf::array<int>(-1)).valid());
  CHECK_FALSE(kerf::repeat(1ULL << 32, kerf::object<char>()).valid());
  CHECK_FALSE(kerf::repeat(1 << 16, kerf::repeat(1 << 16, kerf::repeat(1 << 16, kerf::array<char>(1 << 16)))).valid());
  CHECK_FALSE(kerf::phases(kerf::object<int>(), kerf::array<int>(-1)).valid());
}

TEST_CASE("phases take the bytes and the alignment of the most demanding") {
  const auto part = kerf::phases(kerf::array<char>(1000), kerf::array<int, 64>(3));
  CHECK(part.alignment() == 64);
  CHECK(kerf::layout(part, kerf::object<char>()).offset(1) == 1000);
}

TEST_CASE("a struct gets the same views as the tuple, nested ones too") {
  const auto [values, inner, flag, stages, last] = struct_plan(5).carve(buffer);
  const auto views = struct_plan(5).carve<all_views>(buffer);
  CHECK((views.values.data() == values.data() && views.values.size() == 5));
  CHECK(views.inner.grid.data_handle() == cuda::std::get<0>(inner).data_handle());
  CHECK(&views.inner.counts == &cuda::std::get<1>(inner));
  CHECK(&views.flag == &flag);
  CHECK(&cuda::std::get<1>(views.stages[2]) == &cuda::std::get<1>(stages[2]));
  CHECK(&cuda::std::get<1>(views.last) == &cuda::std::get<1>(last));
}

TEST_CASE("a lone object that is held by auto& is the same in all threads") {
  test::device_vector<int> out(40);
  test::run(kerf::launch(share_struct, 1, 40, kerf::object<tally>(), nullptr, out));
  CHECK(test::first_difference(out.to_host(), std::vector<int>(40, 82)) == "");
  test::run(kerf::launch(share_number, 1, 40, kerf::object<int>(), nullptr, out));
  CHECK(test::first_difference(out.to_host(), std::vector<int>(40, 82)) == "");
}

TEST_CASE("a lone pointer, enumeration or volatile number works through auto&") {
  enum class colour : unsigned char { red, green };
  tally counts = {7, 0};
  auto& pointer = kerf::object<tally*>().carve(buffer);
  pointer = &counts;
  CHECK(pointer->hits == 7);
  auto& chosen = kerf::object<colour>().carve(buffer);
  chosen = colour::green;
  CHECK(static_cast<int>(chosen) == 1);
  auto& flag = kerf::object<volatile int>().carve(buffer);
  flag = 3;
  const int value = flag;
  CHECK(value == 3);
}

TEST_CASE("an aligned buffer that is exactly large enough is carved") {
  const auto tile = kerf::swizzled<short, 128>(16, 64).carve({buffer, 2048});
  CHECK(offset_of(tile.data_handle()) == 0);
  CHECK(offset_of(kerf::array<char, 64>(16).carve({buffer + 16, 64}).data()) == 64);
}

TEST_CASE("describe gives each part's name, offset, bytes, padding, place and type") {
  const auto stage = kerf::layout(kerf::swizzled<float, 64>(16, 16), kerf::array<char>(100));
  const auto plan =
      kerf::layout(kerf::object<int>(), kerf::phases(kerf::repeat(3, stage), kerf::padded<float, 16>(8, 8)));
  CHECK(kerf::describe(plan) ==
        "region      offset   bytes padding  where                     part\n"
        "                 0    4708       0  ########################  layout\n"
        "0                0       4       0  #.......................    object<int>()\n"
        "1              512    4196     508  ..######################    phases\n"
        "1.0            512    4196       0  ..######################      repeat(3), 1536 apart\n"
        "1.0[i]         512    1124       0  ..######................        layout\n"
        "1.0[i].0       512    1024       0  ..#####.................          swizzled<float, 64>(16, 16)\n"
        "1.0[i].1      1536     100       0  .......#................          array<char>(100)\n"
        "1.1            512     384       0  ..##....................      matrix<float, 16>(8, 8, 12)\n"
        "4708 bytes, from a start that is aligned to 512\n");
  CHECK(kerf::describe(kerf::array<int>(-1)).find("not valid") == 0);
}

TEST_SUITE("races") {
  TEST_CASE("a scatter into the storage of a scan needs no barrier of its own with phases") {
    constexpr int threads = 200;
    constexpr int rounds = test::on_gpu ? 5000 : 3;
    test::device_vector<int> out(threads * rounds);
    test::run(kerf::launch(scan_then_scatter, 1, threads, scatter_plan(threads), nullptr, rounds, out));
    std::vector<int> expected;
    for (int i = 0; i < threads * rounds; ++i) expected.push_back(threads - 1 - (i % threads));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }

  TEST_CASE("each warp enters phases of its own") {
    test::device_vector<int> out(96);
    test::run(kerf::launch(warps_in_phases, 1, 96, per_warp_plan(3), nullptr, out));
    std::vector<int> expected;
    for (int i = 0; i < 96; ++i) expected.push_back(i + (100 * (1 + (i / 32))));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }
}
