#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <stoker/models/llama.h>

namespace stoker::models {

// NOLINTNEXTLINE(readability-identifier-naming): Q8_0 is ggml's name.
enum class GgufType : uint8_t { F16, Q8_0 };

struct GgufOptions {
  /// This is the type of the matrices. Q8_0 has half the size, and leaves those in f16 whose width is no multiple
  /// of 32.
  GgufType type = GgufType::F16;
  /// llama.cpp shows this name.
  std::string name = "model";
  Logger logger = Logger();
};

/// Writes one file for llama.cpp, with the weights, the tokenizer and the chat template. LoRA is merged, one tensor at
/// a time, and the model is unchanged.
void save_gguf(const LlamaImpl& model, const std::filesystem::path& path, const GgufOptions& options = {});

/// Throws the `ModelError` that `save_gguf` would for a model or a tokenizer that llama.cpp lacks. Call it before
/// training.
void check_gguf(const LlamaImpl& model);

}  // namespace stoker::models
