#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <stoker/runtime/rng.h>

#include "train/search/dimension.h"

namespace stoker {

/// Holds a position from 0 to 1 for each dimension.
using SearchPoint = std::vector<double>;

/// Proposes a point with the tree-structured Parzen estimator (Bergstra et al., 2011), over all dimensions jointly.
/// `ranked` has every trial so far, best first, and the first `scored` of them have a result.
SearchPoint propose_with_tpe(const Dimensions& dimensions, std::span<const SearchPoint> ranked, size_t scored,
                             Rng& rng);

}  // namespace stoker
