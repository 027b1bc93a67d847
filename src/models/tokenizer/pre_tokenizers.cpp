#include <algorithm>
#include <utility>

#include "core/messages/range.h"
#include "models/tokenizer/regex.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

/// Says what becomes of the matches at which a text is split.
enum class Behavior : uint8_t { Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous };

Behavior read_behavior(const Part& part) {
  return part["behavior"].is_null() ? Behavior::Isolated
                                    : static_cast<Behavior>(read_choice(part["behavior"], part.describe("behavior"),
                                                                        {"removed", "isolated", "mergedwithprevious",
                                                                         "mergedwithnext", "contiguous"}));
}

bool joins_previous(Behavior behavior, bool was_match, bool is_match) {
  return (behavior == Behavior::Contiguous && was_match == is_match) ||
         (behavior == Behavior::MergedWithPrevious && !was_match && is_match) ||
         (behavior == Behavior::MergedWithNext && was_match && !is_match);
}

/// With `inverts`, the text between the matches counts as the matches.
PreTokenizer split_at(Finder find, Behavior behavior, bool inverts = false) {
  return [find = std::move(find), behavior, inverts](const Text& text, const WordSink& sink) {
    size_t start = 0;
    size_t done = 0;
    bool was_match = false;
    const auto end_word = [&] {
      if (done > start && (behavior != Behavior::Removed || !was_match)) {
        sink(text.between(start, done));
      }
      start = done;
    };
    const auto add_up_to = [&](size_t end, bool is_match) {
      if (!joins_previous(behavior, was_match, is_match)) {
        end_word();
      }
      done = end;
      was_match = is_match;
    };
    const auto add_gap_up_to = [&](size_t end) {
      if (end > done) {
        add_up_to(end, inverts);
      }
    };
    find(text.bytes, [&](size_t begin, size_t end) {
      add_gap_up_to(begin);
      add_up_to(end, !inverts);
    });
    add_gap_up_to(text.bytes.size());
    end_word();
  };
}

Finder find_each(bool (*matches)(char32_t)) {
  return [matches](std::string_view text, const MatchSink& sink) {
    for (std::string_view rest = text; !rest.empty();) {
      const size_t start = text.size() - rest.size();
      if (matches(take_first(rest))) {
        sink(start, text.size() - rest.size());
      }
    }
  };
}

/// `next` cuts up the words of `first`.
PreTokenizer one_after_other(PreTokenizer first, PreTokenizer next) {
  return [first = std::move(first), next = std::move(next)](const Text& text, const WordSink& sink) {
    first(text, [&](const Text& word) {
      if (!word.bytes.empty()) {
        next(word, sink);
      }
    });
  };
}

PreTokenizer make_pre_tokenizer_sequence(const Part& part) {
  PreTokenizer joined = make_pre_tokenizer(nullptr);
  for (const nlohmann::json& step : sequence_steps(part, "pretokenizers")) {
    joined = one_after_other(std::move(joined), make_pre_tokenizer(step));
  }
  return joined;
}

PreTokenizer make_split(const Part& part) {
  part.allow_only({"pattern", "behavior", "invert"});
  return split_at(read_pattern(part), read_behavior(part), part.flag("invert", false));
}

PreTokenizer make_delimiter_split(const Part& part) {
  part.allow_only({"delimiter"});
  return split_at(find_literal(read_character(part, "delimiter")), Behavior::Removed);
}

PreTokenizer make_digit_split(const Part& part) {
  part.allow_only({"individual_digits"});
  return split_at(find_each(is_number),
                  part.flag("individual_digits", false) ? Behavior::Isolated : Behavior::Contiguous);
}

PreTokenizer make_punctuation_split(const Part& part) {
  part.allow_only({"behavior"});
  return split_at(find_each(is_punctuation), read_behavior(part));
}

PreTokenizer make_whitespace_split(const Part& part) {
  part.allow_only({});
  return split_at_whitespace;
}

PreTokenizer make_word_split(const Part& part) {
  return one_after_other(make_whitespace_split(part), split_at(find_each(is_word_character), Behavior::Contiguous));
}

PreTokenizer make_bert_pre_tokenizer(const Part& part) {
  return one_after_other(make_whitespace_split(part), make_punctuation_split(part));
}

PreTokenizer make_fixed_length_split(const Part& part) {
  part.allow_only({"length"});
  const int64_t length = Range::at_least(1).check(part.describe("length"), part.find<int64_t>("length").value_or(5));
  return [length](const Text& text, const WordSink& sink) {
    for (std::string_view rest = text.bytes; !rest.empty();) {
      const std::string_view from_here = rest;
      for (int64_t taken = 0; taken < length && !rest.empty(); ++taken) {
        take_first(rest);
      }
      sink(text.at(from_here.substr(0, from_here.size() - rest.size())));
    }
  };
}

}  // namespace

void split_at_whitespace(const Text& text, const WordSink& sink) {
  static const PreTokenizer split = split_at(find_each(is_whitespace), Behavior::Removed);
  split(text, sink);
}

PreTokenizer make_pre_tokenizer(const nlohmann::json& object) {
  if (object.is_null()) {
    return [](const Text& text, const WordSink& sink) { sink(text); };
  }
  return make_part<PreTokenizer>(object, "pre-tokenizer",
                                 {{"BertPreTokenizer", make_bert_pre_tokenizer},
                                  {"ByteLevel", make_byte_level_pre_tokenizer},
                                  {"CharDelimiterSplit", make_delimiter_split},
                                  {"Digits", make_digit_split},
                                  {"FixedLength", make_fixed_length_split},
                                  {"Metaspace", make_metaspace_pre_tokenizer},
                                  {"Punctuation", make_punctuation_split},
                                  {"Sequence", make_pre_tokenizer_sequence},
                                  {"Split", make_split},
                                  {"UnicodeScripts", make_script_pre_tokenizer},
                                  {"Whitespace", make_word_split},
                                  {"WhitespaceSplit", make_whitespace_split}});
}

}  // namespace stoker::models::tokenization
