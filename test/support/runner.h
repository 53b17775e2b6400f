// The two ways in which a test program runs its cases. Both give the program's exit code.
#pragma once

namespace test {

/// Runs doctest with the given command line.
int run_cases(int argc, const char* const* argv);

/// Runs each test case in a process of its own. `--source-file=*/name` keeps only the cases of that file, and
/// `--cases-not-in=path` drops those that a file lists. With any other argument, this is `run_cases`.
int run_cases_apart(int argc, const char* const* argv);

}  // namespace test
