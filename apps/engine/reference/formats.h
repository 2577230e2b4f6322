// None of these ends with a line break.
#pragma once

#include "shoal/engine/reference/job_reference.h"
#include "shoal/engine/reference/layer_reference.h"

namespace shoal::reference {

std::string as_text(const std::vector<LayerEntry>& layers);
std::string as_text(const std::vector<Section>& sections);

std::string as_json(const std::vector<LayerEntry>& layers);
std::string as_json(const std::vector<Section>& sections);

// The pages docs/layer-types.md and docs/job-keys.md.
std::string as_markdown(const std::vector<LayerEntry>& layers);
std::string as_markdown(const std::vector<Section>& sections);

}  // namespace shoal::reference
