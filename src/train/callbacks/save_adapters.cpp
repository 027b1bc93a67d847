#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/module_model.h>
#include <stoker/train/callbacks/adapters.h>

#include "io/files/file.h"
#include "nn/peft/adapter_set.h"

namespace stoker {
namespace {

/// Returns false also once a post-train callback has merged the adapters.
bool has_adapters_in_use(const torch::nn::Module& module) {
  return std::ranges::any_of(detail::Layer::all_of(module), [](const detail::Layer& layer) {
    return std::ranges::any_of(layer.adapters(), [](const auto& adapter) { return !adapter->skipped; });
  });
}

}  // namespace

SaveAdaptersCallback::SaveAdaptersCallback(SaveAdaptersOptions options) : groups_{{"", std::move(options)}} {}

SaveAdaptersCallback::SaveAdaptersCallback(std::map<std::string, SaveAdaptersOptions> groups)
    : groups_(std::move(groups)) {
  if (groups_.empty()) {
    throw ArgumentError("saving adapters by group needs at least one group");
  }
  for (const auto& [name, options] : groups_) {
    if (name.empty() || name.starts_with('.') || name.find_first_of("/\\:") != std::string::npos) {
      throw ArgumentError(fmt::format("the adapter group '{}' needs a plain name, which becomes its folder's", name));
    }
  }
}

void SaveAdaptersCallback::on_train_begin(const CallbackContext& context) {
  if (context.args.output_dir.empty()) {
    throw ArgumentError("saving adapters each epoch needs an output_dir");
  }
  for (const auto& [name, options] : groups_) {
    detail::gather_adapters(unwrap_model(context.model), options);  // A bad pattern fails now, not an epoch later.
  }
  const TrainerState& state = context.state;
  if (context.args.overwrite_output_dir && state.is_world_process_zero && !state.resumed && state.past_steps == 0) {
    const std::filesystem::path folder = std::filesystem::path(context.args.output_dir) / "adapters";
    for (const std::string& name : list_folder(folder)) {
      if (name.starts_with("step-")) {
        remove_tree(folder / name);
      }
    }
  }
}

void SaveAdaptersCallback::on_epoch_end(const CallbackContext& context) {
  save(context, fmt::format("step-{}", context.state.total_steps()));
}

void SaveAdaptersCallback::on_train_end(const CallbackContext& context) {
  if (!context.state.interrupted) {
    save(context, "final");
  }
}

void SaveAdaptersCallback::save(const CallbackContext& context, const std::string& name) const {
  const torch::nn::Module& module = unwrap_model(context.model);
  if (!context.state.is_world_process_zero || !has_adapters_in_use(module)) {
    return;
  }
  const std::filesystem::path folder = std::filesystem::path(context.args.output_dir) / "adapters" / name;
  for (const auto& [group, options] : groups_) {
    try {
      save_adapters(module, folder / group, options);
    } catch (const ArgumentError& error) {  // The group was there when the run began, so it has been merged since.
      context.logger.warn(fmt::format("'{}' was not written: {}", to_utf8(folder / group), error.what()));
    }
  }
}

}  // namespace stoker
