#pragma once

// All of stoker::stoker.
#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>
#include <stoker/core/state_dict.h>
#include <stoker/data/nested.h>
#include <stoker/data/torch_data.h>
#include <stoker/io/arguments.h>
#include <stoker/io/safetensors.h>
#include <stoker/io/tensorboard.h>
#include <stoker/io/text_file.h>
#include <stoker/nn/module_model.h>
#include <stoker/nn/script_model.h>
#include <stoker/optim/fused.h>
#include <stoker/optim/loss.h>
#include <stoker/optim/optimizer_registry.h>
#include <stoker/optim/torch_optimizer.h>
#include <stoker/runtime/random.h>
#include <stoker/train/callbacks/early_stopping.h>
#include <stoker/train/callbacks/logging.h>
#include <stoker/train/callbacks/progress.h>
#include <stoker/train/create_trainer.h>
#include <stoker/train/trainer.h>
