#include "io/torch_files/torch_file.h"

#include "fuzz/readers.h"
#include "io/files/file.h"
#include "io/torch_files/torch_archive_file.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

using namespace std::string_literals;

/// This is `Net` of fixtures/torch/make.py.
torch::nn::Sequential python_net(int64_t classes = 2) {
  return torch::nn::Sequential({{"first", torch::nn::Linear(2, 3)},
                                {"norm", torch::nn::BatchNorm1d(3)},
                                {"head", torch::nn::Linear(3, classes)}});
}

class TorchFiles : public ::testing::Test {
 protected:
  static std::string saved(const std::string& name) { return source_path("tests/fixtures/torch/" + name); }

  static TensorDict python_weights() {
    const TensorDict shapes = state_dict(*from_module(python_net()));
    TensorDict weights;
    for (int64_t index = 0;
         const char* name : {"first.weight", "first.bias", "norm.weight", "norm.bias", "norm.running_mean",
                             "norm.running_var", "norm.num_batches_tracked", "head.weight", "head.bias"}) {
      weights.set(name, at::arange(shapes[name].numel()).view_as(shapes[name]) + index++);
    }
    return weights;
  }

  static ::testing::AssertionResult loads(const std::string& path, const LoadOptions& options = {}) {
    const std::shared_ptr<Model> model = from_module(python_net());
    load_weights(*model, path, options);
    return are_close(state_dict(*model), python_weights());
  }

  std::string with_pickle(const std::string& pickle) const {
    write_torch_archive(folder_ / "made.pt", [&](const AddRecord& add) {
      add("data.pkl", pickle);
      add("data/0", "four");
    });
    return folder_ / "made.pt";
  }

  TempFolder folder_;
};

TEST_F(TorchFiles, LoadAsPythonUsersSaveThem) {
  for (const char* name : {"state_dict.pt", "legacy.bin", "module.pt", "checkpoint.pth"}) {
    EXPECT_TRUE(loads(saved(name))) << name;
  }
  EXPECT_FALSE(path_exists("ran-code")) << "checkpoint.pth asks for this file to be made";
}

TEST_F(TorchFiles, NeedAPrefixWhereTheChoiceIsNotClear) {
  EXPECT_TRUE(
      fails<ModelError>([] { return loads(saved("lightning.ckpt")); }, {"'net.first.weight' may be meant", "prefix"}));
  EXPECT_TRUE(loads(saved("lightning.ckpt"), {.prefix = "state_dict.net."}));
  EXPECT_TRUE(loads(saved("lightning.ckpt"), {.prefix = "net."}));
  EXPECT_TRUE(fails<IoError>([] { return loads(saved("two.pt")); }, {"two.pt", "student, teacher", "prefix"}));
  EXPECT_TRUE(loads(saved("two.pt"), {.prefix = "student."}));
  EXPECT_TRUE(fails<IoError>([] { return loads(saved("two.pt"), {.prefix = "teacher."}); }, {"'teacher.w'", "sparse"}));
  EXPECT_TRUE(fails<IoError>([] { return loads(saved("two.pt"), {.prefix = "pupil."}); }, {"prefix 'pupil.'"}));
}

TEST_F(TorchFiles, LoadFromLibTorchsOwnSave) {
  const torch::nn::Sequential net = python_net();
  load_state_dict(*from_module(net), python_weights());
  torch::save(net, folder_ / "net");
  EXPECT_TRUE(loads(folder_ / "net"));
}

TEST_F(TorchFiles, LeaveANewHeadAloneOnlyOnRequest) {
  const std::shared_ptr<Model> model = from_module(python_net(5));
  const TensorDict before = copy_state_dict(*model);
  EXPECT_TRUE(fails<ModelError>([&] { load_weights(*model, saved("state_dict.pt")); }, {"wrong shape", "head.weight"}));
  constexpr LoadOptions kNewHead{.ignore_mismatched_sizes = true};
  const LoadReport report = load_weights(*model, saved("state_dict.pt"), kNewHead);
  EXPECT_THAT(report.missing, ElementsAre("head.weight", "head.bias"));
  EXPECT_EQ(report.unexpected, report.missing);
  EXPECT_TRUE(are_close(state_dict(*model)["head.weight"], before["head.weight"]));
  EXPECT_TRUE(are_close(state_dict(*model)["first.weight"], python_weights()["first.weight"]));
}

