#pragma once

#include <optional>

#include <stoker/hub/download.h>

namespace example {

/// The Hub, set up only once a model is asked for by name, so that one in a folder needs no cache or settings.
class HubOnDemand final : public stoker::ModelSource {
 public:
  std::optional<std::filesystem::path> find(const std::string& model, const std::string& file) override {
    return (hub_ ? *hub_ : hub_.emplace()).find(model, file);
  }

 private:
  std::optional<stoker::hub::Source> hub_;
};

}  // namespace example
