// The operator that torch_cumsum.py loads: running sums along the rows of a matrix, whatever its strides.
// It leaves out torch/extension.h, which is slow to compile.
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include <kerf/kerf.cuh>

namespace {

// A tensor's strides count elements, as an mdspan's do, so a slice or a transpose needs no copy.
template <class T>
auto as_image(T* data, const at::Tensor& matrix) {
  const cuda::std::dextents<int64_t, 2> sizes(matrix.size(0), matrix.size(1));
  const cuda::std::array<int64_t, 2> strides = {matrix.stride(0), matrix.stride(1)};
  return cuda::std::mdspan(data, cuda::std::layout_stride::mapping(sizes, strides));
}

at::Tensor cumsum_rows(const at::Tensor& in) {
  TORCH_CHECK(in.dim() == 2 && in.scalar_type() == at::kFloat, "cumsum_rows takes a matrix of float32");
  const c10::cuda::CUDAGuard on_its_device(in.device());
  at::Tensor out = at::empty(in.sizes(), in.options());
  if (in.numel() == 0) return out;
  TORCH_CHECK(in.stride(0) > 0 && in.stride(1) > 0, "cumsum_rows takes no expanded tensor; call contiguous() first");
  const kerf::status scanned = kerf::device::inclusive_scan_rows(as_image(in.const_data_ptr<float>(), in),
                                                                 as_image(out.mutable_data_ptr<float>(), out),
                                                                 kerf::stream(c10::cuda::getCurrentCUDAStream()));
  TORCH_CHECK(scanned.ok(), scanned.message());
  return out;
}

}  // namespace

TORCH_LIBRARY(kerf_example, library) { library.def("cumsum_rows(Tensor matrix) -> Tensor"); }
TORCH_LIBRARY_IMPL(kerf_example, CUDA, library) { library.impl("cumsum_rows", cumsum_rows); }
