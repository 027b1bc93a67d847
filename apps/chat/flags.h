#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <stoker/core/training_arguments.h>
#include <stoker/models/gguf.h>

#include "common/fine_tuning.h"

namespace app {

struct ChatFlags {
  std::string model{};
  std::string train{};
  std::string eval{};
  std::optional<double> test_size{};
  std::optional<int64_t> max_length{};
  bool packing = false;
  std::string chat_template{};
  std::string chat_template_kwargs{};
  bool split_special_tokens = true;
  bool resize_token_embeddings = false;

  AdapterFlags adapter{};
  std::string load_adapter{};
  std::string base_dtype{};
  std::string save_dtype{};

  std::string prompt{};
  std::string system{};
  std::string answers{};
  int64_t samples = 0;
  std::optional<int64_t> max_new_tokens{};
  double temperature = 0;

  std::string gguf{};
  std::string gguf_type = "f16";
  stoker::TrainingArguments args{};

  bool trains_adapters() const { return !train.empty() && (adapter.is_on() || !load_adapter.empty()); }
  stoker::models::PretrainedOptions load_options() const;
  std::optional<at::ScalarType> dtype_to_save() const;
  stoker::models::GgufType type_of_gguf() const;
};

/// Returns nothing if `--help` was printed.
std::optional<ChatFlags> read_chat_flags(int argc, char** argv);

}  // namespace app
