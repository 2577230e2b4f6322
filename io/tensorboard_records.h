// The records of a TensorBoard event file: `Event` messages in protobuf's encoding, framed as TFRecords.
#pragma once

#include <string>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal::tensorboard {

// What a file starts with: its version, and a word to readers to forget what earlier files have told them.
std::string opening_records();

// `time` is in Unix seconds. Tags must be UTF-8, and values are rounded to fp32.
std::string scalars_record(Index step, double time,
                           const std::vector<std::pair<std::string, double>>& scalars);

}  // namespace shoal::tensorboard
