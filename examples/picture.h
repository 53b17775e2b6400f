// Picture files for the examples. stb decodes and encodes PNG and JPEG, and libexif reads a camera's orientation, so
// link with -lexif. Include this in one file of a program. A failure prints one line and ends the program.
#pragma once

#include <libexif/exif-data.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "replace_file.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_NO_SIMD
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>
#include <stb_image_write.h>

namespace pictures {

struct pixel {
  unsigned short red;
  unsigned short green;
  unsigned short blue;
  unsigned char alpha = 255;

  /// Luma, as JPEG defines it. That of a grey pixel is its level.
  [[nodiscard]] unsigned short brightness() const {
    return static_cast<unsigned short>(((299 * red) + (587 * green) + (114 * blue) + 500) / 1000);
  }
};

inline pixel grey(int level) {
  const auto each = static_cast<unsigned short>(level);
  return {each, each, each};
}

struct picture {
  int width = 0;
  int height = 0;
  int bits = 8;               // of red, green and blue: 8 or 16
  std::vector<pixel> pixels;  // row by row, upright

  [[nodiscard]] bool is_opaque() const {
    return std::all_of(pixels.begin(), pixels.end(), [](pixel p) { return p.alpha == 255; });
  }
  [[nodiscard]] bool is_grey() const {
    return std::all_of(pixels.begin(), pixels.end(), [](pixel p) { return p.red == p.green && p.green == p.blue; });
  }
};

/// The 8-bit pixel with the given brightness, and with the alpha and the colour (JPEG's Cb and Cr) of `old`, which has
/// `bits` bits. A channel that would pass 0 or 255 stops there.
inline pixel with_brightness(pixel old, int bits, int brightness) {
  const int step = bits == 16 ? 257 : 1;
  const auto moved = [&](int channel) {
    const int scaled = (brightness * step) + channel - old.brightness();
    return static_cast<unsigned short>(std::clamp((scaled + (step / 2)) / step, 0, 255));
  };
  return {moved(old.red), moved(old.green), moved(old.blue), old.alpha};
}

namespace detail {

[[noreturn]] inline void fail(const char* verb, const std::string& path, const std::string& reason) {
  std::fprintf(stderr, "cannot %s %s: %s\n", verb, path.c_str(), reason.c_str());
  std::exit(EXIT_FAILURE);
}

inline std::vector<unsigned char> read_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) fail("read", path, std::strerror(errno));
  std::vector<unsigned char> bytes;
  unsigned char chunk[4096];
  while (const size_t size = std::fread(chunk, 1, sizeof(chunk), file)) {
    bytes.insert(bytes.end(), chunk, chunk + size);
    if (bytes.size() > INT_MAX) fail("read", path, "it has 2 GiB or more");
  }
  if (std::ferror(file) != 0) fail("read", path, std::strerror(errno));
  std::fclose(file);
  return bytes;
}

/// EXIF's number for how a JPEG is turned. 1 is upright.
inline int orientation_of(const std::vector<unsigned char>& file) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(file.data(), static_cast<unsigned>(file.size())), exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

/// `load` is stb's decoder for the file's depth.
template <class Sample>
picture decode(const std::string& path, const std::vector<unsigned char>& file,
               Sample* (*load)(const stbi_uc*, int, int*, int*, int*, int)) {
  int cols = 0;
  int rows = 0;
  int channels = 0;  // grey or red, green and blue, and then alpha if their number is even
  Sample* samples = load(file.data(), static_cast<int>(file.size()), &cols, &rows, &channels, 0);
  if (samples == nullptr) {
    const std::string reason = stbi_failure_reason() != nullptr ? stbi_failure_reason() : "bad data";
    fail("read", path, "it does not decode as PNG or JPEG, the formats that can be read (" + reason + ")");
  }
  const int turn = orientation_of(file);
  const bool transposed = turn >= 5 && turn <= 8;
  const bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;

  picture read = {transposed ? rows : cols, transposed ? cols : rows, 8 * int{sizeof(Sample)}, {}};
  const int colour_step = channels >= 3 ? 1 : 0;
  for (int y = 0; y < read.height; ++y) {
    for (int x = 0; x < read.width; ++x) {
      const ptrdiff_t col = transposed ? y : x;
      const ptrdiff_t row = transposed ? x : y;
      const Sample* at =
          samples + ((((from_bottom ? rows - 1 - row : row) * cols) + (from_right ? cols - 1 - col : col)) * channels);
      const auto alpha = static_cast<unsigned char>(channels % 2 == 0 ? at[channels - 1] >> (read.bits - 8) : 255);
      read.pixels.push_back({at[0], at[colour_step], at[2 * colour_step], alpha});
    }
  }
  stbi_image_free(samples);
  return read;
}

