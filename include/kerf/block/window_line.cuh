// Another path to kerf::border, which programs may include. The manual's is <kerf/block/block_window.cuh>.
#pragma once

#include <kerf/block/window/line.cuh>
