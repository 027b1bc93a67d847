#include "models/jinja/statements.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "core/messages/text.h"
#include "models/jinja/printing.h"

namespace stoker::models::jinja {
namespace {

Flow print(const std::string& text, const Scope& scope, std::string& output) {
  scope.budget.spend(text.size());
  check_value_size(output.size() + text.size());
  output += text;
  return Flow::Next;
}

std::string output_of(const Statement& body, Scope& scope) {
  std::string output;
  body(scope, output);
  return output;
}

void assign(const std::vector<std::string>& targets, const Value& value, Scope& scope) {
  const List values = targets.size() == 1 ? List{value} : value.items();
  if (values.size() != targets.size()) {
    throw TemplateError(fmt::format("it unpacks {} values into {} names", values.size(), targets.size()));
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    scope.set(targets[i], values[i]);
  }
}

Value loop_state(const List& items, size_t index) {
  static const List names = {"index0", "index", "revindex0", "revindex", "length",
                             "first",  "last",  "previtem",  "nextitem"};
  const auto done = static_cast<int64_t>(index);
  const int64_t left = std::ssize(items) - done;
  const List values = {done,
                       done + 1,
                       left - 1,
                       left,
                       done + left,
                       done == 0,
                       left == 1,
                       done > 0 ? items[index - 1] : Value(),
                       left > 1 ? items[index + 1] : Value()};
  Dict state;
  for (size_t i = 0; i < names.size(); ++i) {
    state.emplace_back(names[i], values[i]);
  }
  return state;
}

struct Loop {
  std::vector<std::string> targets;
  Expression items;
  std::optional<Expression> condition{};
  Statement body{};
  Statement otherwise{};

  std::shared_ptr<Scope> scope_for(const Value& item, const Scope& outer) const {
    outer.budget.spend(0);
    std::shared_ptr<Scope> own = outer.inner();
    assign(targets, item, *own);
    return own;
  }

  Flow operator()(Scope& scope, std::string& output) const {
    List kept = items(scope).items();
    std::erase_if(kept,
                  [&](const Value& item) { return condition && !(*condition)(*scope_for(item, scope)).is_true(); });
    for (size_t i = 0; i < kept.size(); ++i) {
      const std::shared_ptr<Scope> own = scope_for(kept[i], scope);
      own->set("loop", loop_state(kept, i));
      if (body(*own, output) == Flow::Break) {
        break;
      }
    }
    return kept.empty() && otherwise ? otherwise(*scope.inner(), output) : Flow::Next;
  }
};

struct Macro {
  std::string name;
  std::vector<std::string> parameters{};
  std::vector<Expression> defaults{};
  Statement body{};

