#include "core/arguments/ported_arguments.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"

namespace stoker {
namespace {

struct PortingAdvice {
  std::string_view names;
  std::string_view advice;
};

/// These need their own advice, since the nearest spelling would suggest an argument that means something else.
constexpr std::array kPortingAdvice = std::to_array<PortingAdvice>({
    {"do_train do_predict", "leave it out, since the program decides what it calls"},
    {"do_eval", "leave it out, or set eval_strategy to evaluate during training"},
    {"use_cpu no_cuda", "set device to cpu"},
    {"logging_dir", "leave it out; TensorBoard's events go to runs in output_dir"},
    {"run_name project", "leave it out; a run is named after its output_dir"},
    {"local_rank", "leave it out; the launcher's environment gives the rank"},
    {"optim_args", R"(give them beside the name in optim, as in {"name_": "sgd", "momentum": 0.9})"},
    {"include_num_input_tokens_seen include_tokens_per_second", "leave it out; tokens are always counted"},
    {"enable_jit_checkpoint", "use stop_on_signal"},
    {"hub_token", "set HF_TOKEN, so that no saved settings hold it"},
    {"remove_unused_columns", "leave it out; no field is dropped"},
    {"logging_nan_inf_filter", "leave it out; a step that is not finite is skipped and counted"},
    {"ignore_data_skip", "leave it out; a resumed run always goes on from its place in the data"},
    {"average_tokens_across_devices ddp_find_unused_parameters restore_callback_states_from_checkpoint "
     "save_safetensors dataloader_persistent_workers",
     "leave it out, since Stoker needs no setting for that"},
    {"batch_eval_metrics include_for_metrics", "use a streaming Metric, which sees each batch"},
    {"bf16_full_eval fp16_full_eval deepspeed fsdp fsdp_config neftune_noise_alpha torch_compile use_liger_kernel "
     "torch_compile_backend torch_compile_mode gradient_checkpointing_kwargs save_on_each_node "
     "log_on_each_node log_level_replica ddp_backend eval_do_concat_batches hub_always_push torch_empty_cache_steps",
     "Stoker has nothing like it"},
});

}  // namespace

std::string_view own_argument_name(std::string_view name) {
  return name == "activation_checkpointing" ? "gradient_checkpointing" : name;
}

void refuse_hugging_face_argument(std::string_view name) {
  for (const auto& [names, advice] : kPortingAdvice) {
    if (std::ranges::count(split(names, " "), name) > 0) {
      throw ArgumentError(fmt::format("'{}' is an argument of the Hugging Face Trainer only; {}", name, advice));
    }
  }
}

}  // namespace stoker
