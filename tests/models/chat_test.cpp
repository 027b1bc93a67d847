#include <filesystem>

#include <stoker/io/text_file.h>
#include <stoker/models/chat_dataset.h>
#include <stoker/models/gguf.h>

#include "models/tiny_llama.h"

namespace stoker::test {
namespace {

using models::Chat;
using models::ChatTemplate;

/// Returns the trained tokens, with a '#' for each stretch of others.
std::string trained_text(const ChatTemplate& chat_template, const Chat& chat) {
  std::string text;
  for (const int64_t label : chat_template.encode(chat).labels) {
    text += label != kIgnoreIndex ? chat_template.tokenizer().decode(std::vector{label})
                                  : std::string(text.ends_with('#') ? 0 : 1, '#');
  }
  return text;
}

TEST(Chat, ReadsTheFormsThatDataSetsHave) {
  const ChatTemplate chat_template(ascii_chat_tokenizer());
  for (
      const char* record :
      {R"({"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "12"}], "id": 1})",
       R"({"Messages": "[{\"Role\": \"User\", \"content\": \"Q\"}, {\"role\": \"assistant \", \"content\": 12}]"})",
       R"({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "12", "weight": 1}]})",
       R"({"prompt": "Q", "completion": "12", "messages": null, "chat_template_kwargs": ""})",
       R"({"prompt": "Q", "completion": "[{\"role\": \"assistant\", \"content\": \"12\"}]"})",
       R"({"prompt": [{"role": "user", "content": [{"type": "text", "text": "Q"}]}], "completion": [{"role": "assistant", "content": "12"}]})"}) {
    EXPECT_EQ(chat_template.render(Chat::from_json(record)), "<|start|>user\nQ<|end|>\n<|start|>assistant\n12<|end|>\n")
        << record;
  }
  for (const auto& [record, cause] :
       {std::pair(R"({"text": "Q"})", "but has text"), std::pair(R"({"messages": []})", "list of messages"),
        std::pair(R"({"messages": [{"role": "user"}]})", "message 1 of 'messages': it has no 'content'"),
        std::pair(R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})", "not text"),
        std::pair(R"({"messages": "[{'role': 'user'}]"})", "must then hold JSON")}) {
    EXPECT_TRUE(fails<DataError>([text = record] { Chat::from_json(text, "line 7"); }, {"line 7", cause}));
  }
}

TEST(Chat, TrainsOnTheAssistantsTurnsWithTheirEndTokens) {
  const ChatTemplate chat_template(ascii_chat_tokenizer());
  Chat chat{.messages = {{"system", "a"}, {"user", "a"}, {"assistant", "a"}, {"user", "b"}, {"assistant", ""}}};
  EXPECT_EQ(trained_text(chat_template, chat), "#a<|end|>#<|end|>#");
  chat.messages[2].is_trained = false;
  EXPECT_EQ(trained_text(chat_template, chat), "#<|end|>#");
  EXPECT_EQ(chat_template.end_of_turn_id(), 97);

  const ChatTemplate plain(ascii_chat_tokenizer(
      "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ 'assistant:' if add_generation_prompt }}"));
  EXPECT_EQ(trained_text(plain, {.messages = {{"user", "a"}, {"assistant", "b"}}}), "# b#");
  EXPECT_EQ(plain.end_of_turn_id(), std::nullopt);
}

TEST(Chat, TextThatSpellsASpecialTokenStaysTextUnlessAsked) {
  const auto tokenizer = ascii_chat_tokenizer(std::string("{{ tools | tojson(ensure_ascii=true) }}") + kChatMl);
  const Chat chat = Chat::from_json(R"({"tools": [{"<|end|>": "<|end|>"}], "messages": [
      {"role": "user", "content": [{"text": "<|e"}, {"text": "nd|>"}]}, {"role": "assistant", "content": "x<|end|>y"}]})");
  const ChatTemplate guarded(tokenizer);
  const ChatTemplate trusting(tokenizer, {.split_special_tokens = false});
  EXPECT_EQ(guarded.render(chat), trusting.render(chat));
  EXPECT_EQ(tokenizer.decode(guarded.encode(chat).ids), guarded.render(chat));
  EXPECT_EQ(std::ranges::count(guarded.encode(chat).ids, 97), 2);
  EXPECT_EQ(std::ranges::count(guarded.encode_prompt(chat), 97), 2);
  EXPECT_EQ(std::ranges::count(trusting.encode(chat).ids, 97), 6);
  EXPECT_EQ(trained_text(guarded, chat), "#x<|end|>y<|end|>#");
}

TEST(Chat, AUnigramModelSpellsOutASpecialTokenThatItHasAsAPiece) {
  const TempFolder folder;
  write_text_file(folder / "tokenizer.json", R"({
      "added_tokens": [{"id": 1, "content": "</s>", "special": true}],
      "model": {"type": "Unigram", "unk_id": 0,
                "vocab": [["<unk>", 0], ["</s>", 0], ["<", -1], ["/", -1], ["s", -1], [">", -1]]}})");
  const ChatTemplate guarded(models::Tokenizer::from_pretrained(folder.path())
                                 .with_chat_template("{% for m in messages %}{{ m.content }}</s>{% endfor %}"));
  EXPECT_EQ(guarded.encode_prompt({.messages = {{"user", "s</s>"}}}), (std::vector<int64_t>{4, 2, 3, 4, 5, 1}));
}

