// The operators that torch_cumsum.py loads: running sums and top-k along the rows of a matrix, whatever its strides.
// It leaves out torch/extension.h, which is slow to compile.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include <kerf/kerf.cuh>
#include <tuple>

namespace {

// An mdspan needs positive strides, of which one steps over the whole of the other dimension. Slices and transposes
// usually have them. An expanded tensor, or the overlapping windows of unfold(), do not.
bool suits_mdspan(const at::Tensor& matrix) {
  const int64_t down = matrix.stride(0);
  const int64_t across = matrix.stride(1);
  return down > 0 && across > 0 && (down >= across * matrix.size(1) || across >= down * matrix.size(0));
}

// A tensor's strides count elements, as an mdspan's do. A contiguous tensor may have any stride where its size is 1.
template <class T>
kerf::image_view<T> as_image(T* data, const at::Tensor& matrix) {
  if (matrix.is_contiguous()) return kerf::image(data, matrix.size(0), matrix.size(1));
  const cuda::std::dextents<size_t, 2> sizes(matrix.size(0), matrix.size(1));
  const cuda::std::array<int64_t, 2> strides = {matrix.stride(0), matrix.stride(1)};
  return {data, cuda::std::layout_stride::mapping(sizes, strides)};
}

// kerf sums at::Half and at::BFloat16 in float, and rounds each result once.
template <class T>
at::Tensor cumsum_rows_of(const at::Tensor& matrix) {
  const c10::cuda::CUDAGuard on_its_device(matrix.device());
  const at::Tensor in = suits_mdspan(matrix) ? matrix : matrix.contiguous();
  at::Tensor out = at::empty(in.sizes(), in.options());
  const kerf::status scanned =
      kerf::device::inclusive_scan_rows(as_image(in.const_data_ptr<T>(), in), as_image(out.mutable_data_ptr<T>(), out),
                                        kerf::stream(c10::cuda::getCurrentCUDAStream()));
  TORCH_CHECK(scanned.ok(), scanned.message());
  return out;
}

at::Tensor cumsum_rows(const at::Tensor& matrix) {
  TORCH_CHECK(matrix.dim() == 2, "cumsum_rows takes a matrix");
  if (matrix.scalar_type() == at::kHalf) return cumsum_rows_of<at::Half>(matrix);
  if (matrix.scalar_type() == at::kBFloat16) return cumsum_rows_of<at::BFloat16>(matrix);
  TORCH_CHECK(matrix.scalar_type() == at::kFloat, "cumsum_rows takes float32, float16 or bfloat16");
  return cumsum_rows_of<float>(matrix);
}

// The k largest values of each row, best first, and their indices. Of equal values the lower index wins.
std::tuple<at::Tensor, at::Tensor> top_k_rows(const at::Tensor& matrix, int64_t k) {
  TORCH_CHECK(matrix.dim() == 2 && k >= 0 && k <= matrix.size(1), "top_k_rows takes a matrix, and a k up to its width");
  const c10::cuda::CUDAGuard on_its_device(matrix.device());
  const at::Tensor in = suits_mdspan(matrix) ? matrix : matrix.contiguous();
  at::Tensor values = at::empty({in.size(0), k}, in.options());
  at::Tensor indices = at::empty(values.sizes(), in.options().dtype(at::kLong));

  const auto select = [&](auto element) {
    using type = decltype(element);
    return kerf::device::top_k_rows(as_image(static_cast<const type*>(in.const_data_ptr()), in),
                                    as_image(indices.mutable_data_ptr<int64_t>(), indices),
                                    kerf::values_to(as_image(static_cast<type*>(values.mutable_data_ptr()), values)),
                                    kerf::best_first, kerf::stream(c10::cuda::getCurrentCUDAStream()));
  };
  TORCH_CHECK(in.scalar_type() == at::kFloat || in.scalar_type() == at::kBFloat16,
              "top_k_rows takes float32 or bfloat16");
  const kerf::status selected = in.scalar_type() == at::kFloat ? select(float{}) : select(at::BFloat16{});
  TORCH_CHECK(selected.ok(), selected.message());
  return {values, indices};
}

}  // namespace

TORCH_LIBRARY(kerf_example, library) {
  library.def("cumsum_rows(Tensor matrix) -> Tensor");
  library.def("top_k_rows(Tensor matrix, int k) -> (Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(kerf_example, CUDA, library) {
  library.impl("cumsum_rows", cumsum_rows);
  library.impl("top_k_rows", top_k_rows);
}
