#include "models/jinja/template.h"

#include <algorithm>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "core/messages/text.h"
#include "io/files/encoding.h"
#include "models/jinja/operators.h"
#include "models/jinja/printing.h"

namespace stoker::models::jinja {
namespace {

Value make_range(const Arguments& arguments) {
  constexpr size_t kLongestRange = 100'000;  // Jinja's sandbox has the same limit.
  const List given = arguments.bind("range", {"start", "stop", "step"});
  const bool has_start = given[1].is_defined();
  const int64_t stop = given[has_start ? 1 : 0].integer();
  const Value step = given[2].is_defined() ? given[2].integer() : int64_t{1};
  List numbers;
  for (Value i = has_start ? given[0].integer() : int64_t{0};
       step.integer() > 0 ? i.integer() < stop : i.integer() > stop; i = apply_operator("+", i, step)) {
    if (numbers.size() == kLongestRange) {
      throw TemplateError(fmt::format("a range has more than the limit of {} numbers", kLongestRange));
    }
    numbers.push_back(i);
  }
  return numbers;
}

Value make_entries(Value::Kind kind, const Arguments& arguments) {
  Dict entries = arguments.positional.empty() ? Dict() : arguments.positional.front().dict();
  for (const auto& entry : arguments.named) {
    const auto same = std::ranges::find(entries, entry.first, &Dict::value_type::first);
    (same != entries.end() ? *same : entries.emplace_back()) = entry;
  }
  return {std::move(entries), kind};
}

Value raise_exception(const Arguments& arguments) {
  constexpr size_t kLongestMessage = 500;
  const std::string message = to_text(arguments.bind("raise_exception", {"message"}).front());
  throw TemplateError(with_valid_utf8(message.substr(0, kLongestMessage)));
}

Value format_time(std::time_t now, const Arguments& arguments) {
  const std::string format = arguments.bind("strftime_now", {"format"}).front().string();
  try {
    // fmt's formats must start with a field, so one is added and its line end is dropped.
    if (format.find_first_of("{}") == std::string::npos) {
      return fmt::format(fmt::runtime("{:%n" + format + "}"), fmt::gmtime(now)).substr(1);
    }
  } catch (const fmt::format_error&) {  // NOLINT(bugprone-empty-catch): the message below says more.
  }
  throw TemplateError(fmt::format("the format '{}' of strftime_now is not supported", shorten(format)));
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes || !is_utf8(source)) {
    throw TemplateError(fmt::format("it must be UTF-8 of up to {} bytes", kMaxSourceBytes));
  }
  Lexer lexer(source);
  body_ = StatementParser(lexer).parse_block();
}

std::string Template::render(const Dict& variables, std::time_t now) const {
  Budget budget;
  const auto scope = std::make_shared<Scope>(budget);
  scope->set("dict", {std::bind_front(make_entries, Value::Kind::Dict), {}});
  scope->set("namespace", {std::bind_front(make_entries, Value::Kind::Namespace), {}});
  scope->set("raise_exception", {Function(raise_exception), {}});
  scope->set("range", {Function(make_range), {}});
  scope->set("strftime_now", {std::bind_front(format_time, now), {}});
  for (const auto& [name, value] : variables) {
    scope->set(name.string(), value);
  }
  std::string output;
  try {
    body_(*scope, output);
  } catch (const TemplateError& error) {
    throw TemplateError(fmt::format("line {}: {}", budget.line, error.what()));
  }
  return output;
}

}  // namespace stoker::models::jinja
