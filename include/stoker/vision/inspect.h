#pragma once

#include <cstdint>
#include <vector>

#include <stoker/core/logged_image.h>
#include <stoker/vision/classifier.h>
#include <stoker/vision/image_list.h>

// These make captioned images for `Trainer::log_images`.
namespace stoker::vision {

/// Shows a batch's "inputs" as the model gets them, after any augmentation, with their labels.
std::vector<LoggedImage> preview(const ImageClassifier& model, const Batch& batch);

/// Shows the misclassified images whose true class got the least probability. `logits` has a row for each image, as
/// `Trainer::predict` returns them.
std::vector<LoggedImage> worst_mistakes(const ImageClassifier& model, const ImageList& images, const at::Tensor& logits,
                                        int64_t count = 24);

/// Shows where a ViT looks in each of a batch's "inputs". An image is brightest where the class token's attention is
/// strongest, as rolled out through all layers.
std::vector<LoggedImage> attention_overlays(const ImageClassifier& model, const Batch& batch);

}  // namespace stoker::vision
