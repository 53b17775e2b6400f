// load and store move exactly a tile's items, at any address, length and number of items a thread.
#include <cuda_bf16.h>

#include <algorithm>
#include <cuda/std/array>
#include <kerf/device/launch.cuh>
#include <kerf/tile/load_store.cuh>
#include <numeric>

#include "support/support.cuh"

namespace {

using cuda::std::span;
using bytes = std::vector<unsigned char>;

template <class Word, int Count>
struct record {
  Word words[Count];
};

// Two whole warps and a partial one.
constexpr size_t threads = 71;

struct transfer {
  span<unsigned char> in;  // each of these two ends where its range does, so an access past the end is seen
  span<unsigned char> out;
  size_t in_offset;  // where the range starts, in bytes
  size_t out_offset;
  unsigned char* own;  // the threads' items, before and after
  int* counts;
  bool in_shared;
};

__host__ __device__ auto plan(const transfer& job) {
  return kerf::layout(kerf::array<unsigned char, 16>(job.in_shared ? job.in.size() : 0),
                      kerf::array<unsigned char, 16>(job.in_shared ? job.out.size() : 0));
}

__device__ void copy_bytes(span<unsigned char> from, span<unsigned char> to) {
  __syncthreads();
  for (size_t i = threadIdx.x; i < from.size(); i += blockDim.x) to[i] = from[i];
  __syncthreads();
}

template <class T>
__device__ span<T> range_in(span<unsigned char> buffer, size_t offset) {
  return {reinterpret_cast<T*>(buffer.data() + offset), (buffer.size() - offset) / sizeof(T)};
}

template <bool Aligned, class T>
__device__ auto aligned_if(span<T> range) {
  if constexpr (Aligned) {
    return kerf::aligned(range);
  } else {
    return range;
  }
}

template <class T, int Count, bool Aligned>
__global__ void __launch_bounds__(threads) load_and_store(transfer job) {
  const auto [shared_in, shared_out] = plan(job).carve();
  if (job.in_shared) {
    copy_bytes(job.in, shared_in);
    copy_bytes(job.out, shared_out);
  }
  T items[Count];
  memcpy(items, job.own + (threadIdx.x * sizeof items), sizeof items);
  job.counts[threadIdx.x] =
      kerf::load(aligned_if<Aligned>(range_in<const T>(job.in_shared ? shared_in : job.in, job.in_offset)), items);
  memcpy(job.own + (threadIdx.x * sizeof items), items, sizeof items);
  kerf::store(items, aligned_if<Aligned>(range_in<T>(job.in_shared ? shared_out : job.out, job.out_offset)));
  if (job.in_shared) copy_bytes(shared_out, job.out);
}

struct shape {
  void (*kernel)(transfer);
  size_t item_bytes;
  size_t alignment;
  size_t count;
};

template <class T, int Count, bool Aligned = false>
shape shape_of() {
  return {load_and_store<T, Count, Aligned>, sizeof(T), alignof(T), Count};
}

struct place {
  size_t offset;  // in bytes
  size_t size;    // in items
};

bytes random_bytes(std::mt19937_64& engine, size_t size) {
  bytes values(size + 8);
  for (size_t i = 0; i < size; i += 8) {
    const auto word = engine();
    std::memcpy(&values[i], &word, 8);
  }
  values.resize(size);
  return values;
}

void check_transfer(std::mt19937_64& engine, const shape& of, place from, place to, bool in_shared) {
  INFO(of.count, " items of ", of.item_bytes, " bytes a thread, from ", from.size, " at ", from.offset, " to ", to.size,
       " at ", to.offset, ", shared: ", in_shared);
  const size_t tile = threads * of.count;
  const bytes source = random_bytes(engine, from.offset + (from.size * of.item_bytes));
  bytes target = random_bytes(engine, to.offset + (to.size * of.item_bytes));
  bytes items = random_bytes(engine, tile * of.item_bytes);
  test::device_vector<unsigned char> in(source);
  test::device_vector<unsigned char> out(target);
  test::device_vector<unsigned char> own(items);
  test::device_vector<int> counts(threads);
  const transfer job = {in.span(), out.span(), from.offset, to.offset, own.data(), counts.data(), in_shared};
  test::run(kerf::launch(of.kernel, 1, threads, plan(job), nullptr, job));

  const size_t loaded = std::min(from.size, tile);
  std::copy_n(source.data() + from.offset, loaded * of.item_bytes, items.data());
  std::copy_n(items.data(), std::min(to.size, tile) * of.item_bytes, target.data() + to.offset);
  CHECK(test::first_difference(counts.to_host(), std::vector<int>(threads, static_cast<int>(loaded))) == "");
  CHECK(test::first_difference(own.to_host(), items) == "");
  CHECK(test::first_difference(out.to_host(), target) == "");
}

// At each misalignment: a range that ends with a warp's items, one longer than the tile, and one of any length.
void check_shapes(const std::vector<shape>& shapes) {
  auto engine = test::random_engine(shapes.size());
  for (const shape& of : shapes) {
    const size_t tile = threads * of.count;
    const bool fits_shared = tile * of.item_bytes < 20000;
    for (size_t offset = 0; offset < 16; offset += of.alignment) {
      const size_t other = (offset * 5) % 16;
      check_transfer(engine, of, {offset, 64 * of.count}, {other, 32 * of.count}, false);
      check_transfer(engine, of, {other, tile + 3}, {offset, tile + 3}, fits_shared);
      for (int round = 0; round < test::rounds(1); ++round) {
        const auto anywhere = [&] { return place{offset, test::uniform<size_t>(engine, 0, tile)}; };
        const place from = anywhere();
        check_transfer(engine, of, from, anywhere(), false);
      }
    }
  }
}

// Loads with `length`, and with `fill` if that is asked for. Stores with `length`, and once more in full as floats.
template <class In, class Out, bool Fills>
__global__ void __launch_bounds__(threads)
    convert(span<const In> in, int length, float filler, span<Out> out, span<float> seen, int* count) {
  cuda::std::array<float, 8> items = {-1, -1, -1, -1, -1, -1, -1, -1};
  if constexpr (Fills) {
    count[threadIdx.x] = kerf::load(in, items, kerf::fill(filler), kerf::length(length));
  } else {
    count[threadIdx.x] = kerf::load(in, items, kerf::length(length));
  }
  for (size_t i = 0; i < items.size(); ++i) seen[(threadIdx.x * items.size()) + i] = items[i];
  kerf::store(items, out, kerf::length(length));
}

template <class In, class Out, bool Fills>
void check_conversion(float filler) {
  constexpr int size = 550;
  auto engine = test::random_engine(7);
  for (const int length : {-3, 0, 1, 256, 301, size, size + 10}) {
    const auto offset = test::uniform<size_t>(engine, 0, 3);
    INFO("length ", length, ", offset ", offset, ", filler ", filler);
    const auto present = static_cast<size_t>(std::clamp(length, 0, size));
    std::vector<In> values(offset, static_cast<In>(0.0F));
    std::vector<float> items(threads * 8, filler);
    std::vector<Out> stored(offset + size, static_cast<Out>(200.0F));
    test::device_vector<Out> out(stored);
    for (size_t i = 0; i < size; ++i) {
      const auto value = static_cast<float>(test::uniform(engine, -128, 127));
      values.push_back(static_cast<In>(value));
      if (i >= present) continue;
      items[i] = value;
      stored[offset + i] = static_cast<Out>(value);
    }
    const test::device_vector<In> in(values);
    test::device_vector<float> seen(items.size());
    test::device_vector<int> counts(threads);
    test::run(kerf::launch(convert<In, Out, Fills>, 1, threads, kerf::layout(), nullptr, in.span().subspan(offset),
                           length, filler, out.span().subspan(offset), seen, counts.data()));
    CHECK(test::first_difference(counts.to_host(), std::vector<int>(threads, static_cast<int>(present))) == "");
    CHECK(test::first_difference(seen.to_host(), items) == "");
    CHECK(test::first_difference(out.to_host(), stored) == "");
  }
}

template <class In, int Count>
__global__ void __launch_bounds__(threads) widen(span<const In> in, int* seen) {
  int items[Count];
  kerf::load(in, items, kerf::fill(0));
  memcpy(seen + (threadIdx.x * Count), items, sizeof items);
}

// The range ends with its allocation, so that a read past it is seen.
template <class In, int Count>
void check_widening() {
  auto engine = test::random_engine(Count);
  for (size_t offset = 0; offset < 16 / sizeof(In); ++offset) {
    for (const size_t size : {size_t{Count}, threads * Count, test::uniform<size_t>(engine, 1, threads * Count)}) {
      INFO(Count, " items a thread, from ", size, " at ", offset);
      std::vector<In> values(offset + size);
      for (In& value : values) value = static_cast<In>(engine());
      std::vector<int> items(threads * Count, 0);
      std::copy_n(values.data() + offset, size, items.data());
      const test::device_vector<In> in(values);
      test::device_vector<int> seen(items.size());
      test::run(
          kerf::launch(widen<In, Count>, 1, threads, kerf::layout(), nullptr, in.span().subspan(offset), seen.data()));
      CHECK(test::first_difference(seen.to_host(), items) == "");
    }
  }
}

// Each block doubles one row from column 8 on, as floats. `length` cuts the last row inside a vector.
__global__ void __launch_bounds__(threads) double_rows(kerf::image_view<__nv_bfloat16> pixels, int length) {
  const auto rest = kerf::aligned(kerf::aligned(pixels)[blockIdx.x]).subspan(8);  // a temporary row is a view too
  static_assert(std::is_convertible_v<decltype(rest.subspan(0)), span<__nv_bfloat16>>);
  static_assert(std::is_same_v<decltype(rest.subspan<0, 8>()), span<__nv_bfloat16, 8>>);
  float items[16];
  kerf::load(rest, items, kerf::fill(0));
  for (float& item : items) item *= 2;
  blockIdx.x + 1 < gridDim.x ? kerf::store(items, rest) : kerf::store(items, rest, kerf::length(length));
}

__global__ void clear_rows(kerf::image_view<__nv_bfloat16> pixels) {
  const float zeros[8] = {};
  kerf::store(zeros, kerf::aligned(pixels)[blockIdx.x]);
}

}  // namespace

