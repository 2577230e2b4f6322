#include "shoal/framework/outline.h"

#include "shoal/framework/error.h"

namespace shoal {

void require_sound_outline(const Outline& outline, const Jagged& jagged, Index contextual,
                           std::string_view layer) {
  const std::vector<std::int32_t>& offsets = outline.offsets;
  require(count_of(offsets) == jagged.samples + 1,
          "layer '{}': {} sequences need {} offsets, but there are {}", layer, jagged.samples,
          jagged.samples + 1, offsets.size());
  require(offsets.front() == 0, "layer '{}': the offsets begin at {}, and not at 0", layer, offsets.front());
  require(offsets.back() == jagged.tokens - outline.padding,
          "layer '{}': the offsets end at {}, but there are {} rows of values", layer, offsets.back(),
          jagged.tokens - outline.padding);
  require(outline.targets.empty() || count_of(outline.targets) == jagged.samples,
          "layer '{}': there are {} counts of targets for {} sequences", layer, outline.targets.size(),
          jagged.samples);
  for (Index sample = 0; sample < jagged.samples; ++sample) {
    const Index length = Index{offsets[sample + 1]} - offsets[sample];
    require(length >= 0, "layer '{}': the offsets fall from {} to {} at sequence {}", layer, offsets[sample],
            offsets[sample + 1], sample);
    require(length <= jagged.longest, "layer '{}': sequence {} has {} tokens, and the limit is {}", layer,
            sample, length, jagged.longest);
    const Index targets = outline.targets.empty() ? 0 : outline.targets[sample];
    const Index events = length == 0 ? 0 : length - contextual;
    require(events >= 0, "layer '{}': sequence {} has {} tokens, but {} are contextual", layer, sample,
            length, contextual);
    require(targets >= 0 && targets <= events, "layer '{}': sequence {} has {} targets, but {} events", layer,
            sample, targets, events);
  }
}

}  // namespace shoal
