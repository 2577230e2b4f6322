// Texts from ranks, and about them.
#pragma once

#include "shoal/comm/communicator.h"

namespace shoal {

// Collective. Every rank's text, in rank order.
std::vector<std::string> gather_texts(Communicator& ranks, const std::string& mine);

// "0-3" and "8", of ascending numbers.
std::vector<std::string> runs_of(const std::vector<int>& numbers);

}  // namespace shoal
