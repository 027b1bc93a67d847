#include <charconv>
#include <utility>

#include <fmt/ranges.h>

#include "io/files/encoding.h"
#include "models/tokenizer/regex.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

size_t total_bytes(const Strings& tokens) {
  size_t bytes = 0;
  for (const std::string& token : tokens) {
    bytes += token.size();
  }
  return bytes;
}

Decoder make_decoder_sequence(const Part& part) {
  std::vector<Decoder> steps;
  for (const nlohmann::json& step : sequence_steps(part, "decoders")) {
    steps.push_back(make_decoder(step));
  }
  return [steps](Strings& tokens) {
    const size_t before = total_bytes(tokens);
    for (const Decoder& step : steps) {
      step(tokens);
      check_growth("decoder", before, total_bytes(tokens));
    }
  };
}

Decoder make_suffix_decoder(const Part& part) {
  part.allow_only({"suffix"});
  return [find = find_literal(part.find<std::string>("suffix").value_or("</w>"))](Strings& tokens) {
    for (std::string& token : tokens) {
      token = replace_matches({token}, find, &token == &tokens.back() ? "" : " ").view().bytes;
    }
  };
}

Decoder make_replace_decoder(const Part& part) {
  part.allow_only({"pattern", "content"});
  return [find = read_pattern(part), content = read_insertion(part, "content")](Strings& tokens) {
    for (std::string& token : tokens) {
      token = replace_matches({token}, find, content).view().bytes;
    }
  };
}

Decoder make_strip_decoder(const Part& part) {
  part.allow_only({"content", "start", "stop"});
  return [content = read_character(part, "content"), start = part.get<int64_t>("start"),
          stop = part.get<int64_t>("stop")](Strings& tokens) {
    for (std::string& token : tokens) {
      std::string_view rest = token;
      for (int64_t i = 0; i < start && rest.starts_with(content); ++i) {
        rest.remove_prefix(content.size());
      }
      for (int64_t i = 0; i < stop && rest.ends_with(content); ++i) {
        rest.remove_suffix(content.size());
      }
      token = std::string(rest);
    }
  };
}

Decoder make_fuse_decoder(const Part& part) {
  part.allow_only({});
  return [](Strings& tokens) { tokens = {fmt::to_string(fmt::join(tokens, ""))}; };
}

/// Returns the byte that a token such as <0x0A> stands for.
std::optional<char> fallback_byte(const std::string& token) {
  uint8_t byte = 0;
  const bool is_one = token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
                      std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_one ? std::optional(static_cast<char>(byte)) : std::nullopt;
}

void join_fallback_bytes(Strings& tokens) {
  std::string bytes;
  const auto end_run = [&] {
    if (!is_utf8(bytes)) {
      tokens.insert(tokens.end(), bytes.size(), "\xEF\xBF\xBD");
    } else if (!bytes.empty()) {
      tokens.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string& token : std::exchange(tokens, {})) {
    if (const std::optional<char> byte = fallback_byte(token)) {
      bytes += *byte;
    } else {
      end_run();
      tokens.push_back(std::move(token));
    }
  }
  end_run();
}

Decoder make_byte_fallback_decoder(const Part& part) {
  part.allow_only({});
  return join_fallback_bytes;
}

}  // namespace

Decoder make_decoder(const nlohmann::json& object) {
  if (object.is_null()) {
    return [](Strings& tokens) { tokens = {fmt::to_string(fmt::join(tokens, " "))}; };
  }
  return make_part<Decoder>(object, "decoder",
                            {{"BPEDecoder", make_suffix_decoder},
                             {"ByteFallback", make_byte_fallback_decoder},
                             {"ByteLevel", make_byte_level_decoder},
                             {"CTC", make_ctc_decoder},
                             {"Fuse", make_fuse_decoder},
                             {"Metaspace", make_metaspace_decoder},
                             {"Replace", make_replace_decoder},
                             {"Sequence", make_decoder_sequence},
                             {"Strip", make_strip_decoder},
                             {"WordPiece", make_word_piece_decoder}});
}

}  // namespace stoker::models::tokenization
