#include "vision/photos.h"

namespace stoker::test {
namespace {

using vision::Image;

/// Returns how a camera would store `upright` under each EXIF orientation, from 1.
std::vector<at::Tensor> stored_forms(const at::Tensor& upright) {
  const at::Tensor turned = upright.transpose(1, 2);
  return {upright, upright.flip(2), upright.flip({1, 2}), upright.flip(1),
          turned,  turned.flip(1),  turned.flip({1, 2}),  turned.flip(2)};
}

TEST(Image, IsUprightUnderEveryOrientationWholeOrInPart) {
  const at::Tensor upright = waves(203, 330);
  const vision::Box box{.top = 21, .left = 150, .height = 130, .width = 171};
  for (uint8_t tag = 1; const at::Tensor& stored : stored_forms(upright)) {
    const Image image = Image::decode(jpeg_of(stored, tag++));
    const Image decoded(image.pixels());
    EXPECT_LT(mean_difference(decoded.pixels(), upright), 1.5) << tag - 1;
    EXPECT_TRUE(
        are_close(image.resized_crop(box, {130, 171}).pixels(), decoded.resized_crop(box, {130, 171}).pixels()));
    for (const int64_t side : {32, 16, 8}) {  // The decoder scales these by 2, 4 and 8.
      EXPECT_LT(mean_difference(image.resized_crop(box, side).pixels(), decoded.resized_crop(box, side).pixels()), 3)
          << side;
    }
  }
}

TEST(Image, DecodesAnyBoxOfAJpeg) {
  const Image image = Image::decode(jpeg_of(at::randint(256, {3, 37, 53}, at::kByte)));
  const Image decoded(image.pixels());
  Rng rng(0);
  for (int trial = 0; trial < 300; ++trial) {
    vision::Box box{.top = rng.below(37), .left = rng.below(53)};
    box.height = 1 + rng.below(37 - box.top);
    box.width = 1 + rng.below(53 - box.left);
    const vision::Size size(box.height, box.width);
    ASSERT_TRUE(are_close(image.resized_crop(box, size).pixels(), decoded.resized_crop(box, size).pixels())) << trial;
    ASSERT_EQ(image.resized_crop(box, 1).pixels().numel(), 3);
  }
  EXPECT_TRUE(fails<ArgumentError>([&] { image.resized_crop({30, 0, 8, 8}, 4); }, {"row 30", "37 by 53"}));
}

TEST(Image, GoesByContentAndNamesWhatItCannotRead) {
  const TempFolder folder;
  const at::Tensor pixels = waves(40, 30);
  EXPECT_TRUE(are_close(Image::open(folder.write("really_png.JPG", to_stored_png(pixels))).pixels(), pixels));
  const auto opening = [&](std::string_view bytes) {
    return [&, bytes] { Image::open(folder.write("x.jpg", bytes)); };
  };
  EXPECT_TRUE(fails<IoError>(opening(""), {"x.jpg", "empty"}));
  EXPECT_TRUE(fails<IoError>(opening("\n<!doctype html>"), {"x.jpg", "web page"}));
  EXPECT_TRUE(fails<IoError>(opening("....ftypheic"), {"HEIC"}));
  EXPECT_TRUE(fails<IoError>(opening("RIFF....WEBPVP8 "), {"WebP data is damaged"}));
  for (const std::string& whole : {jpeg_of(at::randint(256, {3, 33, 64}, at::kByte)), to_stored_png(pixels)}) {
    EXPECT_TRUE(fails<IoError>(opening(std::string_view(whole).substr(0, whole.size() - 40)), {"x.jpg", "cut short"}));
    EXPECT_NO_THROW(Image::decode(whole.substr(0, whole.size() - 2)).pixels());
    EXPECT_NO_THROW(Image::decode(whole + "a video that a phone appended").pixels());
  }
}

TEST(Image, RefusesAnAbsurdSizeBeforeItDecodes) {
  std::string bytes = jpeg_of(waves(8, 8));
  bytes.replace(bytes.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  EXPECT_TRUE(fails<IoError>([&] { Image::decode(bytes); }, {"60000 by 60000", "268435456"}));
}

TEST(Image, SurvivesAnyDamagedByte) {
  for (const std::string& whole : {jpeg_of(waves(17, 20), 6), to_stored_png(waves(5, 6))}) {
    int refused = 0;
    for (size_t position = 0; position < whole.size(); ++position) {
      std::string bytes = whole;
      bytes[position] = static_cast<char>(~bytes[position]);
      try {
        const Image image = Image::decode(bytes);
        EXPECT_EQ(image.resized_crop({0, 0, image.size().height, image.size().width}, 2).pixels().numel(), 12);
      } catch (const IoError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 50);
  }
}

/// Has the members of a `cv::Mat` that `from_opencv` reads.
struct MatLike {
  int channels() const { return static_cast<int>(memory.size(2)); }
  int depth() const { return memory.scalar_type() == at::kByte ? 0 : 5; }

  at::Tensor memory;
  uint8_t* data = static_cast<uint8_t*>(memory.data_ptr());
  int rows = static_cast<int>(memory.size(0));
  int cols = static_cast<int>(memory.size(1));
  std::array<size_t, 1> step = {static_cast<size_t>(memory.stride(0))};
};

TEST(Image, ViewsOpenCvsPixelsWithoutACopy) {
  const at::Tensor rgb = waves(20, 30);
  for (const int64_t channels : {3, 4}) {
    const at::Tensor frame = at::zeros({20, 50, channels}, at::kByte).narrow(1, 5, 30);
    const Image image = Image::from_opencv(MatLike{frame});
    frame.narrow(2, 0, 3).copy_(rgb.flip(0).permute({1, 2, 0}));
    EXPECT_TRUE(are_close(image.pixels(), rgb));
    EXPECT_TRUE(
        are_close(image.resized_crop({2, 3, 15, 20}, 8).pixels(), Image(rgb).resized_crop({2, 3, 15, 20}, 8).pixels()));
  }
  EXPECT_TRUE(are_close(Image::from_opencv(MatLike{rgb[0].unsqueeze(2).clone()}).pixels(), rgb[0].expand({3, 20, 30})));
  EXPECT_TRUE(fails<DataError>([] { Image::from_opencv(MatLike{at::zeros({2, 2, 3})}); }, {"8-bit"}));
}

TEST(Mask, HasItsValuesOrTheClassesGivenForThem) {
  const TempFolder folder;
  const at::Tensor grey = at::tensor({0, 3, 255}, at::kByte).view({1, 1, 3});
  for (const at::Tensor& stored : {grey, grey.expand({3, 1, 3})}) {
    EXPECT_THAT(to_vector(vision::read_mask(folder.write("m.png", to_stored_png(stored)), {{255, 1}})[0]),
                ElementsAre(0, 3, 1));
  }
  const std::string coloured = folder.write("c.png", to_stored_png(at::tensor({128, 0, 1}, at::kByte).view({3, 1, 1})));
  EXPECT_EQ(vision::read_mask(coloured, {{0x800001, 7}}).item<int64_t>(), 7);
  EXPECT_TRUE(fails<DataError>([&] { vision::read_mask(coloured); }, {"c.png", "0x800001"}));
  EXPECT_TRUE(
      fails<IoError>([&] { vision::read_mask(folder.write("m.jpg", jpeg_of(waves(8, 8)))); }, {"must be a PNG"}));
}

}  // namespace
}  // namespace stoker::test
