#include "support/runner.h"

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "support/require_gpu.h"

namespace test {
namespace {

using test_case = doctest::detail::TestCase;

bool needs_no_device(std::string_view argument) {
  return argument.rfind("--list-", 0) == 0 || argument == "-ltc" || argument == "-lts" || argument == "--help";
}

/// The rest of `argument`, if it begins with `option`.
std::optional<std::string> value_of(std::string_view argument, std::string_view option) {
  if (argument.rfind(option, 0) != 0) return std::nullopt;
  return std::string(argument.substr(option.size()));
}

/// The cases that are left by the filters of runner.h, or nothing if there is another argument.
std::optional<std::list<test_case>> chosen_cases(int argc, const char* const* argv) {
  const auto& registered = doctest::detail::getRegisteredTests();
  std::list<test_case> cases(registered.begin(), registered.end());
  for (int i = 1; i < argc; ++i) {
    if (const auto file = value_of(argv[i], "--source-file=*")) {
      cases.remove_if([&](const test_case& one) { return std::strstr(one.m_file.c_str(), file->c_str()) == nullptr; });
    } else if (const auto listing = value_of(argv[i], "--cases-not-in=")) {
      std::ifstream names(*listing);
      for (std::string name; std::getline(names, name);)
        cases.remove_if([&](const test_case& one) { return name == one.m_name; });
    } else {
      return std::nullopt;
    }
  }
  return cases;
}

/// The exit code of a child process that runs only this case.
int run_in_child(const char* program, const test_case& only) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    auto& registered = doctest::detail::getRegisteredTests();
    registered.clear();
    registered.insert(only);
    const std::array arguments{program, "--minimal"};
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

int run_cases_apart(int argc, const char* const* argv) {
  const auto cases = chosen_cases(argc, argv);
  if (!cases) return run_cases(argc, argv);
  // This process must not touch CUDA: a context does not survive a fork.
  std::size_t passed = 0;
  for (const test_case& one : *cases) {
    const int code = run_in_child(argv[0], one);
    if (code == skip_code) return skip_code;
    if (code == EXIT_SUCCESS) {
      ++passed;
    } else {
      std::printf("%s:%u: the case \"%s\" failed\n", one.m_file.c_str(), one.m_line, one.m_name);
    }
  }
  std::printf("%zu of %zu test cases passed\n", passed, cases->size());
  return passed > 0 && passed == cases->size() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace test
