#include "emulator/launching.cuh"
#include "support/support.cuh"

namespace {

__global__ void trap_in_thread(unsigned culprit) {
  if (threadIdx.x == culprit) {
    printf("thread %u gives up\n", culprit);
    __trap();
  }
  __syncthreads();
}

}  // namespace

// Two cases, because the second passes only in a process of its own.
TEST_CASE("a trap in the first thread is seen, with what it printed") {
  test::expect_trap([] { return test::launch(trap_in_thread, 1, 64, 0, 0U); }, "thread 0 gives up");
}

TEST_CASE("a trap ends a kernel whose other threads wait at a barrier") {
  test::run(test::launch(trap_in_thread, 2, 64, 0, 64U));
  test::expect_trap([] { return test::launch(trap_in_thread, 2, 64, 0, 63U); }, "thread 63 gives up");
}
