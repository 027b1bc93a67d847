#include <utility>

#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/upsample_bicubic2d.h>
#include <fmt/format.h>
#include <torch/nn/modules/conv.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "pretrained/transformer.h"
#include "pretrained/weight_limit.h"
#include "vision/models/architecture.h"
#include "vision/models/preprocessor_config.h"

namespace stoker::vision {
namespace {

/// The fields have the names and defaults of ViT's config.json.
struct VitConfig {
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t intermediate_size = 3072;
  std::string hidden_act = "gelu";
  double hidden_dropout_prob = 0;
  double attention_probs_dropout_prob = 0;
  double initializer_range = 0.02;
  double layer_norm_eps = 1e-12;
  int64_t patch_size = 16;
  int64_t num_channels = 3;
  bool qkv_bias = true;
  Size image_size = 224;

  /// Calls `visit(name, field)` on each field but `image_size`, so that reading and writing cannot disagree.
  template <class Self, class Visit>
  static void for_each_field(Self& self, const Visit& visit) {
    visit("hidden_size", self.hidden_size);
    visit("num_hidden_layers", self.num_hidden_layers);
    visit("num_attention_heads", self.num_attention_heads);
    visit("intermediate_size", self.intermediate_size);
    visit("hidden_act", self.hidden_act);
    visit("hidden_dropout_prob", self.hidden_dropout_prob);
    visit("attention_probs_dropout_prob", self.attention_probs_dropout_prob);
    visit("initializer_range", self.initializer_range);
    visit("layer_norm_eps", self.layer_norm_eps);
    visit("patch_size", self.patch_size);
    visit("num_channels", self.num_channels);
    visit("qkv_bias", self.qkv_bias);
  }

