// Runs a picture example, and reads what it wrote.
#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "png.h"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_NO_SIMD
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>

namespace test {

using numbers = std::vector<int>;
using words = std::vector<std::string>;

inline std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct outcome {
  int exit_code = -1;
  std::string error;
  // Of the 8-bit picture that the last argument names, if the example succeeded.
  int width = 0;
  int height = 0;
  numbers samples;
};

class checker {
 public:
  /// `arguments` are those of check_pictures.
  explicit checker(const words& arguments)
      : folder_(std::filesystem::absolute(arguments[1])),
        flavour_(arguments[2]),
        launcher_(arguments.begin() + 3, arguments.end()) {}

  [[nodiscard]] bool passed() const { return passed_; }

  /// `command` is an example's name and its arguments. No file that it writes may grow past `most_bytes`.
  outcome run(const words& command, rlim_t most_bytes = RLIM_INFINITY) {
    words line = launcher_;
    line.push_back(folder_ / (command[0] + "." + flavour_));
    line.insert(line.end(), command.begin() + 1, command.end());
    std::vector<char*> pointers(line.size() + 1);
    for (std::size_t i = 0; i < line.size(); ++i) pointers[i] = line[i].data();

    std::remove("out.png");
    const pid_t child = fork();
    if (child == 0) {
      dup2(creat("error.txt", 0644), STDERR_FILENO);
      const rlimit limit = {most_bytes, most_bytes};
      if (most_bytes != RLIM_INFINITY) setrlimit(RLIMIT_FSIZE, &limit);
      execvp(pointers[0], pointers.data());
      _exit(127);
    }
    int status = -1;
    waitpid(child, &status, 0);

    last_ = {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file("error.txt"), 0, 0, {}};
    const char* out = command.back().c_str();
    if (last_.exit_code == 0 && std::filesystem::is_regular_file(out) && stbi_is_16_bit(out) == 0) {
      int channels = 0;
      unsigned char* samples = stbi_load(out, &last_.width, &last_.height, &channels, 0);
      if (samples != nullptr) last_.samples.assign(samples, samples + (last_.width * last_.height * channels));
      stbi_image_free(samples);
    }
    return last_;
  }

  /// Reports a fact about the last run.
  void expect(const std::string& what, bool right) {
    std::printf("%s: %s (exit code %d)\n%s", right ? "ok" : "FAILED", what.c_str(), last_.exit_code,
                last_.error.c_str());
    std::fflush(stdout);
    passed_ = passed_ && right;
  }

  void equalizes(const std::string& what, const png& in, const numbers& expected) {
    write_png("in.png", in);
    expect(what, run({"equalize", "in.png", "out.png"}).samples == expected);
  }

  /// The example must print one line that has the given beginning and holds `cause`, and make no file.
  void refuses(const words& command, const std::string& beginning, const char* cause) {
    std::remove("out.png");
    const auto files = [] { return std::distance(std::filesystem::directory_iterator("."), {}); };
    std::ofstream("error.txt") << "";
    const auto before = files();
    const outcome result = run(command);
    const bool explained = result.error.rfind(beginning, 0) == 0 && result.error.find(cause) != std::string::npos &&
                           result.error.find('\n') + 1 == result.error.size();
    expect(command[0] + " refuses", result.exit_code == 1 && explained && files() == before);
  }

 private:
  std::filesystem::path folder_;
  std::string flavour_;
  words launcher_;
  outcome last_;
  bool passed_ = true;
};

}  // namespace test
