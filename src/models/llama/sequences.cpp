#include "models/llama/sequences.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include <ATen/ATen.h>

#include "runtime/device/host_copies.h"
#include "runtime/device/transfer.h"

namespace stoker::models {
namespace {

/// Lists each sequence's places in the flattened batch.
using Places = std::vector<std::vector<int64_t>>;

/// It waits for the device only if the host has no copy.
std::vector<int64_t> values_on_host(const at::Tensor& field) {
  const at::Tensor copy = host_copy_of(field);
  const at::Tensor values = (copy.defined() ? copy : field).to(at::kCPU, at::kLong).contiguous();
  return {values.const_data_ptr<int64_t>(), values.const_data_ptr<int64_t>() + values.numel()};
}

Places find_sequences(const TokenInputs& inputs, const std::vector<int64_t>& positions) {
  const auto length = static_cast<size_t>(inputs.ids.size(1));
  const std::vector<int64_t> mask = inputs.attention_mask.defined() ? values_on_host(inputs.attention_mask)
                                                                    : std::vector<int64_t>(positions.size(), 1);
  Places sequences;
  for (size_t place = 0, previous = 0; place < positions.size(); ++place) {
    if (mask[place] == 0) {
      continue;
    }
    if (sequences.empty() || place / length != previous / length || positions[place] <= positions[previous]) {
      sequences.emplace_back();
    }
    sequences.back().push_back(static_cast<int64_t>(place));
    previous = place;
  }
  return sequences;
}

/// Walks the sequences through a trie. It sets `tokens` for each place, and returns the places that are a token's
/// first.
Places share_prefixes(const Places& sequences, const std::vector<int64_t>& ids, const std::vector<int64_t>& positions,
                      std::vector<int64_t>& tokens) {
  std::map<std::tuple<int64_t, int64_t, int64_t>, int64_t> trie;
  Places computed;
  for (const std::vector<int64_t>& sequence : sequences) {
    computed.emplace_back();
    int64_t before = -1;
    for (const int64_t place : sequence) {
      const auto index = static_cast<size_t>(place);
      const auto [node, is_new] = trie.emplace(std::tuple(before, ids[index], positions[index]), std::ssize(trie));
      before = tokens[index] = node->second;
      if (is_new) {
        computed.back().push_back(place);
      }
    }
  }
  return computed;
}

/// Returns [sequences, `width`], with -1 for the padding on the left.
at::Tensor as_padded_rows(const Places& sequences, int64_t width) {
  const at::Tensor rows = at::full({std::ssize(sequences), width}, -1, at::kLong);
  auto* end = rows.mutable_data_ptr<int64_t>();
  for (const std::vector<int64_t>& sequence : sequences) {
    end += width;
    std::ranges::copy_backward(sequence, end);
  }
  return rows;
}

}  // namespace

Sequences::Sequences(const TokenInputs& inputs, bool may_be_packed, bool shares_prefixes) {
  const std::vector<int64_t> positions =
      may_be_packed || shares_prefixes ? values_on_host(inputs.positions) : std::vector<int64_t>();
  const Places sequences = positions.empty() ? Places() : find_sequences(inputs, positions);
  const auto row_of = [&](const std::vector<int64_t>& sequence) { return sequence.front() / inputs.ids.size(1); };
  if (sequences.empty() || (!shares_prefixes && std::ranges::adjacent_find(sequences, {}, row_of) == sequences.end())) {
    blocks_.layout = inputs.layout();
    return;
  }
  const at::Device device = inputs.ids.device();
  const auto width = std::ssize(std::ranges::max(sequences, {}, [](const auto& each) { return each.size(); }));
  const at::Tensor seen = as_padded_rows(sequences, width);
  std::vector<int64_t> tokens(positions.size(), -1);
  const at::Tensor computed =
      shares_prefixes ? as_padded_rows(share_prefixes(sequences, values_on_host(inputs.ids), positions, tokens), width)
                      : seen;
  blocks_.layout = TokenLayout(computed.ge(0), device);
  const at::Tensor places =
      blocks_.layout.holds_padding() ? computed.flatten() : computed.masked_select(computed.ge(0));
  const at::Tensor of_place = at::tensor(tokens, at::kLong);
  if (!shares_prefixes) {
    const at::Tensor real = places.ge(0).nonzero().flatten();
    of_place.index_copy_(0, places.index_select(0, real), real);
  } else if (!computed.equal(seen)) {
    blocks_.key_layout = TokenLayout(seen.ge(0));
    blocks_.key_sources = of_place.index_select(0, seen.masked_select(seen.ge(0)));
  }
  places_ = upload(places.clamp_min(0), device, at::kLong);
  tokens_ = upload(of_place.masked_fill(of_place.lt(0), places.size(0)).view(inputs.ids.sizes()), device, at::kLong);
}

at::Tensor Sequences::from_batch(const at::Tensor& field) const {
  return places_.defined() ? field.flatten().index_select(0, places_) : blocks_.layout.pack(field);
}

at::Tensor Sequences::to_batch(const at::Tensor& tokens) const {
  if (tokens_.defined()) {
    return at::constant_pad_nd(tokens, {0, 0, 0, 1}).index_select(0, tokens_.flatten()).unflatten(0, tokens_.sizes());
  }
  const TokenLayout& layout = blocks_.layout;
  const at::Tensor rows = layout.unpack(tokens);
  return layout.holds_padding() ? rows.masked_fill(layout.mask().logical_not().unsqueeze(2), 0) : rows;
}

}  // namespace stoker::models
