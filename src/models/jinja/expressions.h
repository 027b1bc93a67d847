#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "models/jinja/lexer.h"
#include "models/jinja/scope.h"

namespace stoker::models::jinja {

/// Holds a compiled expression. It is cheap to copy. A default one gives an undefined value.
class Expression {
 public:
  using Evaluate = std::function<Value(const Scope& scope)>;

  Expression() = default;
  /// `parts` are the expressions that `evaluate` runs.
  Expression(Evaluate evaluate, const std::vector<Expression>& parts);

  Value operator()(const Scope& scope) const;

 private:
  std::shared_ptr<const Evaluate> evaluate_;
  int height_ = 0;
};

/// Compiles expressions by recursive descent, with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(Lexer& lexer) : lexer_(lexer) {}

  /// Reads an expression, or a tuple without parentheses.
  Expression parse_tuple();
  Expression parse();
  /// Stops before an `if`, which in a loop's head starts its condition.
  Expression parse_or();
  /// Reads any filters and tests that follow `operand`.
  Expression parse_filters(Expression operand);

 private:
  struct ArgumentList;

  Expression parse_and();
  Expression parse_not();
  Expression parse_comparison();
  Expression parse_arithmetic(size_t level);
  Expression parse_signed();
  Expression parse_primary();
  Expression parse_name();
  Expression parse_collection(std::string_view closer);
  Expression parse_postfix(Expression operand);
  Expression parse_subscript(const Expression& operand);
  Expression parse_test(const Expression& operand);
  ArgumentList parse_arguments();

  Lexer& lexer_;
  int depth_ = 0;
};

}  // namespace stoker::models::jinja
