// Running sums that start again at each flagged item, here a balance for each account in a sorted list of payments.
//
// A segmented scan is an ordinary scan of (flag, value) pairs, with an operator that forgets what precedes a flag.
// That operator is associative but not commutative, which is all that kerf asks.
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

struct payment {
  bool opens_account;
  int cents;

  // Lets the scan write plain balances.
  __host__ __device__ explicit operator int() const { return cents; }
};

struct add_within_account {
  __host__ __device__ payment operator()(payment earlier, payment later) const {
    return later.opens_account ? later : payment{earlier.opens_account, earlier.cents + later.cents};
  }
};

}  // namespace

int main() {
  std::minstd_rand engine(1);
  managed_vector<payment> payments(50'000);
  for (payment& each : payments) each = {engine() % 3000 == 0, static_cast<int>(engine() % 2001) - 1000};
  payments[0].opens_account = true;

  managed_vector<int> balances(payments.size());
  require(kerf::device::inclusive_scan(payments, balances, kerf::op(add_within_account{}), kerf::accumulator<payment>));
  require(cudaDeviceSynchronize());

  int accounts = 0;
  int balance = 0;
  for (size_t i = 0; i < payments.size(); ++i) {
    accounts += payments[i].opens_account ? 1 : 0;
    balance = (payments[i].opens_account ? 0 : balance) + payments[i].cents;
    require(balances[i] == balance, "a balance differs from the serial result");
  }
  std::printf("%zu balances in %d accounts, equal to the serial result\n", balances.size(), accounts);
}
