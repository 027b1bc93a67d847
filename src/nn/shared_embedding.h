#pragma once

#include <string>
#include <utility>
#include <vector>

#include <stoker/nn/linear.h>

namespace stoker::detail {

/// An embedding for which Python's model has further modules, tied to it, that do the lookups. peft's files must give
/// each of those the embedding's adapter.
class SharedEmbedding final : public EmbeddingImpl {
 public:
  SharedEmbedding(EmbeddingImpl embedding, std::vector<std::string> lookups)
      : EmbeddingImpl(std::move(embedding)), lookups_(std::move(lookups)) {}

  /// Their full names. Empty for null, and for any other embedding.
  static std::vector<std::string> lookups_of(const EmbeddingImpl* embedding) {
    const auto* shared = dynamic_cast<const SharedEmbedding*>(embedding);
    return shared != nullptr ? shared->lookups_ : std::vector<std::string>();
  }

 private:
  std::vector<std::string> lookups_;
};

}  // namespace stoker::detail
