#include "nn/exported/read_argument.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "io/exported/export_types.h"

namespace stoker::exported {
namespace {

using c10::TypeKind;
using nlohmann::json;

/// A serialized argument is an object with one key, which says what it is.
std::pair<std::string, const json&> tag_and_content(const json& argument) {
  if (!argument.is_object() || argument.size() != 1) {
    throw IoError("an argument is malformed");
  }
  return {argument.begin().key(), argument.front()};
}

double read_float(const json& number) {
  static const std::map<std::string, double> special = {{"Infinity", std::numeric_limits<double>::infinity()},
                                                        {"-Infinity", -std::numeric_limits<double>::infinity()},
                                                        {"NaN", std::numeric_limits<double>::quiet_NaN()}};
  return number.is_string() ? special.at(number.get<std::string>()) : number.get<double>();
}

bool is_float_limit(double number) {
  return std::abs(number) == std::numeric_limits<float>::max() ||
         std::abs(number) == static_cast<double>(std::numeric_limits<at::BFloat16>::max());
}

std::optional<c10::IValue> read_number(const std::string& tag, const json& content) {
  if (tag == "as_int") {
    return read_integer(content);
  }
  if (tag == "as_float") {
    return read_float(content);
  }
  if (tag == "as_bool") {
    return content.get<bool>();
  }
  if (tag == "as_complex") {
    return c10::complex<double>(read_float(content.at("real")), read_float(content.at("imag")));
  }
  return std::nullopt;
}

/// The enumerations travel as integers, so each is taken only where the operator expects it.
std::optional<Argument> read_other_literal(const std::string& tag, const json& content, TypeKind type) {
  const auto is = [&](std::string_view wanted_tag, TypeKind wanted_type) {
    return tag == wanted_tag && (type == wanted_type || type == TypeKind::AnyType);
  };
  if (is("as_string", TypeKind::StringType)) {
    return Argument{.literal = content.get<std::string>()};
  }
  if (is("as_scalar_type", TypeKind::ScalarTypeType)) {
    return Argument{.kind = Argument::Kind::Dtype, .literal = read_dtype(content)};
  }
  if (is("as_device", TypeKind::DeviceObjType)) {
    return Argument{.kind = Argument::Kind::Device, .literal = read_device(content)};
  }
  if (is("as_layout", TypeKind::LayoutType)) {
    return Argument{.literal = read_layout(content)};
  }
  if (is("as_memory_format", TypeKind::MemoryFormatType)) {
    return Argument{.literal = read_memory_format(content)};
  }
  return std::nullopt;
}

Argument read_list(const std::string& tag, const json& content, const ValueNames& names, const c10::TypePtr& item_type,
                   size_t list_size) {
  Argument list{.kind = Argument::Kind::List,
                .item_type = item_type->kind() == TypeKind::SymIntType ? c10::IntType::get() : item_type};
  if (!content.is_array()) {
    list.items.assign(list_size, read_argument({{tag, content}}, names, item_type));
    return list;
  }
  for (const json& item : content) {  // The tag of a list is the plural of its items' tag.
    list.items.push_back(read_argument({{tag.substr(0, tag.size() - 1), item}}, names, item_type));
  }
  return list;
}

}  // namespace

const json* name_in(const json& argument) {
  const auto [tag, content] = tag_and_content(argument);
  if (tag == "as_tensor") {
    return &content.at("name");
  }
  return tag.starts_with("as_sym_") && content.contains("as_name") ? &content.at("as_name") : nullptr;
}

Argument read_argument(const json& argument, const ValueNames& names, const c10::TypePtr& type, size_t list_size) {
  const auto [tag, content] = tag_and_content(argument);
  if (tag == "as_none") {
    if (type->kind() != TypeKind::OptionalType && type->kind() != TypeKind::AnyType) {
      throw ModelError(fmt::format("an argument of the type {} is given None", type->str()));
    }
    return {};
  }
  if (tag == "as_optional_tensor") {
    return read_argument(content, names, type);
  }
  if (type->kind() == TypeKind::OptionalType) {
    return read_argument(argument, names, type->containedType(0), list_size);
  }
  if (type->kind() == TypeKind::ListType) {
    return read_list(tag, content, names, type->containedType(0), list_size);
  }
  if (const json* name = name_in(argument)) {
    const auto found = names.find(name->get<std::string>());
    if (found == names.end()) {
      throw IoError(fmt::format("it reads '{}' before that has a value", shorten(name->get<std::string>())));
    }
    return value_argument(found->second, type->kind());
  }
  if (tag.starts_with("as_sym_") && content.is_object()) {
    return read_argument(content, names, type);
  }
  if (const std::optional<c10::IValue> number = read_number(tag, content)) {
    return number->isDouble() && is_float_limit(number->toDouble())
               ? Argument{.kind = Argument::Kind::Limit, .type = type->kind(), .literal = *number}
               : Argument{.literal = converted(*number, type->kind())};
  }
  if (std::optional<Argument> literal = read_other_literal(tag, content, type->kind())) {
    return *std::move(literal);
  }
  throw ModelError(fmt::format("an argument of the type {} is given {}", type->str(), shorten(tag)));
}

}  // namespace stoker::exported
