#include <nlohmann/json.hpp>

#include "core/arguments/argument_table.h"
#include "support/models.h"

namespace stoker::test {
namespace {

struct AnyField {
  template <class T>
  operator T() const {
    std::abort();
  }
};

template <size_t... Index>
constexpr bool takes_fields(std::index_sequence<Index...> /*indices*/) {
  return requires { TrainingArguments{(static_cast<void>(Index), AnyField{})...}; };
}

template <size_t Count = 40>
constexpr size_t count_fields() {
  if constexpr (takes_fields(std::make_index_sequence<Count + 1>())) {
    return count_fields<Count + 1>();
  } else {
    return Count;
  }
}

TEST(Arguments, EveryFieldIsInTheTable) {
  EXPECT_EQ(argument_table().size(), count_fields());
}

TEST(Arguments, DefaultsAreHuggingFaces) {
  const JsonObject json = TrainingArguments().to_json();
  const JsonObject expected = JsonObject::parse(R"({
    "per_device_train_batch_size": 8, "per_device_eval_batch_size": 8, "num_train_epochs": 3, "max_steps": -1,
    "learning_rate": 5e-5, "lr_scheduler_type": "linear", "optim": "adamw_torch_fused", "weight_decay": 0,
    "adam_beta1": 0.9, "adam_beta2": 0.999, "adam_epsilon": 1e-8, "max_grad_norm": 1, "logging_strategy": "steps",
    "logging_steps": 500, "eval_strategy": "no", "eval_steps": null, "save_strategy": "steps", "seed": 42})");
  for (const auto& item : expected.json().items()) {
    EXPECT_EQ(json.json().at(item.key()), item.value()) << item.key();
  }
}

TrainingArguments unusual_arguments() {
  return {.output_dir = "--runs/a b=c",
          .num_train_epochs = 0.1,
          .learning_rate = 1.0 / 3,
          .lr_scheduler_type = "cosine",
          .lr_scheduler_kwargs = {{"num_cycles", 2}},
          .optim = {"sgd", {{"momentum", 0.9}, {"nesterov", true}}},
          .eval_strategy = IntervalStrategy::Epoch,
          .label_names = {"start, first", "end"},
          .greater_is_better = false,
          .seed = INT64_MAX};
}

TEST(Arguments, SurviveJsonFilesAndFlags) {
  const TrainingArguments args = unusual_arguments();
  EXPECT_EQ(TrainingArguments::from_json(JsonObject::parse(args.to_json().dump())), args);
  EXPECT_EQ(parse_flags(to_flags(args)), args);
  const TempFolder folder;
  save_arguments(args, folder / "args.json");
  EXPECT_EQ(load_arguments(folder / "args.json"), args);
  EXPECT_THAT(to_flags({}), IsEmpty());
}

TEST(Arguments, UnknownKeysAndValuesSuggestTheNearest) {
  const auto from = [](const JsonObject& values) { return [values] { TrainingArguments::from_json(values); }; };
  EXPECT_TRUE(fails<ArgumentError>(from({{"learning_rat", 1}}), {"learning_rat'", "did you mean 'learning_rate'"}));
  EXPECT_TRUE(fails<ArgumentError>(from({{"lr", 1}}), {"did you mean 'learning_rate'"}));
  EXPECT_TRUE(fails<ArgumentError>(from({{"epochs", 1}}), {"did you mean 'num_train_epochs'"}));
  EXPECT_TRUE(fails<ArgumentError>(from({{"evaluation_strategy", "no"}}), {"did you mean 'eval_strategy'"}));
  EXPECT_TRUE(fails<ArgumentError>(from({{"eval_strategy", "epochs"}}), {"eval_strategy", "did you mean 'epoch'"}));
}

TEST(Arguments, AMessageShowsControlCharactersAndCutsNoCharacterInTwo) {
  const auto from = [](const std::string& key) { return [key] { TrainingArguments::from_json({{key, 1}}); }; };
  EXPECT_TRUE(fails<ArgumentError>(from(std::string("seed\0\x1b", 6)), {R"('seed\x00\x1b')"}));
  EXPECT_TRUE(fails<ArgumentError>(from(std::string(199, 'a') + "éé"), {"aa...'"}));
}

TEST(Arguments, ThoseOfHuggingFaceAloneGetAdvice) {
  EXPECT_TRUE(fails<ArgumentError>([] { TrainingArguments::from_json({{"use_cpu", true}}); },
                                   {"'use_cpu'", "Hugging Face", "set device to cpu"}));
  EXPECT_TRUE(fails<ArgumentError>([] { parse_flags({"--do-train"}); }, {"'do_train'", "leave it out"}));
}

TEST(Arguments, ValuesOfTheWrongKindAreNamed) {
  const auto from = [](const char* text) { return [text] { TrainingArguments::from_json(JsonObject::parse(text)); }; };
  EXPECT_TRUE(fails<ArgumentError>(from(R"({"max_steps": 1.5})"), {"max_steps", "whole number", "1.5"}));
  EXPECT_TRUE(fails<ArgumentError>(from(R"({"max_steps": 1e30})"), {"max_steps", "whole number"}));
  EXPECT_TRUE(fails<ArgumentError>(from(R"({"learning_rate": "0,001"})"), {"learning_rate", "0,001"}));
  EXPECT_TRUE(fails<ArgumentError>(from(R"({"disable_tqdm": 2})"), {"disable_tqdm", "true or false"}));
  EXPECT_TRUE(fails<ArgumentError>(from(R"({"optim": {"lr": 1}})"), {"optim", "name_"}));
  EXPECT_TRUE(fails<ArgumentError>(from(R"({"seed": 1, "seed": 2})"), {"'seed' twice"}));
  EXPECT_TRUE(fails<ArgumentError>(from("[1]"), {"JSON object"}));
}

TEST(Arguments, ReadNumbersInTextAlikeOnEverySystem) {
  const auto read = [](const char* text) { return JsonObject{{"x", text}}.get<double>("x"); };
  for (const char* text : {"0.5", ".5", "+5e-1", " 5.E-1 "}) {
    EXPECT_EQ(read(text), 0.5) << text;
  }
  EXPECT_EQ(read("-Infinity"), -HUGE_VAL);
  EXPECT_EQ(read("inf"), HUGE_VAL);
  EXPECT_TRUE(std::isnan(read("NaN")));
  for (const char* text : {"", "-", "0x10", "0,5", "1e", "1e999", "1 2", "1.2.3", "++1", "infinite"}) {
    EXPECT_TRUE(fails<ArgumentError>([&] { read(text); }, {"x must be"})) << text;
  }
}

TEST(Arguments, ValidationNamesEveryBadSetting) {
  const TrainingArguments args{.per_device_train_batch_size = 0,
                               .learning_rate = NAN,
                               .warmup_ratio = 1.5,
                               .adam_beta2 = 1,
                               .logging_steps = 2.5,
                               .load_best_model_at_end = true};
  EXPECT_TRUE(fails<ArgumentError>(
      [&] { args.validate(); },
      {"per_device_train_batch_size must be at least 1, but is 0", "learning_rate must be a finite", "warmup_ratio",
       "adam_beta2 must be below 1", "logging_steps", "load_best_model_at_end needs evaluations"}));
}

TEST(Arguments, AFailedUpdateChangesNothing) {
  TrainingArguments args;
  EXPECT_THROW(args.update({{"adam_beta1", 0.5}, {"seed", "x"}}), ArgumentError);
  EXPECT_EQ(args, TrainingArguments());
}

TEST(Arguments, TheTrainerChecksThemBeforeAnythingRuns) {
  const auto build = [](const JsonObject& changes) {
    return [changes] { const Trainer trainer({.model = std::make_shared<LineModel>(), .args = quiet_args(changes)}); };
  };
  EXPECT_TRUE(fails<ArgumentError>(build({{"max_steps", 0}}), {"max_steps"}));
  EXPECT_TRUE(fails<ArgumentError>(build({{"optim", "adamv"}}), {"unknown optimizer", "did you mean 'adam"}));
  EXPECT_TRUE(fails<ArgumentError>(build({{"lr_scheduler_type", "cosin"}}), {"did you mean 'cosine'"}));
  EXPECT_TRUE(fails<ArgumentError>([] { const Trainer trainer({}); }, {"needs a model"}));
}

}  // namespace
}  // namespace stoker::test
