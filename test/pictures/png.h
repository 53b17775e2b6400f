// Writes PNG files of every depth and colour type. stb_image_write has only 8 bits, and no palettes.
#pragma once

#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

namespace test {

enum class colour_type { grey = 0, rgb = 2, palette = 3, grey_alpha = 4, rgba = 6 };

struct png {
  int width;
  int height;
  int depth;
  colour_type colours;
  std::vector<int> samples;       // row by row, with the channels of a pixel together
  std::string palette = {};       // the PLTE chunk
  std::string transparency = {};  // the tRNS chunk
};

inline std::string big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

/// Empty data gives no chunk, except for the last chunk of a file.
inline std::string chunk(const std::string& name, const std::string& data) {
  if (data.empty() && name != "IEND") return {};
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : name + data) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1U) * 0xedb88320U);
  }
  return big_endian(static_cast<std::uint32_t>(data.size())) + name + data + big_endian(~crc);
}

/// A zlib stream of one block that is not compressed, so `data` must be shorter than 64 KiB.
inline std::string zlib_stream(const std::string& data) {
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  for (const unsigned char byte : data) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  const std::size_t size = data.size();
  const std::string lengths = {static_cast<char>(size), static_cast<char>(size >> 8), static_cast<char>(~size),
                               static_cast<char>(~size >> 8)};
  return "\x78\x01\x01" + lengths + data + big_endian(high << 16 | low);
}

inline void write_png(const std::string& path, const png& picture) {
  std::string rows;
  const std::size_t in_row = picture.samples.size() / picture.height;
  int free_bits = 0;
  for (std::size_t i = 0; i < picture.samples.size(); ++i) {
    if (i % in_row == 0) {
      rows += '\0';  // The row is not filtered.
      free_bits = 0;
    }
    for (int bit = picture.depth - 1; bit >= 0; --bit) {
      if (free_bits == 0) rows += '\0';
      free_bits = (free_bits + 7) % 8;
      rows.back() = static_cast<char>(rows.back() | (picture.samples[i] >> bit & 1) << free_bits);
    }
  }
  const std::string header = big_endian(picture.width) + big_endian(picture.height) +
                             std::string{static_cast<char>(picture.depth), static_cast<char>(picture.colours), 0, 0, 0};
  std::ofstream(path, std::ios::binary) << "\x89PNG\r\n\x1a\n"
                                        << chunk("IHDR", header) << chunk("PLTE", picture.palette)
                                        << chunk("tRNS", picture.transparency) << chunk("IDAT", zlib_stream(rows))
                                        << chunk("IEND", "");
}

}  // namespace test