TEST_CASE("an aligned range moves in the same way, also where it ends within a thread's items") {
  auto engine = test::random_engine(2);
  for (const shape& of : {shape_of<unsigned char, 3, true>(), shape_of<short, 24, true>(),
                          shape_of<unsigned, 6, true>(), shape_of<record<unsigned, 3>, 4, true>()}) {
    const size_t step = 16 / std::gcd<size_t>(16, of.item_bytes);
    const size_t most = (threads * of.count / step) + 2;
    const auto anywhere = [&] { return place{16, step * test::uniform<size_t>(engine, 0, most)}; };
    check_transfer(engine, of, {0, 0}, {0, step * most}, false);
    check_transfer(engine, of, {0, step * most}, {0, step}, true);
    for (int round = 0; round < test::rounds(4); ++round) {
      const place from = anywhere();
      check_transfer(engine, of, from, anywhere(), false);
    }
  }
}

TEST_CASE("the rows of an aligned image and their parts are aligned ranges") {
  constexpr size_t rows = 3;
  constexpr size_t cols = 1000;
  constexpr size_t pitch = 1008;
  constexpr int length = 13;
  auto engine = test::random_engine(3);
  std::vector<__nv_bfloat16> values;
  std::vector<__nv_bfloat16> doubled;
  for (size_t i = 0; i < rows * pitch; ++i) {
    const auto value = static_cast<float>(test::uniform(engine, 1, 100));
    const bool changes = i % pitch >= 8 && i % pitch < (i / pitch + 1 < rows ? cols : 8 + length);
    values.emplace_back(value);
    doubled.emplace_back(changes ? 2 * value : value);
  }
  test::device_vector<__nv_bfloat16> pixels(values);
  test::run(kerf::launch(double_rows, rows, threads, kerf::layout(), nullptr,
                         kerf::image(pixels.data(), rows, cols, pitch), length));
  CHECK(test::first_difference(pixels.to_host(), doubled) == "");
}

