// with_gpu <program> [arguments]: runs a program that knows nothing of skipping, if there is a device for it.
#include <unistd.h>

#include "support/require_gpu.h"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: with_gpu <program> [arguments]\n", stderr);
    return EXIT_FAILURE;
  }
  test::require_gpu();
  execv(argv[1], argv + 1);
  std::perror(argv[1]);
  return EXIT_FAILURE;
}
