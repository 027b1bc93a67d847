#pragma once

#include <stoker/models/llama.h>

#include "models/gguf/writer.h"

namespace stoker::models {

/// Describes the model's tokenizer to llama.cpp, or throws a `ModelError` if it has no such kind.
void add_gguf_tokenizer(const LlamaImpl& model, GgufWriter& file);

}  // namespace stoker::models
