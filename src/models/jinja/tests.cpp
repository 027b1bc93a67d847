#include <map>

#include <fmt/format.h>

#include "core/messages/text.h"
#include "models/jinja/filters.h"
#include "models/jinja/operators.h"

namespace stoker::models::jinja {
namespace {

bool is_iterable(const Value& value) {
  return !value.is_defined() || value.is_list() || value.is(Value::Kind::String) || value.is(Value::Kind::Dict);
}

template <Value::Kind Wanted>
bool is_of_kind(const Value& value) {
  return value.is(Wanted);
}

}  // namespace

bool passes_test(const std::string& name, const Value& value, const Arguments& arguments) {
  using Kind = Value::Kind;
  static const std::map<std::string_view, bool (*)(const Value&)> properties = {
      {"boolean", is_of_kind<Kind::Boolean>},
      {"callable", is_of_kind<Kind::Function>},
      {"defined", [](const Value& own) { return own.is_defined(); }},
      {"even", [](const Value& own) { return own.integer() % 2 == 0; }},
      {"false", [](const Value& own) { return own.is(Kind::Boolean) && !own.is_true(); }},
      {"float", is_of_kind<Kind::Float>},
      {"integer", is_of_kind<Kind::Integer>},
      {"iterable", is_iterable},
      {"mapping", is_of_kind<Kind::Dict>},
      {"none", is_of_kind<Kind::None>},
      {"number", [](const Value& own) { return own.is_number(); }},
      {"odd", [](const Value& own) { return own.integer() % 2 != 0; }},
      {"sequence", is_iterable},
      {"string", is_of_kind<Kind::String>},
      {"true", [](const Value& own) { return own.is(Kind::Boolean) && own.is_true(); }},
      {"undefined", is_of_kind<Kind::Undefined>}};
  static const std::map<std::string_view, std::string_view> comparisons = {
      {"==", "=="}, {"eq", "=="}, {"equalto", "=="}, {"!=", "!="}, {"ne", "!="}, {"<", "<"},   {"lt", "<"},
      {"<=", "<="}, {"le", "<="}, {">", ">"},        {"gt", ">"},  {">=", ">="}, {"ge", ">="}, {"in", "in"}};
  if (const auto found = properties.find(name); found != properties.end()) {
    arguments.bind(name, {});
    return found->second(value);
  }
  const Value other = arguments.bind(name, {"other"}).front();
  if (const auto found = comparisons.find(name); found != comparisons.end()) {
    return apply_operator(found->second, value, other).is_true();
  }
  if (name == "sameas") {
    return value.kind() == other.kind() && value == other;
  }
  if (name == "divisibleby") {
    return !apply_operator("%", value, other).is_true();
  }
  throw TemplateError(fmt::format("the test '{}' is not supported", shorten(name)));
}

}  // namespace stoker::models::jinja
