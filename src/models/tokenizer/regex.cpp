#include "models/tokenizer/regex.h"

#include <array>
#include <new>
#include <string>

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "models/tokenizer/part.h"

namespace stoker::models::tokenization {
namespace {

std::string pcre2_reason(int error) {
  std::array<char, 256> reason{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(reason.data()), reason.size());
  return reason.data();
}

/// PCRE2's `\s` also takes U+180E, and its `\h` is a blank rather than a hexadecimal digit.
std::string in_pcre2_syntax(std::string_view pattern) {
  constexpr std::string_view kSpaces = R"(\t-\r\x85\p{Z})";
  std::string result;
  bool is_in_class = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view item = pattern.substr(i, pattern[i] == '\\' ? 2 : 1);
    i += item.size() - 1;
    is_in_class = item == "[" || (is_in_class && item != "]");
    if (item == "\\s" || item == "\\h") {
      const std::string_view members = item == "\\s" ? kSpaces : "0-9a-fA-F";
      result += is_in_class ? std::string(members) : fmt::format("[{}]", members);
    } else {
      result += item == "\\S" && !is_in_class ? fmt::format("[^{}]", kSpaces) : std::string(item);
    }
  }
  return result;
}

void find_matches(const pcre2_code* code, std::string_view text, const MatchSink& sink) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  if (!match) {
    throw std::bad_alloc();
  }
  // PCRE2 would otherwise check all the rest of the text at each match.
  uint32_t options = PCRE2_NO_UTF_CHECK;
  for (size_t start = 0; start < text.size(); options |= PCRE2_NOTEMPTY_ATSTART) {
    const int result =
        pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start, options, match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) {
      return;
    }
    if (result < 0) {
      throw DataError(fmt::format("cannot match the tokenizer's pattern at byte {}: {}", start, pcre2_reason(result)));
    }
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
    sink(found[0], found[1]);
    start = found[1];
  }
}

}  // namespace

Finder find_regex(std::string_view pattern) {
  const std::string own = in_pcre2_syntax(pattern);
  int error = 0;
  PCRE2_SIZE position = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(own.data()), own.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &position, nullptr),
      pcre2_code_free);
  if (!code) {
    throw ArgumentError(fmt::format("PCRE2 cannot compile the pattern {}: {}", shorten(pattern), pcre2_reason(error)));
  }
  return [code](std::string_view text, const MatchSink& sink) { find_matches(code.get(), text, sink); };
}

Finder find_literal(std::string_view literal) {
  return [own = std::string(literal)](std::string_view text, const MatchSink& sink) {
    for (size_t at = text.find(own); !own.empty() && at != std::string_view::npos;
         at = text.find(own, at + own.size())) {
      sink(at, at + own.size());
    }
  };
}

Finder read_pattern(const Part& part) {
  const Part pattern(part["pattern"], "pattern of the " + part.name());
  pattern.allow_only({"String", "Regex"});
  return pattern["Regex"].is_null() ? find_literal(pattern.get<std::string>("String"))
                                    : find_regex(pattern.get<std::string>("Regex"));
}

TextBuffer replace_matches(const Text& text, const Finder& find, std::string_view replacement) {
  TextBuffer result(text);
  size_t done = 0;
  find(text.bytes, [&](size_t match, size_t end) {
    result.append(text.between(done, match));
    result.append(replacement, end > 0 ? text.between(end - 1, end).origin() : text.between(0, 1).origin());
    done = end;
  });
  result.append(text.between(done, text.bytes.size()));
  return result;
}

}  // namespace stoker::models::tokenization
