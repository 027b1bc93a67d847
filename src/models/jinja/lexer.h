#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::models::jinja {

struct Lexeme {
  enum class Kind : uint8_t { Text, PrintStart, TagStart, Close, Name, String, Number, Sign, End };

  Kind kind = Kind::End;
  /// A string's escapes are already resolved.
  std::string text{};
  int64_t line = 0;
};

/// Cuts a template into lexemes, with Jinja's `trim_blocks` and `lstrip_blocks` on, as `transformers` has them.
class Lexer {
 public:
  explicit Lexer(std::string_view source);

  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& take();
  /// Returns whether the next lexeme is that name or sign.
  bool is_at(std::string_view word, size_t ahead = 0) const;
  /// Takes it if it is.
  bool skip(std::string_view word);
  void expect(std::string_view word);
  std::string expect(Lexeme::Kind kind, std::string_view description);
  /// Throws a `TemplateError` that says where.
  [[noreturn]] void fail(std::string_view reason) const;

 private:
  void add(Lexeme::Kind kind, std::string text);
  std::string_view advance(size_t count);
  void read_text(size_t length, bool starts_line);
  void read_tag(std::string_view closer);
  void read_lexeme();
  void read_string();
  void read_escape(std::string& text);
  bool read_closer(std::string_view closer);

  std::string_view rest_;
  int64_t line_ = 1;
  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
};

}  // namespace stoker::models::jinja
