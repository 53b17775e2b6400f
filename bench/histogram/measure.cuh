// Times one histogram beside its ceiling and its peers, and checks every output.
#pragma once

#include <cmath>
#include <functional>
#include <type_traits>

#include "../support/compare.cuh"
#include "../support/report.cuh"

namespace bench {

/// One global atomic for each sample. With one replica of the counts it is a peer; with many, a quick reference.
template <class Image, class Binner, class Weigh, class Count>
__global__ void global_atomics(Image samples, Binner binner, Weigh weigh, Count* counts, size_t bins, bool by_rows,
                               unsigned replicas) {
  const size_t y = blockIdx.y;
  const size_t first = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  Count* own = counts + ((((by_rows ? y : 0) * replicas) + (first % replicas)) * bins);
  for (size_t x = first; x < samples.extent(1); x += size_t{gridDim.x} * blockDim.x) {
    const auto bin = static_cast<size_t>(binner(samples(y, x)));
    using word = std::conditional_t<std::is_same_v<Count, long long>, unsigned long long, Count>;
    if (bin < bins) atomicAdd(reinterpret_cast<word*>(own + bin), static_cast<word>(weigh(x)));
  }
}

struct unweighted {
  __device__ unsigned operator()(size_t /*x*/) const { return 1; }
};

/// As median_us, with more repeats for shorter calls. One that takes over 20 ms is timed once.
inline double patient_us(const std::function<void()>& call) {
  cudaEvent_t events[2] = {};
  for (cudaEvent_t& event : events) check(cudaEventCreate(&event));
  check(cudaEventRecord(events[0]));
  call();
  check(cudaEventRecord(events[1]));
  check(cudaEventSynchronize(events[1]));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, events[0], events[1]));
  for (cudaEvent_t event : events) check(cudaEventDestroy(event));
  if (milliseconds > 20) return 1e3 * milliseconds;
  const double rough = median_us(call, 5);
  return rough > 2000 ? rough : median_us(call, rough > 100 ? 15 : 201);
}

/// `copies` of the same samples lie `step` elements apart, so that calls which take them in turn miss the L2 cache.
template <class Sample>
struct input {
  using image = kerf::image_view<const Sample>;

  image first;
  bool by_rows = false;
  size_t weight_bytes = 0;  // the weights follow the samples in memory
  size_t copies = 1;
  size_t step = 0;
};

/// A way to count `samples` into `counts`.
template <class Sample, class Count>
struct contender {
  std::string name;
  std::function<void(typename input<Sample>::image samples, Count* counts)> call;
};

template <class Sample, class Binner, class Weigh, class Count>
void count_with_atomics(typename input<Sample>::image samples, bool by_rows, Binner binner, Weigh weigh, Count* counts,
                        size_t bins, unsigned replicas) {
  const auto rows = static_cast<unsigned>(samples.extent(0));
  check(cudaMemsetAsync(counts, 0, (by_rows ? rows : 1) * bins * replicas * sizeof(Count)));
  check(kerf::launch(global_atomics<decltype(samples), Binner, Weigh, Count>, dim3(std::max(8192 / rows, 1U), rows),
                     256, kerf::layout(), nullptr, samples, binner, weigh, counts, bins, by_rows, replicas));
}

/// The right counts: in double for float weights, and otherwise exact.
template <class Count, class Sample, class Binner, class Weigh>
auto reference_counts(const input<Sample>& in, Binner binner, Weigh weigh, size_t bins) {
  using exact = std::conditional_t<std::is_floating_point_v<Count>, double, Count>;
  const size_t histograms = in.by_rows ? in.first.extent(0) : 1;
  const auto replicas = static_cast<unsigned>(std::clamp<size_t>((size_t{1} << 22) / (histograms * bins), 1, 256));
  const buffer<exact> replicated(histograms * replicas * bins);
  count_with_atomics<Sample>(in.first, in.by_rows, binner, weigh, replicated.data(), bins, replicas);
  const std::vector<exact> parts = replicated.to_host();
  std::vector<exact> counts(histograms * bins);
  for (size_t part = 0; part < histograms * replicas; ++part) {
    for (size_t bin = 0; bin < bins; ++bin) counts[(part / replicas * bins) + bin] += parts[(part * bins) + bin];
  }
  return counts;
}

/// The sum of the absolute errors, as a share of the sum of the counts.
template <class Count, class Exact>
double error_of(const std::vector<Count>& counts, const std::vector<Exact>& right) {
  double error = 0;
  double total = 0;
  for (size_t i = 0; i < right.size(); ++i) {
    const auto count = static_cast<Exact>(counts[i]);
    error += static_cast<double>(count < right[i] ? right[i] - count : count - right[i]);
    total += static_cast<double>(right[i]);
  }
  return error / total;
}

/// Adds a row. Contenders whose name starts with "kerf" must be right; a peer that is not gets its error shown.
template <class Sample, class Count, class Binner, class Weigh = unweighted>
void measure(report& table, const std::string& name, const input<Sample>& in, Binner binner, size_t bins,
             std::vector<contender<Sample, Count>> contenders, Weigh weigh = {}) {
  size_t turn = 0;
  const auto next = [&] {
    return typename input<Sample>::image(in.first.data_handle() + (turn++ % in.copies * in.step), in.first.mapping());
  };
  const auto right = reference_counts<Count>(in, binner, weigh, bins);
  const buffer<Count> counts(right.size());
  const size_t bytes = (in.first.size() * sizeof(Sample)) + in.weight_bytes;
  const auto blocks = static_cast<unsigned>(2 * device_attribute(cudaDevAttrMultiProcessorCount));
  const double ceiling = patient_us([&] {
    const auto* start = reinterpret_cast<const char*>(next().data_handle());
    start -= reinterpret_cast<uintptr_t>(start) % 256;
    read_only<<<blocks, 1024>>>(reinterpret_cast<const uint4*>(start), bytes / sizeof(uint4),
                                reinterpret_cast<unsigned*>(counts.data()));
  });
  contenders.push_back({"atomics", [&](auto samples, Count* out) {
                          count_with_atomics<Sample>(samples, in.by_rows, binner, weigh, out, bins, 1);
                        }});
  std::vector<report::figure> figures = {{"ceiling_us", ceiling}};
  for (const auto& each : contenders) {
    const bool ours = each.name.rfind("kerf", 0) == 0;
    if (!ours && table.flag("--skip").find(each.name) != std::string::npos) continue;
    counts.poison();
    const double time = patient_us([&] { each.call(next(), counts.data()); });
    const double error = error_of(counts.to_host(), right);
    check(!ours || error <= (std::is_floating_point_v<Count> ? 1e-5 : 0), name + ": " + each.name + " is wrong");
    figures.push_back({each.name + "_us", time});
    if (each.name == "kerf") figures.push_back({"percent", 100 * ceiling / time});
    if (error != 0) figures.push_back({each.name + "_error_ppm", 1e6 * error});
  }
  table.add(name, figures);
}

}  // namespace bench
