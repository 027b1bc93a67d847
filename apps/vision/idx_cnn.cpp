// This trains an ordinary LibTorch CNN, which knows nothing of Stoker, through a Trainer subclass.

#include "vision/idx_cnn.h"

#include <fmt/format.h>
#include <torch/torch.h>

#include <stoker/stoker.h>

#include "common/program.h"
#include "vision/idx.h"

namespace app {
namespace {

namespace nn = torch::nn;

nn::Sequential make_cnn(int64_t height, int64_t width, int64_t classes) {
  const auto convolution = [](int64_t in, int64_t out) {
    return nn::Conv2d(nn::Conv2dOptions(in, out, 3).padding(1).bias(false));
  };
  nn::Sequential cnn(convolution(1, 32), nn::MaxPool2d(2), nn::BatchNorm2d(32), nn::ReLU(), convolution(32, 64),
                     nn::MaxPool2d(2), nn::BatchNorm2d(64), nn::ReLU(), nn::Flatten(),
                     nn::Linear(64 * (height / 4) * (width / 4), 128), nn::ReLU(), nn::Dropout(0.25),
                     nn::Linear(128, classes));
  for (const at::Tensor& parameter : cnn->parameters()) {
    if (parameter.dim() == 4) {  // Convolutions and pooling are quicker in this layout.
      parameter.set_data(parameter.to(parameter.options(), false, true, at::MemoryFormat::ChannelsLast));
    }
  }
  return cnn;
}

/// The images travel as bytes, and become floats on the device.
class VisionTrainer : public stoker::Trainer {
 public:
  VisionTrainer(stoker::TrainerConfig config, nn::Sequential cnn) : Trainer(std::move(config)), cnn_(std::move(cnn)) {}

 protected:
  stoker::ModelOutput compute_loss(const stoker::Batch& batch) override {
    const at::Tensor logits = cnn_->forward(batch["images"].unsqueeze(1).to(at::kFloat) / 255);
    const double smoothing = cnn_->is_training() ? 0.05 : 0.0;
    const stoker::LossValue value = stoker::cross_entropy(logits, batch["labels"], {.label_smoothing = smoothing});
    return {.loss = value.loss, .num_items = value.num_items, .predictions = logits};
  }

  void training_epoch_end(const stoker::EpochLosses& losses) override { log({{"epoch_loss", losses.mean}}); }

 private:
  nn::Sequential cnn_;
};

}  // namespace

stoker::TrainingArguments idx_defaults() {
  return {.output_dir = "runs/vision",
          .num_train_epochs = 4,
          .per_device_train_batch_size = 64,
          .per_device_eval_batch_size = 256,
          .learning_rate = 2e-3,
          .warmup_ratio = 0.1,
          .weight_decay = 0.05,
          .logging_steps = 200,
          .eval_strategy = stoker::IntervalStrategy::Epoch,
          .save_strategy = stoker::IntervalStrategy::Epoch,
          .save_total_limit = 2,
          .stop_on_signal = true};
}

void train_on_idx(const std::string& folder, const stoker::TrainingArguments& args) {
  const stoker::TensorDict training = read_idx_split(folder, "train");
  const stoker::TensorDict test = read_idx_split(folder, "t10k");
  const at::Tensor& images = training["images"];
  if (test["images"].sizes().slice(1) != images.sizes().slice(1) || std::min(images.size(1), images.size(2)) < 8) {
    throw stoker::DataError(fmt::format("the images must all be of one size, at least 8 by 8, but are {} and {}",
                                        stoker::describe(images), stoker::describe(test["images"])));
  }
  const int64_t classes = at::cat({training["labels"], test["labels"]}).max().item<int64_t>() + 1;

  stoker::set_seed(args.seed);
  const nn::Sequential cnn = make_cnn(images.size(1), images.size(2), std::max<int64_t>(classes, 2));
  VisionTrainer trainer({.model = stoker::from_module(cnn),
                         .args = args,
                         .train_dataset = stoker::tensor_dataset(training),
                         .eval_dataset = stoker::tensor_dataset(test),
                         .metrics = {stoker::accuracy()}},
                        cnn);
  const std::optional<stoker::Metrics> metrics = train_and_evaluate(trainer);
  if (metrics && trainer.state().is_world_process_zero) {
    fmt::print("eval_accuracy {:.4f}\n", metrics->at("eval_accuracy"));
  }
}

}  // namespace app
