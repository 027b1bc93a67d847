#include <algorithm>
#include <cmath>
#include <span>

#include <ATen/ops/eye.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/nn/attention_capture.h>
#include <stoker/vision/inspect.h>

#include "nn/layers/layer.h"
#include "runtime/device/placement.h"
#include "runtime/platform/paths.h"
#include "runtime/scope_exit.h"

namespace stoker::vision {
namespace {

const std::string& label_of(const ImageClassifier& model, const at::Tensor& id) {
  return model->class_names().at(static_cast<size_t>(id.item<int64_t>()));
}

std::string with_probability(const ImageClassifier& model, const at::Tensor& probabilities, const at::Tensor& id) {
  return fmt::format("{} {:.0f}%", label_of(model, id), 100 * probabilities[id].item<double>());
}

/// Names a class, or the two classes that were mixed. Other labels, such as a regression's, are shown as numbers.
std::string caption_of(const ImageClassifier& model, const at::Tensor& label) {
  const int64_t classes = std::ssize(model->class_names());
  if (label.dim() == 0 && !label.is_floating_point() && label.item<int64_t>() >= 0 && label.item<int64_t>() < classes) {
    return label_of(model, label);
  }
  if (label.dim() != 1 || label.numel() != classes || classes < 2 || std::abs(label.sum().item<double>() - 1) > 1e-4) {
    const at::Tensor values = label.flatten().slice(0, 0, 8).cpu().to(at::kDouble).contiguous();
    return fmt::format(
        "{:.4g}", fmt::join(std::span(values.const_data_ptr<double>(), static_cast<size_t>(values.numel())), ", "));
  }
  const at::Tensor best = std::get<1>(label.topk(2));
  const bool is_mixed = label[best[1]].item<double>() >= 0.005;
  return with_probability(model, label, best[0]) + (is_mixed ? ", " + with_probability(model, label, best[1]) : "");
}

/// Multiplies the layers' attention, each averaged over its heads and with the residual path added, as in Abnar and
/// Zuidema's attention rollout. Returns the class token's row without itself, as [batch, patches].
at::Tensor roll_out(const std::map<int64_t, at::Tensor>& layers) {
  at::Tensor product;
  for (const auto& [number, probabilities] : layers) {
    const at::Tensor mean = probabilities.cpu().mean(1);
    const at::Tensor flow = (mean + at::eye(mean.size(1))) / 2;
    product = product.defined() ? flow.bmm(product) : flow;
  }
  return product.select(1, 0).slice(1, 1);
}

}  // namespace

std::vector<LoggedImage> preview(const ImageClassifier& model, const Batch& batch) {
  const at::Tensor pixels = model->preprocessing().denormalize(batch["inputs"]);
  const at::Tensor labels = batch.find("labels");
  std::vector<LoggedImage> images;
  images.reserve(static_cast<size_t>(pixels.size(0)));
  for (int64_t row = 0; row < pixels.size(0); ++row) {
    images.push_back({pixels[row], labels.defined() ? caption_of(model, labels[row]) : ""});
  }
  return images;
}

std::vector<LoggedImage> worst_mistakes(const ImageClassifier& model, const ImageList& images, const at::Tensor& logits,
                                        int64_t count) {
  const at::Tensor& labels = images.labels();
  if (!labels.defined() || labels.dim() != 1 || labels.is_floating_point() || !logits.defined() ||
      logits.sizes() != at::IntArrayRef{images.size(), std::ssize(model->class_names())}) {
    throw ArgumentError(
        fmt::format("worst_mistakes needs a class and {} logits for each of the {} images, but has {} and {}",
                    model->class_names().size(), images.size(), describe(labels), describe(logits)));
  }
  const at::Tensor log_probabilities = logits.cpu().to(at::kFloat).log_softmax(1);
  const at::Tensor guesses = log_probabilities.argmax(1);
  const at::Tensor wrong = guesses.ne(labels).nonzero().squeeze(1);
  const at::Tensor of_truth = log_probabilities.gather(1, labels.to(at::kLong).unsqueeze(1)).squeeze(1);
  const at::Tensor worst = wrong.index_select(0, of_truth.index_select(0, wrong).argsort(/*stable=*/true, 0, false));
  const Preprocessing& preprocessing = model->preprocessing();
  std::vector<LoggedImage> mistakes;
  for (int64_t rank = 0; rank < std::min(count, worst.size(0)); ++rank) {
    const auto index = worst[rank].item<int64_t>();
    mistakes.push_back({preprocessing.denormalize(preprocessing.prepare(images.image(index))),
                        fmt::format("{}, taken for {} ({})", label_of(model, labels[index]),
                                    with_probability(model, log_probabilities[index].exp(), guesses[index]),
                                    to_utf8(images.path(index).filename()))});
  }
  return mistakes;
}

std::vector<LoggedImage> attention_overlays(const ImageClassifier& model, const Batch& batch) {
  if (attention_points(*model).empty()) {
    throw ModelError("attention_overlays needs a ViT, but this model declares no attention layers");
  }
  const c10::NoGradGuard no_grad;
  const std::shared_ptr<Model> view = detail::model_view(*model);
  const ScopeExit modes([&view, before = view->modes()] { view->restore_modes(before); });
  view->set_training(false);
  const at::Tensor& inputs = batch["inputs"];
  std::vector<LoggedImage> images;
  for (int64_t row = 0; row < inputs.size(0); ++row) {  // One image's attention already takes tens of megabytes.
    const AttentionCapture capture(*model);
    const at::Tensor probabilities =
        model.ptr()->logits(inputs.slice(0, row, row + 1).to(device_of(*view)))[0].cpu().softmax(0);
    const at::Tensor weights = roll_out(capture.probabilities());
    const int64_t height = inputs.size(2);
    const int64_t patch =
        std::llround(std::sqrt(static_cast<double>(height * inputs.size(3)) / static_cast<double>(weights.size(1))));
    const at::Tensor light = at::upsample_bilinear2d((weights / weights.max()).view({1, 1, height / patch, -1}),
                                                     {height, inputs.size(3)}, /*align_corners=*/false)[0];
    images.push_back({model->preprocessing().denormalize(inputs[row].cpu()) * (0.1 + (0.9 * light)),
                      with_probability(model, probabilities, probabilities.argmax())});
  }
  return images;
}

}  // namespace stoker::vision
