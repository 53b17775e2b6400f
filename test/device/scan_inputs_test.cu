// Scans of generated items, to sinks, with starts and lengths from the device, and down columns.
#include <algorithm>

#include "device/scan_check.cuh"

namespace {

using cuda::std::span;
using kerf::device::exclusive_scan;
using kerf::device::exclusive_scan_rows;
using kerf::device::inclusive_scan;
using kerf::device::inclusive_scan_rows;
using test::affine;

/// `ends[i] - starts[i]`. It counts its calls, and traps unless a warp's lanes have neighbouring indices.
struct length_between {
  const int* starts;
  const int* ends;
  unsigned* calls;

  __device__ int operator()(size_t i) const {
    atomicAdd(calls + i, 1U);
    if ((i - threadIdx.x) % 32 != 0) __trap();
    return ends[i] - starts[i];
  }
};

struct look_up {
  const double* table;
  unsigned* calls;

  __device__ double operator()(unsigned short i) const {
    atomicAdd(calls + i, 1U);
    return table[i];
  }
};

template <class T>
struct add_to {
  T* out;
  __device__ void operator()(size_t i, T result) const { out[i] += result; }
};

struct odd_map {
  __host__ __device__ affine operator()(size_t i) const {
    return {(static_cast<unsigned>(i) * 48) + 1, static_cast<unsigned>(i * i)};
  }
};

struct keep_last {
  affine* last;
  __device__ void operator()(size_t i, const affine& result) const {
    if (i == 0) *last = result;
  }
};

struct wide_count {
  long long parts[4];

  __host__ __device__ wide_count operator+(const wide_count& other) const { return {{parts[0] + other.parts[0]}}; }
  __host__ __device__ explicit operator unsigned char() const { return static_cast<unsigned char>(parts[0]); }
};

struct widen {
  __host__ __device__ wide_count operator()(unsigned char x) const { return {{x}}; }
};

struct halve {
  __host__ __device__ float operator()(int x) const { return static_cast<float>(x) / 2; }
};

/// Rows of maps that each have a start and a length, scanned in place, with the totals written over the starts.
template <class... Reverse>
void check_own_starts_and_lengths(std::mt19937_64& engine, size_t rows, size_t cols, bool in_columns,
                                  Reverse... reverse) {
  INFO(rows, " x ", cols, in_columns ? " in columns" : "");
  std::vector<affine> items;
  std::vector<affine> totals;
  for (size_t i = 0; i < rows * cols; ++i) items.push_back(test::random_map(engine));
  for (size_t y = 0; y < rows; ++y) totals.push_back(test::random_map(engine));
  auto lengths = test::random_values<int>(engine, rows, -2, static_cast<int>(cols) + 2);
  lengths[0] = static_cast<int>(cols);
  if (rows > 2) lengths[1] = 0;
  test::device_vector<affine> memory(items);
  test::device_vector<affine> state(totals);
  const test::device_vector<int> on_device(lengths);
  const auto view = [&](affine* data) {
    return kerf::image(data, rows, cols, in_columns ? 1 : cols, in_columns ? rows : 1);
  };
  test::run(exclusive_scan_rows(view(memory.data()), view(memory.data()), kerf::op(test::compose_strictly{}),
                                kerf::init_from(state.data()), kerf::total_to(state.data()),
                                kerf::length_from(on_device.data()), reverse...));
  for (size_t y = 0; y < rows; ++y) {
    const auto length = static_cast<size_t>(std::clamp(lengths[y], 0, static_cast<int>(cols)));
    for (size_t step = 0; step < length; ++step) {
      affine& item = view(items.data())(y, sizeof...(Reverse) == 0 ? step : length - 1 - step);
      item = std::exchange(totals[y], test::compose{}(totals[y], item));
    }
  }
  CHECK(test::first_difference(memory.to_host(), items) == "");
  CHECK(test::first_difference(state.to_host(), totals) == "");
}

/// Scans the columns of an image, and the rows of its transposed copy. The bits must be the same.
template <class... Options>
void check_columns(std::mt19937_64& engine, size_t height, size_t width, Options... options) {
  INFO(height, " x ", width);
  const auto values = test::random_values(engine, height * width, -1.F, 3.F);
  std::vector<float> turned(values.size());
  for (size_t i = 0; i < values.size(); ++i) turned[(i % width * height) + (i / width)] = values[i];
  const test::device_vector<float> columns(values);
  test::device_vector<float> rows(turned);
  test::device_vector<float> out(values.size());
  test::device_vector<float> out_in_rows(values.size());
  test::device_vector<float> totals(width);
  test::device_vector<float> totals_of_rows(width);
  const auto down = kerf::transposed(kerf::image(columns.data(), height, width));
  const auto along = kerf::image(rows.data(), width, height);
  const auto scan = [&](auto from, auto to, float* sums) {
    test::run(inclusive_scan_rows(from, to, kerf::init(0.1F), kerf::total_to(sums), options...));
  };
  scan(down, kerf::transposed(kerf::image(out.data(), height, width)), totals.data());
  scan(down, kerf::image(out_in_rows.data(), width, height), totals.data());
  scan(along, along, totals_of_rows.data());
  const auto expected = rows.to_host();
  const auto got = out.to_host();
  for (size_t i = 0; i < values.size(); ++i) turned[(i % width * height) + (i / width)] = got[i];
  CHECK(test::first_difference(turned, expected) == "");
  CHECK(test::first_difference(out_in_rows.to_host(), expected) == "");
  CHECK(test::first_difference(totals.to_host(), totals_of_rows.to_host()) == "");
}

}  // namespace

