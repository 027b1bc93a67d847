#include <cmath>
#include <functional>

#include <arrow/array.h>
#include <arrow/chunked_array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/tabular/table.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "tabular/arrow_support.h"
#include "tabular/json_items.h"
#include "tabular/names.h"
#include "tabular/table_data.h"

namespace stoker::tabular {
namespace {

std::string json_string(std::string_view text) {
  return dump_json(nlohmann::json(text));
}

std::string json_at(const arrow::Array& array, int64_t index);

std::string json_of_extension(const arrow::ExtensionArray& array, int64_t index) {
  const std::string stored = json_at(*array.storage(), index);
  const bool is_json =
      array.extension_type()->extension_name() == "arrow.json" && nlohmann::json::accept(json_text(stored));
  return is_json ? json_text(stored) : stored;
}

std::string json_of_struct(const arrow::StructArray& array, int64_t index) {
  std::string text;
  for (int i = 0; i < array.num_fields(); ++i) {
    // Every row has all the fields that any row has, so a null is one that was never there.
    if (!array.field(i)->IsNull(index)) {
      text += fmt::format("{}{}:{}", text.empty() ? "" : ",", json_string(array.type()->field(i)->name()),
                          json_at(*array.field(i), index));
    }
  }
  return "{" + text + "}";
}

/// Returns the JSON of a value within a Parquet file's lists and structs.
std::string json_at(const arrow::Array& array, int64_t index) {
  if (array.IsNull(index)) {
    return "null";
  }
  if (array.type_id() == arrow::Type::EXTENSION) {
    return json_of_extension(static_cast<const arrow::ExtensionArray&>(array), index);
  }
  if (array.type_id() == arrow::Type::STRUCT) {
    return json_of_struct(static_cast<const arrow::StructArray&>(array), index);
  }
  std::string text;
  if (arrow::is_list_like(array.type_id()) || arrow::is_list_view(array.type_id())) {
    const auto items = std::static_pointer_cast<arrow::BaseListScalar>(value_of(array.GetScalar(index)))->value;
    for (int64_t i = 0; i < items->length(); ++i) {
      text.append(i > 0 ? "," : "").append(json_at(*items, i));
    }
    return "[" + text + "]";
  }
  return std::visit(
      [&]<class Value>(const Value& value) -> std::string {
        if constexpr (std::is_arithmetic_v<Value>) {
          return std::isfinite(static_cast<double>(value)) ? fmt::to_string(value) : "null";
        } else if constexpr (std::is_same_v<Value, std::string_view>) {
          return array.type_id() == arrow::Type::BOOL ? std::string(value) : json_string(value);
        } else {
          return "null";
        }
      },
      cell_at(array, index, text));
}

/// Visits the cells that are not missing. Each is a list or an object as JSON, or else a single value as text.
void for_each_value(const TableData& table, size_t position,
                    const std::function<void(size_t row, const std::string& text, bool is_json)>& visit) {
  const Column& column = table.columns[position];
  const bool is_nested = arrow::is_nested(column.values->type()->storage_id());
  size_t row = 0;
  for (const auto& chunk : column.values->chunks()) {
    for (int64_t index = 0; index < chunk->length(); ++index, ++row) {
      if (chunk->IsNull(index)) {
        continue;
      }
      const std::string json = is_nested ? json_at(*chunk, index) : "";
      std::string scratch;
      visit(row, is_nested ? json : table.text_of(cell_at(*chunk, index, scratch), static_cast<int64_t>(row), position),
            is_nested || (row < column.holds_json.size() && column.holds_json[row]));
    }
  }
}

}  // namespace

std::vector<std::vector<std::string>> Table::lists(std::string_view column) const {
  const size_t position = data_->header.find(column);
  std::vector<std::vector<std::string>> lists(static_cast<size_t>(num_rows()));
  for_each_value(*data_, position, [&](size_t row, const std::string& text, bool is_json) {
    const std::string_view list = strip_spaces(text);
    if (list.empty()) {
      return;
    }
    if (!list.starts_with('[') || (!is_json && !nlohmann::json::accept(list))) {
      throw DataError(fmt::format(R"({}: '{}' is not a list as JSON writes it, such as ["a", "b"])",
                                  data_->locate(static_cast<int64_t>(row), position), shorten(list)));
    }
    for (JsonItems items(list); const std::optional<JsonItem> item = items.next();) {
      lists[row].push_back(item->value == "null" ? "" : json_text(item->value));
    }
  });
  return lists;
}

std::vector<std::string> Table::records(const std::vector<std::string>& columns) const {
  std::vector<std::string> records(static_cast<size_t>(num_rows()), "{");
  for (size_t i = 0; i < (columns.empty() ? data_->columns.size() : columns.size()); ++i) {
    const size_t position = columns.empty() ? i : data_->header.find(columns[i]);
    const std::string key = json_string(data_->header.names[position]);
    for_each_value(*data_, position, [&](size_t row, const std::string& text, bool is_json) {
      records[row] +=
          fmt::format("{}{}:{}", records[row].size() > 1 ? "," : "", key, is_json ? text : json_string(text));
    });
  }
  for (std::string& record : records) {
    record += '}';
  }
  return records;
}

}  // namespace stoker::tabular
