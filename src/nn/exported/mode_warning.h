#pragma once

#include <string>

#include <stoker/core/model.h>

namespace stoker {

/// Says what an exported model loses in training because its archive has only one mode. The text is empty if it loses
/// nothing, and for any other model.
std::string exported_mode_warning(const Model& model);

}  // namespace stoker
