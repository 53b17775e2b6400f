// Fixed rows for the data and shapes that are hard on a histogram. `--only hard` runs them alone.
#pragma once

#include "../support/report.cuh"
#include "trial.cuh"

namespace trials {

class hard_rows {
 public:
  explicit hard_rows(bench::report& table) : table_(table) {}

  void run() {
    with_even_bins();
    with_edge_bins();
    with_crowded_ids();
    with_rows_and_columns();
    with_transposes();
  }

 private:
  static constexpr size_t input_bytes = size_t{256} << 20;
  static constexpr size_t padded_row = 32 << 10;

  static shape range(size_t each) { return {1, input_bytes / each, input_bytes / each, 0}; }
  static shape image(size_t each, size_t cols) { return {input_bytes / each / cols, cols, cols, 0}; }

  /// Hot ids have two values.
  static data ids(pattern kind, size_t bins) {
    return {kind, kind == pattern::hot ? 1 : padded_row, 0, static_cast<double>(bins), bins};
  }

  static std::string named(const data& values) {
    return std::to_string(values.bins) + " bins, " + pattern_names[static_cast<size_t>(values.kind)];
  }

  template <class Run>
  void add(const std::string& name, Run measure) {
    if (!table_.wants("hard, " + name)) return;
    memory_.release_all();
    const result measured = measure();
    const double limit = survey::limit_us(measured, memory_);
    table_.add("hard, " + name, {{"ceiling_us", limit},
                                 {"kerf_us", measured.kerf_us},
                                 {"percent", 100 * limit / measured.kerf_us},
                                 {"cub_us", measured.cub_us},
                                 {"atomics_us", measured.plain_us}});
  }

  template <class T>
  void even(const std::string& name, data values) {
    add(name + ", " + named(values), [&] { return even_reals<T>(memory_, name, range(sizeof(T)), values, false); });
  }

  void with_even_bins() {
    even<float>("f32 in -0.1 to 0.1", {pattern::zeros, 1, -0.1, 0.1, 256});
    even<double>("f64 in -0.1 to 0.1", {pattern::zeros, 1, -0.1, 0.1, 256});
    even<__half>("f16 in -0.1 to 0.1", {pattern::uniform, 1, -0.1, 0.1, 256});
    even<float>("f32 in 0.1 to 9.9", {pattern::decimals, 1, 0.1, 9.9, 98});
    even<double>("f64 in 0.1 to 9.9", {pattern::decimals, 1, 0.1, 9.9, 98});
    const data seconds = ids(pattern::on_edges, 3600);
    add("timestamps, " + named(seconds), [&] { return even_stamps(memory_, range(8), seconds, 1); });
  }

  void with_edge_bins() {
    for (const size_t bins : {16, 256, 4096, 50'000}) {
      for (const spacing kind : {spacing::squares, spacing::logarithmic, spacing::quantiles}) {
        const data values = {kind == spacing::quantiles ? pattern::normal : pattern::uniform, 1, 0, 1, bins};
        add(std::string("edge_bins, ") + spacing_names[static_cast<size_t>(kind)] + ", " + named(values),
            [&] { return between_edges<float>(memory_, "f32", range(4), values, kind); });
      }
    }
  }

  void with_crowded_ids() {
    const auto each_pattern = [&](const std::string& name, std::initializer_list<size_t> sizes, auto measure) {
      for (const size_t bins : sizes) {
        for (const pattern kind : {pattern::uniform, pattern::hot, pattern::sorted, pattern::padded}) {
          add(name + ", " + named(ids(kind, bins)), [&] { return measure(ids(kind, bins)); });
        }
      }
    };
    each_pattern("ids", {50'000, 1 << 22, 1 << 27},
                 [&](data values) { return trial<int>(memory_, "ids", range(4), values).of_image(itself{}); });
    each_pattern("float weights", {8192, 50'000, 1 << 22}, [&](data values) {
      return trial<int, float>(memory_, "float weights", range(8), values).of_range(itself{});
    });
    each_pattern("fixed-point weights", {20'000, 1 << 22}, [&](data values) {
      return trial<int, long long>(memory_, "fixed-point weights", range(8), values).of_range(itself{});
    });
  }

  template <class T>
  void each_row(const std::string& name, size_t cols, bool turned, size_t bins) {
    shape where = image(sizeof(T), cols);
    where.by_rows = true;
    where.turned = turned;
    const data values = ids(pattern::uniform, bins);
    add(name + ", " + named(values), [&] { return trial<T>(memory_, name, where, values).of_rows(itself{}); });
  }

  void with_rows_and_columns() {
    for (const size_t cols : {8, 32, 128, 512}) {
      for (const size_t bins : {16, 64}) each_row<int>("rows of " + std::to_string(cols) + " i32", cols, false, bins);
    }
    for (const size_t cols : {32, 33, 512}) each_row<byte>("rows of " + std::to_string(cols) + " u8", cols, false, 16);
    for (const size_t cols : {33, 100, 1024, 8192}) {
      each_row<int>(std::to_string(cols) + " columns of i32", cols, true, 256);
      each_row<byte>(std::to_string(cols) + " columns of u8", cols, true, 256);
    }
  }

  void with_transposes() {
    for (const bool turned : {false, true}) {
      const shape where = {8192, 8000, 8192, 0, turned};
      const data values = ids(pattern::uniform, 256);
      add("i32 image, " + where.name(), [&] { return ids_in_image<int>(memory_, "i32", where, values); });
    }
  }

  bench::report& table_;
  arena memory_;
};

}  // namespace trials
