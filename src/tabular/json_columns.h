#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/core/error.h>

#include "tabular/column_builder.h"
#include "tabular/table_data.h"

namespace stoker::tabular {

/// Objects with keys of their own, such as a count for each word, would make too many columns.
class TooManyNestedKeys : public IoError {
 public:
  using IoError::IoError;
};

/// Collects the columns of JSON records, as text. Arrow's own JSON reader refuses a column with both 3 and "3".
class JsonColumns {
 public:
  /// Keeps the values of the `wanted` columns, or of all where none is named.
  JsonColumns(const std::vector<std::string>& wanted, size_t file_bytes);

  // These add to the present row, under a key with dots between its levels.
  void add_value(const std::string& key, bool is_nested, std::optional<std::string_view> text);
  /// Returns whether the list is wanted. If so, `end_list` must then be given its JSON.
  bool begin_list(const std::string& key, bool is_nested);
  void end_list(std::string_view json);
  void add_object(const std::string& key, bool is_nested);
  void end_row();

  /// Leaves the column out unless it is asked for.
  void hide(const std::string& key);
  void finish(TableData& table);

 private:
  struct Field {
    std::string name{};
    bool is_kept = false;
    bool is_hidden = false;
    bool has_values = false;
    int64_t last_row = -1;
    ColumnBuilder values{};
    std::optional<int64_t> nested_row{};
    std::vector<bool> holds_json{};
  };

  /// Returns null for a nested key of which nothing is kept.
  Field* visit(const std::string& key, bool is_nested);
  Field* field_for(const std::string& key, bool is_nested);
  void check_size() const;

  std::vector<std::string> wanted_;
  std::set<std::string> folded_wanted_;
  size_t max_cells_;
  std::deque<Field> fields_;
  std::map<std::string, Field*> by_key_;
  std::map<std::string, Field*> by_folded_key_;
  Field* open_list_ = nullptr;
  size_t kept_fields_ = 0;
  bool keeps_nested_fields_ = false;
  int64_t rows_ = 0;
};

}  // namespace stoker::tabular
