#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/schema.h>
#include <stoker/io/text_file.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "io/files/size_limits.h"

namespace stoker {
namespace {

std::filesystem::path schema_file_at(const std::filesystem::path& path) {
  for (const char* name : {"schema.json", ".merlin/schema.json", "schema.pbtxt"}) {
    if (path_exists(path / name)) {
      return path / name;
    }
  }
  return is_folder(path) ? path / "schema.json" : path;
}

}  // namespace

Schema load_schema(const std::filesystem::path& path) {
  const std::filesystem::path file = schema_file_at(path);
  const std::string text = read_text_file(file, kMaxSettingsBytes);
  try {
    if (trim(text).starts_with("feature")) {
      throw ArgumentError("it is in protobuf's text format; have Merlin write it as JSON, or infer the schema");
    }
    Schema schema = Schema::from_json(JsonObject::parse(text));
    if (schema.empty()) {
      throw ArgumentError("it has no features");
    }
    return schema;
  } catch (const ArgumentError& error) {
    throw IoError(fmt::format("cannot read the schema '{}': {}", to_utf8(file), error.what()));
  }
}

void save_schema(const Schema& schema, const std::filesystem::path& path) {
  write_text_file(path, dump_json(schema.to_json().json(), 2) + "\n");
}

}  // namespace stoker
