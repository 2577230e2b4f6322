// All of the reference that is not taken from the code. The texts are Markdown, with links into docs/.
#pragma once

#include "shoal/engine/extension.h"

namespace shoal::reference {

struct SectionMeaning {
  std::string table;  // Dotted, with NAME for a name that the job chooses. Empty for the top level.
  std::string summary;
  std::vector<KeyMeaning> keys;
};

struct LayerMeaning {
  std::string type;
  std::string summary;
  std::string inputs;
  std::string parameters;
  std::vector<KeyMeaning> keys;
  // The inputs and keys of entries that together reach every key and every default; see probes.h.
  std::vector<std::string> probes{R"(inputs = ["x"])"};
};

struct LayerGroup {
  std::string title;
  std::vector<LayerMeaning> layers;
};

std::vector<SectionMeaning> job_meanings();
std::vector<LayerGroup> layer_meanings();

}  // namespace shoal::reference
