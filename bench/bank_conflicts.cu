// One warp reads the columns of padded matrices, and swizzled ones with ldmatrix, each beside a plain matrix.
//
// With `--once yes` each kernel is launched once, so that Nsight Compute can count its bank conflicts:
//   ncu --clock-control none --metrics l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum bank_conflicts.bench --once
//   yes
#include <cstdint>
#include <cstring>

#include "support/report.cuh"
#include "support/timing.cuh"

namespace {

constexpr unsigned rows = 32;  // one for each lane
constexpr unsigned row_bytes = 128;
constexpr unsigned reads = 4096;

template <class T>
constexpr unsigned cols_of = row_bytes / sizeof(T);

template <class T>
__host__ __device__ auto padded_plan() {
  return kerf::padded<T>(rows, cols_of<T>);
}
template <class T>
__host__ __device__ auto unpadded_plan() {
  return kerf::matrix<T>(rows, cols_of<T>);
}
template <int Bytes>
__host__ __device__ auto swizzled_plan() {
  return kerf::swizzled<std::uint16_t, Bytes>(rows, Bytes / 2);
}
template <int Bytes>
__host__ __device__ auto unswizzled_plan() {
  return kerf::matrix<std::uint16_t, 16>(rows, Bytes / 2);
}

/// Adds an item to a checksum that depends on the order of the items.
__host__ __device__ unsigned mix(unsigned sum, unsigned item) { return (3 * sum) + item; }
__host__ __device__ unsigned mix(unsigned sum, uint2 item) { return mix(sum, mix(item.x, item.y)); }
__host__ __device__ unsigned mix(unsigned sum, uint4 item) {
  return mix(sum, mix(mix(item.x, item.y), mix(item.z, item.w)));
}

struct arguments {
  const void* items;  // rows with no padding
  unsigned mask;      // all ones; the compiler cannot see that, and so cannot merge reads
  unsigned* sums;     // one for each lane
};

/// Neighbouring lanes write neighbouring items, so this adds no conflict to the count.
template <class Matrix>
__device__ void fill(Matrix matrix, const void* items) {
  const auto cols = static_cast<unsigned>(matrix.extent(1));
  for (unsigned i = threadIdx.x; i < rows * cols; i += rows) {
    matrix(i / cols, i % cols) = static_cast<const typename Matrix::value_type*>(items)[i];
  }
  __syncwarp();
}

template <class T>
__device__ void read_columns(kerf::image_view<T> matrix, arguments given) {
  fill(matrix, given.items);
  unsigned sum = 0;
#pragma unroll 8
  for (unsigned i = 0; i < reads; ++i) sum = mix(sum, matrix(threadIdx.x, (i & given.mask) % cols_of<T>));
  given.sums[threadIdx.x] = sum;
}

template <class Matrix>
__device__ void read_with_ldmatrix(Matrix matrix, arguments given) {
  fill(matrix, given.items);
  unsigned sum = 0;
#pragma unroll 8
  for (unsigned i = 0; i < reads; ++i) {
    const void* row = &matrix(threadIdx.x, (i & given.mask) * 8 % static_cast<unsigned>(matrix.extent(1)));
    uint4 fragments;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragments.x), "=r"(fragments.y), "=r"(fragments.z), "=r"(fragments.w)
                 : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row)))
                 : "memory");
    sum = mix(sum, fragments);
  }
  given.sums[threadIdx.x] = sum;
}

template <class T>
__global__ void padded_columns(arguments given) {
  read_columns(padded_plan<T>().carve(), given);
}
template <class T>
__global__ void unpadded_columns(arguments given) {
  read_columns(unpadded_plan<T>().carve(), given);
}
template <int Bytes>
__global__ void swizzled_ldmatrix(arguments given) {
  read_with_ldmatrix(swizzled_plan<Bytes>().carve(), given);
}
template <int Bytes>
__global__ void unswizzled_ldmatrix(arguments given) {
  read_with_ldmatrix(unswizzled_plan<Bytes>().carve(), given);
}

class runner {
 public:
  explicit runner(bench::report& report) : report_(report) {}

  template <class T>
  void columns() {
    const std::string name = "columns of " + std::to_string(sizeof(T)) + "-byte items";
    if (!report_.wants(name)) return;
    const auto read = [&](unsigned lane, unsigned i) {
      return at<T>((lane * row_bytes) + (i * sizeof(T) % row_bytes));
    };
    report_.add(name, {{"padded_us", time(padded_columns<T>, padded_plan<T>(), read, name)},
                       {"plain_us", time(unpadded_columns<T>, unpadded_plan<T>(), read, name)}});
  }

  template <int Bytes>
  void ldmatrix() {
    const std::string name = "ldmatrix on rows of " + std::to_string(Bytes) + " bytes";
    if (!report_.wants(name)) return;
    // Of each eight rows, four neighbouring lanes get the four words of one.
    const auto read = [&](unsigned lane, unsigned i) {
      const auto word = [&](unsigned top) {
        return at<unsigned>(((top + (lane / 4)) * Bytes) + (i * 16 % Bytes) + (lane % 4 * 4));
      };
      return uint4{word(0), word(8), word(16), word(24)};
    };
    report_.add(name, {{"swizzled_us", time(swizzled_ldmatrix<Bytes>, swizzled_plan<Bytes>(), read, name)},
                       {"plain_us", time(unswizzled_ldmatrix<Bytes>, unswizzled_plan<Bytes>(), read, name)}});
  }

 private:
  static std::vector<unsigned char> random_bytes() {
    std::vector<unsigned char> bytes(rows * row_bytes);
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<unsigned char>(bench::random_bits(i));
    return bytes;
  }

  template <class T>
  T at(size_t offset) const {
    T item;
    std::memcpy(&item, &bytes_[offset], sizeof(T));
    return item;
  }

  /// `read(lane, i)` is what that lane's read number i must give.
  template <class Layout, class Read>
  double time(void (*kernel)(arguments), const Layout& layout, Read read, const std::string& name) const {
    sums_.poison();
    const auto launch = [&] {
      bench::check(kerf::launch(kernel, 1, rows, layout, nullptr, arguments{items_.data(), ~0U, sums_.data()}));
    };
    const double us = report_.flag("--once").empty() ? bench::median_us(launch) : bench::once_us(launch);
    std::vector<unsigned> expected(rows);
    for (unsigned lane = 0; lane < rows; ++lane) {
      for (unsigned i = 0; i < reads; ++i) expected[lane] = mix(expected[lane], read(lane, i));
    }
    bench::check(sums_.to_host() == expected, name + " gave a wrong result");
    return us;
  }

  bench::report& report_;
  std::vector<unsigned char> bytes_ = random_bytes();
  bench::buffer<unsigned char> items_{bytes_};
  bench::buffer<unsigned> sums_{rows};
};

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv, {"--once"});
  runner run(report);
  run.columns<std::uint8_t>();
  run.columns<std::uint16_t>();
  run.columns<std::uint32_t>();
  run.columns<uint2>();
  run.columns<uint4>();
  run.ldmatrix<32>();
  run.ldmatrix<64>();
  run.ldmatrix<128>();
  report.finish();
}
