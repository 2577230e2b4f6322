// What the first rank says on standard error as a run starts.
#pragma once

#include "shoal/engine/outset.h"

namespace shoal {

void announce_run(Context& context, const Job& job, const Graph& graph, const std::string& data_summary,
                  const std::vector<std::string>& data_warnings);
void announce_resume(Index step, bool is_done);
void announce_changes(const Outset& outset, const std::vector<std::string>& data_notes);

}  // namespace shoal
