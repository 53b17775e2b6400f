#include "support/runner.h"

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "support/require_gpu.h"

namespace test {
namespace {

bool needs_no_device(std::string_view argument) {
  return argument.rfind("--list-", 0) == 0 || argument == "-ltc" || argument == "-lts" || argument == "--help";
}

/// The exit code of a child process that runs the `number`-th case, counted from 1.
int run_in_child(const char* program, std::size_t number) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const std::string first = "--first=" + std::to_string(number);
    const std::string last = "--last=" + std::to_string(number);
    const std::array arguments{program, first.c_str(), last.c_str(), "--minimal"};
    std::exit(run_cases(static_cast<int>(arguments.size()), arguments.data()));
  }
  int status = 0;
  const bool exited = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
  return exited ? WEXITSTATUS(status) : EXIT_FAILURE;
}

}  // namespace

int run_cases(int argc, const char* const* argv) {
  if (std::none_of(argv + 1, argv + argc, needs_no_device)) require_gpu();
  return doctest::Context(argc, argv).run();
}

int run_cases_apart(const char* program) {
  // This process must not touch CUDA: a context does not survive a fork.
  const std::size_t cases = doctest::detail::getRegisteredTests().size();
  std::size_t passed = 0;
  for (std::size_t number = 1; number <= cases; ++number) {
    const int code = run_in_child(program, number);
    if (code == skip_code) return skip_code;
    if (code == EXIT_SUCCESS) {
      ++passed;
    } else {
      std::printf("case %zu failed; run it alone with --first=%zu --last=%zu\n", number, number, number);
    }
  }
  std::printf("%zu of %zu test cases passed\n", passed, cases);
  return cases > 0 && passed == cases ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace test
