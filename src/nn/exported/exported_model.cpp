#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/exported_model.h>
#include <stoker/nn/structure.h>

#include "core/messages/rethrow.h"
#include "core/tensors/ties.h"
#include "nn/exported/mode_warning.h"
#include "nn/exported/network.h"
#include "nn/wrappers/model_wrapper.h"
#include "nn/wrappers/module_model.h"
#include "nn/wrappers/named_outputs.h"
#include "runtime/platform/paths.h"
#include "runtime/scopes.h"

namespace stoker {
namespace {

using exported::Network;

class ExportedModel final : public ModuleModel, public exported::WritesArchive {
 public:
  ExportedModel(std::shared_ptr<Network> network, detail::Forward forward)
      : ModuleModel(network->tree().root(), std::move(forward)), network_(std::move(network)) {}

  const std::shared_ptr<Network>& network() const { return network_; }

  std::set<std::string> no_decay_parameters() const override {
    std::set<std::string> names = ModuleModel::no_decay_parameters();
    names.insert(network_->tree().norm_parameters().begin(), network_->tree().norm_parameters().end());
    return names;
  }

  /// The graph has no adapters, so they are merged into its weights.
  void save_archive(const std::filesystem::path& path) const override {
    TensorDict weights = all_model_tensors(*this);
    for (const auto& [name, tensor] : dense_state_dict(module())) {
      weights.set(name, tensor);
    }
    network_->archive().save(weights, path);
  }

 private:
  std::shared_ptr<Network> network_;
};

const std::shared_ptr<Network>& network_of(const Model* model, std::string_view caller) {
  const auto* exported = dynamic_cast<const ExportedModel*>(model);
  if (exported == nullptr) {
    throw ArgumentError(fmt::format("{} needs a model that from_exported made", caller));
  }
  return exported->network();
}

std::shared_ptr<Network> load_network(const std::filesystem::path& path) {
  const std::string doing = fmt::format("cannot load '{}'", to_utf8(path));
  const AutogradScope autograd;
  try {
    return std::make_shared<Network>(path);
  } catch (const ModelError&) {
    rethrow_as<ModelError>(doing);
  } catch (const IoError&) {
    rethrow_as<IoError>(doing);
  } catch (const std::exception&) {
    rethrow_as<IoError>(is_out_of_memory_error() ? doing : doing + ": its contents are malformed");
  }
}

}  // namespace

std::shared_ptr<Model> from_exported(const std::filesystem::path& path) {
  const std::shared_ptr<Network> network = load_network(path);
  return std::make_shared<ExportedModel>(network, [network, name = SupervisedOptions().input_name](const Batch& batch) {
    return network->forward(batch, name);
  });
}

std::shared_ptr<Model> supervised(const std::shared_ptr<Model>& exported, Loss loss, SupervisedOptions options) {
  const std::shared_ptr<Network>& network = network_of(exported.get(), "supervised");
  return std::make_shared<ExportedModel>(
      network, [network, loss = std::move(loss), options = std::move(options)](const Batch& batch) {
        ModelOutput output = network->forward(batch, options.input_name);
        if (!output.predictions.defined() && num_rows(batch) == 1) {  // A `squeeze()` made a scalar of the one row.
          std::swap(output.predictions, output.loss);
        }
        return scored_output(std::move(output), "the exported model", batch, loss, options);
      });
}

std::vector<ExportedInput> exported_inputs(const Model& exported) {
  return network_of(&exported, "exported_inputs")->inputs();
}

std::string exported_mode_warning(const Model& model) {
  if (const auto* wrapper = dynamic_cast<const ModelWrapper*>(&model)) {
    return exported_mode_warning(wrapper->inner());
  }
  const auto* exported = dynamic_cast<const ExportedModel*>(&model);
  return exported != nullptr ? exported->network()->mode_warning() : "";
}

}  // namespace stoker
