// The search for the item at which a running sum exceeds a limit.
#include <cmath>

#include "block/block_scanner_check.cuh"

namespace {

using namespace scan_model;
using cuda::std::span;

template <class T>
struct found {
  unsigned index;
  T before;
};

/// Copies the items to shared memory, and searches it for each limit in turn. Every thread writes what it was told.
template <class T, class... Options>
__global__ __launch_bounds__(1024) void find_each(span<const T> in, span<const T> limits, found<T>* out,
                                                  Options... options) {
  auto [items, storage] = kerf::layout(kerf::array<T>(in.size()), block_of<>::plan<T>()).carve();
  kerf::block_scan scan(storage);
  const auto rank = static_cast<size_t>(kerf::thread_rank());
  const auto threads = static_cast<size_t>(kerf::block_size());
  for (size_t search = 0; search < limits.size(); ++search) {
    for (size_t i = rank; i < in.size(); i += threads) items[i] = in[i];
    const auto [index, before] = scan.find(items, limits[search], options...);
    out[(search * threads) + rank] = {static_cast<unsigned>(index), before};
  }
}

template <class T, class... Options>
std::vector<found<T>> search(const std::vector<T>& items, const std::vector<T>& limits, dim3 block,
                             Options... options) {
  const size_t threads = size_t{block.x} * block.y * block.z;
  test::device_vector<found<T>> out(limits.size() * threads);
  const test::device_vector<T> in(items);
  const test::device_vector<T> given(limits);
  test::run(kerf::launch(find_each<T, Options...>, 1, block,
                         kerf::layout(kerf::array<T>(items.size()), block_of<>::plan<T>()), nullptr, in, given,
                         out.data(), options...));
  const auto told = out.to_host();
  std::vector<found<T>> results;
  std::vector<found<T>> agreed;
  for (size_t first = 0; first < told.size(); first += threads) {
    results.push_back(told[first]);
    agreed.insert(agreed.end(), threads, told[first]);
  }
  CHECK(test::first_difference(told, agreed) == "");
  return results;
}

__host__ __device__ auto reused_storage() {
  return kerf::overlay(kerf::array<int>(sizeof(kerf::scan_storage<int>) / sizeof(int)), block_of<>::plan<int>());
}

/// Uses the storage's bytes for something else just before the constructor, and just after `find` returns.
__global__ void reuse_storage(span<const int> ones, unsigned* wrong) {
  auto [words, storage] = reused_storage().carve();
  for (int round = 0; round < 2; ++round) {
    for (size_t i = threadIdx.x; i < words.size(); i += blockDim.x) words[i] = -1;
    kerf::block_scan scan(storage);
    const bool right = scan.reduce(1) == 64 && scan.find(ones, 40, kerf::synced).index == 40;
    if (!right) atomicAdd(wrong, 1U);
  }
}

struct doubled {
  __device__ int operator()(int x) const { return 2 * x; }
};

struct greater_of {
  __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};

void check_random_search(std::mt19937_64& engine, dim3 block, size_t size) {
  auto items = test::random_values<int>(engine, size, -6, 3);
  int total = 0;
  for (int& item : items) total += item = std::max(item, 0);
  const std::vector<int> limits = {-1, 0, test::uniform(engine, 0, total), total - 1, total, 3 * total + 5};
  const int length = random_length<int>(engine, static_cast<int>(size));

  std::vector<found<int>> forward;
  std::vector<found<int>> backward;
  for (const int k : limits) {
    found<int> at = {0, 0};
    while (at.index < size && (items[at.index] == 0 || at.before + items[at.index] <= k))
      at.before += items[at.index++];
    forward.push_back(at);
    at = {static_cast<unsigned>(size), 5};
    for (auto i = std::min(static_cast<size_t>(std::max(length, 0)), size); i-- > 0 && at.index == size;) {
      if (items[i] != 0 && at.before + (2 * items[i]) > k) {
        at.index = static_cast<unsigned>(i);
      } else {
        at.before += 2 * items[i];
      }
    }
    backward.push_back(at);
  }
  CHECK(test::first_difference(search(items, limits, block), forward) == "");
  CHECK(test::first_difference(search(items, limits, block, kerf::reverse, kerf::transform(doubled{}), kerf::init(5),
                                      kerf::length(length)),
                               backward) == "");
}

}  // namespace

TEST_CASE("find matches a serial search, with and without options, in any block") {
  auto engine = test::random_engine(10);
  check_random_search(engine, 64, 0);
  for (int round = 0; round < test::rounds(14); ++round) {
    check_random_search(engine, test::random_block(engine),
                        test::uniform<size_t>(engine, 1, round % 2 == 0 ? 40 : 3000));
  }
}

TEST_CASE("find takes another operator") {
  std::vector<int> items(2000, 1);
  items[700] = 4;
  items[1500] = 9;
  const auto results = search<int>(items, {0, 3, 4, 9}, 40, kerf::op(greater_of{}), kerf::init(0));
  CHECK(test::first_difference(results, {{0, 0}, {700, 1}, {1500, 4}, {2000, 9}}) == "");
}

TEST_CASE("find never picks the zero after 2^24, 1, 1") {
  constexpr float big = 0x1p24F;
  for (const auto& result : search<float>({big, 1, 1, 0}, {0, big - 1, big, big + 2, big + 4}, 32))
    CHECK(result.index != 3);
}

TEST_CASE("where rounding makes prefixes uneven, any limit under the total finds an item that is not zero") {
  auto engine = test::random_engine(11);
  for (int round = 0; round < test::rounds(12); ++round) {
    // After the first item, a 1 alone is lost to rounding, and two that are added to each other first are not.
    auto items = test::random_values<float>(engine, test::uniform<size_t>(engine, 20, 700), -3, 1.5F);
    for (float& item : items) item = item < 1 ? 0 : 1;
    items[0] = 0x1p24F;
    const dim3 block = test::uniform(engine, 2U, 70U);
    const float total = search<float>(items, {INFINITY}, block)[0].before;
    std::vector<float> limits = {0};
    for (int below = 2; below <= 30 && static_cast<float>(below) < total; below += 2)
      limits.push_back(total - static_cast<float>(below));
    for (const auto& result : search(items, limits, block)) {
      REQUIRE(result.index < items.size());
      CHECK(items[result.index] > 0);
    }
  }
}

TEST_SUITE("races") {
  TEST_CASE("find is a barrier on entry and on return") {
    auto engine = test::random_engine(12);
    check_random_search(engine, 70, 1200);
  }

  TEST_CASE("the constructor takes over bytes that are in use, and find leaves them free") {
    const test::device_vector<int> ones(std::vector<int>(100, 1));
    test::device_vector<unsigned> wrong{0U};
    test::run(kerf::launch(reuse_storage, 1, 64, reused_storage(), nullptr, ones, wrong.data()));
    CHECK(wrong.to_host()[0] == 0);
  }
}
