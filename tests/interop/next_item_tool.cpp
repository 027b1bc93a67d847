// The C++ side of test_next_item.py: MODEL BATCH OUTPUTS
// It runs MODEL on the tensors of BATCH, and writes its ranking, its losses and its gradients to OUTPUTS.

#include <iostream>

#include <stoker/io/safetensors.h>
#include <stoker/models/next_item.h>

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  auto model = stoker::models::NextItem::from_pretrained(words.at(1));
  const stoker::Batch batch = stoker::load_safetensors(words.at(2)).tensors;
  const stoker::ModelOutput ranked = model->forward(batch);
  model->train();
  const at::Tensor loss = model->forward(batch).loss;
  loss.backward();
  stoker::TensorDict results = {{"scores", ranked.predictions},
                                {"ids", ranked.prediction_ids},
                                {"labels", ranked.labels},
                                {"eval_loss", ranked.loss},
                                {"loss", loss}};
  for (const auto& parameter : model->named_parameters()) {
    results.set(parameter.key(), parameter->grad());
  }
  stoker::save_safetensors(results, words.at(3));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
