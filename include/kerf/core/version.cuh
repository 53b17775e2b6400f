// kerf's version. CMake reads it from here.
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): they are for #if
#define KERF_VERSION_MAJOR 0
#define KERF_VERSION_MINOR 2
#define KERF_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)

/// One number to compare: 1.2.3 is 10203.
#define KERF_VERSION ((KERF_VERSION_MAJOR * 10000) + (KERF_VERSION_MINOR * 100) + KERF_VERSION_PATCH)
