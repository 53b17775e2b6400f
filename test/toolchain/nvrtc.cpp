// nvrtc <options>: compiles the calls of kernels.cuh with NVRTC, which needs no device. Any warning is a failure.
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <string>

int main(int argc, char** argv) {
  const char* source = R"(
    #include <kernels.cuh>
    extern "C" __global__ void kernel(const int* values, toolchain::answers* out) {
      toolchain::call_everything({values, toolchain::threads}, *out);
    }
    extern "C" __global__ void parts_kernel(int stages, int* out) {
      out[threadIdx.x] = toolchain::pass_through_parts(stages);
    }
    extern "C" __global__ void grid_kernel(const int* values, int* out, kerf::grid_carry<int> carry) {
      toolchain::scan_grid({values, toolchain::threads}, {out, toolchain::threads}, carry);
    }
    extern "C" __global__ void select_kernel(const int* values, int* out) {
      toolchain::select_smallest({values, toolchain::threads}, {out, 2}, {out + 2, 2});
    }
    extern "C" __global__ void rank_kernel(const int* values, int* out, size_t size, size_t offsets) {
      toolchain::sort_by_remainder({values, size}, {out, 2 * size}, {out + 2 * size, offsets});
    })";
  nvrtcProgram program = nullptr;
  nvrtcResult result = nvrtcCreateProgram(&program, source, "kernel.cu", 0, nullptr, nullptr);
  if (result == NVRTC_SUCCESS) result = nvrtcCompileProgram(program, argc - 1, argv + 1);

  std::size_t log_bytes = 1;
  std::size_t cubin_bytes = 0;
  nvrtcGetProgramLogSize(program, &log_bytes);
  std::string log(log_bytes, '\0');
  nvrtcGetProgramLog(program, log.data());
  nvrtcGetCUBINSize(program, &cubin_bytes);
  nvrtcDestroyProgram(&program);
  std::printf("%s%s: %zu bytes of machine code\n", log.c_str(), nvrtcGetErrorString(result), cubin_bytes);
  return result == NVRTC_SUCCESS && log[0] == '\0' && cubin_bytes > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
