// Misuse of a grid_carry, and of a staged scan.
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/memory/remote.cuh>

#include "emulator/launching.cuh"
#include "support/clusters.cuh"
#include "support/packed_map.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;
using carry_type = kerf::grid_carry<unsigned>;

__host__ __device__ constexpr auto plan() {
  return kerf::layout(kerf::object<kerf::scan_storage<unsigned>>(), kerf::staging<unsigned>(64));
}

struct steps {
  int takes = 1;
  int scans = 1;
  unsigned tiles_in_row = 9;
  int length = 32;
};

__global__ void take_and_scan(steps wanted, carry_type carry) {
  const kerf::block_scan scan(kerf::this_warp(), cuda::std::get<0>(plan().carve()));
  for (int i = 0; i < wanted.takes; ++i) static_cast<void>(carry.take_tile(scan, wanted.tiles_in_row));
  for (int i = 0; i < wanted.scans; ++i) {
    static_cast<void>(scan.reduce(1U, kerf::op(test::compose_packed{}), kerf::init(0U), kerf::length(wanted.length),
                                  kerf::carry(carry)));
  }
}

// The scratch serves two tiles. Had it come from the pool, the trap could fail the launch's own call to free it.
void expect_trap(const char* message, steps wanted, int blocks = 1) {
  test::device_vector<unsigned char> scratch(carry_type::bytes(2));
  const carry_type carry(scratch.data(), scratch.size());
  test::expect_trap([&] { return kerf::launch(take_and_scan, blocks, 32, plan(), nullptr, wanted, carry); }, message);
}

// Without kerf::launch, nothing checks or clears the scratch.
void expect_trap_in_plain_launch(const char* message, carry_type carry) {
  test::expect_trap([&] { return test::launch(take_and_scan, 1, 32, plan().bytes(), steps{}, carry); }, message);
}

__global__ void give_heads_to_one_tile(carry_type carry) {
  const kerf::block_scan scan(cuda::std::get<0>(plan().carve()));
  const bool is_first = carry.take_tile(scan) == 0;
  if (is_first) static_cast<void>(scan.reduce(1U, kerf::heads(true), kerf::carry(carry)));
  if (!is_first) static_cast<void>(scan.reduce(1U, kerf::carry(carry)));
}

enum class slip : unsigned char { none, few_bytes, odd_bytes, global_bytes, on_storage, shared_input, shared_output };

__global__ void scan_staged(span<unsigned> values, slip mistake, carry_type carry) {
  auto [storage, staging] = plan().carve();
  const kerf::block_scan scan(storage);
  auto bytes = staging.subspan(mistake == slip::odd_bytes ? 4 : 0);
  if (mistake == slip::few_bytes) bytes = bytes.first(kerf::staging<unsigned>(32).bytes() - 1);
  if (mistake == slip::global_bytes) bytes = {reinterpret_cast<cuda::std::byte*>(values.data()), bytes.size()};
  if (mistake == slip::on_storage) bytes = {reinterpret_cast<cuda::std::byte*>(&storage), bytes.size()};
  const span<unsigned> shared(reinterpret_cast<unsigned*>(staging.last(4).data()), 1);
  static_cast<void>(carry.take_tile(scan));
  scan.inclusive_range(mistake == slip::shared_input ? shared : values,
                       mistake == slip::shared_output ? shared : values, kerf::staged(bytes), kerf::carry(carry));
}

void expect_staged_trap(const char* message, slip mistake, int threads = 32, size_t size = 1) {
  test::device_vector<unsigned> values(std::vector<unsigned>(4096, 1));
  test::device_vector<unsigned char> scratch(carry_type::bytes(1));
  const carry_type carry(scratch.data(), scratch.size());
  test::expect_trap(
      [&] { return kerf::launch(scan_staged, 1, threads, plan(), nullptr, values.span().first(size), mistake, carry); },
      message);
}

}  // namespace

TEST_CASE("a scan with no tile traps") { expect_trap("needs one take_tile before it", {0, 1}); }

