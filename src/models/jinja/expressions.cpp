#include "models/jinja/expressions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "models/jinja/filters.h"
#include "models/jinja/operators.h"

namespace stoker::models::jinja {
namespace {

Expression constant(Value value) {
  return {[value = std::move(value)](const Scope& /*scope*/) { return value; }, {}};
}

/// Evaluates the parts in order, and gives their values to `combine`.
Expression combined(const std::vector<Expression>& parts, std::function<Value(List values)> combine) {
  return {[parts, combine = std::move(combine)](const Scope& scope) {
            List values;
            values.reserve(parts.size());
            for (const Expression& part : parts) {
              values.push_back(part(scope));
            }
            Value result = combine(std::move(values));
            scope.budget.spend(result.is_list() ? result.list().size() * sizeof(Value) : 0);
            scope.budget.spend(result.is(Value::Kind::String) ? result.bytes() : 0);
            return result;
          },
          parts};
}

Expression operation(std::string sign, const Expression& left, const Expression& right) {
  return combined({left, right},
                  [sign = std::move(sign)](List both) { return apply_operator(sign, both[0], both[1]); });
}

Expression negation(const Expression& operand) {
  return combined({operand}, [](List only) { return !only[0].is_true(); });
}

/// Gives `left` if its truth is `decisive`, as `or` does for true and `and` does for false.
Expression short_circuit(bool decisive, const Expression& left, const Expression& right) {
  return {[=](const Scope& scope) {
            const Value first = left(scope);
            return first.is_true() == decisive ? first : right(scope);
          },
          {left, right}};
}

Value dictionary_of(List keys_and_values) {
  Dict entries;
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    entries.emplace_back(keys_and_values[i], keys_and_values[i + 1]);
  }
  return entries;
}

}  // namespace

Expression::Expression(Evaluate evaluate, const std::vector<Expression>& parts)
    : evaluate_(std::make_shared<const Evaluate>(std::move(evaluate))) {
  for (const Expression& part : parts) {
    height_ = std::max(height_, part.height_ + 1);
  }
  // A long chain such as `a + b + c` is read in a loop, but is run and destroyed by recursion.
  const Nested within_limit(height_);
}

Value Expression::operator()(const Scope& scope) const {
  const Nested nested(scope.budget.depth);
  return evaluate_ ? (*evaluate_)(scope) : Value();
}

struct ExpressionParser::ArgumentList {
  std::vector<Expression> values{};
  /// A positional argument's name is empty, and "**" stands for a dictionary of named ones.
  std::vector<std::string> names{};

  Expression applied_to(const Expression& operand, std::function<Value(const Value&, const Arguments&)> apply) && {
    values.insert(values.begin(), operand);
    return combined(values, [names = std::move(names), apply = std::move(apply)](List all) {
      Arguments arguments;
      for (size_t i = 0; i < names.size(); ++i) {
        if (names[i].empty()) {
          arguments.positional.push_back(all[i + 1]);
        } else if (names[i] == "**") {
          arguments.named.insert(arguments.named.end(), all[i + 1].dict().begin(), all[i + 1].dict().end());
        } else {
          arguments.named.emplace_back(names[i], all[i + 1]);
        }
      }
      return apply(all[0], arguments);
    });
  }
};

Expression ExpressionParser::parse_tuple() {
  std::vector<Expression> items = {parse()};
  if (!lexer_.is_at(",")) {
    return items.front();
  }
  while (lexer_.skip(",") && !lexer_.is_at(")") && lexer_.peek().kind != Lexeme::Kind::Close) {
    items.push_back(parse());
  }
  return combined(items, [](List values) { return Value(std::move(values), Value::Kind::Tuple); });
}

Expression ExpressionParser::parse() {
  const Nested nested(depth_);
  Expression chosen = parse_or();
  while (lexer_.skip("if")) {
    const Expression condition = parse_or();
    const Expression other = lexer_.skip("else") ? parse() : Expression();
    chosen = {[=](const Scope& scope) { return (condition(scope).is_true() ? chosen : other)(scope); },
              {condition, chosen, other}};
  }
  return chosen;
}

Expression ExpressionParser::parse_or() {
  Expression left = parse_and();
  while (lexer_.skip("or")) {
    left = short_circuit(/*decisive=*/true, left, parse_and());
  }
  return left;
}

Expression ExpressionParser::parse_and() {
  Expression left = parse_not();
  while (lexer_.skip("and")) {
    left = short_circuit(/*decisive=*/false, left, parse_not());
  }
  return left;
}

Expression ExpressionParser::parse_not() {
  const Nested nested(depth_);
  return lexer_.skip("not") ? negation(parse_not()) : parse_comparison();
}

Expression ExpressionParser::parse_comparison() {
  constexpr std::array<std::string_view, 7> kSigns = {"==", "!=", "<", "<=", ">", ">=", "in"};
  const auto is_next = [&](std::string_view sign) { return lexer_.is_at(sign); };
  Expression left = parse_arithmetic(0);
  Expression all = left;
  for (bool is_first = true; std::ranges::any_of(kSigns, is_next) || (is_next("not") && lexer_.is_at("in", 1));
       is_first = false) {
    std::string sign = lexer_.skip("not") ? "not " : "";
    sign += lexer_.take().text;
    const Expression right = parse_arithmetic(0);
    const Expression own = operation(sign, std::exchange(left, right), right);
    all = is_first ? own : short_circuit(/*decisive=*/false, all, own);
  }
  return all;
}

