// check_pictures <folder of the examples> <flavour> [launcher]
//
// Runs the picture examples on each kind of PNG, in the current folder, and checks the pixels that they write.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "png.h"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_NO_SIMD
#define STBI_ONLY_PNG
#include <stb_image.h>

namespace {

using test::colour_type;
using numbers = std::vector<int>;
using words = std::vector<std::string>;

// The rows of narrow samples end inside a byte, and the pixels do not fill a whole number of wide loads.
constexpr int width = 37;
constexpr int height = 11;
constexpr int area = width * height;

struct outcome {
  int exit_code = -1;
  std::string error;  // its first line
  numbers samples;    // of out.png
};

class checker {
 public:
  explicit checker(const words& arguments)
      : folder_(arguments[1]), flavour_(arguments[2]), launcher_(arguments.begin() + 3, arguments.end()) {}

  [[nodiscard]] bool passed() const { return passed_; }

  void equalizes(const char* what, const test::png& in, const numbers& expected) {
    test::write_png("in.png", in);
    const outcome result = run("equalize", {"in.png", "out.png"});
    report(what, result.exit_code == 0 && result.samples == expected, result);
  }

  /// The example must name in.png and the `cause`, and write nothing.
  void refuses(const char* example, const words& files, const char* cause) {
    const outcome result = run(example, files);
    const bool explained =
        result.error.find("in.png") != std::string::npos && result.error.find(cause) != std::string::npos;
    report(std::string(example) + " refuses " + cause, result.exit_code == 1 && explained && result.samples.empty(),
           result);
  }

  /// The example must write the same pixels for both lists of files.
  void agrees(const char* example, const words& files, const words& other_files) {
    const outcome first = run(example, files);
    const outcome second = run(example, other_files);
    report(std::string(example) + " reads " + other_files[0], !first.samples.empty() && first.samples == second.samples,
           second);
  }

 private:
  [[nodiscard]] outcome run(const std::string& example, const words& files) const {
    words command = launcher_;
    command.push_back(folder_ + "/" + example + "." + flavour_);
    command.insert(command.end(), files.begin(), files.end());
    std::vector<char*> pointers(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) pointers[i] = command[i].data();

    std::remove("out.png");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "error.txt", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    pid_t child = 0;
    int status = -1;
    if (posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ) == 0) waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);

    outcome result;
    if (WIFEXITED(status)) result.exit_code = WEXITSTATUS(status);
    std::getline(std::ifstream("error.txt"), result.error);
    int columns = 0;
    int rows = 0;
    int channels = 0;
    unsigned char* samples = stbi_load("out.png", &columns, &rows, &channels, 0);
    if (samples != nullptr && stbi_is_16_bit("out.png") == 0)
      result.samples.assign(samples, samples + (columns * rows * channels));
    stbi_image_free(samples);
    return result;
  }

  void report(const std::string& what, bool right, const outcome& result) {
    std::printf("%s: %s (exit code %d) %s\n", right ? "ok" : "FAILED", what.c_str(), result.exit_code,
                result.error.c_str());
    passed_ = passed_ && right;
  }

  std::string folder_;
  std::string flavour_;
  words launcher_;
  bool passed_ = true;
};

numbers random_levels(int least, int most) {
  static std::minstd_rand engine(1);
  numbers levels(area);
  for (int& level : levels) level = least + static_cast<int>(engine() % (most - least + 1));
  return levels;
}

numbers interleaved(const std::vector<numbers>& channels) {
  numbers samples;
  for (int i = 0; i < area; ++i) {
    for (const numbers& channel : channels) samples.push_back(channel[i]);
  }
  return samples;
}

/// The definition, with no histogram. A pixel whose alpha is 0 is not counted, and becomes black.
numbers equalized(const numbers& levels, const numbers& alpha = numbers(area, 255)) {
  const auto up_to = [&](int level) {
    int count = 0;
    for (int i = 0; i < area; ++i) count += alpha[i] != 0 && levels[i] <= level ? 1 : 0;
    return count;
  };
  int darkest = area;
  for (int i = 0; i < area; ++i) darkest = alpha[i] != 0 ? std::min(darkest, up_to(levels[i])) : darkest;
  numbers out(area);
  for (int i = 0; i < area; ++i) {
    if (alpha[i] != 0)
      out[i] = static_cast<int>(std::lround(255.0 * (up_to(levels[i]) - darkest) / (up_to(65535) - darkest)));
  }
  return out;
}

