// One warp reads the columns of padded matrices, and swizzled ones with ldmatrix, each beside a plain matrix.
//
// With `--once 1` each kernel is launched once, so that Nsight Compute can count its bank conflicts.
// docs/performance/kernels.md has the command.
#include <cstdint>
#include <cstring>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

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

/// The item at a byte offset of the input, whose bytes are random.
template <class T>
T input_at(size_t offset) {
  unsigned char bytes[sizeof(T)];
  for (size_t i = 0; i < sizeof(T); ++i) bytes[i] = static_cast<unsigned char>(bench::random_below{256}(offset + i));
  T item;
  std::memcpy(&item, bytes, sizeof(T));
  return item;
}

/// `read(lane, i)` is what that lane's read number i must give.
template <class Layout, class Read>
double checked_us(void (*kernel)(arguments), const Layout& layout, Read read) {
  const auto items = bench::take<unsigned char>(rows * row_bytes);
  const auto sums = bench::take<unsigned>(rows);
  bench::fill(items, bench::random_below{256});
  const double us = bench::time_us(
      [&] { return kerf::launch(kernel, 1, rows, layout, nullptr, arguments{items.data(), ~0U, sums.data()}); });
  std::vector<unsigned> expected(rows);
  for (unsigned lane = 0; lane < rows; ++lane) {
    for (unsigned i = 0; i < reads; ++i) expected[lane] = mix(expected[lane], read(lane, i));
  }
  bench::check(bench::to_host(sums) == expected, "a warp read the wrong items");
  return us;
}

template <class T>
void add_columns() {
  bench::row("columns of " + std::to_string(sizeof(T)) + "-byte items, `padded`", [] {
    const auto read = [](unsigned lane, unsigned i) {
      return input_at<T>((lane * row_bytes) + (i * sizeof(T) % row_bytes));
    };
    bench::ours(checked_us(padded_columns<T>, padded_plan<T>(), read));
    bench::peer("Plain matrix", checked_us(unpadded_columns<T>, unpadded_plan<T>(), read));
  });
}

template <int Bytes>
void add_ldmatrix() {
  bench::row("`ldmatrix` on rows of " + std::to_string(Bytes) + " bytes, `swizzled`", [] {
    // Of each eight rows, four neighbouring lanes get the four words of one.
    const auto read = [](unsigned lane, unsigned i) {
      const auto word = [&](unsigned top) {
        return input_at<unsigned>(((top + (lane / 4)) * Bytes) + (i * 16 % Bytes) + (lane % 4 * 4));
      };
      return uint4{word(0), word(8), word(16), word(24)};
    };
    bench::ours(checked_us(swizzled_ldmatrix<Bytes>, swizzled_plan<Bytes>(), read));
    bench::peer("Plain matrix", checked_us(unswizzled_ldmatrix<Bytes>, unswizzled_plan<Bytes>(), read));
  });
}

const bench::table conflicts("bank conflicts", [] {
  add_columns<std::uint8_t>();
  add_columns<std::uint16_t>();
  add_columns<std::uint32_t>();
  add_columns<uint2>();
  add_columns<uint4>();
  add_ldmatrix<32>();
  add_ldmatrix<64>();
  add_ldmatrix<128>();
});

}  // namespace
