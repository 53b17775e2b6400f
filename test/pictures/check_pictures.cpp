// check_pictures <folder of the examples> <flavour> [launcher]
//
// Runs the picture examples on each kind of file, in a new folder, and checks what they write.
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "checker.h"
#include "jpeg.h"
#include "png.h"

namespace {

namespace fs = std::filesystem;
using test::checker;
using test::colour_type;
using test::numbers;
using test::outcome;
using test::words;

// The rows of narrow samples end inside a byte, and the pixels do not fill a whole number of wide loads.
constexpr int width = 37;
constexpr int height = 11;
constexpr int area = width * height;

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

/// Red, green and blue with the brightness of `levels`: 0.299 * 12 - 0.587 * 10 + 0.114 * 20 is 0.0, to one decimal.
std::vector<numbers> tinted(const numbers& levels, int scale = 1) {
  std::vector<numbers> channels;
  for (const int tint : {12, -10, 20}) {
    numbers& channel = channels.emplace_back();
    for (const int level : levels) channel.push_back(std::clamp(level + tint, 0, 255) * scale);
  }
  return channels;
}

bool are_close(const numbers& actual, const numbers& expected, int tolerance) {
  return std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(),
                    [&](int a, int b) { return std::abs(a - b) <= tolerance; });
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
  for (const int level : {77, 255, 256, 0x8001}) {
    check.equalizes("16 bits, all " + std::to_string(level), picture(16, colour_type::grey, {numbers(area, level)}),
                    numbers(area, level / 256));
  }
  check.equalizes("8 bits, all 77", picture(8, colour_type::grey, {numbers(area, 77)}), numbers(area, 77));
  for (const int depth : {1, 2, 4}) {
    const numbers coarse = random_levels(0, (1 << depth) - 1);
    check.equalizes("under 8 bits", picture(depth, colour_type::grey, {coarse}), equalized(coarse));
  }
}

void check_colours(checker& check) {
  const numbers dull = random_levels(90, 140);
  const numbers colourful = interleaved(tinted(equalized(dull)));
  check.equalizes("colour", picture(8, colour_type::rgb, tinted(dull)), colourful);
  check.equalizes("colour in 16 bits", picture(16, colour_type::rgb, tinted(dull, 257)), colourful);

  // The palette runs from bright to dark.
  const numbers brightness = random_levels(0, 3);
  numbers entries = brightness;
  for (int& entry : entries) entry = 3 - entry;
  test::png indexed = picture(2, colour_type::palette, {entries});
  indexed.palette = {102, 80, 110, 82, 60, 90, 62, 40, 70, 42, 20, 50};
  check.equalizes("a palette", indexed, interleaved(tinted(equalized(brightness))));

  numbers alpha = entries;
  for (int& value : alpha) value = value == 0 ? 0 : 255;
  indexed.transparency = {0};
  std::vector<numbers> visible = tinted(equalized(brightness, alpha));
  for (numbers& channel : visible) {
    for (int i = 0; i < area; ++i) channel[i] = alpha[i] == 0 ? 0 : channel[i];
  }
  visible.push_back(alpha);
  check.equalizes("a palette with a transparent entry", indexed, interleaved(visible));

  check.equalizes("opaque alpha", picture(8, colour_type::rgba, {dull, dull, dull, numbers(area, 255)}),
                  equalized(dull));
  check.equalizes("nothing visible", picture(8, colour_type::grey_alpha, {dull, numbers(area)}), numbers(2 * area));
  alpha[0] = 100;
  numbers deep_alpha = alpha;
  for (int& value : deep_alpha) value *= 257;
  check.equalizes("16 bits, with alpha", picture(16, colour_type::grey_alpha, {dull, deep_alpha}),
                  interleaved({equalized(dull, alpha), alpha}));
}

/// Each example's arguments, to read `in` and write `out`.
std::vector<words> commands(const std::string& in, const std::string& out) {
  return {{"equalize", in, out}, {"adaptive_equalize", in, out}, {"compare_regions", in, in, out}};
}

