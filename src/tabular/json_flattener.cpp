#include "tabular/json_flattener.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/json/json_parse.h"
#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/files/encoding.h"

namespace stoker::tabular {

void JsonFlattener::add_record(std::string_view object) {
  key_.clear();
  prefixes_.clear();
  only_checks_ = false;
  parse(object);
}

void JsonFlattener::add_field(const std::string& name, std::string_view value) {
  key_ = name;
  prefixes_ = {0};
  only_checks_ = false;
  parse(value);
}

void JsonFlattener::check(std::string_view value) {
  prefixes_.clear();
  only_checks_ = true;
  parse(value);
}

void JsonFlattener::parse(std::string_view value) {
  text_ = value;
  nlohmann::json::sax_parse(value, static_cast<nlohmann::json::json_sax_t*>(this));
}

bool JsonFlattener::number_float(double /*value*/, const std::string& text) {
  std::string written = text;
  std::ranges::replace(written, ',', '.');  // The parser puts in the decimal mark of the host's locale.
  return add(written);
}

bool JsonFlattener::string(std::string& value) {
  return list_.empty() ? add(value) : add(dump_json(nlohmann::json(std::move(value))));
}

void JsonFlattener::add_to_list(std::string_view json) {
  list_.append(list_.ends_with('[') || list_.ends_with('{') || list_.ends_with(':') ? "" : ",").append(json);
}

bool JsonFlattener::add(std::optional<std::string_view> text) {
  if (!list_.empty()) {
    add_to_list(text.value_or("null"));
  } else if (skipped_levels_ == 0 && !only_checks_) {
    columns_.add_value(key_, is_nested(), text);
  }
  return true;
}

bool JsonFlattener::start_object(size_t /*size*/) {
  // Each field's name repeats its object's, so a long one would take many times the file's size.
  constexpr size_t kLongestOpenedKey = 256;
  const bool opens = prefixes_.empty() || (opens_objects_ && key_.size() <= kLongestOpenedKey);
  if (skipped_levels_ > 0 || only_checks_ || !opens) {
    return enter_list('{');
  }
  check_depth();
  if (!prefixes_.empty()) {
    columns_.add_object(key_, is_nested());
    key_ += '.';
  }
  prefixes_.push_back(key_.size());
  return true;
}

bool JsonFlattener::enter_list(char bracket) {
  check_depth();
  if (!list_.empty()) {
    add_to_list({&bracket, 1});
  } else if (skipped_levels_ == 0 && !only_checks_ && columns_.begin_list(key_, is_nested())) {
    list_ = bracket;
  }
  ++skipped_levels_;
  return true;
}

bool JsonFlattener::leave(char bracket) {
  if (skipped_levels_ == 0) {
    prefixes_.pop_back();
    return true;
  }
  --skipped_levels_;
  if (!list_.empty()) {
    list_ += bracket;
    if (skipped_levels_ == 0) {
      columns_.end_list(std::exchange(list_, {}));
    }
  }
  return true;
}

bool JsonFlattener::key(std::string& name) {
  if (!list_.empty()) {
    add_to_list(dump_json(nlohmann::json(std::move(name))) + ':');
  } else if (skipped_levels_ == 0) {
    key_.resize(prefixes_.back());
    key_ += name;
  }
  return true;
}

void JsonFlattener::check_depth() const {
  if (prefixes_.size() + skipped_levels_ == kMaxJsonDepth) {
    throw IoError(fmt::format("the JSON is nested more than {} levels deep", kMaxJsonDepth));
  }
}

bool JsonFlattener::parse_error(size_t position, const std::string& token, const nlohmann::json::exception& error) {
  const std::string_view read = text_.substr(0, position - 1);
  if (const std::optional<std::string> cause = explain_half_surrogate(error, token)) {
    throw InvalidJson(*cause, read, /*is_within_a_text=*/true);
  }
  // Before the colon is a position that counts from the start of this value.
  const std::string_view message = error.what();
  const size_t colon = message.find(": ");
  const std::string_view reason = message.substr(colon == std::string_view::npos ? 0 : colon + 2);
  throw InvalidJson("invalid JSON: " + with_valid_utf8(shorten(reason)), read, /*is_within_a_text=*/false);
}

}  // namespace stoker::tabular
