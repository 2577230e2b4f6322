#include <bit>
#include <numeric>

#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/count_sketch.h"
#include "shoal/layers/embedding/exchange.h"

namespace shoal {
namespace {

constexpr Index kWordBytes = sizeof(std::uint32_t);

struct Raise {
  SketchView sketch;
  const Id* ids;
  const std::int32_t* counts;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (counts[i] > 0) {
      sketch.raise(ids[i], counts[i]);
    }
  }
};

}  // namespace

CountSketch::CountSketch(Device& device, const TableSpec& spec)
    : device_(device), words_(device), all_ids_(device), all_counts_(device) {
  const Index generations = spec.evict_after ? 2 : 1;
  view_.generation_words = spec.sketch_bytes / kWordBytes / generations;
  view_.words = words_.resize(generations * view_.generation_words);
  const auto highest_count = static_cast<std::uint32_t>(spec.admit_count - 1);
  view_.cell_bits = std::bit_ceil(static_cast<std::uint32_t>(std::bit_width(highest_count)));
  view_.has_older = generations == 2;
  words_.fill_bytes(0);
}

void CountSketch::raise(const DistinctIds& ids, const std::int32_t* counts, Group* owners) {
  if (owners == nullptr) {
    for_each(device_, ids.capacity, Raise{view_, ids.ids, counts});
    return;
  }
  const std::vector<Index> lengths = all_gather(owners->host(), ids.capacity);
  const Index total = std::accumulate(lengths.begin(), lengths.end(), Index{0});
  Exchange messages;
  messages.send_to_all(ids.ids, ids.capacity * Index{sizeof(Id)}, owners->size());
  messages.receive(all_ids_.resize(total), lengths, sizeof(Id));
  messages.send_to_all(counts, ids.capacity * kWordBytes, owners->size());
  messages.receive(all_counts_.resize(total), lengths, kWordBytes);
  messages.run(owners->device());
  for_each(device_, total, Raise{view_, all_ids_.data(), all_counts_.data()});
}

double CountSketch::load() const {
  constexpr Index kSampleWords = 4096;
  const std::vector<std::uint32_t> words =
      download(device_, view_.words, smaller(view_.generation_words, kSampleWords));
  Index used = 0;
  for (const std::uint32_t word : words) {
    for (std::uint32_t end = view_.cell_bits; end <= 32; end += view_.cell_bits) {
      used += word << (32 - end) >> (32 - view_.cell_bits) != 0 ? 1 : 0;
    }
  }
  return static_cast<double>(used * view_.cell_bits) / static_cast<double>(32 * words.size());
}

void CountSketch::forget_idle(std::int64_t now, Index evict_after) {
  if (closed_at_ && now - *closed_at_ <= evict_after) {
    return;
  }
  const Index bytes = view_.generation_words * kWordBytes;
  device_.copy(view_.words + view_.generation_words, view_.words, bytes);
  device_.fill(view_.words, 0, bytes);
  closed_at_ = now;
}

}  // namespace shoal