void check_other_examples(checker& check) {
  const numbers dull = random_levels(90, 140);
  test::write_png("grey.png", picture(8, colour_type::grey, {dull}));
  const outcome grey = check.run({"adaptive_equalize", "grey.png", "out.png"});
  check.expect("adaptive_equalize writes grey", grey.samples.size() == area);
  if (grey.samples.size() != area) return;

  test::write_png("opaque.png", picture(8, colour_type::rgba, {dull, dull, dull, numbers(area, 255)}));
  check.expect("adaptive_equalize reads opaque alpha",
               check.run({"adaptive_equalize", "opaque.png", "out.png"}).samples == grey.samples);
  test::write_png("in.png", picture(8, colour_type::rgb, tinted(dull)));
  check.expect("adaptive_equalize keeps colours",
               check.run({"adaptive_equalize", "in.png", "out.png"}).samples == interleaved(tinted(grey.samples)));

  const auto all_refuse = [&](const test::png& in, const char* cause) {
    test::write_png("in.png", in);
    check.refuses({"adaptive_equalize", "in.png", "out.png"}, "cannot read in.png: ", cause);
    check.refuses({"compare_regions", "opaque.png", "in.png", "out.png"}, "cannot read in.png: ", cause);
  };
  all_refuse(picture(8, colour_type::grey_alpha, {dull, dull}), "transparent");
  all_refuse(picture(16, colour_type::grey, {dull}), "16-bit");
  check.refuses({"compare_regions", "grey.png", "grey.png", "out.png", "in.png"}, "cannot read in.png: ", "16-bit");
}

void check_orientations(checker& check) {
  // The stored picture's quarters are, from dark to bright: top left, top right, bottom left and bottom right.
  constexpr int cols = 160;
  constexpr int rows = 120;
  std::vector<unsigned char> stored;
  for (int y = 0; y < rows; ++y) {
    for (int x = 0; x < cols; ++x) stored.push_back(60 + (x < cols / 2 ? 0 : 40) + (y < rows / 2 ? 0 : 80));
  }
  // For each of EXIF's orientations, the quarters that are seen in those four places. 0 and 9 mean nothing.
  const std::array<numbers, 10> seen = {{{0, 1, 2, 3},
                                         {0, 1, 2, 3},
                                         {1, 0, 3, 2},
                                         {3, 2, 1, 0},
                                         {2, 3, 0, 1},
                                         {0, 2, 1, 3},
                                         {2, 0, 3, 1},
                                         {3, 1, 2, 0},
                                         {1, 3, 0, 2},
                                         {0, 1, 2, 3}}};
  for (int orientation = 0; orientation < 10; ++orientation) {
    test::write_jpeg("in.jpg", cols, rows, stored, orientation);
    const outcome out = check.run({"equalize", "in.jpg", "out.png"});
    const bool turned = orientation >= 5 && orientation <= 8;
    const bool sized = out.width == (turned ? rows : cols) && out.samples.size() == stored.size();
    numbers quarters;
    if (sized) {
      for (const int corner : {0, out.width - 1, (cols * rows) - out.width, (cols * rows) - 1})
        quarters.push_back((out.samples[corner] + 42) / 85);
    }
    check.expect("orientation " + std::to_string(orientation), quarters == seen[orientation]);
  }
  test::write_jpeg("in.jpg", 16, 8, stored, 6);
  for (const words& command : commands("in.jpg", "out.png")) {
    const outcome out = check.run(command);
    check.expect(command[0] + " turns a JPEG upright", out.width == 8 && out.height == 16);
  }
}

void check_formats(checker& check) {
  const numbers dull = random_levels(90, 140);
  test::write_png("in.png", picture(8, colour_type::rgb, tinted(dull)));
  for (const char* name : {"out.jpg", "out.JPEG"}) {
    const outcome out = check.run({"equalize", "in.png", name});
    check.expect(std::string(name) + " holds the picture as a JPEG",
                 test::read_file(name).rfind("\xff\xd8", 0) == 0 &&
                     are_close(out.samples, interleaved(tinted(equalized(dull))), 24));
  }
  check.run({"equalize", "in.png", "out"});
  check.expect("a name with no extension holds a PNG", test::read_file("out").rfind("\x89PNG", 0) == 0);
  for (const words& command : commands("in.png", "out.bmp"))
    check.refuses(command, "cannot write out.bmp: ", "PNG and JPEG");
  for (const words& command : commands("in.png", "missing/out.png"))
    check.refuses(command, "cannot write missing/out.png: ", "No such file or directory");

  test::write_png("in.png", picture(8, colour_type::grey_alpha, {dull, dull}));
  check.refuses({"equalize", "in.png", "clear.jpg"}, "cannot write clear.jpg: ", "transparent");
  test::write_png("in.png", {65501, 1, 1, colour_type::grey, numbers(65501)});
  check.refuses({"equalize", "in.png", "wide.jpg"}, "cannot write wide.jpg: ", "65,500");

  std::ofstream("in.webp") << std::string("RIFF\x1a\0\0\0WEBPVP8L\x0d\0\0\0\x2f\0\0\0", 24);
  std::ofstream("empty.png") << "";
  std::ofstream("cut.png") << test::read_file("in.png").substr(0, 100);
  for (const std::string name : {"in.webp", "empty.png", "cut.png"})
    check.refuses({"equalize", name, "none.png"}, "cannot read " + name + ": ", "PNG or JPEG");
  check.refuses({"equalize", "missing.png", "none.png"}, "cannot read missing.png: ", "No such file or directory");
  check.refuses({"equalize", ".", "none.png"}, "cannot read .: ", "Is a directory");
}

