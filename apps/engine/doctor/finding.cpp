#include "shoal/engine/doctor/finding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace shoal::doctor {

std::string as_ranges(const std::vector<int>& numbers) {
  return fmt::to_string(fmt::join(runs_of(numbers), ","));
}

std::string name_ranks(const std::vector<int>& ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", as_ranges(ranks));
}

bool all_agree(const std::vector<std::string>& texts) {
  return std::ranges::adjacent_find(texts, std::not_equal_to()) == texts.end();
}

std::string by_rank(const std::vector<std::string>& texts) {
  std::map<std::string, std::vector<int>> ranks_by_text;
  for (int rank = 0; rank < count_of(texts); ++rank) {
    ranks_by_text[texts[rank]].push_back(rank);
  }
  std::vector<std::string> parts;
  for (int rank = 0; rank < count_of(texts); ++rank) {
    const std::vector<int>& ranks = ranks_by_text[texts[rank]];
    if (!texts[rank].empty() && ranks.front() == rank) {
      parts.push_back(fmt::format("{} ({})", texts[rank], name_ranks(ranks)));
    }
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

std::string errors_of(Communicator& ranks, const std::function<void()>& work) {
  std::string message;
  try {
    work();
  } catch (const std::exception& error) {
    message = error.what();
  }
  return by_rank(gather_texts(ranks, message));
}

}  // namespace shoal::doctor
