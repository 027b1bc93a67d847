// The C++ side of test_tokenizers.py and test_chat_templates.py: loads the tokenizer in a folder, and answers one JSON
// request a line.

#include <iostream>

#include <nlohmann/json.hpp>

#include <stoker/core/error.h>
#include <stoker/models/chat.h>

namespace {

using nlohmann::json;
using stoker::models::Tokenizer;

json or_null(const std::optional<int64_t>& value) {
  return value ? json(*value) : json();
}

json encode(const Tokenizer& tokenizer, const json& request) {
  stoker::models::EncodeOptions options{.add_special_tokens = request.value("add_special_tokens", true),
                                        .truncation = request.value("truncation", false)};
  if (request.contains("max_length")) {
    options.max_length = request["max_length"].get<int64_t>();
  }
  const auto text = request.at("text").get<std::string>();
  const stoker::models::Encoding encoding =
      request.contains("text_pair") ? tokenizer.encode_pair(text, request["text_pair"].get<std::string>(), options)
                                    : tokenizer.encode(text, options);
  return json::array({encoding.ids, encoding.type_ids});
}

json locate(const Tokenizer& tokenizer, const json& text) {
  const stoker::models::Encoding encoding = text.is_array()
                                                ? tokenizer.encode_words(text.get<std::vector<std::string>>())
                                                : tokenizer.encode(text.get<std::string>());
  json offsets = json::array();
  for (const auto& [begin, end] : encoding.offsets) {
    offsets.push_back({begin, end});
  }
  return json::array({encoding.ids, encoding.word_ids, offsets});
}

json apply_template(const Tokenizer& tokenizer, const json& request) try {
  const stoker::models::ChatTemplate chat_template(
      tokenizer.with_chat_template(request.at("template").get<std::string>()));
  const auto chat = stoker::models::Chat::from_json(request.at("chat").get<std::string>());
  if (request.contains("add_generation_prompt")) {
    return chat_template.render(chat, request["add_generation_prompt"].get<bool>());
  }
  const stoker::models::EncodedChat encoded = chat_template.encode(chat);
  return json::array({encoded.ids, encoded.labels});
} catch (const stoker::Error& error) {
  return {{"error", error.what()}};
}

json answer(const Tokenizer& tokenizer, const json& request) {
  if (request.contains("locate")) {
    return locate(tokenizer, request["locate"]);
  }
  if (request.contains("chat")) {
    return apply_template(tokenizer, request);
  }
  if (request.contains("text")) {
    return encode(tokenizer, request);
  }
  if (request.contains("ids")) {
    return tokenizer.decode(request["ids"].get<std::vector<int64_t>>(),
                            {.skip_special_tokens = request.value("skip", false)});
  }
  if (request.contains("learn")) {
    Tokenizer::from_texts(request["learn"].get<std::vector<std::string>>())
        .save_pretrained(request.at("save").get<std::string>());
  } else if (request.contains("save")) {
    tokenizer.save_pretrained(request["save"].get<std::string>());
  }
  const stoker::models::SpecialIds& ids = tokenizer.special_ids();
  return {{"pad", or_null(ids.pad)},
          {"unk", or_null(ids.unk)},
          {"bos", or_null(ids.bos)},
          {"eos", or_null(ids.eos)},
          {"cls", or_null(ids.cls)},
          {"sep", or_null(ids.sep)},
          {"mask", or_null(ids.mask)},
          {"size", tokenizer.vocab_size()},
          {"model_max_length", or_null(tokenizer.model_max_length())}};
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Tokenizer tokenizer = Tokenizer::from_pretrained(argc == 2 ? argv[1] : "");
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << answer(tokenizer, json::parse(line)) << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
