#include "models/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "core/messages/text.h"
#include "io/files/encoding.h"
#include "models/jinja/value.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

size_t find_tag(std::string_view text) {
  for (size_t at = text.find('{'); at != std::string_view::npos; at = text.find('{', at + 1)) {
    if (text.substr(at + 1, 1).find_first_of("{%#") == 0) {
      return at;
    }
  }
  return text.size();
}

size_t leading_space(std::string_view text) {
  return text.size() - tokenization::without_space(text, tokenization::take_first).size();
}

size_t number_length(std::string_view text, bool is_index) {
  const auto digits_end = [&](size_t start) { return std::min(text.find_first_not_of(kDigits, start), text.size()); };
  const size_t whole = digits_end(0);
  const bool has_fraction = !is_index && text.substr(whole).starts_with('.') && digits_end(whole + 1) > whole + 1;
  return has_fraction ? digits_end(whole + 1) : whole;
}

}  // namespace

Lexer::Lexer(std::string_view source) {
  const std::string text = with_unix_line_ends(std::string(source));
  rest_ = std::string_view(text).substr(0, text.size() - (text.ends_with('\n') ? 1 : 0));
  while (!rest_.empty()) {
    read_text(find_tag(rest_), rest_.data() == text.data() || *(rest_.data() - 1) == '\n');
    if (rest_.empty()) {
      break;
    }
    const char kind = advance(2).back();
    advance(rest_.starts_with('-') || rest_.starts_with('+') ? 1 : 0);
    if (kind == '#') {
      const size_t end = rest_.find("#}");
      advance(end != std::string_view::npos && end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1
                                                                                                           : end);
      if (!read_closer("#}")) {
        fail("a comment has no end");
      }
    } else {
      add(kind == '{' ? Lexeme::Kind::PrintStart : Lexeme::Kind::TagStart, "");
      read_tag(kind == '{' ? "}}" : "%}");
    }
  }
  add(Lexeme::Kind::End, "the end");
  rest_ = {};
  line_ = 0;
}

void Lexer::add(Lexeme::Kind kind, std::string text) {
  lexemes_.push_back({kind, std::move(text), line_});
}

std::string_view Lexer::advance(size_t count) {
  const std::string_view taken = rest_.substr(0, count);
  line_ += std::ranges::count(taken, '\n');
  rest_.remove_prefix(taken.size());
  return taken;
}

void Lexer::read_text(size_t length, bool starts_line) {
  std::string_view text = advance(length);
  const std::string_view tag = rest_.substr(0, 3);
  const size_t line_start = text.rfind('\n') + 1;
  const bool is_indented_tag = !tag.empty() && tag[1] != '{' && !tag.ends_with('+') &&
                               (line_start > 0 || starts_line) &&
                               leading_space(text.substr(line_start)) == text.size() - line_start;
  if (tag.ends_with('-')) {
    text = tokenization::without_space(text, tokenization::take_last);
  } else if (is_indented_tag) {
    text = text.substr(0, line_start);
  }
  if (!text.empty()) {
    add(Lexeme::Kind::Text, std::string(text));
  }
}

bool Lexer::read_closer(std::string_view closer) {
  const bool is_block = closer != "}}";
  const size_t signs = rest_.starts_with('-') || (is_block && rest_.starts_with('+')) ? 1 : 0;
  if (!rest_.substr(signs).starts_with(closer)) {
    return false;
  }
  if (advance(signs + closer.size()).starts_with('-')) {
    advance(leading_space(rest_));
  } else if (is_block && signs == 0 && rest_.starts_with('\n')) {
    advance(1);
  }
  return true;
}

void Lexer::read_tag(std::string_view closer) {
  // The braces that end a dictionary could be taken for the closer.
  for (int64_t open_braces = 0;; read_lexeme()) {
    advance(leading_space(rest_));
    if (open_braces == 0 && read_closer(closer)) {
      add(Lexeme::Kind::Close, std::string(closer));
      return;
    }
    if (rest_.empty()) {
      fail(fmt::format("'{}' is missing", closer));
    }
    open_braces += (rest_.front() == '{' ? 1 : 0) - (rest_.front() == '}' ? 1 : 0);
  }
}

void Lexer::read_lexeme() {
  if (rest_.front() == '"' || rest_.front() == '\'') {
    read_string();
  } else if (kDigits.find(rest_.front()) != std::string_view::npos) {
    add(Lexeme::Kind::Number, std::string(advance(number_length(rest_, lexemes_.back().text == "."))));
  } else if (const size_t length = rest_.find_first_not_of(kNameCharacters); length > 0) {
    add(Lexeme::Kind::Name, std::string(advance(length)));
  } else {
    const std::string_view two = rest_.substr(0, 2);
    const bool is_double = two == "==" || two == "!=" || two == "<=" || two == ">=" || two == "//" || two == "**";
    add(Lexeme::Kind::Sign, std::string(is_double ? advance(2) : tokenization::take_character(rest_)));
  }
}

void Lexer::read_string() {
  const std::string stops = std::string(advance(1)) + '\\';
  std::string text;
  for (text += advance(rest_.find_first_of(stops)); rest_.starts_with('\\');
       text += advance(rest_.find_first_of(stops))) {
    read_escape(text);
  }
  if (advance(1).empty()) {
    fail("a string has no closing quote");
  }
  add(Lexeme::Kind::String, std::move(text));
}

void Lexer::read_escape(std::string& text) {
  const std::string_view escape = advance(2);
  if (const size_t simple = std::string_view("abfnrtv0\\'\"").find(escape.back()); simple != std::string_view::npos) {
    text += std::string_view("\a\b\f\n\r\t\v\0\\'\"", 11)[simple];
  } else if (const size_t wide = std::string_view("xuU").find(escape.back()); wide != std::string_view::npos) {
    const std::string digits(advance(size_t{2} << wide));
    uint32_t code = 0;
    const char* const end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, code, 16).ptr != end || code > 0x10FFFF || (code >> 11U) == 0x1B) {
      fail(fmt::format("the escape '{}{}' is not a character", escape, with_valid_utf8(digits)));
    }
    tokenization::append_character(text, code);
  } else if (escape.back() != '\n') {
    text += escape;
  }
}

const Lexeme& Lexer::peek(size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& Lexer::take() {
  return lexemes_[std::min(next_++, lexemes_.size() - 1)];
}

bool Lexer::is_at(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::Name || lexeme.kind == Lexeme::Kind::Sign) && lexeme.text == word;
}

bool Lexer::skip(std::string_view word) {
  const bool is_there = is_at(word);
  next_ += is_there ? 1 : 0;
  return is_there;
}

void Lexer::expect(std::string_view word) {
  if (!skip(word)) {
    fail(fmt::format("'{}' stands where '{}' is needed", shorten(peek().text), word));
  }
}

std::string Lexer::expect(Lexeme::Kind kind, std::string_view description) {
  if (peek().kind != kind) {
    fail(fmt::format("'{}' stands where {} is needed, or is not supported there", shorten(peek().text), description));
  }
  return take().text;
}

void Lexer::fail(std::string_view reason) const {
  throw TemplateError(fmt::format("line {}: {}", line_ > 0 ? line_ : peek().line, reason));
}

}  // namespace stoker::models::jinja
