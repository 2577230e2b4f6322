#pragma once

#include "shoal/engine/model.h"
#include "shoal/io/checkpoint.h"

namespace shoal {

// What an export is asked to make of a job's layers.
struct GraphChoices {
  std::vector<std::string> outputs;  // Losses or other layers. Empty: the losses.
  std::vector<std::string> leaves;   // Types of layers that stay one node.
  std::vector<std::string> fixed;    // COLUMN=VALUE.
};

// The text of a `Description` for a job, whose model needs only to have declared its layers.
std::string describe_run(const Job& job, Model& model, const RunState& state, const GraphChoices& choices);

}  // namespace shoal
