// The C++ side of test_pretrained.py and test_families.py: TASK MODEL BATCH OUTPUTS COPY [gradients]
// It runs MODEL on the tensors of BATCH, writes what it computed to OUTPUTS, and saves the model again as COPY.

#include <iostream>

#include <stoker/io/safetensors.h>
#include <stoker/models/auto_model.h>
#include <stoker/nn/attention.h>

namespace {

std::shared_ptr<stoker::models::PretrainedModel> load(const std::string& task, const std::string& folder) {
  namespace models = stoker::models;
  if (task == "bert" || task == "sequences") {
    return models::AutoModelForSequenceClassification::from_pretrained(folder);
  }
  if (task == "tokens") {
    return models::AutoModelForTokenClassification::from_pretrained(folder);
  }
  if (task == "hidden" || task == "embedding") {
    return task == "hidden" ? models::AutoModel::from_pretrained(folder)
                            : models::AutoModelForEmbedding::from_pretrained(folder);
  }
  return models::AutoModelForCausalLM::from_pretrained(folder);
}

/// Adds the gradients as training finds them, and for a language model some greedy tokens after "input_ids".
void add_gradients_and_tokens(stoker::models::PretrainedModel& model, const stoker::Batch& batch,
                              stoker::TensorDict& results) {
  model.set_evaluates_without_logits(true);
  model.forward(batch).loss.backward();
  for (const auto& parameter : model.named_parameters()) {
    results.set("gradient." + parameter.key(), parameter.value().grad());
  }
  if (auto* generative = dynamic_cast<stoker::Generative*>(&model)) {
    results.set("generated", stoker::generate(*generative, batch, {.max_new_tokens = 8, .eos_token_id = -1}).tokens);
  }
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
  const stoker::Batch batch = stoker::load_safetensors(words.at(3)).tensors;
  stoker::TensorDict results = run(*model, batch);
  if (words.back() == "gradients") {
    add_gradients_and_tokens(*model, batch, results);
  }
  stoker::save_safetensors(results, words.at(4));
  model->save_pretrained(words.at(5));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
