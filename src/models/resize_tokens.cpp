#include "models/resize_tokens.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "nn/layers/layer.h"
#include "nn/layers/unfilled_weights.h"
#include "runtime/scopes.h"

namespace stoker::models {
namespace {

/// A new token's logit is then the mean of the others, so it takes little probability from what the model has learnt.
at::Tensor with_mean_rows(const at::Tensor& weight, int64_t rows) {
  const int64_t kept = std::min(rows, weight.size(0));
  const at::Tensor mean = detail::widened(weight).mean(0).to(weight.scalar_type());
  return at::cat({weight.detach().slice(0, 0, kept), mean.expand({rows - kept, -1})});
}

/// Assigns to the layer itself, so that everything that holds it sees the new one.
template <class Impl>
void replace_by_resized(Impl& layer, Impl resized, int64_t rows) {
  resized.to(layer.weight.device(), layer.weight.scalar_type());
  resized.weight.detach().copy_(with_mean_rows(layer.weight, rows));
  resized.weight.requires_grad_(layer.weight.requires_grad());
  resized.train(layer.is_training());
  layer = std::move(resized);
}

}  // namespace

void resize_token_layers(torch::nn::Module& model, const std::vector<std::string>& names, int64_t vocab_size) {
  const std::vector<detail::Layer> layers = detail::Layer::all_of(model);
  for (const std::string& name : names) {
    if (const detail::Layer& layer = detail::layer_named(layers, name); layer.svd_rank() || !layer.adapters().empty()) {
      throw ModelError(fmt::format("cannot resize '{}', which {}; call resize_token_embeddings first", name,
                                   layer.svd_rank() ? "is compressed" : "has adapters"));
    }
  }
  const AutogradScope autograd;
  const auto modules = model.named_modules("", /*include_self=*/false);
  for (const std::string& name : names) {
    // The scope also leaves the random generator where it is.
    const detail::Layer& layer = detail::layer_named(layers, name);
    const UnfilledWeightsScope unfilled(layer.is_narrow() ? layer.parts().weight.scalar_type() : at::kFloat);
    if (auto* embedding = modules[name]->as<EmbeddingImpl>()) {
      replace_by_resized(*embedding, EmbeddingImpl(vocab_size, embedding->embedding_dim(), embedding->options()),
                         vocab_size);
    } else if (auto* head = modules[name]->as<LinearImpl>()) {
      replace_by_resized(*head, LinearImpl(head->in_features(), vocab_size, head->options()), vocab_size);
    }
  }
}

}  // namespace stoker::models
