#include <algorithm>
#include <deque>
#include <map>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <stoker/core/error.h>

#include "core/json_values.h"
#include "core/text.h"
#include "io/encoding.h"
#include "tabular/arrow_support.h"
#include "tabular/names.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

/// Adds each object to columns of text. Arrow's own JSON reader refuses a column with both 3 and "3".
class RecordHandler final : public nlohmann::json::json_sax_t {
 public:
  explicit RecordHandler(size_t file_bytes) : max_cells_(std::max(file_bytes, kCellsOfAnyFile)) {}

  bool null() override { return add(std::nullopt); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return add(fmt::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return add(fmt::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override {
    std::string written = text;
    std::ranges::replace(written, ',', '.');  // The parser puts in the decimal mark of the host's locale.
    return add(written);
  }
  bool string(std::string& value) override { return add(value); }
  bool binary(nlohmann::json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& name) override {
    if (depth_ == 1) {
      current_ = &field_for(name);
      if (current_->values.length() > rows_) {
        throw IoError(fmt::format("the key '{}' comes twice; keep one", shorten(name)));
      }
      fill_up(*current_);
    }
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    // Before the colon is a position that counts from the start of this record.
    const std::string_view message = error.what();
    const size_t colon = message.find(": ");
    const std::string_view reason = message.substr(colon == std::string_view::npos ? 0 : colon + 2);
    throw IoError("invalid JSON: " + with_valid_utf8(shorten(reason)));
  }

  void finish(const ReadOptions& options, TableData& table) {
    for (const Field& field : fields_) {
      table.header.names.push_back(field.name);
    }
    const std::vector<size_t> chosen = table.header.choose(options.columns);
    for (const size_t position : chosen) {
      Field& field = fields_[position];
      fill_up(field);
      table.columns.push_back({.values = finish_column(field.values), .nested_row = field.nested_row});
    }
    table.keep_names(chosen);
  }

 private:
  static constexpr size_t kCellsOfAnyFile = 100'000'000;

  struct Field {
    std::string name{};
    arrow::LargeStringBuilder values{};
    std::optional<int64_t> nested_row{};
  };

  /// "Label" is the "label" of earlier records, unless this one has both.
  Field& field_for(const std::string& key) {
    Field*& field = by_key_[key];
    if (field == nullptr) {
      Field*& alike = by_folded_key_[folded_name(key)];
      if (alike == nullptr || alike->values.length() > rows_) {
        alike = &fields_.emplace_back();
        alike->name = clean_name(key);
        check_size();
      }
      field = alike;
    }
    return *field;
  }

  /// Every record gets a cell for every key, so records with keys of their own take the square of their number.
  void check_size() const {
    if (fields_.size() > kMaxColumns) {
      throw IoError(fmt::format("the records have more than the limit of {} different keys", kMaxColumns));
    }
    if (fields_.size() * static_cast<size_t>(rows_) > max_cells_) {
      throw IoError(
          fmt::format("{} different keys in {} records are more than the limit of {} cells; give the records "
                      "the same keys, and put what varies into their values",
                      fields_.size(), rows_, max_cells_));
    }
  }

  /// For the records that lacked the key.
  void fill_up(Field& field) const { check_status(field.values.AppendNulls(rows_ - field.values.length())); }

  bool add(std::optional<std::string_view> text) {
    if (depth_ == 1) {
      check_status(text ? current_->values.Append(*text) : current_->values.AppendNull());
    }
    return true;
  }

  bool enter() {
    if (std::cmp_equal(depth_, kMaxJsonDepth)) {
      throw IoError(fmt::format("the JSON is nested more than {} levels deep", kMaxJsonDepth));
    }
    if (depth_ == 1) {
      current_->nested_row = current_->nested_row.value_or(rows_);
      add(std::nullopt);
    }
    ++depth_;
    return true;
  }

  bool leave() {
    rows_ += static_cast<int64_t>(--depth_ == 0);
    check_size();
    return true;
  }

  size_t max_cells_;
  std::deque<Field> fields_;
  std::map<std::string, Field*> by_key_;
  std::map<std::string, Field*> by_folded_key_;
  Field* current_ = nullptr;
  int64_t depth_ = 0;
  int64_t rows_ = 0;
};

}  // namespace

void read_json_records(std::string text, const ReadOptions& options, TableData& table) {
  table.format = Format::Json;
  table.decimal_mark = options.decimal_mark.value_or('.');
  // The parser takes one object at a time from the stream, so objects may span lines or share one.
  std::istringstream stream(std::move(text));
  const std::string_view all = stream.view();
  RecordHandler handler(all.size());
  Place place{.line = 1, .row = 1};
  bool in_array = false;
  try {
    for (size_t at = 0, end = 0; at < all.size(); at = end) {
      end = at + 1;
      if (all[at] == '{') {
        stream.seekg(static_cast<std::streamoff>(at));
        nlohmann::json::sax_parse(stream, &handler, nlohmann::json::input_format_t::json, /*strict=*/false);
        end = static_cast<size_t>(stream.tellg());
        table.places.push_back(place);
        ++place.row;
      } else if (all[at] == (in_array ? ']' : '[')) {
        in_array = !in_array;
      } else if (all.substr(at).starts_with("\xEF\xBB\xBF")) {  // Where two files were joined.
        end = at + 3;
      } else if (std::string_view(" \t\n,").find(all[at]) == std::string_view::npos) {
        throw IoError(fmt::format("each record must be a JSON object, but here is: {}",
                                  shorten(all.substr(at, all.find('\n', at) - at))));
      }
      place.line += std::ranges::count(all.substr(at, end - at), '\n');
    }
  } catch (const IoError& error) {
    throw IoError(fmt::format("{}: {}", describe_place(place, Format::Json), error.what()));
  }
  if (in_array) {
    throw IoError(fmt::format("its JSON array has no closing ']' after record {}, so it is cut short", place.row - 1));
  }
  table.num_rows = place.row - 1;
  if (table.num_rows > 0) {
    handler.finish(options, table);
  }
}

}  // namespace stoker::tabular
