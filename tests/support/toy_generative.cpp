#include "support/toy_generative.h"

#include <algorithm>

namespace stoker::test {

class ToyGenerative::Steps final : public Decoder {
 public:
  Steps(ToyGenerative& model, const Batch& batch) : model_(&model) {
    for (const int64_t source : to_vector(batch["source"].cpu())) {
      rows_.emplace_back(source, Tokens());
    }
  }

  at::Tensor next_logits() override {
    model_->rows_of_steps.push_back(std::ssize(rows_));
    std::vector<at::Tensor> logits;
    logits.reserve(rows_.size());
    for (const auto& [source, tokens] : rows_) {
      logits.push_back(model_->logits_(source, tokens));
    }
    const at::Tensor all = at::stack(logits);
    return model_->device.is_cpu() ? all : all.pin_memory().to(model_->device, /*non_blocking=*/true);
  }

  void advance(const at::Tensor& rows, const at::Tensor& tokens) override {
    const auto before = std::exchange(rows_, {});
    for (int64_t i = 0; i < rows.size(0); ++i) {
      rows_.emplace_back(before.at(static_cast<size_t>(rows[i].item<int64_t>())))
          .second.push_back(tokens[i].item<int64_t>());
    }
  }

 private:
  ToyGenerative* model_;
  std::vector<std::pair<int64_t, Tokens>> rows_;
};

std::unique_ptr<Decoder> ToyGenerative::start_decoding(const Batch& batch) {
  fields_seen = batch.names();
  return std::make_unique<Steps>(*this, batch);
}

ToyGenerative::Logits scrambled_logits(int64_t vocabulary) {
  return [vocabulary](int64_t source, const Tokens& tokens) {
    Rng rng(static_cast<uint64_t>(source));
    for (const int64_t token : tokens) {
      rng = rng.fork(static_cast<uint64_t>(token));
    }
    std::vector<float> logits(static_cast<size_t>(vocabulary));
    std::ranges::generate(logits, [&] { return static_cast<float>(1.5 * rng.normal()); });
    return at::tensor(logits);
  };
}

ToyGenerative::Logits scripted_logits(std::vector<Tokens> scripts) {
  return [scripts = std::move(scripts)](int64_t source, const Tokens& tokens) {
    const Tokens& script = scripts.at(static_cast<size_t>(source));
    const at::Tensor logits = at::arange(10, at::kFloat) * 0.1;
    logits[script[std::min(tokens.size(), script.size() - 1)]].fill_(12);
    return logits;
  };
}

Tokens row_of(const Generated& generated, int64_t row) {
  return to_vector(generated.tokens[row].slice(0, 0, generated.lengths[row].item<int64_t>()));
}

}  // namespace stoker::test
