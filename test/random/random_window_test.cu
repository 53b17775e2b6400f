// Random sliding windows along rows and in boxes. harness.cuh says how to run more of them.
#include <climits>

#include "harness.cuh"
#include "support/packed_map.cuh"

namespace {

using namespace random_test;

enum class border { skip, clamp, mirror };

/// The items of a window on each side of its own.
struct sides {
  size_t before;
  size_t after;

  [[nodiscard]] size_t items() const { return before + after + 1; }
  [[nodiscard]] auto reach() const { return kerf::reach(before, after); }
};

struct shape {
  size_t rows;
  size_t cols;
  sides down;
  sides along;
  border ends;

  [[nodiscard]] auto border_option() const {
    return ends == border::skip    ? kerf::border::skip
           : ends == border::clamp ? kerf::border::clamp
                                   : kerf::border::mirror;
  }
};

enum class window { row, box };
enum class form { radius, reach };

sides draw_sides(dice& t, extent radius, size_t limit, form given) {
  const size_t one = std::min(t.size(radius), limit);
  const size_t other = given == form::radius ? one : t.one_of({size_t{0}, one, size_t{t.at_most(one)}});
  return t.one_in(2) ? sides{one, other} : sides{other, one};
}

shape draw_shape(trial& t, window kind, form given, size_t accumulator_bytes, size_t most_in_window = SIZE_MAX) {
  const size_t halo = 2000 / accumulator_bytes;
  const size_t band = std::min<size_t>(64 << 20, 16 * device_attribute(cudaDevAttrL2CacheSize)) / accumulator_bytes;
  const size_t few_rows = 8 * device_attribute(cudaDevAttrMultiProcessorCount);
  // Rows, columns, the radius down the columns and the radius along the rows.
  const extent shapes[][4] = {
      {up_to(100), up_to(100), up_to(120), up_to(120)},
      {up_to(8), up_to(1 << 22), up_to(4), up_to(65'536)},
      {up_to(1 << 15), up_to(70), up_to(4096), up_to(40)},
      {up_to(5000), up_to(5000), up_to(100), up_to(3000)},
      {up_to(2048), up_to(2048), up_to(40), up_to(40)},             // the largest boxes of one pass
      {up_to(1 << 14), around(32), around(24), up_to(2)},           // the tallest sums that are staged
      {up_to(1024), up_to(4096), up_to(2), around(halo)},           // the longest window that is staged
      {around(few_rows), up_to(600), up_to(0), up_to(300)},         // the largest image that counts as small
      {up_to(4096), up_to(70), around(halo), up_to(2)},             // and down the columns
      {up_to(4), up_to(1 << 18), up_to(2), around(65'536)},         // the largest radius
      {up_to(1 << 14), up_to(40), around(4096), up_to(4)},          // and down the columns
      {around(4096), around(band / 4096), up_to(300), up_to(300)},  // bands of columns
      {around(band / 1024), around(1024), up_to(300), up_to(100)},  // bands of rows
  };
  for (;;) {
    const auto& chosen = t.one_of(shapes);
    const shape drawn = {
        t.size(chosen[0]), t.size(chosen[1]), draw_sides(t, chosen[2], kind == window::box ? 4096 : 0, given),
        draw_sides(t, chosen[3], 65'536, given), t.one_of({border::skip, border::clamp, border::mirror})};
    // The serial loop also goes through the places past the ends.
    const size_t places = (drawn.rows * (drawn.cols + drawn.along.items())) + (drawn.cols * drawn.down.items());
    if (drawn.down.items() * drawn.along.items() > most_in_window || !t.affords(places)) continue;
    t.note("above", drawn.down.before);
    t.note("below", drawn.down.after);
    t.note("left", drawn.along.before);
    t.note("right", drawn.along.after);
    t.note("border (skip, clamp, mirror)", static_cast<int>(drawn.ends));
    return drawn;
  }
}

/// The item that a place shows, which may be past an end of the line.
size_t item_at(long long place, long long size, border ends) {
  if (place >= 0 && place < size) return place;
  if (ends == border::clamp || size == 1) return place < 0 ? 0 : size - 1;
  const long long period = 2 * (size - 1);
  const long long folded = std::abs(place) % period;
  return std::min(folded, period - folded);
}

/// The serial loop for one line. A loop over each window would be too slow for the largest radii. So a window is cut in
/// two at `middle`. The totals from each place up to `middle` are listed, and the rest is a running total.
template <class Value, class Op, class Read, class Write>
void serial_line(size_t count, sides reach, border ends, Op op, Read read, Write write) {
  const auto size = static_cast<long long>(count);
  const auto item = [&](long long place) -> Value { return read(item_at(place, size, ends)); };
  std::vector<Value> up_to_middle;  // the last is from the window's first place
  long long middle = 0;
  long long last_taken = 0;
  Value past_middle{};
  for (long long x = 0; x < size; ++x) {
    long long first = x - static_cast<long long>(reach.before);
    long long last = x + static_cast<long long>(reach.after);
    if (ends == border::skip) {
      first = std::max(first, 0LL);
      last = std::min(last, size - 1);
    }
    if (x == 0 || first > middle) {
      middle = last_taken = last;
      up_to_middle.assign(1, item(middle));
      for (long long place = middle - 1; place >= first; --place)
        up_to_middle.push_back(op(item(place), up_to_middle.back()));
    }
    if (last_taken < last) {
      past_middle = last_taken == middle ? item(last) : op(past_middle, item(last));
      last_taken = last;
    }
    const Value front = up_to_middle[middle - first];
    write(x, last == middle ? front : op(front, past_middle));
  }
}

/// Along the rows and then down the columns, which combines a box row after row.
template <class Value, class Op, class Read, class Out>
void serial_windows(const shape& size, Op op, Read read, const buffer<Out>& out) {
  std::vector<Value> of_rows(size.rows * size.cols);
  for (size_t y = 0; y < size.rows; ++y) {
    serial_line<Value>(
        size.cols, size.along, size.ends, op, [&](size_t x) { return read(y, x); },
        [&](size_t x, Value total) { of_rows[(x * size.rows) + y] = total; });
  }
  for (size_t x = 0; x < size.cols; ++x) {
    serial_line<Value>(
        size.rows, size.down, size.ends, op, [&](size_t y) { return of_rows[(x * size.rows) + y]; },
        [&](size_t y, Value total) { out(y, x) = static_cast<Out>(total); });
  }
}

void boxes_of_floats(trial& t) {
  // Whole numbers whose sums stay below 2^24 are exact in any order.
  constexpr size_t exact = 1 << 24;
  const shape size = draw_shape(t, window::box, form::radius, sizeof(float), exact);
  const auto in = t.input<float>("in", t.input_strides(size.rows, size.cols));
  const auto out = t.output<float>("out", t.strides(size.rows, size.cols));
  const auto most = static_cast<long long>(exact / (size.down.items() * size.along.items()));
  t.fill(in, -most, most);
  t.run([&](auto... more) {
    return kerf::device::window_box(in.image(), out.image(), size.down.before, size.along.before, size.border_option(),
                                    more...);
  });
  serial_windows<float>(size, std::plus<>(), in, out);
}

void boxes_of_maps(trial& t) {
  const shape size = draw_shape(t, window::box, form::reach, sizeof(unsigned));
  const auto in = t.input<unsigned>("in", t.input_strides(size.rows, size.cols));
  const auto out = t.output<unsigned>("out", t.strides(size.rows, size.cols));
  t.fill(in, 0, UINT_MAX);
  t.run([&](auto... more) {
    return kerf::device::window_box(in.image(), out.image(), size.down.reach(), size.along.reach(),
                                    kerf::op(test::compose_packed{}), size.border_option(), more...);
  });
  serial_windows<unsigned>(size, test::compose_packed{}, in, out);
}

void boxes_of_bytes(trial& t) {
  const shape size = draw_shape(t, window::box, form::radius, sizeof(unsigned));
  const auto in = t.input<byte>("in", t.input_strides(size.rows, size.cols));
  const auto out = t.output<unsigned>("out", t.strides(size.rows, size.cols));
  t.fill(in, 0, 255);
  t.run([&](auto... more) {
    return kerf::device::window_box(in.image(), out.image(), size.down.before, size.along.before, size.border_option(),
                                    more...);
  });
  serial_windows<unsigned>(size, std::plus<>(), in, out);
}

struct maximum {
  __host__ __device__ byte operator()(byte a, byte b) const { return a < b ? b : a; }
};

void rows_of_bytes(trial& t) {
  const shape size = draw_shape(t, window::row, form::radius, sizeof(byte));
  const auto in = t.input<byte>("in", t.input_strides(size.rows, size.cols));
  const auto out = t.output<byte>("out", t.strides(size.rows, size.cols));
  t.fill(in, 0, 255);
  t.run([&](auto... more) {
    return kerf::device::window_rows(in.image(), out.image(), size.along.before, kerf::op(maximum{}),
                                     size.border_option(), more...);
  });
  serial_windows<byte>(size, maximum{}, in, out);
}

struct square {
  __host__ __device__ int operator()(short x) const { return x * x; }
};

void rows_of_squares(trial& t) {
  const shape size = draw_shape(t, window::row, form::reach, sizeof(double));
  const auto in = t.input<short>("in", t.input_strides(size.rows, size.cols));
  const auto out = t.output<float>("out", t.strides(size.rows, size.cols));
  t.fill(in, SHRT_MIN, SHRT_MAX);
  t.run([&](auto... more) {
    return kerf::device::window_rows(in.image(), out.image(), size.along.reach(), kerf::transform(square{}),
                                     kerf::accumulator<double>, size.border_option(), more...);
  });
  // The sums are exact in double, and each is rounded once.
  serial_windows<double>(size, std::plus<>(), [&](size_t y, size_t x) { return square{}(in(y, x)); }, out);
}

}  // namespace

TEST_CASE("random windows give what a serial loop gives") {
  run_round("window", {60},
            {{"window_box of float", boxes_of_floats},
             {"window_box of maps, with op and reach", boxes_of_maps},
             {"window_box of bytes to unsigned", boxes_of_bytes},
             {"window_rows of bytes, with op", rows_of_bytes},
             {"window_rows of short to float, with reach, transform and a double accumulator", rows_of_squares}});
}
