// Windows by the direct loop, and random items and sizes for them.
#pragma once

#include <algorithm>
#include <kerf/block/block_window.cuh>
#include <type_traits>
#include <vector>

#include "support/affine.cuh"
#include "support/support.cuh"

namespace window_model {

using border = std::remove_const_t<decltype(kerf::border::skip)>;

enum class rule : unsigned char { skip, clamp, mirror };

constexpr rule rules[] = {rule::skip, rule::clamp, rule::mirror};

inline border option_for(rule which) {
  return which == rule::skip ? kerf::border::skip : (which == rule::clamp ? kerf::border::clamp : kerf::border::mirror);
}

/// The item that a window finds at `place` of a line, or -1.
inline int source_of(int place, int size, rule which) {
  if (place >= 0 && place < size) return place;
  if (which == rule::skip) return -1;
  if (which == rule::clamp || size == 1) return std::clamp(place, 0, size - 1);
  while (place < 0 || place >= size) place = place < 0 ? -place : (2 * (size - 1)) - place;
  return place;
}

/// The boxes of an image of `rows` packed rows, each reduced row after row.
template <class T, class Op>
std::vector<T> boxes(const std::vector<T>& image, int rows, int radius_y, int radius_x, rule which, Op op) {
  const int cols = static_cast<int>(image.size()) / rows;
  std::vector<int> across;
  for (int place = -radius_x; cols > 0 && place < cols + radius_x; ++place)
    across.push_back(source_of(place, cols, which));
  std::vector<T> windows = image;
  for (int y = 0; y < rows; ++y) {
    for (int x = 0; x < cols; ++x) {
      T* window = windows.data() + (y * cols) + x;
      bool started = false;
      for (int down = -radius_y; down <= radius_y; ++down) {
        const int row = source_of(y + down, rows, which);
        if (row < 0) continue;
        const T* items = image.data() + (row * cols);
        const int* first = across.data() + x;
        for (const int* col = first; col <= first + (2 * radius_x); ++col) {
          if (*col < 0) continue;
          *window = started ? static_cast<T>(op(*window, items[*col])) : items[*col];
          started = true;
        }
      }
    }
  }
  return windows;
}

/// The scales are odd, so that no map forgets what came before it.
template <class Word>
std::vector<test::affine_map<Word>> random_maps(std::mt19937_64& engine, int count) {
  std::vector<test::affine_map<Word>> maps;
  for (int i = 0; i < count; ++i) {
    const auto bits = engine();
    maps.emplace_back(static_cast<unsigned>(bits) | 1, static_cast<unsigned>(bits >> 32));
  }
  return maps;
}

/// From 0 to `most`, with small values as likely as large ones are.
inline int random_scale(std::mt19937_64& engine, int most) {
  return test::uniform(engine, 0, std::max(most >> (2 * test::uniform(engine, 0, 3)), std::min(most, 2)));
}

}  // namespace window_model
