#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

class WordLevel final : public TokenModel {
 public:
  explicit WordLevel(const Part& part)
      : TokenModel(Vocabulary(part.object("vocab"))),
        unknown_(vocabulary().find(part.find<std::string>("unk_token").value_or("<unk>"))) {}

  void tokenize(std::string_view word, Subwords& tokens) const override {
    std::optional<int64_t> id = vocabulary().find(word);
    id = id ? id : unknown_;
    if (!id) {
      throw DataError(fmt::format("the word '{}' is not in the vocabulary, which has no unknown token", shorten(word)));
    }
    tokens.push_back({*id, 0, word.size()});
  }

 private:
  std::optional<int64_t> unknown_;
};

}  // namespace

std::unique_ptr<TokenModel> make_word_level(const Part& part) {
  part.allow_only({"vocab", "unk_token"});
  return std::make_unique<WordLevel>(part);
}

}  // namespace stoker::models::tokenization