TEST_CASE("generate is called once an item, with neighbouring lanes on neighbouring items") {
  auto engine = test::random_engine(1);
  for (const size_t size : {1, 700, 8192, 20'001, 70'000}) {
    const auto starts = test::random_values(engine, size, 0, 100);
    const auto ends = test::random_values(engine, size, 100, 200);
    const test::device_vector<int> first(starts);
    const test::device_vector<int> last(ends);
    test::device_vector<unsigned> calls{std::vector<unsigned>(size)};
    test::device_vector<long long> offsets(size + 1);
    test::run(exclusive_scan(kerf::generate(size, length_between{first.data(), last.data(), calls.data()}), offsets,
                             kerf::total_to(offsets.data() + size)));
    std::vector<long long> expected = {0};
    for (size_t i = 0; i < size; ++i) expected.push_back(expected.back() + ends[i] - starts[i]);
    CHECK(test::first_difference(offsets.to_host(), expected) == "");
    CHECK(calls.to_host() == std::vector<unsigned>(size, 1));
  }
}

TEST_CASE("a transform is called once an item, also where its result is wider than the item") {
  constexpr size_t size = 9001;
  std::vector<unsigned short> indices(size);
  std::vector<double> table(size);
  std::vector<float> expected(size);
  double sum = 0;
  for (size_t i = size; i-- > 0;) {
    indices[i] = static_cast<unsigned short>(i * 2 % size);
    table[indices[i]] = static_cast<double>(i % 7);
    expected[i] = static_cast<float>(sum += table[indices[i]]);
  }
  const test::device_vector<double> values(table);
  test::device_vector<unsigned> calls{std::vector<unsigned>(size)};
  test::device_vector<float> out(size);
  test::run(inclusive_scan(test::device_vector<unsigned short>(indices), out, kerf::accumulator<double>, kerf::reverse,
                           kerf::transform(look_up{values.data(), calls.data()})));
  CHECK(test::first_difference(out.to_host(), expected) == "");
  CHECK(calls.to_host() == std::vector<unsigned>(size, 1));
}

