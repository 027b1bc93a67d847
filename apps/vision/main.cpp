// stoker-vision: fine-tunes an image classifier on photographs and labels new ones, or trains a small CNN on IDX files.

#include "common/program.h"
#include "vision/flags.h"
#include "vision/idx_cnn.h"
#include "vision/photos.h"

int main(int argc, char** argv) {
  return app::guarded([&] {
    app::CommandLine command_line(
        "Fine-tunes a pretrained image classifier on your photographs, and labels new ones with it. On IDX files, such "
        "as Fashion-MNIST's, it trains a small convolutional network instead.");
    app::VisionFlags flags;
    if (!flags.read(command_line, argc, argv)) {
      return;
    }
    flags.reads_idx ? app::train_on_idx(flags.data, flags.args) : app::run_on_photos(flags, command_line);
  });
}
