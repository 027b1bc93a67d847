#include "nn/exported/graph.h"

#include <algorithm>
#include <iterator>

#include <ATen/ScalarOps.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"

namespace stoker::exported {

std::optional<size_t> Node::position_of(std::string_view argument) const {
  const std::optional<int> position = op ? op->schema().argumentIndexWithName(argument) : std::nullopt;
  return position ? std::optional(static_cast<size_t>(*position)) : std::nullopt;
}

std::optional<ValueId> Node::value_of(std::string_view argument) const {
  const std::optional<size_t> position = position_of(argument);
  const bool is_value = position && arguments[*position].kind == Argument::Kind::Value;
  return is_value ? std::optional(arguments[*position].value) : std::nullopt;
}

c10::IValue Node::literal_of(std::string_view argument) const {
  const std::optional<size_t> position = position_of(argument);
  return position ? arguments[*position].literal : c10::IValue();
}

std::vector<ValueId> Node::reads() const {
  std::vector<ValueId> values;
  for (const Argument& argument : arguments) {
    std::ranges::copy(values_in(argument), std::back_inserter(values));
  }
  return values;
}

std::vector<ValueId> Node::defines() const {
  std::vector<ValueId> values;
  for (const Result& result : results) {
    std::ranges::copy(result.values, std::back_inserter(values));
  }
  return values;
}

std::string Node::describe() const {
  if (!call || call->path.empty()) {
    return fmt::format("{} in the model's own forward", shorten(name));
  }
  return fmt::format("{} in '{}' ({})", shorten(name), call->path, shorten(call->class_name));
}

Argument value_argument(ValueId value, c10::TypeKind type) {
  return {.kind = Argument::Kind::Value, .type = type, .value = value};
}

Node assignment(ValueId target, Argument source) {
  return {.kind = Node::Kind::Assign, .arguments = {std::move(source)}, .results = {{.values = {target}}}};
}

std::vector<ValueId> values_in(const Argument& argument) {
  std::vector<ValueId> values;
  if (argument.kind == Argument::Kind::Value) {
    values.push_back(argument.value);
  }
  for (const Argument& item : argument.items) {
    std::ranges::copy(values_in(item), std::back_inserter(values));
  }
  return values;
}

c10::IValue converted(c10::IValue value, c10::TypeKind type) {
  using c10::TypeKind;
  if (type == TypeKind::AnyType || value.isNone() || (type == TypeKind::TensorType && value.isTensor())) {
    return value;
  }
  if (value.isScalar()) {
    switch (type) {
      case TypeKind::TensorType:  // A wrapped number takes part in type promotion as a Python number does.
        return at::native::wrapped_scalar_tensor(value.toScalar());
      case TypeKind::IntType:
      case TypeKind::SymIntType:
        return value.toScalar().toLong();
      case TypeKind::FloatType:
      case TypeKind::SymFloatType:
        return value.toScalar().toDouble();
      case TypeKind::BoolType:
      case TypeKind::SymBoolType:
        return value.toScalar().toBool();
      case TypeKind::NumberType:
        return value;
      default:
        break;
    }
  }
  throw ModelError(
      fmt::format("an argument of the kind {} is given a {}", c10::typeKindToString(type), value.tagKind()));
}

}  // namespace stoker::exported
