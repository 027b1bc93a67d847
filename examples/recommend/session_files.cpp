#include "recommend/session_files.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/io/schema.h>
#include <stoker/tabular/parquet.h>
#include <stoker/tabular/table.h>

namespace example {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> id_columns(const RecommendFlags& flags) {
  return flags.user_column.empty() ? std::vector<std::string>{"session_id", "user_id"} : std::vector{flags.user_column};
}

stoker::Schema with_item_column(const stoker::Schema& schema, const std::string& name) {
  std::vector<stoker::Feature> features =
      schema.excluding_by_name({name}).excluding_by_tag(stoker::kItemIdTag).features();
  features.emplace_back(schema[name]).tags = {stoker::kItemIdTag};
  return stoker::Schema(features);
}

stoker::Schema whole_schema(const RecommendFlags& flags, const std::vector<fs::path>& paths,
                            const stoker::Logger& logger) {
  const fs::path file = flags.schema.empty() ? fs::path(flags.train) / "schema.json" : fs::path(flags.schema);
  if (std::error_code absent; flags.schema.empty() && !fs::exists(file, absent)) {
    return stoker::tabular::infer_schema(paths, {.item_column = flags.item_column, .logger = logger});
  }
  const stoker::Schema schema = stoker::read_schema(file).excluding_by_tag("target");
  logger.info(fmt::format("the schema is that of '{}'", file.string()));
  return flags.item_column.empty() ? schema : with_item_column(schema, flags.item_column);
}

const stoker::Feature& find_item_list(const stoker::Schema& schema, const RecommendFlags& flags) {
  if (schema.select_by_tag(stoker::kItemIdTag).empty()) {
    throw stoker::DataError(
        fmt::format("no column of '{}' is named or tagged as the items; give --item_column, one of {}", flags.train,
                    schema.names()));
  }
  const stoker::Feature& item = schema.item_id();
  if (!item.is_list) {
    throw stoker::DataError(fmt::format(
        "'{}' has one item a row in '{}', not a list; give a log like that as --interactions", flags.train, item.name));
  }
  return item;
}

}  // namespace

std::vector<fs::path> list_windows(const fs::path& folder) {
  std::vector<fs::path> windows;
  for (const fs::path& file : stoker::tabular::parquet_paths({folder})) {
    if (fs::path window = folder / *file.lexically_relative(folder).begin();
        windows.empty() || window != windows.back()) {
      windows.push_back(std::move(window));
    }
  }
  return windows;
}

stoker::Schema choose_schema(const RecommendFlags& flags, const std::vector<fs::path>& paths,
                             const stoker::Logger& logger) {
  const stoker::Schema schema = whole_schema(flags, paths, logger);
  const std::string& item = find_item_list(schema, flags).name;
  std::vector<std::string> names =
      flags.features == "none" ? std::vector<std::string>() : split_at_commas(flags.features);
  for (const stoker::Feature& feature : schema) {
    const bool is_input = feature.kind != stoker::FeatureKind::Other;
    if (!is_input && std::ranges::count(names, feature.name) > 0) {
      throw stoker::ArgumentError(fmt::format(
          "--features names '{}', which is neither categorical nor continuous; say which in --schema", feature.name));
    }
    const bool is_an_id =
        feature.has_tag(stoker::kItemIdTag) || std::ranges::count(id_columns(flags), feature.name) > 0;
    if (flags.features.empty() && is_input && !is_an_id) {
      names.push_back(feature.name);
    }
  }
  std::erase(names, item);
  logger.info(fmt::format("the items are in '{}', with the side features {}", item, names));
  names.insert(names.begin(), item);
  return schema.select_by_name(names);
}

std::vector<std::string> read_session_ids(const RecommendFlags& flags, const fs::path& path) {
  for (const std::string& column : id_columns(flags)) {
    try {
      std::vector<std::string> ids;
      for (const fs::path& file : stoker::tabular::parquet_paths({path})) {
        std::ranges::move(stoker::tabular::read_table(file, {.columns = {column}}).texts(column),
                          std::back_inserter(ids));
      }
      return ids;
    } catch (const stoker::DataError&) {
      if (!flags.user_column.empty()) {
        throw;
      }
    }
  }
  return {};
}

}  // namespace example
