// Precompiled for the emulated programs and for the lint.
// kerf's own headers are left out: they change often, and some programs define KERF_CHECKS.
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cuda/std/array>
#include <cuda/std/bit>
#include <cuda/std/limits>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <ostream>
#include <random>
#include <string>
#include <vector>