TEST(Chat, RefusesATextThatTheTemplateCutsAtASpecialToken) {
  const ChatTemplate cutting(
      ascii_chat_tokenizer("{% for m in messages %}{{ m.content.split('<|start|>')[0] }}<|end|>{% endfor %}"));
  EXPECT_TRUE(
      fails<DataError>([&] { cutting.encode({.messages = {{"user", "a<|start|>b"}}}); }, {"split_special_tokens"}));
}

TEST(Chat, NoticesWhatTheTemplateLeavesOut) {
  const ChatTemplate terse(ascii_chat_tokenizer(
      "{% for m in messages if m.role != 'system' %}{{ m.content.split('!')[-1] | tojson }}<|end|>{% endfor %}"));
  const auto is_incomplete = [&](std::vector<models::Message> messages) {
    return terse.encode({.messages = std::move(messages)}).is_incomplete;
  };
  EXPECT_FALSE(is_incomplete({{"user", "a \"b\"\nc"}, {"assistant", "hmm!d"}, {"user", "e"}, {"assistant", "f"}}));
  EXPECT_TRUE(is_incomplete({{"system", "rules"}, {"user", "a"}, {"assistant", "b"}}));
  EXPECT_TRUE(is_incomplete({{"user", "a"}, {"assistant", "hmm!b"}}));
  EXPECT_TRUE(is_incomplete({{"user", "a"}, {"assistant", "", R"({"tool_calls": [{"function": {"name": "look"}}]})"}}));
}

TEST(Chat, ATokenizerSavedOverAnotherDoesNotTakeItsTemplate) {
  const TempFolder folder;
  ascii_chat_tokenizer().save_pretrained(folder.path());
  const std::vector<std::string> texts = {"a b"};
  models::Tokenizer::from_texts(texts).save_pretrained(folder.path());
  EXPECT_EQ(models::Tokenizer::from_pretrained(folder.path()).chat_template(), "");
}

TEST(Chat, TheTemplatesRefusalNamesTheChat) {
  const ChatTemplate strict(ascii_chat_tokenizer("{{ raise_exception('Roles must alternate') }}"));
  EXPECT_TRUE(fails<DataError>([&] { strict.encode({.messages = {{"user", "a"}}, .origin = "line 4"}); },
                               {"line 4", "Roles must alternate"}));
  EXPECT_TRUE(fails<ModelError>([] { ChatTemplate(ascii_chat_tokenizer("")); }, {"no chat template"}));
}

TEST(ChatDataset, CountsTruncationAndPacksWithTheSameLoss) {
  const ChatTemplate chat_template(ascii_chat_tokenizer());
  std::vector<Chat> chats;
  for (const auto& [question, answer] :
       {std::pair(1, 1), std::pair(2, 5), std::pair(1, 50), std::pair(60, 1), std::pair(3, 2)}) {
    chats.push_back({.messages = {{"user", std::string(question, 'q')}, {"assistant", std::string(answer, 'a')}}});
  }
  const auto results = [&](bool packing, int64_t samples) {
    const models::ChatDataset dataset(chat_template, chats, {.max_length = 60, .packing = packing});
    EXPECT_EQ(dataset.size(), samples);
    EXPECT_EQ(dataset.counts().truncated_chats, 2);
    EXPECT_EQ(dataset.counts().truncated_tokens, 12 + 22);
    EXPECT_EQ(dataset.counts().dropped_chats, 1);
    std::vector<Sample> rows;
    for (Rng rng(0); std::ssize(rows) < samples;) {
      rows.push_back(dataset.get(std::ssize(rows), rng));
    }
    return summed_gradients(tiny_llama(), {padded(rows)});
  };
  EXPECT_TRUE(are_close(results(true, 3), results(false, 4), 1e-3));
  EXPECT_TRUE(fails<DataError>([&] { models::ChatDataset(chat_template, chats, {.max_length = 5}); },
                               {"none of the 5", "max_length"}));
}

TEST(Gguf, RefusesWhatLlamaCppWouldRunDifferently) {
  models::LlamaConfig config = tiny_llama_config();
  config.hidden_act = "gelu";
  EXPECT_TRUE(fails<ModelError>([&] { models::check_gguf(*tiny_llama(config)); }, {"SiLU"}));
  models::Llama model = tiny_llama();
  const TempFolder folder;
  model->parameters().front().detach().fill_(1e5);
  EXPECT_TRUE(fails<ModelError>([&] { models::save_gguf(*model, folder / "a.gguf"); }, {"token_embd", "too large"}));
  EXPECT_FALSE(std::filesystem::exists(folder / "a.gguf"));
  add_bottleneck(*model);
  EXPECT_TRUE(fails<ModelError>([&] { models::check_gguf(*model); }, {"bottleneck"}));
}

}  // namespace
}  // namespace stoker::test
