// A trap ends the CUDA context, so each case gets a process. Arguments go to doctest, to list the cases or run one.
#include "support/runner.h"

int main(int argc, char** argv) { return argc > 1 ? test::run_cases(argc, argv) : test::run_cases_apart(argv[0]); }
