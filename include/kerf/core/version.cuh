// kerf's version. CMake reads it from here.
#pragma once

#define KERF_VERSION_MAJOR 0
#define KERF_VERSION_MINOR 2
#define KERF_VERSION_PATCH 0

/// One number to compare: 1.2.3 is 10203.
#define KERF_VERSION ((KERF_VERSION_MAJOR * 10000) + (KERF_VERSION_MINOR * 100) + KERF_VERSION_PATCH)
