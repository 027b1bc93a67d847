#include "nn/exported/size_expression.h"

#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/format.h>

#include "core/messages/text.h"

namespace stoker::exported {
namespace {

struct Infix {
  std::string_view token;
  int precedence;
  std::string_view function;
};

/// A token comes before those that it begins with.
constexpr auto kInfixOperators = std::to_array<Infix>({
    {"or ", 1, "_operator.or_"},
    {"and ", 2, "_operator.and_"},
    {"==", 4, "_operator.eq"},
    {"!=", 4, "_operator.ne"},
    {"<=", 4, "_operator.le"},
    {">=", 4, "_operator.ge"},
    {"<", 4, "_operator.lt"},
    {">", 4, "_operator.gt"},
    {"+", 5, "_operator.add"},
    {"-", 5, "_operator.sub"},
    {"**", 8, "_operator.pow"},
    {"*", 6, "_operator.mul"},
    {"//", 6, "_operator.floordiv"},
    {"/", 6, "_operator.truediv"},
    {"%", 6, "_operator.mod"},
});
constexpr int kPrecedenceOfNot = 3;
constexpr int kPrecedenceOfMinus = 7;

const ScalarOperator* find_function(const std::string& name) {
  static const std::map<std::string, std::string_view> other_names = {
      {"Add", "_operator.add"},     {"Mul", "_operator.mul"},
      {"Pow", "_operator.pow"},     {"FloorDiv", "_operator.floordiv"},
      {"Integer", "_operator.pos"}, {"max", "torch.sym_max"},
      {"min", "torch.sym_min"}};
  const auto found = other_names.find(name);
  return find_scalar_operator(found != other_names.end() ? found->second : name);
}

}  // namespace

/// Each method returns false for a text that it does not understand.
class SizeExpression::Parser {
 public:
  Parser(std::string_view text, std::vector<Term>& terms) : rest_(text), terms_(&terms) {}

  bool read_all() { return read_expression(0) && trim(rest_).empty(); }

 private:
  static constexpr int kMaxDepth = 200;

  bool read_expression(int lowest_precedence) {
    bool is_read = ++depth_ <= kMaxDepth && read_operand();
    while (is_read) {
      rest_ = trim(rest_);
      const auto infix =
          std::ranges::find_if(kInfixOperators, [&](const Infix& each) { return rest_.starts_with(each.token); });
      if (infix == kInfixOperators.end() || infix->precedence < lowest_precedence) {
        break;
      }
      is_read =
          skip(infix->token) && read_expression(infix->precedence + 1) && add(find_scalar_operator(infix->function));
    }
    --depth_;
    return is_read;
  }

  bool read_operand() {
    if (skip("(")) {
      return read_expression(0) && skip(")");
    }
    if (skip("not ")) {
      return read_expression(kPrecedenceOfNot) && add(find_scalar_operator("torch.sym_not"));
    }
    if (skip("-")) {
      return read_expression(kPrecedenceOfMinus) && add(find_scalar_operator("_operator.neg"));
    }
    if (skip("Symbol('")) {
      terms_->push_back({.variable = take_until('\'')});
      take_until(')');
      return !terms_->back().variable.empty();
    }
    if (skip("L")) {
      return read_input_size();
    }
    if (const std::optional<size_t> number = take_number()) {
      terms_->push_back({.number = static_cast<double>(*number)});
      return !skip(".") || take_number() == 0U;
    }
    return read_call(find_function(take_until('(')));
  }

  /// An input within a dict is named by its key, and one within a list by the list's name and its position.
  bool read_input_size() {
    std::string input;
    while (skip("[")) {
      input = skip("'") ? take_until('\'') : fmt::format("{}_{}", input, take_number().value_or(0));
      skip("]");
    }
    const std::optional<size_t> dim = skip(".size()[") ? take_number() : std::nullopt;
    terms_->push_back({.variable = size_variable(input, dim.value_or(0))});
    return dim && skip("]");
  }

  bool read_call(const ScalarOperator* function) {
    if (function == nullptr || function->num_operands > 2 || !read_expression(0)) {
      return false;
    }
    if (function->num_operands == 1) {
      return skip(")") && add(function);
    }
    bool is_read = true;
    while (is_read && skip(",")) {  // A sum or a maximum may have any number of operands.
      is_read = read_expression(0) && add(function);
    }
    return is_read && skip(")");
  }

  bool add(const ScalarOperator* op) {
    terms_->push_back({.op = op});
    return true;
  }

  bool skip(std::string_view token) {
    rest_ = trim(rest_);
    const bool is_next = rest_.starts_with(token);
    rest_.remove_prefix(is_next ? token.size() : 0);
    return is_next;
  }

  /// Also skips `end`.
  std::string take_until(char end) {
    const std::string taken(rest_.substr(0, rest_.find(end)));
    rest_.remove_prefix(std::min(taken.size() + 1, rest_.size()));
    return taken;
  }

  std::optional<size_t> take_number() {
    size_t number = 0;
    const char* begin = std::to_address(rest_.begin());
    const auto [end, error] = std::from_chars(begin, begin + rest_.size(), number);
    rest_.remove_prefix(static_cast<size_t>(end - begin));
    return error == std::errc() ? std::optional(number) : std::nullopt;
  }

  std::string_view rest_;
  std::vector<Term>* terms_;
  int depth_ = 0;
};

std::string size_variable(const std::string& input, size_t dim) {
  return fmt::format("{}.shape[{}]", input, dim);
}

std::optional<SizeExpression> SizeExpression::parse(std::string_view text) {
  SizeExpression expression;
  return Parser(text, expression.terms_).read_all() ? std::optional(std::move(expression)) : std::nullopt;
}

std::optional<double> SizeExpression::evaluate(const Sizes& sizes) const {
  std::vector<double> stack;
  for (const Term& term : terms_) {
    if (term.op != nullptr) {
      const size_t first = stack.size() - term.op->num_operands;
      stack[first] = term.op->apply(stack[first], stack.back(), 0);
      stack.resize(first + 1);
    } else if (term.variable.empty()) {
      stack.push_back(term.number);
    } else if (const auto found = sizes.find(term.variable); found != sizes.end()) {
      stack.push_back(found->second);
    } else {
      return std::nullopt;
    }
  }
  return stack.back();
}

std::set<std::string> SizeExpression::variables() const {
  std::set<std::string> names;
  for (const Term& term : terms_) {
    names.insert(term.variable);
  }
  names.erase("");
  return names;
}

bool SizeExpression::only_rules_out_ambiguity() const {
  return terms_.back().op != nullptr && terms_.back().op->name == "ne" && terms_[terms_.size() - 2].number <= 1;
}

}  // namespace stoker::exported
