// kerf's types pass between a plain C++ file and CUDA files that have other flags. This needs no device.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "unit.h"

namespace {

template <test::build Build>
bool types_pass() {
  using unit = test::unit<Build>;
  const int pixels[] = {0, 1, -1, 2, 70, -1};
  const bool binned = unit::bin_of_last(kerf::image(pixels, 2, 2, 3), kerf::even_bins<int>(0, 100, 4)) == 2;
  const bool measured = unit::bytes_of(kerf::layout(kerf::array<char>(3), kerf::array<double>(2))) == 24;

  // An output that is too short is refused before the device is needed.
  float values[4] = {};
  kerf::status copy;
  const kerf::status refused = unit::scan({values, 3}, {values + 3, 1});
  unit::copy_status(refused, copy);
  const bool copied = copy.code() == cudaErrorInvalidValue && std::strcmp(copy.message(), refused.message()) == 0;

  std::printf("the bin is %s, the layout is %s, and the status says \"%s\"\n", binned ? "right" : "wrong",
              measured ? "right" : "wrong", copy.message());
  return binned && measured && copied;
}

}  // namespace

int main() {
  return types_pass<test::build::unusual>() && types_pass<test::build::older>() ? EXIT_SUCCESS : EXIT_FAILURE;
}