inline std::string lower_case_extension(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

inline bool names_jpeg(const std::string& path) {
  return lower_case_extension(path) == ".jpg" || lower_case_extension(path) == ".jpeg";
}

}  // namespace detail

inline picture read(const std::string& path) {
  const std::vector<unsigned char> file = detail::read_file(path);
  if (stbi_is_16_bit_from_memory(file.data(), static_cast<int>(file.size())) != 0)
    return detail::decode(path, file, stbi_load_16_from_memory);
  return detail::decode(path, file, stbi_load_from_memory);
}

/// For a program that takes neither 16 bits nor transparent pixels.
inline picture read_opaque_8_bits(const std::string& path) {
  picture in = read(path);
  if (in.bits != 8) detail::fail("read", path, "it is a 16-bit picture; convert it to 8 bits");
  if (!in.is_opaque()) detail::fail("read", path, "it has transparent pixels; give it a background");
  return in;
}

/// Fails unless the format that `path` names can hold `out`. A name with no extension gets a PNG. Call this before
/// long work, with the picture that was read.
inline void require_format(const std::string& path, const picture& out) {
  constexpr int longest_jpeg_side = 65500;  // libjpeg's limit, and so that of most programs
  if (detail::names_jpeg(path)) {
    if (!out.is_opaque()) detail::fail("write", path, "a JPEG cannot hold transparent pixels; name it .png");
    if (std::max(out.width, out.height) > longest_jpeg_side)
      detail::fail("write", path, "a side of a JPEG has at most 65,500 pixels; name it .png");
  } else if (const std::string extension = detail::lower_case_extension(path);
             !extension.empty() && extension != ".png") {
    detail::fail("write", path, "only PNG and JPEG pictures can be written; name it .png, .jpg or .jpeg");
  }
}

/// Writes an 8-bit picture. A PNG gets colour and alpha channels only if it needs them.
inline void write(const std::string& path, const picture& out) {
  require_format(path, out);
  const bool is_grey = out.is_grey();
  const bool is_opaque = out.is_opaque();
  std::vector<unsigned char> samples;
  for (const pixel each : out.pixels) {
    samples.push_back(static_cast<unsigned char>(each.red));
    if (!is_grey) samples.push_back(static_cast<unsigned char>(each.green));
    if (!is_grey) samples.push_back(static_cast<unsigned char>(each.blue));
    if (!is_opaque) samples.push_back(each.alpha);
  }
  // stb does not report a failed write to a file, so it encodes into memory.
  std::string file;
  const auto append = [](void* to, void* bytes, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), static_cast<size_t>(size));
  };
  constexpr int jpeg_quality = 95;  // above 90, stb keeps the colour of every pixel
  const int channels = (is_grey ? 1 : 3) + (is_opaque ? 0 : 1);
  const int encoded =
      detail::names_jpeg(path)
          ? stbi_write_jpg_to_func(append, &file, out.width, out.height, channels, samples.data(), jpeg_quality)
          : stbi_write_png_to_func(append, &file, out.width, out.height, channels, samples.data(), 0);
  if (encoded == 0) detail::fail("write", path, "there is not enough memory to encode it");
  if (const std::error_code error = replace_file(path, file)) detail::fail("write", path, error.message());
}

}  // namespace pictures
