#pragma once

// The Trainer alone. <stoker/stoker.h> adds the model adapters, the callbacks and the file formats.
#include <stoker/train/trainer.h>