void check_replacing(checker& check) {
  const numbers dull = random_levels(90, 140);
  const auto write_dull = [&](const char* path) { test::write_png(path, picture(8, colour_type::grey, {dull})); };
  fs::create_directory("folder");
  write_dull("folder/only.png");
  const std::string original = test::read_file("folder/only.png");

  // To the program, a limit on the size of files is a disk that fills. Its line of error is shorter than the limit.
  for (const words& command : commands("folder/only.png", "folder/only.png")) {
    const outcome out = check.run(command, 64);
    check.expect(command[0] + " leaves the old file whole, and no other, when the disk fills",
                 out.exit_code == 1 && out.error == "cannot write folder/only.png: File too large\n" &&
                     test::read_file("folder/only.png") == original &&
                     std::distance(fs::directory_iterator("folder"), {}) == 1);
  }

  const fs::perms unusual = fs::perms::owner_read | fs::perms::owner_write | fs::perms::others_read;
  fs::permissions("folder/only.png", unusual);
  fs::create_symlink("only.png", "folder/link.png");
  const outcome linked = check.run({"equalize", "folder/link.png", "folder/link.png"});
  check.expect("the output may be the input, and a link to it stays a link",
               linked.samples == equalized(dull) && fs::is_symlink("folder/link.png"));
  check.expect("the output keeps its permissions", fs::status("folder/only.png").permissions() == unusual);

  write_dull("in.png");
  fs::create_symlink("new.png", "folder/dangling.png");
  check.run({"equalize", "in.png", "folder/dangling.png"});
  check.expect("a link to no file makes that file, with the usual permissions",
               fs::status("folder/new.png").permissions() == fs::status("in.png").permissions());
  fs::create_symlink("loop.png", "loop.png");
  check.refuses({"equalize", "in.png", "loop.png"}, "cannot write loop.png: ", "symbolic links");
  fs::create_directory("folder.png");
  check.refuses({"equalize", "in.png", "folder.png"}, "cannot write folder.png: ", "Is a directory");

  // Root may write to any file.
  if (geteuid() != 0) {
    fs::permissions("folder/new.png", fs::perms::owner_read);
    const outcome out = check.run({"equalize", "in.png", "folder/new.png"});
    check.expect("a read-only file is refused", out.error == "cannot write folder/new.png: Permission denied\n");
  }

  mkfifo("pipe.png", 0600);
  const int pipe = open("pipe.png", O_RDONLY | O_NONBLOCK);
  check.run({"equalize", "in.png", "pipe.png"});
  std::string piped(4096, '\0');
  piped.resize(static_cast<std::size_t>(std::max<ssize_t>(read(pipe, piped.data(), piped.size()), 0)));
  close(pipe);
  check.expect("a pipe is written to, and not replaced", piped == test::read_file("folder/new.png"));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: check_pictures <folder of the examples> <flavour> [launcher]\n", stderr);
    return EXIT_FAILURE;
  }
  checker check(words(argv, argv + argc));
  fs::remove_all("pictures_checked");
  fs::create_directory("pictures_checked");
  fs::current_path("pictures_checked");

  check_depths(check);
  check_colours(check);
  check_other_examples(check);
  // The rest concerns only the host, and each start of a program on a GPU is slow.
  if (std::string(argv[2]) != "gpu") {
    check_orientations(check);
    check_formats(check);
    check_replacing(check);
  }
  return check.passed() ? EXIT_SUCCESS : EXIT_FAILURE;
}
