#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/tabular/parquet.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "runtime/platform/paths.h"
#include "tabular/parquet/column_survey.h"

namespace stoker::tabular {
namespace {

/// Returns "itemid" for "item_id/list", "ItemIds" and "item-id-seq".
std::string name_stem(std::string_view name) {
  std::string stem = to_lower(name);
  std::erase_if(stem, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
  for (const std::string_view ending : {"list", "sequence", "seq", "s"}) {
    stem.resize(stem.size() - (stem.ends_with(ending) ? ending.size() : 0));
  }
  return stem;
}

bool holds_ids(const ColumnSurvey& column) {
  return column.type.kind != ValueKind::Time && !column.has_fraction && column.least >= 0 && column.most < 0x1p62;
}

/// Prefers a list with an item-like name, then the only list of integers with no gaps, then a scalar with an item-like
/// name.
std::string likely_item_column(const std::vector<ColumnSurvey>& columns) {
  static constexpr std::array kStems = {"itemid", "item", "productid", "product", "movieid", "sessitemid"};
  std::vector<const ColumnSurvey*> named;
  std::vector<const ColumnSurvey*> lists;
  for (const ColumnSurvey& column : columns) {
    const bool has_name = std::ranges::count(kStems, name_stem(column.name)) > 0;
    if (has_name) {
      named.insert(column.type.is_list ? named.begin() : named.end(), &column);
    } else if (column.problem.empty() && column.type.is_list && column.type.kind == ValueKind::Whole &&
               !column.has_missing_items) {
      lists.push_back(&column);
    }
  }
  // Where the column with the name cannot be used, another must not be taken for it.
  const bool by_name = !named.empty() && (named.front()->type.is_list || !named.front()->problem.empty());
  const auto& candidates = by_name || lists.size() != 1 ? named : lists;
  return !candidates.empty() && holds_ids(*candidates.front()) ? candidates.front()->name : "";
}

FeatureKind likely_kind(const ColumnSurvey& column, const InferOptions& options) {
  constexpr double kLikelyEpochSeconds = 1e8;
  const double size = std::max(-column.least, column.most);
  if (column.type.kind == ValueKind::Real) {
    return size < kLikelyEpochSeconds ? FeatureKind::Continuous : FeatureKind::Other;
  }
  if (column.type.kind != ValueKind::Whole || size >= static_cast<double>(options.max_cardinality) ||
      name_stem(column.name) == "sessionid") {
    return FeatureKind::Other;
  }
  return column.least < 0 ? FeatureKind::Continuous : FeatureKind::Categorical;
}

Feature likely_feature(const ColumnSurvey& column, bool is_item, const InferOptions& options) {
  if (is_item && !holds_ids(column)) {
    throw DataError(fmt::format("the item column '{}' must hold whole numbers from 0, but runs from {} to {}{}",
                                shorten(column.name), column.least, column.most,
                                column.has_fraction ? " with fractions" : ""));
  }
  Feature feature{.name = column.name,
                  .kind = is_item ? FeatureKind::Categorical : likely_kind(column, options),
                  .is_list = column.type.is_list};
  feature.cardinality = feature.kind == FeatureKind::Categorical ? column.largest_id + 1 : 0;
  if (const std::string stem = name_stem(column.name); is_item) {
    feature.tags = {kItemIdTag};
  } else if (stem == "userid" || stem == "sessionid") {
    feature.tags = {stem == "userid" ? "user_id" : "session_id"};
  } else if (column.type.kind == ValueKind::Time) {
    feature.tags = {"time"};
  }
  return feature;
}

class Inference {
 public:
  explicit Inference(const InferOptions& options) : options_(options) {}

  void add(const ParquetFile& file) {
    if (std::ranges::all_of(file.group_rows(), [](int64_t rows) { return rows == 0; })) {
      return;
    }
    add_columns(file);
    for (ColumnSurvey& column : columns_) {
      column.add(file);
      if (!column.problem.empty() && (!options_.columns.empty() || column.name == item_)) {
        throw DataError(column.problem);
      }
    }
  }

  Schema finish(const std::filesystem::path& path) {
    if (first_file_.empty()) {
      throw DataError(fmt::format("'{}' has no rows of data", to_utf8(path)));
    }
    set_aside_lengths();
    const std::string item = item_.empty() ? likely_item_column(columns_) : item_;
    std::vector<Feature> features;
    for (const ColumnSurvey& column : columns_) {
      if (column.problem.empty()) {
        features.push_back(likely_feature(column, column.name == item, options_));
      } else {
        options_.logger.warn(fmt::format("The schema leaves out '{}'. {}", shorten(column.name), column.problem));
      }
    }
    if (features.empty()) {
      throw DataError(fmt::format("no column of '{}' can be used. {}", to_utf8(path),
                                  columns_.empty() ? "It has none" : columns_.front().problem));
    }
    return Schema(std::move(features));
  }

 private:
  void add_columns(const ParquetFile& file) {
    const Header& header = file.header();
    std::vector<std::string> wanted = options_.columns;
    if (!options_.item_column.empty() && first_file_.empty()) {
      item_ = header.names[header.find(options_.item_column)];
    }
    if (!wanted.empty() && !item_.empty()) {
      wanted.push_back(item_);
    }
    for (const size_t position : header.choose(wanted)) {
      const std::string& name = header.names[position];
      const bool is_pandas_index = wanted.empty() && name.starts_with("__index_level_");
      if (!is_pandas_index && (first_file_.empty() || known_.matches(name).empty())) {
        known_.names.push_back(name);
        columns_.push_back({.name = name, .problem = first_file_.empty() ? "" : first_file_ + " does not have it"});
      }
    }
    first_file_ = first_file_.empty() ? header.source : first_file_;
  }

  void set_aside_lengths() {
    for (const ColumnSurvey& list : columns_) {
      const auto lengths = std::ranges::find(columns_, Feature{.name = list.name}.length_name(), &ColumnSurvey::name);
      if (list.type.is_list && list.problem.empty() && lengths != columns_.end()) {
        lengths->problem = fmt::format("Batches have the lengths of '{}' under that name", shorten(list.name));
      }
    }
  }

  const InferOptions& options_;
  std::string first_file_;
  std::string item_;
  Header known_;
  std::vector<ColumnSurvey> columns_;
};

}  // namespace

Schema infer_schema(const std::vector<std::filesystem::path>& paths, const InferOptions& options) {
  Range::at_least(1).check("max_cardinality", options.max_cardinality);
  Inference inference(options);
  for (const ParquetPath& path : list_parquet_files(paths)) {
    inference.add(ParquetFile(path));
  }
  return inference.finish(paths.front());
}

}  // namespace stoker::tabular