TEST_CASE("an aligned image may have rows of no items") {
  test::device_vector<__nv_bfloat16> pixels(16);
  const auto before = pixels.to_host();
  test::run(kerf::launch(clear_rows, 3, threads, kerf::layout(), nullptr, kerf::image(pixels.data(), 3, 0)));
  CHECK(test::first_difference(pixels.to_host(), before) == "");
}

TEST_CASE("is_aligned looks at the address, the length and the strides") {
  alignas(16) float values[32] = {};
  CHECK(kerf::is_aligned(values));
  CHECK(kerf::is_aligned(span(values).first(0)));
  CHECK_FALSE(kerf::is_aligned(span(values).first(5)));
  CHECK_FALSE(kerf::is_aligned(span(values).subspan(1, 4)));
  CHECK(kerf::is_aligned(kerf::image(values, 2, 4, 12)));
  CHECK(kerf::is_aligned(kerf::image(values, 1, 4, 5)));
  CHECK(kerf::is_aligned(kerf::image(values, 2, 0)));
  CHECK(kerf::is_aligned<void*>(static_cast<void*>(values + 2)));
  CHECK_FALSE(kerf::is_aligned(kerf::image(values, 2, 4, 5)));
  CHECK_FALSE(kerf::is_aligned(kerf::image(values, 2, 3, 4)));
  CHECK_FALSE(kerf::is_aligned(kerf::image(values, 2, 4, 8, 2)));
}

