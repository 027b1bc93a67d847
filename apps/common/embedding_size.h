#pragma once

namespace app {

inline constexpr const char* kResizeHelp = "Adds rows to the embedding of --model where its tokenizer has more tokens.";

/// Implements `--resize_token_embeddings`. Spare rows, which T5 has, are kept.
template <class Model>
void give_every_token_a_row(Model& model) {
  if (const auto tokens = model.tokenizer().vocab_size(); tokens > model.num_token_embeddings()) {
    model.resize_token_embeddings(tokens);
  }
}

}  // namespace app
