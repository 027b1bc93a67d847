#include "support/process.h"
#include "vision/photos.h"

namespace stoker::test {
namespace {

/// Returns the number that the program prints after `name`.
double printed_result(const TempFolder& folder, const std::string& program, std::vector<std::string> arguments,
                      const std::string& name) {
  arguments.emplace_back("--num_threads=1");
  const ProcessResult result =
      Process(program, arguments, folder.path(), {"HF_HUB_OFFLINE=1", "HF_HOME=" + (folder / "hub")}).wait();
  EXPECT_EQ(result.status, 0) << result.output;
  const size_t found = result.output.rfind("\n" + name + " ");
  return found != std::string::npos ? std::stod(result.output.substr(found + name.size() + 2)) : 0;
}

TEST(VisionExamples, TheClassifierLearnsColours) {
  const TempFolder folder;
  tiny_resnet()->save_pretrained(folder / "model");
  write_colour_classes(folder, "photos", 10);
  EXPECT_EQ(printed_result(
                folder, "stoker-image-classification",
                {"model", "photos", "--per_device_train_batch_size=8", "--num_train_epochs=20", "--learning_rate=2e-2"},
                "accuracy"),
            1);
}

TEST(VisionExamples, TheUNetFindsRectangles) {
  const TempFolder folder;
  set_seed(0);
  for (int64_t i = 0; i < 10; ++i) {
    const at::Tensor mask = at::zeros({1, 50, 60}, at::kByte);
    mask.narrow(1, 2 * i, 25).narrow(2, 30 - (3 * i), 28).fill_(255);
    write_nested(folder, fmt::format("images/{}.jpg", i),
                 jpeg_of(at::randint(120, {3, 50, 60}, at::kByte) + mask.div(2, "floor")));
    write_nested(folder, fmt::format("masks/{}.png", i), to_stored_png(mask));
  }
  EXPECT_GT(
      printed_result(folder, "stoker-segmentation", {"images", "masks", "--per_device_train_batch_size=4"}, "iou"),
      0.85);
}

}  // namespace
}  // namespace stoker::test
