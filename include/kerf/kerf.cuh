// All of kerf. A host compiler gets the layouts, binners and status; NVRTC gets everything but the device layer.
#pragma once

#include <kerf/arch/compiler.cuh>
#include <kerf/bins/edge_bins.cuh>
#include <kerf/bins/even_bins.cuh>
#include <kerf/bins/fixed_point.cuh>
#include <kerf/core/version.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/memory/view_as.cuh>

#ifndef __CUDACC_RTC__
#include <kerf/core/status.cuh>
#include <kerf/memory/describe.cuh>
#endif

#ifdef KERF_DETAIL_KERNELS
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_histogram_set.cuh>
#include <kerf/block/block_rank.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/block/block_select.cuh>
#include <kerf/block/block_window.cuh>
#include <kerf/group/groups.cuh>
#include <kerf/memory/remote.cuh>
#include <kerf/scan/grid_carry.cuh>
#include <kerf/tile/for_each.cuh>
#include <kerf/tile/load_store.cuh>
#include <kerf/warp/warp_scan.cuh>
#include <kerf/warp/warp_select.cuh>

#ifndef __CUDACC_RTC__
#include <kerf/device/fit.cuh>
#include <kerf/device/histogram.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/device/scan.cuh>
#include <kerf/device/sort.cuh>
#include <kerf/device/top_k.cuh>
#include <kerf/device/window.cuh>
#endif
#endif
