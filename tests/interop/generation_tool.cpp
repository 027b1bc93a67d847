// The C++ side of test_generation.py. It reads a list of cases from the JSON file CASES, and prints a result for each.
//   bleu CASES         each case has "predictions" and "references"
//   gpt2 CASES MODEL   each case has "input_ids", "attention_mask" and generation options

#include <iostream>

#include <nlohmann/json.hpp>

#include <stoker/eval/text_metrics.h>
#include <stoker/io/text_file.h>
#include <stoker/models/gpt2.h>

namespace {

using nlohmann::json;

at::Tensor matrix_of(const json& rows) {
  std::vector<at::Tensor> tensors;
  for (const json& row : rows) {
    tensors.push_back(at::tensor(row.get<std::vector<int64_t>>()));
  }
  return at::stack(tensors);
}

json generate_case(stoker::Generative& model, const json& given) {
  stoker::GenerationOptions options;
  const auto read = [&]<class T>(const char* name, std::optional<T>& option) {
    option = given.contains(name) ? std::optional(given[name].get<T>()) : std::nullopt;
  };
  read("max_length", options.max_length);
  read("max_new_tokens", options.max_new_tokens);
  read("num_beams", options.num_beams);
  read("length_penalty", options.length_penalty);
  read("early_stopping", options.early_stopping);
  read("min_new_tokens", options.min_new_tokens);
  read("no_repeat_ngram_size", options.no_repeat_ngram_size);
  read("repetition_penalty", options.repetition_penalty);
  const stoker::Generated generated = stoker::generate(
      model,
      {{"input_ids", matrix_of(given.at("input_ids"))}, {"attention_mask", matrix_of(given.at("attention_mask"))}},
      options);
  json rows = json::array();
  for (int64_t row = 0; row < generated.tokens.size(0); ++row) {
    const auto* first = generated.tokens[row].const_data_ptr<int64_t>();
    rows.push_back({{"tokens", std::vector(first, first + generated.lengths[row].item<int64_t>())},
                    {"score", generated.scores[row].item<double>()}});
  }
  return rows;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const auto model = words.at(1) == "gpt2" ? stoker::models::Gpt2::from_pretrained(words.at(3)).ptr() : nullptr;
  json results = json::array();
  for (const json& each : json::parse(stoker::read_text_file(words.at(2)))) {
    results.push_back(model ? generate_case(*model, each)
                            : json(stoker::corpus_bleu(each.at("predictions"), each.at("references"))));
  }
  std::cout << results << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
