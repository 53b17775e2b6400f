// The kernel of examples/linear_recurrence.cu, beside the same kernel written with CUB and by hand.
#include <cub/block/block_scan.cuh>

#include "support/report.cuh"
#include "support/timing.cuh"

#define main run_example                     // NOLINT(readability-identifier-naming)
#include "../examples/linear_recurrence.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

// NOLINTBEGIN(readability-non-const-parameter): the linter misses writes whose index depends on a template parameter
struct running_prefix {
  step carry;
  __device__ step operator()(step of_tile) {
    const step before = carry;
    carry = then{}(carry, of_tile);
    return before;
  }
};

// CUB has no reverse and no partial tile, so this mirrors the indices and pads with the identity.
template <bool Backward, int Threads, int Items, cub::BlockScanAlgorithm Algorithm>
__global__ __launch_bounds__(Threads) void recur_with_cub(const step* steps, float* states, int length) {
  using block_scan = cub::BlockScan<step, Threads, Algorithm>;
  __shared__ typename block_scan::TempStorage storage[2];
  steps += size_t{blockIdx.x} * static_cast<size_t>(length);
  states += size_t{blockIdx.x} * static_cast<size_t>(length);
  const auto place = [&](int visited) { return Backward ? length - 1 - visited : visited; };
  running_prefix prefix = {{1, 0}};
  for (int start = 0; start < length; start += Threads * Items) {
    const int first = start + (static_cast<int>(threadIdx.x) * Items);
    step own[Items];
    for (int i = 0; i < Items; ++i) own[i] = first + i < length ? steps[place(first + i)] : step{1, 0};
    block_scan(storage[(start / (Threads * Items)) % 2]).InclusiveScan(own, own, then{}, prefix);
    for (int i = 0; i < Items && first + i < length; ++i) states[place(first + i)] = own[i].b;
  }
}

__device__ step shuffle_up(step x, unsigned distance) {
  const step earlier = {__shfl_up_sync(~0U, x.a, distance), __shfl_up_sync(~0U, x.b, distance)};
  return threadIdx.x % 32 >= distance ? earlier : step{1, 0};
}

template <bool Backward, int Threads, int Items>
__global__ __launch_bounds__(Threads) void recur_by_hand(const step* steps, float* states, int length) {
  __shared__ step warp_totals[2][Threads / 32];
  steps += size_t{blockIdx.x} * static_cast<size_t>(length);
  states += size_t{blockIdx.x} * static_cast<size_t>(length);
  const auto place = [&](int visited) { return Backward ? length - 1 - visited : visited; };
  step carry = {1, 0};
  for (int start = 0; start < length; start += Threads * Items) {
    const int first = start + (static_cast<int>(threadIdx.x) * Items);
    step own[Items];
    for (int i = 0; i < Items; ++i) own[i] = first + i < length ? steps[place(first + i)] : step{1, 0};
    for (int i = 1; i < Items; ++i) own[i] = then{}(own[i - 1], own[i]);
    step in_warp = own[Items - 1];
    for (unsigned distance = 1; distance < 32; distance *= 2) in_warp = then{}(shuffle_up(in_warp, distance), in_warp);
    step* totals = warp_totals[(start / (Threads * Items)) % 2];
    if (threadIdx.x % 32 == 31) totals[threadIdx.x / 32] = in_warp;
    __syncthreads();
    step before = carry;
    for (unsigned warp = 0; warp < Threads / 32; ++warp) {
      if (warp == threadIdx.x / 32) before = carry;
      carry = then{}(carry, totals[warp]);
    }
    before = then{}(before, shuffle_up(in_warp, 1));
    for (int i = 0; i < Items && first + i < length; ++i) states[place(first + i)] = then{}(before, own[i]).b;
  }
}
// NOLINTEND(readability-non-const-parameter)

struct random_step {
  __device__ step operator()(size_t i) const {
    return {0.9F + (0.1F * bench::random_unit(i)), (2 * bench::random_unit(~i)) - 1};
  }
};

template <class... Direction>
void measure(bench::report& report, unsigned rows, int length, Direction... direction) {
  constexpr bool backward = sizeof...(direction) != 0;
  const std::string name =
      std::to_string(rows) + " x " + std::to_string(length) + (backward ? " backward" : " forward");
  if (!report.wants(name)) return;
  const bench::buffer<step> steps(size_t{rows} * static_cast<size_t>(length));
  const bench::buffer<float> states(steps.size());
  bench::fill(steps.span(), random_step{});
  const std::vector<step> given = steps.to_host();
  const auto time = [&](auto kernel, unsigned block, auto... more) {
    states.poison();
    const double us =
        bench::median_us([&] { kernel<<<rows, block>>>(steps.data(), states.data(), length, more...); }, 31);
    const double error =
        largest_error(given.data(), states.to_host().data(), rows, static_cast<size_t>(length), backward);
    bench::check(error < 1e-4, name + " gave a wrong result");
    return us;
  };
  const double kerf = time(recur<Direction...>, threads, direction...);
  // The peers take the example's block or 256 threads of 4 items, whichever is faster.
  const double cub = std::min({time(recur_with_cub<backward, threads, items, cub::BLOCK_SCAN_WARP_SCANS>, threads),
                               time(recur_with_cub<backward, 256, 4, cub::BLOCK_SCAN_WARP_SCANS>, 256),
                               time(recur_with_cub<backward, 256, 4, cub::BLOCK_SCAN_RAKING>, 256),
                               time(recur_with_cub<backward, 256, 4, cub::BLOCK_SCAN_RAKING_MEMOIZE>, 256)});
  const double hand =
      std::min(time(recur_by_hand<backward, threads, items>, threads), time(recur_by_hand<backward, 256, 4>, 256));
  report.add(name, {{"kerf_us", kerf}, {"cub_us", cub}, {"hand_us", hand}});
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  measure(report, 4096, 4001);
  measure(report, 4096, 4001, kerf::reverse);
  measure(report, 128, 100'003);
  measure(report, 128, 100'003, kerf::reverse);
  report.finish();
}
