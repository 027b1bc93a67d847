#include "models/llama/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "models/llama/config.h"

namespace stoker::models {
namespace {

double positive_entry(ConfigReader& reader, const std::string& name, double fallback = NAN) {
  std::optional<double> value;
  reader.read(name, value);
  if (!value && std::isnan(fallback)) {
    throw ArgumentError(fmt::format("rope_scaling needs '{}'", name));
  }
  return value ? Range::above(0).check("rope_scaling's " + name, *value) : fallback;
}

double yarn_attention_factor(ConfigReader& reader, double factor) {
  const auto lengthening = [&](double weight) { return 1 + (0.1 * weight * std::log(std::max(factor, 1.0))); };
  const double own = positive_entry(reader, "mscale", 0);
  const double overall = positive_entry(reader, "mscale_all_dim", 0);
  return positive_entry(reader, "attention_factor",
                        own > 0 && overall > 0 ? lengthening(own) / lengthening(overall) : lengthening(1));
}

/// Returns for each frequency how far it moves towards its scaled value, from 0 to 1. YaRN blends by the pair's index.
at::Tensor yarn_blend(const RopeScaling& scaling, double base, int64_t size) {
  const auto index_of = [&](double turns) {
    const double wavelength = static_cast<double>(scaling.original_length) / turns;
    return static_cast<double>(size) * std::log(wavelength / (2 * std::numbers::pi)) / (2 * std::log(base));
  };
  const double fast = index_of(scaling.fast_turns);
  const double slow = index_of(scaling.slow_turns);
  const double first = std::max(scaling.truncates ? std::floor(fast) : fast, 0.0);
  const double last = std::min(scaling.truncates ? std::ceil(slow) : slow, static_cast<double>(size - 1));
  return ((at::arange(size / 2, at::kFloat) - first) / (last == first ? 1e-3 : last - first)).clamp(0, 1);
}

/// Llama 3 blends by the number of turns.
at::Tensor llama3_blend(const RopeScaling& scaling, const at::Tensor& frequencies) {
  const at::Tensor turns = frequencies * (static_cast<double>(scaling.original_length) / (2 * std::numbers::pi));
  return ((scaling.fast_turns - turns) / std::max(scaling.fast_turns - scaling.slow_turns, 1e-9)).clamp(0, 1);
}

}  // namespace

RopeScaling::RopeScaling(const LlamaConfig& config) : original_length(config.max_position_embeddings) {
  ConfigReader reader(config.rope_scaling.json());
  for (const char* entry : {"type", "rope_type"}) {
    if (const nlohmann::json* name = reader.find(entry)) {
      type = static_cast<Type>(
          read_choice(*name, "rope_scaling's rope_type", {"default", "linear", "dynamic", "yarn", "llama3"}));
    }
  }
  reader.require("partial_rotary_factor", 1);
  reader.find("finetuned");  // It is a note that nothing reads.
  reader.read("original_max_position_embeddings", original_length);
  Range::at_least(1).check("original_max_position_embeddings", original_length);
  const double ratio = static_cast<double>(config.max_position_embeddings) / static_cast<double>(original_length);
  if (type != Type::Default) {
    factor = positive_entry(reader, "factor", type == Type::Yarn ? ratio : NAN);
  }
  if (type == Type::Llama3) {
    fast_turns = positive_entry(reader, "high_freq_factor");
    slow_turns = positive_entry(reader, "low_freq_factor");
  } else if (type == Type::Yarn) {
    fast_turns = positive_entry(reader, "beta_fast", fast_turns);
    slow_turns = positive_entry(reader, "beta_slow", slow_turns);
    attention_factor = yarn_attention_factor(reader, factor);
    reader.read("truncate", truncates);
  }
  if (const JsonObject rest = reader.unread(); !rest.empty()) {
    throw ArgumentError(
        fmt::format("'{}' is not supported in this type of rope_scaling", shorten(rest.json().begin().key())));
  }
}

at::Tensor plain_rope_frequencies(double base, int64_t head_size) {
  return at::pow(base, at::arange(0, head_size, 2, at::kFloat) / head_size).reciprocal();
}

at::Tensor scaled_rope_frequencies(const LlamaConfig& config) {
  const RopeScaling scaling(config);
  at::Tensor plain = plain_rope_frequencies(config.rope_theta, head_size(config));
  switch (scaling.type) {
    case RopeScaling::Type::Linear:
      return plain / scaling.factor;
    case RopeScaling::Type::Yarn:
      return plain.lerp(plain / scaling.factor, yarn_blend(scaling, config.rope_theta, head_size(config)));
    case RopeScaling::Type::Llama3:
      return plain.lerp(plain / scaling.factor, llama3_blend(scaling, plain));
    default:
      return plain;
  }
}

Rope::Rope(const LlamaConfig& config)
    : scaling_(config),
      head_size_(head_size(config)),
      max_positions_(config.max_position_embeddings),
      frequencies_(scaled_rope_frequencies(config)) {}

fused::Rotation Rope::rotation_at(const at::Tensor& positions) const {
  const at::Tensor places = positions.to(at::kFloat).unsqueeze(1);
  at::Tensor frequencies = frequencies_.on(positions.device(), at::kFloat);
  if (scaling_.type == RopeScaling::Type::Dynamic && places.numel() > 0) {
    // The base grows once the batch's longest sequence outgrows the model. All of this stays on the device.
    const at::Tensor excess = ((places.max() + 1) / max_positions_ - 1).clamp_min(0);
    const at::Tensor powers = at::arange(0, head_size_, 2, places.options()) / std::max<int64_t>(head_size_ - 2, 1);
    frequencies = frequencies / ((excess * scaling_.factor) + 1).pow(powers);
  }
  const at::Tensor angles = places * frequencies;
  if (scaling_.attention_factor == 1) {
    return {angles.cos(), angles.sin()};
  }
  return {angles.cos() * scaling_.attention_factor, angles.sin() * scaling_.attention_factor};
}

int64_t Rope::context_length() const {
  const double reach =
      scaling_.type == RopeScaling::Type::Llama3 ? 0 : scaling_.factor * static_cast<double>(scaling_.original_length);
  return std::max(max_positions_, static_cast<int64_t>(std::min<double>(reach, INT32_MAX)));
}

}  // namespace stoker::models
