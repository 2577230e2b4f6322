#pragma once

#include <filesystem>
#include <optional>

#include "shoal/engine/context.h"
#include "shoal/framework/profiler.h"

namespace shoal {

// What --profile does: times a few steps once the run has warmed up, and writes a trace of all ranks.
class StepProfile {
 public:
  // The run has done `step` steps.
  StepProfile(Context& context, std::filesystem::path trace, Index step, Index last_step);

  // Both are collective, and called outside every span. After the last profiled step, or the run's `is_last`,
  // `end` returns a table for the user on the first rank.
  void begin(Index step);
  std::string end(Index step, bool is_last);

 private:
  Context& context_;
  std::filesystem::path trace_;
  Index first_step_;
  Index last_step_;
  std::optional<Profiler> profiler_;
};

}  // namespace shoal
