// The device-wide scan beside a copy of the same bytes and cub::DeviceScan. device_scan_torch.py times torch.cumsum
// on the same rows.
#include <cuda_fp16.h>

#include <cub/device/device_scan.cuh>
#include <string>
#include <vector>

#include "support/known_sums.cuh"
#include "support/report.cuh"
#include "support/timing.cuh"

namespace {

using cuda::std::span;

constexpr size_t gibibyte = size_t{1} << 30;

template <class T>
struct difference {
  __device__ T operator()(size_t i) const { return bench::sum_between<T>(i, i + 1); }
};

struct shape {
  size_t rows;
  size_t cols;
  size_t misalignment = 0;  // in items
  bool cached = false;      // whether every call gets the same input

  [[nodiscard]] __host__ __device__ size_t size() const { return rows * cols; }
};

/// The largest of `measure(i)`, which is not negative, for i below `size`.
template <class Measure>
__global__ void find_largest(size_t size, Measure measure, unsigned long long* largest) {
  double own = 0;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < size; i += size_t{gridDim.x} * blockDim.x) {
    const double measured = measure(i);
    own = measured <= own ? own : fmin(measured, 1e300);  // NaN counts as huge
  }
  if (own > 0) atomicMax(largest, static_cast<unsigned long long>(__double_as_longlong(own)));
}

template <class Measure>
double largest(size_t size, Measure measure) {
  const bench::buffer<double> result(std::vector<double>{0});
  bench::check(kerf::launch(find_largest<Measure>, 1024, 256, kerf::layout(), nullptr, size, measure,
                            reinterpret_cast<unsigned long long*>(result.data())));
  return result.to_host()[0];
}

template <class T>
struct is_wrong {
  const T* out;
  size_t first;
  size_t cols;

  __device__ double operator()(size_t i) const {
    return out[first + i] == bench::sum_between<T>(first + (i / cols * cols), first + i + 1) ? 0 : 1;
  }
};

template <class T>
struct distance {
  const float* got;
  const T* expected;

  __device__ double operator()(size_t i) const { return fabs(static_cast<double>(got[i]) - expected[i]); }
};

template <class T>
void cub_scan(span<char> temporary, const T* in, T* out, size_t size) {
  size_t bytes = temporary.size();
  bench::check(cub::DeviceScan::InclusiveSum(temporary.data(), bytes, in, out, static_cast<int>(size)));
}

template <class T>
class comparison {
 public:
  explicit comparison(bench::report& report) : report_(&report) { bench::fill(in_.span(), difference<T>{}); }

  /// Times the plain call, a copy, and for a single row CUB and the call with a workspace.
  void add(const std::string& name, const shape& work) {
    if (!report_->wants(name)) return;
    const auto scan = [&](auto... options) {
      return checked_us(work, [&](const T* in, T* out) {
        bench::check(kerf::device::inclusive_scan_rows(kerf::image(in, work.rows, work.cols),
                                                       kerf::image(out, work.rows, work.cols), options...));
      });
    };
    const double copy = rotating_us(work, [&](const T* in, T* out) {
      bench::check(cudaMemcpyAsync(out, in, work.size() * sizeof(T), cudaMemcpyDeviceToDevice));
    });
    const double plain = scan();
    std::vector<bench::report::figure> figures = {
        {"kerf_us", plain}, {"copy_us", copy}, {"percent_of_copy", 100 * copy / plain}};
    if (work.rows == 1) {
      const double cub =
          checked_us(work, [&](const T* in, T* out) { cub_scan(temporary_.span(), in, out, work.cols); });
      figures.insert(
          figures.end(),
          {{"cub_us", cub}, {"times_cub", cub / plain}, {"workspace_us", scan(kerf::workspace(temporary_))}});
    }
    report_->add(name, figures);
  }

 private:
  /// Each call gets the next stretch of the buffers, so that none finds its input in L2.
  template <class Call>
  double rotating_us(const shape& work, Call call) {
    const size_t stretch = kerf::detail::round_up<size_t>(work.size(), 256);
    out_.poison();
    size_t next = 0;
    const auto rotate = [&] {
      if (work.cached || next + stretch > gibibyte / sizeof(T)) next = 0;
      last_ = next + work.misalignment;
      next += stretch;
      call(in_.data() + last_, out_.data() + last_);
    };
    return bench::median_us(rotate, work.size() <= 1 << 24 ? 201 : 15);
  }

