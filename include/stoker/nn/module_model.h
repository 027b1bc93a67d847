#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <stoker/core/logger.h>
#include <stoker/core/model.h>
#include <stoker/optim/loss.h>

// These adapt a module that the caller has defined, so they need only LibTorch's declaration of one.
namespace torch::nn {
class Module;
}  // namespace torch::nn

namespace stoker {

/// A module holder, such as `torch::nn::Sequential`, or a `std::shared_ptr` to a module.
template <class T>
concept ModulePointer = requires(T& pointer) {
  { *pointer } -> std::convertible_to<torch::nn::Module&>;
};

struct SaveFolderOptions {
  Logger logger = Logger();
};

/// A second base for a module or a `Model` that is more than its weights, and writes its own files.
class SelfSaving {
 public:
  virtual ~SelfSaving() = default;

  /// Is called by `Trainer::save_model`, which then writes nothing itself.
  virtual void save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const = 0;
};

/// A second base for a module or a `Model` that can be rebuilt from a checkpoint alone.
class SelfDescribing {
 public:
  virtual ~SelfDescribing() = default;

  /// The contents of small files, by name, that every checkpoint holds beside the weights.
  virtual std::map<std::string, std::string> description_files() const = 0;
  /// Is called before a checkpoint's weights are loaded. Throws a `ModelError` where they would mean something else.
  virtual void check_description(const std::filesystem::path& checkpoint) const = 0;
};

/// A second base for a recurrent module, which keeps here what it takes from one batch to the next. The Trainer
/// detaches it after each batch, empties it for each epoch and evaluation, and saves it in checkpoints. It may be the
/// module that `from_module` or `supervised` is given, or one module within that.
class Recurrent {
 public:
  virtual ~Recurrent() = default;

  /// Keep the batch's rows along the first dimension, so that `auto_find_batch_size` can cut it.
  TensorDict& carried_state() { return carried_state_; }

 private:
  TensorDict carried_state_;
};

struct SupervisedOptions {
  /// The batch field that is passed to `forward`.
  std::string input_name = "inputs";
  std::string label_name = "labels";
};

namespace detail {

using Forward = std::function<ModelOutput(const Batch&)>;

std::shared_ptr<Model> make_module_model(std::shared_ptr<torch::nn::Module> module, Forward forward);
ModelOutput with_loss(const at::Tensor& predictions, const Batch& batch, const Loss& loss,
                      const SupervisedOptions& options);
/// Runs a `torch::nn::Sequential` with `fused::linear` for its linear layers. Undefined for any other module, or where
/// the CPU kernels do not apply.
at::Tensor run_fused_sequential(torch::nn::Module& module, const at::Tensor& inputs);
[[noreturn]] void fail_without_forward();
/// Null where `unwrap_model` would throw.
torch::nn::Module* find_module(const Model& model);

/// A tensor with no dimensions is the loss, and any other is the predictions.
ModelOutput to_output(const at::Tensor& tensor);
inline ModelOutput to_output(LossValue value) {
  return {.loss = std::move(value.loss), .num_items = std::move(value.num_items)};
}
inline ModelOutput to_output(ModelOutput output) {
  return output;
}

template <ModulePointer Pointer>
std::shared_ptr<torch::nn::Module> shared_module(const Pointer& module) {
  if constexpr (requires { module.ptr(); }) {
    return module ? module.ptr() : nullptr;
  } else {
    return module;
  }
}

}  // namespace detail

/// A module and a function of `(module, batch)` or `(batch)`, which returns a `ModelOutput`, a `LossValue` or a tensor.
template <ModulePointer Pointer, class Function>
std::shared_ptr<Model> from_module(Pointer module, Function forward) {
  auto shared = detail::shared_module(module);
  return detail::make_module_model(
      std::move(shared), [module = std::move(module), forward = std::move(forward)](const Batch& batch) mutable {
        if constexpr (std::invocable<Function&, const Batch&>) {
          return detail::to_output(forward(batch));
        } else {
          return detail::to_output(forward(module, batch));
        }
      });
}

/// A module whose `forward` takes the whole `Batch`, or else the batch's "inputs". It may have no `forward` at all,
/// for a Trainer subclass that calls its parts.
template <ModulePointer Pointer>
std::shared_ptr<Model> from_module(Pointer module) {
  return from_module(std::move(module), [](Pointer& self, [[maybe_unused]] const Batch& batch) -> ModelOutput {
    // Tensors first, since Sequential's `forward` compiles with any argument.
    if constexpr (requires { detail::to_output(self->forward(batch["inputs"])); }) {
      return detail::to_output(self->forward(batch["inputs"]));
    } else if constexpr (requires { self->forward(batch); }) {
      return detail::to_output(self->forward(batch));
    } else {
      detail::fail_without_forward();
    }
  });
}

/// A module from one tensor to its predictions, and the loss between those and the labels.
template <ModulePointer Pointer>
std::shared_ptr<Model> supervised(Pointer module, Loss loss, SupervisedOptions options = {}) {
  return from_module(std::move(module),
                     [loss = std::move(loss), options = std::move(options)](Pointer& self, const Batch& batch) {
                       const at::Tensor& inputs = batch[options.input_name];
                       const at::Tensor fused = detail::run_fused_sequential(*self, inputs);
                       return detail::with_loss(fused.defined() ? fused : self->forward(inputs), batch, loss, options);
                     });
}

/// The module behind a model that `from_module` or `supervised` made. Throws for any other model.
torch::nn::Module& unwrap_model(Model& model);

}  // namespace stoker
