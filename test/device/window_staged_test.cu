// Windows of any reach, between images of any strides: in staged tiles, along column-major lines, and in bands.
#include <array>
#include <cmath>
#include <functional>
#include <kerf/device/window.cuh>

#include "block/window_model.cuh"
#include "support/images.cuh"
#include "support/pretend_card.cuh"

namespace {

using test::placing;
using window_model::rule;

struct sides {
  int before;
  int after;

  [[nodiscard]] auto reach() const { return kerf::reach(before, after); }
};

struct problem {
  int rows;
  int cols;
  sides down;
  sides along;
  rule which;

  [[nodiscard]] size_t size() const { return static_cast<size_t>(rows) * static_cast<size_t>(cols); }
};

/// The windows along one axis of a packed image, whose items are `stride` apart.
template <class T, class Op>
std::vector<T> serial_windows(const std::vector<T>& image, int size, int stride, sides reach, rule which, Op op) {
  std::vector<int> sources;
  for (int place = -reach.before; place < size + reach.after; ++place) {
    sources.push_back(window_model::source_of(place, size, which));
  }
  std::vector<T> windows = image;
  for (int i = 0; i < static_cast<int>(image.size()); ++i) {
    const int centre = i / stride % size;
    const T* line = image.data() + (i - (centre * stride));
    const int* first = sources.data() + centre;
    T* window = windows.data() + i;
    bool started = false;
    for (const int* source = first; source <= first + reach.before + reach.after; ++source) {
      if (*source < 0) continue;
      *window = started ? static_cast<T>(op(*window, line[*source * stride])) : line[*source * stride];
      started = true;
    }
  }
  return windows;
}

template <class T, class Op>
std::vector<T> serial_boxes(const std::vector<T>& image, const problem& given, Op op) {
  return serial_windows(serial_windows(image, given.cols, 1, given.along, given.which, op), given.rows, given.cols,
                        given.down, given.which, op);
}

/// Rows or columns lie along memory: packed, at a pitch of whole vectors or any other, or as one channel of two.
placing random_placing(std::mt19937_64& engine, const problem& given) {
  const bool column_major = test::uniform(engine, 0, 2) == 0;
  const auto length = static_cast<size_t>(column_major ? given.rows : given.cols);
  const size_t step = test::uniform(engine, 0, 7) == 0 ? 2 : 1;
  const size_t pitches[] = {length, length, (length + 15) / 16 * 16, length + test::uniform<size_t>(engine, 1, 3)};
  const size_t pitch = step * pitches[test::uniform(engine, 0, 3)];
  const size_t offset = test::uniform(engine, 0, 1) == 0 ? 0 : test::uniform<size_t>(engine, 1, 15);
  return column_major ? placing{offset, step, pitch} : placing{offset, pitch, step};
}

/// The image in its place, with `filler` around it.
template <class T>
std::vector<T> spread(const std::vector<T>& packed, const problem& given, placing where, const T& filler) {
  const auto cols = static_cast<size_t>(given.cols);
  std::vector<T> all(where.index(static_cast<size_t>(given.rows) - 1, cols - 1) + 1, filler);
  for (size_t i = 0; i < packed.size(); ++i) all[where.index(i / cols, i % cols)] = packed[i];
  return all;
}

/// Gives `call` both images at random strides, and compares all of the output's memory.
template <class In, class Out, class Call>
void check_placed(std::mt19937_64& engine, const problem& given, const std::vector<In>& values,
                  const std::vector<Out>& expected, Call call) {
  const placing from = random_placing(engine, given);
  const placing to = random_placing(engine, given);
  INFO(given.rows, " x ", given.cols, ", reach ", given.down.before, " ", given.down.after, " by ", given.along.before,
       " ", given.along.after, ", border ", static_cast<int>(given.which), ", strides ", from.row_stride, " ",
       from.col_stride, " to ", to.row_stride, " ", to.col_stride);
  const test::device_vector<In> in(spread(values, given, from, values[0]));
  test::device_vector<Out> out(spread(std::vector<Out>(values.size(), expected[0]), given, to, expected[0]));
  const auto rows = static_cast<size_t>(given.rows);
  const auto cols = static_cast<size_t>(given.cols);
  test::run(call(from.view(in.data(), rows, cols), to.view(out.data(), rows, cols)));
  CHECK(test::first_difference(out.to_host(), spread(expected, given, to, expected[0])) == "");
}

template <class... Options>
auto box_call(const problem& given, Options... options) {
  return [=](auto in, auto out) {
    return kerf::device::window_box(in, out, given.down.reach(), given.along.reach(),
                                    window_model::option_for(given.which), options...);
  };
}

/// From 1 to `most`, with each power of two about as likely.
int random_size(std::mt19937_64& engine, int most) {
  const int halvings = test::uniform(engine, 0, static_cast<int>(std::log2(most)));
  return test::uniform(engine, (most >> halvings >> 1) + 1, most >> halvings);
}

sides random_sides(std::mt19937_64& engine, int most) {
  const auto side = [&] { return test::uniform(engine, 0, 4) == 0 ? 0 : random_size(engine, most); };
  const int before = side();
  return {before, side()};
}

/// The same, with `least` more items that the two sides share at random.
sides longer_sides(std::mt19937_64& engine, int least, int most) {
  const sides drawn = random_sides(engine, most);
  const int before = test::uniform(engine, 0, least);
  return {drawn.before + before, drawn.after + least - before};
}

/// A few tiles of rows of any width. Narrow rows get shorter windows, which may still be several rows long.
problem random_rows(std::mt19937_64& engine, int round) {
  const int cols = random_size(engine, 2600);
  const int rows = 1 + (test::uniform(engine, 0, 4500) / cols);
  return {rows, cols, {0, 0}, random_sides(engine, std::min(10 + (2 * cols), 150)), window_model::rules[round % 3]};
}

problem random_boxes(std::mt19937_64& engine, int round) {
  const int cols = random_size(engine, 200);
  const int rows = 1 + (test::uniform(engine, 0, 5000) / cols);
  // One axis may be long enough for the totals of chunks.
  const bool tall = round % 5 == 0;
  return {rows, cols, random_sides(engine, tall ? 28 : 9), random_sides(engine, tall ? 2 : 9),
          window_model::rules[round % 3]};
}

/// A map from each byte. Its two bytes may lie at any address.
struct to_map {
  __host__ __device__ test::affine_map<unsigned char> operator()(unsigned char x) const { return {x | 1U, x * 7U}; }
};

/// The emulator fills shared memory with a larger byte.
constexpr unsigned char largest_item = 199;

/// A user's function may see only the input's items, even where its result is thrown away.
struct item_to_map {
  __device__ auto operator()(unsigned char x) const {
    if (x > largest_item) __trap();
    return to_map{}(x);
  }
};

void check_maps(std::mt19937_64& engine, const problem& given) {
  const auto bytes = test::random_values<unsigned char>(engine, given.size(), 0, largest_item);
  std::vector<test::affine_map<unsigned char>> maps;
  for (const unsigned char byte : bytes) maps.push_back(to_map{}(byte));
  check_placed(engine, given, bytes, serial_boxes(maps, given, test::compose{}),
               box_call(given, kerf::op(test::compose{}), kerf::transform(item_to_map{})));
}

/// Whole numbers, so that every sum is exact.
void check_sums(std::mt19937_64& engine, const problem& given) {
  const auto numbers = test::random_values<short>(engine, given.size(), -99, 99);
  const std::vector<float> values(numbers.begin(), numbers.end());
  check_placed(engine, given, values, serial_boxes(values, given, std::plus<>{}), box_call(given));
}

/// Plans the tiles of a large image, which need not exist.
template <class In, class A, class Out>
void check_tile_bytes(std::mt19937_64& engine) {
  const int cols = random_size(engine, 1 << 14);
  const int rows =
      test::uniform(engine, 0, 3) == 0 ? random_size(engine, 8) : (random_size(engine, 1 << 12) << 14) / cols;
  const problem given = {rows, cols, random_sides(engine, 300), random_sides(engine, 3000),
                         window_model::rules[test::uniform(engine, 0, 2)]};
  const placing from = random_placing(engine, given);
  const placing to = random_placing(engine, given);
  const auto check = [&](auto box) {
    const auto height = static_cast<size_t>(rows);
    const auto width = static_cast<size_t>(cols);
    kerf::detail::staged_planner<In, A, Out, decltype(box)::value> planner(
        {nullptr, height, width, from.row_stride, from.col_stride},
        {nullptr, height, width, to.row_stride, to.col_stride}, 0, given.along.reach(), given.down.reach(),
        static_cast<kerf::detail::border_rule>(given.which));
    INFO(rows, " x ", cols, ", reach ", given.down.before, " ", given.down.after, " by ", given.along.before, " ",
         given.along.after, ", items of ", sizeof(In), ", box ", decltype(box)::value);
    if (planner.applies()) CHECK(planner.plan().template layout<decltype(box)::value>().bytes() <= 64 << 10);
  };
  check(std::false_type{});
  check(std::true_type{});
}

/// Bytes whose maps do not commute, along the rows of a column-major image.
void check_column_major_rows(std::mt19937_64& engine, const problem& given) {
  const auto rows = static_cast<size_t>(given.rows);
  const auto cols = static_cast<size_t>(given.cols);
  const placing columns = {0, 1, rows};
  const auto bytes = test::random_values<unsigned char>(engine, given.size(), 0, largest_item);
  std::vector<test::affine_map<unsigned char>> maps;
  for (const unsigned char byte : bytes) maps.push_back(to_map{}(byte));
  const test::device_vector<unsigned char> in(spread(bytes, given, columns, bytes[0]));
  test::device_vector<test::affine_map<unsigned char>> out(maps);
  test::run(kerf::device::window_rows(columns.view(in.data(), rows, cols), columns.view(out.data(), rows, cols),
                                      given.along.reach(), window_model::option_for(given.which),
                                      kerf::op(test::compose{}), kerf::transform(item_to_map{})));
  const auto expected = serial_boxes(maps, given, test::compose{});
  CHECK(test::first_difference(out.to_host(), spread(expected, given, columns, maps[0])) == "");
}

}  // namespace

