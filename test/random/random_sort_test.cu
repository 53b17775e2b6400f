// Random sorts by bin. harness.cuh says how to run more of them.
#include <climits>

#include "harness.cuh"

namespace {

using namespace random_test;

struct shape {
  size_t samples;
  size_t bins;
};

shape draw_shape(trial& t) {
  const size_t multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  const size_t scale = cuda::std::bit_floor(multiprocessors);
  const extent shapes[][2] = {
      {up_to(1 << 15), up_to(5000)},
      {up_to(1 << 25), up_to(5000)},
      {up_to(1 << 22), up_to(1 << 22)},
      {around(1 << 14), up_to(4096)},                                   // one launch
      {up_to(1 << 18), around(4096)},                                   // the most bins of one launch, or of one pass
      {around(8192), around(1 << 13)},                                  // one launch that compares all pairs
      {up_to(8192), around(1 << 20)},                                   // the most bins for that
      {around(scale << 11), around(t.one_of({32, 1024, 2048, 4096}))},  // small tiles
      {around(multiprocessors << t.one_of({13, 14})), up_to(2048)},     // blocks that add up the counts themselves
      {up_to(1 << 20), around(1 << 18)},                                // two passes
      {around(scale << 16), up_to(1 << 19)},                            // large tiles
      {up_to(1 << 16), around(1 << 27)},                                // three passes
  };
  for (;;) {
    const auto& chosen = t.one_of(shapes);
    const shape drawn = {t.size(chosen[0]), std::max<size_t>(t.size(chosen[1]), 1)};
    // In a sort of one launch every block reads all samples, which takes the emulator long.
    if (!test::on_gpu && drawn.samples <= 1 << 14 && !t.one_in(1 + (drawn.samples / 512))) continue;
    // A bin costs less time than a sample.
    if (t.affords(drawn.samples + (drawn.bins / 2))) return drawn;
  }
}

/// The serial loop, a counting sort. It calls `write(slot, index)` for each slot, where the index of padding is -1.
template <class BinOf, class Offset, class Write>
void serial_sort(size_t samples, BinOf bin_of, const buffer<Offset>& offsets, size_t multiple, Write write) {
  const size_t bins = offsets.cols - 1;
  // A negative bin becomes a large one.
  const auto bin = [&](size_t i) { return static_cast<size_t>(static_cast<long long>(bin_of(i))); };
  std::vector<unsigned> next(bins);
  for (size_t i = 0; i < samples; ++i) {
    if (bin(i) < bins) ++next[bin(i)];
  }
  size_t slot = 0;
  for (size_t b = 0; b < bins; ++b) {
    const size_t count = next[b];
    const size_t first = slot;
    offsets[b] = static_cast<Offset>(first);
    next[b] = static_cast<unsigned>(first);
    for (slot += count; (slot - first) % multiple != 0; ++slot) write(slot, -1);
  }
  offsets[bins] = static_cast<Offset>(slot);
  for (size_t i = 0; i < samples; ++i) {
    if (bin(i) < bins) write(next[bin(i)]++, static_cast<long long>(i));
  }
}

void plain_ids(trial& t) {
  const shape size = draw_shape(t);
  const auto samples = t.input<int>("samples", size.samples);
  const auto order = t.output<int>("order", size.samples + t.at_most(1));
  const auto offsets = t.output<int>("offsets", size.bins + 1);
  t.fill_with_bins(samples, size.bins);
  t.run([&](auto... more) { return kerf::device::sort_by_bin(samples.span(), order.span(), offsets.span(), more...); });
  serial_sort(
      size.samples, [&](size_t i) { return samples[i]; }, offsets, 1,
      [&](size_t slot, long long index) { order[slot] = static_cast<int>(index); });
}

/// Spreads 16-bit samples over any number of bins.
struct scaled {
  long long factor;

  __host__ __device__ long long operator()(short x) const { return x * factor; }
};

void padded_with_binner(trial& t) {
  const shape size = draw_shape(t);
  const size_t filled_bins = std::min(size.bins, size.samples);
  const size_t multiple = t.note("multiple", t.any_magnitude(4 + ((size.samples + 4096) / size.bins)));
  const long long filler = t.note("filler", t.one_of({-1LL, -1LL, LLONG_MIN, static_cast<long long>(size.samples)}));
  const scaled binner = {t.note("factor", static_cast<long long>(size.bins / SHRT_MAX) + 1)};
  const auto samples = t.input<short>("samples", size.samples);
  const auto order = t.output<long long>("order", size.samples + (filled_bins * (multiple - 1)));
  const auto offsets = t.output<unsigned>("offsets", size.bins + 1);
  const auto tile_bins = t.output<int>("tile bins", order.cols / multiple);
  t.fill_with_bins(samples, size.bins / binner.factor);
  t.run([&](auto... more) {
    return kerf::device::sort_by_bin(samples.span(), binner, order.span(), offsets.span(),
                                     kerf::pad_to(multiple, filler), kerf::tile_bins_to(tile_bins.span()), more...);
  });
  serial_sort(
      size.samples, [&](size_t i) { return binner(samples[i]); }, offsets, multiple,
      [&](size_t slot, long long index) {
        order[slot] = index < 0 ? filler : index;
        if (slot % multiple == 0) tile_bins[slot / multiple] = static_cast<int>(binner(samples[index]));
      });
}

void bytes_to_narrow_outputs(trial& t) {
  const size_t count = std::min<size_t>(draw_shape(t).samples, USHRT_MAX);
  const size_t bins = t.any_magnitude(t.one_of({300, 5000, 100'000}));
  const auto samples = t.input<byte>("samples", count);
  const auto order = t.output<unsigned short>("order", count);
  const auto offsets = t.output<unsigned short>("offsets", bins + 1);
  t.fill_with_bins(samples, std::min<size_t>(bins, 256));
  t.run([&](auto... more) { return kerf::device::sort_by_bin(samples.span(), order.span(), offsets.span(), more...); });
  serial_sort(
      count, [&](size_t i) { return samples[i]; }, offsets, 1,
      [&](size_t slot, long long index) { order[slot] = static_cast<unsigned short>(index); });
}

void generated_to_sink(trial& t) {
  const shape size = draw_shape(t);
  const auto samples = t.input<long long>("samples", size.samples);
  const auto order = t.output<unsigned long long>("sink", size.samples);
  const auto offsets = t.output<int>("offsets", size.bins + 1);
  // Some samples would be in a bin if they were cut to 32 bits.
  t.fill(samples, 0, static_cast<long long>(size.bins),
         [&](long long n) { return t.one_in(16) ? n + (1LL << 32) : n; });
  t.run([&](auto... more) {
    return kerf::device::sort_by_bin(kerf::generate(size.samples, read_from<long long>{samples.device}),
                                     kerf::sink(tally{order.device}), offsets.span(), more...);
  });
  serial_sort(
      size.samples, [&](size_t i) { return samples[i]; }, offsets, 1,
      [&](size_t slot, long long index) { order[slot] += tally::mark(index); });
}

}  // namespace

TEST_CASE("random sorts give what a serial loop gives") {
  run_round(
      "sort", {24},
      {{"sort_by_bin of int", plain_ids},
       {"sort_by_bin of short with a binner, to a 64-bit order, with pad_to and tile_bins_to", padded_with_binner},
       {"sort_by_bin of bytes, to 16-bit outputs", bytes_to_narrow_outputs},
       {"sort_by_bin of generated long long to a sink", generated_to_sink}});
}
