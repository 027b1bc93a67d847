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

// The caller has defined the module, so this header needs only a forward declaration.
namespace torch::nn {
class Module;
}  // namespace torch::nn

namespace stoker {

/// Accepts a module holder, such as `torch::nn::Sequential`, or a `std::shared_ptr` to a module.
template <class T>
concept ModulePointer = requires(T& pointer) {
  { *pointer } -> std::convertible_to<torch::nn::Module&>;
};

struct SaveFolderOptions {
  Logger logger = Logger();
};

/// A module or a `Model` also derives from this if it is more than its weights, and writes its own files.
class SelfSaving {
 public:
  virtual ~SelfSaving() = default;

  /// `Trainer::save_model` calls this, and then writes nothing itself.
  virtual void save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const = 0;
};

/// A module or a `Model` also derives from this if it can be rebuilt from a checkpoint alone.
class SelfDescribing {
 public:
  virtual ~SelfDescribing() = default;

  /// Returns small files, as names and contents, that every checkpoint stores beside the weights.
  virtual std::map<std::string, std::string> description_files() const = 0;
  /// Runs before a checkpoint's weights are loaded. Throws a `ModelError` if they belong to a different model.
  virtual void check_description(const std::filesystem::path& checkpoint) const = 0;
};

/// A recurrent module also derives from this, and keeps here the hidden state that it carries between batches. The
/// Trainer detaches the state after each batch, clears it for each epoch and evaluation, and saves it in checkpoints.
/// The recurrent module may be the one passed to `from_module` or `supervised`, or one of its submodules.
class Recurrent {
 public:
  virtual ~Recurrent() = default;

  /// Keep the batch dimension first, so that `auto_find_batch_size` can split the state.
  TensorDict& carried_state() { return carried_state_; }

 private:
  TensorDict carried_state_;
};

struct SupervisedOptions {
  /// This field of the batch is passed to `forward`.
  std::string input_name = "inputs";
  std::string label_name = "labels";
};

namespace detail {

using Forward = std::function<ModelOutput(const Batch&)>;

std::shared_ptr<Model> make_module_model(std::shared_ptr<torch::nn::Module> module, Forward forward);
ModelOutput with_loss(const at::Tensor& predictions, const Batch& batch, const Loss& loss,
                      const SupervisedOptions& options);
/// Runs a `torch::nn::Sequential` with neighbouring layers fused. Returns an undefined tensor for any other module,
/// or if the CPU kernels do not apply.
at::Tensor run_fused_sequential(torch::nn::Module& module, const at::Tensor& inputs);
[[noreturn]] void fail_without_forward();
/// Returns null where `unwrap_model` would throw.
torch::nn::Module* find_module(const Model& model);

/// A scalar tensor is taken as the loss, and any other tensor as the predictions.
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

/// Makes a model from a module and a forward function. The function takes `(module, batch)` or `(batch)`, and returns a
/// `ModelOutput`, a `LossValue` or a tensor.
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

/// Makes a model from a module whose `forward` takes the whole `Batch`, or the batch's "inputs". The module needs no
/// `forward` if a Trainer subclass calls its parts directly.
template <ModulePointer Pointer>
std::shared_ptr<Model> from_module(Pointer module) {
  return from_module(std::move(module), [](Pointer& self, [[maybe_unused]] const Batch& batch) -> ModelOutput {
    // The tensor form is tried first, because Sequential's `forward` compiles with any argument.
    if constexpr (requires { detail::to_output(self->forward(batch["inputs"])); }) {
      const at::Tensor fused = detail::run_fused_sequential(*self, batch["inputs"]);
      return fused.defined() ? detail::to_output(fused) : detail::to_output(self->forward(batch["inputs"]));
    } else if constexpr (requires { self->forward(batch); }) {
      return detail::to_output(self->forward(batch));
    } else {
      detail::fail_without_forward();
    }
  });
}

/// Makes a model from a module that maps one tensor to predictions, and a loss between those and the labels.
template <ModulePointer Pointer>
std::shared_ptr<Model> supervised(Pointer module, Loss loss, SupervisedOptions options = {}) {
  return from_module(std::move(module),
                     [loss = std::move(loss), options = std::move(options)](Pointer& self, const Batch& batch) {
                       const at::Tensor& inputs = batch[options.input_name];
                       const at::Tensor fused = detail::run_fused_sequential(*self, inputs);
                       return detail::with_loss(fused.defined() ? fused : self->forward(inputs), batch, loss, options);
                     });
}

/// Returns the module inside a model that `from_module`, `from_exported` or `supervised` made. Throws for any other
/// model.
torch::nn::Module& unwrap_model(Model& model);

}  // namespace stoker
