// The C++ side of test_t5.py: MODEL BATCH OUTPUTS TASK
// It runs MODEL on the tensors of BATCH, and writes what it computed to OUTPUTS. TASK is JSON: with "num_beams" it
// generates, and otherwise it makes a forward and a backward pass, and saves the model again as "copy".

#include <iostream>

#include <stoker/io/safetensors.h>
#include <stoker/models/t5.h>
#include <stoker/nn/attention_capture.h>

namespace {

at::Tensor stacked(const stoker::AttentionCapture& capture) {
  std::vector<at::Tensor> maps;
  for (const auto& [layer, map] : capture.probabilities()) {
    maps.push_back(map);
  }
  return at::stack(maps);
}

stoker::TensorDict differentiate(stoker::models::T5& t5, const stoker::Batch& batch) {
  const stoker::AttentionCapture encoder(*t5, {.kind = stoker::AttentionKind::Self});
  const stoker::AttentionCapture decoder(*t5, {.kind = stoker::AttentionKind::Decoder});
  const stoker::AttentionCapture cross(*t5, {.kind = stoker::AttentionKind::Cross});
  const stoker::ModelOutput output = t5->forward(batch);
  output.loss.backward();
  stoker::TensorDict results = {{"logits", output.predictions.detach()},
                                {"loss", output.loss.detach()},
                                {"encoder_attentions", stacked(encoder)},
                                {"decoder_attentions", stacked(decoder)},
                                {"cross_attentions", stacked(cross)}};
  for (const auto& parameter : t5->named_parameters()) {
    results.set(parameter.key(), parameter.value().grad());
  }
  return results;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  auto t5 = stoker::models::T5::from_pretrained(words.at(1), {.load_tokenizer = false});
  const stoker::Batch batch = stoker::load_safetensors(words.at(2)).tensors;
  const auto task = stoker::JsonObject::parse(words.at(4));
  if (task.contains("num_beams")) {
    const stoker::Generated generated = stoker::generate(
        *t5, batch,
        {.max_new_tokens = task.get<int64_t>("max_new_tokens"), .num_beams = task.get<int64_t>("num_beams")});
    stoker::save_safetensors({{"tokens", generated.tokens}}, words.at(3));
  } else {
    stoker::save_safetensors(differentiate(t5, batch), words.at(3));
    t5->save_pretrained(task.get<std::string>("copy"));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
