#pragma once

// This header includes all of stoker::vision.
#include <stoker/vision/classifier.h>
#include <stoker/vision/image.h>
#include <stoker/vision/image_list.h>
#include <stoker/vision/inspect.h>
#include <stoker/vision/mixup.h>
#include <stoker/vision/preprocessing.h>
#include <stoker/vision/transforms.h>