  Value call(const std::shared_ptr<const Scope>& home, const Arguments& arguments) const {
    if (!home) {
      throw TemplateError(fmt::format("the macro '{}' is called outside of the block that defines it", shorten(name)));
    }
    const List given = arguments.bind(name, {parameters.begin(), parameters.end()});
    const std::shared_ptr<Scope> own = home->inner();
    for (size_t i = 0; i < given.size(); ++i) {
      const auto is_it = [&](const auto& entry) { return entry.first.string() == parameters[i]; };
      const bool was_given = i < arguments.positional.size() || std::ranges::any_of(arguments.named, is_it);
      own->set(parameters[i], was_given ? given[i] : defaults[i](*own));
    }
    return output_of(body, *own);
  }
};

}  // namespace

Statement StatementParser::parse_block(std::initializer_list<std::string_view> ends) {
  const Nested nested(depth_);
  const auto is_at_end_tag = [&](std::string_view end) {
    return lexer_.peek().kind == Lexeme::Kind::TagStart && lexer_.is_at(end, 1);
  };
  const auto statements = std::make_shared<std::vector<std::pair<int64_t, Statement>>>();
  while (lexer_.peek().kind != Lexeme::Kind::End && std::ranges::none_of(ends, is_at_end_tag)) {
    const int64_t line = lexer_.peek().line;
    statements->emplace_back(line, parse_statement());
  }
  if (lexer_.take().kind == Lexeme::Kind::End && ends.size() > 0) {
    lexer_.fail(fmt::format("'{}' is missing", *ends.begin()));
  }
  return [statements](Scope& scope, std::string& output) {
    const Nested within(scope.budget.depth);
    for (const auto& [line, statement] : *statements) {
      scope.budget.line = line;
      if (const Flow flow = statement(scope, output); flow != Flow::Next) {
        return flow;
      }
    }
    return Flow::Next;
  };
}

Statement StatementParser::parse_statement() {
  const Lexeme& first = lexer_.take();
  if (first.kind == Lexeme::Kind::Text) {
    return std::bind_front(print, first.text);
  }
  if (first.kind == Lexeme::Kind::TagStart) {
    return parse_tag();
  }
  const Expression value = expressions_.parse_tuple();
  close_tag();
  return [value](const Scope& scope, std::string& output) { return print(to_text(value(scope)), scope, output); };
}

Statement StatementParser::parse_tag() {
  const std::string name = lexer_.expect(Lexeme::Kind::Name, "a tag's name");
  if (name == "if" || name == "for") {
    return name == "if" ? parse_if() : parse_for();
  }
  if (name == "set" || name == "macro") {
    return name == "set" ? parse_set() : parse_macro();
  }
  if (name == "generation") {  // It marks the assistant's text, which is found here without it.
    return [body = parse_body("endgeneration")](const Scope& scope, std::string& output) {
      return body(*scope.inner(), output);
    };
  }
  if (name != "break" && name != "continue") {
    lexer_.fail(fmt::format("the tag '{}' is not supported here", shorten(name)));
  }
  close_tag();
  return [flow = name == "break" ? Flow::Break : Flow::Continue](const Scope&, const std::string&) { return flow; };
}

Statement StatementParser::parse_if() {
  std::vector<std::pair<Expression, Statement>> branches;
  for (bool goes_on = true; goes_on; goes_on = lexer_.skip("elif")) {
    const Expression condition = expressions_.parse_tuple();
    close_tag();
    branches.emplace_back(condition, parse_block({"endif", "elif", "else"}));
  }
  const Statement otherwise = lexer_.skip("else") ? parse_body("endif") : nullptr;
  if (!otherwise) {
    lexer_.expect("endif");
    close_tag();
  }
  return [branches = std::move(branches), otherwise](Scope& scope, std::string& output) {
    for (const auto& [condition, body] : branches) {
      if (condition(scope).is_true()) {
        return body(scope, output);
      }
    }
    return otherwise ? otherwise(scope, output) : Flow::Next;
  };
}

Statement StatementParser::parse_for() {
  std::vector<std::string> targets = parse_targets();
  lexer_.expect("in");
  Loop loop{std::move(targets), expressions_.parse_or()};
  if (lexer_.skip("if")) {
    loop.condition = expressions_.parse();
  }
  close_tag();
  loop.body = parse_block({"endfor", "else"});
  if (lexer_.take().text == "else") {
    loop.otherwise = parse_body("endfor");
  } else {
    close_tag();
  }
  return loop;
}

Statement StatementParser::parse_set() {
  const std::vector<std::string> targets = parse_targets();
  const std::string attribute = lexer_.skip(".") ? lexer_.expect(Lexeme::Kind::Name, "an attribute's name") : "";
  Expression value;
  if (lexer_.skip("=")) {
    value = expressions_.parse_tuple();
    close_tag();
  } else {  // Any filters stand before the block that they apply to.
    const auto body = std::make_shared<Statement>();
    value = expressions_.parse_filters({[body](const Scope& scope) { return output_of(*body, *scope.inner()); }, {}});
    *body = parse_body("endset");
  }
  return [=](Scope& scope, const std::string& /*output*/) {
    if (attribute.empty()) {
      assign(targets, value(scope), scope);
    } else {
      scope.get(targets.front()).set_attribute(attribute, value(scope));
    }
    return Flow::Next;
  };
}

Statement StatementParser::parse_macro() {
  const auto macro = std::make_shared<Macro>(Macro{lexer_.expect(Lexeme::Kind::Name, "a macro's name")});
  lexer_.expect("(");
  for (bool goes_on = true; goes_on && !lexer_.is_at(")"); goes_on = lexer_.skip(",")) {
    macro->parameters.push_back(lexer_.expect(Lexeme::Kind::Name, "a parameter's name"));
    macro->defaults.push_back(lexer_.skip("=") ? expressions_.parse() : Expression());
  }
  lexer_.expect(")");
  macro->body = parse_body("endmacro");
  return [macro](Scope& scope, const std::string& /*output*/) {
    // The scope holds the macro, so the macro must not hold the scope.
    const auto call = [macro, home = scope.weak_from_this()](const Arguments& given) {
      return macro->call(home.lock(), given);
    };
    scope.set(macro->name, {call, {}});
    return Flow::Next;
  };
}

Statement StatementParser::parse_body(std::string_view end) {
  close_tag();
  Statement body = parse_block({end});
  lexer_.expect(end);
  close_tag();
  return body;
}

std::vector<std::string> StatementParser::parse_targets() {
  const bool is_enclosed = lexer_.skip("(");
  std::vector<std::string> names;
  for (bool goes_on = true; goes_on; goes_on = lexer_.skip(",")) {
    names.push_back(lexer_.expect(Lexeme::Kind::Name, "a variable's name"));
  }
  if (is_enclosed) {
    lexer_.expect(")");
  }
  return names;
}

void StatementParser::close_tag() {
  lexer_.expect(Lexeme::Kind::Close, "the end of the tag");
}

}  // namespace stoker::models::jinja
