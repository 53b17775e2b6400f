#include <algorithm>
#include <cmath>

#include "device/scan_check.cuh"

namespace {

using kerf::device::exclusive_scan;
using kerf::device::inclusive_scan;
using test::affine;

constexpr size_t tile = test::tile_of<affine>;

/// Segments of a mean length from 1 to several tiles. Many are empty, some end with a tile, and some items are in none.
std::vector<long long> random_offsets(std::mt19937_64& engine, long long size) {
  const long long longest = 2LL << test::uniform(engine, 0, 14);
  const bool round = test::uniform(engine, 0, 3) == 0;
  std::vector<long long> offsets = {test::uniform(engine, 0, 1) == 0 ? 0 : test::uniform(engine, 0LL, size / 4)};
  const long long end = test::uniform(engine, 0, 1) == 0 ? size : test::uniform(engine, offsets[0], size);
  while (offsets.back() < end || test::uniform(engine, 0, 1) == 0) {
    const long long length = round ? longest : test::uniform(engine, 0LL, longest);
    offsets.push_back(std::min(offsets.back() + (test::uniform(engine, 0, 4) == 0 ? 0 : length), end));
  }
  return offsets;
}

/// Scans each segment of `items` in place, and gives the totals.
template <bool Exclusive, bool Reverse>
std::vector<affine> scan_serially(std::vector<affine>& items, const std::vector<long long>& offsets,
                                  std::optional<affine> init) {
  std::vector<affine> totals;
  for (size_t s = 0; s + 1 < offsets.size(); ++s) {
    std::optional<affine> running = init;
    for (long long step = 0; step < offsets[s + 1] - offsets[s]; ++step) {
      affine& item = items[Reverse ? offsets[s + 1] - 1 - step : offsets[s] + step];
      const affine through = running ? test::compose{}(*running, item) : item;
      item = Exclusive ? running.value_or(item) : through;
      running = through;
    }
    if (running) totals.push_back(*running);
  }
  return totals;
}

/// Maps inside the segments, and outside them what the operator traps on.
std::vector<affine> random_items(std::mt19937_64& engine, size_t size, const std::vector<long long>& offsets) {
  std::vector<affine> items(size, affine(2, 2));
  for (long long i = offsets.front(); i < offsets.back(); ++i) items[i] = test::random_map(engine);
  return items;
}

template <class... Reverse>
void check_offsets(std::mt19937_64& engine, size_t size, const std::vector<long long>& offsets, Reverse... reverse) {
  INFO(size, " items, ", offsets.size(), " offsets from ", offsets.front(), " to ", offsets.back());
  auto items = random_items(engine, size, offsets);
  const affine init = test::random_map(engine);
  const test::device_vector<long long> cuts(offsets);
  test::device_vector<affine> memory(items);
  test::device_vector<affine> totals(offsets.size() - 1);
  test::run(exclusive_scan(memory, memory, kerf::segments(cuts), kerf::op(test::compose_strictly{}), kerf::init(init),
                           kerf::total_to(totals.data()), reverse...));
  CHECK(test::first_difference(totals.to_host(), scan_serially<true, sizeof...(Reverse) != 0>(items, offsets, init)) ==
        "");
  CHECK(test::first_difference(memory.to_host(), items) == "");
}

template <class... Reverse>
void check_keys(std::mt19937_64& engine, size_t size, Reverse... reverse) {
  auto offsets = random_offsets(engine, static_cast<long long>(size));
  offsets.front() = 0;
  offsets.push_back(static_cast<long long>(size));
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
  INFO(size, " items, ", offsets.size(), " offsets");
  std::vector<char> keys;
  for (size_t s = 1; s < offsets.size(); ++s) keys.resize(offsets[s], static_cast<char>(s % 2));
  auto items = random_items(engine, size, offsets);
  const test::device_vector<char> on_device(keys);
  test::device_vector<affine> out(size);
  test::run(inclusive_scan(test::device_vector<affine>(items), out, kerf::segments_by(on_device),
                           kerf::op(test::compose_strictly{}), reverse...));
  scan_serially<false, sizeof...(Reverse) != 0>(items, offsets, std::nullopt);
  CHECK(test::first_difference(out.to_host(), items) == "");
}

/// A key that is no number. Its note is not compared.
struct tagged {
  int tag;
  int note;

