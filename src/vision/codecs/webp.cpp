#include <memory>

#include <webp/demux.h>

#include "vision/codecs/formats.h"
#include "vision/codecs/orientation.h"

namespace stoker::vision {
namespace {

Orientation orientation_in(const WebPDemuxer* demuxer) {
  WebPChunkIterator chunk{};
  const bool has_exif = WebPDemuxGetChunk(demuxer, "EXIF", 1, &chunk) != 0;
  const WebPData exif = chunk.chunk;
  WebPDemuxReleaseChunkIterator(&chunk);
  return has_exif ? Orientation({exif.bytes, exif.size}) : Orientation();
}

}  // namespace

/// The decoder for animations reads still images too, and gives an animation's first frame.
at::Tensor decode_webp(const EncodedImage& file) {
  constexpr const char* kDamaged = "the WebP data is damaged or cut short";
  int width = 0;
  int height = 0;
  if (WebPGetInfo(file.data(), file.bytes.size(), &width, &height) == 0) {
    file.fail(kDamaged);
  }
  const Size size = file.checked({height, width});
  const WebPData data{.bytes = file.data(), .size = file.bytes.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                             WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      Size(canvas.canvas_height, canvas.canvas_width) != size ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) == 0) {
    file.fail(kDamaged);
  }
  const Raster rgb = over_white({rgba, static_cast<size_t>(4 * size.height * size.width)}, size);
  return orientation_in(WebPAnimDecoderGetDemuxer(decoder.get())).upright(rgb.pixels());
}

}  // namespace stoker::vision
