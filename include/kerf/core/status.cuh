// What a host call returns.
#pragma once

#include <driver_types.h>

#include <cstdarg>
#include <cstdio>

namespace kerf {

class status;

namespace detail {

#ifdef __GNUC__
[[gnu::format(printf, 2, 3)]]
#endif
inline status refuse(cudaError_t code, const char* format, ...);

}  // namespace detail

/// Success, or why a call did nothing. A default-constructed status is success.
class [[nodiscard]] status {
 public:
  // A call makes dozens of these. Zeroing each one's message would add over a third to its own time on the host.
  status() noexcept { message_[0] = '\0'; }

  [[nodiscard]] bool ok() const noexcept { return code_ == cudaSuccess; }
  [[nodiscard]] cudaError_t code() const noexcept { return code_; }

  /// One line that names the cause and the numbers. It lives as long as this status.
  [[nodiscard]] const char* message() const noexcept { return ok() ? "no error" : message_; }

 private:
  friend status detail::refuse(cudaError_t code, const char* format, ...);

  cudaError_t code_ = cudaSuccess;
  char message_[380];
};

/// A failed status, with a message made as by printf.
// NOLINTNEXTLINE(modernize-avoid-variadic-functions): only a C variadic has its format checked by the compiler
inline status detail::refuse(cudaError_t code, const char* format, ...) {
  status refusal;
  refusal.code_ = code;
  std::va_list numbers;
  va_start(numbers, format);
  std::vsnprintf(refusal.message_, sizeof refusal.message_, format, numbers);
  va_end(numbers);
  return refusal;
}

}  // namespace kerf