  __host__ __device__ bool operator==(const tagged& other) const { return tag == other.tag; }
};

/// Counts each item's place in its run of equal keys, which are drawn from `choices`.
template <class Item, class Key>
void check_places_in_runs(std::mt19937_64& engine, const std::vector<Key>& choices) {
  const size_t size = (2 * test::tile_of<Item>)+test::uniform<size_t>(engine, 1, 5000);
  std::vector<Key> keys(1);  // so that the others are misaligned
  while (keys.size() <= size) {
    const Key key = choices[test::uniform<size_t>(engine, 0, choices.size() - 1)];
    keys.resize(keys.size() + test::uniform<size_t>(engine, 1, 40), key);
  }
  std::vector<Item> expected(size, 1);
  test::device_vector<Item> ones(expected);
  for (size_t i = 1; i < size; ++i) expected[i] = keys[i] == keys[i + 1] ? static_cast<Item>(expected[i - 1] + 1) : 1;
  const test::device_vector<Key> on_device(keys);
  test::run(inclusive_scan(ones, ones, kerf::segments_by(on_device.span().subspan(1, size))));
  CHECK(test::first_difference(ones.to_host(), expected) == "");
}

/// Without `init` there is no start to combine with, and yet a segment's first result is zero.
template <class Item>
void check_exclusive_sums(std::mt19937_64& engine) {
  const size_t size = test::tile_of<Item> + test::uniform<size_t>(engine, 1, 5000);
  std::vector<int> offsets = {0};
  std::vector<size_t> keys;
  std::vector<Item> expected;
  std::vector<Item> lengths;
  while (keys.size() < size) {
    const auto length = test::uniform<size_t>(engine, 0, 70);
    for (size_t i = 0; i < length; ++i) expected.push_back(static_cast<Item>(i));
    keys.resize(expected.size(), offsets.size());
    offsets.push_back(static_cast<int>(expected.size()));
    lengths.push_back(static_cast<Item>(length));
  }
  const test::device_vector<Item> ones{std::vector<Item>(keys.size(), 1)};
  test::device_vector<Item> by_offsets(keys.size());
  test::device_vector<Item> by_keys(keys.size());
  test::device_vector<Item> totals(lengths.size());
  const test::device_vector<int> cuts(offsets);
  const test::device_vector<size_t> on_device(keys);
  test::run(exclusive_scan(ones, by_offsets, kerf::segments(cuts), kerf::total_to(totals.data())));
  test::run(exclusive_scan(ones, by_keys, kerf::segments_by(on_device)));
  CHECK(test::first_difference(by_offsets.to_host(), expected) == "");
  CHECK(test::first_difference(by_keys.to_host(), expected) == "");
  CHECK(test::first_difference(totals.to_host(), lengths) == "");
}

struct own_index {
  __host__ __device__ int operator()(size_t i) const { return static_cast<int>(i); }
};

struct third_of {
  __device__ size_t operator()(size_t i) const { return i / 3; }
};

struct write_to {
  int* out;
  __device__ void operator()(size_t i, int result) const { out[i] = result; }
};

}  // namespace

TEST_CASE("each segment starts from init, and has a total") {
  const test::device_vector<int> in{1, 2, 3, 4, 5};
  const test::device_vector<unsigned char> offsets{0, 2, 2, 5};
  test::device_vector<int> out(5);
  test::device_vector<int> totals(3);
  test::run(exclusive_scan(in, out, kerf::segments(offsets), kerf::init(10), kerf::total_to(totals.data())));
  CHECK(out.to_host() == std::vector<int>{10, 11, 10, 13, 17});
  CHECK(totals.to_host() == std::vector<int>{13, 10, 22});
}

TEST_CASE("a key that comes again starts a new segment") {
  const test::device_vector<int> keys{7, 7, 8, 7};
  test::device_vector<int> values{1, 2, 3, 4};
  test::run(inclusive_scan(values, values, kerf::segments_by(keys)));
  CHECK(values.to_host() == std::vector<int>{1, 3, 3, 4});
  test::run(exclusive_scan(values, values, kerf::segments_by(keys)));
  CHECK(values.to_host() == std::vector<int>{0, 1, 0, 0});
}

TEST_CASE("a huge value stays in its segment") {
  const test::device_vector<int> offsets{0, 1, 3};
  test::device_vector<float> values{1e30F, 1, 1};
  test::run(inclusive_scan(values, values, kerf::segments(offsets)));
  CHECK(values.to_host() == std::vector<float>{1e30F, 1, 2});
}