TEST_CASE("a sink gets each result once, in the type of the items") {
  for (const size_t size : {0, 33, 9000}) {
    std::vector<float> expected(size + 1);
    const size_t length = size - (size / 3);
    for (size_t i = 0; i < length; ++i) expected[i] = 1.5F * static_cast<float>(length - i);
    test::device_vector<float> out{std::vector<float>(size + 1)};
    test::run(inclusive_scan(test::device_vector<int>(std::vector<int>(size, 3)), kerf::sink(add_to<float>{out.data()}),
                             kerf::transform(halve{}), kerf::reverse, kerf::length(length)));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }
}

TEST_CASE("a scan needs no memory at all") {
  test::device_vector<affine> last(1);
  const test::device_vector<unsigned> length{5000};
  test::run(inclusive_scan(kerf::generate(9000, odd_map{}), kerf::sink(keep_last{last.data()}), kerf::reverse,
                           kerf::op(test::compose_strictly{}), kerf::length_from(length.data())));
  affine expected = odd_map{}(4999);
  for (size_t i = 4999; i-- > 0;) expected = test::compose{}(expected, odd_map{}(i));
  CHECK(test::first_difference(last.to_host(), {expected}) == "");
  test::check_refused(inclusive_scan(kerf::generate(-1, odd_map{}), last, kerf::op(test::compose{})), "negative");
  test::check_refused(inclusive_scan(kerf::generate(2, odd_map{}), last, kerf::op(test::compose{})), "output of 1");
}

TEST_CASE("each row has its own start and length") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(14); ++round) {
    const auto cols = test::uniform<size_t>(engine, 1, size_t{2} << (round % 14));
    const size_t rows = test::uniform<size_t>(engine, 1, 3) + (5000 / (cols + 3));
    check_own_starts_and_lengths(engine, rows, cols, round % 2 == 0);
    check_own_starts_and_lengths(engine, rows, cols, round % 2 != 0, kerf::reverse);
  }
}

TEST_CASE("a scan in chunks passes its total on through init_from") {
  const auto scan_in_chunks = [](span<int> values, int* carried, cudaStream_t stream) {
    for (const size_t size : {0, 5, 300, 20'000, 70'000}) {
      CHECK(inclusive_scan(values.first(size), values, kerf::init_from(carried), kerf::total_to(carried),
                           kerf::stream(stream))
                .ok());
      values = values.subspan(size);
    }
  };
  constexpr int size = 90'305;
  test::device_vector<int> values{std::vector<int>(size, 1)};
  test::device_vector<int> carried{7};
  std::vector<int> expected(size, 1);
  unsigned sum = 7;
  for (int run = 0; run < 2; ++run) {
    for (int& x : expected) x = static_cast<int>(sum += static_cast<unsigned>(x));
  }
#ifdef KERF_EMULATOR
  for (int run = 0; run < 2; ++run) scan_in_chunks(values.span(), carried.data(), nullptr);
#else
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  test::replay_as_graph(stream, 2, [&] { scan_in_chunks(values.span(), carried.data(), stream); });
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
#endif
  CHECK(test::first_difference(values.to_host(), expected) == "");
  CHECK(carried.to_host()[0] == expected.back());
}

TEST_CASE("starts and lengths that an output would overwrite are refused") {
  test::device_vector<int> memory(20);
  const auto rows = kerf::image(memory.data(), 2, 4);
  int* spare = memory.data() + 10;
  test::check_refused(inclusive_scan_rows(rows, rows, kerf::init_from(memory.data() + 7)), "overlaps init_from");
  test::check_refused(inclusive_scan_rows(rows, rows, kerf::init_from(spare + 1), kerf::total_to(spare)),
                      "total_to overlaps init_from");
  test::check_refused(inclusive_scan_rows(rows, rows, kerf::length_from(spare), kerf::total_to(spare)),
                      "total_to overlaps length_from");
  const span bytes(reinterpret_cast<char*>(spare), 4);
  test::check_refused(inclusive_scan(bytes, bytes, kerf::init_from<char>(nullptr)), "init_from: 1 elements at null");
  test::check_refused(inclusive_scan_rows(rows, rows, kerf::init_from<int>(nullptr)), "init_from: 2 elements at null");
}

