// Counts lines of code, for benchmarks that compare the length of kernels as well as their speed.
#pragma once

#include <fstream>
#include <initializer_list>
#include <string>

#include "device.cuh"

namespace bench {

/// The lines of the named top-level functions and structs in a file, less blank lines and comments.
/// The path is from the repository's root, where the benchmarks run.
inline double lines_of(const std::string& path, std::initializer_list<std::string> names) {
  int count = 0;
  for (const std::string& name : names) {
    std::ifstream file(path);
    const auto begins = [&](const std::string& line) {
      return line.find_first_of(" /") != 0 &&
             (line.find(' ' + name + '(') != std::string::npos || line == "struct " + name + " {");
    };
    std::string line;
    while (std::getline(file, line) && !begins(line)) continue;
    check(file.good(), name + " was not found; run this from the repository's root");
    for (++count; line[0] != '}' && std::getline(file, line);) {
      const size_t first = line.find_first_not_of(' ');
      count += first != std::string::npos && line.compare(first, 2, "//") != 0 ? 1 : 0;
    }
  }
  return count;
}

}  // namespace bench
