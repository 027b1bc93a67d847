#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <stoker/eval/generation.h>
#include <stoker/nn/fused_attention.h>

#include "pretrained/transformer.h"

namespace stoker::models {

using TokenRows = std::vector<std::vector<int64_t>>;

/// Returns each row's "input_ids" without its padding, wherever that stands.
TokenRows read_prompts(const Batch& batch);

/// Returns the logits after each row's last column. If there are no KV caches it makes them, and otherwise it takes one
/// more token for each row.
using CausalStep = std::function<at::Tensor(const TokenInputs& inputs, std::vector<fused::KeyValueCache>& caches)>;

/// A row sees its last `context` tokens.
std::unique_ptr<Decoder> causal_decoder(CausalStep step, const Batch& batch, int64_t context);

}  // namespace stoker::models
