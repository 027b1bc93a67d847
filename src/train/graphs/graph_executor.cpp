#include "train/graphs/graph_executor.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <c10/util/hash.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernels/recompute.h"
#include "runtime/device/host_copies.h"
#include "runtime/device/placement.h"
#include "runtime/device/transfer.h"
#include "torch_compat/devices.h"
#include "train/graphs/graphed_call.h"
#include "train/step/step.h"

namespace stoker {
namespace {

/// Each holds a copy of its batch, and a graph of its own.
constexpr size_t kMaxGraphs = 256;
constexpr const char* kObservedStep = "attention maps are recorded within a step";

void warn_of_eager_steps(const Logger& logger, std::string_view reason) {
  logger.warn(fmt::format("cuda_graphs is set, but steps run eagerly, since {}", reason));
}

std::vector<at::Tensor> parameters_of_run(const Model& model, const OptimizerSet& optimizers) {
  std::vector<at::Tensor> parameters = model.named_parameters().tensors();
  for (const NamedOptimizer& named : optimizers.optimizers()) {
    std::ranges::copy(named.optimizer->parameters(), std::back_inserter(parameters));
  }
  std::unordered_set<const at::TensorImpl*> seen;
  std::erase_if(parameters, [&](const at::Tensor& each) { return !seen.insert(each.unsafeGetTensorImpl()).second; });
  return parameters;
}

class GraphExecutor final : public StepExecutor {
 public:
  GraphExecutor(std::unique_ptr<EagerExecutor> eager, const Trainer& trainer, const OptimizerSet& optimizers,
                const CallbackList& callbacks, std::unique_ptr<GraphCapturer> capturer)
      : eager_(std::move(eager)),
        trainer_(&trainer),
        optimizers_(&optimizers),
        callbacks_(&callbacks),
        parameters_(parameters_of_run(trainer.model(), optimizers)),
        shared_{.capturer = std::move(capturer),
                .stream = stream_from_pool(optimizers.device()),
                .gradients = StaticGradients(parameters_)} {}

  void forward_backward(Step& step, const Batch& on_host) override {
    step.add_batch(upload(on_host, optimizers_->device(), trainer_->args().dataloader_pin_memory));
    const Batch& batch = step.batches().back();
    if (step.batches().size() == 1) {
      look_at_model();
    }
    if (callbacks_->has_batch_observers()) {  // Such a callback may have been added during the run.
      shared_.obstacle = kObservedStep;
    }
    const ScopeExit micro_batch = step.begin_micro_batch(batch, /*share=*/1, step.is_full());
    step.add(run_micro_batch(step, batch, on_host));
    step.count_batch(batch);
  }

  void replay(Step& step) override {
    HostChecks unused;
    const ScopeExit static_shapes = unused.record({}, {});
    eager_->replay(step);
  }

  Scalars run_on_device(const std::string& name, const Scalars& inputs, const DeviceWork& work) override {
    if (is_in_training_step_) {
      shared_.obstacle = "training_step calls apply_update";
      return work(inputs);
    }
    Entry* entry = find_entry(name, {}, inputs);
    return entry != nullptr
               ? entry->call.run({}, inputs, [&](const Batch& /*batch*/, const Scalars& given) { return work(given); })
               : work(inputs);
  }

  bool replays_work() const override { return true; }

 private:
  struct Entry {
    explicit Entry(GraphedCall::Shared& shared) : call(shared) {}

    GraphedCall call;
    /// A replay runs none of the model's code, so its checks of token ids and labels are repeated from here.
    HostChecks checks;
    /// These are the sums of the latest call that ran the model. A replay gives new numbers for them.
    MicroBatchSums sums;
  };

  MicroBatchSums run_micro_batch(Step& step, const Batch& batch, const Batch& on_host) {
    const auto run_model = [&](const Batch& given, HostChecks& checks) {
      // Eager steps hide the host's copies too. The model then computes alike in both, and a resume stays exact.
      const ScopeExit static_shapes = checks.record(given, on_host);
      is_in_training_step_ = true;
      const ScopeExit leave([this] { is_in_training_step_ = false; });
      const uint64_t blocks = recomputed_blocks();
      MicroBatchSums sums = eager_->run_training_step(step, given);
      if (recomputed_blocks() != blocks) {
        shared_.obstacle = "recompute rewinds the generator within a step";
      }
      return sums;
    };
    const Scalars inputs = {step.expected_items()};
    const std::string name = fmt::format("batch of {}, last {}, scale {}", step.size(), step.is_last_micro_batch(),
                                         optimizers_->loss_scale().known().value_or(0));
    Entry* entry = find_entry(name, batch, inputs);
    if (entry == nullptr) {
      HostChecks checks;
      return run_model(batch, checks);
    }
    if (entry->call.will_replay()) {
      entry->checks.run(on_host);
      if (!std::exchange(has_replayed_, true)) {
        trainer_->logger().info(
            fmt::format("step {} is replayed from a CUDA graph", trainer_->state().global_step + 1));
      }
    }
    const Scalars numbers = entry->call.run(batch, inputs, [&](const Batch& given, const Scalars& scalars) {
      step.restart_micro_batch(scalars.front());
      entry->sums = run_model(given, entry->checks);
      Scalars results;
      for (const DeviceScalar* number : entry->sums.numbers()) {
        results.push_back(*number);
      }
      return results;
    });
    for (size_t i = 0; DeviceScalar* number : entry->sums.numbers()) {
      *number = numbers[i++];
    }
    return entry->sums;
  }

