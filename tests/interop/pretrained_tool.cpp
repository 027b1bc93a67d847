// The C++ side of test_pretrained.py: bert|gpt2 MODEL BATCH OUTPUTS COPY
// It runs MODEL on the tensors of BATCH, writes what it computed to OUTPUTS, and saves the model again as COPY.

#include <iostream>

#include <stoker/io/safetensors.h>
#include <stoker/models/bert.h>
#include <stoker/models/gpt2.h>
#include <stoker/nn/attention.h>

namespace {

std::shared_ptr<stoker::models::PretrainedModel> load(const std::string& kind, const std::string& folder) {
  if (kind == "bert") {
    return stoker::models::BertForSequenceClassification::from_pretrained(folder).ptr();
  }
  return stoker::models::Gpt2::from_pretrained(folder).ptr();
}

stoker::TensorDict run(stoker::models::PretrainedModel& model, const stoker::Batch& batch) {
  const c10::NoGradGuard no_grad;
  std::vector<at::Tensor> maps;
  std::vector<stoker::HookHandle> hooks;
  for (stoker::AttentionPoint& point : stoker::attention_points(model)) {
    hooks.push_back(
        point->add_hook([&](const stoker::Attention& seen) { maps.push_back(attention_probabilities(seen)); }));
  }
  const stoker::ModelOutput output = model.forward(batch);
  stoker::TensorDict results = {{"logits", output.predictions}, {"attention", at::stack(maps)}};
  if (output.has_loss()) {
    results.set("loss", output.loss);
  }
  return results;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const auto model = load(words.at(1), words.at(2));
  stoker::save_safetensors(run(*model, stoker::load_safetensors(words.at(3)).tensors), words.at(4));
  model->save_pretrained(words.at(5));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
