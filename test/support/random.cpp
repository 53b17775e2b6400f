#include "support/random.cuh"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <stdexcept>

namespace test {
namespace {

constexpr unsigned max_threads = 1024;
constexpr unsigned max_depth = 64;

unsigned random_thread_count(std::mt19937_64& engine) {
  const int kind = uniform(engine, 0, 9);
  if (kind < 3) return uniform(engine, 1U, 40U);
  if (kind < 6) return 32 * uniform(engine, 1U, 5U) + uniform(engine, 0U, 2U) - 1;
  if (kind < 8) return uniform(engine, 1U, 300U);
  if (kind < 9) return uniform(engine, 1U, max_threads);
  return std::min(max_threads, (256U << uniform(engine, 0, 2)) + uniform(engine, 0U, 2U) - 1);
}

unsigned random_divisor(std::mt19937_64& engine, unsigned n, unsigned most) {
  std::vector<unsigned> divisors;
  for (unsigned d = 1; d <= std::min(n, most); ++d) {
    if (n % d == 0) divisors.push_back(d);
  }
  return divisors[detail::random_up_to(engine, divisors.size() - 1)];
}

}  // namespace

std::uint64_t detail::random_up_to(std::mt19937_64& engine, std::uint64_t most) {
  return static_cast<std::uint64_t>(engine() * (__uint128_t{most} + 1) >> 64);
}

double detail::random_between(std::mt19937_64& engine, double lo, double hi) {
  const double fraction = static_cast<double>(engine() >> 11) * 0x1p-53;
  // hi - lo could overflow.
  return std::clamp(lo * (1 - fraction) + hi * fraction, lo, hi);
}

std::mt19937_64 random_engine(std::uint64_t seed) { return std::mt19937_64(seed); }

int rounds(int n) {
  const char* setting = std::getenv("KERF_TEST_ROUNDS");
  if (setting == nullptr) return n;
  constexpr long long most = std::numeric_limits<int>::max();
  const long long factor = std::strtoll(setting, nullptr, 10);
  if (factor < 1) throw std::invalid_argument("KERF_TEST_ROUNDS must be a positive integer");
  return static_cast<int>(std::min(n * std::min(factor, most), most));
}

dim3 random_block(std::mt19937_64& engine) {
  const unsigned threads = random_thread_count(engine);
  const int dimensions = uniform(engine, 1, 3);
  const unsigned z = dimensions == 3 ? random_divisor(engine, threads, max_depth) : 1;
  const unsigned y = dimensions >= 2 ? random_divisor(engine, threads / z, max_threads) : 1;
  return {threads / z / y, y, z};
}

}  // namespace test
