#include <stoker/runtime/autocast.h>

#include "models/tiny_llama.h"
#include "support/accelerator.h"

namespace stoker::test {
namespace {

class LlamaOnDevice : public LikeCudaTest {
 protected:
  static models::Llama moved(models::Llama model) {
    model->to(select_device());
    model->set_evaluates_without_logits(true);
    return model;
  }
};
STOKER_RUN_ON_ACCELERATORS(LlamaOnDevice);

TEST_P(LlamaOnDevice, PaddedAndPackedRowsGiveTheCpusGradientsWithoutWaiting) {
  if (!is_ready()) {
    return;
  }
  const TensorDict expected = summed_gradients(tiny_llama(), {padded(labelled_sequences())});
  models::Llama model = moved(tiny_llama());
  for (const Batch& batch : {padded(labelled_sequences()), packed_sequences()}) {
    const Batch sent = uploaded(batch);
    EXPECT_TRUE(are_relatively_close(summed_gradients(model, {sent}), expected, 1e-4));
    without_waits([&] { return model->forward(sent); });
    EXPECT_TRUE(
        are_relatively_close(summed_gradients(model, {send_to_device(batch, select_device())}), expected, 1e-4));
  }
}

TEST_P(LlamaOnDevice, NarrowWeightsTrainAdaptersWithAndWithoutAutocast) {
  if (!is_ready()) {
    return;
  }
  const TempFolder folder;
  tiny_llama()->save_pretrained(folder.path(), {.dtype = at::kBFloat16});
  for (const bool in_8bit : {false, true}) {
    const auto load = [&] {
      return with_busy_lora(models::Llama::from_pretrained(folder.path(), {.load_in_8bit = in_8bit}));
    };
    const TensorDict expected = summed_gradients(load(), {packed_sequences()});
    const models::Llama model = moved(load());
    EXPECT_TRUE(are_relatively_close(summed_gradients(model, {uploaded(packed_sequences())}), expected, 1e-4));
    const AutocastScope autocast(select_device().type(), at::kBFloat16);
    EXPECT_TRUE(are_relatively_close(summed_gradients(model, {uploaded(packed_sequences())}), expected, 0.05));
  }
}

TEST_P(LlamaOnDevice, GeneratesAsOnTheCpu) {
  if (!is_ready()) {
    return;
  }
  const Batch prompts = padded(labelled_sequences());
  const GenerationOptions options{.max_new_tokens = 6, .num_beams = 2};
  EXPECT_TRUE(generate(*moved(tiny_llama()), uploaded(prompts), options)
                  .tokens.equal(generate(*tiny_llama(), prompts, options).tokens));
}

}  // namespace
}  // namespace stoker::test