TEST_CASE("columns get the bits of rows") {
  auto engine = test::random_engine(3);
  for (const auto& [height, width] : std::vector<std::pair<size_t, size_t>>{
           {2, 2100}, {37, 300}, {128, 70}, {1024, 9}, {1025, 17}, {3000, 2}, {9300, 3}, {17'000, 5}}) {
    check_columns(engine, height, width);
    check_columns(engine, height + 1, width, kerf::reverse);
  }
}

TEST_CASE("columns make do with a workspace for rows, and with no memory pool") {
  auto engine = test::random_engine(4);
  check_columns(engine, 2000, 3, kerf::workspace(span<char>()));
#ifdef KERF_EMULATOR
  const kerf_emulator::scoped_attribute no_pools(cudaDevAttrMemoryPoolsSupported, 0);
  check_columns(engine, 2000, 3);
#endif
}

TEST_CASE("scratch stays under 1% of the input, for short columns and for a wide accumulator") {
  size_t bytes = 0;
  const auto columns = kerf::transposed(kerf::image(static_cast<float*>(nullptr), 1025, 10'000));
  test::run(inclusive_scan_rows(columns, columns, kerf::workspace_size_to(bytes)));
  CHECK((bytes > 0 && bytes < columns.size() * sizeof(float) / 100));
  const span<unsigned char> text(static_cast<unsigned char*>(nullptr), 1 << 30);
  test::run(inclusive_scan(text, text, kerf::transform(widen{}), kerf::accumulator<wide_count>,
                           kerf::workspace_size_to(bytes)));
  CHECK(bytes < text.size() / 100);
}

TEST_CASE("an input with a step may repeat or overlap its rows") {
  const test::device_vector<int> in{1, 2, 3, 4};
  test::device_vector<int> out(6);
  const auto rows = kerf::image(out.data(), 2, 3);
  const auto check = [&](const auto& image, const std::vector<int>& expected) {
    test::run(inclusive_scan_rows(image, rows));
    CHECK(out.to_host() == expected);
  };
  check(kerf::image(in.data(), 2, 3, 0, 1), {1, 3, 6, 1, 3, 6});
  check(kerf::image(in.data(), 2, 3, 1, 1), {1, 3, 6, 2, 5, 9});
  check(kerf::transposed(kerf::image(in.data(), 3, 2, 0, 3)), {1, 2, 3, 4, 8, 12});
  test::check_refused(inclusive_scan_rows(kerf::image(in.data(), 2, 3, 0), rows), "give kerf::image a step too");
  test::check_refused(inclusive_scan_rows(rows, kerf::image(out.data(), 2, 3, 0, 1)), "overlap at a pitch of 0");
}

TEST_CASE("the refusal of a transposed image names the pitch that is too small") {
  const test::device_vector<int> in(12);
  test::device_vector<int> out(12);
  test::check_refused(
      inclusive_scan_rows(kerf::transposed(kerf::image(in.data(), 3, 4, 2)), kerf::image(out.data(), 4, 3)),
      "columns of 4 elements overlap at a column stride of 2");
}

TEST_SUITE("races") {
  TEST_CASE("starts, lengths and columns have no races") {
    auto engine = test::random_engine(5);
    check_own_starts_and_lengths(engine, 40, 100, true);
    check_own_starts_and_lengths(engine, 3, 5000, true);
    check_own_starts_and_lengths(engine, 2, 5000, false);
  }
}

TEST_SUITE("large") {
  TEST_CASE("columns past the first posted prefix get the bits of rows") {
    auto engine = test::random_engine(6);
    check_columns(engine, (8192 * 291) + 5, 2);
    if (test::on_gpu) check_columns(engine, 3'000'001, 19, kerf::reverse);
  }
}
