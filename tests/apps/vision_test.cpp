#include <csignal>

#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

std::string idx_bytes(const at::Tensor& values) {
  std::string bytes = {0, 0, 8, static_cast<char>(values.dim())};
  for (const int64_t size : values.sizes()) {
    bytes += {0, 0, static_cast<char>(size / 256), static_cast<char>(size % 256)};
  }
  const at::Tensor narrow = values.to(at::kByte);
  return bytes.append(static_cast<const char*>(narrow.const_data_ptr()), narrow.nbytes());
}

/// Noise, with one bright row that the label names.
void write_stripes(const TempFolder& folder) {
  set_seed(0);
  const at::Tensor labels = at::arange(300).remainder(4);
  const at::Tensor images = at::randint(100, {300, 8, 8}) + (at::one_hot(labels * 2, 8).unsqueeze(2) * 150);
  for (const std::string split : {"train", "t10k"}) {
    folder.write(split + "-images-idx3-ubyte", idx_bytes(images));
    folder.write(split + "-labels.idx1-ubyte", idx_bytes(labels));
  }
}

TEST(Vision, LearnsFromIdxFiles) {
  const TempFolder folder;
  write_stripes(folder);
  const ProcessResult result =
      Process("stoker-vision", {"--data=.", "--per_device_train_batch_size=16"}, folder.path()).wait();
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, HasSubstr("eval_accuracy 1.0000"));
}

TEST(Vision, NamesTheFileThatItCannotUse) {
  const TempFolder folder;
  const auto refuses = [&](std::initializer_list<std::string_view> parts) {
    const ProcessResult result = Process("stoker-vision", {"--data=."}, folder.path()).wait();
    return result.status == 2 ? mentions(result.output, parts) : ::testing::AssertionFailure() << result.output;
  };
  EXPECT_TRUE(refuses({"no train-images-idx3-ubyte"}));
  write_stripes(folder);
  folder.write("t10k-labels.idx1-ubyte", idx_bytes(at::zeros({7})));
  EXPECT_TRUE(refuses({"300 images, but 7 labels"}));
  folder.write("train-images-idx3-ubyte", idx_bytes(at::zeros({3, 8, 8})).substr(0, 100));
  EXPECT_TRUE(refuses({"train-images", "84 values", "3 by 8 by 8"}));
  folder.write("train-images-idx3-ubyte", idx_bytes(at::zeros({3, 8, 8})) + "more");
  EXPECT_TRUE(refuses({"more values than the 3 by 8 by 8"}));
  folder.write("train-images-idx3-ubyte", idx_bytes(at::zeros({1, 1, 1})).replace(4, 12, 12, '\xFF'));
  EXPECT_TRUE(refuses({"4294967295 by 4294967295 by 4294967295", "a third of the memory"}));
  folder.write("train-images-idx3-ubyte", "<html>Not found</html>");
  EXPECT_TRUE(refuses({"not an IDX file"}));
}

TEST(Vision, AJobWhoseRankIsKilledResumesToTheSameBytes) {
  const TempFolder folder;
  write_stripes(folder);
  const auto start = [&](const std::string& output) {
    return start_ranks(
        2, "stoker-vision",
        {"--data=.", "--output_dir=" + output, "--resume_from_checkpoint=auto", "--max_steps=150",
         "--per_device_train_batch_size=8", "--save_strategy=steps", "--save_steps=7", "--save_total_limit=none"},
        folder.path());
  };
  const auto finish = [&](const std::string& output) {
    const auto ranks = start(output);
    const ProcessResult first = ranks[0]->wait();
    const ProcessResult second = ranks[1]->wait();
    EXPECT_EQ(first.status + second.status, 0) << first.output << second.output;
    EXPECT_THAT(second.output, Not(HasSubstr("eval_accuracy")));
    return first.output;
  };
  finish("whole");

  const auto ranks = start("broken");
  while (ranks[1]->is_running() && !std::filesystem::exists(folder / "broken/checkpoint-14")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ranks[1]->send(kKill);
  const ProcessResult survivor = ranks[0]->wait();
  EXPECT_EQ(survivor.status, 1);
  EXPECT_THAT(survivor.output, HasSubstr("lost another rank"));
  EXPECT_THAT(finish("broken"), HasSubstr("resuming from"));
  EXPECT_TRUE(read_bytes(folder / "broken/model.safetensors") == read_bytes(folder / "whole/model.safetensors"));
}

}  // namespace
}  // namespace stoker::test
