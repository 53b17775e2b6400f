// The recurrence h = a * h + b along each row, forward and backward, as a state-space layer and its gradient need.
//
// A step is an affine map, and composing maps is associative, so the recurrence is a scan. One block walks each row in
// tiles: a tile's total is the next tile's `init`, `length` cuts the last tile short, and `reverse` turns it all round.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

constexpr int threads = 256;
constexpr int items = 8;
constexpr int tile = threads * items;

// h -> a * h + b
struct alignas(8) step {
  float a;
  float b;
};

struct then {
  __device__ step operator()(step first, step second) const {
    return {second.a * first.a, (second.a * first.b) + second.b};
  }
};

// `direction` is nothing, or kerf::reverse. The state starts at 0.
template <class... Direction>
__global__ __launch_bounds__(threads) void recur(const step* steps, float* states, int length, Direction... direction) {
  __shared__ kerf::scan_storage<step, threads> storage;
  kerf::block_scan scan(storage, kerf::synced);
  const auto in = kerf::row(kerf::image(steps, gridDim.x, length), blockIdx.x);
  const auto out = kerf::row(kerf::image(states, gridDim.x, length), blockIdx.x);
  const int tiles = (length + tile - 1) / tile;
  step carry = {1, 0};
  for (int visited = 0; visited < tiles; ++visited) {
    const auto start = static_cast<size_t>(sizeof...(direction) == 0 ? visited : tiles - 1 - visited) * tile;
    step own[items];
    const int loaded = kerf::load(in.subspan(start), own, kerf::fill(step{}));
    carry = scan.inclusive(own, kerf::op(then{}), kerf::init(carry), kerf::length(loaded), direction...);
    float results[items];
    for (int i = 0; i < items; ++i) results[i] = own[i].b;
    kerf::store(results, out.subspan(start));
  }
}

// The largest difference from a serial loop in double.
double largest_error(const step* steps, const float* states, size_t rows, size_t length, bool backward) {
  double largest = 0;
  for (size_t row = 0; row < rows; ++row) {
    double state = 0;
    for (size_t visited = 0; visited < length; ++visited) {
      const size_t i = (row * length) + (backward ? length - 1 - visited : visited);
      state = (steps[i].a * state) + steps[i].b;
      const double error = std::fabs(state - states[i]);
      largest = std::isnan(error) ? INFINITY : std::fmax(largest, error);
    }
  }
  return largest;
}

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

template <class... Direction>
void run(const managed_vector<step>& steps, unsigned rows, Direction... direction) {
  constexpr bool backward = sizeof...(direction) != 0;
  const size_t length = steps.size() / rows;
  managed_vector<float> states(steps.size(), NAN);
  require(kerf::launch(recur<Direction...>, rows, threads, kerf::layout(), nullptr, steps.data(), states.data(),
                       static_cast<int>(length), direction...));
  require(cudaDeviceSynchronize());
  const double error = largest_error(steps.data(), states.data(), rows, length, backward);
  require(error < 1e-4, "the states differ from a serial loop's");
  std::printf("%s, %u rows of %zu steps: within %.1e of a serial loop\n", backward ? "backward" : "forward", rows,
              length, error);
}

}  // namespace

int main() {
  constexpr unsigned rows = 3;
  std::mt19937 engine(5);
  std::uniform_real_distribution<float> decay(0.9F, 1);
  std::uniform_real_distribution<float> input(-1, 1);
  managed_vector<step> steps(size_t{rows} * 5003);
  for (step& each : steps) each = {decay(engine), input(engine)};
  run(steps, rows);
  run(steps, rows, kerf::reverse);
  return EXIT_SUCCESS;
}
