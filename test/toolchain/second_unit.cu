// Linked with every_call.cu. The two share templates, inline functions and option tags, so a definition in a header
// that may not be repeated fails to link.
#include <kerf/kerf.cuh>

namespace {

__global__ void scan_backwards(cuda::std::span<int> values) {
  auto& storage = kerf::object<kerf::scan_storage<int>>().carve();
  const auto& by_reference = kerf::reverse;
  int& mine = values[kerf::thread_rank()];
  mine = kerf::block_scan(storage).inclusive(mine, by_reference).value;
}

}  // namespace

kerf::status sum_suffixes(cuda::std::span<int> values) {
  return kerf::launch(scan_backwards, 1, static_cast<unsigned>(values.size()), kerf::object<kerf::scan_storage<int>>(),
                      nullptr, values);
}
