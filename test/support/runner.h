// The two ways in which a test program runs its cases. Both give the program's exit code.
#pragma once

namespace test {

/// Runs doctest with the given command line.
int run_cases(int argc, const char* const* argv);

/// Runs each test case in a process of its own.
int run_cases_apart(const char* program);

}  // namespace test