TEST_CASE("segments combine with generated items and keys, a sink, and a start and a length from the device") {
  const test::device_vector<int> offsets{2, 4, 7, 9};
  const test::device_vector<int> numbers{100, 6};
  test::device_vector<int> out{std::vector<int>(9)};
  test::device_vector<int> totals(3);
  test::run(inclusive_scan(kerf::generate(9, own_index{}), kerf::sink(write_to{out.data()}), kerf::segments(offsets),
                           kerf::init_from(numbers.data()), kerf::length_from(numbers.data() + 1),
                           kerf::total_to(totals.data()), kerf::reverse));
  CHECK(out.to_host() == std::vector<int>{0, 0, 105, 103, 109, 105, 0, 0, 0});
  CHECK(totals.to_host() == std::vector<int>{105, 109, 100});
  test::run(inclusive_scan(kerf::generate(9, own_index{}), out, kerf::segments_by(kerf::generate(9, third_of{}))));
  CHECK(out.to_host() == std::vector<int>{0, 1, 3, 3, 7, 12, 6, 13, 21});
}

TEST_CASE("segments at offsets equal a serial loop") {
  auto engine = test::random_engine(1);
  check_offsets(engine, 0, {0, 0, 0});
  check_offsets(engine, 9, {4});
  check_offsets(engine, 2 * tile, {0, tile, tile, 2 * tile, 2 * tile});
  for (int round = 0; round < test::rounds(16); ++round) {
    const auto size = test::uniform<long long>(engine, 1, round % 4 == 0 ? 100 : 4 * tile);
    check_offsets(engine, size, random_offsets(engine, size));
    check_offsets(engine, size, random_offsets(engine, size), kerf::reverse);
  }
}

TEST_CASE("an exclusive sum without init starts each segment at zero") {
  auto engine = test::random_engine(9);
  check_exclusive_sums<int>(engine);
  check_exclusive_sums<float>(engine);
}

TEST_CASE("a tile with very many empty segments is searched instead") {
  auto engine = test::random_engine(2);
  std::vector<long long> offsets = {0, 3, 40};
  offsets.resize(17 * tile, 41);
  offsets.insert(offsets.end(), {900, tile - 1, tile, tile + 5});
  check_offsets(engine, tile + 5, offsets);
  check_offsets(engine, tile + 5, offsets, kerf::reverse);
}

TEST_CASE("segments of equal keys equal a serial loop") {
  auto engine = test::random_engine(3);
  check_keys(engine, 1);
  for (int round = 0; round < test::rounds(8); ++round) {
    check_keys(engine, test::uniform<size_t>(engine, 1, 3 * tile));
    check_keys(engine, test::uniform<size_t>(engine, 1, 3 * tile), kerf::reverse);
  }
}

TEST_CASE("keys are compared as values, whether they are as wide as the items or wider") {
  auto engine = test::random_engine(7);
  check_places_in_runs<int, float>(engine, {0.F, -0.F, NAN, 1.F});
  check_places_in_runs<int, double>(engine, {0.0, -0.0, NAN, 1.0});
  check_places_in_runs<unsigned char, char>(engine, {'a', 'b'});
  check_places_in_runs<int, tagged>(engine, {{1, 1}, {1, 2}, {2, 1}});
}

TEST_CASE("segments that do not suit the scan are refused") {
  test::device_vector<int> memory(20);
  const auto values = memory.span().first(10);
  const auto rest = memory.span().subspan(10);
  test::check_refused(inclusive_scan(values, values, kerf::segments(rest.first(0))), "one more offset than segments");
  test::check_refused(inclusive_scan(values, values, kerf::segments_by(rest.first(9))), "10 items was given 9 keys");
  test::check_refused(inclusive_scan(values, values, kerf::segments_by(values)), "the output overlaps the keys");
  test::check_refused(inclusive_scan(values, values, kerf::segments(rest.first(4)), kerf::total_to(rest.data() + 3)),
                      "total_to overlaps the offsets");
}

TEST_SUITE("races") {
  TEST_CASE("a segmented scan has no races") {
    auto engine = test::random_engine(5);
    check_offsets(engine, 2 * tile, {1, 5, 5, 70, tile + 9, (2 * tile) - 1});
    check_keys(engine, tile + 100);
  }
}

TEST_SUITE("large") {
  TEST_CASE("a segment runs past a posted prefix") {
    auto engine = test::random_engine(6);
    check_offsets(engine, 300 * tile, {0, 100, (295 * tile) + 1, 300 * tile});
  }
}
