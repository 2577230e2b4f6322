#include "shoal/comm/rank_texts.h"

#include <fmt/format.h>

#include <algorithm>

namespace shoal {

std::vector<std::string> gather_texts(Communicator& ranks, const std::string& mine) {
  const std::vector<std::size_t> lengths = all_gather(ranks, mine.size());
  const std::size_t longest = std::ranges::max(lengths);
  std::string padded = mine;
  padded.resize(longest);
  std::string all(longest * lengths.size(), '\0');
  ranks.all_gather(padded.data(), all.data(), count_of(padded));

  std::vector<std::string> texts;
  for (const std::size_t length : lengths) {
    texts.push_back(all.substr(texts.size() * longest, length));
  }
  return texts;
}

std::vector<std::string> runs_of(const std::vector<int>& numbers) {
  std::vector<std::string> runs;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    while (last + 1 != numbers.end() && last[1] == *last + 1) {
      ++last;
    }
    runs.push_back(first == last ? std::to_string(*first) : fmt::format("{}-{}", *first, *last));
    first = last + 1;
  }
  return runs;
}

}  // namespace shoal
