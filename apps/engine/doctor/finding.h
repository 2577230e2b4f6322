#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shoal/comm/rank_texts.h"
#include "shoal/engine/metrics.h"

namespace shoal::doctor {

// A warning is about speed or waste. After a failure, training would stop or be wrong.
enum class Status : std::uint8_t { ok, warning, failed };

struct Finding {
  Status status = Status::ok;
  std::string check;
  std::string message;
  std::string advice;
  Metrics figures;
};

// Every rank comes to the same ones.
using Findings = std::vector<Finding>;

// "0-3,8", of ascending numbers.
std::string as_ranges(const std::vector<int>& numbers);
// "rank 1" or "ranks 0-3,8".
std::string name_ranks(const std::vector<int>& ranks);

// These take a text for each rank.
bool all_agree(const std::vector<std::string>& texts);
// "A (ranks 0-2); B (rank 3)", without the empty ones.
std::string by_rank(const std::vector<std::string>& texts);

// Collective. Runs `work`, which must not communicate, and tells `by_rank` what it threw. Empty if nothing.
std::string errors_of(Communicator& ranks, const std::function<void()>& work);

}  // namespace shoal::doctor
