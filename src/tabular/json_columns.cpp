#include "tabular/json_columns.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/messages/text.h"
#include "tabular/names.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

constexpr size_t kCellsOfAnyFile = 100'000'000;
/// Keys that nobody asked for serve only to suggest a name.
constexpr size_t kMostSuggestedKeys = 1000;

std::string comparable_key(std::string_view key) {
  return folded_name(without_comment_mark(key));
}

}  // namespace

JsonColumns::JsonColumns(const std::vector<std::string>& wanted, size_t file_bytes)
    : wanted_(wanted), max_cells_(std::max(file_bytes, kCellsOfAnyFile)) {
  for (const std::string& name : wanted) {
    folded_wanted_.insert(comparable_key(name));
  }
}

void JsonColumns::add_value(const std::string& key, bool is_nested, std::optional<std::string_view> text) {
  if (Field* field = visit(key, is_nested); field != nullptr && text) {
    field->has_values = true;
    if (field->is_kept) {
      field->values.fill_up(rows_);
      field->values.append(*text);
    }
  }
}

bool JsonColumns::begin_list(const std::string& key, bool is_nested) {
  open_list_ = visit(key, is_nested);
  if (open_list_ == nullptr) {
    return false;
  }
  open_list_->has_values = true;
  open_list_->nested_row = open_list_->nested_row.value_or(rows_);
  return open_list_->is_kept;
}

void JsonColumns::end_list(std::string_view json) {
  open_list_->values.fill_up(rows_);
  open_list_->values.append(json);
  open_list_->holds_json.resize(static_cast<size_t>(rows_));
  open_list_->holds_json.push_back(true);
}

void JsonColumns::add_object(const std::string& key, bool is_nested) {
  if (Field* field = visit(key, is_nested)) {
    field->nested_row = field->nested_row.value_or(rows_);
  }
}

void JsonColumns::end_row() {
  ++rows_;
  check_size();
}

void JsonColumns::hide(const std::string& key) {
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    found->second->is_hidden = true;
  }
}

void JsonColumns::finish(TableData& table) {
  for (const Field& field : fields_) {
    const bool is_only_a_level = field.nested_row && !field.has_values;
    const bool is_asked_for = field.is_kept && !wanted_.empty();
    table.header.names.push_back((field.is_hidden || is_only_a_level) && !is_asked_for ? "" : field.name);
  }
  const std::vector<size_t> chosen = table.header.choose(wanted_);
  for (const size_t position : chosen) {
    Field& field = fields_[position];
    field.values.fill_up(rows_);
    table.columns.push_back(
        {.values = field.values.finish(), .nested_row = field.nested_row, .holds_json = std::move(field.holds_json)});
  }
  table.keep_names(chosen);
}

JsonColumns::Field* JsonColumns::visit(const std::string& key, bool is_nested) {
  Field* field = field_for(key, is_nested);
  if (field != nullptr && std::exchange(field->last_row, rows_) == rows_ && (field->is_kept || !is_nested)) {
    throw IoError(fmt::format("the key '{}' comes twice; keep one", shorten(key)));
  }
  return field;
}

/// "Label" is the "label" of earlier records, unless this one has both.
JsonColumns::Field* JsonColumns::field_for(const std::string& key, bool is_nested) {
  if (const auto known = by_key_.find(key); known != by_key_.end()) {
    return known->second;
  }
  const bool is_kept = wanted_.empty() || folded_wanted_.contains(comparable_key(key));
  if (!is_kept && is_nested && fields_.size() >= kMostSuggestedKeys) {
    return nullptr;
  }
  Field*& alike = by_folded_key_[folded_name(key)];
  if (alike == nullptr || alike->last_row == rows_) {
    alike = &fields_.emplace_back();
    alike->name = clean_name(key);
    alike->is_kept = is_kept;
    kept_fields_ += static_cast<size_t>(is_kept);
    keeps_nested_fields_ = keeps_nested_fields_ || (is_kept && is_nested);
    check_size();
  }
  return by_key_[key] = alike;
}

/// Every record gets a cell for every key, so records with keys of their own take the square of their number.
void JsonColumns::check_size() const {
  const bool has_too_many_keys = fields_.size() > kMaxColumns;
  if (!has_too_many_keys && kept_fields_ * static_cast<size_t>(rows_) <= max_cells_) {
    return;
  }
  if (keeps_nested_fields_ && wanted_.empty()) {
    throw TooManyNestedKeys("its nested objects have too many different keys for each to be a column");
  }
  if (has_too_many_keys) {
    throw IoError(fmt::format("the records have more than the limit of {} different keys", kMaxColumns));
  }
  throw IoError(
      fmt::format("{} different keys in {} records are more than the limit of {} cells; give the records "
                  "the same keys, and put what varies into their values",
                  kept_fields_, rows_, max_cells_));
}

}  // namespace stoker::tabular
