#include "support/checks.cuh"

#include <unistd.h>

#include <array>
#include <stdexcept>

namespace test::detail {

void require_success(cudaError_t error, const char* call) {
  REQUIRE_MESSAGE(error == cudaSuccess, std::string(call), ": ", std::string(cudaGetErrorString(error)));
}

void require_ok(bool ok, const char* message) { REQUIRE_MESSAGE(ok, std::string(message)); }

std::string format_float(double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.17g", value);
  return text.data();
}

std::string format_bytes(const void* bytes, std::size_t size) {
  std::string text = "bytes";
  for (std::size_t i = 0; i < size; ++i) {
    std::array<char, 4> digits{};
    std::snprintf(digits.data(), digits.size(), " %02x", static_cast<const unsigned char*>(bytes)[i]);
    text += digits.data();
  }
  return text;
}

output_capture::output_capture() : file_(std::tmpfile()), original_(dup(STDOUT_FILENO)) {
  if (file_ == nullptr || original_ < 0) throw std::runtime_error("cannot capture the standard output");
  std::fflush(stdout);
  dup2(fileno(file_), STDOUT_FILENO);
}

output_capture::~output_capture() {
  std::fflush(stdout);
  dup2(original_, STDOUT_FILENO);
  close(original_);
  std::fclose(file_);
}

std::string output_capture::text() const {
  std::fflush(stdout);
  std::string text(static_cast<std::size_t>(lseek(fileno(file_), 0, SEEK_END)), '\0');
  if (pread(fileno(file_), text.data(), text.size(), 0) < 0)
    throw std::runtime_error("cannot read the captured output");
  return text;
}

void check_trap(const trap_outcome& outcome, const char* fragment) {
  require_ok(outcome.launched, outcome.message.c_str());
  INFO("the kernel ended with ", std::string(cudaGetErrorName(outcome.error)),
       " and printed: ", outcome.printed.substr(0, 500));
  // Drivers differ in which of the two they report for a trap. A bad address is neither.
  const bool trapped = outcome.error == cudaErrorLaunchFailure || outcome.error == cudaErrorIllegalInstruction;
  CHECK(trapped);
  CHECK_MESSAGE(outcome.printed.find(fragment) != std::string::npos, "expected: ", std::string(fragment));
}

}  // namespace test::detail