test::png picture(int depth, colour_type colours, const std::vector<numbers>& channels) {
  return {width, height, depth, colours, interleaved(channels)};
}

void check_depths(checker& check) {
  const numbers dull = random_levels(90, 140);
  check.equalizes("8 bits", picture(8, colour_type::grey, {dull}), equalized(dull));
  check.equalizes("16 bits, below 256", picture(16, colour_type::grey, {dull}), equalized(dull));
  numbers deep = random_levels(30000, 30400);
  deep[5] = 0;
  deep.back() = 65535;
  check.equalizes("16 bits", picture(16, colour_type::grey, {deep}), equalized(deep));
  check.equalizes("16 bits, in colour", picture(16, colour_type::rgb, {deep, deep, deep}), equalized(deep));
  check.equalizes("16 bits, one low level", picture(16, colour_type::grey, {numbers(area, 77)}), numbers(area, 77));
  check.equalizes("16 bits, one high level", picture(16, colour_type::grey, {numbers(area, 0x8001)}),
                  numbers(area, 0x80));
  for (const int depth : {1, 2, 4}) {
    const numbers coarse = random_levels(0, (1 << depth) - 1);
    check.equalizes("under 8 bits", picture(depth, colour_type::grey, {coarse}), equalized(coarse));
  }
}

void check_colours(checker& check) {
  // Black, blue, red and green are in order of brightness, which is not their order in the palette.
  const numbers brightness = random_levels(0, 3);
  numbers entries = brightness;
  for (int& entry : entries) entry = 3 - entry;
  test::png indexed = picture(2, colour_type::palette, {entries});
  indexed.palette = {0, 100, 0, 100, 0, 0, 0, 0, 100, 0, 0, 0};
  check.equalizes("a palette", indexed, equalized(brightness));

  numbers alpha = entries;
  for (int& value : alpha) value = value == 0 ? 0 : 255;
  indexed.transparency = {0};
  check.equalizes("a palette with a transparent entry", indexed, interleaved({equalized(brightness, alpha), alpha}));

  const numbers dull = random_levels(90, 140);
  check.equalizes("opaque alpha", picture(8, colour_type::rgba, {dull, dull, dull, numbers(area, 255)}),
                  equalized(dull));
  check.equalizes("nothing visible", picture(8, colour_type::grey_alpha, {dull, numbers(area)}), numbers(2 * area));
  alpha[0] = 100;
  numbers deep_alpha = alpha;
  for (int& value : deep_alpha) value *= 257;
  check.equalizes("16 bits, with alpha", picture(16, colour_type::grey_alpha, {dull, deep_alpha}),
                  interleaved({equalized(dull, alpha), alpha}));
}

void check_other_examples(checker& check) {
  const numbers dull = random_levels(90, 140);
  test::write_png("grey.png", picture(8, colour_type::grey, {dull}));
  test::write_png("opaque.png", picture(8, colour_type::rgba, {dull, dull, dull, numbers(area, 255)}));
  check.agrees("adaptive_equalize", {"grey.png", "out.png"}, {"opaque.png", "out.png"});

  const auto all_refuse = [&](const test::png& in, const char* cause) {
    test::write_png("in.png", in);
    check.refuses("adaptive_equalize", {"in.png", "out.png"}, cause);
    check.refuses("compare_regions", {"opaque.png", "in.png", "out.png"}, cause);
  };
  all_refuse(picture(8, colour_type::grey_alpha, {dull, dull}), "transparent");
  all_refuse(picture(16, colour_type::grey, {dull}), "16-bit");
  check.refuses("compare_regions", {"grey.png", "grey.png", "out.png", "in.png"}, "16-bit");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: check_pictures <folder of the examples> <flavour> [launcher]\n", stderr);
    return EXIT_FAILURE;
  }
  checker check(words(argv, argv + argc));
  check_depths(check);
  check_colours(check);
  check_other_examples(check);
  return check.passed() ? EXIT_SUCCESS : EXIT_FAILURE;
}