Expression ExpressionParser::parse_arithmetic(size_t level) {
  static const std::vector<std::vector<std::string_view>> levels = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
  if (level == levels.size()) {
    return parse_filters(parse_signed());
  }
  Expression left = parse_arithmetic(level + 1);
  while (std::ranges::any_of(levels[level], [&](std::string_view sign) { return lexer_.is_at(sign); })) {
    const std::string sign = lexer_.take().text;
    left = operation(sign, left, parse_arithmetic(level + 1));
  }
  return left;
}

Expression ExpressionParser::parse_signed() {
  const Nested nested(depth_);
  if (lexer_.is_at("-") || lexer_.is_at("+")) {
    const std::string sign = lexer_.take().text;
    return operation(sign, constant(int64_t{0}), parse_signed());
  }
  return parse_postfix(parse_primary());
}

Expression ExpressionParser::parse_primary() {
  if (lexer_.peek().kind == Lexeme::Kind::String) {
    std::string text;
    while (lexer_.peek().kind == Lexeme::Kind::String) {
      text += lexer_.take().text;
    }
    return constant(std::move(text));
  }
  if (lexer_.peek().kind == Lexeme::Kind::Number) {
    const std::string& digits = lexer_.take().text;
    return constant(apply_filter(digits.find('.') == std::string::npos ? "int" : "float", digits, {}));
  }
  if (lexer_.is_at("[") || lexer_.is_at("{")) {
    return parse_collection(lexer_.take().text == "[" ? "]" : "}");
  }
  if (!lexer_.skip("(")) {
    return parse_name();
  }
  Expression inner = lexer_.is_at(")") ? constant({List(), Value::Kind::Tuple}) : parse_tuple();
  lexer_.expect(")");
  return inner;
}

Expression ExpressionParser::parse_name() {
  const std::string name = lexer_.expect(Lexeme::Kind::Name, "a value");
  if (name == "true" || name == "True" || name == "false" || name == "False") {
    return constant(name.ends_with("rue"));
  }
  if (name == "none" || name == "None") {
    return constant(nullptr);
  }
  return {[name](const Scope& scope) { return scope.get(name); }, {}};
}

Expression ExpressionParser::parse_collection(std::string_view closer) {
  std::vector<Expression> parts;
  for (bool goes_on = true; goes_on && !lexer_.is_at(closer); goes_on = lexer_.skip(",")) {
    parts.push_back(parse());
    if (closer == "}") {
      lexer_.expect(":");
      parts.push_back(parse());
    }
  }
  lexer_.expect(closer);
  return closer == "}" ? combined(parts, dictionary_of) : combined(parts, [](List items) { return items; });
}

Expression ExpressionParser::parse_postfix(Expression operand) {
  while (true) {
    if (lexer_.skip(".")) {
      const Expression key = lexer_.peek().kind == Lexeme::Kind::Number
                                 ? parse_primary()
                                 : constant(lexer_.expect(Lexeme::Kind::Name, "an attribute's name"));
      operand = {[=](const Scope& scope) { return get_attribute(operand(scope), key(scope)); }, {operand}};
    } else if (lexer_.skip("[")) {
      operand = parse_subscript(operand);
      lexer_.expect("]");
    } else if (lexer_.is_at("(")) {
      operand = parse_arguments().applied_to(operand, &Value::call);
    } else {
      return operand;
    }
  }
}

Expression ExpressionParser::parse_subscript(const Expression& operand) {
  const auto bound = [&] { return lexer_.is_at(":") || lexer_.is_at("]") ? Expression() : parse(); };
  const Expression start = bound();
  if (!lexer_.skip(":")) {
    return combined({operand, start}, [](List both) { return get_item(both[0], both[1]); });
  }
  const Expression stop = bound();
  const Expression step = lexer_.skip(":") ? bound() : Expression();
  return combined({operand, start, stop, step}, [](List all) { return get_slice(all[0], all[1], all[2], all[3]); });
}

Expression ExpressionParser::parse_filters(Expression operand) {
  while (true) {
    if (lexer_.skip("|")) {
      const std::string name = lexer_.expect(Lexeme::Kind::Name, "a filter's name");
      operand = parse_arguments().applied_to(operand, std::bind_front(apply_filter, name));
    } else if (lexer_.skip("is")) {
      operand = lexer_.skip("not") ? negation(parse_test(operand)) : parse_test(operand);
    } else {
      return operand;
    }
  }
}

Expression ExpressionParser::parse_test(const Expression& operand) {
  const std::string name = lexer_.expect(Lexeme::Kind::Name, "a test's name");
  const Lexeme::Kind kind = lexer_.peek().kind;
  const bool is_keyword = lexer_.is_at("else") || lexer_.is_at("or") || lexer_.is_at("and") || lexer_.is_at("if");
  const bool has_bare_argument = (kind == Lexeme::Kind::Name && !is_keyword) || kind == Lexeme::Kind::String ||
                                 kind == Lexeme::Kind::Number || lexer_.is_at("[");
  ArgumentList arguments = has_bare_argument ? ArgumentList{{parse_signed()}, {""}} : parse_arguments();
  return std::move(arguments).applied_to(operand, std::bind_front(passes_test, name));
}

ExpressionParser::ArgumentList ExpressionParser::parse_arguments() {
  ArgumentList arguments;
  if (!lexer_.skip("(")) {
    return arguments;
  }
  for (bool goes_on = true; goes_on && !lexer_.is_at(")"); goes_on = lexer_.skip(",")) {
    const char* unnamed = lexer_.skip("**") ? "**" : "";
    arguments.names.push_back(lexer_.is_at("=", 1) ? lexer_.expect(Lexeme::Kind::Name, "an argument's name") : unnamed);
    lexer_.skip("=");
    arguments.values.push_back(parse());
  }
  lexer_.expect(")");
  return arguments;
}

}  // namespace stoker::models::jinja
