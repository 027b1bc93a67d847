#include "core/messages/class_name.h"
#include "support/models.h"

namespace stoker::test {
namespace {

TEST(ControlCodes, AreSpeltOutInEveryErrorAndLogLine) {
  const std::string name = "a\x1b[2J\r\x7f\xc2\x9b é";
  const std::string shown = R"(a\x1b[2J\x0d\x7f\u009b é)";
  EXPECT_EQ(printable(name + "\n\t"), shown + "\n\t");
  EXPECT_TRUE(fails<IoError>([&] { load_safetensors(name); }, {shown}));
  EXPECT_TRUE(fails<DataError>([&] { TensorDict({{name, at::ones(1)}})["other"]; }, {shown}));

  const LogCapture log;
  Trainer({.model = std::make_shared<LineModel>(), .args = quiet_args({{"log_level", "info"}}), .logger = log.logger()})
      .log({{name, 1}});
  EXPECT_THAT(log.text(), HasSubstr(shown));
}

std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Suggestions, AreTheNameThatWasMeantOrNone) {
  const auto for_flag = [](const std::string& flag) { return message_of([&] { parse_flags({flag, "1"}); }); };
  for (const auto& [given, meant] : {std::pair("--batch_size", "--per_device_train_batch_size"),
                                     {"--batch-size", "--per_device_train_batch_size"},
                                     {"--eval_batch_size", "--per_device_eval_batch_size"},
                                     {"--optimizer", "--optim"},
                                     {"--lerning_rate", "--learning_rate"},
                                     {"--save_step", "--save_steps"},
                                     {"--num_workers", "--dataloader_num_workers"},
                                     {"--sede", "--seed"}}) {
    EXPECT_THAT(for_flag(given), HasSubstr(fmt::format("did you mean '{}'", meant)));
  }
  for (const std::string given : {"--run_name", "--model_name", "--size", "--save_path", "--train_file", "--dropout"}) {
    EXPECT_THAT(for_flag(given), ::testing::AllOf(HasSubstr(given.substr(2)), Not(HasSubstr("did you mean"))));
  }
  EXPECT_THAT(message_of([] { Loss("mae"); }), HasSubstr("did you mean 'l1'"));
  EXPECT_THAT(message_of([] { Metrics{{"eval_mse", 1}}.at("eval_mae"); }), Not(HasSubstr("did you mean")));
}

TEST(ClassNames, HaveOneSpellingForAllCompilers) {
  const std::vector<std::vector<std::string>> spellings = {
      {"app::Counter", "class app::Counter"},
      {"Probe", "app::(anonymous namespace)::Probe", "struct app::`anonymous namespace'::Probe", "main::Probe",
       "app::Run::start(int) const::Probe",
       "struct `public: void __cdecl app::Run::start(int) const __ptr64'::`2'::Probe"},
      {"Log<long,std::vector<int*,std::allocator<int*>>>", "Log<long, std::vector<int*, std::allocator<int*> > >",
       "Log<long long, std::__1::vector<int*, std::__1::allocator<int*>>>",
       "class Log<__int64,class std::vector<int * __ptr64,class std::allocator<int * __ptr64> > >"}};
  for (const std::vector<std::string>& names : spellings) {
    for (const std::string& name : names) {
      EXPECT_EQ(portable_class_name(name), names.front());
    }
  }
}

TEST(ActivationCheckpointing, IsAnotherNameForGradientCheckpointing) {
  EXPECT_TRUE(parse_flags({"--activation_checkpointing"}).gradient_checkpointing);
  EXPECT_TRUE(TrainingArguments::from_json({{"activation_checkpointing", true}}).gradient_checkpointing);
}

}  // namespace
}  // namespace stoker::test
