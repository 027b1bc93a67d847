#include "vision/photos.h"

namespace stoker::test {
namespace {

class ImageLists : public ::testing::Test {
 protected:
  void add(const std::string& name) const { write_nested(folder, name, to_stored_png(waves(6, 8))); }
  vision::ImageListOptions logging(vision::ImageListOptions options = {}) const {
    options.logger = Logger(log.logger());
    return options;
  }
  std::vector<std::string> names_of(const vision::ImageList& images) const {
    std::vector<std::string> names;
    names.reserve(images.size());
    for (int64_t i = 0; i < images.size(); ++i) {
      names.push_back(images.path(i).lexically_relative(folder.path()).generic_string());
    }
    return names;
  }
  static Batch first_batch(const vision::ImageList& images, const vision::Transform& transform = {}) {
    return make_loader(images.dataset(transform))->open(0)().value_or(Batch());
  }

  TempFolder folder;
  LogCapture log;
};

TEST_F(ImageLists, FindClassFoldersAsPeopleLeaveThem) {
  for (const char* name : {"dog/b.PNG", "dog/2024/a.jpeg", "cat/no_extension", "cat/._a.jpg", ".cache/a.jpg",
                           "__MACOSX/cat/a.jpg", "cover.jpg"}) {
    add(name);
  }
  for (const char* name : {"cat/notes.txt", "cat/Thumbs.db", "dog/c.heic", "labels/list.txt"}) {
    write_nested(folder, name, "not an image at all");
  }
  if (can_make_links()) {
    std::filesystem::create_directory_symlink(folder.path(), folder / "dog/loop");
  }
  const vision::ImageList images = vision::image_folder(folder.path(), logging());
  EXPECT_THAT(images.class_names(), ElementsAre("cat", "dog"));
  EXPECT_THAT(names_of(images), ElementsAre("cat/no_extension", "dog/b.PNG", "dog/2024/a.jpeg"));
  EXPECT_EQ(describe(first_batch(images)), "{inputs: uint8[3, 3, 6, 8], labels: int64[3]}");
  EXPECT_THAT(to_vector(first_batch(images)["labels"]), ElementsAre(0, 1, 1));
  EXPECT_EQ(log.count("passed over"), 1);
  EXPECT_TRUE(mentions(log.text(), {"4 files", "cover.jpg", "dog/c.heic", "have no images: labels"}));
}

TEST_F(ImageLists, TakeTheClassesOfAnotherListInAnyLetterCase) {
  add("Dog/a.png");
  EXPECT_THAT(to_vector(vision::image_folder(folder.path(), {.class_names = {"cat", "dog"}}).labels()), ElementsAre(1));
  EXPECT_TRUE(fails<DataError>([&] { vision::image_folder(folder.path(), {.class_names = {"cat", "dogs"}}); },
                               {"'Dog'", "dogs"}));
}

TEST_F(ImageLists, SayWhyAFolderIsNotOneOfClasses) {
  const auto listing = [&](const std::string& name) { return [=, this] { vision::image_folder(folder / name); }; };
  for (const char* name : {"flat/a.png", "splits/Train/cat/a.png", "splits/val/cat/a.png"}) {
    add(name);
  }
  write_nested(folder, "phone/cat/a.heic", "....ftypheic");
  EXPECT_TRUE(fails<DataError>(listing("flat"), {"no folder for each class", "a.png"}));
  EXPECT_TRUE(fails<DataError>(listing("splits"), {"holds the splits"}));
  EXPECT_TRUE(fails<DataError>(listing("phone"), {"no JPEG, PNG or WebP", "cat/a.heic"}));
  EXPECT_TRUE(fails<IoError>(listing("absent"), {"no folder", "absent"}));
  EXPECT_EQ(vision::find_images(folder / "splits").size(), 2);
  EXPECT_THAT(first_batch(vision::find_images(folder / "flat/a.png")).names(), ElementsAre("inputs"));
}

TEST_F(ImageLists, NameADamagedImageOrSkipAndCountIt) {
  add("cat/a.png");
  add("dog/b.png");
  write_nested(folder, "cat/broken.jpg", jpeg_of(waves(64, 64)).substr(0, 800));
  EXPECT_TRUE(
      fails<DataError>([&] { first_batch(vision::image_folder(folder.path())); }, {"broken.jpg", "skip_damaged"}));
  const vision::ImageList images = vision::image_folder(folder.path(), logging({.skip_damaged = true}));
  EXPECT_THAT(to_vector(images.labels()), ElementsAre(0, 1));
  EXPECT_THAT(images.skipped(), ElementsAre(HasSubstr("broken.jpg")));
  EXPECT_EQ(log.count("skipped 1 of 3 images"), 1);
}

TEST_F(ImageLists, WarnOfWhatLooksLikeAMistake) {
  for (const char* name : {"first/cat/a.png", "first/dog/a.png", "second/cat/a.png", "second/dog/a.png"}) {
    add(name);
  }
  vision::image_folder(folder.path(), logging());
  vision::image_list(folder.path(), {"first/cat/a.png", "first/dog/a.png", "first/cat/a"}, {}, logging());
  EXPECT_TRUE(mentions(log.text(), {"each holds the folders cat, dog", "'first/cat/a.png' are listed more than once"}));
}

TEST_F(ImageLists, SplitEachClass) {
  write_colour_classes(folder, "photos", 10);
  const auto [train, test] = vision::image_folder(folder / "photos").split();
  EXPECT_THAT(to_vector(test.labels()), ElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_THAT(names_of(train), Not(::testing::Contains(::testing::AnyOfArray(names_of(test)))));
  EXPECT_EQ(train.size(), 24);
}

TEST_F(ImageLists, FindTheFilesOfATable) {
  add("x/1.png");
  add("x/2.jpg");
  const at::Tensor targets = at::randn({3, 2});
  const std::vector<std::string> entries = {" x\\1.png", "x/2", "x/3.png"};
  EXPECT_TRUE(fails<IoError>([&] { vision::image_list(folder.path(), entries, targets); }, {"entry 3", "x/3.png"}));
  const vision::ImageList images = vision::image_list(folder.path(), entries, targets, logging({.skip_damaged = true}));
  EXPECT_THAT(names_of(images), ElementsAre("x/1.png", "x/2.jpg"));
  EXPECT_TRUE(are_close(first_batch(images)["labels"], targets.slice(0, 0, 2)));
}

TEST_F(ImageLists, PairImagesWithMasks) {
  const auto listing = [&] {
    return vision::images_with_masks(folder / "images", folder / "masks", {.mask_classes = {{255, 1}}});
  };
  add("images/a.jpg");
  add("images/b.jpg");
  write_nested(folder, "masks/a.png", to_stored_png(at::full({1, 6, 8}, 255, at::kByte)));
  EXPECT_TRUE(fails<DataError>(listing, {"'b.jpg' has no mask"}));
  write_nested(folder, "masks/b_mask.png", to_stored_png(at::zeros({1, 8, 6}, at::kByte)));
  EXPECT_TRUE(fails<DataError>([&] { first_batch(listing()); }, {"b.jpg", "6 by 8", "b_mask.png", "8 by 6"}));
  write_nested(folder, "masks/b_mask.png", to_stored_png(at::zeros({1, 6, 8}, at::kByte)));
  const auto forgetful = [](const vision::Image& image, Rng& /*rng*/) { return vision::Image(image.pixels()); };
  EXPECT_TRUE(fails<DataError>([&] { first_batch(listing(), forgetful); }, {"dropped the mask"}));
  EXPECT_THAT(to_vector(first_batch(listing(), vision::resize(4))["labels"].sum({1, 2})), ElementsAre(16, 0));
}

}  // namespace
}  // namespace stoker::test
