#pragma once

// What the manual's C++ fragments take for granted. .ci/manual.py compiles them and links nothing, so nothing is
// defined here. A name has one type on every page, and a fragment may declare its own in its place.

#include <cmath>
#include <iostream>

#include <fmt/format.h>
#include <torch/torch.h>

#include <stoker/hub/download.h>
#include <stoker/models/bert.h>
#include <stoker/models/gpt2.h>
#include <stoker/models/t5.h>
#include <stoker/stoker.h>
#include <stoker/vision/vision.h>

namespace manual {

// The program
extern int argc;
extern char** argv;
extern stoker::TrainerConfig config;
extern stoker::Trainer trainer;
extern int64_t count, days, width;

// Models
extern std::shared_ptr<stoker::Model> model;
extern torch::nn::Sequential net, autoencoder, body, head;
extern torch::nn::TransformerEncoder encoder;
extern torch::optim::AdamW optimizer;
extern stoker::models::BertForSequenceClassification bert;
extern stoker::models::T5 t5;

// Inside a module
template <class Module>
Module register_module(const std::string& name, Module module);
extern stoker::Embedding embedding;
extern stoker::Linear query, in_projection, out_projection, up, down;
extern stoker::LayerNorm norm;
extern stoker::AttentionPoint point;
extern std::shared_ptr<torch::nn::TransformerEncoderLayerImpl> block;
extern at::Tensor input, x, q, k, v, mask;
extern double dropout;

// Data
extern stoker::Batch batch;
extern std::vector<stoker::Batch> batches;
extern std::shared_ptr<stoker::Dataset> train_set, eval_set, test_set, holdout;
extern stoker::Schema schema;
extern at::Tensor labels, lists, lengths, later_lists, later_lengths;
extern std::vector<std::string> files, names, texts, vocabulary;
extern std::vector<float> scores;

// The host's own code
at::Tensor read_recording(int64_t index);
std::shared_ptr<stoker::Stream> stream_of(const std::string& file);
std::shared_ptr<stoker::Stream> read_records(const std::vector<std::filesystem::path>& paths, bool verify);
std::optional<stoker::Batch> wait_for_batch();
void publish(stoker::TensorDict weights);

}  // namespace manual
