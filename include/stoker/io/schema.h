#pragma once

#include <filesystem>

#include <stoker/core/schema.h>

namespace stoker {

/// Reads Merlin's `schema.json`, given the file or its folder. A file that is not one is an `IoError`.
Schema read_schema(const std::filesystem::path& path);
void write_schema(const std::filesystem::path& path, const Schema& schema);

}  // namespace stoker
