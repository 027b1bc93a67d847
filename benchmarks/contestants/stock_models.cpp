#include "stock_models.h"

#include <torch/torch.h>

#include <stoker/io/safetensors.h>
#include <stoker/nn/module_model.h>

namespace bench {
namespace {

/// GPT-2, BERT or the next-item model, by the weights that it is given. Its rows are padded.
class StockTransformer : public torch::nn::Module {
 public:
  explicit StockTransformer(const Job& job)
      : weights_(stoker::load_safetensors(job.folder / "plain.safetensors").tensors),
        is_bert_(job.workload == "bert"),
        layers_(job.settings.get<int64_t>("layers")),
        heads_(job.settings.get<int64_t>("heads")),
        dropout_(job.settings.get<double>("dropout")),
        epsilon_(job.settings.get<double>("epsilon")) {
    for (const auto& [name, tensor] : weights_) {
      name == "recency" ? register_buffer(name, tensor) : register_parameter(name, tensor);
    }
  }

  at::Tensor loss(const stoker::Batch& batch) const {
    if (is_bert_) {
      const at::Tensor visible = batch["attention_mask"].to(at::kBool).unsqueeze(1).unsqueeze(1);
      const at::Tensor pooled = linear("pooler", encode(batch["input_ids"], visible).select(1, 0)).tanh();
      return torch::cross_entropy_loss(linear("head", drop(pooled)), batch["labels"]);
    }
    if (batch.contains("input_ids")) {
      const at::Tensor& ids = batch["input_ids"];
      return torch::cross_entropy_loss(logits(encode(ids.slice(1, 0, -1), {})).flatten(0, 1),
                                       ids.slice(1, 1).flatten());
    }
    const at::Tensor& items = batch["item_id"];
    const at::Tensor counted = torch::arange(1, items.size(1)).lt(batch["item_id_length"].unsqueeze(1));
    return torch::cross_entropy_loss(logits(encode_items(items).index({counted})), items.slice(1, 1).index({counted}));
  }

  at::Tensor best_scores(const stoker::Batch& batch, int64_t k) const {
    const at::Tensor& items = batch["item_id"];
    const at::Tensor last = encode_items(items).index({torch::arange(items.size(0)), batch["item_id_length"] - 2});
    return std::get<0>(logits(last).topk(k));
  }

 private:
  /// As `torch::nn::Linear` computes it.
  at::Tensor linear(const std::string& name, const at::Tensor& input) const {
    return torch::nn::functional::linear(input, weights_[name + "_weight"], weights_[name + "_bias"]);
  }
  at::Tensor norm(const std::string& name, const at::Tensor& input) const {
    return torch::layer_norm(input, input.size(-1), weights_[name + "_weight"], weights_[name + "_bias"], epsilon_);
  }
  at::Tensor drop(const at::Tensor& input) const { return torch::dropout(input, dropout_, is_training()); }
  at::Tensor logits(const at::Tensor& hidden) const {
    return torch::nn::functional::linear(norm("last_norm", hidden), weights_["tokens"]);
  }

  at::Tensor block(const std::string& name, at::Tensor hidden, const std::optional<at::Tensor>& mask) const {
    const auto attend = [&](const at::Tensor& input) {
      const auto heads = linear(name + "qkv", input).unflatten(2, {3, heads_, -1}).permute({2, 0, 3, 1, 4}).unbind();
      const at::Tensor mixed = torch::scaled_dot_product_attention(
          heads[0], heads[1], heads[2], mask, is_bert_ && is_training() ? dropout_ : 0, /*is_causal=*/!mask);
      return drop(linear(name + "out", mixed.transpose(1, 2).flatten(2)));
    };
    const auto feed = [&](const at::Tensor& input) {
      return drop(linear(name + "down", torch::gelu(linear(name + "up", input), is_bert_ ? "none" : "tanh")));
    };
    hidden = is_bert_ ? norm(name + "norm1", hidden + attend(hidden)) : hidden + attend(norm(name + "norm1", hidden));
    return is_bert_ ? norm(name + "norm2", hidden + feed(hidden)) : hidden + feed(norm(name + "norm2", hidden));
  }

  at::Tensor encode(const at::Tensor& ids, const std::optional<at::Tensor>& mask) const {
    at::Tensor hidden = torch::embedding(weights_["tokens"], ids);
    if (weights_.contains("positions")) {
      hidden = hidden + weights_["positions"].slice(0, 0, ids.size(1));
    }
    if (is_bert_) {
      hidden = hidden + weights_["types"][0];
    }
    hidden = drop(weights_.contains("first_norm_bias") ? norm("first_norm", hidden) : hidden);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      hidden = block(std::to_string(layer) + "_", hidden, mask);
    }
    return hidden;
  }

  at::Tensor encode_items(const at::Tensor& items) const {
    const at::Tensor places = torch::arange(items.size(1) - 1);
    const at::Tensor distances = places.unsqueeze(1) - places;
    const at::Tensor bias =
        (weights_["distance"] + weights_["recency"]).index({torch::indexing::Slice(), distances.clamp_min(0)});
    return encode(items.slice(1, 0, -1), bias.masked_fill(distances < 0, -INFINITY).unsqueeze(0));
  }

  stoker::TensorDict weights_;
  bool is_bert_;
  int64_t layers_;
  int64_t heads_;
  double dropout_;
  double epsilon_;
};

}  // namespace

torch::nn::Sequential load_mlp(const Job& job) {
  torch::nn::Sequential net(torch::nn::Linear(784, 128), torch::nn::ReLU(), torch::nn::Linear(128, 10));
  stoker::load_weights(*stoker::from_module(net), job.folder / "model/model.safetensors");
  return net;
}

StockModel load_stock_model(const Job& job) {
  if (job.workload == "mlp") {
    torch::nn::Sequential net = load_mlp(job);
    return {.module = net.ptr(), .loss = [net](const stoker::Batch& batch) mutable {
              return torch::cross_entropy_loss(net->forward(batch["inputs"]), batch["labels"]);
            }};
  }
  const auto net = std::make_shared<StockTransformer>(job);
  return {.module = net,
          .loss = [net](const stoker::Batch& batch) { return net->loss(batch); },
          .best_scores =
              [net, &job](const stoker::Batch& batch) {
                return net->best_scores(batch, job.settings.get<int64_t>("top_k"));
              }};
}

}  // namespace bench
