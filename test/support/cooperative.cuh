// <cooperative_groups.h>, which in CUDA 12.4 does not pass -Wconversion.
#pragma once

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#include <cooperative_groups.h>
#pragma GCC diagnostic pop
