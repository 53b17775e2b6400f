// Layouts: a kernel's shared memory, described once for the host and the kernel as a tree of parts.
//
// The leaves hold data: array, matrix, padded and object (regions.cuh), and swizzled. The other parts arrange parts:
// layout and overlay (compound.cuh), repeat, phases and guarded. part.cuh has what all of them can do.
#pragma once

#include <kerf/memory/compound.cuh>
#include <kerf/memory/guarded.cuh>
#include <kerf/memory/phases.cuh>
#include <kerf/memory/regions.cuh>
#include <kerf/memory/repeat.cuh>
#include <kerf/memory/swizzled.cuh>