  template <class Call>
  double checked_us(const shape& work, Call call) {
    const double time = rotating_us(work, call);
    bench::check(largest(work.size(), is_wrong<T>{out_.data(), last_, work.cols}) == 0, "a scan is wrong");
    return time;
  }

  bench::report* report_;
  bench::buffer<T> in_{(gibibyte / sizeof(T)) + 1};
  bench::buffer<T> out_{in_.size()};
  bench::buffer<char> temporary_{size_t{16} << 20};
  size_t last_ = 0;
};

template <class T>
void compare_whole(bench::report& report, const std::string& type) {
  comparison<T> compared(report);
  compared.add("1 GiB " + type, {1, gibibyte / sizeof(T)});
  compared.add("1 GiB " + type + ", misaligned", {1, gibibyte / sizeof(T), 1});
}

template <class T>
void compare_sizes(bench::report& report, const std::string& type) {
  comparison<T> compared(report);
  for (int exponent = 10; exponent <= 26; exponent += 2) {
    compared.add("2^" + std::to_string(exponent) + " " + type, {1, size_t{1} << exponent});
  }
  for (int exponent = 18; exponent <= 22; exponent += 2) {
    compared.add("2^" + std::to_string(exponent) + " " + type + ", in L2", {1, size_t{1} << exponent, 0, true});
  }
}

void compare_rows(bench::report& report) {
  comparison<float> compared(report);
  const shape shapes[] = {{1'048'576, 128}, {131'072, 1000}, {1024, 128'256}, {32, 128'256},  {8, 16'777'216},
                          {8'388'608, 16},  {44'739'242, 3}, {131'072, 1025}, {16'384, 8200}, {2048, 50'257}};
  for (const shape& rows : shapes) {
    compared.add("rows " + std::to_string(rows.rows) + " x " + std::to_string(rows.cols) + " f32", rows);
  }
}

template <class T>
struct uniform_from {
  float lowest;

  __device__ T operator()(size_t i) const { return bench::random_unit(i) + lowest; }
};

struct magnitude {
  const double* values;

  __device__ double operator()(size_t i) const { return fabs(values[i]); }
};

/// The largest error against a scan in double, in units of 2^-24 of the largest sum, and how many reruns differ.
void compare_errors(bench::report& report, const std::string& name, float lowest) {
  if (!report.wants(name)) return;
  constexpr size_t size = gibibyte / sizeof(float);
  const bench::buffer<char> temporary(size_t{16} << 20);
  const bench::buffer<float> in(size);
  const bench::buffer<float> first(size);
  const bench::buffer<float> again(size);
  const bench::buffer<double> exact(size);
  bench::fill(in.span(), uniform_from<float>{lowest});
  bench::fill(exact.span(), uniform_from<double>{lowest});
  cub_scan(temporary.span(), exact.data(), exact.data(), size);
  const double unit = largest(size, magnitude{exact.data()}) * 0x1p-24;

  std::vector<bench::report::figure> figures;
  const auto measure = [&](const std::string& who, auto scan) {
    scan(first.data());
    figures.push_back({who + "_error", largest(size, distance<double>{first.data(), exact.data()}) / unit});
    double differing = 0;
    for (int rerun = 0; rerun < 10; ++rerun) {
      scan(again.data());
      differing += largest(size, distance<float>{again.data(), first.data()}) > 0 ? 1 : 0;
    }
    figures.push_back({who + "_reruns_of_10_differ", differing});
  };
  measure("kerf", [&](float* out) { bench::check(kerf::device::inclusive_scan(in, span(out, size))); });
  measure("cub", [&](float* out) { cub_scan(temporary.span(), in.data(), out, size); });
  report.add(name, figures);
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  compare_whole<unsigned>(report, "u32");
  compare_whole<float>(report, "f32");
  compare_whole<unsigned long long>(report, "u64");
  compare_whole<double>(report, "f64");
  compare_whole<unsigned char>(report, "u8");
  compare_whole<__half>(report, "half");
  compare_sizes<unsigned>(report, "u32");
  compare_sizes<float>(report, "f32");
  compare_rows(report);
  compare_errors(report, "error, 2^28 f32 in [0, 1)", 0);
  compare_errors(report, "error, 2^28 f32 in [-0.5, 0.5)", -0.5F);
  report.finish();
}
