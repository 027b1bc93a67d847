#include <filesystem>

#include "models/tiny_llama.h"
#include "support/process.h"

namespace stoker::test {
namespace {

class ChatProgram : public ::testing::Test {
 protected:
  ChatProgram() {
    models::LlamaConfig config = tiny_llama_config();
    config.sliding_window.reset();
    tiny_llama(config)->save_pretrained(folder / "base", {.dtype = at::kBFloat16});
    folder.write("chats.jsonl",
                 R"({"messages": [{"role": "user", "content": "cat"}, {"role": "assistant", "content": "meow"}]}
{"prompt": "dog", "completion": "<b>woof"}
{"prompt": "a question that goes on for much too long a time", "completion": "no"}
)");
  }

  ProcessResult run(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"--model", "base"});
    return Process("stoker-chat", flags, folder.path()).wait();
  }

  ProcessResult train(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"--train", "chats.jsonl", "--eval", "chats.jsonl", "--max_length=40",
                                 "--learning_rate=0.01", "--eval_strategy=no", "--max_new_tokens=12"});
    return run(flags);
  }

  TempFolder folder;
};

TEST_F(ChatProgram, LearnsAnswersAndReportsSamplesAndTruncation) {
  const ProcessResult result =
      train({"--max_steps=80", "--answers", "answers.jsonl", "--gguf", "m.gguf", "--prompt", "cat"});
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_TRUE(mentions(result.output, {"1 of 3 chats are truncated", "1 of 3 chats are left out",
                                       "--answers leaves out 1 chats", "eval_exact_match 1.0000", "meow\n"}));
  EXPECT_THAT(read_bytes(folder / "runs/chat/report.html"), HasSubstr("answer    &#60;b&#62;woof"));
  EXPECT_THAT(read_bytes(folder / "runs/chat/generation_config.json"), HasSubstr("97"));
  EXPECT_TRUE(read_bytes(folder / "m.gguf").starts_with("GGUF"));
  EXPECT_THAT(run({"--model", "runs/chat", "--prompt", "dog"}).output, HasSubstr("<b>woof\n"));
}

TEST_F(ChatProgram, ResumesAnEightBitRunExactly) {
  const std::vector<std::string> flags = {"--adapter=lora", "--base_dtype=int8", "--max_steps=6", "--save_steps=3",
                                          "--per_device_train_batch_size=1"};
  ASSERT_EQ(train(flags).status, 0);
  const std::string whole = read_bytes(folder / "runs/chat/model.safetensors");
  std::filesystem::remove_all(folder / "runs/chat/checkpoint-6");
  std::filesystem::remove(folder / "runs/chat/model.safetensors");
  std::vector<std::string> again = flags;
  again.emplace_back("--resume_from_checkpoint=runs/chat/checkpoint-3");
  const ProcessResult resumed = train(again);
  ASSERT_EQ(resumed.status, 0) << resumed.output;
  EXPECT_TRUE(read_bytes(folder / "runs/chat/model.safetensors") == whole);
  EXPECT_TRUE(are_close(logits_of(models::Llama::from_pretrained(folder / "runs/chat/checkpoint-6")),
                        logits_of(models::Llama::from_pretrained(folder / "runs/chat")), 1e-4));
}

TEST_F(ChatProgram, BadInputGetsOneMessageAndStatusTwo) {
  const std::string lone =
      folder.write("one.jsonl", R"({"messages": [{"role": "user", "content": "a"}, {"role": "bot", "content": "b"}]})");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"--train", folder.write("texts.csv", "text\na\n")}, "'messages', or 'prompt' and 'completion'"},
      {{"--eval", lone}, "role 'assistant'"},
      {{"--eval", lone}, "unusual role 'bot'"},
      {{"--train", "chats.jsonl", "--base_dtype", "int8"}, "--adapter lora"},
      {{"--prompt", "a", "--chat_template", folder.write("bad.jinja", "{% extends 'a' %}")}, "'extends'"},
      {{"--train", "chats.jsonl", "--load_adapter", "a", "--output_dir", "base"}, "overwrite the --model"},
      {{"--gguf", "a.gguf", "--temperature", "1"}, "--temperature applies only"},
      {{"--gguf", "a.gguf", "--gguf_type", "q4"}, "f16 or q8_0"}};
  for (const auto& [flags, cause] : cases) {
    const ProcessResult result = run(flags);
    EXPECT_EQ(result.status, 2) << result.output;
    EXPECT_TRUE(mentions(result.output, {"error: ", cause}));
  }
}

TEST_F(ChatProgram, TheLanguageModelProgramTakesTheSameModel) {
  const std::string text = folder.write("text", std::string(400, 'a'));
  const ProcessResult result =
      Process("stoker-lm",
              {"--model", "base", "--text", text, "--max_steps=20", "--learning_rate=0.01", "--dropout=0.1"},
              folder.path())
          .wait();
  EXPECT_THAT(result.output, HasSubstr("aaaaaaaaaa"));
  EXPECT_EQ(models::Llama::from_pretrained(folder / "runs/lm")->config().attention_dropout, 0.1);
}

}  // namespace
}  // namespace stoker::test
