// How the doctor's results are printed.
#pragma once

#include "shoal/engine/doctor/rank_facts.h"

namespace shoal::doctor {

// None of these ends with a line break.
std::string to_text(const Finding& finding);
std::string to_text(const Roster& roster);
std::string to_json(const Findings& findings, const Roster& roster);

Index count_with(const Findings& findings, Status status);

}  // namespace shoal::doctor