  Size patch_grid(Size image) const {
    constexpr int64_t kMostPatches = 65'536;
    const Size grid(image.height / patch_size, image.width / patch_size);
    if (image.height % patch_size != 0 || image.width % patch_size != 0 || grid.height * grid.width > kMostPatches) {
      throw ArgumentError(
          fmt::format("this ViT's images must be whole patches of {0} by {0}, and at most {1} of them, "
                      "but would be {2} by {3}",
                      patch_size, kMostPatches, image.height, image.width));
    }
    return grid;
  }
};

VitConfig read_vit_config(models::ConfigReader& reader) {
  VitConfig config;
  VitConfig::for_each_field(config, [&](const char* name, auto& field) { reader.read(name, field); });
  if (const nlohmann::json* size = reader.find("image_size")) {
    config.image_size = read_size(*size, "image_size");
  }
  const Range size = Range::between(1, 1e6);
  const auto width = static_cast<double>(size.check("ViT's hidden_size", config.hidden_size));
  const auto inner = static_cast<double>(size.check("ViT's intermediate_size", config.intermediate_size));
  const auto layers =
      static_cast<double>(Range::between(1, 1e4).check("ViT's num_hidden_layers", config.num_hidden_layers));
  const auto patch = static_cast<double>(Range::between(1, 256).check("ViT's patch_size", config.patch_size));
  const auto channels = static_cast<double>(Range::between(1, 64).check("ViT's num_channels", config.num_channels));
  Range::below_one().check("ViT's hidden_dropout_prob", config.hidden_dropout_prob);
  Range::below_one().check("ViT's attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  Range::above(0).check("ViT's layer_norm_eps", config.layer_norm_eps);
  Range::at_least(0).check("ViT's initializer_range", config.initializer_range);
  if (config.hidden_size % size.check("ViT's num_attention_heads", config.num_attention_heads) != 0) {
    throw ArgumentError(fmt::format("ViT's hidden_size ({}) must be a multiple of its num_attention_heads ({})",
                                    config.hidden_size, config.num_attention_heads));
  }
  const Size grid = config.patch_grid(config.image_size);
  models::check_weights_fit("ViT", width * ((layers * ((4 * width) + (2 * inner))) + (channels * patch * patch) +
                                            static_cast<double>(grid.height * grid.width)));
  return config;
}

class VitBlock final : public models::TransformerBlock {
 public:
  explicit VitBlock(const VitConfig& config)
      : dropout_(config.hidden_dropout_prob),
        activation_(models::find_activation(config.hidden_act, "ViT's hidden_act")),
        query_(add_projection("attention.attention.query", config)),
        key_(add_projection("attention.attention.key", config)),
        value_(add_projection("attention.attention.value", config)),
        attended_(
            add_linear("attention.output.dense", config.hidden_size, config.hidden_size,
                       {.init_std = config.initializer_range, .role = LayerRole::SelfAttention, .ends_block = true})),
        widen_(add_linear("intermediate.dense", config.hidden_size, config.intermediate_size,
                          {.init_std = config.initializer_range, .role = LayerRole::FeedForward})),
        narrow_(add_linear("output.dense", config.intermediate_size, config.hidden_size,
                           {.init_std = config.initializer_range, .role = LayerRole::FeedForward, .ends_block = true})),
        norm_before_(
            register_module("layernorm_before", LayerNorm(config.hidden_size, {.epsilon = config.layer_norm_eps}))),
        norm_after_(
            register_module("layernorm_after", LayerNorm(config.hidden_size, {.epsilon = config.layer_norm_eps}))),
        heads_(*named_children()["attention"], config.num_attention_heads, config.attention_probs_dropout_prob) {}

  at::Tensor forward(const at::Tensor& hidden, const models::BlockInputs& inputs) override {
    const double dropout = models::dropout_in(*this, dropout_);
    const at::Tensor normed = norm_before_(hidden);
    // These run in a fixed order, since an adapter's dropout draws random numbers.
    const at::Tensor query = query_(normed);
    const at::Tensor key = key_(normed);
    const at::Tensor mixed = heads_.attend(query, key, value_(normed), {.layout = inputs.layout});
    const at::Tensor sum = hidden + fused::dropout(attended_(mixed), dropout);
    return sum + fused::dropout(narrow_(widen_->activated(norm_after_(sum), activation_)), dropout);
  }

 private:
  Linear add_linear(const std::string& name, int64_t inputs, int64_t outputs, const LinearOptions& options) {
    return register_at(*this, name, Linear(inputs, outputs, options));
  }
  Linear add_projection(const std::string& name, const VitConfig& config) {
    return add_linear(
        name, config.hidden_size, config.hidden_size,
        {.bias = config.qkv_bias, .init_std = config.initializer_range, .role = LayerRole::SelfAttention});
  }

  double dropout_;
  Activation activation_;
  Linear query_;
  Linear key_;
  Linear value_;
  Linear attended_;
  Linear widen_;
  Linear narrow_;
  LayerNorm norm_before_;
  LayerNorm norm_after_;
  models::AttentionHeads heads_;
};

class VitEmbeddings final : public torch::nn::Module {
 public:
  explicit VitEmbeddings(const VitConfig& config)
      : dropout_(config.hidden_dropout_prob),
        grid_(config.patch_grid(config.image_size)),
        class_token_(register_parameter("cls_token", at::randn({1, 1, config.hidden_size}) * config.initializer_range)),
        positions_(register_parameter(
            "position_embeddings",
            at::randn({1, 1 + (grid_.height * grid_.width), config.hidden_size}) * config.initializer_range)),
        patches_(register_at(
            *this, "patch_embeddings.projection",
            torch::nn::Conv2d(torch::nn::Conv2dOptions(config.num_channels, config.hidden_size, config.patch_size)
                                  .stride(config.patch_size)))) {}

  /// Returns [batch, 1 + patches, features], with the class token first.
  at::Tensor forward(const at::Tensor& pixels) {
    const at::Tensor patches = patches_(pixels).flatten(2).transpose(1, 2);
    const at::Tensor tokens = at::cat({class_token_.expand({pixels.size(0), -1, -1}), patches}, 1) + positions_;
    return fused::dropout(tokens, models::dropout_in(*this, dropout_));
  }

  void interpolate_positions(Size grid) {
    if (grid == grid_) {
      return;
    }
    const at::Tensor old = positions_.detach();
    const at::Tensor plane = old.slice(1, 1).transpose(1, 2).unflatten(2, {grid_.height, grid_.width});
    const at::Tensor scaled = at::upsample_bicubic2d(plane, {grid.height, grid.width}, /*align_corners=*/false);
    positions_.mutable_grad().reset();
    positions_.set_data(at::cat({old.slice(1, 0, 1), scaled.flatten(2).transpose(1, 2)}, 1));
    grid_ = grid;
  }

 private:
  double dropout_;
  Size grid_;
  at::Tensor class_token_;
  at::Tensor positions_;
  torch::nn::Conv2d patches_;
};

class Vit final : public Architecture {
 public:
  Vit(torch::nn::Module& owner, VitConfig config, int64_t classes)
      : config_(std::move(config)),
        embeddings_(register_at(owner, "vit.embeddings", std::make_shared<VitEmbeddings>(config_))),
        layers_(register_at(owner, "vit.encoder.layer", std::make_shared<models::BlockStack>())),
        norm_(register_at(owner, "vit.layernorm", LayerNorm(config_.hidden_size, {.epsilon = config_.layer_norm_eps}))),
        // A new head starts at zero, as in the ViT paper. A short run could not outgrow a random one.
        head_(register_at(owner, "classifier", Linear(config_.hidden_size, classes, {.init_std = 0.0}))) {
    for (int64_t i = 0; i < config_.num_hidden_layers; ++i) {
      layers_->add(std::make_shared<VitBlock>(config_));
    }
  }

  int64_t num_channels() const override { return config_.num_channels; }
  std::string head_name() const override { return "classifier"; }
  std::string base_prefix() const override { return "vit"; }
  at::Tensor classify(const at::Tensor& features) override { return head_(features); }

  at::Tensor features(const at::Tensor& pixels) override {
    if (const Size own = config_.image_size; own != Size(pixels.size(2), pixels.size(3))) {
      throw DataError(fmt::format("this ViT takes images of {} by {}, but got {}; resize them, or call set_image_size",
                                  own.height, own.width, stoker::describe(pixels)));
    }
    const at::Tensor tokens = embeddings_->forward(pixels);
    const TokenLayout layout(tokens.size(0), tokens.size(1), tokens.device());
    return norm_(layout.unpack(layers_->forward(layout.pack(tokens), {.layout = layout})).select(1, 0));
  }

  Preprocessing default_preprocessing() const override {
    const std::vector halves(static_cast<size_t>(num_channels()), 0.5);
    return {.image_size = config_.image_size, .crop_fraction = std::nullopt, .mean = halves, .std = halves};
  }

  void set_image_size(Size size) override {
    embeddings_->interpolate_positions(config_.patch_grid(size));
    config_.image_size = size;
  }

  models::ModelDescription describe(const Labels& labels, const Preprocessing& preprocessing) const override {
    const auto [height, width] = config_.image_size;
    nlohmann::json config = {{"architectures", nlohmann::json::array({"ViTForImageClassification"})},
                             {"model_type", "vit"},
                             {"image_size", height == width ? nlohmann::json(height) : nlohmann::json{height, width}}};
    VitConfig::for_each_field(config_, [&](const char* name, const auto& field) { config[name] = field; });
    return transformers_description(std::move(config), labels, preprocessing);
  }

 private:
  VitConfig config_;
  std::shared_ptr<VitEmbeddings> embeddings_;
  std::shared_ptr<models::BlockStack> layers_;
  LayerNorm norm_;
  Linear head_;
};

}  // namespace

std::unique_ptr<Architecture> make_vit(torch::nn::Module& owner, models::ConfigReader& reader, int64_t classes) {
  return std::make_unique<Vit>(owner, read_vit_config(reader), classes);
}

}  // namespace stoker::vision
