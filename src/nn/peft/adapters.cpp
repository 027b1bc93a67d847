#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/adapters.h>

#include "core/messages/text.h"
#include "nn/layers/layer_classes.h"
#include "nn/peft/freezing.h"
#include "nn/peft/patterns.h"
#include "runtime/scopes.h"

namespace stoker {
namespace {

using detail::AdapterSpec;
using detail::Layer;

/// The seed includes the name, so that an adapter's values do not depend on which other layers got one.
Rng rng_for(int64_t seed, const std::string& name) {
  Rng rng(static_cast<uint64_t>(seed));
  for (const char letter : name) {
    rng = rng.fork(static_cast<unsigned char>(letter));
  }
  return rng;
}

void add_to_layer(const Layer& layer, const AdapterSpec& spec, int64_t seed) {
  const std::shared_ptr<detail::Adapter> present = layer.adapter_like(spec);
  if (!present) {
    layer.set_adapter(spec).initialise(rng_for(seed, child_name(layer.name(), spec.name)),
                                       /*for_lookup=*/spec.is_lora() && layer.embedding() != nullptr);
    return;
  }
  if (!present->fits(spec)) {
    const auto sizes = [](const AdapterSpec& each) {
      return each.is_lora() ? fmt::format("LoRA of rank {} and alpha {}", each.rank, each.alpha)
                            : fmt::format("a bottleneck of size {}", each.rank);
    };
    throw ArgumentError(fmt::format("cannot give '{}' {}, since it has {}; exclude the layer", layer.name(),
                                    sizes(spec), sizes(present->spec())));
  }
}

template <class Options>
std::vector<std::string> add_adapters(torch::nn::Module& module, AdapterSpec spec, const Options& options) {
  spec.dropout = options.dropout;
  spec.modules_to_save = detail::choose_modules(module, options.modules_to_save);
  spec.validate();
  const AutogradScope autograd;
  std::vector<Layer> layers = detail::choose_layers(
      Layer::all_of(module),
      {.targets = options.targets, .exclude = options.exclude, .prefers_block_ends = !spec.is_lora()});
  std::erase_if(layers, [&](const Layer& layer) { return detail::lies_within(layer.name(), spec.modules_to_save); });
  if (layers.empty()) {
    throw ArgumentError(fmt::format("every target is in modules_to_save ({}), so none gets an adapter",
                                    join_first(spec.modules_to_save)));
  }
  detail::LayerRollback rollback(layers);
  for (const Layer& layer : layers) {
    add_to_layer(layer, spec, options.seed);
  }
  rollback.keep();
  for (const Layer& layer : layers) {
    // An adapter that was loaded from plain weights has no such settings yet.
    layer.adapter_like(spec)->take_training_settings(spec);
  }
  if (options.freeze_base) {
    detail::freeze_base(module);
  }
  return detail::names_of(layers);
}

/// A compressed layer stays compressed, with LoRA's matrices appended to its factors, as long as that form is smaller.
void merge_into(const Layer& layer, const detail::Adapter& lora) {
  const Layer::Parts parts = layer.parts();
  const int64_t rank = layer.svd_rank().value_or(0) + lora.down.size(0);
  if (layer.svd_rank() && rank * (layer.inputs() + layer.outputs()) < layer.inputs() * layer.outputs()) {
    layer.set_factors(at::cat({detail::widened(parts.svd_up), lora.scaled_up()}, 1),
                      at::cat({parts.svd_down.detach(), lora.down.detach()}, 0));
  } else {
    layer.set_matrix(layer.matrix() + lora.weight_change());
  }
  Layer::Parts merged = layer.parts();
  merged.adapters.lora = nullptr;
  layer.set_parts(merged);
}

}  // namespace

std::vector<std::string> add_lora(torch::nn::Module& module, const LoraOptions& options) {
  return add_adapters(module, {.name = detail::kLora, .rank = options.rank, .alpha = options.alpha}, options);
}

std::vector<std::string> add_bottleneck(torch::nn::Module& module, const BottleneckOptions& options) {
  return add_adapters(module, {.name = detail::kBottleneck, .rank = options.rank}, options);
}

void merge_lora(torch::nn::Module& module) {
  const AutogradScope autograd;
  const std::vector<Layer> layers = Layer::all_of(module);
  for (const Layer& layer : layers) {
    if (const std::string obstacle = layer.obstacle_to_merging_lora(); !obstacle.empty()) {
      throw ModelError("cannot merge LoRA: " + obstacle);
    }
  }
  for (const Layer& layer : layers) {
    if (const std::shared_ptr<detail::Adapter> lora = layer.parts().adapters.lora) {
      merge_into(layer, *lora);
    }
  }
}

}  // namespace stoker
