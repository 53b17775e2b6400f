// A trap ends the CUDA context, so each case gets a process.
#include "support/runner.h"

int main(int argc, char** argv) { return test::run_cases_apart(argc, argv); }