// Sums go to the other kernel if the image is small for the device. With no multiprocessors, none is.
TEST_CASE("staged rows equal the direct loop for any width, strides, reach and border") {
  const test::scoped_multiprocessors none(0);
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(60); ++round) {
    check_maps(engine, random_rows(engine, round));
    check_sums(engine, random_rows(engine, round));
  }
}

TEST_CASE("short windows in a small image equal the direct loop") {
  const test::scoped_multiprocessors many(132);
  auto engine = test::random_engine(12);
  for (int round = 0; round < test::rounds(18); ++round) check_sums(engine, random_rows(engine, round));
}

TEST_CASE("staged boxes equal the direct loop, row after row") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(36); ++round) {
    check_maps(engine, random_boxes(engine, round));
    check_sums(engine, random_boxes(engine, round));
  }
}

TEST_CASE("tall windows of columns that lie along memory equal the direct loop") {
  auto engine = test::random_engine(3);
  for (int round = 0; round < test::rounds(18); ++round) {
    const problem given = {random_size(engine, 100) + 60,
                           test::uniform(engine, 32, 45),
                           longer_sides(engine, 49, round % 4 == 0 ? 200 : 30),
                           {0, 0},
                           window_model::rules[round % 3]};
    check_sums(engine, given);
  }
}