TEST_CASE("a second scan of one tile traps") { expect_trap("needs one take_tile before it", {1, 2}); }

TEST_CASE("taking a tile before the last was scanned traps") { expect_trap("again before tile 0 was scanned", {2, 1}); }

TEST_CASE("rows of no tiles trap") { expect_trap("rows of no tiles", {1, 1, 0}); }

TEST_CASE("an empty tile traps where the operator has no identity") { expect_trap("at least one item", {1, 1, 9, 0}); }

TEST_CASE("more tiles than the scratch serves trap") { expect_trap("drew tile 2, and the scratch serves 2", {}, 3); }

TEST_CASE("a tile without heads traps after one with a head") {
  test::device_vector<unsigned char> scratch(carry_type::bytes(2));
  const carry_type carry(scratch.data(), scratch.size());
  test::expect_trap([&] { return kerf::launch(give_heads_to_one_tile, 2, 32, plan(), nullptr, carry); },
                    "all its tiles must be");
}

TEST_CASE("a carry with no scratch traps") { expect_trap_in_plain_launch("needs kerf::launch", {}); }

TEST_CASE("misaligned scratch traps") {
  test::device_vector<unsigned char> scratch(std::vector<unsigned char>(1008, 0));
  expect_trap_in_plain_launch("aligned to 16 bytes", {scratch.data() + 8, 1000});
}

TEST_CASE("scratch that was not cleared traps") {
  test::device_vector<unsigned char> scratch(1000);
  expect_trap_in_plain_launch("was not cleared", {scratch.data(), scratch.size()});
}

TEST_CASE("a staged scan with a partial warp traps") { expect_staged_trap("has 40 threads", slip::none, 40); }

TEST_CASE("too few staging bytes trap") { expect_staged_trap("bytes of kerf::staging", slip::few_bytes); }

TEST_CASE("misaligned staging bytes trap") { expect_staged_trap("staging in shared memory", slip::odd_bytes); }

TEST_CASE("staging in global memory traps") { expect_staged_trap("staging in shared memory", slip::global_bytes); }

TEST_CASE("staging on the scan's storage traps") { expect_staged_trap("or the storage", slip::on_storage); }

TEST_CASE("a staged scan from shared memory traps") { expect_staged_trap("ranges in global", slip::shared_input); }

TEST_CASE("a staged scan to shared memory traps") { expect_staged_trap("ranges in global", slip::shared_output); }

#ifdef __CUDACC__  // the emulator does not tell constant memory, or another block's shared memory, from global memory
namespace {

__global__ void scan_next_block(span<unsigned> out) {
  const auto [storage, staging] = plan().carve();
  const auto in = kerf::view_as<unsigned>(kerf::remote(staging, blockIdx.x ^ (gridDim.x - 1))).first(out.size());
  test::sync_cluster();
  kerf::block_scan(storage).inclusive_range(in, out, kerf::staged(staging));
  test::sync_cluster();
}

__constant__ unsigned constants[8];

__global__ void scan_constants(span<unsigned> out) {
  const auto [storage, staging] = plan().carve();
  kerf::block_scan(storage).inclusive_range(constants, out, kerf::staged(staging));
}

}  // namespace

TEST_CASE("a staged scan from constant memory traps") {
  test::device_vector<unsigned> out(8);
  test::expect_trap([&] { return kerf::launch(scan_constants, 1, 64, plan(), nullptr, out); }, "ranges in global");
}

TEST_CASE("a staged scan from another block's shared memory traps") {
  test::device_vector<unsigned> out(8);
  const unsigned blocks = test::has_clusters(scan_next_block) ? 2 : 1;
  test::expect_trap([&] { return test::launch_cluster(scan_next_block, blocks, 64, plan(), out.span()); },
                    "ranges in global");
}
#endif

TEST_CASE("a staged scan with a carry traps on more than a tile") {
  expect_staged_trap("takes 1 to 1024 items, and was given 1025", slip::none, 32, 1025);
}

TEST_CASE("a staged scan with a carry traps on no items") { expect_staged_trap("was given 0", slip::none, 32, 0); }
