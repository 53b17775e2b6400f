// Another path to the binning of loaded samples, which programs may include.
#pragma once

#include <kerf/block/histogram/binning.cuh>
