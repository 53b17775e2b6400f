#include <kerf/core/thread.cuh>
#include <kerf/device/launch.cuh>
#include <string>

#include "support/support.cuh"

namespace {

using cuda::std::span;

/// Writes both ends of `bytes` dynamic bytes, beside `Fixed` static ones.
template <int Fixed>
__global__ void touch_ends(size_t bytes, int* out) {
  __shared__ volatile char fixed[Fixed];
  const auto dynamic = kerf::array<char>(bytes).carve();
  fixed[(bytes - 1) % Fixed] = 1;
  dynamic.front() = 2;
  dynamic.back() = 4;
  __syncthreads();
  *out = fixed[(bytes - 1) % Fixed] + dynamic.front() + dynamic.back();
}

template <int Fixed>
kerf::status launch_with(size_t bytes, test::device_vector<int>& out) {
  return kerf::launch(touch_ends<Fixed>, 1, 1, kerf::array<char>(bytes), nullptr, bytes, out.data());
}

template <int Fixed>
void check_limit() {
  size_t limit = 0;
  test::run(kerf::shared_limit(touch_ends<Fixed>, limit));
  test::device_vector<int> out{0};
  const kerf::status refusal = launch_with<Fixed>(limit + 1, out);
  CHECK(refusal.code() == cudaErrorInvalidValue);
  const std::string message = refusal.message();
  CHECK(message.find("needs " + std::to_string(limit + 1)) != std::string::npos);
  CHECK(message.find("can have " + std::to_string(limit)) != std::string::npos);
  CHECK(out.to_host()[0] == 0);
  test::run(launch_with<Fixed>(limit, out));
  CHECK(out.to_host()[0] == 7);
}

__global__ void add_up(span<const int> a, span<const int> b, span<const int> c, double scale, const int* extra,
                       span<double> out) {
  out[0] = (a.back() + b.back() + c.back() + (extra == nullptr ? 0 : *extra)) * scale;
}

/// A range in the style of thrust::device_vector.
struct wrapped_range {
  struct pointer {
    int* raw;
    [[nodiscard]] int* get() const { return raw; }
  };
  pointer start;
  [[nodiscard]] pointer data() const { return start; }
  [[nodiscard]] static int size() { return 2; }
};

__global__ void write_ranks(int* out) {
  out[(((threadIdx.z * 3) + threadIdx.y) * 5) + threadIdx.x] = (kerf::block_size() * 100) + kerf::thread_rank();
}

}  // namespace

TEST_CASE("16 static bytes and 49,152 dynamic bytes launch") {
  test::device_vector<int> out{0};
  test::run(launch_with<16>(49152, out));
  CHECK(out.to_host()[0] == 7);
}

TEST_CASE("the limit launches, and one byte more is refused with both numbers") {
  check_limit<1>();
  check_limit<4000>();
}

TEST_CASE("an invalid layout is refused") {
  test::device_vector<int> out{0};
  const kerf::status refusal = kerf::launch(touch_ends<16>, 1, 1, kerf::array<char>(-1), nullptr, 1, out.data());
  CHECK_FALSE(refusal.ok());
  CHECK(std::string(refusal.message()).find("negative count") != std::string::npos);
  CHECK(out.to_host()[0] == 0);
}

TEST_CASE("too large a block is refused with its size, and leaves no error behind") {
  const kerf::status refusal = kerf::launch(write_ranks, 1, {64, 32}, kerf::layout(), nullptr, nullptr);
  CHECK_FALSE(refusal.ok());
  CHECK(std::string(refusal.message()).find("64 x 32 x 1 threads") != std::string::npos);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("an empty grid succeeds and runs nothing") {
  test::device_vector<int> out{0};
  test::run(kerf::launch(touch_ends<16>, {4, 0}, 1, kerf::array<char>(8), nullptr, 8, out.data()));
  CHECK(out.to_host()[0] == 0);
}

TEST_CASE("arguments convert as in a call, and any range converts to a span") {
  test::device_vector<int> values{1, 20, 300};
  test::device_vector<double> out(1);
  test::run(kerf::launch(add_up, 1, 1, kerf::layout(), nullptr, values, wrapped_range{{values.data()}},
                         {values.data(), 1}, 2, nullptr, out));
  CHECK(out.to_host()[0] == 642);
}

TEST_CASE("ranks run through x fastest") {
  test::device_vector<int> out(30);
  test::run(kerf::launch(write_ranks, 1, {5, 3, 2}, kerf::layout(), nullptr, out.data()));
  const auto ranks = out.to_host();
  for (size_t i = 0; i < 30; ++i) CHECK(ranks[i] == 3000 + static_cast<int>(i));
}

TEST_CASE("a status keeps its message when it is copied") {
  kerf::status kept;
  CHECK(kept.ok());
  CHECK(kept.code() == cudaSuccess);
  kept = kerf::launch(write_ranks, 1, 1, kerf::array<char>(-1), nullptr, nullptr);
  CHECK(std::string(kept.message()).rfind("kerf: the layout", 0) == 0);
}
