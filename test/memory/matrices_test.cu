// Where padded and swizzled matrices put their elements. swizzled_tma_test.cu compares the latter with real TMA.
#include <cstdint>
#include <kerf/memory/layout.cuh>
#include <map>
#include <set>

#include "support/support.cuh"

namespace {

using cuda::std::byte;

alignas(1024) byte buffer[1 << 16];

/// Whether 32 lanes that access `width` bytes each, `pitch` bytes apart, ask a bank for two different words at once.
/// The hardware serves 128 bytes at a time, so it takes wider accesses from fewer lanes.
bool conflicts(size_t first, size_t pitch, size_t width) {
  std::map<size_t, size_t> word_of_bank;
  for (size_t lane = 0; lane < std::min<size_t>(32, 128 / width); ++lane) {
    for (size_t at = first + (lane * pitch); at < first + (lane * pitch) + width; ++at) {
      if (word_of_bank.emplace(at / 4 % 32, at / 4).first->second != at / 4) return true;
    }
  }
  return false;
}

template <class T, size_t Bytes, size_t Width = Bytes>
void check_least_pitch() {
  for (size_t cols = 1; cols <= 70; ++cols) {
    const auto serves = [&](size_t pitch) {
      for (size_t first = 0; first < cols * sizeof(T); first += Width) {
        if (conflicts(first, pitch * sizeof(T), Width)) return false;
      }
      return pitch * sizeof(T) % Width == 0;
    };
    size_t least = cols;
    while (!serves(least)) ++least;
    const size_t pitch = kerf::padded<T, Bytes>(2, cols).carve(buffer).stride(0);
    CHECK_MESSAGE(pitch == least, cols, " of ", sizeof(T), " bytes");
  }
  CHECK(kerf::padded<T, Bytes>(2, 2).alignment() == Width);
}

template <class T, int Bytes>
void check_swizzle(int rows, int cols) {
  const auto part = kerf::swizzled<T, Bytes>(rows, cols);
  const kerf::swizzled_view<T, Bytes> m = part.carve(buffer);
  const size_t panel_bytes = static_cast<size_t>(rows + 7) / 8 * 8 * Bytes;
  std::vector<size_t> actual;
  std::vector<size_t> expected;
  for (int y = 0; y < rows; ++y) {
    for (int x = 0; x < cols; ++x) {
      const size_t in_row = static_cast<size_t>(x) * sizeof(T);
      const size_t plain = (static_cast<size_t>(y) * Bytes) + (in_row % Bytes);
      expected.push_back((in_row / Bytes * panel_bytes) + (plain ^ (((plain >> 7) & (Bytes / 16 - 1)) << 4)));
      actual.push_back(static_cast<size_t>(reinterpret_cast<byte*>(&m(y, x)) - buffer));
    }
  }
  CHECK(test::first_difference(actual, expected) == "");
  CHECK((m.extent(0) == rows && m.extent(1) == cols));
  CHECK(part.alignment() == 8 * Bytes);
  const size_t bytes = ((static_cast<size_t>(cols) * sizeof(T)) + Bytes - 1) / Bytes * panel_bytes;
  CHECK(part.bytes() == bytes + part.alignment() - 16);
  CHECK(static_cast<size_t>(m.mapping().required_span_size()) * sizeof(T) == bytes);
}

template <class T>
void check_swizzles(std::mt19937_64& engine) {
  for (int round = 0; round < test::rounds(8); ++round) {
    const int rows = test::uniform(engine, 0, 40);
    const int cols = test::uniform(engine, 0, 400 / int{sizeof(T)});
    check_swizzle<T, 32>(rows, cols);
    check_swizzle<T, 64>(rows, cols);
    check_swizzle<T, 128>(rows, cols);
  }
}

}  // namespace

TEST_CASE("32 floats or doubles are padded to 33") {
  CHECK(kerf::padded<float>(32, 32).carve(buffer).stride(0) == 33);
  CHECK(kerf::padded<double>(32, 32).carve(buffer).stride(0) == 33);
  CHECK(kerf::padded<float>(32, 33).bytes() == 32 * 33 * 4);
}

TEST_CASE("a padded matrix has the least pitch that a search over the banks finds") {
  check_least_pitch<char, 1>();
  check_least_pitch<char, 2>();
  check_least_pitch<char, 16>();
  check_least_pitch<short, 2>();
  check_least_pitch<short, 4>();
  check_least_pitch<short, 16>();
  check_least_pitch<float, 4>();
  check_least_pitch<float, 8>();
  check_least_pitch<float, 16>();
  check_least_pitch<double, 8>();
  check_least_pitch<float4, 16>();
  check_least_pitch<float3, 12, 4>();
}

TEST_CASE("a swizzled matrix puts each element where the formula for its byte offset says") {
  auto engine = test::random_engine(31);
  check_swizzles<char>(engine);
  check_swizzles<short>(engine);
  check_swizzles<float>(engine);
  check_swizzles<double>(engine);
  check_swizzles<float4>(engine);
}

TEST_CASE("eight rows of a column of vectors lie in different banks, with any swizzle") {
  const auto banks_of = [](auto m) {
    std::set<std::uintptr_t> banks;
    for (int y = 8; y < 16; ++y) banks.insert(reinterpret_cast<std::uintptr_t>(&m(y, 8)) % 128);
    return banks.size();
  };
  CHECK(banks_of(kerf::swizzled<short, 32>(16, 64).carve(buffer)) == 8);
  CHECK(banks_of(kerf::swizzled<short, 64>(16, 64).carve(buffer)) == 8);
  CHECK(banks_of(kerf::swizzled<short, 128>(16, 64).carve(buffer)) == 8);
}

TEST_CASE("a negative or huge size makes either matrix invalid, also beside a size of 0") {
  CHECK(kerf::padded<float>(0, 0).bytes() == 0);
  CHECK_FALSE(kerf::padded<float>(-1, 0).valid());
  CHECK_FALSE(kerf::padded<float, 16>(0, -1).valid());
  CHECK_FALSE(kerf::padded<char>(1 << 16, 1 << 15).valid());
  CHECK_FALSE(kerf::swizzled<short, 64>(-1, 0).valid());
  CHECK_FALSE(kerf::swizzled<short, 64>(0, -1).valid());
  CHECK_FALSE(kerf::swizzled<short, 64>(1 << 16, 1 << 14).valid());
  CHECK_FALSE(kerf::swizzled<short, 64>(1LL << 32, 1).valid());
}