TEST_CASE("long windows along the rows of a column-major image equal the direct loop") {
  auto engine = test::random_engine(11);
  for (int round = 0; round < test::rounds(6); ++round) {
    const problem given = {test::uniform(engine, 3, 10),
                           random_size(engine, 600) + 1000,
                           {0, 0},
                           longer_sides(engine, 1001, 90),
                           window_model::rules[round % 3]};
    check_sums(engine, given);
  }
  for (const rule which : window_model::rules) {
    check_column_major_rows(engine, {5, which == rule::skip ? 1100 : 300, {0, 0}, {1030, 1001}, which});
  }
}

TEST_CASE("floats are rounded alike at any address and strides") {
  auto engine = test::random_engine(4);
  // One pass, rows alone, two passes, tiny rows, long windows of one round and of two, and a small image.
  for (const problem& given :
       {problem{1030, 7, {2, 2}, {3, 1}, rule::mirror}, problem{1030, 7, {0, 0}, {30, 30}, rule::clamp},
        problem{1030, 7, {300, 300}, {2, 2}, rule::skip}, problem{1030, 4, {0, 0}, {4, 2}, rule::mirror},
        problem{11, 2500, {0, 0}, {700, 20}, rule::skip}, problem{3, 5000, {0, 0}, {1300, 1300}, rule::mirror},
        problem{9, 700, {0, 0}, {30, 30}, rule::clamp}}) {
    const auto values = test::random_values(engine, given.size(), -1.0F, 1.0F);
    const test::device_vector<float> in(values);
    test::device_vector<float> out(values.size());
    test::run(box_call(given)(kerf::image(in.data(), given.rows, given.cols),
                              kerf::image(out.data(), given.rows, given.cols)));
    for (int round = 0; round < test::rounds(3); ++round) {
      check_placed(engine, given, values, out.to_host(), box_call(given));
    }
  }
}

