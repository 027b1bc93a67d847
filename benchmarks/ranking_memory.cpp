// Evaluates a next-item model, 64 wide, against a large catalogue, and prints the process's peak resident memory.
// stoker-bench-ranking [ROWS [ITEMS [BATCH_SIZE]]], which are 10,000, 1,000,000 and 256 unless given.

#include <iostream>

#include <fmt/format.h>

#include <stoker/eval/ranking.h>
#include <stoker/models/next_item.h>
#include <stoker/stoker.h>

#include "runtime/platform/memory.h"

namespace {

double peak_gigabytes() {
  return static_cast<double>(stoker::platform::peak_resident_bytes()) / 1e9;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto number = [&](size_t place, int64_t usual) -> int64_t {
    return place < words.size() ? std::stoll(words[place]) : usual;
  };
  const int64_t rows = number(0, 10'000);
  const int64_t items = number(1, 1'000'000);

  stoker::models::NextItemConfig config{.d_model = 64, .top_k = 10, .exclude_seen = true};
  for (int64_t item = 0; item < items; ++item) {
    config.item_ids.push_back(std::to_string(item));
  }
  const at::Tensor lists = at::randint(items, {rows, config.n_positions + 1}, at::kLong);
  stoker::TrainingArguments args;
  args.update({{"output_dir", ""},
               {"device", "cpu"},
               {"per_device_eval_batch_size", number(2, 256)},
               {"log_level", "error"},
               {"disable_tqdm", true}});
  stoker::Trainer trainer({.model = stoker::from_module(stoker::models::NextItem(std::move(config))),
                           .args = args,
                           .eval_dataset = stoker::tensor_dataset({{"item_id", lists}}),
                           .metrics = {stoker::recall_at({10}), stoker::ndcg_at({10})}});
  const double before = peak_gigabytes();
  const stoker::Metrics metrics = trainer.evaluate();
  fmt::print("{} rows against {} items: loss {:.3f} in {:.1f} s\n", rows, items, metrics.at("eval_loss"),
             metrics.at("eval_runtime"));
  fmt::print("peak resident memory {:.3f} GB, of which {:.3f} GB before evaluating\n", peak_gigabytes(), before);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
