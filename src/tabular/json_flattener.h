#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <stoker/core/error.h>

#include "tabular/json_columns.h"

namespace stoker::tabular {

class InvalidJson : public IoError {
 public:
  InvalidJson(const std::string& cause, std::string_view read, bool is_within_a_text)
      : IoError(cause), read(read), is_within_a_text(is_within_a_text) {}

  /// Holds what the parser had read when it stopped.
  std::string_view read;
  /// Says whether the fault is right there. A missing bracket shows only later.
  bool is_within_a_text;
};

/// Parses JSON values into the present row of `columns`, with a dotted key for each field of an object.
class JsonFlattener final : public nlohmann::json::json_sax_t {
 public:
  /// Without `opens_objects`, an object within a record is one value, as a list is.
  JsonFlattener(JsonColumns& columns, bool opens_objects) : columns_(columns), opens_objects_(opens_objects) {}

  // These throw an `InvalidJson`.
  void add_record(std::string_view object);
  void add_field(const std::string& name, std::string_view value);
  /// Validates the value without adding it.
  void check(std::string_view value);

 private:
  bool null() override { return add(std::nullopt); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return add(std::to_string(value)); }
  bool number_float(double value, const std::string& text) override;
  bool string(std::string& value) override;
  bool binary(nlohmann::json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t size) override;
  bool start_array(size_t /*size*/) override { return enter_list('['); }
  bool end_object() override { return leave('}'); }
  bool end_array() override { return leave(']'); }
  bool key(std::string& name) override;
  bool parse_error(size_t position, const std::string& token, const nlohmann::json::exception& error) override;

  void parse(std::string_view value);
  bool add(std::optional<std::string_view> text);
  bool enter_list(char bracket);
  bool leave(char bracket);
  void add_to_list(std::string_view json);
  void check_depth() const;
  bool is_nested() const { return prefixes_.size() > 1; }

  JsonColumns& columns_;
  bool opens_objects_;
  std::string_view text_;
  std::string key_;
  /// Records, for each open object, how much of `key_` comes before the names of its members.
  std::vector<size_t> prefixes_;
  /// Counts the open arrays and objects whose content goes into no column of its own.
  size_t skipped_levels_ = 0;
  /// Collects that content as JSON, if its column is wanted.
  std::string list_;
  bool only_checks_ = false;
};

}  // namespace stoker::tabular
