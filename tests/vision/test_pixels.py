"""Compares decoding with Pillow, and the transforms with torchvision."""

import numpy
import torch
from pictures import WithTool, picture
from PIL import ExifTags, Image, ImageOps
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional


def as_a_viewer_shows(path):
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode == "I;16":
        image = Image.fromarray((numpy.array(image) / 257).round().astype("uint8"))
    white = Image.new("RGBA", image.size, "white")
    return functional.pil_to_tensor(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


class Decoding(WithTool):
    def assert_decoded_alike(self, files):
        for name, (image, options) in files.items():
            image.save(self.folder / name, **options)
        for name, pixels in self.run_tool("decode", *files).items():
            with self.subTest(name):
                torch.testing.assert_close(pixels.int(), as_a_viewer_shows(self.folder / name).int(), atol=1, rtol=0)

    def test_every_kind_of_pixel(self):
        rgb = picture()
        grey = rgb.convert("L")
        rgba = Image.merge("RGBA", [*rgb.split(), picture(seed=1).convert("L")])
        self.assert_decoded_alike(
            {
                "plain.jpg": (rgb, {}),
                "full_chroma.jpg": (rgb, {"subsampling": 0, "quality": 95}),
                "progressive.jpg": (rgb, {"progressive": True}),
                "restarts.jpg": (rgb, {"restart_marker_rows": 1}),
                "grey.jpg": (grey, {}),
                "cmyk.jpg": (Image.merge("CMYK", rgba.split()), {}),
                "two_views.jpg": (rgb, {"format": "MPO", "save_all": True, "append_images": [grey]}),
                "plain.png": (rgb, {}),
                "alpha.png": (rgba, {}),
                "grey.png": (grey, {}),
                "grey_alpha.png": (rgba.convert("LA"), {}),
                "one_bit.png": (rgb.convert("1"), {}),
                "palette.png": (rgb.quantize(13), {"transparency": 2}),
                "sixteen_bits.png": (Image.fromarray(numpy.array(grey).astype("uint16") * 256 + 99), {}),
                "lossy.webp": (rgb, {}),
                "alpha.webp": (rgba, {"lossless": True}),
                "animated.webp": (rgb, {"save_all": True, "append_images": [picture(seed=2)]}),
                "really_webp.JPG": (rgb, {"format": "WEBP"}),
            }
        )

    def test_every_orientation_in_every_format(self):
        files = {}
        for orientation in range(10):
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = orientation
            files |= {f"{orientation}.{kind}": (picture(), {"exif": exif}) for kind in ("jpg", "png", "webp")}
        self.assert_decoded_alike(files)

    def test_masks_keep_their_values(self):
        classes = numpy.arange(35, dtype="uint8").reshape(5, 7) % 4
        palette = Image.fromarray(classes).convert("P")
        palette.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
        masks = {
            "grey.png": Image.fromarray(classes * 80),
            "palette.png": palette,
            "one_bit.png": Image.fromarray(classes > 1),
            "sixteen_bits.png": Image.fromarray(classes.astype("uint16") * 1000),
        }
        for name, mask in masks.items():
            mask.save(self.folder / name)
        for name, read in self.run_tool("masks", *masks).items():
            self.assertEqual(read.tolist(), numpy.array(masks[name]).astype(int).tolist(), name)
        self.assertEqual(
            self.run_tool("coloured-masks", "palette.png")["palette.png"].tolist(), (classes * 10).tolist()
        )


class Transforms(WithTool):
    def test_each_operation(self):
        image = picture()
        image.save(self.folder / "image.png")
        expected = {
            "brightness": functional.adjust_brightness(image, 1.4),
            "contrast": functional.adjust_contrast(image, 0.6),
            "saturation": functional.adjust_saturation(image, 1.7),
            "sharpness": functional.adjust_sharpness(image, 1.9),
            # Pillow rounds the hue to a byte, and torchvision's own code does not.
            "hue": functional.to_pil_image(functional.adjust_hue(functional.pil_to_tensor(image), -0.3)),
            "posterize": functional.posterize(image, 3),
            "solarize": functional.solarize(image, 100),
            "autocontrast": functional.autocontrast(image),
            "equalize": functional.equalize(image),
            "grayscale": functional.rgb_to_grayscale(image),
            "rotate_nearest": functional.rotate(image, 25),
            "rotate_bilinear": functional.rotate(image, 25, InterpolationMode.BILINEAR),
            "bilinear": functional.resize(image, [40, 150]),
            "bicubic": functional.resize(image, [33], InterpolationMode.BICUBIC),
            "center_crop": functional.center_crop(image, [20, 30]),
        }
        results = self.run_tool("transform", "image.png")
        self.assertEqual(results.keys(), expected.keys())
        for name, pixels in results.items():
            with self.subTest(name):
                beyond_rounding = (pixels.int() - functional.pil_to_tensor(expected[name]).int()).abs() > 1
                # A place that lies between two pixels may be rounded to either.
                self.assertLessEqual(beyond_rounding.float().mean(), 0.005 if name == "rotate_nearest" else 0)
