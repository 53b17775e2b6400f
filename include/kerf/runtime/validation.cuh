// The checks that every call of the device layer makes on its ranges, images and functions.
#pragma once

#include <initializer_list>
#include <kerf/arch/host_code.cuh>
#include <kerf/runtime/options.cuh>

#define KERF_DETAIL_NAMED_FUNCTION                                                                                    \
  "kerf: on the host a function's name stands for host code, which a kernel cannot call; use a lambda or a function " \
  "object"

namespace kerf::detail {
namespace {

/// A range or image that a call was given, without its type.
struct operand {
  const char* name;
  bool written;
  const void* data;
  size_t rows;
  size_t cols;
  size_t row_stride;
  size_t col_stride;
  size_t element_bytes;
  size_t alignment;
  bool in_memory;
  bool may_overlap;  // its elements, with each other

  /// It is written unless its elements are const.
  template <class T>
  operand(plane<T> memory, const char* called, bool overlapping = false)
      : name(called),
        written(!cuda::std::is_const_v<T>),
        data(const_cast<const plain<T>*>(memory.data)),
        rows(memory.rows),
        cols(memory.cols),
        row_stride(memory.row_stride),
        col_stride(memory.col_stride),
        element_bytes(sizeof(T)),
        alignment(alignof(T)),
        in_memory(!is_from_generator<T>),
        may_overlap(overlapping && !written) {
    detail::refuse_volatile<T>();
  }

  [[nodiscard]] size_t start() const { return address_of(data); }
  [[nodiscard]] size_t end() const {
    if (!in_memory) return 0;
    return start() + (plane<byte>{nullptr, rows, cols, row_stride, col_stride}.extent_bytes() * element_bytes);
  }

  /// Whether each element lies where the same one of `other` does.
  [[nodiscard]] bool coincides_with(const operand& other) const {
    return data == other.data && element_bytes == other.element_bytes &&
           (rows == 1 || row_stride == other.row_stride) && (cols == 1 || col_stride == other.col_stride);
  }
};

/// With KERF_CHECKS, refuses memory that the current device cannot reach. `name` says which argument it is.
inline status check_accessible(const void* pointer, const char* name) {
  if constexpr (checks_enabled) {
    cudaPointerAttributes attributes{};
    KERF_DETAIL_TRY(from_cuda(cudaPointerGetAttributes(&attributes, pointer), "look up a pointer"));
    if (attributes.devicePointer == nullptr && attributes.type == cudaMemoryTypeDevice) {
      return refuse(cudaErrorInvalidValue, "kerf: %s: %p is on device %d, which the current device cannot reach", name,
                    pointer, attributes.device);
    }
    size_t reaches_pageable = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrPageableMemoryAccess, reaches_pageable));
    if (attributes.devicePointer == nullptr && reaches_pageable == 0) {
      return refuse(cudaErrorInvalidValue, "kerf: %s: %p is host memory, which the device cannot reach", name, pointer);
    }
  }
  return {};
}

/// Refuses a size or stride that is negative, and rows that run into each other.
inline status check_shape(const operand& memory) {
  // Three factors of 21 bits cannot overflow, which spares a small call the divisions.
  const auto reaches = [bytes = memory.element_bytes](size_t count, size_t stride) {
    return (count | stride | bytes) >> 21 == 0 || count <= PTRDIFF_MAX / bytes / larger<size_t>(stride, 1);
  };
  const auto as_signed = [](size_t number) { return static_cast<ptrdiff_t>(number); };
  if (as_signed(memory.cols) >= 0 && !reaches(memory.cols, memory.col_stride) && memory.col_stride != 1) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: a column stride of %td is negative or too large", memory.name,
                  as_signed(memory.col_stride));
  }
  if (!reaches(memory.rows, memory.row_stride) || !reaches(memory.cols, memory.col_stride) ||
      !reaches(memory.rows, memory.cols)) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: %td x %td elements at a pitch of %td is negative or too large",
                  memory.name, as_signed(memory.rows), as_signed(memory.cols), as_signed(memory.row_stride));
  }
  if (memory.rows == 0 || memory.cols == 0 || memory.may_overlap) return {};
  if (memory.cols > 1 && memory.col_stride == 0) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: the %zu elements of a row overlap at a column stride of 0",
                  memory.name, memory.cols);
  }
  const bool rows_apart = memory.rows == 1 || (memory.cols - 1) * memory.col_stride < memory.row_stride;
  const bool cols_apart = memory.cols == 1 || (memory.rows - 1) * memory.row_stride < memory.col_stride;
  if ((memory.rows == 1 || memory.row_stride > 0) && (rows_apart || cols_apart)) return {};
  const char* remedy = memory.written ? "" : "; if that is meant, give kerf::image a step too";
  // A transposed view has the pitch of its image as its column stride, and that is the number to correct.
  if (memory.row_stride == 1 && memory.col_stride > 1) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: columns of %zu elements overlap at a column stride of %zu%s",
                  memory.name, memory.rows, memory.col_stride, remedy);
  }
  return refuse(cudaErrorInvalidValue, "kerf: %s: rows of %zu elements overlap at a pitch of %zu%s", memory.name,
                memory.cols, memory.row_stride, remedy);
}

