# Finds the libraries under stoker::vision, as the one target StokerImage::codecs.
#
# It looks for the files themselves, since Debian's packages of libwebp and libexif have no CMake configuration.

find_path(StokerImage_jpeg_INCLUDE_DIR jpeglib.h)
find_library(StokerImage_jpeg_LIBRARY NAMES jpeg libjpeg NAMES_PER_DIR)
find_path(StokerImage_png_INCLUDE_DIR png.h)
find_library(StokerImage_png_LIBRARY NAMES png16 libpng16 png NAMES_PER_DIR)
find_path(StokerImage_webpdemux_INCLUDE_DIR webp/demux.h)
find_library(StokerImage_webpdemux_LIBRARY NAMES webpdemux libwebpdemux NAMES_PER_DIR)
find_path(StokerImage_webp_INCLUDE_DIR webp/decode.h)
find_library(StokerImage_webp_LIBRARY NAMES webp libwebp NAMES_PER_DIR)
find_path(StokerImage_exif_INCLUDE_DIR libexif/exif-data.h)
find_library(StokerImage_exif_LIBRARY NAMES exif libexif NAMES_PER_DIR)

set(stoker_image_libraries jpeg png webpdemux webp exif)
set(stoker_image_paths "")
foreach(stoker_image_library IN LISTS stoker_image_libraries)
  list(APPEND stoker_image_paths
    StokerImage_${stoker_image_library}_LIBRARY StokerImage_${stoker_image_library}_INCLUDE_DIR)
endforeach()
mark_as_advanced(${stoker_image_paths})

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(StokerImage REQUIRED_VARS ${stoker_image_paths})

if(StokerImage_FOUND AND NOT TARGET StokerImage::codecs)
  add_library(StokerImage::codecs INTERFACE IMPORTED)
  foreach(stoker_image_library IN LISTS stoker_image_libraries)
    target_include_directories(StokerImage::codecs INTERFACE "${StokerImage_${stoker_image_library}_INCLUDE_DIR}")
    target_link_libraries(StokerImage::codecs INTERFACE "${StokerImage_${stoker_image_library}_LIBRARY}")
  endforeach()
endif()
