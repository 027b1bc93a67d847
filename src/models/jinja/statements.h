#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "models/jinja/expressions.h"

namespace stoker::models::jinja {

/// Says how a statement ended, for the loop around it.
enum class Flow : uint8_t { Next, Break, Continue };
using Statement = std::function<Flow(Scope& scope, std::string& output)>;

/// Compiles a template's text and tags.
class StatementParser {
 public:
  explicit StatementParser(Lexer& lexer) : lexer_(lexer), expressions_(lexer) {}

  /// Reads up to the name of a tag that is one of `ends`, or without any to the end of the template.
  Statement parse_block(std::initializer_list<std::string_view> ends = {});

 private:
  Statement parse_statement();
  Statement parse_tag();
  Statement parse_if();
  Statement parse_for();
  Statement parse_set();
  Statement parse_macro();
  /// Reads the end of the opening tag, the block, and the closing tag.
  Statement parse_body(std::string_view end);
  std::vector<std::string> parse_targets();
  void close_tag();

  Lexer& lexer_;
  ExpressionParser expressions_;
  int depth_ = 0;
};

}  // namespace stoker::models::jinja
