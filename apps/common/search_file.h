#pragma once

#include <string>

#include <stoker/train/search.h>

#include "io/flags/flag_parser.h"

namespace app {

/// Reads the file of `--search`, which docs/search.md describes. `parser` tells which flags there are, and their types.
stoker::SearchOptions read_search_file(const std::string& path, const stoker::FlagParser& parser);

}  // namespace app
