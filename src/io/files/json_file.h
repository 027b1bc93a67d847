#pragma once

#include <filesystem>

#include <stoker/core/error.h>
#include <stoker/core/json_object.h>

#include "core/messages/rethrow.h"
#include "io/files/size_limits.h"
#include "runtime/platform/paths.h"

namespace stoker {

/// Reads a file of settings that holds one JSON object. Every failure is an `IoError` that names the file.
inline JsonObject read_json_file(const std::filesystem::path& path) try {
  return JsonObject::parse(read_text_file(path, kMaxSettingsBytes));
} catch (const ArgumentError&) {
  rethrow_as<IoError>("reading '" + to_utf8(path) + "'");
}

}  // namespace stoker
