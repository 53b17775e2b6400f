// Expert alignment as an inference server calls it: a few tokens, in a replayed graph, with each tile's expert.
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

constexpr unsigned alignment_experts = 256;
constexpr size_t experts_of_token = 8;
constexpr size_t gemm_tile = 64;

struct alignment {
  std::vector<int> order;
  std::vector<int> starts = {0};
  std::vector<int> tile_experts;
};

alignment align_serially(const std::vector<int>& ids) {
  std::vector<std::vector<int>> of_experts(alignment_experts);
  for (size_t i = 0; i < ids.size(); ++i) of_experts[ids[i]].push_back(static_cast<int>(i));
  alignment aligned;
  for (const std::vector<int>& own : of_experts) {
    const size_t tiles = (aligned.order.size() + own.size() + gemm_tile - 1) / gemm_tile;
    aligned.tile_experts.resize(tiles, static_cast<int>(aligned.starts.size()) - 1);
    aligned.order.insert(aligned.order.end(), own.begin(), own.end());
    aligned.order.resize(tiles * gemm_tile, -1);
    aligned.starts.push_back(static_cast<int>(aligned.order.size()));
  }
  return aligned;
}

void time_small_alignment(size_t tokens) {
  const auto ids = bench::take<int>(tokens * experts_of_token);
  const auto order = bench::take<int>(ids.size() + (alignment_experts * gemm_tile));
  const auto starts = bench::take<int>(alignment_experts + 1);
  const auto tile_experts = bench::take<int>(order.size() / gemm_tile);
  const auto workspace = bench::take<char>(1 << 20);
  bench::fill(ids, bench::random_below{alignment_experts});
  const alignment expected = align_serially(bench::to_host(ids));

  // `on` is kerf::stream or kerf::dependent_launch.
  const auto time = [&](bench::l2 cache, auto on) {
    bench::copies<int> copies(ids, cache);
    for (const auto output : {order, starts, tile_experts}) bench::poison(output);
    const auto align = [&](cudaStream_t stream) {
      return kerf::device::sort_by_bin(copies.next(), order, starts, kerf::pad_to(gemm_tile, -1),
                                       kerf::tile_bins_to(tile_experts), kerf::workspace(workspace), on(stream));
    };
    const double us = bench::replayed_us(align, 20, cache);
    bench::check(bench::to_host(order.first(expected.order.size())) == expected.order &&
                     bench::to_host(starts) == expected.starts &&
                     bench::to_host(tile_experts.first(expected.tile_experts.size())) == expected.tile_experts,
                 "an alignment differs from a serial sort's");
    return us;
  };
  bench::ours("Warm L2", time(bench::l2::warm, kerf::stream));
  bench::ours("Cold L2", time(bench::l2::cold, kerf::stream));
  bench::ours("Warm, with `dependent_launch`", time(bench::l2::warm, kerf::dependent_launch));
}

const bench::table small_alignments("small alignment", [] {
  for (const size_t tokens : {1U, 16U, 256U, 4096U, 65'536U}) {
    bench::row(bench::count(tokens) + (tokens == 1 ? " token" : " tokens"), [&] { time_small_alignment(tokens); });
  }
});

}  // namespace