TEST_CASE("bytes and shorts move at every misalignment") {
  check_shapes({shape_of<unsigned char, 3>(), shape_of<unsigned char, 4>(), shape_of<unsigned char, 24>(),
                shape_of<unsigned char, 32>(), shape_of<short, 6>(), shape_of<short, 8>(), shape_of<short, 64>()});
}

TEST_CASE("words move at every misalignment, with odd, even and large counts") {
  check_shapes({shape_of<unsigned, 1>(), shape_of<unsigned, 2>(), shape_of<unsigned, 4>(), shape_of<unsigned, 7>(),
                shape_of<unsigned, 11>(), shape_of<unsigned, 16>(), shape_of<unsigned, 48>(), shape_of<unsigned, 33>(),
                shape_of<long long, 5>(), shape_of<long long, 16>(), shape_of<uint4, 3>(), shape_of<uint4, 33>()});
}

TEST_CASE("structs of odd sizes move at every misalignment") {
  check_shapes({shape_of<record<unsigned char, 3>, 4>(), shape_of<record<short, 3>, 3>(),
                shape_of<record<unsigned, 3>, 4>(), shape_of<record<unsigned, 5>, 2>()});
}

TEST_CASE("every length loads and stores") {
  auto engine = test::random_engine(1);
  for (size_t size = 0; size <= (threads * 2) + 1; ++size) {
    check_transfer(engine, shape_of<unsigned, 2>(), {size % 3 * 4, size}, {size % 4 * 4, size}, size % 5 == 1);
  }
}

TEST_CASE("items convert, and those past the length are left alone") {
  check_conversion<signed char, double, false>(-1);
}

TEST_CASE("narrow items widen from every misalignment") {
  check_widening<unsigned char, 16>();
  check_widening<unsigned char, 24>();
  check_widening<short, 10>();
  check_widening<short, 16>();
}

TEST_CASE("fill sets the items past the end, also to a negative zero") {
  for (const float filler : {0.0F, -0.0F, 2.5F}) {
    check_conversion<__nv_bfloat16, __nv_bfloat16, true>(filler);
    check_conversion<float, short, true>(filler);
  }
}