#ifdef KERF_EMULATOR
TEST_CASE("a small box takes nothing from the pool") {
  const test::device_vector<float> in(std::vector<float>(1030 * 7, 1));
  test::device_vector<float> out(in.size());
  {
    const kerf_emulator::scoped_free_memory no_memory(0);
    test::run(box_call({1030, 7, {8, 8}, {8, 8}, rule::clamp})(kerf::image(in.data(), 1030, 7),
                                                               kerf::image(out.data(), 1030, 7)));
  }
  CHECK(out.to_host() == std::vector<float>(in.size(), 17 * 17));
}
#endif

TEST_CASE("a workspace has the size for two passes, even if a box takes one") {
  const test::device_vector<float> in(std::vector<float>(1030 * 7, 1));
  test::device_vector<float> out(in.size());
  const auto box = [&](auto option) {
    return kerf::device::window_box(kerf::image(in.data(), 1030, 7), kerf::image(out.data(), 1030, 7),
                                    kerf::reach(1, 1), kerf::reach(1, 1), kerf::border::clamp, option);
  };
  size_t bytes = 0;
  test::run(box(kerf::workspace_size_to(bytes)));
  CHECK(bytes == (in.size() * sizeof(float)) + 255);
  test::device_vector<char> scratch(bytes);
  CHECK_FALSE(box(kerf::workspace(cuda::std::span(scratch.data(), bytes - 1))).ok());
  test::run(box(kerf::workspace(scratch)));
  CHECK(out.to_host() == std::vector<float>(in.size(), 9));
}

// The emulator's card gets so little L2 that these images take several bands. A real one needs the suite "large".
TEST_CASE("boxes are the same in bands of any width and height") {
  const test::scoped_multiprocessors none(0);
  auto engine = test::random_engine(5);
  const auto check = [&](const problem& given, [[maybe_unused]] int band_items) {
#ifdef KERF_EMULATOR
    const kerf_emulator::scoped_attribute tiny(cudaDevAttrL2CacheSize, band_items / 4);
    const auto image = kerf::image(static_cast<float*>(nullptr), given.rows, given.cols);
    size_t bytes = 0;
    test::run(box_call(given, kerf::workspace_size_to(bytes))(image, image));
    CHECK(bytes < given.size() * sizeof(float));
#endif
    check_sums(engine, given);
  };
  for (const rule which : window_model::rules) {
    // Both passes are staged, in bands of few rows and columns. A window reaches past the next band.
    check({90, 260, {test::uniform(engine, 1, 4), 2}, {250, test::uniform(engine, 200, 250)}, which}, 4800);
    check({200, 75, {21, test::uniform(engine, 20, 24)}, {30, 33}, which}, test::uniform(engine, 1000, 4000));
    // The rows are scanned, and then the columns are.
    check({4, 1100, {1, 0}, longer_sides(engine, 1001, 90), which}, test::uniform(engine, 400, 2000));
    check({230, 70, {30, test::uniform(engine, 25, 30)}, {25, 20}, which}, 6000);
  }
}

