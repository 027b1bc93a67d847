// adapters_tool MODEL OUT STEP...: changes a pretrained model by each step, which is JSON, and runs it on the batch in
// MODEL/batch.safetensors. It leaves the logits, the adapters and, where it can, a dense model in OUT.

#include <iostream>

#include <stoker/io/safetensors.h>
#include <stoker/io/text_file.h>
#include <stoker/models/bert.h>
#include <stoker/models/gpt2.h>
#include <stoker/models/t5.h>
#include <stoker/nn/adapters.h>
#include <stoker/nn/structure.h>
#include <stoker/nn/svd.h>
#include <stoker/runtime/random.h>

namespace {

using Names = std::vector<std::string>;

std::shared_ptr<stoker::models::PretrainedModel> load_model(const std::string& folder) {
  const auto config = stoker::JsonObject::parse(stoker::read_text_file(folder + "/config.json"));
  if (config.get<std::string>("model_type") == "bert") {
    return stoker::models::BertForSequenceClassification::from_pretrained(folder).ptr();
  }
  if (config.get<std::string>("model_type") == "t5") {
    return stoker::models::T5::from_pretrained(folder).ptr();
  }
  return stoker::models::Gpt2::from_pretrained(folder).ptr();
}

void take_step(torch::nn::Module& model, const stoker::JsonObject& step) {
  if (step.contains("load")) {
    stoker::load_adapters(model, step.get<std::string>("load"));
  } else if (step.contains("svd")) {
    stoker::compress_svd(model, {.rank = step.get<int64_t>("svd")});
  } else {
    stoker::add_lora(model, {.targets = step.get<Names>("lora"),
                             .rank = step.get<int64_t>("rank"),
                             .alpha = step.get<double>("alpha"),
                             .modules_to_save = step.get<Names>("modules_to_save")});
    for (const at::Tensor& parameter : model.parameters()) {  // Stands in for training.
      if (parameter.requires_grad()) {
        parameter.detach().add_(at::randn_like(parameter), 0.05);
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Names words(argv, argv + argc);
  const std::filesystem::path out = words.at(2);
  const auto model = load_model(words.at(1));
  stoker::set_seed(0);
  bool has_adapters = false;
  for (size_t i = 3; i < words.size(); ++i) {
    const auto step = stoker::JsonObject::parse(words[i]);
    take_step(*model, step);
    has_adapters = has_adapters || !step.contains("svd");
  }
  const stoker::Batch batch = stoker::load_safetensors(words.at(1) + "/batch.safetensors").tensors;
  stoker::save_safetensors({{"logits", model->forward(batch).predictions}}, out / "logits.safetensors");
  if (has_adapters) {
    const bool is_t5 = model->as<stoker::models::T5>() != nullptr;
    stoker::save_adapters(*model, out / "adapter", {.task_type = is_t5 ? "SEQ_2_SEQ_LM" : ""});
  }
  if (stoker::has_dense_form(*model)) {
    model->save_pretrained(out / "dense");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
