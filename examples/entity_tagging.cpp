// This example fine-tunes an encoder to tag named entities. Both files are in the CoNLL format: a word and its tag on
// each line, and an empty line after each sentence.
//
//   stoker-entity-tagging distilbert/distilbert-base-uncased train.conll test.conll

#include <algorithm>
#include <iostream>
#include <set>
#include <sstream>

#include <stoker/hub/download.h>
#include <stoker/models/encoders.h>
#include <stoker/stoker.h>

namespace {

struct Sentence {
  std::vector<std::string> words;
  std::vector<std::string> tags;
};

std::vector<Sentence> read_conll(const char* path) {
  std::vector<Sentence> sentences(1);
  std::istringstream lines(stoker::read_text_file(path));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    if (std::string word; fields >> word) {
      sentences.back().words.push_back(word);
      for (std::string& tag = sentences.back().tags.emplace_back(); fields >> tag;) {  // The tag is the last field.
      }
    } else {
      sentences.emplace_back();
    }
  }
  std::erase_if(sentences, [](const Sentence& sentence) { return sentence.words.empty(); });
  return sentences;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) {
    throw stoker::ArgumentError("usage: stoker-entity-tagging MODEL TRAIN.conll EVAL.conll [training arguments]");
  }
  const auto args =
      stoker::parse_flags({argv + 4, argv + argc},
                          {.output_dir = "runs/entities", .per_device_train_batch_size = 16, .learning_rate = 1e-4});
  const std::vector<Sentence> train = read_conll(argv[2]);
  const std::vector<Sentence> eval = read_conll(argv[3]);
  std::set<std::string> tags;
  for (const auto* sentences : {&train, &eval}) {
    std::ranges::for_each(*sentences, [&](const Sentence& each) { tags.insert(each.tags.begin(), each.tags.end()); });
  }
  const std::vector<std::string> labels(tags.begin(), tags.end());

  stoker::set_seed(args.seed);
  auto tagger = stoker::models::BertForTokenClassification::from_pretrained(
      argv[1], {.source = std::make_shared<stoker::hub::Source>(), .labels = labels});

  // A word may become several tokens. Its first one gets its label, and the others count for nothing.
  const auto to_dataset = [&](const std::vector<Sentence>& sentences) {
    std::vector<stoker::Sample> samples;
    for (const Sentence& sentence : sentences) {
      std::vector<int64_t> ids(sentence.tags.size());
      std::ranges::transform(sentence.tags, ids.begin(),
                             [&](const auto& tag) { return std::ranges::find(labels, tag) - labels.begin(); });
      samples.push_back(tagger->tokenizer().encode_words(sentence.words, {.truncation = true}).to_tagged_sample(ids));
    }
    return stoker::make_dataset(std::move(samples));
  };

  stoker::Trainer trainer({
      .model = stoker::from_module(tagger),
      .args = args,
      .train_dataset = to_dataset(train),
      .eval_dataset = to_dataset(eval),
      .data_collator = stoker::pad_collator(tagger->tokenizer().pad_options()),
      .metrics = {stoker::entity_f1(labels)},
  });
  trainer.train();
  const stoker::Metrics metrics = trainer.evaluate();
  trainer.save_metrics(metrics);
  std::cout << "entity F1 " << metrics.at("eval_entity_f1") << '\n';
} catch (const stoker::HelpRequested& help) {
  std::cout << help.what();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
