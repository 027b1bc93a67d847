#include <algorithm>
#include <array>

#include <c10/core/GradMode.h>

#include <stoker/core/model.h>

#include "core/messages/text.h"
#include "core/tensors/ties.h"

namespace stoker {
namespace {

bool is_norm_word(std::string_view word) {
  word = word.substr(0, word.find_last_not_of("0123456789") + 1);
  return word.ends_with("norm") || word == "ln" || word == "bn";
}

bool is_bias_or_norm(const std::string& name, const at::Tensor& parameter) {
  const std::vector<std::string> path = split(to_lower(name), ".");
  if (path.empty()) {
    return false;
  }
  const std::vector<std::string> own_words = split(path.back(), "_");
  if (std::ranges::find(own_words, "bias") != own_words.end()) {
    return true;
  }
  // A matrix in a layer called "norm_proj" is not a norm weight.
  return parameter.dim() <= 1 &&
         (std::ranges::any_of(own_words, is_norm_word) ||
          (path.size() > 1 && std::ranges::any_of(split(path[path.size() - 2], "_"), is_norm_word)));
}

bool is_named_like_embedding_or_head(const std::string& name) {
  constexpr auto kEmbeddingWords = std::to_array<std::string_view>({"emb", "wte", "wpe", "token", "tokens"});
  constexpr auto kHeads = std::to_array<std::string_view>({"head", "lm_head", "classifier", "score", "qa_outputs"});
  std::vector<std::string> path = split(to_lower(name), ".");
  std::erase_if(path, [](const std::string& part) { return part.starts_with("lora_"); });
  if (std::ranges::any_of(path, [](const std::string& part) { return part.starts_with("patch_embed"); })) {
    return true;
  }
  // Only the layer's own name counts, since a head or an embedding module may have hidden layers within it.
  const std::string layer = path.size() > 1 && path.back() == "weight" ? path[path.size() - 2] : to_lower(name);
  return std::ranges::count(kHeads, layer) > 0 || std::ranges::any_of(split(layer, "._"), [&](const std::string& word) {
           return word.starts_with("embed") || std::ranges::count(kEmbeddingWords, word) > 0;
         });
}

/// "h.3.mlp.c_proj.weight" is within a block, and "net.4.weight" is not.
bool is_within_numbered_block(const std::string& name) {
  const std::vector<std::string> path = split(name, ".");
  return path.size() > 2 && std::any_of(path.begin(), path.end() - 2, [](const std::string& part) {
           return part.find_first_not_of("0123456789") == std::string::npos;
         });
}

}  // namespace

void Model::to(const MoveOptions& options) {
  const c10::NoGradGuard no_grad;
  const std::vector<at::Tensor> tensors = all_model_tensors(*this).tensors();
  const std::vector<size_t> first = first_of_each_tie(tensors);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor& source = tensors[first[i]];
    const at::ScalarType dtype =
        source.is_floating_point() ? options.dtype.value_or(source.scalar_type()) : source.scalar_type();
    const at::Tensor moved = source.to(options.device.value_or(source.device()), dtype);
    if (!moved.is_same(tensors[i])) {
      tensors[i].mutable_grad().reset();
      replace_data(tensors[i], moved);
    }
  }
}

std::set<std::string> Model::no_decay_parameters() const {
  std::set<std::string> names;
  for (const auto& [name, parameter] : named_parameters()) {
    if (is_bias_or_norm(name, parameter)) {
      names.insert(name);
    }
  }
  return names;
}

std::set<std::string> Model::embedding_and_head_parameters() const {
  std::set<std::string> names;
  std::string last_matrix;
  for (const auto& [name, parameter] : named_parameters()) {
    if (parameter.dim() > 1) {
      last_matrix = name;
      if (is_named_like_embedding_or_head(name)) {
        names.insert(name);
      }
    }
  }
  // A model that ends within a block has a head that is tied to its embedding.
  if (!last_matrix.empty() && !is_within_numbered_block(last_matrix)) {
    names.insert(last_matrix);
  }
  return names;
}

}  // namespace stoker