  /// A graph holds addresses, and the model's code may branch on modes, so other ones need another graph.
  void look_at_model() {
    const Model& model = trainer_->model();
    shared_.epoch = static_cast<int64_t>(trainer_->state().epoch);
    shared_.state = parameters_;
    std::ranges::copy(model.named_buffers().tensors(), std::back_inserter(shared_.state));
    model_hash_ = std::hash<std::vector<bool>>()(model.modes());
    for (const at::Tensor& tensor : shared_.state) {
      const void* address = tensor.has_storage() ? tensor.const_data_ptr() : nullptr;
      model_hash_ = c10::get_hash(model_hash_, address, tensor.requires_grad());
    }
  }

  /// Returns null where the work must run eagerly.
  Entry* find_entry(const std::string& name, const Batch& batch, const Scalars& inputs) {
    for (const auto& [field_name, field] : batch) {
      if (!field.defined() || field.layout() != at::kStrided || field.is_nested() || field.requires_grad()) {
        shared_.obstacle = fmt::format("the batch's '{}' is not a dense tensor without a gradient", field_name);
      }
    }
    if (!shared_.obstacle && !shared_.gradients.gather()) {
      shared_.obstacle = "a gradient is sparse";
    }
    if (shared_.obstacle) {
      give_up(*shared_.obstacle);
      return nullptr;
    }
    std::string key = fmt::format("{} {} {}", name, model_hash_, shared_.gradients.present());
    for (const auto& [field_name, field] : batch) {
      key += fmt::format(" {} {} {}", field_name, describe(field), fmt::join(field.strides(), ","));
    }
    for (const DeviceScalar& input : inputs) {
      key += input.known() ? fmt::format(" {}", input.read()) : " pending";
    }
    if (entries_.size() < kMaxGraphs || entries_.contains(key)) {
      return &entries_.try_emplace(std::move(key), shared_).first->second;
    }
    if (!std::exchange(has_warned_of_shapes_, true)) {
      trainer_->logger().warn(fmt::format(
          "cuda_graphs has met {} kinds of step, and runs any others eagerly; pad the batches to fewer shapes",
          kMaxGraphs));
    }
    return nullptr;
  }

  void give_up(const std::string& reason) {
    if (shared_.capturer) {
      warn_of_eager_steps(trainer_->logger(), reason);
      entries_.clear();
      shared_.capturer.reset();
    }
  }

  std::unique_ptr<EagerExecutor> eager_;
  const Trainer* trainer_;
  const OptimizerSet* optimizers_;
  const CallbackList* callbacks_;
  std::vector<at::Tensor> parameters_;
  GraphedCall::Shared shared_;
  std::unordered_map<std::string, Entry> entries_;
  size_t model_hash_ = 0;
  bool is_in_training_step_ = false;
  bool has_replayed_ = false;
  bool has_warned_of_shapes_ = false;
};

const char* find_conflict(const Trainer& trainer, const CallbackList& callbacks) {
  const TrainingArguments& args = trainer.args();
  if (args.gradient_checkpointing) {
    return "gradient_checkpointing rewinds the generator within a step";
  }
  if (args.auto_find_batch_size) {
    return "auto_find_batch_size may start a step again";
  }
  if (args.log_step_times) {
    return "log_step_times waits for the device within a step";
  }
  if (callbacks.has_batch_observers()) {
    return kObservedStep;
  }
  if (trainer.model().carried_state() != nullptr) {
    return "the model carries state from batch to batch";
  }
  const std::vector<at::Tensor> parameters = trainer.model().named_parameters().tensors();
  const bool is_on_one_device =
      std::ranges::count(parameters, device_of(trainer.model()), &at::Tensor::device) == std::ssize(parameters);
  return is_on_one_device ? nullptr : "the model is on several devices";
}

}  // namespace

std::unique_ptr<StepExecutor> with_graphs(std::unique_ptr<EagerExecutor> eager, const Trainer& trainer,
                                          const OptimizerSet& optimizers, const CallbackList& callbacks) {
  const at::Device device = optimizers.device();
  std::unique_ptr<GraphCapturer> capturer = make_graph_capturer(device);
  const char* without_graphs =
      device.is_cuda() ? "Stoker was built without the CUDA toolkit" : "the device is not CUDA";
  if (const char* reason = capturer ? find_conflict(trainer, callbacks) : without_graphs) {
    warn_of_eager_steps(trainer.logger(), reason);
    return eager;
  }
  if (!optimizers.skips_on_device()) {
    trainer.logger().info("cuda_graphs leaves the optimizer out, since only Stoker's own optimizers can be captured");
  }
  return std::make_unique<GraphExecutor>(std::move(eager), trainer, optimizers, callbacks, std::move(capturer));
}

}  // namespace stoker