TEST_F(TorchFiles, AreWrittenUnderPyTorchsNamesAndReadBackByEitherReader) {
  const std::shared_ptr<Model> model = from_module(python_net());
  load_state_dict(*model, python_weights());
  save_weights(*model, folder_ / "net.PT");
  EXPECT_TRUE(read_bytes(folder_ / "net.PT").starts_with("PK"));
  EXPECT_TRUE(loads(folder_ / "net.PT"));
  EXPECT_TRUE(are_close(load_safetensors(folder_ / "net.PT").tensors, python_weights()));
  save_safetensors(python_weights(), folder_ / "of the release.pt");
  EXPECT_TRUE(loads(folder_ / "of the release.pt"));
}

TEST_F(TorchFiles, KeepTiesAndEveryKindOfTensor) {
  const at::Tensor tied = torch::randn({3, 2}).t();
  const TensorDict tensors = {{"a", tied},
                              {"b", tied},
                              {"empty", at::ones({0, 2})},
                              {"flag", at::ones({}, at::kBool)},
                              {"é", at::ones({2}, at::kUInt16)},
                              {"sparse", at::eye(2).to_sparse()}};
  save_torch_file(tensors, folder_ / "file");
  const TensorDict again = load_torch_file(folder_ / "file");
  EXPECT_EQ(again["a"].const_data_ptr(), again["b"].const_data_ptr());
  EXPECT_EQ(again.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(describe(again[name]), describe(tensor));
    EXPECT_TRUE(are_close(again[name].to_dense(), tensor.to_dense())) << name;
  }
}

TEST_F(TorchFiles, AreRefusedBeyondTheirLimitsOrTheirStorage) {
  const auto refuses = [&](const std::string& pickle, std::string_view reason) {
    return fails<IoError>([&] { load_torch_file(with_pickle(pickle)); }, {"made.pt", reason});
  };
  const auto tensor_of = [](const std::string& sizes, const std::string& strides) {
    return "}U\1wctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nFloatStorage\nU\1"
           "0U\3cpuK\1tQK\0("s +
           sizes + "t(" + strides + "ttRs.";
  };
  EXPECT_EQ(load_torch_file(with_pickle(tensor_of("K\1", "K\1")))["w"].numel(), 1);
  EXPECT_TRUE(refuses(tensor_of("K\2", "K\1"), "the tensor 'w'"));
  EXPECT_TRUE(refuses(tensor_of("K\2", "J\xFF\xFF\xFF\xFF"), "the tensor 'w'"));
  EXPECT_TRUE(refuses(tensor_of("J\0\0\0\x40J\0\0\0\x40"s, "K\0K\0"s), "memory"));
  EXPECT_TRUE(refuses(std::string(5'000'001, '('), "limit of 5000000 opcodes"));
  std::string nested;
  for (int level = 0; level < 100; ++level) {
    nested = "}U\1k" + (nested.empty() ? "N" : nested) + "s";
  }
  EXPECT_TRUE(refuses(nested + ".", "limit of 64 levels"));
  EXPECT_TRUE(refuses("}q\0U\1kh\0s."s, "no named tensors")) << "this dict contains itself";
}

TEST_F(TorchFiles, SurviveAnyDamage) {
  Rng rng(0);
  const auto below = [&](size_t count) { return static_cast<size_t>(rng.below(static_cast<int64_t>(count))); };
  int refused = 0;
  for (const char* name : {"legacy.bin", "module.pt", "checkpoint.pth"}) {
    const std::string whole = read_bytes(saved(name));
    ASSERT_EQ(read_as_every_format(whole), 1);
    for (int round = 0; round < 300; ++round) {
      std::string bytes = whole.substr(0, round % 10 == 0 ? below(whole.size()) + 1 : whole.size());
      for (int changes = 0; changes < 3; ++changes) {
        bytes[below(bytes.size())] = static_cast<char>(rng.below(256));
      }
      refused += read_as_every_format(bytes) == 0 ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace stoker::test