TEST_CASE("a staged input may repeat its rows or its columns, or have rows that overlap") {
  auto engine = test::random_engine(7);
  const problem given = {9, 70, {2, 1}, {3, 8}, rule::mirror};
  const auto numbers = test::random_values<short>(engine, given.size(), -99, 99);
  const std::vector<float> memory(numbers.begin(), numbers.end());
  const test::device_vector<float> in(memory);
  for (const placing from :
       {placing{1, 0, 1}, placing{0, 1, 0}, placing{0, 0, 0}, placing{2, 3, 1}, placing{0, 1, 1}}) {
    std::vector<float> values;
    for (size_t i = 0; i < given.size(); ++i) values.push_back(memory[from.index(i / 70, i % 70)]);
    test::device_vector<float> out(given.size());
    test::run(box_call(given)(kerf::image(in.data() + from.offset, 9, 70, from.row_stride, from.col_stride),
                              kerf::image(out.data(), 9, 70)));
    CHECK(test::first_difference(out.to_host(), serial_boxes(values, given, std::plus<>{})) == "");
  }
}

TEST_CASE("a tile of any shape fits the shared memory of every supported card") {
  auto engine = test::random_engine(8);
  for (int round = 0; round < test::rounds(2000); ++round) {
    check_tile_bytes<char, char, char>(engine);
    check_tile_bytes<char, double, short>(engine);
    check_tile_bytes<float, float, float>(engine);
    check_tile_bytes<double, char, double>(engine);
    check_tile_bytes<char3, char3, char3>(engine);
    check_tile_bytes<float4, std::array<double, 8>, float4>(engine);
  }
}

TEST_SUITE("races") {
  TEST_CASE("borders, totals and passes wait for each other") {
    auto engine = test::random_engine(6);
    for (const rule which : window_model::rules) {
      check_maps(engine, {40, 30, {2, 3}, {4, 1}, which});
      check_maps(engine, {3, 300, {0, 0}, {40, 45}, which});
      check_sums(engine, {100, 32, {30, 30}, {0, 0}, which});
    }
    check_column_major_rows(engine, {5, 700, {0, 0}, {1000, 1001}, rule::clamp});
  }
}

#ifdef __CUDACC__
TEST_SUITE("large") {
  TEST_CASE("tiles of the full size equal the direct loop") {
    auto engine = test::random_engine(9);
    for (int round = 0; round < test::rounds(6); ++round) {
      const int cols = random_size(engine, 5000);
      const int rows = 3'000'000 / cols;
      const rule which = window_model::rules[round % 3];
      const problem lines = {rows, cols, {0, 0}, random_sides(engine, 40), which};
      check_sums(engine, lines);
      const problem boxes = {rows, cols, random_sides(engine, 8), random_sides(engine, 8), which};
      check_maps(engine, boxes);
    }
  }

  TEST_CASE("more tiles than a grid is high") {
    constexpr size_t rows = 100'000'000;
    const test::device_vector<float> row(std::vector<float>{1, 2, 4});
    test::device_vector<float> out(rows * 3);
    test::run(kerf::device::window_rows(kerf::image(row.data(), rows, 3, 0, 1), kerf::image(out.data(), rows, 3),
                                        kerf::reach(1, 1)));
    const std::vector<float> sums = out.to_host();
    CHECK(std::vector<float>(sums.begin(), sums.begin() + 3) == std::vector<float>{3, 7, 6});
    CHECK(std::equal(sums.begin() + 3, sums.end(), sums.begin()));
  }
}
#endif
