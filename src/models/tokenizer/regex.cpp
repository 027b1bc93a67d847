#include "models/tokenizer/regex.h"

#include <array>
#include <new>
#include <string>

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <stoker/core/error.h>

namespace stoker::models::tokenization {
namespace {

std::string pcre2_reason(int error) {
  std::array<char, 256> reason{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(reason.data()), reason.size());
  return reason.data();
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  int error = 0;
  PCRE2_SIZE position = 0;
  pcre2_code* const code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                         PCRE2_UTF | PCRE2_ANCHORED, &error, &position, nullptr);
  if (code == nullptr) {
    throw ArgumentError(fmt::format("PCRE2 cannot compile the pattern {}: {}", pattern, pcre2_reason(error)));
  }
  code_.reset(code, pcre2_code_free);
}

void Regex::cut(std::string_view text, const std::function<void(std::string_view)>& sink) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  if (!match) {
    throw std::bad_alloc();
  }
  for (size_t start = 0; start < text.size();) {
    // PCRE2 would otherwise check all the rest of the text at each match.
    const int result =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                    start, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (result < 0) {
      throw DataError(fmt::format("cannot cut the text into words at byte {}: {}", start, pcre2_reason(result)));
    }
    const size_t end = pcre2_get_ovector_pointer(match.get())[1];
    sink(text.substr(start, end - start));
    start = end;
  }
}

}  // namespace stoker::models::tokenization
