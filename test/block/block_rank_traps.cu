#include <kerf/bins/edge_bins.cuh>
#include <kerf/block/block_rank.cuh>
#include <kerf/device/launch.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

/// A call that is right, until a test changes something.
struct request {
  size_t samples = 50;
  int bins = 40;
  size_t cells = kerf::rank_cells(40, 64);
  size_t slots = 1000;
  size_t offsets = 41;
  size_t offsets_at = 2000;
  int multiple = 1;
  int filler = -1;
  size_t tiles = 125;
};

__global__ void sort_bytes(request given, unsigned char* memory) {
  const kerf::block_rank ranker(kerf::array<unsigned>(given.cells).carve(), given.bins);
  ranker.sort_range(span(memory, given.samples), span(memory + 1000, given.slots),
                    span(reinterpret_cast<short*>(memory + given.offsets_at), given.offsets),
                    kerf::pad_to(given.multiple, given.filler),
                    kerf::tile_bins_to(span(reinterpret_cast<int*>(memory + 2500), given.tiles)));
}

__global__ void sort_in_eight(span<int> memory) {
  kerf::block_rank(kerf::array<unsigned>(kerf::rank_cells(4, 32)).carve(), 4)
      .sort_range(memory.first(5), kerf::even_bins(0, 8, 8), memory.subspan(5, 5), memory.subspan(10));
}

__global__ void sort_into_cells(span<int> memory) {
  const span<unsigned> cells = kerf::array<unsigned>(kerf::rank_cells(4, 32)).carve();
  kerf::block_rank(cells, 4).sort_range(memory.first(5), cells.first(5), memory.subspan(10));
}

__global__ void sort_over_edges(span<int> memory) {
  const span<int> edges = memory.subspan(10, 5);
  kerf::block_rank(kerf::array<unsigned>(kerf::rank_cells(4, 32)).carve(), 4)
      .sort_range(memory.first(5), kerf::edge_bins(edges), memory.subspan(5, 5), edges);
}

template <class Field>
void expect_trap_with(Field request::* field, long long value, const char* message) {
  request given;
  given.*field = static_cast<Field>(value);
  test::device_vector<unsigned char> memory(3000);
  const auto launch = [&] {
    return kerf::launch(sort_bytes, 1, 64, kerf::array<unsigned>(given.cells), nullptr, given, memory.data());
  };
  test::expect_trap(launch, message);
}

}  // namespace

TEST_CASE("too few cells trap") {
  expect_trap_with(&request::cells, kerf::rank_cells(40, 64) - 1, "ranking in 40 bins was given only");
}
TEST_CASE("no bins trap") { expect_trap_with(&request::bins, 0, "1 to 65535 bins, and was given 0"); }
TEST_CASE("a short order traps") { expect_trap_with(&request::slots, 49, "may need 50 slots, and has 49"); }
TEST_CASE("a narrow order traps") { expect_trap_with(&request::samples, 257, "too narrow for 257 samples"); }
TEST_CASE("too few bins of tiles trap") {
  expect_trap_with(&request::tiles, 49, "50 tiles, and tile_bins_to holds 49");
}
TEST_CASE("too few offsets trap") { expect_trap_with(&request::offsets, 40, "need one more offset"); }
TEST_CASE("narrow offsets trap") { expect_trap_with(&request::multiple, 1000, "an order of 40000 is too long"); }
TEST_CASE("a multiple of 0 traps") { expect_trap_with(&request::multiple, 0, "pad_to takes a multiple"); }
TEST_CASE("a filler that does not fit traps") { expect_trap_with(&request::filler, 256, "cannot hold the filler 256"); }

TEST_CASE("a filler of -1 that is stored as an index traps") {
  test::device_vector<unsigned char> memory(3000);
  request given;
  given.multiple = 3;
  const auto launch = [&](size_t samples) {
    given.samples = samples;
    return kerf::launch(sort_bytes, 1, 64, kerf::array<unsigned>(given.cells), nullptr, given, memory.data());
  };
  test::run(launch(255));
  test::expect_trap([&] { return launch(256); }, "the filler -1 equals the index of one of the 256 samples");
}

TEST_CASE("an order that overlaps the cells traps") {
  test::device_vector<int> memory(20);
  const auto launch = [&] {
    return kerf::launch(sort_into_cells, 1, 32, kerf::array<unsigned>(kerf::rank_cells(4, 32)), nullptr, memory.span());
  };
  test::expect_trap(launch, "must lie apart");
}

TEST_CASE("offsets that overlap the order trap") { expect_trap_with(&request::offsets_at, 1048, "must lie apart"); }

TEST_CASE("a binner of other bins traps") {
  test::device_vector<int> memory(20);
  const auto launch = [&] {
    return kerf::launch(sort_in_eight, 1, 32, kerf::array<unsigned>(kerf::rank_cells(4, 32)), nullptr, memory.span());
  };
  test::expect_trap(launch, "the binner has 8 bins, and the block_rank has 4");
}

TEST_CASE("offsets that overwrite the binner's edges trap") {
  test::device_vector<int> memory(std::vector<int>(15, 0));
  const auto cells = kerf::array<unsigned>(kerf::rank_cells(4, 32));
  test::expect_trap([&] { return kerf::launch(sort_over_edges, 1, 32, cells, nullptr, memory); },
                    "the edges must lie apart");
}
