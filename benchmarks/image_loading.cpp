// Stoker's side of image_loading.py: FOLDER RECIPE. It prints the images that one thread prepares in a second.

#include <iostream>

#include <ATen/Parallel.h>

#include <stoker/data/loader.h>
#include <stoker/vision/image_list.h>
#include <stoker/vision/preprocessing.h>

#include "runtime/stopwatch.h"

int main(int argc, char** argv) try {
  namespace vision = stoker::vision;
  const std::vector<std::string> words(argv, argv + argc);
  at::set_num_threads(1);
  const vision::Preprocessing preprocessing;
  const std::map<std::string, vision::Transform> recipes = {
      {"evaluation", preprocessing.for_evaluation()},
      {"crop and flip", preprocessing.for_training({.min_crop_area = 0.08})},
      {"TrivialAugment",
       preprocessing.for_training({.min_crop_area = 0.08, .trivial_augment = true, .erasing_probability = 0.25})},
      {"jitter and rotation",
       vision::compose({vision::random_resized_crop(224), vision::color_jitter({0.4, 0.4, 0.4, 0.1}),
                        vision::random_rotation(15), vision::normalize()})}};
  const vision::ImageList images = vision::image_folder(words.at(1));
  const auto loader = stoker::make_loader(images.dataset(recipes.at(words.at(2))), {.batch_size = 32, .shuffle = true});
  loader->open(0)();
  const stoker::Stopwatch clock;
  for (const stoker::BatchReader next = loader->open(1); next();) {
  }
  std::cout << static_cast<double>(images.size()) / clock.seconds() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
