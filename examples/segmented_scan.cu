// Running sums that start again in each segment: a balance for each account, in a list of payments sorted by account.
//
// The segments are given once by each payment's account, and once by where each account's payments start. The amounts
// are computed from two columns as they are read.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void require(cudaError_t code) { require(code == cudaSuccess, cudaGetErrorString(code)); }
void require(const kerf::status& status) { require(status.ok(), status.message()); }

// Memory that host and device can both use.
template <class T>
struct managed {
  using value_type = T;
  static T* allocate(size_t count) {
    T* memory = nullptr;
    require(cudaMallocManaged(&memory, count * sizeof(T)));
    return memory;
  }
  static void deallocate(T* memory, size_t /*count*/) { cudaFree(memory); }
};

template <class T>
using managed_vector = std::vector<T, managed<T>>;

struct amount_of {
  const int* prices;
  const int* quantities;
  __host__ __device__ int operator()(size_t i) const { return prices[i] * quantities[i]; }
};

}  // namespace

int main() {
  constexpr size_t accounts = 60;
  constexpr int opening = 500;
  std::minstd_rand engine(1);
  managed_vector<size_t> owners;
  managed_vector<size_t> starts = {0};
  for (size_t account = 0; account < accounts; ++account) {
    owners.resize(owners.size() + (account % 7 == 0 ? 0 : engine() % 1000), account);
    starts.push_back(owners.size());
  }
  managed_vector<int> prices(owners.size());
  managed_vector<int> quantities(owners.size());
  for (int& price : prices) price = static_cast<int>(engine() % 2001) - 1000;
  for (int& quantity : quantities) quantity = static_cast<int>(engine() % 10);

  const amount_of amount = {prices.data(), quantities.data()};
  const auto amounts = kerf::generate(owners.size(), amount);
  managed_vector<int> after(owners.size());
  managed_vector<int> before(owners.size());
  managed_vector<int> closing(accounts);
  require(kerf::device::inclusive_scan(amounts, after, kerf::segments_by(owners), kerf::init(opening)));
  require(kerf::device::exclusive_scan(amounts, before, kerf::segments(starts), kerf::init(opening),
                                       kerf::total_to(closing.data())));
  require(cudaDeviceSynchronize());

  for (size_t account = 0; account < accounts; ++account) {
    int balance = opening;
    for (size_t i = starts[account]; i < starts[account + 1]; ++i) {
      require(before[i] == balance, "a balance before a payment differs from the serial result");
      balance += amount(i);
      require(after[i] == balance, "a balance after a payment differs from the serial result");
    }
    require(closing[account] == balance, "a closing balance differs from the serial result");
  }
  std::printf("%zu balances in %zu accounts, equal to the serial result\n", owners.size(), accounts);
}
