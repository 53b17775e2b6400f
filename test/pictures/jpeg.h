// Writes a JPEG file as a camera does, with an orientation in its EXIF segment.
#pragma once

#include <fstream>
#include <string>
#include <vector>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

namespace test {

inline void write_jpeg(const std::string& path, int width, int height, const std::vector<unsigned char>& greys,
                       int orientation) {
  std::string plain;
  const auto append = [](void* to, void* bytes, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), static_cast<std::size_t>(size));
  };
  stbi_write_jpg_to_func(append, &plain, width, height, 1, greys.data(), 100);

  // A TIFF header and one directory, whose one entry is tag 0x112. Cameras use both byte orders, and so does this.
  using namespace std::string_literals;
  const auto value = static_cast<char>(orientation);
  const std::string tiff = orientation % 2 == 0 ? "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + value + "\0\0"s
                                                : "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + value + "\0\0\0"s;
  const std::string no_next_directory(4, '\0');
  std::ofstream(path, std::ios::binary) << plain.substr(0, 2) << "\xff\xe1\0\x22"s << "Exif\0\0"s << tiff
                                        << no_next_directory << plain.substr(2);
}

}  // namespace test
