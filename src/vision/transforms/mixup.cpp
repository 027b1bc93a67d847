#include <algorithm>
#include <cmath>

#include <ATen/ops/one_hot.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/vision/mixup.h>

#include "core/messages/range.h"
#include "vision/pixels.h"

namespace stoker::vision {
namespace {

/// Returns the logarithm of a gamma variate, by Marsaglia and Tsang's method. <random> would give other numbers with
/// another standard library, and without the logarithm a small shape would underflow.
double log_of_gamma_draw(double shape, Rng& rng) {
  const double base = shape + 1 - (1.0 / 3);
  while (true) {
    const double normal = rng.normal();
    const double cube = std::pow(1 + (normal / std::sqrt(9 * base)), 3);
    if (cube > 0 && std::log(1 - rng.uniform()) < (normal * normal / 2) + (base * (1 - cube + std::log(cube)))) {
      return std::log(base * cube) + (std::log(1 - rng.uniform()) / shape);
    }
  }
}

double beta_draw(double alpha, Rng& rng) {
  const double first = log_of_gamma_draw(alpha, rng);
  return 1 / (1 + std::exp(log_of_gamma_draw(alpha, rng) - first));
}

/// The box may lose a part beyond the edges, so it covers at most `share` of the image.
Box box_to_paste(Size size, double share, Rng& rng) {
  const auto span = [&](int64_t length) {
    const int64_t centre = rng.below(length);
    const auto reach = static_cast<int64_t>(std::sqrt(share) * static_cast<double>(length) / 2);
    const int64_t start = std::max<int64_t>(centre - reach, 0);
    return std::pair(start, std::min(centre + reach, length) - start);
  };
  const auto [top, height] = span(size.height);
  const auto [left, width] = span(size.width);
  return {top, left, height, width};
}

void paste_from_neighbours(const at::Tensor& batch, const Box& box) {
  const at::Tensor part = crop(batch, box);
  part.copy_(part.roll(1, 0));
}

at::Tensor as_probabilities(const at::Tensor& labels, int64_t num_classes) {
  if (labels.is_floating_point() && labels.dim() == 2 && labels.size(1) == num_classes) {
    return labels;
  }
  if (labels.is_floating_point() || labels.dim() != 1 || (labels.lt(0) | labels.ge(num_classes)).any().item<bool>()) {
    throw DataError(
        fmt::format("mixup_collator needs a class from 0 to {} for each sample, or as many probabilities, "
                    "but the labels, {}, are not that",
                    num_classes - 1, describe(labels)));
  }
  return at::one_hot(labels.to(at::kLong), num_classes).to(at::kFloat);
}

Batch mix(Batch batch, int64_t num_classes, const MixupOptions& options, Rng& rng) {
  const at::Tensor inputs = batch["inputs"];
  const bool has_masks = batch["labels"].dim() == 3;
  if (inputs.dim() != 4 || (options.mixup_alpha > 0 && (has_masks || !inputs.is_floating_point()))) {
    throw DataError(
        fmt::format("mixup_collator needs normalised images, and for masks a mixup_alpha of 0, but the batch is {}",
                    describe(batch)));
  }
  double share = 0;  // It is the neighbour's.
  const bool mixes = rng.uniform() < options.probability;
  if (mixes && options.cutmix_alpha > 0 && (options.mixup_alpha == 0 || rng.uniform() < 0.5)) {
    const Size size(inputs.size(2), inputs.size(3));
    const Box box = box_to_paste(size, beta_draw(options.cutmix_alpha, rng), rng);
    share = static_cast<double>(box.height * box.width) / static_cast<double>(size.height * size.width);
    paste_from_neighbours(inputs, box);
    if (has_masks) {
      paste_from_neighbours(batch["labels"], box);
    }
  } else if (mixes) {
    share = beta_draw(options.mixup_alpha, rng);
    inputs.lerp_(inputs.roll(1, 0), share);
  }
  if (!has_masks) {
    const at::Tensor labels = as_probabilities(batch["labels"], num_classes);
    batch.set("labels", labels.lerp(labels.roll(1, 0), share));
  }
  return batch;
}

}  // namespace

Collator mixup_collator(int64_t num_classes, const MixupOptions& options) {
  Range::at_least(2).check("mixup_collator's num_classes", num_classes);
  Range::at_least(0).check("mixup_alpha", options.mixup_alpha);
  Range::at_least(0).check("cutmix_alpha", options.cutmix_alpha);
  Range::above(0).check("the sum of mixup_alpha and cutmix_alpha", options.mixup_alpha + options.cutmix_alpha);
  Range::between(0, 1).check("mixup_collator's probability", options.probability);
  return training_only([=](const std::vector<Sample>& samples, Rng& rng) {
    return mix(stack_samples(samples), num_classes, options, rng);
  });
}

}  // namespace stoker::vision
