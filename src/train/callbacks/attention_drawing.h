#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <stoker/train/callbacks/attention.h>

#include "io/heat_map.h"

namespace stoker {

/// With a title, and notes that say where it comes from.
HeatMap to_heat_map(const AttentionMap& map);

/// The built-in visualizer's files for one batch: `folder/<source>/layer-L-head-H.svg`, in place of that source's
/// earlier ones. Throws an `IoError`.
void write_heat_maps(const std::filesystem::path& folder, const std::vector<AttentionMap>& maps);

}  // namespace stoker