/// Refuses no address, or a bad one.
inline status check_address(const operand& memory) {
  if (memory.rows == 0 || memory.cols == 0 || !memory.in_memory) return {};
  if (memory.data == nullptr) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: %zu elements at null", memory.name, memory.rows * memory.cols);
  }
  if ((memory.start() & (memory.alignment - 1)) != 0) {
    return refuse(cudaErrorInvalidValue, "kerf: %s: %p is not aligned to %zu bytes", memory.name, memory.data,
                  memory.alignment);
  }
  return check_accessible(memory.data, memory.name);
}

inline status check_apart(const operand& written, const operand& other) {
  if (larger(written.start(), other.start()) >= smaller(written.end(), other.end())) return {};
  const bool plural = written.name[std::strlen(written.name) - 1] == 's';
  return refuse(cudaErrorInvalidValue, "kerf: %s overlap%s %s; they start at %p and %p", written.name,
                plural ? "" : "s", other.name, written.data, other.data);
}

/// Whether a call's second operand may be its first.
enum class in_place : bool { refused, allowed };

/// Refuses bad addresses, and an operand or a workspace that would overwrite another. The shapes have been checked, and
/// inputs are listed first.
template <class... Options>
status check_memory([[maybe_unused]] std::initializer_list<operand> operands, [[maybe_unused]] in_place rule,
                    [[maybe_unused]] const Options&... options) {
  // A size may be asked for before there is any memory.
  if constexpr (!has_option<workspace_size_option, Options...>) {
    const operand* first = operands.begin();
    for (const operand& memory : operands) {
      KERF_DETAIL_TRY(check_address(memory));
      for (const operand* earlier = first; memory.written && earlier != &memory; ++earlier) {
        if (rule == in_place::allowed && &memory == first + 1 && memory.coincides_with(*earlier)) continue;
        KERF_DETAIL_TRY(check_apart(memory, *earlier));
      }
      if constexpr (has_option<workspace_option, Options...>) {
        const auto given = detail::as_plane(detail::option_value<workspace_option>(options...));
        KERF_DETAIL_TRY(check_apart({given, "the workspace"}, memory));
      }
    }
  }
  return {};
}

/// Refuses a `length` that may mean all of `size` items or none.
template <class... Options>
status check_length([[maybe_unused]] size_t size, [[maybe_unused]] const Options&... options) {
  if constexpr (has_option<length_option, Options...>) {
    if (const auto length = detail::option_value<length_option>(options...); length.is_ambiguous(size)) {
      return refuse(cudaErrorInvalidValue,
                    "kerf: an unsigned length that reads as %lld may mean all items or none; pass a signed length",
                    static_cast<long long>(length.value));
    }
  }
  return {};
}

/// Refuses a pointer to host code. Function objects pass, and so does the address of a device function.
template <class Function>
status check_function([[maybe_unused]] const Function& function, [[maybe_unused]] const char* name) {
  static_assert(!cuda::std::is_function_v<Function>, KERF_DETAIL_NAMED_FUNCTION);
  if constexpr (cuda::std::is_function_v<cuda::std::remove_pointer_t<Function>>) {
    const auto* address = reinterpret_cast<const void*>(function);
    if (address == nullptr || is_host_code(address)) {
      return refuse(cudaErrorInvalidValue, "kerf: %s: %p is no device function; use a lambda or a function object",
                    name, address);
    }
  }
  return {};
}

/// The same for the options that hold a function.
template <class... Options>
status check_functions(const Options&... options) {
  static_assert(!(names_function<Options> || ...), KERF_DETAIL_NAMED_FUNCTION);
  KERF_DETAIL_TRY(detail::check_function(detail::option_or<op_option>(sum{}, options...), "op"));
  return detail::check_function(detail::option_or<transform_option>(unchanged{}, options...), "transform");
}

}  // namespace
}  // namespace kerf::detail
