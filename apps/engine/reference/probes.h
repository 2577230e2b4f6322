// Constructs jobs without running them, to see which keys the code reads.
#pragma once

#include "shoal/engine/reference/key_entry.h"

namespace shoal::reference {

constexpr const char* kLayerTable = "layers.NAME";

enum class Probing : std::uint8_t {
  as_written,
  // Also with each other value of each flag and choice, in turn, which may lead the code to further keys.
  varied,
};

// It opens no data.
std::vector<Sighting> watch_job(Options job);

// Of jobs on each kind of data, which leave every optional key out or set it, and differ in every size.
std::vector<Sighting> probe_job_keys(Probing probing = Probing::as_written);

// Of one more layer in each of those jobs that takes it. `entry` has its inputs and keys, as in an inline
// table. It may read the columns `item`, `next_item`, `time`, `label` and `tags`, and these layers:
//   x, y       a vector for each token
//   picked     one for each example or candidate, and `logit` its projection to one number
//   history    one for each entry of `tags`
//   tokens     x, assembled with two contexts
std::vector<Sighting> probe_layer(const std::string& type, const std::string& entry,
                                  Probing probing = Probing::as_written);

}  // namespace shoal::reference
